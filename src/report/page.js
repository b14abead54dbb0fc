// Builds the explorer from the data that `view/explorer.rs` embeds. Nothing here is ever parsed as HTML.

/** @typedef {[name: string, line: number, coverage: [string, string], firstRow: number, digits: string]} Variable */
/** @typedef {[lines: [number, string][], variables: Variable[]]} Listing */
/** @typedef {number | [part: number, whole: number]} Figure */
/** @typedef {[name: string, line: number, figures: Figure[], listing: Listing | null]} Fn */
/** @typedef {[path: string, functions: Fn[]]} SourceFile */
/** @typedef {{name: string, place: string, href: string | null, figures: Figure[]}} Row */
/** @typedef {{title: string, unit: "count" | "percent" | "points", ranks: boolean}} Column */

/** @type {["build" | "diff", Column[], string | null, SourceFile[]]} */
const [mode, columns, leftOut, files] = JSON.parse(document.getElementById("data")?.textContent ?? "");
const explorer = /** @type {HTMLElement} */ (document.getElementById("explorer"));
const summary = /** @type {HTMLElement} */ (document.getElementById("summary"));
const ROWS_AT_A_TIME = 100;

/** @type {(value: number) => string} */
const count = (value) => value.toLocaleString("en-US");
/** @type {(value: number) => string} */
const percent = (value) =>
  Number.isNaN(value) ? "n/a" : value > 0 && value < 0.05 ? "<0.1%" : value < 100 && value >= 99.95 ? ">99.9%" : `${value.toFixed(1)}%`;
/** @type {(value: number) => string} */
const points = (value) => (Number.isNaN(value) ? "n/a" : `${value > 0 ? "+" : ""}${value.toFixed(Math.abs(value) < 0.1 && value ? 3 : 1)} pt`);

const UNITS = { count, percent, points };

/** @type {(figure: Figure) => number} */
const valueOf = (figure) => (typeof figure === "number" ? figure : (100 * figure[0]) / figure[1]);
/** @type {(a: Figure, b: Figure) => Figure} */
const plus = (a, b) => (typeof a === "number" || typeof b === "number" ? Number(a) + Number(b) : [a[0] + b[0], a[1] + b[1]]);

/** Column -1 is the name. */
const order = { column: columns.findIndex((it) => it.ranks), descending: true };

/** @type {(tag: string, properties?: object, ...children: (Node | string)[]) => HTMLElement} */
const element = (tag, properties = {}, ...children) => {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
};

/** @type {(path: string, index?: number) => string} */
const link = (path, index) => `#${new URLSearchParams(index === undefined ? { path } : { path, function: String(index) })}`;

/** @type {(functions: Fn[]) => Figure[]} */
const sum = (functions) => columns.map((_, column) => functions.map((fn) => fn[2][column]).reduce(plus));

/** @type {(path: string, functions: Fn[]) => Row[]} */
const functionRows = (path, functions) =>
  functions.map(([name, line, figures, listing], index) => ({
    name,
    place: line ? `${path}:${line}` : path,
    href: listing && link(path, index),
    figures,
  }));

/**
 * What a folder holds. A folder that holds only one other is joined with it.
 * @type {(folder: string) => Row[]}
 */
const folderRows = (folder) => {
  /** @type {Map<string, SourceFile[]>} */
  const children = new Map();
  for (const file of files.filter(([path]) => path.startsWith(folder))) {
    const child = file[0].slice(0, file[0].indexOf("/", folder.length + 1) + 1 || undefined);
    children.get(child)?.push(file) ?? children.set(child, [file]);
  }
  return [...children].map(([child, inside]) => {
    let path = inside[0][0];
    while (path !== child && !inside.every(([other]) => other === path || (path.endsWith("/") && other.startsWith(path)))) {
      path = path.slice(0, path.lastIndexOf("/", path.length - 2) + 1);
    }
    return { name: path.slice(folder.length), place: "", href: link(path), figures: sum(inside.flatMap((file) => file[1])) };
  });
};

/**
 * The files and functions at any depth below `path` whose name has this text.
 * @type {(path: string, text: string) => Row[]}
 */
const matchingRows = (path, text) =>
  files
    .filter(([file]) => file === path || (!/[^/]$/.test(path) && file.startsWith(path)))
    .flatMap(([file, functions]) => [
      ...(file === path ? [] : [{ name: file.slice(path.length), place: "", href: link(file), figures: sum(functions) }]),
      ...functionRows(file, functions),
    ])
    .filter((row) => row.name.toLowerCase().includes(text.toLowerCase()));

/** @type {(a: Row, b: Row) => number} */
const compare = (a, b) => {
  const sign = order.descending ? -1 : 1;
  if (order.column < 0) return sign * a.name.localeCompare(b.name);
  const [x, y] = [a, b].map((row) => valueOf(row.figures[order.column]));
  return Number(Number.isNaN(x)) - Number(Number.isNaN(y)) || sign * (x - y) || 0;
};

/** @type {(rows: Row[], shown: number, holder: HTMLElement) => void} */
const showRows = (rows, shown, holder) => {
  const hasPlaces = rows.some((row) => row.place);
  /** @type {(title: string, column: number) => HTMLElement} */
  const heading = (title, column) => {
    const onclick = () => {
      Object.assign(order, { column, descending: order.column === column ? !order.descending : column >= 0 });
      showRows(rows, shown, holder);
    };
    const cell = element("th", { className: column < 0 ? "" : "number" }, element("button", { onclick }, title));
    if (order.column === column) cell.setAttribute("aria-sort", order.descending ? "descending" : "ascending");
    return cell;
  };
  /** @type {(row: Row) => HTMLElement[]} */
  const figureCells = (row) =>
    columns.flatMap(({ unit }, column) => {
      const [figure, show, bar] = [valueOf(row.figures[column]), UNITS[unit], unit === "percent" && mode === "build"];
      const filled = element("span", { className: "bar" }, element("span", { style: `width: ${figure || 0}%` }));
      return [element("td", { className: "number" }, show(figure)), ...(bar ? [element("td", {}, filled)] : [])];
    });
  const body = rows.sort(compare).slice(0, shown).map((row) => {
    const name = element("code", {}, row.name);
    const place = hasPlaces ? [element("td", { className: "note" }, element("code", {}, row.place))] : [];
    return element("tr", {}, element("td", {}, row.href ? element("a", { href: row.href }, name) : name), ...place, ...figureCells(row));
  });
  const head = [heading("Name", -1), ...(hasPlaces ? [element("th", {}, "Declared")] : []), ...columns.map((it, index) => heading(it.title, index))];
  holder.replaceChildren(element("table", { id: "rows" }, element("thead", {}, element("tr", {}, ...head)), element("tbody", {}, ...body)));
  if (!rows.length) holder.append(element("p", { className: "note" }, "Nothing matches."));
  if (rows.length > shown) {
    const onclick = () => showRows(rows, shown * 4, holder);
    holder.append(element("button", { onclick }, `Show more of ${count(rows.length)} rows…`));
  }
};

/**
 * Variables whose rows do not overlap share a lane, which keeps a long function narrow.
 * @type {(variables: Variable[]) => Variable[][]}
 */
const lanesOf = (variables) => {
  /** @type {Variable[][]} */
  const lanes = [];
  /** @type {(a: Variable, b: Variable) => boolean} */
  const apart = (a, b) => a[3] + a[4].length < b[3] || b[3] + b[4].length < a[3];
  for (const variable of variables.filter((it) => /[^0]/.test(it[4]))) {
    const lane = variables.length > 16 ? lanes.find((it) => it.every((other) => apart(other, variable))) : undefined;
    lane?.push(variable) ?? lanes.push([variable]);
  }
  return lanes;
};

/**
 * A digit holds the old and the new state in base 3: not in scope, optimized out, available.
 * @type {(variable: Variable, row: number) => [number, number]}
 */
const statesAt = (variable, row) => {
  const digit = Number(variable[4][row - variable[3]] ?? 0);
  return [Math.floor(digit / 3), digit % 3];
};

/** @type {(lane: Variable[], row: number) => HTMLElement} */
const laneCell = (lane, row) => {
  const variable = lane.find((it) => statesAt(it, row).some(Boolean));
  if (!variable) return element("td", { className: "lane" });
  const [was, is] = statesAt(variable, row);
  const look = was === 2 && is === 1 ? "lost" : was === 1 && is === 2 ? "gained" : was === 1 ? "note" : ["note", "absent", "available"][is];
  const symbols = (mode === "diff" ? [was, is] : [is]).map((state) => " ○●"[state]).join("");
  return element("td", { className: `lane ${look}`, title: variable[0] }, symbols);
};

/** @type {(listing: Listing, chosen: Variable | null, holder: HTMLElement) => void} */
const showListing = (listing, chosen, holder) => {
  const [lines, all] = listing;
  const variables = chosen ? [chosen] : all;
  const lanes = lanesOf(variables);
  /** @type {(variable: Variable, row: number) => boolean} */
  const isMissing = (variable, row) => statesAt(variable, row)[1] === 1 && (mode === "build" || statesAt(variable, row)[0] === 2);
  const buttons = all.map((variable) => {
    const [name, line, [was, is]] = variable;
    const onclick = () => showListing(listing, variable === chosen ? null : variable, holder);
    const coverage = element("span", { className: "note" }, mode === "diff" ? ` ${was || "absent"} → ${is || "absent"}` : ` ${is}`);
    const button = element("button", { onclick, title: `Declared at line ${line}` }, element("code", {}, name || "(unnamed)"), coverage);
    button.setAttribute("aria-pressed", String(variable === chosen));
    return button;
  });
  const laneNames = lanes.map((lane) => [...new Set(lane.map((it) => it[0]))].join(", "));
  const head = laneNames.map((title) => element("th", { className: "lane", title }, element("span", {}, title)));
  const body = lines.map(([number, text], row) => {
    const missing = variables.filter((it) => isMissing(it, row)).map((it) => it[0] || "(unnamed)");
    const cells = [element("td", { className: "number" }, String(number)), ...lanes.map((lane) => laneCell(lane, row))];
    return element("tr", {}, ...cells, element("td", {}, text), element("td", { className: "missing" }, missing.join(" ")));
  });
  const source = lines.some((line) => line[1]) ? "Source" : "Source not found (see --source-dir)";
  const header = element("tr", {}, element("th"), ...head, element("th", {}, source), element("th", {}, mode === "diff" ? "Lost here" : "Optimized out"));
  const legend = `● available, if only in part or by entry value. ○ optimized out. Blank: no code, or not in scope.${mode === "diff" ? " Left is old, right is new." : ""}`;
  holder.replaceChildren(
    element("p", { className: "note" }, `${legend} Choose a variable to see it alone.`),
    element("div", { className: "variables" }, ...buttons),
    element("table", { className: "listing" }, element("thead", {}, header), element("tbody", {}, ...body)),
  );
};

/** @type {(path: string, last: string | undefined) => HTMLElement} */
const breadcrumbs = (path, last) => {
  const trail = element("h2", {}, element("a", { href: link("") }, "All files"));
  let sofar = "";
  for (const name of path.match(/\/?[^/]+\/?/g) ?? []) {
    trail.append(sofar ? "" : " › ", element("a", { href: link((sofar += name)) }, name));
  }
  if (last !== undefined) trail.append(" › ", last);
  return trail;
};

/** @type {() => void} */
const route = () => {
  const query = new URLSearchParams(location.hash.slice(1));
  const path = query.get("path") ?? "";
  const file = files.find((it) => it[0] === path);
  const fn = file?.[1][Number(query.get("function") ?? NaN)];
  const holder = element("div");
  summary.hidden = path !== "";
  explorer.replaceChildren(breadcrumbs(path, fn?.[0]));
  if (fn?.[3]) {
    showListing(fn[3], null, holder);
  } else {
    const input = /** @type {HTMLInputElement} */ (element("input", { type: "search", placeholder: "Filter files and functions" }));
    input.setAttribute("aria-label", input.placeholder);
    const update = () => showRows(input.value ? matchingRows(path, input.value) : file ? functionRows(...file) : folderRows(path), ROWS_AT_A_TIME, holder);
    input.oninput = update;
    explorer.append(input, element("p", { className: "note" }, leftOut ?? ""));
    update();
  }
  explorer.append(holder);
};

// A place in the summary leads to the listing of the function around it.
for (const code of summary.querySelectorAll("td > code")) {
  const [, path, line] = code.textContent?.match(/^(.*):(\d+)$/) ?? [];
  const functions = files.find((file) => file[0] === path)?.[1] ?? [];
  const name = code.parentElement?.previousElementSibling?.textContent?.trim();
  const [fn] = functions.filter((it) => it[3] && it[0] === name && it[1] <= Number(line)).sort((a, b) => b[1] - a[1]);
  if (fn) code.replaceWith(element("a", { href: link(path, functions.indexOf(fn)) }, code.cloneNode(true)));
}

addEventListener("hashchange", () => {
  route();
  explorer.scrollIntoView();
});
route();
