"""The covariance C of the tokens that enter each layer, as the metric in which heads are seen."""

from functools import cached_property

import numpy as np
from threadpoolctl import threadpool_limits

from hdattention.pretrained.language_model import LanguageModel
from hdattention.pretrained.layouts import Layout
from hdattention.pretrained.statistics import Null, metric_null
from hdattention.support.errors import InputError


class Metric:
    """C for each layer, estimated on `passages`. The model runs when C is first needed."""

    def __init__(self, layout: Layout, passages: list[str]) -> None:
        self._layout, self.passages = layout, passages
        self._nulls: dict[int, Null] = {}

    def apply(self, layer: int, factors: np.ndarray) -> np.ndarray:
        """C^½ W for each W of (heads, d, p), in the basis of C's eigenvectors."""
        variances, directions = self._covariances[layer]
        return np.sqrt(variances)[:, None] * (directions.T @ factors)

    def null(self, layer: int) -> Null:
        """Gaussian factors that see the same tokens."""
        if layer not in self._nulls:
            self._nulls[layer] = metric_null(self._covariances[layer][0], self._layout.p)
        return self._nulls[layer]

    @cached_property
    def _covariances(self) -> list[tuple[np.ndarray, np.ndarray]]:
        model = LanguageModel(self._layout)
        tokens = [model.encode(text) for text in self.passages]
        count, needed = sum(map(len, tokens)), 2 * self._layout.p
        if count < needed:
            raise InputError(
                f"passages must have at least 2p = {needed} tokens in all to give a head's "
                f"metric, not {count}"
            )
        with threadpool_limits(1):
            spectra = [np.linalg.eigh(np.cov(rows.T)) for rows in model.inputs(tokens)]
        return [(np.maximum(variances, 0), directions) for variances, directions in spectra]
