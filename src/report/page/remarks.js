// The last column of a listing, which names the variables in trouble at a line and says what was found.

/** A line shows this many variables, and a variable this many remarks. The rest are folded, so the source stays readable. */
const MAX_NAMED = 12;
const MAX_REMARKS = 3;
/** The looks that count as trouble, the most urgent first. */
const TROUBLES = { build: ["needed", "missing", "patchy"], audit: ["junk"], diff: ["needed", "missing", "dead"], run: ["wrong", "stale"] };
const TROUBLE_TITLES = { build: "Missing here", audit: "Not usable here", diff: "Lost here", run: "Wrong or stale here" };

const troubleTitle = () => (data.leadsWithGains ? "Gained or lost here" : TROUBLE_TITLES[data.kind]);

/**
 * Whether the mark is what the page is about.
 * @type {(mark: Mark) => boolean}
 */
const isTrouble = (mark) => {
  if (data.kind !== "diff") return TROUBLES[data.kind].includes(mark.look.name);
  return mark.change === "lost" || (data.leadsWithGains && mark.change === "gained");
};

/**
 * The less, the more urgent.
 * @type {(mark: Mark) => number}
 */
const urgency = (mark) => {
  const troubles = TROUBLES[data.kind];
  if (isTrouble(mark)) return [...troubles, mark.look.name].indexOf(mark.look.name);
  if (mark.change) return troubles.length + 1;
  return troubles.length + (mark.looks.every((look) => look.name === "blank") ? 3 : 2);
};

/** @type {(look: Look) => HTMLElement} */
const symbol = (look) => element("span", { className: `mark ${look.name}` }, look.symbol);

/** @type {(variable: Variable, row: number) => StoredCopies | undefined} */
const copiesAt = (variable, row) => variable.copies.find(([rows]) => rows.includes(row));

/**
 * The page lacks a function that has no variables of its own, or that found no room.
 * @type {(name: string) => HTMLElement}
 */
const holderLink = (name) => {
  const namesakes = functionsByName.get(name);
  if (!namesakes) return shortCode(name);
  return element("a", { href: linkTo(namesakes.length > 1 ? { search: name } : functionTarget(namesakes[0])) }, shortCode(name));
};

/**
 * How many copies have the variable, which opens to the functions whose copies do not.
 * @type {(name: string, copies: StoredCopies, isOpen: boolean) => HTMLElement}
 */
const copiesNote = (name, [, available, all, lacking], isOpen) => {
  const summary = `${name || "(unnamed)"}: only ${grouped(available)} of ${grouped(all)} copies ${available > 1 ? "have" : "has"} it`;
  const holders = lacking.flatMap(([index, copies]) => [holderLink(data.holders[index]), copies > 1 ? ` (${grouped(copies)})` : "", ", "]);
  const unnamed = all - available - lacking.reduce((total, [, copies]) => total + copies, 0);
  const told = unnamed > 0 ? [...holders, `and ${grouped(unnamed)} more`] : holders.slice(0, -1);
  const where = lacking.length ? ["Missing in ", ...told] : ["Only a report on the build itself says which copies lack it."];
  return Object.assign(folded(summary, element("div", {}, ...where)), { className: "patchy", open: isOpen });
};

/**
 * The first few of the parts, and the others folded.
 * @type {(parts: HTMLElement[], most: number) => HTMLElement[]}
 */
const firstAndFolded = (parts, most) => {
  if (parts.length <= most + 1) return parts;
  return [...parts.slice(0, most), folded(`${grouped(parts.length - most)} more`, ...parts.slice(most))];
};

/** @type {(fn: SourceFunction, variable: Variable, row: number, isChosen: boolean) => HTMLElement} */
const troubleOf = (fn, variable, row, isChosen) => {
  const mark = markAt(variable, row);
  const copies = mark.look.name === "patchy" && !mark.change ? copiesAt(variable, row) : undefined;
  if (copies) return copiesNote(variable.name, copies, isChosen && copies !== copiesAt(variable, row - 1));

  // The list of variables leads to the same places, with far fewer stops for the keyboard.
  const href = linkTo({ ...variableTarget(fn, variable), at: fn.numbers[row] });
  const link = () => element("a", { className: mark.look.name, href, tabIndex: -1 }, symbol(mark.look), variable.name || "(unnamed)");
  const remarks = variable.remarks.filter(([at]) => at === row).map(([, text, command]) => {
    return element("div", { className: "remark" }, link(), `: ${text}`, ...(command ? [commandBox(command)] : []));
  });
  if (!remarks.length) return element("span", {}, link(), " ");
  return element("div", {}, ...firstAndFolded(remarks, isChosen ? Infinity : MAX_REMARKS));
};

/**
 * `isChosen` says that these variables are all that the reader asked for, so there is room to tell more.
 * @type {(fn: SourceFunction, variables: Variable[], row: number, isChosen: boolean) => HTMLElement}
 */
const troubleCell = (fn, variables, row, isChosen) => {
  const marked = variables.map((variable) => ({ variable, mark: markAt(variable, row) }));
  const tellsOfCopies = isChosen || data.kind === "diff";
  const troubled = marked.filter(({ mark }) => isTrouble(mark) || (mark.look.name === "patchy" && !mark.change && tellsOfCopies));
  troubled.sort((a, b) => urgency(a.mark) - urgency(b.mark));
  const parts = troubled.map(({ variable }) => troubleOf(fn, variable, row, isChosen));
  return element("td", { className: "trouble" }, ...firstAndFolded(parts, MAX_NAMED));
};

