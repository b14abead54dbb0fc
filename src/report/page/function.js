// The view of one function: its figures, a choice of variables, and its listing.

/** The worst names come first, and the others are folded away. */
const NAMES_AT_FIRST = 24;

/** @type {(figures: Figure[]) => HTMLElement} */
const figuresLine = (figures) => {
  const entries = data.columns.map((column, index) => {
    return element("li", {}, `${column.title} `, element("strong", { className: "number" }, figureText(figures[index], column)));
  });
  return element("ul", { className: "figures" }, ...entries);
};

/** @type {(figures: Figure[], title: string) => number} */
const figureCalled = (figures, title) => numberOf(figures[data.columns.findIndex((column) => column.title === title)] ?? null);

/**
 * The one thing to know of these variables before choosing them.
 * @type {(variables: Variable[]) => string}
 */
const gist = (variables) => {
  const figures = sum(variables);
  /** @type {(title: string, word: string) => string[]} */
  const ifAny = (title, word) => (figureCalled(figures, title) > 0 ? [`${grouped(figureCalled(figures, title))} ${word}`] : []);
  /** @type {(title: string) => string} */
  const share = (title) => (Number.isNaN(figureCalled(figures, title)) ? "n/a" : UNITS.percent(figureCalled(figures, title)));
  switch (data.kind) {
    case "build":
      return share("Coverage");
    case "audit":
      return [share("Usable"), ...ifAny("Taken off", "taken off"), ...ifAny("Taken off at calls", "at calls")].join(", ");
    case "run":
      return [...ifAny("Wrong", "wrong"), ...ifAny("Stale", "stale")].join(", ");
    case "diff": {
      const coverages = variables.length > 1 ? [share("Old"), share("New")] : variables[0].coverages.map((it) => it ?? "absent");
      return [coverages.join(" → "), ...ifAny("Lines lost", "lost")].join(", ");
    }
  }
};

/** @type {(a: Figure[], b: Figure[]) => number} */
const worstFirst = (a, b) => {
  const [first, second] = [rankingColumn, tieColumn].map((column) => (numberOf(b[column] ?? 0) || 0) - (numberOf(a[column] ?? 0) || 0));
  return first || second;
};

/** @type {(target: Target, isCurrent: boolean, ...children: (Node | string)[]) => HTMLElement} */
const chip = (target, isCurrent, ...children) => {
  return element("a", { className: "chip", href: linkTo(target), ariaCurrent: isCurrent ? "true" : null }, ...children);
};

/**
 * Shows the first chips, and all of them if the current one is among the rest.
 * @type {(chips: HTMLElement[], what: string) => HTMLElement}
 */
const chipList = (chips, what) => {
  const [first, rest] = [chips.slice(0, NAMES_AT_FIRST), chips.slice(NAMES_AT_FIRST)];
  const summary = element("summary", {}, `${grouped(rest.length)} more ${what}`);
  const folded = element("details", { open: rest.some((it) => it.ariaCurrent) }, summary, element("div", { className: "chips" }, ...rest));
  return element("div", { className: "chips" }, ...first, ...(rest.length ? [folded] : []));
};

/**
 * One chip for each name, and for the chosen name one for each of its declarations.
 * @type {(fn: SourceFunction, chosen: Variable[]) => HTMLElement}
 */
const variableChoice = (fn, chosen) => {
  /** @type {Map<string, Variable[]>} */
  const byName = new Map();
  fn.variables.forEach((variable) => byName.get(variable.name)?.push(variable) ?? byName.set(variable.name, [variable]));
  /** @type {(variables: Variable[]) => HTMLElement} */
  const said = (variables) => element("span", { className: "note" }, ` ${gist(variables)}`);

  const groups = [...byName].map(([name, variables]) => ({ name, variables, figures: sum(variables) }));
  const names = groups.sort((a, b) => worstFirst(a.figures, b.figures)).map(({ name, variables }) => {
    const count = variables.length > 1 ? ` ×${variables.length}` : "";
    return chip({ ...functionTarget(fn), variable: name }, name === chosen[0]?.name, code(name), count, said(variables));
  });
  const choice = element("nav", { id: "variables", ariaLabel: "Variables, the worst first" });
  choice.append(chipList([chip(functionTarget(fn), chosen.length === 0, "All variables"), ...names], "names"));

  const namesakes = [...(byName.get(chosen[0]?.name) ?? [])].sort((a, b) => worstFirst(a.figures, b.figures));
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
 * `start` is the row at which a link to a variable should open: its first with trouble, or else its first.
 * @type {(fn: SourceFunction, target: Target) => {parts: HTMLElement[], start?: HTMLElement}}
 */
const functionView = (fn, target) => {
  const parts = [];
  if (target.line !== undefined && target.line !== fn.line && functionsNamed(target).length > 1) {
    parts.push(notice(`No function of this name is at line ${target.line} now. This is the nearest, at line ${fn.line}.`));
  }
  if (!fn.numbers.length && !fn.variables.length) {
    const command = code(`dbgstats explain FILE '${`${fn.name}@${placeText(fn.path, fn.line)}`.replaceAll("'", "'\\''")}'`);
    const variables = note("Its variables: ", code(fn.otherVariables));
    return { parts: [...parts, figuresLine(fn.figures), variables, notice("This page had no room for its lines. Run ", command)] };
  }

  const { variables: chosen, isGuess } = findVariables(fn, target);
  if (target.variable !== undefined && !chosen.length) {
    parts.push(notice("This function has no variable ", code(target.variable), " in this report. All of its variables are shown."));
  } else if (isGuess) {
    parts.push(notice("No ", code(chosen[0].name), ` is declared at that place now. This is the nearest, at line ${chosen[0].line}.`));
  }
  const variables = chosen.length ? chosen : fn.variables;
  const shown = [...unseenLosses(variables), ...listing(fn, variables, chosen.length > 0)];
  parts.push(figuresLine(chosen.length ? sum(chosen) : fn.figures), variableChoice(fn, chosen), ...shown);
  if (!chosen.length) return { parts };

  const rows = [...shown[shown.length - 1].querySelectorAll("tbody tr")];
  const start = rows.find((row) => row.lastChild?.hasChildNodes()) ?? rows[chosen[0].firstRow];
  return { parts, start: /** @type {HTMLElement | undefined} */ (start) };
};

