// Finds files, functions and variables by name, and lines by file and number.

/**
 * One word has to be in the row's own name. The others may be in its function or file instead, as in "ra lvm.c".
 * Rows whose name is a word, or ends in one, come first.
 * @type {(words: string[]) => Row[]}
 */
const rowsNamed = (words) => {
  /** @type {(name: string, ...around: string[]) => boolean} */
  const matches = (name, ...around) => {
    return words.some((word) => name.includes(word)) && words.every((word) => name.includes(word) || around.some((it) => it.includes(word)));
  };
  /** @type {(name: string) => number} */
  const closeness = (name) => Number(words.some((word) => name === word || name.endsWith(`::${word}`) || name.endsWith(`/${word}`)));

  /** @type {Row[]} */
  const rows = [];
  for (const file of files) {
    const path = file.path.toLowerCase();
    if (matches(path)) rows.push({ name: file.path, figures: file.figures, target: { path: file.path }, closeness: closeness(path) });
    for (const fn of file.functions.filter((it) => !it.isSum)) {
      const owner = fn.name.toLowerCase();
      if (matches(owner, path)) rows.push({ ...functionRow(fn), closeness: closeness(owner) });
      /** @type {(name: string, variable?: Variable) => void} */
      const consider = (name, variable) => {
        const lower = name.toLowerCase();
        if (!matches(lower, owner, path)) return;
        const target = variable ? variableTarget(fn, variable) : { ...functionTarget(fn), variable: name };
        const place = placeText(fn.path, (variable ?? fn).line);
        rows.push({ name, owner: fn.name, place, figures: variable?.figures ?? null, target, closeness: closeness(lower) });
      };
      fn.variables.forEach((variable) => consider(variable.name, variable));
      fn.otherVariables.split(" ").forEach((name) => consider(name));
    }
  }
  return rows;
};

/**
 * The functions of a file that have this line. If none does, the one that starts last before it.
 * @type {(file: SourceFile, line: number) => SourceFunction[]}
 */
const functionsAt = (file, line) => {
  const before = file.functions.filter((fn) => !fn.isSum && fn.line <= line);
  const around = before.filter((fn) => fn.line === line || line <= fn.numbers[fn.ownRows - 1]);
  const nearest = least(before, (fn) => line - fn.line);
  return around.length || !nearest ? around : [nearest];
};

/**
 * The functions at a place such as `lvm.c:1159`, and the variables declared there. Other words choose among the
 * variables in scope. The path may be shorter than the report's, or longer, as when it is pasted from a backtrace.
 * @type {(wanted: string, line: number, words: string[]) => Row[]}
 */
const rowsAtPlace = (wanted, line, words) => {
  /** @type {(file: SourceFile) => boolean} */
  const isWanted = ({ path }) => `/${path.toLowerCase()}`.endsWith(`/${wanted}`) || `/${wanted}`.endsWith(`/${path.toLowerCase().replace(/^\//, "")}`);
  /** @type {(name: string) => boolean} */
  const isNamed = (name) => words.some((word) => name.toLowerCase().includes(word));
  /** @type {Row[]} */
  const rows = [];
  for (const fn of files.filter(isWanted).flatMap((file) => functionsAt(file, line))) {
    const [place, row] = [placeText(fn.path, line), fn.numbers.indexOf(line)];
    rows.push({ ...functionRow(fn), place, target: { ...functionTarget(fn), at: line }, closeness: 1 });
    const variables = fn.variables.filter((it) => (words.length ? isNamed(it.name) && isInScope(it, row) : it.line === line));
    for (const variable of variables) {
      const target = { ...variableTarget(fn, variable), at: line };
      rows.push({ name: variable.name, owner: fn.name, place, figures: variable.figures, target, closeness: words.length ? 2 : 0 });
    }
  }
  return rows;
};

/** @type {(text: string) => Row[]} */
const searchRows = (text) => {
  const words = text.toLowerCase().split(/\s+/).filter(Boolean);
  // Compilers add a column and a colon.
  const place = words.map((word) => word.match(/^(?:\.+\/)*(.*?[^:]):(\d+)(?::\d+)?:?$/)).find(Boolean);
  return place ? rowsAtPlace(place[1], Number(place[2]), words.filter((word) => word !== place[0])) : rowsNamed(words);
};

/** @type {(text: string, state: TableState) => HTMLElement[]} */
const searchResults = (text, state) => {
  const rows = searchRows(text);
  const found = element("p", { role: "status" }, rows.length ? `${grouped(rows.length)} found.` : "No file, function or variable matches.");
  return [found, ...data.notes.map((it) => note(it)), ...(rows.length ? [rowsTable(rows, data.columns, state)] : [])];
};

