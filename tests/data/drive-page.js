// Uses reports in a frame as a reader would, and leaves what it saw in its own page for tests/cli/html/browser.rs.

/** @type {HTMLIFrameElement} */
let frame;
const view = () => /** @type {Window} */ (frame.contentWindow);
const page = () => view().document;
const pause = () => new Promise((resolve) => setTimeout(resolve, 200));

/** @type {(address: string, options?: {width?: number, height?: number, blocksScripts?: boolean}) => Promise<void>} */
const load = async (address, { width = 1200, height = 500, blocksScripts = false } = {}) => {
  frame?.remove();
  frame = Object.assign(document.createElement("iframe"), { src: address, width: String(width), height: String(height) });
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
const names = () => texts("#rows .name");
const lines = () => texts(".listing tbody tr");
/** @type {(element: HTMLElement) => boolean} */
const isInSight = (element) => element.getBoundingClientRect().top >= 0 && element.getBoundingClientRect().bottom <= view().innerHeight;
const SETTLE = "#path=src/ledger.c&function=settle";
const ROOM_FOR_ALL_LANES = { width: 1400 };
/** @type {(selector: string) => number[]} */
const numbers = (selector) => texts(selector).map((text) => parseInt(text.replaceAll(",", "")));
/** The row at which a listing opened. */
const start = () => ({ line: numbers(".start .number")[0], text: texts(".start")[0], isInSight: isInSight(all(".start .number")[0]) });
const goBack = () => {
  return new Promise((resolve) => {
    view().addEventListener("popstate", resolve);
    view().history.back();
  });
};
/**
 * Clicks whatever is topmost at this distance from the middle of an element, as a mouse would.
 * @type {(target: Element, offset?: number) => Promise<unknown>}
 */
const point = (target, offset = 0) => {
  target.scrollIntoView({ block: "center" });
  const { x, y, width, height } = target.getClientRects()[0];
  // A folded name has no height of its own, and stands on the baseline.
  const hit = page().elementFromPoint(x + width / 2 + offset, y + (height ? height / 2 : -3));
  hit?.dispatchEvent(new MouseEvent("click", { bubbles: true, cancelable: true }));
  return pause();
};
/**
 * Presses the copy buttons in a part of the page, and returns what they gave the clipboard.
 * @type {(part: string) => Promise<string[]>}
 */
const copyAll = async (part) => {
  /** @type {string[]} */
  const copied = [];
  view().navigator.clipboard.writeText = async (text) => void copied.push(text);
  for (const button of all(`${part} .command button`)) await press(button);
  return copied;
};

/** Goes from the summary to the variable that gained most. */
const followGains = async () => {
  const ranking = texts("#rows th[aria-sort]")[0];
  await click(".lists a", "Improvements");
  await press(all("#rows a")[0]);
  return { ranking, column: texts("th.trouble")[0], start: start(), isGained: all(".start .gained").length > 0 };
};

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
    await load(`terse.html${SETTLE}`, ROOM_FOR_ALL_LANES);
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
    await goBack();
    return { before, after: state() };
  },

  async focus() {
    const focused = () => `${page().activeElement?.tagName} ${page().activeElement?.textContent?.replace(/ [\d.]+%$/, "")}`;
    await load("build.html");
    const sort = await click("#rows th button", "Name").then(focused);
    const link = await click("#rows a", "src/").then(focused);
    // The variable's first missing line is in sight, so there is nowhere to go.
    await load(`build.html${SETTLE}`, { height: 1200 });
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

  async audit() {
    await load("branches.html");
    await click("#summary td a", "clobbered_by_call");
    const list = { listed: names(), total: numbers("#rows tfoot .number"), calls: numbers("#rows tbody td:last-child") };
    await click("#rows a", "result");
    const fromList = start();
    await load("branches.html");
    await click("#summary li a", "result");
    return { ...list, fromList, fromSummary: start() };
  },

  async verify() {
    await load("planted.html");
    const wrongInSummary = numbers("#summary tr:has(.command) td[data-title=Wrong]");
    const summary = { wrongInSummary, explorerFigures: numbers("#rows tbody .number"), copiedInSummary: await copyAll("#summary") };
    await click("#summary td:first-child a", "wrong");
    const list = { wrongInList: numbers("#rows tbody .number"), copiedInList: await copyAll("#rows") };
    await press(all("#rows a")[0]);
    const listing = { start: start(), copiedInListing: await copyAll(".listing") };
    view().navigator.clipboard.writeText = () => Promise.reject(new Error("refused"));
    await press(all(".listing .command button")[0]);
    const selectedIfRefused = view().getSelection()?.toString();
    await load("caller.html");
    await click("#summary a", "result");
    return { ...summary, ...list, ...listing, selectedIfRefused, inCaller: start().text };
  },

  async unreached() {
    await load("planted.html");
    await click(".lists a", "Not reached");
    const listed = names();
    await type("idle");
    const found = texts("#rows tbody tr");
    await click("#rows a", "idle");
    return { listed, found, caveat: texts(".caveat"), hatched: texts("tr.unreached") };
  },

  async trend() {
    const steps = [];
    for (const dot of [0, 1, 2]) {
      const opened = [];
      for (const offset of [-3, 0, 3]) {
        await load("trend.html");
        await point(all("svg circle")[dot], offset);
        opened.push(all("#summary")[0].hidden ? texts("#explorer h2")[0] : null);
      }
      steps.push(opened);
    }
    const lostInSettle = [];
    for (const build of ["new", "clang"]) {
      await load("trend.html", ROOM_FOR_ALL_LANES);
      await click("#summary td a", build);
      await type("settle");
      await click("#rows a", "settle");
      lostInSettle.push(all(".lane.lost").length);
    }
    return { steps, lostInSettle, lines: lines(), failureLink: all("#failure a")[0].getAttribute("href") };
  },

  async simulate() {
    await load("simulate.html");
    const backwardSteps = texts("#summary td:first-child").filter((text) => /backward steps/i.test(text));
    return { text: texts("#summary")[0], backwardSteps, gains: await followGains() };
  },

  repair: () => load("repair.html").then(async () => ({ gains: await followGains() })),

  async lost() {
    await load("terse.html");
    const listed = await click(".lists a", "Lost").then(names);
    await load(`terse.html${SETTLE}`);
    const inSettle = await press(all(".figures a")[0]).then(names);
    await load("copies.html");
    const inBuild = await click(".lists a", "Optimized out everywhere").then(names);
    const tables = [];
    for (const name of ["diff", "simulate", "repair", "crowded"]) {
      await load(`${name}.html`);
      for (const caption of all("#summary > table > caption")) {
        const [, title, count] = caption.textContent?.match(/^(Regressions|Improvements) \((\d+)\)/) ?? [];
        if (!title) continue;
        const rows = caption.parentElement?.querySelectorAll("tbody tr:not(:has(summary))").length;
        tables.push({ name, heading: Number(count), rows, inList: parseInt(starting(".lists a", title).lastChild?.textContent ?? "") });
      }
    }
    return { listed, inSettle, inBuild, tables };
  },

  async coverage() {
    /** @type {Record<string, (string | undefined)[]>} */
    const seen = {};
    await load(`diff.html${SETTLE}`);
    for (const name of texts("#variables .chip code")) {
      await load(`diff.html${SETTLE}&variable=${name}`);
      const [inChip, inFigures] = [texts(".chip[aria-current]")[0].match(/→ ([\d.]+%)/)?.[1], texts(".figures strong")[1]];
      const row = (await type(`${name} settle`)).indexOf(`${name} in settle`);
      seen[name] = [inChip, inFigures, texts("#rows td[data-title=New]")[row]];
    }
    return seen;
  },

  async strays() {
    const visibleLines = () => all(".listing td.number").filter((it) => it.offsetHeight > 0).map((it) => Number(it.textContent));
    /** @type {Record<string, object>} */
    const seen = {};
    for (const name of ["strays.html", "strays-early.html"]) {
      await load(`${name}#path=strays.c&function=early`);
      seen[name] = { shown: visibleLines(), note: texts(".foreign"), unfolded: await press(all(".foreign summary")[0]).then(visibleLines) };
    }
    return seen;
  },

  async choice() {
    await load("late.html#path=late.c&function=f");
    await click(".chip", "late");
    return { start: start(), firstLost: numbers("tr:has(.lost) .number")[0] };
  },

  async ellipsis() {
    /** @type {Record<string, object>} */
    const seen = {};
    const places = [["long.html", "#summary a"], ["long.html#path=long.cc", "#rows a"], ["crowded.html#search=held", "#name"]];
    for (const [name, part] of [...places, ["library.html", "#summary td[data-title=Declared]"]]) {
      await load(name);
      if (part === "#name") await press(all("#rows a")[0]);
      const [cut, address] = [all(`${part} .cut`)[0], view().location.hash];
      const widthBefore = cut.offsetWidth;
      await point(cut);
      seen[part] = { hasGrown: cut.offsetWidth > 5 * widthBefore, hasStayed: view().location.hash === address };
    }
    return seen;
  },

  async holders() {
    await load("holders.html#path=holders.c&function=probe&variable=probed");
    const seen = { text: texts("details.patchy"), links: texts("details.patchy a") };
    await press(all("details.patchy a")[0]);
    return { ...seen, opened: texts("#name")[0] };
  },

  async backFromSearch() {
    const state = () => ({ name: texts("#name")[0], scroll: view().scrollY, openFolds: all("#variables details[open]").length });
    await load("crowded.html#path=crowded.cc&function=crowded");
    await press(all("#variables summary")[0]);
    view().scrollTo(0, 600);
    const before = state();
    page().body.dispatchEvent(new KeyboardEvent("keydown", { key: "/", bubbles: true }));
    // A browser scrolls to the box that is typed in.
    if (!isInSight(searchBox())) searchBox().scrollIntoView();
    await type("he");
    await type("held");
    await goBack();
    return { before, after: state() };
  },

  async place() {
    await load("diff.html");
    const otherFile = await type("edger.c:65");
    const found = [await type("ledger.c:65"), await type("/home/app/src/ledger.c:65"), await type("./src/ledger.c:65:9:")];
    searchBox().dispatchEvent(new KeyboardEvent("keydown", { key: "Enter" }));
    await pause();
    return { otherFile, found, start: start() };
  },

  async layout() {
    const summaries = ["crowded", "long", "branches", "planted", "trend", "simulate", "repair"].map((name) => `${name}.html`);
    const views = ["path=crowded.cc", "search=held", "list=regressions", "path=crowded.cc&at=1&function=crowded"].map((it) => `crowded.html#${it}`);
    const others = ["planted.html#list=wrong", "planted.html#path=a.c&function=main", "planted.html#path=a.c", "trend.html#step=1"];
    /** @type {string[]} */
    const tooWide = [];
    /** @type {(what: string) => void} */
    const check = (what) => {
      all("details").forEach((it) => it.setAttribute("open", ""));
      if (all("html, table").some((it) => it.scrollWidth > it.clientWidth + 1)) tooWide.push(`${what} at ${frame.width}`);
    };
    const isSourceInSight = [];
    for (const width of [1200, 800, 400]) {
      for (const address of [...summaries, ...views, ...others]) await load(address, { width }).then(() => check(address));
      await load("crowded.html#search=held", { width });
      await press(all("#rows a")[0]).then(() => check("held"));
      await load("crowded.html#path=crowded.cc&function=crowded", { width, height: 700 });
      const fifth = all(".listing td.source")[4];
      isSourceInSight.push(isInSight(fifth) && fifth.getBoundingClientRect().right <= width && fifth.offsetWidth > 280);
    }
    return { tooWide, isSourceInSight };
  },

  async edited() {
    /** @type {Record<string, object>} */
    const seen = {};
    for (const kind of ["build", "audit", "diff", "run"]) {
      await load(`edited-${kind}.html#path=a.c&function=main`);
      seen[kind] = { caveat: texts(".caveat"), source: texts("td.source").join(""), numbers: numbers(".listing .number") };
    }
    return seen;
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
