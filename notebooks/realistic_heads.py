# %% [markdown]
# # Realistic heads
#
# A real head is narrow, has separate query and key weights, turns them by their position, and reads tokens that are
# normalised, anisotropic and correlated. Each of these moves training off the paper's curve, and one form of the central
# formula takes them all.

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
search_alphas = [0.1, 0.15, 0.2, 0.35, 1.0]  # where the best width is found
map_widths = [0.05, 0.1, 0.2, 0.3]
map_alphas = [0.03, 0.06, 0.1, 0.16, 0.3]
map_seeds = 2
narrow_untied_alphas = [0.15, 0.25, 0.4]
other_count = 16  # of the narrow heads drawn at random, which test the caveats
head_width = 0.3  # of the whole head and its target
head_alpha = 0.3
head_d = 80
bases = [3.0, 100.0, 10000.0]
goal = 0.25  # a test error
frequency_alphas = [0.1, 0.3]
correlations = [0.3, 0.6, 0.8]
line_points = 12  # on a theory line
store = "results"

# %% tags=["hide-input"]
import warnings

import numpy as np
import pandas as pd
from scipy.stats import ortho_group

import hdattention as hd
from hdattention import plotting
from hdattention.report import Report, cdf_gap, compare
from hdattention.study import Study

report = Report("realistic_heads", lead="all_at_once", store=store)
warnings.simplefilter("ignore", hd.CaveatWarning)  # the figures dash a line that has a caveat
problem = hd.Problem(hd.MarchenkoPastur(kappa0), max(alphas), weight_decay, noise)
close = {"at_most": 0.04, "worst": 0.1}


def study(problems, d=d, seeds=seeds, **axes):
    return Study(problems, d, seeds, store=store, **axes)


def variances(d):
    values = np.arange(1, d + 1) ** -0.5
    return values / values.mean()


def narrowed(head, width):
    """`head` at another width, with the same penalty λ√κ."""
    return head.replace(width=width, weight_decay=head.penalty / width**0.5)


def spectrum(head, ax=None, d=d, **style):
    """Draw the trained spectrum of `head` under its law. Returns the largest gap in their CDFs."""
    runs = hd.sweep(head, d, seeds, store=store)
    law = hd.learned_spectrum(hd.solve(head, store=store))
    if ax:
        plotting.spectrum(ax, runs, law, 20, **style)
    return cdf_gap(runs, law)


def check_spectra(subject, gaps):
    what = "largest gap between the distribution functions"
    report.check(
        f"The theory predicts {subject}.", gaps, what=what, at_most=0.04, worst=0.08, fmt=".3f"
    )


paper = hd.Problem(hd.MarchenkoPastur(head_width), head_alpha, 4 * weight_decay, noise, tokens=3)
untied = paper.replace(model="untied", target=hd.Product(head_width))
masked = narrowed(untied, head_width).replace(causal=True, loss="cross_entropy")
real = masked.replace(inputs=hd.Tokens("sphere", variances(head_d)))

# %% [markdown]
# ## The formula as a projection
#
# In {ref}`erm_asymptotics-equations` the samples pulled on $S$ with the force
# $\hat m S_0 + \sqrt{\hat q}\, Z - \hat\Sigma S$, and weight decay pushed back. To balance those forces is to
# minimise
#
# $$
# \begin{aligned}
# & \frac{\hat\Sigma}{2} \|S\|_F^2 - \big\langle \hat m S_0 + \sqrt{\hat q}\, Z,\; S \big\rangle \\
# & \quad + 2\tilde\lambda \operatorname{Tr} S
# \end{aligned}
# $$ (realistic_heads-bowl)
#
# over the matrices that the student can form. Completing the square, $\hat S$ is the one *nearest* to
# $\eta\,(S_0 + \delta Z - \varepsilon \mathbb 1)$. A wide, tied student can form any symmetric matrix with no negative
# eigenvalue, and the nearest of those is the ReLU of the central formula.
#
# Read this way, the formula says where each change goes. A width changes the set of matrices, and the tokens the
# metric in which the data see $S$. These extensions are the book's, and not the paper's. Like the paper's equations
# they are not proved, so we test each against training. In the figures a grey line is the paper's unchanged theory.
#
# (realistic_heads-narrow)=
# ## Narrow heads
#
# With $p = \kappa d$ columns, $S$ has a rank of at most $\kappa d$. The nearest matrix of that rank keeps the largest
# eigenvalues and drops the others. If the ReLU leaves no more than a share $\kappa$, nothing changes. Otherwise
#
# $$
# \begin{gathered}
# \hat S = \eta\, f(S_0 + \delta Z), \\
# f(x) = \begin{cases} x - \varepsilon & x > c \\ 0 & x \le c \end{cases}
# \end{gathered}
# $$ (realistic_heads-cut)
#
# with a second cut $c > \varepsilon$ that a share $\kappa$ of the eigenvalues exceed. Weight decay *shrinks* by
# $\varepsilon$, and the width *selects* at $c$, so the spectrum has a gap $\eta\,(c - \varepsilon)$ above its atom. The
# equations for $m$, $q$ and $\Sigma$ keep their form, with $I$ and $J$ taken over $x > c$, and with $K$ defined as the
# output's correlation with the noise, $\operatorname{Tr}(fZ)/(\delta d)$. The same cut solves narrow quadratic networks
# {cite:p}`girardin_width,martin_gradient_flow`.

# %%
low_rank = problem.replace(target=hd.MarchenkoPastur(low_kappa0), alpha=width_alpha)
heads = {"high": problem.replace(alpha=width_alpha), "low": low_rank}
curves = study(heads, width=widths)
targets = [problem.target, low_rank.target]
best = hd.learning_curve(problem, target=targets, alpha=search_alphas, width="best", store=store)

# %% tags=["hide-input"]
fig, axes = plotting.panels(4)
line = np.union1d(np.geomspace(min(widths), max(widths), line_points).round(3), widths)
for ax, letter, (case, head) in zip(axes, "ab", heads.items(), strict=False):
    wide = hd.learning_curve(head, weight_decay=weight_decay * line**0.5, store=store)
    cut = hd.learning_curve(head, width=line, store=store)
    plotting.theory(ax, wide.assign(width=line), "width", "test_error", like="paper")
    plotting.theory(ax, cut, "width", "test_error", like="narrow")
    plotting.runs(ax, curves.runs.query(f"case == '{case}'"), "width", "test_error", like="narrow")
    plotting.threshold(ax, head.target.kappa0, "_the target's width")
    ax.set(title=rf"({letter}) target with $\kappa_0$ = {head.target.kappa0}", xscale="log")
    ax.set_ylim(0, 1.1 * cut["test_error"].max())
distance = spectrum(heads["high"].replace(width=0.25), axes[2], like="narrow")
axes[2].set_title(r"(c) spectrum for (a), $\kappa$ = 0.25")
plotting.theory(axes[3], best, "alpha", "width", "kappa0", marker="o")
axes[3].set(title="(d) the best width", ylim=0)
plotting.legend(fig)
report.figure(
    "width",
    fig,
    caption=f"""A narrow head is worse than the paper predicts if its target has a high rank (a). For a target of low
    rank (b) it is better, near the target's own width (dotted), and in theory even a little below it. The spectrum has a gap (c). Panel (d) is theory alone.
    In (a) to (c), $\\alpha = {width_alpha}$, $d = {d}$ and {seeds} seeds. $\\lambda = {weight_decay}$ at every width, so the paper's line
    moves with $\\tilde\\lambda = \\lambda\\sqrt\\kappa$.""",
    alt="""Test error against width for two targets: it falls and flattens for the first, and has a valley for the
    second. A histogram with an empty stretch above zero. The best width against samples.""",
)
for case, expect in [("high", "holds"), ("low", "in part")]:
    claim = f"The theory predicts a narrow head's test error, for a target of {case} rank."
    report.agreement(claim, curves.where(f"case == '{case}'").gaps(), expect=expect, **close)
check_spectra("a narrow head's spectrum, gap included", distance)
pair = [hd.best_width(low_rank, store=store).problem, low_rank]
tuned = [hd.best_weight_decay(head, store=store).problem for head in pair]
errors = (
    hd.sweep(pair + tuned, d, seeds, store=store)["test_error"].to_numpy().reshape(4, -1).mean(1)
)
report.check(
    "For a target of low rank, a head of the predicted best width beats a wide one with the same $\\lambda$.",
    errors[0] / errors[1],
    what="ratio of their trained test errors",
    at_most=0.9,
    worst=1,
    fmt=".2f",
)
report.glue(
    best_width=pair[0].width,
    gain=1 - errors[0] / errors[1],
    tuned_gain=1 - errors[2] / errors[3],
    wide_gap=curves.gaps().query("case == 'low'")["gap"].iloc[-1],
)

# %% [markdown]
# The cut drops the smallest eigenvalues, whatever they are. If they belong to the target, as in (a), the head loses
# signal. If the target has low rank they are the bulk of noise, and the cut removes it *without shrinking the signal*.
# In (b) `best_width` gives {glue}`best_width:.2f`, which in training lowers the error by {glue}`gain:.0%`. Much of that
# is the wide head's poor $\lambda$: once each head has its best weight decay, the gain is {glue}`tuned_gain:.0%`. With
# the fewest samples the widest head is best for this target too (d), as at a fixed $\lambda$ it has the strongest penalty.
# Training lies above the theory in (b), but not because of the width: the gap is {glue}`wide_gap:+.1%` at $\kappa = 1$ too. That target has few columns at this
# $d$, so its scores are less Gaussian.
#
# (realistic_heads-map)=
# ## Where a narrow head strays
#
# A narrow head has fewer parameters, so it has an interpolation peak of its own, at fewer samples. And a limit on the
# rank is not convex. Near the peak many directions have almost the same claim on the head's last columns, and each
# choice among them can be a minimum. The theory assumes there is one.
#
# The usual alarms do not serve ({ref}`limits_of_the_theory-minima`). The jump share watches the samples, and is zero
# for a convex loss. The replicon averages the squared slope of $f$ between two eigenvalues, and as $f$ now jumps, that
# diverges whenever the cut is inside a bulk. But it diverges only as a logarithm, so at a given $d$ what matters is the
# coefficient. For the linear loss, that is
#
# $$
# \text{crowding} = \big[(c - \varepsilon)\, \mu_\delta(c)\big]^2 / \bar\alpha .
# $$
#
# In the bracket, $\mu_\delta(c)$ is how densely eigenvalues crowd at the cut, and $c - \varepsilon$ is how much
# $\hat S$ changes when two of them swap sides. `solve` gives the caveat `width` above 1/4, for every loss. We set that
# limit from the two maps below, so they do not test it. Heads drawn at random do.

# %% tags=["hide-input"]
losses, rng = ["square", "cross_entropy"], np.random.default_rng(0)
cells = [narrowed(problem, width) for width in map_widths]
maps = study(cells, d, map_seeds, loss=losses, alpha=map_alphas).gaps().eval("percent = 100 * gap")
peak = study(
    narrowed(problem.replace(model="untied"), 0.25), d, map_seeds, alpha=narrow_untied_alphas
)
drawn = []
for _ in range(other_count):
    head = narrowed(problem, rng.integers(5, 21) / 100).replace(
        loss=losses[rng.integers(2)], tokens=int(rng.integers(2, 4)), causal=rng.random() < 0.5
    )
    drawn.append(head.replace(alpha=0.06 * 10 ** rng.random() / head.constraints))
others = study(drawn, d, map_seeds).gaps().eval("percent = 100 * gap")

fig, axes = plotting.panels(4, height=3.6)
for ax, letter, loss in zip(axes, "ab", losses, strict=False):
    label, shades = f"({letter}) gap in %, {loss.replace('_', '-')}", {"vmin": -25, "vmax": 25}
    plotting.heatmap(
        ax,
        maps.query("loss == @loss"),
        "alpha",
        "width",
        "percent",
        label=label,
        cmap="RdBu",
        **shades,
    )
    ax.set_xticks(map_alphas, map_alphas)
    ax.set_yticks(map_widths, map_widths)
    ax.minorticks_off()
peak.draw(axes[2], like="untied")
axes[2].set(title=r"(c) untied, $\kappa$ = 0.25", ylim=(0, 0.45))
axes[3].plot("width", "percent", "o", data=others, label="drawn at random")
axes[3].set(title="(d) other tied heads", xlabel=r"width $\kappa$", ylabel="gap in %")
for kind, marker, label in [("width", "ko", "crowded cut"), ("jumps", "kx", "jumps")]:
    look = {"markersize": 11, "fillstyle": "none", "label": label}
    warned = f"caveat_kinds.str.contains('{kind}')"
    for ax, loss in zip(axes, losses, strict=False):
        ax.plot("alpha", "width", marker, data=maps.query(f"loss == '{loss}' and {warned}"), **look)
    axes[3].plot("width", "percent", marker, data=others.query(warned), **look)
plotting.legend(fig)
report.figure(
    "where_it_holds",
    fig,
    caption=f"""The gap between training and theory for narrow heads, tied (a, b) and untied (c). Rings mark the
    caveat for crowding, and crosses that for jumps.
    The heads in (d) have a random width, loss, mask, length and $\\alpha$. $\\tilde\\lambda = {weight_decay}$,
    $d = {d}$, {map_seeds} seeds.""",
    alt="""Two maps over samples and width, pale except for a patch at small widths, which is marked with rings. A learning
    curve whose last point falls below its dashed end. A scatter of gaps against width, the largest of them ringed.""",
)
for name, points in [("On the maps", maps), ("Among heads drawn at random", others)]:
    trusted = points.query("caveats == ''")
    report.check(
        f"{name}, no narrow tied head without a caveat is off by more than 10% and two standard errors.",
        trusted["gap"].abs() / np.maximum(0.1, 2 * trusted["sem"] / trusted["theory"]),
        what="gap over the larger of those two",
        at_most=1,
        fmt=".2f",
    )
report.agreement(
    "Where a narrow tied head has no caveat, the theory predicts it across the map.",
    maps.query("caveats == ''"),
    by="loss",
    **close,
)
crowded = maps["gap"][maps["caveat_kinds"].str.contains("width")]
report.glue(
    **maps.groupby("loss")["gap"].min(skipna=False),
    crowded=len(crowded),
    crowded_gap=crowded.median(skipna=False),
    unwarned=others.query("caveats == ''")["gap"].abs().max(),
    warned=others["gap"].abs().max(skipna=False),
    untied_gap=peak.gaps()["gap"].iloc[-1],
)

# %% [markdown]
# On its peak the theory overstates the error. The gap reaches {glue}`square:.0%` with the squared loss and
# {glue}`cross_entropy:.0%` with cross-entropy, so a convex loss removes the jumps and leaves the failure. At the end of
# the untied curve (c) it is {glue}`untied_gap:+.0%`. The crowding is cautious: it warns in {glue}`crowded` cells, whose
# median gap is {glue}`crowded_gap:.0%`. Among the random heads the largest gap is {glue}`warned:.0%`, and without a
# caveat {glue}`unwarned:.0%`, so they are only a mild test of the limit. The region that fails may grow with $d$; we have not measured that.
#
# (realistic_heads-inputs)=
# ## Real tokens
#
# Write a token as $x = C^{1/2} u$, where $C$ is its covariance and $u$ is white, and centre the scores by
# $\operatorname{Tr} SC$. Then $x^\top S x' = u^\top \tilde S u'$ with $\tilde S = C^{1/2} S\, C^{1/2}$. So the data see
# $\tilde S$ through white tokens, and from here on $m$, $q$ and the spectrum refer to $\tilde S$. Two things are left over.
#
# **Length.** Split $\tilde S$ into $\tau \mathbb 1$, with $\tau$ its mean eigenvalue, and a part with no trace. The
# first adds $\tau\,(\|u\|^2 - d)/\sqrt d$ to a token's score with itself, and so sees only the token's length. Let
# $k = \operatorname{Var} \|u\|^2/d - 2$. It is 0 for Gaussian tokens, $-2$ for tokens of one length, as after a
# normalisation layer, and positive for heavy tails. In the question about one sample, the diagonal scores then add
# $k \tau_0^2/2$ to $Q$, $k \tau_0 \tau/2$ to $m$ and $k \tau^2/2$ to $q$. The data thus measure $\tau$ better or worse
# than the other directions of $S$. Integrating by parts as before gives an extra force $\nu \mathbb 1$, with
# $\nu = (\hat m \tau_0 - \hat\Sigma \tau)\, k/2$, where $\hat m$ and $\hat\Sigma$ count only the diagonal scores.
#
# **Covariance.** Weight decay does not know about $C$. It is still $\operatorname{Tr} S$, which is
# $\operatorname{Tr} C^{-1} \tilde S$. Putting both into {eq}`realistic_heads-bowl`,
#
# $$
# \begin{gathered}
# \tilde S = \eta \operatorname{ReLU}(\tilde S_0 + \delta Z - E), \\
# E = \big(2\tilde\lambda\, C^{-1} - \nu \mathbb 1\big)/\hat m .
# \end{gathered}
# $$ (realistic_heads-quiet)
#
# The cut has become a matrix. Length moves it up or down, and covariance makes it deepest in the *quiet* directions, those
# in which the tokens vary least: a score there takes large weights, and large weights are dear. The rest is as before, with
# $\tilde S_0 - E$ as the matrix that is blurred.
#
# To see the uneven cut alone, we stretch the tokens and shrink the target to match, so that $\tilde S_0$ and the labels
# are those of the paper's problem. Along each axis $i$ we measure the share of the target that is learned,
# $(\tilde S \tilde S_0)_{ii}/(\tilde S_0^2)_{ii}$, in training and in one draw of {eq}`realistic_heads-quiet`.

# %%
rng = np.random.default_rng(0)
white, c = problem.target.sample(d, rng), np.geomspace(0.03, 3, d)
scale = np.sqrt(np.outer(c, c))
stretched = problem.replace(target=hd.Matrix(white / scale), inputs=hd.Tokens(covariance=c))
solution = hd.solve(stretched, store=store)
trained = hd.sweep(stretched, d, seeds, keep="query_key", store=store)["query_key"]


def draw_from_formula():
    Z = rng.standard_normal((d, d))
    E = solution.epsilon * np.diag(1 / c) / np.mean(1 / c)
    x, V = np.linalg.eigh(white + solution.delta * (Z + Z.T) / np.sqrt(2 * d) - E)
    return solution.eta * (V * np.maximum(x, 0)) @ V.T


# %% tags=["hide-input"]
def learned(S):
    """The share of the target that S has learned, in ten groups of axes."""
    axis = pd.DataFrame({"variance": c, "part": np.diag(S @ white), "all": np.diag(white @ white)})
    return axis.groupby(np.arange(d) * 10 // d).mean().eval("share = part / all")


shares = pd.concat(learned(S * scale) for S in trained)
formula = learned(np.mean([draw_from_formula() for _ in range(16)], axis=0))
rows = rng.standard_normal((2 * d * d, d))
rows *= np.sqrt(rng.gamma(d / 8, 8, len(rows)) / np.sum(rows**2, axis=1))[:, None]
laws = {
    "one length": problem.replace(inputs="sphere"),
    "uneven lengths": problem.replace(inputs=hd.Tokens.from_array(rows)),
    "anisotropic": problem.replace(inputs=hd.Tokens(covariance=variances(d))),
}
curves = study(laws, alpha=alphas)

fig, axes = plotting.panels(2)
plain = hd.learning_curve(problem, alpha=alphas, store=store)
plotting.theory(axes[0], plain, "alpha", "test_error", like="paper")
curves.draw(axes[0], by="case")
look = {"like": "untied", "label": "stretched"}
plotting.theory(axes[1], formula, "variance", "share", **look)
plotting.runs(axes[1], shares, "variance", "share", **look)
axes[0].set(title="(a) length and covariance")
axes[1].set(title="(b) quiet directions", xscale="log", ylim=(0, 1), ylabel="share learned")
plotting.legend(fig)
report.figure(
    "tokens",
    fig,
    caption=f"""(a) Tokens of one length ($k = -2$), with a Gamma law of squared lengths ($k = 6$), and with variances
    $\\propto i^{{-1/2}}$. (b) On stretched tokens, less of the target is learned along quiet directions;
    $\\alpha = {problem.alpha}$. $\\lambda = {weight_decay}$, $d = {d}$, {seeds} seeds.""",
    alt="""Learning curves above and below a grey one, with training points on each. The share of the target that is
    learned rises with the variance of a direction.""",
)
claim = "The theory predicts the test error for tokens of one length, of uneven lengths, and with a covariance."
report.agreement(claim, curves.gaps(), **close)
by_axis = compare(shares, formula, "variance", "share")
report.check(
    "The theory predicts how much of the target is learned along quiet and loud directions.",
    by_axis.eval("abs(mean - theory)"),
    what="difference in the share learned",
    at_most=0.05,
    worst=0.1,
    fmt=".3f",
)
check_spectra("the spectrum on tokens with a covariance", spectrum(laws["anisotropic"]))
report.glue(quiet=by_axis["mean"].iloc[0], loud=by_axis["mean"].iloc[-1])

# %% [markdown]
# The labels in (b) depend equally on every direction. Yet the head learns {glue}`loud:.0%` of the target along the
# loudest tenth of them, and {glue}`quiet:.0%` along the quietest. This is why the spectrum of a real head should be
# read in the metric of its inputs ({doc}`real_transformers`). Entries with heavy tails can have $k = 6$ too, but reach
# this limit only slowly ({doc}`limits_of_the_theory`).
#
# (realistic_heads-factors)=
# (realistic_heads-sampled)=
# ## Any student: the sampled prior
#
# With separate queries and keys, $S = U V^\top/\sqrt{pd}$ can be any matrix, and weight decay is the sum of its
# singular values {cite:p}`srebro_matrix_factorization`. The data hold the symmetric and antisymmetric parts of $S$ with
# different stiffnesses, so the nearest matrix has no formula. But {eq}`realistic_heads-bowl` needs none. It is a
# training problem, in which one noisy matrix stands in for all $\alpha d^2$ samples.
#
# So let the weights $w$ form whichever matrices $M_i(w)$ the scores are linear in, such as $\tilde S$ and
# $\tilde S^\top$. The target's are $M_0$, each has its own noise, and $\hat m$, $\hat q$ and $\hat\Sigma$ become small
# matrices. The weights minimise
#
# $$
# \begin{aligned}
# & \tfrac12 \sum_{ij} \hat\Sigma_{ij} \langle M_i, M_j \rangle + \text{penalty} \\
# & - \sum_i \big\langle (\hat m M_0 + \hat q^{1/2} Z)_i,\; M_i \big\rangle .
# \end{aligned}
# $$ (realistic_heads-parts)
#
# `solve` draws the $Z$, trains *the student itself* on this, reads off $m$, $q$ and $\Sigma$, and returns to the
# question about one sample. We call that the *sampled prior*. It sees no sample, and repeats the draw to give a
# `sampling_error`. State evolution is known to allow such a general map
# {cite:p}`berthier_state_evolution,gerbelot_graph_amp`, Gaussian stand-ins for data {cite:p}`loureiro_learning_curves`
# and some non-convex problems {cite:p}`vilucchio_nonconvex`. For ours, training is the evidence. We give an untied
# student the usual target, and then `hd.Product`, whose queries and keys are independent.

# %% tags=["hide-input"]
heads = {"symmetric": problem.replace(model="untied")}
heads["product"] = heads["symmetric"].replace(target=hd.Product(0.25))
curves, distances = study(heads, alpha=alphas), []
fig, axes = plotting.panels(4)
plain = hd.learning_curve(problem, alpha=alphas, store=store)
plotting.theory(axes[0], plain, "alpha", "test_error", like="paper")
for i, case in enumerate(heads):
    curves.where("case == @case").draw(axes[i], like="untied")
    axes[i].set(title=f"({'ab'[i]}) {case} target", ylim=(0, 0.45))
    distances.append(spectrum(heads[case], axes[2 + i]))
    axes[2 + i].set_title(f"({'cd'[i]}) spectrum for ({'ab'[i]})")
plotting.legend(fig)
report.figure(
    "untied",
    fig,
    caption=f"""An untied head pays for not knowing that its target is symmetric (a). The theory also covers a target
    that is not (b; $\\kappa_0 = 0.25$), and gives the singular values of $S$ for both (c, d; $\\alpha = {problem.alpha}$).
    $\\lambda = {weight_decay}$, $d = {d}$, {seeds} seeds.""",
    alt="""Two learning curves with training points on them, the first well above a grey curve, and two histograms of
    singular values under their predicted laws.""",
)
report.agreement(
    "The theory predicts an untied head's test error, for each target.", curves.gaps(), **close
)
check_spectra("an untied head's singular values", distances)
price = compare(curves.runs.query("case == 'symmetric'"), plain, "alpha")["gap"]
report.glue(least_price=price.min(skipna=False), most_price=price.max(skipna=False))

# %% [markdown]
# On the symmetric target the untied head's error is {glue}`least_price:.0%` to {glue}`most_price:.0%` above the tied
# theory's. It must learn two things that the tied head is told. One is that the antisymmetric part is zero, so there it
# fits pure noise. The other is that no eigenvalue is negative: the ReLU removes the lower half of the noise for
# nothing, while a cut on singular values keeps both ends.
#
# (realistic_heads-whole)=
# ## The whole head
#
# Two parts are still missing, and both fit {eq}`realistic_heads-parts`. *Rotary positions* turn pair $i$ of the $p$
# columns by the angle $a \cdot \text{base}^{-2i/p}$ at position $a$, in queries and keys alike. A key $k$ places back
# then meets the matrix $S_k = U R_k V^\top/\sqrt{pd}$, where $R_k$ is the turn by $k$ places, so each distance brings
# one more $M_i$. *Correlated positions* are tokens $x = L u$, mixed along the sequence, with the correlation
# $L L^\top$. Their centred scores are $L H L^\top$, which changes only the question about one sample. We now add the
# parts to the paper's head, one or two at a time, and ask that training be within 4% of the theory in the median.

# %%
rotary = real.replace(rotary=max(bases))
whole = rotary.replace(inputs=hd.Tokens("sphere", variances(head_d), positions=correlations[0]))
steps = {
    "the paper's head": paper,
    "+ untied, target too": untied,
    "+ narrow": narrowed(untied, head_width),
    "+ mask, cross-entropy": masked,
    "+ one length, covariance": real,
    "+ rotary": rotary,
    "+ correlated": whole,
}
ladder = study(steps, head_d)

# %% tags=["hide-input"]
gaps = ladder.gaps().set_index("case").loc[list(steps)]
fig, ax = plotting.panels()
rows = np.arange(len(steps))
ax.barh(rows, gaps["theory"], 0.6, color=plotting.color("paper"), alpha=0.4, label="theory")
ax.errorbar(gaps["mean"], rows, xerr=gaps["sem"], fmt="o", label="training")
ax.set_yticks(rows, gaps.index)
ax.set(xlabel="test error, in the loss trained", ylim=(len(steps) - 0.5, -0.5))
plotting.legend(fig)
report.figure(
    "all_at_once",
    fig,
    caption=f"""From the paper's head to a whole one, step by step: theory (bars) and training (points), with
    nothing fitted. $\\alpha = {head_alpha}$, $T = 3$, $\\kappa_0 = {head_width}$, $\\tilde\\lambda = {paper.penalty}$, then
    $\\kappa = {head_width}$, variances $\\propto i^{{-1/2}}$, a base of {max(bases):,.0f} and a correlation of {correlations[0]}
    between neighbours; $d = {head_d}$, {seeds} seeds.""",
    alt="Seven bars, one for each step, with the trained test error at the end of each.",
)
claim = "The theory predicts the test error on the way to a whole head."
report.agreement(claim, gaps.reset_index(drop=True), **close)
check_spectra("a whole head's singular values", spectrum(whole, d=head_d))
report.verdict(
    f"""From the paper's head to one that is causal, narrow, untied and rotary, on normalised, anisotropic and correlated tokens,
    training stays within {gaps["gap"].abs().median():.1%} of the theory in the median and {gaps["gap"].abs().max():.1%} at worst;
    the theory fails on a narrow head's interpolation peak."""
)

# %% [markdown]
# (realistic_heads-rotary)=
# ## What do rotary positions cost?
#
# Under a causal mask, turning a random target's queries and keys does not change the law of its scores, so test errors
# can be compared between bases. We ask the theory how many samples the head needs to reach one goal, and then train
# with just that many. To see which frequencies are learned first, we take white tokens and a target whose pairs of
# columns are all equally strong. `frequency_overlaps` says how much of each pair has been learned.

# %%
heads = [real.replace(rotary=base) for base in [None, *bases]]
with warnings.catch_warnings(action="ignore"):  # the table below has the caveats
    needed = np.array([hd.samples_needed(head, goal, store=store) for head in heads])
reached = study([h.replace(alpha=a) for h, a in zip(heads, needed.round(3), strict=True)], head_d)

columns = ortho_group.rvs(head_d, 2, random_state=0)[..., : round(head_width * head_d)]
even = masked.replace(target=hd.Matrix.from_factors(*columns * head_d**0.5), rotary=max(bases))
pairs = study(even, head_d, alpha=frequency_alphas)

# %% tags=["hide-input"]
cost = needed[1:] / needed[0] - 1
fig, axes = plotting.panels(2)
axes[0].semilogx(bases, 100 * cost, "ko-", label="_cost")
axes[0].set(title="(a) the cost", xlabel="base", ylabel="more samples needed (%)", ylim=0)
theory, runs = (table.explode("frequency_overlaps") for table in (pairs.theory, pairs.runs))
for table in (theory, runs):
    table["angle"] = max(bases) ** (-2 * table.groupby(level=0).cumcount() / columns.shape[-1])
plotting.theory(axes[1], theory, "angle", "frequency_overlaps", "alpha", ignore="sampling")
plotting.runs(axes[1], runs, "angle", "frequency_overlaps", "alpha")
axes[1].set(title="(b) each pair", xlabel="angle per place", xscale="log", ylim=(0, 1))
plotting.legend(axes[1])
report.figure(
    "rotary_cost",
    fig,
    caption=f"""(a) The further samples that the theory needs for a test error of {goal}, against a head
    without positions. (b) How much of each frequency is learned at a base of {max(bases):,.0f}, in theory
    (lines, which wiggle with their draws) and training (points). $T = 3$, $d = {head_d}$, {seeds} seeds.""",
    alt="A cost that falls as the base grows, and two nearly level lines with training points on them.",
)
gaps = reached.gaps().sort_values("alpha").eval("gap = mean / @goal - 1")
report.table(
    gaps.eval("caveats = caveat_kinds")[["rotary", "alpha", "gap", "caveats"]],
    """Each base (a dash for none), the samples that the theory asks for, and by how much training then misses the goal.
    The caveat `sampling` says that the sampled prior's own error is large.""",
    formats={"gap": "+.1%"},
)
claim = "With the predicted samples, a rotary head reaches its goal."
report.agreement(claim, gaps.dropna(subset="rotary"), **close)
overlaps = compare(runs, theory, ["alpha", "angle"], "frequency_overlaps")
report.check(
    "The theory predicts how much of each rotary frequency is learned.",
    overlaps.eval("abs(mean - theory)").groupby(overlaps["alpha"]),
    reduce="mean",
    what="mean difference in the overlap, at each $\\alpha$",
    at_most=0.03,
    worst=0.06,
    fmt=".3f",
)
early = overlaps.query("alpha == alpha.min()").sort_values("angle")["mean"].to_numpy()
report.glue(
    dear=cost[0], cheap=cost[-1], fastest=early[-1], least=early[:-1].min(), most=early[:-1].max()
)

# %% [markdown]
# Positions cost {glue}`dear:.0%` more samples at the least base, and {glue}`cheap:.0%` at the greatest. Columns that
# turn at different speeds cannot stand in for each other, so there is more to learn (exercise 1), and with a large base
# most pairs hardly turn within a sample. Where training misses the goal by more than it does without positions, the
# theory understates the cost. No frequency has a head start: with the fewest samples, training has learned
# {glue}`least:.2f` to {glue}`most:.2f` of every pair but the fastest, and {glue}`fastest:.2f` of that one.
#
# (realistic_heads-correlated)=
# ## What is a correlated sample worth?
#
# Neighbouring tokens that resemble each other repeat part of what they tell. Take a wide, tied, causal head with four
# tokens, whose correlation at distance $k$ is $\rho^k$. Correlation changes the labels, and so the scale of the test
# error, but mse keeps its meaning. A sample is *worth* the number of independent tokens that give the same mse from as
# many samples, at the same $\lambda$. We interpolate the theory between whole numbers.

# %%
four = paper.replace(tokens=4, causal=True, loss="cross_entropy")
correlated = study(
    {rho: four.replace(inputs=hd.Tokens(positions=rho)) for rho in correlations}, head_d
)
independent = hd.learning_curve(four, tokens=[4, 3, 2], store=store)

# %% tags=["hide-input"]
mse = correlated.gaps("mse")
worth = mse[["theory", "mean"]].apply(
    np.interp, args=(independent["mse"], independent["tokens"]), right=np.nan
)
report.table(
    worth.set_axis(["theory", "training"], axis=1).set_index(mse["case"].rename("$\\rho$")),
    f"What four correlated tokens are worth at $\\alpha = {head_alpha}$; $d = {head_d}$, {seeds} seeds.",
    formats=".2f",
)
report.agreement(
    "The theory predicts the test error at each correlation.", correlated.gaps(), **close
)
report.glue(rho=correlations[-1], worth=worth["theory"].iloc[-1])

# %% [markdown]
# So even at $\rho$ = {glue}`rho`, four tokens are worth {glue}`worth:.1f`. This needs every score to be centred, as
# `positions=` does. Were only the diagonal centred, the other scores would grow with $d$.
#
# ## Where it stops holding
#
# - **A narrow or rotary student is not convex,** and the sampled prior starts near the target. Training from a random
#   start could end elsewhere.
# - **A steep covariance** gives $\tilde S_0$ a dominant mode, whose scores are not Gaussian. `solve` then gives a caveat.
# - **Sequences are short.** Over a few tokens only the fastest pairs turn far. A long context would bring in the slow
#   ones too.
#
# ## Exercises
#
# **1.** Why does a rotary target have to be given by its factors, and not by $S_0$?
#
# :::{admonition} Solution
# :class: dropdown
# $U \to UG$ and $V \to V G^{-\top}$ leave $UV^\top$ alone for any invertible $G$, but leave $U R_k V^\top$ alone only
# if $G$ commutes with the turn. So of the $p^2$ numbers in $G$, which mean nothing without positions, all but $p$ now
# change the labels, and must be learned.
# :::
#
# **2.** With variances $c_i \propto i^{-a}$, how steep may the covariance be before one mode dominates?
#
# :::{admonition} Solution
# :class: dropdown
# The largest eigenvalue of $\tilde S_0$ is of the order of $c_1$, and it dominates once its square is a fair share of
# $\sum_i c_i^2$. That sum grows with $d$ only for $a \le 1/2$, so beyond that a larger $d$ does not help.
# :::
