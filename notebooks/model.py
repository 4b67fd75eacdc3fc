# %% [markdown]
# # The model
#
# One attention head learns to imitate another from examples. When the tokens have many dimensions,
# this is a problem of recovering a matrix from random linear measurements, and as long as no
# eigenvalue dominates, the test error of a learned head depends on just two numbers.

# %% tags=["parameters"]
kappa0 = 0.5  # the target's width, as a share of d
noise = 0.5
weight_decay = 0.01
d = 50
seeds = 12
alphas = [0.05, 0.1, 0.2, 0.3, 0.45, 0.6, 0.8, 1.0]
samples = 10000  # fresh sequences for each measurement
dimensions = [12, 25, 50, 100, 200, 400]
store = "results"

# %% tags=["hide-input"]
import warnings

import numpy as np
from scipy.special import softmax

import hdattention as hd
from hdattention import plotting
from hdattention.report import Report, summarize
from hdattention.study import Study

report = Report("model", lead="first_curve", store=store)
warnings.simplefilter("ignore", hd.CaveatWarning)  # the figures dash a line that has a caveat
target = hd.MarchenkoPastur(kappa0)
problem = hd.Problem(target, alpha=0.5, weight_decay=weight_decay, noise=noise)
keep = ("query_key", "target")  # so that two sections share their runs

# %% [markdown]
# ## From a task to two numbers
#
# (model-task)=
# ### The task
#
# Attention decides which tokens of a sequence look at which others. A head does so through one
# $d \times d$ matrix, the product of its query and key weights. We call it $S$, and ask how well it
# can be learned from $n$ sequences.
#
# To have an exact answer we need data whose truth we know. A sample $x$ is $T$ tokens
# $x_1, \dots, x_T \in \mathbb{R}^d$ with independent standard Gaussian entries. A symmetric matrix
# $S$ gives each pair of tokens a *score*,
#
# $$
# H_{ab}(S) = \frac{x_a^\top S\, x_b - \mathbb{1}_{ab} \operatorname{Tr} S}{\sqrt d}.
# $$ (model-scores)
#
# Here $\mathbb{1}_{ab}$ is 1 if $a = b$, and otherwise 0. Subtracting the trace removes the mean of a token's score with itself. That mean would grow like
# $\sqrt d$, and every token would attend only to itself.
#
# The labels come from a fixed head, the *target* {cite:p}`boncoraglio_bayes`, whose matrix $S_0$ is
# hidden from the learner:
#
# $$
# A_0 = \operatorname{softmax}\big(\beta_0\, (H(S_0) + \xi)\big).
# $$ (model-label)
#
# The softmax acts on each row, and $\beta_0$ is an inverse temperature: the larger, the sharper
# the attention. The label noise $\xi$ is a symmetric Gaussian matrix, new for each sample, with
# variance $\Delta$ on its diagonal and $\Delta/2$ off it. Our usual target is
# $S_0 = W_0 W_0^\top / \sqrt{p_0 d}$, where $W_0$ is a Gaussian matrix with $p_0 = \kappa_0 d$
# columns. Its eigenvalues follow the Marchenko–Pastur law {cite:p}`marchenko_pastur`, and for $\kappa_0 < 1$ it has low rank.
#
# That is the whole data model, and it fits in a few lines. Here $\beta_0 = 1$.


# %%
def scores(x, S):
    """H(S) for tokens x of shape (..., T, d)."""
    T, d = x.shape[-2:]
    return (np.tensordot(x, S, 1) @ x.mT - np.trace(S) * np.eye(T)) / np.sqrt(d)


def label(H, rng):
    """The target's attention, for its scores H of shape (..., T, T)."""
    xi = rng.standard_normal(H.shape)
    return softmax(H + np.sqrt(noise) * (xi + xi.mT) / 2, axis=-1)


rng = np.random.default_rng(0)
S0 = target.sample(24, rng)
x = rng.standard_normal((6, 24))
H0 = scores(x, S0)
A0 = label(H0, rng)

# %% tags=["hide-input"]
fig, axes = plotting.panels(4, height=2.7)
pictures = [
    (x, "(a) the tokens $x$", "coordinate", "token"),
    (S0, "(b) the hidden matrix $S_0$", "coordinate", "coordinate"),
    (H0, "(c) the scores $H(S_0)$", "token $b$", "token $a$"),
    (A0, "(d) the label $A_0$", "token $b$", "token $a$"),
]
for ax, (matrix, title, across, down) in zip(axes, pictures, strict=True):
    top = np.abs(matrix).max()
    shades = {"cmap": "Blues", "vmin": 0} if matrix is A0 else {"cmap": "RdBu", "vmin": -top}
    fig.colorbar(ax.imshow(matrix, vmax=top, aspect="auto", label=title[4:], **shades), ax=ax)
    ax.set(title=title, xlabel=across, ylabel=down, xticks=[], yticks=[])
report.figure(
    "sample",
    fig,
    caption=f"""One sample, with $T = {len(x)}$ and $d = {len(S0)}$. The learner sees the tokens (a)
    and the label (d), whose rows sum to one. It sees neither the matrix (b) nor the scores (c).""",
    alt="""Four heat maps: a wide matrix of random tokens, a square symmetric matrix with a strong
    diagonal, a small symmetric matrix of scores, and the attention weights made from them.""",
)

# %% [markdown]
# (model-layer)=
# ### The layer
#
# The learner, or *student*, is a head of the same form. Its queries and keys share one weight
# matrix $W$ with $p = \kappa d$ columns, so we call it *tied*:
#
# $$
# \begin{gathered}
# A = \operatorname{softmax}\big(\beta H(S)\big), \\
# S = W W^\top/\sqrt{p d}.
# \end{gathered}
# $$
#
# It is trained as a network usually is, on the squared error with weight decay $\lambda$:
#
# $$
# \min_W \; \sum_{\mu=1}^{n} \big\| A_0^\mu - A^\mu \big\|_F^2 + \lambda \|W\|_F^2 .
# $$ (model-objective)
#
# This is *empirical risk minimisation* (ERM). The *train loss* is this objective divided by $d^2$.
# The *test error* is the mean of $\|A_0 - A\|_F^2$ over fresh samples with fresh noise. Asking the
# student for the attended tokens $A_0 x$, with the loss $\|A_0 x - A x\|_F^2/d$, changes nothing at large $d$; the two
# tasks are called *seq2seq* and *seq2lab*.
#
# Later chapters compare the tied student with two others:
#
# | student | its matrix $S$ | its penalty |
# |---|---|---|
# | tied | $W W^\top/\sqrt{pd}$ | $\lambda \Vert W\Vert_F^2$ |
# | untied | $U V^\top/\sqrt{pd}$ | $\lambda (\Vert U\Vert_F^2 + \Vert V\Vert_F^2)/2$ |
# | direct | any symmetric matrix | $d \lambda \Vert S\Vert_F^2$ |
#
# A `Problem` holds all these choices. By default $T = 2$ and $\kappa = \beta = \beta_0 = 1$.

# %%
problem = hd.Problem(target, alpha=0.5, weight_decay=weight_decay, noise=noise)
run = hd.simulate(problem, d=d, seed=0, store=store)
print(f"test error {run.test_error:.3f}, converged: {run.converged}")

# %% [markdown]
# (model-limit)=
# ### The limit
#
# The matrix $S_0$ has of the order of $d^2$ unknown entries, and a sample reveals a few numbers.
# With far fewer than $d^2$ samples a target like ours cannot be learned, and with far more it is
# learned almost perfectly. Everything of interest happens in between, so we let the sizes grow
# together:
#
# $$
# \begin{gathered}
# d \to \infty \quad \text{with} \\
# \alpha = \frac{n}{d^2}, \;\; \kappa = \frac{p}{d}, \;\; T \;\; \text{fixed}.
# \end{gathered}
# $$
#
# The limit makes the problem simpler, for the reason that an average of many terms is simpler than
# any one of them. The trained weights stay random: they change with the data. But a quantity that
# sums over all of them, such as the test error or the histogram of eigenvalues, stops fluctuating
# and tends to a value that can be computed. Physicists call this *self-averaging*.
#
# (model-sensing)=
# ### Attention is matrix sensing
#
# The student is not linear in $W$, but its scores {eq}`model-scores` are linear in $S$:
#
# $$
# \begin{gathered}
# H_{ab}(S) = \operatorname{Tr}(X_{ab}\, S), \\
# X_{ab} = \frac{x_a x_b^\top + x_b x_a^\top - 2\, \mathbb{1}_{ab}\, \mathbb{1}}{2\sqrt d}.
# \end{gathered}
# $$
#
# So each sample measures $S_0$ along a few random directions $X_{ab}$, and reports the results
# through a softmax. Recovering a matrix from such measurements is called *matrix sensing*. The
# penalty, too, depends on $S$ alone: $\lambda \|W\|_F^2 = d \lambda \sqrt\kappa \operatorname{Tr} S$.
# The eigenvalues of $S$ cannot be negative, so the trace is the sum of their sizes, the *nuclear
# norm*. It does to eigenvalues what the LASSO's penalty does to coefficients: it sets the small
# ones to zero.
#
# Now take a fresh sample, and write the score of two different tokens in the eigenbasis of $S$, whose
# eigenvalues we call $s_i$ for now:
#
# $$
# H_{12}(S) = \frac{1}{\sqrt d} \sum_{i=1}^d s_i\, x_{1i}\, x_{2i}.
# $$ (model-sum)
#
# This is a sum of $d$ independent terms. If no eigenvalue $s_i$ dominates, the central limit theorem
# makes it Gaussian, and jointly so with the target's score. Their covariance is
#
# $$
# \begin{pmatrix} Q_0 & m \\ m & q \end{pmatrix}
# = \frac1d \begin{pmatrix} \operatorname{Tr} S_0^2 & \operatorname{Tr} S S_0 \\
# \operatorname{Tr} S S_0 & \operatorname{Tr} S^2 \end{pmatrix},
# $$
#
# and twice that for a token with itself. Different pairs of tokens are uncorrelated. The target
# fixes $Q_0$. So of the student's $d^2$ weights, the test error depends on two summaries only: the
# *overlap* $m$ with the target, and the squared norm $q$. Physicists call them *order parameters*.
#
# The squared distance from the target, *mse* $= \|S - S_0\|_F^2/d$, is then $Q_0 - 2m + q$.
#
# We can test the two summaries. Train students on more and more data, and measure each one's test error twice:
# on real tokens, and on Gaussian scores that know only $Q_0$, $m$ and $q$.


# %%
def gaussian_scores(S0, S, rng):
    flat = np.stack([S0.ravel(), S.ravel()])
    covariance = flat @ flat.T / len(S)  # [[Q0, m], [m, q]]
    z = np.moveaxis(rng.multivariate_normal([0, 0], covariance, (samples, 2, 2)), -1, 0)
    return (z + z.mT) / np.sqrt(2)


# %% tags=["hide-input"]
@report.stored
def both_errors():
    rng = np.random.default_rng(0)
    fresh = rng.standard_normal((samples, 2, d))

    def error(H0, H):
        return np.mean(np.sum((label(H0, rng) - softmax(H, axis=-1)) ** 2, axis=(-2, -1)))

    students = hd.sweep(problem, d, seeds, alpha=alphas, keep=keep, store=store)
    for S0, S in students[["target_matrix", "query_key"]].to_numpy():
        on_tokens = error(scores(fresh, S0), scores(fresh, S))
        yield {"on_tokens": on_tokens, "on_gaussians": error(*gaussian_scores(S0, S, rng))}


runs = both_errors()
fig, (left, right) = plotting.panels(2)
pair = [run.target, run.query_key]
fresh = np.random.default_rng(0).standard_normal((1000, 2, d))
cloud = [scores(fresh, S)[:, 0, 1] for S in pair]
left.plot(
    *cloud, ".", color=plotting.color("tied"), markersize=3, alpha=0.5, label="one pair of tokens"
)
root = np.linalg.cholesky([[np.sum(a * b) / d for a in pair] for b in pair])
angle = np.linspace(0, 2 * np.pi, 100)
for radius in (1, 2):
    ellipse = radius * root @ [np.cos(angle), np.sin(angle)]
    left.plot(*ellipse, color=plotting.color("theory"), linewidth=1.4, label=f"{radius} sd")
left.set(title="(a) scores", xlabel="target, $H_{12}(S_0)$", ylabel="student, $H_{12}(S)$")

ends = runs["on_gaussians"].agg(["min", "max"])
right.plot(ends, ends, color=plotting.color("theory"), linewidth=1.4, label="equal")
right.plot(runs["on_gaussians"], runs["on_tokens"], "o", alpha=0.7, label="one student")
right.set(title="(b) test error", xlabel="from $Q_0$, $m$ and $q$ alone", ylabel="on real tokens")
plotting.legend(right)
report.figure(
    "two_numbers",
    fig,
    caption=f"""(a) On fresh tokens, the scores of the target and of a student trained at
    $\\alpha = {problem.alpha}$ form a Gaussian cloud. The ellipses, at one and two standard deviations,
    are drawn from $Q_0$, $m$ and $q$. (b) Those numbers give the test error of each of {len(runs)}
    students ($d = {d}$, {seeds} seeds at each $\\alpha$).""",
    alt="""A tilted cloud of points that fills two ellipses, and a plot of measured against predicted
    test error whose points lie along the diagonal.""",
)
gap = np.median(runs.eval("abs(on_tokens / on_gaussians - 1)"))
report.verdict(
    f"At $d = {d}$, two numbers give a student's test error to {gap:.1%}, in the median."
)
report.check(
    "A student's test error depends on its weights only through $m$ and $q$.",
    gap,
    what="median gap between real tokens and Gaussian scores",
    at_most=0.03,
    fmt=".1%",
)

# %% [markdown]
# ## What the theory adds
#
# What remains is to find the $m$ and $q$ at which training ends. That is harder, because the
# trained $S$ depends on the very samples that measure it. The paper
# {cite:p}`boncoraglio_single_head` does it by treating the $X_{ab}$ as Gaussian matrices, which
# leads to a few equations in a few unknowns. It extends the same analysis of two-layer quadratic
# networks {cite:p}`erba_nuclear_route`. The equations are derived by approximate message passing, and
# are claims, not theorems: hence this book, which tests them. The chapters that follow set them out. Here is
# what they give, with no training and nothing fitted.

# %%
line = np.linspace(min(alphas) / 5, max(alphas), 34).round(6)
curve = Study(problem, d, seeds, alpha=alphas, line=line, keep=keep, store=store)

# %% tags=["hide-input"]
fig, ax = plotting.panels()
label = r"theory, $d \to \infty$"
plotting.theory(ax, curve.theory, "alpha", "test_error", like="theory", label=label)
plotting.runs(ax, curve.runs, "alpha", "test_error", label=f"training, $d = {d}$")
plotting.legend(ax)
report.figure(
    "first_curve",
    fig,
    caption=f"""Test error against the number of samples, for $\\kappa_0 = {kappa0}$,
    $\\Delta = {noise}$ and $\\lambda = {weight_decay}$. Points are means over {seeds} seeds, with one
    standard error.""",
    alt="A falling curve of test error against samples, with points from training close to it.",
)
report.glue(d=d, gap=np.median(curve.gaps()["gap"].abs()))

# %% [markdown]
# At $d$ = {glue}`d` the median gap between training and theory in
# {numref}`model-first_curve` is {glue}`gap:.1%`. It closes like $1/d$ ({doc}`limits_of_the_theory`).
#
# (model-stops)=
# ## Where it stops holding
#
# The central limit theorem needed many comparable terms in {eq}`model-sum`. A Gaussian has an excess
# kurtosis of zero. That of the sum is $6 \sum_i s_i^4 / (\sum_i s_i^2)^2$, which falls like $1/d$
# for a Marchenko–Pastur target. For a power law, $s_i \propto i^{-\gamma}$ with $\gamma > 1/2$, the
# first few eigenvalues carry a fixed share of the sum, however large $d$ is.


# %% tags=["hide-input"]
@report.stored
def kurtoses():
    rng = np.random.default_rng(0)
    for size in dimensions:
        products = rng.standard_normal((samples, size)) * rng.standard_normal((samples, size))
        spectra = {
            "Marchenko–Pastur": np.linalg.eigvalsh(target.sample(size, rng)),
            "power law, $\\gamma = 1$": hd.PowerLaw(1.0, size).values,
        }
        for name, s in spectra.items():
            exact = 6 * np.sum(s**4) / np.sum(s**2) ** 2
            for batch in np.array_split(products @ s, 4):
                measured = np.mean(batch**4) / np.mean(batch**2) ** 2 - 3
                yield {"target": name, "d": size, "exact": exact, "measured": measured}


kurtosis = kurtoses()
fig, ax = plotting.panels()
plotting.theory(ax, kurtosis.drop_duplicates(["target", "d"]), "d", "exact", by="target")
plotting.runs(ax, kurtosis, "d", "measured", by="target")
plotting.threshold(ax, 0, "_Gaussian", horizontal=True)
ax.set(xscale="log", ylabel="excess kurtosis of a score")
ax.set_xticks(dimensions, labels=map(str, dimensions))
ax.minorticks_off()
plotting.legend(fig)
report.figure(
    "kurtosis",
    fig,
    caption=f"""How far a score is from Gaussian. Lines are the formula. Points are measured on
    {samples:,} pairs of tokens in four batches, with one standard error.""",
    alt="""Excess kurtosis against dimension. It falls towards zero for the Marchenko–Pastur target and
    stays level for the power law.""",
)
spread, spiked = summarize(kurtosis[kurtosis["d"] == max(dimensions)], "target", "measured")["mean"]
report.check(
    "The scores of a Marchenko–Pastur target become Gaussian as $d$ grows.",
    abs(spread),
    what=f"size of the excess kurtosis at $d = {max(dimensions)}$",
    at_most=0.2,
    fmt=".2f",
)
report.glue(spiked=spiked, largest=max(dimensions))

# %% [markdown]
# At $d$ = {glue}`largest` the power law's scores still have a measured excess kurtosis of
# {glue}`spiked:.1f`. (Rare large scores decide it, so such a measurement is rough.) When the formula is above 1,
# `solve` attaches a *caveat*: a warning that its answer may be off. So
# {doc}`emergence_scaling`, which needs such targets, uses the theory outside its strict limit: it checks
# the theory against training, and then corrects it.
#
# The model also leaves much out. There is one head and one layer, no value matrix to learn, no
# positions and no mask. The tokens are independent and the sequences are short. The second part of
# the book, from {doc}`limits_of_the_theory` on, asks what survives when some of this changes.
#
# ## Exercises
#
# **1.** A sample has $T(T+1)/2$ different scores. How many of them can be read from its label?
#
# :::{admonition} Solution
# :class: dropdown
# The softmax of a row is blind to a constant added to that row. The scores are symmetric, so the
# constants of all rows must be equal, and only one number is lost. That leaves
# $(T^2 + T - 2)/2$ scores, which is 2 for $T = 2$. Later chapters count data by
# $\bar\alpha = \alpha\,(T^2 + T - 2)/2$.
# :::
#
# **2.** Show that $H_{11}(S)$ has mean zero and variance $2q$.
#
# :::{admonition} Solution
# :class: dropdown
# In the eigenbasis of $S$, $H_{11} = \sum_i s_i (x_{1i}^2 - 1)/\sqrt d$. The terms are independent,
# and the square of a standard Gaussian has mean 1 and variance 2. So the variance is
# $2 \sum_i s_i^2/d = 2q$.
# :::
#
# **3.** Double both $\beta$ and $\lambda$. What happens to the trained $S$, and to the test error?
#
# :::{admonition} Solution
# :class: dropdown
# Both terms of {eq}`model-objective` depend on $S$ only through $\beta S$ and $\lambda S$. The
# minimiser is halved, and its attention, and so the test error, stay as they were.
# :::
