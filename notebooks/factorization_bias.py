# %% [markdown]
# # The bias of factorized training
#
# Training the factor $W$ with weight decay is not the same as training the product $S$ with weight
# decay. The paper claims that the first secretly favours low rank, and so learns a low-rank target
# from far fewer samples. It does, and the gain fades as the target's rank grows.

# %% tags=["parameters"]
kappa0 = 0.05
noise = 0.05
d = 100
seeds = 4
alphas = [0.02, 0.04, 0.07, 0.1, 0.15, 0.22, 0.32, 0.5]
example_alpha = 0.3
recovery_d = 60
recovery_kappa0s = [0.05, 0.2, 0.5]
least_weight_decay = 1e-5  # stands in for 0, which training cannot use
powers = [0.25, 0.5, 1.5, 2.0]  # of the Schatten penalties, beside 1
penalty_kappa0 = 0.1
penalty_alpha = 0.15
map_size = 10
line_points = 14  # on a theory line
store = "results"

# %% tags=["hide-input"]
import itertools
import warnings

import numpy as np
import pandas as pd

import hdattention as hd
from hdattention import plotting
from hdattention.report import Report, compare, summarize
from hdattention.study import Study

report = Report("factorization_bias", lead="tied_against_direct", store=store)
warnings.simplefilter("ignore", hd.CaveatWarning)  # the figures dash a line that has a caveat
problem = hd.Problem(hd.MarchenkoPastur(kappa0), example_alpha, weight_decay=0.01, noise=noise)
models = ["tied", "direct"]


def at_their_best():
    """Each student's solution at the weight decay with the least test error."""
    return {name: hd.best_weight_decay(problem.replace(model=name), store=store) for name in models}


@report.stored
def limits(kappa0s):
    """The four noiseless thresholds, for each width of the target."""
    for k in kappa0s:
        clean = problem.replace(target=hd.MarchenkoPastur(k), noise=0)
        tied, direct = (hd.thresholds(clean.replace(model=name)) for name in models)
        row = {"kappa0": k, "tied": tied.perfect_recovery, "direct": direct.perfect_recovery}
        yield row | {"interpolation": tied.interpolation, "bayes": tied.bayes_recovery}


# %% [markdown]
# (factorization_bias-nuclear)=
# ## Weight decay on the factors is a nuclear norm
#
# The loss sees only $S$. Many factors give the same $S$, and training is free to choose the one that
# weight decay charges least. What is the price of $S$ then?
#
# For the tied student there is no choice. Since $S = W W^\top/\sqrt{pd}$,
#
# $$
# \begin{gathered}
# \lambda \|W\|_F^2 = \lambda \sqrt{pd}\, \operatorname{Tr} S = d \tilde\lambda \|S\|_*, \\
# \tilde\lambda = \lambda\sqrt\kappa ,
# \end{gathered}
# $$
#
# where the *nuclear norm* $\|S\|_*$ is the sum of the singular values. For separate queries and keys,
# $S = U V^\top/\sqrt{pd}$, let $a_i$ and $b_i$ be the left and right singular vectors of $S$. Then
#
# $$
# \begin{aligned}
# &\sqrt{pd}\, \|S\|_* \\
# &= \sum_i (U^\top a_i) \cdot (V^\top b_i) \\
# &\le \sum_i \frac{\|U^\top a_i\|^2 + \|V^\top b_i\|^2}{2} \\
# &= \frac{\|U\|_F^2 + \|V\|_F^2}{2},
# \end{aligned}
# $$ (factorization_bias-bound)
#
# with equality when $U^\top a_i = V^\top b_i$ for every $i$, which makes the factors *balanced*:
# $U^\top U = V^\top V$. So at a minimum the untied penalty is the same nuclear norm
# {cite:p}`srebro_matrix_factorization`, which is how weight decay lowers the rank of real attention layers {cite:p}`kobayashi_weight_decay`. Nobody asked for
# balance. Let us see whether training, from two independent random factors, finds it.

# %%
layers = hd.sweep(problem, d, seeds, model="untied", tol=1e-3, keep="factors", store=store)

# %% tags=["hide-input"]
factors = np.stack(layers["factors"]) / np.sqrt(d)  # seed, U or V, d, p
start = np.random.default_rng(0).standard_normal((2, d, d)) / (2 * np.sqrt(d))
fig, axes = plotting.panels(2)
for ax, pair, title in zip(axes, [start, factors[0]], ["(a) random", "(b) trained"], strict=True):
    grams = [(factor.T @ factor)[np.triu_indices(min(d, 30))] for factor in pair]
    ends = [np.min(grams), np.max(grams)]
    ax.plot(ends, ends, color=plotting.color("theory"), linewidth=1, label="balanced")
    ax.plot(*grams, ".", color=plotting.color("untied"), label="one entry")
    ax.set(title=title, xlabel=r"$U^\top U/d$", ylabel=r"$V^\top V/d$")
plotting.legend(axes[1])
report.figure(
    "balance",
    fig,
    caption=f"""Entries of $U^\\top U$ against the same entries of $V^\\top V$, for a corner of the matrices.
    For two independent random matrices (a) they are unrelated, within a cloud of diagonal entries and a cloud of
    the others. For a trained untied student (b) they are equal.
    $d = {d}$, $\\alpha = {problem.alpha}$.""",
    alt="Two scatter plots. The first has two round clouds, and the second lies on the diagonal.",
)
report.check(
    "In a trained untied layer, weight decay equals a nuclear norm on $S$.",
    np.abs(np.sum(factors**2, axis=(1, 2, 3)) / 2 / layers["eigenvalues"].map(np.sum) - 1),
    reduce="max",
    what="largest relative difference",
    at_most=1e-3,
    fmt=".0e",
    scope="paper",
)
report.check(
    "Training balances the query and key factors.",
    [np.linalg.norm(U.T @ U - V.T @ V) / np.linalg.norm(U.T @ U) for U, V in factors],
    reduce="max",
    what="largest relative distance between $U^\\top U$ and $V^\\top V$",
    at_most=0.01,
    fmt=".0e",
    scope="paper",
)

# %% [markdown]
# ## Two penalties, two filters
#
# The *direct* student trains the symmetric matrix $S$ itself, with the penalty $d\lambda\|S\|_F^2$. It
# can express everything that the tied student can, and more. Its samples exert the same kind of force
# as before ({ref}`erm_asymptotics-equations`), but its penalty pushes back with $4\lambda S$, so
#
# $$
# \begin{aligned}
# \hat S_\text{tied} &= \eta \operatorname{ReLU}(S_0 + \delta Z - \varepsilon \mathbb 1), \\
# \hat S_\text{direct} &= \eta\, (S_0 + \delta Z).
# \end{aligned}
# $$ (factorization_bias-filters)
#
# The direct student has $\eta = \hat m/(\hat\Sigma + 4\lambda)$, and its loop closes with no integrals: $m = \eta Q_0$, $q = \eta^2 (Q_0 + \delta^2)$
# and $\Sigma = 1/(\hat\Sigma + 4\lambda)$. The library has a function for {py:func}`the tied filter <hdattention.theory.exact.tied.Thresholding.thresholded>`
# and one for {py:func}`the direct one <hdattention.theory.exact.direct.DirectPrior.learned>`.
#
# Both students see the target through noise, and they filter it differently. One shrinks signal and
# noise alike. The other removes all that lies below a threshold. If the target is a few large
# eigenvalues among many zeros, most of what lies below is noise. This is the difference between ridge
# regression and the LASSO, moved from coefficients to eigenvalues.
#
# (factorization_bias-comparison)=
# ## A fair comparison
#
# The two $\lambda$ mean different things, so we give each student the one with the least predicted
# test error. Under both lies the *Bayes floor* {cite:p}`boncoraglio_bayes`: the error of the best
# possible estimator, which knows the law of the target and of the noise. It filters
# $S_0 + \delta_B Z$, at a blur of its own, with the best function of the eigenvalues, and its mean squared error $e$ solves
#
# $$
# \begin{gathered}
# 2\bar\alpha\, \delta_B^2 = e + \frac\Delta2, \\
# e = \delta_B^2 - \frac{4\pi^2}{3} \delta_B^4 \int \mu_{\delta_B}(x)^3\, dx .
# \end{gathered}
# $$
#
# Its prediction is the mean of the labels that are plausible given the data. Two such labels are twice as far
# apart, in mean square, as one is from their mean. So its test error is half of $\mathbb E\, \ell(z)$ at
# $m = Q_0 - e$ and $q = Q$.

# %%
line = np.union1d(np.geomspace(min(alphas) / 2, max(alphas), line_points).round(4), alphas)
theory = hd.learning_curve(problem, weight_decay="best", model=models, alpha=line, store=store)


# %% tags=["hide-input"]
@report.stored
def bayes_floor(alphas):
    return [{"alpha": a} | vars(hd.bayes_optimal(problem.replace(alpha=a))) for a in alphas]


floor = bayes_floor(line)
students = [
    problem.replace(model=name, alpha=alpha, weight_decay=max(decay, least_weight_decay))
    for name, alpha, decay in theory[["model", "alpha", "weight_decay"]].to_numpy()
    if alpha in alphas
]
runs = hd.sweep(students, d, seeds, keep="target", store=store)

# %% [markdown]
# Where the best $\lambda$ is zero, training uses a very small one in its place.
#
# A practitioner has no theory to choose $\lambda$ with. So at one $\alpha$ we also train on a ladder of
# values, and let a validation set as large as the training set choose.

# %%
best, doublings = at_their_best(), np.arange(-3, 5)
rungs = [
    best[name].problem.replace(weight_decay=2.0**k * best[name].problem.weight_decay)
    for name in models
    for k in doublings
]
ladder = hd.sweep(rungs, d, seeds, validation=round(problem.alpha * d**2), store=store)

# %% tags=["hide-input"]
scores = ladder["validation_error"].to_numpy().reshape(2, -1, seeds)
picked = np.where(np.isnan(scores).any(axis=1), np.nan, doublings[scores.argmin(axis=1)])

fig, axes = plotting.panels(2, height=3.9)
plotting.theory(axes[0], theory, "alpha", "test_error", by="model")
plotting.runs(axes[0], runs, "alpha", "test_error", by="model")
plotting.theory(axes[0], floor, "alpha", "test_error", like="bayes")
axes[0].set(title=r"(a) each at its best $\lambda$", xscale="log", yscale="log")

axes[1].set(title=rf"(b) choosing $\lambda$ at $\alpha$ = {problem.alpha}")
axes[1].set(ylabel="validation error", xscale="log", yscale="log")
for name in models:
    decay = best[name].problem.weight_decay
    decays = decay * np.geomspace(1 / 8, 16, line_points)
    curve = hd.learning_curve(problem, model=name, weight_decay=decays, store=store)
    plotting.theory(axes[1], curve, "weight_decay", "test_error", like=name)
    plotting.threshold(axes[1], decay, f"_best, {name}", color=plotting.color(name))
plotting.runs(axes[1], ladder, "weight_decay", "validation_error", by="model")
plotting.legend(fig)
report.figure(
    "tied_against_direct",
    fig,
    caption=f"""Theory (lines) and training (points). (a) The tied student's error falls at far fewer samples than the direct one's.
    (b) The validation error is least near the theory's choice of $\\lambda$ (dotted).
    $\\kappa_0 = {kappa0}$, $\\Delta = {noise}$, $d = {d}$, {seeds} seeds.""",
    alt="""Three learning curves on logarithmic axes, with direct far above tied and tied just above the
    Bayes floor. Two valleys of validation error against weight decay, with their minima marked.""",
)

gaps = compare(runs, theory, ["model", "alpha"])
ratio = gaps.pivot(index="alpha", columns="model", values="mean").eval("direct / tied")
report.check(
    "On a low-rank target, training the factors beats training their product.",
    ratio,
    reduce="min",
    what="least ratio of direct to tied test error",
    at_least=1,
    fmt=".2f",
    scope="paper",
)
report.check(
    "A validation set chooses the theory's weight decay, to within one doubling.",
    2.0 ** np.abs(picked),
    reduce="max",
    what="largest factor between the two choices",
    at_most=2,
    fmt=".0f",
)
modes = max(round(kappa0 * d), 1)
report.agreement(
    f"The theory predicts the error of both students even for a target of only {modes} modes.",
    gaps,
    by="model",
    at_most=0.05,
    worst=0.15,
    expect="in part",
    scope="limit",
)
report.verdict(
    f"""On a target of rank ${kappa0}\\,d$, with each student at its best weight decay, training the product
    gives {ratio.min():.2f} to {ratio.max():.1f} times the test error of training the factors."""
)
tied = theory.query("model == 'tied'")["test_error"] / floor["test_error"]
report.glue(ratio=ratio.max(skipna=False), above_floor=tied.max(skipna=False), modes=modes)
for name, gap in gaps.groupby("model")["gap"]:
    report.glue(**{name: f"{gap.min():+.0%} to {gap.max():+.0%}".replace("-", "−")})

# %% [markdown]
# On the same data, the direct student's error is up to {glue}`ratio:.1f` times the tied student's. The
# tied student was not told that the target has low rank, and yet its predicted error is never more than
# {glue}`above_floor:.1f` times the floor.
#
# The direct student's points lie from {glue}`direct` off their line, and the tied student's from
# {glue}`tied`. This target has only {glue}`modes` nonzero eigenvalues, which is far from the limit. If that
# is the reason, the gap must close as $d$ grows.

# %% tags=["hide-input"]
steep = students[len(alphas) // 4]
closing = Study(steep, [3 * d // 5, d, 2 * d], 2 * seeds, store=store).gaps()
closing["standard error"] = closing["sem"] / closing["theory"]
report.table(
    closing.astype({"d": str})[["d", "gap", "standard error"]],
    f"The tied student's test error over the theory's, less one, at $\\alpha = {steep.alpha}$; {2 * seeds} seeds.",
    formats=".1%",
)
report.check(
    "For a low-rank target, the tied student's gap from the theory closes as $d$ grows.",
    closing["gap"].abs().diff()[1:],
    what="change in the size of the gap, from each $d$ to the next",
    at_most=0,
    fmt=".1%",
)

# %% [markdown]
# (factorization_bias-apart)=
# With so few eigenvalues, or *modes*, the scores are also not Gaussian. {ref}`emergence_scaling-strong` corrects the
# theory for that, and we can try it here: give the theory each run's own target, and keep its modes apart.

# %% tags=["hide-input"]
tied = runs.query("model == 'tied'")
own = [
    problem.replace(target=hd.Eigenvalues(np.linalg.eigvalsh(S0)), alpha=alpha, weight_decay=decay)
    for S0, alpha, decay in tied[["target_matrix", "alpha", "weight_decay"]].to_numpy()
]
each = tied[["alpha"]].copy()
for name, K in {"Gaussian scores": 0, "modes apart": min(modes, 10)}.items():
    predicted = hd.learning_curve(own, modes=K, store=store)
    each[name] = tied["test_error"] / predicted["test_error"] - 1
each["caveat"] = predicted["caveat_kinds"].str.contains("overcorrection")
table = each.groupby("alpha").mean(skipna=False).astype({"caveat": bool})
table.insert(2, "standard error", each.groupby("alpha")["modes apart"].sem())
report.table(
    table,
    f"""The tied student's test error over the prediction for its own target, less one, over {seeds} seeds.
    *Caveat* says whether `solve` warns that it may overcorrect.""",
    formats={"Gaussian scores": "+.1%", "modes apart": "+.1%", "standard error": ".1%"},
)
report.check(
    "With a low-rank target's modes kept apart, the theory predicts the tied student's error at every sample size.",
    table["modes apart"].abs(),
    what="gap from theory, at each $\\alpha$",
    at_most=0.05,
    worst=0.15,
    fmt=".1%",
    expect="fails",
)
plain_gap, apart_gap, *_ = table.query("not caveat").abs().max(skipna=False)
report.glue(plain_gap=plain_gap, apart_gap=apart_gap)

# %% [markdown]
# Where there is no caveat, the correction takes the largest gap from {glue}`plain_gap:.1%` to {glue}`apart_gap:.1%`.
# With fewer samples the student fits most of its labels, and the correction is unreliable.
#
# ## What each student learned
#
# Why does the tied student win? The reason can be seen in the eigenvalues.

# %%
best = at_their_best()
trained = hd.sweep([best[name].problem for name in models], d, seeds, keep="target", store=store)

# %% tags=["hide-input"]
targets = np.linalg.eigvalsh(np.stack(trained["target_matrix"][:seeds])).round(8)
rows = {"target": pd.DataFrame({"eigenvalues": [*targets]})} | dict([*trained.groupby("model")])
recovered = hd.solve(problem.replace(noise=0, weight_decay=0, alpha=1), store=store)
laws = {name: hd.learned_spectrum(s) for name, s in ({"target": recovered} | best).items()}
ends = np.vstack([law.support for law in laws.values()]).ravel()
width = np.ptp(ends) / 44  # of a bin; one edge is at zero
values = np.hstack([*targets, *trained["eigenvalues"], ends]) // width
edges = width * np.arange(values.min(), values.max() + 2)
near = np.linspace(-2.5, 2.5, 31) * best["direct"].eta * best["direct"].delta

fig, axes = plotting.panels(4)
for ax, letter, name in zip(axes, "abc", laws, strict=False):
    plotting.spectrum(ax, rows[name], laws[name], edges, like=name, label=name)
    ax.set(title=f"({letter}) {name}", yscale="log", ylim=np.array([0.2 / targets.size, 4]) / width)
for name in models:
    plotting.spectrum(axes[3], rows[name], laws[name], near, label=name)
axes[3].set_title("(d) both, near zero")
report.figure(
    "spectra",
    fig,
    caption=f"""Eigenvalues (bars) under the predicted laws (lines), at $\\alpha = {problem.alpha}$ and
    the best $\\lambda$. The tied student (b) sets most of them to zero, as the target (a) does. The
    direct one (c) keeps a full bulk of noise, half of it negative; (d) enlarges both bulks. A stem
    stands for exact zeros, whose share is written as measured (in colour) and as predicted (in black). $d = {d}$, {seeds} seeds.""",
    alt="""Four histograms. The target has a stem at zero and a far bulk. The tied student has a stem, a
    small bulk beside it and the far bulk. The direct student has a large bulk around zero.""",
)
report.check(
    "The tied student has the predicted share of zero eigenvalues, and the direct one has none.",
    [abs(rows[name]["rank"].mean(skipna=False) - best[name].rank) for name in models],
    reduce="max",
    what="largest gap in rank, as a share of $d$",
    at_most=0.03,
    fmt=".3f",
    scope="paper",
)

# %% [markdown]
# ## How many samples does it take?
#
# Without noise the difference becomes a difference in scaling. Each sample gives linear equations for
# $S_0$, $\bar\alpha d^2$ in all. Four thresholds follow as $\lambda \to 0$, for $\kappa_0 < 1$. The figure has
# $T = 2$, where $\alpha = \bar\alpha/2$.
#
# | threshold | $\bar\alpha$ | reason |
# |---|---|---|
# | direct recovery | $1/2$ | a symmetric matrix has $d^2/2$ entries, whatever its rank |
# | interpolation | $(1 + 2\kappa_0 - \kappa_0^2)/4$ | the noisy threshold as $\Delta \to 0$; beyond it no other $S \succeq 0$ fits |
# | tied recovery | {eq}`factorization_bias-recovery` | the target is the fit of least nuclear norm |
# | Bayes recovery | $\kappa_0 - \kappa_0^2/2$ | the number of parameters in a matrix of that rank |
#
# For the third, recall from {doc}`erm_asymptotics` that an exact fit without noise has
# $2\bar\alpha = K = E_w/\delta^2$. Let $\delta \to 0$ with $\varepsilon = t\,\delta$, and add up $E_w$.
# The entries of $Z$ that touch the target's range, a share $\kappa_0(2 - \kappa_0)$, pass the filter
# whole. The cut biases the $\kappa_0 d$ true eigenvalues by $t\,\delta$ each. The rest of $Z$ is a smaller
# Gaussian matrix, of which only the part above the cut survives. Adding the three errors, and taking the
# best cut,
#
# $$
# \begin{aligned}
# & 2\bar\alpha = \min_{t \ge 0} \Big[ \kappa_0 (2 - \kappa_0) + \kappa_0 t^2 \\
# & + (1 - \kappa_0)\, \mathbb E \big(\sqrt{1 - \kappa_0}\, x - t\big)_+^2 \Big],
# \end{aligned}
# $$ (factorization_bias-recovery)
#
# where $x$ follows the semicircle law on $[-2, 2]$; in the library, {py:func}`~hdattention.theory.exact.ridgeless.recovery`.
# For a narrow target this tends to $3\kappa_0$. So the
# tied student needs $n \sim d\, p_0$ samples, in proportion to the target's parameters, and the direct
# student needs $n \sim d^2$. We train each on both sides of its threshold.

# %% tags=["hide-input"]
curves = limits(np.geomspace(0.01, 1, 40))
sides = [0.6, 0.7, 0.8, 0.9, 1.1, 1.2, 1.3, 1.4]
small = {"tied": 10 * least_weight_decay, "direct": least_weight_decay}
attempts = [
    hd.Problem(hd.MarchenkoPastur(row["kappa0"]), side * row[name], small[name], model=name)
    for row in limits(recovery_kappa0s).to_dict("records")
    for name in models
    for side in sides
]
trials = hd.sweep(attempts, recovery_d, seeds, tol=0.03, store=store)
trials["side"] = np.resize(np.repeat(sides, seeds), len(trials))
trials["missed"] = trials["mse"] / (1 + trials["kappa0"])

outcomes = summarize(trials, ["model", "kappa0", "side", "alpha"], "missed")
fig, axes = plotting.panels(2, height=4.3)
for name in [*models, "bayes"]:
    plotting.theory(axes[0], curves, "kappa0", name, like=name)
plotting.theory(axes[0], curves, "kappa0", "interpolation", like="null", label="interpolation")
shown = outcomes[outcomes["side"].isin([0.8, 1.2])]
for (name, found), part in shown.groupby(["model", shown["mean"] < 0.01]):
    look = {"marker": "*", "markersize": 9} if found else {"marker": "x"}
    label = f"_{name}, {'recovered' if found else 'not recovered'}"
    axes[0].plot(
        part["kappa0"], part["alpha"], ls="", color=plotting.color(name), label=label, **look
    )
axes[0].set(title="(a) thresholds", ylabel=r"samples $\alpha$", xscale="log", yscale="log")

axes[1].set(title="(b) training", yscale="log")
axes[1].set(xlabel=r"$\alpha$ over its threshold", ylabel="mse / $Q_0$")
for k, marker in zip(recovery_kappa0s, itertools.cycle("os^Dv")):
    label = rf"$\kappa_0$ = {k}"
    axes[1].plot([], [], marker, color="0.4", label=label)
    for name, part in trials[trials["kappa0"] == k].groupby("model"):
        look = {"like": name, "marker": marker, "label": f"_{name}, {label}"}
        plotting.runs(axes[1], part, "side", "missed", **look)
plotting.threshold(axes[1], 1, "_predicted threshold")
plotting.legend(axes[0], loc="lower right")
plotting.legend(axes[1], loc="lower left")
report.figure(
    "thresholds",
    fig,
    caption=f"""(a) The four noiseless thresholds. Stars mark where training recovered the target (mean mse below 1%
    of $Q_0$) and crosses where it did not, at 1.2 and 0.8 times each student's threshold. (b) All the
    runs, in the same colours. $\\lambda$ = {small["tied"]:g} (tied) and {small["direct"]:g} (direct),
    $d = {recovery_d}$, {seeds} seeds.""",
    alt="""Thresholds against target width. The direct threshold is flat, and the tied one falls with the
    width, parallel to the Bayes threshold. The error of training drops sharply at each threshold.""",
)
for side, words, bound in [(0.8, "fails", "at_least"), (1.2, "succeeds", "at_most")]:
    report.check(
        f"Noiseless recovery {words} at {side} times the predicted threshold, for both students.",
        outcomes["mean"][outcomes["side"] == side],
        what="mse over $Q_0$",
        fmt=".0e",
        scope="paper",
        **{bound: 0.01},
    )
report.glue(saving=limits([kappa0]).eval("direct / tied")[0], kappa0=kappa0)

# %% [markdown]
# At $\kappa_0$ = {glue}`kappa0` the direct student needs {glue}`saving:.1f` times as many samples, and
# the factor grows without bound as the target narrows.
#
# (factorization_bias-penalty)=
# ## Which penalty is best?
#
# The paper compares two penalties. They are $r = 1$ and $r = 2$ in the *Schatten* family $\sum_i s_i^r$, which below
# $r = 1$ charges a large eigenvalue less for growing than a small one. What follows is this book's. We keep the tied
# student, so that only the penalty changes: even at $r = 2$ it is not the direct student. A shift keeps the slope at zero finite:
#
# $$
# d \sum_i \big[(s_i + 0.1)^r - 0.1^r\big].
# $$
#
# Such a penalty has no formula like {eq}`factorization_bias-filters`. The theory finds its filter by training the student
# against a few noisy matrices: the *sampled prior* ({doc}`../theories`). Each $r$ gets its own best $\lambda$.

# %%
import torch


def schatten(r):
    def penalty(W):
        s = torch.linalg.eigvalsh(W @ W.T / len(W))
        return len(W) * torch.sum((s + 0.1) ** r - 0.1**r)

    return None if r == 1 else hd.Penalty(penalty, name=f"r = {r}")  # None is ‖W‖²


powers = sorted({*powers, 1})
low = problem.replace(target=hd.MarchenkoPastur(penalty_kappa0), alpha=penalty_alpha)
family = [low.replace(regulariser=schatten(r)) for r in powers]
tuned = [hd.best_weight_decay(student, store=store) for student in family]
runs = hd.sweep([solution.problem for solution in tuned], d, seeds, store=store)

# %% tags=["hide-input"]
theory = pd.DataFrame(solution.row() for solution in tuned).assign(r=powers)
runs["r"] = np.repeat(powers, seeds)
fig, axes = plotting.panels(2)
for ax, y in zip(axes, ["test_error", "rank"], strict=True):
    ax.set_xlabel("the penalty's power $r$")
    plotting.theory(ax, theory, "r", y, like="theory")
    plotting.runs(ax, runs, "r", y, label="training")
floor = hd.bayes_optimal(low).test_error
plotting.threshold(axes[0], floor, "Bayes floor", horizontal=True)
plotting.threshold(axes[1], penalty_kappa0, "the target's", horizontal=True)
axes[0].set(title="(a) test error", ylim=0)
axes[1].set(title="(b) rank", ylabel="rank / $d$", ylim=0)
plotting.legend(fig)
report.figure(
    "penalties",
    fig,
    caption=f"""The tied student under Schatten penalties, each at the $\\lambda$ that the theory finds best. Weight decay
    is $r = 1$. A segment is dashed if either end has a caveat. $\\kappa_0 = {penalty_kappa0}$, $\\alpha = {penalty_alpha}$, $\\Delta = {noise}$, $d = {d}$, {seeds} seeds.""",
    alt="Test error and rank against the power. As the power falls both fall, and level off near the Bayes floor and the target's rank.",
)
gaps = compare(runs, theory, "r").set_index("r")
claim = "The theory predicts the test error under each Schatten penalty."
bounds = {"at_most": 0.05, "worst": 0.15, "fmt": ".1%", "expect": "in part"}
report.check(claim, gaps["gap"].abs(), what="gap from theory", **bounds)
error = gaps["mean"]
report.check(
    "On a low-rank target, every Schatten power below 1 beats weight decay, and every one above 1 loses to it.",
    [error[max(r, 1)] / error[min(r, 1)] for r in powers if r != 1],
    what="test error at the higher power over that at the lower",
    at_least=1,
    fmt=".2f",
)
report.glue(power=error.idxmin(), best=error.min() / floor, nuclear=error[1] / floor)
report.glue(usual_gap=gaps["gap"][1], sampling=theory["sampling_error"].max())

# %% [markdown]
# Weight decay is the best *convex* member that we tried, at {glue}`nuclear:.2f` times the Bayes floor. It pays for cutting
# the noise by shrinking every true eigenvalue as much. A lower power cuts the noise and spares the signal, and
# $r$ = {glue}`power:g` reaches {glue}`best:.2f` times the floor. This is one target and one $\alpha$.
#
# Below $r = 1$ the penalty is not convex, so only training can say that the theory has found the same minimum. Part of the
# gap between them is that of a low rank at finite $d$, which is {glue}`usual_gap:.1%` for the exact theory at $r = 1$. The sampled prior
# adds an error of up to {glue}`sampling:.1%`, and a caveat where that is large.
#
# ## Where it stops holding
#
# A bias helps only if it is right. Here is the predicted ratio of the two test errors, each at its best
# $\lambda$, for wider targets and other amounts of data.

# %%
targets = [hd.MarchenkoPastur(k) for k in np.geomspace(0.02, 2, map_size)]
grid = {"target": targets, "model": models, "alpha": np.geomspace(0.005, 5, map_size)}
plane = hd.learning_curve(problem, weight_decay="best", store=store, **grid)

# %% tags=["hide-input"]
advantage = plane.pivot(index=["kappa0", "alpha"], columns="model", values="test_error")
advantage = advantage.eval("ratio = direct / tied").reset_index()
curves = limits(np.geomspace(0.01, 1, 40))
fig, ax = plotting.panels(height=4.8)
plotting.heatmap(
    ax, advantage, "kappa0", "alpha", "ratio", label="direct error / tied error", vmin=1
)
ax.plot("kappa0", "tied", "w-", data=curves, linewidth=1.5, label="_tied recovery")
ax.plot("kappa0", "direct", "w:", data=curves, linewidth=1.5, label="_direct recovery")
ax.plot("kappa0", "alpha", "wx", data=advantage.query("ratio < 0.99"), label="_direct wins")
report.figure(
    "advantage",
    fig,
    caption=f"""The tied student's advantage, from theory, at $\\Delta = {noise}$. For a narrow target it is large between the
    noiseless recovery thresholds of the tied student (solid) and of the direct one (dotted). Crosses mark where the
    direct student is better by more than 1%.""",
    alt="""A heat map over target width and samples. It is bright in a wedge at small width and moderate
    sample size, and dark elsewhere.""",
)
report.check(
    "The factors' advantage fades for a target of full rank.",
    advantage.query("kappa0 >= 1")["ratio"],
    reduce="max",
    what="largest ratio of direct to tied error at $\\kappa_0 \\ge 1$",
    at_most=2,
    fmt=".2f",
    scope="limit",
)
report.glue(most=advantage["ratio"].max(skipna=False), least=advantage["ratio"].min(skipna=False))

# %% [markdown]
# The ratio runs from {glue}`least:.2f` to {glue}`most:.1f`, and below 1 the direct student wins. With very few samples
# neither student learns, and with very many both reach the error that the noise sets.
#
# The comparison is kind to the tied student. Our targets have no negative
# eigenvalues, which $W W^\top$ knows and the direct student does not. A target with eigenvalues of both
# signs could not be learned by a tied head at all.
#
# ## Exercises
#
# **1.** Show that balance follows from stationarity alone, even at a poor local minimum.
#
# :::{admonition} Solution
# :class: dropdown
# Let $G$ be the gradient of the loss in $U V^\top$. Stationarity says $G V + \lambda U = 0$ and
# $G^\top U + \lambda V = 0$. Multiply the first by $U^\top$, and the transpose of the second by $V$:
# $\lambda U^\top U = -U^\top G V = \lambda V^\top V$.
# :::
#
# **2.** Without noise and as $\lambda \to 0$, show that the direct student has
# $\text{mse} = Q_0 (1 - 2\bar\alpha)$.
#
# :::{admonition} Solution
# :class: dropdown
# The fit of least Frobenius norm is the projection of $S_0$ on the span of the measurements. That is a
# random subspace of dimension $\bar\alpha d^2$ in a space of dimension $d^2/2$, so it holds the share
# $2\bar\alpha$ of the target's squared norm. Nothing in the argument knows the target's rank.
# :::
#
# **3.** What penalty on $S$ does weight decay on *three* square factors give?
#
# :::{admonition} Solution
# :class: dropdown
# Balance gives each factor the singular values $s_i^{1/3}$, so the penalty is proportional to
# $\sum_i s_i^{2/3}$. So depth moves the student to a lower power in {numref}`factorization_bias-penalties`.
# :::

# %% [markdown]
# (factorization_bias-try)=
# ## Try it
#
# Each student is tried at six weight decays, and judged at the best of them. Raise the target's rank from 0.05 towards 2.
# How much of the tied student's lead is left?

# %% tags=["run-in-page"]
import hdattention as hd
from hdattention import live

problem = hd.Problem(hd.MarchenkoPastur(0.05), alpha=0.15, weight_decay=0.01, noise=0.05)
decays, lines = [0.0003, 0.001, 0.003, 0.01, 0.03, 0.1], {}
for model in ["tied", "direct"]:
    points = [problem.replace(model=model, weight_decay=decay) for decay in decays]
    lines[model] = [hd.solve(point).test_error for point in points]
    print(f"{model}: test error {min(lines[model]):.4f} at best")
live.curves(decays, lines, x="weight decay λ", title="two students, one data set")
