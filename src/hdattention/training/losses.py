"""Losses of a sample as functions of its logits β H. All arrays are (T, T, n)."""

import numpy as np

from hdattention.spectra.targets import Array

# Smaller weights change nothing, and the subnormal numbers that they lead to are very slow.
_LEAST_LOGIT = -40.0


def softmax(logits: Array) -> Array:
    """The softmax of each row."""
    A = logits - logits.max(axis=1, keepdims=True)
    np.exp(np.maximum(A, _LEAST_LOGIT, out=A), out=A)
    A /= A.sum(axis=1, keepdims=True)
    return A


def sample_losses(logits: Array, labels: Array, gram: Array | None) -> Array:
    """‖A − A0‖²_F for each sample, or ‖(A − A0) x‖²_F/d if `gram` holds x xᵀ/d."""
    error = softmax(logits) - labels
    return np.einsum("abn,abn->n", error, _weighted(error, gram))


def squared_loss(logits: Array, labels: Array, gram: Array | None) -> tuple[float, Array]:
    """The sum of `sample_losses`, and its gradient in the logits."""
    A = softmax(logits)
    error = A - labels
    weighted = _weighted(error, gram)
    gradient = A * weighted
    gradient -= A * gradient.sum(axis=1, keepdims=True)
    return float(np.vdot(error, weighted)), 2 * gradient


def cross_entropy(logits: Array, labels: Array, gram: Array | None) -> tuple[float, Array]:
    """Half the cross-entropy and its gradient: convex, and least at the same perfect fit."""
    shifted = logits - logits.max(axis=1, keepdims=True)
    A = softmax(shifted)
    # The largest weight of a row is 1/Z, which gives log Z even where others have underflowed.
    value = -np.log(A.max(axis=1)).sum() - np.vdot(labels, shifted)
    return float(value) / 2, (A - labels) / 2


def _weighted(error: Array, gram: Array | None) -> Array:
    return error if gram is None else np.einsum("abn,bcn->acn", error, gram)
