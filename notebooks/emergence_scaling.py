# %% [markdown]
# # Emergence and scaling laws
#
# The test error of a large model often falls as a smooth power of the amount of data, and yet particular abilities seem to
# appear all at once. How can both be true? The paper's fourth finding is that one attention head does both. It learns the
# target's directions one at a time, strongest first: more data lowers the noise, and each direction appears when it rises
# above it. If the strengths follow a power law, these small gains add up to a power-law learning curve.
#
# Here is the law. Let the target's $i$-th largest eigenvalue be proportional to $i^{-\gamma}$, with $\gamma > 1/2$. Train on $n$ noisy
# samples in dimension $d$, with a weight decay that grows like $\sqrt n$ and is just enough to remove the noise from the spectrum. Then, from when $n$ is well above $d$ until
# all the directions have been learned,
#
# $$
# \text{excess error} \;\propto\; \Big(\frac nd\Big)^{-\left(1 - \frac1{2\gamma}\right)} .
# $$ (emergence_scaling-law)
#
# The *excess error* is the test error above the floor that the label noise sets. For $\gamma = 1$, four times the data halves it. We can
# see the order of the directions in training. The exponent needs larger heads than we can train, so we compute it from the equations.

# %% tags=["parameters"]
gamma = 1.0
noise = 0.5
decay_scale = 0.7  # λ/√α, about enough to remove the bulk of noise
d = 200  # the largest head trained; the others have a half and a quarter of it
seeds = 4
alphas = [0.007, 0.015, 0.03, 0.06, 0.12, 0.22, 0.4, 0.7]  # at that d
modes = 5  # how many are followed
gammas = [1.0, 1.25, 1.5]
large_d = 1000000  # for the equations alone
per_decade = 4  # points on a theory line
map_size = 17
store = "results"

# %% tags=["hide-input"]
import functools
import warnings

import numpy as np
import pandas as pd

import hdattention as hd
from hdattention import live, plotting, scaling
from hdattention.report import Report, compare

sizes = [d // 4, d // 2, d]
if modes > min(sizes):
    raise hd.InputError(f"modes must be at most a quarter of d, which is {min(sizes)}")

report = Report("emergence_scaling", store=store)
warnings.simplefilter("ignore", hd.CaveatWarning)  # the figures dash a line that has a caveat
draw = functools.partial(plotting.theory, ignore="dominant_mode")  # it would dash every line
line = np.union1d(np.geomspace(min(alphas) / 3, max(alphas), 12 * per_decade), alphas)
exponents = {"what": "gap in the exponent", "at_most": 0.05, "worst": 0.15, "fmt": ".3f"}


def decades(low, high):
    return np.geomspace(low, high, round(per_decade * np.log10(high / low)) + 1)


def in_step(target, alphas, scale=decay_scale):
    """A problem for each α, with λ = scale · √α, which keeps the cut in step with the blur."""
    return [hd.Problem(target, alpha, scale * alpha**0.5, noise) for alpha in alphas]


def at_size(size, alphas):
    """The problems in dimension `size` that have the n/d which `alphas` have at d."""
    return in_step(hd.PowerLaw(gamma, size), [alpha * (d / size) for alpha in alphas])


def with_samples(table):
    return table.eval("n = alpha * d * d").eval("n_over_d = alpha * d")


def solved(problems):
    """The solutions of the paper's equations, as a table."""
    return with_samples(hd.learning_curve(problems, modes=0, store=store))


def trained(size):
    return with_samples(hd.sweep(at_size(size, alphas), None, seeds, store=store))


def scope_of(*curves):
    """A statement about the equations alone judges the paper if their solutions are stable."""
    return "limit" if any((curve["replicon"] >= 1).any() for curve in curves) else "paper"


report.glue(d=d, large_d=large_d, smallest=min(sizes), decay_scale=decay_scale)

# %% [markdown]
# (emergence_scaling-onsets)=
# ## Modes emerge one at a time
#
# Recall that a *mode* is an eigenvector of the target, and that its *strength* $s_i$ is its eigenvalue. We scale the strengths to a mean
# square of 1, so that $s_i \sim \sqrt d\; i^{-\gamma}$. In this chapter $\sim$ means "equal up to a constant factor".
#
# By {doc}`spectrum_generalization`, a mode is learned once it is stronger than the blur $\delta$, and its outlier is above the cut $\varepsilon$. So we
# need to know how these two fall as the data $\alpha = n/d^2$ grow. Each sample pulls on the matrix. The parts of the pulls that point at the
# target add up in proportion to $\alpha$, their random parts only in proportion to $\sqrt\alpha$, and the push of a given weight decay $\lambda$ does not grow at all. The
# blur is the second of these over the first, and the cut is the third over the first:
#
# $$
# \delta \sim \frac{1}{\sqrt\alpha}, \qquad \varepsilon \sim \frac{\lambda}{\alpha} .
# $$ (emergence_scaling-scales)
#
# A weight decay $\lambda \sim \sqrt\alpha$ therefore keeps the cut in step with the blur. We take $\lambda$ = {glue}`decay_scale:g` $\sqrt\alpha$, which puts the cut near
# the edge of the noise, and somewhat inside it while the samples are few. Think of the noise as a tide going out, and of the modes as rocks: the tallest appears first. Mode $i$ *emerges* when
# $\sqrt d\; i^{-\gamma}$ passes $d/\sqrt n$, which is at
#
# $$
# n \sim d\; i^{2\gamma} .
# $$ (emergence_scaling-onset)
#
# The first mode needs only about $d$ samples, since a direction has $d$ entries. We call the $n$ at which a mode emerges its *onset*, and
# {py:func}`~hdattention.scaling.onsets` finds it from the full equations.

# %%
target = hd.PowerLaw(gamma, d)
problem = hd.Problem(target, alpha=1, weight_decay=decay_scale, noise=noise)
onsets = scaling.onsets(problem, modes, scaled_decay=True)  # with λ in proportion to √α
for i, onset in enumerate(onsets, start=1):
    print(f"mode {i} emerges at n = {onset:,.0f}")


# %% tags=["hide-input"]
@report.stored
def predicted_modes(size, alphas):
    for each in at_size(size, alphas):
        solution = hd.solve(each, modes=0)
        row = {name: solution.row()[name] for name in ("caveats", "caveat_kinds")}
        row |= {"alpha": each.alpha, "n": each.alpha * size**2}
        yield from hd.learned_spectrum(solution).modes[:modes].assign(**row).to_dict("records")


def trained_modes(size):
    """A row for each of the first modes of each run."""
    rows = []
    for run in trained(size).itertuples():
        for i in range(modes):
            # An eigenvalue of zero has no meaningful eigenvector.
            overlap = run.overlaps[i] if run.eigenvalues[i] > 0 else 0
            row = {"alpha": run.alpha, "n": run.n, "converged": run.converged, "mode": i + 1}
            rows.append(row | {"eigenvalue": run.eigenvalues[i], "overlap": overlap})
    return pd.DataFrame(rows)


fig, axes = plotting.panels(2)
for ax, y in zip(axes, ["eigenvalue", "overlap"], strict=True):
    draw(ax, predicted_modes(d, line), "n", y, by="mode")
    plotting.runs(ax, trained_modes(d), "n", y, by="mode")
    ax.set_xscale("log")
axes[0].set(title="(a) how large it grows", ylabel="trained eigenvalue")
axes[1].set(title="(b) how well it is aligned", ylabel="squared overlap")
plotting.legend(fig)
report.figure(
    "sequential_recovery",
    fig,
    caption=f"""A head learns the target's {modes} strongest directions, its modes, one after another. (a) The largest eigenvalues of the
    trained matrix. (b) The alignment of their eigenvectors with the target's, from 0 for none to 1 for perfect. Points are training, and lines the paper's theory,
    which has the order right but is early. Before its mode emerges, a line in (a) is drawn at zero, while the trained eigenvalue is the tip of the noise.
    $\\gamma = {gamma:g}$, $d = {d}$, {seeds} seeds.""",
    alt="Eigenvalues that rise one after another as samples arrive, and overlaps that rise in the same order. The points from training lag behind the lines of overlap, and lie well below the first line of eigenvalues.",
)

spacings, overlap_gaps = [], []
for size in sizes:
    measured = trained_modes(size)
    rising = measured.pivot_table("overlap", "n", "mode").cummax()
    halfway = [np.interp(0.5, rising[mode], np.log(rising.index)) for mode in rising]
    spacings.append(np.exp(np.diff(halfway)))
    gaps = compare(measured, predicted_modes(size, alphas), ["mode", "alpha"], "overlap")
    overlap_gaps.append(np.mean(gaps.eval("abs(mean - theory)").to_numpy()))
report.check(
    "In training the modes emerge in the predicted order, strongest first.",
    spacings,
    reduce="min",
    what=f"least ratio of the $n$ at which successive overlaps reach one half, at each of $d$ = {sizes}",
    at_least=1.01,
    fmt=".2f",
    scope="limit",
)
report.check(
    "The top eigenvectors have roughly the predicted overlaps with the target's.",
    overlap_gaps,
    what=f"mean gap in squared overlap, at each of $d$ = {sizes}",
    at_most=0.05,
    worst=0.15,
    fmt=".3f",
    expect="in part",
    scope="limit",
)
report.check(
    "The gap in the overlaps shrinks as $d$ grows.",
    np.divide(overlap_gaps[1:], overlap_gaps[:-1]),
    what="ratio of the mean gaps at each doubling of $d$",
    at_most=1,
    fmt=".2f",
    scope="limit",
)
report.glue(small_overlap_gap=overlap_gaps[0], large_overlap_gap=overlap_gaps[-1])

# %% [markdown]
# In {numref}`emergence_scaling-sequential_recovery` the trained modes do come in that order, and so they do in heads of a half and a quarter of that
# dimension. Their directions are learned later than predicted, but the mean gap in squared overlap shrinks as the head grows, from
# {glue}`small_overlap_gap:.2f` at $d$ = {glue}`smallest` to {glue}`large_overlap_gap:.2f` at $d$ = {glue}`d`. The first eigenvalue also lies below its line, and we
# return to that at the end.
#
# {numref}`emergence_scaling-rising_modes` shows the tide itself. As it falls, the trained spectrum copies the target's from the top down. So it
# grows a heavy tail of large eigenvalues, as the weights of trained networks do {cite:p}`martin_heavy_tails`.

# %% tags=["hide-input"]
stops = at_size(d, np.geomspace(line[0], line[-1], 6 * per_decade))
solutions = [hd.solve(stop, modes=0, store=store) for stop in stops]
fig, slider = live.emergence(solutions, trained(d), alpha=0.06)
report.figure(
    "rising_modes",
    fig,
    live=slider,
    caption=f"""(a) The top of the blurred target's spectrum. Everything left of the cut becomes zero, and the learned modes stand to its right.
    (b) The learning curve, with a ring at that $n$. On the book's page a slider moves $n$. $\\gamma = {gamma:g}$, $d = {d}$, {seeds} seeds.""",
    alt="A bulk of eigenvalues with islands beyond a cut, beside a learning curve with one point ringed.",
)

# %% [markdown]
# (emergence_scaling-steps)=
# ## From single modes to a power law
#
# Now add up what the modes cost. We use the *weight error* $E_w = \|\hat S/\eta - S_0\|_F^2/d$, the squared distance from the target once the
# scale $\eta$ is undone. When it is small, the excess error is proportional to it ({ref}`spectrum_generalization-errors`). A hidden mode is
# missing, and costs $s_i^2/d$. A learned mode has been lowered by the cut, and costs about $\varepsilon^2/d$. With the bulk of noise removed, that is all:
#
# $$
# E_w \sim \frac1d \sum_i \min(s_i^2, \varepsilon^2).
# $$ (emergence_scaling-sum)
#
# Let $i^*$ be the number of modes learned, so that $s_{i^*} \sim \varepsilon$. The hidden modes cost the tail of the sum of $i^{-2\gamma}$, which
# is about $(i^*)^{1 - 2\gamma}$. Each of the $i^*$ learned modes costs about $(i^*)^{-2\gamma}$, so together they cost as much again. Hence
#
# $$
# E_w \sim (i^*)^{1 - 2\gamma} \sim \Big(\frac{\varepsilon}{\sqrt d}\Big)^{2 - 1/\gamma} .
# $$ (emergence_scaling-cut)
#
# With the cut in step with the blur, $\varepsilon \sim d/\sqrt n$, and this is the law {eq}`emergence_scaling-law`. The rough sum already has the exponent:


# %%
def rough_error(n, target):
    epsilon = target.d / np.sqrt(n)
    return np.mean(np.minimum(target.values**2, epsilon**2))


huge = hd.PowerLaw(gamma, large_d)
fall = rough_error(10_000 * large_d, huge) / rough_error(1_000 * large_d, huge)
print(f"exponent of the sum: {np.log10(fall):.3f}")
print(f"exponent of the law: {-(1 - 1 / (2 * gamma)):.3f}")

# %% [markdown]
# That argument dropped every constant. The six equations of {doc}`erm_asymptotics` drop none, and we can solve them at $d$ = {glue}`large_d:,`, where
# there is room for many *decades*, or factors of ten, in $n$.

# %% tags=["hide-input"]
fig, axes = plotting.panels(2, height=4.0)
axes[0].set(title=f"(a) the equations, $d$ = {large_d:,}", ylabel="excess test error")
axes[1].set(title=rf"(b) training, $\gamma$ = {gamma:g}", ylabel="squared distance from the target")
for ax in axes:
    ax.set(xlabel="samples per dimension, $n/d$", xscale="log", yscale="log")

windows, misses = [], []
for each_gamma in gammas:
    curve = solved(in_step(hd.PowerLaw(each_gamma, large_d), decades(1 / large_d, 1e4)))
    thick = {"linewidth": 4.5, "alpha": 0.55}
    draw(axes[0], curve, "n_over_d", "excess_error", by="gamma", levels=gammas, **thick)
    for y in ("weight_error", "excess_error"):
        window = scaling.fit_regime(curve, "thresholded", y, scaled_decay=True)
        misses.append(abs(window["fitted"] - window["predicted"]).max())
    slope = window["n"] ** window["predicted"]
    height = np.exp(np.log(window["excess_error"] / slope).mean())
    windows.append(window.assign(excess_error=height * slope))
for guide in windows:
    thin = {"color": plotting.color("theory"), "linewidth": 1.1, "label": "the law"}
    draw(axes[0], guide, "n_over_d", "excess_error", by="gamma", **thin)

mse_gaps, error_gaps = [], []
for size in sizes:
    theory, runs = solved(at_size(size, line)), trained(size)
    draw(axes[1], theory, "n_over_d", "mse", by="d", levels=sizes)
    plotting.runs(axes[1], runs, "n_over_d", "mse", by="d")
    mse_gaps.append(compare(runs, theory, "alpha", "mse"))
    error_gaps.append(compare(runs, theory, "alpha", "test_error"))
axes[1].yaxis.set_major_formatter("{x:g}")
axes[1].yaxis.set_minor_formatter("{x:g}")
for ax in axes:
    plotting.legend(ax, loc="lower left")
report.figure(
    "scaling_laws",
    fig,
    caption=f"""(a) With no training involved, the theory's error falls as a power of the data, and faster if the target's eigenvalues
    fall faster, as $i^{{-\\gamma}}$. Each thin line has the slope $-(1 - 1/(2\\gamma))$, and only its height is fitted. (b) Heads that we can train (points) reach only the
    start of such a curve (lines). At three sizes their mse is nearly the same function of $n/d$, and lies above the prediction. {seeds} seeds.""",
    alt="Three straight falling lines on logarithmic axes, and three short falling curves that coincide, with points from training above them.",
)

report.check(
    "In the equations, with no training, the weight error and the excess test error follow the scaling law along $\\lambda \\propto \\sqrt\\alpha$.",
    misses,
    scope=scope_of(*windows),
    **exponents,
)
report.check(
    "For a power-law target, whose scores are not Gaussian, training stays above the paper's prediction as $d$ grows.",
    [table["gap"] for table in mse_gaps + error_gaps],
    reduce="median",
    what=f"median gap in mse and in test error, at each of $d$ = {sizes}",
    at_least=0.03,
    fmt=".1%",
    scope="limit",
)
report.verdict(
    f"""Trained heads learn the target's directions strongest first, and in the paper's equations, solved for heads too large to train,
    the error falls as a power of the data whose exponent is the predicted one to within {np.max(misses):.3f},
    though only roughly if the weight decay is weak."""
)
report.glue(law_miss=np.max(misses), law_decades=min(each["decades"].min() for each in windows))
report.glue(small_gap=mse_gaps[0]["gap"].median(), large_gap=mse_gaps[-1]["gap"].median())

# %% [markdown]
# We fit the slopes in {numref}`emergence_scaling-scaling_laws` from $n = 10\,d$ on, over {glue}`law_decades:.0f` decades. For the excess error and for the
# weight error alike, they are within {glue}`law_miss:.3f` of the law's. Training cannot test an exponent, because a head of $d$ = {glue}`d` is still on the bend
# at the start of the curve. It does confirm that what counts is $n/d$: heads of three sizes fall on nearly one curve.
#
# Nothing in {eq}`emergence_scaling-sum` is special to attention. Observe each entry $s_i/\sqrt d$ of a *vector* in Gaussian noise of variance $d/n$, and
# shrink the observations towards zero by a threshold. That is the LASSO, and its error obeys the same sum {cite:p}`defilippis_scaling_laws`. The one difference is that
# Gaussian noise has no sharp edge, as the semicircle has, so the LASSO needs a higher threshold and loses a logarithmic factor.

# %% tags=["hide-input"]
lasso_misses, compared = [], []
for each_gamma in gammas:
    strengths = hd.PowerLaw(each_gamma, large_d)
    curve = solved(in_step(strengths, decades(1 / large_d, 1e4)))
    # From a decade after the LASSO finds its first coefficient.
    late = curve.query("20 * log(d) <= n_over_d <= d")
    lasso_errors = [scaling.lasso_error(strengths, each) for each in late["n_over_d"]]
    logarithm = np.log(large_d / late["n_over_d"] ** (0.5 / each_gamma))  # of d over i*
    lasso = scaling.fit_slope(late["n_over_d"] / logarithm, lasso_errors)
    attention = scaling.fit_slope(late["n_over_d"], late["weight_error"])
    lasso_misses.append(abs(lasso.exponent - attention.exponent))
    compared.append(late)
report.check(
    "In the equations, with no training, attention has the LASSO's exponent, up to a logarithm.",
    lasso_misses,
    what="gap in the exponent",
    at_most=0.05,
    fmt=".3f",
    scope=scope_of(*compared),
)
report.glue(lasso_miss=np.max(lasso_misses))

# %% [markdown]
# With that factor allowed for, the two exponents agree to {glue}`lasso_miss:.3f`.
#
# ## Why the learning curve has no steps
#
# If modes appear suddenly, one might expect a staircase: the error rests while the cut approaches the next mode, and drops once it has passed.
# But look again at {eq}`emergence_scaling-sum`. The error of the modes already learned keeps falling with $\varepsilon$, and when a new mode
# emerges, each of them still costs as much as the new one does. So a single mode never holds up the curve. It takes a *group* of
# equally strong modes, which outnumbers all those learned before it, to make a step.

# %% tags=["hide-input"]
stairs_d = min(large_d, 10**5)
stairs_targets = {}
for name, counts in {"3 single modes": [1, 1, 1], "3 groups of modes": [1, 15, 225]}.items():
    values = np.repeat([1, 0.1, 0.01, 0], [*counts, stairs_d - sum(counts)])
    stairs_targets[name] = hd.Eigenvalues(values / np.sqrt(np.mean(values**2)))
stairs_targets["power law"] = hd.PowerLaw(gamma, stairs_d)

stairs = []
for name, strengths in stairs_targets.items():
    along = np.geomspace(30, 3e7, 14 * per_decade) / stairs_d
    curve = solved(in_step(strengths, along, scale=6))
    slope = np.gradient(np.log(curve["excess_error"]), np.log(curve["n"]))
    stairs.append(curve.assign(target=name, slope=slope))

fig, axes = plotting.panels(2, height=3.9)
axes[0].set(title="(a) the learning curve", ylabel="excess test error", yscale="log")
axes[1].set(title="(b) its slope on those axes", ylabel="slope")
for ax, y in zip(axes, ["excess_error", "slope"], strict=True):
    ax.set(xlabel="samples per dimension, $n/d$", xscale="log")
    draw(ax, pd.concat(stairs), "n_over_d", y, by="target")
plotting.legend(fig)
report.figure(
    "staircase",
    fig,
    caption=f"""Groups of modes give steps, on which the slope returns almost to zero. Single modes give only kinks, and a power law settles
    on one slope. The strengths are in the ratio 1 to 1/10 to 1/100, once each or in groups of 1, 15 and 225. From the equations at
    $d$ = {stairs_d:,}, with a strong weight decay, $\\lambda = 6\\sqrt\\alpha$, so that the cut alone decides.""",
    alt="Three falling curves, one with steps. Their slopes swing for groups of modes, and settle for the power law.",
)


def flattening(curve):
    """The most by which the slope climbs back towards zero after a fall."""
    return np.max((curve["slope"] - curve["slope"].cummin()).to_numpy())


single, groups = flattening(stairs[0]), flattening(stairs[1])
power_law = flattening(stairs[2].query("n_over_d > 1000"))  # after its first few modes
steps = {"fmt": ".2f", "scope": scope_of(*stairs)}
report.check(
    "In the equations, well-separated groups of modes give a staircase in the test error.",
    groups,
    what="largest rise of the slope",
    at_least=0.25,
    **steps,
)
report.check(
    "In the equations, the staircase of well-separated single modes is smoothed out.",
    single,
    what="largest rise of the slope",
    at_most=0.25,
    **steps,
)
report.check(
    "In the equations, the steps of a power law merge into a steady slope.",
    power_law,
    what="largest rise of the slope, for $n > 1000\\,d$",
    at_most=0.05,
    **steps,
)
report.glue(groups=groups, single=single)

# %% [markdown]
# In {numref}`emergence_scaling-staircase`, the slope for groups climbs back by {glue}`groups:.2f` on a step. For single modes, even ten times apart in
# strength, it climbs back by only {glue}`single:.2f`. So emergence is sharp in the spectrum, and smoothed out in the test error. That answers the question that we began with.
#
# (emergence_scaling-phases)=
# ## Other weight decays, other exponents
#
# So far the weight decay grew with the data. If it is held fixed, the exponent depends on where the cut lies: above or inside the noise, and above or below
# the weakest mode. The paper finds the same regimes as in two-layer networks {cite:p}`defilippis_scaling_laws`. We give each a name.
#
# **Nothing is learned** if even the first mode is under the blur or the cut. Otherwise there are two cases.
#
# With a *strong* weight decay, $\lambda \gg \sqrt\alpha$, the cut is far above the noise and alone decides the error.
#
# - **Thresholded.** The cut lies among the modes, so {eq}`emergence_scaling-cut` applies, with $\varepsilon \sim \lambda/\alpha$.
# - **Shrunk.** The cut is below all $d$ modes. Each is too low by $\varepsilon$, so $E_w \sim \varepsilon^2$.
#
# With a *weak* weight decay, $\lambda \ll \sqrt\alpha$, some of the noise survives. While $n \ll d^2$ the head can fit every label exactly. It then keeps just
# enough noise to do so, which holds the cut slightly inside the edge of the bulk, whatever $\lambda$ is. Its weight error is the sum of two terms,
# the modes' error and the fitted noise.
#
# - **Emerging.** At first the modes' error is the larger term. The cut is in step with the blur, so $E_w$ follows our law again.
# - **Overfitting.** Later the fitted noise is the larger. It *grows* with the data (exercise 2), up to the interpolation peak, where
#   the head can only just fit its labels ({ref}`erm_asymptotics-peak`).
# - **Classical.** Beyond the peak the noise averages out, as in least squares with $d^2$ unknowns, and $E_w \sim \delta^2$.
#
# | regime | where | $E_w \sim$ |
# |---|---|---|
# | nothing learned | $n \ll d$, or $n \ll \lambda d^{3/2}$ | $1$ |
# | thresholded | strong $\lambda$, $n \ll \lambda d^{\gamma + 3/2}$ | $(\lambda d^{3/2}/n)^{2 - 1/\gamma}$ |
# | shrunk | strong $\lambda$, $n \gg \lambda d^{\gamma + 3/2}$ | $(\lambda d^2/n)^2$ |
# | emerging | weak $\lambda$, $d \ll n \ll d^2$, early | $(d/n)^{1 - 1/(2\gamma)}$ |
# | overfitting | weak $\lambda$, $d \ll n \ll d^2$, late | $(n/d^2)^{2/5}$ |
# | classical | weak $\lambda$, $n \gg d^2$ | $d^2/n$ |

# %% tags=["hide-input"]
map_d = 1000
mapped = hd.Problem(hd.PowerLaw(gamma, map_d), alpha=1, weight_decay=1, noise=noise)
grid = {
    "weight_decay": np.geomspace(1e-3, 1e5, map_size),
    "alpha": np.geomspace(1e-4, 1e10, 2 * map_size - 5),
}
with warnings.catch_warnings():
    warnings.filterwarnings("ignore", ".* points failed")  # a cell with no solution is drawn grey
    plane = with_samples(hd.learning_curve(mapped, modes=0, store=store, **grid))
logs = np.log(plane.pivot(index="weight_decay", columns="n", values="weight_error"))
plane["slope"] = np.gradient(logs, np.log(logs.columns), axis=1).ravel()


def turning_point(size, gamma):
    """The α at which the fitted noise, α^(2/5), overtakes the modes' error, (α d)^(−rate)."""
    rate = 1 - 1 / (2 * gamma)
    return size ** (-rate / (rate + 2 / 5))


fig, ax = plotting.panels(figsize=(6.4, 5.4))
label = r"slope of $\log E_w$ against $\log n$"
plotting.heatmap(ax, plane, "n", "weight_decay", "slope", label=label, vmin=-2, vmax=0.5)
n = np.geomspace(map_d, 1e17, 200)
n_late = n[n >= map_d ** (1 + 2 * gamma)]
ax.plot(n, n / map_d**1.5, "w", label="_the cut meets the first mode")
ax.plot(n_late, n_late / map_d ** (gamma + 1.5), "w", label="_the cut meets the last mode")
ax.plot(n, n**0.5 / map_d, "w", label="_the cut meets the noise")
borders = np.array([1 / map_d, turning_point(map_d, gamma), 1])  # in α
ax.vlines(borders * map_d**2, 1e-9, borders**0.5, "w", label="_borders at weak weight decay")
labels = [  # a name, its n and λ, and its angle
    ("nothing\nlearned", 1e4, 1e3, 0),
    ("thresholded", 2e9, 1.5e3, 55),
    ("shrunk", 7e13, 3e4, 35),
    ("emerging", 5e3, 5e-3, 90),
    ("overfitting", 1.5e5, 8e-3, 90),
    ("classical", 1e12, 0.3, 0),
]
box = {"boxstyle": "round,pad=0.2", "facecolor": "white", "linewidth": 0}
centred = {"ha": "center", "va": "center", "fontsize": "small", "color": "black", "bbox": box}
for name, at_n, at_decay, angle in labels:
    ax.text(at_n, at_decay, name, rotation=angle, **centred)
report.figure(
    "phase_diagram",
    fig,
    caption=f"""The slope of the weight error, on logarithmic axes, at each $n$ and fixed $\\lambda$, from the equations. The white lines are the predicted borders
    between regimes, with every constant factor set to 1, so the colours change near them and not on them. The error rises in only a part of the region
    called overfitting, at the weakest decays and before the peak. $\\gamma = {gamma:g}$, $d = {map_d}$.""",
    alt="A heat map over samples and weight decay, divided by straight white lines into six named regions.",
)

# %% [markdown]
# {numref}`emergence_scaling-phase_diagram` maps the regimes. An exponent holds only far from their borders, so we measure each by one rule: take the stretch of $n$ that the
# regime's own conditions allow, and fit its middle third on a logarithmic axis. The shrunk and the classical regimes settle on their power laws only once
# all $d$ modes are learned. That takes so many samples that we use a small $d$ for them.

# %% tags=["hide-input"]
small_d = 10
weak = 0.01  # the λ of the classical regime
most_alpha = 1e12  # the solver's limit, which ends a regime that has no end
peak_alpha = 1 / 8  # where a noisy head with T = 2 can no longer fit every label


def middle_third(low, high):
    return np.geomspace(low ** (2 / 3) * high ** (1 / 3), low ** (1 / 3) * high ** (2 / 3), 5)


def stretches(gamma):
    """Each regime's d and λ, and the α at which it begins and ends."""
    turn = turning_point(large_d, gamma)
    strong, stronger = 1e3, 1e5  # values of λ
    last_mode = strong * large_d ** (gamma - 0.5)
    return {
        "thresholded": (large_d, strong, strong / large_d**0.5, min(last_mode, strong**2)),
        "shrunk": (small_d, stronger, stronger * small_d ** (gamma - 0.5), stronger**2),
        "emerging": (large_d, 0, 1 / large_d, turn),
        "overfitting": (large_d, 0, turn, peak_alpha),
        "classical": (small_d, weak, small_d ** (2 * gamma - 1), most_alpha),
    }


rows = []
for each_gamma in gammas:
    for name, (size, decay, low, high) in stretches(each_gamma).items():
        strengths = hd.PowerLaw(each_gamma, size)
        along = middle_third(low, high)
        curve = solved([hd.Problem(strengths, alpha, decay, noise) for alpha in along])
        predicted = scaling.regime(curve["n"].median(), size, decay, each_gamma).exponent
        fitted = scaling.fit_slope(curve["n"], curve["weight_error"]).exponent
        row = {"regime": name, "gamma": each_gamma, "d": size, "replicon": curve["replicon"].max()}
        row |= {"decades": np.log10(along[-1] / along[0]), "predicted": predicted}
        rows.append(row | {"fitted": fitted, "miss": abs(fitted - predicted)})
fits = pd.DataFrame(rows)

first = fits[fits["gamma"] == gammas[0]].set_index("regime")
table = first[["d", "decades", "predicted", "fitted"]].rename(columns={"d": "$d$"})
table["largest gap"] = fits.groupby("regime")["miss"].max()
report.table(
    table,
    f"""The exponent of $n$ in $E_w$, from the equations, for $\\gamma = {gammas[0]:g}$, and the decades of $n$ over which it is fitted.
    The last column is the largest gap between the two exponents for any of $\\gamma$ = {", ".join(f"{each:g}" for each in gammas)}.""",
    formats={
        "$d$": ",",
        "decades": ".1f",
        "predicted": ".2f",
        "fitted": ".2f",
        "largest gap": ".3f",
    },
)
short = ["emerging", "overfitting"]
for name, its_fits in fits.groupby("regime", sort=False):
    roughly = "roughly " if name in short else ""
    report.check(
        f"In the equations, with no training, the weight error has {roughly}the exponent predicted for the regime “{name}”.",
        its_fits["miss"],
        expect="in part" if name in short else "holds",
        scope=scope_of(its_fits),
        **exponents,
    )
report.glue(long_miss=fits.query("regime not in @short")["miss"].max())
report.glue(short_miss=fits.query("regime in @short")["miss"].max())

# The whole of the classical regime at the large d, from a decade after its border.
classical = [
    solved([hd.Problem(hd.PowerLaw(each, large_d), a, weak, noise) for a in np.logspace(1, 11, 11)])
    for each in gammas
]
report.check(
    "In the equations, throughout the classical regime, the squared blur falls like $d^2/n$.",
    [abs(scaling.fit_slope(each["n"], each["delta"] ** 2).exponent + 1) for each in classical],
    scope=scope_of(*classical),
    **exponents,
)
report.check(
    "In the equations, throughout the classical regime, the weight error is between half the squared blur and all of it.",
    pd.concat(classical).eval("weight_error / delta**2"),
    what="$E_w/\\delta^2$, with 3% to spare",
    at_least=0.5 * 0.97,
    at_most=1.03,
    fmt=".2f",
    scope=scope_of(*classical),
)
local_slopes = np.diff(np.log10(classical[0]["weight_error"]))  # the points are a decade apart
report.glue(flattest=local_slopes.max(), first_gamma=gammas[0])


@report.stored
def two_terms(sizes):
    """The gap in each term's exponent, over the middle third from n = d to the peak."""
    for size in sizes:
        along = middle_third(1 / size, peak_alpha)
        for each_gamma in gammas:
            strengths = hd.PowerLaw(each_gamma, size)
            exact_fits = [hd.solve(hd.Problem(strengths, a, 0, noise), modes=0) for a in along]
            terms = pd.DataFrame(hd.decompose(each).row() for each in exact_fits)
            falling = scaling.fit_slope(along, terms["underfitting"] + terms["approximation"])
            growing = scaling.fit_slope(along, terms["overfitting"])
            yield {
                "d": size,
                "replicon": max(each.replicon for each in exact_fits),
                "the modes' error": abs(falling.exponent + 1 - 1 / (2 * each_gamma)),
                "the fitted noise": abs(growing.exponent - 2 / 5),
            }


trend = [large_d // 100, large_d // 10, large_d]
trend_fits = two_terms(trend)
worst_by_d = trend_fits.groupby("d").max()
for term in ("the modes' error", "the fitted noise"):
    report.check(
        f"In the equations, for a head that fits its labels exactly, {term} approaches its predicted exponent as $d$ grows.",
        worst_by_d[term].to_numpy()[1:] / worst_by_d[term].to_numpy()[:-1],
        what="ratio of the largest gaps in the exponent, at each tenfold $d$",
        at_most=1,
        fmt=".2f",
        scope=scope_of(trend_fits),
    )
term_misses = worst_by_d.drop(columns="replicon")
report.check(
    f"In the equations at $d$ = {large_d:,}, each of those two terms has roughly its predicted exponent.",
    trend_fits.query("d == @large_d")[term_misses.columns],
    expect="in part",
    scope=scope_of(trend_fits),
    **exponents,
)
report.glue(trend_d=trend[0], first_term_miss=term_misses.iloc[0].max())
report.glue(last_term_miss=term_misses.iloc[-1].max())

# %% [markdown]
# The thresholded, shrunk and classical regimes have their predicted exponents to within {glue}`long_miss:.2f`. The classical law also holds before all the modes are learned, but its
# constant changes on the way. While most modes are below the blur, the ReLU removes the negative half of the noise, and $E_w = \delta^2/2$. Once all are far
# above it, $E_w = \delta^2$. As the constant doubles, the slope flattens for a while, to {glue}`flattest:.2f` at $d$ = {glue}`large_d:,` and $\gamma$ = {glue}`first_gamma:g`.
#
# The emerging and overfitting regimes are short even at that $d$, and a falling term is added to a rising one, so their exponents are
# off by up to {glue}`short_miss:.2f`. Is that the fault of the prediction or of our $d$? To find out we separate the two terms with
# {py:func}`~hdattention.decompose`, and fit each over the middle third of the two regimes together. The largest gap in an exponent falls from
# {glue}`first_term_miss:.2f` at $d$ = {glue}`trend_d:,` to {glue}`last_term_miss:.2f` at $d$ = {glue}`large_d:,`, as it should if the prediction is exact in the limit.
#
# ## Where it stops holding
#
# **The constants are off.** The equations take the scores to be Gaussian, which needs many modes of similar strength. In a power law the first mode keeps
# a fixed share of a score's variance, however large $d$ is ({ref}`model-stops`). The paper knows this, and offers its equations here as a conjecture. We have solved
# them as they stand, and our figures leave out the caveat that would dash every line. In
# {numref}`emergence_scaling-scaling_laws` (b), training's median gap from the prediction is {glue}`small_gap:.0%` at $d$ = {glue}`smallest` and still {glue}`large_gap:.0%` at
# $d$ = {glue}`d`. By {ref}`the rule <scope-rule>`, that marks a limit of the theory and does not count against the paper.
# A mode that strong also comes out weaker than predicted, as the first eigenvalue of {numref}`emergence_scaling-sequential_recovery` did.
# {ref}`limits-strong_modes` corrects the equations for the strongest modes. So does `solve`, unless it is given `modes=0`, as it is here.
#
# **The exponents come from the equations.** No head that we can train is large enough to confirm them.
#
# **The test error does not always follow the weight error.** A head that fits its noisy labels exactly has the wrong scale $\eta$, which adds a constant to its
# excess error. So in the emerging and overfitting regimes the exponents are those of $E_w$ only.
#
# ## What to remember
#
# A head learns the target's modes one at a time, strongest first, each when the falling noise uncovers it.
# If the strengths fall like $i^{-\gamma}$, and the weight decay just removes the noise, the excess error falls like $(n/d)^{-(1 - 1/(2\gamma))}$, which is the LASSO's rate up to a logarithm.
# Emergence is sharp in the spectrum but smoothed out in the test error, so sudden learning and a smooth scaling law are two views of one process.
# Other weight decays give other exponents, and with too little, more data can make the head worse.
# Training confirms the order of the modes, while the exponents rest on the equations.
#
# ## Exercises
#
# **1.** For $\gamma = 1$, how many more samples does it take to learn twice as many modes, and what does that do to the error?
#
# :::{admonition} Solution
# :class: dropdown
# By {eq}`emergence_scaling-onset` it takes $2^{2\gamma} = 4$ times as many. By {eq}`emergence_scaling-cut` the error is multiplied by $2^{1 - 2\gamma} = 1/2$.
# :::
#
# **2.** Derive the exponent $2/5$ of the overfitting regime. Use the $J$ and $K$ of {ref}`erm_asymptotics-equations`, for a bulk of pure noise.
#
# :::{admonition} Solution
# :class: dropdown
# Let the cut lie a small distance $b\,\delta$ inside the edge of the semicircle. The density vanishes like a square root there, so a share $b^{3/2}$ of the
# eigenvalues survive, each of size $b\,\delta$. The fitted noise is their mean square, $J \sim \delta^2 b^{7/2}$. Its derivative in $\delta^2$, at a fixed cut, is the free share of the
# matrix, $K \sim b^{5/2}$.
#
# An exact fit needs as many free parameters as there are labels, so $K \sim \alpha$ and $b \sim \alpha^{2/5}$. Those parameters must absorb the label noise, so $\delta^2 K \sim \Delta$.
# Together, $J \sim \delta^2 K\, b \sim \Delta\, \alpha^{2/5}$.
# :::
#
# **3.** Fix the data, and start gradient descent from very small weights. Do the modes emerge in *time* too?
#
# :::{admonition} Solution
# :class: dropdown
# Yes, but for another reason. Near $W = 0$ each mode grows exponentially, at a rate that rises with its strength, so the strongest arrives first.
# {doc}`training_time` predicts the whole curve.
# :::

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
