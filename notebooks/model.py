# %% [markdown]
# # The model
#
# How many examples does an attention head need in order to learn where to look? For a real
# transformer nobody can say, since we do not know what the right answer is. So the paper
# {cite:p}`boncoraglio_single_head` builds a task whose answer is known: one head, the *teacher*,
# labels random sequences, and a second head, the *student*, is trained to imitate it. The
# {doc}`first page <../index>` has a picture of the two.
#
# This chapter sets up that task, and shows why it can be solved. The student has thousands of
# weights, but when the tokens have many dimensions, its error on new data depends on only two
# numbers.

# %% tags=["parameters"]
kappa0 = 0.5  # the target's width, as a share of d
noise = 0.5
weight_decay = 0.01
d = 50
seeds = 8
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

report = Report("model", store=store)
warnings.simplefilter("ignore", hd.CaveatWarning)  # the figures dash a line that has a caveat
target = hd.MarchenkoPastur(kappa0)
problem = hd.Problem(target, alpha=0.5, weight_decay=weight_decay, noise=noise)
keep = ("query_key", "target")  # so that two sections share their runs

# %% [markdown]
# ## From a task to two numbers
#
# (model-task)=
# ### The teacher
#
# An attention head decides which tokens of a sequence look at which others. It gives every pair of
# tokens a *score*, by comparing the query of one with the key of the other. Queries and keys are
# linear in the tokens, so all that matters of their weights is one $d \times d$ matrix, their
# product. We call it $S$.
#
# A *sample* is a sequence of $T$ tokens $x_1, \dots, x_T$, each a vector of $d$ independent
# standard Gaussian numbers. The score of tokens $a$ and $b$ is
#
# $$
# H_{ab}(S) = \frac{x_a^\top S\, x_b - \mathbb{1}_{ab} \operatorname{Tr} S}{\sqrt d},
# $$ (model-scores)
#
# where $\mathbb 1$ is the identity matrix. The trace is there only to remove the mean of a token's
# score with itself. That mean grows like $\sqrt d$, and if we left it in, every token would attend
# to itself alone.
#
# The teacher has a fixed symmetric matrix $S_0$, which the student never sees
# {cite:p}`boncoraglio_bayes`. Since it is what we want to learn, we also call it the *target*. The
# teacher adds a little noise to its scores, and a softmax turns each row of them into positive
# weights that sum to one. The result is the sample's *label*:
#
# $$
# A_0 = \operatorname{softmax}\big(\beta_0\, (H(S_0) + \xi)\big).
# $$ (model-label)
#
# The *label noise* $\xi$ is a symmetric Gaussian matrix, new for each sample, with variance
# $\Delta$ on its diagonal and $\Delta/2$ off it. The inverse temperature $\beta_0$ sets how sharp
# the attention is. Unless we say otherwise, $\beta_0 = 1$ and a sample is the shortest that
# attention can work on, $T = 2$. In code, with `noise` for $\Delta$:


# %%
def scores(x, S):
    """H(S), for samples x of shape (n, T, d)."""
    _, T, d = x.shape
    return (x @ S @ x.mT - np.trace(S) * np.eye(T)) / np.sqrt(d)


def label(H0, rng):
    """A0, for the teacher's scores H0."""
    gaussian = rng.standard_normal(H0.shape)
    xi = np.sqrt(noise) * (gaussian + gaussian.mT) / 2
    return softmax(H0 + xi, axis=-1)


# %% [markdown]
# Gaussian tokens favour no direction, so only the target's eigenvalues matter. We call its
# eigenvectors *modes*, and the eigenvalue $s_i$ the *strength* of mode $i$. Our usual target is
# $S_0 = W_0 W_0^\top / \sqrt{p_0 d}$, where $W_0$ is a Gaussian matrix with $d$ rows and
# $p_0 = \kappa_0 d$ columns. It is named after Marchenko and Pastur, who found the distribution of
# its eigenvalues {cite:p}`marchenko_pastur`. When $\kappa_0 < 1$ it has low rank: only a share
# $\kappa_0$ of its modes have any strength at all, and when we count a target's modes we count only
# those. We call $\kappa_0$ the target's *width*.
#
# (model-layer)=
# ### The student
#
# The student is a head of the same form, with an inverse temperature $\beta$ of its own and no
# noise. It uses one $d \times p$ matrix of weights $W$ for both its queries and its keys, so we say
# that it is *tied*:
#
# $$
# \begin{gathered}
# A = \operatorname{softmax}\big(\beta H(S)\big), \\
# S = W W^\top/\sqrt{p d}.
# \end{gathered}
# $$
#
# Its *width* is $\kappa = p/d$. Usually $\beta = 1$, and $\kappa = 1$ too, so that nothing in the
# student's shape tells it that the target has low rank. We train it on $n$ samples as one trains
# any network, by minimising the squared error plus *weight decay*, a penalty of strength $\lambda$
# on large weights:
#
# $$
# \min_W \; \sum_\text{samples} \| A_0 - A \|_F^2 + \lambda \|W\|_F^2 .
# $$ (model-objective)
#
# Here $\|\cdot\|_F^2$ is the sum of a matrix's squared entries. Statisticians call this *empirical
# risk minimisation*. The minimum, divided by $d^2$, is the *train loss*. What we really care about
# is the *test error*, or generalization error: the mean of $\|A_0 - A\|_F^2$ over fresh samples
# with fresh noise.
#
# (model-limit)=
# ### How many samples?
#
# The target has of the order of $d^2$ unknown entries, and each sample reveals only a few numbers.
# With far fewer than $d^2$ samples a target like ours cannot be learned, and with far more there is
# little left to learn. The interesting range lies between, so we measure the amount of data by
#
# $$
# \alpha = n/d^2,
# $$
#
# and let $d$ grow while $\alpha$, $\kappa$ and $T$ stay fixed. This makes the problem easier, for
# the same reason that the average of many coin tosses is easier to predict than one toss. Each
# trained weight still depends on the luck of the data. But a quantity that sums over all the
# weights, such as the test error, stops fluctuating and tends to a value that we can hope to
# compute.
#
# (model-sensing)=
# ### Two numbers are enough
#
# The student is not linear in $W$, but its scores are linear in $S$. We can write each as
#
# $$
# \begin{gathered}
# H_{ab}(S) = \operatorname{Tr}(X_{ab}\, S), \\
# X_{ab} = \frac{x_a x_b^\top + x_b x_a^\top - 2\, \mathbb{1}_{ab}\, \mathbb{1}}{2\sqrt d}.
# \end{gathered}
# $$
#
# So a sample measures the target along a few random directions $X_{ab}$, and reports the results
# through a softmax. Learning this head is thus a case of *matrix sensing*, the recovery of a matrix
# from random linear measurements.
#
# What does one such measurement look like? Take a fresh sample, and write the teacher's score for
# its two tokens in the basis of the modes:
#
# $$
# H_{12}(S_0) = \frac{1}{\sqrt d} \sum_{i=1}^d s_i\, x_{1i}\, x_{2i}.
# $$ (model-sum)
#
# This is a sum of $d$ independent terms. As long as many modes contribute, and none carries much
# of the sum, the central limit theorem makes it Gaussian. The same argument applies to the student's score, and
# to any combination of the two, so the pair is jointly Gaussian. Such a pair is fully described by
# its two variances and its covariance, which here are
#
# $$
# \begin{aligned}
# Q_0 &= \operatorname{Tr} S_0^2/d && \text{(teacher)}, \\
# q &= \operatorname{Tr} S^2/d && \text{(student)}, \\
# m &= \operatorname{Tr} S S_0/d && \text{(between them)}.
# \end{aligned}
# $$
#
# For a token's score with itself all three are doubled, and the scores of different pairs are
# uncorrelated. Now the test error is an average over scores and nothing else, and $Q_0$ is fixed by
# the target. So all that matters about the student is its *squared norm* $q$ and its *overlap* $m$
# with the target. The same two numbers give its mean squared distance from the target,
# $\text{mse} = \|S - S_0\|_F^2/d = Q_0 - 2m + q$.
#
# That is a strong statement, and easy to test. We train students on various amounts of data, and
# measure the test error of each in two ways. The first uses tokens. The second throws away the
# tokens and the matrices, and draws Gaussian scores from $Q_0$, $m$ and $q$ alone.


# %%
def covariance(S0, S):
    Q0 = np.trace(S0 @ S0) / d
    m = np.trace(S @ S0) / d
    q = np.trace(S @ S) / d
    return np.array([[Q0, m], [m, q]])


def gaussian_scores(S0, S, rng):
    """The teacher's and the student's scores, drawn with no tokens."""
    pairs = rng.multivariate_normal([0, 0], covariance(S0, S), size=(samples, 2, 2))
    z0, z = pairs[..., 0], pairs[..., 1]
    return (z0 + z0.mT) / np.sqrt(2), (z + z.mT) / np.sqrt(2)


def test_error(H0, H, rng):
    A0, A = label(H0, rng), softmax(H, axis=-1)
    return np.sum((A0 - A) ** 2) / len(A)


# %% tags=["hide-input"]
@report.stored
def both_errors():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((samples, 2, d))
    students = hd.sweep(problem, d, seeds, alpha=alphas, keep=keep, store=store)
    for S0, S in students[["target_matrix", "query_key"]].to_numpy():
        yield {
            "on_tokens": test_error(scores(x, S0), scores(x, S), rng),
            "on_gaussians": test_error(*gaussian_scores(S0, S, rng), rng),
        }


def ellipse(matrix):
    """The points at one standard deviation. A student that is zero flattens them to a line."""
    variances, directions = np.linalg.eigh(matrix)
    deviations = np.sqrt(np.maximum(variances, 0))
    angle = np.linspace(0, 2 * np.pi, 100)
    return (directions * deviations) @ [np.cos(angle), np.sin(angle)]


errors = both_errors()
run = hd.simulate(problem, d, store=store)
tokens = np.random.default_rng(0).standard_normal((1000, 2, d))
ink = {"color": plotting.color("theory"), "linewidth": 1.4}

fig, (left, right) = plotting.panels(2)
cloud = [scores(tokens, S)[:, 0, 1] for S in (run.target, run.query_key)]
left.plot(*cloud, ".", markersize=3, alpha=0.5, label="one fresh sample")
outline = ellipse(covariance(run.target, run.query_key))
left.plot(*outline, label="one standard deviation", **ink)
left.plot(*(2 * outline), label="two standard deviations", **ink)
left.set(title="(a) scores", xlabel="teacher, $H_{12}(S_0)$", ylabel="student, $H_{12}(S)$")

ends = errors["on_gaussians"].agg(["min", "max"])
right.plot(ends, ends, label="equal", **ink)
right.plot(errors["on_gaussians"], errors["on_tokens"], "o", alpha=0.7, label="one student")
right.set(title="(b) test error", xlabel="from $Q_0$, $m$ and $q$ alone", ylabel="on tokens")
plotting.legend(right)
report.figure(
    "two_numbers",
    fig,
    caption=f"""Two numbers describe a student. (a) Each dot shows the scores that the teacher and one
    student, trained at $\\alpha = {problem.alpha}$, give to a fresh pair of tokens. The ellipses, at one
    and two standard deviations, are drawn from $Q_0$, $m$ and $q$. (b) Each dot is one of
    {len(errors)} students, with $d = {d}$ and $\\alpha$ from {min(alphas):g} to {max(alphas):g}.""",
    alt="""A tilted cloud of points that fills two ellipses, and a plot of measured against predicted
    test error whose points lie along the diagonal.""",
)
gaussian_gap = np.median(errors.eval("abs(on_tokens / on_gaussians - 1)"))
report.check(
    f"Already at $d = {d}$, the two numbers $m$ and $q$ give a student's test error.",
    gaussian_gap,
    what="median gap between tokens and Gaussian scores",
    at_most=0.03,
    fmt=".1%",
    scope="paper",
)
report.verdict(
    f"At $d = {d}$, two numbers give a student's test error to {gaussian_gap:.1%}, in the median."
)
report.glue(d=d, weights=d * d, gaussian_gap=gaussian_gap)

# %% [markdown]
# In {numref}`model-two_numbers` the scores form the tilted Gaussian cloud that we expected. The
# better the student, the thinner the cloud. And although $d$ is only {glue}`d`, replacing a
# student's {glue}`weights:,` weights by two numbers changes its test error by just
# {glue}`gaussian_gap:.1%`, in the median.
#
# ## What the theory adds
#
# We had to train each student to learn its $m$ and $q$. The paper's achievement is to predict them
# without training. That is much harder than the argument above, which worked because a fresh sample
# is independent of $S$. The training samples are not, since $S$ was fitted to them.
# {doc}`erm_asymptotics` shows the way round this, which ends in a few equations in a few unknowns.
#
# In the library, a `Problem` holds the choices of this chapter. `solve` answers it with those
# equations, and `simulate` by training a head.

# %%
example = hd.Problem(target, alpha=0.5, weight_decay=weight_decay, noise=noise)
predicted = hd.solve(example).test_error
measured = hd.simulate(example, d).test_error

# %% tags=["hide-input"]
line = np.linspace(min(alphas) / 5, max(alphas), 34).round(6)
curve = Study(problem, d, seeds, alpha=alphas, line=line, keep=keep, store=store)

fig, ax = plotting.panels()
plotting.theory(ax, curve.theory, "alpha", "test_error", like="theory")
plotting.runs(ax, curve.runs, "alpha", "test_error", label=f"training, $d = {d}$")
plotting.legend(ax)
report.figure(
    "first_curve",
    fig,
    caption=f"""A learning curve: the test error against the amount of data. The line is the theory,
    for $d \\to \\infty$, with nothing fitted. Each point is the mean of {seeds} trained heads, with one
    standard error. $\\kappa_0 = {kappa0}$, $\\Delta = {noise}$, $\\lambda = {weight_decay}$.""",
    alt="A falling curve of test error against samples, with points from training close to it.",
)
report.glue(predicted=predicted, measured=measured, gap=np.median(curve.gaps()["gap"].abs()))

# %% [markdown]
# The equations predict {glue}`predicted:.3f`, and the trained head has {glue}`measured:.3f`. Doing
# the same for every $\alpha$ gives the *learning curve* of {numref}`model-first_curve`, where the
# median gap between training and theory is {glue}`gap:.1%`. The equations come from methods of
# statistical physics and are not proved, which is why this book keeps setting them beside training.
#
# (model-stops)=
# ## When one mode dominates
#
# Everything above rests on the sum {eq}`model-sum` having many terms of similar size. If a few
# modes are far stronger than the rest, the score is mostly a few products of Gaussians, and it has
# heavier tails than a Gaussian does.
#
# The usual measure of heavy tails is the *excess kurtosis*: the fourth moment over the squared
# variance, less 3, so that a Gaussian has zero. For our score it is
#
# $$
# 6\, \frac{\sum_i s_i^4}{\big(\sum_i s_i^2\big)^2},
# $$
#
# which you can read as 6 divided by the number of modes that matter. For a Marchenko–Pastur target
# that number grows with $d$. But we shall also meet targets whose strengths follow a *power law*,
# $s_i \propto i^{-\gamma}$. If $\gamma > 1/2$, the first few modes keep a fixed share of the
# score's variance, however many weak ones we add.

# %% tags=["hide-input"]
BATCHES = 4  # their spread gives the error bar
SPREAD, POWER_LAW = "Marchenko–Pastur", "power law, $\\gamma = 1$"


@report.stored
def kurtoses():
    rng = np.random.default_rng(0)
    for size in dimensions:
        spectra = {
            SPREAD: np.linalg.eigvalsh(target.sample(size, rng)),
            POWER_LAW: hd.PowerLaw(1.0, size).values,
        }
        for _ in range(BATCHES):
            x1, x2 = rng.standard_normal((2, samples, size))
            for name, s in spectra.items():
                score = (x1 * x2) @ s
                yield {
                    "target": name,
                    "d": size,
                    "formula": 6 * np.sum(s**4) / np.sum(s**2) ** 2,
                    "measured": np.mean(score**4) / np.mean(score**2) ** 2 - 3,
                }


kurtosis = kurtoses()
fig, ax = plotting.panels()
plotting.theory(ax, kurtosis.drop_duplicates(["target", "d"]), "d", "formula", by="target")
plotting.runs(ax, kurtosis, "d", "measured", by="target")
plotting.threshold(ax, 1, "a mode dominates above here", horizontal=True)
ax.set(xscale="log", ylabel="excess kurtosis of a score", ylim=(0, None))
ax.set_xticks(dimensions, labels=map(str, dimensions))
ax.minorticks_off()
plotting.legend(fig)
report.figure(
    "kurtosis",
    fig,
    caption=f"""A larger $d$ makes the scores Gaussian for one target, but not for the other. Lines are
    the formula, for one target drawn at each $d$. Points are measured on {BATCHES * samples:,} pairs of
    tokens, with one standard error.""",
    alt="""Excess kurtosis against dimension. It falls towards zero for the Marchenko–Pastur target and
    stays level for the power law.""",
)
means = summarize(kurtosis, ["target", "d"], "measured").set_index(["target", "d"])["mean"]
report.check(
    f"By $d = {max(dimensions)}$ the scores of a Marchenko–Pastur target are nearly Gaussian.",
    abs(means[SPREAD][max(dimensions)]),
    what="size of the excess kurtosis",
    at_most=0.2,
    fmt=".2f",
    scope="paper",
)
report.check(
    "The scores of a power law with $\\gamma = 1$ stay far from Gaussian at every $d$ tried.",
    means[POWER_LAW],
    what="excess kurtosis",
    at_least=1,
    fmt=".2f",
    scope="limit",
)
report.glue(
    largest=max(dimensions),
    spread=means[SPREAD][max(dimensions)],
    dominated=means[POWER_LAW][max(dimensions)],
)

# %% [markdown]
# {numref}`model-kurtosis` shows the difference. At $d$ = {glue}`largest` the excess kurtosis has
# fallen to {glue}`spread:.2f` for the first target, and is still {glue}`dominated:.1f` for the
# power law. We say that a mode *dominates* when the excess kurtosis is above 1. The paper's
# equations are then only an approximation, so by {ref}`the rule <scope-rule>` of this book a miss
# there does not count against them. Here and wherever else it doubts its equations, the library
# attaches a warning, or *caveat*, and our figures dash a line of theory that has one.
#
# The model also leaves out much of a real transformer. It has one head, no values to learn, no
# positions and no mask, and its tokens are independent. The second part of the book, from
# {doc}`limits_of_the_theory` on, puts some of these back.
#
# ## What to remember
#
# A student head learns a teacher's matrix $S_0$ from $n = \alpha d^2$ random sequences, with weight
# decay. Each sequence gives a few noisy linear measurements of that matrix. When $d$ is large and
# no mode dominates, the scores on a fresh sequence are Gaussian. The test error then depends on the
# student only through its overlap $m$ with the target and its squared norm $q$, and predicting the
# error comes down to predicting those two.
#
# ## Exercises
#
# **1.** A sample has $T(T+1)/2$ different scores. How many of them can be read from its label?
#
# :::{admonition} Solution
# :class: dropdown
# The softmax of a row is blind to a constant added to that row. The scores are symmetric, so the
# constants of all rows must be equal, and only one number is lost. That leaves $(T^2 + T - 2)/2$
# scores, which is 2 for $T = 2$. Later chapters count the data by the scores that they reveal,
# $\bar\alpha = \alpha\,(T^2 + T - 2)/2$.
# :::
#
# **2.** Show that $H_{11}(S_0)$ has mean zero and variance $2Q_0$.
#
# :::{admonition} Solution
# :class: dropdown
# In the basis of the modes, $H_{11} = \sum_i s_i (x_{1i}^2 - 1)/\sqrt d$. The terms are
# independent, and the square of a standard Gaussian has mean 1 and variance 2. So the mean is zero,
# and the variance is $2 \sum_i s_i^2/d = 2Q_0$.
# :::
#
# **3.** Double both $\beta$ and $\lambda$. What happens to the trained $S$, and to the test error?
#
# :::{admonition} Solution
# :class: dropdown
# The squared error depends on $S$ only through $\beta S$. The penalty is
# $\lambda \sqrt{pd} \operatorname{Tr} S$, so it depends on $S$ only through $\lambda S$. Halving
# $S$ therefore restores both terms of {eq}`model-objective`. The minimiser is halved, while its
# attention, and so its test error, stay as they were.
# :::
