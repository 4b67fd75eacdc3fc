# %% [markdown]
# # Where the theory stops
#
# State evolution assumes Gaussian data, a large dimension and a single minimum. We test the algorithm
# behind it and then break each assumption in turn: the theory forgives a small $d$, knows roughly where
# minima multiply, and needs new equations when the tokens or the layer change.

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
import contextlib
import warnings

import numpy as np
import pandas as pd

import hdattention as hd
from hdattention import plotting, scaling
from hdattention.report import Report, compare

report = Report("limits_of_the_theory", lead="broken_assumptions", store=store)
problem = hd.Problem(hd.MarchenkoPastur(kappa0), alpha=0.5, weight_decay=weight_decay, noise=noise)


@contextlib.contextmanager
def stopping_short():
    """For runs that are expected not to converge. The text says how many did not."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*did not converge")
        yield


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
with stopping_short():  # all of them: we stop after eight steps
    runs = hd.sweep(problem, d=amp_d, seeds=seeds, store=store, **undamped)

# %% tags=["hide-input"]
with stopping_short():  # then the check below says "not measured"
    both = hd.sweep(problem, d, optimizer=["amp", "lbfgs"], tol=1e-4, keep="query_key", store=store)
amp, lbfgs = both["query_key"]
distance = np.linalg.norm(amp - lbfgs) / np.linalg.norm(lbfgs)

names = ["m", "q", "sigma"]
iterates = pd.DataFrame({k: np.hstack([*runs[f"history_{k}"]]) for k in ["step", *names]})
fig, axes = plotting.panels(2)
for ax, y, symbol, marker in zip(
    axes[[0, 0, 1]], names, ["$m$", "$q$", r"$\Sigma$"], "os^", strict=True
):
    plotting.theory(
        ax, evolution, "step", y, like="theory", label="_state evolution, " + y, linewidth=1.2
    )
    plotting.runs(ax, iterates, "step", y, like="amp", label=f"AMP, {symbol}", marker=marker)
axes[0].set(title="(a) overlap and norm", ylabel="$m$, $q$")
axes[1].set(title="(b) response", ylabel=r"$\Sigma$")
for ax in axes:
    plotting.legend(ax, loc="lower right")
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
with stopping_short():
    stuck = hd.simulate(on_the_peak, d=map_d, optimizer="amp", store=store)
print(f"converged: {stuck.converged}, status: {stuck.status}")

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
# where $x$ and $y$ are drawn independently from $\mu_\delta$. The paper's prediction needs this to be below 1. But it is built from derivatives, and does not see a
# sample whose $h^*$ *jumps* between two minima. So this book adds the *jump share*, the relative
# difference between the two forms of $\hat\Sigma$ in {ref}`erm_asymptotics-equations`: one counts the jumps,
# and the other, taken only where $g$ is smooth, does not.
#
# Do they predict anything? At each point of a map we train on one data set from several random starts, and
# measure how far apart the runs end.

# %%
grid = {
    "weight_decay": np.geomspace(map_least_weight_decay, 0.01, map_size),
    "alpha": np.geomspace(0.07, 0.7, map_size),
}
alarms = hd.learning_curve(problem, store=store, **grid)
options = {"init_seed": range(starts), "keep": "query_key", "store": store}
with stopping_short():
    ends = hd.sweep(problem, d=map_d, **options, **grid)


# %% tags=["hide-input"]
def spread(matrices):
    """The root-mean-square distance from the mean matrix, relative to its norm."""
    S = np.stack(matrices)
    return np.linalg.norm(S.std(axis=0)) / np.linalg.norm(S.mean(axis=0))


alarms["spread"] = ends.groupby(list(grid))["query_key"].apply(spread).to_numpy()

fig, axes = plotting.panels(4, height=3.7)
maps = {
    "replicon": {"label": "(a) replicon", "vmax": 1},
    "jump_share": {"label": "(b) jump share"},
    "spread": {"label": "(c) spread of the runs", "vmin": 0},
}
for ax, (value, style) in zip(axes, maps.items(), strict=False):
    plotting.heatmap(ax, alarms, "alpha", "weight_decay", value, **style)
    ax.set_xticks([0.1, 0.2, 0.4], labels=[0.1, 0.2, 0.4])
    ax.tick_params(which="minor", labelbottom=False)
axes[3].plot(alarms["jump_share"], alarms["spread"], "o", alpha=0.6, label="one cell")
plotting.threshold(axes[3], 0.01, "_caveat")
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
solved = alarms["error"].isna()
many, warned = alarms["spread"] > 0.05, alarms["jump_share"] > 0.01
report.check(
    "Where runs end in different minima, the replicon is at least 1.",
    (alarms["replicon"] >= 1).where(solved)[many],
    reduce="mean",
    what="share of such cells",
    at_least=2 / 3,
    worst=1 / 3,
    fmt=".0%",
    expect="fails",
)
report.check(
    "Where runs end in different minima, the jump share gives a caveat.",
    warned.where(solved)[many],
    reduce="mean",
    what="share of such cells",
    at_least=2 / 3,
    worst=1 / 3,
    fmt=".0%",
)
report.glue(
    replicon=alarms["replicon"].max(skipna=False),
    many=int(many.sum()),
    caught=int((many & warned).sum()),
    false_alarms=int((warned & ~many).sum()),
    unfinished=int((~ends["converged"]).sum()),
    map_runs=len(ends),
)

# %% [markdown]
# The replicon never passes {glue}`replicon:.2f`, so by that test the whole map is safe, although it does peak in
# the right place. Yet in
# {glue}`many` cells the runs end more than 5% apart. The jump share flags {glue}`caught` of them. It also
# flags {glue}`false_alarms` cells in which these few starts agree, so it errs on the side of caution. It is a guide
# and no guarantee: at this small $d$ a run can also get stuck in a cell with no jumps at all. (Of the
# {glue}`map_runs` runs, {glue}`unfinished` stopped before converging.)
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
line = np.linspace(min(peak_alphas), max(peak_alphas), line_points).round(4)
line = np.union1d(line, [*peak_alphas, 0.98 * edge, edge])
peak = hd.learning_curve(problem, weight_decay=[0, *peak_weight_decays], alpha=line, store=store)
peak_runs = hd.sweep(
    problem, d=peak_d, seeds=seeds, weight_decay=peak_weight_decays, alpha=peak_alphas, store=store
)

fig, axes = plotting.panels(2, height=4.1)
for ax, y, title in zip(axes, ["test_error", "q"], ["(a) test error", "(b) norm"], strict=True):
    plotting.theory(ax, peak, "alpha", y, by="weight_decay")
    plotting.runs(ax, peak_runs, "alpha", y, by="weight_decay")
    plotting.threshold(ax, edge, "_interpolation")
    ax.set_title(title)
plotting.legend(fig)
report.figure(
    "peak",
    fig,
    caption=f"""As $\\lambda \\to 0$ the test error has a cusp of finite height at the threshold (dotted).
    Beyond it the predicted error falls, while the predicted norm (b) grows further before it turns.
    The trained norm turns at once, and stays below it. $d = {peak_d}$, {seeds} seeds.""",
    alt="""Test error and squared norm against samples. The limit rises steeply to a corner. Training points
    make a rounder and lower peak, and beyond it their norm lies well below the line.""",
)
least = peak_runs[peak_runs["weight_decay"] == min(peak_weight_decays)]
beyond = {
    y: compare(least[least["alpha"] > edge], peak, ["weight_decay", "alpha"], y)
    for y in ("q", "test_error")
}
report.check(
    "Above the interpolation threshold, a nearly ridgeless student has the norm predicted.",
    beyond["q"]["gap"].abs(),
    what="gap in $q$",
    at_most=0.1,
    worst=0.2,
    fmt=".1%",
    expect="fails",
)
report.glue(
    height=top.test_error,
    top_q=top.q,
    highest=beyond["test_error"]["mean"].max(skipna=False),
    shortfall=-beyond["test_error"]["gap"].min(skipna=False),
    most_q=beyond["q"]["mean"].max(skipna=False),
    last_q=beyond["q"]["mean"].iloc[-1],
    most_theory_q=beyond["q"]["theory"].max(skipna=False),
    norm_shortfall=-beyond["q"]["gap"].min(skipna=False),
)

# %% [markdown]
# At the threshold the theory has $q$ = {glue}`top_q:.2f` and a test error of {glue}`height:.3f`. Training
# reaches {glue}`highest:.3f`: a finite $d$ and a positive $\lambda$ both round the cusp. Just above the
# threshold the jumps begin. The theory's student gives up on single samples, and its norm goes on growing, to
# {glue}`most_theory_q:.1f`. Training does not follow. Its norm is finite, and near the line at first, but it falls from
# {glue}`most_q:.1f` to {glue}`last_q:.1f`. It is up to {glue}`norm_shortfall:.0%` below the line, and its test error up to
# {glue}`shortfall:.0%`. As in {doc}`erm_asymptotics`, these runs start on a convex loss, which picks one minimum among many.
#
# Among the jumps the equations can have a second solution with a much larger $q$, a larger train loss and
# a replicon above 1, which `solve` looks out for and discards. For a narrow target or strong noise, $q$
# can grow without bound as $\lambda \to 0$, and `solve` then raises an error. Whether a finite solution
# exists there is open.
#
# ## Finite size
#
# The theory is for $d = \infty$. One run differs from it by a random amount, because of its own target and
# data, and by a bias that no number of seeds removes.

# %%
middle = problem.replace(alpha=0.2)
limit = hd.solve(middle, accuracy=1e-4, store=store)
sized = hd.sweep(middle, d=dimensions, seeds=size_seeds, store=store)

# %% tags=["hide-input"]
if small := [size for size in dimensions if size <= 70]:
    more = hd.sweep(middle, d=small, seeds=range(size_seeds, 4 * size_seeds), store=store)
    sized = pd.concat([sized, more], ignore_index=True)
sized["gap"] = sized["test_error"] / limit.test_error - 1
typical = sized.groupby("d")["gap"].agg(lambda gaps: (gaps**2).mean(skipna=False) ** 0.5)
rate = scaling.fit_slope(typical.index, typical)

fig, ax = plotting.panels()
fitted = rate.prefactor * typical.index**rate.exponent
ax.plot(
    typical.index, fitted, color=plotting.color("theory"), label=f"fit, $d^{{{rate.exponent:.2f}}}$"
)
ax.plot(
    typical.index, typical, "s", color=plotting.color("null"), label="one run (root mean square)"
)
plotting.runs(ax, sized, "d", "gap", label="mean over seeds")
ax.set(xscale="log", yscale="log", ylabel="relative gap in test error")
ax.set_xticks(dimensions, labels=dimensions)
ax.tick_params(which="minor", bottom=False, labelbottom=False)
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
report.glue(rate=rate.exponent, rate_error=rate.standard_error)

# %% [markdown]
# The fitted exponent is {glue}`rate:.2f` ± {glue}`rate_error:.2f`. For the scatter, $1/d$ is the usual
# $1/\sqrt N$, since there are of the order of $d^2$ parameters and samples. But most of the gap is bias: training
# is a little worse than the theory. It falls at the same rate, as does the scores' excess kurtosis.
#
# ## Broken assumptions
#
# Now we change one thing at a time in training. First we ask whether the paper's line survives.
# Where it does not, `solve` has equations of this book's own for four of the five changes, and we test those.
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
    "nothing": {},
    "Rademacher tokens": {"inputs": "rademacher"},
    "heavy-tailed tokens": {"inputs": "student"},
    "correlated tokens": {"inputs": "correlated"},
    "narrow student": {"width": 0.25, "weight_decay": 2 * weight_decay},
    "untied weights": {"model": "untied"},
}
changed = {name: problem.replace(**change) for name, change in changes.items()}
broken = hd.sweep([*changed.values()], d=d, seeds=seeds, alpha=alphas, store=store)

# %% tags=["hide-input"]
broken["change"] = np.repeat([*changes], len(alphas) * seeds)
line = np.union1d(np.linspace(min(alphas), max(alphas), line_points).round(3), alphas)
unchanged = hd.learning_curve(problem, alpha=line, store=store)
covered = [name for name in changes if name not in ("nothing", "correlated tokens")]
extended = hd.learning_curve([changed[name] for name in covered], alpha=alphas, store=store)
extended["change"] = np.repeat(covered, len(alphas))

fig, axes = plotting.panels(6, height=2.5, sharex=True, sharey=True)
for ax, letter, name in zip(axes, "abcdef", changes, strict=True):
    plotting.theory(ax, unchanged, "alpha", "test_error", like="paper")
    if name in covered:
        own = extended[extended["change"] == name]
        plotting.theory(ax, own, "alpha", "test_error", like="theory", label="extended theory")
    plotting.runs(ax, broken[broken["change"] == name], "alpha", "test_error", label="training")
    ax.set_title(f"({letter}) {'nothing changed' if name == 'nothing' else name}")
    ax.label_outer()
plotting.legend(fig)
report.figure(
    "broken_assumptions",
    fig,
    caption=f"""One assumption is broken in each of (b) to (f), and training leaves the paper's line (grey).
    It follows the equations made for that change (black), though with heavy tails (c) only half of the
    way, as the caveat on that dashed line warns. Correlated tokens (d) have none.
    $\\lambda = {weight_decay}$, doubled in (e); $d = {d}$, {seeds} seeds.""",
    alt="""Six learning curves. In the first the points lie on the paper's line. In the others they lie below
    or above it, and in three of those a second line runs through them. For heavy tails they lie between the lines.""",
)
gaps = compare(broken, unchanged, "alpha", by="change")
bounds = {"reduce": "median", "worst": 0.1, "fmt": ".1%"}
texts = {"heavy-tailed tokens": "in part"}
for name in list(changes)[1:]:
    report.check(
        f"The learning curve is unchanged with {'a ' * (name == 'narrow student')}{name}.",
        gaps["gap"][gaps["change"] == name].abs(),
        what="median gap from the paper's theory",
        at_most=0.03,
        expect=texts.get(name, "fails"),
        **bounds,
    )
left = compare(broken[broken["change"].isin(covered)], extended, ["change", "alpha"])
report.check(
    "Extended equations predict the learning curve for other laws of the tokens, for a narrow student and for untied weights.",
    left["gap"].abs().groupby(left["change"]),
    what="median gap from theory, for each change",
    at_most=0.04,
    expect="in part",
    **bounds,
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
# Correlated tokens give the score between two tokens a mean of $0.3 \operatorname{Tr} S/\sqrt d$. That grows
# with $d$ and saturates the softmax, so the error is lower only because the task has become easier. The
# narrow student follows the paper's line until the predicted rank passes its width. The untied
# student has twice as many entries to learn, and does not know that $S_0$ is symmetric or that its eigenvalues
# are not negative.

# %% tags=["hide-input"]
ranks = compare(broken, unchanged, "alpha", "rank", by="change")


def median_gap(table):
    return table.groupby("change")["gap"].median(skipna=False)


survival = pd.DataFrame(
    {
        "error, paper": median_gap(gaps),
        "error, extended": median_gap(left),
        "rank, paper": median_gap(ranks),
        "more data helps": gaps.groupby("change")["mean"].agg(
            lambda e: e.iloc[-1] < 0.6 * e.iloc[0]
        ),
        "rank below $d$": broken.groupby("change")["rank"].max(skipna=False) < 1,
    }
)
report.table(
    survival.loc[list(changes)],
    """What survives. The numbers are training's median gaps from each theory. *More data helps* means that the
    error falls by at least 40% along the curve.""",
    formats="+.1%",
)

# %% [markdown]
# The broad picture survives: the error falls with data, and weight decay collapses the rank. The paper's numbers
# do not, and the untied curve even changes shape, with a plateau where the tied one goes on falling. But its
# *method* does. Each black line is the same leave-one-out argument with one part replaced: the covariance of a
# token's score with itself, a second cut that keeps only $\kappa d$ eigenvalues, as in narrow quadratic networks
# {cite:p}`girardin_width`, or a second, antisymmetric half of $S$. {doc}`realistic_heads` derives them.
#
# ## What still has no theory
#
# - **Tokens that depend on each other** within a sample, as words in a sentence do. `solve` refuses them.
# - **The top of the interpolation peak.** Where samples jump between minima the equations have a solution, but
#   training does not follow its norm. A theory there must describe many minima, and which of them an
#   optimiser finds.
# - **The rest of a transformer:** values and a feed-forward layer that are learned too, positions, depth, and
#   sequences whose length grows with $d$.
#
# ## Exercises
#
# **1.** If {eq}`limits_of_the_theory-variance` is the reason, when should Rademacher tokens *not* matter?
#
# :::{admonition} Solution
# :class: dropdown
# When the target's trace is small, and the student's is no larger. So take a narrow target, and raise the weight
# decay until the noise bulk is gone. In the folded cell the effect disappears along with the excess trace.
# :::

# %% tags=["hide-cell"]
slim = problem.replace(target=hd.MarchenkoPastur(0.05))
grid = {"weight_decay": [0.01, 0.03, 0.1], "inputs": ["gaussian", "rademacher"]}
laws = hd.sweep(slim, d=d, seeds=seeds, store=store, **grid)
laws["trace"] = laws["eigenvalues"].map(np.mean) - slim.target.mean
means = laws.groupby(["weight_decay", "inputs"])[["test_error", "trace"]].mean(skipna=False)
means = means.unstack()
effect = {
    "excess trace over $d$": means["trace", "gaussian"],
    "change in test error": means["test_error", "rademacher"] / means["test_error", "gaussian"] - 1,
}
report.table(
    pd.DataFrame(effect).rename_axis(r"$\lambda$"), formats={"change in test error": "+.1%"}
)

# %% [markdown]
# **2.** Why does the first step of AMP subtract $\Sigma g$? What would go wrong without it?
#
# :::{admonition} Solution
# :class: dropdown
# The current $S$ was built from these very samples, so its scores on them are already pulled towards their
# labels, by $\Sigma g$. Without the correction $z$ would look better than a fresh sample's scores, the
# algorithm would count the same evidence twice, and $R$ would no longer be the target plus independent noise.
# :::
