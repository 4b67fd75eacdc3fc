# %% [markdown]
# # Emergence and scaling laws
#
# For a target whose eigenvalues fall as a power law, the paper claims that training recovers the modes one at a time,
# and that these small steps add up to power-law learning curves. We test the first by training, the second by solving.

# %% tags=["parameters"]
gamma = 1.0
noise = 0.5
decay_scale = 0.7  # λ/√α, about enough to clear the noise bulk
strong_scale = 1.2  # a second value, for the first figure
d = 200
seeds = 4
alphas = [0.007, 0.015, 0.03, 0.06, 0.12, 0.22, 0.4, 0.7]
modes = 5
modes_apart = 3  # K, the strong modes that the corrected theory keeps apart
gammas = [1.0, 1.25, 1.5]
large_d = 1000000
per_decade = 4  # points on the solver's curves
map_size = 17
descent_d = 50
descent_steps = 300
store = "results"

# %% tags=["hide-input"]
import functools
import warnings

import numpy as np
import pandas as pd

import hdattention as hd
from hdattention import live, plotting, scaling
from hdattention.report import Report, compare

if max(modes, modes_apart) > d:
    raise hd.InputError(f"modes and modes_apart must be at most d, which is {d}")

report = Report("emergence_scaling", lead="sequential_recovery", store=store)
warnings.simplefilter("ignore", hd.CaveatWarning)  # the figures dash a line that has a caveat
target, index, keys = hd.PowerLaw(gamma, d), np.arange(1, d + 1), ["mode", "alpha"]
line = np.union1d(np.geomspace(min(alphas) / 3, max(alphas), 12 * per_decade), alphas)
draw = functools.partial(plotting.theory, ignore="dominant_mode")  # it would dash every line
exponents = {"what": "gap in the exponent", "at_most": 0.05, "worst": 0.15, "fmt": ".3f"}


def decades(low, high, count=per_decade):
    return np.geomspace(low, high, round(count * np.log10(high / low)) + 1)


def cleared(target, alphas, scale=decay_scale, power=0.5):
    return [hd.Problem(target, alpha, scale * alpha**power, noise) for alpha in alphas]


def solved(problems, modes=0):
    return hd.learning_curve(problems, modes=modes, store=store).eval("n = alpha * d * d")


def trained(scale, target=target):
    return hd.sweep(cleared(target, alphas, scale), None, seeds, store=store).eval("n = alpha*d*d")


def trained_modes(scale, count=modes):
    """A row for each mode of each run. An unused direction has no meaningful eigenvector."""
    runs = trained(scale).rename(columns={"eigenvalues": "eigenvalue"})
    runs = runs.assign(mode=[index] * len(runs)).explode(["mode", "eigenvalue", "overlaps"])
    return runs.assign(overlap=runs["overlaps"] * (runs["eigenvalue"] > 0))[runs["mode"] <= count]


@report.stored
def predicted_modes(scale, alphas, apart):
    for problem in cleared(target, alphas, scale):
        s = hd.solve(problem, modes=apart)
        row = {name: s.row()[name] for name in ("test_error", "caveats", "caveat_kinds")}
        row |= {"alpha": problem.alpha, "n": problem.alpha * d * d, "radius": 2 * s.eta * s.delta}
        yield from hd.learned_spectrum(s).modes[:modes].assign(**row).to_dict("records")


def outlier_gaps(scale, predicted):
    """Training's gaps from `predicted`, for the modes that the paper puts above the bulk's radius."""
    clear = predicted_modes(scale, line, 0).query("eigenvalue > radius")[keys]
    return compare(trained_modes(scale), predicted, keys, "eigenvalue").merge(clear)


# %% [markdown]
# :::{warning}
# This chapter uses the theory **outside its strict limit**, as the paper does in a conjecture. A few eigenvalues grow
# with $d$, so the scores are not Gaussian, and $\alpha$ ranges over many decades. Beyond the $d$ that training can
# reach, we have the solver's word alone. The caveat about the scores would dash every line here, so the figures leave it out.
#
# To test the paper we solve its own equations, with `modes=0`. By default `solve` corrects them for the strongest modes,
# as {ref}`emergence_scaling-strong` explains.
# :::
#
# (emergence_scaling-onsets)=
# ## Modes emerge one at a time
#
# The target now has eigenvalues $s_i \propto i^{-\gamma}$, scaled to $Q_0 = 1$, so that $s_1$ is of order $\sqrt d$. As
# in {doc}`spectrum_generalization`, mode $i$ is learned once it stands above both the blur and the cut: $s_i > \delta$
# and $s_i + \delta^2/s_i > \varepsilon$. The labels are noisy. Unless the student fits them exactly, each sample pulls
# with a force of order one, so $\hat m$ and $\hat q$ are proportional to $\alpha$, and
#
# $$
# \delta \sim \frac{1}{\sqrt\alpha}, \qquad \varepsilon \sim \frac{\lambda}{\alpha} .
# $$ (emergence_scaling-scales)
#
# Think of a tide going out, and the modes as rocks: the tallest appears first. Weight decay $\lambda \propto \sqrt\alpha$
# keeps the cut in step with the noise bulk, so that little but the rocks is seen. {py:func}`~hdattention.scaling.onsets` gives the $n$ at which each appears.

# %%
problem = hd.Problem(target, alpha=1, weight_decay=strong_scale, noise=noise)
print(scaling.onsets(problem, modes, scaled_decay=True, store=store).round())

# %% tags=["hide-input"]
fig, axes = plotting.panels(4)
gaps, turns, spacing = [], [], []
for scale, pair, letters in [(decay_scale, axes[:2], "ab"), (strong_scale, axes[2:], "cd")]:
    predicted, measured = predicted_modes(scale, line, 0), trained_modes(scale)
    onsets = scaling.onsets(*cleared(target, [1], scale), modes, scaled_decay=True, store=store)
    for ax, y, letter in zip(pair, ["eigenvalue", "overlap"], letters, strict=True):
        draw(ax, predicted, "n", y, by="mode")
        plotting.runs(ax, measured, "n", y, by="mode")
        for mode, shade in plotting.ramp(index[:modes]).items():
            plotting.threshold(ax, onsets[mode - 1], f"_onset of mode {mode}", color=shade)
        ax.set(title=rf"({letter}) $\lambda = {scale}\sqrt{{\alpha}}$", xscale="log")
    pair[1].set_ylabel("squared overlap")
    gaps.append(outlier_gaps(scale, predicted)["gap"].abs())
    turns.append(compare(measured, predicted, keys, "overlap").eval("abs(mean - theory)"))
    rising = measured.pivot_table("overlap", "n", "mode").astype(float).cummax()
    spacing += [*np.diff([np.interp(0.5, rising[i], np.log(rising.index)) for i in rising])]
plotting.legend(fig)
report.figure(
    "sequential_recovery",
    fig,
    caption=f"""The {modes} largest eigenvalues (a, c) and their eigenvectors' overlaps with the target's (b, d), at two
    weight decays, under the paper's theory and its onsets (dotted). In (a) the cut lets the tip of the noise bulk
    through, so points stand above zero before their onsets. In (d) a predicted overlap jumps, because the direction
    is partly known when the cut lets it through; training rounds the jump. $\\gamma = {gamma}$, $d = {d}$, {seeds} seeds.""",
    alt="Eigenvalues that leave zero one after another as samples arrive, and overlaps that rise in the same order.",
)
claim = "The modes emerge in the predicted order, strongest first."
what = "least ratio of the $n$ at which successive overlaps reach one half"
report.check(claim, np.exp(np.min(spacing)), what=what, at_least=1.01, fmt=".2f", scope="paper")
claim = "The top eigenvectors have the predicted overlaps with the target's."
bounds = exponents | {"what": "mean gap in squared overlap, at each weight decay"}
report.check(claim, turns, reduce="mean", expect="in part", scope="paper", **bounds)
report.glue(turn=np.max(turns))
first = compare(measured, predicted, keys, "eigenvalue").query("mode == 1")["gap"]
report.glue(weak_gap=np.mean(gaps[0].array), strong_gap=np.mean(gaps[1].array), low=-first.min())

# %% [markdown]
# The order is right, but near its onset a mode's overlap is off by up to {glue}`turn:.2f`. Outliers above the bulk's radius
# $2\eta\delta$ miss their heights by {glue}`weak_gap:.0%` on average in (a) and by {glue}`strong_gap:.0%` in (c), where the first
# mode is up to {glue}`low:.0%` too low. {ref}`emergence_scaling-strong` mends those heights. Here is the tide itself.

# %% tags=["hide-input"]
stops = cleared(target, np.geomspace(line[0], line[-1], 6 * per_decade))
stops = [hd.solve(stop, modes=0, store=store) for stop in stops]
fig, moving = live.emergence(stops, trained(decay_scale), alpha=0.06)
report.figure(
    "rising_modes",
    fig,
    live=moving,
    caption=f"""(a) The top of the blurred target's spectrum. All below the cut becomes zero. (b) The test error there.
    On the book's page a slider moves $n$. $\\lambda = {decay_scale}\\sqrt\\alpha$, $d = {d}$, {seeds} seeds.""",
    alt="A bulk of eigenvalues with islands beyond a cut, beside a learning curve with one point ringed.",
)

# %% [markdown]
# So the learned spectrum copies the target's from the top down, and grows a heavy tail, as the weights of trained
# networks do {cite:p}`martin_heavy_tails`. Against the index, on logarithmic axes, a power law is a straight line.

# %% tags=["hide-input"]
fig, ax = plotting.panels()
shown = sorted(alphas)[::-2][:3]
kept = trained_modes(decay_scale, d).query("alpha in @shown")
kept = kept[kept.groupby(["n", "mode"])["eigenvalue"].transform("min") > 0]
plotting.runs(ax, kept, "mode", "eigenvalue", by="n", levels=np.multiply(shown, d) * d)
for problem in cleared(target, shown):
    outliers = hd.learned_spectrum(hd.solve(problem, modes=0, store=store)).modes.query("learned")
    if len(outliers):
        draw(ax, outliers.assign(n=problem.alpha * d * d), "mode", "eigenvalue", by="n")
ax.plot(index[: d // 4], target.values[: d // 4], color=plotting.color("target"), label="target")
ax.set(xscale="log", yscale="log", xlabel="index $i$")
plotting.legend(ax, loc="upper right")
report.figure(
    "heavy_tail",
    fig,
    caption=f"""More samples let more of the tail through. Each mode is scaled by $\\eta$ and lowered by the cut, which
    bends the end down. Lines are the predicted outliers. Points are the eigenvalues that all {seeds} seeds keep, with the
    tip of the noise bulk among them. $\\lambda = {decay_scale}\\sqrt\\alpha$, $d = {d}$.""",
    alt="Eigenvalue against index. Three learned spectra follow the target's straight line, and then drop.",
)

# %% [markdown]
# (emergence_scaling-steps)=
# ## From steps to a power law
#
# With the bulk cleared, a hidden mode costs $s_i^2/d$, and a learned one about $\varepsilon^2/d$. So, up to constants,
#
# $$
# E_w \approx \frac1d \sum_i \min(s_i^2, \varepsilon^2).
# $$ (emergence_scaling-sum)
#
# If the strengths are far apart, one expects the error to rest while the cut approaches the next one, and to fall once it has passed.
# That staircase is *emergence*, and we measure it by the *rebound*: how far the slope comes back towards zero after a fall.
# If the strengths are close, the steps merge. For a power law the number of learned modes is
# $k \sim (\sqrt d/\varepsilon)^{1/\gamma}$, both parts of the sum are of the same order, and
#
# $$
# E_w \sim k^{1 - 2\gamma} \sim \Big(\frac{\varepsilon}{\sqrt d}\Big)^{2 - 1/\gamma} .
# $$ (emergence_scaling-law)
#
# The function {py:func}`~hdattention.scaling.regime` has this exponent, and those of the other regimes.

# %% tags=["hide-input"]
size, laws, steps = min(large_d, 10**5), {}, []
for name, counts in {"3 modes": [1, 1, 1], "3 groups of modes": [1, 15, 225]}.items():
    values = np.repeat([1, 0.1, 0.01, 0], [*counts, size - sum(counts)])
    laws[name] = hd.Eigenvalues(values / np.sqrt(np.mean(values**2)))
for name, law in (laws | {"power law": hd.PowerLaw(gamma, size)}).items():
    curve = solved(cleared(law, np.geomspace(30, 3e7, 14 * per_decade) / size, 6))
    slope = np.gradient(np.log(curve["excess_error"]), np.log(curve["n"]))
    steps.append(curve.assign(target=name, slope=slope))

fig, axes = plotting.panels(2, height=3.9)
draw(axes[0], pd.concat(steps), "n", "excess_error", by="target")
draw(axes[1], pd.concat(steps), "n", "slope", by="target")
axes[0].set(title="(a) test error above its floor", xscale="log", yscale="log")
axes[1].set(title="(b) its slope on these axes", xscale="log")
plotting.legend(fig)
report.figure(
    "staircase",
    fig,
    caption=f"""Well-separated groups give a staircase, single modes only kinks, and a power law, after its first modes, a steady slope. The
    strengths are 1, 1/10 and 1/100, once each or in groups of 1, 15 and 225. Theory at $d$ = {size:,}, $\\lambda = 6\\sqrt\\alpha$.""",
    alt="Three falling curves, one with steps. Their slopes swing for separated modes, and settle for the power law.",
)
late = [curve["slope"][curve["n"] > 1000 * size] for curve in steps]  # after the first few modes
single, groups, many = (np.max((slope - slope.cummin()).array) for slope in late)
what = "largest rebound of the slope, for $n > 1000\\,d$"
check = functools.partial(report.check, what=what, fmt=".2f")
check("Well-separated groups of modes give a staircase in the test error.", groups, at_least=0.25)
claim = "Well-separated single modes give a staircase in the test error."
check(claim, single, at_least=0.25, expect="fails", scope="limit")
check("The steps of a power law merge into a steady slope.", many, at_most=0.05, scope="paper")

# %% [markdown]
# Single modes give no stairs. When the next one emerges, the last still carries as large an error, by
# {eq}`emergence_scaling-sum`. So emergence is sharp in the *spectrum*, and gentler in the *loss*.
#
# (emergence_scaling-phases)=
# ## The phases
#
# Put {eq}`emergence_scaling-scales` into {eq}`emergence_scaling-law`, and ask which of $\delta$, $\varepsilon$,
# $s_1 \sim \sqrt d$ and $s_d \sim d^{1/2 - \gamma}$ is the larger. Each answer is a regime, as in two-layer networks
# {cite:p}`defilippis_scaling_laws`.
#
# | regime | where | $E_w$ |
# |---|---|---|
# | A. nothing learned | $n \ll d$, or $\lambda \gg n/d^{3/2}$ | $1$ |
# | B. emerging | $\lambda \ll \sqrt\alpha$, $d \ll n \ll d^2$, at first | $(d/n)^{1 - 1/(2\gamma)}$ |
# | C. overfitting | the same, later | $\alpha^{2/5}$ |
# | D. classical | $\lambda \ll \sqrt\alpha$, $n \gg d^2$ | $d^2/n$ |
# | E. thresholded | $\lambda \gg \sqrt\alpha$, $\lambda \gg n/d^{\gamma + 3/2}$ | $(\lambda d^{3/2}/n)^{2 - 1/\gamma}$ |
# | F. shrunk | $\sqrt\alpha \ll \lambda \ll n/d^{\gamma + 3/2}$ | $(\lambda d^2/n)^2$ |
#
# In E the cut sets the number of modes, and in F all $d$ are learned, each $\varepsilon$ too low. In D the bulk
# survives and $E_w \sim \delta^2$. In B and C the student fits its labels exactly with the tip of the bulk, so
# $\varepsilon \approx 2\delta$, and the error is the *sum* of rows B and C (exercise 1 derives the $2/5$).

# %% tags=["hide-input"]
D, n = 1000, np.geomspace(1e3, 1e17, 200)
mapped = hd.Problem(hd.PowerLaw(gamma, D), 1, 1, noise)
grid = {"weight_decay": np.geomspace(1e-3, 1e5, map_size), "store": store}
with warnings.catch_warnings():
    warnings.filterwarnings("ignore", ".* points failed")  # a cell with no solution is drawn grey
    plane = hd.learning_curve(
        mapped, modes=0, **grid, alpha=np.geomspace(1e-4, 1e10, 2 * map_size - 5)
    )
plane["n"] = plane["alpha"] * D**2
logs = np.log(plane.pivot(index="weight_decay", columns="n", values="weight_error"))
plane["slope"] = np.gradient(logs, np.log(logs.columns), axis=1).ravel()

fig, ax = plotting.panels(height=5.0)
label = r"slope of $\log E_w$ against $\log n$"
plotting.heatmap(ax, plane, "n", "weight_decay", "slope", label=label, vmin=-2, vmax=0.5)
late, rate = n[n >= D ** (1 + 2 * gamma)], 1 - 1 / (2 * gamma)
ax.plot(n, n / D**1.5, "w", n, n**0.5 / D, "w", late, late / D ** (gamma + 1.5), "w", label="_edge")
turns = D ** np.array([1, (rate + 0.8) / (rate + 0.4), 2])
ax.vlines(turns, 1e-9, turns**0.5 / D, "w", label="_edge")
places = {"A": (1e4, 1e2), "B": (6e3, 2e-3), "C": (1.5e5, 2e-3)}
places |= {"D": (3e7, 0.02), "E": (1e9, 1e3), "F": (1e14, 3e4)}
for letter, place in places.items():
    ax.annotate(letter, place, ha="center", va="center", bbox={"boxstyle": "circle", "fc": "w"})
report.figure(
    "phase_diagram",
    fig,
    caption=f"""The solver's local slope at fixed $\\lambda$, under the predicted boundaries (white), whose constant
    factors are all set to 1. A grey cell would be a point not solved. $\\gamma = {gamma}$, $d = {D}$.""",
    alt="A heat map over samples and weight decay, divided by straight white lines into six lettered regions.",
)

fig, axes = plotting.panels(6, height=2.3, sharex=True, sharey=True)
i, values = np.arange(D) + 1, mapped.target.values
y = np.geomspace(2 * values[0], values[-1] / 10, 300)
for ax, (letter, (n, decay)) in zip(axes, places.items(), strict=True):
    solution = hd.solve(mapped.replace(alpha=n / D**2, weight_decay=decay), modes=0, store=store)
    heights = np.interp(i - 0.5, D * (1 - hd.learned_spectrum(solution).cdf(y)), y, right=np.nan)
    ax.loglog(i, values, color=plotting.color("target"), label="target")
    ax.plot(i, heights, ".", color=plotting.color("tied"), label="learned", gid="theory")
    ax.annotate("all are zero" * (solution.rank == 0), (0.1, 0.15), xycoords="axes fraction")
    name = scaling.regime(n, D, decay, gamma).name
    ax.set(title=f"{letter}. {name}", xlabel="index $i$", ylabel="eigenvalue", ylim=y[[-1, 0]])
    ax.label_outer()
plotting.legend(fig)
report.figure(
    "phase_spectra",
    fig,
    caption="""The predicted spectrum at each lettered point. Nothing survives in A. In B a shelf of noise follows the
    first modes, in C it is a hump, and in D it has sunk back. In E the tail is cut off, and in F every mode is there.""",
    alt="Six small plots of eigenvalue against index, each with the straight line of the target.",
)

# %% [markdown]
# ## The exponents
#
# An exponent needs decades of $n$ inside one regime, and so a very large $d$; but F needs $\alpha \gg d^{2\gamma - 1}$,
# and so a small $d$. We add the path $\lambda \propto \sqrt\alpha$, along which E gives $(d/n)^{1 - 1/(2\gamma)}$. One
# rule, that of `scaling.fit_regime`, chooses every window: **fit all the points at least a decade of $n$ from each boundary.**

# %% tags=["hide-input"]
early = np.float32([*decades(1 / large_d, 0.1), *np.geomspace(10 / large_d, 100 / large_d, 9)])
paths = {  # regime, d, and λ as a factor and a power of α
    r"(a) B, $\lambda \to 0$": ("emerging", large_d, 0, 0, np.unique(early).tolist()),
    r"(b) C, $\lambda \to 0$": ("overfitting", large_d, 0, 0, np.unique(early).tolist()),
    r"(c) D, $\lambda$ fixed": ("classical", large_d, 0.01, 0, decades(1, 1e5)),
    r"(d) E, $\lambda$ fixed": ("thresholded", large_d, 1e3, 0, decades(1, 1e6)),
    r"(e) F, $\lambda$ fixed": ("shrunk", 10, 1e6, 0, decades(1e6, 1e12)),
}
scaled = ("thresholded", large_d, decay_scale, 0.5, decades(1 / large_d, 1e4))
paths[r"(f) E, $\lambda \propto \sqrt{\alpha}$"] = scaled
fig, axes = plotting.panels(6, height=2.9)
fits = []
for ax, (title, (name, size, decay, power, along)) in zip(axes, paths.items(), strict=True):
    for g in gammas:
        curve = solved(cleared(hd.PowerLaw(g, size), along, decay, power))
        draw(ax, curve, "n", "weight_error", by="gamma", levels=gammas, linewidth=4.5, alpha=0.55)
        window = scaling.fit_regime(curve, name, scaled_decay=power > 0)
        guide = window["n"] ** window["predicted"]
        guide *= np.exp(np.log(window["weight_error"] / guide).mean())
        ax.loglog(window["n"], guide, "k", linewidth=1.1, label="predicted slope")
        fits.append(window.assign(path=title, regime=name)[:1])
    ax.set_title(title)
plotting.legend(fig)
report.figure(
    "scaling_laws",
    fig,
    caption=f"""The solver's learning curves. Each thin line has the predicted slope and spans the fit's window; only its
    height is fitted. (a) and (b) are two windows on the same curves. $d$ = {large_d:,}, except $d = 10$ in (e).""",
    alt="Six panels of three curves. The last four lie on the predicted slopes. The first two bend through a minimum.",
)
fits = pd.concat(fits).eval("miss = abs(fitted - predicted)")
caption = "Exponents of $E_w$. *Drift* is half the difference between the slopes of the window's two halves."
columns = ["path", "gamma", "decades", "predicted", "fitted", "drift"]
report.table(fits[columns], caption, formats=dict.fromkeys(columns[3:], ".3f"), markup=True)
strong = fits.query("regime in ['thresholded', 'shrunk']")["miss"]
weak = fits.query("regime == 'classical'")["miss"]
none = fits.query("weight_decay == 0")["miss"]
check = functools.partial(report.check, **exponents, scope="paper")
check("The predicted exponents hold at strong weight decay (regimes E and F).", strong)
check(
    "With plentiful data and weak weight decay the error falls like $d^2/n$.",
    weak,
    expect="in part",
)
claim = "The exponents can be read off the learning curve of an interpolating student (regimes B and C)."
check(claim, none, expect="fails", scope="limit")
report.verdict(
    f"""The modes emerge in order, and the solver's exponents are the predicted ones to {strong.max():.2f} at strong weight decay,
    but only to {weak.max():.2f} at weak, and with none they are lost in crossovers even at $d$ = {large_d:,}."""
)

# %% [markdown]
# Regime D can miss because its constant changes inside the window. While most modes are hidden, the ReLU removes the
# negative half of the noise, and $E_w = \delta^2/2$. Once $\alpha \gg d^{2\gamma - 1}$ none is, and $E_w = \delta^2$.
#
# In B and C the windows hold no single power law. B's is short, and its few modes do not yet make one. In C's a falling and a
# rising term are added, and the interpolation peak stands just past its end, at $\alpha \approx 1/8$ and not
# at 1. So we take the two terms apart with `decompose`, and fit each from $n = 100\,d$ to $n = d^2/100$.

# %% tags=["hide-input"]
along, rows = np.geomspace(100 / large_d, 0.01, 5), []
for g in gammas:
    ridgeless = cleared(hd.PowerLaw(g, large_d), along, 0)
    terms = pd.DataFrame(hd.decompose(hd.solve(p, modes=0, store=store)).row() for p in ridgeless)
    B = scaling.fit_slope(along, terms["underfitting"] + terms["approximation"]).exponent
    rows.append(
        [B + 1 - 1 / (2 * g), scaling.fit_slope(along, terms["overfitting"]).exponent - 0.4]
    )
claim = (
    "Taken apart, the two terms of an interpolating student's error have the predicted exponents."
)
check(claim, np.abs(rows), expect="in part")

# %% [markdown]
# ## The same rate as the LASSO
#
# Nothing in {eq}`emergence_scaling-sum` is special to attention {cite:p}`defilippis_scaling_laws`. Observe each entry
# $s_i/\sqrt d$ of a *vector* with Gaussian noise of variance $1/N$, and soft-threshold the result. That is the LASSO, and
# its error obeys the same sum. An eigenvector has $d$ entries to learn, so $N$ corresponds to $n/d$. But Gaussian noise has
# no sharp edge, so the LASSO's threshold must be higher by about $\sqrt{\log(d/k)}$, with $k = N^{1/(2\gamma)}$. Beside
# this we ask whether training, at the $d$ that it can reach, lies on the solver's curve for that $d$.

# %% tags=["hide-input"]
fig, axes = plotting.panels(2, height=4.0)
axes[0].set(title="(a) attention and LASSO", xlabel="$N = n/d$", ylabel="error", xscale="log")
misses, gaps, sizes = [], [], [d // 4, d // 2, d]
for g, shade in plotting.ramp(gammas).items():
    law = hd.PowerLaw(g, large_d)
    best = solved(cleared(law, decades(1 / large_d, 1e4))).eval("N = n / d").query("N <= d")
    best["lasso"] = [scaling.lasso_error(law, N) for N in best["N"]]
    draw(axes[0], best, "N", "weight_error", by="gamma", levels=gammas)
    axes[0].loglog("N", "lasso", ":", data=best, color=shade, label=rf"_LASSO, $\gamma$ = {g:g}")
    late = best.query("N >= 20 * log(d)")  # a decade after the LASSO finds its first coefficient
    lasso = scaling.fit_slope(late.eval("N / log(d / N ** (0.5 / gamma))"), late["lasso"])
    misses.append(lasso.exponent - scaling.fit_slope(late["N"], late["weight_error"]).exponent)
axes[1].set(title="(b) training", xscale="log", yscale="log")
for law in (hd.PowerLaw(gamma, size) for size in sizes):
    theory, runs = solved(cleared(law, line)), trained(decay_scale, law)
    draw(axes[1], theory, "n", "mse", by="d", levels=sizes)
    plotting.runs(axes[1], runs, "n", "mse", by="d")
    gaps += [compare(runs, theory, "alpha", y) for y in ("mse", "test_error")]
plotting.legend(axes[0], loc="lower left")
plotting.legend(axes[1], loc="lower left")
report.figure(
    "universality",
    fig,
    caption=f"""(a) The weight error of attention along $\\lambda = {decay_scale}\\sqrt\\alpha$ (solid), and of the LASSO at its best threshold (dotted), at $d$ =
    {large_d:,}. (b) Training against the solver at the same $d$, for $\\gamma = {gamma}$ and {seeds} seeds.""",
    alt="Three pairs of parallel falling lines, and three falling curves with points from training just above them.",
)
claim = "Attention and the LASSO have the same best exponent, up to a logarithm."
report.check(claim, np.abs(misses), **exponents | {"worst": None}, scope="paper")
claim = "The paper's theory also gets the constants right for a power-law target, whose scores are not Gaussian."
what = "median gap in mse and in test error, at each $d$"
report.agreement(claim, *gaps, what=what, at_most=0.03, worst=0.1, expect="fails", scope="limit")
report.glue(small_gap=np.median(gaps[0]["gap"]), mse_gap=np.median(gaps[-2]["gap"]), d=d)

# %% [markdown]
# The mse is {glue}`small_gap:.0%` above its line at the smallest $d$, in the median, and {glue}`mse_gap:.0%` at the largest.
#
# (emergence_scaling-strong)=
# ## Keeping the strong modes apart
#
# The likely cause of that gap is the first mode, which keeps its share of the target's norm at every $d$ ({ref}`model-stops`). The remedy
# is this book's, not the paper's. A score is a sum over modes, so apply the central limit theorem to the many small terms
# alone, and keep the top $K$ as they are. Let $u_k \in \mathbb R^T$ hold the tokens' components along mode $k$, let $F_k$
# list $u_k u_k^\top - \mathbb 1$, and let $a_k \sqrt d$ be the student's entry on that mode. In {ref}`erm_asymptotics-equations`,
#
# $$
# \begin{aligned}
# z_0 &= \sum_{k \le K} \frac{s_k}{\sqrt d}\, F_k + \zeta_0, \\
# z &= \sum_{k \le K} a_k\, F_k + \zeta ,
# \end{aligned}
# $$ (emergence_scaling-scores)
#
# where the rest $(\zeta_0, \zeta)$ is Gaussian as before, and gives $\hat m$, $\hat\Sigma$ and $\hat q$. On the entry $(k, k)$ we cannot integrate by
# parts, but we can average: the mean force is $2\alpha \sqrt d\; \mathbb E\, g \cdot F_k$. The Gaussian theory would have
# given $\hat m s_k - \hat\Sigma a_k \sqrt d$. So the central formula survives, with $s_k$ replaced by an *apparent* strength,
#
# $$
# \tilde s_k = \frac{\sqrt d}{\hat m} \big( 2\alpha\, \mathbb E\, g \cdot F_k + \hat\Sigma\, a_k \big).
# $$ (emergence_scaling-apparent)
#
# A product of two Gaussians is sometimes very large. Those samples say most about $s_1$, and there the softmax is
# saturated and pulls least, so the mode seems weaker than it is. `solve` uses these equations by default, and
# takes enough modes to leave the rest nearly Gaussian; `modes=K` sets their number. The code is in
# {py:func}`the mean force <hdattention.theory.exact.modes.ModeChannel.hats>` and {py:func}`the apparent strength <hdattention.theory.exact.modes.ModesPrior.extra>`.

# %% tags=["hide-input"]
points = np.union1d(np.sqrt(np.multiply(alphas[1:], alphas[:-1])), alphas)
fig, axes = plotting.panels(4)
errors, places = [], []
for scale, pair, letters in [(decay_scale, axes[:2], "ab"), (strong_scale, axes[2:], "cd")]:
    paper, apart = predicted_modes(scale, line, 0), predicted_modes(scale, points, modes_apart)
    for side, y, mode in [(0, "test_error", 1), (1, "eigenvalue", 1), (1, "eigenvalue", 2)]:
        ax, rows = pair[side], f"mode == {mode}"
        tag = "_mode 2, " * (mode - 1)
        draw(ax, paper.query(rows), "n", y, like="paper", label=f"{tag}paper's theory")
        draw(ax, apart.query(rows), "n", y, like="theory", label=f"{tag}{modes_apart} modes apart")
        plotting.runs(ax, trained_modes(scale).query(rows), "n", y, label=f"{tag}training")
        ax.set(title=rf"({letters[side]}) $\lambda = {scale}\sqrt{{\alpha}}$", xscale="log")
    errors.append(compare(trained(scale), apart.query("mode == 1"), "alpha"))
    places.append(outlier_gaps(scale, apart))
plotting.legend(fig)
report.figure(
    "strong_modes",
    fig,
    caption=f"""The test error (a, c) and the two largest eigenvalues (b, d) of the same runs, under the paper's theory
    and under the corrected one. $\\gamma = {gamma}$, $d = {d}$, {seeds} seeds.""",
    alt="Falling test errors and rising eigenvalues, each with two lines. The points follow the corrected line.",
)
claim = "With a power-law target's strongest modes kept apart, the theory predicts"
report.agreement(f"{claim} the test error.", *errors, at_most=0.03, worst=0.1)
bounds = {"what": "mean gap from theory", "reduce": "mean", "at_most": 0.05, "worst": 0.15}
report.agreement(f"{claim} the outliers above the bulk's radius.", *places, **bounds)

# %% [markdown]
# (emergence_scaling-constants)=
# The correction changes constants, not the exponents of the blur and the cut: with many samples each pulls with a force
# of a fixed law, Gaussian or not, and {eq}`emergence_scaling-scales` assumed no more. But each strong mode gets a scale of its own,
# and the corrected $E_w$ nears a floor: that is the final rise in (b) below. The floor may be only the error of the solver's integrals.

# %% tags=["hide-input"]
fig, axes = plotting.panels(2)
names, shifts = ["epsilon", "weight_error", "delta"], []
for g in gammas:
    path = cleared(hd.PowerLaw(g, large_d), decades(1 / large_d, 1e4, 1))
    ratios = solved(path, modes_apart)
    ratios[names] /= solved(path)[names]
    for ax, y, title in zip(axes, names, ["(a) the cut", "(b) the weight error"], strict=False):
        ax.set(title=title, ylabel="corrected / paper's", xscale="log")
        draw(ax, ratios, "n", y, by="gamma", levels=gammas)
    for y in ("delta", "epsilon"):
        shifts += [
            scaling.fit_regime(ratios, "thresholded", y, scaled_decay=True)["fitted"].iloc[0]
        ]
axes[1].set_yscale("log")
plotting.legend(fig)
caption = f"What keeping {modes_apart} modes apart changes, along $\\lambda = {decay_scale}\\sqrt\\alpha$ at $d$ = {large_d:,}."
alt = "Two ratios against samples. The first settles on constants. The second stays near one, and then rises."
report.figure("correction", fig, caption=caption, alt=alt)
claim = "Along $\\lambda \\propto \\sqrt\\alpha$, the correction leaves the exponents of the blur and the cut as they are."
report.check(claim, np.abs(shifts), **exponents)

# %% [markdown]
# ## Where it stops holding
#
# - **The correction** gives every sample the same response $\Sigma$. Near an exact fit it then overcorrects, with a caveat
#   ({ref}`an example <factorization_bias-apart>`).
# - **The exponents are the solver's.** At $d$ = {glue}`d` there is no room for decades inside a regime.
# - **They are exponents of $E_w$.** The excess test error follows it only where $\eta \to \eta^*$, so not in B and C.
# - **Near $\gamma = 1/2$** the end of the spectrum at $i = d$ matters, and the slopes bend.
#
# ## Exercises
#
# **1.** Derive the exponent $2/5$ of regime C.
#
# :::{admonition} Solution
# :class: dropdown
# Let the cut lie a small distance $u\delta$ inside the edge of the semicircle, whose density vanishes like a square root.
# Then, with the $J$ and $K$ of {ref}`erm_asymptotics-equations`, $J \sim \delta^2 u^{7/2}$ and $K \sim u^{5/2}$. An exact fit has $K = 2\bar\alpha$, so $u \sim \alpha^{2/5}$, and it must
# absorb the label noise, so $\delta^2 K \sim \Delta$. Together, $E_\text{over} = J \sim \Delta\, u \sim \alpha^{2/5}$.
# :::
#
# **2.** Fix the data, and start gradient descent from very small weights. Do the modes emerge in *time* too?
#
# :::{admonition} Solution
# :class: dropdown
# Yes, for another reason: near $W = 0$ each grows exponentially, at a rate proportional to its strength.
# {doc}`training_time` predicts the whole curve. The figure shows one run.
# :::

# %% tags=["hide-input"]
strengths = np.pad([0.9, 0.33, 0.12], (0, descent_d - 3)) * descent_d**0.5
problem = hd.Problem(hd.Eigenvalues(strengths), alpha=2, weight_decay=0.05, noise=0.05)
steps = {"learning_rate": 0.08, "max_steps": descent_steps, "record": 2, "store": store}
with warnings.catch_warnings():
    warnings.filterwarnings("ignore", ".* did not converge")  # we stop the clock
    path = hd.simulate(problem, optimizer="gd", init_scale=1e-10, **steps).history

fig, axes = plotting.panels(2)
axes[0].semilogy(path.step, path.test_error, label="test error")
axes[1].plot(path.step, path.eigenvalues[:, :3], label=["first", "second", "third"])
axes[0].set(title="(a) test error", xlabel="step", ylabel="test error")
axes[1].set(title="(b) the largest eigenvalues", xlabel="step", ylabel="eigenvalue")
plotting.legend(axes[1], loc="center right", bbox_to_anchor=(1, 0.62))
caption = f"Gradient descent on three modes. One seed, $d = {descent_d}$, $\\alpha = 2$."
alt = "The test error falls in three stairs, as three eigenvalues rise from zero in turn."
report.figure("training_time", fig, caption=caption, alt=alt)

# %% [markdown]
# (emergence_scaling-try)=
# ## Try it
#
# This counts the modes that stand clear of the bulk as the data grow. Make the power law steeper, with an exponent of 1.5 in place
# of 1. Does the first mode come sooner or later? And the fifth?

# %% tags=["run-in-page"]
import hdattention as hd
from hdattention import live

target = hd.PowerLaw(1.0, 48)
alphas, errors = [0.03, 0.1, 0.3, 1, 3, 10], []
for alpha in alphas:
    problem = hd.Problem(target, alpha, weight_decay=0.7 * alpha**0.5, noise=0.5)
    solution = hd.solve(problem, modes=0)
    outliers = hd.learned_spectrum(solution).outliers
    print(f"modes clear of the bulk at α = {alpha}: {len(outliers)}")
    errors.append(solution.weight_error)
live.curves(alphas, {"theory": errors}, y="weight error", title="the learning curve")
live.spectrum(solution, title=f"the spectrum at α = {alphas[-1]}")
