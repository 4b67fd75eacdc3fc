"""Losses of a sample as functions of its logits β H. All arrays are (T, T, n)."""

from typing import Protocol

import numpy as np

from hdattention.support.arrays import Array

# Smaller weights change nothing, and the subnormal numbers that they lead to are very slow.
_LEAST_LOGIT = -40.0
_ROW_OF_TWO = np.array([[2.0], [-2.0]])


class Labelled(Protocol):
    """What a loss needs of a data set."""

    @property
    def labels(self) -> Array: ...

    @property
    def gram(self) -> Array | None: ...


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


def squared_loss(
    logits: Array, data: Labelled, rows: slice, weights: Array | None = None
) -> tuple[float, Array]:
    """The sum of `sample_losses` over `rows` of the data, and its gradient in the logits.

    `weights`, (T, 1, n), scales the loss of each row of each attention matrix.
    """
    labels, gram = data.labels[..., rows], None if data.gram is None else data.gram[..., rows]
    if len(logits) == 2:
        return _two_tokens(logits, labels, gram, weights)
    A = softmax(logits)
    error = A - labels
    weighted = _weighted(error, gram) if weights is None else weights * _weighted(error, gram)
    gradient = A * weighted
    gradient -= A * gradient.sum(axis=1, keepdims=True)
    return float(np.vdot(error, weighted)), 2 * gradient


def cross_entropy(logits: Array, data: Labelled, rows: slice) -> tuple[float, Array]:
    """Half the cross-entropy and its gradient: convex, and least at the same perfect fit."""
    labels, shifted = data.labels[..., rows], logits - logits.max(axis=1, keepdims=True)
    A = softmax(shifted)
    # The largest weight of a row is 1/Z, which gives log Z even where others have underflowed.
    value = -np.log(A.max(axis=1)).sum() - np.vdot(labels, shifted)
    return float(value) / 2, (A - labels) / 2


def _two_tokens(
    logits: Array, labels: Array, gram: Array | None, weights: Array | None
) -> tuple[float, Array]:
    """With two tokens a row of A is one sigmoid, and its error is a multiple of (1, −1)."""
    a = 1 / (1 + np.exp(np.clip(logits[:, 1] - logits[:, 0], _LEAST_LOGIT, -_LEAST_LOGIT)))
    error = a - labels[:, 0]
    weighted = error * (2 if gram is None else gram[0, 0] - 2 * gram[0, 1] + gram[1, 1])
    if weights is not None:
        weighted *= weights[:, 0]
    slope = weighted * a * (1 - a)
    return float(np.vdot(error, weighted)), slope[:, None] * _ROW_OF_TWO


def _weighted(error: Array, gram: Array | None) -> Array:
    return error if gram is None else np.einsum("abn,bcn->acn", error, gram)
