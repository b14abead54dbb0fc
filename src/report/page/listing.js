// A function's source, with a lane of marks for each of its worst variables.

/** @typedef {{name: string, variables: Variable[], figures: Figure[]}} Namesakes A function's variables of one name. */

/** In pixels. The source and the last column come first, and lanes get what is left. */
const ROOM_FOR_TEXT = 680;
const LANE_WIDTH = 40;
const MAX_LANES = 16;

const roomForLanes = () => Math.max(0, Math.min(MAX_LANES, Math.floor((innerWidth - ROOM_FOR_TEXT) / LANE_WIDTH)));

/** @type {(a: {figures: Figure[]}, b: {figures: Figure[]}) => number} */
const worstFirst = (a, b) => {
  const columns = [data.columns.findIndex((it) => it.ranks), data.columns.findIndex((it) => it.breaksTies)];
  const [first, second] = columns.map((column) => (numberOf(b.figures[column] ?? 0) || 0) - (numberOf(a.figures[column] ?? 0) || 0));
  return first || second;
};

/**
 * In source order.
 * @type {(variables: Variable[]) => Namesakes[]}
 */
const byName = (variables) => [...groupBy(variables, (it) => it.name)].map(([name, same]) => ({ name, variables: same, figures: sum(same) }));

/**
 * Of namesakes that are in scope together, a lane shows the one in most trouble.
 * @type {(lane: Namesakes, row: number) => HTMLElement}
 */
const laneCell = ({ name, variables }, row) => {
  const mark = least(variables.filter((it) => isInScope(it, row)).map((it) => markAt(it, row)), urgency);
  if (!mark || mark.looks.every((look) => look.name === "blank")) return element("td", { className: "lane" });
  const title = `${name}: ${mark.looks.map((look) => look.meaning).join(" → ")}`;
  return element("td", { className: `lane ${mark.change ?? ""}`, title }, ...mark.looks.map(symbol));
};

/**
 * Explains the marks that these variables have, and no others.
 * @type {(fn: SourceFunction, variables: Variable[]) => HTMLElement}
 */
const legend = (fn, variables) => {
  const letters = new Set(variables.flatMap((variable) => variable.letters).join("").toLowerCase());
  const used = data.looks.filter((look, index) => look.name !== "blank" && letters.has(String.fromCharCode("a".charCodeAt(0) + index)));
  const entries = used.map((look) => element("li", {}, symbol(look), ` ${look.meaning}`));
  entries.push(element("li", {}, `Blank: ${data.looks[0].meaning}`));
  if (data.kind === "diff") {
    const [lost, gained] = ["lost", "gained"].map((change) => element("span", { className: `sample ${change}` }, change));
    entries.push(element("li", {}, "Left is old, right is new. Shaded: ", lost, " ", gained));
  }
  if (fn.unreachedRows.length) entries.push(element("li", {}, element("span", { className: "sample unreached" }, "Hatched"), ": the run never stopped there"));
  const list = element("ul", { className: "legend" }, ...entries);
  return roomForLanes() ? list : folded("What the marks mean", list);
};

/**
 * Folds away the lines of other functions. They are kept, since the tables count them.
 * @type {(rows: HTMLElement[], lost: number) => HTMLElement[]}
 */
const foreignRows = (rows, lost) => {
  const counts = lost ? ` They count for ${grouped(lost)} of the lines lost.` : "";
  const summary = folded(`The line table also puts ${counted(rows.length, "line")} of other functions in this one's code.${counts}`);
  const cell = element("td", { colSpan: rows[0].children.length, className: "note" }, summary);
  return [element("tbody", { className: "foreign" }, element("tr", {}, cell)), element("tbody", { className: "fold" }, ...rows)];
};

/**
 * `rows` has an element for each of the function's rows.
 * @type {(fn: SourceFunction, variables: Variable[], isChosen: boolean) => {parts: HTMLElement[], rows: HTMLElement[]}}
 */
const listing = (fn, variables, isChosen) => {
  const names = byName(variables.filter((it) => it.letters[0] !== ""));
  const worst = new Set([...names].sort(worstFirst).slice(0, names.length === 1 ? 1 : roomForLanes()));
  const lanes = names.filter((it) => worst.has(it));
  const laneHeadings = lanes.map(({ name }) => element("th", { className: "lane", title: name }, element("span", {}, name)));
  const caption = lanes.length < names.length ? `Marks for the worst ${lanes.length} of ${names.length} names. Choose any other above.` : "";
  const headings = [element("th", { className: "source" }, caption), element("th", { className: "trouble" }, troubleTitle())];
  const head = element("thead", {}, element("tr", {}, element("th"), ...laneHeadings, ...headings));

  const unreached = new Set(fn.unreachedRows);
  const rows = fn.numbers.map((number, row) => {
    const text = element("td", { className: "source" }, fn.texts[row] ?? "");
    const trouble = troubleCell(fn, variables.filter((it) => isInScope(it, row)), row, isChosen);
    const cells = [element("td", { className: "number" }, String(number)), ...lanes.map((lane) => laneCell(lane, row)), text, trouble];
    return element("tr", { className: unreached.has(row) ? "unreached" : "" }, ...cells);
  });
  const className = `listing ${data.kind} ${fn.texts.length ? "" : "bare"}`;
  const table = element("table", { className }, head, element("tbody", {}, ...rows.slice(0, fn.ownRows)));
  const foreign = [...rows.keys()].slice(fn.ownRows);
  if (foreign.length) {
    const lost = foreign.flatMap((row) => variables.filter((it) => isInScope(it, row) && markAt(it, row).change === "lost"));
    table.append(...foreignRows(rows.slice(fn.ownRows), lost.length));
  }
  return { parts: [legend(fn, variables), table], rows };
};

