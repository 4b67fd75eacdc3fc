# %% [markdown]
# # Real transformers
#
# The paper says that its spectra agree qualitatively with those of trained transformers. In the
# two models examined here a few singular values do stand above a bulk, and seen through the tokens
# that a head really gets, the tail is heavy; but the heads keep their rank, are not tied, and, in
# the one model that we edit, need their bulk.

# %% tags=["parameters"]
decoder = "distilbert/distilgpt2"  # a GPT-2, as a Hugging Face name or a folder
encoder = "google-bert/bert-base-uncased"  # any text model that `inspect` reads
untrained = False  # True puts tiny random models in their place, and downloads nothing
passages = 12  # how many of the 12 fixed passages to use
keep = [24, 48]  # numbers of singular values to keep in every head
seed = 0
narrow_d = 120  # the dimension of the narrow head; its width is a twelfth of it
narrow_alphas = [0.4, 100.0]  # training is run at the first
narrow_decays = [0.03, 1.0, 2.0]  # the later alphas take only the first
token_d = 100  # the dimension to which the real tokens are projected
token_alphas = [0.15, 0.25, 0.4]
seeds = 3
store = "results"

# %% tags=["hide-input"]
import os
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import hdattention as hd
from hdattention import plotting, pretrained
from hdattention.report import Report, compare, summarize

os.environ.update(HF_HUB_DISABLE_PROGRESS_BARS="1", HF_HUB_VERBOSITY="error")
warnings.filterwarnings("ignore", "IProgress not found")
report = Report("real_transformers", lead="spectra", store=store)

texts = pretrained.PASSAGES[:passages]
try:
    if untrained:
        scratch = tempfile.TemporaryDirectory()
        folders = {f"untrained {i}": Path(scratch.name, i) for i in "12"}
        models = {name: pretrained.untrained(at, int(at.name)) for name, at in folders.items()}
    else:
        models = {name: pretrained.read(name) for name in (decoder, encoder)}
    for model in models.values():
        model.in_metric(texts)  # runs nothing yet, but fetches the tokenizer
except pretrained.UnavailableError as error:
    report.skip(f"It needs two pretrained models, but {error}.")
gpt, gpt_name = next(iter(models.values())), Path(next(iter(models))).name


def statistics(checkpoints):
    tables = {name: m.statistics(store=store).assign(p=m.p) for name, m in checkpoints.items()}
    return pd.concat(tables, names=["model", None])


def check_heads(claim, values, passed, what, expect):
    each = passed.astype(float).where(values.notna()).groupby(level="model")
    bounds = {"at_least": 2 / 3, "worst": 1 / 3, "fmt": ".0%", "reduce": "mean"}
    report.check(claim, each, what=f"share of each model's heads {what}", expect=expect, **bounds)


def name_panels(axes):
    for ax, letter, name in zip(axes, "abcdef", [*models] * 3, strict=False):
        ax.set_title(f"({letter}) {Path(name).name}", parse_math=False)


def by_layer(heads, *columns):
    fig, axes = plotting.panels(2 * len(columns), height=2.5, sharex="col", sharey="row")
    for row, column in zip(axes.reshape(-1, 2), columns, strict=True):
        for ax, name in zip(row, models, strict=False):
            pretrained.plot_statistic(ax, heads.loc[name], column)
            ax.label_outer()
    name_panels(axes)
    plotting.legend(fig)
    return fig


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

# %% tags=["hide-input"]
report.table(
    pd.DataFrame(
        [name, m.revision or "none", m.layers * m.heads, m.d, m.p] for name, m in models.items()
    ).set_axis(["model", "revision", "heads", "$d$", "$p$"], axis=1),
    "**Tiny random stand-ins.** This run only exercises the code: its figures and numbers say "
    "nothing about real transformers, and the text does not describe them."
    if untrained
    else "The checkpoints, with the commit at which each was read.",
)
count = sum(model.layers * model.heads for model in models.values())
report.glue(gpt=gpt_name, heads=count, p=gpt.p, d=gpt.d)

# %% [markdown]
# (real_transformers-null)=
# ## A head and its null
#
# Biases aside, a real head scores a pair of tokens by $x^\top M y / \sqrt p$, where
#
# $$
# M = W_Q W_K^\top
# $$
#
# and both factors are $d \times p$.
# Most of our questions concern $M$ and not its factors, since $W_Q \to W_Q A$,
# $W_K \to W_K A^{-\top}$ changes them and leaves $M$ alone. It need not be symmetric, so singular values $s_1 \ge \dots \ge s_p$ take the place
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
for ax, model in zip(axes, models.values(), strict=False):
    pretrained.plot_spectra(ax, model.spectra(store=store))
    ax.label_outer()
name_panels(axes)
plotting.legend(axes[0], loc="lower left")
report.figure(
    "spectra",
    fig,
    caption=r"""The singular values of $W_Q W_K^\top$ in every head of two models, a line a head. The
    narrow dark band holds 98% of the draws of a null with Gaussian factors. Most heads start above
    it, cross it in the middle and end below it. A power law would be a straight line.""",
    alt="""Two bundles of falling curves, one for each model. They fan out above a narrow dark band
    at the first few indices, gather around it in the middle, and drop at the last indices.""",
)

# %% [markdown]
# Each question below is a test that one head passes or not. A claim *holds* if two thirds of the
# heads pass in both models, holds *in part* if one third pass in both, and otherwise *fails*. The
# thresholds are round numbers and are not tuned to the result. Every head's numbers are in one
# table, so you can apply your own.

# %%
table = gpt.statistics(store=store)
table[["layer", "head", "outliers", "tail", "tail_null"]].head(3).round(2)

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
heads = statistics(models)
typical = heads.median(skipna=False)
report.figure(
    "outliers",
    by_layer(heads, "outliers", "outliers_by_median", "gap"),
    caption="""Outliers counted against the variance-matched null (a, b) and by median (c, d), and
    the largest gap (e, f). A point is a head. Nearly every head has outliers, but in many they
    are not set apart from the rest.""",
    alt="""Six scatter plots against layer. Outlier counts lie mostly between one and fifteen, where
    the null has none. Gap ratios spread from the null's value, just above one, to about two.""",
)
check_heads(
    "A real head has a few singular values above the edge of a Gaussian bulk.",
    heads["outliers"],
    heads["outliers"].between(1, heads["p"] / 4),
    "with from 1 to $p/4$ outliers",
    expect="holds",
)
check_heads(
    "The upper half of a real head's spectrum has a gap.",
    heads["gap"],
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
heads = statistics(models)
typical = heads.median(skipna=False)
report.figure(
    "ranks",
    by_layer(heads, "stable_rank", "entropy_rank", "tail"),
    caption="""The stable rank (a, b) is well below the null's, because it is set by the largest
    singular value. The entropy rank (c, d) weighs them all, and is close to the null's in most
    heads. Few heads have a long tail (e, f).""",
    alt="""Six scatter plots against layer. Stable ranks are about half the null's. Entropy ranks sit
    just under the null's, with a few far below. Largest over median is mostly between two and four.""",
)
check_heads(
    "The rank of a real head's weights collapses.",
    heads["rank"],
    heads["rank"] <= 0.9 * heads["p"],
    "that have lost a tenth of their rank $p$",
    expect="fails",
)
check_heads(
    "The weights of a real head have a tail as heavy as the theory's power laws.",
    heads["tail"],
    heads["tail"] >= np.sqrt(heads["p"] / 2),
    r"with largest / median of $\sqrt{p/2}$ or more",
    expect="fails",
)
report.glue(
    **typical.filter(regex="_rank|tail"),
    full=(heads["rank"] == heads["p"]).mean(),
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
heads = statistics(models)
typical = heads.median(skipna=False)
report.figure(
    "tying",
    by_layer(heads, "symmetric_share", "tying", "balance"),
    caption="""A tied head at a minimum of the penalised loss would have the value 1 in every
    panel. Real heads are somewhat more symmetric than the null, with either sign of the trace. Their
    balance is high, but so is the null's, which depends on the sizes of each head's two factors.""",
    alt="""Six scatter plots against layer. Symmetric shares lie mostly just above one half, tying is
    scattered around zero, and balance lies around its null, a little below one.""",
)
check_heads(
    "The queries and keys of a real head are tied.",
    heads["tying"],
    heads["tying"] >= 0.9,
    "with a tying of 0.9 or more",
    expect="fails",
)
check_heads(
    "The factors of a real head are clearly better balanced than random ones.",
    heads["balance"],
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
losses = pretrained.truncate(gpt, texts, edits + keep, seed=seed, store=store)

# %% tags=["hide-input"]
increase = summarize(losses, "edit", "increase").set_index("edit")
tokens = losses.drop_duplicates("passage")["tokens"]
fig, (left, right) = plotting.panels(2, width_ratios=[1, 1.1])
for edit, row in increase.loc[edits[:-1]].iterrows():
    look = {"marker": "o", "color": plotting.color("tied"), "label": f"_{edit}"}
    left.errorbar(row["mean"], [edit], xerr=row["sem"], **look)
left.set(title="(a) every head edited", xlabel="rise in loss (nats)", xlim=0, ylabel="edit")
left.grid(axis="y", alpha=0.4)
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
    alt="""Points show that keeping only the outliers, or redrawing the bulk, raises the loss about as
    much as deleting the whole matrix. A curve of loss against modes kept falls steadily to zero.""",
)
rise = increase["mean"]
bounds = {"at_most": 0.1, "worst": 0.5, "fmt": ".0%", "expect": "fails"}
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
    np.heaviside(each["bulk only"] - each["random removed"], 0),
    reduce="mean",
    what="share of passages on which deleting the outliers costs more",
    at_least=0.9,
    fmt=".0%",
)
report.glue(
    **each[edits].mean(skipna=False).rename(lambda edit: edit.replace(" ", "_")),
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
# Why do these heads look so little like the theory's? Two of its assumptions are far off: its
# tokens are isotropic, and its heads are wide. The next sections put each to the test.
#
# (real_transformers-inputs)=
# ## In the metric of the inputs
#
# If tokens vary equally in every direction, a singular value of $M$ measures its mode's effect on
# the scores. Real tokens have a mean $\bar x$ and a covariance $C$. Write
# $x = \bar x + C^{1/2} u$ with $u$ isotropic. The part of a score that depends on both tokens is then
# given by
#
# $$
# \tilde M = C^{1/2} M C^{1/2},
# $$
#
# so this is the matrix to compare with the theory's. Its singular values need only the $p \times p$
# covariances of the head's queries and of its keys. We run each model on the last six passages, and
# take $C$ from the tokens that enter each layer.
#
# A spread of variances gives *any* matrix a tail. So the null must see the same tokens: its two
# Gaussian factors are also multiplied by $C^{1/2}$.

# %%
seen = gpt.in_metric(pretrained.PASSAGES[6:])
seen.statistics(store=store)[["tail", "tail_null"]].median().round(1)

# %% tags=["hide-input"]
in_metric = {
    name: seen if model is gpt else model.in_metric(pretrained.PASSAGES[6:])
    for name, model in models.items()
}
plain, heads = statistics(models), statistics(in_metric)
fig, axes = plotting.panels(4, height=2.9, sharey="row")
for above, below, (name, model) in zip(axes[:2], axes[2:], in_metric.items(), strict=False):
    pretrained.plot_spectra(above, model.spectra(store=store))
    pretrained.plot_statistic(below, heads.loc[name], "tail")
name_panels(axes)
plotting.legend(axes[0], loc="lower left")
plotting.legend(axes[3], loc="upper right", ncols=2, columnspacing=0.5)
report.figure(
    "metric",
    fig,
    caption=r"""Every head in the metric of its inputs. (a, b) The singular values of $\tilde M$, a
    line a head. Each layer has its own null, and the dark band is their median. (c, d) The largest
    over the median singular value. The tokens alone give the null a tail, and most heads have a
    heavier one still.""",
    alt="""Two bundles of steeply falling curves start above a dark band. Two scatter plots against
    layer show ratios of about ten to a hundred, above the null's marks at three to fifteen.""",
)
check_heads(
    "In the metric of its inputs, a real head has a tail as heavy as the theory's power laws.",
    heads["tail"],
    heads["tail"] >= np.sqrt(heads["p"] / 2),
    r"with largest / median of $\sqrt{p/2}$ or more",
    expect="holds",
)
check_heads(
    "In the metric of its inputs, a real head's tail is heavier than its tokens alone would give.",
    heads["tail"],
    heads["outliers_by_median"] > 0,
    "with largest / median above 99% of the null's draws",
    expect="holds",
)
check_heads(
    "In the metric of its inputs, the rank of a real head collapses.",
    heads["rank"],
    heads["rank"] <= 0.9 * heads["p"],
    "that have lost a tenth of their rank $p$",
    expect="fails",
)
columns = {"tail": "largest / median", "entropy_rank": "entropy rank"}
report.table(
    pd.DataFrame(
        [Path(name).name, matrix]
        + [f"{row[column]:.1f} ({row[f'{column}_null']:.1f})" for column in columns]
        for name in models
        for matrix, table in [("weights", plain), ("in the metric", heads)]
        for row in [table.loc[name].median(skipna=False)]
    ).set_axis(["model", "matrix", *columns.values()], axis=1),
    "Medians over heads, with the null's in brackets.",
)
report.glue(**heads.median(skipna=False)[["gap", "gap_null"]].add_prefix("metric_"))

# %% [markdown]
# The verdict on the tail turns. The tokens alone account for a part of it, more so in the decoder,
# and the rest is learned.
# A large ratio is needed for a power law and does not prove one. Here much of it comes from a few
# modes that now stand apart, with a median gap of {glue}`metric_gap:.2f` against the null's
# {glue}`metric_gap_null:.2f`. In most heads the rank still does not collapse.
#
# Do the modes of $\tilde M$ also rank what the model needs? We repeat the edits with them, on
# passages that had no part in $C$. A covariance does not see $\bar x$, so each edit also changes the
# bias to leave the queries of that mean token as they were, which the edits by weights did not.

# %%
held_out = texts[:6]
modes = ["outliers only", *keep]
by_metric = pretrained.truncate(seen, held_out, modes, store=store)

# %% tags=["hide-input"]
ends = ["all removed", "as trained"]
by_weights = pretrained.truncate(gpt, held_out, modes + ends, store=store)
fig, ax = plotting.panels()
for table, label, like in [(by_weights, "weights", "tied"), (by_metric, "metric", "direct")]:
    rows = pd.concat([table, by_weights[by_weights["edit"] == "as trained"]])
    rows = rows.drop_duplicates(["edit", "passage"])
    top = rows[rows["edit"] != "outliers only"]
    look = {"like": like, "linewidth": 1, "label": f"the $k$ largest, by {label}"}
    plotting.runs(ax, top, "kept", "increase", linestyle="-", **look)
    look |= {"marker": "*", "markersize": 10, "label": f"outliers only, by {label}"}
    plotting.runs(ax, rows[rows["edit"] == "outliers only"], "kept", "increase", **look)
ax.set(xlabel="modes a head, $k$", ylabel="rise in loss (nats)")
plotting.legend(ax)
report.figure(
    "metric_truncation",
    fig,
    caption=f"""The rise in next-token loss when every head keeps its largest modes, chosen by the
    weights alone or in the metric of the inputs. Means over {len(held_out)} held-out passages, with
    one standard error. The metric chooses better, but its outliers are still not enough.""",
    alt="""Two falling curves of loss against modes kept, the one for the metric well below the
    other. Both sets of outliers alone leave a large loss.""",
)
old, new = (summarize(t, "edit", "increase").set_index("edit") for t in (by_weights, by_metric))
tops = [f"top {k}" for k in keep]
report.check(
    "In the edited decoder, the metric of the inputs is the better guide to which modes can go.",
    (new["mean"] / old["mean"])[tops],
    what="cost of keeping $k$ modes by the metric, as a share of that by the weights",
    at_most=0.5,
    worst=1,
    fmt=".0%",
)
report.check(
    "In the metric of its inputs, the edited decoder's bulk is noise: it does as well without it.",
    new["mean"]["outliers only"] / old["mean"]["all removed"],
    what="cost of deleting the bulk, as a share of the cost of deleting all of $M$",
    at_most=0.1,
    worst=0.5,
    fmt=".0%",
    expect="fails",
)
report.glue(k=keep[0], cost_metric=new["mean"][tops[0]], cost_weights=old["mean"][tops[0]])

# %% [markdown]
# Keeping {glue}`k` modes a head costs {glue}`cost_metric:.2f` nats in the metric, against
# {glue}`cost_weights:.2f` by the weights. So anisotropy explains the missing tail, and much of why
# the spectrum was a poor guide. It does not turn the bulk into noise.
#
# (real_transformers-width)=
# ## What a narrow head should show
#
# The paper's head is wide enough to have whatever rank training asks for. These heads have
# $p$ = {glue}`p` and $d$ = {glue}`d`. So we ask the theory what to expect of
# an untied head of width $\kappa = 1/12$. It keeps the $p$ largest singular values of a blurred
# target, each lowered by weight decay ({doc}`realistic_heads`).
#
# A real head's target is unknown, so we try one with more modes than the head can hold, a power law,
# and one with fewer. We also try very much data, since a model that has read billions of tokens has
# an $\alpha = n/d^2$ far above 1.

# %%
targets = {"many modes": hd.PowerLaw(0.6, narrow_d), "few modes": hd.Product(1 / 40)}
narrow = hd.Problem(
    targets["many modes"],
    alpha=narrow_alphas[0],
    weight_decay=narrow_decays[0],
    noise=0.5,
    model="untied",
    width=1 / 12,
)
hd.learned_spectrum(hd.solve(narrow, store=store)).sample[:12].round(2)

# %% tags=["hide-input"]
cases = [(narrow_alphas[0], decay) for decay in narrow_decays]
cases += [(alpha, narrow_decays[0]) for alpha in narrow_alphas[1:]]
index = np.arange(1, round(narrow_d / 12) + 3)
fig, axes = plotting.panels(2, sharey=True)
found = []
for ax, letter, (name, target) in zip(axes, "ab", targets.items(), strict=True):
    problem = narrow.replace(target=target)
    runs = hd.sweep(problem, narrow_d, seeds, weight_decay=narrow_decays, store=store)
    wanted = np.linalg.svdvals(target.sample(narrow_d, np.random.default_rng(0)))[: len(index)]
    ax.plot(index, wanted, "x", color=plotting.color("target"), label="target", zorder=4)
    for (alpha, decay), shade in plotting.ramp(cases).items():
        solution = hd.solve(problem.replace(alpha=alpha, weight_decay=decay), store=store)
        sample = hd.learned_spectrum(solution).sample
        predicted = sample[((index - 0.5) * len(sample) / narrow_d).astype(int)]
        look = {"color": shade, "label": rf"$\alpha$ = {alpha:g}, $\lambda$ = {decay:g}"}
        line = pd.DataFrame({"index": index, "s": predicted, "caveats": " ".join(solution.caveats)})
        plotting.theory(ax, line, "index", "s", **look)
        row = {"target": name, "alpha": alpha, "decay": decay, "rank": 12 * solution.rank}
        row["error"] = solution.test_error
        row["tail"] = predicted[0] / (np.median(predicted[:-2]) or np.nan)
        row["shape"] = predicted[:-2] / predicted[0] / (wanted[:-2] / wanted[0] + 1e-300)
        own = runs[(runs["alpha"] == alpha) & (runs["weight_decay"] == decay)]
        if len(own):
            values = np.stack(own["eigenvalues"])[:, : len(index)]
            points = own.assign(index=[index] * len(own), s=list(values)).explode(["index", "s"])
            plotting.runs(ax, points, "index", "s", **look)
            row["trained"] = 12 * own["rank"].mean(skipna=False)
            row["gap"] = np.linalg.norm(values.mean(0) - predicted) / np.linalg.norm(predicted)
        found.append(row)
    ax.set(title=f"({letter}) {name}", xlabel="index $i$", ylabel="singular value $s_i$")
    ax.set_xticks(index[1::2])
    ax.label_outer()
plotting.legend(fig)
report.figure(
    "narrow",
    fig,
    caption=f"""An untied head with $d$ = {narrow_d} and $p$ = {len(index) - 2}: the theory's singular
    values as lines, and training as points (means of {seeds} seeds). (a) A target with more modes
    than the head fills it. (b) A target with few leaves room for a flat bulk of noise, which much
    data makes small and strong weight decay removes.""",
    alt="""Two plots of singular value against index. In the first, the curves fall smoothly and
    reach zero only beyond the width. In the second, three large values stand above a flat shelf,
    which is low for much data and absent for the strongest weight decay.""",
)
found = pd.DataFrame(found)
many, few = (found[found["target"] == name] for name in targets)
columns = {"target": "target", "alpha": r"$\alpha$", "decay": r"$\lambda$", "rank": "rank / $p$"}
columns |= {"trained": "in training", "tail": "largest / median", "error": "test error"}
report.table(
    found[list(columns)].rename(columns=columns),
    "The predicted rank, tail and test error of the narrow head, and its rank in training.",
    formats={
        "rank / $p$": ".2f",
        "in training": ".2f",
        "largest / median": ".1f",
        "test error": ".3f",
    },
)
report.check(
    "The theory gives the singular values of a trained untied head as narrow as a real one.",
    found.loc[found["alpha"] == narrow_alphas[0], "gap"],
    what="relative distance between the mean trained and the predicted values",
    at_most=0.1,
    worst=0.25,
    fmt=".1%",
    expect="in part",
)
report.check(
    "In theory, a well regularised narrow head keeps its rank if its target has more modes than it.",
    many.loc[many.groupby("alpha")["error"].idxmin(), "rank"],
    reduce="min",
    what=r"least predicted rank over $p$, at the best $\lambda$ tried for each $\alpha$",
    at_least=0.9,
    fmt=".0%",
)
report.check(
    "In theory, with much data such a head holds its target's strongest modes and no bulk of noise.",
    np.abs(many["shape"].iloc[-1] - 1),
    what="relative gap between $s_i/s_1$ in the head and in the target",
    at_most=0.1,
    worst=0.25,
    fmt=".1%",
)
report.glue(narrow_tail=many["tail"].iloc[-1], few_tail=few["tail"].iloc[-1])

# %% [markdown]
# Training has the predicted shapes and ranks. Under the strongest weight decay its largest values fall
# short, as the strong modes do in {doc}`emergence_scaling`. A line is dashed where it depends
# noticeably on the random matrices that this theory samples.
#
# So one should not expect a collapse of rank, nor a bulk of noise, unless data are scarce or the task
# asks a head for fewer modes than it has. If it asks for more, the narrow head keeps its rank even
# under more weight decay than is good for it. With much data all $p$ modes are signal, and deleting
# the lower ones must cost, as it did in {glue}`gpt`. If it asks for fewer, there is a bulk of noise,
# but much data pushes it far below the outliers: the ratio of largest to median is then
# {glue}`few_tail:.0f`, against {glue}`narrow_tail:.1f` for the power law.
#
# Full rank and a bulk that is needed are therefore what the theory predicts for a narrow head with a
# rich task. They count against carrying the wide head's picture over, and not against the theory. We
# chose these targets, so this shows that the explanation can work, and not that it is the cause.
#
# (real_transformers-tokens)=
# ## Training on real tokens
#
# Can the theory cope with real tokens at all? We take the embedding table of {glue}`gpt`, centre it,
# and project it on random directions. A sample is now two rows drawn independently, and the target
# and student are the paper's. The theory is told only the rows' covariance and the spread of their
# length, as in {doc}`realistic_heads`.

# %%
table = gpt.embeddings()
rng = np.random.default_rng(seed)
with threadpool_limits(1):  # threads change the rounding, and the store's key
    gaussians = rng.standard_normal((gpt.d, token_d), np.float32)
    directions, _ = np.linalg.qr(gaussians)
    rows = (table - table.mean(axis=0)) @ directions
real = hd.Tokens.from_array(rows / rows.std())

# %% tags=["hide-input"]
normalised = hd.Tokens.from_array(rows / np.sqrt(np.mean(rows**2, axis=1, keepdims=True)))
gaussian = hd.Problem(hd.MarchenkoPastur(0.5), alpha=1, weight_decay=0.01, noise=0.5)
alphas = np.union1d(token_alphas, np.linspace(min(token_alphas), max(token_alphas), 6).round(4))
paper = hd.learning_curve(gaussian, alpha=alphas, store=store)
fig, axes = plotting.panels(2, sharey=True)
gaps, paper_gaps = [], []
for ax, title, tokens in zip(
    axes, ["(a) as they are", "(b) of one length"], [real, normalised], strict=True
):
    problem = gaussian.replace(inputs=tokens)
    theory = hd.learning_curve(problem, alpha=alphas, store=store)
    runs = hd.sweep(problem, token_d, seeds, alpha=token_alphas, store=store)
    plotting.theory(ax, paper, "alpha", "test_error", like="paper", label="Gaussian tokens")
    plotting.theory(ax, theory, "alpha", "test_error", label="real tokens")
    plotting.runs(ax, runs, "alpha", "test_error", label="real tokens")
    ax.set_title(title)
    ax.label_outer()
    gaps.append(compare(runs, theory, on="alpha")["gap"].to_numpy())
    paper_gaps.append(compare(runs, paper, on="alpha")["gap"].to_numpy())
plotting.legend(fig)
report.figure(
    "real_tokens",
    fig,
    caption=f"""Training on {len(rows):,} token embeddings projected to $d$ = {token_d} (points, means of
    {seeds} seeds), with the theory for their covariance and spread of length, and the paper's for
    Gaussian tokens. In (b) each row is first scaled to the same length, as a norm layer does.""",
    alt="""Two plots of test error against samples. In each, points lie a little above the line for
    real tokens. The grey line for Gaussian tokens is too high in the first and too low in the second.""",
)
report.check(
    "The covariance of real tokens and the spread of their length predict training on them.",
    np.abs(gaps).ravel(),
    reduce="median",
    what="median gap in test error",
    at_most=0.04,
    worst=0.1,
    fmt=".1%",
    expect="in part",
)
report.glue(
    spread=real.spread,
    spread_normalised=normalised.spread,
    gap_low=np.min(gaps),
    gap_high=np.max(gaps),
    paper_low=np.min(paper_gaps),
    paper_high=np.max(paper_gaps),
)

# %% [markdown]
# The spread of length, which is 0 for Gaussian tokens, is {glue}`spread:.1f` for these rows and
# {glue}`spread_normalised:.1f` once they are scaled. Training lies {glue}`gap_low:+.0%` to
# {glue}`gap_high:+.0%` from the theory that knows this and the covariance, and {glue}`paper_low:+.0%`
# to {glue}`paper_high:+.0%` from the one for Gaussian tokens. So the two properties roughly halve the
# gap for the rows as they are, and do less for the scaled ones. What is left is always on
# one side. Its possible causes, which we have not separated, are the finite $d$, the rows' higher
# moments, and the one sampled target on which a theory with a covariance is solved. That sampling is
# the caveat on the dashed lines.
#
# ## Where the comparison stops
#
# **A real head has no target.** It shares its task with other heads and layers, and what it should
# compute changes as they learn. The theory has one head and a fixed teacher.
#
# **The metric is only a second moment.** It is estimated on little text, and treats a query and a
# key as independent. Real tokens are correlated with their neighbours and carry their positions.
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
# **1.** Show that the singular values of $C^{1/2} M C^{1/2}$ follow from the $p \times p$ covariances
# $C_Q$ of the queries and $C_K$ of the keys.
#
# :::{admonition} Solution
# :class: dropdown
# Put $A = C^{1/2} W_Q$ and $B = C^{1/2} W_K$, so that $A^\top A = C_Q$ and $B^\top B = C_K$. The squared
# singular values of $A B^\top$ are the eigenvalues of $A\,C_K A^\top$, and the nonzero ones are those
# of $C_Q C_K$. So an outlier of $M$ may only make up for a direction in which the tokens barely vary.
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
