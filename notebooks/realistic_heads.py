# %% [markdown]
# # Realistic heads
#
# A real head is narrow, has separate query and key weights, and reads tokens that are normalised and far from
# isotropic. Each of these moves training off the paper's curve, and each is one change to the central formula,
# which then predicts training again, except on a narrow head's interpolation peak and for heavy-tailed tokens.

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
other_count = 4  # of the other narrow heads, which test the caveat
line_points = 12  # on a theory line
store = "results"

# %% tags=["hide-input"]
import numpy as np
import pandas as pd

import hdattention as hd
from hdattention import plotting
from hdattention.report import Report, compare

report = Report("realistic_heads", lead="all_at_once", store=store)
problem = hd.Problem(hd.MarchenkoPastur(kappa0), max(alphas), weight_decay, noise)
low_rank = problem.replace(target=hd.MarchenkoPastur(low_kappa0))
variances = np.arange(1, d + 1) ** -0.5
variances /= variances.mean()


def narrowed(head, width):
    """`head` at another width, with the same penalty λ√κ."""
    return head.replace(width=width, weight_decay=head.penalty / width**0.5)


def along(head, values=alphas):
    return [head.replace(alpha=alpha) for alpha in values]


def across(head, values=widths):
    return [head.replace(alpha=width_alpha, width=width) for width in values]


def mapped(head):
    return [p for width in map_widths for p in along(narrowed(head, width), map_alphas)]


def uneven_tokens(k):
    """Tokens with a uniform direction, and a squared length of Gamma law with the spread k."""
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((2 * d * d, d))
    squares = rng.gamma(d / (k + 2), k + 2, len(rows))
    return hd.Tokens.from_array(rows * np.sqrt(squares / np.sum(rows**2, axis=1))[:, None])


untied = problem.replace(model="untied")
uneven = uneven_tokens(hd.Tokens("student").spread)
everything = narrowed(problem, 0.25).replace(
    loss="cross_entropy", causal=True, tokens=3, inputs=hd.Tokens("sphere", variances)
)
convex = problem.replace(loss="cross_entropy", weight_decay=0.03, width=0.1)
others = [
    convex.replace(alpha=0.16, causal=True, width=0.08, weight_decay=0.01),
    convex.replace(alpha=0.05, tokens=3, width=0.12),
    *along(convex.replace(model="untied"), [0.1, 0.16]),
][:other_count]
# Every comparison of the chapter: its problems, and its number of seeds.
cases = {
    "high rank": (across(problem), seeds),
    "low rank": (across(low_rank), seeds),
    "square": (mapped(problem), map_seeds),
    "cross_entropy": (mapped(problem.replace(loss="cross_entropy")), map_seeds),
    "sphere": (along(problem.replace(inputs="sphere")), seeds),
    "student": (along(problem.replace(inputs="student")), seeds),
    "uneven": (along(problem.replace(inputs=uneven)), seeds),
    "covariance": (along(problem.replace(inputs=hd.Tokens(covariance=variances))), seeds),
    "symmetric": (along(untied), seeds),
    "product": (along(untied.replace(target=hd.Product(0.25))), seeds),
    "narrow untied": (along(narrowed(untied, 0.25), narrow_untied_alphas), map_seeds),
    "other narrow heads": (others, map_seeds),
    "everything": (along(everything), seeds),
}


def study(*names):
    """The theory, the runs and the gaps between them for some `cases`."""
    theory, runs = [], []
    for name in names:
        problems, count = cases[name]
        theory.append(hd.learning_curve(problems, store=store).assign(case=name))
        runs.append(hd.sweep(problems, d, count, store=store).assign(case=name))
    theory, runs = pd.concat(theory, ignore_index=True), pd.concat(runs, ignore_index=True)
    keys = ["case", "width", "alpha"]
    return theory, runs, compare(runs, theory, keys).merge(theory[[*keys, "jump_share"]])


def line(points):
    """Values for a theory line through the training points."""
    return np.union1d(np.geomspace(min(points), max(points), line_points).round(3), points)


def paper_line(ax, points=alphas):
    curve = hd.learning_curve(problem, alpha=points, store=store)
    plotting.theory(ax, curve, "alpha", "test_error", like="paper")
    return curve


def from_zero(ax, title):
    ax.set(title=title, ylim=(0, 1.08 * ax.get_ylim()[1]))


def draw(ax, theory, runs, case, **style):
    plotting.theory(ax, theory[theory["case"] == case], "alpha", "test_error", **style)
    plotting.runs(ax, runs[runs["case"] == case], "alpha", "test_error", **style)


def draw_spectrum(ax, head, runs, **style):
    """The spectra of those `runs` that are of `head`, under their law. Returns the gaps in the CDF."""
    runs = runs[(runs["alpha"] == head.alpha) & (runs["width"] == head.width)]
    law = hd.learned_spectrum(hd.solve(head, store=store))
    if head.token_law.d is None:
        plotting.spectrum(ax, runs, law, 20, **style)
    else:  # the law has a narrow bump for each large eigenvalue, so average it over each bin
        edges = np.linspace(0, max(map(np.max, runs["eigenvalues"])), 21)
        plotting.spectrum(ax, runs, None, edges, **style)
        density = np.diff(law.cdf(edges)) / np.diff(edges)
        plotting.law(ax, edges.repeat(2)[1:-1], density.repeat(2), law.atom, label="theory")
    pooled = np.sort(np.concatenate([*runs["eigenvalues"]]))
    y = np.linspace(1e-3, pooled[-1] ** 0.5, 500) ** 2
    return np.abs(np.searchsorted(pooled, y, side="right") / len(pooled) - law.cdf(y))


def check_median(claim, gaps, expect="holds"):
    """Judge each case by its points that have no caveat."""
    trusted = gaps[gaps["caveats"] == ""]
    report.check(
        claim,
        [trusted["gap"][trusted["case"] == case].abs() for case in gaps["case"].unique()],
        reduce="median",
        what="median gap in test error where there is no caveat",
        at_most=0.04,
        worst=0.1,
        fmt=".1%",
        expect=expect,
    )


def check_spectra(claim, *distances):
    bounds = {"reduce": "max", "at_most": 0.04, "worst": 0.08, "fmt": ".3f"}
    report.check(claim, distances, what="largest gap between the distribution functions", **bounds)


def strays(gaps):
    """1 where training is off by more than 10% and two standard errors, 0 where not, or NaN."""
    margin = gaps["gap"].abs() - np.maximum(0.1, 2 * gaps["sem"] / gaps["theory"])
    return (margin > 0).astype(float).where(margin.notna())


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
# Read this way, the formula says where each change goes. A width changes the set of matrices. The tokens change the
# metric in which the data see $S$. Untied weights change both the set and the penalty. These extensions are the
# book's, and not the paper's; like the paper's equations they are not proved, so we test each against training.
# In the figures the paper's unchanged theory is grey.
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
narrow = problem.replace(alpha=width_alpha, width=0.25)
solution = hd.solve(narrow, store=store)
print(f"ε = {solution.epsilon:.2f}, c = {solution.cut:.2f}, rank {solution.rank:.2f}")

targets = [problem.target, low_rank.target]
search = {"target": targets, "alpha": search_alphas, "width": "best"}
best = hd.learning_curve(problem, **search, store=store)

# %% tags=["hide-input"]
theory, runs, gaps = study("high rank", "low rank")
fig, axes = plotting.panels(4)
for ax, letter, case, head in zip(
    axes, "ab", ["high rank", "low rank"], [problem, low_rank], strict=False
):
    heads = across(head, line(widths))
    wide = hd.learning_curve([narrowed(p, 1) for p in heads], store=store)
    plotting.theory(ax, wide.assign(width=line(widths)), "width", "test_error", like="paper")
    plotting.theory(ax, hd.learning_curve(heads, store=store), "width", "test_error", like="narrow")
    plotting.runs(ax, runs[runs["case"] == case], "width", "test_error", like="narrow")
    plotting.threshold(ax, head.target.kappa0, "_the target's width")
    ax.set(title=rf"({letter}) target with $\kappa_0$ = {head.target.kappa0}", xscale="log")
    ax.set_xticks([0.05, 0.1, 0.25, 0.5, 1], labels=[0.05, 0.1, 0.25, 0.5, 1])
    ax.set_ylim(0, None)
distance = draw_spectrum(axes[2], narrow, runs[runs["case"] == "high rank"], like="narrow")
law = hd.learned_spectrum(hd.solve(narrowed(narrow, 1), store=store))
y = np.linspace(0.01, law.support[-1][1], 200)
plotting.law(axes[2], y, law.pdf(y), law.atom, like="paper", label="paper's theory")
axes[2].set_title(rf"(c) spectrum at $\kappa$ = {narrow.width}")
plotting.theory(axes[3], best, "alpha", "width", "kappa0", marker="o")
axes[3].set(title="(d) the best width", xscale="log", ylim=(0, 1.05))
axes[3].set_xticks([0.1, 0.3, 1], labels=[0.1, 0.3, 1])
axes[3].minorticks_off()
plotting.legend(fig)
report.figure(
    "width",
    fig,
    caption=f"""A head narrower than its target (dotted) is worse than the paper predicts (a, b). One just as wide as
    a target of low rank is better (b). The spectrum has a gap (c). Panel (d) is theory alone. In (a) to (c),
    $\\alpha = {width_alpha}$, $d = {d}$ and {seeds} seeds. $\\lambda = {weight_decay}$ at every width, so the paper's line
    moves with $\\tilde\\lambda = \\lambda\\sqrt\\kappa$.""",
    alt="""Test error against width for two targets: it falls and flattens for the first, and has a valley for the
    second. A histogram with an empty stretch above zero. The best width against samples.""",
)
usual = gaps["case"] == "high rank"
check_median("The theory with a second cut predicts a narrow head's test error.", gaps[usual])
check_median(
    "The theory predicts each width's test error for a target of low rank.", gaps[~usual], "in part"
)
check_spectra("The theory predicts a narrow head's spectrum, gap included.", distance)

found = best[(best["kappa0"] == low_kappa0) & (best["alpha"] == width_alpha)]["width"].item()
chosen = hd.sweep(across(low_rank, [round(found, 2), 1.0]), d, seeds, store=store)
at_best, at_full = chosen["test_error"].to_numpy().reshape(2, seeds).mean(axis=1)
report.check(
    "For a target of low rank, a head of the predicted best width beats a wide one with the same $\\lambda$.",
    at_best / at_full,
    what="ratio of their trained test errors",
    at_most=0.9,
    worst=1,
    fmt=".2f",
)
report.glue(best_width=found, gain=1 - at_best / at_full, width_alpha=width_alpha)

# %% [markdown]
# The cut drops the smallest eigenvalues, whatever they are. If they belong to the target, as in
# {numref}`realistic_heads-width`a, the head loses signal. If the target has low rank they are the bulk of noise, and the
# cut removes it *without shrinking the signal*, which weight decay cannot do. At $\alpha$ = {glue}`width_alpha` the best
# width for that target is {glue}`best_width:.2f`, and in training it lowers the error by {glue}`gain:.0%`. `best_width`
# finds it at one point, and `width="best"` along a curve (d). With the fewest samples, or a target of high rank, the widest head is
# best. At a fixed $\lambda$ it also has the strongest penalty.
#
# For the target of low rank, training lies a little above the line, and misses our tolerance. The width is not the cause, since the
# gap is as large at $\kappa = 1$, where this is the paper's theory. That target has few columns at this $d$, so its scores are
# less Gaussian.
#
# (realistic_heads-inputs)=
# ## Real tokens
#
# Write a token as $x = C^{1/2} u$, where $C$ is its covariance and $u$ is white, and centre the scores by
# $\operatorname{Tr} SC$. Then $x^\top S x' = u^\top \tilde S u'$ with $\tilde S = C^{1/2} S\, C^{1/2}$. So the data see
# $\tilde S$ through white tokens, and from here on $m$, $q$ and the spectrum refer to $\tilde S$. Two things are left over.
#
# **Length.** Split $\tilde S$ into $\tau \mathbb 1$, with $\tau$ its mean eigenvalue, and a part with no trace. The first
# adds $\tau\,(\|u\|^2 - d)/\sqrt d$ to a token's score with itself, and so sees only the token's length. Let
# $k = \operatorname{Var} \|u\|^2/d - 2$. It is 0 for Gaussian tokens, $-2$ for tokens of one length, as after a normalisation
# layer, and positive for heavy tails. In the question about one sample, the diagonal scores then have
#
# $$
# \begin{aligned}
# Q &\to Q + k \tau_0^2/2, \\
# m &\to m + k \tau_0 \tau/2, \\
# q &\to q + k \tau^2/2 .
# \end{aligned}
# $$
#
# The data thus measure $\tau$ better or worse than the other directions of $S$. Integrating by parts as before gives
# an extra force $\nu \mathbb 1$, with
#
# $$
# \nu = \frac k2\, \big(\hat m_\text{diag}\, \tau_0 - \hat\Sigma_\text{diag}\, \tau\big),
# $$
#
# where the hats count only the diagonal scores.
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
# To see the uneven cut alone, we stretch the tokens and shrink the target to match, so that $\tilde S_0$ and the labels are those of
# the paper's problem. Along each axis $i$ we measure the share of the target that is learned,
# $(\tilde S \tilde S_0)_{ii}/(\tilde S_0^2)_{ii}$, in training and in one draw of {eq}`realistic_heads-quiet`.

# %%
rng = np.random.default_rng(0)
white, c = problem.target.sample(d, rng), np.geomspace(0.03, 3, d)
scale = np.sqrt(np.outer(c, c))
tokens = hd.Tokens("gaussian", covariance=c)
stretched = problem.replace(target=hd.Matrix(white / scale), inputs=tokens)
solution = hd.solve(stretched, store=store)
trained = hd.sweep(stretched, d, seeds, keep="query_key", store=store)["query_key"]


def draw_from_formula():
    Z = rng.standard_normal((d, d))
    E = solution.epsilon * np.diag(1 / c) / np.mean(1 / c)
    x, V = np.linalg.eigh(white + solution.delta * (Z + Z.T) / np.sqrt(2 * d) - E)
    return solution.eta * (V * np.maximum(x, 0)) @ V.T


# %% tags=["hide-input"]
def learned(matrices):
    """The share of the target that each matrix has learned, in ten groups of axes."""
    groups = pd.DataFrame({"c": c, "all": np.diag(white @ white)}).groupby(np.arange(d) * 10 // d)
    return pd.concat(
        pd.DataFrame(
            {
                "variance": groups["c"].median(),
                "share": np.diag(S @ white).reshape(10, -1).sum(axis=1) / groups["all"].sum(),
            }
        )
        for S in matrices
    )


shares = learned(S * scale for S in trained)
formula = learned(draw_from_formula() for _ in range(16)).groupby("variance", as_index=False).mean()
plain = hd.solve(problem, store=store).m / problem.target.second_moment

theory, runs, gaps = study("sphere", "uneven", "student", "covariance")
fig, axes = plotting.panels(4)
for ax in axes[:2]:
    paper_line(ax)
draw(axes[0], theory, runs, "sphere", like="sphere", label="$k = -2$")
draw(axes[0], theory, runs, "uneven", like="narrow", label="$k = 6$")
heavy = runs[runs["case"] == "student"]
plotting.runs(axes[0], heavy, "alpha", "test_error", like="student", label="$k = 6$, heavy tails")
look = {"color": plotting.color("untied"), "label": "anisotropic"}
draw(axes[1], theory, runs, "covariance", **look)
distance = draw_spectrum(
    axes[3],
    cases["covariance"][0][-1],
    runs[runs["case"] == "covariance"],
    color=look["color"],
)
plotting.theory(axes[2], formula.assign(share=plain), "variance", "share", like="paper")
plotting.theory(axes[2], formula, "variance", "share", **look)
plotting.runs(axes[2], shares, "variance", "share", **look)
axes[0].set(title="(a) length")
axes[1].set(title=r"(b) variances $\propto i^{-1/2}$")
axes[2].set(title="(c) quiet directions", xscale="log", ylim=(0, 1))
axes[2].set(xlabel="variance along the axis", ylabel="share learned")
axes[3].set_title("(d) spectrum for (b)")
plotting.legend(fig)
report.figure(
    "tokens",
    fig,
    caption=f"""Tokens of one length raise the error, and uneven lengths lower it; heavy tails stay above their line (a). A covariance changes the curve (b)
    and the spectrum (d). On stretched tokens, less of the target is learned along quiet directions (c).
    $\\lambda = {weight_decay}$, $d = {d}$, {seeds} seeds; $\\alpha = {problem.alpha}$ in (c), and in (d), where the law is averaged over each bin.""",
    alt="""Learning curves above and below a grey one, with training points on each. The share of the target that is
    learned rises with the variance of a direction, where the grey line is flat. A histogram under its law.""",
)
check_median(
    "The theory predicts the test error for tokens of one length, and of uneven lengths.",
    gaps[gaps["case"].isin(["sphere", "uneven"])],
)
heavy = gaps["gap"][gaps["case"] == "student"].abs()
report.check(
    "At a moderate $d$, the spread of length is all that matters about tokens with heavy-tailed entries.",
    heavy,
    reduce="median",
    what="median gap in test error",
    at_most=0.04,
    fmt=".1%",
    expect="fails",
)
check_median(
    "The theory predicts the test error for tokens with a covariance.",
    gaps[gaps["case"] == "covariance"],
)
by_axis = compare(shares, formula, "variance", "share")
report.check(
    "The theory predicts how much of the target is learned along quiet and loud directions.",
    (by_axis["mean"] - by_axis["theory"]).abs(),
    reduce="max",
    what="largest difference in the share learned",
    at_most=0.05,
    worst=0.1,
    fmt=".3f",
)
check_spectra("The theory predicts the spectrum on tokens with a covariance.", distance)
report.glue(
    quiet=by_axis["mean"].iloc[0], loud=by_axis["mean"].iloc[-1], heavy=heavy.median(skipna=False)
)

# %% [markdown]
# Two kinds of token in (a) have $k = 6$, and so the same prediction. The first has a squared length with a Gamma law, and is given to
# `Tokens.from_array` as rows. The second has independent Student's $t$ entries with 5 degrees of freedom, and misses the line by
# {glue}`heavy:.0%`, so `solve` gives it a caveat. The theory takes $\|u\|^2$ to be Gaussian, and a sum of squares with such tails gets there very slowly.
# At this $d$ much of its variance is owed to rare, huge tokens, which only saturate the softmax. A typical token has a smaller spread, so training
# lies between this line and the Gaussian one.
#
# The labels in {numref}`realistic_heads-tokens`c depend equally on every direction. Yet the head learns
# {glue}`loud:.0%` of the target along the loudest tenth of them, and {glue}`quiet:.0%` along the quietest. This is why
# the spectrum of a real head should be read in the metric of its inputs ({doc}`real_transformers`).
#
# (realistic_heads-factors)=
# ## Untied heads
#
# With separate queries and keys, $S = U V^\top/\sqrt{pd}$ can be any matrix, and weight decay on $U$ and $V$ is the
# sum of its singular values, $\|S\|_*$. Split it into a symmetric and an antisymmetric part, $S = S_s + S_a$. The first makes the
# symmetric part of the scores, and the second makes $H_{ab} - H_{ba}$. These are uncorrelated, so each part has its own
# $m$, $q$ and $\Sigma$ in the question about one sample, and gets its own three hats back. Then $\hat S$ minimises
#
# $$
# \begin{aligned}
# & 2\tilde\lambda \|S\|_* + \sum_{b = s, a} \Big[ \frac{\hat\Sigma_b}{2} \|S_b\|_F^2 \\
# & \quad - \big\langle \hat m_b S_{0,b} + \sqrt{\hat q_b}\, Z_b,\; S_b \big\rangle \Big],
# \end{aligned}
# $$ (realistic_heads-parts)
#
# where $Z_a$ is antisymmetric noise. If the two stiffnesses were equal, this would be the central formula with singular values
# in place of eigenvalues. They are not, as only $S_s$ has diagonal scores. So `solve` minimises {eq}`realistic_heads-parts`
# numerically, on one fixed pair of noise matrices, and reports as `sampling_error` how much a second pair changes the result.
#
# We give an untied student the usual symmetric target, and then one with independent queries and keys, `hd.Product`, which
# the paper's head cannot represent.

# %% tags=["hide-input"]
theory, runs, gaps = study("symmetric", "product")
fig, axes = plotting.panels(4)
paper = paper_line(axes[0])
distances = []
for i, case in enumerate(["symmetric", "product"]):
    draw(axes[i], theory, runs, case, like="untied")
    from_zero(axes[i], f"({'ab'[i]}) {case} target")
    distances.append(draw_spectrum(axes[2 + i], cases[case][0][-1], runs[runs["case"] == case]))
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
check_median("The theory predicts an untied head's test error.", gaps.assign(case="untied"))
report.table(
    gaps.merge(theory[["case", "alpha", "sampling_error"]])[
        ["case", "alpha", "gap", "sampling_error"]
    ].set_axis(["target", "$\\alpha$", "gap", "sampling error"], axis=1),
    "The gaps that this check pools, beside the theory's own uncertainty.",
    formats={"gap": "+.1%", "sampling error": ".1%"},
)
check_spectra("The theory predicts an untied head's singular values.", *distances)
price = compare(runs[runs["case"] == "symmetric"], paper, "alpha")["gap"]
report.glue(
    least_price=price.min(skipna=False),
    most_price=price.max(skipna=False),
    untied_gap=gaps["gap"].abs().max(skipna=False),
)

# %% [markdown]
# On the symmetric target the untied head's error is {glue}`least_price:.0%` to {glue}`most_price:.0%` above the tied theory's.
# It has two things to learn that the tied head is told. One is that $S_a = 0$: there $\hat m_a = 0$ but $\hat q_a > 0$, so $S_a$ is
# pure noise, and takes up degrees of freedom. The other is that no eigenvalue is negative: the ReLU removes the lower half of the
# noise for nothing, while a cut on singular values keeps both ends. With twice the unknowns its interpolation peak also comes later, which is
# why both curves flatten. The gap grows on the way to that peak, to {glue}`untied_gap:.0%`. Here the theory has a finite size as well as the
# runs, since it uses sampled matrices.
#
# ## All at once
#
# The changes touch different parts of the equations, so for a tied head they combine. The loss and the mask go into the question
# about one sample ({doc}`losses_and_masks`), the tokens make the cut a matrix, and the width adds the second cut:
#
# $$
# \tilde S = \eta\, f(\tilde S_0 + \delta Z - E),
# $$
#
# where $f$ now keeps the largest $\kappa d$ eigenvalues, if they are positive.

# %%
head = problem.replace(
    width=0.25,
    weight_decay=2 * weight_decay,  # the same penalty λ√κ
    loss="cross_entropy",
    causal=True,
    tokens=3,
    inputs=hd.Tokens("sphere", covariance=variances),
)
solution = hd.solve(head, store=store)
print(f"test error {solution.test_error:.3f}, caveats: {len(solution.caveats)}")

# %% tags=["hide-input"]
theory, runs, gaps = study("everything")
fig, axes = plotting.panels(2)
# The paper has no cross-entropy, so its head gets that and the mask, to be in the same units.
plain = head.replace(width=1, weight_decay=weight_decay, inputs="gaussian")
curve = hd.learning_curve(plain, alpha=alphas, store=store)
plotting.theory(axes[0], curve, "alpha", "test_error", like="paper", label="wide, Gaussian tokens")
draw(axes[0], theory, runs, "everything", like="narrow", label="all at once")
distance = draw_spectrum(axes[1], head, runs, like="narrow")
from_zero(axes[0], "(a) learning curve")
axes[1].set_title(rf"(b) spectrum at $\alpha$ = {head.alpha}")
plotting.legend(fig)
report.figure(
    "all_at_once",
    fig,
    caption=f"""A narrow causal head, trained with cross-entropy on normalised, anisotropic tokens: theory (lines)
    and training (points, bars), with nothing fitted; the law in (b) is averaged over each bin. The grey line is the paper's wide head on Gaussian tokens, under the same
    loss and mask. $\\kappa = {head.width}$, $T = {head.tokens}$, $\\lambda = {head.weight_decay}$, $d = {d}$, {seeds} seeds.""",
    alt="""A falling learning curve with training points on it, apart from a grey curve, and a histogram of eigenvalues
    under a law that has a gap above zero.""",
)
check_median(
    "The theory predicts the test error with a width, a mask, cross-entropy and real tokens at once.",
    gaps,
)
check_spectra(
    "The theory predicts the spectrum with a width, a mask, cross-entropy and real tokens at once.",
    distance,
)

# %% [markdown]
# (realistic_heads-map)=
# ## Where it stops holding
#
# A narrow head has fewer parameters, so it has an interpolation peak of its own, at fewer samples. And a limit on the rank is
# not convex. Near the peak many directions have almost the same claim on the head's last columns, and each choice among them
# can be a minimum. The theory assumes there is one.
#
# Its usual alarms do not serve ({ref}`limits_of_the_theory-minima`). The jump share watches the samples, and is zero for any convex
# loss. The replicon averages the squared slope of $f$ between two eigenvalues. As $f$ now jumps by $c - \varepsilon$, a pair $x > c > y$
# gives about $(c - \varepsilon)^2/(x - y)^2$, whose average diverges as a logarithm whenever the cut is inside a bulk. So the replicon
# would always warn. But a logarithm is slow, and at a given $d$ what matters is its coefficient. For the linear loss, that is
#
# $$
# \text{crowding} = \frac{\big[(c - \varepsilon)\, \mu_\delta(c)\big]^2}{\bar\alpha} .
# $$
#
# `solve` uses this for every loss, and gives a caveat of the kind `width` if it is above 1/4. We set that limit from the two maps
# below, so they do not test it. The table after them does.

# %% tags=["hide-input"]
names = {"square": "squared loss", "cross_entropy": "cross-entropy", "narrow untied": "untied"}
theory, runs, gaps = study(*names)
gaps["percent"] = 100 * gaps["gap"]
alarms = {
    "width": {"marker": "o", "markersize": 13, "fillstyle": "none", "label": "crowded cut"},
    "jumps": {"marker": "x", "markersize": 6, "label": "jumps"},
}


def mark_alarms(ax, points, x, y):
    for kind, look in alarms.items():
        warned = points[points["caveat_kinds"].str.contains(kind)]
        ax.plot(warned[x], warned[y], linestyle="", color=plotting.color("theory"), **look)


fig, axes = plotting.panels(4, height=3.6)
for ax, letter, case in zip(axes, "ab", names, strict=False):
    cells, label = gaps[gaps["case"] == case], f"({letter}) gap in %, {names[case]}"
    shades = {"cmap": "RdBu", "vmin": -25, "vmax": 25}
    plotting.heatmap(ax, cells, "alpha", "width", "percent", label=label, **shades)
    mark_alarms(ax, cells, "alpha", "width")
    ax.set_xticks(map_alphas, labels=map_alphas)
    ax.set_yticks(map_widths, labels=map_widths)
    ax.minorticks_off()
paper_line(axes[2], narrow_untied_alphas)
draw(axes[2], theory, runs, "narrow untied", like="untied")
from_zero(axes[2], r"(c) untied, $\kappa$ = 0.25")
gaps["jumps"] = 100 * gaps["jump_share"]
for case, like in zip(names, ["square", "cross_entropy", "untied"], strict=True):
    points = gaps[gaps["case"] == case]
    axes[3].plot(
        points["jumps"], points["percent"], "o", color=plotting.color(like), label=names[case]
    )
crowded = gaps[gaps["caveat_kinds"].str.contains("width")]
axes[3].plot(crowded["jumps"], crowded["percent"], "k", linestyle="", **alarms["width"])
plotting.threshold(axes[3], 1, "_limit of the jump share")
axes[3].set(title="(d) alarms and gaps", xlabel="jump share in %", ylabel="gap in %")
plotting.legend(fig)
report.figure(
    "where_it_holds",
    fig,
    caption=f"""The gap between training and theory for narrow heads, tied (a, b) and untied (c). Where the theory fails,
    training does better than predicted. The jump share (d) misses the failures of cross-entropy, and the crowding (rings)
    does not. $\\tilde\\lambda = {weight_decay}$ at every width, $d = {d}$, {map_seeds} seeds.""",
    alt="""Two maps over samples and width, pale except for a patch at small widths, which is marked with rings. A learning
    curve whose last point falls below its dashed end. A scatter plot of gap against jump share.""",
)
other = study("other narrow heads")[2]
described = pd.DataFrame(
    {
        "head": f"{p.model}, $T$ = {p.tokens}{', causal' * p.causal}",
        "width": p.width,
        "alpha": p.alpha,
    }
    for p in others
).merge(other)
report.table(
    described[["head", "width", "alpha", "gap", "caveat_kinds"]].set_axis(
        ["head", "$\\kappa$", "$\\alpha$", "gap", "caveats"], axis=1
    ),
    "Other narrow heads near their peaks, with cross-entropy. They had no part in setting the limit.",
    formats={"gap": "+.0%"},
    markup=True,
)
both = pd.concat([gaps, other], ignore_index=True)
squared = both["case"].isin(["square", "narrow untied"])
for subject, kind, points in [
    ("With the squared loss, the jump share", "jumps", both[squared]),
    ("With cross-entropy, the crowding at the cut", "width", both[~squared]),
]:
    report.check(
        f"{subject} warns wherever a narrow head is off by more than 10% and two standard errors.",
        (strays(points) * ~points["caveat_kinds"].str.contains(kind)).sum(skipna=False),
        what="such points with no warning",
        at_most=0,
        fmt=".0f",
    )
check_median(
    "Where a narrow tied head has no caveat, the theory predicts it across the map.",
    gaps[gaps["case"] != "narrow untied"],
)
crowded = both[both["caveat_kinds"].str.contains("width")]
report.glue(
    deepest=both["gap"].min(skipna=False),
    off_squared=strays(both[squared]).sum(skipna=False),
    off_convex=strays(both[~squared]).sum(skipna=False),
    crowded=len(crowded),
    crowded_gap=crowded["gap"].median(skipna=False),
)

# %% [markdown]
# The theory fails in one direction: it overstates the error on the peak, and the gap reaches {glue}`deepest:.0%`. With the squared loss
# {glue}`off_squared:.0f` points are far off, and with cross-entropy {glue}`off_convex:.0f`. So a convex loss removes the jumps and leaves the
# failure, whose cause is the width. Both alarms are needed, since on the untied head's peak (c) only the jump share warns. The crowding is
# cautious: it warns at {glue}`crowded` points, whose median gap is only {glue}`crowded_gap:.0%`. As the divergence grows with $d$, the patch may be
# larger for a larger head; we have not measured that.
#
# Here is every comparison of test errors in this chapter. A point *strays* if training is off by more than 10% and by more than
# two standard errors.

# %% tags=["hide-input"]
gaps = study(*cases)[2]
gaps["strays"], gaps["warned"] = strays(gaps), gaps["caveats"] != ""
gaps["unwarned"] = gaps["strays"] * ~gaps["warned"]
titles = {
    "high rank": "width",
    "low rank": "width",
    "square": "map of widths",
    "cross_entropy": "map of widths",
    "sphere": "length",
    "uneven": "length",
    "student": "heavy tails",
    "symmetric": "untied",
    "product": "untied",
    "everything": "all at once",
}
groups = gaps.groupby(gaps["case"].replace(titles).rename("change"))
report.table(
    pd.DataFrame(
        {
            "points": groups.size(),
            "with a caveat": groups["warned"].sum(),
            "stray": groups["strays"].sum(skipna=False),
            "stray with no caveat": groups["unwarned"].sum(skipna=False),
        }
    ),
    formats=".0f",
)
report.check(
    "For realistic heads, every point that is off by more than 10% and two standard errors has a caveat.",
    gaps["unwarned"],
    reduce="mean",
    what="share of all points that stray with no caveat",
    at_most=0,
    worst=0.05,
    fmt=".1%",
)

# %% [markdown]
# That is less than it seems. Like the limit on the crowding, the caveat for heavy tails was written after we saw the gap in
# {numref}`realistic_heads-tokens`a. The theory itself is about $d \to \infty$, and cannot
# say how large a $d$ is enough. There are four more limits.
#
# - **An untied head on tokens that are not Gaussian** has no theory here, and `solve` refuses it. A real head is both.
# - **A narrow untied head is not always solved.** The search can reach its limit of work, and `solve` then raises an error. With
#   the settings of {numref}`realistic_heads-where_it_holds`c, we met that past the peak.
# - **A steep covariance** gives $\tilde S_0$ a dominant mode, whose scores are not Gaussian. `solve` then gives a caveat
#   (exercise 2).
# - **Tokens that depend on each other** within a sample have no theory ({doc}`limits_of_the_theory`).
#
# ## Exercises
#
# **1.** For a target of low rank a narrow head beat a wide one at the same $\lambda$. Can the wide one catch up by tuning its weight
# decay?
#
# :::{admonition} Solution
# :class: dropdown
# Only in part. To remove the bulk it needs $\varepsilon \approx 2\delta$, and then every eigenvalue of the signal loses that much too.
# The second cut removes the bulk and leaves the signal alone. The folded cell tunes both heads.
# :::

# %% tags=["hide-cell"]
for width in (1, low_kappa0):
    head = low_rank.replace(alpha=width_alpha, width=width)
    tuned = hd.best_weight_decay(head, store=store)
    print(f"κ = {width}: test error {tuned.test_error:.4f}, mse {tuned.mse:.3f}")

# %% [markdown]
# **2.** With variances $c_i \propto i^{-a}$, how steep may the covariance be before `solve` warns?
#
# :::{admonition} Solution
# :class: dropdown
# The largest eigenvalue of $\tilde S_0$ is of the order of $c_1$, and it dominates once its square is a fair share of
# $\sum_i c_i^2$. That sum grows with $d$ only for $a \le 1/2$, so beyond that a larger $d$ does not help.
# :::

# %% tags=["hide-cell"]
for exponent in (0.5, 1.0):
    steep = np.arange(1, d + 1) ** -exponent
    inputs = hd.Tokens(covariance=steep / steep.mean())
    caveats = hd.solve(problem.replace(inputs=inputs), store=store).caveats
    print(f"a = {exponent}:", ", ".join(each.kind for each in caveats) or "no caveat")
