"""The paper's loss."""

from typing import Any

import numpy as np

from hdattention.model.losses.base import AttentionLoss, through_softmax
from hdattention.support.arrays import Array


class Square(AttentionLoss):
    """ℓ = ‖A − A0‖²_F."""

    quadratic = True

    def slope(self, logits: Array, labels: Array) -> tuple[Array, Array]:
        A = self.attention(logits)
        pull = self.weighed(miss := A - labels)
        return np.einsum("abn,abn->n", miss, pull), 2 * through_softmax(A, pull)

    def curvature(self, logits: Array, labels: Array, directions: Array) -> Array:
        A = self.attention(logits)
        pull, change = self.weighed(A - labels), through_softmax(A, directions)
        bend = change * (pull - (A * pull).sum(axis=1, keepdims=True))
        bend -= A * (change * pull).sum(axis=2, keepdims=True)
        return 2 * (through_softmax(A, self.weighed(change)) + bend)

    def tensor_value(self, logits: Any, labels: Any) -> Any:
        return (self.tensor_output(logits) - labels).square().sum((-2, -1))
