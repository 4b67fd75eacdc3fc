// One cell that can run in the page: its editor, its buttons and its output. cells.js decides what runs when.
class Cell {
  #original;
  #listing;
  #editor;
  #edit;
  #stop;
  #status;
  #output;
  #built; // what the build's run gave: its printed output, and its panels
  #builtPanels = [];

  // `actions` has `run`, `stop` and `reset`, which take the cell. Without it the cell only shows its panels.
  constructor(element, panels, actions) {
    this.element = element;
    this.#listing = element.querySelector(".cell_input div.highlight");
    this.#original = Cell.codeIn(element);
    this.#built = element.querySelector(".cell_output");
    this.#builtPanels = panels;
    const toolbar = Object.assign(document.createElement("div"), { className: "toolbar" });
    element.querySelector(".cell_input").after(toolbar);
    if (actions) this.#addControls(toolbar, actions);
    this.#status = LiveParts.addStatus(toolbar, { className: "status" });
    this.#output = LiveParts.make(element, "div", { className: "live page-output" });
    this.#showBuilt();
  }

  static codeIn(element) {
    return element.querySelector(".cell_input pre").textContent.trimEnd();
  }

  get code() {
    return this.#editor.value;
  }

  say(text) {
    LiveParts.say(this.#status, text);
  }

  setBusy(busy) {
    this.element.classList.toggle("busy", busy);
    LiveParts.setIdle(this.#stop, !busy);
  }

  // Its output is from before a change to this cell, or to one above.
  setStale(stale) {
    this.element.classList.toggle("stale", stale);
  }

  clear() {
    if (this.#built) this.#built.hidden = true;
    this.#output.replaceChildren();
    this.setStale(false);
  }

  // A piece of output, as hdattention/live/cells.py sends it.
  show({ text, warning, error, panel }) {
    if (text) this.#last("pre", "printed").append(text);
    if (warning) LiveParts.make(this.#output, "p", { className: "caveats", textContent: warning });
    if (error) LiveParts.make(this.#output, "p", { className: "fault", textContent: error }).setAttribute("role", "alert");
    if (panel) this.#draw(panel);
  }

  reset() {
    this.#editor.value = this.#original;
    this.#setEditing(false);
    this.clear();
    this.#showBuilt();
  }

  #showBuilt() {
    if (this.#built) this.#built.hidden = false;
    for (const panel of this.#builtPanels) this.#draw(panel);
  }

  // The element that ends the output if it is of this class, and otherwise a new one.
  #last(tag, className) {
    const last = this.#output.lastElementChild;
    return last?.className === className ? last : LiveParts.make(this.#output, tag, { className });
  }

  #draw(panel) {
    const svg = LiveParts.addPanel(this.#last("div", "plots"), panel);
    if (panel.kind === "law") {
      LivePanels.law(svg, panel, { row: panel.row, trained: panel.row.bars && panel.row });
    } else {
      const lines = panel.lines.map((points, i) => ({ look: `chosen line-${i}`, points, dots: `line-${i}` }));
      LivePanels.curves(svg, panel, { lines });
    }
  }

  #addControls(toolbar, { run, stop, reset }) {
    const properties = { value: this.#original, spellcheck: false, autocomplete: "off", wrap: "off", hidden: true };
    this.#editor = Object.assign(document.createElement("textarea"), properties);
    this.#editor.setAttribute("aria-label", "Python code");
    this.#editor.setAttribute("autocapitalize", "off");
    this.#editor.addEventListener("input", () => {
      this.#fit();
      this.setStale(true);
    });
    this.#listing.after(this.#editor);

    const button = (text, keys, action) => {
      const made = Object.assign(LiveParts.addButton(toolbar, text, action), { title: keys });
      if (keys) made.setAttribute("aria-keyshortcuts", keys);
      return made;
    };
    button("Run", "Shift+Enter", () => run(this));
    this.#edit = button("Edit", "", () => this.#beginEditing());
    this.#stop = button("Stop", "Escape", () => stop(this));
    const resetButton = button("Reset", "Alt+R", () => reset(this));
    this.setBusy(false);

    this.#listing.querySelector("pre").addEventListener("click", () => {
      if (getSelection().isCollapsed) this.#beginEditing(); // otherwise the reader is selecting some of it
    });
    // Tab is left alone, so that the keyboard can always leave the editor.
    this.element.addEventListener("keydown", (event) => {
      if (event.key === "Enter" && (event.shiftKey || event.ctrlKey || event.metaKey)) run(this);
      else if (event.key === "Escape") stop(this);
      else if (event.code === "KeyR" && event.altKey && !event.ctrlKey) {
        resetButton.focus();
        reset(this);
      } else if (event.key === "Enter" && event.target === this.#editor && !event.isComposing) this.#newLine();
      else return;
      event.preventDefault();
    });
  }

  #beginEditing() {
    this.#setEditing(true);
    this.#editor.focus({ preventScroll: true });
    if (!this.element.matches(".busy")) this.say("Shift+Enter runs, Escape stops, and Alt+R resets.");
  }

  #setEditing(editing) {
    this.#listing.hidden = editing;
    this.#editor.hidden = !editing;
    this.#edit.hidden = editing;
    this.#fit();
  }

  #fit() {
    this.#editor.rows = this.code.split("\n").length;
  }

  // It starts under the last one, or further in after a colon.
  #newLine() {
    const line = this.code.slice(0, this.#editor.selectionStart).split("\n").at(-1);
    const indent = line.match(/^ */)[0] + (line.trimEnd().endsWith(":") ? "    " : "");
    document.execCommand("insertText", false, `\n${indent}`); // the one way to insert that can be undone
  }
}
