// The table of folders, files, functions or variables, which sorts and grows.

/**
 * `place` says where a function or variable is, and `owner` which function has the variable.
 * @typedef {{name: string, figures: Figure[] | null, target: Target | null, owner?: string, place?: string, closeness?: number}} Row
 */
/** @typedef {{column: number, descending: boolean}} Order */
/** @typedef {{order: Order | null, shown: number}} TableState Without an order, the closest matches and then the worst lead. */

const NAME_COLUMN = -1;
const ROWS_AT_FIRST = 100;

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
  /** @type {Map<string, SourceFile[]>} */
  const children = new Map();
  for (const file of files.filter(({ path }) => path.startsWith(folder))) {
    const child = file.path.slice(0, file.path.indexOf("/", folder.length + 1) + 1 || undefined);
    children.get(child)?.push(file) ?? children.set(child, [file]);
  }
  return [...children].map(([child, inside]) => {
    let path = inside[0].path;
    while (path !== child && !inside.every((file) => file.path === path || (path.endsWith("/") && file.path.startsWith(path)))) {
      path = path.slice(0, path.lastIndexOf("/", path.length - 2) + 1);
    }
    return { name: path.slice(folder.length), figures: sum(inside), target: { path } };
  });
};

/** @type {(rows: Row[], order: Order | null) => Row[]} */
const sorted = (rows, order) => {
  const { column, descending } = order ?? { column: rankingColumn, descending: true };
  const sign = descending ? -1 : 1;
  if (column === NAME_COLUMN) {
    const { compare } = new Intl.Collator("en");
    return rows.sort((a, b) => sign * compare(a.name, b.name));
  }
  const keyed = rows.map((row) => {
    const key = sign * numberOf(row.figures?.[column] ?? null);
    const tie = numberOf(row.figures?.[tieColumn] ?? 0) || 0;
    return { row, closeness: order ? 0 : row.closeness ?? 0, tie, key: Number.isNaN(key) ? Number.MAX_VALUE : key };
  });
  return keyed.sort((a, b) => b.closeness - a.closeness || a.key - b.key || b.tie - a.tie).map((it) => it.row);
};

/** @type {(row: Row, column: Column, index: number) => HTMLElement} */
const figureCell = (row, column, index) => {
  if (!row.figures) return element("td");
  const cell = element("td", { className: "number" }, figureText(row.figures[index], column));
  cell.dataset.title = column.title;
  if (column.unit === "percent" && data.kind === "build") {
    cell.append(element("span", { className: "bar" }, element("span", { style: `width: ${numberOf(row.figures[index]) || 0}%` })));
  }
  return cell;
};

/** @type {(row: Row, hasPlaces: boolean) => HTMLElement} */
const rowElement = (row, hasPlaces) => {
  const name = row.target ? element("a", { href: linkTo(row.target) }, shortCode(row.name)) : shortCode(row.name);
  const owner = row.owner === undefined ? [] : [element("span", { className: "note" }, " in ", shortCode(row.owner))];
  const place = hasPlaces ? [element("td", { className: "note" }, element("code", {}, row.place ?? ""))] : [];
  return element("tr", {}, element("td", {}, name, ...owner), ...place, ...data.columns.map((it, index) => figureCell(row, it, index)));
};

/**
 * Changes `state` as the reader sorts and asks for more, and keeps the keyboard's focus in place.
 * @type {(rows: Row[], state: TableState) => HTMLElement}
 */
const rowsTable = (rows, state) => {
  const hasPlaces = rows.some((row) => row.place);
  const body = element("tbody");
  const more = element("button", { id: "more", className: "button" });
  /** @type {Map<number, HTMLElement>} */
  const headings = new Map();

  const fill = () => {
    body.replaceChildren(...sorted(rows, state.order).slice(0, state.shown).map((row) => rowElement(row, hasPlaces)));
    const order = state.order ?? { column: rankingColumn, descending: true };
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

  const places = hasPlaces ? [element("th", {}, "Declared")] : [];
  const head = element("tr", {}, heading("Name", NAME_COLUMN), ...places, ...data.columns.map((it, index) => heading(it.title, index)));
  fill();
  return element("div", {}, element("table", { id: "rows" }, element("thead", {}, head), body), more);
};

