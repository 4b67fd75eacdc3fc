# %% [markdown]
# # Other losses, and a causal mask
#
# The paper trains with a squared loss, and lets every token see every other. A language model is trained by
# cross-entropy, and hides from each token those that come after it. Does the theory survive these changes? It does, and
# for one reason: the loss decides only how hard each sample pulls on the matrix, and not what the pulls then do to it.

# %% tags=["parameters"]
kappa0 = 0.5
noise = 0.5
d = 100
seeds = 3
linear_alphas = [0.05, 0.1, 0.2, 0.35]
linear_seeds = 4
weight_decays = [1e-2, 1e-3]
alphas = [0.05, 0.1, 0.18, 0.28, 0.5]
peak_d = 40
peak_weight_decay = 3e-5
peak_alphas = [0.1, 0.16, 0.2, 0.24, 0.28, 0.4]
starts = 3
token_counts = [2, 3, 5]
revealed = [0.1, 0.2, 0.35, 0.6]  # values of ᾱ
threshold_d = 40
threshold_seeds = 2
threshold_weight_decay = 1e-4
threshold_ratios = [0.6, 0.8, 1.3, 1.6]
line_points = 18  # on a theory line
store = "results"

# %% tags=["hide-input"]
import warnings

import numpy as np
import pandas as pd
from scipy.special import expit

import hdattention as hd
from hdattention import plotting
from hdattention.report import Report, cdf_gap, compare, summarize
from hdattention.study import Study

report = Report("losses_and_masks", store=store)
warnings.simplefilter("ignore", hd.CaveatWarning)  # the figures dash a line that has a caveat
problem = hd.Problem(hd.MarchenkoPastur(kappa0), max(alphas), max(weight_decays), noise)
losses = ["square", "cross_entropy"]
close = {"what": "median gap in test error", "at_most": 0.04, "worst": 0.1}

# %% [markdown]
# ## Where the loss enters
#
# The theory asks two questions ({ref}`erm_asymptotics-equations`). The first is about one sample. If it is left out of
# training, its scores are $z$. If it is put back, it drags them towards its label, against the resistance of all the
# other samples, and they settle at
#
# $$
# h^* = \operatorname*{argmin}_h \; \frac{\|h - z\|^2}{2\Sigma} + \ell(h).
# $$ (losses_and_masks-proximal)
#
# Here $\ell$ is the sample's loss, and the response $\Sigma$ says how easily the scores give way. The sample then pulls
# on the matrix with the force $g = -\nabla\ell(h^*)$.
#
# The second question is what all these pulls do together. They add up to a signal that points at the target and to
# Gaussian noise, so that training returns the target blurred by $\delta$, cut at $\varepsilon$ and scaled by $\eta$:
#
# $$
# \hat S = \eta \operatorname{ReLU}(S_0 + \delta Z - \varepsilon \mathbb 1).
# $$ (losses_and_masks-map)
#
# This second step used a few averages of $g$, and never the form of $\ell$. So to change the loss, or to hide some
# scores, we put the new $\ell$ into {eq}`losses_and_masks-proximal` and keep every other equation. The three numbers
# take new values, and {eq}`losses_and_masks-map` keeps its shape. The paper does not claim this, so we test it. In this
# chapter the *test error* is always the mean, on fresh samples, of the loss that is trained.
#
# (losses_and_masks-one_token)=
# ### The simplest loss
#
# Drop the softmax, and compare the student's scores directly with the target's noisy ones, $z_0$. The library calls
# this `loss="linear"`. Then $\ell = 2\|h - z_0\|^2$, so {eq}`losses_and_masks-proximal` is a parabola, whose minimum
# gives
#
# $$
# g = \frac{4\,(z_0 - z)}{1 + 4\Sigma} .
# $$
#
# Each sample is a spring, which pulls in proportion to its error. With one token this is the quadratic network of
# {doc}`erm_asymptotics`, and more tokens only bring more springs.

# %% tags=["hide-input"]
linear = problem.replace(loss="linear", weight_decay=0.3)
springs = Study(linear, d, linear_seeds, alpha=linear_alphas, store=store).gaps()
report.agreement(
    "With two tokens and the linear loss, the theory predicts the test error.", springs, **close
)
report.glue(d=d, linear_gap=springs["gap"].abs().median(skipna=False))

# %% [markdown]
# With two tokens, training at $d$ = {glue}`d` is within {glue}`linear_gap:.1%` of this theory, in the median over a
# learning curve. Every other loss is a spring that is not linear.
#
# (losses_and_masks-entropy)=
# ## Cross-entropy
#
# The cross-entropy between the label $A_0$ and the student's attention $A$, less its value at a perfect fit, is
#
# $$
# \ell = \sum_{ab} A_{0,ab} \log \frac{A_{0,ab}}{A_{ab}} .
# $$
#
# To see how it pulls, take one row with two keys. The attention on the first key is the sigmoid of the difference
# between the two scores, and the force is minus the slope of the loss in that difference.


# %%
def forces(difference, A0):
    A = expit(difference)
    return {"squared loss": 4 * (A0 - A) * A * (1 - A), "cross-entropy": A0 - A}


# %% tags=["hide-input"]
wanted = 0.9
given = pd.Index([0.8, 0.5, 0.1, 0.01], name="the student's attention $A$")
differences = np.log(given / (1 - given)).to_numpy()
report.table(
    pd.DataFrame(forces(differences, wanted), index=given).reset_index(),
    f"The force of a row whose label puts {wanted} of its attention on the first key.",
    formats=".2f",
)

# %% [markdown]
# Under cross-entropy, the more wrong the student, the harder the sample pulls. Under the squared loss the same force is
# multiplied by four times the slope of the softmax, $A(1 - A)$, so a sample on which the student is confidently wrong
# almost lets go.

# %% tags=["hide-input"]
entropy = problem.replace(loss="cross_entropy")
grid = {"weight_decay": weight_decays, "alpha": alphas}
curves = Study(entropy, d, seeds, line=line_points, store=store, **grid)
solution = hd.solve(entropy, store=store)
law = hd.learned_spectrum(solution)
last = curves.runs.query("alpha == @entropy.alpha and weight_decay == @entropy.weight_decay")

fig, (left, right) = plotting.panels(2)
curves.draw(left, by="weight_decay")
plotting.spectrum(right, last, law, 16, root=True, like="cross_entropy")
left.set(title="(a) learning curves", ylim=(0, None))
right.set_title("(b) spectrum of the weights")
plotting.legend(fig)
report.figure(
    "cross_entropy",
    fig,
    caption=f"""With cross-entropy the theory (lines) still predicts training (points and bars), with nothing fitted.
    (b) shows the singular values of $W$, scaled to be the square roots of the eigenvalues of $S$, at
    $\\alpha = {entropy.alpha}$ and $\\lambda = {entropy.weight_decay}$. $\\kappa_0 = {kappa0}$, $\\Delta = {noise}$,
    $d = {d}$, {seeds} seeds.""",
    alt="""Two learning curves with training points on them, of which that with less weight decay has a bump, and a
    histogram of singular values under its predicted law.""",
)
report.agreement(
    "With cross-entropy, the theory predicts the test error at each weight decay.",
    curves.gaps(),
    by="weight_decay",
    **close,
)
report.check(
    "With cross-entropy, the theory predicts the distribution of the singular values.",
    cdf_gap(last, law),
    what="largest gap between the distribution functions",
    at_most=0.03,
    worst=0.06,
    fmt=".3f",
)
entropy_gap = curves.gaps()["gap"].abs().median(skipna=False)
report.verdict(
    f"""Another loss or a causal mask changes the blur, the cut and the scale, but not the form of what is learned: with
    cross-entropy the theory predicts the test error to {entropy_gap:.1%} in the median."""
)
report.glue(
    entropy_gap=entropy_gap,
    entropy_cut=solution.epsilon,
    square_cut=hd.solve(problem, store=store).epsilon,
)

# %% [markdown]
# Training follows the predicted curves to {glue}`entropy_gap:.1%` in the median, and the spectrum is again a blurred
# copy of the target's, with a share of exact zeros. What has changed is the balance of forces. The samples pull harder
# against the same weight decay, so the cut is shallower: in (b) $\varepsilon$ is {glue}`entropy_cut:.3f`, where the
# squared loss would give {glue}`square_cut:.3f`. Each loss therefore has its own best weight decay (exercise 1).
#
# ## One minimum, but still a peak
#
# Letting go of samples is what gave the squared loss many minima on the interpolation peak
# ({ref}`limits_of_the_theory-minima`): different runs gave up different samples. Cross-entropy never lets go, because it
# is convex in the scores. The scores are linear in $S$, and so is the penalty $\operatorname{Tr} S$, so the whole
# objective is convex in $S$. It is not convex in the weights $W$. But a wide $W$ can move $S$ in every direction that
# is allowed, so it has no other local minimum to fall into.
#
# Does the peak go away too? We train with very little weight decay, on one data set, from several random starts.


# %% tags=["hide-input"]
def spread(matrices):
    """The root-mean-square distance from the mean matrix, over that matrix's norm."""
    S = np.stack(matrices)
    return np.linalg.norm(S.std(axis=0)) / np.linalg.norm(S.mean(axis=0))


ends = Study(
    problem.replace(weight_decay=peak_weight_decay),
    peak_d,
    loss=losses,
    alpha=peak_alphas,
    init_seed=range(starts),
    keep="query_key",
    line=line_points,
    store=store,
)
cells = ends.runs.groupby(["loss", "alpha"], as_index=False).agg(
    spread=("query_key", spread), converged=("converged", "all")
)

fig, (left, right) = plotting.panels(2)
ends.draw(left, by="loss")
plotting.runs(right, cells, "alpha", "spread", "loss", linestyle="-", linewidth=0.8)
left.set(title="(a) test error, in each loss", ylim=(0, None))
right.set(title="(b) spread of the runs", yscale="log")
plotting.legend(fig)
report.figure(
    "peak",
    fig,
    caption=f"""Both losses have an interpolation peak (a), but only with the squared loss do different starts end far
    apart (b). The spread is the matrices' distance from their mean, over its norm. The points are {starts} starts on
    one small data set, so they stray further from the lines than a mean over data sets would.
    $\\lambda = {peak_weight_decay:.5f}$, $d = {peak_d}$.""",
    alt="""The test error against samples has a peak for both losses. The spread of the runs rises on the peak for the
    squared loss, and stays tiny for cross-entropy.""",
)
widest = cells.groupby("loss")["spread"].max(skipna=False)
report.check(
    "With cross-entropy, all starts end in the same minimum, even on the interpolation peak.",
    widest["cross_entropy"],
    what="largest spread of the runs",
    at_most=0.02,
    worst=0.05,
    fmt=".1%",
)
convex = summarize(ends.runs.query("loss == 'cross_entropy'"), "alpha")["mean"].to_numpy()
report.check(
    "Cross-entropy still has an interpolation peak.",
    convex.max() / max(convex[0], convex[-1]),
    what="largest trained test error over that at the higher end of the curve",
    at_least=1.2,
    fmt=".2f",
)
report.glue(
    square_spread=widest["square"],
    entropy_spread=widest["cross_entropy"],
    edge=hd.thresholds(problem).interpolation,
)

# %% [markdown]
# The many minima go. The spread of the runs reaches {glue}`square_spread:.0%` with the squared loss, but only
# {glue}`entropy_spread:.2%` with cross-entropy, and that little comes from stopping just short of the minimum.
#
# The peak stays, because it has another cause. It comes from fitting noisy labels exactly, and an exact fit is the same
# matrix whatever the loss. So both losses run out of room at the same threshold, $\alpha$ = {glue}`edge:.2f`.
# Cross-entropy peaks just past it. The squared loss can give up a few samples and go on fitting the rest, so its peak
# is broader and comes later.
#
# (losses_and_masks-mask)=
# ## A causal mask
#
# Now let token $a$ see only itself and the tokens before it, in the target and in the student alike. This too is just a
# new $\ell$, one that ignores the hidden scores. What it changes is how much a label tells us.
#
# Row $a$ has $a$ visible scores. Its softmax is blind to a constant added to all of them, so it reveals $a - 1$ numbers,
# and the whole sample reveals $0 + 1 + \dots + (T - 1)$. It is natural to count data in these numbers rather than in
# samples:
#
# $$
# \bar\alpha = \alpha\, \frac{T(T-1)}{2} .
# $$ (losses_and_masks-count)
#
# Without the mask the factor was $(T^2 + T - 2)/2$, so for two tokens the mask halves the data. If the count is all
# that matters, heads of every length, masked or not, should learn equally well at equal $\bar\alpha$. Their test errors
# are sums over different numbers of rows, so we compare the error of the matrix, mse $= \|\hat S - S_0\|_F^2/d$.


# %%
def masked(T, alpha_bar):
    return problem.replace(causal=True, tokens=T, alpha=alpha_bar / (T * (T - 1) / 2))


# %% tags=["hide-input"]
def counted(table):
    """A table of masked heads, with a column for ᾱ."""
    return table.assign(revealed=table.eval("alpha * tokens * (tokens - 1) / 2").round(6))


heads = [masked(T, alpha_bar) for T in token_counts for alpha_bar in revealed]
causal = Study(heads, d, seeds, store=store)
theory, runs = counted(causal.theory), counted(causal.runs)
unmasked = hd.learning_curve(problem, alpha=np.divide(revealed, problem.constraints), store=store)
unmasked["revealed"] = unmasked["alpha"] * problem.constraints
count_label = r"scores revealed $\bar\alpha$"

fig, (left, right) = plotting.panels(2, sharey=True)
left.set(title="(a) against samples", xscale="log")
right.set(title="(b) against scores", xlabel=count_label)
for ax, x in [(left, "alpha"), (right, "revealed")]:
    plotting.theory(ax, unmasked, x, "mse", like="paper", label="no mask, $T$ = 2", linewidth=5)
    plotting.theory(ax, theory, x, "mse", "tokens")
    plotting.runs(ax, runs, x, "mse", "tokens")
plotting.legend(fig)
report.figure(
    "causal_mask",
    fig,
    caption=f"""Masked heads of different lengths need very different numbers of samples (a), but nearly the same number
    of revealed scores (b). Lines are theory, and points training. The thick grey line has no mask.
    $\\lambda = {problem.weight_decay}$, $d = {d}$, {seeds} seeds.""",
    alt="""Four learning curves that lie far apart against the number of samples, and close together against the number
    of revealed scores.""",
)
report.agreement(
    "With a causal mask, the theory predicts the test error at each sequence length.",
    causal.gaps(),
    by="tokens",
    **close,
)
by_count = compare(runs, unmasked, "revealed", "mse", by="tokens")
report.agreement(
    "A causal head has roughly the mse of an unmasked one with as many revealed scores.",
    by_count,
    by="tokens",
    what="median gap from the paper's line at the same $\\bar\\alpha$, for each length",
    at_most=0.04,
    worst=0.2,
    expect="in part",
    scope="limit",
)
report.glue(
    causal_gap=causal.gaps()["gap"].abs().median(skipna=False),
    longest=max(token_counts),
    at_longest=by_count.groupby("tokens")["gap"].median(skipna=False).iloc[-1],
)

# %% [markdown]
# The full equations predict these heads' test errors to {glue}`causal_gap:.1%` in the median. The count alone nearly
# brings the curves together, but it flatters long sequences: with {glue}`longest` tokens the error is
# typically {glue}`at_longest:.0%` above the unmasked line. A long row spreads its attention thinly, and the loss hardly feels a
# score that gets little attention. Such a score is revealed, but it pulls too weakly to hold its own against weight
# decay.
#
# If that is the reason, the count should become exact as the weight decay vanishes. The labels are then fitted exactly,
# however weakly they pull, and each revealed score is simply one linear constraint on $S$. So a masked head should have
# the two thresholds of {doc}`erm_asymptotics` at the same $\bar\alpha$: one beyond which noisy labels can no longer be
# fitted, and one beyond which clean labels give the target exactly. We train on both sides of each.


# %% tags=["hide-input"]
def train_around(threshold, label_noise):
    """Masked heads with very little weight decay, on both sides of a value of ᾱ."""
    near = [masked(T, ratio * threshold) for T in token_counts for ratio in threshold_ratios]
    near = [head.replace(noise=label_noise, weight_decay=threshold_weight_decay) for head in near]
    return counted(hd.sweep(near, threshold_d, threshold_seeds, tol=0.03, store=store))


def step_across(table, threshold, y):
    """For each length, `y` at the first point beyond the threshold over that at the last before."""
    means = summarize(table, ["tokens", "revealed"], y)
    before = means[means["revealed"] < threshold].groupby("tokens")["mean"].last(skipna=False)
    beyond = means[means["revealed"] > threshold].groupby("tokens")["mean"].first(skipna=False)
    return beyond / before


interpolation = hd.thresholds(problem).interpolation * problem.constraints
recovery = hd.thresholds(problem.replace(noise=0)).perfect_recovery * problem.constraints
noisy, clean = train_around(interpolation, noise), train_around(recovery, 0)
penalty = threshold_weight_decay * noisy["eigenvalues"].map(np.mean)
noisy["misfit"] = (noisy["train_loss"] - penalty) / noisy["revealed"]

fig, (left, right) = plotting.panels(2)
left.set(title="(a) noisy labels", ylabel="misfit for each score")
right.set(title="(b) clean labels")
for ax, table, y in [(left, noisy, "misfit"), (right, clean, "mse")]:
    ax.set(xlabel=count_label, yscale="log")
    plotting.runs(ax, table, "revealed", y, "tokens", linestyle="-", linewidth=0.8)
plotting.threshold(left, interpolation, "_interpolation threshold")
plotting.threshold(right, recovery, "_recovery threshold")
plotting.legend(fig)
report.figure(
    "causal_thresholds",
    fig,
    caption=f"""Masked heads of every length stop fitting noisy labels (a), and recover the target from clean ones (b),
    across the unmasked head's thresholds (dotted). The misfit is the train loss without its penalty, over
    $\\bar\\alpha$. All points are training: $\\lambda = {threshold_weight_decay}$, $d = {threshold_d}$,
    {threshold_seeds} seeds.""",
    alt="""For three sequence lengths, the misfit is level before one marked threshold and rises beyond it, and the
    error of the matrix falls steeply across another.""",
)
rise = step_across(noisy, interpolation, "misfit")
fall = 1 / step_across(clean, recovery, "mse")
steep = {"at_least": 10, "worst": 3, "fmt": ".0f"}
report.check(
    "Under a causal mask, exact fitting ends where the count of revealed scores says.",
    rise,
    what="factor by which the misfit rises across the threshold, for each length",
    expect="in part",
    **steep,
)
report.check(
    "Under a causal mask, perfect recovery begins where the count of revealed scores says.",
    fall,
    what="factor by which mse falls across the threshold, for each length",
    **steep,
)
report.glue(first_rise=rise.iloc[0], last_rise=rise.iloc[-1])

# %% [markdown]
# At every length the change sets in between the two points that enclose the threshold, which is as much as so coarse a
# grid can tell. It is gentler for long sequences, whose weakest scores would need a still smaller weight decay: the
# misfit rises by a factor of {glue}`first_rise:.0f` for the shortest, and of {glue}`last_rise:.0f` for the longest.
#
# ## Where it stops holding
#
# Convexity ensures one minimum only while the student is wide, because a limit on the rank is not convex
# ({ref}`realistic_heads-narrow`). And our labels are whole attention matrices. A language model is told only the next
# token, through values and further layers, and this theory does not cover that.
#
# ## What to remember
#
# The loss and the mask enter the theory in one place, the force with which one sample pulls. For each that we tried,
# training returns a blurred, cut and scaled copy of the target, and the library can work out the three numbers even for
# {doc}`a loss of your own <../own_loss>`. Cross-entropy is convex, which removes the many minima of the interpolation
# peak but not the peak. A mask reveals fewer scores in each sample, so scores are a better measure of the data than
# samples, though not an exact one.
#
# ## Exercises
#
# **1.** Tune the weight decay for each loss at $\alpha = 0.5$. Which needs more, and which then learns the target
# better?
#
# :::{admonition} Solution
# :class: dropdown
# Near a fit, both forces are proportional to the error in the difference of a row's two scores. The factor is the slope
# of the softmax, $A(1 - A)$, for cross-entropy, and $4A^2(1 - A)^2$ for the squared loss. The slope is at most $1/4$, so
# cross-entropy pulls harder, and needs more weight decay. Every score has the same noise, so the best fit would weigh
# all samples alike. Cross-entropy, whose factor varies less, comes nearer to that. The folded cell gives the numbers.
# :::

# %% tags=["hide-cell"]
for loss in losses:
    best = hd.best_weight_decay(problem.replace(loss=loss, alpha=0.5), store=store)
    decay = best.problem.weight_decay
    print(f"With loss={loss!r}, the best λ is {decay:.3f}, and there mse is {best.mse:.3f}.")

# %% [markdown]
# **2.** A quadratic network, with one token and the linear loss, fits $0.2\,d^2$ noisy samples exactly as
# $\lambda \to 0$. How many samples does a causal head with three tokens and cross-entropy need, to learn the target
# equally well?
#
# :::{admonition} Solution
# :class: dropdown
# An exact fit does not depend on the loss, but only on the number of scores revealed. The network has one for each
# sample and the head has three, so the head needs a third as many samples. The folded cell solves both.
# :::

# %% tags=["hide-cell"]
exact_fits = {
    "The network": problem.replace(loss="linear", tokens=1, alpha=0.2),
    "The head": problem.replace(loss="cross_entropy", tokens=3, causal=True, alpha=0.2 / 3),
}
for name, student in exact_fits.items():
    fit = hd.solve(student.replace(weight_decay=0), store=store)
    print(f"{name}, at α = {student.alpha:.3f}, has an mse of {fit.mse:.4f}.")
