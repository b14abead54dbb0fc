// Links go by name, so they hold in a report that is made again. Lines only tell namesakes apart.

/**
 * What the address holds. `report/target.rs` writes the same fields, but for `search`.
 * With `list`, the path and function narrow that list. `at` is the line to open a listing at.
 * @typedef {{step?: number, list?: string, path?: string, function?: string, line?: number, variable?: string,
 *   declared?: number, ordinal?: number, at?: number, search?: string}} Target
 */

/** @type {(target: Target) => string} */
const linkTo = (target) => {
  const whole = isTrend ? { step: loadedStep, ...target } : target;
  const fields = Object.entries(whole).filter(([name, value]) => value !== undefined && (name !== "ordinal" || value !== 0));
  return `#${new URLSearchParams(fields.map(([name, value]) => [name, String(value)]))}`;
};

/** @type {() => Target} */
const currentTarget = () => {
  // A plot links to the id of a step's section, which works without scripts too.
  const fields = [...new URLSearchParams(location.hash.slice(1).replace(/^step-/, "step="))];
  const numeric = ["step", "line", "declared", "ordinal", "at"];
  return Object.fromEntries(fields.map(([name, text]) => [name, numeric.includes(name) ? Number(text) : text]));
};

/** @type {(target: Target, isCurrent: boolean, ...children: (Node | string)[]) => HTMLElement} */
const chip = (target, isCurrent, ...children) => {
  return element("a", { className: "chip", href: linkTo(target), ariaCurrent: isCurrent ? "true" : null }, ...children);
};

/** @type {(fn: SourceFunction) => Target} */
const functionTarget = (fn) => ({ path: fn.path, function: fn.name, line: fn.line });

/** @type {(fn: SourceFunction, variable: Variable) => Target} */
const variableTarget = (fn, { name, line, ordinal }) => ({ ...functionTarget(fn), variable: name, declared: line, ordinal });

/** @type {(target: Target) => SourceFunction[]} */
const functionsNamed = (target) => functionsByName.get(target.function ?? "")?.filter((fn) => fn.path === target.path) ?? [];

/** @type {(target: Target) => SourceFunction | undefined} */
const findFunction = (target) => least(functionsNamed(target), (fn) => Math.abs(fn.line - (target.line ?? 0)));

/**
 * All of that name, unless the target says which. An edit above the function moves both lines alike.
 * @type {(fn: SourceFunction, target: Target) => {variables: Variable[], isGuess: boolean}}
 */
const findVariables = (fn, { variable: name, declared, line = fn.line, ordinal = 0 }) => {
  const namesakes = fn.variables.filter((variable) => variable.name === name);
  if (declared === undefined || namesakes.length < 2) return { variables: namesakes, isGuess: false };
  /** @type {(variable: Variable) => number} */
  const distance = (variable) => Math.abs(variable.line - fn.line - (declared - line)) + (variable.ordinal === ordinal ? 0 : 0.5);
  const nearest = least(namesakes, distance) ?? namesakes[0];
  return { variables: [nearest], isGuess: distance(nearest) >= 1 };
};

/** @type {(path: string) => boolean} */
const isFolder = (path) => path === "" || (path.endsWith("/") && files.some((file) => file.path.startsWith(path)));

/** @type {(target: Target) => boolean} */
const isInPage = (target) => {
  if (target.list !== undefined) return data.lists.some((list) => list.name === target.list);
  return target.function === undefined ? filesByPath.has(target.path ?? "") || isFolder(target.path ?? "") : !!findFunction(target);
};

