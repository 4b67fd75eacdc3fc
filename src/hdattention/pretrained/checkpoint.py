"""A model's attention heads, read one layer at a time."""

import os
from collections.abc import Iterator

import numpy as np
import pandas as pd

from hdattention.pretrained.files import Files
from hdattention.pretrained.head import Head
from hdattention.pretrained.layouts import find_layout
from hdattention.pretrained.statistics import gaussian_null, measure, scale
from hdattention.support.errors import check_integer


class Checkpoint:
    """The heads of one model, as `read` returns them.

    It has `layers` layers of `heads` heads, each with d×p factors (`d`, `p`). `name` is what was
    asked for, `revision` the Hub's commit (None for a folder), `layout` one of "gpt2", "bert" and
    "llama", and `caveats` says in sentences what W_Q W_Kᵀ leaves out of this model's scores.
    """

    def __init__(self, files: Files) -> None:
        self._files, self._layout = files, find_layout(files)
        self.name, self.revision, self.layout = files.name, files.revision, self._layout.family
        self.layers, self.heads = self._layout.layers, self._layout.heads
        self.d, self.p = self._layout.d, self._layout.p
        self._group = self.heads // self._layout.key_heads
        self._loaded = (0, *self._layout.factors(files, 0))
        caveats = ["The product leaves out biases and the gain of the norm before the layer."]
        if self.layout == "llama":
            caveats.append("With rotary embeddings the product gives the scores at offset 0 only.")
        if self._group > 1:
            caveats.append(
                f"Each key is shared by {self._group} heads, which are therefore not independent "
                "and need not balance it one by one."
            )
        self.caveats = tuple(caveats)

    def __repr__(self) -> str:
        return (
            f"Checkpoint({self.name!r}, revision={self.revision!r}, layout={self.layout!r}, "
            f"layers={self.layers}, heads={self.heads}, d={self.d}, p={self.p})"
        )

    def head(self, layer: int, head: int) -> Head:
        """One head in float64. Layers and heads count from 0."""
        layer = check_integer("layer", layer, 0, self.layers - 1)
        head = check_integer("head", head, 0, self.heads - 1)
        loaded = self._loaded
        if loaded[0] != layer:
            loaded = self._loaded = (layer, *self._layout.factors(self._files, layer))
        _, query, key = loaded
        return Head(query[head].astype(np.float64), key[head // self._group].astype(np.float64))

    def statistics(self) -> pd.DataFrame:
        """A row a head: `layer`, `head`, and each statistic as `name` beside `name_null`."""
        return pd.DataFrame([place | measure(head) for place, head in self._all_heads()])

    def spectra(self) -> pd.DataFrame:
        """A row a singular value: `layer`, `head`, `index` (from 1) and `singular_value`.

        `null_low`, `null` and `null_high` are the 1%, 50% and 99% points of the same singular
        value in the head's variance-matched null. `unit` is that null's median singular value.
        """
        band = gaussian_null(self.d, self.p).band
        frames = []
        for place, head in self._all_heads():
            low, middle, high = band * scale(head)
            columns = {
                "index": np.arange(1, len(middle) + 1),
                "singular_value": head.singular_values,
                "null_low": low,
                "null": middle,
                "null_high": high,
                "unit": np.median(middle),
            }
            frames.append(pd.DataFrame(place | columns))
        return pd.concat(frames, ignore_index=True)

    def _all_heads(self) -> Iterator[tuple[dict[str, int], Head]]:
        for layer, head in np.ndindex(self.layers, self.heads):
            yield {"layer": layer, "head": head}, self.head(layer, head)


def read(model: str | os.PathLike[str], *, revision: str | None = None) -> Checkpoint:
    """Open a local folder, or a model on the Hugging Face Hub at a branch, tag or commit.

    Only config.json and safetensors files with their index are read or downloaded. Nothing is
    unpickled and none of the checkpoint's code runs. Without a network, a model downloaded
    earlier is used; any other raises `UnavailableError`, an `InputError`.
    """
    return Checkpoint(Files(model, revision))
