# %% [markdown]
# # Real transformers
#
# The paper says that its spectra agree qualitatively with those of trained transformers. We put its
# features to the heads of two models, one by one. Then we fit heads to a real model's attention on
# real text, and ask how much of the theory of learning survives.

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
fitted = [[1, 7], [0, 7], [2, 7]]  # the layer and head of each fit; the ladder takes the first
characters = 70_000  # of text to take samples from
token_d = 32  # the dimension to which the real tokens are projected
token_alphas = [0.25, 0.5, 1.0]  # lowered together if the text is too short for them
token_decays = [0.003, 0.01, 0.03, 0.1, 0.3]  # the ladder takes the second
seeds = 3
store = "results"

# %% tags=["hide-input"]
import os
import re
import tempfile
import warnings
from itertools import cycle, product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import hdattention as hd
from hdattention import plotting, pretrained
from hdattention.report import Report, compare, summarize
from hdattention.study import Study

os.environ.update(HF_HUB_DISABLE_PROGRESS_BARS="1", HF_HUB_VERBOSITY="error")
warnings.filterwarnings("ignore", "IProgress not found")
report = Report("real_transformers", lead="spectra", store=store)
warnings.simplefilter("ignore", hd.CaveatWarning)  # the figures dash a line that has a caveat

texts = pretrained.PASSAGES[:passages]
try:
    if untrained:
        scratch = tempfile.TemporaryDirectory()
        models = {f"untrained {i}": pretrained.untrained(f"{scratch.name}/{i}", i) for i in (1, 2)}
    else:
        models = {name: pretrained.read(name) for name in (decoder, encoder)}
    for model in models.values():
        model.in_metric(texts)  # runs nothing yet, but fetches the tokenizer
except pretrained.UnavailableError as error:
    report.skip(f"It needs two pretrained models, but {error}.")
gpt_name, gpt = next(iter(models.items()))


def statistics(checkpoints):
    tables = {name: m.statistics(store=store).assign(p=m.p) for name, m in checkpoints.items()}
    return pd.concat(tables, names=["model", None])


def check_heads(heads, claim, test, expect):
    passed = heads.eval(test).astype(float).where(heads[test.split()[0]].notna())
    words = test.translate(str.maketrans("_*", " ×")).replace(">=", "≥").replace("<=", "≤")
    what = f"share of each model's heads with {words.replace('sqrt', '√')}"
    bounds = {"at_least": 2 / 3, "worst": 1 / 3, "fmt": ".0%", "reduce": "mean"}
    report.check(claim, passed.groupby(level="model"), what=what, expect=expect, **bounds)


def check_bulk(claim, cost):
    what = "its cost, as a share of the cost of deleting all of $M$"
    report.check(claim, cost, what=what, at_most=0.1, worst=0.5, fmt=".0%", expect="fails")


def named(axes):
    for ax, letter, name in zip(axes, "abcdef", cycle(models), strict=False):
        ax.set_title(f"({letter}) {Path(name).name}", parse_math=False)
        yield ax, name


def by_layer(*columns):
    fig, axes = plotting.panels(2 * len(columns), height=2.5, sharex="col", sharey="row")
    for (ax, name), column in zip(named(axes), np.repeat(columns, 2), strict=False):
        pretrained.plot_statistic(ax, plain.loc[name], column)
        ax.label_outer()
    plotting.legend(fig)
    return fig


plain = statistics(models)

# %% [markdown]
# ## What to look for
#
# In the theory, a trained head is a noisy copy of its target with the small eigenvalues cut off:
# $\hat S = \eta\,\mathrm{ReLU}(S_0 + \delta Z - \varepsilon \mathbb{1})$, where $Z$ is a symmetric
# Gaussian matrix. A few strong modes give *outliers* that carry what was learned, above a *bulk* of
# noise. Weight decay sets part of the spectrum to zero, and a power-law target leaves a heavy tail,
# as trained networks have {cite:p}`martin_heavy_tails`. Queries and keys are tied.
#
# The likeness is the paper's claim {cite:p}`boncoraglio_single_head`. We turn each feature into a question for the weights.
# A "fails" says that a feature of the model does not carry over, not that its theory is wrong.

# %% tags=["hide-input"]
report.table(
    pd.DataFrame(
        {"model": name, "revision": m.revision, "heads": m.layers * m.heads, "$d$": m.d, "$p$": m.p}
        for name, m in models.items()
    ),
    "**Tiny random stand-ins.** This run only exercises the code: its figures and numbers say "
    "nothing about real transformers, and the text does not describe them."
    if untrained
    else "The checkpoints, with the commit at which each was read.",
)
report.glue(gpt=Path(gpt_name).name, heads=len(plain), p=gpt.p, d=gpt.d)

# %% [markdown]
# (real_transformers-null)=
# ## A head and its null
#
# Biases aside, a real head scores a pair of tokens by $x^\top M y / \sqrt p$, where $M = W_Q W_K^\top$
# and both factors are $d \times p$. It need not be symmetric, so singular values
# $s_1 \ge \dots \ge s_p$ take the place of eigenvalues. To see what training added we need a *null*:
# the product of two independent Gaussian factors, each scaled to the mean square of the real one.
# That is a head at a random start. Every statistic stands beside its value in seeded draws of it, as in these first rows; the next sections define them.

# %%
gpt.statistics(store=store)[["layer", "head", "outliers", "tail", "tail_null"]].head(3).round(2)

# %% tags=["hide-input"]
fig, axes = plotting.panels(2, sharey=True)
for ax, name in named(axes):
    pretrained.plot_spectra(ax, models[name].spectra(store=store))
    ax.label_outer()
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
# heads pass in both models, and *in part* if one third do. The thresholds are not tuned.
#
# ## A bulk with outliers
#
# An *outlier* lies above the null's edge, which the null's $s_1$ exceeds in one draw of a hundred.
# This can err both ways. A strong mode lifts the edge and can hide a weaker one, so we also count *by
# median*, with the null scaled to the head's median $s_i$. And the top of any wide bulk crosses the
# edge, so we also measure the *gap*, the largest $s_i / s_{i+1}$ in the upper half of the spectrum.

# %% tags=["hide-input"]
report.figure(
    "outliers",
    by_layer("outliers", "outliers_by_median", "gap"),
    caption="""Outliers counted against the variance-matched null (a, b) and by median (c, d), and
    the largest gap (e, f). A point is a head. In many, the outliers are not set apart.""",
    alt="""Six scatter plots against layer. Outlier counts lie mostly between one and fifteen, where
    the null has none. Gap ratios spread from the null's value, just above one, to about two.""",
)
claim = "A real head has a few singular values above the edge of a Gaussian bulk."
check_heads(plain, claim, "outliers >= 1 and outliers <= p / 4", "holds")
check_heads(plain, "The upper half of a real head's spectrum has a gap.", "gap >= 1.2", "in part")
report.glue(**plain.drop(columns=["layer", "head", "p"]).median(skipna=False))

# %% [markdown]
# The median head has {glue}`outliers:g` outliers, or {glue}`outliers_by_median:g` by median. Its
# largest gap is {glue}`gap:.2f`, against {glue}`gap_null:.2f` in the null. The picture of a bulk
# with something above it is right, though that something is often a shoulder and not a separate peak.
#
# ## Rank collapse and heavy tails
#
# In the theory, weight decay makes eigenvalues exactly zero. Finite training does not, so let the
# *rank* count the $s_i$ above $s_1/100$. Softer measures are the *stable rank* $\sum_i s_i^2 / s_1^2$
# and the *entropy rank* $\exp(-\sum_i \pi_i \log \pi_i)$, with $\pi_i = s_i / \sum_j s_j$.
#
# {glue}`p` values are too few to fit an exponent, so the *tail* is just $s_1$ over the median. The
# theory's targets fall like $i^{-\gamma}$ with $\gamma > 1/2$, which gives their first $p$ modes a tail
# of at least about $\sqrt{p/2}$. That bounds the target, not the head: noise blurs what is learned and
# lifts the median, as we will see in {ref}`real_transformers-width`.

# %% tags=["hide-input"]
report.figure(
    "ranks",
    by_layer("stable_rank", "entropy_rank", "tail"),
    caption="""The stable rank (a, b) is mostly well below the null's, because it is set by the largest
    singular value. The entropy rank (c, d) weighs them all. Few heads have a long tail (e, f).""",
    alt="""Six scatter plots against layer. Stable ranks are about half the null's. Entropy ranks sit
    just under the null's, with a few far below. Largest over median is mostly between two and four.""",
)
check_heads(plain, "The rank of a real head's weights collapses.", "rank <= 0.9 * p", "fails")
claim = "The weights of a real head have a tail as heavy as the theory's power-law targets."
check_heads(plain, claim, "tail >= sqrt(p / 2)", "fails")
full, heavier = plain.eval("rank == p").mean(), plain.eval("outliers_by_median > 0").mean()
report.glue(full=full, heavier=heavier, lowest=plain["rank"].min(), needed=np.sqrt(gpt.p / 2))

# %% [markdown]
# The rank is full in {glue}`full:.0%` of the heads, and never below {glue}`lowest`. The median stable
# rank of {glue}`stable_rank:.0f`, against {glue}`stable_rank_null:.0f` in the null, might suggest
# otherwise, but it only restates that $s_1$ is large: the entropy rank is
# {glue}`entropy_rank:.0f` against {glue}`entropy_rank_null:.0f`. The tails are heavier than the null's in {glue}`heavier:.0%` of the heads,
# and in that weak sense the paper's likeness is there. But the median is {glue}`tail:.1f`, where the null has
# {glue}`tail_null:.1f` and the slowest power-law target has {glue}`needed:.1f`.
#
# ## Tied and balanced factors
#
# A tied head has $M = W W^\top$. The *symmetric share* $\|M + M^\top\|_F^2 / (4\|M\|_F^2)$ is 1 for a
# symmetric matrix and about $1/2$ for a random one. The *tying* $\operatorname{Tr} M / \sum_i s_i$ is 1
# exactly when $M$ is tied. Even untied factors should show the mark of weight decay: a minimum uses the
# cheapest factors of $M$, whose *balance* $2 \sum_i s_i / (\|W_Q\|_F^2 + \|W_K\|_F^2)$ is 1. That is what
# turns weight decay into a nuclear norm ({doc}`factorization_bias`).

# %% tags=["hide-input"]
report.figure(
    "tying",
    by_layer("symmetric_share", "tying", "balance"),
    caption="""A tied head at a minimum of the penalised loss would have the value 1 in every panel.
    The balance is high, but so is the null's, which depends on the sizes of the two factors.""",
    alt="""Six scatter plots against layer. Symmetric shares lie mostly just above one half, tying is
    scattered around zero, and balance lies around its null, a little below one.""",
)
check_heads(plain, "The queries and keys of a real head are tied.", "tying >= 0.9", "fails")
claim = "The factors of a real head are clearly better balanced than random ones."
check_heads(plain, claim, "balance >= (1 + balance_null) / 2", "fails")
report.glue(tied=plain.eval("tying >= 0.9").sum(), negative=plain.eval("tying < 0").mean())

# %% [markdown]
# Only {glue}`tied` of the {glue}`heads` heads can be called tied. The median symmetric share is
# {glue}`symmetric_share:.2f`, and {glue}`negative:.0%` of the heads have a negative trace, which no
# tied head can have. The median balance of {glue}`balance:.3f` looks like a success for the theory
# until it is set beside the null's {glue}`balance_null:.3f`. Two tall random matrices of the same
# variance are nearly balanced already, so this number is no evidence of weight decay at work.
#
# ## Is the bulk noise?
#
# If the bulk is noise, deleting it should cost little, and another draw of it should serve as well. We
# edit $M$ in every head of the decoder, {glue}`gpt`, at once, through $W_Q$ alone, and measure the next-token loss.
# The text is short pieces of English that a language model wrote for this book, so it is unseen.
#
# *Outliers only* deletes the bulk, and *outliers rescaled* then restores the norm of $M$. *Bulk redrawn*
# keeps all singular values, and gives the bulk random query directions. *Bulk only* deletes the outliers,
# and *random removed* as many random modes of the bulk.

# %%
edits = ["all removed", "outliers only", "outliers rescaled", "bulk redrawn"]
edits += ["bulk only", "random removed", "as trained"]
losses = pretrained.truncate(gpt, texts, edits + keep, seed=seed, store=store)

# %% tags=["hide-input"]
increase = summarize(losses, "edit", "increase").set_index("edit")
tokens, shade = losses.drop_duplicates("passage")["tokens"], plotting.color("tied")
fig, (left, right) = plotting.panels(2, width_ratios=[1, 1.1])
for edit, row in increase.loc[edits[:-1]].iterrows():
    left.errorbar(row["mean"], [edit], xerr=row["sem"], fmt="o", c=shade, label=f"_{edit}")
left.set(title="(a) every head edited", xlabel="rise in loss (nats)", xlim=0, ylabel="edit")
left.invert_yaxis()
tops = losses[losses["edit"].str.contains("top|all removed|as trained")]
plotting.runs(right, tops, "kept", "increase", ls="-", lw=1, label="the $k$ largest")
for edit, marker in [("outliers only", "s"), ("bulk only", "D")]:
    rows = losses[losses["edit"] == edit]
    plotting.runs(right, rows, "kept", "increase", like="theory", marker=marker, label=edit)
right.set(title="(b) by modes kept", xlabel="modes a head, $k$", ylabel="rise in loss (nats)")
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
cost = increase["mean"] / increase["mean"]["all removed"]
check_bulk("The edited decoder does as well without its bulk.", cost["outliers only"])
check_bulk("The edited decoder does as well with another draw of its bulk.", cost["bulk redrawn"])
each = losses.pivot(index="passage", columns="edit", values="loss")
report.check(
    "In the edited decoder the outliers matter more than as many modes of the bulk.",
    np.heaviside(each["bulk only"] - each["random removed"], 0),
    reduce="mean",
    what="share of passages on which deleting the outliers costs more",
    at_least=0.9,
    fmt=".0%",
)
report.glue(**each[edits].mean(skipna=False).rename(lambda edit: edit.replace(" ", "_")))
report.glue(worse=(each["outliers only"] > each["bulk only"]).sum(), passages=len(each))

# %% [markdown]
# The loss is {glue}`as_trained:.2f` nats a token as trained, and {glue}`all_removed:.2f` with $M = 0$.
# With the outliers alone it is {glue}`outliers_only:.2f`, so nearly everything that $M$ gave is
# gone. Restoring the size of the scores does not help ({glue}`outliers_rescaled:.2f`), nor does a
# fresh bulk ({glue}`bulk_redrawn:.2f`). The model needs this particular bulk.
#
# The outliers do matter. Without them the loss is {glue}`bulk_only:.2f`, where removing as many
# other modes gives {glue}`random_removed:.2f`; they are also larger, which may be all the reason.
# Yet the bulk alone beats the outliers alone on {glue}`worse` of the {glue}`passages` passages. A
# spectrum that looks like signal over noise need not be one, and is a poor guide to what can be pruned.
#
# (real_transformers-inputs)=
# ## In the metric of the inputs
#
# The theory's tokens vary equally in every direction. Real ones have a mean $\bar x$ and a covariance
# $C$, so the matrix to compare with the theory's is $\tilde M = C^{1/2} M C^{1/2}$. We take $C$ from the
# tokens that enter each layer on the last six passages. A spread of variances gives *any* matrix a
# tail, so the null's two Gaussian factors are also multiplied by $C^{1/2}$.

# %%
in_metric = {name: model.in_metric(pretrained.PASSAGES[6:]) for name, model in models.items()}

# %% tags=["hide-input"]
heads = statistics(in_metric)
fig, axes = plotting.panels(4, height=2.9, sharey="row")
for ax, name in named(axes):
    if ax in axes[:2]:
        pretrained.plot_spectra(ax, in_metric[name].spectra(store=store))
    else:
        pretrained.plot_statistic(ax, heads.loc[name], "tail")
plotting.legend(fig)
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
claim = "In the metric of its inputs, a real head"
check_heads(heads, f"{claim} has a power-law target's tail.", "tail >= sqrt(p / 2)", "holds")
check_heads(heads, f"{claim} has more tail than its null.", "outliers_by_median > 0", "holds")
check_heads(heads, f"{claim} loses rank.", "rank <= 0.9 * p", "fails")
report.glue(**heads.filter(regex="gap|tail").median(skipna=False).add_prefix("metric_"))

# %% [markdown]
# The verdict on the tail turns: its median is {glue}`metric_tail:.0f`, where the tokens alone give
# {glue}`metric_tail_null:.0f`. That does not prove a power law. A few modes now stand apart, with a median
# gap of {glue}`metric_gap:.2f` against the null's {glue}`metric_gap_null:.2f`.
#
# Do the modes of $\tilde M$ also rank what the model needs? We repeat the edits with them, on
# passages that had no part in $C$. A covariance does not see $\bar x$, so each edit also changes the
# bias to leave the queries of that mean token as they were, which the edits by weights did not.

# %%
held_out, modes = texts[:6], ["outliers only", "as trained", *keep]
by_metric = pretrained.truncate(in_metric[gpt_name], held_out, modes, store=store)
by_weights = pretrained.truncate(gpt, held_out, [*modes, "all removed"], store=store)

# %% tags=["hide-input"]
fig, ax = plotting.panels()
for table, label, like in [(by_weights, "weights", "tied"), (by_metric, "metric", "direct")]:
    few, look = table["edit"] == "outliers only", {"x": "kept", "y": "increase", "like": like}
    plotting.runs(ax, table[~few], ls="-", lw=1, label=f"the $k$ largest, by {label}", **look)
    plotting.runs(ax, table[few], marker="*", ms=10, label=f"outliers only, by {label}", **look)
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
old, new = (table.groupby("edit")["increase"].mean() for table in (by_weights, by_metric))
tops = [f"top {k}" for k in keep]
report.check(
    "In the edited decoder, the metric of the inputs is the better guide to which modes can go.",
    (new / old)[tops],
    what="cost of keeping $k$ modes by the metric, as a share of that by the weights",
    at_most=0.5,
    worst=1,
    fmt=".0%",
)
claim = "In the metric of its inputs, the edited decoder does as well without its bulk."
check_bulk(claim, new["outliers only"] / old["all removed"])
report.glue(k=keep[0], cost_metric=new[tops[0]], cost_weights=old[tops[0]])

# %% [markdown]
# Keeping {glue}`k` modes a head costs {glue}`cost_metric:.2f` nats in the metric, against
# {glue}`cost_weights:.2f` by the weights. So anisotropy explains the missing tail, and much of why
# the spectrum was a poor guide. It does not turn the bulk into noise.
#
# (real_transformers-width)=
# ## What a narrow head should show
#
# The paper's head is wide enough for any rank, and these have $p$ = {glue}`p` and $d$ = {glue}`d`. An
# untied head of width $\kappa = 1/12$ keeps the $p$ largest singular values of a blurred target, each
# lowered by weight decay ({doc}`realistic_heads`). We try a target with more modes than the head can
# hold and one with fewer, and also very much data, as a model that has read billions of tokens has.

# %%
targets = {"many modes": hd.PowerLaw(0.6, narrow_d), "few modes": hd.Product(1 / 40)}
setting = {"alpha": narrow_alphas[0], "weight_decay": narrow_decays[0], "noise": 0.5}
narrow = hd.Problem(targets["many modes"], model="untied", width=1 / 12, **setting)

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
        row = {"target": name, "alpha": alpha, "weight_decay": decay, "rank": 12 * solution.rank}
        row["tail"] = predicted[0] / (np.median(predicted[:-2]) or np.nan)
        row["test error"] = solution.test_error
        if len(own := runs.query("alpha == @alpha and weight_decay == @decay")):
            values = np.stack(own["eigenvalues"])[:, : len(index)]
            points = own.assign(index=[index] * len(own), s=list(values)).explode(["index", "s"])
            plotting.runs(ax, points, "index", "s", **look)
            row["trained rank"] = 12 * own["rank"].mean(skipna=False)
            row["gap"] = np.linalg.norm(values.mean(0) - predicted) / np.linalg.norm(predicted)
        found.append(row)
    ax.set(title=f"({letter}) {name}", xlabel="index $i$", ylabel="value $s_i$", xticks=index[1::2])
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
caption = "Predictions for the narrow head, with ranks over $p$. Here the gap is the relative distance of the trained values from the predicted."
report.table(found, caption, formats={"gap": ".0%"})
report.check(
    "The theory gives the singular values of a trained untied head as narrow as a real one.",
    found["gap"][found["alpha"] == narrow.alpha],
    what="relative distance between the mean trained and the predicted values",
    at_most=0.1,
    worst=0.25,
    fmt=".1%",
    expect="in part",
)
report.check(
    "In theory, a well regularised narrow head keeps its rank if its target has more modes than it.",
    many.loc[many.groupby("alpha")["test error"].idxmin(), "rank"],
    reduce="min",
    what=r"least predicted rank over $p$, at the best $\lambda$ tried for each $\alpha$",
    at_least=0.9,
    fmt=".0%",
)
report.glue(blurred=many["tail"].iloc[0], clean=many["tail"].iloc[-1], few=few["tail"].iloc[-1])
report.glue(narrow_needed=np.sqrt(narrow_d / 24))

# %% [markdown]
# Under the strongest weight decay the largest trained values fall short, as the strong modes do in
# {doc}`emergence_scaling`. The blur matters to the tail: with the power law it is {glue}`blurred:.1f` at
# the least $\alpha$ and $\lambda$, against $\sqrt{p/2}$ = {glue}`narrow_needed:.1f`, and {glue}`clean:.1f` with much data.
#
# If the task has more modes than the head, then with much data all $p$ are signal, and deleting the
# lower ones must cost, as it did in {glue}`gpt`. If it has fewer, there is a bulk of noise, but much
# data gives a tail of {glue}`few:.0f`. So full rank and a needed bulk count against the wide head's
# picture, and not against the theory. We chose these targets, so this explanation is possible but not shown.
#
# (real_transformers-tokens)=
# ## Learning from real data
#
# Now let a real head be the teacher. {glue}`gpt` reads the plain sentences in the docstrings of
# `scipy.stats`, a long text that needs no download. A sample is four successive tokens as a
# head gets them, projected on their leading directions, centred and scaled. Its label is that head's
# attention among them. We fit an untied causal head by cross-entropy ({doc}`/your_data`).

# %%
manual = " ".join(str(getattr(stats, name).__doc__) for name in sorted(stats.__all__))
sentences = re.findall(r"[A-Z][a-z]+ [\w ,;()'-]{30,}\. ", " ".join(manual.split()))
prose = "".join(dict.fromkeys(sentences))  # each once
student = {"model": "untied", "loss": "cross_entropy", "causal": True}


def samples(place):
    x, labels = gpt.samples(*place, prose[:characters], tokens=4, d=token_d, store=store)
    x = x - x.mean((0, 1))
    return x / x.std(), labels


room = 0.75 * len(samples(fitted[0])[0]) / token_d**2  # the rest is the test set
alphas = (np.array(token_alphas) * min(1, room / max(token_alphas))).round(4).tolist()


@report.stored
def tested(x, labels, alpha, decay, seed, centre):
    order = np.random.default_rng(seed).permutation(len(x))
    train, test = np.split(order, [round(alpha * token_d**2)])
    with warnings.catch_warnings(action="ignore"):  # the row keeps the caveats
        fit = hd.fit(x[train], labels[train], decay, centre=centre, **student)
    return [fit.row() | {"alpha": alpha, "test_error": fit.error(x[test], labels[test])}]


def fits(place, *axes):
    data = samples(place)
    return pd.concat(tested(*data, *cell) for cell in product(*axes)).reset_index()


# %% [markdown]
# ### The error without a test set
#
# The theory rests on the score that a sample would have had if it had been left out. One more fit
# measures it on any data {cite:p}`rad_leave_one_out,bellec_observable_adjustments`, and the mean loss at
# those scores is the *left-out error*. The samples that a fit did not see give its test error.

# %% tags=["hide-input"]
tables = [fits(place, alphas[::2], token_decays, [seed], [False]) for place in fitted]
fig, axes = plotting.panels(len(fitted) + 1)
for ax, letter, (layer, head), table in zip(axes, "abcdef", fitted, tables, strict=False):
    table["gap"] = table.eval("left_out_error / test_error - 1")
    ax.set(title=f"({letter}) layer {layer}, head {head}", xscale="log", ylabel="error")
    plotting.theory(ax, table, "weight_decay", "left_out_error", "n")
    plotting.runs(ax, table, "weight_decay", "test_error", "n")
    table["train error, $n$"] = table["n"]
    plotting.runs(ax, table, "weight_decay", "train_error", "train error, $n$", marker="x")
    plotting.runs(axes[-1], table.assign(gap=100 * table["gap"]), "leverage", "gap", "n")
axes[-1].set(title=f"({'abcdefg'[len(fitted)]}) every fit", ylabel="left-out above test (%)")
plotting.legend(fig)
report.figure(
    "left_out",
    fig,
    caption=f"""Heads fitted to $n$ samples with $d$ = {token_d}: the left-out error (lines), the error on all the other
    samples (points) and the train error (crosses). In the last panel, leverage is the share of a label that a fit follows.""",
    alt="Lines for the left-out error follow the points of the test error, and crosses for the train error fall below them.",
)
claim = "On real heads, the left-out error of one fit gives its test error."
report.agreement(claim, *tables, what="median gap for each head", at_most=0.1, worst=0.2)
every = pd.concat(tables, keys=range(len(tables)), names=["head", None])
every["regret"] = every.test_error / every.groupby(["head", "n"]).test_error.transform("min") - 1
regret = every.sort_values("left_out_error").groupby(["head", "n"])["regret"].first()
claim = r"On real heads, the left-out error chooses the best $\lambda$."
report.check(claim, regret, what="excess test error", at_most=0.02, worst=0.05, fmt=".1%")
train = every.eval("1 - train_error / test_error").median()
report.glue(left=(miss := every.gap.abs().median()), left_worst=every.gap.abs().max(), train=train)

# %% [markdown]
# The left-out error is {glue}`left:.0%` from the test error in the median and {glue}`left_worst:.0%` at worst, with the
# luck of one training set for each $n$ in it. The train error is {glue}`train:.0%` too low in the median.
#
# ### A ladder from the theory's data to real data
#
# A learning curve needs a target. Take the head fitted to all the samples, and
# the label noise $\Delta$ under which it has the error that it has on the real labels. Start from the
# theory's own data, and make them real in two steps: first the tokens, then the labels.


# %%
@report.stored
def whole_fit(x, labels):
    fit = hd.fit(x, labels, token_decays[1], centre=True, **student)
    return {"S": fit.query_key.ravel(), "error": fit.left_out_error}


x, labels = samples(fitted[0])
whole, real = whole_fit(x, labels), hd.Tokens.from_array(x)
S = whole["S"].to_numpy().reshape(token_d, -1)
problem = hd.Problem(hd.Matrix(S), 1, token_decays[1], tokens=4, inputs=real, **student)
noises = np.geomspace(0.01, 30, 10)
errors = [hd.evaluate(problem.replace(noise=noise), S) for noise in noises]
problem = problem.replace(noise=np.interp(whole["error"][0], errors, noises).round(3))
gaussian = hd.Tokens(covariance=real.covariance.round(6))  # threads change its last digits
rungs = {"Gaussian tokens": problem.replace(inputs=gaussian), "real tokens": problem}
ladder = Study(rungs, token_d, seeds, alpha=alphas, store=store)

# %% tags=["hide-input"]
first, second = (ladder.where(f"case == '{name}'") for name in rungs)
own = fits(fitted[0], alphas, token_decays[1:2], range(seeds), [True])
fig, (left, right) = plotting.panels(2, sharey=True)
first.draw(left, label="the target's labels")
second.draw(right, label="the target's labels")
plotting.runs(right, own, "alpha", "test_error", like="direct", label="the model's attention")
left.set(title="(a) Gaussian tokens", ylim=0)
right.set(title="(b) real tokens", ylabel="")
plotting.legend(fig)
report.figure(
    "real_tokens",
    fig,
    caption=f"""The theory (lines) and training (points, means of {seeds} seeds) at $d$ = {token_d}.
    (a) Independent Gaussian tokens with the real covariance. (b) Real sequences, for which the theory
    also knows the spread of length and the correlation between neighbours.""",
    alt="Two learning curves. Training lies a little above the theory in one, and far above in the other.",
)
gaps = [first.gaps(), second.gaps(), compare(own, second.theory, "alpha")]
for name, table in zip([*rungs, "real tokens and labels"], gaps, strict=True):
    claim = f"With a real head's fit as the target, the theory gives the test error on {name}."
    report.agreement(claim, table, at_most=0.04, worst=0.1, expect="fails", scope="limit")
a, b, c = (table["gap"].median() for table in gaps)
report.glue(a=a, b=b, c=c, labels=(gaps[2]["mean"] / gaps[1]["mean"] - 1).abs().max())
report.glue(floor=whole["error"][0], gaussian_floor=hd.evaluate(rungs["Gaussian tokens"], S))
report.glue(neighbours=real.correlation(4)[0, 1], leading=np.corrcoef(x[:, :2, 0].T)[0, 1])
report.verdict(
    f"""Real heads have outliers, but {plain.eval("rank == p").mean():.0%} keep their full rank. On real
    data the left-out error is {miss:.0%} from the test error, but the test error is {c:+.0%} from the theory's learning curve."""
)

# %% [markdown]
# In the median, training is {glue}`a:+.0%` from the theory already on Gaussian tokens. The theory warns of
# it: a few modes dominate this target, so its scores are not Gaussian. And $d$ is small.
#
# With real tokens the theory is lost, at {glue}`b:+.0%`, and again it warns. It gives neighbours one
# correlation, {glue}`neighbours:.2f`, in every direction, but in the leading one theirs is {glue}`leading:.3f`. What
# a window's keys share cancels in the softmax, so the same target poses another task: its own error is
# {glue}`floor:.3f` on real tokens and {glue}`gaussian_floor:.3f` on Gaussian ones.
#
# Real labels add little, for a gap of {glue}`c:+.0%`: they move training's error by at most {glue}`labels:.0%`. We chose
# $\Delta$ to match their level, though not their fall with $\alpha$. For this head, it is the tokens that the theory lacks.
#
# ## Where the comparison stops
#
# - **A real head has no target.** It shares its task with other heads and layers, which learn with it.
#   Our fits copy one finished head, through a few of its {glue}`d` dimensions and four tokens at a time.
# - **The edits are blunt.** All heads change at once, and nothing is retrained. The metric is estimated
#   on little text. The error bars cover the choice of passages, not of model.
# - **These are two small models,** not trained to a minimum. {doc}`/inspect` puts the same questions to yours.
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
