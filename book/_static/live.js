// Turns each script.live-data into a live figure. hdattention/live/data.py describes the data.
document.addEventListener("DOMContentLoaded", () => {
  const { make, say } = LiveParts;

  // Returns a function that writes the slider's value beside it, and gives its position.
  function addControl(parent, id, { label, values, start }) {
    make(parent, "label", { htmlFor: id, textContent: label });
    const slider = Object.assign(LiveParts.addSlider(parent, id), { max: values.length - 1, value: start });
    const shown = make(parent, "span", { id: `${id}-value`, className: "value" });
    return () => {
      shown.textContent = values[slider.valueAsNumber];
      slider.setAttribute("aria-valuetext", shown.textContent);
      return slider.valueAsNumber;
    };
  }

  function build(source) {
    const { controls, panels, rows, target, reading } = JSON.parse(source.textContent);
    const id = source.dataset.name;
    const root = Object.assign(document.createElement("div"), { id: `${id}-panel`, className: "live" });
    root.classList.toggle("with-runs", panels.some(({ trained }) => trained));
    const figure = source.closest("figure");
    if (figure) figure.prepend(root);
    else source.before(root);

    const form = make(root, "div", { className: "controls" });
    const readers = controls.map((control) => addControl(form, `${id}-${control.name}`, control));
    const plots = make(root, "div", { className: "plots" });
    const svgs = panels.map((panel) => LiveParts.addPanel(plots, panel));
    const numbers = LiveParts.addStatus(root, { id: `${id}-reading`, className: "reading" });
    const caveats = LiveParts.addStatus(root, { className: "caveats" });

    function drawCurve(svg, panel, position) {
      const points = rows.map((row, i) => LivePanels.pointOf(controls[0].values[i], row));
      const lines = [{ look: "chosen", points, dots: "solved" }];
      LivePanels.curves(svg, panel, { lines, here: points[position], trained: panel.trained });
    }

    function draw() {
      const positions = readers.map((read) => read());
      const values = controls.map(({ name, values }, i) => [name, values[positions[i]]]);
      const row = rows ? rows[positions[0]] : Object.fromEntries(values);
      panels.forEach((panel, i) => {
        if (panel.kind === "law") LivePanels.law(svgs[i], panel, { row, target, trained: row.bars && row });
        else drawCurve(svgs[i], panel, positions[0]);
      });
      say(numbers, LiveParts.reading(row, reading));
      say(caveats, row.caveats ?? "");
    }

    root.addEventListener("input", draw);
    window.addEventListener("pageshow", draw);
    draw();
  }

  document.querySelectorAll("script.live-data").forEach(build);
});
