# %% [markdown]
# # Emergence and scaling laws
#
# For a target whose eigenvalues fall as a power law, the paper claims that training recovers the modes
# one at a time, and that these small steps add up to power-law learning curves. Training shows the
# first, closely once the strongest modes get a correction, and the solver confirms most of the exponents; those of an interpolating student are lost in
# crossovers even at a million dimensions.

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
from hdattention.report import Report, compare, summarize

if max(modes, modes_apart) > d:
    raise hd.InputError(f"modes and modes_apart must be at most d, which is {d}")

report = Report("emergence_scaling", lead="sequential_recovery", store=store)
target, index = hd.PowerLaw(gamma, d), np.arange(1, d + 1)
scales = [decay_scale, strong_scale]
line = np.union1d(np.geomspace(min(alphas) / 3, max(alphas), 12 * per_decade), alphas)
# Every target here has a dominant mode, so that caveat would dash every line.
draw_theory = functools.partial(plotting.theory, ignore="dominant_mode")
exponents = {
    "what": "gap between fitted and predicted exponent",
    "at_most": 0.05,
    "worst": 0.15,
    "fmt": ".3f",
}

paths = [  # regime, d, λ or λ/√α, whether it is λ/√α, range of α
    ("emerging", large_d, 0.0, False, (1 / large_d, 0.1)),
    ("overfitting", large_d, 0.0, False, (1 / large_d, 0.1)),
    ("classical", large_d, 0.01, False, (1, 1e5)),
    ("thresholded", large_d, 1e3, False, (1, 1e6)),
    ("shrunk", 10, 1e6, False, (1e6, 1e12)),
    ("thresholded", large_d, decay_scale, True, (1 / large_d, 1e4)),
]


def decades(low, high):
    return np.geomspace(low, high, round(per_decade * np.log10(high / low)) + 1)


def with_n(table):
    return table.assign(n=table["alpha"] * table["d"].astype(float) ** 2)


def cleared(target, alphas, scale=decay_scale):
    """Problems along the path λ = scale · √α."""
    return [hd.Problem(target, alpha, scale * alpha**0.5, noise) for alpha in alphas]


def trained(scale):
    return with_n(hd.sweep(cleared(target, alphas, scale), seeds=seeds, store=store))


def trained_modes(scale):
    """The top of each run's spectrum. An unused direction has no meaningful eigenvector."""
    return pd.concat(
        pd.DataFrame({"mode": index, "eigenvalue": r.eigenvalues, "n": r.n})
        .assign(overlap=r.overlaps * (r.eigenvalues > 0), converged=r.converged)
        .head(modes)
        for r in trained(scale).itertuples()
    )


@report.stored
def predicted_modes(scale, alphas, apart):
    """The top of the predicted spectrum, with the radius of the noise bulk and the test error."""
    for problem in cleared(target, alphas, scale):
        s = hd.solve(problem, modes=apart)
        row = {"n": problem.alpha * float(d) ** 2, "radius": 2 * s.eta * s.delta}
        row |= {name: s.row()[name] for name in ("test_error", "mse", "caveats", "caveat_kinds")}
        yield from hd.learned_spectrum(s).modes[:modes].assign(**row).to_dict("records")


def outlier_gaps(scale, predicted):
    """Training's gaps from `predicted`, for the outliers that the paper puts above the bulk's radius."""
    paper = predicted_modes(scale, line, 0)
    measured, keys = trained_modes(scale), ["mode", "n"]
    height, radius = (
        compare(measured.assign(radius=0), paper, keys, y)["theory"]
        for y in ("eigenvalue", "radius")
    )
    return compare(measured, predicted, keys, "eigenvalue")[height > radius]


def curves_along(size, decay, scaled, along, **options):
    """The solver's curve for each γ, at a fixed λ or, if `scaled`, a fixed λ/√α."""
    problems = [
        hd.Problem(law, alpha, decay * (alpha**0.5 if scaled else 1), noise)
        for law in (hd.PowerLaw(g, size) for g in gammas)
        for alpha in along
    ]
    return with_n(hd.learning_curve(problems, store=store, **options))


# %% [markdown]
# :::{warning}
# This chapter uses the theory **outside its strict limit**. State evolution is derived for a fixed law of
# eigenvalues at fixed $\alpha$. Here a few eigenvalues grow with $d$, the scores are not Gaussian, and
# $\alpha$ ranges over many decades. The paper states this extension as a conjecture. We check it against
# training where training can go, and {ref}`correct it <emergence_scaling-strong>` for the strongest modes. Everything at larger $d$ is the solver's word alone.
# :::
#
# (emergence_scaling-onsets)=
# ## Modes emerge one at a time
#
# The target now has eigenvalues $s_i \propto i^{-\gamma}$, scaled to $Q_0 = 1$, so that $s_1$ is of order
# $\sqrt d$. As in {doc}`spectrum_generalization`, mode $i$ is learned once it stands above both the
# blur and the cut: $s_i > \delta$ and $s_i + \delta^2/s_i > \varepsilon$. Both fall as samples arrive.
# The labels are noisy throughout this chapter. Unless the student fits them exactly, each sample then pulls with
# a force of order one, so $\hat m$ and $\hat q$ are proportional to $\alpha$, and
#
# $$
# \delta \sim \frac{1}{\sqrt\alpha}, \qquad \varepsilon \sim \frac{\lambda}{\alpha} .
# $$ (emergence_scaling-scales)
#
# Think of a tide going out, and the modes as rocks: the tallest appears first. Weight decay
# $\lambda \propto \sqrt\alpha$ keeps the cut near the edge of the noise bulk all the way, so that little but the
# rocks is seen. `onsets` finds the $n$ at which each appears.

# %%
target = hd.PowerLaw(gamma, d)
problem = hd.Problem(target, alpha=1, weight_decay=strong_scale, noise=noise)
print(scaling.onsets(problem, modes, scaled_decay=True, store=store).round())

# %% tags=["hide-input"]
shades = plotting.ramp(index[:modes])
fig, axes = plotting.panels(2 * len(scales))
misplaced, spacing = [], []
for scale, pair, letters in zip(scales, axes.reshape(-1, 2), ["ab", "cd"], strict=False):
    predicted, measured = predicted_modes(scale, line, 0), trained_modes(scale)
    onsets = scaling.onsets(*cleared(target, [1], scale), modes, scaled_decay=True, store=store)
    for ax, y, letter in zip(pair, ["eigenvalue", "overlap"], letters, strict=True):
        draw_theory(ax, predicted, "n", y, by="mode")
        plotting.runs(ax, measured, "n", y, by="mode")
        for mode, n in enumerate(onsets, 1):
            plotting.threshold(ax, n, f"_onset of mode {mode}", color=shades[mode])
        ax.set(title=rf"({letter}) $\lambda = {scale}\sqrt{{\alpha}}$", xscale="log")
    pair[1].set_ylabel("squared overlap")

    misplaced.append(outlier_gaps(scale, predicted)["gap"].abs().to_numpy())
    overlaps = summarize(measured, ["n", "mode"], "overlap").pivot(index="n", columns="mode")[
        "mean"
    ]
    overlaps = overlaps.cummax(skipna=False)
    halfway = [np.interp(0.5, overlaps[mode], np.log(overlaps.index)) for mode in overlaps]
    spacing += list(np.exp(np.diff(halfway)))
plotting.legend(fig)
report.figure(
    "sequential_recovery",
    fig,
    caption=f"""The {modes} largest eigenvalues (a, c) and their eigenvectors' overlaps with the target's
    (b, d), at two weight decays. Dotted lines are the predicted onsets. In (d) a predicted overlap jumps, because the
    direction is already partly known when the cut lets it through. Training rounds the jump, and starts earlier. Lines are the paper's theory. $\\gamma = {gamma}$, $d = {d}$,
    {seeds} seeds.""",
    alt="""Curves of eigenvalue against samples that leave zero one after another, and overlaps that rise to
    one in the same order, with points from training near them.""",
)
report.check(
    "Trained outliers well above the bulk lie within a tenth of where the paper's theory puts them.",
    misplaced,
    reduce="mean",
    what="mean gap at each weight decay, for outliers higher than the bulk's radius $2\\eta\\delta$",
    at_most=0.1,
    worst=0.2,
    fmt=".1%",
    expect="in part",
)
report.check(
    "The modes emerge in the predicted order, strongest first.",
    spacing,
    reduce="min",
    what="least ratio of the $n$ at which successive overlaps reach one half",
    at_least=1.01,
    fmt=".2f",
)

weak_gap, strong_gap = map(np.mean, misplaced)
report.glue(
    worst_gap=np.max(np.hstack(misplaced), initial=0), weak_gap=weak_gap, strong_gap=strong_gap
)

# %% [markdown]
# The order is right, and the onsets are right to within a small factor. The outliers miss their places by
# {glue}`weak_gap:.1%` on average at the weaker weight decay and by {glue}`strong_gap:.1%` at the stronger. Most
# of that is the first mode, which is always too low, at worst by {glue}`worst_gap:.0%` among those counted. {ref}`emergence_scaling-strong` finds out why, and mends it.
# {numref}`emergence_scaling-rising_modes` shows the tide itself.

# %% tags=["hide-input"]
stops = cleared(target, np.geomspace(line[0], line[-1], 6 * per_decade))
solved = [hd.solve(stop, store=store) for stop in stops]
fig, moving = live.emergence(solved, trained(decay_scale), alpha=0.06)
report.figure(
    "rising_modes",
    fig,
    live=moving,
    caption=f"""(a) The top of the blurred target's spectrum, with the first learned modes marked. All below
    the cut becomes zero. (b) The test error there, in the paper's theory. On the book's page a slider moves $n$.
    $\\lambda = {decay_scale}\\sqrt\\alpha$, $d = {d}$, {seeds} seeds.""",
    alt="A bulk of eigenvalues with islands beyond a cut, beside a learning curve with one point ringed.",
)

# %% [markdown]
# ## The spectrum grows a heavy tail
#
# As the modes come in, the learned spectrum copies the target's from the top down. Plotting each
# eigenvalue against its index, on logarithmic axes, makes a power law a straight line.

# %% tags=["hide-input"]
fig, ax = plotting.panels()
runs, counts = trained(decay_scale), []
shown = sorted(sorted(alphas)[::-2][:3])
for alpha in shown:
    (problem,) = cleared(target, [alpha])
    solution = hd.solve(problem, store=store)
    outliers = hd.learned_spectrum(solution).modes.query("learned")
    values = np.stack(runs["eigenvalues"][runs["alpha"] == alpha])
    count = (values > 0).all(axis=0).sum()
    points = pd.DataFrame(
        {"mode": np.tile(index[:count], seeds), "eigenvalue": values[:, :count].ravel()}
    )
    look = {"by": "n", "levels": [round(a * d**2) for a in shown]}
    for draw, table in [(plotting.runs, points), (draw_theory, outliers)]:
        if len(table):
            draw(ax, table.assign(n=round(alpha * d**2)), "mode", "eigenvalue", **look)
    corrected = hd.solve(problem, modes=modes_apart, store=store)
    counts.append((count, len(outliers), solution.rank * d, corrected.rank * d))
last = min(3 * max(np.max(counts), 1), d)
ax.plot(
    index[: round(last)],
    target.values[: round(last)],
    color=plotting.color("target"),
    label="target",
)
ax.set(xscale="log", yscale="log", xlabel="index $i$")
plotting.legend(ax, loc="upper right")
kept, separate, ranks, better = (
    ", ".join(f"{k:.0f}" for k in each) for each in np.transpose(counts)
)
report.figure(
    "heavy_tail",
    fig,
    caption=f"""More samples let more of the target's tail through. Each mode is scaled by $\\eta$ and lowered
    by the cut, which bends the end down. Lines are the predicted outliers, of which there are {separate} as $n$ grows.
    Points are the eigenvalues that all {seeds} seeds keep, of which there are more: {kept}.
    $\\lambda = {decay_scale}\\sqrt\\alpha$, $d = {d}$.""",
    alt="""Eigenvalue against index on logarithmic axes. The target is a straight line. Three learned
    spectra follow it and then drop, each further along than the last, and each a little later than its line.""",
)
report.glue(predicted_ranks=ranks, corrected_ranks=better)

# %% [markdown]
# Training keeps more directions than the paper's theory has outliers. A few are the tip of the noise bulk, which
# the cut just spares: with them the predicted ranks are {glue}`predicted_ranks`. Most of the rest are owed to the
# dominant mode, since the {ref}`theory corrected for it <emergence_scaling-strong>` predicts {glue}`corrected_ranks`.
#
# (emergence_scaling-steps)=
# ## From steps to a power law
#
# With the bulk cleared, a hidden mode costs $s_i^2/d$ and a learned one about $\varepsilon^2/d$, the
# amount by which the cut shrinks it. So, up to constant factors,
#
# $$
# E_w \approx \frac1d \sum_i \min(s_i^2, \varepsilon^2).
# $$ (emergence_scaling-sum)
#
# If the strengths are far apart, the error rests while the cut approaches the next one, and falls once
# it has passed. That staircase is *emergence*. If they are close, the steps merge. For a power law the
# number of learned modes is $k \sim (\sqrt d/\varepsilon)^{1/\gamma}$, both parts of the sum are of the
# same order, and
#
# $$
# E_w \sim k^{1 - 2\gamma} \sim \Big(\frac{\varepsilon}{\sqrt d}\Big)^{2 - 1/\gamma} .
# $$ (emergence_scaling-law)

# %% tags=["hide-input"]
size = min(large_d, 10**5)


def from_strengths(strengths):
    values = np.pad(strengths, (0, size - len(strengths)))
    return hd.Eigenvalues(values / np.sqrt(np.mean(values**2)))


stairs = {
    "3 modes": from_strengths([1, 0.1, 0.01]),
    "3 groups of modes": from_strengths(np.repeat([1, 0.1, 0.01], [1, 15, 225])),
    "power law": hd.PowerLaw(gamma, size),
}
path = np.geomspace(30, 3e7, 14 * per_decade) / size
problems = [problem for law in stairs.values() for problem in cleared(law, path, scale=6)]
steps = with_n(hd.learning_curve(problems, store=store))
steps["target"] = np.repeat([*stairs], len(path))
by_target = np.log(steps[["excess_error", "n"]]).groupby(steps["target"], sort=False)
steps["slope"] = np.concatenate([np.gradient(t["excess_error"], t["n"]) for _, t in by_target])

fig, axes = plotting.panels(2, height=3.9)
draw_theory(axes[0], steps, "n", "excess_error", by="target")
draw_theory(axes[1], steps, "n", "slope", by="target")
axes[0].set(title="(a) test error above its floor", xscale="log", yscale="log")
axes[1].set(title="(b) its slope on these axes", xscale="log")
plotting.legend(fig)
report.figure(
    "staircase",
    fig,
    caption=f"""Well-separated groups give a staircase, single modes only kinks, and a power law,
    after its first few modes, a steady slope. The
    separated targets have the strengths 1, 1/10 and 1/100, once each or in groups of 1, 15 and 225.
    Theory at $d$ = {size:,}, with $\\lambda = 6\\sqrt\\alpha$.""",
    alt="""Three falling curves on logarithmic axes, one with steps and two nearly straight. Their slopes swing
    up and down for the separated targets, and settle on a constant for the power law.""",
)
# The first few modes of any target are well separated, so start after them.
late = steps[steps["n"] > 1000 * size].groupby("target")["slope"]
rebounds = {name: slope - slope.cummin(skipna=False) for name, slope in late}
for name, claim, bound in [
    (
        "3 groups of modes",
        "Well-separated groups of modes give a staircase in the test error.",
        {"at_least": 0.25},
    ),
    (
        "3 modes",
        "Well-separated single modes give a staircase in the test error.",
        {"at_least": 0.25, "expect": "fails"},
    ),
    ("power law", "The many modes of a power law blur the steps.", {"at_most": 0.05}),
]:
    what = "largest rise of the slope after a fall, for $n > 1000\\,d$"
    report.check(claim, rebounds[name], reduce="max", what=what, fmt=".2f", **bound)

# %% [markdown]
# Three single modes, however far apart, give kinks and not stairs. By the time the next mode emerges, the one
# already learned still carries an error as large as the newcomer's, by {eq}`emergence_scaling-sum`, and the
# mismatch in scale adds more. A plateau needs a whole group of modes waiting under the cut. So in this model
# emergence is sharp in the *spectrum*, and much gentler in the *loss*.
#
# (emergence_scaling-phases)=
# ## The phases
#
# Put {eq}`emergence_scaling-scales` into {eq}`emergence_scaling-law`, and ask which of $\delta$,
# $\varepsilon$, $s_1 \sim \sqrt d$ and $s_d \sim d^{1/2 - \gamma}$ is the larger. Each answer is a regime.
# (B and C need a separate argument, below.) The same phases and exponents govern two-layer networks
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
# In E the cut sets the number of modes, and in F all $d$ are learned, each $\varepsilon$ too low. In D
# the bulk survives and $E_w \sim \delta^2$. In B and C the student fits its labels exactly with the tip
# of the bulk, so $\varepsilon \approx 2\delta$, and the error is the *sum* of the two entries
# (exercise 2 derives the $2/5$).

# %% tags=["hide-input"]
map_target = hd.PowerLaw(gamma, 1000)
with warnings.catch_warnings():
    warnings.filterwarnings("ignore", ".* points failed")  # a cell with no solution is drawn grey
    plane = hd.learning_curve(
        hd.Problem(map_target, 1, 1, noise),
        weight_decay=np.geomspace(1e-3, 1e5, map_size),
        alpha=np.geomspace(1e-4, 1e10, 2 * map_size - 5),
        store=store,
    )
plane = with_n(plane)
logs = np.log(plane.pivot(index="weight_decay", columns="n", values="weight_error"))
plane["slope"] = np.gradient(logs, np.log(logs.columns), axis=1).ravel()
unsolved = plane["error"].notna().sum()

fig, ax = plotting.panels(height=5.0)
label = r"slope of $\log E_w$ against $\log n$"
plotting.heatmap(ax, plane, "n", "weight_decay", "slope", label=label, vmin=-2, vmax=0.5)
D, n = map_target.d, np.geomspace(1e1, 1e17, 200)
rate = 1 - 1 / (2 * gamma)
turn = D ** ((rate + 0.8) / (rate + 0.4))
edges = {
    "first mode": (n[n >= D], n[n >= D] / D**1.5),
    "bulk cleared": (n[n >= D], np.sqrt(n[n >= D]) / D),
    "last mode": ((late := n[n >= D ** (1 + 2 * gamma)]), late / D ** (gamma + 1.5)),
} | {f"n = {at:.3g}": ([at, at], [1e-9, at**0.5 / D]) for at in (D, turn, D**2)}
for name, edge in edges.items():
    ax.plot(*edge, color="white", linewidth=1.3, label="_" + name)
places = {
    "A": (1e4, 1e2),
    "B": (6e3, 2e-3),
    "C": (1.5e5, 2e-3),
    "D": (3e7, 0.02),
    "E": (1e9, 1e3),
    "F": (1e14, 3e4),
}
for letter, place in places.items():
    box = {"boxstyle": "circle,pad=0.15", "facecolor": "white", "linewidth": 0}
    ax.annotate(letter, place, ha="center", va="center", fontsize=10.5, bbox=box)
report.figure(
    "phase_diagram",
    fig,
    caption=f"""The solver's local slope at fixed $\\lambda$, under the predicted boundaries (white). These
    are drawn with every constant factor set to 1, so they can be off by up to a decade.
    {f"At {unsolved} points the solver failed, and the cells around them are grey." if unsolved else ""}
    $\\gamma = {gamma}$, $d = {D}$.""",
    alt="""A heat map over samples and weight decay, divided by straight white lines into six lettered
    regions. The slope is zero at the upper left and between minus one and minus two at the right.""",
)


# %% tags=["hide-input"]
@report.stored
def predicted_spectrum(samples, decay):
    """The eigenvalue at each index, read from the distribution function."""
    law = hd.learned_spectrum(hd.solve(hd.Problem(map_target, samples / D**2, decay, noise)))
    return {
        "height": np.interp(np.arange(D) + 0.5, D * (1 - law.cdf(y))[::-1], y[::-1], right=np.nan)
    }


fig, axes = plotting.panels(6, height=2.3, sharex=True, sharey=True)
y = np.geomspace(map_target.values[-1] / 10, 2 * map_target.values[0], 300)
for ax, (letter, (samples, decay)) in zip(axes, places.items(), strict=True):
    heights = predicted_spectrum(samples, decay)["height"]
    ax.plot(np.arange(D) + 1, map_target.values, color=plotting.color("target"), label="target")
    ax.plot(
        np.arange(D) + 1, heights, ".", color=plotting.color("tied"), label="learned", gid="theory"
    )
    if heights.isna().all():
        ax.annotate(
            "all are zero", (0.1, 0.15), xycoords="axes fraction", color=plotting.color("tied")
        )
    ax.set(title=f"{letter}. {scaling.regime(samples, D, decay, gamma).name}")
    ax.set(xscale="log", yscale="log", xlabel="index $i$", ylabel="eigenvalue", ylim=y[[0, -1]])
    ax.label_outer()
plotting.legend(axes[0])
report.figure(
    "phase_spectra",
    fig,
    caption="""The predicted spectrum at each lettered point of the phase diagram. Nothing survives in A.
    In B a shelf of noise follows the first few modes, and just reaches the target. In C it has grown into
    a hump far above the target's tail, and in D it has sunk back. In E the tail is cut off cleanly, and in F every
    mode is there.""",
    alt="""Six small plots of eigenvalue against index, each with the straight line of the target and the
    learned eigenvalues around it.""",
)

# %% [markdown]
# ## The exponents
#
# To measure an exponent we need decades of $n$ inside one regime, and so a very large $d$. The solver's
# cost hardly grows with it. Regime F is the exception: it needs $\alpha \gg d^{2\gamma - 1}$, so we take a
# small $d$ there. We add the path $\lambda \propto \sqrt\alpha$, along which regime E gives
# $(d/n)^{1 - 1/(2\gamma)}$, the best rate of all.
#
# One rule chooses every window: **fit all the points that are at least one decade of $n$ from each
# boundary of their regime.**

# %% tags=["hide-input"]
curves, fits = [], []
for name, size, decay, scaled, ends in paths:
    along = decades(*ends)
    if decay == 0:  # the window of regime B is narrow, and needs more points
        along = np.unique(np.float32([*along, *np.geomspace(10 / size, 100 / size, 9)])).tolist()
    for g, curve in curves_along(size, decay, scaled, along).groupby("gamma"):
        where = [
            scaling.regime(r.n, size, r.weight_decay, g, scaled_decay=scaled)
            for r in curve.itertuples()
        ]
        curve["fitted"] = [w.name == name and w.margin >= 1 - 1e-6 for w in where]
        law = next(w for w in where if w.name == name)
        window = curve[curve["fitted"]]
        fit = scaling.fit_slope(window["n"], window["weight_error"])
        fixed = r"$\lambda/\sqrt\alpha$" if scaled else r"$\lambda$"
        span = np.log10(window["n"].max() / window["n"].min())
        expected = law.scaled_exponent if scaled else law.exponent
        fits.append((name, fixed, g, span, expected, fit.exponent, fit.drift))
        curves.append(curve.assign(path=name + "*" * scaled, expected=expected))
curves = pd.concat(curves)
fits = pd.DataFrame(
    fits, columns=["regime", "fixed", "gamma", "decades", "predicted", "fitted", "drift"]
)

titles = {
    "emerging": r"(a) B, emerging, $\lambda \to 0$",
    "overfitting": r"(b) C, overfitting, $\lambda \to 0$",
    "classical": r"(c) D, classical, $\lambda$ fixed",
    "thresholded": r"(d) E, thresholded, $\lambda$ fixed",
    "shrunk": r"(e) F, shrunk, $\lambda$ fixed",
    "thresholded*": r"(f) E, $\lambda \propto \sqrt{\alpha}$",
}
fig, axes = plotting.panels(6, height=2.9)
for ax, (name, title) in zip(axes, titles.items(), strict=True):
    part = curves[curves["path"] == name]
    draw_theory(ax, part, "n", "weight_error", by="gamma", linewidth=4.5, alpha=0.55)
    for g, window in part[part["fitted"]].groupby("gamma"):
        guide = window["n"] ** window["expected"]
        guide *= np.exp(np.log(window["weight_error"] / guide).mean())
        ax.plot(
            window["n"],
            guide,
            color=plotting.color("theory"),
            linewidth=1.1,
            label=rf"_predicted slope, $\gamma$ = {g:g}",
        )
    ax.set(title=title, xscale="log", yscale="log")
axes[-1].plot([], [], color=plotting.color("theory"), linewidth=1.1, label="predicted slope")
plotting.legend(fig)
report.figure(
    "scaling_laws",
    fig,
    caption=f"""The solver's learning curves. Each thin line has the predicted slope and spans the fit's
    window; only its height is fitted. $d$ = {large_d:,}, except $d = 10$ in (e).""",
    alt="""Six panels of three curves on logarithmic axes. In the last four the curves are straight and lie
    on the predicted slopes. In the first two they bend through a minimum and then rise.""",
)
report.table(
    fits.rename(columns={"gamma": r"$\gamma$", "fixed": "held fixed"}),
    """Exponents of $E_w$ against $n$. *Decades* is the width of the window. *Drift* is the fit's
    uncertainty: half the difference between the slopes of the window's two halves.""",
    formats={"decades": ".1f", "predicted": ".3f", "fitted": ".3f", "drift": ".3f"},
    markup=True,
)
miss = (fits["fitted"] - fits["predicted"]).abs()
interpolating = fits["regime"].isin(["emerging", "overfitting"])
report.check(
    "The predicted exponents hold at strong weight decay, and along $\\lambda \\propto \\sqrt\\alpha$.",
    miss[fits["regime"].isin(["thresholded", "shrunk"])],
    **exponents,
)
report.check(
    "With plentiful data and weak weight decay the error falls like $d^2/n$.",
    miss[fits["regime"] == "classical"],
    expect="in part",
    **exponents,
)
report.check(
    "The predicted exponents can be read off the learning curve of an interpolating student.",
    miss[interpolating],
    expect="fails",
    **exponents,
)

classical = curves[
    (curves["path"] == "classical") & curves["fitted"] & (curves["gamma"] == min(gammas))
]
passing = classical["weight_error"] / classical["delta"] ** 2
report.glue(early_share=passing.iloc[0], late_share=passing.iloc[-1], least_gamma=min(gammas))

# %% [markdown]
# Regime D misses for $\gamma$ = {glue}`least_gamma:g`, because its constant changes inside the window. While
# most modes are hidden, the ReLU removes the negative half of the noise and $E_w = \delta^2/2$. Once
# $\alpha \gg d^{2\gamma - 1}$ all the modes have emerged, nothing is negative, and $E_w = \delta^2$. Across the
# window $E_w/\delta^2$ goes from {glue}`early_share:.2f` to {glue}`late_share:.2f`. The table of regimes has
# no boundary there, since the exponent is the same on both sides.
#
# Regimes B and C miss, and panels (a) and (b) show why: there is no straight stretch to fit. The two
# regimes share the decades between $n = d$ and $n = d^2$ with two crossovers. At the left only a few modes
# have emerged, and a few modes do not yet make a power law. In the middle a falling and a rising term are
# added. At the right the interpolation peak stands at $\alpha \approx 1/8$, not at 1, and so lies inside
# the window of C.
#
# If that is the whole explanation, the two terms should have their exponents when taken apart.
# `decompose` can do that. We fit them two decades from either end, to stay clear of both.


# %% tags=["hide-input"]
@report.stored
def terms(g, along):
    ridgeless = hd.Problem(hd.PowerLaw(g, large_d), 1, 0, noise)
    return [hd.decompose(hd.solve(ridgeless.replace(alpha=a))).row() for a in along]


rows = []
for g in gammas:
    along = np.geomspace(100 / large_d, 0.01, 5)
    parts = terms(g, along)
    falling, rising = parts["underfitting"] + parts["approximation"], parts["overfitting"]
    slopes = [scaling.fit_slope(along, term).exponent for term in (falling, rising)]
    rows.append((g, -(1 - 1 / (2 * g)), slopes[0], 0.4, slopes[1]))
apart = pd.DataFrame(
    rows, columns=[r"$\gamma$", "B, predicted", "B, fitted", "C, predicted", "C, fitted"]
)
report.table(
    apart, "Exponents of the modes' error (B) and of the bulk's (C), separately.", formats=".3f"
)
report.check(
    "Taken apart, the two terms of an interpolating student's error have the predicted exponents.",
    np.abs(apart.iloc[:, [2, 4]].to_numpy() - apart.iloc[:, [1, 3]].to_numpy()),
    expect="in part",
    **exponents,
)

# %% [markdown]
# With this narrower window, that removes most of C's gap and about half of B's. The rest of C's is
# probably the slow approach of an expansion in powers of
# $\alpha^{2/5}$, which is not yet small at the end of the window.
#
# ## The same rate as the LASSO
#
# Nothing in {eq}`emergence_scaling-sum` is special to attention. Take a *vector* with the entries
# $s_i/\sqrt d$, observe each with Gaussian noise of variance $1/N$, and soft-threshold the result. That is
# the LASSO, and its error obeys the same sum. An eigenvector has $d$ entries to learn where a coefficient
# has one, so $N$ corresponds to $n/d$. The one difference is that Gaussian noise has no sharp edge, as a
# semicircle does. The LASSO's threshold must be higher by about $\sqrt{\log(d/k)}$, with
# $k = N^{1/(2\gamma)}$ the number of coefficients learned. This link was first drawn for two-layer networks
# {cite:p}`defilippis_scaling_laws`.
#
# Beside this we put the test that matters most for the whole chapter: whether training, at the $d$ that it
# can reach, lies on the solver's curve for that $d$.


# %% tags=["hide-input"]
@report.stored
def lasso(g, samples):
    law = hd.PowerLaw(g, large_d)
    return {"error": [scaling.lasso_error(law, N) for N in samples]}


best = curves_along(large_d, decay_scale, True, decades(1 / large_d, 1e4))
best = best[best["n"] <= large_d**2].assign(N=best["n"] / large_d)
for g, part in best.groupby("gamma"):
    best.loc[part.index, "lasso"] = lasso(g, part["N"].tolist())["error"].to_numpy()
best["effective"] = best["N"] / np.log(large_d / best["N"] ** (0.5 / best["gamma"]))

sizes = [d // 4, d // 2, d]
reach = [p for size in sizes for p in cleared(hd.PowerLaw(gamma, size), alphas)]
reach_runs = with_n(hd.sweep(reach, seeds=seeds, store=store))
reach = [p for size in sizes for p in cleared(hd.PowerLaw(gamma, size), line)]
reach_theory = with_n(hd.learning_curve(reach, store=store))

fig, axes = plotting.panels(2, height=4.0)
axes[0].set(title="(a) attention and LASSO", xlabel="$N = n/d$", ylabel="error")
draw_theory(axes[0], best, "N", "weight_error", by="gamma")
for g, part in best.groupby("gamma"):
    axes[0].plot(
        part["N"],
        part["lasso"],
        ":",
        color=plotting.ramp(gammas)[g],
        label=rf"_LASSO, $\gamma$ = {g:g}",
    )
axes[0].plot([], [], ":", color="0.4", label="LASSO")
axes[1].set(title="(b) training", ylabel="mse")
draw_theory(axes[1], reach_theory, "n", "mse", by="d")
plotting.runs(axes[1], reach_runs, "n", "mse", by="d")
for ax in axes:
    ax.set(xscale="log", yscale="log")
    plotting.legend(ax, loc="lower left")
report.figure(
    "universality",
    fig,
    caption=f"""(a) The weight error of attention (solid) runs nearly parallel to the error of the LASSO at its best
    threshold (dotted), at $d$ = {large_d:,}. (b) Training against the solver at the same $d$, for
    $\\gamma = {gamma}$ and {seeds} seeds.""",
    alt="""Three pairs of parallel falling lines, and three falling curves with points from training on or
    just above them.""",
)
rows = []
# A decade past N = 2 log d, where the LASSO finds its first coefficient.
start = 20 * np.log(large_d)
for g, part in best[best["N"] >= start].groupby("gamma"):
    pairs = [("N", "weight_error"), ("N", "lasso"), ("effective", "lasso")]
    rows.append([g, *(scaling.fit_slope(part[x], part[y]).exponent for x, y in pairs)])
rates = pd.DataFrame(
    rows, columns=[r"$\gamma$", "attention", "LASSO", r"LASSO, against $N/\log(d/k)$"]
)
report.table(
    rates,
    "Exponents against $N$, from a decade after the LASSO starts to learn up to $N = d$.",
    formats=".3f",
)
report.check(
    "Attention and the LASSO have the same best exponent, up to a logarithm.",
    (rates.iloc[:, 3] - rates["attention"]).abs(),
    reduce="max",
    what="largest gap between their exponents",
    at_most=0.05,
    fmt=".3f",
)
gaps = {y: compare(reach_runs, reach_theory, ["d", "alpha"], y) for y in ("mse", "test_error")}
medians = [table["gap"].abs().groupby(table["d"]).median(skipna=False) for table in gaps.values()]
report.check(
    "For a power-law target, training lies on the paper's curve for its own $d$.",
    np.ravel(medians),
    what="median gap in mse and in test error, at each $d$",
    at_most=0.03,
    worst=0.1,
    fmt=".1%",
    expect="fails",
)
report.glue(mse_gap=medians[0].iloc[-1], d=d)

# %% [markdown]
# The points follow the curves, but {glue}`mse_gap:.0%` above them, and a larger $d$ does not help.
#
# (emergence_scaling-strong)=
# ## Keeping the strong modes apart
#
# The suspect is the first mode. It carries most of the target's norm at every $d$, so the scores are not
# Gaussian ({doc}`model`), and it is the one furthest from its line in
# {numref}`emergence_scaling-sequential_recovery`. To test that, we repeat every eigenvalue several times.
# This keeps the power law and divides the scores' excess kurtosis by the number of copies.

# %% tags=["hide-input"]
copies, middle = [1, 2, 4, 8], sorted(alphas)[-3:][0]
spectra = [np.repeat(hd.PowerLaw(gamma, d // k).values, k) for k in copies]
repeated = [cleared(hd.Eigenvalues(values), [middle])[0] for values in spectra]
measured = hd.sweep(repeated, seeds=seeds, store=store)["mse"].to_numpy().reshape(-1, seeds)
gaps = pd.DataFrame(measured / hd.learning_curve(repeated, store=store)[["mse"]].to_numpy() - 1)
closing = {
    "copies": copies,
    "excess kurtosis": [6 * np.sum(s**4) / np.sum(s**2) ** 2 for s in spectra],
    "gap in mse": gaps.mean(axis=1, skipna=False),
    "standard error": gaps.sem(axis=1, skipna=False),
}
report.table(
    pd.DataFrame(closing),
    f"The gap closes as the scores become Gaussian. $\\alpha = {middle}$, $d = {d}$, {seeds} seeds.",
    formats={"excess kurtosis": ".2f", "gap in mse": ".1%", "standard error": ".1%"},
)

# %% [markdown]
# So the gap is the price of a Gaussian theory, and we need not pay it. What follows is this book's, not
# the paper's.
#
# **One sample.** A score is a sum over the target's modes ({ref}`model-sensing`). The central limit theorem is
# good for the many small terms, so apply it to those alone, and keep the top $K$ as they are. Let
# $u_k \in \mathbb R^T$ hold the tokens' components along mode $k$. They are standard Gaussians, and the mode adds
# to the scores a multiple of $F_k$, the vector that lists $u_k u_k^\top - \mathbb 1$. Let $a_k \sqrt d$ be the
# student's diagonal entry on that mode. In the notation of {ref}`erm_asymptotics-equations`,
#
# $$
# \begin{aligned}
# z_0 &= \sum_{k \le K} \frac{s_k}{\sqrt d}\, F_k + \zeta_0, \\
# z &= \sum_{k \le K} a_k\, F_k + \zeta .
# \end{aligned}
# $$ (emergence_scaling-scores)
#
# The rest $(\zeta_0, \zeta)$ is Gaussian as before, with the $Q$, $m$ and $q$ of what is left of the two
# matrices. The proximal problem for the force $g$ is unchanged, and $\hat m$, $\hat\Sigma$ and $\hat q$ come from
# integrating by parts in $\zeta_0$ and $\zeta$.
#
# **All the samples.** On the entry $(k, k)$ we cannot integrate by parts, since $F_k$ is not Gaussian. But we can
# average directly: the mean force there is $2\alpha \sqrt d\; \mathbb E\, g \cdot F_k$. The Gaussian theory would
# have given $\hat m s_k - \hat\Sigma a_k \sqrt d$. The two agree if $s_k$ is replaced by an *apparent* strength,
#
# $$
# \tilde s_k = \frac{\sqrt d}{\hat m} \big( 2\alpha\, \mathbb E\, g \cdot F_k + \hat\Sigma\, a_k \big).
# $$ (emergence_scaling-apparent)
#
# **The matrix.** So the central formula survives whole. Training returns a blurred, cut and scaled copy of a
# target whose top modes have the strengths $\tilde s_k$. Reading $a_k$ from that matrix closes the loop, with $K$ more
# unknowns.
#
# Why is the first mode too low? A product of two Gaussians is usually small and sometimes very large. It is the large values
# that say most about $s_1$, and they are just those at which the softmax is saturated and pulls least. So the mode seems
# weaker than it is. `modes=` asks for these equations:

# %%
problem = hd.Problem(target, middle, decay_scale * middle**0.5, noise)
for K in (0, modes_apart):
    solution = hd.solve(problem, modes=K, store=store)
    first = hd.learned_spectrum(solution).outliers[:1].round(2)
    print(f"K = {K}: test error {solution.test_error:.3f}, first outlier {first}")

# %% tags=["hide-input"]
names = {0: "paper's theory", modes_apart: f"top {modes_apart} modes apart"}
points = np.union1d(np.sqrt(np.multiply(alphas[1:], alphas[:-1])), alphas)
errors, places = {K: [] for K in names}, {K: [] for K in names}
fig, axes = plotting.panels(4)
for scale, pair, letters in zip(scales, axes.reshape(-1, 2), ["ab", "cd"], strict=True):
    runs, measured = trained(scale), trained_modes(scale).query("mode <= 2")
    for K, name in names.items():
        predicted = predicted_modes(scale, points if K else line, K)
        curve, like = predicted.query("mode == 1"), "theory" if K else "paper"
        draw_theory(pair[0], curve, "n", "test_error", like=like, label=name)
        for mode, part in predicted.query("mode <= 2").groupby("mode"):
            draw_theory(pair[1], part, "n", "eigenvalue", like=like, label=f"_{name}, mode {mode}")
        errors[K].append(compare(runs, curve, "n")["gap"].abs())
        places[K].append(outlier_gaps(scale, predicted)["gap"].abs())
    plotting.runs(pair[0], runs, "n", "test_error", label="training")
    for mode, part in measured.groupby("mode"):
        plotting.runs(pair[1], part, "n", "eigenvalue", label=f"_training, mode {mode}")
    for ax, letter in zip(pair, letters, strict=True):
        ax.set(title=rf"({letter}) $\lambda = {scale}\sqrt{{\alpha}}$", xscale="log")
plotting.legend(fig)
report.figure(
    "strong_modes",
    fig,
    caption=f"""The test error (a, c) and the two largest eigenvalues (b, d) of the same runs, under the paper's
    theory and under the corrected one. $\\gamma = {gamma}$, $d = {d}$, {seeds} seeds.""",
    alt="""Falling test errors and rising eigenvalues against samples, each with two lines. The points lie on the
    corrected line. The paper's line is below them in the error, and above them for the first eigenvalue.""",
)
for K, theory, expected in [
    (0, "The paper's theory", ["in part", "in part"]),
    (modes_apart, "With its strongest modes kept apart, the theory", ["holds", "holds"]),
]:
    report.check(
        f"{theory} predicts the test error for a power-law target.",
        errors[K],
        reduce="median",
        what="median gap at each weight decay",
        at_most=0.03,
        worst=0.1,
        fmt=".1%",
        expect=expected[0],
    )
    report.check(
        f"{theory} puts the outliers of a power-law target within 5%.",
        places[K],
        reduce="mean",
        what="mean gap at each weight decay, for the same outliers as in the first check",
        at_most=0.05,
        worst=0.15,
        fmt=".1%",
        expect=expected[1],
    )

# %% [markdown]
# The correction is an approximation too. It gives every sample the same response $\Sigma$, though a sample that lies
# along a strong mode is more easily fitted than the others. That matters when the student is close to fitting all
# its labels, and there it *overcorrects*: it predicts too large an error, and `solve` attaches a caveat.
# Here is a target with five equal modes and little noise, at a small weight decay.

# %% tags=["hide-input"]
side = max(d // 2, 10)
flat = hd.Problem(
    hd.Eigenvalues(np.pad(np.full(5, (side / 5) ** 0.5), (0, side - 5))), 1, 0.02, 0.05
)
points = np.array([4, 6, 10, 15, 30]) / side
runs = hd.sweep(flat, seeds=2 * seeds, alpha=points, store=store)
both = hd.learning_curve(flat, modes=[0, 5], alpha=points, store=store)
paper, corrected = (compare(runs, part, "alpha") for _, part in both.groupby("modes"))
columns = {
    "$n/d$": (points * side).round().astype(int),
    "paper's": paper["gap"],
    "modes apart": corrected["gap"],
    "standard error": corrected["sem"] / corrected["theory"],
    "caveat": corrected["caveat_kinds"].str.contains("overcorrection"),
}
report.table(
    pd.DataFrame(columns),
    f"""Training's test error over each prediction, less one: a negative gap is an overcorrection.
    $\\lambda = {flat.weight_decay}$, $\\Delta = {flat.noise}$, $d = {side}$, {2 * seeds} seeds.""",
    formats={"paper's": "+.1%", "modes apart": "+.1%", "standard error": ".1%"},
)

# %% [markdown]
# {doc}`factorization_bias` tries the correction on {ref}`its own low-rank target <factorization_bias-apart>`.
#
# (emergence_scaling-constants)=
# ## Does the correction change an exponent?
#
# The first mode dominates at every $d$, so the correction does not fade as $d$ grows. We solve both theories
# at each decade of the paths with $\lambda > 0$ above, and fit their *ratio* in the same windows. Where only a
# constant has changed, the ratio has no slope.

# %% tags=["hide-input"]
quantities = {"delta": r"$\delta$", "epsilon": r"$\varepsilon$", "weight_error": "$E_w$"}
rows = []
for name, size, decay, scaled, (low, high) in (path for path in paths if path[2] > 0):
    along = np.geomspace(low, high, round(np.log10(high / low)) + 1)
    paper, corrected = (curves_along(size, decay, scaled, along, modes=K) for K in (0, modes_apart))
    ratios = paper.assign(**corrected[[*quantities]] / paper[[*quantities]])
    where = [
        scaling.regime(r.n, size, r.weight_decay, r.gamma, scaled_decay=scaled)
        for r in paper.itertuples()
    ]
    for g, window in ratios[[w.name == name and w.margin >= 1 - 1e-6 for w in where]].groupby(
        "gamma"
    ):
        row = {
            "regime": name,
            "held fixed": r"$\lambda/\sqrt\alpha$" if scaled else r"$\lambda$",
            r"$\gamma$": g,
        }
        rows.append(
            row
            | {
                symbol: scaling.fit_slope(window["n"], window[y]).exponent
                for y, symbol in quantities.items()
            }
        )
shifts = pd.DataFrame(rows)
plenty = hd.solve(hd.Problem(target, 1e8, 1, noise), modes=modes_apart, store=store)
gains = hd.learned_spectrum(plenty).modes.eval("eigenvalue / strength")

fig, axes = plotting.panels(2)
for ax, y, title in zip(
    axes,
    ["epsilon", "weight_error"],
    [r"(a) the cut $\varepsilon$", "(b) the weight error $E_w$"],
    strict=True,
):
    ax.set(title=title, ylabel="corrected / paper's", xscale="log")
    draw_theory(
        ax,
        ratios.assign(caveats=corrected["caveats"], caveat_kinds=corrected["caveat_kinds"]),
        "n",
        y,
        by="gamma",
    )
    plotting.threshold(ax, 1, "_no change", horizontal=True)
axes[1].set_yscale("log")
plotting.legend(fig)
report.figure(
    "correction",
    fig,
    caption=f"""What keeping {modes_apart} modes apart changes, along $\\lambda = {decay_scale}\\sqrt\\alpha$ at
    $d$ = {large_d:,}. Once a few modes have emerged, the cut (a) differs by a constant factor. So does the weight error (b), until it
    nears the floor of the corrected solver.""",
    alt="""Two ratios against samples, for three exponents. The first settles on constants near one. The second stays
    near one for several decades and then rises, soonest for the steepest target.""",
)
report.table(
    shifts,
    "The corrected theory's exponent against $n$, less the paper's.",
    formats=dict.fromkeys(quantities.values(), "+.3f"),
    markup=True,
)
change = exponents | {"what": "change in the exponent"}
report.check(
    "Keeping the strong modes apart leaves the exponents of the blur and of the cut as they are.",
    shifts[[r"$\delta$", r"$\varepsilon$"]].abs(),
    **change,
)
report.check(
    "With the strong modes kept apart, the exponents of the weight error can still be read off the solver's curves.",
    shifts["$E_w$"].abs(),
    expect="fails",
    **change,
)
report.glue(
    gain_spread=(gains[:modes_apart] / plenty.eta - 1).abs().max(),
    nodes_error=plenty.quadrature_error,
    floor=f"{plenty.weight_error:.0e}",
)

# %% [markdown]
# The blur and the cut keep their exponents, as they must. With many samples each pulls with a force whose law no
# longer changes, Gaussian or not, and that is all that {eq}`emergence_scaling-scales` assumed. So the onsets, the
# number of modes learned and every term of {eq}`emergence_scaling-sum` change *only in their constants*.
#
# The weight error gains one new term. With unlimited data the corrected equations scale each strong mode by a
# factor of its own, up to {glue}`gain_spread:.1%` from $\eta$, and $E_w$ counts that as error. So it stops at a floor of
# {glue}`floor`, which bends every curve that comes near it. Regime F lies mostly below it. We do not trust the floor's
# height: those differences are of the order of the quadrature error, {glue}`nodes_error:.1%`, and the true floor may be
# far lower.
#
# ## A staircase in time
#
# The paper's theory describes the end of training and says nothing about the way there. So this section is an
# *observation*, not a prediction. We fix the data, start plain gradient descent from very small weights,
# and record it.

# %% tags=["hide-input"]
strengths = np.sqrt(descent_d) * np.array([0.9, 0.33, 0.12])
spiked = hd.Eigenvalues(np.pad(strengths, (0, descent_d - 3)))
with warnings.catch_warnings():
    warnings.filterwarnings("ignore", ".* did not converge")  # we stop the clock, converged or not
    descents = hd.sweep(
        hd.Problem(spiked, alpha=2, weight_decay=0.05, noise=0.05),
        seeds=seeds,
        optimizer="gd",
        init_scale=1e-10,
        learning_rate=0.08,
        max_steps=descent_steps,
        record=2,
        store=store,
    )
descents = descents.filter(like="history_").rename(
    columns=lambda name: name.removeprefix("history_")
)
descents = list(descents.itertuples())

fig, axes = plotting.panels(2)
for i, history in enumerate(descents):
    look = {"linewidth": 1.2, "alpha": 0.8}
    axes[0].plot(
        history.step[1:],
        history.test_error[1:],
        color=plotting.color("tied"),
        label=f"_seed {i}",
        **look,
    )
    for mode in (1, 2, 3):
        name = f"_mode {mode}, seed {i}" if i else f"mode = {mode}"
        shade = plotting.ramp([1, 2, 3])[mode]
        axes[1].plot(
            history.step[1:], history.eigenvalues[1:, mode - 1], color=shade, label=name, **look
        )
for mode, s in enumerate(strengths, 1):
    plotting.threshold(axes[1], s, f"_target's mode {mode}", horizontal=True)
axes[0].set(title="(a) test error", xlabel="step", ylabel="test error", yscale="log")
axes[1].set(title="(b) eigenvalues", xlabel="step", ylabel="eigenvalue")
plotting.legend(fig)
report.figure(
    "training_time",
    fig,
    caption=f"""Gradient descent from a small start picks up three modes in order (b), each rising to near
    the target's value (dotted), with plateaus in the test error between (a). A line for each of {seeds}
    seeds; $d = {descent_d}$, $\\alpha = 2$.""",
    alt="""Test error against training step falls in three stairs. Three eigenvalues rise from zero one
    after another at the same steps.""",
)
arrivals = np.array(
    [
        [h.step[np.argmax(h.eigenvalues[:, i] > strengths[i] / 2)] for i in range(3)]
        for h in descents
    ]
)
report.check(
    "Gradient descent from a small start picks up the modes in order, well apart in time.",
    arrivals[:, 1:] / np.maximum(arrivals[:, :-1], 1),
    reduce="min",
    what="least ratio of the steps at which successive modes reach half their size",
    at_least=1.5,
    fmt=".1f",
)

# %% [markdown]
# The mechanism differs from that in $n$. Near $W = 0$ each mode grows exponentially, at a rate
# proportional to its strength, and so needs a time of order $\log(1/\text{start})/s_i$ to show.
# {doc}`training_time` predicts the whole curve, for training on fresh samples.
#
# ## Where it stops holding
#
# - **The scores are not Gaussian**, at any $d$, so the paper's constants are off. The correction that mends them
#   does not reach $\lambda \to 0$, so regimes B and C have the paper's equations only.
# - **The exponents are the solver's.** At $d$ = {glue}`d` there is no room for decades inside a regime, so
#   training cannot test them directly.
# - **They are exponents of $E_w$.** The excess test error follows $E_w$ only where $\eta \to \eta^*$. An
#   interpolating student has $\eta = \beta_0/\beta$, and its mismatch never goes away.
# - **Near $\gamma = 1/2$** the sum over hidden modes converges slowly, the end of the spectrum at $i = d$
#   matters, and the slopes bend.
#
# ## Exercises
#
# **1.** Along $\lambda \propto \sqrt\alpha$, how does the onset of mode $i$ grow with $i$?
#
# :::{admonition} Solution
# :class: dropdown
# Setting $s_i \sim \sqrt d\, i^{-\gamma}$ equal to $\varepsilon \sim d/\sqrt n$ gives
# $n_i \sim d\, i^{2\gamma}$. The folded cell fits that exponent to the first onsets. It is only near the limit,
# because the constant in $\varepsilon$ still changes while the error is large.
# :::

# %% tags=["hide-cell"]
problem = hd.Problem(target, alpha=1, weight_decay=strong_scale, noise=noise)
onsets = scaling.onsets(problem, modes, scaled_decay=True, store=store)
fit = scaling.fit_slope(range(1, modes + 1), onsets)
print(f"fitted {fit.exponent:.2f}, limit {2 * gamma}")

# %% [markdown]
# **2.** Derive the exponent $2/5$ of regime C.
#
# :::{admonition} Solution
# :class: dropdown
# Let the cut lie a small distance $u\delta$ inside the edge of the semicircle, whose density vanishes like
# a square root. Then $J \sim \delta^2 u^{7/2}$, and its derivative is $K \sim u^{5/2}$. An exact fit has
# $K = 2\bar\alpha$, so $u \sim \alpha^{2/5}$, and it must absorb the label noise, so
# $\delta^2 K \sim \Delta$. Together, $E_\text{over} = J \sim \Delta\, u \sim \alpha^{2/5}$.
# :::
