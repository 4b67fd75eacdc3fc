# %% [markdown]
# # Exact learning curves
#
# The paper claims that six equations in six numbers give the test error and the train loss of a
# trained attention head, exactly as $d \to \infty$. We derive them, solve them in a page of NumPy, and test
# them against training.

# %% tags=["parameters"]
kappa0 = 0.5
noise = 0.5
d = 100
seeds = 4
main_seeds = 8  # for the main learning curves, those with a weight decay of 1e-3 or more
weight_decays = [1e-2, 1e-3, 1e-4, 1e-5]
alphas = [0.05, 0.1, 0.14, 0.18, 0.22, 0.28, 0.38, 0.5]
noiseless_weight_decay = 1e-4
small_alphas = [0.025, 0.05, 0.075, 0.1, 0.125, 0.15, 0.175, 0.2]
betas = [0.5, 1.0, 2.0]
token_counts = [2, 3, 5]
line_points = 20  # on a theory line
store = "results"

# %% tags=["hide-input"]
import warnings

import numpy as np
import pandas as pd

import hdattention as hd
from hdattention import plotting
from hdattention.report import Report, compare
from hdattention.study import Study

report = Report("erm_asymptotics", lead="learning_curves", store=store)
warnings.simplefilter("ignore", hd.CaveatWarning)  # the figures dash a line that has a caveat
problem = hd.Problem(hd.MarchenkoPastur(kappa0), alpha=0.5, weight_decay=0.01, noise=noise)
sizes = {"d": d, "seeds": seeds, "store": store}
close = {"at_most": 0.03, "worst": 0.1, "scope": "paper"}
both = ["test_error", "train_loss"]


def line(points):
    """Values of α for a theory line through the training points."""
    return np.union1d(np.linspace(min(points) / 2, max(points), line_points).round(3), points)


# %% [markdown]
# ## The idea: leave one sample out
#
# {doc}`model` showed that the test error depends on the trained matrix $\hat S$ only through its
# overlap $m$ with the target and its squared norm $q$. To find them we ask two small questions in
# place of one large one.
#
# *What does the matrix do to one sample?* Train without that sample, and its scores are those of a
# fresh one: Gaussian, and imperfect. Put it back, and it pulls its own scores some way towards its
# label. That is a problem in a handful of variables.
#
# *What do the samples do to the matrix?* Each pulls a little, in a random direction. The pulls add up
# to a signal that points at the target, and Gaussian noise. Weight decay then shrinks the sum. That
# is a problem about the eigenvalues of one random matrix.
#
# Each answer needs the other, and asking them to agree gives the equations of *state evolution*. The
# paper {cite:p}`boncoraglio_single_head` carries them over to attention from two-layer quadratic
# networks {cite:p}`erba_nuclear_route`.
#
# (erm_asymptotics-equations)=
# ## The equations
#
# **One sample.** Collect a sample's $T(T+1)/2$ scores in a vector $h$, with the diagonal ones divided
# by $\sqrt2$ so that all have the same variance. Let $z$ be the student's scores when that sample is
# left out, and $z_0$ the target's, noise included. Coordinate by coordinate,
#
# $$
# \begin{gathered}
# (z_0, z) \sim \mathcal N\!\left(0, \begin{pmatrix} Q & m \\ m & q \end{pmatrix}\right), \\
# Q = Q_0 + \Delta/2 .
# \end{gathered}
# $$
#
# Write $\ell(h)$ for the loss of scores $h$ against the label made from $z_0$. Around its minimum, the
# rest of the objective is a quadratic bowl. Moving this sample's scores from $z$ to $h$ therefore costs
# $\|h - z\|^2/(2\Sigma)$ for some number $\Sigma$, the *response*, and with the sample put back they
# settle at
#
# $$
# \begin{aligned}
# h^* &= \operatorname*{argmin}_h \; \frac{\|h - z\|^2}{2\Sigma} + \ell(h), \\
# g &= \frac{h^* - z}{\Sigma} = -\nabla\ell(h^*).
# \end{aligned}
# $$ (erm_asymptotics-proximal)
#
# This is a *proximal problem*, and $g$ is the force with which the sample pulls. In the library, these are
# {py:func}`~hdattention.theory.equations.z`, {py:func}`~hdattention.theory.channel.proximal.descend` and {py:func}`~hdattention.theory.equations.g`; each link leads on to its source.
# We shall solve each equation as
# we meet it. With $T = 2$ and $\beta = 1$, a row's softmax is the sigmoid of the difference of its two scores.

# %% tags=["run-in-page"]
import numpy as np

import hdattention as hd

problem = hd.Problem(hd.MarchenkoPastur(kappa0), alpha=0.5, weight_decay=0.01, noise=noise)
rng = np.random.default_rng(0)
S0 = problem.target.sample(500, rng)
Q = np.sum(S0**2) / len(S0) + noise / 2  # Q = Q₀ + Δ/2
# Gaussian samples, made exactly white so that fewer of them will do.
white = np.linalg.qr(rng.standard_normal((2**14, 6)))[0] * 2**7
u, v = np.hsplit(white, 2)
rows = np.array([[2**0.5, -1, 0], [0, -1, 2**0.5]])  # h to H₁₁ − H₁₂, H₂₂ − H₁₂


def sigmoid(x):
    return (1 + np.tanh(x / 2)) / 2


def loss(h, z0):  # E ℓ(h), and ∇ℓ(h) for each sample
    A, A0 = sigmoid(h @ rows.T), sigmoid(z0 @ rows.T)
    return 2 * np.sum((A - A0) ** 2) / len(h), 4 * (A - A0) * A * (1 - A) @ rows


def one_sample(m, q, Sigma):
    z0 = Q**0.5 * u  # (z₀, z) has the covariance [[Q, m], [m, q]]
    z = m / Q * z0 + (q - m**2 / Q) ** 0.5 * v
    h = z0  # h* = argmin ‖h − z‖²/(2Σ) + ℓ(h), by gradient descent from the label
    for _ in range(30):
        h = h - ((h - z) / Sigma + loss(h, z0)[1]) / (1 / Sigma + 1)
    return z0, z, h


z0, z, h = one_sample(m=0.5, q=1, Sigma=1)  # a first guess
print(f"a sample's loss: {loss(z, z0)[0]:.3f} left out, {loss(h, z0)[0]:.3f} put back")

# %% [markdown]
# **All the samples.** Each score is $h_k = \operatorname{Tr}(X_k S)$ for a random matrix $X_k$
# ({ref}`model-sensing`). The theory's main assumption is that we may take these matrices to be
# Gaussian. The total force on $S$ is $(2/d) \sum g_k X_k$, summed over samples and scores. (All
# gradients are multiplied by $2/d$, to make them of order one.) Since $g$
# depends on $X_k$ through $z_0$ and $z$, integrating by parts gives this force a mean along $S_0$ and
# another along $S$. What is left is a sum of $n$ independent terms, and so is Gaussian:
#
# $$
# \text{force} = \hat m\, S_0 - \hat\Sigma\, S + \sqrt{\hat q}\, Z .
# $$
#
# Here $Z$ is a symmetric Gaussian matrix whose eigenvalues fill $[-2, 2]$. The three coefficients, the *hats*, are
# averages over one sample:
#
# $$
# \begin{aligned}
# \hat m &= 2\alpha\, \mathbb E \operatorname{Tr} \frac{\partial g}{\partial z_0} \\
#   &= 2\alpha\, \frac{\mathbb E\, g \cdot (q z_0 - m z)}{Qq - m^2}, \\
# \hat\Sigma &= -2\alpha\, \mathbb E \operatorname{Tr} \frac{\partial g}{\partial z} \\
#   &= -2\alpha\, \frac{\mathbb E\, g \cdot (Q z - m z_0)}{Qq - m^2}, \\
# \hat q &= 2\alpha\, \mathbb E \|g\|^2 .
# \end{aligned}
# $$ (erm_asymptotics-channel)
#
# The second form of each is the first, integrated by parts again. It stays valid if $g$ jumps.
# The library has them as {py:func}`~hdattention.theory.equations.m_hat`, {py:func}`~hdattention.theory.equations.sigma_hat` and
# {py:func}`~hdattention.theory.equations.q_hat`.


# %% tags=["run-in-page"]
def all_samples(m, q, Sigma):
    z0, z, h = one_sample(m, q, Sigma)
    g = (h - z) / Sigma
    mean = 2 * problem.alpha / len(g)  # turns a sum over samples into 2α E
    m_hat = mean * np.sum(g * (q * z0 - m * z)) / (Q * q - m**2)
    Sigma_hat = -mean * np.sum(g * (Q * z - m * z0)) / (Q * q - m**2)
    return m_hat, Sigma_hat, mean * np.sum(g**2)


hats = all_samples(m=0.5, q=1, Sigma=1)
print("m_hat, Sigma_hat, q_hat:", np.round(hats, 3))

# %% [markdown]
# **The matrix.** Weight decay is the penalty $d \tilde\lambda \operatorname{Tr} S$ with
# $\tilde\lambda = \lambda\sqrt\kappa$. In the same units it pushes back with the force
# $2\tilde\lambda\, \mathbb 1$, and no eigenvalue may go below zero. The forces balance at
#
# $$
# \begin{gathered}
# \hat S = \eta \operatorname{ReLU}(S_0 + \delta Z - \varepsilon \mathbb 1), \\[4pt]
# \delta = \frac{\sqrt{\hat q}}{\hat m}, \;\;
# \varepsilon = \frac{2\tilde\lambda}{\hat m}, \;\;
# \eta = \frac{\hat m}{\hat\Sigma},
# \end{gathered}
# $$ (erm_asymptotics-map)
#
# where the ReLU acts on eigenvalues. This is the central formula of the book: *training returns the
# target, blurred by $\delta$, cut at $\varepsilon$ and scaled by $\eta$.* The three are {py:func}`~hdattention.theory.equations.delta`,
# {py:func}`~hdattention.theory.equations.epsilon` and {py:func}`~hdattention.theory.equations.eta`.
#
# **Closing the loop.** The eigenvalues of $S_0 + \delta Z$ have a law $\mu_\delta$ that
# {doc}`spectrum_generalization` shows how to compute. With
#
# $$
# \begin{aligned}
# I &= \int (x - \varepsilon)_+ \,\mu_\delta(dx), \\
# J &= \int (x - \varepsilon)_+^2 \,\mu_\delta(dx), \\
# K &= \partial J/\partial(\delta^2),
# \end{aligned}
# $$
#
# taking traces of {eq}`erm_asymptotics-map` returns the three numbers that we began with:
#
# $$
# \begin{aligned}
# q &= \eta^2 J, \\
# m &= \eta\,(J - \delta^2 K + \varepsilon I), \\
# \Sigma &= K/\hat\Sigma .
# \end{aligned}
# $$ (erm_asymptotics-prior)
#
# (Exercise 1 derives the second. It also shows that $\delta K$ is the correlation of the ReLU's
# output with the noise. By Stein's lemma $K$ is then the ReLU's mean derivative: the share of the matrix's
# degrees of freedom that is free to respond. That is the third.) The library has these as
# {py:func}`~hdattention.theory.equations.q`, {py:func}`~hdattention.theory.equations.m` and {py:func}`~hdattention.theory.equations.sigma`, and takes the
# integrals in {py:func}`~hdattention.theory.convolution.integrals.moments`. Here one large random matrix stands in for $\mu_\delta$.

# %% tags=["run-in-page"]
Z = rng.standard_normal(S0.shape)
Z = (Z + Z.T) / np.sqrt(2 * len(Z))


def the_matrix(m_hat, Sigma_hat, q_hat):
    delta = q_hat**0.5 / m_hat  # the blur δ
    epsilon = 2 * problem.penalty / m_hat  # the cut ε
    eta = m_hat / Sigma_hat  # the scale η
    x = [np.linalg.eigvalsh(S0 + (delta**2 + t) ** 0.5 * Z) for t in (0, 1e-4)]
    y, nudged = np.maximum(np.array(x) - epsilon, 0)  # (x − ε)₊
    I, J = np.mean(y), np.mean(y**2)
    K = (np.mean(nudged**2) - J) / 1e-4  # K = ∂J/∂(δ²)
    m = eta * (J - delta**2 * K + epsilon * I)
    return m, eta**2 * J, K / Sigma_hat, eta * I  # m, q, Σ, and Tr S/d


print("the next m, q, Sigma:", np.round(the_matrix(*hats)[:3], 3))

# %% [markdown]
# Go round until the three numbers settle. At a solution of {eq}`erm_asymptotics-channel` and
# {eq}`erm_asymptotics-prior`,
#
# $$
# \begin{aligned}
# \text{test error} &= \mathbb E\, \ell(z), \\
# \text{train loss} &= \alpha\, \mathbb E\, \ell(h^*) + \tilde\lambda \eta I .
# \end{aligned}
# $$
#
# These are {py:func}`~hdattention.theory.equations.test_error` and {py:func}`~hdattention.theory.equations.train_loss`.

# %% tags=["run-in-page"]
m, q, Sigma = 0.5, 1, 1
for _ in range(25):
    m, q, Sigma, trace = the_matrix(*all_samples(m, q, Sigma))

z0, z, h = one_sample(m, q, Sigma)
ours = {"m": m, "q": q, "sigma": Sigma, "test_error": loss(z, z0)[0]}
ours["train_loss"] = problem.alpha * loss(h, z0)[0] + problem.penalty * trace
print(*(f"{name} = {value:.4f}" for name, value in ours.items()), sep="\n")

# %% tags=["hide-input"]
solution = hd.solve(problem, store=store)
run = hd.simulate(problem, d, store=store)
table = pd.DataFrame({"the code above": ours, "`solve`": solution.row(), "one run": run.row()})
table = table.loc[[*ours]].astype(float).rename_axis("quantity")
report.table(table, f"At $\\alpha = {problem.alpha}$. The run has $d = {d}$.", formats=".4f")
report.check(
    "The equations as printed give what `solve` gives.",
    (table["the code above"] / table["`solve`"] - 1).abs(),
    reduce="max",
    what="largest gap in the table",
    at_most=0.03,
    fmt=".1%",
)

# %% [markdown]
# The check compares the code with `solve`, and leaves out the run, which has a finite $d$.
# `solve` has exact integrals in place of the random matrix, and a root finder in place of the loop, which need not
# settle at small $\alpha$ or $\lambda$. `state_evolution` returns the loop's steps, each with its hats and its
# $\delta$, $\varepsilon$ and $\eta$.
#
# None of this is a proof. It assumes Gaussian measurements and a single bowl, and the objective is not
# convex. So we test it. In the library, the code that solves these equations and the code that trains
# share nothing but the description of the problem.

# %% [markdown]
# (erm_asymptotics-peak)=
# ## Learning curves and the interpolation peak
#
# Now vary the number of samples and the weight decay. A weight decay of zero asks `solve` for the
# limit $\lambda \to 0$.

# %%
interpolation = hd.thresholds(problem).interpolation
dense = line([*alphas, interpolation])
decays = [*weight_decays, 0]
theory = hd.learning_curve(problem, weight_decay=decays, alpha=dense, store=store)

# %% tags=["hide-input"]
runs = []
for decay in weight_decays:  # at small λ the last digits are slow, and change little
    count, tol = (main_seeds, 0.01) if decay >= 1e-3 else (seeds, 0.03)
    runs += [hd.sweep(problem, d, count, weight_decay=decay, alpha=alphas, tol=tol, store=store)]
runs = pd.concat(runs)
fig, axes = plotting.panels(2, height=4.3)
for ax, y in zip(axes, both, strict=True):
    plotting.theory(ax, theory[theory[y] != 0], "alpha", y, by="weight_decay")
    plotting.runs(ax, runs, "alpha", y, by="weight_decay")
plotting.threshold(axes[0], interpolation, "_interpolation")
plotting.threshold(axes[1], interpolation, "interpolation")
axes[0].set_title("(a) test error")
axes[1].set(title="(b) train loss", yscale="log")
axes[1].set_ylim(runs["train_loss"].agg(["min", "max"]) * [0.4, 40])
plotting.legend(fig)
report.figure(
    "learning_curves",
    fig,
    caption=f"""Theory (lines) and training (points), with nothing fitted. As the weight decay falls,
    a peak grows in the test error (a) past the dotted threshold, where the train loss (b) lifts
    off. $\\kappa_0 = {kappa0}$, $\\Delta = {noise}$, $d = {d}$; {main_seeds} seeds, or {seeds} for
    $\\lambda < 10^{{-3}}$.""",
    alt="""Test error and train loss against samples for five weight decays. Points follow the lines.
    The test error falls smoothly at large weight decay and has a tall peak at small weight decay.""",
)

errors, losses = (compare(runs, theory, ["weight_decay", "alpha"], y) for y in both)
regular = errors["weight_decay"] >= 1e-3
peak = ~regular & errors["alpha"].between(interpolation, 2 * interpolation)
report.agreement(
    f"For $\\lambda \\ge 10^{{-3}}$ the theory predicts the test error and the train loss at $d = {d}$.",
    errors[regular],
    losses[regular],
    by="weight_decay",
    **close,
)
report.agreement(
    f"For $\\lambda < 10^{{-3}}$, off the peak, the theory predicts the test error at $d = {d}$.",
    errors[~regular & ~peak],
    by="weight_decay",
    **close | {"expect": "in part", "scope": "limit"},
)
report.check(
    f"On the interpolation peak the theory predicts the test error at $d = {d}$.",
    errors[peak]["gap"].abs(),
    reduce="max",
    what="largest gap from theory",
    at_most=0.05,
    fmt=".1%",
    scope="paper",
)
for where, points, expect in [
    (r"For $\lambda < 10^{-3}$, off the peak,", ~regular & ~peak, "in part"),
    ("On the interpolation peak", peak, "fails"),
]:
    claim = f"{where} the theory predicts the train loss at $d = {d}$."
    options = close | {"by": "weight_decay", "expect": expect, "scope": "limit"}
    report.agreement(claim, losses[points], **options)
report.check(
    "For $\\lambda \\ge 10^{-3}$ no point of the learning curves strays from the theory.",
    errors[regular].eval("abs(gap) - 2 * sem / theory").clip(lower=0),
    reduce="max",
    what="largest gap in test error beyond two standard errors",
    at_most=0.05,
    fmt=".1%",
    scope="paper",
)
gaps = pd.DataFrame([errors["gap"], losses["gap"]]).T.abs()
gap, loss_gap = gaps[regular].median(skipna=False)
peak_gap, peak_loss = gaps[peak].max(skipna=False)
report.verdict(
    f"""For $\\lambda \\ge 10^{{-3}}$, training at $d = {d}$ is within {gap:.1%} of the predicted test error and
    {loss_gap:.1%} of the predicted train loss, in the median. On the interpolation peak every test error is within
    {peak_gap:.1%}, while the small train loss there is up to {peak_loss:.0%} off."""
)
report.glue(d=d, interpolation=interpolation, gap=gap, peak_gap=peak_gap, peak_loss=peak_loss)

# %% [markdown]
# With little weight decay, *more data can make the head worse*. While $\alpha$ is small the student
# can fit every label exactly, noise included, and it has room to choose a fit of small norm. The room
# shrinks as samples arrive, and runs out at the *interpolation threshold*, $\alpha$ =
# {glue}`interpolation:.4f`. There only one exact fit is left, and it is mostly noise. Beyond it the
# student cannot fit everything, the train loss rises, and the noise begins to average out.
#
# Below the threshold the limit $\lambda \to 0$ is simple. An exact fit has $\beta h^* = \beta_0 z_0$ whatever the
# loss, up to the constant that a softmax ignores, so the softmax drops out. Each sample just fixes $(T^2 + T - 2)/2$ scores. Counting them by
# $\bar\alpha = \alpha\,(T^2+T-2)/2$, the equations become $\eta = \beta_0/\beta$ and
#
# $$
# K = 2\bar\alpha, \quad \delta^2 K = E_w + \Delta/2 ,
# $$ (erm_asymptotics-ridgeless)
#
# where $E_w$ is the *weight error*,
#
# $$
# \begin{aligned}
# E_w &= \|\hat S/\eta - S_0\|_F^2/d \\
# &= Q_0 - J + 2\delta^2 K - 2\varepsilon I .
# \end{aligned}
# $$
#
# The first of {eq}`erm_asymptotics-ridgeless`
# says that the degrees of freedom in use match the constraints. The second says that the blur is all that the
# student gets wrong about a label, its own error and the noise, shared among the constraints. The cut $\varepsilon$ falls as
# $\bar\alpha$ grows, and the threshold is where it reaches zero. The library solves the pair in
# {py:func}`~hdattention.theory.exact.ridgeless.least_norm_fit`.
#
# The theory follows the test error over the peak, by which we mean $\lambda < 10^{-3}$ and $\alpha$ from the threshold to
# twice that: no point there is more than {glue}`peak_gap:.1%` from its line. The train loss on the peak is tiny, and
# training stays up to {glue}`peak_loss:.0%` above the prediction. The objective has many minima there, which is why
# `solve` attaches a caveat and the lines are dashed. We return to this at the end. For $\lambda \le 10^{-4}$ the trainer
# takes its first steps on a convex loss, to find a low minimum ({doc}`../methods`).
#
# (erm_asymptotics-noiseless)=
# ## Without noise: perfect recovery
#
# With $\Delta = 0$ the target itself fits the data. Once there are enough samples it is also the fit
# of least nuclear norm, and the error is exactly zero. Training needs some weight decay, so we use a
# small one.

# %%
clean = problem.replace(noise=0, weight_decay=noiseless_weight_decay)
recovery = hd.thresholds(clean).perfect_recovery
around = (recovery * np.array([0.2, 0.4, 0.6, 0.8, 0.9, 1.0, 1.1, 1.3])).round(3)
noiseless = Study(clean, alpha=around, line=line(around), tol=0.03, **sizes)

# %% tags=["hide-input"]
limit = hd.learning_curve(clean, weight_decay=0, alpha=line(around), store=store)
means = noiseless.gaps()["mean"]
fig, axes = plotting.panels(2)
for ax, name in zip(axes, ["perfect recovery", "_perfect recovery"], strict=True):
    plotting.theory(ax, limit, "alpha", "test_error", like="theory", label=r"$\lambda \to 0$")
    noiseless.draw(ax, label=rf"$\lambda$ = {clean.weight_decay:g}", linewidth=1.3)
    plotting.threshold(ax, recovery, name)
axes[0].set_title("(a) linear scale")
axes[1].set(title="(b) logarithmic scale", yscale="log", ylim=means.agg(["min", "max"]) * [0.1, 3])
plotting.legend(axes[1], loc="lower left")
report.figure(
    "perfect_recovery",
    fig,
    caption=f"""Without label noise the error reaches zero at a finite number of samples. What is left
    beyond the threshold in (b) is the bias of the small weight decay, which the theory also predicts.
    $d = {d}$, {seeds} seeds.""",
    alt="""Test error falling to zero at a marked threshold. On a logarithmic scale, training points
    drop by three orders of magnitude around it, along the predicted line.""",
)
report.check(
    "Without noise the test error collapses at the predicted recovery threshold.",
    means.iloc[3] / means.iloc[-1],
    what="error at 0.8 times the threshold over error at 1.3 times",
    at_least=100,
    scope="paper",
)
report.glue(recovery=recovery)

# %% [markdown]
# The threshold is $\alpha$ = {glue}`recovery:.4f`. It is below the $1/4$ that one would need to fix
# every entry of a symmetric matrix, because the target has low rank and weight decay favours low
# rank. That is the subject of {doc}`factorization_bias`.
#
# ## What should not matter
#
# The theory describes the minimum of the objective, so it makes three predictions of indifference. Away from the peak the
# optimiser should not matter: the paper trains with Adam, and this book with L-BFGS, which is faster.
# The width should matter only through $\tilde\lambda = \lambda\sqrt\kappa$, as long as it exceeds the
# rank of $\hat S$. And asking for the attended tokens (seq2seq) should be the same as asking for the
# attention matrix (seq2lab), because $x x^\top/d \to \mathbb 1$.

# %%
grid = {"alpha": small_alphas, "line": line(small_alphas), **sizes}
lbfgs, adam = Study(problem, **grid), Study(problem, optimizer="adam", **grid)
narrow = Study(problem, width=0.75, **grid)
seq2seq = Study(problem, task="seq2seq", **grid)

# %% tags=["hide-input"]
example = problem.replace(alpha=small_alphas[len(small_alphas) // 2])
fig, axes = plotting.panels(4)
for name, label, every in [("lbfgs", "L-BFGS", 2), ("adam", "Adam", 10)]:
    path = hd.simulate(example, d=d, optimizer=name, record=every, store=store).history
    look = {"color": plotting.color(name), "label": label, "gid": "one run"}
    axes[0].plot(path.step[1:], path.train_loss[1:], **look)
least = hd.solve(example, store=store).train_loss
plotting.threshold(axes[0], least, "_predicted train loss", horizontal=True)
axes[0].set(title=rf"(a) one data set, $\alpha$ = {example.alpha}", xscale="log")
axes[0].set(xlabel="step", ylabel="train loss")

for ax, first, other, name in [
    (axes[1], "lbfgs", adam, "adam"),
    (axes[3], "seq2lab", seq2seq, "seq2seq"),
]:
    plotting.theory(ax, lbfgs.theory, "alpha", "test_error", like="theory")
    plotting.runs(ax, lbfgs.runs, "alpha", "test_error", like=first, markersize=8)
    plotting.runs(ax, other.runs, "alpha", "test_error", like=name, markersize=4)
plotting.theory(axes[2], lbfgs.theory, "alpha", "train_loss", like="null", label=r"$\kappa$ = 1")
narrow.draw(axes[2], y="train_loss", label=r"$\kappa$ = 0.75")
axes[1].set_title("(b) optimiser")
axes[2].set_title("(c) width")
axes[3].set_title("(d) task")
for ax in axes:
    plotting.legend(ax)
report.figure(
    "indifference",
    fig,
    caption=f"""(a) Two optimisers take different paths to one minimum, near the predicted train loss
    (dotted). (b) They give the same curve. (c) A narrower student lies on the curve of its own
    $\\tilde\\lambda$. (d) Both tasks lie on one curve. $\\lambda = {problem.weight_decay}$, $d = {d}$,
    {seeds} seeds.""",
    alt="""Four panels. Two loss curves that end at the same level, and three learning curves on which
    the points of different optimisers, widths and tasks lie.""",
)

report.check(
    "Adam and L-BFGS reach the same minimum.",
    (adam.runs["train_loss"] / lbfgs.runs["train_loss"] - 1).abs(),
    reduce="max",
    what="largest gap in train loss on the same data",
    at_most=1e-3,
    fmt=".0e",
    scope="paper",
)
report.agreement(
    "The width matters only through $\\lambda\\sqrt\\kappa$, in test error and train loss.",
    *map(narrow.gaps, both),
    **close,
)
report.agreement("The seq2seq task has the learning curve of seq2lab.", seq2seq.gaps(), **close)

# %% [markdown]
# ## Temperature and sequence length
#
# The equations hold for any inverse temperature and any number of tokens. The authors' repository has
# only training runs for these variations; here they get theory lines too. We change $\beta$ and
# $\beta_0$ together, and compare sequence lengths at equal $\bar\alpha$.

# %%
heated = [problem.replace(beta=beta, target_beta=beta) for beta in betas]
heated = Study(heated, alpha=alphas, line=line(alphas), **sizes)

# %% tags=["hide-input"]
longer = [problem.replace(tokens=T) for T in token_counts]
longer = Study([p.replace(alpha=2 * a / p.constraints) for p in longer for a in alphas], **sizes)
for table in (longer.runs, longer.theory):
    table["constraints"] = table.eval("alpha * (tokens**2 + tokens - 2) / 2")

fig, axes = plotting.panels(2, height=4.1)
axes[0].set(title=r"(a) temperature, $\beta = \beta_0$")
axes[1].set(title="(b) sequence length", xlabel=r"scores revealed $\bar\alpha$")
heated.draw(axes[0], by="beta")
longer.draw(axes[1], "constraints", by="tokens")
for ax in axes:
    ax.set_ylim(0, 1.4 * ax.get_ylim()[1])  # room for the legend
    plotting.legend(ax, loc="upper right")
report.figure(
    "temperature_and_length",
    fig,
    caption=f"""Sharper attention (a) has larger errors. So have longer sequences (b), mostly because the
    error is a sum over $T$ rows. The theory follows both, over the samples shown. $\\lambda = {problem.weight_decay}$, $d = {d}$, {seeds} seeds.""",
    alt="""Two panels of three falling learning curves, one for each temperature and one for each
    sequence length, with training points on them.""",
)
claim = "The theory predicts the test error at each"
report.agreement(f"{claim} temperature.", heated.gaps(), by="beta", **close)
report.agreement(f"{claim} sequence length.", longer.gaps(), by="tokens", **close)

# %% [markdown]
# ## Where it stops holding
#
# The loss $\ell$ is not convex: a softmax saturates, so a badly wrong score costs hardly more than a
# rather wrong one. When $\Sigma$ is large, {eq}`erm_asymptotics-proximal` can then have two minima, one
# that fits the label and one that gives up on it. Which should $h^*$ be? Like the authors, we take the one
# that a descent from the label reaches, even where the other is lower. That is how training behaves: a sample that has been
# fitted stays fitted until its minimum vanishes, and only then does it *jump* to the other. Where many samples are about to jump,
# the picture of a single bowl is doubtful. `solve` reports the share of $\hat\Sigma$ that is due to jumps, and warns above 2%:

# %%
on_the_peak = problem.replace(alpha=0.22, weight_decay=min(weight_decays))
print(*hd.solve(on_the_peak, store=store).caveats or ["No caveat."], sep="\n")

# %% [markdown]
# Those are the dashed stretches of {numref}`erm_asymptotics-learning_curves`, where the train loss is missed.
# {doc}`limits_of_the_theory` maps that region, and measures how the gap elsewhere closes as $d$ grows.
#
# ## Exercises
#
# **1.** Derive $m = \eta\,(J - \delta^2 K + \varepsilon I)$.
#
# :::{admonition} Solution
# :class: dropdown
# Let $Y = S_0 + \delta Z$ and $R = \operatorname{ReLU}(Y - \varepsilon \mathbb 1)$. Then
# $R\,(Y - \varepsilon \mathbb 1) = R^2$, and taking the trace over $d$ gives
# $m/\eta + \delta \operatorname{Tr}(RZ)/d - \varepsilon I = J$. Differentiating
# $J = \operatorname{Tr} R^2/d$ in $\delta$ gives $2\delta K = 2 \operatorname{Tr}(RZ)/d$. Put this into
# the first equation.
# :::
#
# **2.** Is $\eta$ above or below 1 when data are plentiful and the labels are noisy? Guess, then solve
# at $\alpha = 1000$.
#
# :::{admonition} Solution
# :class: dropdown
# Below. The best prediction is the mean of the noisy label, and averaging a softmax over noise flattens
# it. The student imitates that by shrinking its scores, so `mse` does not tend to zero even though
# $\delta$ does. The folded cell below confirms it.
# :::

# %% tags=["hide-cell"]
plenty = hd.solve(problem.replace(alpha=1000), store=store)
print(f"eta = {plenty.eta:.3f}, delta = {plenty.delta:.3f}, mse = {plenty.mse:.3f}")

# %% [markdown]
# **3.** How much weight decay does it take to learn nothing at all, at $\alpha = 0.1$?
#
# :::{admonition} Solution
# :class: dropdown
# By {eq}`erm_asymptotics-map`, $\hat S = 0$ exactly once $\varepsilon$ passes the largest eigenvalue of
# $S_0 + \delta Z$, and that happens at a finite $\lambda$. In this *zero phase* $\hat m$ and $\hat q$ do
# not depend on $\lambda$, so $\varepsilon$ is proportional to it. The cell below finds the edge by
# bisection.
# :::

# %% tags=["hide-cell"]
from scipy.optimize import bisect


def learns(decay):
    solution = hd.solve(problem.replace(alpha=0.1, weight_decay=decay), store=store)
    return 1 if solution.rank > 0 else -1


edge = bisect(learns, 0.01, 10, xtol=1e-3)
print(f"nothing is learned above a weight decay of {edge:.2f}")

# %% [markdown]
# (erm_asymptotics-try)=
# ## Try it
#
# Does the peak come from the noise? Set `noise=0` and run the cell again. Then put the noise back, and look for the
# least weight decay at which more data never hurts.

# %% tags=["run-in-page"]
import hdattention as hd
from hdattention import live

problem = hd.Problem(hd.MarchenkoPastur(0.5), alpha=1, weight_decay=0.01, noise=0.5)
alphas, lines = [0.05, 0.1, 0.15, 0.2, 0.3, 0.5, 1], {}
for decay in [0.001, 0.03]:
    points = [problem.replace(alpha=alpha, weight_decay=decay) for alpha in alphas]
    errors = [hd.solve(point).test_error for point in points]
    print(f"λ = {decay}:", *(f"{error:.3f}" for error in errors))
    lines[f"λ = {decay}"] = errors
live.curves(alphas, lines, title="learning curves")
