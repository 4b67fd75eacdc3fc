# %% [markdown]
# # Exact learning curves
#
# Can we tell how well an attention head will do without training it? The paper's first claim is that we can. When $d$ is
# large, the trained matrix is a noisy copy of the target with its small eigenvalues cut off, and six equations say how
# noisy the copy is and where the cut falls. From them follows the whole *learning curve*, the test error as a function
# of the amount of data.
#
# We first find such equations for a simpler network, where every step can be done by hand. Then we put the softmax back,
# solve the six equations in a page of NumPy, and set them beside training.

# %% tags=["parameters"]
kappa0 = 0.5
noise = 0.5
d = 100
seeds = 4
main_seeds = 8  # for the main learning curves, those with a weight decay of 1e-3 or more
weight_decays = [1e-2, 1e-3, 1e-4, 1e-5]
alphas = [0.05, 0.1, 0.14, 0.18, 0.22, 0.28, 0.38, 0.5]
noiseless_weight_decay = 1e-4
small_alphas = [0.05, 0.1, 0.15, 0.2]  # for another optimiser, width and task
betas = [0.5, 1.0, 2.0]
token_counts = [2, 3, 5]
network_alphas = [0.1, 0.2, 0.35, 0.6]  # for the quadratic network
left_out_d = 50  # of the network that is retrained without a sample
left_out_samples = 40
line_points = 20  # on a theory line
store = "results"

# %% tags=["hide-input"]
import warnings

import numpy as np
import pandas as pd
from scipy.optimize import bisect, minimize

import hdattention as hd
from hdattention import plotting
from hdattention.report import Report, compare
from hdattention.study import Study

report = Report("erm_asymptotics", store=store)
warnings.simplefilter("ignore", hd.CaveatWarning)  # the figures dash a line that has a caveat
sizes = {"d": d, "seeds": seeds, "store": store}
close = {"at_most": 0.03, "worst": 0.1, "scope": "paper"}
WEAK = 1e-3  # a weight decay below this is called weak
problem = hd.Problem(hd.MarchenkoPastur(kappa0), 0.5, weight_decay=0.01, noise=noise)
blue, orange, ink = (plotting.color(name) for name in ["tied", "direct", "theory"])
rings = {"color": ink, "markersize": 11, "fillstyle": "none", "zorder": 4}


def line_through(points):
    """Values of α for a theory line that passes through the training points."""
    spread = np.linspace(min(points) / 2, max(points), line_points).round(3)
    return np.union1d(spread, points)


def median_gap(gaps):
    return gaps["gap"].abs().median(skipna=False)


# %% [markdown]
# ## The idea: leave one sample out
#
# {doc}`model` showed that the test error depends on the trained matrix $\hat S$ only through its overlap $m$ with the
# target and its squared norm $q$. That was easy because a fresh sample is independent of $\hat S$. A training sample is
# not, since it helped to choose $\hat S$. The way round is to take one sample out of the training set, which makes it
# fresh, and then to put it back. This splits one large question into two small ones.
#
# *What does the matrix do to one sample?* While the sample is left out, its scores are Gaussian and somewhat wrong. When
# it is put back, it pulls them part of the way towards its label, against the resistance of everything else. This is a
# problem in a handful of variables.
#
# *What do all the samples do to the matrix?* Each pulls a little, in a random direction of its own. The pulls add up to
# a signal that points at the target, plus Gaussian noise, and weight decay pushes back. This is a problem about the
# eigenvalues of one random matrix.
#
# Each answer needs the other, so we ask that they agree. The equations that say so are called *state evolution*. The
# paper {cite:p}`boncoraglio_single_head` carries them over to attention from two-layer networks
# {cite:p}`erba_nuclear_route`, and we shall take the same road.
#
# (erm_asymptotics-quadratic)=
# ## The simplest case: a quadratic network
#
# Keep only one token $x$ in each sample, drop the softmax, and ask the student to predict the teacher's noisy score
# itself. The student's one score is
#
# $$
# H = \frac{1}{d\sqrt p} \sum_{w} \big[ (w \cdot x)^2 - \|w\|^2 \big],
# $$
#
# where $w$ runs over the $p$ columns of $W$. This is a two-layer network whose neurons square their input. It is
# convenient to work with $h = H/\sqrt2$, whose variance on a fresh sample is just $q$. We write $z_0$ for the teacher's
# noisy score in the same units, so that a sample's squared error is $\ell(h) = 2\,(h - z_0)^2$.
#
# ### One sample is a spring
#
# Train without one sample, and call $z$ the score that the student then gives it. The rest of the objective is at its
# minimum, and near a minimum every smooth function is a parabola. So to move this score from $z$ to $h$ costs the rest
# $(h - z)^2/(2\Sigma)$, for some number $\Sigma$. We call it the *response*: the larger it is, the more easily a score
# gives way. With the sample put back, its score settles at the $h^*$ where this cost and the sample's own loss have the
# least sum. There the sample pulls with the *force* $g = -\ell'(h^*)$, and the rest pulls back equally. Two
# parabolas are easy to add, and we find
#
# $$
# h^* = z + \Sigma\, g, \qquad g = \frac{4\,(z_0 - z)}{1 + 4\Sigma} .
# $$ (erm_asymptotics-spring)
#
# So each sample pulls like a spring, in proportion to the error that it would have had if it had been left out.
# {numref}`erm_asymptotics-leave_one_out` draws the argument, and then carries it out on a real network.

# %% tags=["hide-input"]
network = hd.Problem(hd.MarchenkoPastur(0.3), 0.6, 0.66, noise=0.15, tokens=1, loss="linear")


@report.stored
def leave_each_out():
    """For a few samples, the score of a network trained with and without that sample."""
    rng = np.random.default_rng(0)
    size = left_out_d
    n = round(network.alpha * size**2)
    x = rng.standard_normal((n, size))

    def score(S):
        return (np.sum(x @ S * x, axis=1) - np.trace(S)) / np.sqrt(2 * size)

    labels = score(network.target.sample(size, rng))
    labels += np.sqrt(network.noise / 2) * rng.standard_normal(n)

    def objective(weights, included):
        W = weights.reshape(size, size)
        errors = included * (score(W @ W.T / size) - labels)
        slope = 4 * ((x.T * errors) @ x - errors.sum() * np.eye(size)) / np.sqrt(2 * size)
        value = 2 * errors @ errors + network.weight_decay * weights @ weights
        gradient = 2 * slope @ W / size + 2 * network.weight_decay * W
        return value, gradient.ravel()

    def train(start, included):
        weights = minimize(objective, start, (included,), "L-BFGS-B", jac=True).x
        W = weights.reshape(size, size)
        return weights, score(W @ W.T / size)

    trained, put_back = train(rng.standard_normal(size**2), np.ones(n))
    for sample in range(left_out_samples):
        _, left_out = train(trained, np.arange(n) != sample)
        yield {
            "error": labels[sample] - left_out[sample],
            "move": put_back[sample] - left_out[sample],
        }


moves = leave_each_out()
spring = hd.solve(network, store=store)
predicted_share = 4 * spring.sigma / (1 + 4 * spring.sigma)
measured_share = moves["move"] @ moves["error"] / (moves["error"] @ moves["error"])

fig, (left, right) = plotting.panels(2, height=4.2)
score_axis = np.linspace(-0.45, 1.45, 96)  # for a sample with z = 0 and z0 = 1
own_loss = 2 * (score_axis - 1) ** 2
the_rest = score_axis**2 / (2 * spring.sigma)
left.plot(score_axis, the_rest, color=blue, label="cost to the rest")
left.plot(score_axis, own_loss, color=orange, label="its own loss")
left.plot(score_axis, the_rest + own_loss, color=ink, label="their sum", linestyle="-.")
lowest = 2 / (1 + 4 * spring.sigma)
left.plot([0, predicted_share, 1], [0, lowest, 0], "o", color=ink, label="_the three minima")
left.text(0, -0.3, "left out", ha="center")
left.text(predicted_share, lowest + 0.35, "put\nback", ha="center")
left.text(1, -0.3, "label", ha="center")
left.vlines(predicted_share, -0.4, lowest, color=ink, ls=":", lw=1, label="_put back")
left.set_xticks([0, predicted_share, 1], ["$z$", "$h^*$", "$z_0$"])
left.set(title="(a) the argument", xlabel="the sample's score $h$", ylabel="cost")
left.set(ylim=(-0.4, 3.6), yticks=[0, 1, 2, 3])

ends = moves["error"].agg(["min", "max"])
right.plot(ends, ends, ":", color=plotting.color("null"), label="a move all the way")
right.plot(ends, predicted_share * ends, color=ink, label="theory", gid="theory")
right.plot(moves["error"], moves["move"], "o", color=blue, alpha=0.7, label="one sample")
right.set(title="(b) the experiment", xlabel="error when left out, $z_0 - z$")
right.set(ylabel="move when put back, $h^* - z$")
plotting.legend(fig, ncols=3)
report.figure(
    "leave_one_out",
    fig,
    caption=f"""Putting a sample back moves its score part of the way to its label. (a) The rest of the
    objective would keep the score at $z$, the sample's own loss would have it at $z_0$, and it settles
    where their sum is least. (b) For each dot we trained a quadratic network with and without one
    sample. The line uses the response $\\Sigma$ that we compute below. $d = {left_out_d}$,
    $\\alpha = {network.alpha}$, $\\lambda = {network.weight_decay}$.""",
    alt="""Two parabolas and their sum, whose minimum lies between theirs. Beside them, a scatter of
    points along a straight line that is shallower than the diagonal.""",
)
report.check(
    f"In a quadratic network at $d = {left_out_d}$, the response predicts how far a sample moves its score.",
    abs(measured_share / predicted_share - 1),
    what="gap between the fitted and the predicted slope",
    at_most=0.1,
    worst=0.2,
    expect="in part",
    fmt=".1%",
)
report.glue(measured_share=measured_share, predicted_share=predicted_share)

# %% [markdown]
# In this small network the samples move their scores {glue}`measured_share:.0%` of the way to their labels. The theory
# that we are about to finish, which is for large $d$, says {glue}`predicted_share:.0%`.
#
# ### All the samples blur the target
#
# A score is a linear measurement of the matrix, $h = \operatorname{Tr}(XS)$ for a random matrix $X$
# ({ref}`model-sensing`). So a sample that pulls on its score with the force $g$ pulls on $S$ with the force $gX$. We add
# these up over the samples, and multiply by $2/d$ to get something of order one.
#
# The theory's main assumption is that we may treat each $X$ as a Gaussian matrix. By {eq}`erm_asymptotics-spring`, $g$
# is proportional to $z_0 - z$, which apart from label noise is $\operatorname{Tr} X(S_0 - S)$. A sample therefore pulls
# along its $X$ if that happens to point from $S$ towards $S_0$, and against it if not. On average, then, every sample
# pulls along $S_0 - S$. What is left over is a sum of many independent random matrices, which is Gaussian. Altogether,
#
# $$
# \text{force} = \hat m\, S_0 - \hat\Sigma\, S + \sqrt{\hat q}\, Z ,
# $$ (erm_asymptotics-force)
#
# where $Z$ is a symmetric Gaussian matrix, scaled so that its eigenvalues fill $[-2, 2]$. The three *hats* are the
# *signal* $\hat m$, which draws $S$ towards the target; the *stiffness* $\hat\Sigma$, which resists a change in $S$; and
# the *noise* $\hat q$. (These hats are only the customary names: $\hat m$ is not an estimate of $m$.) For our springs they are
#
# $$
# \hat m = \hat\Sigma = \frac{8\alpha}{1 + 4\Sigma}, \qquad \hat q = 2\alpha\, \mathbb E\, g^2 .
# $$
#
# ### Weight decay cuts it
#
# Since $S = WW^\top/\sqrt{pd}$, weight decay is $\lambda \|W\|_F^2 = d \tilde\lambda \operatorname{Tr} S$, where
# $\tilde\lambda = \lambda\sqrt\kappa$. The trace is the sum of the eigenvalues, so weight decay pushes every eigenvalue
# down with the same force, which in our units is $2\tilde\lambda$. But it cannot push one below zero, because $WW^\top$
# has no negative eigenvalues. Setting this push equal to {eq}`erm_asymptotics-force` and solving for $S$ gives
#
# $$
# \begin{gathered}
# \hat S = \eta \operatorname{ReLU}(S_0 + \delta Z - \varepsilon \mathbb 1), \\[4pt]
# \delta = \frac{\sqrt{\hat q}}{\hat m}, \;\;
# \varepsilon = \frac{2\tilde\lambda}{\hat m}, \;\;
# \eta = \frac{\hat m}{\hat\Sigma}.
# \end{gathered}
# $$ (erm_asymptotics-map)
#
# The ReLU keeps a matrix's eigenvectors and sets its negative eigenvalues to zero. This is the central formula of the
# book: *training returns the target, blurred by $\delta$, cut at $\varepsilon$ and scaled by $\eta$.* The quadratic
# network has $\hat m = \hat\Sigma$, and so its scale is 1.
#
# ### Closing the loop
#
# One question remains: how far does the matrix move when a sample pushes it? Directions below the cut are pinned at
# zero, and ignore a small push. Directions above it are free to follow. Let $K$ be the share of the matrix that is
# free, like the share of nonzero coefficients in the LASSO, which is regression with a penalty on absolute values.
# The response is that share divided by the stiffness,
# $\Sigma = K/\hat\Sigma$.
#
# Now put this $\Sigma$, and the spring's force $g$, into the hats. Only two equations are left, for the cut and the blur:
#
# $$
# \begin{aligned}
# K + \frac{\tilde\lambda}{2\varepsilon} &= 2\alpha, \\
# \delta^2 &= \frac{\text{mse} + \Delta/2}{2\alpha} .
# \end{aligned}
# $$ (erm_asymptotics-network)
#
# Here $K$ and $\text{mse} = \|\hat S - S_0\|_F^2/d$ are known once $\delta$ and $\varepsilon$ are, since
# {eq}`erm_asymptotics-map` then gives the matrix. Both equations can be read aloud. A symmetric matrix has about $d^2/2$
# different entries, so $2\alpha$ is the number of samples for each entry. The first equation says that the student cannot set
# more entries free than it has samples, and that weight decay makes it use fewer. The second is the familiar variance of
# an average: the squared error of one measurement, divided by the number of measurements. What is unusual is that the
# student's own error counts as noise, beside that of the labels.

# %% tags=["hide-input"]
# From simonmartin15/QuadraticNets at 27c4386, in our units: α, weight decay and mse.
MARTIN = [
    (0.29926997, 0.32783383, 0.231461),
    (0.60452938, 0.66222876, 0.0882432),
    (0.10012879, 0.021937119, 0.86948),
    (0.59432238, 0.13020951, 0.0661435),
    (0.30106385, 0.0065959784, 0.412813),
]
# From SPOC-group/WidthQuadraticNetworks at b5c649e: the mse for this power law.
GIRARDIN = 0.0144176
power_law = network.replace(target=hd.PowerLaw(1.25, d=400), alpha=1, weight_decay=0.1, noise=0.1)

martin = pd.DataFrame(MARTIN, columns=["alpha", "weight_decay", "mse"])
cases = [network.replace(alpha=alpha, weight_decay=decay) for alpha, decay, _ in MARTIN]
solved = hd.learning_curve([*cases, power_law], modes=0, store=store)
network_gaps = (solved["mse"] / [*martin["mse"], GIRARDIN] - 1).abs()
rates = sorted({round(decay / alpha, 4) for alpha, decay, _ in MARTIN})


def networks(rate, values):
    """Networks whose weight decay grows with the data, as it does for Martin et al."""
    return [network.replace(alpha=alpha, weight_decay=rate * alpha) for alpha in values]


fig, ax = plotting.panels()
network_line = np.geomspace(min(network_alphas), max(network_alphas), 2 * line_points)
colors = plotting.ramp(rates)
for rate in rates:
    curve = hd.learning_curve(networks(rate, network_line), store=store)
    name = rf"$\lambda = {rate:.2g}\,\alpha$"
    plotting.theory(ax, curve, "alpha", "mse", color=colors[rate], label=name)
trained_networks = Study(networks(rates[-1], network_alphas), **sizes)
plotting.runs(ax, trained_networks.runs, "alpha", "mse", color=colors[rates[-1]], label="training")
ax.plot(martin["alpha"], martin["mse"], "o", label="Martin et al.", **rings)
ax.set_ylim(0, None)
plotting.legend(ax)
report.figure(
    "quadratic_network",
    fig,
    caption=f"""The error of a quadratic network at three strengths of weight decay, each of which grows in
    proportion to the data. Our solution (lines)
    passes through values that another group has published (rings). The points are networks trained
    with the strongest. $\\kappa_0 = 0.3$, $\\Delta = {network.noise}$, $d = {d}$, {seeds} seeds.""",
    alt="""Three curves of the matrix's error against samples, one with a bump, with five rings centred
    on them and training points just above one.""",
)
stiffness = 2 * spring.problem.penalty / spring.epsilon
free_share = spring.sigma * stiffness
report.check(
    "The two equations of the quadratic network hold at the solution that `solve` finds.",
    [
        abs((free_share + stiffness / 4) / (2 * network.alpha) - 1),
        abs((spring.mse + network.noise / 2) / (2 * network.alpha * spring.delta**2) - 1),
    ],
    what="relative difference between an equation's two sides",
    at_most=1e-3,
    fmt=".0e",
)
report.check(
    "With one token and no softmax, the theory gives other groups' values for quadratic networks.",
    network_gaps,
    reduce="max",
    what="largest gap in mse",
    at_most=0.01,
    fmt=".2%",
)
report.agreement(
    f"The theory predicts the test error of a quadratic network at $d = {d}$.",
    trained_networks.gaps(),
    at_most=0.04,
    worst=0.1,
    expect="in part",
)
report.glue(d=d, others_gap=network_gaps.max(skipna=False))
report.glue(network_gap=median_gap(trained_networks.gaps()))

# %% [markdown]
# Other groups have solved this network with their own code. We match five values from {cite:t}`martin_gradient_flow`,
# shown in {numref}`erm_asymptotics-quadratic_network`, and one from {cite:t}`girardin_width`, to within
# {glue}`others_gap:.1%`. Networks that we train at $d$ = {glue}`d` lie a little above their line, typically by
# {glue}`network_gap:.0%` in test error.
#
# (erm_asymptotics-equations)=
# ## The six equations
#
# Attention changes only the first step of this argument: a sample has several scores, and its loss is no longer a
# parabola. We go round the loop again, and this time we solve each equation as we meet it. The name of each quantity
# links to the function that computes it in the library.
#
# **One sample.** Collect a sample's $T(T+1)/2$ different scores in a vector $h$, dividing the diagonal ones by
# $\sqrt2$ as before. The student's scores {py:func}`z <hdattention.theory.equations.z>` for a sample that was left out,
# and the teacher's noisy scores $z_0$, are Gaussian. Coordinate by coordinate,
#
# $$
# \begin{gathered}
# (z_0, z) \sim \mathcal N\!\left(0, \begin{pmatrix} Q & m \\ m & q \end{pmatrix}\right), \\
# Q = Q_0 + \Delta/2 .
# \end{gathered}
# $$
#
# Let $\ell(h)$ be the squared error between the attention made from $h$ and the label made from $z_0$. When the sample
# is put back, its scores and its force {py:func}`g <hdattention.theory.equations.g>` are
#
# $$
# \begin{aligned}
# h^* &= \operatorname*{argmin}_h \; \frac{\|h - z\|^2}{2\Sigma} + \ell(h), \\
# g &= \frac{h^* - z}{\Sigma} = -\nabla\ell(h^*).
# \end{aligned}
# $$ (erm_asymptotics-proximal)
#
# This is called a *proximal problem*. It no longer has a closed form, so we
# {py:func}`descend <hdattention.theory.channel.proximal.descend>` to its minimum, starting from the label. With $T = 2$
# that is easy to write down, because the softmax of two scores is the sigmoid of their difference.

# %% tags=["run-in-page"]
import numpy as np

import hdattention as hd

problem = hd.Problem(hd.MarchenkoPastur(kappa0), 0.5, weight_decay=0.01, noise=noise)
rng = np.random.default_rng(0)
S0 = problem.target.sample(500, rng)
Q = np.sum(S0**2) / len(S0) + noise / 2

# Gaussian numbers, adjusted to be exactly uncorrelated so that fewer will do.
white = np.linalg.qr(rng.standard_normal((2**14, 6)))[0] * 2**7
zeta0, zeta = np.hsplit(white, 2)
to_differences = np.array([[2**0.5, -1, 0], [0, -1, 2**0.5]])  # H₁₁ − H₁₂, H₂₂ − H₁₂


def attention(h):
    """The weight that each of the two tokens gives to itself."""
    return (1 + np.tanh(h @ to_differences.T / 2)) / 2


def mean_loss(h, z0):
    return 2 * np.sum((attention(h) - attention(z0)) ** 2) / len(h)


def one_sample(m, q, Sigma):
    z0 = np.sqrt(Q) * zeta0
    z = m / Q * z0 + np.sqrt(q - m**2 / Q) * zeta
    h, A0 = z0, attention(z0)
    for _ in range(30):  # gradient descent on ‖h − z‖²/(2Σ) + ℓ(h)
        A = attention(h)
        loss_gradient = 4 * (A - A0) * A * (1 - A) @ to_differences
        h = h - ((h - z) / Sigma + loss_gradient) / (1 / Sigma + 1)
    return z0, z, h


# %% [markdown]
# **All the samples.** The total force still has the form {eq}`erm_asymptotics-force`. The signal
# {py:func}`m̂ <hdattention.theory.equations.m_hat>` measures how a sample's force follows the teacher's scores, the
# stiffness {py:func}`Σ̂ <hdattention.theory.equations.sigma_hat>` how it opposes the student's, and the noise
# {py:func}`q̂ <hdattention.theory.equations.q_hat>` how large it is. These are the first three equations:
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
# You can check that the spring {eq}`erm_asymptotics-spring` gives back the hats of the quadratic network. The second
# form of $\hat m$ and $\hat\Sigma$ uses a property of Gaussian inputs, known as Stein's lemma: the mean slope of a
# function equals the slope of the best straight line through it. We compute with that form, since it needs no
# derivatives.


# %% tags=["run-in-page"]
def all_samples(m, q, Sigma):
    z0, z, h = one_sample(m, q, Sigma)
    g = (h - z) / Sigma
    weight = 2 * problem.alpha / len(g)  # turns a sum over samples into 2α E
    m_hat = weight * np.sum(g * (q * z0 - m * z)) / (Q * q - m**2)
    Sigma_hat = -weight * np.sum(g * (Q * z - m * z0)) / (Q * q - m**2)
    q_hat = weight * np.sum(g**2)
    return m_hat, Sigma_hat, q_hat


# %% [markdown]
# **The matrix.** Nothing changes here. The hats give the blur {py:func}`δ <hdattention.theory.equations.delta>`, the cut
# {py:func}`ε <hdattention.theory.equations.epsilon>` and the scale {py:func}`η <hdattention.theory.equations.eta>` by
# {eq}`erm_asymptotics-map`, although the scale need no longer be 1. To get back to $m$, $q$ and $\Sigma$, we need three
# averages over the eigenvalues $y$ of the blurred target $S_0 + \delta Z$. Writing $(\cdot)_+$ for the positive part,
#
# $$
# \begin{aligned}
# I &= \mathbb E\, (y - \varepsilon)_+, \\
# J &= \mathbb E\, (y - \varepsilon)_+^2, \\
# K &= \partial J/\partial(\delta^2).
# \end{aligned}
# $$
#
# The first two are the mean and the mean square of what survives the cut. The third is the free share that we have
# already met, and this is how to measure it: add a little more blur, and see how much of it gets through. The squared norm
# {py:func}`q <hdattention.theory.equations.q>`, the overlap {py:func}`m <hdattention.theory.equations.m>` (Exercise 1)
# and the response {py:func}`Σ <hdattention.theory.equations.sigma>` are then given by the other three equations:
#
# $$
# \begin{aligned}
# q &= \eta^2 J, \\
# m &= \eta\,(J - \delta^2 K + \varepsilon I), \\
# \Sigma &= K/\hat\Sigma .
# \end{aligned}
# $$ (erm_asymptotics-prior)
#
# {doc}`spectrum_generalization` finds the distribution of $y$ exactly, and the library takes its
# {py:func}`moments <hdattention.theory.convolution.integrals.moments>` from that. Here one large random matrix will do.

# %% tags=["run-in-page"]
gaussian = rng.standard_normal(S0.shape)
Z = (gaussian + gaussian.T) / np.sqrt(2 * len(S0))


def moments(delta, epsilon):
    y = np.linalg.eigvalsh(S0 + delta * Z)
    kept = np.maximum(y - epsilon, 0)
    return np.mean(kept), np.mean(kept**2)


def the_matrix(m_hat, Sigma_hat, q_hat):
    delta = np.sqrt(q_hat) / m_hat
    epsilon = 2 * problem.penalty / m_hat  # `penalty` is λ√κ
    eta = m_hat / Sigma_hat
    I, J = moments(delta, epsilon)
    _, J_with_more_blur = moments(np.sqrt(delta**2 + 1e-4), epsilon)
    K = (J_with_more_blur - J) / 1e-4
    m = eta * (J - delta**2 * K + epsilon * I)
    return m, eta**2 * J, K / Sigma_hat, eta * I  # m, q, Σ and Tr S/d


# %% [markdown]
# **Round the loop.** Start from any reasonable guess, and alternate between the samples and the matrix until the numbers
# settle. A sample that was left out is a test sample, and one that was put back is a training sample. So the
# {py:func}`test error <hdattention.theory.equations.test_error>` and the
# {py:func}`train loss <hdattention.theory.equations.train_loss>`, which includes the weight decay, are
#
# $$
# \begin{aligned}
# \text{test error} &= \mathbb E\, \ell(z), \\
# \text{train loss} &= \alpha\, \mathbb E\, \ell(h^*) + \tilde\lambda \eta I .
# \end{aligned}
# $$

# %% tags=["run-in-page"]
m, q, Sigma = 0.5, 1, 1
for _ in range(25):
    m, q, Sigma, trace = the_matrix(*all_samples(m, q, Sigma))

z0, z, h = one_sample(m, q, Sigma)
test_error = mean_loss(z, z0)
train_loss = problem.alpha * mean_loss(h, z0) + problem.penalty * trace
print(f"test_error = {test_error:.4f}")
print(f"train_loss = {train_loss:.4f}")

# %% tags=["hide-input"]
ours = {"m": m, "q": q, "sigma": Sigma, "test_error": test_error, "train_loss": train_loss}
solution = hd.solve(problem, store=store)
run = hd.simulate(problem, d, store=store)
answers = pd.DataFrame({"the code above": ours, "`solve`": solution.row(), "one run": run.row()})
answers = answers.loc[list(ours)].astype(float)
answers.index = pd.Index(
    ["overlap", "squared norm", "response", "test error", "train loss"], name="quantity"
)
report.table(
    answers,
    f"""The equations, solved above and by the library, beside one head trained at $d = {d}$, whose
    response we do not measure. $\\alpha = {problem.alpha}$, $\\lambda = {problem.weight_decay}$.""",
    formats=".4f",
)
report.check(
    "The equations as printed give what `solve` gives.",
    (answers["the code above"] / answers["`solve`"] - 1).abs(),
    reduce="max",
    what="largest gap in the table",
    at_most=0.03,
    fmt=".1%",
    scope="paper",
)
report.glue(predicted=test_error, measured=run.test_error)

# %% [markdown]
# These few lines never saw a token. They predict a test error of {glue}`predicted:.3f`, and a head that we really
# trained has {glue}`measured:.3f`. So close a match is partly luck, since each rests on one random draw.
# From here on we use the library's `solve`, which has exact integrals in place of the
# random matrix, and a root finder in place of the loop, since the loop need not settle at small $\alpha$ or $\lambda$.
#
# None of this is a proof. We treated the measurements as Gaussian, and we assumed that the objective has a single
# minimum although it is not convex. So the rest of the chapter compares the equations with training.
#
# (erm_asymptotics-peak)=
# ## Learning curves and the interpolation peak
#
# Let us vary the amount of data and the weight decay, and train a few heads at each point.

# %% tags=["hide-input"]
interpolation = hd.thresholds(problem).interpolation
line = line_through([*alphas, interpolation])
theory = hd.learning_curve(problem, weight_decay=[*weight_decays, 0], alpha=line, store=store)


def train_curve(decay):
    if decay >= WEAK:
        return hd.sweep(problem, d, main_seeds, weight_decay=decay, alpha=alphas, store=store)
    # With weak decay the last digits are slow to settle, and change little.
    return hd.sweep(problem, d, seeds, weight_decay=decay, alpha=alphas, tol=0.03, store=store)


runs = pd.concat(train_curve(decay) for decay in weight_decays)
fig, (left, right) = plotting.panels(2, height=4.6)
for ax, quantity in [(left, "test_error"), (right, "train_loss")]:
    ax.set_xlabel(r"samples, $\alpha = n/d^2$")
    plotting.theory(ax, theory[theory[quantity] != 0], "alpha", quantity, by="weight_decay")
    plotting.runs(ax, runs, "alpha", quantity, by="weight_decay")
plotting.threshold(left, interpolation, "_last exact fit")
plotting.threshold(right, interpolation, "last exact fit")
left.set_title("(a) on new data")
right.set(title="(b) on the training data", yscale="log")
right.set_ylim(runs["train_loss"].agg(["min", "max"]) * [0.4, 200])
plotting.legend(fig, title=r"weight decay $\lambda$ (lines: theory, points: training)")
report.figure(
    "learning_curves",
    fig,
    caption=f"""The theory (lines) and training (points), with nothing fitted. As the weight decay falls,
    the test error (a) grows a peak. It stands at or past the interpolation threshold (dotted),
    beyond which the labels cannot all be fitted and the train loss (b) lifts off.
    $\\kappa_0 = {kappa0}$, $\\Delta = {noise}$, $d = {d}$; {main_seeds} seeds, or {seeds} for
    $\\lambda < 10^{{-3}}$.""",
    alt="""Test error and train loss against samples for five weight decays. Points follow the lines.
    The test error falls smoothly at large weight decay and has a tall peak at small weight decay.""",
)

errors = compare(runs, theory, ["weight_decay", "alpha"], "test_error")
losses = compare(runs, theory, ["weight_decay", "alpha"], "train_loss")
weak = errors["weight_decay"] < WEAK
peak = weak & errors["alpha"].between(interpolation, 2 * interpolation)
report.agreement(
    f"For $\\lambda \\ge 10^{{-3}}$ the theory predicts the test error and the train loss at $d = {d}$.",
    errors[~weak],
    losses[~weak],
    by="weight_decay",
    **close,
)
report.check(
    "For $\\lambda \\ge 10^{-3}$ no point of the learning curves strays from the theory.",
    errors[~weak].eval("abs(gap) - 2 * sem / theory").clip(lower=0),
    reduce="max",
    what="largest gap in test error beyond two standard errors",
    at_most=0.05,
    fmt=".1%",
    scope="paper",
)
for words, gaps in [("test error", errors), ("train loss", losses)]:
    report.agreement(
        f"For $\\lambda < 10^{{-3}}$, off the peak, the theory predicts the {words} at $d = {d}$.",
        gaps[weak & ~peak],
        by="weight_decay",
        expect="in part",
        **close,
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
report.check(
    f"On the interpolation peak the train loss at $d = {d}$ stays above the prediction.",
    losses[peak].groupby("weight_decay")["gap"],
    reduce="median",
    what="median excess over the theory",
    at_least=0.03,
    fmt=".1%",
    scope="paper",
)
report.verdict(
    f"""Trained heads typically land within {median_gap(errors):.1%} of the predicted test error. With
    next to no weight decay the gap is a little wider, and on the peak their loss on the training
    data stays above the prediction."""
)
report.glue(
    interpolation=interpolation,
    strong_gap=median_gap(errors[~weak]),
    weak_gap=median_gap(errors[weak & ~peak]),
    peak_gap=errors[peak]["gap"].abs().max(skipna=False),
    peak_loss=losses[peak]["gap"].max(skipna=False),
)

# %% [markdown]
# The points of {numref}`erm_asymptotics-learning_curves` follow their lines. The median gap in test error is
# {glue}`strong_gap:.1%` for $\lambda \ge 10^{-3}$, and {glue}`weak_gap:.1%` for weaker decay, away from the peak.
#
# That peak is the surprise: with little weight decay, *more data can make the head worse*. While $\alpha$ is small, the
# student can fit every label exactly, noise included, and among the many exact fits it picks one with small weights. Each
# new sample leaves it less choice. At the *interpolation threshold*, here $\alpha$ = {glue}`interpolation:.3f`, only one
# exact fit is left, and the student must take it however much noise it holds. Beyond the threshold the student cannot fit
# everything, so the noise begins to average out and the error falls again. This shape is known as *double descent*.
# Weight decay lowers the peak, and moves it somewhat past the threshold.
#
# We can find the threshold with the equations of the quadratic network. An exact fit reproduces the teacher's noisy
# scores whatever the loss is, so the softmax drops out. All that matters is how many scores the labels reveal. A softmax
# hides one of each sample's scores, so their number, over $d^2$, is $\bar\alpha = \alpha\,(T^2+T-2)/2$. Putting
# $\bar\alpha$ for $\alpha$ and $\lambda \to 0$ in {eq}`erm_asymptotics-network` gives
#
# $$
# K = 2\bar\alpha, \qquad \delta^2 K = \text{mse} + \Delta/2 .
# $$ (erm_asymptotics-ridgeless)
#
# So an {py:func}`exact fit <hdattention.theory.exact.ridgeless.least_norm_fit>` sets one entry of the matrix free for
# each score that it must match. As the samples grow in number it lowers the cut to free more, and the threshold is where
# the cut reaches zero and there is nothing left to free.
#
# How well does the theory do on the peak, by which we mean $\lambda < 10^{-3}$ and $\alpha$ between the threshold and
# twice that? *It predicts the test error there:* no point is more than {glue}`peak_gap:.1%` from its line. *It does not
# predict the train loss.* That loss is tiny, and training ends up to {glue}`peak_loss:.0%` above the prediction, a gap
# that the logarithmic axis makes easy to overlook.
#
# The likely reason is that our picture of a single minimum fails. A softmax saturates, so a badly wrong score costs
# hardly more than a rather wrong one. When scores give way easily, {eq}`erm_asymptotics-proximal` can therefore have two
# minima, one that fits the label and one that gives up on it. Like the authors, we take the one that a descent from the
# label reaches. But training can settle on many different choices of which samples to give up. Where many samples are
# about to switch, `solve` attaches a caveat and the line is dashed. {doc}`limits_of_the_theory` explores that region.
#
# ## Beside the authors' numbers
#
# For attention, both the lines and the points have so far been ours. The paper's authors have published their own solutions of the equations,
# and their own training runs, in the repository
# [PenombraET/ExtensiveAttention](https://github.com/PenombraET/ExtensiveAttention) (commit `614c5fb`). We quote twenty of
# their points, chosen by a rule that we fixed before comparing. From a thinned copy of their curves we took, for the
# largest and the smallest nonzero weight decay, the solution and the run nearest to each of $\alpha = 0.1, 0.2, \dots, 0.5$.

# %% tags=["hide-input"]
# Boncoraglio, Erba, Troiani, Xu, Krzakala and Zdeborová, in our units.
THEIR_EQUATIONS = [  # weight decay, α, test error
    (1e-2, 0.1067, 0.2900),
    (1e-2, 0.2059, 0.2044),
    (1e-2, 0.3051, 0.1746),
    (1e-2, 0.4043, 0.1502),
    (1e-2, 0.4894, 0.1384),
    (1e-5, 0.1067, 0.3204),
    (1e-5, 0.2059, 0.4514),
    (1e-5, 0.3051, 0.2988),
    (1e-5, 0.4043, 0.1969),
    (1e-5, 0.4894, 0.1604),
]
THEIR_TRAINING = [
    (1e-2, 0.0993, 0.3080),
    (1e-2, 0.1936, 0.2175),
    (1e-2, 0.3114, 0.1748),
    (1e-2, 0.4057, 0.1519),
    (1e-2, 0.5000, 0.1425),
    (1e-5, 0.0993, 0.3312),
    (1e-5, 0.1936, 0.4380),
    (1e-5, 0.3114, 0.2858),
    (1e-5, 0.4057, 0.1959),
    (1e-5, 0.5000, 0.1594),
]
their_problem = hd.Problem(hd.MarchenkoPastur(0.5), 0.5, weight_decay=0.01, noise=0.5)


def beside_ours(points):
    """The published points, each with its gap from our solution of the same problem."""
    table = pd.DataFrame(points, columns=["weight_decay", "alpha", "test_error"])
    same = [their_problem.replace(weight_decay=decay, alpha=alpha) for decay, alpha, _ in points]
    our_errors = hd.learning_curve(same, store=store)["test_error"]
    return table.assign(gap=table["test_error"] / our_errors - 1)


their_equations, their_training = beside_ours(THEIR_EQUATIONS), beside_ours(THEIR_TRAINING)
their_line = line_through([*alphas, hd.thresholds(their_problem).interpolation])
fig, axes = plotting.panels(2, height=3.9, sharey=True)
titles = {1e-2: r"(a) weight decay $\lambda = 0.01$", 1e-5: r"(b) $\lambda = 10^{-5}$"}
for ax, (decay, title) in zip(axes, titles.items(), strict=True):
    curve = hd.learning_curve(their_problem, weight_decay=decay, alpha=their_line, store=store)
    plotting.theory(ax, curve, "alpha", "test_error", like="theory", label="our equations")
    solutions = their_equations.query("weight_decay == @decay")
    look = rings | {"color": blue, "label": "the authors' equations"}
    ax.plot(solutions["alpha"], solutions["test_error"], "o", **look)
    heads = their_training.query("weight_decay == @decay")
    ax.plot(heads["alpha"], heads["test_error"], "^", color=orange, label="the authors' training")
    ax.set_title(title)
plotting.legend(fig)
report.figure(
    "published",
    fig,
    caption="""Our solution of the equations beside test errors published by the paper's authors,
    Boncoraglio, Erba, Troiani, Xu, Krzakala and Zdeborová. They trained with Adam at $d = 100$.
    $\\kappa_0 = 0.5$, $\\Delta = 0.5$.""",
    alt="""Two learning curves, one smooth and one with a peak. Five rings and five triangles lie on or
    close to each.""",
)
report.check(
    "Our solution of the equations gives the test errors that the authors publish for theirs.",
    their_equations["gap"].abs(),
    reduce="max",
    what="largest gap over ten points",
    at_most=0.03,
    fmt=".1%",
    scope="paper",
)
report.agreement(
    "Our solution of the equations predicts the test error of the authors' training runs.",
    their_training,
    by="weight_decay",
    **close,
)
report.glue(
    their_equations=their_equations["gap"].abs().max(skipna=False),
    their_training=their_training["gap"].abs().max(skipna=False),
)

# %% [markdown]
# In {numref}`erm_asymptotics-published`, their solutions are all within {glue}`their_equations:.1%` of ours, and their
# trained heads within {glue}`their_training:.1%`, on the peak as well as off it.
#
# (erm_asymptotics-noiseless)=
# ## Without noise: perfect recovery
#
# If the labels have no noise, the only thing that blurs the target in {eq}`erm_asymptotics-ridgeless` is the student's own
# error. Less error means less blur, which means less error again. With enough samples this feedback runs all the way down,
# and the student finds the target exactly.

# %% tags=["hide-input"]
clean = problem.replace(noise=0, weight_decay=noiseless_weight_decay)
recovery = hd.thresholds(clean).perfect_recovery
multiples = [0.2, 0.4, 0.6, 0.8, 0.9, 1.0, 1.1, 1.3]  # of that threshold
around = (recovery * np.array(multiples)).round(3)
noiseless = Study(clean, alpha=around, line=line_through(around), tol=0.03, **sizes)
limit = hd.learning_curve(clean, weight_decay=0, alpha=line_through(around), store=store)
clean_errors = noiseless.gaps()["mean"].set_axis(multiples)

fig, (left, right) = plotting.panels(2)
for ax in (left, right):
    plotting.theory(ax, limit, "alpha", "test_error", like="theory", label=r"$\lambda \to 0$")
    noiseless.draw(ax, label=rf"$\lambda$ = {clean.weight_decay:g}", linewidth=1.3)
plotting.threshold(left, recovery, "perfect recovery")
plotting.threshold(right, recovery, "_perfect recovery")
left.set_title("(a) linear scale")
right.set(title="(b) logarithmic scale", yscale="log")
right.set_ylim(clean_errors.agg(["min", "max"]) * [0.1, 3])
plotting.legend(right, loc="lower left")
report.figure(
    "perfect_recovery",
    fig,
    caption=f"""Without label noise, and as $\\lambda \\to 0$, the predicted error reaches zero at a finite
    amount of data. Training (points) needs a little weight decay, which leaves the small error that (b)
    shows beyond the threshold. The theory predicts that too. $\\kappa_0 = {kappa0}$, $d = {d}$, {seeds} seeds.""",
    alt="""Test error falling to zero at a marked threshold. On a logarithmic scale, training points
    drop steeply around it, along the predicted line.""",
)
collapse = clean_errors[0.8] / clean_errors[1.3]
report.check(
    "Without noise the test error collapses at the predicted recovery threshold.",
    collapse,
    what="error at 0.8 times the threshold over error at 1.3 times",
    at_least=100,
    scope="paper",
)
report.glue(recovery=recovery, collapse=collapse)

# %% [markdown]
# The equations put this threshold of *perfect recovery* at $\alpha$ = {glue}`recovery:.3f`. Between 0.8 and 1.3 times that
# much data, the error of trained heads falls by a factor of {glue}`collapse:.0f` ({numref}`erm_asymptotics-perfect_recovery`).
# Notice that the threshold is below $\alpha = 1/4$, where the labels reveal as many scores as the matrix has entries. The
# student solves for more unknowns than it has equations, and {doc}`factorization_bias` explains how.
#
# ## Other heads, the same equations
#
# Nothing in the argument needed two tokens or a particular sharpness of attention. In
# {numref}`erm_asymptotics-temperature_and_length` we change the inverse temperatures of student and teacher together, and then
# the number of tokens.

# %% tags=["hide-input"]
temperatures = [problem.replace(beta=beta, target_beta=beta) for beta in betas]
heated = Study(temperatures, alpha=alphas, **sizes)

lengths = []
for tokens in token_counts:
    head = problem.replace(tokens=tokens)
    lengths += [head.replace(alpha=2 * alpha / head.constraints) for alpha in alphas]
longer = Study(lengths, **sizes)
for results in (longer.runs, longer.theory):
    results["revealed"] = results.eval("alpha * (tokens**2 + tokens - 2) / 2")

fig, (left, right) = plotting.panels(2, height=4.1)
left.set(title=r"(a) sharpness, $\beta = \beta_0$")
right.set(title="(b) sequence length", xlabel=r"scores revealed $\bar\alpha$")
heated.draw(left, by="beta")
longer.draw(right, "revealed", by="tokens")
for ax in (left, right):
    ax.set_ylim(0, 1.4 * ax.get_ylim()[1])  # room for the legend
    plotting.legend(ax, loc="upper right")
report.figure(
    "temperature_and_length",
    fig,
    caption=f"""The theory (lines) follows training (points) for softer and sharper attention (a) and for longer
    sequences (b), whose error is a sum over more rows of the attention matrix. $\\lambda = {problem.weight_decay}$, $d = {d}$,
    {seeds} seeds.""",
    alt="""Two panels of three learning curves, one for each temperature and one for each sequence
    length, with training points on them.""",
)
report.agreement(
    "The theory predicts the test error at each temperature.", heated.gaps(), by="beta", **close
)
report.agreement(
    "The theory predicts the test error at each sequence length.",
    longer.gaps(),
    by="tokens",
    **close,
)

lbfgs = Study(problem, alpha=small_alphas, **sizes)
adam = Study(problem, alpha=small_alphas, optimizer="adam", **sizes)
narrow = Study(problem, alpha=small_alphas, width=0.75, **sizes)
seq2seq = Study(problem, alpha=small_alphas, task="seq2seq", **sizes)
optimiser_gap = (adam.runs["train_loss"] / lbfgs.runs["train_loss"] - 1).abs().max(skipna=False)
report.check(
    "Adam and L-BFGS reach the same minimum.",
    optimiser_gap,
    what="largest gap in train loss on the same data",
    at_most=1e-3,
    fmt=".0e",
    scope="paper",
)
report.agreement(
    "The width matters only through $\\lambda\\sqrt\\kappa$, in test error and train loss.",
    narrow.gaps("test_error"),
    narrow.gaps("train_loss"),
    **close,
)
report.agreement(
    "A head trained on its output tokens has the learning curve of one trained on its attention.",
    seq2seq.gaps(),
    **close,
)
report.glue(
    optimiser_gap=optimiser_gap,
    narrow_gap=median_gap(narrow.gaps()),
    task_gap=median_gap(seq2seq.gaps()),
)

# %% [markdown]
# What the equations leave out is a prediction too, since it should not matter. We tried three such things at
# $\lambda = 0.01$.
#
# - *The optimiser.* The equations describe the minimum, and not the way there. The paper trains with Adam and this book
#   with L-BFGS, which is faster. On the same data their train losses differ by at most {glue}`optimiser_gap:.2%`.
# - *The width.* It enters only through $\tilde\lambda = \lambda\sqrt\kappa$, as long as $W$ has enough columns for the
#   eigenvalues that survive the cut. A head with $\kappa = 0.75$ is typically within {glue}`narrow_gap:.1%` of the test error that this predicts.
# - *The form of the label.* We could compare the heads' outputs, which are averages of tokens, in place of their attention
#   weights (`task="seq2seq"`). Long random vectors are nearly orthogonal, so the loss is nearly the same, and such heads
#   are typically within {glue}`task_gap:.1%` of the same curve.
#
# ## What to remember
#
# Training returns the target blurred by Gaussian noise, cut at a threshold and rescaled. The blur, the cut and the scale
# follow from asking what the matrix does to one sample that was left out, and what all the samples do to the matrix.
# The resulting six equations predict the test error of trained heads to a few per cent, with nothing fitted. With noisy
# labels and little weight decay the error peaks where the labels can only just be fitted, and there the equations get the test
# error right but the train loss too low. Without noise, and as the weight decay vanishes, a finite amount of data gives the
# target exactly.
#
# ## Exercises
#
# **1.** Derive $m = \eta\,(J - \delta^2 K + \varepsilon I)$.
#
# :::{admonition} Solution
# :class: dropdown
# The matrix $\hat S/\eta$ is the positive part of $S_0 + \delta Z - \varepsilon \mathbb 1$. A matrix times its own positive
# part is the square of that part. Taking the trace of this product, over $d$, gives
#
# $$
# \frac m\eta + \delta\, \frac{\operatorname{Tr} \hat S Z}{\eta d} - \varepsilon I = J .
# $$
#
# For the middle term, differentiate $J = \operatorname{Tr} (\hat S/\eta)^2/d$ with respect to $\delta$. The left side
# becomes $2\delta K$, and the right side $2\operatorname{Tr} \hat S Z/(\eta d)$. So the middle term is $\delta^2 K$.
# :::
#
# **2.** Is the scale $\eta$ above or below 1 when data are plentiful and the labels are noisy? Guess, and then solve
# at $\alpha = 1000$.
#
# :::{admonition} Solution
# :class: dropdown
# It is below 1. The best prediction is the mean of the noisy label, and averaging a softmax over noise flattens
# it. The student imitates that by shrinking its scores. So its mse does not tend to zero, even though the blur does.
# :::

# %% tags=["hide-cell"]
plenty = hd.solve(problem.replace(alpha=1000), store=store)
print(f"The scale is {plenty.eta:.3f}, the blur {plenty.delta:.3f} and the mse {plenty.mse:.3f}.")

# %% [markdown]
# **3.** How much weight decay does it take to learn nothing at all, at $\alpha = 0.1$?
#
# :::{admonition} Solution
# :class: dropdown
# By {eq}`erm_asymptotics-map`, $\hat S$ is exactly zero once the cut passes the largest eigenvalue of
# $S_0 + \delta Z$. While $\hat S = 0$ the hats do not depend on $\lambda$, so the cut is proportional to it, and a finite
# weight decay is enough. The cell below finds it by bisection.
# :::


# %% tags=["hide-cell"]
def learns(decay):
    student = hd.solve(problem.replace(alpha=0.1, weight_decay=decay), store=store)
    return 1 if student.rank > 0 else -1


edge = bisect(learns, 0.01, 10, xtol=1e-3)
print(f"Nothing is learned above a weight decay of {edge:.2f}.")

# %% [markdown]
# (erm_asymptotics-try)=
# ## Try it
#
# Does the peak come from the noise? Set `noise=0` and run the cell again. Then put the noise back, and look for the
# least weight decay at which more data never hurts.

# %% tags=["run-in-page"]
import hdattention as hd
from hdattention import live

yours = hd.Problem(hd.MarchenkoPastur(0.5), alpha=1, weight_decay=0.01, noise=0.5)
amounts = [0.05, 0.1, 0.15, 0.2, 0.3, 0.5, 1]
curves = {}
for decay in [0.001, 0.03]:
    points = [yours.replace(alpha=alpha, weight_decay=decay) for alpha in amounts]
    curve = [hd.solve(point).test_error for point in points]
    print(f"Test errors at λ = {decay}:", *(f"{error:.3f}" for error in curve))
    curves[f"λ = {decay}"] = curve
live.curves(amounts, curves, title="learning curves")
