# %% [markdown]
# # The spectrum and generalization
#
# The paper claims that the theory predicts every feature of the trained spectrum, and that each
# feature has a meaning: outliers are what was learned, and the bulk is what was overfitted. We test the first on
# histograms, and the second by taking trained matrices apart.

# %% tags=["parameters"]
kappa0 = 0.5
noise = 0.5
weight_decay = 0.01
seeds = 4
histogram_alphas = [0.1, 0.5, 4.0, 40.0]
histogram_ds = [200, 200, 100, 50]  # one for each α: the data take 8 α d³ bytes
rank_kappa0s = [0.2, 0.5, 0.8]
rank_alphas = [0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 3.0, 10.0]
rank_d = 50
strengths = [6.0, 4.5, 3.5, 2.75, 2.0, 1.4, 0.95, 0.3]  # the target with a few strong modes
modes_d = 150
modes_alpha = 0.3
modes_weight_decay = 0.15
modes_alphas = [0.02, 0.035, 0.06, 0.1, 0.17, 0.3, 0.45, 0.7]
modes_weight_decays = [0.03, 0.05, 0.09, 0.15, 0.25, 0.4, 0.65, 1.0]
line_points = 30  # on a theory line
store = "results"

# %% tags=["hide-input"]
import warnings
from string import ascii_lowercase

import numpy as np
import pandas as pd
from scipy.optimize import bisect

import hdattention as hd
from hdattention import live, plotting
from hdattention.report import Report, cdf_gap, compare, summarize
from hdattention.study import Study

if len(histogram_alphas) != len(histogram_ds):
    raise hd.InputError(
        "histogram_alphas and histogram_ds must be equally long, with a d for each α, "
        f"not of lengths {len(histogram_alphas)} and {len(histogram_ds)}"
    )
if len(strengths) + 3 > modes_d:
    raise hd.InputError(
        f"modes_d must be at least 3 more than the {len(strengths)} values of strengths, not {modes_d}"
    )

report = Report("spectrum_generalization", lead="histograms", store=store)
warnings.simplefilter("ignore", hd.CaveatWarning)  # the figures dash a line that has a caveat
problem = hd.Problem(hd.MarchenkoPastur(kappa0), alpha=4, weight_decay=weight_decay, noise=noise)
spiked = hd.Eigenvalues(np.pad(strengths, (0, modes_d - len(strengths))))
few = hd.Problem(spiked, alpha=modes_alpha, weight_decay=modes_weight_decay, noise=noise)


def students(problems):
    """Runs on the target with a few strong modes, with their matrices."""
    return hd.sweep(problems, seeds=seeds, keep=("query_key", "target"), store=store)


# %% [markdown]
# (spectrum_generalization-law)=
# ## From the learned map to a histogram
#
# {doc}`erm_asymptotics` found that training returns
# $\hat S = \eta \operatorname{ReLU}(S_0 + \delta Z - \varepsilon \mathbb 1)$. That is a statement about
# the whole matrix, so it predicts the eigenvalues too. Take the target's, blur them, slide them left by
# $\varepsilon$, pile up at zero all that cross it, and stretch by $\eta$.
#
# Only the blurring takes work. Eigenvalues repel each other, so adding noise to a matrix is not adding
# noise to each of them. The tool is the *Stieltjes transform* of a law,
# $G(x) = \int \mu(ds)/(x - s)$, whose imaginary part just above the real axis is $-\pi$ times the
# density. Expand the inverse of $x - S_0 - \delta Z$ in powers of $Z$ and average. At large $d$ each
# $Z$ pairs with another, and the net effect is to shift $x$ by $\delta^2 G(x)$:
#
# $$
# G(x) = G_0\big(x - \delta^2 G(x)\big),
# $$ (spectrum_generalization-subordination)
#
# where $G_0$ belongs to the target. Solving this one equation, as {py:func}`~hdattention.theory.convolution.convolution.Convolution.transform`
# does, gives the law $\mu_\delta$, the *free
# convolution* of the target's law with a semicircle {cite:p}`biane_free_convolution`. A share of the eigenvalues of $\hat S$ is exactly zero: an
# *atom* of its law. With $F$ the distribution function of $\mu_\delta$, that law has
#
# $$
# \begin{gathered}
# \text{an atom } F(\varepsilon) \text{ at zero, and} \\
# \text{density } \frac1\eta\, \mu_\delta\!\Big(\frac y\eta + \varepsilon\Big) \text{ for } y > 0 .
# \end{gathered}
# $$

# %%
spectrum = hd.learned_spectrum(hd.solve(problem, store=store))
print(f"atom {spectrum.atom:.3f}, support {np.round(spectrum.support, 3).tolist()}")

# %% [markdown]
# As the authors do, we plot the singular values $\sqrt y$ of the weights $W/(pd)^{1/4}$.

# %% tags=["hide-input"]
stages = [problem.replace(alpha=alpha) for alpha in histogram_alphas]
laws = [hd.learned_spectrum(hd.solve(stage, store=store)) for stage in stages]
trained = [
    hd.sweep(stage, d, seeds, tol=3e-3, store=store)
    for stage, d in zip(stages, histogram_ds, strict=True)
]
runs = pd.concat(trained)
top = max(np.hstack([*runs["eigenvalues"], *(np.ravel(law.support) for law in laws)])) ** 0.5 or 1

fig, axes = plotting.panels(len(laws))
for i, ax in enumerate(np.ravel(axes)):
    plotting.spectrum(ax, trained[i], laws[i], np.linspace(0, 1.001 * top, 33), root=True)
    ax.set_title(rf"({ascii_lowercase[i]}) $\alpha$ = {stages[i].alpha:g}, $d$ = {histogram_ds[i]}")
plotting.legend(fig)
report.figure(
    "histograms",
    fig,
    caption=f"""Trained singular values under the predicted law, with nothing fitted. The stem is the
    atom: its share of the panel's height is the share of exact zeros, and the area under the curve is
    the rest. That share is written as measured (in colour) and as predicted (in black).
    $\\kappa_0 = {kappa0}$, $\\Delta = {noise}$, $\\lambda = {weight_decay}$, {seeds} seeds.""",
    alt="""Four histograms with curves on top. With few samples most values are zero. With more, one bulk
    grows, and then splits into a small bulk near zero and a large one further out.""",
)
distance = np.max([*map(cdf_gap, trained, laws)])
report.check(
    "The theory predicts the whole distribution of the trained singular values.",
    distance,
    what="largest gap between the distribution functions",
    at_most=0.03,
    fmt=".3f",
    scope="paper",
)
report.verdict(
    f"""The distribution function of the trained singular values is nowhere more than {distance:.3f} from its
    prediction. On a target with a few strong modes, the outliers lower the test error and the bulk does not."""
)

# %% [markdown]
# The panels of {numref}`spectrum_generalization-histograms` are the stages of learning.
#
# - **Rank collapse** (a). With few samples the cut $\varepsilon$ is deep, and most of the spectrum is
#   exactly zero.
# - **Bleeding out** (b, c). The cut recedes, and the target's eigenvalues spread out of a narrowing peak
#   of noise. The two still overlap.
# - **Splitting** (d). The blur becomes smaller than the gap in the target's spectrum. The far bulk is
#   the target. The near one is noise in the directions that the target does not use, and it shrinks
#   towards zero.
#
# {numref}`spectrum_generalization-moving_law` has the stages in between.

# %% tags=["hide-input"]
between = [problem.replace(alpha=alpha) for alpha in rank_alphas if alpha not in histogram_alphas]
runs = pd.concat([runs, *(hd.sweep(p, rank_d, seeds, store=store) for p in between)])
fig, moving = live.histograms([hd.solve(p, store=store) for p in stages + between], runs, alpha=0.5)
report.figure(
    "moving_law",
    fig,
    live=moving,
    caption=f"""The predicted law over trained singular values (a), and the test error there (b). On the
    book's page a slider moves $\\alpha$. Each of its stops has {seeds} runs of its own.""",
    alt="A histogram under a curve, beside a falling learning curve with one point ringed.",
)

# %% [markdown]
# ## The rank
#
# One might expect the rank to settle on the target's, $\kappa_0$. Let us follow it.

# %%
targets = [hd.MarchenkoPastur(k) for k in rank_kappa0s]
line = np.geomspace(0.01, 1e5, line_points)
ranks = Study(problem, rank_d, seeds, target=targets, alpha=rank_alphas, line=line, store=store)


# %% tags=["hide-input"]
def split(target):
    """The α at which the support breaks in two, and the rank there."""

    def at(log_alpha):
        return hd.solve(problem.replace(target=target, alpha=10**log_alpha), store=store)

    x = bisect(lambda x: len(hd.learned_spectrum(at(x)).support) - 1.5, -2, 9, xtol=0.01)
    return 10**x, at(x).rank


fig, ax = plotting.panels()
ranks.draw(ax, y="rank", by="kappa0")
places = np.reshape([split(target) for target in targets if target.kappa0 < 1], (-1, 2)).T
ax.plot(*places, "*", color=plotting.color("theory"), markersize=12, zorder=4, label="bulk splits")
ax.set(xscale="log", ylabel="rank / $d$", ylim=(0, 1))
plotting.legend(ax, loc="lower right")
report.figure(
    "rank",
    fig,
    caption=f"""The rank overshoots the target's and stays above it. The wider the target, the narrower
    the gap in its spectrum, and the later the bulk splits. $d = {rank_d}$, {seeds} seeds.""",
    alt="""Three rising curves of rank against samples, each levelling off above its target's width, with
    a star where the bulk splits.""",
)
report.check(
    "The theory predicts the rank of the trained weights.",
    ranks.gaps("rank").eval("abs(mean - theory)"),
    reduce="max",
    what="largest gap, as a share of $d$",
    at_most=0.03,
    fmt=".3f",
    scope="paper",
)

# %% [markdown]
# With label noise the rank tends to $(1 + \kappa_0)/2$. At fixed $\lambda$ the cut $\varepsilon \propto 1/\alpha$ vanishes
# faster than the blur $\delta \propto 1/\sqrt\alpha$, so it ends in the middle of the noise bulk and
# leaves half of it. Those eigenvalues are tiny, but a count of the rank does not care.
#
# (spectrum_generalization-modes)=
# ## Outliers
#
# Now take a target with a few large eigenvalues $s_i$, its strong *modes*, and zeros elsewhere: the problem `few`. The zeros become
# a semicircle of noise, the *bulk*, with its edge at $2\delta$. A mode leaves an *outlier*, an eigenvalue outside it, where
# $x - \delta^2 G(x) = s$, by {eq}`spectrum_generalization-subordination`. The semicircle has
# $1/G = x - \delta^2 G$, so $G = 1/s$ and $x = s + \delta^2/s$. That solution exists only if
# $s > \delta$, which is the *BBP transition* of {cite:t}`baik_phase_transition`. The slope $dx/ds$ gives the alignment of the eigenvector with the target's:
#
# $$
# \begin{gathered}
# y = \eta \Big(s + \frac{\delta^2}{s} - \varepsilon\Big), \\
# \text{squared overlap} = 1 - \frac{\delta^2}{s^2} .
# \end{gathered}
# $$ (spectrum_generalization-outlier)
#
# The table {py:func}`~hdattention.LearnedSpectrum.modes` has both for every mode.
# We call a mode *learned* if $s > \delta$ and $y > 0$. A weaker one is hidden, in the bulk or under the
# cut. These are the paper's formulas, so from here on we ask for `modes=0`. By default `solve` would correct them for the
# strongest modes, whose scores are not Gaussian ({ref}`emergence_scaling-strong`).

# %%
solution = hd.solve(few, modes=0, store=store)
modes = hd.learned_spectrum(solution).modes[: len(strengths)]

# %% tags=["hide-input"]
found = pd.concat(
    modes.assign(eigenvalue=run.eigenvalues[: len(modes)], overlap=run.overlaps[: len(modes)])
    for run in students(few).itertuples()
)
s, delta = np.linspace(0, 1.05 * max(strengths), 200), solution.delta
seen = np.maximum(s, delta)
height = solution.eta * np.maximum(seen + delta**2 / seen - solution.epsilon, 0)
formulas = pd.DataFrame({"strength": s, "eigenvalue": height, "overlap": 1 - (delta / seen) ** 2})
fig, axes = plotting.panels(2)
for ax, y in zip(axes, ["eigenvalue", "overlap"], strict=True):
    ax.set_xlabel("strength $s$ of the target's mode")
    plotting.theory(ax, formulas, "strength", y, like="theory")
    plotting.runs(ax, found, "strength", y, label="training")
    plotting.threshold(ax, delta, "_the blur")
axes[0].set(title="(a) position")
axes[1].set(title="(b) direction", ylabel="squared overlap")
plotting.legend(axes[1], loc="lower right")
report.figure(
    "outliers",
    fig,
    caption=f"""The largest trained eigenvalues (a) and the overlaps of their eigenvectors (b). Below the
    dotted line $s = \\delta$, a mode is predicted to leave no trace, and the flat line in (a) is the bulk's edge. $\\alpha = {few.alpha}$,
    $\\lambda = {few.weight_decay}$, $d = {modes_d}$, {seeds} seeds.""",
    alt="""Eigenvalue and overlap against the strength of a mode. Both are flat up to a threshold and then
    rise, and the points from training follow the curves.""",
)
learned = found[found["learned"]]
report.check(
    "The theory predicts where each outlier lies.",
    compare(learned, modes, "mode", "eigenvalue")["gap"].abs(),
    reduce="mean",
    what="mean relative gap",
    at_most=0.1,
    fmt=".1%",
    scope="paper",
)
report.check(
    "The theory predicts how well each outlier's eigenvector is aligned with the target.",
    compare(learned, modes, "mode", "overlap").eval("abs(mean - theory)"),
    reduce="mean",
    what="mean gap in squared overlap",
    at_most=0.05,
    fmt=".3f",
    scope="paper",
)

# %% [markdown]
# (spectrum_generalization-errors)=
# ## Four kinds of error
#
# The paper splits the *excess error*, the test error above its floor, into four parts, and calls the split qualitative away from small
# error. The explicit forms below are this book's. First, the *weight error*
# $E_w = \|\hat S/\eta - S_0\|_F^2/d$ is nearly the sum of three terms, one for each part of the spectrum:
#
# $$
# \begin{aligned}
# E_\text{over} &= \int (x - \varepsilon)_+^2 \;\sigma_\delta(dx), \\
# E_\text{under} &= \frac1d \sum_\text{hidden} s_i^2, \\
# E_\text{approx} &= \frac1d \sum_\text{learned}
#   \Big[ \Big(\frac{y_i}{\eta} - s_i\Big)^2 \\
#   &\qquad\qquad + 2\, \frac{y_i}{\eta}\, \frac{\delta^2}{s_i} \Big].
# \end{aligned}
# $$ (spectrum_generalization-terms)
#
# The function {py:func}`~hdattention.decompose` computes them.
# *Overfitting* is the noise that survives the cut; $\sigma_\delta$ is the semicircle of radius $2\delta$.
# *Underfitting* is the modes not yet learned.
# *Approximation* is the error of the outliers, in size and in direction.
#
# Second, the test error is a smooth function of $m$ and $q$. It has a floor $e_0$ at the best multiple
# $\eta^* S_0$ of the target, and grows at a rate $c$ with any weight error added to that. *Mismatch* is
# what it costs to use $\eta S_0$ in place of $\eta^* S_0$. So
#
# $$
# \begin{aligned}
# & \text{test error} - e_0 \approx E_\text{mismatch} \\
# & \quad + c\,(E_\text{over} + E_\text{under} + E_\text{approx}).
# \end{aligned}
# $$
#
# `decompose` computes each term from its own formula, and returns the remainder too. It is good for
# $\varepsilon$ above $1.4\,\delta$, where the cut removes most of the noise bulk. `measure_terms`
# measures the first three on a trained matrix, from its own eigenvalues and eigenvectors.


# %% tags=["hide-input"]
@report.stored
def predicted_terms(x, points):
    """The four terms of the error, along the field `x`."""
    for value in np.union1d(np.geomspace(min(points), max(points), line_points), points):
        s = hd.solve(few.replace(**{x: value}), modes=0)
        row = {x: value, "n": s.problem.alpha * modes_d**2, "excess": s.excess_error}
        yield row | {"eta": s.eta, "delta": s.delta, "epsilon": s.epsilon} | hd.decompose(s).row()


@report.stored
def measured_terms(x, points):
    theory = predicted_terms(x, points).set_index(x)
    for run in students([few.replace(**{x: value}) for value in points]).to_dict("records"):
        at = theory.loc[run[x]]
        # The largest noise eigenvalue fluctuates about the edge by d^(-2/3).
        edge = at.eta * (2 * at.delta * (1 + modes_d ** (-2 / 3)) - at.epsilon)
        outliers = np.sum(run["eigenvalues"] > max(edge, 0))
        parts = hd.measure_terms(
            run["query_key"], run["target_matrix"], outliers=outliers, eta=at.eta
        )
        row = {x: run[x], "n": at.n, "converged": run["converged"]}
        yield row | {name: at.sensitivity * value for name, value in parts.row().items()}


names = ["overfitting", "underfitting", "approximation", "mismatch"]
paths = [("alpha", "n", modes_alphas), ("weight_decay", "weight_decay", modes_weight_decays)]
titles = [
    "(a) theory, against $n$",
    r"(b) theory, against $\lambda$",
    "(c) measured",
    "(d) measured",
]
fig, axes = plotting.panels(4, sharey="row")
for ax, title in zip(axes, titles, strict=True):
    ax.set(title=title, xscale="log", ylabel="excess error")
    ax.tick_params(labelleft=True)
terms, misses = [], []
for i, (x, across, points) in enumerate(paths):
    table, trained = predicted_terms(x, points), measured_terms(x, points)
    shades = map(plotting.color, names)
    axes[i].stackplot(table[across], table[names].T, labels=names, colors=[*shades], alpha=0.75)
    plotting.theory(axes[i], table, across, "excess", like="theory", label="exact excess error")
    plotting.theory(axes[i], table, across, "remainder", like="remainder")
    for name in names[:3]:
        plotting.theory(axes[i + 2], table, across, name, like=name, label="_" + name)
        plotting.runs(axes[i + 2], trained, across, name, like=name, label="_" + name)
    gaps = [compare(trained, table, x, name) for name in names[:3]]
    terms.append(table)
    misses.append(sum(g.eval("abs(mean - theory)") for g in gaps) / sum(g["theory"] for g in gaps))
plotting.legend(fig)
report.figure(
    "error_terms",
    fig,
    caption=f"""(a, b) The four terms, stacked under the exact excess error. Where the stack overshoots
    it, the remainder is negative. (c, d) The three spectral terms, times $c$: lines are predicted, and points are
    measured on trained weights. $\\lambda = {few.weight_decay}$ in (a, c) and $\\alpha = {few.alpha}$ in
    (b, d); $d = {modes_d}$, {seeds} seeds.""",
    alt="""Stacked areas of four error terms. Underfitting appears with few samples or strong weight
    decay, and overfitting with weak weight decay. Measured points roughly follow the predicted terms.""",
)

terms = pd.concat(terms).eval("unexplained = abs(remainder / excess)")
report.check(
    "Where the cut removes most of the noise bulk, the four terms add up to the excess error.",
    terms.query("epsilon > 1.4 * delta")["unexplained"],
    reduce="max",
    what="largest remainder for $\\varepsilon > 1.4\\,\\delta$, as a share of the excess error",
    at_most=0.2,
    fmt=".0%",
)
report.check(
    "The spectral terms measured on trained weights are those predicted.",
    misses,
    reduce="median",
    what="median of the summed gaps, as a share of the summed terms, against $n$ and against $\\lambda$",
    at_most=0.2,
    fmt=".0%",
)
best = hd.best_weight_decay(few, modes=0, store=store)
edge = np.interp(2, table.eval("epsilon / delta"), table["excess"]) / best.excess_error - 1
report.glue(
    best_cut=best.epsilon / best.delta, edge_cost=edge, worst_split=np.max(np.hstack(misses))
)
report.glue(overshoot=terms["unexplained"].max(skipna=False))

# %% [markdown]
# Weight decay trades one term for another. Too little leaves a bulk, and too much hides modes and shrinks
# the outliers. The best $\lambda$ leaves part of the bulk in: it cuts at {glue}`best_cut:.2f` $\delta$, and a cut at
# the edge, $2\delta$, has {glue}`edge_cost:.0%` more excess error. The teeth in the lines are modes
# moving from one term to the other as they emerge. At finite $d$ they emerge gradually, so where many are about to, the
# measured terms miss their lines by up to {glue}`worst_split:.0%` of their sum.
#
# ## A causal test
#
# So far the meaning of the bulk is an interpretation. We can test it by intervening: take a trained
# matrix, keep only its top $k$ eigen-directions, and measure the test error again. We do so for the
# students above, and for others with less weight decay and so a larger bulk.


# %% tags=["hide-input"]
@report.stored
def truncations():
    counts = sorted({*range(len(strengths) + 3), *np.geomspace(12, modes_d, 9).astype(int)})
    for decay in sorted({few.weight_decay, min(modes_weight_decays)}):
        student = few.replace(weight_decay=decay)
        for run in students(student).itertuples():
            values, vectors = (part[..., ::-1] for part in np.linalg.eigh(run.query_key))
            for k in counts:
                kept = (vectors[:, :k] * values[:k]) @ vectors[:, :k].T
                error = hd.evaluate(student, kept, seed=run.seed)
                yield {"weight_decay": decay, "k": k, "test_error": error}


truncated = truncations()
outliers = hd.learned_spectrum(hd.solve(few, modes=0, store=store)).modes["learned"].sum()

fig, ax = plotting.panels()
ax.set(xlabel="eigen-directions kept, $k$", xlim=(-0.2, 1.2 * modes_d))
ax.set_xscale("symlog", linthresh=10, linscale=1.2)
ticks = [k for k in (0, 2, 4, 6, 8, 10, 30, 100, 300, 1000) if k <= modes_d]
ax.set_xticks(ticks, labels=ticks)
plotting.runs(ax, truncated, "k", "test_error", by="weight_decay", linestyle="-", linewidth=1)
plotting.threshold(ax, outliers, "predicted outliers")
plotting.legend(ax)
report.figure(
    "truncation",
    fig,
    caption=f"""Each outlier lowers the test error, the weakest only slightly, and the bulk raises it. The axis is linear up to 10
    and logarithmic beyond. $\\alpha = {few.alpha}$, $d = {modes_d}$, {seeds} seeds.""",
    alt="""Test error against the number of directions kept, for two weight decays. It falls through the
    first few, is least at the predicted number of outliers, and then rises.""",
)
error = summarize(truncated, ["k", "weight_decay"]).pivot(index="k", columns="weight_decay")["mean"]
gain = error.loc[0] - error.loc[outliers]
report.check(
    "Each outlier lowers the test error.",
    -error.loc[:outliers].diff().iloc[1:] / gain,
    reduce="min",
    what="smallest drop, as a share of their total",
    at_least=0,
    fmt=".1%",
    scope="paper",
)
report.check(
    "The bulk does not lower the test error.",
    (error.loc[outliers] - error.loc[outliers + 1 :]) / gain,
    reduce="max",
    what="largest further drop, as a share of the outliers' total",
    at_most=0.02,
    fmt=".1%",
    scope="paper",
)
cost = error.iloc[-1] / error.loc[outliers] - 1
report.glue(bulk_cost=cost.max(), small_cost=cost.min(), outliers=outliers)

# %% [markdown]
# The error falls through the {glue}`outliers` outliers, and no further. Putting the whole bulk back
# raises it by {glue}`bulk_cost:.0%` for the larger bulk, and {glue}`small_cost:.0%` for the smaller.
#
# ## Where it stops holding
#
# The four terms assume that the bulk is pure noise. It is not quite: the part of each mode that its
# outlier misses is spread over the bulk's eigenvectors. When the cut is below $1.4\,\delta$ that signal counts, and
# the terms overshoot. In {numref}`spectrum_generalization-error_terms` the remainder reaches
# {glue}`overshoot:.0%` of the excess error.
#
# The reading also needs a target with few modes. A Marchenko–Pastur target has no outliers at all, its
# signal *is* a bulk, and `decompose` refuses it. Trained transformers seem closer to that case:
# {doc}`real_transformers` repeats the causal test on one, where the small singular values matter too,
# as others have found {cite:p}`staats_small_singular_values`.
#
# Finally, a few strong modes do not give Gaussian scores ({doc}`model`), so the second half of this
# chapter uses the theory outside its strict limit. That is why its tolerances are wider.
# {ref}`emergence_scaling-strong` corrects the theory for such modes.
#
# ## Exercises
#
# **1.** Solve {eq}`spectrum_generalization-subordination` for $S_0 = 0$.
#
# :::{admonition} Solution
# :class: dropdown
# Here $G_0(w) = 1/w$, so $\delta^2 G^2 - x G + 1 = 0$ and
# $G = (x - \sqrt{x^2 - 4\delta^2})/(2\delta^2)$. For $|x| < 2\delta$ its imaginary part gives the density
# $\sqrt{4\delta^2 - x^2}/(2\pi\delta^2)$: the semicircle.
# :::
#
# **2.** Derive a learned mode's term in $E_\text{approx}$.
#
# :::{admonition} Solution
# :class: dropdown
# With unit vectors $u$ and $v$, and $a = y/\eta$,
#
# $$
# \begin{aligned}
# & \|a\, u u^\top - s\, v v^\top\|_F^2 \\
# & = (a - s)^2 + 2 a s\,\big(1 - (u \cdot v)^2\big).
# \end{aligned}
# $$
#
# By {eq}`spectrum_generalization-outlier` the last bracket is $\delta^2/s^2$.
# :::
#
# **3.** Can weight decay remove the whole noise bulk without hiding any mode that stands outside it?
#
# :::{admonition} Solution
# :class: dropdown
# Yes, at $\varepsilon = 2\delta$ exactly, since $s + \delta^2/s > 2\delta$ for every $s > \delta$. The
# price is that each outlier is $2\delta$ lower than it was.
# :::

# %% [markdown]
# (spectrum_generalization-try)=
# ## Try it
#
# This trains one small head, and draws its eigenvalues under the theory's. Raise `alpha` from 0.5 towards 10. When does
# the spectrum split in two, and does more noise make that happen sooner or later?

# %% tags=["run-in-page"]
import hdattention as hd
from hdattention import live

problem = hd.Problem(hd.MarchenkoPastur(0.5), alpha=0.5, weight_decay=0.01, noise=0.5)
solution, run = hd.solve(problem), hd.simulate(problem, d=48, seed=0)
print(f"test error: {solution.test_error:.3f} in theory, {run.test_error:.3f} trained")
for low, high in hd.learned_spectrum(solution).support:
    print(f"the theory has eigenvalues from {low:.2f} to {high:.2f}")
live.spectrum(solution, run, title=f"α = {problem.alpha}")
