# %% [markdown]
# # Real transformers
#
# The paper says that its spectra agree qualitatively with those of trained transformers. In the
# two models examined here the picture is similar and its meaning is not: a few singular values do
# stand above a bulk, but the heads keep their full rank, are not tied, and, in the one model that
# we edit, need their bulk.

# %% tags=["parameters"]
decoder = "distilbert/distilgpt2"  # a Hugging Face name or a folder; a GPT-2, as it is also run
encoder = "google-bert/bert-base-uncased"  # any model that `hdattention inspect` reads
untrained = False  # True puts tiny random models in their place, and downloads nothing
passages = 12  # how many of the 12 fixed passages to use
keep = [24, 48]  # numbers of singular values to keep in every head
seed = 0

# %% tags=["hide-input"]
import os
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from hdattention import plotting, pretrained
from hdattention.report import Report, summarize

os.environ.update(HF_HUB_DISABLE_PROGRESS_BARS="1", HF_HUB_VERBOSITY="error")
warnings.filterwarnings("ignore", "IProgress not found")
report = Report("real_transformers")

# %% [markdown]
# ## What to look for
#
# In the theory, a trained head is a noisy copy of its target with the small eigenvalues cut off:
# $\hat S = \eta\,\mathrm{ReLU}(S_0 + \delta Z - \varepsilon \mathbb{1})$, where $Z$ is a symmetric
# Gaussian matrix. When the target has a few strong modes, this gives *outliers* that carry what
# was learned, above a *bulk* of noise. Weight decay sets part of the spectrum to zero, and a
# power-law target leaves a heavy tail. The model also assumes that queries and keys are tied.
#
# A real head has no known target, so none of this can be compared number for number. What we can
# do is turn each feature into a question that the weights answer. The likeness is the paper's
# claim {cite:p}`boncoraglio_single_head`; the sharp questions are this book's, and a "fails" below
# says that a feature of the model does not carry over, not that the theory of that model is wrong.
#
# This is the only chapter that downloads anything: a model that predicts the next token, and one
# that fills in masked tokens.

# %%
if untrained:
    scratch = tempfile.TemporaryDirectory()
    models = {f"untrained {i}": pretrained.untrained(Path(scratch.name, i), int(i)) for i in "12"}
else:
    try:
        models = {name: pretrained.read(name) for name in (decoder, encoder)}
    except pretrained.UnavailableError as error:
        report.skip(f"It needs two pretrained models, but {error}.")

gpt = next(iter(models.values()))
heads = pd.concat({name: m.statistics() for name, m in models.items()}, names=["model", None])

# %% tags=["hide-input"]
titles = {name: Path(name).name for name in models}
report.table(
    pd.DataFrame(
        [name, m.revision or "none", m.layers * m.heads, m.d, m.p] for name, m in models.items()
    ).set_axis(["model", "revision", "heads", "$d$", "$p$"], axis=1),
    "**Tiny random stand-ins.** This run only exercises the code: its figures and numbers say "
    "nothing about real transformers, and the text does not describe them."
    if untrained
    else "The checkpoints, with the commit at which each was read.",
)
report.glue(gpt=titles[next(iter(models))], heads=len(heads), p=gpt.p, d=gpt.d)

# %% [markdown]
# ## A head and its null
#
# Biases aside, a real head scores a pair of tokens by $x^\top M y / \sqrt p$, where
#
# $$
# M = W_Q W_K^\top, \qquad W_Q, W_K \in \mathbb{R}^{d \times p}.
# $$
#
# Most of our questions concern $M$ and not its factors, since $W_Q \to W_Q A$, $W_K \to W_K A^{-\top}$ changes them and
# leaves $M$ alone. It need not be symmetric, so singular values $s_1 \ge \dots \ge s_p$ take the place
# of eigenvalues. The other $d - p$ are zero by construction.

# %%
gpt.head(layer=0, head=3).singular_values[:8].round(2)

# %% [markdown]
# Any product of two matrices has a largest singular value and a spread of smaller ones. To see
# what training added we need a *null*: the product of two independent Gaussian factors of the same
# shape, each scaled to the mean square of the real one. This is what a head looks like at a random
# start, up to its size. Every statistic below stands beside its value in seeded draws of that null.

# %% tags=["hide-input"]
fig, axes = plotting.panels(2, sharey=True)
for ax, (name, model) in zip(axes, models.items(), strict=False):
    pretrained.plot_spectra(ax, model.spectra())
    ax.set_title(titles[name], parse_math=False)
    ax.label_outer()
plotting.legend(axes[0], loc="lower left")
report.figure(
    "spectra",
    fig,
    caption=f"""The singular values of all {len(heads)} heads, a line a head, on logarithmic axes.
    At each index the narrow dark band holds 98% of the null's draws. Most heads start above it,
    cross it in the middle and end below it. A power law would be a straight line.""",
    alt="""Two bundles of falling curves, one for each model. They fan out above a narrow dark band
    at the first few indices, gather around it in the middle, and drop at the last indices.""",
)

# %% [markdown]
# Each question below is a test that one head passes or not. A claim *holds* if two thirds of the
# heads pass in both models, holds *in part* if one third pass in either, and otherwise *fails*. The
# thresholds are round numbers and are not tuned to the result. The table `heads` has every head's
# numbers, so you can apply your own.


# %% tags=["hide-input"]
def check_heads(claim, passed, what, expect):
    shares = passed.groupby(level="model").mean()
    bounds = {"at_least": 2 / 3, "partly": 1 / 3, "fmt": ".0%"}
    report.check(claim, shares, what=f"share of each model's heads {what}", expect=expect, **bounds)


def by_layer(*statistics):
    fig, axes = plotting.panels(2 * len(statistics), height=2.4, sharex="col", sharey="row")
    for row, statistic in zip(axes.reshape(-1, 2), statistics, strict=True):
        for ax, name in zip(row, models, strict=False):
            pretrained.plot_statistic(ax, heads.loc[name], statistic)
            ax.label_outer()
    for ax, title in zip(axes, titles.values(), strict=False):
        ax.set_title(title, parse_math=False)
    plotting.legend(fig)
    return fig


width = pd.Series({name: m.p for name, m in models.items()}).reindex(heads.index, level="model")
typical = heads.median()

# %% [markdown]
# ## A bulk with outliers
#
# Call a singular value an *outlier* if it lies above the null's edge, the value that the null's
# largest singular value exceeds in one draw of a hundred. This definition needs care, for it can err
# both ways.
#
# - **It can miss outliers.** The null is matched to the factors' whole variance, outliers included.
#   A strong mode therefore lifts the edge, and can hide a weaker one. So we also count *by median*,
#   with the null scaled to the head's median singular value, which a few large ones barely move.
# - **It can count what is only a wide bulk.** The null is narrow, and the top of any wider
#   spectrum crosses its edge. In the theory an outlier is detached. So we also measure the *gap*,
#   the largest ratio $s_i / s_{i+1}$ in the upper half of the spectrum.
#
# A count above zero thus shows that a head is not a product of Gaussian factors. It does not show
# that the modes counted are signal, or that the others are noise.

# %% tags=["hide-input"]
report.figure(
    "outliers",
    by_layer("outliers", "outliers_by_median", "gap"),
    caption="""Outliers counted against the variance-matched null (top) and by median (middle), and
    the largest gap (bottom). A point is a head. Nearly every head has outliers, but in many they
    are not set apart from the rest.""",
    alt="""Six scatter plots against layer. Outlier counts lie mostly between one and fifteen, where
    the null has none. Gap ratios spread from the null's value, just above one, to about two.""",
)
check_heads(
    "A real head has a few singular values above the edge of a Gaussian bulk.",
    heads["outliers"].between(1, width / 4),
    "with from 1 to $p/4$ outliers",
    expect="holds",
)
check_heads(
    "The upper half of a real head's spectrum has a gap.",
    heads["gap"] >= 1.2,
    "with a gap ratio of 1.2 or more",
    expect="in part",
)
report.glue(**typical[["outliers", "outliers_by_median", "gap", "gap_null"]])

# %% [markdown]
# The median head has {glue}`outliers:g` outliers, or {glue}`outliers_by_median:g` by median. Its
# largest gap is {glue}`gap:.2f`, against {glue}`gap_null:.2f` in the null. The picture of a bulk
# with something above it is right, though that something is often a shoulder and not a separate peak.
#
# ## Rank collapse and heavy tails
#
# In the theory, weight decay makes eigenvalues exactly zero. Training that stops after a finite time
# will not give exact zeros, so let the *rank* count the singular values above $s_1/100$. Two softer
# measures are the *stable rank* $\sum_i s_i^2 / s_1^2$, and the *entropy rank*
# $\exp(-\sum_i \pi_i \log \pi_i)$ with $\pi_i = s_i / \sum_j s_j$.
#
# For the tail we fit no exponent: {glue}`p` values are too few to tell a power law from other
# curves. We ask only whether the spectrum falls far enough to be one. The theory's targets fall like
# $i^{-\gamma}$ with $\gamma > 1/2$, so a head that has learned such a tail has a ratio of largest to
# median singular value of at least about $\sqrt{p/2}$.

# %% tags=["hide-input"]
report.figure(
    "ranks",
    by_layer("stable_rank", "entropy_rank", "tail"),
    caption="""The stable rank (top) is well below the null's, because it is set by the largest
    singular value. The entropy rank (middle) weighs them all, and is close to the null's in most
    heads. Few heads have a long tail (bottom).""",
    alt="""Six scatter plots against layer. Stable ranks are about half the null's. Entropy ranks sit
    just under the null's, with a few far below. Largest over median is mostly between two and four.""",
)
check_heads(
    "The rank of a real head collapses.",
    heads["rank"] <= 0.9 * width,
    "that have lost a tenth of their rank $p$",
    expect="fails",
)
check_heads(
    "A real head has a tail as heavy as the theory's power laws.",
    heads["tail"] >= np.sqrt(width / 2),
    r"with largest / median of $\sqrt{p/2}$ or more",
    expect="fails",
)
report.glue(
    **typical.filter(regex="_rank|tail"),
    full=(heads["rank"] == width).mean(),
    lowest=heads["rank"].min(),
    needed=np.sqrt(gpt.p / 2),
    heavier=(heads["outliers_by_median"] > 0).mean(),
)

# %% [markdown]
# The rank is full in {glue}`full:.0%` of the heads, and never below {glue}`lowest`. The median stable
# rank of {glue}`stable_rank:.0f`, against {glue}`stable_rank_null:.0f` in the null, might suggest
# otherwise, but it only restates that $s_1$ is large: the entropy rank is
# {glue}`entropy_rank:.0f` against {glue}`entropy_rank_null:.0f`.
#
# The tails are heavier than the null's in {glue}`heavier:.0%` of the heads, and in that weak sense
# the paper's likeness is there. But the median ratio is {glue}`tail:.1f`, where the null has
# {glue}`tail_null:.1f` and the slowest power law would need {glue}`needed:.1f`.
#
# ## Tied and balanced factors
#
# A tied head has $M = W W^\top$, which is symmetric and has no negative eigenvalue. The *symmetric
# share* $\|M + M^\top\|_F^2 / (4\|M\|_F^2)$ tests the first property. It is 1 for a symmetric matrix
# and about $1/2$ for a random one. The *tying* $\operatorname{Tr} M / \sum_i s_i$ tests both: it is 1
# exactly when $M$ can be written as $W W^\top$.
#
# Even untied factors should show the mark of weight decay. Of all the ways to factor $M$, a minimum
# of the penalised loss uses the cheapest, for which the *balance*
#
# $$
# \frac{2 \sum_i s_i}{\|W_Q\|_F^2 + \|W_K\|_F^2} \le 1
# $$
#
# equals 1. That equality is what turns weight decay into a nuclear norm ({doc}`factorization_bias`).

# %% tags=["hide-input"]
report.figure(
    "tying",
    by_layer("symmetric_share", "tying", "balance"),
    caption="""A tied head at a minimum of the penalised loss would have the value 1 in all three
    rows. Real heads are somewhat more symmetric than the null, with either sign of the trace. Their
    balance is high, but so is the null's, which depends on the sizes of each head's two factors.""",
    alt="""Six scatter plots against layer. Symmetric shares lie mostly just above one half, tying is
    scattered around zero, and balance lies around its null, a little below one.""",
)
check_heads(
    "The queries and keys of a real head are tied.",
    heads["tying"] >= 0.9,
    "with a tying of 0.9 or more",
    expect="fails",
)
check_heads(
    "The factors of a real head are clearly better balanced than random ones.",
    heads["balance"] >= (1 + heads["balance_null"]) / 2,
    "whose balance is at least halfway from the null's to 1",
    expect="fails",
)
report.glue(
    **typical[["symmetric_share", "balance", "balance_null"]],
    tied=(heads["tying"] >= 0.9).sum(),
    negative=(heads["tying"] < 0).mean(),
)

# %% [markdown]
# Only {glue}`tied` of the {glue}`heads` heads can be called tied. The median symmetric share is
# {glue}`symmetric_share:.2f`, and {glue}`negative:.0%` of the heads have a negative trace, which no
# tied head can have. The median balance of {glue}`balance:.3f` looks like a success for the theory
# until it is set beside the null's {glue}`balance_null:.3f`. Two tall random matrices of the same
# variance are nearly balanced already, so this number is no evidence of weight decay at work.
#
# ## Is the bulk noise?
#
# Shapes cannot settle this; an intervention can. If the bulk is noise, deleting it should cost
# little, and another draw of it should serve as well. We edit $M$ in every head of {glue}`gpt` at
# once, and measure the loss of next-token prediction. Only $W_Q$ is rewritten, so the biases act as
# before.
#
# | edit | what is left of $M$ | what it tells us |
# |---|---|---|
# | all removed | nothing | what $M$ is worth in all |
# | outliers only | the outliers | whether the bulk can go |
# | outliers rescaled | the outliers, scaled up to the norm of $M$ | whether the loss is only from smaller scores |
# | bulk redrawn | all singular values; the bulk's query directions are random | whether any noise will do |
# | bulk only | the bulk | whether the outliers matter |
# | random removed | all but as many random bulk modes as there are outliers | whether they matter more than others |
#
# The text is `pretrained.PASSAGES`: short pieces of English in different genres, written by a
# language model for this book, so the checkpoint was not trained on them. Each edit is compared
# with the trained model on the same passage.

# %%
edits = ["all removed", "outliers only", "outliers rescaled", "bulk redrawn"]
edits += ["bulk only", "random removed", "as trained"]
try:
    losses = pretrained.truncate(gpt, pretrained.PASSAGES[:passages], edits + keep, seed=seed)
except pretrained.UnavailableError as error:
    report.skip(f"It needs the model's tokenizer, but {error}.")

# %% tags=["hide-input"]
increase = summarize(losses, "edit", "increase").set_index("edit")
tokens = losses.drop_duplicates("passage")["tokens"]
fig, (left, right) = plotting.panels(2, width_ratios=[1, 1.1])
for edit, row in increase.loc[edits[:-1]].iterrows():
    left.barh(edit, row["mean"], xerr=row["sem"], color=plotting.color("tied"), label=edit)
left.set(title="(a) every head edited", xlabel="rise in loss (nats)")
left.invert_yaxis()
ladder = losses[losses["edit"].str.contains("top|all removed|as trained")]
plotting.runs(
    right, ladder, "kept", "increase", linestyle="-", linewidth=1, label="the $k$ largest"
)
for edit, marker in [("outliers only", "s"), ("bulk only", "D")]:
    look = {"color": plotting.color("theory"), "marker": marker, "label": edit}
    plotting.runs(right, losses[losses["edit"] == edit], "kept", "increase", **look)
right.set(
    title="(b) against the modes kept", xlabel="modes a head, $k$", ylabel="rise in loss (nats)"
)
plotting.legend(right)
report.figure(
    "truncation",
    fig,
    caption=f"""The rise in next-token loss over the trained model: means over {len(tokens)} passages
    ({tokens.sum():,} tokens), with one standard error. The random edits use one draw. If the bulk
    were noise, the curve in (b) would reach zero once the outliers were kept. Instead it falls
    all the way through the bulk.""",
    alt="""Bars show that keeping only the outliers, or redrawing the bulk, raises the loss about as
    much as deleting the whole matrix. A curve of loss against modes kept falls steadily to zero.""",
)
rise = increase["mean"]
bounds = {"at_most": 0.1, "partly": 0.5, "fmt": ".0%", "expect": "fails"}
report.check(
    "In the edited decoder the bulk is noise: the model does as well without it.",
    rise["outliers only"] / rise["all removed"],
    what="cost of deleting the bulk, as a share of the cost of deleting all of $M$",
    **bounds,
)
report.check(
    "In the edited decoder the bulk is noise: another draw of it does as well.",
    rise["bulk redrawn"] / rise["all removed"],
    what="cost of redrawing the bulk, as a share of the cost of deleting all of $M$",
    **bounds,
)
each = losses.pivot(index="passage", columns="edit", values="loss")
report.check(
    "In the edited decoder the outliers matter more than as many modes of the bulk.",
    (each["bulk only"] > each["random removed"]).mean(),
    what="share of passages on which deleting the outliers costs more",
    at_least=0.9,
    fmt=".0%",
)
report.glue(
    **each[edits].mean().rename(lambda edit: edit.replace(" ", "_")),
    worse=(each["outliers only"] > each["bulk only"]).sum(),
    passages=len(each),
)

# %% [markdown]
# The loss is {glue}`as_trained:.2f` nats a token as trained, and {glue}`all_removed:.2f` with $M = 0$.
# With the outliers alone it is {glue}`outliers_only:.2f`, so nearly everything that $M$ gave is
# gone. Restoring the size of the scores does not help ({glue}`outliers_rescaled:.2f`), nor does a
# fresh bulk ({glue}`bulk_redrawn:.2f`). The model needs this particular bulk.
#
# The outliers do matter. Without them the loss is {glue}`bulk_only:.2f`, where removing as many
# other modes gives {glue}`random_removed:.2f`; they are also larger, which may be all the reason.
# Yet the bulk alone beats the outliers alone on {glue}`worse` of the {glue}`passages` passages. A
# spectrum that looks like signal over noise need not be one, and is no guide to what can be pruned.
#
# ## Where the comparison stops
#
# **Real heads are narrow.** The theory assumes that the width is at least the rank that training
# would choose. Here $p$ = {glue}`p` and $d$ = {glue}`d`. A head that could use more than $p$
# directions would fill all of them with signal, and show neither zeros nor a bulk of noise. That
# fits what we found, but we have not tested it. Even in the theory, the bulk is pure noise only when
# the target has few strong modes.
#
# **Real tokens are not isotropic.** The theory's tokens have the same variance in every direction,
# so a singular value measures its mode's effect on the scores. Real tokens do not, and $M$ also
# leaves out the biases and the gain of the layer norm. The first exercise shows what changes.
#
# **The edits are blunt.** All heads change at once and nothing is retrained, so the damage in one
# layer changes the input of the next. The error bars cover the choice of passages, not of model.
#
# **These are two small models,** trained on other losses and not to a minimum. Others may differ.
# {doc}`/inspect` shows how to put the same questions to yours:
#
# ```bash
# hdattention inspect HuggingFaceTB/SmolLM2-135M-Instruct --figure heads.png
# ```
#
# ## Exercises
#
# **1.** The tokens are independent, with mean zero and covariance $C$. Which matrix has singular
# values that measure each mode's effect on the scores?
#
# :::{admonition} Solution
# :class: dropdown
# Write $x = C^{1/2} \tilde x$ with $\tilde x$ isotropic. The score is
# $\tilde x^\top C^{1/2} M C^{1/2} \tilde y / \sqrt p$, so the matrix is $C^{1/2} M C^{1/2}$, and the
# score's variance is the sum of its squared singular values over $p$. An outlier of $M$ may only
# make up for a direction in which the tokens barely vary.
# :::
#
# **2.** A balanced head has $p - 1$ singular values equal to 1, and one equal to $a$. How does the
# edge of its variance-matched null move with $a$?
#
# :::{admonition} Solution
# :class: dropdown
# By balance, each factor has the squared norm $p - 1 + a$. The null scales with the product of the
# two norms, so its edge is $1 + (a - 1)/p$ times what it is at $a = 1$. An outlier $p$ times the
# bulk about doubles the edge, and hides any mode in between. The median has not moved.
# :::
