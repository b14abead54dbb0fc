// Uses a report as a reader would, and leaves what it saw in the page for tests/cli/html.rs.

/** @type {(selector: string) => HTMLElement[]} */
const all = (selector) => [.../** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll(selector))];
/** @type {(selector: string) => string[]} */
const texts = (selector) => all(selector).map((it) => it.textContent ?? "");
/** @type {(selector: string, text: string) => Promise<void>} */
const click = async (selector, text) => {
  all(selector).filter((it) => it.textContent?.startsWith(text))[0].click();
  await new Promise((resolve) => setTimeout(resolve, 50));
};
/** @type {() => string[]} */
const names = () => texts("#rows td:first-child");

/** @type {Record<string, string[]>} */
const seen = { top: names() };
await click("#rows a", "src/");
await click("#rows a", "ledger.c");
await click("#rows th button", "Name");
seen.ascending = names();
await click("#rows th button", "Name");
seen.descending = names();

await click("h2 a", "All files");
const [input] = /** @type {HTMLInputElement[]} */ (all("input"));
input.value = "SETT";
input.dispatchEvent(new Event("input"));
seen.filtered = names();
await click("#rows a", "settle");
seen.lines = texts(".listing tbody tr");
await click(".variables button", "credit");
seen.lanes = texts(".listing th.lane");

input.value = "";
location.hash = "";
await new Promise((resolve) => setTimeout(resolve, 50));
await click("#rows a", "<img");
await click("#rows a", "odd");
seen.odd = texts(".listing tbody tr");
seen.injected = texts("img, b");
document.body.textContent = `SEEN ${encodeURIComponent(JSON.stringify(seen)).replace(/%/g, "\\u00")} END`;

export {};
