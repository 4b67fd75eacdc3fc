# %% [markdown]
# # Realistic heads
#
# The paper's head is wide, shares its weights between queries and keys, and reads tokens that look alike in every
# direction. A head in a real transformer does none of this. Can we still predict what it learns? We can, once we read
# the central formula in a new way: training on all the samples is like training on *one noisy copy of the target*. That
# reading carries over to many other students.

# %% tags=["parameters"]
kappa0 = 0.5
noise = 0.5
weight_decay = 0.01
d = 100
seeds = 3
alphas = [0.1, 0.2, 0.35, 0.5]
widths = [0.05, 0.1, 0.15, 0.25, 0.4, 1.0]
width_alpha = 0.35
low_kappa0 = 0.1  # a target of low rank
head_width = 0.3  # of the whole head and its target
head_alpha = 0.3
head_d = 80
base = 10000.0  # of its rotary positions
correlation = 0.8  # between its neighbouring tokens
line_points = 12  # on a theory line
store = "results"

# %% tags=["hide-input"]
import warnings

import numpy as np
import pandas as pd

import hdattention as hd
from hdattention import plotting
from hdattention.report import Report, cdf_gap, compare
from hdattention.study import Study

report = Report("realistic_heads", store=store)
warnings.simplefilter("ignore", hd.CaveatWarning)  # the figures dash a line that has a caveat
problem = hd.Problem(hd.MarchenkoPastur(kappa0), max(alphas), weight_decay, noise)
close = {"at_most": 0.04, "worst": 0.1}
elsewhere = {"what": "median gap from the paper's theory", "at_least": 0.03, "scope": "limit"}


def uneven_variances(size):
    """Variances that fall like 1/√i, with a mean of one."""
    values = np.arange(1, size + 1) ** -0.5
    return values / values.mean()


def narrowed(head, width):
    """`head` at another width, with the same penalty λ√κ."""
    return head.replace(width=width, weight_decay=head.penalty / width**0.5)


def check_spectrum(subject, head, size):
    """Check the trained spectrum of `head` against its law, and return both for drawing."""
    runs = hd.sweep(head, size, seeds, store=store)
    law = hd.learned_spectrum(hd.solve(head, store=store))
    report.check(
        f"The theory predicts {subject}.",
        cdf_gap(runs, law),
        what="largest gap between the distribution functions",
        at_most=0.04,
        worst=0.08,
        fmt=".3f",
    )
    return runs, law


# %% [markdown]
# ## One noisy matrix in place of the data
#
# In {ref}`erm_asymptotics-equations`, the samples together pulled on $S$ with the force
# $\hat m S_0 + \sqrt{\hat q}\, Z - \hat\Sigma S$. That is the force of a spring of stiffness $\hat\Sigma$, whose other
# end is held at a noisy copy of the target, $\eta\,(S_0 + \delta Z)$. Weight decay pushes back, with the strength
# $\tilde\lambda = \lambda\sqrt\kappa$. The matrix comes to rest where the cost of stretching the spring, plus the penalty, is least:
#
# $$
# \begin{aligned}
# \min_S \;\; & \frac{\hat\Sigma}{2}\, \big\| S - \eta\,(S_0 + \delta Z) \big\|_F^2 \\
# & + 2\tilde\lambda \operatorname{Tr} S .
# \end{aligned}
# $$ (realistic_heads-bowl)
#
# The minimum is over all the matrices that the student can form. The penalty is linear in $S$, so completing the square
# only lowers the noisy copy by $\eta\varepsilon \mathbb 1$. Hence *training returns the matrix nearest to
# $\eta\,(S_0 + \delta Z - \varepsilon \mathbb 1)$ that the student can form*. A wide, tied student can form any symmetric
# matrix with no negative eigenvalue, and the nearest of those has the negative eigenvalues set to zero. That is the
# ReLU of the central formula.
#
# The spring did not depend on the student. So for another student we need only ask again which matrices it can form,
# and what weight decay charges for them. These extensions are the book's own, and like the paper's equations they are
# not proved, so we test each against training. In the figures, a grey line is the paper's unchanged theory.
#
# (realistic_heads-narrow)=
# ## A narrow head
#
# The simplest change is the width. With $p = \kappa d$ columns, $S$ has at most $\kappa d$ eigenvalues that are not
# zero, and a real head typically has $\kappa$ of about a tenth, or less. The nearest matrix of that rank keeps the
# largest eigenvalues and drops the rest. If weight decay already leaves few enough, nothing changes. Otherwise there is
# a second, higher cut $\varepsilon_\kappa$, placed so that just $\kappa d$ eigenvalues pass it. An eigenvalue $y$ of
# the blurred target $S_0 + \delta Z$ becomes
#
# $$
# \hat s = \begin{cases} \eta\,(y - \varepsilon) & y > \varepsilon_\kappa \\ 0 & y \le \varepsilon_\kappa . \end{cases}
# $$ (realistic_heads-cut)
#
# So the width decides which modes are kept, and weight decay how much they shrink. The smallest mode that is kept has
# the size $\eta\,(\varepsilon_\kappa - \varepsilon)$, and the spectrum should be empty between that and zero. The same
# cut solves narrow quadratic networks {cite:p}`girardin_width,martin_gradient_flow`.
#
# We vary the width for two targets, and hold $\tilde\lambda$ fixed, so that the paper's theory predicts no change at all.

# %% tags=["hide-input"]
wide = {
    "high": problem.replace(alpha=width_alpha),
    "low": problem.replace(alpha=width_alpha, target=hd.MarchenkoPastur(low_kappa0)),
}
line = np.union1d(np.geomspace(min(widths), max(widths), line_points).round(3), widths)

fig, (left, right) = plotting.panels(2)
by_width = {}
for rank, like in [("high", "tied"), ("low", "narrow")]:
    head = wide[rank]
    name = rf"target with $\kappa_0$ = {head.target.kappa0}"
    predicted = hd.learning_curve([narrowed(head, width) for width in line], store=store)
    trained = hd.sweep([narrowed(head, width) for width in widths], d, seeds, store=store)
    level = predicted.assign(test_error=hd.solve(head, store=store).test_error, caveats="")
    plotting.theory(left, level, "width", "test_error", like="paper", label=f"_paper's, {name}")
    plotting.theory(left, predicted, "width", "test_error", like=like, label=name)
    plotting.runs(left, trained, "width", "test_error", like=like, label=name)
    by_width[rank] = compare(trained, predicted, "width")
    report.agreement(
        f"Narrowing a head moves its test error off the paper's, for a target of {rank} rank.",
        compare(trained, level, "width"),
        **elsewhere,
    )
left.set(title="(a) test error", xscale="log", ylim=(0, None))

example = narrowed(wide["high"], 0.25)
runs, law = check_spectrum("a narrow head's spectrum, with its empty stretch", example, d)
plotting.spectrum(right, runs, law, 20)
right.set_title(rf"(b) spectrum at $\kappa$ = {example.width}")
plotting.legend(fig)
report.figure(
    "width",
    fig,
    caption=f"""(a) Narrowing a head hurts if its target has a high rank. If the target has a low rank it helps, down to
    about the target's own width $\\kappa_0$. The paper's theory (grey) knows only wide heads. (b) A narrow head's
    eigenvalues are either zero or well above it; $\\kappa_0 = {kappa0}$. $\\alpha = {width_alpha}$,
    $\\tilde\\lambda = {weight_decay}$, $d = {d}$, {seeds} seeds.""",
    alt="""Test error against width for two targets: it falls and flattens for the first, and has a valley for the
    second. A histogram with an empty stretch above zero.""",
)
for rank, expect in [("high", "holds"), ("low", "in part")]:
    claim = f"The theory predicts a narrow head's test error, for a target of {rank} rank."
    report.agreement(claim, by_width[rank], expect=expect, **close)
low = by_width["low"].set_index("width")
report.glue(
    high_gap=by_width["high"]["gap"].abs().median(skipna=False),
    low_gap=low["gap"].abs().median(skipna=False),
    wide_gap=low["gap"].iloc[-1],
    best_width=low["mean"].idxmin(),
    gain=1 - low["mean"].min() / low["mean"].iloc[-1],
)

# %% [markdown]
# The second cut drops the smallest eigenvalues, whatever they are. If they belong to the target, the head loses signal.
# But if the target has a low rank they are noise, and the width removes them *without shrinking the signal*, which
# weight decay cannot do. Here a head of width {glue}`best_width` has {glue}`gain:.0%` less error than a wide one.
#
# The theory follows training to {glue}`high_gap:.1%` in the median for the first target, and to {glue}`low_gap:.1%` for
# the second. The larger gap is not due to the width, for the widest head has one of {glue}`wide_gap:.1%` too. The
# likely reason is that at this $d$ the target has few modes, so its scores are less Gaussian.
#
# (realistic_heads-inputs)=
# ## Uneven tokens
#
# Real tokens vary much more in some directions than in others. We call those directions *loud*, and the others *quiet*.
# Write a token as $x = C^{1/2} u$, where $C$ is the tokens' covariance and $u$ has the same variance in every direction.
# A score is then
#
# $$
# \begin{gathered}
# x_a^\top S\, x_b = u_a^\top \tilde S\, u_b, \\
# \tilde S = C^{1/2} S\, C^{1/2} .
# \end{gathered}
# $$
#
# (To centre a token's score with itself, we now subtract $\operatorname{Tr} \tilde S$.)
# So as far as the data can tell, this is the old problem for the matrix $\tilde S$, and the spring in
# {eq}`realistic_heads-bowl` pulls on $\tilde S$. From here on, overlaps and spectra refer to it. Weight decay, however,
# knows nothing of the tokens. It still charges for $\operatorname{Tr} S$, which is $\operatorname{Tr} C^{-1} \tilde S$.
# Completing the square now puts $C^{-1}$ where the identity was:
#
# $$
# \tilde S = \eta \operatorname{ReLU}\Big(\tilde S_0 + \delta Z - \frac{2\tilde\lambda}{\hat m}\, C^{-1}\Big).
# $$ (realistic_heads-quiet)
#
# The cut has become a matrix, and it is deepest in the quiet directions. That makes sense: to get a given score from a
# quiet direction takes large weights, and large weights are expensive.
#
# To see this effect alone, we stretch the tokens and shrink the target to match, so that the labels still depend equally
# on every direction. Then we train, and also draw matrices from {eq}`realistic_heads-quiet`. (The `epsilon` of a
# solution is the mean of the cut over directions.)

# %%
rng = np.random.default_rng(0)
C = np.geomspace(0.03, 3, d)  # a diagonal covariance
stretch = np.sqrt(np.outer(C, C))  # S̃ = stretch * S
S0_tilde = problem.target.sample(d, rng)
stretched = problem.replace(target=hd.Matrix(S0_tilde / stretch), inputs=hd.Tokens(covariance=C))


def draw_from_formula(solution, rng):
    Z = rng.standard_normal((d, d))
    Z = (Z + Z.T) / np.sqrt(2 * d)
    cut = solution.epsilon * np.diag(1 / C) / np.mean(1 / C)
    y, vectors = np.linalg.eigh(S0_tilde + solution.delta * Z - cut)
    return solution.eta * (vectors * np.maximum(y, 0)) @ vectors.T


# %% [markdown]
# Tokens also differ in how much their *length* varies, which we measured in {ref}`limits_of_the_theory-tokens` by the
# spread of length, $\omega = \operatorname{Var}\|u\|^2/d - 2$. A normalisation layer gives every token the same length,
# and so $\omega = -2$. This too moves the cut, in three steps.
#
# 1. Length enters only a token's score with itself, and only through the mean eigenvalue of $\tilde S$, which is $\tau$
#    for the student and $\tau_0$ for the target. It multiplies that part's variance by $1 + \omega/2$.
# 2. Data pull on a part of the matrix in proportion to the variance that it gives the scores. With Gaussian tokens, these
#    scores pull on $\tau$ with the force $\hat m_\text{self}\, \tau_0 - \hat\Sigma_\text{self}\, \tau$, where the
#    subscript marks their part of each average. Now they pull $1 + \omega/2$ times as hard.
# 3. The extra force, $\omega/2$ times the old one, acts on all eigenvalues alike, just as weight decay does. So it
#    raises or lowers the cut in {eq}`realistic_heads-quiet` by a multiple of the identity.
#
# A student that has fitted noise has too large a $\tau$, and the old force pushes that down. Tokens of one length
# cancel this force, so they lower the cut and let more noise through. Tokens of uneven length do the opposite.


# %% tags=["hide-input"]
def share_learned(S_tilde):
    """How much of the target a matrix has learned along the axes, in ten groups by variance."""
    learned, whole = np.diag(S_tilde @ S0_tilde), np.diag(S0_tilde @ S0_tilde)
    along_axes = pd.DataFrame({"variance": C, "learned": learned, "whole": whole})
    tenths = along_axes.groupby(np.arange(d) * 10 // d).mean()
    return tenths.assign(share=tenths["learned"] / tenths["whole"])


def rows_of_uneven_length(omega, rng):
    """Tokens in random directions, whose squared lengths have a Gamma law with this spread."""
    directions = rng.standard_normal((2 * d * d, d))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    squared_lengths = rng.gamma(d / (omega + 2), omega + 2, (len(directions), 1))
    return directions * np.sqrt(squared_lengths)


OMEGA = 6
rng = np.random.default_rng(1)
solution = hd.solve(stretched, store=store)
formula = share_learned(np.mean([draw_from_formula(solution, rng) for _ in range(16)], axis=0))
matrices = hd.sweep(stretched, d, seeds, keep="query_key", store=store)["query_key"]
shares = pd.concat(share_learned(stretch * S) for S in matrices)

laws = {
    "one length": problem.replace(inputs="sphere"),
    "uneven lengths": problem.replace(
        inputs=hd.Tokens.from_array(rows_of_uneven_length(OMEGA, rng))
    ),
    "uneven variances": problem.replace(inputs=hd.Tokens(covariance=uneven_variances(d))),
}
curves = Study(laws, d, seeds, alpha=alphas, store=store)
gaussian = hd.learning_curve(problem, alpha=alphas, store=store)

fig, (left, right) = plotting.panels(2)
left.set(title="(a) quiet and loud directions", xscale="log", ylim=(0, 1))
left.set(xlabel="variance of the direction", ylabel="share learned")
look = {"color": plotting.color("untied"), "label": "stretched tokens"}
plotting.theory(left, formula, "variance", "share", **look)
plotting.runs(left, shares, "variance", "share", marker="D", **look)
plotting.theory(right, gaussian, "alpha", "test_error", like="paper")
curves.draw(right, by="case")
right.set_title("(b) learning curves")
plotting.legend(fig)
report.figure(
    "tokens",
    fig,
    caption=f"""Theory (lines) and training (points). (a) Less of the target is learned along quiet directions. The share
    along axis $i$ is $(\\tilde S \\tilde S_0)_{{ii}}/(\\tilde S_0^2)_{{ii}}$; $\\alpha = {problem.alpha}$. (b) Tokens of one
    length ($\\omega = -2$), of uneven lengths ($\\omega = {OMEGA}$), and with variances $\\propto 1/\\sqrt i$.
    $\\lambda = {weight_decay}$, $d = {d}$, {seeds} seeds.""",
    alt="""The share of the target that is learned rises with the variance of a direction. Three learning curves, one
    above and two below a grey one, with training points on each.""",
)
by_axis = compare(shares, formula, "variance", "share")
report.check(
    "The theory predicts how much of the target is learned along quiet and loud directions.",
    by_axis.eval("abs(mean - theory)"),
    what="difference in the share learned",
    at_most=0.05,
    worst=0.1,
    fmt=".3f",
)
report.agreement(
    "The theory predicts the test error for tokens of one length, of uneven lengths, and with a covariance.",
    curves.gaps(),
    **close,
)
check_spectrum("the spectrum on tokens with a covariance", laws["uneven variances"], d)
report.glue(
    quiet=by_axis["mean"].iloc[0],
    loud=by_axis["mean"].iloc[-1],
    tokens_gap=curves.gaps()["gap"].abs().median(skipna=False),
)

# %% [markdown]
# Although every direction matters equally to the labels in (a), the head learns {glue}`loud:.0%` of the target along
# the loudest tenth of them, and only {glue}`quiet:.0%` along the quietest. So the weights of a real head should be read
# together with the covariance of its inputs, as {doc}`real_transformers` does. In (b) length moves the curve in the
# directions that we expected, and the theory is right to {glue}`tokens_gap:.1%`, in the median over the three kinds of
# token. It now holds for uneven lengths too. They have the same $\omega$ as the heavy tails of
# {ref}`limits_of_the_theory-tokens`, but here every token's length is drawn directly, and does not come from rare huge
# entries.
#
# (realistic_heads-factors)=
# (realistic_heads-sampled)=
# ## Separate queries and keys
#
# An *untied* head has query weights $U$ and key weights $V$, so $S = U V^\top/\sqrt{pd}$ need not be symmetric. Its
# symmetric part and its antisymmetric part are measured by different combinations of the scores, $H_{ab} + H_{ba}$ and
# $H_{ab} - H_{ba}$. So each part gets a spring of its own, with its own stiffness and its own noise. With two unequal
# springs, we know no formula for the matrix at which they come to rest.
#
# But we do not need one. The problem {eq}`realistic_heads-bowl` is a small training problem, in which a noisy matrix
# stands in for all $\alpha d^2$ samples, and we can solve it by training. Let $S_j$ be the matrices in which the scores
# are linear, here the two parts of $S$, and let $S_{0j}$ be the target's. The student's weights minimise
#
# $$
# \begin{aligned}
# & \sum_j \frac{\hat\Sigma_j}{2}\, \big\| S_j - \eta_j\,(S_{0j} + \delta_j Z_j) \big\|_F^2 \\
# & \quad + \text{penalty} .
# \end{aligned}
# $$ (realistic_heads-parts)
#
# (If two of the matrices feed the same score, their springs are coupled, and $\hat\Sigma$ becomes a small matrix.)
# `solve` draws the noise $Z_j$, trains the student on this, and measures its overlap, norm and response. Those go into
# the question about one sample, which gives new springs, and so on until nothing changes. We call this step the
# *sampled prior*: "prior" is the usual name for the half of the equations that describes the student, and here we draw
# its noise at random where before we had an integral. No training sample is ever drawn.
#
# State evolution is known to allow so general a step {cite:p}`berthier_state_evolution,gerbelot_graph_amp`, Gaussian
# stand-ins for data {cite:p}`loureiro_learning_curves`, and some problems that are not convex
# {cite:p}`vilucchio_nonconvex`. For ours, the evidence is training. We give an untied student the paper's target.

# %%
untied = problem.replace(model="untied")

# %% tags=["hide-input"]
separate = Study(untied, d, seeds, alpha=alphas, store=store)
tied = hd.learning_curve(problem, alpha=alphas, store=store)
runs, law = check_spectrum("an untied head's singular values", untied, d)

fig, (left, right) = plotting.panels(2)
plotting.theory(left, tied, "alpha", "test_error", like="paper", label="tied")
separate.draw(left, like="untied")
plotting.spectrum(right, runs, law, 20)
left.set(title="(a) test error", ylim=(0, None))
right.set_title("(b) spectrum of the untied head")
plotting.legend(fig)
report.figure(
    "untied",
    fig,
    caption=f"""(a) On a symmetric target an untied head does worse than a tied one, by as much as the sampled prior says.
    (b) The theory also gives the singular values of $S$, here at $\\alpha = {untied.alpha}$. Its line wiggles because it
    comes from a few random matrices. $\\lambda = {weight_decay}$, $d = {d}$, {seeds} seeds.""",
    alt="""A learning curve with training points on it, well above a grey curve, and a histogram of singular values under
    its predicted law.""",
)
price = compare(separate.runs, tied, "alpha")
report.agreement("Untying a head moves its learning curve off the paper's.", price, **elsewhere)
report.agreement("The theory predicts an untied head's test error.", separate.gaps(), **close)
report.glue(
    untied_gap=separate.gaps()["gap"].abs().median(skipna=False),
    least_price=price["gap"].min(skipna=False),
    most_price=price["gap"].max(skipna=False),
)

# %% [markdown]
# The sampled prior is right to {glue}`untied_gap:.1%` in the median. The untied head's error is
# {glue}`least_price:.0%` to {glue}`most_price:.0%` above the tied one's, because it must learn two things that the tied
# head is told. One is that the antisymmetric part is zero, so whatever it fits there is noise. The other is that no
# eigenvalue is negative. The tied head's ReLU removes the negative half of the noise for free. The untied head's weight
# decay cuts singular values {cite:p}`srebro_matrix_factorization`, and so keeps large noise of either sign.
#
# (realistic_heads-whole)=
# (realistic_heads-rotary)=
# ## The whole head
#
# The sampled prior takes any student whose scores are linear in a few matrices. That covers two more features of a real
# head and its inputs.
#
# *Rotary positions* tell a head how far apart two tokens are. They take the coordinates of a query or a key in pairs,
# and turn each pair by an angle in proportion to the token's position; a number called the *base* sets how much slower
# each pair turns than the last. The score of tokens $a$ and $b$ then uses the matrix $U R_{a-b} V^\top/\sqrt{pd}$, where
# $R_{a-b}$ is the turn for their distance. So each distance adds one more $S_j$ to {eq}`realistic_heads-parts`.
#
# *Correlated positions* say that neighbouring tokens resemble each other. Tokens $a$ and $b$ have the correlation
# $\mathcal K_{ab} = \rho^{|a-b|}$ in every coordinate. They are mixtures of independent tokens, so their scores are the
# same mixtures of independent tokens' scores. Like a new loss, this changes only the question about one sample.
#
# We now build a whole head out of the paper's, one or two parts at a time. The target changes along with
# the student: `hd.Product` is a target whose queries and keys are independent.

# %%
variances = uneven_variances(head_d)
changes = {
    "the paper's head": {},
    "then untied": {"model": "untied", "target": hd.Product(head_width)},
    "then narrow": {"width": head_width, "weight_decay": 4 * weight_decay / head_width**0.5},
    "then mask, cross-entropy": {"causal": True, "loss": "cross_entropy"},
    "then one length, covariance": {"inputs": hd.Tokens("sphere", variances)},
    "then rotary positions": {"rotary": base},
    "then correlated positions": {"inputs": hd.Tokens("sphere", variances, positions=correlation)},
}

head = hd.Problem(hd.MarchenkoPastur(head_width), head_alpha, 4 * weight_decay, noise, tokens=3)
steps = {}
for name, change in changes.items():
    head = head.replace(**change)
    steps[name] = head

# %% tags=["hide-input"]
ladder = Study(steps, head_d, seeds, store=store).gaps().set_index("case").loc[list(steps)]

fig, ax = plotting.panels()
rows = range(len(steps))
tick = {"color": plotting.color("theory"), "markersize": 18, "markeredgewidth": 2}
ax.plot(ladder["theory"], rows, "|", label="theory", **tick)
ax.errorbar(ladder["mean"], rows, xerr=ladder["sem"], fmt="o", label="training")
ax.set_yticks(rows, list(steps))
ax.set(xlabel="test error, in the loss trained", ylabel="step", ylim=(len(steps) - 0.5, -0.5))
ax.grid(axis="y", alpha=0.3)
plotting.legend(fig)
report.figure(
    "all_at_once",
    fig,
    caption=f"""From the paper's head to a whole one. Each row keeps the changes above it, and nothing is fitted.
    $\\alpha = {head_alpha}$, $T = {head.tokens}$, $\\kappa_0 = {head_width}$ and $\\tilde\\lambda = {head.penalty:.3g}$; then
    $\\kappa = {head_width}$, variances $\\propto 1/\\sqrt i$, a base of {base:,.0f} and $\\rho = {correlation}$.
    $d = {head_d}$, {seeds} seeds.""",
    alt="Seven rows, one for each step, each with the predicted test error and the trained one just beside it.",
)
report.agreement(
    "The theory predicts the test error at every step on the way to a whole head.",
    ladder.reset_index(),
    what="gap from theory, at each step",
    **close,
)
moves = ladder["theory"].pct_change().abs().iloc[1:]
report.check(
    "Every step moves the prediction by more than the tolerance, so that each is a test.",
    moves,
    what="change in the predicted test error",
    at_least=close["at_most"],
    fmt=".1%",
)
check_spectrum("a whole head's singular values", head, head_d)
worst_gap = ladder["gap"].abs().max(skipna=False)
report.verdict(
    f"""The theory extends to a head that is narrow, untied, causal and rotary, on normalised and correlated tokens: at
    every step on the way there, training is within {worst_gap:.1%} of it."""
)
report.glue(least_move=moves.min(skipna=False), worst_gap=worst_gap)

# %% [markdown]
# Every step moves the predicted error, by {glue}`least_move:.0%` or more, and training moves with it: it is never more
# than {glue}`worst_gap:.1%` from the prediction. What is still artificial is the data, and
# {ref}`real_transformers-tokens` replaces those by real text.
#
# (realistic_heads-map)=
# ## Where it stops holding
#
# - **A narrow head has an interpolation peak of its own,** at fewer samples than a wide one. There many directions have
#   almost the same claim on its last few columns, each choice among them can be a minimum, and the theory overstates the
#   error. `solve` then attaches a caveat ({doc}`../theories`).
# - **A narrow or rotary student is not convex,** whatever the loss. The sampled prior starts near the target, and
#   training from a random start can end in a worse minimum.
# - **A very uneven covariance** gives $\tilde S_0$ a strong mode, whose scores are not Gaussian (exercise 3).
# - **Our sequences are short.** Over a few tokens only the fastest pairs of a rotary head turn far.
#
# ## What to remember
#
# For the student, all the data amount to one noisy copy of the target, and training returns the nearest matrix that the
# student can form and afford. A narrow head keeps only the largest modes, which helps if the rest are noise. On uneven
# tokens weight decay cuts deepest in the quiet directions. Where the nearest matrix has no formula, we find it by
# training on the noisy copy, and in our test on short synthetic sequences that predicted a whole modern head to a few
# percent.
#
# ## Exercises
#
# **1.** On the target of low rank, a narrow head beat a wide one. Could the wide head catch up with a better weight
# decay?
#
# :::{admonition} Solution
# :class: dropdown
# Mostly, but not quite. A deeper cut removes the noise too, but it also shrinks the modes that it keeps, and the width
# does not. The folded cell trains a head of the best predicted width and a wide one, first with the same $\lambda$, and
# then each with its best.
# :::

# %% tags=["hide-cell"]
low_rank = problem.replace(alpha=width_alpha, target=hd.MarchenkoPastur(low_kappa0))
pair = {"narrow": hd.best_width(low_rank, store=store).problem, "wide": low_rank}
errors = pd.DataFrame(index=pd.Index(pair, name="head"))
for name, student in pair.items():
    tuned = hd.best_weight_decay(student, store=store).problem
    for column, each in [("the same $\\lambda$", student), ("its best $\\lambda$", tuned)]:
        errors.loc[name, column] = hd.sweep(each, d, seeds, store=store)["test_error"].mean()
report.table(errors, f"Trained test errors; $d = {d}$, {seeds} seeds.", formats=".3f")
same_decay = errors["the same $\\lambda$"]
report.check(
    "For a target of low rank, a head of the predicted best width beats a wide one with the same $\\lambda$.",
    same_decay["narrow"] / same_decay["wide"],
    what="ratio of their trained test errors",
    at_most=0.9,
    worst=1,
    fmt=".2f",
)

# %% [markdown]
# **2.** Why must a rotary target be given by its queries and keys, and not just by $S_0$?
#
# :::{admonition} Solution
# :class: dropdown
# Without positions, we can multiply $U$ by any invertible $p \times p$ matrix and undo that in $V$, and $UV^\top$ stays
# as it was. With the turn $R_{a-b}$ standing between them, this works only for matrices that commute with the turn. So
# heads with the same $S_0$ can now give different labels, and there is more to learn.
# :::
#
# **3.** Let the tokens' variances fall like a power of their index. How fast may they fall before one mode dominates?
#
# :::{admonition} Solution
# :class: dropdown
# The largest eigenvalue of $\tilde S_0$ is of the order of the largest variance, $C_{11}$. It dominates once its square
# is a fair share of $\sum_i C_{ii}^2$. That sum outgrows its first term, as $d$ grows, only if the variances fall no faster
# than $1/\sqrt i$. For any steeper law a larger $d$ does not help.
# :::
