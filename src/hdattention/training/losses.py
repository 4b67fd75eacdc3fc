"""The loss of a layer, which outputs the mean of its heads, on a batch of samples.

Logits are (heads, T, T, n). Labels, and `gram` = x xᵀ/d for the seq2seq task, are (T, T, n).
The losses themselves are those of `model.losses`.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from hdattention.model.losses import Pooled, SampleLoss
from hdattention.model.tensors import ArrayOrTensor
from hdattention.support.arrays import Array

# From logits to the summed loss and its gradient in them.
Slope = Callable[[Array], tuple[float, Array]]


class BatchLoss:
    """Any loss, on the samples that have these labels. Called, it is a `Slope`."""

    def __init__(self, loss: SampleLoss, labels: Array, gram: Array | None = None) -> None:
        self.loss = loss if gram is None else replace(loss, gram=np.ascontiguousarray(gram))
        self.labels = np.ascontiguousarray(labels)

    def __call__(self, logits: Array) -> tuple[float, Array]:
        terms, gradient = self.terms(logits)
        return float(terms.sum()), gradient

    def value(self, logits: Array) -> Array:
        """The loss of each sample."""
        loss, taken = layer_loss(self.loss, logits)
        return loss.value(taken, self.labels)

    def terms(self, logits: Array) -> tuple[Array, Array]:
        """The terms of the loss, as `SampleLoss.terms` has them, and its gradient."""
        loss, taken = layer_loss(self.loss, logits)
        terms, gradient = loss.terms(taken, self.labels)
        return terms, np.ascontiguousarray(gradient).reshape(logits.shape)


def layer_loss(loss: SampleLoss, logits: ArrayOrTensor) -> tuple[SampleLoss, ArrayOrTensor]:
    """The loss of a layer with these heads, and the logits as it takes them."""
    if len(logits) == 1:
        return loss, logits[0]
    return Pooled(loss.causal, loss=loss), logits
