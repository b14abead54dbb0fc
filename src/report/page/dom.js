// Makes elements. Nothing here or elsewhere is ever parsed as HTML.

/** @type {(tag: string, properties?: object, ...children: (Node | string)[]) => HTMLElement} */
const element = (tag, properties = {}, ...children) => {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
};

/** @type {(...children: (Node | string)[]) => HTMLElement} */
const note = (...children) => element("p", { className: "note" }, ...children);

/** @type {(...children: (Node | string)[]) => HTMLElement} */
const notice = (...children) => element("p", { className: "notice", role: "status" }, ...children);

/**
 * Looks like a notice, but is about the report and not about the link that was followed.
 * @type {(...children: (Node | string)[]) => HTMLElement}
 */
const caveat = (...children) => element("p", { className: "caveat" }, ...children);

/** A name of more characters may be broken over lines. */
const LONGEST_UNBROKEN_NAME = 24;

/** @type {(name: string) => HTMLElement} */
const code = (name) => element("code", { className: name.length > LONGEST_UNBROKEN_NAME ? "long" : "" }, name || "(unnamed)");

/**
 * As `name` in html.rs: the middle of a long name is there to be found and copied, and shows when it is clicked.
 * @type {(name: string) => HTMLElement}
 */
const shortCode = (name) => {
  const [head, tail] = [30, 50];
  if (name.length <= 2 * head + tail) return code(name);
  const middle = element("span", { className: "cut" }, name.slice(head, -tail));
  return element("code", { className: "long", title: name }, name.slice(0, head), middle, name.slice(-tail));
};

/** @type {(summary: string, ...children: (Node | string)[]) => HTMLElement} */
const folded = (summary, ...children) => element("details", {}, element("summary", {}, summary), ...children);

/**
 * Where the browser refuses to copy, the command is shown selected, ready for the keyboard.
 * @type {(box: Element) => void}
 */
const addCopyButton = (box) => {
  const text = /** @type {HTMLElement} */ (box.querySelector("code"));
  const button = element("button", { className: "button", title: "Copy the gdb command", ariaLive: "polite" }, "Copy");
  button.onclick = async () => {
    try {
      await navigator.clipboard.writeText(text.textContent ?? "");
      button.textContent = "Copied";
    } catch {
      box.querySelector("details")?.setAttribute("open", "");
      getSelection()?.selectAllChildren(text);
      button.textContent = "Selected";
    }
  };
  button.onblur = () => (button.textContent = "Copy");
  box.prepend(button);
};

/** @type {(command: string) => HTMLElement} */
const commandBox = (command) => {
  const box = element("div", { className: "command" }, folded("gdb", element("code", {}, command)));
  addCopyButton(box);
  return box;
};

/** @type {(value: number) => string} */
const grouped = (value) => value.toLocaleString("en-US");

/** @type {(count: number, noun: string) => string} */
const counted = (count, noun) => `${grouped(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @type {Record<Column["unit"], (value: number) => string>} */
const UNITS = {
  count: grouped,
  percent: (value) => (value > 0 && value < 0.05 ? "<0.1%" : value < 100 && value >= 99.95 ? ">99.9%" : `${value.toFixed(1)}%`),
  points: (value) => {
    const digits = value ? Math.min(9, Math.max(1, Math.ceil(-Math.log10(Math.abs(value))))) : 1;
    return `${value > 0 ? "+" : ""}${value.toFixed(digits)} pt`;
  },
};

/** @type {(figure: Figure, column: Column) => string} */
const figureText = (figure, { unit }) => {
  return figure === null ? "not measured" : Number.isNaN(numberOf(figure)) ? "n/a" : UNITS[unit](numberOf(figure));
};

/**
 * The first of the items for which `cost` is least.
 * @type {<T>(items: T[], cost: (item: T) => number) => T | undefined}
 */
const least = (items, cost) => (items.length ? items.reduce((best, item) => (cost(item) < cost(best) ? item : best)) : undefined);

