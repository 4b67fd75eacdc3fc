"""The loss of a layer, which outputs the mean of its heads.

Logits are (heads, T, T, n). Labels, and `gram` = x xᵀ/d for the seq2seq task, are (T, T, n).
The losses are those of `model.losses`. Two have a compiled form, which tests hold to them.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from hdattention.model.losses import SampleLoss
from hdattention.model.losses.base import LEAST_LOGIT
from hdattention.model.losses.cross_entropy import CrossEntropy
from hdattention.model.losses.square import Square
from hdattention.support.arrays import Array
from hdattention.support.compiled import compiled, exp

# Logits to the loss in parts that sum to it, (parts, n), and its gradient in the logits.
Slope = Callable[[Array], tuple[Array, Array]]

_NO_GRAM = np.empty((0, 0, 0))


class BatchLoss:
    """Any loss of one head, on the samples that have these labels. It has one part."""

    def __init__(self, loss: SampleLoss, labels: Array, gram: Array | None = None) -> None:
        self.loss, self.labels = loss, np.ascontiguousarray(labels)
        self.gram = _NO_GRAM if gram is None else np.ascontiguousarray(gram)

    @staticmethod
    def shown(loss: SampleLoss, target_logits: Array) -> Array:
        """The labels."""
        return loss.labels(target_logits[0])

    def value(self, logits: Array) -> Array:
        """The loss of each sample."""
        return self.loss.value(logits[0], self.labels)

    def __call__(self, logits: Array) -> tuple[Array, Array]:
        value, gradient = self.loss.slope(logits[0], self.labels)
        return value[None], np.ascontiguousarray(gradient[None])


class _Softmax(BatchLoss):
    """A compiled loss on attention matrices. Each of their rows is a part."""

    @staticmethod
    def shown(loss: SampleLoss, target_logits: Array) -> Array:
        return _attention(target_logits, loss.causal)[0].mean(axis=0)


class _Square(_Softmax):
    def value(self, logits: Array) -> Array:
        A = _attention(logits, self.loss.causal)[0]
        return _square(A, self.labels, self.gram, False).sum(axis=0)

    def __call__(self, logits: Array) -> tuple[Array, Array]:
        A = _attention(logits, self.loss.causal)[0]
        return _square(A, self.labels, self.gram, True), A


class _CrossEntropy(_Softmax):
    def __init__(self, loss: SampleLoss, labels: Array, gram: Array | None = None) -> None:
        super().__init__(loss, labels)
        self._entropy = -np.einsum("abn,abn->an", labels, np.log(np.maximum(labels, 1e-300)))

    def value(self, logits: Array) -> Array:
        return self(logits)[0].sum(axis=0)

    def __call__(self, logits: Array) -> tuple[Array, Array]:
        A, tops, sums = _attention(logits, self.loss.causal)
        rows = _cross_entropy(logits[0], A[0], tops[0], sums[0], self.labels)
        return rows - self._entropy, A


_COMPILED: dict[type, type[BatchLoss]] = {Square: _Square, CrossEntropy: _CrossEntropy}


def batch_loss(loss: SampleLoss, labels: Array, gram: Array | None = None) -> BatchLoss:
    return _COMPILED.get(type(loss), BatchLoss)(loss, labels, gram)


def labels_of(loss: SampleLoss, target_logits: Array) -> Array:
    """What a learner is shown of the logits of the target's heads."""
    return _COMPILED.get(type(loss), BatchLoss).shown(loss, target_logits)


@compiled
def _attention(logits: Array, causal: bool) -> Any:
    """The softmax of each row, and the row's largest logit and sum of weights, (heads, T, n)."""
    heads, T, _, n = logits.shape
    A, tops, sums = np.empty_like(logits), np.empty((heads, T, n)), np.zeros((heads, T, n))
    inverse = np.empty(n)
    for h in range(heads):
        for a in range(T):
            seen = a + 1 if causal else T
            for i in range(n):
                tops[h, a, i] = logits[h, a, 0, i]
            for b in range(1, seen):
                for i in range(n):
                    tops[h, a, i] = max(tops[h, a, i], logits[h, a, b, i])
            for b in range(seen):
                for i in range(n):
                    weight = exp(max(logits[h, a, b, i] - tops[h, a, i], LEAST_LOGIT))
                    A[h, a, b, i] = weight
                    sums[h, a, i] += weight
            for i in range(n):
                inverse[i] = 1 / sums[h, a, i]
            for b in range(T):
                for i in range(n):
                    A[h, a, b, i] = A[h, a, b, i] * inverse[i] if b < seen else 0.0
    return A, tops, sums


@compiled
def _square(A: Array, labels: Array, gram: Array, slope: bool) -> Array:
    """Each row's part of ‖mean A − A0‖², in the metric `gram`. With `slope`, A becomes ∇ℓ."""
    heads, T, _, n = A.shape
    rows, miss, mean = np.zeros((T, n)), np.empty((T, n)), np.empty(n)
    pull = np.empty((T, n)) if len(gram) else miss
    for a in range(T):
        for b in range(T):
            for i in range(n):
                miss[b, i] = A[0, a, b, i] * (1 / heads) - labels[a, b, i]
            for h in range(1, heads):
                for i in range(n):
                    miss[b, i] += A[h, a, b, i] * (1 / heads)
        for b in range(T):
            for c in range(len(gram)):
                for i in range(n):
                    pull[b, i] = (pull[b, i] if c else 0.0) + miss[c, i] * gram[c, b, i]
            for i in range(n):
                rows[a, i] += miss[b, i] * pull[b, i]
        for h in range(heads if slope else 0):
            for b in range(T):
                for i in range(n):
                    mean[i] = (mean[i] if b else 0.0) + A[h, a, b, i] * pull[b, i]
            for b in range(T):
                for i in range(n):
                    A[h, a, b, i] *= (2 / heads) * (pull[b, i] - mean[i])
    return rows


@compiled
def _cross_entropy(logits: Array, A: Array, tops: Array, sums: Array, labels: Array) -> Array:
    """Each row's −Σ A0 log A, for one head. A becomes ∇ℓ."""
    T, _, n = A.shape
    rows = np.empty((T, n))
    for a in range(T):
        for i in range(n):
            rows[a, i] = np.log(sums[a, i])
        for b in range(T):
            for i in range(n):
                rows[a, i] += labels[a, b, i] * (tops[a, i] - logits[a, b, i])
                A[a, b, i] -= labels[a, b, i]
    return rows
