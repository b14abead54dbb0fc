// Shows what the address names, and keeps each visit's sorting, folds, scrolling and focus for Back.

/**
 * `focus` is an index into `controls()`, and `open` has an entry for each of `folds()`.
 * @typedef {{table: TableState, scroll: number, focus: number, open: boolean[]}} Visit
 */

const explorer = /** @type {HTMLElement} */ (document.getElementById("explorer"));
const reportTitle = document.title;
const SEARCH_DELAY_MS = 80;

const searchLabel = "Search for a name, or FILE:LINE";
const searchBox = /** @type {HTMLInputElement} */ (
  element("input", { id: "search", type: "search", placeholder: `${searchLabel} ( / )`, ariaLabel: searchLabel, spellcheck: false })
);
/** It stays in sight, so that starting a search does not scroll the reader's place away. */
const bar = element("nav", { id: "bar" }, searchBox);

/** @type {Map<number, Visit>} */
const visits = new Map();
/** @type {Visit | undefined} */
let visit;
let pendingSearch = 0;
let lanesDrawn = 0;

/** @type {() => HTMLElement[]} */
const controls = () => [.../** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll("a[href], button, input, summary, [tabindex]"))];
const folds = () => [...explorer.querySelectorAll("details")];

/**
 * Returns the row that a link into a listing opens at.
 * @type {(visit: Visit) => HTMLElement | undefined}
 */
const draw = ({ table, open }) => {
  const target = currentTarget();
  loadStep(target.step);
  const { parts, start } = viewOf(target, table);
  const subject = target.search?.trim() || target.list || target.function || target.path;
  if (isTrend) parts.unshift(stepChoice(), ...(subject ? [] : [stepSection()]));
  summary.hidden = !!subject || (isTrend && target.step !== undefined);
  explorer.replaceChildren(...parts);
  lanesDrawn = roomForLanes();
  folds().forEach((fold, index) => (fold.open = open[index] ?? fold.open));
  start?.classList.add("start");
  start?.setAttribute("tabindex", "-1");
  start?.closest(".fold")?.previousElementSibling?.querySelector("details")?.setAttribute("open", "");
  document.title = subject ? `${reportTitle} · ${subject}` : reportTitle;
  if (searchBox.value !== (target.search ?? "")) searchBox.value = target.search ?? "";
  return start;
};

/**
 * Notes where the reader is in the visit that ends, and finds or starts the one that the history is at.
 * @type {() => {current: Visit, isReturn: boolean}}
 */
const changeVisit = () => {
  const focus = controls().findIndex((it) => it === document.activeElement);
  if (visit) Object.assign(visit, { scroll: scrollY, focus, open: folds().map((fold) => fold.open) });
  if (!history.state) history.replaceState({ id: Math.random() }, "");
  const known = visits.get(history.state.id) ?? history.state.left;
  const current = known ?? { table: { order: null, shown: ROWS_AT_FIRST }, scroll: 0, focus: -1, open: [] };
  visits.set(history.state.id, (visit = current));
  return { current, isReturn: !!known };
};

/**
 * Scrolls a row to the middle unless it is in sight, and returns whether it had to. A notice matters more than the place.
 * @type {(row: HTMLElement) => boolean}
 */
const bringIntoSight = (row) => {
  const { top, bottom } = row.getBoundingClientRect();
  if (bottom <= innerHeight || explorer.querySelector(".notice")) return false;
  // A row with many remarks can be taller than the screen.
  scrollBy(0, top - innerHeight / 3);
  return true;
};

/** @type {(isFirst: boolean) => void} */
const arrive = (isFirst) => {
  clearTimeout(pendingSearch);
  const followed = document.activeElement;
  const chosenChip = followed?.matches(".chip") ? followed.getAttribute("href") : null;
  const { current, isReturn } = changeVisit();
  const start = draw(current);
  const heading = explorer.querySelector("h2");
  if (isReturn) {
    (controls()[current.focus] ?? heading)?.focus({ preventScroll: true });
    scrollTo(0, current.scroll);
    return;
  }
  scrollTo(0, 0);
  const hasScrolled = !!start && bringIntoSight(start);
  const sameChip = /** @type {HTMLElement[]} */ ([...explorer.querySelectorAll(".chip")]).find((it) => it.getAttribute("href") === chosenChip);
  if (sameChip && !hasScrolled) sameChip.focus({ preventScroll: true });
  else if (start) start.focus({ preventScroll: true });
  else if (!isFirst) (summary.hidden ? heading : searchBox)?.focus({ preventScroll: true });
};

/** A search is one step in the history, however many keys it takes. */
const search = () => {
  clearTimeout(pendingSearch);
  const address = linkTo({ search: searchBox.value });
  if (currentTarget().search === undefined) history.pushState(null, "", address);
  else history.replaceState(history.state, "", address);
  const { current } = changeVisit();
  current.table.shown = ROWS_AT_FIRST;
  draw(current);
  scrollTo(0, 0);
};

searchBox.oninput = () => {
  clearTimeout(pendingSearch);
  pendingSearch = setTimeout(search, SEARCH_DELAY_MS);
};
searchBox.addEventListener("keydown", (event) => {
  if (!["ArrowDown", "Enter"].includes(event.key)) return;
  event.preventDefault();
  if (searchBox.value !== (currentTarget().search ?? "")) search();
  const first = explorer.querySelector("#rows")?.querySelector("a");
  first?.focus();
  if (event.key === "Enter" && searchBox.value.trim()) first?.click();
});
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target === searchBox || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  searchBox.focus({ preventScroll: true });
  searchBox.select();
});
// A click on the … of a name unfolds it, and does not follow the name's link.
addEventListener("click", (event) => {
  if (!(event.target instanceof Element && event.target.matches(".cut:not(.open)"))) return;
  event.preventDefault();
  event.target.classList.add("open");
});
addEventListener("resize", () => {
  if (roomForLanes() === lanesDrawn || !explorer.querySelector(".listing")) return;
  const scroll = scrollY;
  draw({ ...changeVisit().current, open: [] });
  scrollTo(0, scroll);
});

loadStep(currentTarget().step);
prepareSummary();
summary.before(bar);

history.scrollRestoration = "manual";
addEventListener("popstate", () => arrive(false));
// The map does not outlast a link to another site, or a reload.
addEventListener("pagehide", () => history.replaceState({ ...history.state, left: changeVisit().current }, ""));
arrive(true);
