// The explorer's two panels: the spectrum at a setting, and the learning curve through it.
const ExplorerPlots = (() => {
  const [BARS_BELOW_ZERO, BARS_ABOVE_ZERO] = [6, 24];
  const ROOM = 1.5; // above the target's largest eigenvalue, in units of its typical one
  const DENSITIES = [0.003, 10]; // for a target whose typical eigenvalue is 1
  const ROUND_OFF = 1e-9; // of the axis: an eigenvalue this small is a zero
  const USUAL_ERRORS = [0.01, 0.3]; // for an axis that has no point yet

  // The law μ0 as LiveLaw takes it, with its largest eigenvalue and its root mean square.
  function targetOf({ target, kappa0, gamma, d, eigenvalues }) {
    if (target === "marchenko_pastur") {
      return { kappa0, top: Math.sqrt(kappa0) + 1 / Math.sqrt(kappa0) + 2, size: Math.sqrt(1 + kappa0) };
    }
    const sizeOf = (values) => Math.hypot(...values) / Math.sqrt(values.length);
    let values = eigenvalues;
    if (target === "power_law") {
      const powers = Array.from({ length: d }, (_, i) => (i + 1) ** -gamma);
      const size = sizeOf(powers);
      values = powers.map((power) => power / size);
    }
    return { values, top: Math.max(0, ...values), size: sizeOf(values) };
  }

  function histogram(eigenvalues, [low, high]) {
    const bars = Array(BARS_BELOW_ZERO + BARS_ABOVE_ZERO).fill(0);
    const shares = { bars, zeros: 0, beyond: 0 };
    const each = 1 / eigenvalues.length;
    for (const value of eigenvalues) {
      if (Math.abs(value) <= ROUND_OFF * high) shares.zeros += each;
      else if (value < low || value >= high) shares.beyond += each;
      else bars[Math.floor((bars.length * (value - low)) / (high - low))] += each;
    }
    return shares;
  }

  // `row` and `eigenvalues` may each be undefined.
  function drawSpectrum(svg, setting, row, eigenvalues) {
    const target = targetOf(setting);
    const high = target.top + ROOM * target.size;
    const range = [(-high * BARS_BELOW_ZERO) / BARS_ABOVE_ZERO, high];
    const density = { range: DENSITIES.map((value) => value / target.size), log: true };
    let key = { target: "target", learned: "student, in theory" };
    if (eigenvalues) key = { theory: "theory", learned: "training" };
    const trained = eigenvalues && histogram(eigenvalues, range);
    LivePanels.law(svg, { range, density, key }, { row, target, trained });
    LiveParts.setKey(svg, key);
  }

  // Its place among the stored students, which gives its colour.
  function kindOf({ student, width }) {
    if (student === "direct") return 1;
    return width < 1 ? 2 : 0;
  }

  // `runs` have ended. Other students and weight decays are drawn as far as they are known.
  function drawCurve(svg, { grid, presets }, laboratory, setting, runs) {
    function pointAt(at) {
      const row = laboratory.rowAt(at);
      return row && !row.error ? LivePanels.pointOf(at.alpha, row) : null;
    }
    const curveOf = (at, alphas = grid.alpha) => alphas.map((alpha) => pointAt({ ...at, alpha }));
    const { width, ...anyStudent } = setting;
    const students = Object.entries(presets.student).map(([name, own]) => [name, { ...anyStudent, ...own }]);
    const decaysOf = (at) => grid.weight_decay.map((weight_decay) => ({ ...at, weight_decay }));

    const kind = kindOf(setting);
    const key = { chosen: "yours" };
    const lines = decaysOf(setting).map((at) => ({ look: "other", points: curveOf(at) }));
    for (const [name, at] of students) {
      const points = curveOf(at);
      if (kindOf(at) === kind || !points.some(Boolean)) continue;
      lines.push({ look: `other rival student-${kindOf(at)}`, points });
      key[`student-${kindOf(at)}`] = name;
    }
    const here = pointAt(setting);
    const alphas = [...new Set([...grid.alpha, here?.x ?? grid.alpha[0]])].sort((a, b) => a - b);
    lines.push({ look: "chosen", points: curveOf(setting, alphas), dots: "solved" });

    const curveKey = (at) => ExplorerLaboratory.key({ ...at, alpha: null });
    const trained = runs
      .filter((run) => curveKey(run.setting) === curveKey(setting))
      .map(({ setting, end }) => ({ at: setting.alpha, mean: end.test_error, sem: 0, converged: end.converged }));
    if (trained.length) key.run = "a run";

    // The axis holds the whole family, so that it stays still as the student or λ changes.
    const family = students.flatMap(([, at]) => decaysOf(at)).flatMap((at) => curveOf(at));
    const errors = [...family, ...lines.at(-1).points].filter(Boolean).map(({ y }) => y);
    const reach = { x: grid.alpha, y: errors.length ? errors : USUAL_ERRORS };
    LivePanels.curves(svg, { x: "samples α", y: "test error" }, { lines, here, trained, reach });
    LiveParts.setKey(svg, key);
  }

  return { drawSpectrum, drawCurve, kindOf };
})();
