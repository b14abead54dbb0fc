// Chooses and puts together the view that a target names.

/** @type {(path: string, ...last: (Node | string)[]) => HTMLElement} */
const breadcrumbs = (path, ...last) => {
  const trail = element("h2", { tabIndex: -1 }, element("a", { href: linkTo({ path: "" }) }, "All files"));
  let sofar = "";
  for (const name of path.match(/\/?[^/]+\/?/g) ?? []) {
    trail.append(sofar ? "" : " › ", element("a", { href: linkTo({ path: (sofar += name) }) }, name));
  }
  last.forEach((part) => trail.append(" › ", part));
  return trail;
};

/** @type {(name: string) => HTMLElement} */
const nameInHeading = (name) => {
  const shown = Object.assign(shortCode(name), { id: "name" });
  shown.querySelector(".cut")?.setAttribute("tabindex", "0");
  return shown;
};

/**
 * Says that a link's target is gone, and offers whatever else has its name.
 * @type {(target: Target, state: TableState) => HTMLElement[]}
 */
const goneView = ({ path = "", function: name }, state) => {
  const what = name === undefined ? ["file or folder ", code(path)] : ["function ", code(name), " in ", code(path)];
  const why = ". It may have been renamed, moved or left out since the link was made. Others like it:";
  return [breadcrumbs(""), notice("This report has no ", ...what, why), ...searchResults(name ?? path.match(/[^/]*\/?$/)?.[0] ?? "", state)];
};

/** @type {(target: Target, state: TableState) => HTMLElement[]} */
const namedListView = (target, state) => {
  const list = data.lists.find((it) => it.name === target.list);
  if (!list) return [breadcrumbs(""), notice("This report has nothing in the list ", code(target.list ?? ""), "."), listChoice()];
  const fn = findFunction(target);
  const owner = fn ? [element("a", { href: linkTo(functionTarget(fn)) }, shortCode(fn.name))] : [];
  return [breadcrumbs(target.path ?? "", ...owner, list.title), ...listView(list, target, state)];
};

/** @type {(path: string, state: TableState) => HTMLElement[]} */
const pathView = (path, state) => {
  const inside = filesByPath.get(path)?.functions ?? files.filter((file) => file.path.startsWith(path));
  const rows = filesByPath.get(path)?.functions.map(functionRow) ?? folderRows(path);
  const total = rows.length > 1 ? { figures: sum(inside), target: { path } } : undefined;
  return [breadcrumbs(path), ...data.notes.map((it) => note(it)), rowsTable(rows, data.columns, state, total)];
};

/**
 * `start` is the row that a link into a listing opens at.
 * @type {(target: Target, state: TableState) => {parts: HTMLElement[], start?: HTMLElement}}
 */
const viewOf = (target, state) => {
  const path = target.path ?? "";
  if (target.search?.trim()) return { parts: [breadcrumbs("", "Search"), ...searchResults(target.search, state)] };
  if (target.list !== undefined) return { parts: namedListView(target, state) };
  if (!isInPage(target)) return { parts: goneView(target, state) };
  const fn = findFunction(target);
  if (!fn) return { parts: pathView(path, state) };
  const { parts, start } = functionView(fn, target);
  return { parts: [breadcrumbs(path, nameInHeading(fn.name)), ...parts], start };
};

