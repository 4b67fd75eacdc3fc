"""The covariance C of the tokens that enter each layer, as the metric in which heads are seen."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from hdattention.pretrained.layouts import Layout
from hdattention.pretrained.names import TOKENIZER
from hdattention.pretrained.running import language_model
from hdattention.pretrained.statistics import Null, metric_null
from hdattention.support.errors import InputError
from hdattention.support.threads import one_thread


class _Moments(NamedTuple):
    """Of the tokens that enter a layer: their mean, and the eigenvalues and eigenvectors of C."""

    mean: np.ndarray
    variances: np.ndarray
    directions: np.ndarray


class Metric:
    """C for each layer, estimated on `passages`. The model runs when C is first needed."""

    def __init__(self, layout: Layout, passages: list[str]) -> None:
        layout.files.need(TOKENIZER)
        self._layout, self.passages = layout, passages
        self._nulls: dict[int, Null] = {}

    def apply(self, layer: int, factors: np.ndarray) -> np.ndarray:
        """C^½ W for each W of (heads, d, p), in the basis of C's eigenvectors."""
        _, variances, directions = self._moments[layer]
        return np.sqrt(variances)[:, None] * (directions.T @ factors)

    def mean(self, layer: int) -> np.ndarray:
        """The mean token, which C does not see."""
        return self._moments[layer].mean

    def null(self, layer: int) -> Null:
        """Gaussian factors that see the same tokens."""
        if layer not in self._nulls:
            self._nulls[layer] = metric_null(self._moments[layer].variances, self._layout.p)
        return self._nulls[layer]

    @cached_property
    def _moments(self) -> list[_Moments]:
        model = language_model(self._layout)
        pieces = list(model.inputs(self.passages, range(self._layout.layers)))
        count = sum(len(layers[0]) for layers in pieces)
        needed = 2 * self._layout.p
        if count < needed:
            raise InputError(
                f"passages must have at least 2p = {needed} tokens in all to give a head's "
                f"metric, not {count}"
            )
        moments = []
        with one_thread():
            for rows in map(np.vstack, zip(*pieces, strict=True)):
                variances, directions = np.linalg.eigh(np.cov(rows.T))
                mean = rows.mean(axis=0, dtype=float)
                moments.append(_Moments(mean, np.maximum(variances, 0), directions))
        return moments
