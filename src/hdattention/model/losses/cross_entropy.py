"""The loss that language models are trained with, less its value at a perfect fit."""

from typing import Any

import numpy as np

from hdattention.model.losses.base import AttentionLoss, through_softmax
from hdattention.support.arrays import Array

_TINY = 1e-30  # 0 log 0 = 0


class CrossEntropy(AttentionLoss):
    """ℓ = Σ_ab A0_ab log(A0_ab/A_ab)."""

    convex = True

    def slope(self, logits: Array, labels: Array) -> tuple[Array, Array]:
        A = self.attention(logits)
        # The largest weight of a row is 1/Z, which gives log A even where A has underflowed.
        log_A = self.shifted(logits) + np.log(A.max(axis=1, keepdims=True))
        surprise = np.log(np.maximum(labels, _TINY)) - log_A
        return np.einsum("abn,abn->n", labels, surprise), A - labels

    def curvature(self, logits: Array, labels: Array, directions: Array) -> Array:
        return through_softmax(self.attention(logits), directions)

    def tensor_value(self, logits: Any, labels: Any) -> Any:
        log_A = self.tensor_mask(self.tensor_mask(logits, -np.inf).log_softmax(-1), 0.0)
        return (labels.xlogy(labels) - labels * log_A).sum((-2, -1))
