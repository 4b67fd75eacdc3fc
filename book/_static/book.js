// What the theme leaves undone on a phone and on paper. book.css has the other half of each.
document.addEventListener("DOMContentLoaded", () => {
  const PAPER = 520; // pixels for an equation inside a box, on A4 with margins of an inch

  // Three columns of sentences leave a phone one word to a line, so their rows become cards.
  const SENTENCE = 50; // characters
  for (const table of document.querySelectorAll("article table.table:not(.claims)")) {
    const names = [...table.querySelectorAll("thead th")];
    const cells = [...table.querySelectorAll("tbody td")];
    if (names.length > 2 && cells.some((cell) => cell.textContent.length > SENTENCE)) table.classList.add("cards");
    if (!table.matches(".cards")) continue;
    for (const cell of cells) {
      if (!cell.textContent.trim()) cell.replaceChildren();
      else if (cell.cellIndex && names[cell.cellIndex]?.textContent.trim()) {
        // A copy of the heading, not its text, which may be a formula.
        const name = Object.assign(document.createElement("span"), { className: "column" });
        name.append(...names[cell.cellIndex].querySelector("p").cloneNode(true).childNodes, ": ");
        cell.querySelector("p")?.prepend(name);
      }
    }
  }

  // A line may break on either side of a formula, which would part it from its punctuation.
  for (const formula of document.querySelectorAll("article span.math")) {
    const take = (text, marks) => {
      const mark = (text instanceof Text && text.data.match(marks)?.[0]) || "";
      if (mark) text.data = text.data.replace(marks, "");
      return mark;
    };
    const [before, after] = [take(formula.previousSibling, /[([“]+$/), take(formula.nextSibling, /^[.,;:!?)\]’”%]+/)];
    if (!before && !after) continue;
    const whole = Object.assign(document.createElement("span"), { className: "unbroken" });
    formula.replaceWith(whole);
    whole.append(before, formula, after);
  }

  // Whatever has to scroll sideways says so, and takes the keyboard's focus.
  const boxes = document.querySelectorAll("article :is(div.math, .pst-scrollable-table-container, div.highlight)");
  function mark(box) {
    const inner = box.querySelector(":scope > :is(mjx-container, pre)") ?? box;
    const scrolls = inner.scrollWidth > inner.clientWidth + 1;
    box.classList.toggle("scrolls", scrolls);
    if (scrolls) inner.tabIndex = 0;
    const width = box.querySelector(":scope > mjx-container > mjx-math")?.scrollWidth;
    if (width) box.style.setProperty("--on-paper", Math.min(1, PAPER / width));
  }
  const resized = new ResizeObserver((changes) => changes.forEach(({ target }) => mark(target)));
  boxes.forEach((box) => resized.observe(box));
  window.addEventListener("load", async () => {
    await window.MathJax?.startup?.promise;
    boxes.forEach(mark);
  });

  // A link to a section loads no page, so nothing else would close the drawer that it is in.
  document.addEventListener("click", ({ target }) => target.closest("dialog a[href]")?.closest("dialog").close());

  // A browser that prints does not choose a picture again, so a phone would print its tall, stacked one.
  window.addEventListener("load", () => {
    for (const image of document.querySelectorAll("article picture > img")) {
      image.parentElement.after(Object.assign(image.cloneNode(), { className: "on-paper" }));
    }
  });

  // Paper is white, whatever the screen was, and cannot unfold an answer.
  const page = document.documentElement.dataset;
  let onScreen;
  function printing(starts) {
    if (starts === Boolean(onScreen)) return;
    if (starts) {
      const folded = document.querySelectorAll("article :is(.tag_hide-cell details, details.checks):not([open])");
      onScreen = { theme: page.theme, folded };
    }
    page.theme = starts ? "light" : onScreen.theme;
    onScreen.folded.forEach((details) => (details.open = starts));
    if (!starts) onScreen = undefined;
  }
  window.addEventListener("beforeprint", () => printing(true));
  window.addEventListener("afterprint", () => printing(false));
  matchMedia("print").addEventListener("change", ({ matches }) => printing(matches));
});
