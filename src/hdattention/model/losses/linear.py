"""Regression on the scores themselves. With one token this is a quadratic network."""

import numpy as np

from hdattention.model.losses.base import SampleLoss
from hdattention.model.tensors import Tensor
from hdattention.support.arrays import Array


class Linear(SampleLoss):
    """ℓ = ‖βH − β0 (H(S0) + ξ)‖²_F over the visible scores."""

    convex = quadratic = True

    def labels(self, target_logits: Array) -> Array:
        return target_logits * self.visible(len(target_logits))

    def slope(self, logits: Array, labels: Array) -> tuple[Array, Array]:
        visible = self.visible(len(logits))
        miss = logits * visible - labels
        pull = self.weighed(miss)
        return np.einsum("abn,abn->n", miss, pull), 2 * pull * visible

    def curvature(self, logits: Array, labels: Array, directions: Array) -> Array:
        visible = np.broadcast_to(self.visible(len(logits)), logits.shape)
        return self.weighed(2 * directions * visible) * visible

    def tensor_output(self, logits: Tensor) -> Tensor:
        return self.tensor_mask(logits, 0.0)

    def tensor_value(self, logits: Tensor, labels: Tensor) -> Tensor:
        return self.tensor_mask(logits - labels, 0.0).square().sum((-2, -1))
