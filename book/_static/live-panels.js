// The two kinds of panel in a live figure. Nothing that lies beyond an axis goes unmarked.
const LivePanels = (() => {
  const [LEFT, RIGHT, TOP, BOTTOM] = [52, 326, 14, 196];
  const BINS = 137; // two units of the drawing each
  const LEAST_SHOWN = 5e-4; // the least share that is not written as 0.0%
  const MOST_TICKS = 7;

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
      const decades = Math.log10(high / low);
      let within = [1, 1.5, 2, 3, 4, 5, 7]; // each decade: the more of them, the fewer ticks in each
      if (decades > 0.9) within = round;
      if (decades > 2) within = [1];
      for (let power = -12; power <= 12; power += decades > MOST_TICKS ? 2 : 1) {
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
  function law(svg, panel, { row, target }) {
    const [low, high] = panel.range ?? target.range;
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
    const stem = (look, share) => path(svg, look, `M${x(0)},${BOTTOM}v${(TOP - BOTTOM) * share}`);

    if (!row?.bars) {
      const own = LiveLaw.shares(target, { delta: 0, epsilon: 0 }, edges);
      steps("target", own.bins);
      if (panel.blurred && !panel.log) stem("target zeros", own.atom);
    }
    if (!row) return note("no solution");
    const found = LiveLaw.shares(target, panel.blurred ? { delta: row.delta } : row, edges);
    if (row.bars) steps("learned trained", row.bars);
    steps(row.bars ? "theory law" : "learned law", found.bins);
    if (panel.blurred) {
      const cut = x(row.epsilon);
      path(svg, "removed", `M${LEFT},${TOP}H${cut}V${BOTTOM}H${LEFT}z`);
      path(svg, "cut", `M${cut},${TOP}V${BOTTOM}`);
      write(svg, cut, TOP - 4, "middle", "ε");
      (row.modes ?? []).forEach((place, i) => {
        const at = { cx: x(place), cy: BOTTOM - 10 - 17 * (i % 2), r: 8 }; // in two rows, for they crowd
        add(svg, "circle", { ...at, class: "mode" });
        write(svg, at.cx, at.cy + 4, "middle", i + 1, { class: "mode-number" });
      });
    } else {
      if (row.bars) stem("atom trained", row.zeros);
      stem(row.bars ? "atom theory" : "atom", found.atom);
      note(`at zero: ${percent(found.atom)}`);
      if (row.bars) note(`trained: ${percent(row.zeros)}`);
    }
    const beyond = found.above + (panel.log ? 0 : found.below);
    if (beyond >= LEAST_SHOWN) note(`off the axis: ${percent(beyond)}`, "off-axis");
  }

  // Test error against one control, on an axis that holds every value. A dot is a solution.
  function curve(svg, panel, { state, controls, rowAt }) {
    const valuesOf = (name) => controls.find((control) => control.name === name).values;
    const { label, values } = controls.find((control) => control.name === panel.along);
    const along = (at) => values.map((_, i) => rowAt({ ...at, [panel.along]: i }));
    const varied = (at, name) => valuesOf(name).map((_, i) => ({ ...at, [name]: i }));
    const compared = panel.compare ?? [];
    const family = compared.reduce((all, name) => all.flatMap((at) => varied(at, name)), [state]);
    const trained = panel.trained ?? [];
    const errors = [
      ...family.flatMap(along).filter(Boolean).map((row) => row.test_error),
      ...trained.flatMap(({ mean, sem }) => [mean + sem, Math.max(mean - sem, mean / 2)]),
    ];
    const [x, y] = frame(
      svg,
      { name: label, log: true, range: [values[0] / 1.25, values.at(-1) * 1.25] },
      { name: "test error", log: true, range: [Math.min(...errors) / 1.2, Math.max(...errors) * 1.2] },
    );
    const dot = (look, at, error, r) => add(svg, "circle", { class: look, cx: x(at), cy: y(error), r });

    function join(look, at) {
      const rows = along(at);
      const place = (i) => `${x(values[i])},${y(rows[i].test_error)}`;
      for (let i = 1; i < rows.length; i++) {
        if (!rows[i - 1] || !rows[i]) continue;
        const doubt = rows[i - 1].caveats || rows[i].caveats ? " doubtful" : "";
        path(svg, `${look} student-${at.student ?? 0}${doubt}`, `M${place(i - 1)}L${place(i)}`);
      }
      return rows;
    }

    for (const name of compared) {
      for (const at of varied(state, name)) if (at[name] !== state[name]) join(`other ${name}`, at);
    }
    const rows = join("chosen", state);
    rows.forEach((row, i) => {
      if (row) dot("solved", values[i], row.test_error, 2.2);
    });
    const here = state[panel.along];
    if (rows[here]) dot("here", values[here], rows[here].test_error, 7);
    for (const { at, mean, sem, converged } of trained) {
      path(svg, "bar", `M${x(at)},${y(mean - sem)}V${y(mean + sem)}`);
      dot(converged ? "run" : "run hollow", at, mean, 3);
    }
  }

  return { law, curve };
})();
