# %% [markdown]
# # Several heads
#
# A real attention layer has many heads, and the paper has one. If the teacher has two heads and so
# does the student, will each of the student's heads pick one of the teacher's and learn it? We say
# that they *specialise* if they do. This appendix extends the paper's equations to answer that, and
# finds that the heads specialise only once there are enough data. With too few, both learn a blend
# of the two targets.

# %% tags=["parameters"]
kappa0 = 0.2
noise = 0.1
weight_decay = 0.005
d = 60
seeds = 4
alphas = [0.12, 0.2, 0.3, 0.5, 1.0, 2.0]
line_alphas = [0.16, 0.24]  # further points of the theory's line
unspecialised_alphas = [0.12, 0.2, 0.3, 0.5]
example_alpha = 0.3
path_dimensions = [30, 60]
count_alphas = [1.0, 2.0]
head_counts = [1, 2, 3]
dimensions = [30, 45, 60]
store = "results"

# %% tags=["hide-input"]
import warnings

import numpy as np
import pandas as pd

import hdattention as hd
from hdattention import plotting
from hdattention.report import Report, compare

report = Report("several_heads", store=store)
warnings.simplefilter("ignore", hd.CaveatWarning)  # the figures dash a line that has a caveat
target = hd.MarchenkoPastur(kappa0)
problem = hd.Problem(target, 1.0, weight_decay, noise, heads=2, target_heads=2)
CLOSE = {"what": "median gap in test error", "at_most": 0.06, "worst": 0.2}
APART = 0.2  # the separation from which heads count as specialised


def with_separation(table):
    return table.assign(separation=table["own_overlap"] - table["cross_overlap"])


def predicted(alphas, specialised=True, **changes):
    """The theory at each α, a row each. Every point is kept on its own, so sections share them."""
    points = [problem.replace(alpha=alpha, **changes) for alpha in sorted(set(alphas))]
    solved = [hd.solve(point, specialised=specialised, store=store) for point in points]
    return with_separation(pd.DataFrame(each.problem.columns() | each.row() for each in solved))


def trained(alphas, start, d=d, **axes):
    runs = hd.sweep(problem, d, seeds, alpha=alphas, start=start, store=store, **axes)
    return with_separation(runs)


def by_alpha(ax, title, **settings):
    """A logarithmic axis of α, with ticks where training was."""
    ax.set(title=title, xscale="log", **settings)
    ticks = alphas if len(alphas) < 7 else alphas[::2]
    ax.set_xticks(ticks, [f"{alpha:g}" for alpha in ticks])
    ax.minorticks_off()


# %% [markdown]
# ## Why the difference is hard to see
#
# Let the teacher's label be the mean of its heads' attention matrices. Its heads are drawn
# independently, and each has label noise of its own. The student likewise averages $N_h$ tied
# heads, and is trained on the squared error with weight decay, as before.
#
# Take the simplest case, two heads and two tokens. A row of attention is then a sigmoid $f$ of one
# number, the difference of its two scores. If that number is $h + h'$ in one head and $h - h'$ in
# the other, then for a small $h'$ the label is
#
# $$
# \begin{aligned}
# &\tfrac12 \big[f(h + h') + f(h - h')\big] \\
# &\quad \approx f(h) + \tfrac12 f''(h)\, h'^2 .
# \end{aligned}
# $$ (several_heads-mean)
#
# What the heads have in common, $h$, shows at once. What sets them apart shows only through the
# curvature of the sigmoid, and only as a square. So we expect a student to learn the mean of the
# targets first, and to need more data for their difference. Two-layer networks behave in the same
# way {cite:p}`saad_committee,aubin_committee`. For attention, see also
# {cite:t}`sagitova_specialization` and {cite:t}`xu_learning_dynamics`.
#
# ## The equations
#
# The argument of {doc}`erm_asymptotics` goes through, but each of its numbers becomes a small
# matrix, with a row and a column for each head. For example, the overlap of the student's head $j$
# with the teacher's head $l$ is
#
# $$
# m_{jl} = \operatorname{Tr}(S_j S_{0l})/d .
# $$
#
# The same happens to the signal $\hat m$, the noise $\hat q$ and the stiffness $\hat\Sigma$ that
# the samples exert. So each head is pulled by all the targets, and is pushed away from whatever the
# other heads have already learned:
#
# $$
# \begin{aligned}
# \hat\Sigma_{jj}\, \hat S_j = \operatorname{ReLU}\Big(&\sum_l \hat m_{jl} S_{0l} \\
# &+ \sum_l (\hat q^{1/2})_{jl} Z_l \\
# &- \sum_{l \ne j} \hat\Sigma_{jl} \hat S_l - 2\tilde\lambda\, \mathbb 1 \Big).
# \end{aligned}
# $$ (several_heads-map)
#
# The $Z_l$ are independent Gaussian random matrices, and $\tilde\lambda = \lambda\sqrt\kappa$ is
# the weight decay. With one head this is the paper's formula: the target, blurred, cut and scaled.
# With more, each head depends on the others, and there is no formula for the eigenvalues. So
# `solve` draws a few random matrices of moderate size, solves {eq}`several_heads-map` on them
# numerically, and reads off the overlaps. To ask for it, give a `Problem` the arguments `heads=2`
# and `target_heads=2`.
#
# (several_heads-threshold)=
# ## When do two heads specialise?
#
# Heads have no order, so we first pair each of the student's with the target that suits it best.
# Its overlap with that target is its *own* overlap, and that with the other is its *cross* overlap.
# The cross overlap never falls to zero, because two matrices without negative eigenvalues overlap a
# little even if they are unrelated. What tells us that the heads have specialised is the difference
# of the two overlaps, which we call their *separation*.
#
# The theory describes a minimum of the loss, and does not say whether training can find it. So we
# first help training, by starting each head at its own target.

# %% tags=["hide-input"]
theory = predicted([*alphas, *line_alphas])
helped = trained(alphas, start="target")

fig, (left, right) = plotting.panels(2)
for name in ("own", "cross"):
    plotting.theory(left, theory, "alpha", f"{name}_overlap", like=name, label=f"{name} overlap")
    plotting.runs(left, helped, "alpha", f"{name}_overlap", like=name, label=f"{name} overlap")
plotting.theory(right, theory, "alpha", "test_error", like="theory", label="_test error")
plotting.runs(right, helped, "alpha", "test_error", like="theory", label="_test error")
by_alpha(left, "(a) overlaps", ylabel="overlap $m$")
by_alpha(right, "(b) test error", ylim=(0, None))
plotting.legend(fig)
report.figure(
    "specialisation",
    fig,
    caption=f"""With more data, two heads part ways and each learns its own target. Lines are the
    theory, and points are training that starts at the targets. $\\kappa_0 = {kappa0}$,
    $\\Delta = {noise}$, $\\lambda = {weight_decay}$, $d = {d}$, {seeds} seeds.""",
    alt="""Own and cross overlaps that are close at few samples and then fork, and a test error that
    falls throughout. Training points follow both.""",
)
error_gaps = compare(helped, theory, "alpha")
report.agreement(
    "The theory predicts the test error of two heads that start at their targets.",
    error_gaps,
    **CLOSE,
)
overlaps = [compare(helped, theory, "alpha", f"{name}_overlap") for name in ("own", "cross")]
report.check(
    "The theory predicts the own and cross overlaps of two heads, through their specialisation.",
    pd.concat(overlaps).eval("abs(mean - theory)"),
    reduce="max",
    what="largest difference in an overlap",
    at_most=0.1,
    worst=0.2,
    fmt=".3f",
)
report.glue(error_gap=np.median(error_gaps["gap"].abs()), apart=APART)

# %% [markdown]
# With the least data in {numref}`several_heads-specialisation`, each head overlaps its own target
# only a little more than the other, even though it started there. The weak signal in
# {eq}`several_heads-mean` cannot hold it there. With more data the overlaps fork. The theory
# follows training throughout, and its test error is off by {glue}`error_gap:.1%` in the median.
# Where its line is dashed it is only approximate, either because a sample can be fitted in more
# than one way ({doc}`limits_of_the_theory`), or because its few random matrices leave a sampling
# error.
#
# ## Can training find it?
#
# A real student does not start at the answer. This matters here, because the difference of the
# heads enters {eq}`several_heads-mean` as a square. The pull towards a separation is then in
# proportion to the separation that there already is, and heads with none feel no pull at all. The
# equations therefore have a second, *unspecialised* solution, in which each head treats both
# targets alike. To see which of the two training finds, we train again on the same data, from
# random weights.

# %% tags=["hide-input"]
parted = predicted([*alphas, *line_alphas])
blended = predicted(unspecialised_alphas, specialised=False)
from_targets, from_random = trained(alphas, "target"), trained(alphas, "random")
patient = trained([example_alpha], "random", path_dimensions, tol=1e-3)

fig, axes = plotting.panels(2)
for ax, y in zip(axes, ["separation", "test_error"], strict=True):
    plotting.theory(ax, parted, "alpha", y, like="own", label="specialised solution")
    plotting.theory(ax, blended, "alpha", y, like="cross", label="unspecialised solution")
    plotting.runs(ax, from_targets, "alpha", y, like="own", label="from the targets", markersize=7)
    plotting.runs(
        ax, from_random, "alpha", y, like="cross", label="from random weights", markersize=4.5
    )
by_alpha(axes[0], "(a) separation", ylabel="own less cross overlap")
by_alpha(axes[1], "(b) test error", ylim=(0, None))
plotting.legend(fig)
report.figure(
    "starts",
    fig,
    caption=f"""With a middling amount of data, where training ends depends on where it starts. Lines
    are the theory's two solutions, and points are two starts on the same data. $d = {d}$, {seeds}
    seeds.""",
    alt="""Separation and test error against samples. Over a middle range the random starts follow the
    unspecialised line, and the starts at the targets follow the specialised one.""",
)
shortfall = from_targets["separation"] - from_random["separation"]
report.check(
    "At some $\\alpha$, two heads end far less separated from random weights than from the targets.",
    shortfall.groupby(from_targets["alpha"]).mean(skipna=False).to_numpy(),
    reduce="max",
    what="largest mean difference in the separation",
    at_least=0.25,
    fmt=".3f",
)
goal = parted.set_index("alpha")["separation"][example_alpha]
report.check(
    "Unspecialised heads can be stuck, and not just slow: longer training does not always free them.",
    patient["separation"] / goal,
    reduce="min",
    what="least final separation over the predicted one",
    at_most=0.5,
    fmt=".2f",
)
appears = np.interp(APART, parted["separation"], parted["alpha"])
unstable = np.interp(1, blended["growth"], blended["alpha"], left=np.nan, right=np.nan)
report.check(
    "The unspecialised solution stays stable for a while after the specialised one appears.",
    unstable / appears,
    what="$\\alpha$ at which the one turns unstable, over that at which the other appears",
    at_least=1.25,
    fmt=".2f",
)
with_theory = from_random[from_random["alpha"].isin(blended["alpha"])]
stuck = compare(with_theory, blended, "alpha", by="separation").query("not separation > @APART")
report.agreement(
    "The unspecialised solution predicts the test error of the runs that do not specialise.",
    stuck,
    **CLOSE,
)
report.verdict(
    f"""The theory has two heads specialise from $\\alpha \\approx {appears:.2f}$, and training that
    starts at the targets follows it. But from random weights some runs are still stuck at
    $\\alpha = {stuck["alpha"].max():g}$, and a student with a head too few is predicted less
    well."""
)
patient_means = patient.groupby("d")["separation"].mean(skipna=False)
report.glue(
    appears=appears,
    unstable=unstable,
    last_stuck=stuck["alpha"].max(),
    stuck_gap=stuck["gap"].abs().median(skipna=False),
    example_alpha=example_alpha,
    goal=goal,
    small_d=patient_means.index[0],
    large_d=patient_means.index[-1],
    small_d_reached=patient_means.iloc[0],
    large_d_reached=patient_means.iloc[-1],
)

# %% [markdown]
# With plenty of data, the two starts in {numref}`several_heads-starts` agree. With less, a random
# start often stays unspecialised, and pays with a higher test error. The second solution predicts
# that error to {glue}`stuck_gap:.1%`, in the median over the runs whose separation stays below
# {glue}`apart`.
#
# The theory explains part of this. Its specialised solution reaches that separation at
# $\alpha$ = {glue}`appears:.2f`. But up to $\alpha$ = {glue}`unstable:.2f` the unspecialised one is
# stable: give the heads a small separation, iterate the equations, and it dies away. In between, a
# better solution exists, but nothing leads a random start to it.
#
# Training stays stuck for longer than that, in some runs as far as $\alpha$ = {glue}`last_stuck:g`,
# and patience does not always cure it. At $\alpha$ = {glue}`example_alpha` the specialised solution
# has a separation of {glue}`goal:.2f`. Runs that go on until a ten times stricter test of
# convergence is met reach, on average, {glue}`small_d_reached:.2f` at $d$ = {glue}`small_d`, and
# only {glue}`large_d_reached:.2f` at $d$ = {glue}`large_d`. We do not know how far this range
# extends as $d \to \infty$. Because of it, `simulate` tries both starts when there are several
# heads, and keeps the run with the lower train loss. `start="random"` gives the plain run.
#
# ## Too few heads, or too many
#
# In practice we do not know how many heads the teacher has. So we keep its two, and change the
# student's number. These runs start from random weights, with enough data to specialise.

# %% tags=["hide-input"]
count_theory = pd.concat(predicted(count_alphas, heads=count) for count in head_counts)
count_runs = trained(count_alphas, "random", heads=head_counts)
most_data = max(count_alphas)
shown_theory = count_theory.query("alpha == @most_data")
shown_runs = count_runs.query("alpha == @most_data")

fig, (left, right) = plotting.panels(2)
shades = plotting.ramp(head_counts)
cross = {"color": plotting.color("theory"), "markersize": 11, "markeredgewidth": 1.3, "zorder": 4}
left.plot(shown_theory["heads"], shown_theory["test_error"], "+", label="theory", **cross)
for count, marker in zip(head_counts, "osD^v", strict=False):
    name = f"$N_h$ = {count}"
    runs = shown_runs.query("heads == @count")
    plotting.runs(left, runs, "heads", "test_error", color=shades[count], marker=marker, label=name)
    m = np.concatenate(list(runs["m"]))  # a row for each head of each run
    right.plot(*m.T, marker, color=shades[count], markersize=4.5, label=f"_training, {name}")
    m_theory = shown_theory.query("heads == @count")["m"].iloc[0]
    right.plot(*m_theory.T, "+", label=f"_theory, {name}", **cross)
left.set(title="(a) test error", xlabel="the student's heads $N_h$", xticks=head_counts)
left.set(xlim=(min(head_counts) - 0.5, max(head_counts) + 0.5), ylim=(0, None))
right.set(title="(b) what each head learns", xlim=(0, None), ylim=(0, None))
right.set(xlabel="overlap with target 1", ylabel="overlap with target 2")
plotting.legend(fig)
report.figure(
    "counts",
    fig,
    caption=f"""On a teacher with two heads, a head too few costs far more than a head too many (a).
    In (b) each coloured point is one head of one run. Near an axis it has specialised, and on the
    diagonal it has learned a blend. The theory for three heads has a sampling error of a few percent.
    $\\alpha = {most_data:g}$, $d = {d}$, {seeds} seeds.""",
    alt="""Test error for one, two and three heads, of which the first is highest, and a scatter of
    overlaps in which specialised heads lie near the axes and blended ones on the diagonal.""",
)
count_gaps = compare(count_runs, count_theory, ["heads", "alpha"])
report.agreement(
    "The theory roughly predicts the test error of one head on a two-head target.",
    count_gaps.query("heads == 1"),
    expect="in part",
    **CLOSE,
)
report.agreement(
    "The theory predicts the test error with a head too many.",
    count_gaps[count_gaps["heads"] == max(head_counts)],
    **CLOSE,
)

least_data = min(count_alphas)
sized_runs = trained([least_data], "target", dimensions, heads=[1, 2])
sized_gaps = compare(sized_runs, count_theory.query("alpha == @least_data"), "heads", by="d")
by_size = sized_gaps.pivot(index="d", columns="heads", values="gap").abs()
report.check(
    "On a two-head target the gap from the theory shrinks as $d$ grows.",
    by_size.iloc[-1] / by_size.iloc[0],
    what="gap at the largest $d$ over that at the smallest",
    at_most=0.7,
    worst=1.0,
    fmt=".2f",
)
errors = count_gaps.query("alpha == @most_data").set_index("heads")["mean"]
report.glue(
    too_few=errors[1] / errors[2] - 1,
    too_many=errors.iloc[-1] / errors[2] - 1,
    least_data=least_data,
    first_d=by_size.index[0],
    last_d=by_size.index[-1],
    first_gap=by_size[1].iloc[0],
    last_gap=by_size[1].iloc[-1],
)

# %% [markdown]
# A single head can only learn a blend of the two targets, and in {numref}`several_heads-counts`
# that raises the error by {glue}`too_few:.0%`. A third head raises it by only {glue}`too_many:.0%`.
# The spare head does not switch off, since a head with no weights would still add its uniform
# attention to the mean. It learns the blend, and the other two grow to make up for their smaller
# share.
#
# The single head is the one that the theory predicts least well. Our small $d$ is at least partly
# to blame: at $\alpha$ = {glue}`least_data:g` the gap falls from {glue}`first_gap:.0%` at
# $d$ = {glue}`first_d` to {glue}`last_gap:.0%` at $d$ = {glue}`last_d`.
#
# ## What to remember
#
# A label shows what the teacher's heads have in common much more clearly than what sets them apart.
# So a student's heads first learn a blend, and specialise only with more data. The paper's
# equations describe both states, once their numbers become small matrices. Over a range of data a
# specialised solution exists, but training from random weights does not find it. With plenty of
# data, we found a head too many much cheaper than a head too few.
#
# ## Exercises
#
# **1.** Will heads need more data to specialise, or less, if the teacher's attention is softer,
# with a smaller $\beta_0$?
#
# :::{admonition} Solution
# :class: dropdown
# More. Both $h$ and $h'$ in {eq}`several_heads-mean` are in proportion to $\beta_0$, and the
# sigmoid is straight at zero, so $f''(h)$ is in proportion to $\beta_0$ too. The signal of the mean
# falls like $\beta_0$, but that of the difference falls like $\beta_0^3$. In the limit the teacher
# cannot be told from one with a single head.
# :::
#
# **2.** The teacher has one head and the student two. If those two stay equal, which problem with
# one head do they solve?
#
# :::{admonition} Solution
# :class: dropdown
# The mean of two equal heads is that head, so the squared error is the same, but the penalty is
# paid twice. It is the problem with one head and the weight decay $2\lambda$. With noisy labels the
# heads need not stay equal, since their difference is free to fit the noise. `solve` with `heads=2`
# and `target_heads=1` allows for that.
# :::
