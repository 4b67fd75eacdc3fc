# %% [markdown]
# # The spectrum and generalization
#
# Can you tell what a head has learned by looking at its weights alone? The eigenvalues of a trained
# matrix often fall into two groups: a crowd of small ones, the *bulk*, and a few large ones that stand
# apart, the *outliers*. The paper's third finding is that the theory predicts this whole picture, and
# says what each part means. When the target has only a few important directions, the outliers are the
# directions that the head has learned, and the bulk is noise that it has fitted.

# %% tags=["parameters"]
noise = 0.5
seeds = 4
# A target with a few modes, of these strengths. Its other eigenvalues are zero.
strengths = [4.7, 4.3, 3.9, 3.5, 3.1, 2.7, 2.3, 1.9, 1.5, 1.1, 0.7, 0.3]
modes_d = 150
modes_alpha = 0.3
modes_weight_decay = 0.15
small_weight_decay = 0.05  # which leaves a larger bulk
modes_alphas = [0.02, 0.035, 0.06, 0.1, 0.17, 0.3, 0.45, 0.7]
modes_weight_decays = [0.03, 0.05, 0.09, 0.15, 0.25, 0.4, 0.65, 1.0]
line_points = 30  # on a theory line
# A target with many modes.
kappa0 = 0.5
weight_decay = 0.01
histogram_alphas = [0.1, 0.5, 4.0, 40.0]
histogram_ds = [200, 200, 100, 50]  # one for each α: the data take 8 α d³ bytes
slider_alphas = [0.02, 0.05, 0.2, 1.0, 10.0]  # the slider's other stops
slider_d = 50
store = "results"

# %% tags=["hide-input"]
import warnings
from string import ascii_lowercase

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import hdattention as hd
from hdattention import live, plotting
from hdattention.report import Report, cdf_gap, compare, summarize

if len(histogram_alphas) != len(histogram_ds):
    raise hd.InputError(
        "histogram_alphas and histogram_ds must be equally long, with a d for each α, "
        f"not of lengths {len(histogram_alphas)} and {len(histogram_ds)}"
    )
if len(strengths) + 3 > modes_d:
    raise hd.InputError(
        f"modes_d must be at least 3 more than the {len(strengths)} values of strengths, not {modes_d}"
    )

report = Report("spectrum_generalization", store=store)
warnings.simplefilter("ignore", hd.CaveatWarning)  # the figures dash a line that has a caveat
few_modes = hd.Eigenvalues(np.pad(strengths, (0, modes_d - len(strengths))))
few = hd.Problem(few_modes, alpha=modes_alpha, weight_decay=modes_weight_decay, noise=noise)
many = hd.Problem(hd.MarchenkoPastur(kappa0), alpha=0.5, weight_decay=weight_decay, noise=noise)


def solved(problem):
    """The solution of the paper's equations."""
    return hd.solve(problem, modes=0, store=store)


def students(problems):
    """Runs on the target with a few modes, with their matrices."""
    return hd.sweep(problems, seeds=seeds, keep=("query_key", "target"), store=store)


def scope_of(*problems):
    """A check judges the paper if no mode dominates the target, and the solution is stable."""
    gaussian = all(problem.target.kurtosis <= 1 for problem in problems)
    stable = all(solved(problem).replicon < 1 for problem in problems)
    return "paper" if gaussian and stable else "limit"


report.glue(count=len(strengths), modes_d=modes_d, kurtosis=few_modes.kurtosis)

# %% [markdown]
# ## A bulk and its outliers
#
# {doc}`erm_asymptotics` found that training returns the target $S_0$, blurred by noise, cut and scaled:
#
# $$
# \hat S = \eta \operatorname{ReLU}(S_0 + \delta Z - \varepsilon \mathbb 1).
# $$ (spectrum_generalization-map)
#
# Here $Z$ is a symmetric Gaussian matrix, and the ReLU acts on eigenvalues. So the formula is also a recipe for
# the *spectrum* of the trained matrix, which is the list of its eigenvalues. Blur the target by $\delta$, slide
# its eigenvalues down by the cut $\varepsilon$, set to zero all that become negative, and stretch the rest by the scale $\eta$.
#
# Let us try it on a target that uses only {glue}`count` of its {glue}`modes_d` directions. We call these eigenvectors
# its *modes*, and their eigenvalues $s_i$ their *strengths*. In all the other directions the target is zero, so
# there the student has nothing but noise.

# %% tags=["hide-input"]
noisy = few.replace(weight_decay=small_weight_decay)
noisy_solution, noisy_runs = solved(noisy), students(noisy)
noisy_law = hd.learned_spectrum(noisy_solution)
bulk_edge = noisy_solution.eta * (2 * noisy_solution.delta - noisy_solution.epsilon)
largest = max(np.hstack([*noisy_runs["eigenvalues"], np.ravel(noisy_law.support)]))

fig, ax = plotting.panels(figsize=(7.2, 3.8))
bins = np.linspace(0, 1.03 * largest, 70)
plotting.spectrum(ax, noisy_runs, noisy_law, bins, label="trained heads")
ax.plot([], [], color=plotting.color("theory"), linewidth=1.7, label="theory, with nothing fitted")
plotting.threshold(ax, bulk_edge, "_predicted edge of the bulk")
ax.set_xlabel("eigenvalue of the trained query–key matrix")
on_x = ax.get_xaxis_transform()  # x as an eigenvalue, and y as a share of the panel's height
ax.text(bulk_edge / 2, 0.84, "bulk:\nnoise", transform=on_x, ha="center")
middle = (bulk_edge + largest) / 2
ax.text(middle, 0.3, "outliers:\none for each direction learned", transform=on_x, ha="center")
plotting.legend(fig)
report.figure(
    "bulk_and_outliers",
    fig,
    caption=f"""The eigenvalues of trained heads (bars) and their prediction (line). The target uses
    {len(strengths)} of its {modes_d} directions. Noise fills a bulk, which ends at the dotted line, and each direction
    that is strong enough stands beyond it as an outlier. The arrow marks the eigenvalues that are exactly zero,
    whose share is written as measured (in colour) and as predicted (in black).
    Pooled over {seeds} heads, each trained on {round(noisy.alpha * modes_d**2):,} samples with a weight decay of {noisy.weight_decay}.""",
    alt="""A histogram under a curve. On the left is a tall bulk of small eigenvalues, and to its right
    a row of small separate bumps, the outliers.""",
)
report.check(
    f"At $d = {modes_d}$ the theory predicts the spectrum learned from a target with a few modes.",
    cdf_gap(noisy_runs, noisy_law),
    what="largest gap between the distribution functions",
    at_most=0.03,
    fmt=".3f",
    scope=scope_of(noisy),
)
report.glue(standing=noisy_law.modes["learned"].sum())

# %% [markdown]
# {numref}`spectrum_generalization-bulk_and_outliers` has three parts. Many eigenvalues are exactly zero, because
# they fell below the cut. The noise that was above the cut forms the bulk. And the theory puts {glue}`standing` modes
# beyond the bulk, though the weakest of them only just: it shows as a shoulder on the bulk, and not as a bump of its own. The rest of this chapter explains where these
# parts lie, and then what each does to the test error.
#
# (spectrum_generalization-modes)=
# ## The simplest case: one mode in noise
#
# With no target at all, the eigenvalues of $\delta Z$ fill the interval from $-2\delta$ to $2\delta$, and their
# histogram is a semicircle. The bulk is the piece of that semicircle which lies above the cut.
#
# Now add one mode, with a unit vector $v$ and a strength $s$ well above $\delta$. The noise maps $v$ to $\delta Z v$, a vector of
# length $\delta$ that points in an unrelated direction. The eigenvector tilts that way, by an angle of about $\delta/s$.
# The tilt has two effects. The eigenvector loses a share $\delta^2/s^2$ of its squared alignment with $v$, and its eigenvalue
# gains $\delta^2/s$ from the noise that it now leans on. After the cut and the scale, the trained matrix has an eigenvalue $\hat s$
# and an eigenvector $\hat v$ with
#
# $$
# \begin{gathered}
# \hat s = \eta \Big(s + \frac{\delta^2}{s} - \varepsilon\Big), \\
# (\hat v \cdot v)^2 = 1 - \frac{\delta^2}{s^2} .
# \end{gathered}
# $$ (spectrum_generalization-outlier)
#
# We call $(\hat v \cdot v)^2$ the *squared overlap*. It is 1 for a direction that is learned perfectly, and 0 for a guess.
#
# Our argument was for a small tilt, but at large $d$ these formulas are exact for every $s > \delta$ (exercise 2).
# At $s = \delta$ the outlier touches the edge of the bulk and its overlap reaches zero, so a weaker mode leaves no outlier. This sharp
# threshold is the *BBP transition*, after {cite:t}`baik_phase_transition`. A mode is therefore *learned* if it passes two tests:
# it is stronger than the blur, and its outlier is above the cut. Otherwise it is *hidden*. A few modes hardly disturb each other, so
# the formulas apply to each one.


# %%
def outlier(s, delta, epsilon, eta):
    """The eigenvalue and the squared overlap that a mode of strength s leaves."""
    s = np.maximum(s, delta)  # a weaker mode is lost in the bulk, whose edge is 2δ
    s_hat = eta * np.maximum(s + delta**2 / s - epsilon, 0)
    return s_hat, 1 - delta**2 / s**2


# %% tags=["hide-input"]
solution = solved(few)
modes = hd.learned_spectrum(solution).modes[: len(strengths)]
found = pd.concat(
    modes.assign(eigenvalue=run.eigenvalues[: len(modes)], overlap=run.overlaps[: len(modes)])
    for run in students(few).itertuples()
)
formulas = pd.DataFrame({"strength": np.linspace(0, 1.05 * max(strengths), 200)})
formulas["eigenvalue"], formulas["overlap"] = outlier(
    formulas["strength"], solution.delta, solution.epsilon, solution.eta
)

fig, axes = plotting.panels(2)
for ax, y in zip(axes, ["eigenvalue", "overlap"], strict=True):
    ax.set_xlabel("strength $s$ of the target's mode")
    plotting.theory(ax, formulas, "strength", y, like="theory")
    plotting.runs(ax, found, "strength", y, label="training")
    plotting.threshold(ax, solution.delta, "_the blur")
axes[0].set(title="(a) where the outlier lies", ylabel=r"trained eigenvalue $\hat s$")
axes[1].set(title="(b) where it points", ylabel="squared overlap")
plotting.legend(axes[1], loc="lower right")
report.figure(
    "outliers",
    fig,
    caption=f"""Each point is one mode of the target. A stronger mode leaves a larger outlier (a), whose eigenvector is better
    aligned with it (b). Left of the dotted line $s = \\delta$ the theory predicts no outlier, and the flat line in (a)
    is the edge of the bulk. $\\alpha = {few.alpha}$, $\\lambda = {few.weight_decay}$, $d = {modes_d}$, {seeds} seeds.""",
    alt="""Eigenvalue and overlap against the strength of a mode. Both are flat up to a threshold and then
    rise, and the points from training follow the curves.""",
)
learned = found[found["learned"]]
place_gaps = compare(learned, modes, "mode", "eigenvalue")["gap"].abs()
overlap_gaps = compare(learned, modes, "mode", "overlap").eval("abs(mean - theory)")
report.check(
    f"At $d = {modes_d}$ the theory predicts where the outliers lie, on average.",
    place_gaps,
    reduce="mean",
    what="mean relative gap",
    at_most=0.1,
    fmt=".1%",
    scope=scope_of(few),
)
report.check(
    f"At $d = {modes_d}$ the theory predicts how well their eigenvectors are aligned with the target's, on average.",
    overlap_gaps,
    reduce="mean",
    what="mean gap in squared overlap",
    at_most=0.05,
    fmt=".3f",
    scope=scope_of(few),
)
report.glue(place_gap=place_gaps.mean(), overlap_gap=overlap_gaps.mean())
report.glue(worst_overlap=overlap_gaps.max())

# %% [markdown]
# Training follows both formulas ({numref}`spectrum_generalization-outliers`). On average the outliers lie within
# {glue}`place_gap:.1%` of their predicted places, and the squared overlaps within {glue}`overlap_gap:.2f`. The largest gap in an overlap is
# {glue}`worst_overlap:.2f`: at a finite $d$ modes of similar strength mix a little, so the strong ones lie under the line. The threshold is
# also less sharp than predicted, so the modes next to it lie above the line.
#
# (spectrum_generalization-law)=
# ## Any target: the whole histogram
#
# Our usual target, with a Marchenko–Pastur spectrum, has $\kappa_0 d$ modes. That is too many to treat one at a time, so we
# need the distribution $\mu_\delta$ of all the eigenvalues $y$ of $S_0 + \delta Z$. The tool for this is the *Stieltjes transform*,
#
# $$
# G(y) = \frac1d \operatorname{Tr}\, (y \mathbb 1 - S_0 - \delta Z)^{-1} .
# $$
#
# It has a *pole*, a point where it becomes infinite, at each eigenvalue. If we add a tiny positive imaginary part to $y$, each pole
# becomes a narrow bump in the imaginary part of $G$, so $-\operatorname{Im} G/\pi$ is the density that we want.
#
# To find $G$, leave out one direction, much as we left out one sample before. In the target's eigenbasis, the
# formula for the inverse of a block matrix says that the diagonal entry $i$ of the inverse above is $1/(y - s_i - r_i)$.
# The correction $r_i$ is a quadratic form: row $i$ of the noise, on both sides of the inverse of the rest of the matrix. That row is
# independent of the rest, and its entries have variance $\delta^2/d$, so the form averages to $\delta^2 G(y)$. Now take the mean of the diagonal entries:
#
# $$
# G(y) = \frac1d \sum_{i=1}^d \frac{1}{y - \delta^2 G(y) - s_i} .
# $$ (spectrum_generalization-subordination)
#
# This is one equation for one number at each $y$, and we can solve it by iteration. The result is called the *free
# convolution* of the target's spectrum with a semicircle {cite:p}`biane_free_convolution`.


# %%
def blurred_density(y, s, delta):
    """The density of the eigenvalues of S₀ + δZ at the points y, if S₀ has eigenvalues s."""
    y = y + 1e-3j  # just above the real axis
    G = np.full(len(y), -1j)
    for _ in range(60):
        w = y - delta**2 * G
        G = (G + np.mean(1 / (w[:, None] - s), axis=1)) / 2  # half a step, to be stable
    return -G.imag / np.pi


# %% [markdown]
# The cut and the scale are then easy. Every eigenvalue below $\varepsilon$ becomes exactly zero, and this pile at zero is called an *atom*.
# With $F$ the distribution function of $\mu_\delta$, the eigenvalues $\hat s$ of the trained matrix have
#
# $$
# \begin{gathered}
# \text{an atom of weight } F(\varepsilon) \text{ at zero, and} \\
# \text{the density } \frac1\eta\, \mu_\delta\!\Big(\frac{\hat s}\eta + \varepsilon\Big) \text{ for } \hat s > 0 .
# \end{gathered}
# $$
#
# So the rank of the trained matrix is the share $1 - F(\varepsilon)$ of $d$. Here is the atom for the problem `many`, our usual
# target at $\alpha = 0.5$, from the code above and from {py:func}`~hdattention.learned_spectrum`, which gives the whole distribution.

# %%
usual = hd.solve(many)
s = np.linalg.eigvalsh(many.target.sample(400, np.random.default_rng(0)))
below_the_cut = np.linspace(-2 * usual.delta, usual.epsilon, 200)
atom = np.trapezoid(blurred_density(below_the_cut, s, usual.delta), below_the_cut)
print(f"share of zeros, from the code above: {atom:.1%}")
print(f"share of zeros, from the library:    {hd.learned_spectrum(usual).atom:.1%}")

# %% [markdown]
# Now we train heads on more and more data. Like the authors, we plot the singular values of the weights
# $W/(pd)^{1/4}$, which are the square roots of the eigenvalues $\hat s$.

# %% tags=["hide-input"]
stages = [many.replace(alpha=alpha) for alpha in histogram_alphas]
laws = [hd.learned_spectrum(solved(stage)) for stage in stages]
trained = [
    hd.sweep(stage, d, seeds, tol=3e-3, store=store)
    for stage, d in zip(stages, histogram_ds, strict=True)
]
between = [many.replace(alpha=alpha) for alpha in slider_alphas if alpha not in histogram_alphas]
runs = pd.concat([*trained, *(hd.sweep(stop, slider_d, seeds, store=store) for stop in between)])
solutions = [solved(stop) for stop in stages + between]

# The page has a slider. Print and notebooks have several of its stops, in place of just one.
one_stop, slider = live.histograms(solutions, runs, alpha=0.5)
plt.close(one_stop)
predicted_edges = [np.ravel(law.support) for law in laws]
top = np.sqrt(max(np.hstack([*pd.concat(trained)["eigenvalues"], *predicted_edges]))) or 1
fig, axes = plotting.panels(len(laws))
for i, ax in enumerate(np.ravel(axes)):
    plotting.spectrum(ax, trained[i], laws[i], np.linspace(0, 1.001 * top, 33), root=True)
    ax.set_title(rf"({ascii_lowercase[i]}) $\alpha$ = {stages[i].alpha:g}, $d$ = {histogram_ds[i]}")
plotting.legend(fig)
report.figure(
    "histograms",
    fig,
    live=slider,
    caption=f"""Trained singular values (bars) under their prediction (line), with nothing fitted. The arrow marks the exact
    zeros, and the area under the line is the share of all the others. On the book's page a slider moves the number of samples
    $\\alpha$, beside the test error there. $\\kappa_0 = {kappa0}$, $\\Delta = {noise}$, $\\lambda = {weight_decay}$, {seeds} seeds.""",
    alt="""Histograms with curves on top. With few samples most values are zero. With more, one bulk
    grows, and then splits into a small bulk near zero and a large one further out.""",
)

report.check(
    "The iteration as printed gives the library's share of zeros.",
    abs(atom - hd.learned_spectrum(usual).atom),
    what="gap between the two shares",
    at_most=0.03,
    fmt=".3f",
)
distance = np.max([cdf_gap(heads, law) for heads, law in zip(trained, laws, strict=True)])
report.check(
    "The theory predicts the whole distribution of the trained singular values.",
    distance,
    what="largest gap between the distribution functions",
    at_most=0.03,
    fmt=".3f",
    scope=scope_of(*stages),
)
predicted_ranks = pd.DataFrame({"alpha": at.problem.alpha, "rank": at.rank} for at in solutions)
ranks = compare(runs, predicted_ranks, "alpha", "rank")
report.check(
    "The theory predicts the rank of the trained weights.",
    ranks.eval("abs(mean - theory)"),
    reduce="max",
    what="largest gap at any stop of the slider, as a share of $d$",
    at_most=0.03,
    fmt=".3f",
    scope=scope_of(*stages, *between),
)
report.verdict(
    f"""The theory predicts the whole spectrum of a trained head: in our main test, the share of eigenvalues
    below any level is within {100 * distance:.1f} percentage points of the prediction."""
)
report.glue(first_alpha=stages[0].alpha, first_atom=laws[0].atom, last_alpha=stages[-1].alpha)
report.glue(distance=100 * distance, stages=len(stages))

# %% [markdown]
# As $\alpha$ grows, {numref}`spectrum_generalization-histograms` passes through three stages.
#
# - **Rank collapse.** With few samples the cut is deep, and the trained matrix has a lower rank than the target.
#   At $\alpha$ = {glue}`first_alpha:g` the cut sets {glue}`first_atom:.0%` of the
#   eigenvalues to zero.
# - **Signal and noise mix.** More data lower both the cut and the blur. The noise gathers into a peak near zero, and the
#   target's eigenvalues spread out to the right of it.
# - **The spectrum splits.** By $\alpha$ = {glue}`last_alpha:g` the blur is too small to fill the gap between the target's zeros and its
#   modes. The far piece is the target. The near piece is noise in the directions that the target does not use.
#
# At {glue}`stages` values of $\alpha$ that span these stages, we compared the share of the trained values below each level with its prediction. The two
# never differ by more than {glue}`distance:.1f` percentage points.
#
# (spectrum_generalization-errors)=
# ## What each part of the spectrum costs
#
# Return to the target with a few modes, where signal and noise are easy to tell apart. Undo the scale, and measure how
# far the trained matrix is from the target by the *weight error*, $E_w = \|\hat S/\eta - S_0\|_F^2/d$. There are three ways to be wrong.
#
# - **Overfitting.** The bulk should not be there. Each noise eigenvalue $y$ above the cut costs $(y - \varepsilon)^2/d$.
# - **Underfitting.** A hidden mode is missing, and costs its whole $s_i^2/d$.
# - **Approximation.** A learned mode has a slightly wrong size, and a slightly wrong direction.
#
# Summing over the semicircle, and using {eq}`spectrum_generalization-outlier` for the outliers (exercise 3), gives
#
# $$
# \begin{aligned}
# E_\text{over} &= \int_\varepsilon^{2\delta} (y - \varepsilon)^2\, \frac{\sqrt{4\delta^2 - y^2}}{2\pi\delta^2}\, dy, \\
# E_\text{under} &= \frac1d \sum_\text{hidden} s_i^2, \\
# E_\text{approx} &= \frac1d \sum_\text{learned}
#   \Big[ \Big(\frac{\hat s_i}{\eta} - s_i\Big)^2 \\
#   &\qquad\qquad + 2\, \frac{\hat s_i}{\eta}\, \frac{\delta^2}{s_i} \Big],
# \end{aligned}
# $$ (spectrum_generalization-terms)
#
# where the first is zero if the cut is above the edge $2\delta$.
#
# How does weight error turn into test error? The labels are noisy, so even the best multiple $\eta^* S_0$ of the target has some test
# error $e_0$. We call what lies above this floor the *excess error*. Near the floor, each unit of weight error adds a fixed amount
# $c$ to it. There is also a fourth cost, the **mismatch**, for having the scale $\eta$ in place of $\eta^*$. Together,
#
# $$
# \begin{aligned}
# & \text{test error} - e_0 \approx E_\text{mismatch} \\
# & \quad + c\,(E_\text{over} + E_\text{under} + E_\text{approx}).
# \end{aligned}
# $$
#
# The four kinds of error are the paper's, and it calls the split qualitative unless the error is small. These explicit
# formulas are this book's. {py:func}`~hdattention.decompose` computes each from its own formula, so nothing forces them to add up.


# %% tags=["hide-input"]
@report.stored
def predicted_terms(x, points):
    """The four terms of the excess error, along the field `x`."""
    for value in np.union1d(np.geomspace(min(points), max(points), line_points), points):
        at = hd.solve(few.replace(**{x: value}), modes=0)
        row = {x: value, "n": at.problem.alpha * modes_d**2, "excess": at.excess_error}
        row |= {"eta": at.eta, "delta": at.delta, "epsilon": at.epsilon}
        yield row | hd.decompose(at).row()


@report.stored
def measured_terms(x, points):
    """The three spectral terms of each trained matrix, times c."""
    theory = predicted_terms(x, points).set_index(x)
    for run in students([few.replace(**{x: value}) for value in points]).to_dict("records"):
        at = theory.loc[run[x]]
        # The largest noise eigenvalue fluctuates about the edge by d^(-2/3).
        edge = at.eta * (2 * at.delta * (1 + modes_d ** (-2 / 3)) - at.epsilon)
        beyond = np.sum(run["eigenvalues"] > max(edge, 0))
        parts = hd.measure_terms(
            run["query_key"], run["target_matrix"], outliers=beyond, eta=at.eta
        )
        row = {x: run[x], "n": at.n, "converged": run["converged"]}
        row["excess"] = run["test_error"] - at.floor
        yield row | {name: at.sensitivity * value for name, value in parts.row().items()}


def summed_gap(measured, predicted, x, columns):
    """At each point, the gaps in some terms added up, as a share of those terms."""
    gaps = [compare(measured, predicted, x, column) for column in columns]
    return sum(gap.eval("abs(mean - theory)") for gap in gaps) / sum(gap["theory"] for gap in gaps)


names = ["overfitting", "underfitting", "approximation", "mismatch"]
shades = [plotting.color(name) for name in names]
paths = [("alpha", "n", modes_alphas), ("weight_decay", "weight_decay", modes_weight_decays)]
fig, axes = plotting.panels(2, height=4.0)
axes[0].set(title="(a) more data", xscale="log", ylabel="excess error")
axes[1].set(title="(b) more weight decay", xscale="log", ylabel="excess error")
tables, two_way, three_way = [], [], []
for ax, (x, across, points) in zip(axes, paths, strict=True):
    predicted = predicted_terms(x, points).eval("signal = underfitting + approximation")
    measured = measured_terms(x, points).eval("signal = underfitting + approximation")
    ax.stackplot(predicted[across], predicted[names].T, labels=names, colors=shades, alpha=0.75)
    plotting.theory(ax, predicted, across, "excess", like="theory", label="theory, in all")
    plotting.runs(ax, measured, across, "excess", like="theory", label="training")
    tables.append(predicted)
    two_way.append(summed_gap(measured, predicted, x, ["overfitting", "signal"]))
    three_way.append(summed_gap(measured, predicted, x, names[:3]))
plotting.legend(fig)
report.figure(
    "error_terms",
    fig,
    caption=f"""What each of the four predicted terms adds to the test error, stacked, with the theory's whole excess error (line) and that of
    trained heads (points). The underfitting takes a step wherever a mode passes between hidden and learned. $\\lambda = {few.weight_decay}$ in (a) and
    $\\alpha = {few.alpha}$ in (b); $d = {modes_d}$, {seeds} seeds.""",
    alt="""Stacked areas of four error terms. Underfitting appears with few samples or strong weight
    decay, and overfitting with weak weight decay. Points from training lie near a line that runs close to the top of the stack.""",
)

terms = pd.concat(tables).eval("unexplained = abs(remainder / excess)")
deep_cut = terms.query("epsilon > 1.4 * delta")["unexplained"]
largest_share = {"reduce": "max", "fmt": ".0%"}
report.check(
    "Where the cut removes most of the noise, the four terms add up to the excess error.",
    deep_cut,
    what="largest remainder for $\\varepsilon > 1.4\\,\\delta$, as a share of the excess error",
    at_most=0.2,
    **largest_share,
)
report.check(
    f"At $d = {modes_d}$, trained weights have the predicted overfitting, and the predicted sum of underfitting and approximation.",
    two_way,
    what="largest summed gap, as a share of the terms, against $n$ and against $\\lambda$",
    at_most=0.2,
    **largest_share,
)
report.check(
    f"At $d = {modes_d}$, the split between underfitting and approximation is in places far from the predicted one.",
    three_way,
    what="largest summed gap in the three terms, as a share of them, against $n$ and against $\\lambda$",
    at_least=0.2,
    **largest_share,
)
best = hd.best_weight_decay(few, modes=0, store=store)
report.glue(best_cut=best.epsilon / best.delta)
report.glue(deep_remainder=deep_cut.max(), remainder=terms["unexplained"].max(skipna=False))
report.glue(two_way=np.max(np.hstack(two_way)), three_way=np.max(np.hstack(three_way)))

# %% [markdown]
# {numref}`spectrum_generalization-error_terms` shows the trade between fitting noise and losing signal, read from a spectrum. Too little weight decay
# leaves a large bulk, and the head overfits. Too much shrinks the outliers and hides the weak modes. The best weight decay is a compromise that leaves part of the bulk in: it cuts at
# {glue}`best_cut:.1f` $\delta$, whereas the noise ends at $2\delta$.
#
# The four terms add up to the excess error within {glue}`deep_remainder:.0%` wherever the cut removes most of the noise, by which we mean
# $\varepsilon > 1.4\,\delta$. With a lower cut they overshoot it, here by up to {glue}`remainder:.0%`. One reason is that the bulk is not quite pure noise:
# the part of each mode that its outlier misses is spread over the bulk's eigenvectors.
#
# We can also measure the terms on a trained matrix, with {py:func}`~hdattention.measure_terms`. If we only separate the bulk's error from the modes' error, then
# at every point of the figure the gaps from the prediction come to at most {glue}`two_way:.0%` of the total. The finer split, between underfitting and
# approximation, can be quite wrong, with gaps of up to {glue}`three_way:.0%` of the total. The theory moves a mode's whole cost from one term to the other at a
# sharp threshold, whereas at $d$ = {glue}`modes_d` a mode near that threshold is partly learned.
#
# ## Take the bulk away
#
# If the bulk is fitted noise, then a head should be better off without it. We can test that directly. Take a trained
# matrix, keep only its largest eigenvalues with their eigenvectors, and measure the test error again.


# %%
def keep_largest(S, count):
    values, vectors = np.linalg.eigh(S)  # in rising order
    values[: len(S) - count] = 0
    return (vectors * values) @ vectors.T


# %% tags=["hide-input"]
@report.stored
def truncations():
    one_by_one = range(len(strengths) + 3)
    further = np.geomspace(len(one_by_one), modes_d, 8).round().astype(int)
    for decay in sorted({few.weight_decay, small_weight_decay}):
        student = few.replace(weight_decay=decay)
        predicted = hd.learned_spectrum(hd.solve(student, modes=0)).modes["learned"].sum()
        for run in students(student).itertuples():
            for kept in sorted({*one_by_one, *further}):
                error = hd.evaluate(student, keep_largest(run.query_key, kept), seed=run.seed)
                row = {"weight_decay": decay, "outliers": predicted}
                yield row | {"kept": kept, "test_error": error}


truncated = truncations()
fig, ax = plotting.panels()
ax.set(xlabel="eigenvalues kept, from the largest", xlim=(-0.3, 1.2 * modes_d))
ax.set_xscale("symlog", linthresh=15, linscale=1.2)
ticks = [kept for kept in (0, 5, 10, 15, 30, 100, 300, 1000) if kept <= modes_d]
ax.set_xticks(ticks, labels=ticks)
plotting.runs(ax, truncated, "kept", "test_error", by="weight_decay", linestyle="-", linewidth=1)
for outliers in truncated["outliers"].unique():
    plotting.threshold(ax, outliers, "predicted outliers")
plotting.legend(ax)
report.figure(
    "truncation",
    fig,
    caption=f"""Together the outliers lower the test error, and the bulk raises it. The smaller weight decay leaves the larger bulk. The axis is
    linear up to 15 and logarithmic beyond. $\\alpha = {few.alpha}$, $d = {modes_d}$, {seeds} seeds.""",
    alt="""Test error against the number of eigenvalues kept, for two weight decays. It falls through the
    first few, is least near the predicted number of outliers, and then rises.""",
)

drops, useful_drops, further_drops, costs = [], [], [], []
for (decay, outliers), rows in truncated.groupby(["weight_decay", "outliers"]):
    errors = summarize(rows, "kept").set_index("kept")["mean"]
    gain = errors[0] - errors[outliers]
    drop = -np.diff(errors.loc[:outliers]) / gain
    at = solved(few.replace(weight_decay=decay))
    standing = hd.learned_spectrum(at).modes[:outliers]
    # By exercise 3, these cost less weight error as outliers than they would as hidden modes.
    useful = standing["eigenvalue"] / at.eta < 2 * standing["strength"] * standing["overlap"]
    drops.extend(drop)
    useful_drops.append(drop[useful])
    further_drops.append((errors[outliers] - errors.loc[outliers + 1 :]) / gain)
    costs.append(errors[modes_d] / errors[outliers] - 1)
scope = scope_of(few, few.replace(weight_decay=small_weight_decay))
report.check(
    "Each outlier that the theory predicts to lower the weight error lowers the test error.",
    useful_drops,
    reduce="min",
    what="smallest drop, as a share of the outliers' total, at each weight decay",
    at_least=0,
    fmt=".2%",
    scope=scope,
)
report.check(
    "An outlier that has only just left the bulk can raise the test error.",
    drops,
    reduce="min",
    what="smallest drop for any outlier, as a share of the outliers' total",
    at_most=0,
    fmt=".2%",
    scope=scope,
)
report.check(
    "The bulk does not lower the test error.",
    further_drops,
    reduce="max",
    what="largest further drop, as a share of the outliers' total, at each weight decay",
    at_most=0.02,
    fmt=".1%",
    scope=scope,
)
report.glue(large_cost=max(costs), small_cost=min(costs))

# %% [markdown]
# In {numref}`spectrum_generalization-truncation` the test error falls as the outliers are put back, and levels off where the theory says that they end.
# (The last outlier has only just left the bulk. Its eigenvector is still mostly noise, so it can even do slight harm.)
# Putting back the whole bulk then raises it, by {glue}`large_cost:.0%` for the larger bulk and by {glue}`small_cost:.0%` for the smaller.
#
# ## Where it stops holding
#
# The prediction of the spectrum needs no particular target, but the reading of it does. A Marchenko–Pastur target has no outliers: its
# signal is itself a bulk, and `decompose` refuses it. So a bulk is not noise just because it is a bulk. {doc}`real_transformers` removes the
# small singular values of a real model, and finds that they matter, as others have {cite:p}`staats_small_singular_values`.
#
# The modes must not be too few either, since the theory takes the scores to be Gaussian ({ref}`model-stops`). The scores of our target have an excess
# kurtosis of {glue}`kurtosis:.2f`, which is under the bound of 1 in {ref}`the rule <scope-rule>` by which we judge the paper. {ref}`limits-strong_modes` treats
# targets in which one mode dominates.
#
# ## What to remember
#
# The spectrum of a trained head is the target's, blurred, cut and scaled, and the theory predicts all of it, down to the share of exact zeros.
# A mode that is stronger than the blur and survives the cut appears as an outlier, and the further out it stands, the better its direction is known.
# When the target has few modes, the bulk is fitted noise, and removing it lowers the test error.
# Weight decay trades the cost of that bulk against the cost of hiding and shrinking the modes.
#
# ## Exercises
#
# **1.** Solve {eq}`spectrum_generalization-subordination` for $S_0 = 0$.
#
# :::{admonition} Solution
# :class: dropdown
# The equation is $G = 1/(y - \delta^2 G)$, a quadratic. Its root that vanishes at large $y$ is
# $G = (y - \sqrt{y^2 - 4\delta^2})/(2\delta^2)$. For $|y| < 2\delta$ its imaginary part gives the density
# $\sqrt{4\delta^2 - y^2}/(2\pi\delta^2)$, which is the semicircle.
# :::
#
# **2.** Add one mode of strength $s$, and derive {eq}`spectrum_generalization-outlier`.
#
# :::{admonition} Solution
# :class: dropdown
# One mode among $d$ does not change $G$. But its own term in {eq}`spectrum_generalization-subordination` has a pole, and so there is an
# eigenvalue, where $y - \delta^2 G(y) = s$. By exercise 1 the left side is $1/G$, so $G = 1/s$ and $y = s + \delta^2/s$. Outside the
# semicircle $G$ is less than $1/\delta$, so this needs $s > \delta$. Finally, raising $s$ a little adds a multiple of $v v^\top$ to the matrix, which moves
# an eigenvalue at the rate $(\hat v \cdot v)^2$. So the squared overlap is $dy/ds = 1 - \delta^2/s^2$.
# :::
#
# **3.** Derive a learned mode's term in $E_\text{approx}$. When is it less than the cost of leaving the mode hidden?
#
# :::{admonition} Solution
# :class: dropdown
# Expanding the square gives
#
# $$
# \begin{aligned}
# & \Big\|\frac{\hat s}{\eta}\, \hat v \hat v^\top - s\, v v^\top\Big\|_F^2 \\
# & = \Big(\frac{\hat s}{\eta} - s\Big)^2 \\
# & \quad + 2\, \frac{\hat s}{\eta}\, s\,\big(1 - (\hat v \cdot v)^2\big),
# \end{aligned}
# $$
#
# and by {eq}`spectrum_generalization-outlier` the last bracket is $\delta^2/s^2$. A hidden mode costs $s^2$, so the outlier helps if
# $\hat s/\eta < 2 s\, (\hat v \cdot v)^2$. Just above the threshold the overlap is too small for that.
# :::
#
# **4.** With noisy labels, a fixed weight decay and ever more data, does the rank of the trained matrix settle on the target's, $\kappa_0 d$?
#
# :::{admonition} Solution
# :class: dropdown
# No, it tends to $(1 + \kappa_0)\,d/2$. The cut falls like $1/\alpha$ and the blur only like $1/\sqrt\alpha$. So the cut ends in the
# middle of the semicircle of noise, and lets through half of the directions that the target does not use. Their eigenvalues
# are tiny, but the rank counts them all the same.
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
