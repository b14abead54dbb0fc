// The table of folders, files, functions, variables or findings, which sorts and grows.

/**
 * `place` says where a function, variable or finding is, and `owner` which function has the variable.
 * @typedef {{name: string, figures: Figure[] | null, target: Target | null, owner?: string, place?: string,
 *   closeness?: number, remark?: string, command?: string}} Row
 */
/** @typedef {{column: number, descending: boolean}} Order */
/** @typedef {{order: Order | null, shown: number}} TableState Without an order, the closest matches and then the worst lead. */

const NAME_COLUMN = -1;
const ROWS_AT_FIRST = 100;
/** Besides the names. */
const MOST_COLUMNS_ON_A_TABLET = 7;
/** In characters. A longer name needs a line of its own there. */
const LONGEST_NAME_ON_A_TABLET = 60;

/** @type {(path: string, line: number) => string} */
const placeText = (path, line) => (line ? `${path}:${line}` : path);

/** @type {(fn: SourceFunction) => Row} */
const functionRow = (fn) => {
  return { name: fn.name, figures: fn.figures, target: fn.isSum ? null : functionTarget(fn), place: placeText(fn.path, fn.line) };
};

/**
 * What a folder holds. A folder that holds only one other is joined with it.
 * @type {(folder: string) => Row[]}
 */
const folderRows = (folder) => {
  const below = files.filter(({ path }) => path.startsWith(folder));
  const children = groupBy(below, ({ path }) => path.slice(0, path.indexOf("/", folder.length + 1) + 1 || undefined));
  return [...children].map(([child, inside]) => {
    let path = inside[0].path;
    while (path !== child && !inside.every((file) => file.path === path || (path.endsWith("/") && file.path.startsWith(path)))) {
      path = path.slice(0, path.lastIndexOf("/", path.length - 2) + 1);
    }
    return { name: path.slice(folder.length), figures: sum(inside), target: { path } };
  });
};

/** @type {(columns: Column[]) => Order} */
const usualOrder = (columns) => {
  const column = columns.findIndex((it) => it.ranks);
  return { column, descending: column !== NAME_COLUMN };
};

/** @type {(rows: Row[], columns: Column[], order: Order | null) => Row[]} */
const sorted = (rows, columns, order) => {
  const { column, descending } = order ?? usualOrder(columns);
  const sign = descending ? -1 : 1;
  if (column === NAME_COLUMN) {
    const { compare } = new Intl.Collator("en");
    return [...rows].sort((a, b) => sign * compare(a.name, b.name));
  }
  const tieColumn = columns.findIndex((it) => it.breaksTies);
  const keyed = rows.map((row) => {
    const key = sign * numberOf(row.figures?.[column] ?? null);
    const tie = numberOf(row.figures?.[tieColumn] ?? 0) || 0;
    return { row, closeness: order ? 0 : row.closeness ?? 0, tie, key: Number.isNaN(key) ? Number.MAX_VALUE : key };
  });
  return keyed.sort((a, b) => b.closeness - a.closeness || a.key - b.key || b.tie - a.tie).map((it) => it.row);
};

/**
 * What stands in place of a run's verdicts if it saw no value, since "0 wrong" would claim too much.
 * @type {(figures: Figure[]) => string | undefined}
 */
const whyUnchecked = (figures) => {
  if (data.kind !== "run" || figureCalled(figures, "Values") !== 0) return undefined;
  return figureCalled(figures, "Functions not reached") > 0 ? "not reached by the run" : "the run saw no value";
};

/**
 * A count leads to the list of what it counts, narrowed to `scope`.
 * @type {(figure: Figure, column: Column, scope: Target | null) => Node | string}
 */
const linkedFigure = (figure, column, scope) => {
  const list = data.lists.find((it) => it.column === column.title);
  if (!list || !scope || scope.variable !== undefined || !(numberOf(figure) > 0)) return figureText(figure, column);
  const href = linkTo({ list: list.name, path: scope.path, function: scope.function, line: scope.line });
  return element("a", { className: "count", href }, figureText(figure, column));
};

/** @type {(row: Row, columns: Column[]) => HTMLElement[]} */
const figureCells = ({ figures, target }, columns) => {
  if (!figures) return columns.map(() => element("td"));
  const unchecked = columns === data.columns && whyUnchecked(figures);
  const cells = columns.map((column, index) => {
    const cell = element("td", { className: "number" }, linkedFigure(figures[index], column, target));
    cell.dataset.title = column.title;
    if (column.unit === "percent" && data.kind === "build") {
      cell.append(element("span", { className: "bar" }, element("span", { style: `width: ${numberOf(figures[index]) || 0}%` })));
    }
    return cell;
  });
  // The last column of a run counts the functions that were not reached.
  return unchecked ? [element("td", { className: "note unchecked", colSpan: cells.length - 1 }, unchecked), ...cells.slice(-1)] : cells;
};

/** @type {(row: Row, columns: Column[], hasPlaces: boolean) => HTMLElement} */
const rowElement = (row, columns, hasPlaces) => {
  const name = element("span", { className: "name" });
  name.append(row.target ? element("a", { href: linkTo(row.target) }, shortCode(row.name)) : shortCode(row.name));
  if (row.owner !== undefined) name.append(element("span", { className: "note" }, " in ", shortCode(row.owner)));
  const first = element("td", {}, name);
  if (row.remark) first.append(element("div", { className: "remark" }, row.remark));
  if (row.command) first.append(commandBox(row.command));
  const place = hasPlaces ? [element("td", { className: "note" }, row.place ? shortCode(row.place) : "")] : [];
  return element("tr", {}, first, ...place, ...figureCells(row, columns));
};

/**
 * Changes `state` as the reader sorts and asks for more, and keeps the keyboard's focus in place. The figures of
 * `total` are the sum of all rows, and its target is what the table is about.
 * @type {(rows: Row[], columns: Column[], state: TableState, total?: Pick<Row, "figures" | "target">) => HTMLElement}
 */
const rowsTable = (rows, columns, state, total) => {
  const hasPlaces = rows.some((row) => row.place);
  const body = element("tbody");
  const more = element("button", { id: "more", className: "button" });
  /** @type {Map<number, HTMLElement>} */
  const headings = new Map();

  const fill = () => {
    const shown = sorted(rows, columns, state.order).slice(0, state.shown);
    body.replaceChildren(...shown.map((row) => rowElement(row, columns, hasPlaces)));
    const order = state.order ?? usualOrder(columns);
    headings.forEach((cell, column) => (cell.ariaSort = column !== order.column ? null : order.descending ? "descending" : "ascending"));
    more.textContent = `Show more of ${grouped(rows.length)} rows`;
    more.hidden = rows.length <= state.shown;
  };
  more.onclick = () => {
    const firstNew = state.shown;
    state.shown += Math.min(3 * state.shown, 10 * ROWS_AT_FIRST);
    fill();
    body.children[firstNew].querySelector("a")?.focus();
  };
  /** @type {(title: string, column: number) => HTMLElement} */
  const heading = (title, column) => {
    const onclick = () => {
      const before = headings.get(column)?.ariaSort;
      state.order = { column, descending: before ? before === "ascending" : column !== NAME_COLUMN };
      fill();
    };
    const cell = element("th", { className: column === NAME_COLUMN ? "" : "number" }, element("button", { onclick }, title));
    headings.set(column, cell);
    return cell;
  };

  const places = hasPlaces ? [element("th", { className: "place" }, "Where")] : [];
  const head = element("tr", {}, heading("Name", NAME_COLUMN), ...places, ...columns.map((it, index) => heading(it.title, index)));
  const hasLongNames = rows.some((row) => row.name.length + (row.owner?.length ?? 0) > LONGEST_NAME_ON_A_TABLET);
  const className = hasLongNames || columns.length + places.length > MOST_COLUMNS_ON_A_TABLET ? "wide" : "";
  const table = element("table", { id: "rows", className }, element("thead", {}, head), body);
  if (total && columns.length) {
    const caption = element("td", { colSpan: 1 + places.length }, "Total");
    table.append(element("tfoot", {}, element("tr", {}, caption, ...figureCells({ name: "", ...total }, columns))));
  }
  fill();
  return element("div", {}, table, more);
};

