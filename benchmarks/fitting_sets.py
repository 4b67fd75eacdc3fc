"""The data sets on which `hd.fit` is judged. They were fixed before it was run on any of them.

Synthetic ones are drawn here, with nothing from the library. The real heads are distilgpt2's, on
the topics of Python's own help.
"""

import zlib
from dataclasses import dataclass, field
from functools import cache
from pydoc_data.topics import topics

import numpy as np
from scipy.special import softmax

from hdattention import pretrained

TEST_SAMPLES = 20_000
ENTROPY, LINEAR = {"loss": "cross_entropy"}, {"loss": "linear"}


@dataclass
class DataSet:
    """`options` go to `hd.fit`. In these units a weight decay of `unit` is like one of 1."""

    name: str
    kind: str
    train: tuple
    test: tuple
    options: dict
    unit: float = 1.0
    test_mask: np.ndarray | None = None


@dataclass
class Recipe:
    """Samples from an untied teacher, or a tied one if the student's S is symmetric."""

    kind: str
    n: int = 500
    T: int = 4
    d: int = 20
    rank: int = 4
    noise: float = 0.4
    options: dict = field(default_factory=dict)
    causal: bool = False
    hard: bool = False  # one-hot labels
    falling: float = 0  # the variances go as i to the minus this
    mean: float = 0
    long_share: float = 0  # of the samples, which are `longer` times as long
    longer: float = 8
    tails: float = 0  # the degrees of freedom of Student's law for each sample's length
    words: int = 0  # the size of a vocabulary
    each: int = 1  # samples in a document; they share half the variance of tokens and of noise
    copies: int = 1  # of each training sample, blurred by `blur`
    blur: float = 0
    sliding: bool = False  # training windows start at every token of one text
    padded: bool = False
    token_unit: float = 1
    column_span: float = 1
    label_unit: float = 1


RECIPES = {
    "plain": Recipe("plain"),
    "few samples": Recipe("plain", n=120, options=ENTROPY),
    "causal, T = 8": Recipe("plain", T=8, causal=True, options=ENTROPY),
    "tied, T = 2": Recipe("plain", n=800, T=2, options={"model": "tied"}),
    "too narrow": Recipe("plain", rank=8, options={"width": 0.1}),
    "little noise": Recipe("plain", noise=0.05, falling=1, options=LINEAR),
    "small vocabulary": Recipe("plain", T=3, words=40),
    "padded": Recipe("plain", T=6, padded=True, causal=True, options=ENTROPY),
    "documents": Recipe("groups", n=600, each=15),
    "few documents": Recipe("groups", n=600, each=60, causal=True, options=ENTROPY),
    "copies": Recipe("groups", n=600, copies=3, blur=1e-3),
    "exact copies, direct": Recipe("groups", copies=2, options={"model": "direct"} | LINEAR),
    "sliding windows": Recipe("groups", sliding=True, options=ENTROPY),
    "2% long": Recipe("outliers", long_share=0.02),
    "2% long, cross-entropy": Recipe("outliers", long_share=0.02, options=ENTROPY),
    "1% long, logits": Recipe("outliers", long_share=0.01, options=LINEAR | {"width": 0.5}),
    "10% thrice as long": Recipe("outliers", long_share=0.1, longer=3, options={"model": "tied"}),
    "heavy tails": Recipe("outliers", tails=4, causal=True, options=ENTROPY),
    "hard, clean": Recipe("hard labels", hard=True, noise=0),
    "hard, clean, cross-entropy": Recipe("hard labels", hard=True, noise=0, options=ENTROPY),
    "hard, noisy": Recipe("hard labels", hard=True, causal=True, options=ENTROPY),
    "hard, narrow": Recipe("hard labels", n=900, hard=True, noise=0.1, options={"width": 0.2}),
    "tiny tokens": Recipe("bad units", token_unit=2e-5, options={"model": "direct"}),
    "huge tokens": Recipe("bad units", token_unit=3e4, causal=True),
    "huge logits": Recipe("bad units", label_unit=1e6, options=LINEAR),
    "unequal columns": Recipe("bad units", column_span=500, options=ENTROPY),
    "a large mean": Recipe("bad units", mean=20, options={"bias": True}),
    "tiny logits, tied": Recipe("bad units", label_unit=1e-5, options=LINEAR | {"model": "tied"}),
}

# The layer and the head, with d and the options of a fit.
REAL_HEADS = {
    (0, 4): (32, {}),
    (1, 6): (32, ENTROPY),
    (2, 9): (48, ENTROPY | {"width": 0.25}),
    (3, 7): (32, ENTROPY | {"bias": True}),
    (4, 2): (24, {"width": 0.5}),
}
CHARACTERS = 1000  # of each topic
TRAIN_EVERY = 3  # one topic, or one window, in this many is fitted


def synthetic(name, recipe):
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    T, d, options = recipe.T, recipe.d, dict(recipe.options)
    model, logits_shown = options.get("model", "untied"), options.get("loss") == "linear"
    U, V = rng.standard_normal((2, d, recipe.rank))
    S = U @ (V if model == "untied" else U).T / (d * recipe.rank**0.5)
    variances = np.arange(1.0, d + 1) ** -recipe.falling
    vocabulary = rng.standard_normal((recipe.words, d))

    def normal(n, each, *shape):
        own, shared = rng.standard_normal((n, *shape)), rng.standard_normal((n // each, *shape))
        return (own + shared.repeat(each, axis=0)) / 2**0.5

    def draw(n, each=1, sliding=False):
        x = normal(n, each, T, d)
        if recipe.words:
            x = vocabulary[rng.integers(recipe.words, size=(n, T))]
        if sliding:
            x = rng.standard_normal((n + T, d))[np.arange(n)[:, None] + np.arange(T)]
        x *= np.sqrt(variances / variances.mean())
        x[rng.random(n) < recipe.long_share] *= recipe.longer
        if recipe.tails:
            x /= np.sqrt(rng.chisquare(recipe.tails, (n, 1, 1)) / recipe.tails)
        y = x @ S @ x.mT + recipe.noise * normal(n, each, T, T)
        mask = np.arange(T) < rng.integers(2, T + 1, (n, 1)) if recipe.padded else None
        if recipe.padded:
            y = np.where(mask[:, None], y, -1e4)
        if recipe.causal:
            y = np.where(np.tri(T), y, -np.inf)
        if recipe.hard:
            y = np.eye(T, dtype=bool)[y.argmax(axis=2)]
        else:
            y = recipe.label_unit * y if logits_shown else softmax(y, axis=2)
        units = recipe.token_unit * np.geomspace(1, recipe.column_span, d)
        return (x + recipe.mean) * units, y, mask

    x, y, mask = draw(recipe.n // recipe.copies, recipe.each, recipe.sliding)
    x, y = x.repeat(recipe.copies, axis=0), y.repeat(recipe.copies, axis=0)
    x = x * (1 + recipe.blur * rng.standard_normal(x.shape))
    if recipe.each > 1:
        options["groups"] = np.arange(len(x)) // recipe.each
    if recipe.padded:
        options["mask"] = mask
    *test, test_mask = draw(TEST_SAMPLES)
    squares = recipe.token_unit**2 * recipe.column_span
    unit = squares**2 if model == "direct" else squares * recipe.label_unit
    return DataSet(name, recipe.kind, (x, y), tuple(test), options, unit, test_mask)


@cache
def real_samples(layer, head, d):
    """Windows of four tokens. A paragraph that several topics have is kept in the first."""
    seen, texts = set(), []
    for _, topic in sorted(topics.items()):
        paragraphs = [p for p in topic.split("\n\n") if len(p) > 100 and p[0] != " "]
        texts.append(" ".join(" ".join(p for p in paragraphs if p not in seen).split()))
        seen.update(paragraphs)
    texts = [text[:CHARACTERS] for text in texts if len(text) > CHARACTERS // 4]
    return pretrained.read("distilbert/distilgpt2").samples(layer, head, texts, tokens=4, d=d)


def real(place, by_topic):
    """Tested on other topics, or else on other windows of the same topics."""
    d, options = REAL_HEADS[place]
    samples = real_samples(*place, d)
    x, y = samples
    order = samples.groups if by_topic else np.random.default_rng(0).permutation(len(x))
    fitted = order % TRAIN_EVERY == 0
    if by_topic:
        options = options | {"groups": samples.groups[fitted]}
    name = f"layer {place[0]}, head {place[1]}, new {'topics' if by_topic else 'windows'}"
    train, test = (x[fitted], y[fitted]), (x[~fitted], y[~fitted])
    return DataSet(name, "real heads", train, test, options, unit=float(np.mean(x**2)))


def data_sets():
    for name, recipe in RECIPES.items():
        yield synthetic(name, recipe)
    for place in REAL_HEADS:
        yield real(place, by_topic=True)
        yield real(place, by_topic=False)
