# %% [markdown]
# # Several heads
#
# The paper has one head, and leaves open what happens with more. Its equations carry over, with small
# matrices in place of numbers, and predict that two heads divide the work between them only beyond a
# threshold in the number of samples, which training from a random start must pass by some way.

# %% tags=["parameters"]
kappa0 = 0.2
noise = 0.1
weight_decay = 0.005
d = 60
seeds = 4
alphas = [0.12, 0.2, 0.3, 0.5, 1.0, 2.0]
line_alphas = [0.16, 0.24]  # further points of the theory's line
unspecialised_alphas = [0.12, 0.16, 0.2, 0.3, 0.5]
example_alpha = 0.3
path_dimensions = [30, 60]
spectrum_alphas = [0.3, 1.0]
count_alphas = [1.0, 2.0, 4.0]
head_counts = [1, 2, 3]
dimensions = [30, 60, 90]
store = "results"

# %% tags=["hide-input"]
import warnings

import numpy as np
import pandas as pd
from scipy.optimize import least_squares
from scipy.stats import ks_2samp

import hdattention as hd
from hdattention import plotting
from hdattention.report import Report, cdf_gap, compare

report = Report("several_heads", lead="specialisation", store=store)
warnings.simplefilter("ignore", hd.CaveatWarning)  # the figures dash a line that has a caveat
target = hd.MarchenkoPastur(kappa0)
problem = hd.Problem(target, 1.0, weight_decay, noise, heads=2, target_heads=2)
close = {"what": "median gap in test error", "at_most": 0.06, "worst": 0.2}


def predicted(alphas, specialised=True, **changes):
    """The theory at each α, a row each. Every point is kept on its own, so sections share them."""
    points = [problem.replace(alpha=alpha, **changes) for alpha in sorted(set(alphas))]
    solved = [hd.solve(point, specialised=specialised, store=store) for point in points]
    return with_lead(pd.DataFrame(each.problem.columns() | each.row() for each in solved))


def trained(alphas, start, d=d, **axes):
    return with_lead(hd.sweep(problem, d, seeds, alpha=alphas, start=start, store=store, **axes))


def with_lead(table):
    return table.assign(lead=table["own_overlap"] - table["cross_overlap"])


def by_alpha(ax, title, ticks=alphas, **settings):
    """A logarithmic axis of α, with ticks where training was."""
    ax.set(title=title, xscale="log", **settings)
    ticks = ticks[:: len(ticks) // 7 + 1]
    ax.set_xticks(ticks, [f"{alpha:g}" for alpha in ticks])
    ax.minorticks_off()


# %% [markdown]
# ## The equations
#
# Let the target have $H_0$ heads $S_{0k}$, drawn independently, each with its own label noise. The
# student has $H$ tied heads $S_h$, each with its own weight decay. Both output the mean of their heads'
# attention matrices, and the loss is the squared difference of the two means.
#
# The argument of {doc}`erm_asymptotics` goes through, but each of its numbers gains an index or two:
#
# $$
# \begin{aligned}
# m_{hk} &= \operatorname{Tr}(S_h S_{0k})/d, \\
# q_{hl} &= \operatorname{Tr}(S_h S_l)/d .
# \end{aligned}
# $$
#
# So does $Q$. Even independent targets overlap, since neither has a negative eigenvalue: off its
# diagonal $Q$ is the square of the mean eigenvalue.
#
# **One sample.** Each coordinate of the scores is now a short vector over heads. Without the sample,
# the student's are $z = m Q^{-1} z_0 + C^{1/2} \zeta$, where $C = q - m Q^{-1} m^\top$ and $\zeta$ is
# standard Gaussian. Pulling on one head moves the others too, so the response $\Sigma$ is a matrix:
#
# $$
# \begin{aligned}
# h^* = \operatorname*{argmin}_h \; &\tfrac12 \sum (h - z)^\top \Sigma^{-1} (h - z) \\
# &+ \ell(h),
# \end{aligned}
# $$
#
# with the force $g = \Sigma^{-1}(h^* - z)$. These sums, and the next, run over the coordinates.
#
# $$
# \begin{aligned}
# \hat q &= 2\alpha \sum \mathbb E[g g^\top], \\
# \hat\Sigma &= -2\alpha \sum \mathbb E[g \zeta^\top]\, C^{-1/2}, \\
# \hat m &= \Big(2\alpha \sum \mathbb E[g z_0^\top] + \hat\Sigma m\Big)\, Q^{-1} .
# \end{aligned}
# $$
#
# **The matrices.** Head $h$ feels a field from all the targets, from noise and from weight decay. It
# also feels the other heads, through $\hat\Sigma$:
#
# $$
# \begin{gathered}
# F_h = (\hat m S_0 + \hat q^{1/2} Z)_h - 2\tilde\lambda\, \mathbb 1, \\
# \hat S_h = \frac{\operatorname{ReLU}\big(F_h - \sum_{l \ne h} \hat\Sigma_{hl} \hat S_l\big)}{\hat\Sigma_{hh}} .
# \end{gathered}
# $$ (several_heads-map)
#
# Each head needs the others, so there is no formula for the eigenvalues. But these are the conditions
# for the minimum of a quadratic, which is convex while $\hat\Sigma$ is positive definite. `solve` finds it with the
# sampled prior ({ref}`realistic_heads-sampled`): it trains the student's heads, of whatever width, against a few
# noisy matrices, and reads off $m$, $q$ and $\Sigma$.
#
# That units first learn alike and then *specialise* is known from committee machines (two-layer networks that
# add up their hidden units), in training time
# {cite:p}`saad_committee` and in the number of samples {cite:p}`aubin_committee`. For attention heads, see
# {cite:t}`sagitova_specialization` and {cite:t}`xu_learning_dynamics`.

# %%
solution = hd.solve(problem, store=store)
run = hd.simulate(problem, d=d, store=store)
print("m in theory:", solution.m.round(2).tolist())
print("m in one run:", run.m.round(2).tolist())

# %% [markdown]
# Heads have no order, so theory and training both match each head to a target first. The diagonal of $m$ is then the *own*
# overlap and the rest is the *cross* overlap. We call their difference the *lead*. It is zero if the heads
# treat the targets alike, and close to 1 here if each has learned its own.
#
# (several_heads-threshold)=
# ## When do two heads specialise?
#
# The theory describes a minimum, so we first help training to find it, and start each head at its own
# target. The next section takes that help away. The check of the test error takes the points whose predicted lead is
# above a half, where the heads are well apart.

# %%
theory = predicted([*alphas, *line_alphas])
runs = trained(alphas, start="target")

# %% tags=["hide-input"]
fig, axes = plotting.panels(2)
for name in ("own", "cross"):
    plotting.theory(axes[0], theory, "alpha", f"{name}_overlap", like=name)
    plotting.runs(axes[0], runs, "alpha", f"{name}_overlap", like=name)
plotting.theory(axes[1], theory, "alpha", "test_error", like="theory", label="_test error")
plotting.runs(axes[1], runs, "alpha", "test_error", like="theory", label="_test error")
by_alpha(axes[0], "(a) overlaps", ylabel="overlap $m$")
by_alpha(axes[1], "(b) test error", ylim=(0, None))
plotting.legend(fig)
report.figure(
    "specialisation",
    fig,
    caption=f"""Two heads learn a two-head target: theory (lines) and training that starts at the targets
    (points). With few samples each head overlaps both targets nearly alike (a). With more they part.
    The error (b) falls throughout. $\\kappa_0 = {kappa0}$, $\\Delta = {noise}$,
    $\\lambda = {weight_decay}$, $d = {d}$, {seeds} seeds.""",
    alt="""Own and cross overlaps that are close at few samples and then fork, and a test error that
    falls throughout. Training points follow both.""",
)
gaps = compare(runs, theory, "alpha")
leads = compare(runs, theory, "alpha", "lead")
specialised = leads["theory"] > 0.5
report.agreement(
    "The theory predicts the test error of two specialised heads.", gaps[specialised], **close
)
overlaps = [compare(runs, theory, "alpha", f"{name}_overlap") for name in ("own", "cross")]
report.check(
    "The theory predicts the own and cross overlaps of two heads, through their specialisation.",
    pd.concat(overlaps).eval("abs(mean - theory)"),
    reduce="max",
    what="largest difference in an overlap",
    at_most=0.1,
    worst=0.2,
    fmt=".3f",
)
parted = theory["lead"] > 0.2
first = theory.iloc[0]
report.glue(
    before=theory["alpha"][~parted].max(),
    after=theory["alpha"][parted].min(),
    likeness=first["q"][0, 1] / first["q"][0, 0],
    least_alpha=first["alpha"],
    least_curvature=theory["curvature"].min(),
    most_jumps=theory["jump_share"].max(),
)

# %% [markdown]
# The predicted lead passes 0.2 between $\alpha$ = {glue}`before:.2f` and {glue}`after:.2f`. The theory's sampled
# matrices round the onset off, so we take this as where the specialised solution *appears*.
# The first thing that a label reveals is the sum of the targets: to first order in the scores, a mean of
# softmaxes is the softmax of the mean. Their difference shows only in the softmax's curvature. With fewer samples, that
# weak signal cannot hold a head to its own target, even one that starts there. Whether heads that know nothing of the
# difference can *find* it is another question.
#
# With few samples the heads are unspecialised, but they are not equal. At $\alpha$ = {glue}`least_alpha:.2f`
# the cosine between them, $q_{12}/q_{11}$, is only {glue}`likeness:.2f`. They differ in a direction that has nothing to
# do with the targets, and use that freedom to fit the training set. Runs keep a small lead even there,
# in part because matching picks the better of two pairings.
#
# ## Stuck, or slow?
#
# A lead of zero solves the equations at every $\alpha$, because the difference of the targets enters a label only
# through its square (exercise 1). `specialised=False` asks for that solution. A small lead feeds on itself, but grows
# only if the data outweigh their own noise, and the *growth* is the factor by which one iteration of the equations
# multiplies it. Where that is below 1 the unspecialised solution is stable, and above 1 a random start should leave it. So
# we train from both starts on the same data, until the gradient vanishes. At one $\alpha$ we also go on to a tolerance
# ten times tighter.

# %%
even = predicted(unspecialised_alphas, specialised=False)
random, informed = trained(alphas, "random"), trained(alphas, "target")
patient = {"tol": 1e-3, "record": 20}
paths = trained([example_alpha], "random", path_dimensions, **patient)

# %% tags=["hide-input"]
theory = predicted([*alphas, *line_alphas])
fig, axes = plotting.panels(4)
for ax, y in zip(axes, ["lead", "test_error"], strict=False):
    plotting.theory(ax, theory, "alpha", y, like="own", label="specialised")
    plotting.theory(ax, even, "alpha", y, like="cross", label="unspecialised")
    plotting.runs(ax, informed, "alpha", y, like="own", label="from the targets", markersize=7)
    plotting.runs(ax, random, "alpha", y, like="cross", label="random start", markersize=4.5)
by_alpha(axes[0], "(a) lead")
by_alpha(axes[1], "(b) test error", ylim=(0, None))
plotting.theory(axes[2], even, "alpha", "growth", marker=".", like="cross", label="unspecialised")
plotting.threshold(axes[2], 1, "unstable above", horizontal=True)
axes[2].set(title="(c) growth of a small lead")

goal = theory.set_index("alpha")["lead"][example_alpha]
shades = plotting.ramp(path_dimensions)
for _, run in paths.iterrows():
    lead = run["history_own_overlap"] - run["history_cross_overlap"]
    name = f"$d$ = {run['d']}" if run["seed"] == 0 else f"_d = {run['d']}, seed {run['seed']}"
    axes[3].plot(run["history_step"], lead, color=shades[run["d"]], linewidth=1.2, label=name)
plotting.threshold(axes[3], goal, "_specialised lead", horizontal=True)
axes[3].set(title=rf"(d) random starts, $\alpha$ = {example_alpha}", xlabel="step", ylabel="lead")
plotting.legend(fig)
report.figure(
    "starts",
    fig,
    caption=f"""(a, b) The two solutions (lines), and two starts on the same data (points) at $d = {d}$.
    (c) The unspecialised solution loses its stability. (d) Single runs of L-BFGS with the tighter
    tolerance; the specialised lead is dotted. {seeds} seeds.""",
    alt="""Lead and test error against samples. Over a middle range the random starts follow the
    unspecialised line and the informed starts the specialised one. The growth rises through one, and
    single runs level off below the specialised lead.""",
)
differences = informed.assign(
    lead=informed["lead"] - random["lead"],
    train_loss=informed["train_loss"] / random["train_loss"] - 1,
)
means = differences.groupby("alpha")[["lead", "train_loss"]].mean(skipna=False)
means.columns = ["lead", "train loss"]
report.table(
    means,
    "The start at the targets less the random start, on the same data: means over seeds.",
    formats={"lead": "+.3f", "train loss": "+.2%"},
)
report.check(
    "Two heads reach the same lead from a random start as from the targets, at every $\\alpha$.",
    means["lead"].abs(),
    what="mean difference in the lead",
    at_most=0.1,
    worst=0.25,
    fmt=".3f",
    expect="fails",
    scope="limit",
)
report.check(
    "Unspecialised heads are only slow: longer training brings them to the specialised solution.",
    paths["lead"] / goal,
    reduce="min",
    what="least final lead over the predicted one",
    at_least=0.5,
    fmt=".2f",
    expect="fails",
    scope="limit",
)
unstable = np.interp(1, even["growth"], even["alpha"], left=np.nan, right=np.nan)
appears = np.interp(0.2, theory["lead"], theory["alpha"])
report.check(
    "The unspecialised solution stays stable for a while after the specialised one appears.",
    unstable / appears,
    what="$\\alpha$ at a growth of 1 over that at a lead of 0.2",
    at_least=1.25,
    fmt=".2f",
)
each = compare(random[random["alpha"].isin(even["alpha"])], even, "alpha", by="lead")
stuck = each.query("not lead > 0.2")
report.agreement(
    "The unspecialised solution predicts the test error of runs that end with a lead below 0.2.",
    stuck,
    **close,
)
leads = paths.groupby("d")["lead"].mean(skipna=False)
report.glue(
    unstable_from=unstable,
    appears=appears,
    goal=goal,
    small_lead=leads.iloc[0],
    large_lead=leads.iloc[-1],
    last_stuck=stuck["alpha"].max(),
    stuck_count=sum(stuck["alpha"] == stuck["alpha"].max()),
    seeds=seeds,
    even_jumps=even["jump_share"].max(),
)
report.verdict(
    f"""The theory predicts two heads that specialise from $\\alpha \\approx {appears:.1f}$, but training from a random
    start can stay stuck up to {stuck["alpha"].max():g}, and a student with a head too few is predicted less well."""
)

# %% [markdown]
# The specialised solution *appears* at $\alpha$ = {glue}`appears:.2f`, and the unspecialised one *loses its stability*
# at {glue}`unstable_from:.2f`. Between the two, the specialised solution exists but a random start does not find
# it. That is a *hard phase*, as in a committee machine {cite:p}`aubin_committee`. Its ends are rough, since the sampled matrices
# round the threshold off.
#
# Yet training can be *stuck* beyond both, by which we mean that it ends with a lead below 0.2. Such runs have the test
# error of the unspecialised solution, although the train loss is lower at the other. Some other runs stop part of the
# way. In (d) the tighter tolerance leaves a mean lead of
# {glue}`large_lead:.2f` at the largest $d$ and {glue}`small_lead:.2f` at the smallest, where the specialised lead is
# {glue}`goal:.2f`. The last $\alpha$ at which any run of (a) is stuck is {glue}`last_stuck:g`, and there it is
# {glue}`stuck_count` of {glue}`seeds`.
#
# The theory hints at why. The unspecialised solution has a jump share of up to {glue}`even_jumps:.0%`: samples have
# more than one minimum ({doc}`limits_of_the_theory`). The growth assumes that each sample
# descends from its label, while in training it stays in whichever minimum it has reached. We have not measured how far the stuck range
# reaches as $d \to \infty$. Because of it, `simulate` tries both starts by default, and keeps the lower objective.
#
# ## The spectrum of a head
#
# One head is its target, blurred and cut. With two heads, move the other head's part of
# {eq}`several_heads-map` next to its target. Up to constants, head 1 is then the ReLU of
#
# $$
# \begin{gathered}
# S_{01} + \delta Z - \varepsilon \mathbb 1 \\
# +\; (\hat m_{12} S_{02} - \hat\Sigma_{12} \hat S_2)/\hat m_{11} .
# \end{gathered}
# $$
#
# The new term is roughly what head 2 has failed to learn, and head 1 takes some of it on. It is neither Gaussian
# nor independent of $Z$. Does that show? We set the trained eigenvalues against the prediction, and against
# the one-head map $\eta \operatorname{ReLU}(S_0 + \delta Z - \varepsilon \mathbb 1)$ whose three numbers are
# *fitted* to the same runs: to their own overlap, squared norm and trace.

# %%
runs = trained(spectrum_alphas, start="target")
solutions = [hd.solve(problem.replace(alpha=a), store=store) for a in spectrum_alphas]
spectra = [[hd.learned_spectrum(each, head) for head in (0, 1)] for each in solutions]


# %% tags=["hide-input"]
@report.stored
def blurred_and_cut(m, q, trace, size):
    """The eigenvalues of the one-head map that has these moments, on sampled matrices."""
    rng = np.random.default_rng(0)
    S0, Z = target.sample(size, rng), rng.standard_normal((size, size))
    Z = (Z + Z.T) / np.sqrt(2 * size)

    def mapped(eta, delta, epsilon):
        values, vectors = np.linalg.eigh(S0 + delta * Z)
        return eta * np.maximum(values - epsilon, 0), np.sum(vectors * (S0 @ vectors), axis=0)

    def misses(numbers):
        y, s = mapped(*numbers)
        return [np.mean(y * s) - m, np.mean(y * y) - q, np.mean(y) - trace]

    return pd.DataFrame({"y": mapped(*least_squares(misses, [1, 0.3, 0.1], xtol=1e-3).x)[0]})


fig, axes = plotting.panels(2 * len(spectrum_alphas))
rows, panels = [], iter(zip(axes, "abcdefgh", strict=False))
for alpha, laws in zip(spectrum_alphas, spectra, strict=True):
    group = runs[runs["alpha"] == alpha]
    values = np.stack(group["eigenvalues"])  # seed, head, eigenvalue
    own, trace = float(group["own_overlap"].mean()), float(values.mean())
    fitted = blurred_and_cut(own, float(np.mean(values**2)), trace, 4 * d)["y"]
    for head, law in enumerate(laws):
        ax, letter = next(panels)
        one = group.assign(eigenvalues=list(values[:, head]))
        plotting.spectrum(ax, one, law, 24)
        ax.set_title(rf"({letter}) head {head + 1}, $\alpha$ = {alpha:g}")
        distances = cdf_gap(one, law), ks_2samp(values[:, head].ravel(), fitted).statistic
        leak = np.stack(group["m"])[:, head, 1 - head].mean() - values[:, head].mean() * target.mean
        rows.append((alpha, head + 1, *distances, leak))
plotting.legend(fig)
report.figure(
    "spectra",
    fig,
    caption=f"""Each head's eigenvalues under their prediction, with nothing fitted: zeros, a bulk of
    noise next to them, and the target's modes further out. The line's wiggles come from its few
    sampled matrices. $d = {d}$, {seeds} seeds.""",
    alt="Four histograms of eigenvalues, each with a peak near zero and a wide low part, under a line.",
)
table = pd.DataFrame(rows, columns=["alpha", "head", "theory", "one-head fit", "leak"])
report.table(
    table,
    """The largest difference between the trained distribution function and each law. The leak is the
    overlap with the other target, beyond what the traces alone give.""",
    formats={"theory": ".3f", "one-head fit": ".3f", "leak": ".3f"},
)
bounds = {"what": "largest difference in the distribution function", "fmt": ".3f"}
bounds |= {"at_most": 0.05, "worst": 0.1}
report.check("The theory predicts the spectrum of each of two heads.", table["theory"], **bounds)
report.check(
    "Each of two heads has the spectrum of a blurred and cut copy of its target.",
    table["one-head fit"],
    **bounds,
)

# %% [markdown]
# To the precision of a histogram, each head is still a blurred and cut copy of its target: the fitted one-head
# map passes the same check as the theory, which has nothing to fit. The eigenvectors tell them apart. A true copy
# would overlap the other target only through its trace, and have no leak. These heads have one, and it falls as the
# other head gets the data to do its own job.
#
# ## Too few heads, and too many
#
# Keep the two-head target, change the student, and start at random, with samples enough to specialise.
# With unequal counts `solve` looks for the most even
# solution: a single head takes both targets alike, and a third head lies halfway between them.

# %%
theory = pd.concat(predicted(count_alphas, heads=count) for count in head_counts)
runs = trained(count_alphas, "random", heads=head_counts)

# %% tags=["hide-input"]
fig, axes = plotting.panels(2)
plotting.theory(axes[0], theory, "alpha", "test_error", by="heads")
plotting.runs(axes[0], runs, "alpha", "test_error", by="heads")
by_alpha(axes[0], "(a) test error", count_alphas, ylim=(0, None))
shades, last = plotting.ramp(head_counts), max(count_alphas)
for count, marker in zip(head_counts, "osD", strict=False):
    chosen = f"heads == {count} and alpha == {last}"
    m = np.concatenate(list(runs.query(chosen)["m"]))
    look = {"color": shades[count], "markersize": 4.5}
    axes[1].plot(*m.T, marker, label=f"_{count} heads, runs", **look)
    look = {"color": plotting.color("theory"), "markersize": 11, "markeredgewidth": 1.3}
    name = "theory" if count == head_counts[0] else f"_{count} heads, theory"
    axes[1].plot(*theory.query(chosen)["m"].iloc[0].T, "+", label=name, **look)
axes[1].set(title=rf"(b) each head, $\alpha$ = {last:g}", xlim=(0, None), ylim=(0, None))
axes[1].set(xlabel="overlap with target 1", ylabel="overlap with target 2")
plotting.legend(fig)
report.figure(
    "counts",
    fig,
    caption=f"""Students of $H$ heads on a two-head target. (a) One head is far worse than two, and
    three are a little worse; their line is dashed for its sampling error. (b) Where the heads of each run end, and where the theory puts them.
    $d = {d}$, {seeds} seeds.""",
    alt="""Three learning curves, of which that of one head is highest, and a scatter of overlaps in
    which specialised heads lie near the axes and shared ones on the diagonal.""",
)
gaps = compare(runs, theory, ["heads", "alpha"])
report.agreement(
    "The theory predicts the test error of one head on a two-head target.",
    gaps.query("heads == 1"),
    expect="in part",
    **close,
)
report.agreement(
    "The theory predicts the test error with a head too many.",
    gaps[gaps["heads"] == max(head_counts)],
    **close,
)
errors = gaps.query("alpha == @last").set_index("heads")["mean"]
report.glue(
    too_few=errors[1] / errors[2] - 1, too_many=errors.iloc[-1] / errors[2] - 1, last_alpha=last
)

# %% [markdown]
# At $\alpha$ = {glue}`last_alpha:g`, a head too few raises the trained error by {glue}`too_few:.0%`, and a head too many by
# {glue}`too_many:.0%`. The single head can only learn the sum of the targets, and more data do not help it to the
# rest. The spare head does not switch off, since a zero head would still add its uniform attention to the mean.
# It learns the sum, and the other two sharpen to make up for their smaller share.
#
# ## Where it stops holding
#
# The single head misses its prediction by more than the others. The theory takes $d$ to be infinite,
# and each target head here has only $\kappa_0 d$ modes. Its scores then
# have heavier tails than a Gaussian, and it is in the tails that a mean of softmaxes differs from one softmax.
# If that is the cause, the gaps should fall as $d$ grows.

# %%
alpha = min(count_alphas)
theory = pd.concat(predicted([alpha], heads=count) for count in (1, 2))
runs = trained([alpha], "target", dimensions, heads=[1, 2])

# %% tags=["hide-input"]
gaps = compare(runs, theory, "heads", by="d").eval("error = sem / theory")
report.table(
    gaps.sort_values(["heads", "d"])[["heads", "d", "gap", "error"]],
    f"The gap in test error at $\\alpha = {alpha}$, and its standard error.",
    formats={"gap": "+.1%", "error": ".1%"},
)
sizes = gaps.pivot(index="d", columns="heads", values="gap").abs()
report.check(
    "On a two-head target the gap from the theory shrinks as $d$ grows.",
    sizes.iloc[-1] / sizes.iloc[0],
    what="gap at the largest $d$ over that at the smallest",
    at_most=0.7,
    worst=1.0,
    fmt=".2f",
)

# %% [markdown]
# The theory has three limits of its own.
#
# - Near the threshold a sample's scores can jump between two minima. On the first figure's curve the jump share reaches
#   {glue}`most_jumps:.0%`, which is why it is dashed there.
# - It needs $\hat\Sigma$ to be positive definite. On the first figure's curve the least eigenvalue of $\hat\Sigma$
#   stays above {glue}`least_curvature:.1%` of the largest. Below 2% `solve` attaches a caveat.
# - It looks only for solutions that treat the heads evenly, and has no replicon: apart from the growth of a
#   lead, it does not test their stability.
#
# ## Exercises
#
# **1.** Take $T = 2$, where a row of attention is a sigmoid $\sigma(u)$ of one score. Two heads have the scores
# $u \pm w$. What does their mean reveal about a small $w$?
#
# :::{admonition} Solution
# :class: dropdown
# The mean is $\sigma(u) + \sigma''(u)\, w^2/2 + \dots$. The odd terms cancel, so only $w^2$ shows: swapping the
# heads changes nothing. The pull on the student's $w$ is therefore proportional to $w$ itself, and a lead of zero
# is always a solution. The signal also carries $\sigma''$, which vanishes at $u = 0$, so it is weak when attention is soft.
# :::
#
# **2.** The target has one head and the student two. What does the theory of one head predict if they stay equal?
#
# :::{admonition} Solution
# :class: dropdown
# The loss is that of one head and the penalty is paid twice, so it is the one-head problem at $2\lambda$. With clean labels
# they do stay equal. With noisy ones they split, since their difference is free to fit the noise, and the test error rises.
# `solve` predicts that too, as the cell below shows. With very little weight decay the split has too many minima, and it refuses.
# :::

# %% tags=["hide-cell"]
spare = problem.replace(target_heads=1)
equal = hd.solve(spare.replace(heads=1, weight_decay=2 * weight_decay), store=store)
split, run = hd.solve(spare, store=store), hd.simulate(spare, d, store=store)
print(f"equal heads: test error {equal.test_error:.4f}")
for name, found in [("the theory", split), ("one run", run)]:
    cosine = found.q[0, 1] / np.sqrt(found.q[0, 0] * found.q[1, 1])
    print(f"{name}: test error {found.test_error:.4f}, cosine between the heads {cosine:.2f}")
