// Reads the data that `view/explorer` embeds, and gives its arrays' members names.

/**
 * Null if it was not measured. A share with `shown` adds up as its part and whole, but until then reads as that percentage.
 * @typedef {null | number | [part: number, whole: number, shown?: number]} Figure
 */
/** @typedef {{title: string, unit: "count" | "percent" | "points", ranks: boolean, breaksTies: boolean}} Column */
/** @typedef {{name: string, symbol: string, meaning: string}} Look */

/** @typedef {[row: number, text: string, command: string]} Remark */
/** @typedef {[rows: number[], available: number, all: number, lacking: [holder: number, copies: number][]]} StoredCopies */
/**
 * @typedef {[name: string, line: number, ordinal: number, figures: Figure[], coverages: (string | null)[],
 *   firstRow: number, letters: string[], copies: StoredCopies[], remarks: Remark[],
 *   isMissingUnseen: 0 | 1]} StoredVariable
 */
/**
 * The rows after `ownRows` are lines of other functions.
 * @typedef {[numbers: number[], texts: string[], variables: StoredVariable[], ownRows: number, unreachedRows: number[],
 *   whyNoSource: string]} StoredListing
 */
/** @typedef {[name: string, line: number, figures: Figure[], detail: StoredListing | string | null]} StoredFunction */

/**
 * `coverages` and `letters` have an entry for each build, the old one first.
 * @typedef {{name: string, line: number, ordinal: number, figures: Figure[], coverages: (string | null)[],
 *   firstRow: number, letters: string[], copies: StoredCopies[], remarks: Remark[], isMissingUnseen: 0 | 1}} Variable
 */
/**
 * One without a listing has no `numbers` or `variables`, and only the names of its variables. A sum stands for the
 * functions of a file that found no room.
 * @typedef {{path: string, name: string, line: number, figures: Figure[], numbers: number[], texts: string[],
 *   variables: Variable[], ownRows: number, unreachedRows: number[], whyNoSource: string, otherVariables: string,
 *   isSum: boolean}} SourceFunction
 */
/** @typedef {{path: string, functions: SourceFunction[], figures: Figure[]}} SourceFile */

/** @typedef {{target: Target, place: string, remark?: string, command?: string}} Entry */
/**
 * `count` and `totals` are of the whole list, of which `entries` may be only the start.
 * @typedef {{name: string, title: string, noun: string, column: string, headings: Column[], count: number,
 *   totals: Figure[], entries: [Entry, Figure[]][]}} List
 */
/**
 * @typedef {{kind: "build" | "audit" | "diff" | "run", leadsWithGains: boolean, columns: Column[], looks: Look[],
 *   notes: string[], holders: string[], files: [path: string, functions: StoredFunction[]][], lists: List[]}} Data
 */

/** A trend has data for each step, and one step is loaded at a time. Any other page has only step 1. */
const storedSteps = [...document.querySelectorAll("script.data")];
const isTrend = storedSteps.length > 1;
let loadedStep = 0;
/** @type {Data} */
let data;
/** @type {SourceFile[]} */
let files;
/** @type {Map<string, SourceFile>} */
let filesByPath;
/** @type {Map<string, SourceFunction[]>} */
let functionsByName;

/** @type {(figure: Figure) => number} */
const numberOf = (figure) => {
  if (figure === null) return NaN;
  return typeof figure === "number" ? figure : (figure[2] ?? (100 * figure[0]) / figure[1]);
};

/** @type {(figures: Figure[], title: string) => number} */
const figureCalled = (figures, title) => numberOf(figures[data.columns.findIndex((column) => column.title === title)] ?? null);

/** @type {<K, T>(items: T[], keyOf: (item: T) => K) => Map<K, T[]>} */
const groupBy = (items, keyOf) => {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
};

/**
 * A sum with a part that was not measured is never zero.
 * @type {(a: Figure, b: Figure) => Figure}
 */
const plus = (a, b) => {
  if (a === null || b === null) return a || b || null;
  if (typeof a === "number" || typeof b === "number") return Number(a) + Number(b);
  if (a[1] > 0 !== b[1] > 0) return a[1] > 0 ? a : b;
  return [a[0] + b[0], a[1] + b[1]];
};

/**
 * There has to be a part.
 * @type {(parts: {figures: Figure[]}[]) => Figure[]}
 */
const sum = (parts) => parts[0].figures.map((_, column) => parts.map((part) => part.figures[column]).reduce(plus));

/** @type {(stored: StoredVariable) => Variable} */
const readVariable = ([name, line, ordinal, figures, coverages, firstRow, letters, copies, remarks, isMissingUnseen]) => {
  return { name, line, ordinal, figures, coverages, firstRow, letters, copies, remarks, isMissingUnseen };
};

/** @type {(path: string, stored: StoredFunction) => SourceFunction} */
const readFunction = (path, [name, line, figures, detail]) => {
  const [numbers, texts, stored, ownRows, unreachedRows, whyNoSource] = Array.isArray(detail) ? detail : [[], [], [], 0, [], ""];
  const otherVariables = typeof detail === "string" ? detail : "";
  const [variables, isSum] = [stored.map(readVariable), detail === null];
  return { path, name, line, figures, numbers, texts, variables, ownRows, unreachedRows, whyNoSource, otherVariables, isSum };
};

/**
 * Loads the last step if there is no such step.
 * @type {(wanted: number | undefined) => void}
 */
const loadStep = (wanted = NaN) => {
  const step = storedSteps[wanted - 1] ? wanted : storedSteps.length;
  if (step === loadedStep) return;
  loadedStep = step;
  data = JSON.parse(storedSteps[step - 1].textContent ?? "");
  files = data.files.map(([path, stored]) => {
    const functions = stored.map((it) => readFunction(path, it));
    return { path, functions, figures: sum(functions) };
  });
  filesByPath = new Map(files.map((file) => [file.path, file]));
  functionsByName = groupBy(files.flatMap((file) => file.functions), (fn) => fn.name);
};

/** @typedef {{looks: Look[], look: Look, change: "lost" | "gained" | null}} Mark `look` is the last of `looks`. */

/**
 * A letter is a look's place in the alphabet, in upper case at a line that the tables count as lost or gained.
 * @type {(variable: Variable, row: number) => Mark}
 */
const markAt = (variable, row) => {
  const letters = variable.letters.map((side) => side[row - variable.firstRow] ?? "a");
  const looks = letters.map((letter) => data.looks[letter.toLowerCase().charCodeAt(0) - "a".charCodeAt(0)]);
  const wasAvailable = ["available", "patchy"].includes(looks[0].name);
  const counts = letters[letters.length - 1] < "a";
  return { looks, look: looks[looks.length - 1], change: counts ? (wasAvailable ? "lost" : "gained") : null };
};

/** @type {(variable: Variable, row: number) => boolean} */
const isInScope = (variable, row) => variable.firstRow <= row && row < variable.firstRow + variable.letters[0].length;

