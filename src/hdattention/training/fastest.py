"""The fastest form of each step: compiled where numba is installed, and otherwise NumPy's.

The kernels are imported late, so that NumPy alone loads none of them.
"""

import numpy as np

from hdattention.model.losses import SampleLoss
from hdattention.model.losses.base import AttentionLoss
from hdattention.support import compiled
from hdattention.support.arrays import Array
from hdattention.training.devices import SINGLE, Device
from hdattention.training.losses import BatchLoss, layer_loss
from hdattention.training.samples import Samples
from hdattention.training.scores import (
    FactorProducts,
    MatrixProducts,
    Products,
    Scoring,
    are_factors,
)


def products_for(scoring: Scoring, factors: bool, device: Device = SINGLE) -> Products:
    """𝒜 and its adjoint, for weights that are `factors` or else matrices."""
    if factors:
        return FactorProducts(scoring, device)
    if device is SINGLE and compiled.AVAILABLE:
        from hdattention.training.kernels.products import CompiledProducts

        return CompiledProducts(scoring, device)
    return MatrixProducts(scoring, device)


def scores_of(scoring: Scoring, weights: Array, x: Array, factor: float = 1.0) -> Array:
    """`factor` · 𝒜(weights) on all of the tokens x, (heads, T, T, n)."""
    products, (n, _, d) = products_for(scoring, are_factors(weights)), x.shape
    products.start(weights, factor)
    return np.concatenate([products.forward(x[rows]) for rows in products.blocks(n, d)], axis=-1)


def batch_loss(loss: SampleLoss, labels: Array, gram: Array | None = None) -> BatchLoss:
    if compiled.AVAILABLE:
        from hdattention.training.kernels.losses import COMPILED_LOSSES

        return COMPILED_LOSSES.get(type(loss), BatchLoss)(loss, labels, gram)
    return BatchLoss(loss, labels, gram)


def loss_on(samples: Samples, loss: SampleLoss) -> BatchLoss:
    return batch_loss(loss, samples.labels, samples.gram)


def labels_of(loss: SampleLoss, target_logits: Array) -> Array:
    """What a learner is shown of the logits of the target's heads."""
    if isinstance(loss, AttentionLoss) and compiled.AVAILABLE:
        from hdattention.training.kernels.losses import softmax

        A = softmax(target_logits, loss.causal).A
        return A[0] if len(A) == 1 else A.mean(axis=0)
    loss, taken = layer_loss(loss, target_logits)
    return loss.labels(taken)
