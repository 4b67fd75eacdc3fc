"""The paper's loss."""

import numpy as np

from hdattention.model.losses.base import RowLoss, through_softmax
from hdattention.model.tensors import Tensor
from hdattention.support.arrays import Array


class Square(RowLoss):
    """ℓ = ‖A − A0‖²_F."""

    quadratic = True

    def terms(self, logits: Array, labels: Array) -> tuple[Array, Array]:
        A = self.attention(logits)
        miss = A - labels
        pull = self.weighed(miss)
        return np.einsum("abn,abn->an", miss, pull), 2 * through_softmax(A, pull)

    def curvature(self, logits: Array, labels: Array, directions: Array) -> Array:
        A = self.attention(logits)
        pull, change = self.weighed(A - labels), through_softmax(A, directions)
        # The gradient is 2 J pull, with J the softmax's Jacobian. `bend` is the change of J.
        bend = change * (pull - (A * pull).sum(axis=1, keepdims=True))
        bend -= A * (change * pull).sum(axis=2, keepdims=True)
        return 2 * (through_softmax(A, self.weighed(change)) + bend)

    def tensor_value(self, logits: Tensor, labels: Tensor) -> Tensor:
        return (self.tensor_output(logits) - labels).square().sum((-2, -1))
