// Finds files, functions and variables by name.

/**
 * One word has to be in the row's own name. The others may be in its function or file instead, as in "ra lvm.c".
 * Rows whose name is a word, or ends in one, come first.
 * @type {(text: string) => Row[]}
 */
const searchRows = (text) => {
  const words = text.toLowerCase().split(/\s+/).filter(Boolean);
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

/** @type {(text: string, state: TableState) => HTMLElement[]} */
const searchResults = (text, state) => {
  const rows = searchRows(text);
  const found = element("p", { role: "status" }, rows.length ? `${grouped(rows.length)} found.` : "No file, function or variable matches.");
  return [found, ...data.notes.map((it) => note(it)), ...(rows.length ? [rowsTable(rows, state)] : [])];
};

