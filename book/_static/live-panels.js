// The panels of the live figures, the explorer and the cells. Nothing that lies beyond an axis goes unmarked.
const LivePanels = (() => {
  const [LEFT, RIGHT, TOP, BOTTOM] = [52, 326, 14, 196];
  const BINS = 137; // two units of the drawing each
  const LEAST_SHOWN = 5e-4; // the least share that is not written as 0.0%
  const NUMBERED = 5; // modes; the others are dots
  const MOST_TICKS = 7;
  const ROOM = 1.2; // a logarithmic axis reaches this many times as far as its values

  const percent = (share) => `${(100 * share).toFixed(1)}%`;

  function add(svg, tag, attributes, text = "") {
    const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
    element.textContent = text;
    svg.append(element);
  }

  const path = (svg, look, d) => add(svg, "path", { class: look, d });
  const write = (svg, x, y, anchor, text, more) =>
    add(svg, "text", { x, y, "text-anchor": anchor, ...more }, text);

  function ticks({ range: [low, high], log }) {
    const round = [1, 2, 5];
    const values = [];
    if (log) {
      const decades = Math.log10(high) - Math.log10(low);
      let within = [1, 1.5, 2, 3, 4, 5, 7]; // each decade: the more of them, the fewer ticks in each
      if (decades > 0.9) within = round;
      if (decades > 2) within = [1];
      const stride = Math.ceil(decades / MOST_TICKS);
      for (let power = stride * Math.floor(Math.log10(low) / stride); 10 ** power <= high; power += stride) {
        values.push(...within.map((factor) => factor * 10 ** power));
      }
    } else {
      const unit = 10 ** Math.floor(Math.log10((high - low) / MOST_TICKS));
      const step = unit * [...round, 10].find((factor) => (high - low) / (unit * factor) <= MOST_TICKS);
      for (let i = Math.ceil(low / step); i <= high / step + 1; i++) values.push(i * step);
    }
    return values.map((v) => Number(v.toPrecision(3))).filter((v) => low <= v && v <= high);
  }

  function tickText(value) {
    if (!value || (Math.abs(value) >= 0.01 && value < 1e5)) return `${value}`.replace("-", "−");
    const [factor, power] = value.toExponential().replace("+", "").split("e");
    const raised = power.replace(/./g, (digit) => "⁰¹²³⁴⁵⁶⁷⁸⁹"[digit] ?? "⁻");
    return `${factor === "1" ? "" : `${factor}·`}10${raised}`;
  }

  function scale({ range, log }, from, to) {
    const warp = log ? Math.log : (value) => value;
    const [low, high] = range.map(warp);
    const held = (value) => Math.min(Math.max(value, range[0]), range[1]);
    return (value) => (from + ((to - from) * (warp(held(value)) - low)) / (high - low)).toFixed(2);
  }

  // Clears a panel, draws its axes, and returns the maps from data to its coordinates.
  function frame(svg, across, up) {
    svg.replaceChildren();
    const [x, y] = [scale(across, LEFT, RIGHT), scale(up, BOTTOM, TOP)];
    path(svg, "axis", `M${LEFT},${TOP}V${BOTTOM}H${RIGHT}`);
    for (const tick of ticks(across)) {
      path(svg, "axis", `M${x(tick)},${BOTTOM}v4`);
      write(svg, x(tick), BOTTOM + 17, "middle", tickText(tick), { "data-x": tick });
    }
    for (const tick of ticks(up)) {
      path(svg, "axis", `M${LEFT},${y(tick)}h-4`);
      write(svg, LEFT - 6, y(tick), "end", tickText(tick), { dy: 4, "data-y": tick });
    }
    write(svg, (LEFT + RIGHT) / 2, BOTTOM + 36, "middle", across.name);
    const transform = `translate(11,${(TOP + BOTTOM) / 2}) rotate(-90)`;
    write(svg, 0, 0, "middle", up.name, { transform });
    return [x, y];
  }

  // A spectrum as exact shares in bins: that of Ŝ, or with `blurred` that of S0 + δZ and its cut.
  // With `root` the axis has singular values, and with `log` only the top of the spectrum.
  // `row` has δ, ε and η, or the `law` itself. `trained` has `bars`, and the shares at zero and beyond them.
  function law(svg, panel, { row, target, trained }) {
    const [low, high] = panel.range;
    const name = panel.root ? "singular value" : "eigenvalue";
    const up = { name: "density", ...panel.density };
    const [x, y] = frame(svg, { name, range: [low, high], log: panel.log }, up);
    const edge = (i, count) =>
      panel.log ? low * (high / low) ** (i / count) : low + ((high - low) * i) / count;
    const edges = Array.from({ length: BINS + 1 }, (_, i) => edge(i, BINS) ** (panel.root ? 2 : 1));
    let line = 0;
    const note = (text, look = "") =>
      write(svg, RIGHT, TOP + 8 + 15 * line++, "end", text, { class: `note ${look}` });

    function steps(look, bins) {
      const heights = bins.map((share, i) => share / (edge(i + 1, bins.length) - edge(i, bins.length)));
      const outline = heights.map((h, i) => `V${y(h)}H${x(edge(i + 1, bins.length))}`);
      path(svg, look, `M${LEFT},${BOTTOM}${outline.join("")}V${BOTTOM}`);
      const peak = Math.max(...heights);
      if (peak <= up.range[1]) return;
      const at = x(edge(heights.indexOf(peak) + 0.5, bins.length));
      path(svg, "beyond", `M${at},${TOP - 9}l4,7h-8z`);
    }
    // The share at zero is no density, so its arrow has one height, and the share is written.
    function arrow(look, share) {
      if (share < LEAST_SHOWN) return;
      path(svg, look, `M${x(0)},${BOTTOM}V${TOP + 8}`);
      path(svg, `tip ${look}`, `M${x(0)},${TOP - 1}l5,10h-10z`);
    }

    if (panel.key.target) {
      const own = LiveLaw.shares(target, { delta: 0, epsilon: 0 }, edges);
      steps("target", own.bins);
      if (panel.blurred && !panel.log) arrow("target zeros", own.atom);
    }
    if (trained) {
      steps("learned trained", trained.bars);
      arrow("atom trained", trained.zeros);
    }
    if (!row) return;
    const found = row.law ?? LiveLaw.shares(target, panel.blurred ? { delta: row.delta } : row, edges);
    steps(trained ? "theory law" : "learned law", found.bins);
    if (panel.blurred) {
      const cut = x(row.epsilon);
      path(svg, "removed", `M${LEFT},${TOP}H${cut}V${BOTTOM}H${LEFT}z`);
      path(svg, "cut", `M${cut},${TOP}V${BOTTOM}`);
      write(svg, cut, TOP - 4, "middle", "ε");
      (row.modes ?? []).forEach((place, i) => {
        if (i >= NUMBERED) {
          add(svg, "circle", { cx: x(place), cy: BOTTOM - 44, r: 2.5, class: "mode" });
          return;
        }
        const at = { cx: x(place), cy: BOTTOM - 10 - 17 * (i % 2), r: 8 }; // in two rows, for they crowd
        add(svg, "circle", { ...at, class: "mode" });
        write(svg, at.cx, at.cy + 4, "middle", i + 1, { class: "mode-number" });
      });
    } else {
      arrow(trained ? "atom theory" : "atom", found.atom);
      note(`at zero: ${percent(found.atom)}`);
      if (trained) note(`trained: ${percent(trained.zeros)}`);
    }
    const beyond = (found.above ?? 0) + (panel.log ? 0 : (found.below ?? 0));
    if (beyond >= LEAST_SHOWN) note(`off the axis: ${percent(beyond)}`, "off-axis");
    if (trained?.beyond) note(`trained, off the axis: ${percent(trained.beyond)}`);
  }

  // An axis that holds all these values, with some room: logarithmic, if they are all positive.
  function axisFor(name, values) {
    const [low, high] = [Math.min(...values), Math.max(...values)];
    if (low > 0) return { name, log: true, range: [low / ROOM, Math.min(high * ROOM, Number.MAX_VALUE)] };
    const room = ((ROOM - 1) / 4) * (high - low || Math.abs(low) || 1);
    return { name, range: [low - room, high + room] };
  }

  // Lines of points {x, y}, which break at a null and are dashed beside a point that is `doubtful`.
  // `here` is a point to ring, `trained` has runs, and `reach` further values that the axes must hold.
  function curves(svg, panel, { lines, here, trained = [], reach = {} }) {
    const points = [...lines.flatMap((line) => line.points), here].filter(Boolean);
    const xs = [...points.map((point) => point.x), ...trained.map(({ at }) => at), ...(reach.x ?? [])];
    const ys = [...points.map((point) => point.y), ...(reach.y ?? [])];
    for (const { mean, sem } of trained) ys.push(mean + sem, Math.max(mean - sem, mean / 2));
    const [x, y] = frame(svg, axisFor(panel.x, xs), axisFor(panel.y, ys));
    const dot = (look, point, r) => add(svg, "circle", { class: look, cx: x(point.x), cy: y(point.y), r });
    const place = (point) => `${x(point.x)},${y(point.y)}`;

    for (const { look, points, dots } of lines) {
      points.forEach((point, i) => {
        const last = points[i - 1];
        if (!last || !point) return;
        const doubt = last.doubtful || point.doubtful ? " doubtful" : "";
        path(svg, look + doubt, `M${place(last)}L${place(point)}`);
      });
      if (dots) for (const point of points.filter(Boolean)) dot(dots, point, 2.2);
    }
    if (here) dot("here", here, 7);
    for (const { at, mean, sem, converged } of trained) {
      path(svg, "bar", `M${x(at)},${y(mean - sem)}V${y(mean + sem)}`);
      dot(converged ? "run" : "run hollow", { x: at, y: mean }, 3);
    }
  }

  // A solution on a learning curve.
  const pointOf = (x, row) => ({ x, y: row.test_error, doubtful: Boolean(row.caveats) });

  return { law, curves, pointOf };
})();
