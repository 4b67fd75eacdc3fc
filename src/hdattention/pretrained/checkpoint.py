"""A model's attention heads, read one layer at a time."""

import copy
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hdattention.pretrained.arrays import Arrays
from hdattention.pretrained.files import Files
from hdattention.pretrained.head import Head
from hdattention.pretrained.language_model import MAX_PIECE, LanguageModel
from hdattention.pretrained.layouts import Layout
from hdattention.pretrained.metric import Metric
from hdattention.pretrained.passages import check_passages
from hdattention.pretrained.statistics import Null, gaussian_null, measure, scale
from hdattention.pretrained.stored import digest, stored
from hdattention.support.errors import InputError, check_integer


class Checkpoint:
    """The heads of one model, as `read` and `from_arrays` return them.

    It has `layers` layers of `heads` heads, each with d×p factors (`d`, `p`). `name` is what was
    asked for, `revision` the Hub's commit (or None), `layout` the family, such as "gpt2", and
    `caveats` says in sentences what W_Q W_Kᵀ leaves out of this model's scores.
    """

    def __init__(self, files: Files | Arrays) -> None:
        source = self._source = Layout(files) if isinstance(files, Files) else files
        self._files, self.name, self.revision = files, files.name, files.revision
        self.layout = source.family.name if isinstance(source, Layout) else "arrays"
        self.layers, self.heads, self.d, self.p = source.layers, source.heads, source.d, source.p
        self._group = self.heads // source.key_heads
        self._metric: Metric | None = None
        self._plain = self
        self._loaded: tuple[int, np.ndarray, np.ndarray] | None = (0, *source.factors(0))
        self.caveats: tuple[str, ...] = source.caveats
        if self._group > 1:
            self.caveats += (
                f"Each key is shared by {self._group} heads, which are therefore not independent "
                "and need not balance it one by one.",
            )

    def __repr__(self) -> str:
        return (
            f"Checkpoint({self.name!r}, revision={self.revision!r}, layout={self.layout!r}, "
            f"layers={self.layers}, heads={self.heads}, d={self.d}, p={self.p})"
        )

    def head(self, layer: int, head: int) -> Head:
        """One head in float64. Layers and heads count from 0."""
        layer, head = self._place(layer, head)
        loaded = self._loaded
        if loaded is None or loaded[0] != layer:
            query, key = self._source.factors(layer)
            if self._metric is not None:
                query, key = self._metric.apply(layer, query), self._metric.apply(layer, key)
            loaded = self._loaded = (layer, query, key)
        _, query, key = loaded
        return Head(query[head].astype(np.float64), key[head // self._group].astype(np.float64))

    def statistics(self, *, store: str | Path | None = None) -> pd.DataFrame:
        """A row a head: `layer`, `head`, and each statistic as `name` beside `name_null`.

        A `store` keeps the table for these weights, here and in `spectra`.
        """

        def compute() -> pd.DataFrame:
            return pd.DataFrame([at | measure(head, null) for at, head, null in self._all_heads()])

        return self._stored("statistics", store, compute)

    def spectra(self, *, store: str | Path | None = None) -> pd.DataFrame:
        """A row a singular value: `layer`, `head`, `index` (from 1) and `singular_value`.

        `null_low`, `null` and `null_high` are the 1%, 50% and 99% points of the same singular
        value in the head's variance-matched null. `unit` is that null's median singular value.
        """

        def compute() -> pd.DataFrame:
            frames = [_spectrum(*each) for each in self._all_heads()]
            return pd.concat(frames, ignore_index=True)

        return self._stored("spectra", store, compute)

    def in_metric(self, passages: Sequence[str]) -> "Checkpoint":
        """The same heads as C^½ M C^½, where C is the covariance of the tokens that they get.

        C is estimated for each layer by running the model on `passages`, which needs the `book`
        extra and the model's tokenizer.json. The null sees the same tokens. Factors are given in
        the basis of C's eigenvectors.
        """
        seen = copy.copy(self._plain)
        seen._metric = Metric(self._model("in_metric"), check_passages(passages))
        seen._loaded = None
        seen.caveats = ("The metric leaves out biases and the tokens' mean.", *seen.caveats[1:])
        return seen

    def samples(
        self,
        layer: int,
        head: int,
        text: str | Sequence[str],
        tokens: int = 4,
        *,
        d: int | None = None,
        store: str | Path | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """A head's inputs x, (n, T, d), and its attention, (n, T, T), as `hd.fit` takes them.

        The model reads each passage of `text`, in pieces of at most 1,024 tokens if it is long. A
        sample is a window of T = `tokens` successive tokens; windows do not overlap. Its label is
        the head's own attention, with biases, positions and mask, scaled to sum to 1 within the
        window. Needs the `book` extra and the model's tokenizer.json.

        Args:
            d: project x on the d leading eigenvectors of its second moment over this text. The
                labels stay the same. Split one call's samples to get a test set in the same basis.
            store: keeps the result.
        """
        layout, texts = (
            self._model("samples"),
            check_passages([text] if isinstance(text, str) else text),
        )
        place = *self._place(layer, head), check_integer("tokens", tokens, 2, MAX_PIECE)
        size = check_integer("d", self.d if d is None else d, 1, self.d)

        def compute() -> pd.DataFrame:
            x, labels = LanguageModel(layout).windows(texts, *place)
            if d is not None:
                rows = x.reshape(-1, self.d).astype(float)
                x = x @ np.linalg.eigh(rows.T @ rows).eigenvectors[:, : -size - 1 : -1]
            return pd.DataFrame({"value": np.dstack([x, labels]).astype(np.float32).ravel()})

        table = self._plain._stored(f"samples {place} {d} {digest(*texts)}", store, compute)
        both = table["value"].to_numpy().reshape(-1, place[2], size + place[2])
        return both[..., :size].copy(), both[..., size:].copy()

    def embeddings(self) -> np.ndarray:
        """The model's table of token embeddings, shape (tokens, d)."""
        return self._model("embeddings").embeddings()

    def _place(self, layer: int, head: int) -> tuple[int, int]:
        layer = check_integer("layer", layer, 0, self.layers - 1)
        return layer, check_integer("head", head, 0, self.heads - 1)

    def _model(self, use: str) -> Layout:
        if not isinstance(self._source, Layout) or self._source.family.embeddings is None:
            raise InputError(f"{use} needs a whole model that reads text, not {self.name}")
        return self._source

    def _null(self, layer: int) -> Null:
        return gaussian_null(self.d, self.p) if self._metric is None else self._metric.null(layer)

    def _all_heads(self) -> Iterator[tuple[dict[str, int], Head, Null]]:
        for layer, head in np.ndindex(self.layers, self.heads):
            yield {"layer": layer, "head": head}, self.head(layer, head), self._null(layer)

    def _request(self, measurement: str, store: str | Path | None) -> dict[str, Any]:
        """What names a measurement of these weights. Without a store, no file is hashed."""
        return {
            "checkpoint": None if store is None else self._files.identity(),
            "measurement": measurement,
            "metric": self._metric and digest(*self._metric.passages),
        }

    def _stored(
        self, measurement: str, store: str | Path | None, compute: Callable[[], pd.DataFrame]
    ) -> pd.DataFrame:
        return stored(store, [self._request(measurement, store)], lambda _: [compute()])[0]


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
    return Checkpoint(Files(model, revision))


def from_arrays(query: Any, key: Any) -> Checkpoint:
    """The heads of weights in memory, as a copy: arrays, torch tensors, or lists of them.

    Each has the shape (d, p), (heads, d, p) or (layers, heads, d, p), so that a head's scores are
    xᵀ W_Q W_Kᵀ y. If `key` has fewer heads, each serves as many consecutive queries.
    """
    return Checkpoint(Arrays(query, key))
