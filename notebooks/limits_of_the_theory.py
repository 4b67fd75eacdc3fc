# %% [markdown]
# # Where the theory stops
#
# State evolution assumes Gaussian data, a large dimension and a single minimum. We test the algorithm
# behind it and then break each assumption in turn: the theory's error falls like $1/d$, it knows roughly where
# minima multiply, and it needs new equations when the tokens or the layer change.

# %% tags=["parameters"]
kappa0 = 0.5
noise = 0.5
weight_decay = 0.01
seeds = 4
d = 100
amp_d = 150
map_d = 40
map_size = 10
map_least_weight_decay = 1e-5
starts = 4
peak_d = 50
peak_alphas = [0.1, 0.125, 0.145, 0.165, 0.19, 0.22, 0.26, 0.32]
peak_weight_decays = [1e-6]
dimensions = [25, 36, 50, 70, 100, 140, 200]
size_seeds = 16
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

report = Report("limits_of_the_theory", lead="broken_assumptions", store=store)
warnings.simplefilter("ignore", hd.CaveatWarning)  # the figures dash a line that has a caveat
problem = hd.Problem(hd.MarchenkoPastur(kappa0), 0.5, weight_decay, noise)


def unfinished(*grid, **options):
    """A sweep whose runs may stop short. The text says how many did."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*did not converge")
        return hd.sweep(*grid, store=store, **options)


# %% [markdown]
# (limits_of_the_theory-algorithm)=
# ## The algorithm behind the equations
#
# The leave-one-out argument of {ref}`erm_asymptotics-equations` can be run as an algorithm on one data
# set, with averages over its samples in place of expectations. This is *approximate message passing*
# (AMP). Write $\mathcal A(S)$ for all the samples' scores, and $\mathcal A^*$ for its adjoint. From
# $S = 0$ and $g = 0$, repeat:
#
# 1. $z = \mathcal A(S) - \Sigma g$. This takes away each sample's own pull, so $z$ is what its scores would
#    be had it been left out.
# 2. Solve each sample's proximal problem for its new $g$, and average to get $\hat\Sigma$.
# 3. $R = (2/d)\, \mathcal A^*(g) + \hat\Sigma S$. The theory says that this is
#    $\hat m S_0 + \sqrt{\hat q}\, Z$.
# 4. $S = \operatorname{ReLU}(R - 2\tilde\lambda \mathbb 1)/\hat\Sigma$, and $\Sigma$ is the mean response of
#    that map.
#
# Two things should be true. The iterates should follow those of state evolution, step by step. And a
# fixed point is a stationary point of the objective, so AMP should end where L-BFGS does.

# %%
evolution = hd.state_evolution(problem, steps=8)
undamped = {"optimizer": "amp", "learning_rate": 1, "max_steps": 8, "record": True}
runs = unfinished(problem, amp_d, seeds, **undamped)  # all stop after eight steps

# %% tags=["hide-input"]
both = unfinished(problem, d, optimizer=["amp", "lbfgs"], tol=1e-4, keep="query_key")
amp, lbfgs = both["query_key"]
distance = np.linalg.norm(amp - lbfgs) / np.linalg.norm(lbfgs)

names = ["m", "q", "sigma"]
iterates = pd.DataFrame({k: np.hstack([*runs[f"history_{k}"]]) for k in ["step", *names]})
fig, axes = plotting.panels(2)
for ax, y, symbol, marker in zip(
    axes[[0, 0, 1]], names, ["$m$", "$q$", r"$\Sigma$"], "os^", strict=True
):
    plotting.theory(ax, evolution, "step", y, like="theory", label=f"_state evolution, {y}")
    plotting.runs(ax, iterates, "step", y, like="amp", label=f"AMP, {symbol}", marker=marker)
axes[0].set(title="(a) overlap and norm", ylabel="$m$, $q$")
axes[1].set(title="(b) response", ylabel=r"$\Sigma$")
plotting.legend(fig)
report.figure(
    "message_passing",
    fig,
    caption=f"""Undamped message passing on data (points) follows state evolution (lines) at every step.
    $\\alpha = {problem.alpha}$, $\\lambda = {weight_decay}$, $d = {amp_d}$, {seeds} seeds.""",
    alt="Three quantities against the step number, with points on the lines as they rise and settle.",
)
report.check(
    "The iterates of message passing follow state evolution.",
    [compare(iterates.query("step > 0"), evolution, "step", y)["gap"].abs() for y in names],
    reduce="max",
    what="largest gap in each of $m$, $q$ and $\\Sigma$",
    at_most=0.05,
    worst=0.15,
    fmt=".1%",
)
report.check(
    "Message passing ends at the minimiser that L-BFGS finds.",
    distance if both["converged"].all() else np.nan,
    what="relative distance between the two matrices",
    at_most=1e-3,
    fmt=".0e",
)

# %% [markdown]
# To converge, AMP needs some damping, which it has by default. On the interpolation peak it does not
# converge at all, and says so:

# %%
on_the_peak = problem.replace(alpha=0.22, weight_decay=1e-5)
report.table(unfinished(on_the_peak, map_d, optimizer="amp")[["converged", "status"]])

# %% [markdown]
# (limits_of_the_theory-minima)=
# ## Where minima multiply
#
# There are two alarms. The first is the paper's, the *replicon*. Run two copies of AMP from nearby
# points, and each step multiplies their squared distance by
#
# $$
# \begin{aligned}
# & \text{replicon} = \frac{2\alpha}{\hat\Sigma^2}\; \mathbb E \Big\| \frac{\partial g}{\partial z} \Big\|_F^2 \\
# & \quad \times \mathbb E \Big( \frac{(x - \varepsilon)_+ - (y - \varepsilon)_+}{x - y} \Big)^2 ,
# \end{aligned}
# $$
#
# where $x$ and $y$ are drawn independently from $\mu_\delta$. The paper's prediction needs this to be below 1. But it
# is built from derivatives, and does not see a sample whose $h^*$ *jumps*, when its label's minimum vanishes. So this book adds the
# *jump share*, the relative difference between the two forms of $\hat\Sigma$ in {ref}`erm_asymptotics-equations`: one
# counts the jumps, and the other, taken only where $g$ is smooth, does not.
#
# Do they predict anything? At each point of a map we train on one data set from several random starts, and
# measure how far apart the runs end.

# %%
grid = {
    "weight_decay": np.geomspace(map_least_weight_decay, 0.01, map_size),
    "alpha": np.geomspace(0.07, 0.7, map_size),
}
alarms = hd.learning_curve(problem, store=store, **grid)
ends = unfinished(problem, map_d, init_seed=range(starts), keep="query_key", **grid)


# %% tags=["hide-input"]
def spread(matrices):
    """The root-mean-square distance from the mean matrix, relative to its norm."""
    S = np.stack(matrices)
    return np.linalg.norm(S.std(axis=0)) / np.linalg.norm(S.mean(axis=0))


minima = ends.query("converged").groupby(list(grid))["query_key"]
alarms = alarms.join(minima.apply(spread).rename("spread"), on=list(grid))

fig, axes = plotting.panels(4, height=3.7)
maps = {
    "replicon": "(a) replicon",
    "jump_share": "(b) jump share",
    "spread": "(c) spread of the runs",
}
for ax, value in zip(axes, maps, strict=False):
    plotting.heatmap(ax, alarms, "alpha", "weight_decay", value, label=maps[value])
    ax.set_xticks([0.1, 0.2, 0.4], labels=[0.1, 0.2, 0.4])
    ax.minorticks_off()
axes[3].plot(alarms["jump_share"], alarms["spread"], "o", alpha=0.6, label="one cell")
plotting.threshold(axes[3], 0.02, "_caveat")
plotting.threshold(axes[3], 0.05, "_different minima", horizontal=True)
axes[3].set(title="(d) alarm and outcome", xlabel="jump share", ylabel="spread", yscale="log")
report.figure(
    "landscape",
    fig,
    caption=f"""The two alarms (a, b), and the spread of {starts} training runs on the same data
    (c), at $d = {map_d}$. In (d) the dotted lines are the caveat's limit and a spread of 5%. Spreads below 1%
    are set by the tolerance at which training stops.""",
    alt="""Three heat maps over samples and weight decay, all brightest at small weight decay just past the
    interpolation threshold, and a scatter plot of spread against jump share.""",
)
many, warned = alarms["spread"] > 0.05, alarms["caveat_kinds"].str.contains("jumps", na=False)
for alarm, raised, expect, scope in [
    ("the replicon is at least 1", alarms["replicon"] >= 1, "fails", "limit"),
    ("the jump share gives a caveat", warned, "in part", "ours"),
]:
    report.check(
        f"Where runs end in different minima, {alarm}.",
        raised.where(alarms["error"].isna())[many],
        reduce="mean",
        what="share of such cells",
        at_least=2 / 3,
        worst=1 / 3,
        fmt=".0%",
        expect=expect,
        scope=scope,
    )
report.glue(
    replicon=alarms["replicon"].max(skipna=False),
    many=sum(many),
    caught=sum(many & warned),
    false_alarms=sum(warned & ~many),
    unfinished=sum(~ends["converged"]),
    map_runs=len(ends),
)

# %% [markdown]
# The replicon never passes {glue}`replicon:.2f`, so by that test the whole map is safe, although it does peak in
# the right place. Yet in
# {glue}`many` cells the runs end more than 5% apart. The jump share flags {glue}`caught` of them, those on the
# peak's ridge, and {glue}`false_alarms` cells in which these few starts agree. It is a guide
# and no guarantee: at this small $d$ a run can also get stuck in a cell with no jumps at all. (A run that does not
# converge is at no minimum, and is left out of the spread: here {glue}`unfinished` of {glue}`map_runs`.)
#
# ## The ridgeless peak
#
# In linear regression the error diverges at the interpolation threshold, and so does the norm of the direct
# student. The tied student is different. Its matrix must have no negative eigenvalue, and at the threshold that constraint
# keeps its norm finite. This section is the book's own reading of the equations.

# %%
edge = hd.thresholds(problem).interpolation
top = hd.solve(problem.replace(alpha=edge, weight_decay=0), store=store)

# %% tags=["hide-input"]
line = [*np.linspace(min(peak_alphas), max(peak_alphas), line_points).round(4), 0.98 * edge, edge]
grid = {"weight_decay": peak_weight_decays, "alpha": peak_alphas}
peak = Study(problem, peak_d, seeds, store=store, line=line, **grid)
limit = hd.learning_curve(problem, weight_decay=0, alpha=sorted(line), store=store)
peak.theory = pd.concat([limit, peak.theory])

fig, axes = plotting.panels(2, height=4.1)
for ax, y, title in zip(axes, ["test_error", "q"], ["(a) test error", "(b) norm"], strict=True):
    peak.draw(ax, y=y, by="weight_decay")
    plotting.threshold(ax, edge, "_interpolation")
    ax.set_title(title)
plotting.legend(fig)
report.figure(
    "peak",
    fig,
    caption=f"""As $\\lambda \\to 0$ the test error has a cusp of finite height at the threshold (dotted).
    Beyond it the predicted error falls, while the predicted norm (b) grows further before it turns.
    The trained norm turns sooner, and falls below it. $d = {peak_d}$, {seeds} seeds.""",
    alt="""Test error and squared norm against samples. The limit rises steeply to a corner. Training points
    make a rounder and lower peak, and beyond it their norm lies below the line.""",
)
beyond = peak.where(f"alpha > {edge} and weight_decay == {min(peak_weight_decays)}")
norms, errors = beyond.gaps("q"), beyond.gaps()
report.check(
    "Above the interpolation threshold, a nearly ridgeless student has the norm predicted.",
    norms["gap"].abs(),
    what="gap in $q$",
    at_most=0.1,
    worst=0.2,
    fmt=".1%",
    expect="in part",
    scope="limit",
)
report.glue(
    height=top.test_error,
    top_q=top.q,
    highest=errors["mean"].max(skipna=False),
    shortfall=-errors["gap"].min(skipna=False),
    most_q=norms["mean"].max(skipna=False),
    most_theory_q=norms["theory"].max(skipna=False),
    norm_shortfall=-norms["gap"].min(skipna=False),
)

# %% [markdown]
# At the threshold the theory has $q$ = {glue}`top_q:.2f` and a test error of {glue}`height:.3f`. Training
# reaches {glue}`highest:.3f`: a finite $d$ and a positive $\lambda$ both round the cusp. Just above the
# threshold the jumps begin. The theory's student gives up on single samples, and its norm goes on growing, to
# {glue}`most_theory_q:.1f`. Training follows part of the way. Its norm turns at {glue}`most_q:.1f`, and is up to
# {glue}`norm_shortfall:.0%` below the line. The test error cares less for the norm, and is at most {glue}`shortfall:.0%` below. As in {doc}`erm_asymptotics`,
# these runs start on a convex loss, which picks one minimum among many.
#
# Among the jumps the equations can have a second solution with a much larger $q$, a larger train loss and
# a replicon above 1, which `solve` looks out for and discards. For a narrow target or strong noise, $q$
# can grow without bound as $\lambda \to 0$, and `solve` then gives a caveat or raises an error. Whether a finite
# solution exists there is open.
#
# ## Finite size
#
# The theory is for $d = \infty$. One run differs from it by a random amount, because of its own target and
# data, and by a bias that no number of seeds removes.

# %%
middle = problem.replace(alpha=0.2)
limit = hd.solve(middle, accuracy=1e-4, store=store)
sized = pd.concat(
    hd.sweep(middle, size, size_seeds * (4 if size <= 70 else 1), store=store)
    for size in dimensions
)

# %% tags=["hide-input"]
sized["gap"] = sized["test_error"] / limit.test_error - 1
typical = sized.groupby("d")["gap"].agg(lambda gaps: (gaps**2).mean(skipna=False) ** 0.5)
rate = scaling.fit_slope(typical.index, typical)

fig, ax = plotting.panels()
fitted = rate.prefactor * typical.index**rate.exponent
ax.plot(typical.index, fitted, "k", label=f"fit, $d^{{{rate.exponent:.2f}}}$")
ax.plot(typical, "s", color=plotting.color("null"), label="one run (root mean square)")
plotting.runs(ax, sized, "d", "gap", label="mean over seeds")
ax.set(xscale="log", yscale="log", ylabel="relative gap in test error")
ax.set_xticks(dimensions, labels=dimensions)
ax.set_xticks([], minor=True)
plotting.legend(ax, loc="lower left")
report.figure(
    "finite_size",
    fig,
    caption=f"""The gap between training and theory against the dimension. $\\alpha = {middle.alpha}$,
    $\\lambda = {weight_decay}$; {size_seeds} seeds, and four times as many for $d \\le 70$.""",
    alt="Two rows of points falling along straight lines on logarithmic axes.",
)
report.check(
    "The gap between one run and the theory closes like $1/d$.",
    rate.exponent,
    what="fitted exponent",
    at_least=-1.25,
    at_most=-0.75,
    fmt=".2f",
)
bias = sized.groupby("d")["gap"].mean() / typical
report.glue(rate=rate.exponent, rate_error=rate.standard_error, bias=bias.median())

# %% [markdown]
# The fitted exponent is {glue}`rate:.2f` ± {glue}`rate_error:.2f`. For the scatter, $1/d$ is the usual
# $1/\sqrt N$, since there are of the order of $d^2$ parameters and samples. But much of the gap is bias: training
# is a little worse than the theory, and the mean gap is typically {glue}`bias:.0%` of a single run's. The scores' excess
# kurtosis, a likely cause, is also of order $1/d$.
#
# ## Broken assumptions
#
# Now we change one thing at a time in training. First we ask whether the paper's line survives.
# Then we test the equations of this book's own that `solve` has for that change.
#
# | change | how |
# |---|---|
# | Rademacher tokens | each entry is $\pm 1$ |
# | heavy-tailed tokens | Student's $t$ with 5 degrees of freedom, scaled to variance 1 |
# | correlated tokens | the same coordinate of two tokens has correlation 0.3 |
# | narrow student | width $\kappa = 1/4$, with $\lambda$ doubled so that $\tilde\lambda$ is unchanged |
# | untied weights | separate queries and keys, $S = U V^\top/\sqrt{pd}$ |

# %%
changes = {
    "nothing changed": {},
    "Rademacher tokens": {"inputs": "rademacher"},
    "heavy-tailed tokens": {"inputs": "student"},
    "correlated tokens": {"inputs": hd.Tokens(positions=0.3)},
    "narrow student": {"width": 0.25, "weight_decay": 2 * weight_decay},
    "untied weights": {"model": "untied"},
}
changed = {name: problem.replace(**change) for name, change in changes.items()}
broken = Study(changed, d, seeds, alpha=alphas, store=store)

# %% tags=["hide-input"]
line = np.union1d(np.linspace(min(alphas), max(alphas), line_points).round(3), alphas)
unchanged = hd.learning_curve(problem, alpha=line, store=store)

fig, axes = plotting.panels(6, height=2.5, sharex=True, sharey=True)
for ax, letter, name in zip(axes, "abcdef", changes, strict=True):
    own = broken.where("case == @name")
    plotting.theory(ax, unchanged, "alpha", "test_error", like="paper")
    if changes[name]:
        plotting.theory(
            ax, own.theory, "alpha", "test_error", like="theory", label="extended theory"
        )
    plotting.runs(ax, own.runs, "alpha", "test_error", label="training")
    ax.set_title(f"({letter}) {name}")
    ax.label_outer()
plotting.legend(fig)
report.figure(
    "broken_assumptions",
    fig,
    caption=f"""One assumption is broken in each of (b) to (f), and training leaves the paper's line (grey).
    It follows the equations made for that change (black), though with heavy tails (c) only half of the
    way, as the caveat on that dashed line warns.
    $\\lambda = {weight_decay}$, doubled in (e); $d = {d}$, {seeds} seeds.""",
    alt="""Six learning curves. In the first the points lie on the paper's line. In the others they lie below
    or above it, and in four of those a second line runs through them. For heavy tails they lie between the lines.""",
)
gaps, left = compare(broken.runs, unchanged, "alpha", by="case"), broken.gaps()
for name in list(changes)[1:]:
    report.agreement(
        f"The learning curve is unchanged with {'a ' * (name == 'narrow student')}{name}.",
        gaps.query("case == @name"),
        what="median gap from the paper's theory",
        at_most=0.03,
        worst=0.1,
        expect="in part" if name.startswith(("heavy", "correlated")) else "fails",
        scope="limit",
    )
heavy = left["case"] == "heavy-tailed tokens"
report.agreement(
    "Extended equations predict the curve for Rademacher or correlated tokens, a narrow student and untied weights.",
    left[~heavy],
    at_most=0.04,
    worst=0.1,
)
report.agreement(
    "At a moderate $d$, extended equations predict the curve for tokens with heavy-tailed entries.",
    left[heavy],
    at_most=0.04,
    expect="fails",
)
survival = pd.DataFrame(
    {
        "error, paper": gaps.groupby("case")["gap"].median(skipna=False),
        "error, extended": left.groupby("case")["gap"].median(skipna=False),
        "fall": gaps.groupby("case")["mean"].agg(lambda e: e.iloc[-1] / e.iloc[0] - 1),
        "rank": broken.runs.groupby("case")["rank"].max(skipna=False),
    }
).rename_axis("change")
report.verdict(
    f"""Changing the tokens or the layer moves training off the paper's curve, by up to
    {survival["error, paper"].abs().max():.0%} in the median; extended equations follow it, except for heavy tails ({left["gap"][heavy].median():.0%} off), and on the
    interpolation peak the trained norm stays below the prediction."""
)
entries = np.random.default_rng(0).standard_t(5, (10000, d)) * 0.6**0.5
lower, upper = np.percentile(np.sum(entries**2, axis=1), [25, 75])
# A Gaussian's quartiles are 1.349 standard deviations apart, and Var ‖x‖² = d (m4 − 1).
report.glue(typical_excess=((upper - lower) / 1.349) ** 2 / d - 2, d=d)

# %% [markdown]
# One might have expected the central limit theorem to make the law of the tokens irrelevant. It does make
# the scores Gaussian, but a token's score *with itself* remembers the fourth moment $m_4$ of the entries:
#
# $$
# \operatorname{Var} H_{aa} = 2q + \frac{m_4 - 3}{d} \sum_i S_{ii}^2 .
# $$ (limits_of_the_theory-variance)
#
# A matrix with no negative eigenvalue has a large diagonal, $S_{ii} \approx \operatorname{Tr} S/d$, so the last
# term does not vanish as $d$ grows. It changes the size of the labels' scores. It also changes how well the data
# measure the student's *trace*. Rademacher tokens ($m_4 = 1$) do not see the diagonal at all, and let the noise
# bulk grow; heavy tails ($m_4 = 9$) see it better, and hold the bulk back. So their curves move in opposite
# directions. Exercise 1 tests this explanation.
#
# With heavy tails, training stops about halfway to the extended line, because the limit is still far away. Much of
# $m_4$ comes from rare huge entries, which most tokens do not have. At $d$ = {glue}`d` the middle half of the tokens
# vary in length as if $m_4 - 3$ were {glue}`typical_excess:.1f`, where the equations use 6.
#
# Correlated tokens resemble each other, so the scores in a row differ less. There is then less to miss, but a sample
# also tells less, and their curve crosses the paper's. The narrow student follows the paper's line only until the predicted
# rank passes its width. The untied student has twice as many entries to learn, and does not know that $S_0$ is
# symmetric or that its eigenvalues are not negative.

# %% tags=["hide-input"]
report.table(
    survival.loc[list(changes)],
    """What survives. The errors are the medians of training's signed gaps from each theory; the checks above drop the
    signs first. The *fall* is the change in the trained error along the curve, and the *rank* is the largest of any
    run, divided by $d$.""",
    formats=dict.fromkeys(survival, "+.1%") | {"rank": ".2f"},
)

# %% [markdown]
# The broad picture survives: the error falls with data, and weight decay keeps the rank below $d$. The paper's numbers
# do not, and the untied curve even changes shape, with a plateau where the tied one goes on falling. But its
# *method* does. Each black line is the same leave-one-out argument with one part replaced: the covariance of a
# sample's scores, a second cut that keeps only $\kappa d$ eigenvalues, as in narrow quadratic networks
# {cite:p}`girardin_width`, or the matrices that the student can form. {doc}`realistic_heads` derives them.
#
# ## What still has no theory
#
# - **Tokens whose dependence goes beyond a correlation between positions,** as that of words in a sentence does.
# - **The train loss and the norm on the interpolation peak.** Where samples jump, the equations still give the test error,
#   but training ends with a higher train loss and a smaller norm. A theory of those must describe many minima, and which of them an
#   optimiser finds.
# - **The rest of a transformer:** values and a feed-forward layer that are learned too, depth, and
#   sequences whose length grows with $d$.
#
# ## Exercises
#
# **1.** If {eq}`limits_of_the_theory-variance` is the reason, when should Rademacher tokens *not* matter?
#
# :::{admonition} Solution
# :class: dropdown
# When the target's trace is small, and the student's is no larger. So take a narrow target, and raise the weight
# decay until the noise bulk is gone. In the folded cell the effect fades along with the excess trace.
# :::

# %% tags=["hide-cell"]
slim = problem.replace(target=hd.MarchenkoPastur(0.05))
grid = {"weight_decay": [0.01, 0.03, 0.1], "inputs": ["gaussian", "rademacher"]}
laws = hd.sweep(slim, d, seeds, store=store, **grid)
laws["excess trace over $d$"] = laws["eigenvalues"].map(np.mean) - slim.target.mean
means = laws.groupby(list(grid))[["test_error", "excess trace over $d$"]].mean(skipna=False)
report.table(means.reset_index(), formats=".3g")

# %% [markdown]
# **2.** Why does the first step of AMP subtract $\Sigma g$? What would go wrong without it?
#
# :::{admonition} Solution
# :class: dropdown
# The current $S$ was built from these very samples, so its scores on them are already pulled towards their
# labels, by $\Sigma g$. Without the correction $z$ would look better than a fresh sample's scores, the
# algorithm would count the same evidence twice, and $R$ would no longer be the target plus independent noise.
# :::
