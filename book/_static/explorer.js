// Draws the explorer from the data that the build put in its page.
document.addEventListener("DOMContentLoaded", () => {
  const source = document.getElementById("explorer-data");
  if (!source) return;
  const data = JSON.parse(source.textContent);
  const byId = (name) => document.getElementById(`explorer-${name}`);
  const [LEFT, RIGHT, TOP, BOTTOM] = [50, 328, 12, 196];

  function add(svg, tag, attributes, text) {
    const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
    if (text !== undefined) element.textContent = text;
    svg.append(element);
  }

  function scale(axis, from, to) {
    const warp = axis.log ? Math.log : (value) => value;
    const [low, high] = axis.range.map(warp);
    const share = (value) => (warp(Math.max(value, axis.range[0])) - low) / (high - low);
    return (value) => from + (to - from) * Math.min(share(value), 1);
  }

  // Clears a panel, draws its axes, and returns the maps from data to its coordinates.
  function frame(svg, across, up) {
    svg.replaceChildren();
    const [x, y] = [scale(across, LEFT, RIGHT), scale(up, BOTTOM, TOP)];
    add(svg, "path", { d: `M${LEFT},${TOP}V${BOTTOM}H${RIGHT}`, class: "axis" });
    for (const tick of across.ticks) {
      add(svg, "path", { d: `M${x(tick)},${BOTTOM}v4`, class: "axis" });
      add(svg, "text", { x: x(tick), y: BOTTOM + 17, "text-anchor": "middle" }, tick);
    }
    for (const tick of up.ticks) {
      add(svg, "path", { d: `M${LEFT},${y(tick)}h-4`, class: "axis" });
      add(svg, "text", { x: LEFT - 6, y: y(tick) + 4, "text-anchor": "end" }, tick);
    }
    add(svg, "text", { x: (LEFT + RIGHT) / 2, y: BOTTOM + 36, "text-anchor": "middle" }, across.name);
    const turned = `translate(11,${(TOP + BOTTOM) / 2}) rotate(-90)`;
    add(svg, "text", { transform: turned, "text-anchor": "middle" }, up.name);
    return [x, y];
  }

  function drawCurve(curves, chosen, at) {
    const svg = byId("curve");
    const alphas = data.axes.alpha;
    const [x, y] = frame(
      svg,
      { name: "samples α", log: true, range: [alphas[0] / 1.2, alphas.at(-1)], ticks: [0.1, 1, 10] },
      { name: "test error", range: [0, 0.5], ticks: [0, 0.1, 0.2, 0.3, 0.4, 0.5] },
    );
    const place = (curve, i) => `${x(alphas[i])},${y(curve[i].test_error)}`;
    for (const curve of [...curves.filter((other) => other !== chosen), chosen]) {
      for (let i = 1; i < alphas.length; i++) {
        if (!curve[i - 1] || !curve[i]) continue;
        const doubtful = curve[i - 1].caveats || curve[i].caveats ? " doubtful" : "";
        const look = (curve === chosen ? "chosen" : "other") + doubtful;
        add(svg, "path", { d: `M${place(curve, i - 1)}L${place(curve, i)}`, class: look });
      }
    }
    if (chosen[at]) add(svg, "circle", { cx: x(alphas[at]), cy: y(chosen[at].test_error), r: 6 });
  }

  function drawSpectrum(target, point) {
    const svg = byId("spectrum");
    const [x, y] = frame(
      svg,
      { name: "singular value", range: [0, data.top], ticks: [0, 1, 2, 3] },
      { name: "density", log: true, range: [0.01, 30], ticks: [0.01, 0.1, 1, 10] },
    );
    const width = data.top / target.shares.length;
    const outline = (shares) =>
      `M${LEFT},${BOTTOM}` +
      shares.map((share, i) => `V${y(share / 1e5 / width)}H${x((i + 1) * width)}`).join("") +
      `V${BOTTOM}`;
    if (point) add(svg, "path", { d: outline(point.shares), class: "learned" });
    add(svg, "path", { d: outline(target.shares), class: "target" });
    const zeros = point ? `at zero: ${(100 * (1 - point.rank)).toFixed(1)}%` : "no solution";
    add(svg, "text", { x: RIGHT, y: TOP + 10, "text-anchor": "end" }, zeros);
  }

  function draw() {
    const at = {};
    for (const [name, values] of Object.entries(data.axes)) {
      at[name] = Number(byId(name).value);
      byId(`${name}-value`).textContent = values[at[name]];
      byId(name).setAttribute("aria-valuetext", values[at[name]]);
    }
    const target = data.targets[byId("target").selectedIndex];
    const curves = target.points[at.noise];
    const point = curves[at.weight_decay][at.alpha];
    drawCurve(curves, curves[at.weight_decay], at.alpha);
    drawSpectrum(target, point);
    byId("reading").textContent = point
      ? `Test error ${point.test_error}. Rank ${point.rank.toFixed(3)} d. ${point.caveats}`
      : "The equations were not solved at this point.";
  }

  for (const target of data.targets) byId("target").add(new Option(target.name));
  const start = { alpha: 0.5, weight_decay: 0.01, noise: 0.5 };
  for (const [name, values] of Object.entries(data.axes)) {
    byId(name).max = values.length - 1;
    byId(name).value = values.findIndex((value) => value >= start[name]);
  }
  document.getElementById("explorer-panel").addEventListener("input", draw);
  draw();
});
