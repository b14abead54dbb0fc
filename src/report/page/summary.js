// Brings to life what `html.rs` wrote: its links and commands, and the sections of a trend.

const summary = /** @type {HTMLElement} */ (document.getElementById("summary"));

/** The section of each step of a trend. Each is shown with its own explorer, so they leave the summary. */
const stepSections = /** @type {HTMLElement[]} */ ([...summary.querySelectorAll("section[id^='step-']")]);

/**
 * Makes links of the cells whose targets the page has. They are targets in the loaded step, unless they name another.
 * @type {(part: Element) => void}
 */
const linkCells = (part) => {
  for (const link of /** @type {NodeListOf<HTMLAnchorElement>} */ (part.querySelectorAll("a[data-target]"))) {
    /** @type {Target} */
    const target = JSON.parse(link.dataset.target ?? "");
    if (target.step === undefined && !isInPage(target)) continue;
    link.href = linkTo(target);
    // Focus would unfold the name under the pointer, and the click would then land on the link.
    link.querySelectorAll(".cut").forEach((cut) => cut.removeAttribute("tabindex"));
  }
};

const prepareSummary = () => {
  summary.querySelectorAll(".cut").forEach((cut) => cut.parentElement?.setAttribute("title", cut.parentElement.textContent ?? ""));
  summary.querySelectorAll(".command").forEach(addCopyButton);
  for (const section of stepSections) {
    section.remove();
    // The browser would scroll to it, past the way to the other steps.
    section.removeAttribute("id");
  }
  linkCells(document.body);
  if (isTrend) return;
  // Under a failed gate, the summary may have no headline.
  const headline = [...summary.querySelectorAll("h1")].at(-1);
  if (headline) headline.after(listChoice());
  else summary.prepend(listChoice());
};

/** @type {() => HTMLElement} */
const stepChoice = () => {
  const choice = element("nav", { id: "steps", className: "chips", ariaLabel: "Steps" });
  choice.append(element("a", { className: "chip", href: "#" }, "Whole trend"));
  if (loadedStep > 1) choice.append(chip({ step: loadedStep - 1 }, false, "Earlier step"));
  choice.append(chip({}, true, `Step ${loadedStep} of ${storedSteps.length}`));
  if (loadedStep < storedSteps.length) choice.append(chip({ step: loadedStep + 1 }, false, "Later step"));
  return choice;
};

/** @type {() => HTMLElement} */
const stepSection = () => {
  const section = stepSections[loadedStep - 1];
  linkCells(section);
  section.querySelector("h2")?.setAttribute("tabindex", "-1");
  if (!section.querySelector(".lists")) section.querySelector("ul")?.after(listChoice());
  return section;
};

