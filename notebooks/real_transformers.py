# %% [markdown]
# # Real transformers
#
# Does any of this happen in a real model? The theory says two kinds of thing: what a trained
# matrix looks like, and how its error falls with more data. We put both to pretrained language
# models. Their spectra do resemble the theory's, but the likeness misleads, because their bulk is
# not noise. The learning curve fares better. Once the theory is told how the tokens of real text
# vary together, it predicts how fast a student learns to imitate a real head.

# %% tags=["parameters"]
decoder = "distilbert/distilgpt2"  # a GPT-2, as a Hugging Face name or a folder
encoder = "google-bert/bert-base-uncased"  # any text model that `inspect` reads
rotary_decoder = "HuggingFaceTB/SmolLM2-135M-Instruct"  # a model with rotary positions
untrained = False  # True puts tiny random models in their place, and downloads nothing
passages = 12  # how many of the 12 fixed passages to use
keep = [24, 48]  # numbers of singular values to keep in every head
seed = 0
narrow_d = 120  # the dimension of the narrow head; its width is a twelfth of it
narrow_alphas = [0.4, 100.0]  # training is run at the first
narrow_decays = [0.03, 1.0, 2.0]  # the later alphas take only the first
fitted = [[0, 1], [1, 3], [2, 5], [3, 7], [4, 9], [5, 11]]  # layers and heads of the decoder
rotary_fitted = [[1, 1], [3, 3]]  # and of the model with rotary positions
characters = 70_000  # of text to take samples from
token_d = 32  # the dimension to which the real tokens are projected
token_alphas = [0.25, 0.5, 1.0]  # lowered together if the text is too short for them
token_decay = 0.01
seeds = 3
store = "results"

# %% tags=["hide-input"]
import os
import re
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import hdattention as hd
from hdattention import plotting, pretrained
from hdattention.report import Report, compare, summarize

os.environ.update(HF_HUB_DISABLE_PROGRESS_BARS="1", HF_HUB_VERBOSITY="error")
warnings.filterwarnings("ignore", "IProgress not found")
warnings.simplefilter("ignore", hd.CaveatWarning)  # the figures dash a line that has a caveat
report = Report("real_transformers", store=store)

texts = pretrained.PASSAGES[:passages]
try:
    if untrained:
        scratch = tempfile.TemporaryDirectory()
        read = {f"untrained {i}": pretrained.untrained(f"{scratch.name}/{i}", i) for i in (1, 2, 3)}
    else:
        names = (decoder, encoder, rotary_decoder)
        read = {Path(name).name: pretrained.read(name) for name in names}
    for model in read.values():
        model.in_metric(texts)  # runs nothing yet, but fetches the tokenizer
except pretrained.UnavailableError as error:
    report.skip(f"It needs three pretrained models, but {error}.")
gpt_name, bert_name, rotary_name = read
gpt, models = read[gpt_name], {name: read[name] for name in (gpt_name, bert_name)}


def statistics(checkpoints):
    tables = {name: m.statistics(store=store).assign(p=m.p) for name, m in checkpoints.items()}
    return pd.concat(tables, names=["model", None])


def check_heads(claim, passed, what, expect="holds"):
    """A statement about real heads must hold for two thirds of them, in each model."""
    shares = passed.astype(float).groupby(level="model")
    bounds = {"at_least": 2 / 3, "worst": 1 / 3, "fmt": ".0%", "reduce": "mean"}
    report.check(claim, shares, what=f"share of heads with {what}", expect=expect, **bounds)


def check_needed(claim, cost):
    what = "its cost, as a share of the cost of deleting all of $M$"
    report.check(claim, cost, what=what, at_least=0.5, worst=0.1, fmt=".0%")


def draw_spectra(checkpoints):
    fig, axes = plotting.panels(2, sharey=True)
    for ax, letter, (name, checkpoint) in zip(axes, "ab", checkpoints.items(), strict=True):
        ax.set_title(f"({letter}) {name}", parse_math=False)
        pretrained.plot_spectra(ax, checkpoint.spectra(store=store))
        ax.label_outer()
    plotting.legend(axes[0], loc="lower left")
    return fig


plain = statistics(models)
report.glue(gpt=gpt_name, bert=bert_name, rotary=rotary_name, heads=len(plain), p=gpt.p, d=gpt.d)
report.table(
    pd.DataFrame(
        {"model": name, "revision": m.revision, "heads": m.layers * m.heads, "$d$": m.d, "$p$": m.p}
        for name, m in read.items()
    ),
    "**Tiny random stand-ins.** This run only exercises the code: its figures and numbers say "
    "nothing about real transformers, and the text does not describe them."
    if untrained
    else "The three models, with the commit at which each was read. Each head has $p$ columns.",
)

# %% [markdown]
# (real_transformers-null)=
# ## What a real spectrum looks like
#
# In the theory a trained head has a few *outliers*, which carry what it has learned, above a *bulk*
# of noise, and weight decay sets part of its spectrum to zero. The paper remarks that this
# resembles the spectra of trained networks {cite:p}`boncoraglio_single_head,martin_heavy_tails`.
#
# A real head scores two tokens by $x_a^\top M x_b / \sqrt p$, where $M = W_Q W_K^\top$ is the product
# of its query and key weights. $M$ need not be symmetric, so its modes are pairs of singular
# vectors, and their strengths are its singular values $s_1 \ge \dots \ge s_p$. To see what training
# added we need something to compare with. Our *null* is a head at a random start: the product of
# two independent Gaussian factors, each as large as the real one. An outlier is a value that the
# null's $s_1$ exceeds in at most one draw of a hundred.

# %% tags=["hide-input"]
report.figure(
    "spectra",
    draw_spectra(models),
    caption="""The singular values of the query–key matrix in every head of two language models, a
    line for each head, in units of a random head's median value. The narrow dark band holds 98% of
    the draws of a head with random weights. Most trained heads start above it, and then fall back
    to a broad bulk.""",
    alt="""Two bundles of falling curves, one for each model. They fan out above a narrow dark band
    at the first few indices, gather around it in the middle, and drop at the last indices.""",
)
median = plain.drop(columns=["layer", "head"]).median(skipna=False)
measures = {
    "outliers": "outliers",
    "gap": "largest ratio of two neighbouring values, in the upper half",
    "tail": "tail: the largest value over the median one",
    "rank": "rank: values above a hundredth of the largest",
    "tying": "trace over the sum of the values, which is 1 for a tied head",
    "balance": "least possible squared norm of the factors, over their actual one",
}
report.table(
    pd.DataFrame(
        {"measure": words, "trained": median[name], "null": median[f"{name}_null"]}
        for name, words in measures.items()
    ).round(2),
    "The median head of the two models, beside its null.",
)
p = plain["p"]
check_heads(
    "A real head has a few singular values above the edge of a Gaussian bulk.",
    plain["outliers"].between(1, p / 4),
    "from 1 to $p/4$ outliers",
)
check_heads(
    "The upper half of a real head's spectrum has a gap.",
    plain["gap"] >= 1.2,
    "a ratio of at least 1.2 between neighbours",
    expect="in part",
)
check_heads("A real head keeps its rank.", plain["rank"] > 0.9 * p, "a rank above $0.9 p$")
check_heads(
    "A real head's weights have a lighter tail than the theory's power-law targets.",
    plain["tail"] < np.sqrt(p / 2),
    r"a tail below $\sqrt{p/2}$, that of the slowest power law",
)
check_heads("A real head is not tied.", plain["tying"] < 0.9, "a trace below 0.9 of a tied head's")
check_heads(
    "A real head's two factors are hardly better balanced than random ones.",
    plain["balance"] < (1 + plain["balance_null"]) / 2,
    "a balance less than halfway from the null's to 1",
)
full_rank = (plain["rank"] == p).mean()
report.glue(outliers=median["outliers"], tail=median["tail"], tail_null=median["tail_null"])
report.glue(full=full_rank, tied=(plain["tying"] >= 0.9).sum())

# %% [markdown]
# So there is a bulk with something above it. The median head has {glue}`outliers:g` outliers, though
# they often form a shoulder and not a separate peak. Its largest value is {glue}`tail:.1f` times its
# median one, where the null has {glue}`tail_null:.1f`.
#
# The rest of the picture is missing. Hardly anything is cut to zero: {glue}`full:.0%` of the heads
# have their full rank. Weight decay should also make the two factors as small as their product
# allows, and they nearly are, but so are random ones. And queries and keys come close to being
# tied, as the paper assumes for simplicity, in just {glue}`tied` of the {glue}`heads` heads.
#
# ## The bulk is not noise
#
# If the bulk were noise, deleting it would cost little, and a fresh draw of it would serve as well.
# We can try that. We edit $M$ in every head of {glue}`gpt` at once, and measure how well the model
# then predicts the next token. The text is short pieces of English that a language model wrote for
# this book, so {glue}`gpt` has not seen it.
#
# *Outliers only* deletes the bulk, and *outliers rescaled* then restores the size of $M$. *Bulk
# redrawn* keeps every singular value, but points the bulk in random directions. *Bulk only* deletes
# the outliers, and *random removed* deletes as many modes of the bulk.

# %% tags=["hide-input"]
edits = ["all removed", "outliers only", "outliers rescaled", "bulk redrawn"]
edits += ["bulk only", "random removed", "as trained"]
losses = pretrained.truncate(gpt, texts, edits + keep, seed=seed, store=store)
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
right.set(
    title="(b) by modes kept", xlabel="modes kept in a head, $k$", ylabel="rise in loss (nats)"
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
cost = increase["mean"] / increase["mean"]["all removed"]
check_needed("Deleting the bulk does the decoder great harm.", cost["outliers only"])
check_needed("Another draw of the bulk does the decoder great harm.", cost["bulk redrawn"])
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

# %% [markdown]
# The loss is {glue}`as_trained:.2f` nats a token as trained, and {glue}`all_removed:.2f` with $M = 0$.
# With the outliers alone it is {glue}`outliers_only:.2f`, so nearly all that $M$ gave is gone, and a
# fresh bulk does not bring it back ({glue}`bulk_redrawn:.2f`). The model needs this particular bulk.
# Mode for mode, though, the outliers matter more: without them the loss is {glue}`bulk_only:.2f`,
# and without as many modes of the bulk it is only {glue}`random_removed:.2f`.
#
# (real_transformers-inputs)=
# Perhaps we looked at the wrong matrix. The theory's tokens vary equally in all directions, while real
# ones have a covariance $C$ with loud and quiet directions. What the scores feel is then
# $C^{1/2} M C^{1/2}$, which we call the head *in the metric of its inputs*. Uneven variances give any
# matrix a tail, so the null is multiplied in the same way.

# %% tags=["hide-input"]
in_metric = {name: model.in_metric(pretrained.PASSAGES[6:]) for name, model in models.items()}
report.figure(
    "metric",
    draw_spectra(in_metric),
    caption="""The same heads in the metric of their inputs, whose covariance is measured on six
    passages. Each layer has its own null, and the dark band is their median. The spectra now fall
    steeply, and most start above the band.""",
    alt="Two bundles of steeply falling curves start above a dark band.",
)
felt = statistics(in_metric)
check_heads(
    "In the metric of its inputs, a real head has more tail than its null.",
    felt["outliers_by_median"] > 0,
    "a value above the edge of a null that has the same median",
)
check_heads(
    "In the metric of its inputs, a real head keeps its rank.",
    felt["rank"] > 0.9 * felt["p"],
    "a rank above $0.9 p$",
)
held_out = texts[:6]  # they have no part in the covariance
by_metric = pretrained.truncate(
    in_metric[gpt_name], held_out, ["outliers only", "all removed"], store=store
)
rise = by_metric.groupby("edit")["increase"].mean()
share = rise["outliers only"] / rise["all removed"]
check_needed("In the metric of its inputs too, deleting the bulk does great harm.", share)
report.glue(metric_tail=felt["tail"].median(), metric_null=felt["tail_null"].median(), share=share)

# %% [markdown]
# Now there is a heavy tail: the largest value is {glue}`metric_tail:.0f` times the median one, where
# the tokens alone give {glue}`metric_null:.0f`. In many heads the first two values stand far above
# the rest. But deleting this bulk still does {glue}`share:.0%` of the harm of deleting everything.
# (A real head adds a constant vector to its queries. Here both edits also adjust that vector, to
# keep the mean query as it was, so this share cannot be set beside the earlier losses.)
# A spectrum that looks like signal over noise need not be one.
#
# (real_transformers-width)=
# ## A narrow head may hold no noise
#
# That does not refute the theory. The paper's head is wide enough for any rank, while these have
# $p$ = {glue}`p` columns for $d$ = {glue}`d` dimensions. A narrow head keeps only the $p$ largest modes of the
# blurred target ({doc}`realistic_heads`). What it then shows depends on whether the task has more
# modes than that, or fewer.

# %% tags=["hide-input"]
targets = {"many modes": hd.PowerLaw(0.6, narrow_d), "few modes": hd.Product(1 / 40)}
setting = {"alpha": narrow_alphas[0], "weight_decay": narrow_decays[0], "noise": 0.5}
narrow = hd.Problem(targets["many modes"], model="untied", width=1 / 12, **setting)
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
    ax.set(
        title=f"({letter}) {name}", xlabel="index $i$", ylabel="singular value", xticks=index[1::2]
    )
    ax.label_outer()
plotting.legend(fig)
report.figure(
    "narrow",
    fig,
    caption=f"""An untied head with $d$ = {narrow_d} and $p$ = {len(index) - 2}: the theory's singular
    values as lines, and training, at $\\alpha$ = {narrow.alpha:g} only, as points (means of {seeds}
    seeds). (a) A target with more modes than the head fills it. (b) A target with few leaves room
    for a flat bulk of noise, which much data makes small and strong weight decay removes.""",
    alt="""Two plots of singular value against index. In the first, the curves fall smoothly and
    reach zero only beyond the width. In the second, three large values stand above a flat shelf,
    which is low for much data and absent for the strongest weight decay.""",
)
found = pd.DataFrame(found)
many, few = (found[found["target"] == name] for name in targets)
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

# %% [markdown]
# Training follows the lines, though under the two stronger weight decays its largest values fall
# short.
#
# If the task has more modes than the head, then with much data all $p$ of them are signal. The head
# has full rank, and deleting its lower modes must hurt, just as we found. We chose these two targets
# ourselves, so this shows that the theory allows what we saw, and not that it is the reason.
#
# (real_transformers-tokens)=
# ## Learning from real text
#
# ### What real tokens share
#
# Now for the learning curve. Let a real head be the teacher. Its model reads a long text, here the
# plain sentences in the manual of `scipy.stats`. A sample is a window of four successive tokens, as
# the head receives them, projected on the {glue}`token_d` directions in which that layer's tokens
# are largest. The label is that head's own attention within the window.

# %% tags=["hide-input"]
manual = " ".join(str(getattr(stats, name).__doc__) for name in sorted(stats.__all__))
sentences = re.findall(r"[A-Z][a-z]+ [\w ,;()'-]{30,}\. ", " ".join(manual.split()))
prose = "".join(dict.fromkeys(sentences))[:characters]  # each sentence once

data = {}
for model_name, places in [(gpt_name, fitted), (rotary_name, rotary_fitted)]:
    taken = read[model_name].samples_of(places, prose, tokens=4, d=token_d, store=store)
    for (layer, head), (x, labels) in zip(places, taken, strict=True):
        data[model_name, layer, head] = x / x.std(), labels

shown = list(data)[
    min(1, len(fitted) - 1)
]  # above the first layer, whose tokens have not yet mixed
windows = data[shown][0] - data[shown][0].mean(axis=(0, 1))
variances, directions = np.linalg.eigh(np.cov(windows.reshape(-1, token_d).T))
variances, along = variances[::-1], windows @ directions[:, ::-1]  # the loudest first
shared = np.array([np.corrcoef(along[:, 0, i], along[:, -1, i])[0, 1] for i in range(token_d)])

fig, (left, right) = plotting.panels(2)
running = along.reshape(-1, token_d)[200:260]  # 60 successive tokens
left.plot(running[:, 0], ".-", color=plotting.color("tied"), label="the loudest direction")
left.plot(running[:, -1], ".-", color=plotting.color("direct"), label="the quietest")
left.set(title="(a) along the text", xlabel="token", ylabel="component")
plotting.legend(left)
right.plot(variances, shared, "o", color=plotting.color("tied"), label="_directions")
plotting.threshold(right, shared.mean(), "one for all", horizontal=True)
right.set(title="(b) across a window", xscale="log", xlabel="variance of a direction")
right.set_ylabel("correlation of its two ends")
report.figure(
    "window",
    fig,
    caption=f"""The inputs of layer {shown[1]} of {gpt_name}. (a) The loudest direction drifts
    slowly along the text, while the quietest only jitters about zero. (b) A point for each
    direction. The loudest are shared by a whole window, and one correlation for all (dotted) misses
    that.""",
    alt="""A large curve that climbs slowly, and a small one near zero, against the token's place.
    In a scatter plot a few directions of large variance have a correlation near one, and the many
    others near zero.""",
)
report.glue(token_d=token_d, loud=variances[:3].sum() / variances.sum(), shared=shared[:3].min())

# %% [markdown]
# In this layer three directions hold {glue}`loud:.0%` of the variance, and along each of them the
# first and last token of a window have a correlation of at least {glue}`shared:.3f`. This matters
# because a softmax ignores whatever all its keys share. So these directions are loud in the query
# and silent in the keys.
#
# In {doc}`realistic_heads` the covariance *factored*: tokens had one covariance $C$, and positions had
# one correlation, the same in every direction. That cannot describe this picture. The remedy is to
# give the theory a matrix $C_{ab} = \mathbb E\,x_a x_b^\top$ for every pair of positions. All that
# the theory needs from the tokens is how two scores vary together, under any two matrices $S$ and
# $S'$. For Gaussian tokens without a mean, pairing up the four tokens in both possible ways gives
#
# $$
# \begin{aligned}
# & \operatorname{Cov}\bigl(H_{ab}(S), H_{ce}(S')\bigr) \\
# & = \tfrac1d \operatorname{Tr} S^\top C_{ac}\, S' C_{eb} \\
# & \quad + \tfrac1d \operatorname{Tr} S^\top C_{ae}\, S'^\top C_{cb} .
# \end{aligned}
# $$ (real_transformers-wick)
#
# This takes the place of the overlaps $m$ and $q$, and the argument goes through as before. A mean
# adds one more term, which {py:class}`~hdattention.theory.sampled.sequences.SequenceLaw` includes.
#
# ### A real head's learning curve
#
# A learning curve needs a target and a label noise. For the target we fit one student to *all* the
# windows: untied, causal, by cross-entropy. For the noise we take the $\Delta$ under which that
# target has the error that it has on the real labels. So the theory is told where the curve ends, and
# **it predicts the curve's shape. It is no forecast** from a small sample to a large one.

# %%
student = {"model": "untied", "causal": True, "loss": "cross_entropy"}


def as_problem(x, S0, error):
    """The theory's problem on the windows x, in which the target S0 has this error."""
    real = hd.Tokens.from_array(x)
    problem = hd.Problem(hd.Matrix(S0), 1, token_decay, tokens=4, inputs=real, **student)
    noises = np.geomspace(0.003, 30, 12)
    errors = [hd.evaluate(problem.replace(noise=noise), S0) for noise in noises]
    return problem.replace(noise=np.interp(error, errors, noises).round(3))


# %% [markdown]
# We then climb a ladder from the theory's world to the real one, training at every rung. First come
# Gaussian sequences with the real mean and covariance, labelled by the target. Then come the real
# sequences, still labelled by the target. Last come the real sequences with the model's own
# attention. We fixed the heads before we ran any: counting from zero, head $2l + 1$ of each layer
# $l$ of {glue}`gpt`, which adds positions to its tokens, and two heads of {glue}`rotary`, which
# turns its queries and keys by their positions.

# %% tags=["hide-input"]
room = 0.75 * min(len(x) for x, _ in data.values()) / token_d**2  # the rest is the test set
alphas = (np.array(token_alphas) * min(1, room / max(token_alphas))).round(4).tolist()
RUNGS = {"Gaussian sequences": "o", "real sequences": "s", "the model's attention": "^"}
GAUSSIAN_WINDOWS = 20_000  # enough that few are drawn twice


def fit_to(x, labels):
    return hd.fit(x, labels, token_decay, centre=True, method="left out", **student)


@report.stored
def fit_to_all(x, labels):
    fit = fit_to(x, labels)
    return {"S": fit.query_key.ravel(), "error": fit.left_out_error}


@report.stored
def fits_to_parts(x, labels):
    rows = []
    for alpha in alphas:
        for part in range(seeds):
            order = np.random.default_rng(part).permutation(len(x))
            train, test = np.split(order, [round(alpha * token_d**2)])
            fit = fit_to(x[train], labels[train])
            row = {"alpha": alpha, "test_error": fit.error(x[test], labels[test])}
            row |= {"left_out_error": fit.left_out_error, "train_error": fit.train_error}
            rows.append(row | {"converged": fit.converged})
    return rows


def gaussian_like(x):
    flat, rng = x.reshape(len(x), -1), np.random.default_rng(seed)
    covariance = np.cov(flat.T) + 1e-9 * np.eye(flat.shape[1])
    drawn = rng.multivariate_normal(flat.mean(0), covariance, GAUSSIAN_WINDOWS, method="cholesky")
    return hd.Tokens.from_array(drawn.reshape(-1, *x.shape[1:]))


def factored_like(real):
    sizes = np.sqrt(real.positions.diagonal())
    positions = real.positions / np.outer(sizes, sizes)
    # Rounded, as the number of threads changes the last digits, and with them the store's key.
    return hd.Tokens(covariance=real.covariance.round(6), positions=positions.round(6))


ladder = {}
for place, (x, labels) in data.items():
    whole = fit_to_all(x, labels)
    problem = as_problem(x, whole["S"].to_numpy().reshape(token_d, -1), whole["error"][0])
    factored = problem.replace(inputs=factored_like(problem.inputs))
    gaussian = problem.replace(inputs=gaussian_like(x))
    ladder[place] = {
        "theory": hd.learning_curve(problem, alpha=alphas, store=store),
        "factored": hd.learning_curve(factored, alpha=alphas, store=store),
        "Gaussian sequences": hd.sweep(gaussian, seeds=seeds, alpha=alphas, store=store),
        "real sequences": hd.sweep(problem, seeds=seeds, alpha=alphas, store=store),
        "the model's attention": fits_to_parts(x, labels),
    }

# %% tags=["hide-input"]
doubted = {
    place: tables["theory"]["caveats"].str.contains("far from Gaussian").any()
    for place, tables in ladder.items()
}
fig, axes = plotting.panels(len(ladder), height=2.1, sharex=True)
curve = {"x": "alpha", "y": "test_error"}
for ax, ((model_name, layer, head), tables) in zip(axes, ladder.items(), strict=True):
    ax.set_title(f"{model_name.split('-')[0]}, layer {layer}, head {head}", parse_math=False)
    plotting.line(ax, tables["factored"], **curve, color="0.7", lw=1, label="factored theory")
    caveat = "scores far from Gaussian" if doubted[model_name, layer, head] else ""
    predicted = tables["theory"].assign(caveats=caveat)
    plotting.theory(ax, predicted, **curve, like="theory", label="theory")
    for (rung, marker), like in zip(RUNGS.items(), ["untied", "tied", "direct"], strict=True):
        plotting.runs(ax, tables[rung], **curve, like=like, marker=marker, label=rung)
    ax.set_ylim(0, 1.1 * ax.get_ylim()[1])
plotting.legend(fig)
report.figure(
    "real_tokens",
    fig,
    caption=f"""Learning to imitate real heads, at $d$ = {token_d}. The dark line is the theory with
    the whole covariance, and the faint one takes the covariance to factor. Points are training on
    the three rungs, as means of {seeds} seeds with one standard error. Every point is shown.
    A line is dashed if the solver warns that the scores are far from Gaussian. Its lesser caveats, on its
    random matrices and on training sets that hold the same window twice, are not marked.""",
    alt="""A small learning curve for each head. In all but the first, three kinds of points lie on
    or near the dark line, and the faint line is elsewhere.""",
)


def gaps(rung, theory="theory"):
    """How far training is above the theory, for each head and α."""
    tables = {place: compare(t[rung], t[theory], "alpha") for place, t in ladder.items()}
    return pd.concat(tables, names=["model", "layer", "head", None])["gap"].sort_index()


on_gaussian, on_real, on_attention = (gaps(rung) for rung in RUNGS)
by_factored = gaps("real sequences", "factored")
bounds = {"what": "median gap over all heads and α", "reduce": "median", "fmt": ".1%"}
for rung, limit in zip(RUNGS, [0.06, 0.06, 0.1], strict=True):
    claim = f"The theory gives the learning curve of a student trained on {rung}."
    report.check(claim, gaps(rung).abs(), at_most=limit, **bounds)
claim = "The factored theory misses the learning curve on real sequences."
report.check(claim, by_factored.abs(), at_least=0.1, scope="limit", **bounds)
report.table(
    pd.DataFrame(
        {
            "head": f"{place[0]}, layer {place[1]}, head {place[2]}",
            **{rung: gaps(rung)[place].median() for rung in RUNGS},
            "factored theory": by_factored[place].median(),
            "scores far from Gaussian": "yes" if doubted[place] else "no",
        }
        for place in ladder
    ),
    """How far training lies above the theory, in the median over α. The last number sets the real
    sequences against the factored theory. The last column is the theory's own warning.""",
    formats="+.0%",
)
report.glue(on_gaussian=on_gaussian.abs().median(), on_real=on_real.abs().median())
report.glue(on_attention=on_attention.abs().median(), by_factored=by_factored.abs().median())
report.glue(
    rotary_gap=on_attention[rotary_name].abs().median(), first=on_real[next(iter(ladder))].median()
)
report.glue(own_share=next(iter(data.values()))[1][:, -1, -1].mean())
report.verdict(
    f"""Real heads have outliers, but their bulk is not noise. A student that imitates a real head
    on real text is typically within {on_attention.abs().median():.0%} of the test error that the theory
    predicts."""
)

# %% [markdown]
# On all heads but the first, the theory holds up the whole ladder. In the median over all the
# points, training is {glue}`on_gaussian:.1%` from it on Gaussian sequences, {glue}`on_real:.1%` on
# real ones, and {glue}`on_attention:.1%` on the model's own attention. So for these heads the mean
# and the covariance of real text are most of what matters about it. The curves are shallow, though,
# and much of their height is the noise that we fitted. The factored theory is
# {glue}`by_factored:.0%` off, but it has no mean and borrows that noise, and is wrong mostly in its
# height. Rotary positions change little: on the two heads of {glue}`rotary` the gap is
# {glue}`rotary_gap:.0%`, though our student has no such positions, and treats their effect as
# noise.
#
# The first head is the exception, with a gap of {glue}`first:+.0%` on real sequences. Even a
# window's last token gives {glue}`own_share:.0%` of its attention to itself, so a token's score with itself is always far above the others.
# The theory takes that margin to be Gaussian, so that it would often be negative, and therefore
# expects a much harder task. The solver can tell this from the tokens before any training, and
# warns of it for this head alone.
#
# ### The error without a test set
#
# One part of the theory needs no target at all. It rests on the score that a sample would have had
# if it had been left out, and on any data one extra fit estimates those scores for all the samples
# at once {cite:p}`rad_leave_one_out,bellec_observable_adjustments`. The mean loss at those scores
# is the *left-out error*. It estimates the test error from the training set alone, which is how
# {doc}`hd.fit </your_data>` chooses its weight decay.

# %% tags=["hide-input"]
fits = pd.concat({place: tables["the model's attention"] for place, tables in ladder.items()})
fig, ax = plotting.panels()
ends = [fits["test_error"].min(), fits["test_error"].max()]
ax.plot(ends, ends, color="0.6", lw=1, label="_equality")
for column, like, marker in [("left_out_error", "tied", "o"), ("train_error", "direct", "x")]:
    words = column.replace("_out", "-out").replace("_", " ")
    ax.plot(fits["test_error"], fits[column], marker, color=plotting.color(like), label=words)
ax.set(xlim=0, ylim=0, xlabel="error on all other windows", ylabel="estimate")
plotting.legend(ax)
report.figure(
    "left_out",
    fig,
    caption="""Every fit to a model's attention from the last figure. The left-out error follows the
    line on which an estimate equals the test error, and the train error nearly always falls below
    it. The cluster near zero is the first head.""",
    alt="Points lie along a diagonal line, and nearly all the crosses lie below it.",
)
misses = (fits["left_out_error"] / fits["test_error"] - 1).abs()
by_head = misses.groupby(level=[0, 1, 2]).median()
warned = pd.Series(doubted).reindex(by_head.index)
words = {"what": "median gap for each head", "fmt": ".1%"}
claim = "On real heads whose scores are nearly Gaussian, the left-out error gives the test error."
report.check(claim, by_head[~warned], at_most=0.05, worst=0.2, expect="in part", **words)
claim = "On a real head whose scores are far from Gaussian, the left-out error misses."
report.check(claim, by_head[warned], at_least=0.1, scope="limit", **words)
too_low = (1 - fits["train_error"] / fits["test_error"]).median()
report.glue(left=misses.median(), left_worst=misses.max(), too_low=too_low)

# %% [markdown]
# In the median the left-out error is {glue}`left:.0%` from the test error, while the train error,
# the mean loss on the samples that were fitted, is {glue}`too_low:.0%` too low. The first head is
# again the exception: there an estimate can be off by {glue}`left_worst:.0%`. So by default
# `hd.fit` checks the estimate against real held-out samples, and reports those where the two
# disagree.
#
# ## What to remember
#
# - A real head's spectrum has outliers above a bulk, as in the theory. But hardly anything is cut
#   to zero, and the model that we edited needs its bulk. A narrow head would look like that, if it
#   had seen much data on a task with many modes.
# - The loudest directions of real tokens can be shared by a whole window, where a softmax cannot
#   see them in the keys. Given that covariance, the theory predicts the shape of most heads'
#   learning curves.
# - Our students copy one finished head, through a few of its dimensions and four tokens at a time.
#   A real head has no teacher, and learns together with all the others. That has no theory yet.
# - These are small models, and the edits change all heads at once with no retraining.
#   {doc}`/inspect` puts the same questions to a model of yours.
#
# ## Exercises
#
# **1.** Show that the singular values of $C^{1/2} M C^{1/2}$ follow from the $p \times p$ covariances
# $C_Q$ of the queries and $C_K$ of the keys.
#
# :::{admonition} Solution
# :class: dropdown
# Put $U = C^{1/2} W_Q$ and $V = C^{1/2} W_K$, so that $U^\top U = C_Q$ and $V^\top V = C_K$. The
# squared singular values of $U V^\top$ are the eigenvalues of $U C_K U^\top$, and the nonzero ones
# are those of $C_Q C_K$. So an outlier of $M$ may only make up for a direction in which the tokens
# barely vary.
# :::
#
# **2.** Put $C_{ab} = \mathcal K_{ab} C$ into {eq}`real_transformers-wick`, with independent positions
# and $C = \mathbb 1$. What is the variance of $H_{12}$, and of $H_{11}$, for a symmetric $S$?
#
# :::{admonition} Solution
# :class: dropdown
# Now $C_{ab}$ is $\mathbb 1$ if $a = b$, and zero otherwise. For $H_{12}$ only the first pairing is
# left, which gives $\operatorname{Tr} S^2/d = q$. For $H_{11}$ both are, which gives $2q$.
# :::
