// A function's source, with a lane of marks for each variable and what is wrong at each line.

/** With more variables than this, those whose lines do not overlap share a lane. */
const MAX_OWN_LANES = 16;
const MAX_LANES = 40;
/** A line names this many variables, so that the source stays readable. */
const MAX_NAMED = 12;
/** The looks that a line's last column names, the most urgent first. */
const TROUBLES = {
  build: ["needed", "missing", "patchy"],
  audit: ["junk"],
  diff: ["needed", "missing", "dead"],
  run: ["wrong", "stale"],
}[data.kind];
const TROUBLE_TITLE = { build: "Missing here", audit: "Not usable here", diff: "Lost here", run: "Wrong or stale here" }[data.kind];

/** @type {(mark: Mark) => boolean} */
const isTrouble = (mark) => (data.kind === "diff" ? mark.change === "lost" : TROUBLES.includes(mark.look.name));

/** @type {(variables: Variable[]) => Variable[][]} */
const lanesOf = (variables) => {
  const sharesLanes = variables.length > MAX_OWN_LANES || variables.every((it) => it.name === variables[0].name);
  /** @type {Variable[][]} */
  const lanes = [];
  for (const variable of variables.filter((it) => it.letters[0] !== "")) {
    /** @type {(lane: Variable[]) => boolean} */
    const hasRoom = (lane) => lane.every((other) => endRow(other) <= variable.firstRow || endRow(variable) <= other.firstRow);
    const free = sharesLanes ? lanes.filter(hasRoom) : [];
    const lane = free.find((it) => it[0].name === variable.name) ?? free[0];
    lane?.push(variable) ?? lanes.push([variable]);
  }
  return lanes;
};

/** @type {(look: Look) => HTMLElement} */
const symbol = (look) => element("span", { className: `mark ${look.name}` }, look.symbol);

/** @type {(variable: Variable | undefined, row: number) => HTMLElement} */
const laneCell = (variable, row) => {
  const mark = variable && markAt(variable, row);
  if (!mark || mark.looks.every((look) => look.name === "blank")) return element("td", { className: "lane" });
  const title = `${variable.name}: ${mark.looks.map((look) => look.meaning).join(" → ")}`;
  return element("td", { className: `lane ${mark.change ?? ""}`, title }, ...mark.looks.map(symbol));
};

/** @type {(variable: Variable, row: number) => StoredCopies | undefined} */
const copiesAt = (variable, row) => variable.copies.find(([rows]) => rows.includes(row));

/**
 * How many copies have the variable, which opens to the functions whose copies do not.
 * @type {(name: string, copies: StoredCopies, isOpen: boolean) => HTMLElement}
 */
const copiesNote = (name, [, available, all, lacking], isOpen) => {
  const summary = element("summary", {}, `${name || "(unnamed)"}: only ${grouped(available)} of ${grouped(all)} copies ${available > 1 ? "have" : "has"} it`);
  const holders = lacking.flatMap(([index, copies]) => {
    const link = element("a", { href: linkTo({ search: data.holders[index] }) }, shortCode(data.holders[index]));
    return [link, copies > 1 ? ` (${grouped(copies)})` : "", ", "];
  });
  const unnamed = all - available - lacking.reduce((total, [, copies]) => total + copies, 0);
  const told = unnamed > 0 ? [...holders, `and ${grouped(unnamed)} more`] : holders.slice(0, -1);
  const where = lacking.length ? ["Missing in ", ...told] : ["Only a report on the build itself says which copies lack it."];
  return element("details", { className: "patchy", open: isOpen }, summary, element("div", {}, ...where));
};

/**
 * `isChosen` says that these variables are all that the reader asked for, so there is room to tell more.
 * @type {(fn: SourceFunction, variables: Variable[], row: number, isChosen: boolean) => HTMLElement}
 */
const troubleCell = (fn, variables, row, isChosen) => {
  const marked = variables.map((variable) => ({ variable, mark: markAt(variable, row) }));
  const troubled = marked.filter(({ mark }) => isTrouble(mark) || (mark.look.name === "patchy" && (isChosen || data.kind === "diff")));
  /** @type {(mark: Mark) => number} */
  const urgency = (mark) => [...TROUBLES, mark.look.name].indexOf(mark.look.name);
  troubled.sort((a, b) => urgency(a.mark) - urgency(b.mark));
  const named = troubled.slice(0, MAX_NAMED).flatMap(({ variable, mark }) => {
    const copies = mark.look.name === "patchy" ? copiesAt(variable, row) : undefined;
    if (copies) return [copiesNote(variable.name, copies, isChosen && copies !== copiesAt(variable, row - 1))];
    const remarks = variable.remarks.filter(([at]) => at === row).map(([, text]) => text);
    // The lanes and the list of variables lead to the same places, with far fewer stops for the keyboard.
    const link = element("a", { className: mark.look.name, href: linkTo(variableTarget(fn, variable)), tabIndex: -1 });
    link.append(symbol(mark.look), variable.name || "(unnamed)");
    return remarks.length ? [element("div", {}, link, `: ${remarks.join("; ")}`)] : [link, " "];
  });
  const rest = troubled.length > MAX_NAMED ? [`and ${troubled.length - MAX_NAMED} more`] : [];
  return element("td", { className: "trouble" }, ...named, ...rest);
};

/**
 * Explains the marks that these variables have, and no others.
 * @type {(variables: Variable[]) => HTMLElement}
 */
const legend = (variables) => {
  const letters = new Set(variables.flatMap((variable) => variable.letters).join("").toLowerCase());
  const used = data.looks.filter((look, index) => look.name !== "blank" && letters.has(String.fromCharCode("a".charCodeAt(0) + index)));
  const entries = used.map((look) => element("li", {}, symbol(look), ` ${look.meaning}`));
  entries.push(element("li", {}, `Blank: ${data.looks[0].meaning}`));
  if (data.kind === "diff") {
    const [lost, gained] = ["lost", "gained"].map((change) => element("span", { className: `sample ${change}` }, change));
    entries.push(element("li", {}, "Left is old, right is new. Shaded: ", lost, " ", gained));
  }
  return element("ul", { className: "legend" }, ...entries);
};

/** @type {(fn: SourceFunction, variables: Variable[], isChosen: boolean) => HTMLElement[]} */
const listing = (fn, variables, isChosen) => {
  const allLanes = lanesOf(variables);
  const lanes = allLanes.slice(0, MAX_LANES);
  const laneHeadings = lanes.map((lane) => {
    const title = [...new Set(lane.map((variable) => variable.name))].join(", ");
    return element("th", { className: "lane", title }, element("span", {}, title));
  });
  const source = element("th", { className: "source" }, shortCode(fn.name), fn.texts.length ? "" : ": source not found (see --source-dir)");
  const head = element("tr", {}, element("th"), ...laneHeadings, source, element("th", { className: "trouble" }, TROUBLE_TITLE));

  const rows = fn.numbers.map((number, row) => {
    /** @type {(variable: Variable) => boolean} */
    const isHere = (variable) => variable.firstRow <= row && row < endRow(variable);
    const marks = lanes.map((lane) => laneCell(lane.find(isHere), row));
    const text = element("td", { className: "source" }, fn.texts[row] ?? "");
    const trouble = troubleCell(fn, variables.filter(isHere), row, isChosen);
    return element("tr", {}, element("td", { className: "number" }, String(number)), ...marks, text, trouble);
  });
  const className = `listing ${lanes.length > 2 ? "wide" : ""}`;
  const table = element("table", { className }, element("thead", {}, head), element("tbody", {}, ...rows));
  const hidden = allLanes.length - lanes.length;
  return [legend(variables), ...(hidden ? [note(`${hidden} more lanes do not fit. Choose a variable to see its own.`)] : []), table];
};

