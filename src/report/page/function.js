// The view of one function: its figures, a choice of variables, and its listing.

/** The worst names come first, as many as fill about two lines. The others are folded away. */
const PIXELS_PER_CHIP = 130;

/** @type {(figures: Figure[], scope: Target | null) => HTMLElement} */
const figuresLine = (figures, scope) => {
  const unchecked = whyUnchecked(figures);
  if (unchecked) return caveat(`Nothing here is checked: ${unchecked}.`);
  const entries = data.columns.map((column, index) => {
    const figure = element("strong", { className: "number" }, linkedFigure(figures[index], column, scope));
    return element("li", { hidden: column.title === "Functions not reached" }, `${column.title} `, figure);
  });
  return element("ul", { className: "figures" }, ...entries);
};

/**
 * The one thing to know of these variables before choosing them.
 * @type {(variables: Variable[]) => string}
 */
const gist = (variables) => {
  const figures = sum(variables);
  /** @type {(title: string, say: (count: number) => string) => string[]} */
  const ifAny = (title, say) => (figureCalled(figures, title) > 0 ? [say(figureCalled(figures, title))] : []);
  /** @type {(title: string, words: string) => string[]} */
  const count = (title, words) => ifAny(title, (it) => `${grouped(it)} ${words}`);
  /** @type {(title: string) => string} */
  const share = (title) => (Number.isNaN(figureCalled(figures, title)) ? "n/a" : UNITS.percent(figureCalled(figures, title)));
  switch (data.kind) {
    case "build":
      return share("Coverage");
    case "audit":
      return [share("Usable"), ...count("Taken off", "taken off"), ...count("Taken off at calls", "at calls")].join(", ");
    case "run":
      return [...count("Wrong", "wrong"), ...count("Stale", "stale")].join(", ");
    case "diff": {
      const coverages = variables.length > 1 ? [share("Old"), share("New")] : variables[0].coverages.map((it) => it ?? "absent");
      const gained = data.leadsWithGains ? ifAny("Lines gained", (it) => `${counted(it, "line")} gained`) : [];
      return [coverages.join(" → "), ...gained, ...ifAny("Lines lost", (it) => `${counted(it, "line")} lost`)].join(", ");
    }
  }
};

/**
 * Shows the first chips and the current one, and folds the others.
 * @type {(chips: HTMLElement[], what: string) => HTMLElement}
 */
const chipList = (chips, what) => {
  const room = Math.max(3, Math.floor(innerWidth / PIXELS_PER_CHIP));
  const rest = new Set(chips.length > room + 1 ? chips.slice(room).filter((it) => !it.ariaCurrent) : []);
  const list = element("div", { className: "chips" }, ...chips.filter((it) => !rest.has(it)));
  if (rest.size) list.append(folded(`${grouped(rest.size)} more ${what}`, element("div", { className: "chips" }, ...rest)));
  return list;
};

/**
 * One chip for each name, and for the chosen name one for each of its declarations.
 * @type {(fn: SourceFunction, chosen: Variable[]) => HTMLElement}
 */
const variableChoice = (fn, chosen) => {
  /** @type {(variables: Variable[]) => HTMLElement} */
  const said = (variables) => element("span", { className: "note" }, ` ${gist(variables)}`);
  const names = byName(fn.variables).sort(worstFirst).map(({ name, variables }) => {
    const count = variables.length > 1 ? ` ×${variables.length}` : "";
    return chip({ ...functionTarget(fn), variable: name }, name === chosen[0]?.name, shortCode(name), count, said(variables));
  });
  const choice = element("nav", { id: "variables", ariaLabel: "Variables, the worst first" });
  choice.append(chipList([chip(functionTarget(fn), chosen.length === 0, "All variables"), ...names], "names"));

  const namesakes = fn.variables.filter((it) => it.name === chosen[0]?.name).sort(worstFirst);
  if (namesakes.length > 1) {
    /** @type {(variable: Variable) => HTMLElement} */
    const declaration = (it) => chip(variableTarget(fn, it), chosen.length === 1 && chosen[0] === it, `line ${it.line}`, said([it]));
    choice.append(chipList(namesakes.map(declaration), "declarations"));
  }
  return choice;
};

/**
 * Names the variables that lack most of their bytes, and yet have no mark that says so.
 * @type {(variables: Variable[]) => HTMLElement[]}
 */
const unseenLosses = (variables) => {
  const unseen = data.kind === "build" ? variables.filter((it) => it.isMissingUnseen) : [];
  const names = [...new Set(unseen.map((it) => it.name || "(unnamed)"))];
  const named = names.slice(0, MAX_NAMED).flatMap((name, index) => [index ? ", " : "", code(name)]);
  const rest = names.length > MAX_NAMED ? ` and ${names.length - MAX_NAMED} more` : "";
  const where = " are missing. They lie further into a line, or in functions that are inlined here.";
  return names.length ? [note("No line shows where most bytes of ", ...named, rest, where)] : [];
};

/**
 * The row at which a link opens: the one that it names, or else the first at which a chosen variable is in trouble, or
 * gained, or is in scope. It is -1 for a link to the whole function.
 * @type {(fn: SourceFunction, target: Target, chosen: Variable[]) => number}
 */
const startRow = (fn, { at, line = fn.line }, chosen) => {
  const rows = [...fn.numbers.keys()];
  // An edit above the function moves both lines alike.
  if (at !== undefined) return least(rows, (row) => Math.abs(fn.numbers[row] - fn.line - (at - line))) ?? -1;
  if (!chosen.length) return -1;
  /** @type {(test: (mark: Mark) => boolean) => number | undefined} */
  const first = (test) => rows.slice(0, fn.ownRows).find((row) => chosen.some((it) => isInScope(it, row) && test(markAt(it, row))));
  const declaration = fn.numbers.findIndex((number) => number >= chosen[0].line);
  return first(isTrouble) ?? first((mark) => mark.change !== null) ?? first(() => true) ?? declaration;
};

/** @type {(fn: SourceFunction, target: Target) => {parts: HTMLElement[], start?: HTMLElement}} */
const functionView = (fn, target) => {
  const parts = [];
  if (target.line !== undefined && target.line !== fn.line && functionsNamed(target).length > 1) {
    parts.push(notice(`No function of this name is at line ${target.line} now. This is the nearest, at line ${fn.line}.`));
  }
  const ownFigures = figuresLine(fn.figures, functionTarget(fn));
  if (!fn.numbers.length && !fn.variables.length) {
    const command = code(`dbgstats explain FILE '${`${fn.name}@${placeText(fn.path, fn.line)}`.replaceAll("'", "'\\''")}'`);
    const variables = note("Its variables: ", code(fn.otherVariables));
    return { parts: [...parts, ownFigures, variables, notice("This page had no room for its lines. Run ", command)] };
  }

  const { variables: chosen, isGuess } = findVariables(fn, target);
  if (target.variable !== undefined && !chosen.length) {
    parts.push(notice("This function has no variable ", code(target.variable), " in this report. All of its variables are shown."));
  } else if (isGuess) {
    parts.push(notice("No ", code(chosen[0].name), ` is declared at that place now. This is the nearest, at line ${chosen[0].line}.`));
  }
  const variables = chosen.length ? chosen : fn.variables;
  const shown = listing(fn, variables, chosen.length > 0);
  parts.push(chosen.length && !whyUnchecked(fn.figures) ? figuresLine(sum(chosen), null) : ownFigures, variableChoice(fn, chosen));
  if (fn.whyNoSource) parts.push(caveat(fn.whyNoSource));
  return { parts: [...parts, ...unseenLosses(variables), ...shown.parts], start: shown.rows[startRow(fn, target, chosen)] };
};

