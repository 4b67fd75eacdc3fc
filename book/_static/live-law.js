// The law of S0 + δZ, as theory/convolution/ has it. A browser test holds the two together.
// A target is {kappa0} for Marchenko–Pastur, or {values}. A complex number is [re, im].
const LiveLaw = (() => {
  const SHARP = 1e-6; // a δ that leaves the target's own law
  // The way down to the real axis: each height is this share of the last, until one is that share of δ.
  const [DESCENT, LOWEST_HEIGHT] = [1 / 4, 1e-9];
  // Newton's method at each height: the most steps, and the miss that is near enough, as a share of the height.
  const [NEWTON_STEPS, NEAR_ENOUGH] = [8, 0.01];
  const ROUND_OFF = 1e-15;

  const plus = ([a, b], [c, d], k = 1) => [a + k * c, b + k * d];
  const times = ([a, b], [c, d]) => [a * c - b * d, a * d + b * c];
  const over = (z, [c, d]) => times(z, [c, -d]).map((part) => part / (c * c + d * d));
  const angle = ([a, b]) => Math.atan2(b, a);
  function root([a, b]) {
    const large = Math.sqrt((Math.hypot(a, b) + Math.abs(a)) / 2);
    return a >= 0 ? [large, b / (2 * large)] : [b / (2 * large), large];
  }

  // Each kind gives `stieltjes`, G0(w) with its derivative, and `phase`, Im ∫ log(w − s) μ0(ds).
  function marchenkoPastur(kappa0) {
    const r = Math.sqrt(kappa0);
    const rest = (G) => plus([1, 0], G, -1 / r);
    function stieltjes(w) {
      const both = times(...[2, -2].map((side) => root([w[0] - r - 1 / r + side, w[1]])));
      const [sum, difference] = [1, -1].map((sign) => plus([w[0] + 1 / r - r, w[1]], both, sign));
      const stable = Math.hypot(...sum) >= Math.hypot(...difference);
      const G = stable ? over([2, 0], sum) : over(times([r / 2, 0], difference), w);
      return [G, over(times(G, rest(G)), [-both[0], -both[1]])];
    }
    return { stieltjes, phase: (w, G) => times(w, G)[1] - angle(G) + kappa0 * angle(rest(G)) };
  }

  function discrete(values) {
    function stieltjes([u, v]) {
      let [re, im, slopeRe, slopeIm] = [0, 0, 0, 0];
      for (const s of values) {
        const size = 1 / ((u - s) * (u - s) + v * v);
        const a = (u - s) * size;
        const b = -v * size;
        re += a;
        im += b;
        slopeRe -= a * a - b * b;
        slopeIm -= 2 * a * b;
      }
      const d = values.length;
      return [[re / d, im / d], [slopeRe / d, slopeIm / d]];
    }
    const phase = ([u, v]) => values.reduce((sum, s) => sum + Math.atan2(v, u - s), 0) / values.length;
    return { stieltjes, phase };
  }

  // Solves x = w + δ² G0(w), coming down to the real axis in steps that Newton's method can follow.
  function cdf(law, delta, x) {
    if (x === -Infinity) return 0;
    const variance = delta * delta;
    let w = [x, 2 * delta];
    for (let height = 2 * delta; height > LOWEST_HEIGHT * delta; height *= DESCENT) {
      for (let step = 0; step < NEWTON_STEPS; step++) {
        const [G, slope] = law.stieltjes(w);
        const miss = plus([w[0] - x, w[1] - height], G, variance);
        if (Math.hypot(...miss) < NEAR_ENOUGH * height + ROUND_OFF * Math.abs(x)) break;
        const moved = plus(w, over(miss, plus([1, 0], slope, variance)), -1);
        w = [moved[0], Math.max(Math.abs(moved[1]), height)];
      }
    }
    const [G] = law.stieltjes(w);
    return 1 - (law.phase(w, G) + variance * G[0] * G[1]) / Math.PI;
  }

  // The law of Ŝ = η(x − ε) for x > cut, and 0 otherwise: its atom, its share in each bin, and
  // the shares below and above all the bins. Without ε, nothing is cut.
  function shares(target, { delta, epsilon, eta = 1, cut = epsilon }, edges) {
    const law = target.values ? discrete(target.values) : marchenkoPastur(target.kappa0);
    const blur = Math.max(delta, SHARP);
    let lowest = cut ?? -Infinity;
    if (!delta && cut != null) lowest = Math.max(cut, 3 * SHARP); // past the zeros, which SHARP has spread
    const atom = cdf(law, blur, lowest);
    const places = edges.map((y) => y / eta + (epsilon ?? 0));
    const F = places.map((x) => (x > lowest ? cdf(law, blur, x) : atom));
    const bins = F.slice(1).map((value, i) => Math.max(value - F[i], 0));
    return { atom, bins, below: F[0] - atom, above: 1 - F.at(-1) };
  }

  return { shares };
})();
