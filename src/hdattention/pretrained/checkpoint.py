"""A model's attention heads, read one layer at a time."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from hdattention.pretrained.arrays import Arrays
from hdattention.pretrained.files import Files
from hdattention.pretrained.head import Head
from hdattention.pretrained.layouts import Layout
from hdattention.pretrained.metric import Metric
from hdattention.pretrained.passages import MAX_PIECE, check_passages, listed
from hdattention.pretrained.samples import Sampler, Samples
from hdattention.pretrained.statistics import Null, gaussian_null, measure, scale
from hdattention.pretrained.stored import digest, stored
from hdattention.support.errors import InputError, check_integer


class Weights(Protocol):
    """Where a checkpoint's factors come from: a `Layout` of files, or `Arrays`."""

    name: str
    revision: str | None
    family_name: str
    caveats: tuple[str, ...]  # the first says what any product of two factors leaves out
    layers: int
    heads: int
    key_heads: int
    d: int
    p: int

    def factors(self, layer: int) -> tuple[np.ndarray, np.ndarray]:
        """A layer's W_Q, shape (heads, d, p), and W_K, shape (key_heads, d, p)."""

    def identity(self) -> str:
        """Text that changes whenever the weights do."""


class _Layer(NamedTuple):
    number: int
    query: np.ndarray
    key: np.ndarray


class Checkpoint:
    """The heads of one model, as `read` and `from_arrays` return them.

    It has `layers` layers of `heads` heads, each with d×p factors (`d`, `p`). `name` is what was
    asked for, `revision` the Hub's commit (or None), `layout` the family, such as "gpt2", and
    `caveats` says in sentences what W_Q W_Kᵀ leaves out of this model's scores. After
    `in_metric` it has a `metric`, and `plain` is the checkpoint without it.
    """

    def __init__(self, weights: Weights, metric: Metric | None = None) -> None:
        self._weights, self.metric = weights, metric
        self.name, self.revision, self.layout = weights.name, weights.revision, weights.family_name
        self.layers, self.heads = weights.layers, weights.heads
        self.d, self.p = weights.d, weights.p
        self._heads_a_key = weights.heads // weights.key_heads
        self._last_layer: _Layer | None = None
        self.plain: Checkpoint = self if metric is None else Checkpoint(weights)

        caveats = list(weights.caveats)
        if metric is None:
            self._layer(0)  # so that weights that do not fit are refused at once
        else:
            caveats[0] = "The metric leaves out biases and the tokens' mean."
        if self._heads_a_key > 1:
            caveats.append(
                f"Each key is shared by {self._heads_a_key} heads, which are therefore not "
                "independent and need not balance it one by one."
            )
        self.caveats = tuple(caveats)

    def __repr__(self) -> str:
        return (
            f"Checkpoint({self.name!r}, revision={self.revision!r}, layout={self.layout!r}, "
            f"layers={self.layers}, heads={self.heads}, d={self.d}, p={self.p})"
        )

    def head(self, layer: int, head: int) -> Head:
        """One head in float64. Layers and heads count from 0."""
        layer, head = self._place(layer, head)
        factors = self._layer(layer)
        query, key = factors.query[head], factors.key[head // self._heads_a_key]
        return Head(query.astype(np.float64), key.astype(np.float64))

    def statistics(self, *, store: str | Path | None = None) -> pd.DataFrame:
        """A row a head: `layer`, `head`, and each statistic as `name` beside `name_null`.

        A `store` keeps the table for these weights, here and in `spectra`.
        """

        def compute() -> pd.DataFrame:
            return pd.DataFrame([at | measure(head, null) for at, head, null in self._all_heads()])

        return self._stored(store, "statistics", compute)

    def spectra(self, *, store: str | Path | None = None) -> pd.DataFrame:
        """A row a singular value: `layer`, `head`, `index` (from 1) and `singular_value`.

        `null_low`, `null` and `null_high` are the 1%, 50% and 99% points of the same singular
        value in the head's variance-matched null. `unit` is that null's median singular value.
        """

        def compute() -> pd.DataFrame:
            frames = [_spectrum(*each) for each in self._all_heads()]
            return pd.concat(frames, ignore_index=True)

        return self._stored(store, "spectra", compute)

    def in_metric(self, passages: str | Sequence[str]) -> "Checkpoint":
        """The same heads as C^½ M C^½, where C is the covariance of the tokens that they get.

        C is estimated for each layer by running the model on `passages`, which needs the `book`
        extra and the model's tokenizer.json. The null sees the same tokens. Factors are given in
        the basis of C's eigenvectors.
        """
        layout = self.text_model("in_metric")
        texts = list(check_passages("passages", passages).values())
        return Checkpoint(self._weights, Metric(layout, texts))

    def samples(
        self,
        layer: int,
        head: int,
        text: str | Sequence[str],
        tokens: int = 4,
        *,
        d: int | None = None,
        basis: ArrayLike | str | None = None,
        store: str | Path | None = None,
    ) -> Samples:
        """A head's inputs x, (n, T, d), and its attention, (n, T, T), as `hd.fit` takes them.

        The model reads each passage of `text`, in pieces of at most 1,024 tokens if it is long. A
        sample is a window of T = `tokens` successive tokens; windows do not overlap. Its label is
        the head's own attention, with biases, positions and mask, scaled to sum to 1 within the
        window. Needs the `book` extra and the model's tokenizer.json.

        Args:
            d: project x on the d leading eigenvectors of its second moment over `PASSAGES`. They
                depend on the model and the layer alone, so that a head fitted to one call's
                samples applies to another's. The labels stay the same.
            basis: the `basis` of earlier samples, or any (model's d, d) array, to project on that
                instead; or "text", for the leading directions of this text.
            store: keeps the result.
        """
        (samples,) = self.samples_of([(layer, head)], text, tokens, d=d, basis=basis, store=store)
        return samples

    def samples_of(
        self,
        places: Sequence[tuple[int, int]],
        text: str | Sequence[str],
        tokens: int = 4,
        *,
        d: int | None = None,
        basis: ArrayLike | str | None = None,
        store: str | Path | None = None,
    ) -> list[Samples]:
        """The `samples` of each (layer, head) in `places`, from one pass over the text."""
        layout = self.text_model("samples")
        passages = check_passages("text", text)
        checked = []
        for place in listed("places", places):
            if not isinstance(place, Sequence | np.ndarray) or len(place) != 2:
                raise InputError(f"each of places must be a (layer, head), not {place!r:.60}")
            checked.append(self._place(*place))
        T = check_integer("tokens", tokens, 2, MAX_PIECE)
        sampler = Sampler(layout, passages, partial(self.plain._all_stored, store))
        return sampler.samples(checked, T, d, basis)

    def embeddings(self) -> np.ndarray:
        """The model's table of token embeddings, shape (tokens, d)."""
        return self.text_model("embeddings").embeddings()

    def null(self, layer: int) -> Null:
        """The Gaussian heads that those of this layer are compared with."""
        return gaussian_null(self.d, self.p) if self.metric is None else self.metric.null(layer)

    def text_model(self, use: str) -> Layout:
        """The layout of the whole model, or an error that says that `use` needs one."""
        if not isinstance(self._weights, Layout) or self._weights.family.embeddings is None:
            raise InputError(f"{use} needs a whole model that reads text, not {self.name}")
        return self._weights

    def request(self, measurement: str, store: str | Path | None) -> dict[str, object]:
        """What names a measurement of these weights. Without a store, no file is hashed."""
        return {
            "checkpoint": None if store is None else self._weights.identity(),
            "measurement": measurement,
            "metric": None if self.metric is None else digest(*self.metric.passages),
        }

    def _place(self, layer: int, head: int) -> tuple[int, int]:
        layer = check_integer("layer", layer, 0, self.layers - 1)
        return layer, check_integer("head", head, 0, self.heads - 1)

    def _layer(self, number: int) -> _Layer:
        """Only the last layer that was asked for stays in memory."""
        layer = self._last_layer
        if layer is None or layer.number != number:
            query, key = self._weights.factors(number)
            if self.metric is not None:
                query, key = self.metric.apply(number, query), self.metric.apply(number, key)
            layer = self._last_layer = _Layer(number, query, key)
        return layer

    def _all_heads(self) -> Iterator[tuple[dict[str, int], Head, Null]]:
        for layer, head in np.ndindex(self.layers, self.heads):
            yield {"layer": layer, "head": head}, self.head(layer, head), self.null(layer)

    def _stored(
        self, store: str | Path | None, measurement: str, compute: Callable[[], pd.DataFrame]
    ) -> pd.DataFrame:
        (table,) = self._all_stored(store, [measurement], lambda _: [compute()])
        return table

    def _all_stored(
        self,
        store: str | Path | None,
        measurements: list[str],
        compute: Callable[[list[int]], Iterable[pd.DataFrame]],
    ) -> list[pd.DataFrame]:
        common = self.request("", store)  # made once, since it hashes a folder's files
        return stored(store, [common | {"measurement": name} for name in measurements], compute)


def _spectrum(place: dict[str, int], head: Head, null: Null) -> pd.DataFrame:
    low, middle, high = null.band * scale(head)
    columns = {
        "index": np.arange(1, len(middle) + 1),
        "singular_value": head.singular_values,
        "null_low": low,
        "null": middle,
        "null_high": high,
        "unit": np.median(middle),
    }
    return pd.DataFrame(place | columns)


def read(model: str | os.PathLike[str], *, revision: str | None = None) -> Checkpoint:
    """Open a local folder, or a model on the Hugging Face Hub at a branch, tag or commit.

    Only config.json and safetensors files with their index are read or downloaded. Nothing is
    unpickled and none of the checkpoint's code runs. Without a network, a model downloaded
    earlier is used; any other raises `UnavailableError`, an `InputError`.
    """
    return Checkpoint(Layout(Files(model, revision)))


def from_arrays(query: ArrayLike, key: ArrayLike) -> Checkpoint:
    """The heads of weights in memory, as a copy: arrays, torch tensors, or lists of them.

    Each has the shape (d, p), (heads, d, p) or (layers, heads, d, p), so that a head's scores are
    xᵀ W_Q W_Kᵀ y. If `key` has fewer heads, each serves as many consecutive queries.
    """
    return Checkpoint(Arrays(query, key))
