// Reads the data that `view/explorer` embeds, and gives its arrays' members names.

/** @typedef {null | number | [part: number, whole: number]} Figure Null if it was not measured. */
/** @typedef {{title: string, unit: "count" | "percent" | "points", ranks: boolean, breaksTies: boolean}} Column */
/** @typedef {{name: string, symbol: string, meaning: string}} Look */

/** @typedef {[rows: number[], available: number, all: number, lacking: [holder: number, copies: number][]]} StoredCopies */
/**
 * @typedef {[name: string, line: number, ordinal: number, figures: Figure[], coverages: (string | null)[],
 *   firstRow: number, letters: string[], copies: StoredCopies[], remarks: [row: number, text: string][],
 *   isMissingUnseen: 0 | 1]} StoredVariable
 */
/** @typedef {[numbers: number[], texts: string[], variables: StoredVariable[]]} StoredListing */
/** @typedef {[name: string, line: number, figures: Figure[], detail: StoredListing | string | null]} StoredFunction */

/**
 * `coverages` and `letters` have an entry for each build, the old one first.
 * @typedef {{name: string, line: number, ordinal: number, figures: Figure[], coverages: (string | null)[],
 *   firstRow: number, letters: string[], copies: StoredCopies[], remarks: [number, string][], isMissingUnseen: 0 | 1}} Variable
 */
/**
 * One without a listing has no `numbers` or `variables`, and only the names of its variables. A sum stands for the
 * functions of a file that found no room.
 * @typedef {{path: string, name: string, line: number, figures: Figure[], numbers: number[], texts: string[],
 *   variables: Variable[], otherVariables: string, isSum: boolean}} SourceFunction
 */
/** @typedef {{path: string, functions: SourceFunction[], figures: Figure[]}} SourceFile */

/**
 * @type {{kind: "build" | "audit" | "diff" | "run", columns: Column[], looks: Look[], notes: string[],
 *   holders: string[], files: [path: string, functions: StoredFunction[]][]}}
 */
const data = JSON.parse(document.getElementById("data")?.textContent ?? "");
const rankingColumn = data.columns.findIndex((column) => column.ranks);
const tieColumn = data.columns.findIndex((column) => column.breaksTies);

/** @type {(figure: Figure) => number} */
const numberOf = (figure) => (figure === null ? NaN : typeof figure === "number" ? figure : (100 * figure[0]) / figure[1]);

/**
 * A sum with a part that was not measured is never zero.
 * @type {(a: Figure, b: Figure) => Figure}
 */
const plus = (a, b) => {
  if (a === null || b === null) return a || b || null;
  return typeof a === "number" || typeof b === "number" ? Number(a) + Number(b) : [a[0] + b[0], a[1] + b[1]];
};

/** @type {(parts: {figures: Figure[]}[]) => Figure[]} */
const sum = (parts) => data.columns.map((_, column) => parts.map((part) => part.figures[column]).reduce(plus));

/** @type {(stored: StoredVariable) => Variable} */
const readVariable = ([name, line, ordinal, figures, coverages, firstRow, letters, copies, remarks, isMissingUnseen]) => {
  return { name, line, ordinal, figures, coverages, firstRow, letters, copies, remarks, isMissingUnseen };
};

/** @type {(path: string, stored: StoredFunction) => SourceFunction} */
const readFunction = (path, [name, line, figures, detail]) => {
  const [numbers, texts, variables] = Array.isArray(detail) ? detail : [[], [], []];
  const otherVariables = typeof detail === "string" ? detail : "";
  return { path, name, line, figures, numbers, texts, variables: variables.map(readVariable), otherVariables, isSum: detail === null };
};

/** @type {SourceFile[]} */
const files = data.files.map(([path, stored]) => {
  const functions = stored.map((it) => readFunction(path, it));
  return { path, functions, figures: sum(functions) };
});
const filesByPath = new Map(files.map((file) => [file.path, file]));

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

/** @type {(variable: Variable) => number} */
const endRow = (variable) => variable.firstRow + variable.letters[0].length;

