# %% [markdown]
# # The bias of factorized training
#
# An attention head uses its weights $W$ only through the product $S = WW^\top/\sqrt{pd}$. So why not train $S$ itself?
# Nothing that the head can express would be lost. The paper's second claim is that much would be lost all the same,
# because weight decay on the factor $W$ quietly favours matrices of low rank. Such a built-in preference is called an
# *inductive bias*. If the target does have low rank, this one lets the head learn from far fewer samples.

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
map_size = 10
line_points = 14  # on a theory line
store = "results"

# %% tags=["hide-input"]
import itertools
import warnings

import numpy as np

import hdattention as hd
from hdattention import plotting
from hdattention.report import Report, compare, summarize
from hdattention.study import Study

report = Report("factorization_bias", store=store)
warnings.simplefilter("ignore", hd.CaveatWarning)  # the figures dash a line that has a caveat
problem = hd.Problem(hd.MarchenkoPastur(kappa0), example_alpha, weight_decay=0.01, noise=noise)
models = ["tied", "direct"]


def kurtosis_at(width, size):
    """The excess kurtosis of a score, for a Marchenko–Pastur target drawn at this size."""
    S0 = hd.MarchenkoPastur(width).sample(size, np.random.default_rng(0))
    return 6 * np.trace(S0 @ S0 @ S0 @ S0) / np.trace(S0 @ S0) ** 2


def scope_at(width, size):
    """Training judges the paper only if no mode dominates the target, whatever the outcome."""
    return "paper" if kurtosis_at(width, size) <= 1 else "limit"


@report.stored
def recovery_thresholds(widths):
    for width in widths:
        clean = problem.replace(target=hd.MarchenkoPastur(width), noise=0)
        tied = hd.thresholds(clean)
        direct = hd.thresholds(clean.replace(model="direct"))
        yield {
            "kappa0": width,
            "tied": tied.perfect_recovery,
            "direct": direct.perfect_recovery,
            "bayes": tied.bayes_recovery,
        }


# %% [markdown]
# (factorization_bias-nuclear)=
# ## The idea: a different price for the same matrix
#
# We compare two students. The *tied* one is that of the earlier chapters, and trains $W$. The *direct* one trains the
# symmetric matrix $S$ itself. Both have the same loss, and both pay weight decay on the numbers that they train.
#
# The simplest case is a matrix of one entry. The direct student stores a number $S$ and pays $\lambda S^2$. The tied student
# stores $W = \sqrt S$ and pays $\lambda W^2$, which is $\lambda S$. The difference shows near zero. A parabola is flat
# there, so the direct student can keep a small value almost for free, and any evidence at all moves it away from
# zero. The tied student pays the same rate for the first little bit as for the last. Unless the evidence outweighs that
# rate, it stays at exactly zero.
#
# For a matrix, the same holds of each eigenvalue. With $\tilde\lambda = \lambda\sqrt\kappa$, the two students pay
#
# $$
# \begin{aligned}
# \text{direct:} &\quad d\lambda\, \|S\|_F^2 = d\lambda \operatorname{Tr} S^2, \\
# \text{tied:} &\quad \lambda \|W\|_F^2 = d \tilde\lambda \operatorname{Tr} S .
# \end{aligned}
# $$
#
# The direct student's factor $d$ is a convention, which gives the two penalties the same order of size.
# The first is the sum of the squared eigenvalues. The second is the sum of the eigenvalues themselves, which for a matrix
# with no negative ones is its *nuclear norm*, the sum of its singular values. You may know this pair from linear
# regression. A penalty on squares is ridge regression, which shrinks every coefficient. A penalty on absolute values is the
# LASSO, which sets many of them to zero. Here it is eigenvalues that are set to zero, and a matrix with few nonzero
# eigenvalues has low rank.
#
# Tying queries to keys is not essential. With separate weights for the two, as in a real transformer, weight decay again
# amounts to a nuclear norm (Exercise 1), and it is known to lower the rank of attention layers
# {cite:p}`srebro_matrix_factorization,kobayashi_weight_decay`.
#
# (factorization_bias-penalty)=
# ## Two penalties, two filters
#
# In {ref}`the last chapter <erm_asymptotics-quadratic>` the samples pulled on $S$ with the force
# $\hat m S_0 - \hat\Sigma S + \sqrt{\hat q}\, Z$, made of a signal, a stiffness and Gaussian noise. That argument never
# used the penalty, so it holds for both students. Only the push back differs. The tied student's penalty pushes each
# eigenvalue down with a constant force, which gave the cut $\varepsilon$. The direct student's pushes with the force
# $4\lambda S$, which merely adds $4\lambda$ to the stiffness. So the two learn
#
# $$
# \begin{aligned}
# \hat S_\text{tied} &= \eta \operatorname{ReLU}(S_0 + \delta Z - \varepsilon \mathbb 1), \\
# \hat S_\text{direct} &= \eta\, (S_0 + \delta Z),
# \end{aligned}
# $$ (factorization_bias-filters)
#
# each with a blur $\delta$ and a scale $\eta$ of its own. For the direct student $\eta = \hat m/(\hat\Sigma + 4\lambda)$.
# With no cut, the whole matrix is free to respond, and its last three equations need no integrals:
#
# $$
# \begin{aligned}
# q &= \eta^2 (Q_0 + \delta^2), \\
# m &= \eta\, Q_0, \\
# \Sigma &= 1/(\hat\Sigma + 4\lambda).
# \end{aligned}
# $$
#
# Both students, then, see the target through noise, and they filter what they see. The
# {py:func}`direct filter <hdattention.theory.exact.direct.DirectPrior.learned>` shrinks signal and noise alike. The
# {py:func}`tied filter <hdattention.theory.exact.tied.Thresholding.thresholded>` throws away all that lies below the cut.
# If the target is a few large eigenvalues among many zeros, what lies below the cut is nearly all noise.
#
# Let us look at such a target, in which only {glue}`kappa0:.0%` of the modes have any strength. The same $\lambda$ means
# different things to the two students, so to be fair we give each the weight decay with the least predicted test error.

# %% tags=["hide-input"]
best = {name: hd.best_weight_decay(problem.replace(model=name), store=store) for name in models}
trained = {name: hd.sweep(best[name].problem, d, seeds, store=store) for name in models}
laws = {name: hd.learned_spectrum(best[name]) for name in models}

seen = np.hstack([values for name in models for values in trained[name]["eigenvalues"]])
seen = np.append(seen, [np.max(law.support) for law in laws.values()])
bin_width = np.ptp(seen) / 36
whole = bin_width * np.arange(seen.min() // bin_width, seen.max() // bin_width + 2)
near_zero = np.linspace(-2.5, 2.5, 31) * best["direct"].eta * best["direct"].delta

fig, (left, right) = plotting.panels(2, height=3.9)
for name in reversed(models):
    plotting.spectrum(left, trained[name], laws[name], whole, label=name)
    plotting.spectrum(right, trained[name], laws[name], near_zero, label=name)
one_eigenvalue = 1 / (d * seeds * bin_width)  # the height of its bar
left.set(title="(a) all eigenvalues", yscale="log", ylim=(one_eigenvalue / 3, 4 / bin_width))
right.set_title("(b) those near zero")
plotting.legend(fig)
report.figure(
    "spectra",
    fig,
    caption=f"""Trained eigenvalues (bars) and their predicted distributions (lines). (a) Both students find
    the target's few strong modes, on the right. (b) Where the target has zeros, the direct student has
    a broad heap of noise. The tied student keeps a much narrower heap, and sets the rest to exactly
    zero. The arrow stands for those zeros, whose share is written as measured (in colour) and as predicted (in black). $\\kappa_0 = {kappa0}$,
    $\\alpha = {problem.alpha}$, $\\Delta = {noise}$, $d = {d}$, {seeds} seeds.""",
    alt="""Two histograms. Both students have a low group of large eigenvalues. Around zero the direct
    student has a wide semicircle, and the tied student an arrow at zero with a narrow heap beside it.""",
)
ranks = {name: trained[name]["rank"].mean(skipna=False) for name in models}
report.check(
    "The tied student has the predicted share of zero eigenvalues, and the direct one has none.",
    [abs(ranks[name] - best[name].rank) for name in models],
    reduce="max",
    what="largest gap in rank, as a share of $d$",
    at_most=0.03,
    fmt=".3f",
    scope=scope_at(kappa0, d),
)
report.glue(kappa0=kappa0, zeros=1 - ranks["tied"], predicted_zeros=1 - best["tied"].rank)

# %% [markdown]
# {numref}`factorization_bias-spectra` shows the two filters at work. Nobody told the tied student that the target has low
# rank, and yet it sets {glue}`zeros:.0%` of its eigenvalues to exactly zero, where the theory predicts
# {glue}`predicted_zeros:.0%`. The direct student sets none to zero, and every one of its noisy eigenvalues adds to its error.
#
# (factorization_bias-comparison)=
# ## What the bias is worth
#
# Now we compare their learning curves, again with each student at its best weight decay. As a yardstick we add the *Bayes
# floor* {cite:p}`boncoraglio_bayes`. It is the test error of an ideal learner that knows how the target and the noise were
# drawn, and averages over all the targets that could have produced the data. No method can do better on average.

# %% tags=["hide-input"]
line = np.union1d(np.geomspace(min(alphas) / 2, max(alphas), line_points).round(4), alphas)
theory = hd.learning_curve(problem, weight_decay="best", model=models, alpha=line, store=store)


@report.stored
def bayes_floor(values):
    for alpha in values:
        floor = hd.bayes_optimal(problem.replace(alpha=alpha))
        yield {"alpha": alpha, "test_error": floor.test_error}


def at_its_best(name, alpha):
    decay = theory.set_index(["model", "alpha"])["weight_decay"][name, alpha]
    return problem.replace(model=name, alpha=alpha, weight_decay=max(decay, least_weight_decay))


bayes = bayes_floor(line)
students = [at_its_best(name, alpha) for name in models for alpha in alphas]
runs = hd.sweep(students, d, seeds, store=store)

fig, ax = plotting.panels(height=4.2)
ax.set(xlabel=r"samples, $\alpha = n/d^2$", xscale="log", yscale="log")
for name, words in [("direct", "training $S$ (direct)"), ("tied", "training $W$ (tied)")]:
    look = {"like": name, "label": words}
    plotting.theory(ax, theory[theory["model"] == name], "alpha", "test_error", **look)
    plotting.runs(ax, runs[runs["model"] == name], "alpha", "test_error", **look)
plotting.theory(ax, bayes, "alpha", "test_error", like="bayes", label="best possible")
plotting.legend(fig, title="lines: theory, points: trained heads", ncols=2)
report.figure(
    "tied_against_direct",
    fig,
    caption=f"""On a target of low rank, the tied student's error falls at far fewer samples than the direct
    student's, and stays much nearer the Bayes floor, which is the best possible. Each has its best weight decay; where that is zero,
    training uses a very small one. $\\kappa_0 = {kappa0}$, $\\Delta = {noise}$, $d = {d}$, {seeds} seeds.""",
    alt="""Three learning curves on logarithmic axes. They start together. The best possible error falls
    first, the tied student's soon after it, and the direct student's only at far more samples.""",
)

gaps = compare(runs, theory, ["model", "alpha"])
predicted = theory.pivot(index="alpha", columns="model", values="test_error")
measured = gaps.pivot(index="alpha", columns="model", values="mean")
ratio = measured["direct"] / measured["tied"]
report.check(
    "By the equations, with no training, the tied student beats the direct one on a low-rank target.",
    predicted["direct"] / predicted["tied"],
    reduce="min",
    what="least ratio of direct to tied test error",
    at_least=1,
    fmt=".2f",
    scope="paper",
)
report.check(
    f"In training at $d = {d}$, the tied student beats the direct one on a low-rank target.",
    ratio,
    reduce="min",
    what="least ratio of direct to tied test error",
    at_least=1,
    fmt=".2f",
    scope=scope_at(kappa0, d),
)
modes = max(round(kappa0 * d), 1)
report.agreement(
    f"The theory predicts the error of both students even for a target of only {modes} modes.",
    gaps,
    by="model",
    at_most=0.05,
    worst=0.15,
    expect="in part",
    scope=scope_at(kappa0, d),
)

steep = alphas[len(alphas) // 4]  # where the tied student's curve falls fast
growing = Study(at_its_best("tied", steep), [3 * d // 5, d, 2 * d], 2 * seeds, store=store)
closing = growing.gaps().set_index("d")
report.check(
    "For a low-rank target, the tied student's gap from the theory closes as $d$ grows.",
    closing["gap"].abs().diff().iloc[1:],
    what="change in the size of the gap, from each $d$ to the next",
    at_most=0,
    fmt=".1%",
    scope="paper",
)
report.verdict(
    f"""On a target of low rank, a head that trains its query–key matrix directly has up to
    {ratio.max():.0f} times the test error of one that trains the matrix's factors."""
)
report.glue(
    ratio=ratio.max(skipna=False),
    above_floor=np.max(predicted["tied"].to_numpy() / bayes["test_error"].to_numpy()),
    d=d,
    modes=modes,
    kurtosis=kurtosis_at(kappa0, d),
    worst_gap=gaps.query("model == 'tied'")["gap"].max(skipna=False),
    steep=steep,
    small_d=closing.index[0],
    large_d=closing.index[-1],
    small_d_gap=closing["gap"].iloc[0],
    large_d_gap=closing["gap"].iloc[-1],
)

# %% [markdown]
# In {numref}`factorization_bias-tied_against_direct`, the direct student's error is up to {glue}`ratio:.0f` times the tied
# student's on the same data. The tied student's predicted error is never more than {glue}`above_floor:.2f` times the floor.
#
# You may notice that the tied student's points lie above their line, by as much as {glue}`worst_gap:.0%`. With the fewest
# samples, that uses up nearly all of its advantage. At $d$ =
# {glue}`d` this target has only {glue}`modes` modes, too few for its scores to be Gaussian. Their excess kurtosis is
# {glue}`kurtosis:.1f`, so by {ref}`our rule <scope-rule>` these runs illustrate the paper's claim and do not judge it. The
# claim is about large $d$, and the gap shrinks as $d$ grows: at $\alpha$ = {glue}`steep` it falls from {glue}`small_d_gap:.0%` at
# $d$ = {glue}`small_d` to {glue}`large_d_gap:.0%` at $d$ = {glue}`large_d`.
#
# ## How many samples does it take?
#
# The difference is sharpest without label noise and with vanishing weight decay. Each score that a label reveals is then
# an exact linear equation for $S_0$. There are $\bar\alpha d^2$ of them, where $\bar\alpha = 2\alpha$ for two tokens. How
# many does a student need to recover the target perfectly?
#
# The direct student needs as many equations as a symmetric matrix has entries, about $d^2/2$, whatever the target's rank. An
# ideal learner needs only as many as a matrix of rank $\kappa_0 d$ has free parameters. The tied student lies between.
#
# | learner | needs $\bar\alpha$ above | because |
# |---|---|---|
# | direct | $1/2$ | it has to determine every entry of the matrix separately |
# | tied | a threshold that is at most $3\kappa_0$ | the target must be the exact fit with the least nuclear norm |
# | ideal | $\kappa_0 - \kappa_0^2/2$ | that counts the parameters of a matrix of the target's rank |
#
# To find the tied student's threshold, recall the feedback of {ref}`erm_asymptotics-noiseless`. An error in the matrix
# causes a blur, $\delta^2 = \text{mse}/(2\bar\alpha)$, and the blur causes an error in turn. When the blur is small, that
# error has three parts.
#
# 1. The noise that touches the target's own modes rides through the filter with them. That is a share
#    $\kappa_0(2 - \kappa_0)$ of the entries of $\delta Z$.
# 2. The cut lowers each of the target's nonzero eigenvalues, a share $\kappa_0$ of all, by $\varepsilon$.
# 3. In the remaining directions there is nothing but noise. The histogram of its eigenvalues $y$ is a semicircle, out to
#    $\pm 2\delta\sqrt{1 - \kappa_0}$, and only what exceeds the cut survives.
#
# Adding their squares gives
#
# $$
# \begin{aligned}
# \text{mse} = {} & \kappa_0 (2 - \kappa_0)\, \delta^2 + \kappa_0\, \varepsilon^2 \\
# & + (1 - \kappa_0)\, \mathbb E\, (y - \varepsilon)_+^2 .
# \end{aligned}
# $$ (factorization_bias-recovery)
#
# If some cut makes this less than $2\bar\alpha\,\delta^2$, then each trip round the loop leaves less error than the one
# before, and the error dies out. So the {py:func}`threshold <hdattention.theory.exact.ridgeless.recovery>` is where $2\bar\alpha$
# equals the least value of $\text{mse}/\delta^2$.
#
# One simple choice is to cut beyond all the noise, at $\varepsilon = 2\delta$. That removes the third part, and the other two
# come to less than $6\kappa_0\,\delta^2$. So $2\bar\alpha = 6\kappa_0$, or $\bar\alpha = 3\kappa_0$, is always enough, and the true threshold
# slowly approaches this bound as the target narrows. For a narrow target that is three equations for each of its parameters. The tied
# student's need for data thus grows like $d$ times the rank, while the direct student's grows like $d^2$.


# %% tags=["hide-input"]
thresholds = recovery_thresholds(np.geomspace(0.01, 1, 40))
multiples = [0.6, 0.7, 0.8, 0.9, 1.1, 1.2, 1.3, 1.4]  # of a student's own threshold
small_decay = {"tied": 10 * least_weight_decay, "direct": least_weight_decay}
attempts = []
for row in recovery_thresholds(recovery_kappa0s).to_dict("records"):
    target = hd.MarchenkoPastur(row["kappa0"])
    for name, multiple in itertools.product(models, multiples):
        attempts.append(hd.Problem(target, multiple * row[name], small_decay[name], model=name))
trials = hd.sweep(attempts, recovery_d, seeds, tol=0.03, store=store)
trials["multiple"] = np.resize(np.repeat(multiples, seeds), len(trials))
trials["relative_mse"] = trials["mse"] / (1 + trials["kappa0"])  # Q₀ = 1 + κ₀

fig, (left, right) = plotting.panels(2, height=4.1)
for name, words in [("direct", "direct"), ("tied", "tied"), ("bayes", "ideal")]:
    plotting.theory(left, thresholds, "kappa0", name, like=name, label=words)
left.set(title="(a) predicted thresholds", xscale="log", yscale="log")
left.set(xlabel=r"target's rank over $d$, $\kappa_0$", ylabel=r"samples needed, $\alpha$")
plotting.legend(left, loc="lower right")

right.set(title="(b) training", yscale="log")
right.set(xlabel=r"$\alpha$ over the student's threshold", ylabel="mse / $Q_0$")
for width, marker in zip(recovery_kappa0s, itertools.cycle("os^Dv")):
    words = rf"$\kappa_0$ = {width}"
    right.plot([], [], marker, color="0.4", label=words)
    for name, part in trials[trials["kappa0"] == width].groupby("model"):
        look = {"like": name, "marker": marker, "label": f"_{name}, {words}"}
        plotting.runs(right, part, "multiple", "relative_mse", **look)
plotting.threshold(right, 1, "_predicted threshold")
plotting.legend(right, loc="lower left")
report.figure(
    "thresholds",
    fig,
    caption=f"""(a) The data needed for perfect recovery, with two tokens, so that $\\alpha = \\bar\\alpha/2$.
    The lower the target's rank, the less the tied student needs. (b) The error of trained students, in the
    same colours, drops as each passes its own threshold. $\\lambda$ = {small_decay["tied"]:g} (tied) and
    {small_decay["direct"]:g} (direct), $d = {recovery_d}$, {seeds} seeds.""",
    alt="""Thresholds against the target's rank. The direct threshold is flat, and the tied one rises with
    the rank, above the ideal one, until all three meet at full rank. The error of training drops sharply at each threshold.""",
)

outcomes = summarize(trials, ["model", "kappa0", "multiple"], "relative_mse")
scopes = outcomes["kappa0"].map(lambda width: scope_at(width, recovery_d))
for scope, part in outcomes.groupby(scopes):
    widths = ", ".join(f"{width:g}" for width in part["kappa0"].unique())
    subject = f"Without noise, at $\\kappa_0$ = {widths} and $d = {recovery_d}$,"
    options = {"what": "mse over $Q_0$", "fmt": ".0e", "scope": scope}
    report.check(
        f"{subject} neither student recovers the target at 0.8 times its predicted threshold.",
        part.query("multiple == 0.8")["mean"],
        at_least=0.01,
        **options,
    )
    report.check(
        f"{subject} both students recover the target at 1.2 times their predicted thresholds.",
        part.query("multiple == 1.2")["mean"],
        at_most=0.01,
        **options,
    )
report.glue(
    saving=recovery_thresholds([kappa0]).eval("direct / tied")[0],
    before=outcomes.query("multiple == 0.8")["mean"].min(skipna=False),
    after=outcomes.query("multiple == 1.2")["mean"].max(skipna=False),
)

# %% [markdown]
# At $\kappa_0$ = {glue}`kappa0` the direct student needs {glue}`saving:.1f` times as many samples, and the factor grows
# without bound as the target narrows ({numref}`factorization_bias-thresholds`). Training bears the thresholds out. With a
# fifth less data than its threshold, each student misses at least {glue}`before:.0%` of the target's squared norm on average, and
# with a fifth more it misses at most {glue}`after:.2%`.
#
# ## When the bias does not help
#
# A bias helps only if it is right. So we return to noisy labels, and ask the equations for the ratio of the two students' test
# errors as the target widens. From $\kappa_0 = 1$ on, it has full rank.

# %% tags=["hide-input"]
targets = [hd.MarchenkoPastur(width) for width in np.geomspace(0.02, 2, map_size)]
grid = {"target": targets, "model": models, "alpha": np.geomspace(0.005, 5, map_size)}
plane = hd.learning_curve(problem, weight_decay="best", store=store, **grid)
advantage = plane.pivot(index=["kappa0", "alpha"], columns="model", values="test_error")
advantage = advantage.eval("ratio = direct / tied").reset_index()

fig, ax = plotting.panels(height=4.8)
plotting.heatmap(
    ax, advantage, "kappa0", "alpha", "ratio", label="direct error / tied error", vmin=1
)
thresholds = recovery_thresholds(np.geomspace(0.01, 1, 40))
ax.plot("kappa0", "tied", "w-", data=thresholds, linewidth=1.5, label="_tied recovery")
ax.plot("kappa0", "direct", "w:", data=thresholds, linewidth=1.5, label="_direct recovery")
ax.plot("kappa0", "alpha", "wx", data=advantage.query("ratio < 0.99"), label="_direct wins")
report.figure(
    "advantage",
    fig,
    caption=f"""The tied student's advantage, from the equations, with each student at its best weight decay
    and $\\Delta = {noise}$. It is greatest for a narrow target, between the noiseless recovery thresholds of
    the tied student (solid) and of the direct one (dotted). Crosses mark where the direct student is
    better by more than 1%.""",
    alt="""A heat map over target width and samples. It is bright in a wedge at small width and moderate
    sample size, and dark elsewhere.""",
)
full_rank = advantage.query("kappa0 >= 1")["ratio"].max(skipna=False)
report.check(
    "By the equations, with no training, the tied student's advantage fades for a target of full rank.",
    full_rank,
    what="largest ratio of direct to tied error at $\\kappa_0 \\ge 1$",
    at_most=2,
    fmt=".2f",
    scope="paper",
)
report.glue(most=advantage["ratio"].max(skipna=False), full_rank=full_rank)

# %% [markdown]
# The ratio in {numref}`factorization_bias-advantage` reaches {glue}`most:.0f` for the narrowest target, where there are enough samples for the tied
# student and too few for the direct one. With very few samples neither learns, and with very many both come down to the
# error that the label noise sets. For the figure's targets of full rank the ratio is at most {glue}`full_rank:.1f`, and in a few
# places the direct student wins.
#
# The comparison is kind to the tied student in one more way. Our targets have no negative eigenvalues, which $WW^\top$
# builds in and the direct student has to learn. A tied head could never learn the negative part of a target that had one.
#
# ## What to remember
#
# Weight decay on the factors of a matrix is a penalty on the sum of its singular values, and not on the sum of their squares.
# That penalty cuts small eigenvalues to exactly zero, while weight decay on the matrix itself only shrinks them. If the
# target has low rank, what is cut is mostly noise, so the samples that a head needs grow like $d$ times the rank and not like
# $d^2$. For a target of full rank, little of the advantage is left.
#
# ## Exercises
#
# **1.** A real head has separate query and key weights, $S = UV^\top/\sqrt{pd}$, and pays
# $\lambda\,(\|U\|_F^2 + \|V\|_F^2)/2$. Show that wherever the gradient vanishes the two are *balanced*,
# $U^\top U = V^\top V$, and that the penalty is then $d\tilde\lambda$ times the nuclear norm of $S$.
#
# :::{admonition} Solution
# :class: dropdown
# Write $\nabla$ for the gradient of the loss with respect to the product $UV^\top$. The gradients with respect to $U$ and $V$ vanish when
# $\nabla V + \lambda U = 0$ and $\nabla^\top U + \lambda V = 0$. Multiply the first by $U^\top$ on the left, and the
# transpose of the second by $V$ on the right. Then $\lambda U^\top U$ and $\lambda V^\top V$ both equal $-U^\top \nabla V$.
#
# So $U$ and $V$ have the same singular values and the same right singular vectors, and the singular values of $UV^\top$ are
# the squares of theirs. Both $\|U\|_F^2$ and $\|V\|_F^2$ are therefore the nuclear norm of $UV^\top = \sqrt{pd}\, S$. The
# cell below trains such heads from independent random weights, and finds them balanced.
# :::

# %% tags=["hide-cell"]
untied = hd.sweep(problem, d, seeds, model="untied", tol=1e-3, keep="factors", store=store)
imbalance, overcharge = [], []
for (U, V), singular_values in zip(untied["factors"], untied["eigenvalues"], strict=True):
    imbalance.append(np.linalg.norm(U.T @ U - V.T @ V) / np.linalg.norm(U.T @ U))
    penalty = (np.sum(U**2) + np.sum(V**2)) / 2
    overcharge.append(abs(penalty / (d * np.sum(singular_values)) - 1))
print(f"UᵀU and VᵀV differ by at most {max(imbalance):.2%}.")
print(f"Weight decay and the nuclear norm differ by at most {max(overcharge):.3%}.")
report.check(
    "Training balances separate query and key weights.",
    imbalance,
    reduce="max",
    what="largest relative distance between $U^\\top U$ and $V^\\top V$",
    at_most=0.01,
    fmt=".0e",
)
report.check(
    "In a trained head with separate queries and keys, weight decay equals a nuclear norm on $S$.",
    overcharge,
    reduce="max",
    what="largest relative difference",
    at_most=1e-3,
    fmt=".0e",
)

# %% [markdown]
# **2.** Without noise and as $\lambda \to 0$, show that the direct student has
# $\text{mse} = Q_0 (1 - 2\bar\alpha)$ until it recovers the target.
#
# :::{admonition} Solution
# :class: dropdown
# Among the matrices that fit the labels, the one with the least sum of squares is the projection of $S_0$ on the span of the
# measurements. That span is a random subspace of dimension $\bar\alpha d^2$ in a space of dimension $d^2/2$, so it holds
# the share $2\bar\alpha$ of the target's squared norm. Nothing in the argument knows the target's rank.
# :::
#
# **3.** Our two penalties belong to the *Schatten* family, $d\lambda \operatorname{Tr} S^\theta$, with the powers $\theta = 1$ and
# $\theta = 2$. What filter does another power give, if $S$ may have no negative eigenvalues? Why might a power below 1 do better
# than weight decay?
#
# :::{admonition} Solution
# :class: dropdown
# The samples pull with the force $\hat m\,(S_0 + \delta Z) - \hat\Sigma S$, and the penalty depends only on eigenvalues. So
# $\hat S$ keeps the eigenvectors of $S_0 + \delta Z$, and each eigenvalue $y$ is filtered on its own. It becomes the
# $\hat s \ge 0$ that minimises
#
# $$
# \tfrac12 \hat\Sigma\, \hat s^2 - \hat m\, y\, \hat s + 2\lambda\, \hat s^{\,\theta} .
# $$
#
# For $\theta = 1$ this is the ReLU of {eq}`factorization_bias-filters`, which removes the noise at the price of lowering every
# true eigenvalue by the cut. For $\theta < 1$ small eigenvalues still go to zero, but the penalty's slope fades for large ones, so
# they are hardly lowered at all. The catch is that such a penalty is not convex, so training may miss the minimum. Depth has this
# effect: three balanced factors each carry the cube root of a singular value, so weight decay on them gives $\theta = 2/3$.
# :::

# %% [markdown]
# (factorization_bias-try)=
# ## Try it
#
# This cell tries each student at six weight decays, and reports the best. Raise the target's width $\kappa_0$ from 0.05
# towards 2. How much of the tied student's advantage is left?

# %% tags=["run-in-page"]
import hdattention as hd
from hdattention import live

yours = hd.Problem(hd.MarchenkoPastur(0.05), alpha=0.15, weight_decay=0.01, noise=0.05)
decays = [0.0003, 0.001, 0.003, 0.01, 0.03, 0.1]
curves = {}
for model in ["tied", "direct"]:
    points = [yours.replace(model=model, weight_decay=decay) for decay in decays]
    curves[model] = [hd.solve(point).test_error for point in points]
    print(f"The {model} student's test error is {min(curves[model]):.4f} at best.")
live.curves(decays, curves, x="weight decay λ", title="two students, one problem")
