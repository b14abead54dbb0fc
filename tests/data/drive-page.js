// Uses reports in a frame as a reader would, and leaves what it saw in its own page for tests/cli/html/browser.rs.

/** @type {HTMLIFrameElement} */
let frame;
const view = () => /** @type {Window} */ (frame.contentWindow);
const page = () => view().document;
const pause = () => new Promise((resolve) => setTimeout(resolve, 200));

/** @type {(address: string, options?: {width?: number, blocksScripts?: boolean}) => Promise<void>} */
const load = async (address, { width = 1200, blocksScripts = false } = {}) => {
  frame?.remove();
  frame = Object.assign(document.createElement("iframe"), { src: address, width: String(width), height: "500" });
  if (blocksScripts) frame.sandbox.add("allow-same-origin");
  await new Promise((resolve) => {
    frame.addEventListener("load", resolve);
    document.body.append(frame);
  });
};

/** @type {(selector: string) => HTMLElement[]} */
const all = (selector) => [.../** @type {NodeListOf<HTMLElement>} */ (page().querySelectorAll(selector))];
/** @type {(selector: string) => string[]} */
const texts = (selector) => all(selector).map((it) => it.textContent ?? "");
/** @type {(selector: string, text: string) => HTMLElement} */
const starting = (selector, text) => all(selector).filter((it) => it.textContent?.startsWith(text))[0];
/** @type {(control: HTMLElement) => Promise<unknown>} */
const press = (control) => {
  control.focus({ preventScroll: true });
  control.click();
  return pause();
};
/** @type {(selector: string, text: string) => Promise<unknown>} */
const click = (selector, text) => press(starting(selector, text));
const searchBox = () => /** @type {HTMLInputElement} */ (all("#search")[0]);
/** @type {(text: string) => Promise<string[]>} */
const type = async (text) => {
  searchBox().value = text;
  searchBox().dispatchEvent(new Event("input"));
  await pause();
  return names();
};
const names = () => texts("#rows td:first-child");
const lines = () => texts(".listing tbody tr");
/** @type {(element: HTMLElement) => boolean} */
const isInSight = (element) => element.getBoundingClientRect().top >= 0 && element.getBoundingClientRect().bottom <= view().innerHeight;
const SETTLE = "#path=src/ledger.c&function=settle";

/** @type {(address: string) => Promise<object>} */
const explore = async (address) => {
  await load(address);
  const top = names();
  await click("#rows a", "src/");
  await click("#rows a", "ledger.c");
  await click("#rows th button", "Name");
  const ascending = names();
  await click("#rows th button", "Name");
  const descending = names();
  await click("#rows a", "settle");
  const listed = lines();
  await click(".chip", "credit");
  const lanes = texts(".listing th.lane");
  await click("h2 a", "All files");
  await click("#rows a", "<img");
  await click("#rows a", "odd");
  return { top, ascending, descending, lines: listed, lanes, odd: lines(), injected: texts("img, b") };
};

/** @type {Record<string, () => Promise<object>>} */
const visits = {
  build: () => explore("build.html"),
  diff: () => explore("diff.html"),

  async terse() {
    await load(`terse.html${SETTLE}`);
    return { lines: lines(), marked: all(".lane.lost").length, figures: texts(".figures li") };
  },

  async copies() {
    await load("copies.html#path=copies.cc&function=probe");
    const probe = { lines: lines(), legend: texts(".legend li"), notes: texts(".note") };
    await load("copies.html#path=copies.cc&function=wrapper");
    return { ...probe, wrapperNotes: texts(".note") };
  },

  async marks() {
    await load(`diff.html${SETTLE}&variable=credit`);
    const [, marks, , lost] = [...starting(".listing tr", "65").children].map((cell) => cell.textContent);
    const needsLegend = texts(".legend li");
    await load("audit.html");
    await click("#summary a", "result");
    const [audit, auditLegend] = [lines(), texts(".legend li")];
    await load("run.html");
    await click("#summary a", "planted");
    return { declaration: { marks, lost }, needsLegend, audit, auditLegend, run: lines(), runLegend: texts(".legend li") };
  },

  async links() {
    const place = () => {
      const declaration = texts(".chip[aria-current]")[1].match(/line \d+/)?.[0];
      return { name: texts("#name")[0], declaration, isInSight: isInSight(all(".start")[0]) };
    };
    /** @type {(address: string) => Promise<string[]>} */
    const noticeAt = (address) => load(address).then(() => texts(".notice"));
    await load("copies.html");
    await press(all("#summary tr").filter((row) => row.textContent?.includes("copies.cc:80"))[0].getElementsByTagName("a")[0]);
    const [followed, link] = [place(), view().location.hash];
    const chips = texts("#variables > :first-child .chip").map((text) => text.replace(/ [\d.]+%$/, ""));
    await load(`later.html${link}`);
    const afterEdit = place();
    const noFunction = await noticeAt("copies.html#path=copies.cc&function=first&line=1");
    const noVariable = await noticeAt("copies.html#path=copies.cc&function=twins&variable=triplet");
    return { followed, names: chips, afterEdit, noFunction, noVariable, noFile: await noticeAt("copies.html#path=nowhere.c") };
  },

  async gates() {
    /** @type {Record<string, object | string>} */
    const seen = {};
    for (const name of ["low", "trend", "run", "terse"]) {
      await load(`${name}.html`);
      const repeats = texts("#summary")[0].split("FAILED").length - 1;
      seen[name] = { title: page().title, first: page().body.innerText.slice(0, 80), repeats };
    }
    await click("#failure a", "src/ledger.c");
    return { ...seen, opened: texts("h2")[0] };
  },

  async search() {
    await load("diff.html");
    const seen = { isInSight: isInSight(searchBox()), function: await type("SETT "), variable: await type(" streak  ") };
    return { ...seen, narrowed: await type("hash ledger.c fill").then((found) => found.filter((it) => it.startsWith("hash"))) };
  },

  async back() {
    const state = () => ({ text: searchBox().value, names: names(), scroll: view().scrollY, focus: page().activeElement?.outerHTML });
    await load("build.html");
    await type("e");
    await click("#rows th button", "Name");
    const link = all("#rows a")[12];
    link.focus();
    view().scrollTo(0, 150);
    const before = state();
    await press(link);
    await new Promise((resolve) => {
      view().addEventListener("popstate", resolve);
      view().history.back();
    });
    return { before, after: state() };
  },

  async focus() {
    const focused = () => `${page().activeElement?.tagName} ${page().activeElement?.textContent?.replace(/ [\d.]+%$/, "")}`;
    await load("build.html");
    const sort = await click("#rows th button", "Name").then(focused);
    const link = await click("#rows a", "src/").then(focused);
    await load(`build.html${SETTLE}`);
    return { sort, link, chip: await click(".chip", "credit").then(focused) };
  },

  async narrow() {
    /** @type {Record<string, object>} */
    const seen = {};
    /** @type {(cell: HTMLElement) => boolean} */
    const isSpoilt = (cell) => {
      const text = page().createRange();
      text.selectNodeContents(cell.firstChild ?? cell);
      return text.getClientRects().length > 1 || text.getBoundingClientRect().right > view().innerWidth;
    };
    for (const name of ["build.html", "diff.html", `diff.html${SETTLE}`, "diff.html#search=e", "audit.html", "run.html", "trend.html"]) {
      await load(name, { width: 400 });
      all("details").forEach((it) => it.setAttribute("open", ""));
      const { scrollWidth, clientWidth } = page().documentElement;
      const figures = all(".number").filter((it) => it.offsetWidth > 0);
      seen[name] = { overflow: scrollWidth - clientWidth, figures: figures.length, spoilt: figures.filter(isSpoilt).map((it) => it.textContent) };
    }
    return seen;
  },

  async whole() {
    await load("long.html");
    const name = starting("#summary td code", "start_");
    view().getSelection()?.selectAllChildren(name);
    const [copied, isShortened] = [view().getSelection()?.toString(), name.offsetWidth < 800 && name.getClientRects().length < 5];
    await click("#summary td a", "start_");
    const heading = all("#name")[0].innerText;

    await load("diff.html");
    const visibleRows = () => all("#summary tr").filter((row) => row.offsetHeight > 0).length;
    const [others, before] = [all("#summary td summary").filter((it) => it.textContent?.includes("others"))[0], visibleRows()];
    await press(others);
    return { copied, isShortened, heading, others: parseInt(others.textContent?.slice(1) ?? ""), unfolded: visibleRows() - before };
  },

  async blocked() {
    await load("terse.html", { blocksScripts: true });
    return { text: page().body.innerText, deadLinks: all("a[href]").length };
  },
};

/** @type {Record<string, object | string>} */
const seen = {};
for (const [name, visit] of Object.entries(visits)) seen[name] = await visit().catch((error) => String(error.stack));
document.body.textContent = `SEEN ${encodeURIComponent(JSON.stringify(seen)).replace(/%/g, "\\u00")} END`;

export {};
