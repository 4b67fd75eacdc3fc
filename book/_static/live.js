// Turns each script.live-data into a live figure. hdattention/live/data.py describes the data.
document.addEventListener("DOMContentLoaded", () => {
  function make(parent, tag, properties = {}) {
    return parent.appendChild(Object.assign(document.createElement(tag), properties));
  }

  // The position that an address asks for: a choice by its name, or else the nearest number.
  function asked({ values, start }, text) {
    if (typeof values[0] === "string") return values.includes(text) ? values.indexOf(text) : start;
    const gaps = values.map((value) => Math.abs(value - parseFloat(text)));
    return Number.isFinite(gaps[0]) ? gaps.indexOf(Math.min(...gaps)) : start;
  }

  // A slider jumps to a finger at once, before the browser knows whether that finger is scrolling the page.
  // So it is held until the finger has moved along it, or has lifted without a scroll.
  function holdStillInAScroll(slider) {
    const ALONG = 6; // pixels
    let touch;
    function release() {
      const wanted = touch.wanted;
      touch = undefined;
      if (wanted === undefined) return;
      slider.value = wanted;
      for (const kind of ["input", "change"]) slider.dispatchEvent(new Event(kind, { bubbles: true }));
    }
    slider.addEventListener("pointerdown", ({ pointerType, clientX, clientY }) => {
      touch = pointerType === "touch" ? { x: clientX, y: clientY, held: slider.value } : undefined;
    });
    slider.addEventListener("input", () => {
      if (!touch) return;
      touch.wanted = slider.value;
      slider.value = touch.held;
    });
    slider.addEventListener("pointermove", ({ clientX, clientY }) => {
      if (touch && Math.abs(clientX - touch.x) > Math.max(ALONG, Math.abs(clientY - touch.y))) release();
    });
    slider.addEventListener("pointerup", () => {
      if (touch) release(); // a scroll ends in pointercancel instead
    });
    for (const kind of ["touchend", "touchcancel"]) slider.addEventListener(kind, () => (touch = undefined));
  }

  function addControl(parent, id, control) {
    make(parent, "label", { htmlFor: id, textContent: control.label });
    const range = { type: "range", min: 0, max: control.values.length - 1 };
    const input = control.labels ? make(parent, "select") : make(parent, "input", range);
    for (const label of control.labels ?? []) input.add(new Option(label));
    // A browser would otherwise restore the control on Back, and tell nobody.
    Object.assign(input, { id, autocomplete: "off" });
    const shown = make(parent, "span", { id: `${id}-value`, className: "value" });
    const position = control.labels ? "selectedIndex" : "valueAsNumber";
    function follow() {
      input[position] = asked(control, new URLSearchParams(location.search).get(control.name));
    }
    input[position] = control.start;
    if (control.in_address) {
      follow();
      window.addEventListener("popstate", follow); // Back within the page loads nothing
    }
    if (!control.labels) holdStillInAScroll(input);
    return () => {
      const value = control.values[input[position]];
      shown.textContent = control.labels?.[input[position]] ?? value;
      if (!control.labels) input.setAttribute("aria-valuetext", value);
      return input[position];
    };
  }

  function addPanel(parent, panel) {
    const box = make(parent, "div");
    make(box, "div", { className: "title", textContent: panel.title });
    const svg = box.appendChild(document.createElementNS("http://www.w3.org/2000/svg", "svg"));
    const attributes = { viewBox: "0 0 340 240", role: "img", "aria-label": panel.title };
    for (const [name, value] of Object.entries(attributes)) svg.setAttribute(name, value);
    const key = make(box, "div", { className: "key" });
    for (const [look, textContent] of Object.entries(panel.key)) {
      make(key, "span", { className: look, textContent });
    }
    return svg;
  }

  function build(source) {
    const { controls, panels, rows, targets, reading } = JSON.parse(source.textContent);
    const id = source.dataset.name;
    const root = Object.assign(document.createElement("div"), { id: `${id}-panel`, className: "live" });
    const figure = source.closest("figure");
    if (figure) figure.prepend(root);
    else source.before(root);

    const form = make(root, "div", { className: "controls" });
    const readers = controls.map((control) => addControl(form, `${id}-${control.name}`, control));
    const plots = make(root, "div", { className: "plots" });
    const svgs = panels.map((panel) => addPanel(plots, panel));
    const status = make(root, "p", { id: `${id}-reading`, className: "reading" });
    status.setAttribute("role", "status");

    const read = () => Object.fromEntries(controls.map(({ name }, i) => [name, readers[i]()]));
    const valuesAt = (state) => controls.map(({ name, values }) => [name, values[state[name]]]);
    function rowAt(state) {
      if (!rows) return Object.fromEntries(valuesAt(state));
      return rows[controls.reduce((i, { name, values }) => i * values.length + state[name], 0)];
    }

    function draw() {
      const state = read();
      const row = rowAt(state);
      const view = { state, controls, rowAt, row, target: targets[state.target ?? 0] };
      root.className = `live student-${state.student ?? 0}`;
      root.classList.toggle("with-runs", panels.some(({ trained }) => trained));
      panels.forEach((panel, i) => LivePanels[panel.kind](svgs[i], panel, view));
      if (!row) {
        status.textContent = "The equations were not solved at this point.";
        return;
      }
      const numbers = Object.entries(reading)
        .filter(([column]) => row[column] != null)
        .map(([column, label]) => `${label} ${Number(row[column].toPrecision(4))}`);
      status.textContent = numbers.map((text) => text.replaceAll(" ", "\u00a0")).join(" · ");
      if (row.caveats) make(status, "span", { className: "caveats", textContent: ` ${row.caveats}` });
    }

    root.addEventListener("input", draw);
    root.addEventListener("change", () => {
      const kept = valuesAt(read()).filter((_, i) => controls[i].in_address);
      if (kept.length) history.replaceState(null, "", `?${new URLSearchParams(kept)}${location.hash}`);
    });
    for (const kind of ["pageshow", "popstate"]) window.addEventListener(kind, draw);
    draw();
  }

  document.querySelectorAll("script.live-data").forEach(build);
});
