# %% [markdown]
# # Other losses, and a causal mask
#
# The paper trains with a squared loss and lets every token see every other; language models use
# cross-entropy and hide the future. Either change alters only the question about one sample, so the
# central formula survives with new values of its three numbers.

# %% tags=["parameters"]
kappa0 = 0.5
noise = 0.5
d = 100
seeds = 3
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
few_alphas = [0.05, 0.1, 0.2, 0.35]
network_alphas = [0.1, 0.2, 0.35, 0.6]
network_seeds = 4
network_ds = [25, 50, 100]
line_points = 18  # on a theory line
store = "results"

# %% tags=["hide-input"]
import warnings

import numpy as np

import hdattention as hd
from hdattention import plotting
from hdattention.report import Report, cdf_gap, compare, summarize
from hdattention.study import Study

report = Report("losses_and_masks", lead="cross_entropy", store=store)
warnings.simplefilter("ignore", hd.CaveatWarning)  # the figures dash a line that has a caveat
problem = hd.Problem(hd.MarchenkoPastur(kappa0), max(alphas), max(weight_decays), noise)
losses = ["square", "cross_entropy"]
close = {"what": "median gap in test error", "at_most": 0.04, "worst": 0.1}


def counted(table):
    """`table` with the column ᾱ, for a causal softmax."""
    return table.assign(revealed=table.eval("alpha * tokens * (tokens - 1) / 2").round(6))


def study(problems, d=d, seeds=seeds, **axes):
    return Study(problems, d, seeds, store=store, **axes)


# %% [markdown]
# ## Where the loss enters
#
# State evolution asks two questions ({ref}`erm_asymptotics-equations`). The one about the matrix never
# mentions the loss. It takes three numbers, the signal $\hat m$, the noise $\hat q$ and the stiffness
# $\hat\Sigma$ of the samples' total pull, and returns
#
# $$
# \hat S = \eta \operatorname{ReLU}(S_0 + \delta Z - \varepsilon \mathbb 1).
# $$ (losses_and_masks-map)
#
# The loss $\ell$ appears only in the question about one sample, whose scores move from $z$ to
#
# $$
# h^* = \operatorname*{argmin}_h \; \frac{\|h - z\|^2}{2\Sigma} + \ell(h),
# $$ (losses_and_masks-proximal)
#
# and which pulls with the force $g = -\nabla\ell(h^*)$. The three numbers are averages of $g$, and
# nothing in their derivation used the form of $\ell$. So to change the loss, or to mask some scores, put the
# new $\ell$ into {eq}`losses_and_masks-proximal` and keep every other equation. The blur $\delta$, the cut
# $\varepsilon$ and the gain $\eta$ take new values, and {eq}`losses_and_masks-map` keeps its shape. This step is
# the book's own, and the paper does not claim it. In this chapter the *test error* is always the mean of the
# loss that is trained.
#
# (losses_and_masks-entropy)=
# ## Cross-entropy
#
# Take the cross-entropy between the label $A_0$ and the student's attention $A$, less its value at a
# perfect fit:
#
# $$
# \begin{gathered}
# \ell = \sum_{ab} A_{0,ab} \log \frac{A_{0,ab}}{A_{ab}}, \\
# \frac{\partial \ell}{\partial H_{ab}} = \beta\,(A - A_0)_{ab} .
# \end{gathered}
# $$
#
# The squared loss has the same difference $A - A_0$ in its gradient, but multiplied by the slope of the
# softmax, which vanishes when the student is confidently wrong. Under cross-entropy such a sample pulls
# hardest of all.

# %%
entropy = [problem.replace(loss="cross_entropy", weight_decay=w) for w in weight_decays]
curves = study([problem, *entropy], line=line_points, alpha=alphas)

# %% tags=["hide-input"]
fig, axes = plotting.panels(4)
for i, (loss, name) in enumerate(zip(losses, ["squared loss", "cross-entropy"], strict=True)):
    own = curves.where("loss == @loss")
    own.draw(axes[i], by="weight_decay", levels=weight_decays)
    axes[i].set(title=f"({'ab'[i]}) {name}", ylim=(0, None))
    solution = hd.solve(problem.replace(loss=loss), store=store)
    law = hd.learned_spectrum(solution)
    runs = own.runs.query("alpha == @problem.alpha and weight_decay == @problem.weight_decay")
    plotting.spectrum(axes[2 + i], runs, law, 16, root=True, like=loss)
    axes[2 + i].set_title(f"({'cd'[i]}) spectrum, {name}")
    report.glue(**{f"{loss}_cut": solution.epsilon})
plotting.legend(fig)
report.figure(
    "cross_entropy",
    fig,
    caption=f"""The paper's loss (a, c) and cross-entropy (b, d): theory (lines) and training (points and
    bars), with nothing fitted. Each test error is in its own loss, so compare the shapes of (a) and (b), at
    the $\\lambda$ that they share, and not their heights. The spectra are those of the weights at $\\alpha = {problem.alpha}$,
    $\\lambda = {problem.weight_decay}$. $\\kappa_0 = {kappa0}$, $\\Delta = {noise}$, $d = {d}$, {seeds} seeds.""",
    alt="""Learning curves for the squared loss and, at two weight decays, for cross-entropy, with training
    points on the lines, and for each loss a histogram of singular values under its predicted law.""",
)
gaps = own.gaps()
report.agreement(
    "With cross-entropy, the theory predicts the test error at each weight decay.",
    gaps,
    by="weight_decay",
    **close,
)
report.check(
    "With cross-entropy, the theory predicts the distribution of the singular values.",
    cdf_gap(runs, law),
    what="largest gap between the distribution functions",
    at_most=0.03,
    worst=0.06,
    fmt=".3f",
)
report.verdict(
    f"""With cross-entropy, a causal mask or a loss of your own the theory still predicts training (with
    cross-entropy, to {gaps["gap"].abs().median():.1%} in the median), but less well for a single token, and
    the count of revealed scores flatters long sequences."""
)

# %% [markdown]
# The spectrum is again an atom at zero and a blurred, shifted copy of the target's. At the same $\lambda$
# cross-entropy pulls harder, so $\hat m$ is larger and the cut $\varepsilon = 2\tilde\lambda/\hat m$ is shallower:
# {glue}`cross_entropy_cut:.3f` against {glue}`square_cut:.3f`. So each loss has its own best
# weight decay (exercise 1).
#
# ## Does convexity remove the peak?
#
# With the squared loss, the interpolation peak is where samples jump between two minima of
# {eq}`losses_and_masks-proximal`, and where runs from different starts end in different places
# ({doc}`limits_of_the_theory`). Cross-entropy is a log-sum-exp less a linear term, so it is convex in the
# scores. That makes two predictions.
#
# - *No jumps.* A convex $\ell$ plus a quadratic has one minimum, which moves continuously with $z$.
# - *One minimum.* The scores are linear in $S$, and weight decay is the linear penalty
#   $\operatorname{Tr} S$. So the objective is convex in $S$. It is not convex in the weights $W$, but a wide $W$
#   can move $S$ in every direction that is allowed, so it has no other local minimum.
#
# Neither says that the peak itself goes. We train on one data set from several random starts.

# %%
peak = problem.replace(weight_decay=peak_weight_decay)
options = {"init_seed": range(starts), "keep": "query_key"}
ends = study(peak, peak_d, 1, line=line_points, loss=losses, alpha=peak_alphas, **options)


# %% tags=["hide-input"]
def spread(matrices):
    """The root-mean-square distance from the mean matrix, relative to its norm."""
    S = np.stack(matrices)
    return np.linalg.norm(S.std(axis=0)) / np.linalg.norm(S.mean(axis=0))


cells = ends.runs.groupby(["loss", "alpha"], as_index=False).agg(
    spread=("query_key", spread), converged=("converged", "all")
)
fig, axes = plotting.panels(4)
ends.draw(axes[0], by="loss")
ends.draw(axes[1], y="mse", by="loss")
plotting.theory(axes[2], ends.theory, "alpha", "jump_share", "loss")
plotting.runs(axes[3], cells, "alpha", "spread", "loss", linestyle="-", linewidth=0.8)
axes[0].set(title="(a) test error, in each loss", ylim=(0, None))
axes[1].set(title="(b) error of the matrix", ylim=(0, None))
axes[2].set(title="(c) jumps in the theory")
axes[3].set(title="(d) spread of the runs", yscale="log")
plotting.legend(fig)
report.figure(
    "peak",
    fig,
    caption=f"""Both losses have an interpolation peak (a, b). Only the squared loss has jumps (c), and
    only its runs end far apart (d); the spread is their distance from their mean, over its norm. Points are
    {starts} starts on one data set.
    $\\lambda = {peak_weight_decay:.5f}$, $d = {peak_d}$.""",
    alt="""Four panels against the number of samples. The errors peak for both losses. The jump share and
    the spread of the runs rise on the peak for the squared loss, and stay flat for cross-entropy.""",
)
spreads = cells.pivot(index="alpha", columns="loss", values="spread").max(skipna=False)
report.check(
    "With cross-entropy, all starts end in the same minimum, even on the interpolation peak.",
    spreads["cross_entropy"],
    what="largest spread of the runs",
    at_most=0.02,
    worst=0.05,
    fmt=".1%",
)
convex = summarize(ends.runs.query("loss == 'cross_entropy'"), "alpha")["mean"].to_numpy()
report.check(
    "Cross-entropy still has an interpolation peak.",
    convex.max() / convex[[0, -1]].max(),
    what="largest trained test error over that at the higher end of the curve",
    at_least=1.2,
    fmt=".2f",
)
gaps = compare(ends.runs, ends.theory, ["alpha", "loss"], "mse").set_index(["loss", "alpha"])["gap"]
furthest = gaps["square"].idxmin()
report.glue(
    **spreads.add_suffix("_spread"),
    **gaps[:, furthest].add_suffix("_gap"),
    **ends.theory.set_index("alpha").groupby("loss")["mse"].idxmax().add_suffix("_top"),
    furthest=furthest,
    edge=hd.thresholds(problem).interpolation,
)

# %% [markdown]
# The jumps and the many minima go away: the runs end up to {glue}`square_spread:.0%` apart with the squared
# loss, and {glue}`cross_entropy_spread:.1%` with cross-entropy, a spread set by the tolerance at which training stops.
# The peak stays. It comes
# from fitting noisy labels exactly, and an exact fit is the same matrix whatever the loss: that is why the two lines
# of (b) start together. They part near the threshold, $\alpha$ = {glue}`edge:.2f`. Cross-entropy's line has its top at
# {glue}`cross_entropy_top:.2f`. The squared loss can give up on a few samples at a bounded cost and go on fitting the
# rest, so its line climbs until {glue}`square_top:.2f`.
#
# Training follows it only part of the way. At $\alpha$ = {glue}`furthest:.2f` the trained mse is {glue}`square_gap:+.0%` from
# the line with the squared loss, and {glue}`cross_entropy_gap:+.0%` with cross-entropy *on the same data*. So that gap
# is not the luck of one small data set: where samples jump, training stops in a minimum of smaller norm than the
# theory's, as the caveat warns. The test error in (a) feels that much less. At the least
# $\alpha$, by contrast, both losses lie above their lines together, as such luck would have it.
#
# (losses_and_masks-mask)=
# ## A causal mask
#
# Now token $a$ sees only the tokens $b \le a$, in the target and in the student. This is again only a new
# $\ell$, one that does not depend on the hidden scores. What it changes is how much a label tells. Row $a$ has
# $a$ visible scores, and its softmax ignores one constant, so a sample reveals
#
# $$
# \sum_{a=1}^T (a - 1) = \frac{T(T-1)}{2}
# $$
#
# numbers. Without the mask it reveals $(T^2 + T - 2)/2$: the rows share their entries, and so all but one of
# their constants. At $T = 2$ the mask halves the data.
#
# When the labels are fitted exactly, a sample fixes the revealed combinations of its scores and leaves the
# others free. The scores are isotropic, so only the number of those combinations can matter. As
# $\lambda \to 0$ the paper's equations for $\hat S$ and its thresholds should therefore hold unchanged, with
#
# $$
# \bar\alpha = \alpha\, T(T-1)/2 .
# $$ (losses_and_masks-count)
#
# At a finite $\lambda$ the fit is not exact, and it also matters how steeply the loss depends on each score.
# We test both regimes, at equal $\bar\alpha$.

# %%
masked = [problem.replace(causal=True, tokens=T) for T in token_counts]


def at(counts, **changes):
    """The masked problems at these values of ᾱ."""
    pairs = [(p, count / p.constraints) for p in masked for count in counts]
    return [p.replace(alpha=alpha, **changes) for p, alpha in pairs]


causal = study(at(revealed))

# %% tags=["hide-input"]
theory, runs = counted(causal.theory), counted(causal.runs)
unmasked = hd.learning_curve(
    problem, weight_decay=weight_decays, alpha=np.divide(revealed, 2), store=store
).eval("revealed = 2 * alpha")
paper = unmasked.query("weight_decay == @problem.weight_decay")
count_label = r"scores revealed $\bar\alpha$"

fig, axes = plotting.panels(2)
axes[0].set(title="(a) against samples", xscale="log")
axes[1].set(title="(b) against scores", xlabel=count_label)
for ax, x, y in zip(axes, ["alpha", "revealed"], ["test_error", "mse"], strict=True):
    plotting.theory(ax, paper, x, y, like="paper", label="no mask, $T$ = 2", linewidth=5)
    plotting.theory(ax, theory, x, y, "tokens")
    plotting.runs(ax, runs, x, y, "tokens")
plotting.legend(fig)
report.figure(
    "causal_mask",
    fig,
    caption=f"""A causal head and its theory at each length (a). Against the count of revealed scores, the
    errors of the matrix (b) draw together near the paper's line (grey).
    $\\lambda = {problem.weight_decay}$, $d = {d}$, {seeds} seeds.""",
    alt="""Three learning curves that lie far apart against the number of samples, and close together
    against the number of revealed scores, with training points on them.""",
)
report.agreement(
    "With a causal mask, the theory predicts the test error at each sequence length.",
    causal.gaps(),
    by="tokens",
    **close,
)
by_count = compare(runs, paper, "revealed", "mse", by="tokens")
report.agreement(
    "At a finite weight decay, the count of revealed scores alone sets a causal head's mse.",
    by_count,
    by="tokens",
    what="median gap from the paper's line at the same $\\bar\\alpha$, for each length",
    at_most=0.04,
    worst=0.2,
    expect="in part",
    scope="limit",
)
halved = hd.learning_curve(
    problem, causal=True, weight_decay=weight_decays, alpha=revealed, store=store
)
report.glue(
    at_two=(halved["mse"] / unmasked["mse"] - 1).abs().max(skipna=False),
    least_decay=min(weight_decays),
    at_longest=by_count.groupby("tokens")["gap"].median().iloc[-1],
)

# %% [markdown]
# At a finite $\lambda$ the count is not exact even at $T = 2$. An unmasked sample has two score gaps, $H_{11} - H_{12}$ and
# $H_{22} - H_{21}$, and a causal sample has one. But the two share $H_{12} = H_{21}$, which gives them a correlation of
# $1/3$, so they are not two independent samples. At these values of $\bar\alpha$, and $\lambda$ down to
# {glue}`least_decay`, the two predictions of mse differ by up to {glue}`at_two:.1%`. Longer rows spread their attention
# thinly, and the loss hardly feels a score that gets little weight. Such a score is revealed but poorly fitted, so the
# count flatters long sequences: the longest here lies {glue}`at_longest:+.0%` from the paper's line in the median.
#
# For the thresholds the count should be all that matters. `thresholds` divides
# the paper's values of $\bar\alpha$ by the count, and we train on either side of them with very little weight
# decay.


# %% tags=["hide-input"]
def across(ax, limit, level, y):
    """Train around a threshold, and draw `y`. For each length, its step across the threshold."""
    limit *= problem.constraints
    near = at(limit * np.array(threshold_ratios), noise=level, weight_decay=threshold_weight_decay)
    runs = counted(hd.sweep(near, threshold_d, threshold_seeds, tol=0.03, store=store))
    penalty = threshold_weight_decay * runs["eigenvalues"].map(np.mean)
    runs["misfit"] = (runs["train_loss"] - penalty) / runs["revealed"]
    ax.set(xlabel=count_label, yscale="log")
    plotting.runs(ax, runs, "revealed", y, "tokens", linestyle="-", linewidth=0.8)
    plotting.threshold(ax, limit)
    means = summarize(runs, ["tokens", "revealed"], y)["mean"].to_numpy().reshape(len(masked), -1)
    past = np.searchsorted(threshold_ratios, 1)
    return means[:, past] / means[:, past - 1]


fig, axes = plotting.panels(2)
axes[0].set(title="(a) noise: interpolation", ylabel="data loss per score")
axes[1].set(title="(b) no noise: recovery")
rise = across(axes[0], hd.thresholds(problem).interpolation, noise, "misfit")
fall = 1 / across(axes[1], hd.thresholds(problem.replace(noise=0)).perfect_recovery, 0, "mse")
plotting.legend(fig)
report.figure(
    "causal_thresholds",
    fig,
    caption=f"""Causal heads of every length stop fitting noisy labels (a), and recover the target from
    clean ones (b), across the paper's thresholds in $\\bar\\alpha$ (dotted). The data loss is the train loss
    less its penalty. Training only:
    $\\lambda = {threshold_weight_decay}$, $d = {threshold_d}$, {threshold_seeds} seeds.""",
    alt="""For three sequence lengths, the training error rises steeply across one marked threshold, and the
    error of the matrix falls steeply across another.""",
)
bounds = {"at_least": 10, "worst": 3, "fmt": ".0f"}
report.check(
    "Under a causal mask, exact fitting ends where the count of revealed scores says.",
    rise,
    what="factor by which the data loss rises across the threshold, for each length",
    expect="in part",
    **bounds,
)
report.check(
    "Under a causal mask, perfect recovery begins where the count of revealed scores says.",
    fall,
    what="factor by which mse falls across the threshold, for each length",
    **bounds,
)
report.glue(first_rise=rise[0], last_rise=rise[-1])

# %% [markdown]
# At every length the step lies between the same two points, which is all that this grid can tell. It is softer for long
# sequences: the data loss rises by a factor of {glue}`first_rise:.0f` for the shortest, and {glue}`last_rise:.0f` for
# the longest. A threshold is sharp only as $\lambda \to 0$, and the scores that the loss hardly feels need a smaller
# $\lambda$ to get there.
#
# (losses_and_masks-one_token)=
# ## One token: a quadratic network
#
# Drop the softmax and regress on the scores themselves, with `loss="linear"`. One token is then enough, and its
# one score is
#
# $$
# H = \frac{1}{d\sqrt p} \sum_{j=1}^p \big[ (w_j \cdot x)^2 - \|w_j\|^2 \big],
# $$
#
# where $w_j$ are the columns of $W$. This is a two-layer network with $p$ neurons and a quadratic activation,
# the model from which the paper's method comes {cite:p}`erba_nuclear_route`. Take $\beta = \beta_0 = 1$. In the
# coordinate $h = H/\sqrt2$ the loss is $2(h - z_0)^2$, so {eq}`losses_and_masks-proximal` is a parabola, and
#
# $$
# \begin{gathered}
# g = \frac{4\,(z_0 - z)}{1 + 4\Sigma}, \\
# \hat m = \hat\Sigma = \frac{8\alpha}{1 + 4\Sigma}.
# \end{gathered}
# $$
#
# Hence $\eta = 1$, and mse is the weight error $E_w$. Now use $\Sigma = K/\hat\Sigma$, and
# $\mathbb E (z_0 - z)^2 = E_w + \Delta/2$ in $\hat q$. Two equations for $\delta$ and $\varepsilon$ are left:
#
# $$
# \begin{aligned}
# K + \frac{\tilde\lambda}{2\varepsilon} &= 2\alpha, \\
# E_w + \Delta/2 &= 2\alpha\,\delta^2 .
# \end{aligned}
# $$ (losses_and_masks-network)
#
# Other groups have solved this network with their own code, which gives us an outside test. `solve` does not use
# {eq}`losses_and_masks-network`: it treats this loss like any other. The values below are from the repositories
# that accompany {cite:t}`martin_gradient_flow` (simonmartin15/QuadraticNets) and {cite:t}`girardin_width`
# (SPOC-group/WidthQuadraticNetworks), put into our units. In the first, $\lambda$ grows in proportion to $\alpha$.

# %%
network = hd.Problem(hd.MarchenkoPastur(0.3), 0.3, 0.1, 0.15, tokens=1, loss="linear")
published = [  # alpha, weight decay, mse
    (0.29926997, 0.32783383, 0.231461),
    (0.60452938, 0.66222876, 0.0882432),
    (0.10012879, 0.021937119, 0.86948),
    (0.59432238, 0.13020951, 0.0661435),
    (0.30106385, 0.0065959784, 0.412813),
]
cases = [network.replace(alpha=a, weight_decay=decay) for a, decay, _ in published]
cases += [network.replace(target=hd.PowerLaw(1.25, d=400), alpha=1, noise=0.1)]
quoted = hd.learning_curve(cases, modes=0, store=store)[["alpha", "weight_decay", "mse"]]
quoted["published"] = [*(mse for *_, mse in published), 0.0144176]

# %% tags=["hide-input"]
report.table(
    quoted,
    """Our solutions for quadratic networks, beside published ones. The first five are from Martin et al., for a
    Marchenko–Pastur target with $\\kappa_0 = 0.3$ and $\\Delta = 0.15$. The last is from Girardin et al., for a power
    law with $\\gamma = 1.25$ at $d = 400$, and $\\Delta = 0.1$.""",
    formats=".4g",
)
report.check(
    "With one token and no softmax, the theory gives other groups' values for quadratic networks.",
    quoted.eval("abs(mse / published - 1)"),
    reduce="max",
    what="largest gap in mse",
    at_most=0.01,
    fmt=".2%",
)
rates = sorted({round(decay / alpha, 4) for alpha, decay, _ in published})


def along(rate, values):
    return [network.replace(alpha=a, weight_decay=rate * a) for a in values]


fig, ax = plotting.panels()
line = np.geomspace(min(network_alphas), max(network_alphas), 2 * line_points)
for rate, color in plotting.ramp(rates).items():
    look = {"color": color, "label": rf"$\lambda/\alpha$ = {rate}"}
    plotting.theory(ax, hd.learning_curve(along(rate, line), store=store), "alpha", "mse", **look)
single = study(along(rates[-1], network_alphas), d, network_seeds)
plotting.runs(ax, single.runs, "alpha", "mse", **look)
marks = {"color": plotting.color("theory"), "markersize": 12, "fillstyle": "none", "zorder": 4}
ax.plot(*np.array(published)[:, [0, 2]].T, "o", label="Martin et al.", **marks)
ax.set_ylim(0, None)
plotting.legend(ax)
report.figure(
    "quadratic_network",
    fig,
    caption=f"""A quadratic network is the one-token case. Our theory (lines) passes through the published
    values (rings), and the points are training at the largest weight decay. $\\kappa_0 = 0.3$, $\\Delta = {network.noise}$,
    $d = {d}$, {network_seeds} seeds.""",
    alt="""Three curves of the error of the matrix against samples, one with a peak, with five rings centred on them
    and training points along one.""",
)
report.agreement(
    "With one token and the linear loss, the theory predicts the test error.",
    single.gaps(),
    expect="in part",
    **close,
)
report.glue(least_gap=single.gaps()["gap"].min(skipna=False))

# %% [markdown]
# That misses our tolerance, and even the least gap is {glue}`least_gap:+.1%`. The published values rule out a slip in the
# equations, so we suspect the finite $d$. A target of only $0.3\,d$ columns has a norm that varies from draw to draw,
# and no softmax damps its effect on the error. The only score is a token's with itself, which is the least Gaussian. If
# that is the reason, the gap should shrink as $d$ grows. We also try the linear loss on this chapter's usual head, with
# two tokens and $\kappa_0 = 1/2$.

# %% tags=["hide-input"]
middle = along(rates[-1], [network_alphas[len(network_alphas) // 2]])
sizes = study(middle, network_ds, 2 * network_seeds).gaps()
sizes["standard error"] = sizes["sem"] / sizes["theory"]
report.table(
    sizes[["d", "gap", "standard error"]],
    f"The gap in test error with one token, at $\\alpha = {middle[0].alpha}$; {2 * network_seeds} seeds.",
    formats={"gap": "+.1%", "standard error": ".1%"},
)
report.check(
    "With one token, the gap between training and theory shrinks as $d$ grows.",
    sizes["gap"].iloc[0] / abs(sizes["gap"].iloc[-1]),
    what="gap at the least $d$ over that at the greatest",
    at_least=2,
    worst=1,
    fmt=".1f",
)
linear = problem.replace(loss="linear", weight_decay=0.3)
report.agreement(
    "With two tokens and the linear loss, the theory predicts the test error.",
    study(linear, d, network_seeds, alpha=few_alphas).gaps(),
    **close,
)

# %% [markdown]
# The gap is least at the greatest $d$. But the standard errors at small $d$ are so large that this only suggests a
# fall, and gives no rate.
#
# ## A loss of your own
#
# To solve {eq}`losses_and_masks-proximal` the theory needs the value of $\ell$ and two derivatives, and
# autograd can supply those. So a few lines of torch are enough for both theory and training. The function takes
# the student's logits $\beta H$ and the target's noisy ones, and returns a number for each sample. Here is the
# squared Hellinger distance, $\|\sqrt{A} - \sqrt{A_0}\|_F^2$, which the library has never heard of.


# %%
def hellinger(student, target):
    roots = [(logits.log_softmax(-1) / 2).exp() for logits in (student, target)]
    return (roots[0] - roots[1]).square().sum((-2, -1))


mine = study(problem.replace(loss=hd.Loss(hellinger)), alpha=few_alphas)

# %% tags=["hide-input"]
fig, ax = plotting.panels()
mine.draw(ax, label="Hellinger")
ax.set_ylim(0, None)
report.figure(
    "own_loss",
    fig,
    caption=f"""Theory (line) and training (points) for the loss defined in the cell above.
    $\\lambda = {problem.weight_decay}$, $d = {d}$, {seeds} seeds.""",
    alt="A falling learning curve with training points on it.",
)
report.agreement(
    "With a loss written in a few lines of torch, the theory predicts the test error.",
    mine.gaps(),
    **close,
)

# %% [markdown]
# The store knows a `Loss` by its code and its values, so it does not serve an old result after you edit the function.
#
# ## Where it stops holding
#
# - A loss that is not convex can have jumps, as the squared loss does, and `solve` then gives the same caveat. A
#   convex loss has no jumps, but it ensures one minimum only while the student is wide: a limit on the rank is not convex
#   ({ref}`realistic_heads-map`).
# - A `Loss` must have two derivatives, and be a function of one sample's scores. It has no theory at
#   `weight_decay=0`, since nothing says that it is least at an exact fit.
# - The labels here are whole attention matrices. A language model is told only the next token, through values
#   and further layers, and this theory does not cover that.
#
# ## Exercises
#
# **1.** Tune the weight decay for each loss at $\alpha = 0.5$. Which needs more, and which then learns the target
# better?
#
# :::{admonition} Solution
# :class: dropdown
# Near a fit, an error $e$ in the gap between a row's two scores costs $2v^2e^2$ in the squared loss and
# $v e^2/2$ in cross-entropy, where $v = A_{a1} A_{a2} \le 1/4$. Cross-entropy is steeper by $1/(4v) \ge 1$, so it
# needs more weight decay. The noise is the same on every score, so the best fit would weigh all samples alike.
# Cross-entropy, with weights $v$ and not $v^2$, comes nearer to that. The folded cell gives the numbers.
# :::

# %% tags=["hide-cell"]
for loss in losses:
    best = hd.best_weight_decay(problem.replace(loss=loss), store=store)
    print(f"{loss}: λ = {best.problem.weight_decay:.3f}, mse = {best.mse:.3f}")

# %% [markdown]
# **2.** Let $\lambda \to 0$ in {eq}`losses_and_masks-network`, below the interpolation threshold. Which attention head
# learns the same matrix as a quadratic network with $\alpha = 0.2$?
#
# :::{admonition} Solution
# :class: dropdown
# The cut $\varepsilon$ stays finite, so $K = 2\alpha$ and $\delta^2 K = E_w + \Delta/2$. These are the ridgeless
# equations of {doc}`erm_asymptotics` with $\bar\alpha = \alpha$. So any head with $\bar\alpha = 0.2$ will do,
# whatever its loss, mask and length.
# :::

# %% tags=["hide-cell"]
for change in [
    {"loss": "linear", "tokens": 1},
    {"loss": "square", "tokens": 2},
    {"loss": "cross_entropy", "tokens": 3, "causal": True},
]:
    head = problem.replace(weight_decay=0, **change)
    head = head.replace(alpha=0.2 / head.constraints)
    print(f"{head.loss}: α = {head.alpha:.3f}, mse = {hd.solve(head).mse:.4f}")
