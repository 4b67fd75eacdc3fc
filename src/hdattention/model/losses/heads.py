"""Any loss for a layer of several heads, which outputs the mean of their attention matrices."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from hdattention.model.losses.base import LEAST_LOGIT, SampleLoss
from hdattention.model.tensors import Tensor
from hdattention.support.arrays import Array


class _Layer(NamedTuple):
    """The layer's logits, each head's attention, and its share in each entry of their mean."""

    logits: Array
    A: Array
    share: Array


@dataclass(frozen=True)
class Pooled(SampleLoss):
    """`loss` at the layer's logits, log(mean_h A_h) + mean_h log Σ_b exp(βH_h).

    Their softmax is the mean attention, and for one head they are βH. The logits of the heads are
    (heads, T, T, n), or (heads, n, T, T) in torch, and labels are those of `loss`.
    """

    loss: SampleLoss = field(kw_only=True)

    def labels(self, target_logits: Array) -> Array:
        return self.loss.labels(self._layer(target_logits).logits)

    def value(self, logits: Array, labels: Array) -> Array:
        return self.loss.value(self._layer(logits).logits, labels)

    def slope(self, logits: Array, labels: Array) -> tuple[Array, Array]:
        pooled, A, share = self._layer(logits)
        value, pull = self.loss.slope(pooled, labels)
        return value, _back(A, share * pull, pull)

    def curvature(self, logits: Array, labels: Array, directions: Array) -> Array:
        pooled, A, share = self._layer(logits)
        pull = self.loss.slope(pooled, labels)[1]
        # What each direction changes: the rows' levels, log A, the log of its mean, and the pull.
        level = np.einsum("habn,khab->khan", A, directions[..., 0])[..., None, :]
        log_A = directions - level
        mean = np.einsum("habn,khabn->kabn", share, log_A)
        moved = (mean + level.mean(axis=1)) * self.visible(len(pull))
        bend = self.loss.curvature(pooled, labels, moved)[:, None]
        own = share * (pull * (log_A - mean[:, None]) + bend)
        return _back(A, own, bend) + log_A * (_back(A, share * pull, pull) - share * pull)

    def tensor_output(self, logits: Tensor) -> Tensor:
        return self.loss.tensor_output(self._tensor_pooled(logits))

    def tensor_value(self, logits: Tensor, labels: Tensor) -> Tensor:
        return self.loss.tensor_value(self._tensor_pooled(logits), labels)

    def _layer(self, logits: Array) -> _Layer:
        visible = self.visible(logits.shape[1])
        top = np.where(visible, logits, -np.inf).max(axis=2, keepdims=True)
        A = np.exp(np.clip(logits - top, LEAST_LOGIT, 0)) * visible
        sums = A.sum(axis=2, keepdims=True)
        level = top + np.log(sums)  # log Σ_b exp(βH), for each head and row
        log_A = (logits - level) * visible
        # The mean of the heads is taken in logarithms, since A itself can underflow.
        peak = log_A.max(axis=0)
        share = np.exp(np.maximum(log_A - peak, LEAST_LOGIT))
        total = share.sum(axis=0)
        pooled = peak + np.log(total / len(A)) + level.mean(axis=0)
        return _Layer(pooled * visible, A / sums, share / total)

    def _tensor_pooled(self, logits: Tensor) -> Tensor:
        level = self.tensor_mask(logits, -np.inf).logsumexp(-1, keepdim=True)
        return (logits - level).logsumexp(0) - np.log(len(logits)) + level.mean(0)


def _back(A: Array, own: Array, pull: Array) -> Array:
    """The gradient in each head's logits, from that in the layer's and the head's `own` share."""
    return own + A * (pull.sum(axis=-2, keepdims=True) / len(A) - own.sum(axis=-2, keepdims=True))
