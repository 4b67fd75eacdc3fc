# %% [markdown]
# # Where the theory stops
#
# When can you trust a prediction of the theory? The argument of {doc}`erm_asymptotics` made three assumptions: that
# the dimension is very large, that training has one minimum to find, and that the scores are Gaussian. We break them
# one at a time, and ask how large the error becomes, and whether a larger head would cure it.

# %% tags=["parameters"]
kappa0 = 0.5
noise = 0.5
weight_decay = 0.01
d = 100
seeds = 4
dimensions = [25, 36, 50, 70, 100, 140, 200]  # for the gap at finite size
size_seeds = 16
amp_d = 150
map_d = 40
map_size = 10
map_least_weight_decay = 1e-5
starts = 4
peak_alpha = 0.22
peak_dimensions = [25, 50, 100]
gamma = 1.0  # of the target with strong modes
decay_scale = 0.7  # its λ/√α
mode_dimensions = [50, 100, 200]
mode_alphas = [0.007, 0.015, 0.03, 0.06, 0.12, 0.22, 0.4, 0.7]
alphas = [0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6]
line_points = 10  # on a theory line
store = "results"

# %% tags=["hide-input"]
import warnings

import numpy as np
import pandas as pd

import hdattention as hd
from hdattention import plotting, scaling
from hdattention.report import Report, compare
from hdattention.study import Study

report = Report("limits_of_the_theory", store=store)
warnings.simplefilter("ignore", hd.CaveatWarning)  # the figures dash a line that has a caveat
problem = hd.Problem(hd.MarchenkoPastur(kappa0), 0.5, weight_decay, noise)


def unfinished(*grid, **options):
    """A sweep whose runs may stop short. Whoever calls it looks at the column `converged`."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*did not converge")
        return hd.sweep(*grid, store=store, **options)


def mark_dimensions(ax, sizes):
    ax.set_xscale("log")
    ax.set_xticks(sizes, labels=sizes)
    ax.set_xticks([], minor=True)


# %% [markdown]
# ## A finite dimension
#
# The mildest departure is one that every experiment makes. The equations describe $d = \infty$, and a head that we can
# train has a $d$ of a hundred or so. We measure the difference by the *gap*: the trained test error divided by the
# predicted one, less one. Here is the gap for one problem, trained many times at each of several sizes.

# %% tags=["hide-input"]
middle = problem.replace(alpha=0.2)
limit = hd.solve(middle, accuracy=1e-4, store=store)
SMALL = 70  # up to this d the runs scatter more and cost less, so they get more seeds
sweeps = []
for size in dimensions:
    count = 4 * size_seeds if size <= SMALL else size_seeds
    sweeps.append(hd.sweep(middle, size, count, store=store))
sized = pd.concat(sweeps)
sized["gap"] = sized["test_error"] / limit.test_error - 1
typical = (sized["gap"] ** 2).groupby(sized["d"]).mean(skipna=False) ** 0.5
rate = scaling.fit_slope(typical.index, typical)

fig, ax = plotting.panels()
fitted = rate.prefactor * typical.index**rate.exponent
ax.plot(typical.index, fitted, "k", label=f"fit to one run's gap, $d^{{{rate.exponent:.2f}}}$")
ax.plot(typical, "s", color=plotting.color("null"), label="one run (root mean square)")
plotting.runs(ax, sized, "d", "gap", label="mean over seeds")
ax.set(yscale="log", ylabel="gap in test error")
mark_dimensions(ax, dimensions)
plotting.legend(ax, loc="lower left")
report.figure(
    "finite_size",
    fig,
    caption=f"""The gap between training and theory closes as the dimension grows. $\\alpha = {middle.alpha}$,
    $\\lambda = {weight_decay}$; {size_seeds} seeds, and four times as many for $d \\le {SMALL}$.""",
    alt="Two rows of points falling along a straight line on logarithmic axes.",
)
report.check(
    "The gap between one run and the theory closes like $1/d$.",
    rate.exponent,
    what="fitted exponent",
    at_least=-1.25,
    at_most=-0.75,
    fmt=".2f",
    scope="paper",
)
report.glue(rate=rate.exponent, rate_error=rate.standard_error)

# %% [markdown]
# Doubling $d$ about halves the gap: the fitted exponent is {glue}`rate:.2f` ± {glue}`rate_error:.2f`. That is the familiar
# square-root law of averages, since there are of the order of $d^2$ weights and $d^2$ samples. But the gap is not only
# scatter. Its mean over seeds is positive too, so a finite head is a little worse than predicted, and more seeds would
# not change that.
#
# This gives us a test for the rest of the chapter. A disagreement that shrinks like $1/d$ is no fault of the theory.
# One that stays as $d$ grows means that an assumption has failed.
#
# (limits_of_the_theory-algorithm)=
# ## The algorithm behind the equations
#
# The second assumption is that there is one minimum. To see how the theory itself tests this, we need to know that its
# equations describe an algorithm. The argument of {ref}`erm_asymptotics-equations` asked in turn what the matrix does
# to one sample, and what all the samples do to the matrix. We can ask the same two questions of an actual data set.
# Start from $S = 0$, with no force $g$ from any sample, and repeat:
#
# 1. **Leave each sample out.** A sample that pulls with the force $g$ has moved its own scores by $\Sigma g$, where
#    $\Sigma$ is the response. Subtract that, to get the scores $z$ that it would have had without training on it.
# 2. **Put it back.** From $z$ and its label, find the new force $g$ with which it pulls.
# 3. **Add up the forces.** Their sum, with $\hat\Sigma S$ added to cancel the part that only opposes the present $S$,
#    should be the target plus noise, $\hat m S_0 + \sqrt{\hat q}\, Z$.
# 4. **Cut and scale** the eigenvalues of that sum, as the central formula of {ref}`erm_asymptotics-quadratic` says.
#    This gives the new $S$, and the share of it that is free to move gives the new $\Sigma$.
#
# This is *approximate message passing* (AMP). It never sees the target. Yet if the argument is right, going once round
# the equations should tell us what one step of it does, and that is why they are called *state evolution*.

# %% tags=["hide-input"]
STEPS = 8
evolution = hd.state_evolution(problem, steps=STEPS)
undamped = {"optimizer": "amp", "learning_rate": 1, "max_steps": STEPS, "record": True}
passes = unfinished(problem, amp_d, seeds, **undamped)
symbols = {"m": "$m$", "q": "$q$", "sigma": r"$\Sigma$"}
iterates = pd.DataFrame(
    {name: np.hstack(list(passes[f"history_{name}"])) for name in ["step", *symbols]}
)

both = unfinished(problem, d, optimizer=["amp", "lbfgs"], tol=1e-4, keep="query_key")
by_amp, by_lbfgs = both["query_key"]
distance = np.linalg.norm(by_amp - by_lbfgs) / np.linalg.norm(by_lbfgs)

fig, (left, right) = plotting.panels(2)
for ax, name, like in [(left, "m", "tied"), (left, "q", "adam"), (right, "sigma", "amp")]:
    symbol = symbols[name]
    plotting.theory(ax, evolution, "step", name, like=like, label=f"_state evolution, {symbol}")
    plotting.runs(ax, iterates, "step", name, like=like, label=f"AMP, {symbol}")
left.set(title="(a) overlap and squared norm", ylabel="$m$, $q$")
right.set(title="(b) response", ylabel=r"$\Sigma$")
plotting.legend(fig)
report.figure(
    "message_passing",
    fig,
    caption=f"""Message passing on data (points) follows the equations (lines) at every step, and not only at the end.
    $\\alpha = {problem.alpha}$, $\\lambda = {weight_decay}$, $d = {amp_d}$, {seeds} seeds.""",
    alt="Three quantities against the step number, with points on the lines as they level off.",
)
moved = iterates.query("step > 0")
step_gaps = [compare(moved, evolution, "step", name)["gap"].abs() for name in symbols]
report.check(
    "The iterates of message passing follow state evolution.",
    step_gaps,
    reduce="max",
    what="largest gap in each of $m$, $q$ and $\\Sigma$",
    at_most=0.05,
    worst=0.15,
    fmt=".1%",
    scope="paper",
)
report.check(
    "Message passing ends at the minimiser that L-BFGS finds.",
    distance if both["converged"].all() else np.nan,
    what="relative distance between the two matrices",
    at_most=1e-3,
    fmt=".0e",
    scope="paper",
)
report.glue(step_gap=np.max(step_gaps))

# %% [markdown]
# The equations predict the mean over seeds at every step, to within {glue}`step_gap:.1%`. Where the algorithm comes to
# rest the forces balance, so it rests at a stationary point of the training objective. Here that is the very matrix
# that our usual optimiser, L-BFGS, finds.
#
# (limits_of_the_theory-minima)=
# ## Many minima
#
# Now run two copies of message passing from nearby matrices. If they draw together, the solution is stable. Each step
# multiplies their squared distance by a number that the paper calls the *replicon*:
#
# $$
# \begin{aligned}
# & \text{replicon} = \frac{2\alpha}{\hat\Sigma^2}\; \mathbb E \Big\| \frac{\partial g}{\partial z} \Big\|_F^2 \\
# & \quad \times \mathbb E \Big( \frac{(y - \varepsilon)_+ - (y' - \varepsilon)_+}{y - y'} \Big)^2 .
# \end{aligned}
# $$
#
# The first average says how much a small change in a sample's scores changes its force. The second says how much of a
# small change in the total force gets through the cut; $y$ and $y'$ are two eigenvalues of the blurred target
# $S_0 + \delta Z$, picked at random. The paper makes its claims only where the replicon is below 1,
# which is why that is part of {ref}`the rule <scope-rule>` by which we judge it.
#
# That test is made of derivatives, so it sees only small changes, and the squared loss also allows large ones. A
# softmax saturates, so a badly wrong score costs hardly more than a rather wrong one. A sample with an awkward label
# can therefore be in either of two states: fitted at some cost in weights, or given up. When it *jumps* from one to
# the other, its force changes all at once. So we add an alarm of our own. We compute the stiffness $\hat\Sigma$ with
# and without the jumps, and call the relative difference the *jump share*. Above 2%, `solve` attaches a caveat.
#
# To see whether there really are several minima, we train on one data set from several random starts, and measure how
# far apart the matrices end. We call that the *spread of the runs*:


# %%
def spread(matrices):
    """The root-mean-square distance from the mean matrix, over that matrix's norm."""
    S = np.stack(matrices)
    return np.linalg.norm(S.std(axis=0)) / np.linalg.norm(S.mean(axis=0))


# %% tags=["hide-input"]
APART = 0.05  # the spread above which we count runs as ending in different minima
grid = {
    "weight_decay": np.geomspace(map_least_weight_decay, 0.01, map_size),
    "alpha": np.geomspace(0.07, 0.7, map_size),
}
ends = unfinished(problem, map_d, init_seed=range(starts), keep="query_key", **grid)
spreads = ends.query("converged").groupby(list(grid))["query_key"].apply(spread)
cells = hd.learning_curve(problem, store=store, **grid)
cells = cells.join(spreads.rename("spread"), on=list(grid))
many = cells["spread"] > APART
warned = cells["caveat_kinds"].str.contains("jumps", na=False)

on_peak = problem.replace(alpha=peak_alpha, weight_decay=map_least_weight_decay)
growing = Study(on_peak, peak_dimensions, seeds, init_seed=[0, 1], keep="query_key", store=store)
data_sets = growing.runs.groupby(["d", "seed"], as_index=False).agg(
    spread=("query_key", spread), converged=("converged", "all")
)

fig, (left, right) = plotting.panels(2, height=4.2)
plotting.heatmap(left, cells, "alpha", "weight_decay", "spread", label="(a) spread of the runs")
left.set_xticks([0.1, 0.2, 0.4], labels=[0.1, 0.2, 0.4])
left.minorticks_off()
rings = {"markersize": 9, "fillstyle": "none", "color": plotting.color("direct")}
left.plot("alpha", "weight_decay", "o", data=cells[warned], label="jump share above 2%", **rings)
plotting.runs(right, data_sets, "d", "spread", label="two starts, on the peak")
right.set(title="(b) in larger heads", ylabel="spread of the runs", ylim=(0, None))
mark_dimensions(right, peak_dimensions)
plotting.legend(fig)
report.figure(
    "landscape",
    fig,
    caption=f"""(a) Runs from {starts} starts end far apart mainly on the interpolation peak, where the theory says that
    samples jump (rings); $d = {map_d}$. (b) There the spread does not fade in larger heads; $\\alpha = {peak_alpha}$,
    $\\lambda = {map_least_weight_decay:.5f}$, {seeds} data sets at each $d$.""",
    alt="""A heat map over samples and weight decay, dark except for a ringed stripe at small weight decay and a few
    single cells. Beside it the spread at three dimensions, which rises from zero.""",
)

report.check(
    "Runs can end in different minima although the replicon is below 1.",
    (cells["replicon"] >= 1).where(cells["error"].isna())[many],
    reduce="mean",
    what="share of the cells with different minima in which the replicon is 1 or more",
    at_most=2 / 3,
    fmt=".0%",
    scope="paper",
)
report.check(
    "The jump share gives a caveat in most of the cells where runs end in different minima.",
    warned.where(cells["error"].isna())[many],
    reduce="mean",
    what="share of such cells",
    at_least=2 / 3,
    worst=1 / 3,
    fmt=".0%",
    expect="in part",
)
mean_spread = data_sets.groupby("d")["spread"].mean(skipna=False)
report.check(
    "On the interpolation peak, the spread of the runs does not shrink as $d$ grows.",
    np.polyfit(np.log2(mean_spread.index), mean_spread, 1)[0],
    what="fitted change in the spread when $d$ doubles",
    at_least=0,
    fmt=".1%",
    scope="paper",
)
report.check(
    "On the interpolation peak, the largest heads end in different minima from different starts.",
    mean_spread.iloc[-1],
    what="their mean spread",
    at_least=0.02,
    fmt=".1%",
    scope="paper",
)
largest = growing.runs.query("d == d.max()")
peak_gaps = {
    name: compare(largest, growing.theory, "alpha", name)["gap"].item()
    for name in ["test_error", "q", "train_loss"]
}
report.glue(
    replicon=cells["replicon"].max(skipna=False),
    many=sum(many),
    caught=sum(many & warned),
    false_alarms=sum(warned & ~many),
    stopped_short=sum(~ends["converged"]),
    map_runs=len(ends),
    peak_d=max(peak_dimensions),
    peak_spread=mean_spread.iloc[-1],
    peak_error=peak_gaps["test_error"],
    peak_norm=peak_gaps["q"],
    peak_loss=peak_gaps["train_loss"],
)

# %% [markdown]
# Over most of the map every start leads to the same matrix. The main exception is the interpolation peak
# ({ref}`erm_asymptotics-peak`), where there is little weight decay and the labels can no longer quite all be fitted,
# so that the head must choose which of them to give up. This is no accident of a small head: the spread there does not
# shrink as the dimension grows, and at $d$ = {glue}`peak_d` it is {glue}`peak_spread:.0%`.
#
# The replicon gives no warning of it, since it never passes {glue}`replicon:.2f` on this map. The jump share does
# better. Of the {glue}`many` cells with a spread above 5% it flags {glue}`caught`, and it raises {glue}`false_alarms`
# false alarms. So it is a guide and no guarantee. (We leave out of the map any run that did not converge:
# {glue}`stopped_short` of {glue}`map_runs`.)
#
# What do the many minima cost? The test error is the least affected. For the largest heads of (b) its gap is
# {glue}`peak_error:+.0%`, while that of the squared norm $q$ is {glue}`peak_norm:+.0%`, and that of the train loss
# {glue}`peak_loss:+.0%`. So training stops in a minimum that is higher than the theory's, and has smaller weights.
#
# (limits-strong_modes)=
# ## Strong modes
#
# The third assumption is that the scores are Gaussian. A score is a sum with one term for each mode of the matrix, and
# the central limit theorem needs all the terms to be small. In the power-law targets of {doc}`emergence_scaling`, the
# first mode keeps its share of the sum at every $d$ ({ref}`model-stops`).
#
# We can guess what that does. A strong mode adds to a score the product of two Gaussian numbers, the components of two
# tokens along it. Such a product is usually small, and now and then very large. The rare large ones would say most
# about the mode, but they saturate the softmax, and then the sample hardly pulls. So to the student *a strong mode
# seems weaker than it is*.
#
# The remedy is this book's own. Keep the $r$ strongest modes as they are, and apply the central limit theorem only to
# the many weak ones. In the target's eigenbasis, mode $i$ adds to the score of tokens $a$ and $b$ its strength $s_i$
# times $(x_{ai} x_{bi} - \mathbb 1_{ab})/\sqrt d$. Collect these factors in a vector $\psi_i$, with one entry for each
# of a sample's scores. The target's scores and the student's are then
#
# $$
# \begin{aligned}
# z_0 &= \sum_{i \le r} s_i\, \psi_i + \text{Gaussian}, \\
# z &= \sum_{i \le r} S_{ii}\, \psi_i + \text{Gaussian}.
# \end{aligned}
# $$ (limits_of_the_theory-scores)
#
# Only one step of the derivation has to change. With Gaussian scores, Stein's lemma told us that the mean force on the
# entry $S_{ii}$ is $\hat m s_i - \hat\Sigma S_{ii}$. For a strong mode the lemma does not apply, so we compute that
# mean directly: it is $2\alpha d\; \mathbb E\, g \cdot \psi_i$. Setting the two equal tells us which strength would
# have given the same force in the Gaussian theory,
#
# $$
# s_i^\text{apparent} = \frac{2\alpha d\; \mathbb E\, g \cdot \psi_i + \hat\Sigma\, S_{ii}}{\hat m} .
# $$ (limits_of_the_theory-apparent)
#
# The central formula then holds as before, for a target whose strong modes have these *apparent* strengths
# ({py:func}`the code <hdattention.theory.exact.modes.ModesPrior.extra>`). `solve` makes this correction by default,
# with `modes="auto"`, and chooses $r$ so that the remaining sum is nearly Gaussian. `modes=0` is the paper's theory.


# %% tags=["hide-input"]
def power_law(size):
    """The problems of one learning curve, with a weight decay that grows like √α."""
    target = hd.PowerLaw(gamma, size)
    return [hd.Problem(target, alpha, decay_scale * alpha**0.5, noise) for alpha in mode_alphas]


@report.stored
def top_mode(size, modes):
    for each in power_law(size):
        solution = hd.solve(each, modes=modes)
        first = hd.learned_spectrum(solution).modes.iloc[0]
        yield solution.row() | {"d": size, "alpha": each.alpha, "eigenvalue": first["eigenvalue"]}


trained = pd.concat(hd.sweep(power_law(size), None, seeds, store=store) for size in mode_dimensions)
trained["eigenvalue"] = trained["eigenvalues"].map(np.max)
top_d = max(mode_dimensions)
trained_at_top = trained.query("d == @top_d")

fig, (left, right) = plotting.panels(2)
error_gaps, height_gaps = {}, {}
for modes, like, name in [(0, "paper", "paper's theory"), ("auto", "theory", "corrected theory")]:
    predicted = pd.concat(top_mode(size, modes) for size in mode_dimensions)
    at_top = predicted.query("d == @top_d")
    plotting.theory(left, at_top, "alpha", "eigenvalue", like=like, label=name)
    height_gaps[modes] = compare(trained_at_top, at_top, "alpha", "eigenvalue")
    error_gaps[modes] = compare(trained, predicted, ["d", "alpha"])
    median = 100 * error_gaps[modes].groupby("d")["gap"].median(skipna=False)
    right.plot(median, "o-", color=plotting.color(like), label=f"_gap from the {name}")
plotting.runs(left, trained_at_top, "alpha", "eigenvalue", label="training")
plotting.threshold(right, 0, "_no gap", horizontal=True)
left.set(title="(a) the strongest mode", xscale="log", ylabel="largest eigenvalue")
right.set(title="(b) gap in test error", xlabel="dimension $d$", ylabel="median gap (%)")
mark_dimensions(right, mode_dimensions)
plotting.legend(fig)
report.figure(
    "strong_modes",
    fig,
    caption=f"""(a) Training learns less of the strongest mode than the paper's theory says, and the correction
    accounts for most of the difference; $d = {top_d}$. (b) In larger heads the gap from the paper's theory (grey) stays, and that from the corrected
    one (black) is small. Each point is the median over the values of $\\alpha$ in (a). $\\gamma = {gamma}$,
    $\\lambda = {decay_scale}\\sqrt\\alpha$, {seeds} seeds.""",
    alt="""A rising eigenvalue whose points follow the lower of two lines. Two gaps against the dimension, one well
    above zero and one close to it.""",
)

report.agreement(
    "For a power-law target, the gap from the paper's theory stays as $d$ grows.",
    error_gaps[0],
    by="d",
    what="median gap in test error, at each $d$",
    at_least=0.03,
    scope="limit",
)
corrected = error_gaps["auto"].query("d == @top_d")
claim = "With a power-law target's strongest modes kept apart, the theory predicts"
report.agreement(f"{claim} the test error.", corrected, at_most=0.03, worst=0.1)
report.agreement(
    f"{claim} the largest eigenvalue, roughly.",
    height_gaps["auto"],
    what="mean gap from theory",
    reduce="mean",
    at_most=0.05,
    worst=0.15,
    expect="in part",
)
report.glue(
    overshoot=-height_gaps["auto"]["gap"].min(skipna=False),
    top_d=top_d,
    uncorrected=error_gaps[0].query("d == @top_d")["gap"].median(skipna=False),
    corrected=corrected["gap"].median(skipna=False),
)

# %% [markdown]
# The gap from the paper's theory does not shrink like $1/d$, so an assumption has failed. At $d$ = {glue}`top_d`, in
# the median, training is still {glue}`uncorrected:.0%` above the paper's test error, and with the correction the gap is
# {glue}`corrected:+.1%`. The correction changes the constants in a scaling law, but not the reasoning behind its
# exponent, which asked only that each sample pull with a force of order one.
#
# It is itself an approximation. With the fewest samples in (a), when the mode has only just emerged, the trained
# eigenvalue is still up to {glue}`overshoot:.0%` below the corrected line. The correction also gives every sample the
# same response $\Sigma$, which matters when the student nearly fits its labels. There it can be too small or too large,
# and `solve` attaches a caveat.
#
# (limits_of_the_theory-tokens)=
# ## Tokens that are not Gaussian
#
# With no strong mode, the central limit theorem makes the scores Gaussian whatever the law of the tokens' entries. So
# one might expect that law not to matter. We try two others, both of variance 1: entries that are $\pm 1$ (the
# *Rademacher* law), and entries with heavy tails (Student's $t$ with 5 degrees of freedom).

# %%
laws = {
    "entries ±1": problem.replace(inputs="rademacher"),
    "heavy-tailed entries": problem.replace(inputs="student"),
}

# %% tags=["hide-input"]
line = np.union1d(np.linspace(min(alphas), max(alphas), line_points).round(3), alphas)
changed = Study(laws, d, seeds, alpha=alphas, line=line, store=store)
gaussian = hd.learning_curve(problem, alpha=line, store=store)

fig, axes = plotting.panels(2, sharey=True)
for ax, letter, name in zip(axes, "ab", laws, strict=True):
    own = changed.where("case == @name")
    plotting.theory(ax, gaussian, "alpha", "test_error", like="paper")
    plotting.theory(ax, own.theory, "alpha", "test_error", like="theory", label="corrected theory")
    plotting.runs(ax, own.runs, "alpha", "test_error", label="training")
    ax.set_title(f"({letter}) {name}")
plotting.legend(fig)
report.figure(
    "broken_assumptions",
    fig,
    caption=f"""The law of the tokens moves training off the paper's line (grey), upwards in (a) and downwards in (b).
    The black lines allow for the spread of the tokens' length. $\\lambda = {weight_decay}$, $d = {d}$, {seeds} seeds.""",
    alt="""Two learning curves. In the first the points lie above a grey line and on a black one. In the second they
    lie between the grey line and a dashed black one below it.""",
)

from_paper = compare(changed.runs, gaussian, "alpha", by="case")
report.agreement(
    f"At $d = {d}$, entries that are ±1 or heavy-tailed move the learning curve off the paper's.",
    from_paper,
    what="median gap from the paper's theory",
    at_least=0.03,
    scope="limit",
)
signs = changed.where("case == 'entries ±1'").gaps()
heavy = changed.where("case == 'heavy-tailed entries'").gaps()
report.agreement(
    "With the spread of length, the theory predicts the curve for entries that are ±1.",
    signs,
    at_most=0.04,
    worst=0.1,
)
report.agreement(
    f"At $d = {d}$, training on heavy-tailed entries has not reached the corrected curve.",
    heavy,
    at_least=0.04,
)

entries = np.random.default_rng(0).standard_t(5, (10000, d)) / np.sqrt(5 / 3)
lower, upper = np.percentile(np.sum(entries**2, axis=1), [25, 75])
deviation = (upper - lower) / 1.349  # a Gaussian's quartiles are 1.349 deviations apart
shifts = from_paper.groupby("case")["gap"].median(skipna=False)
report.glue(
    d=d,
    signs_shift=shifts["entries ±1"],
    heavy_shift=-shifts["heavy-tailed entries"],
    signs_gap=signs["gap"].abs().median(skipna=False),
    heavy_gap=heavy["gap"].median(skipna=False),
    typical_omega=deviation**2 / d - 2,
)
report.verdict(
    f"""The theory's error falls like $1/d$, except where an assumption fails: on the interpolation peak, which has many
    minima, and for strong modes or other tokens, which need corrected equations. Entries of $\\pm 1$, for example,
    typically raise the test error by {shifts["entries ±1"]:.0%}."""
)

# %% [markdown]
# The law does matter. In the median, entries of $\pm 1$ raise the error by {glue}`signs_shift:.0%`, and heavy tails
# lower it by {glue}`heavy_shift:.0%`. The scores are indeed Gaussian, but one kind of them has another variance.
#
# A matrix with no negative eigenvalue has a positive mean eigenvalue $\tau = \operatorname{Tr} S/d$, so it contains a
# multiple of the identity, $\tau \mathbb 1$. That part adds $\tau\,(\|x_a\|^2 - d)/\sqrt d$ to the score of a token with
# itself, which therefore feels how much the tokens vary in length:
#
# $$
# \begin{gathered}
# \operatorname{Var} H_{aa} = 2q + \omega\, \tau^2, \\
# \omega = \operatorname{Var} \|x\|^2/d - 2 .
# \end{gathered}
# $$ (limits_of_the_theory-variance)
#
# We call $\omega$ the *spread of length*. It is 0 for Gaussian entries, $-2$ for entries of $\pm 1$, and 6 for our heavy
# tails, at every $d$. Now, a student that fits noise gains many small eigenvalues, and so too large a $\tau$. Tokens
# that all have one length cannot see this, and let the noise grow. Tokens that vary much in length see it well, and
# hold the noise back. That is why the two curves move in opposite directions.
#
# {ref}`realistic_heads-inputs` puts $\omega$ into the equations, which gives the black lines. In (a) they are right to
# {glue}`signs_gap:.1%` in the median. In (b) training goes only part of the way, and is typically {glue}`heavy_gap:.0%`
# above the line. The likely reason is that most of this $\omega$ comes from rare huge entries, which a token of only
# {glue}`d` entries seldom has: the middle half of the tokens vary in length as if $\omega$ were
# {glue}`typical_omega:.1f`.
#
# ## What still has no theory
#
# Much that the paper leaves out needs only new parts in the same argument. The next chapters supply them for
# {doc}`other losses and a mask <losses_and_masks>`, for {doc}`narrow heads with separate queries and keys
# <realistic_heads>`, and for {ref}`real sequences <real_transformers-tokens>` with a mean and a covariance of their
# own. But for three things we have no equations:
#
# - **The many minima of the interpolation peak.** A theory of the train loss and the norm there must say which minimum
#   an optimiser finds. For a target of very low rank or very noisy labels, we do not even know whether the equations
#   keep a finite solution as $\lambda \to 0$.
# - **What a mean and a covariance miss about text,** such as rare huge activations, or words that repeat.
# - **The rest of a transformer:** values and a feed-forward layer that are learned too, depth, and sequences whose
#   length grows with $d$.
#
# ## What to remember
#
# Where its assumptions hold, the theory's error falls like $1/d$, and is small for heads that we can train.
# On the interpolation peak there are many minima, so trust the predicted test error there more than the train loss.
# A mode strong enough to dominate the scores seems weaker than it is, which `solve` corrects by default. The law of the
# tokens matters through the spread of their length. A caveat warns of most of this, but none can tell you that your $d$
# is too small.
#
# ## Exercises
#
# **1.** If {eq}`limits_of_the_theory-variance` is the reason, when should entries of $\pm 1$ *not* matter?
#
# :::{admonition} Solution
# :class: dropdown
# When the target's $\tau$ is small, and the student's is no larger. So take a target of low rank, and raise the weight
# decay until the cut removes the noise. In the folded cell the difference between the two laws fades along with the
# student's excess of $\tau$ over the target's.
# :::

# %% tags=["hide-cell"]
slim = problem.replace(target=hd.MarchenkoPastur(0.05))
settings = {"weight_decay": [0.01, 0.03, 0.1], "inputs": ["gaussian", "rademacher"]}
slim_runs = hd.sweep(slim, d, seeds, store=store, **settings)
slim_runs["test error"] = slim_runs["test_error"]
slim_runs["excess of $\\tau$"] = slim_runs["eigenvalues"].map(np.mean) - slim.target.mean
means = slim_runs.groupby(list(settings))[["test error", "excess of $\\tau$"]].mean(skipna=False)
report.table(means.reset_index(), formats=".3g")

# %% [markdown]
# **2.** What would go wrong if the first step of message passing did not subtract $\Sigma g$?
#
# :::{admonition} Solution
# :class: dropdown
# The present $S$ was built from these very samples, so its scores on them are already pulled towards their labels.
# Without the subtraction they would look better than a fresh sample's, and the algorithm would count the same evidence
# twice. The sum of the forces would then no longer be the target plus independent noise.
# :::
#
# **3.** In linear regression without a penalty, the norm of the fit diverges at the interpolation threshold. Does that
# of the tied student? Solve at the threshold with `weight_decay=0`.
#
# :::{admonition} Solution
# :class: dropdown
# No. A linear fit runs out of room when the labels fix all of its coefficients, and the last direction to be fixed is
# barely measured, so the fit is huge along it. The tied student may have no negative eigenvalue, and meets that wall
# first, while its norm is finite. The folded cell gives the value.
# :::

# %% tags=["hide-cell"]
edge = hd.thresholds(problem).interpolation
at_edge = hd.solve(problem.replace(alpha=edge, weight_decay=0), store=store)
print(f"At the threshold, α = {edge:.3f}, the squared norm is q = {at_edge.q:.2f}.")
