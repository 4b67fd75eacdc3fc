"""The paper's loss."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hdattention.model.losses.base import AttentionLoss, through_softmax
from hdattention.support.arrays import Array


class Square(AttentionLoss):
    """ℓ = ‖A − A0‖²_F."""

    def value(self, logits: Array, labels: Array) -> Array:
        miss = self.attention(logits) - labels
        return np.einsum("abn,abn->n", miss, miss)

    def slope(self, logits: Array, labels: Array) -> tuple[Array, Array]:
        A = self.attention(logits)
        miss = A - labels
        return np.einsum("abn,abn->n", miss, miss), 2 * through_softmax(A, miss)

    def curvature(self, logits: Array, labels: Array, directions: Array) -> Array:
        A = self.attention(logits)
        miss, change = A - labels, through_softmax(A, directions)
        bend = change * (miss - (A * miss).sum(axis=1, keepdims=True))
        bend -= A * (change * miss).sum(axis=2, keepdims=True)
        return 2 * (through_softmax(A, change) + bend)

    def tensor_value(self, logits: Any, labels: Any) -> Any:
        return (self.tensor_output(logits) - labels).square().sum((-2, -1))


@dataclass(frozen=True, eq=False)
class Attended(AttentionLoss):
    """ℓ = ‖(A − A0) x‖²_F/d for seq2seq at large d, where x xᵀ/d is the fixed T × T `gram`."""

    gram: Array = field(kw_only=True)

    def slope(self, logits: Array, labels: Array) -> tuple[Array, Array]:
        A = self.attention(logits)
        pull = self.gram @ (A - labels)
        return np.einsum("abn,abn->n", A - labels, pull), 2 * through_softmax(A, pull)
