"""The loss that language models are trained with, less its value at a perfect fit."""

import numpy as np

from hdattention.model.losses.base import RowLoss, safe_log, through_softmax
from hdattention.model.tensors import Tensor
from hdattention.support.arrays import Array


class CrossEntropy(RowLoss):
    """ℓ = Σ_ab A0_ab log(A0_ab/A_ab)."""

    convex = True

    def terms(self, logits: Array, labels: Array) -> tuple[Array, Array]:
        A = self.attention(logits)
        # The largest weight of a row is 1/Z, which gives log A even where A has underflowed.
        log_A = self.shifted(logits) + np.log(A.max(axis=1, keepdims=True))
        return np.einsum("abn,abn->an", labels, safe_log(labels) - log_A), A - labels

    def curvature(self, logits: Array, labels: Array, directions: Array) -> Array:
        return through_softmax(self.attention(logits), directions)

    def tensor_value(self, logits: Tensor, labels: Tensor) -> Tensor:
        log_A = self.tensor_mask(self.tensor_mask(logits, -np.inf).log_softmax(-1), 0.0)
        return (labels.xlogy(labels) - labels * log_A).sum((-2, -1))
