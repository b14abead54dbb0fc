// Lists that cut across files and functions, such as the lost variables or the findings of one cause.

/** @type {(current?: string) => HTMLElement} */
const listChoice = (current) => {
  const chips = data.lists.map(({ name, title, count, noun }) => {
    return chip({ list: name }, name === current, title, element("span", { className: "note" }, ` ${counted(count, noun)}`));
  });
  return element("nav", { className: "chips lists", ariaLabel: "Lists", hidden: !chips.length }, ...chips);
};

/** @type {(entry: [Entry, Figure[]]) => Row & {figures: Figure[]}} */
const entryRow = ([{ target, place, remark, command }, figures]) => {
  const owner = target.variable === undefined ? undefined : target.function;
  const name = target.variable ?? target.function ?? "";
  return { name, owner, place, remark, command, figures, target: isInPage(target) ? target : null };
};

/**
 * Whether an entry lies in the folder, file or function that `scope` names.
 * @type {(entry: Target, scope: Target) => boolean}
 */
const isWithin = (entry, scope) => {
  const [path, folder] = [entry.path ?? "", scope.path ?? ""];
  if (scope.function !== undefined) return entry.function === scope.function && findFunction(entry) === findFunction(scope);
  return path === folder || ((folder === "" || folder.endsWith("/")) && path.startsWith(folder));
};

/** @type {(list: List, scope: Target, state: TableState) => HTMLElement[]} */
const listView = (list, scope, state) => {
  const rows = list.entries.filter(([entry]) => isWithin(entry.target, scope)).map(entryRow);
  const isNarrowed = !!scope.path;
  const count = counted(list.count, list.noun);
  const parts = [listChoice(list.name)];
  if (isNarrowed) parts.push(element("p", { role: "status" }, `${grouped(rows.length)} of ${count}.`));
  if (list.entries.length < list.count) {
    parts.push(caveat(`To stay small, this page lists the worst ${grouped(list.entries.length)} of ${count}. Use --include for a part.`));
  }
  if (!rows.length) return parts;
  return [...parts, rowsTable(rows, list.headings, state, { figures: isNarrowed ? sum(rows) : list.totals, target: null })];
};

