// Shows what the address names, and keeps each visit's sorting, scrolling and focus for Back.

/** @typedef {{table: TableState, scroll: number, focus: number}} Visit `focus` is an index into `controls()`. */

const summary = /** @type {HTMLElement} */ (document.getElementById("summary"));
const explorer = /** @type {HTMLElement} */ (document.getElementById("explorer"));
const reportTitle = document.title;
const SEARCH_DELAY_MS = 80;

const searchLabel = "Search files, functions and variables";
const searchBox = /** @type {HTMLInputElement} */ (
  element("input", { id: "search", type: "search", placeholder: `${searchLabel} ( / )`, ariaLabel: searchLabel, spellcheck: false })
);

/** @type {Map<number, Visit>} */
const visits = new Map();
/** @type {Visit | undefined} */
let visit;

/** @type {() => HTMLElement[]} */
const controls = () => [.../** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll("a[href], button, input, summary, [tabindex]"))];

/** @type {(path: string, last?: Node | string) => HTMLElement} */
const breadcrumbs = (path, last) => {
  const trail = element("h2", { tabIndex: -1 }, element("a", { href: linkTo({ path: "" }) }, "All files"));
  let sofar = "";
  for (const name of path.match(/\/?[^/]+\/?/g) ?? []) {
    trail.append(sofar ? "" : " › ", element("a", { href: linkTo({ path: (sofar += name) }) }, name));
  }
  if (last !== undefined) trail.append(" › ", last);
  return trail;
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

/** @type {(target: Target, state: TableState) => {parts: HTMLElement[], start?: HTMLElement}} */
const viewOf = (target, state) => {
  const path = target.path ?? "";
  if (target.search?.trim()) return { parts: [breadcrumbs("", "Search"), ...searchResults(target.search, state)] };
  if (!isInPage(target)) return { parts: goneView(target, state) };
  const fn = findFunction(target);
  if (fn) {
    const { parts, start } = functionView(fn, target);
    return { parts: [breadcrumbs(path, element("span", { id: "name" }, fn.name)), ...parts], start };
  }
  const rows = filesByPath.get(path)?.functions.map(functionRow) ?? folderRows(path);
  return { parts: [breadcrumbs(path), ...data.notes.map((it) => note(it)), rowsTable(rows, state)] };
};

/**
 * Returns the row that a link to a variable opens at.
 * @type {(state: TableState) => HTMLElement | undefined}
 */
const draw = (state) => {
  const target = currentTarget();
  const { parts, start } = viewOf(target, state);
  const subject = target.search?.trim() || target.function || target.path;
  summary.hidden = !!subject;
  explorer.replaceChildren(...parts);
  document.title = subject ? `${reportTitle} · ${subject}` : reportTitle;
  if (searchBox.value !== (target.search ?? "")) searchBox.value = target.search ?? "";
  return start;
};

/**
 * Notes where the reader is in the visit that ends, and finds or starts the one that the history is at.
 * @type {() => {current: Visit, isReturn: boolean}}
 */
const changeVisit = () => {
  if (visit) Object.assign(visit, { scroll: scrollY, focus: controls().findIndex((it) => it === document.activeElement) });
  if (!history.state) history.replaceState({ id: Math.random() }, "");
  const known = visits.get(history.state.id) ?? history.state.left;
  const current = known ?? { table: { order: null, shown: ROWS_AT_FIRST }, scroll: 0, focus: -1 };
  visits.set(history.state.id, (visit = current));
  return { current, isReturn: !!known };
};

/** @type {(isFirst: boolean) => void} */
const arrive = (isFirst) => {
  const followed = document.activeElement;
  const chosenChip = followed?.matches(".chip") ? followed.getAttribute("href") : null;
  const { current, isReturn } = changeVisit();
  const [scrollBefore, start] = [scrollY, draw(current.table)];
  const chip = [...explorer.querySelectorAll(".chip")].find((it) => it.getAttribute("href") === chosenChip);
  const heading = explorer.querySelector("h2");
  if (isReturn) {
    (controls()[current.focus] ?? heading)?.focus({ preventScroll: true });
    scrollTo(0, current.scroll);
  } else if (chip instanceof HTMLElement && currentTarget().declared === undefined) {
    chip.focus({ preventScroll: true });
    scrollTo(0, scrollBefore);
  } else {
    start?.classList.add("start");
    start?.setAttribute("tabindex", "-1");
    if (!isFirst || start) (start ?? (summary.hidden ? heading : searchBox))?.focus({ preventScroll: true });
    scrollTo(0, 0);
    // A notice matters more than the place.
    if (start && start.getBoundingClientRect().bottom > innerHeight && !explorer.querySelector(".notice")) start.scrollIntoView({ block: "center" });
  }
};

/** A search is one step in the history, however many keys it takes. */
const search = () => {
  const address = linkTo({ search: searchBox.value });
  if (currentTarget().search === undefined) history.pushState(null, "", address);
  else history.replaceState(history.state, "", address);
  draw(Object.assign(changeVisit().current.table, { shown: ROWS_AT_FIRST }));
};

let pendingSearch = 0;
searchBox.oninput = () => {
  clearTimeout(pendingSearch);
  pendingSearch = setTimeout(search, SEARCH_DELAY_MS);
};
searchBox.addEventListener("keydown", (event) => {
  if (event.key !== "ArrowDown") return;
  event.preventDefault();
  explorer.querySelector("#rows")?.querySelector("a")?.focus();
});
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target === searchBox || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  searchBox.focus();
  searchBox.select();
});

for (const link of /** @type {NodeListOf<HTMLAnchorElement>} */ (document.querySelectorAll("a[data-target]"))) {
  const target = JSON.parse(link.dataset.target ?? "");
  if (isInPage(target)) link.href = linkTo(target);
}
summary.querySelectorAll(".cut").forEach((cut) => cut.parentElement?.setAttribute("title", cut.parentElement.textContent ?? ""));
summary.before(element("nav", { id: "bar" }, searchBox));

history.scrollRestoration = "manual";
addEventListener("popstate", () => arrive(false));
// The map does not outlast a link to another site, or a reload.
addEventListener("pagehide", () => history.replaceState({ ...history.state, left: changeVisit().current }, ""));
arrive(true);
