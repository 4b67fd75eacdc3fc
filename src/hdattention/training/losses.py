"""The loss of a layer, which outputs the mean of its heads.

Logits are (heads, T, T, n). Labels, and `gram` = x xᵀ/d for the seq2seq task, are (T, T, n).
The losses are those of `model.losses`. Two have a compiled form, which tests hold to them.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from hdattention.model.losses import Pooled, SampleLoss
from hdattention.model.losses.base import LEAST_LOGIT, AttentionLoss
from hdattention.model.losses.cross_entropy import CrossEntropy
from hdattention.model.losses.square import Square
from hdattention.support.arrays import Array
from hdattention.support.compiled import compiled, exp

# From logits to the summed loss and its gradient in them.
Slope = Callable[[Array], tuple[float, Array]]

_NO_GRAM = np.empty((0, 0, 0))


class BatchLoss:
    """Any loss, on the samples that have these labels.

    Attributes:
        parts: after a call, the terms of the loss: (1, n), or (T, n) if each row has its own.
    """

    parts: Array

    def __init__(self, loss: SampleLoss, labels: Array, gram: Array | None = None) -> None:
        self.loss = loss if gram is None else replace(loss, gram=gram)
        self.labels = np.ascontiguousarray(labels)
        self.gram = _NO_GRAM if gram is None else np.ascontiguousarray(gram)

    def value(self, logits: Array) -> Array:
        """The loss of each sample."""
        loss, heads = of_layer(self.loss, logits)
        return loss.value(heads, self.labels)

    def __call__(self, logits: Array) -> tuple[float, Array]:
        loss, heads = of_layer(self.loss, logits)
        value, gradient = loss.slope(heads, self.labels)
        self.parts = value[None]
        return float(value.sum()), np.ascontiguousarray(gradient).reshape(logits.shape)


class _Square(BatchLoss):
    def value(self, logits: Array) -> Array:
        parts = np.zeros(self.labels.shape[1:])
        _square(_attend(logits, self.loss.causal)[0], self.labels, self.gram, False, parts)
        return parts.sum(axis=0)

    def __call__(self, logits: Array) -> tuple[float, Array]:
        A, self.parts = _attend(logits, self.loss.causal)[0], np.zeros(self.labels.shape[1:])
        return _square(A, self.labels, self.gram, True, self.parts), A


class _CrossEntropy(BatchLoss):
    def __init__(self, loss: SampleLoss, labels: Array, gram: Array | None = None) -> None:
        super().__init__(loss, labels, gram)
        self._entropy = -np.einsum("abn,abn->an", labels, np.log(np.maximum(labels, 1e-300)))

    def value(self, logits: Array) -> Array:
        self(logits)
        return self.parts.sum(axis=0)

    def __call__(self, logits: Array) -> tuple[float, Array]:
        if len(logits) > 1:
            return super().__call__(logits)
        A, scales = _attend(logits, self.loss.causal)
        self.parts = np.log(scales[1, 0]) - self._entropy
        _cross_entropy(logits[0], A[0], scales[0, 0], self.labels, self.parts)
        return float(self.parts.sum()), A


_COMPILED: dict[type, type[BatchLoss]] = {Square: _Square, CrossEntropy: _CrossEntropy}


def batch_loss(loss: SampleLoss, labels: Array, gram: Array | None = None) -> BatchLoss:
    return _COMPILED.get(type(loss), BatchLoss)(loss, labels, gram)


def labels_of(loss: SampleLoss, target_logits: Array) -> Array:
    """What a learner is shown of the logits of the target's heads."""
    if isinstance(loss, AttentionLoss):
        A = _attend(target_logits, loss.causal)[0]
        return A[0] if len(A) == 1 else A.mean(axis=0)
    loss, heads = of_layer(loss, target_logits)
    return loss.labels(heads)


def of_layer(loss: SampleLoss, logits: Any) -> tuple[SampleLoss, Any]:
    """The loss of a layer with these heads, and the logits as it takes them."""
    return (Pooled(loss.causal, loss=loss), logits) if len(logits) > 1 else (loss, logits[0])


def _attend(logits: Array, causal: bool) -> tuple[Array, Array]:
    """The softmax of each row; and its largest logit and its sum of weights, (2, heads, T, n)."""
    heads, T, _, n = logits.shape
    A, scales = np.empty(logits.shape), np.empty((2, heads, T, n))
    _attention(logits, causal, A, scales)
    return A, scales


@compiled
def _attention(logits: Array, causal: bool, A: Array, scales: Array) -> None:
    heads, T, _, n = logits.shape
    tops, sums, scratch = scales[0], scales[1], np.empty(n)
    for h in range(heads):
        for a in range(T):
            seen = a + 1 if causal else T
            if T == seen == 2:  # one exponential is enough
                for i in range(n):
                    first, second = logits[h, a, 0, i], logits[h, a, 1, i]
                    tops[h, a, i], scratch[i] = max(first, second), first - second
                for i in range(n):
                    A[h, a, 0, i] = exp(max(-abs(scratch[i]), LEAST_LOGIT))
                for i in range(n):
                    weight = A[h, a, 0, i]
                    sums[h, a, i], large = 1 + weight, 1 / (1 + weight)
                    A[h, a, 0, i] = large if scratch[i] > 0 else weight * large
                    A[h, a, 1, i] = weight * large if scratch[i] > 0 else large
                continue
            for i in range(n):
                tops[h, a, i], sums[h, a, i] = logits[h, a, 0, i], 0.0
            for b in range(1, seen):
                for i in range(n):
                    tops[h, a, i] = max(tops[h, a, i], logits[h, a, b, i])
            for b in range(seen):
                for i in range(n):
                    weight = exp(max(logits[h, a, b, i] - tops[h, a, i], LEAST_LOGIT))
                    A[h, a, b, i] = weight
                    sums[h, a, i] += weight
            for i in range(n):
                scratch[i] = 1 / sums[h, a, i]
            for b in range(T):
                for i in range(n):
                    A[h, a, b, i] = A[h, a, b, i] * scratch[i] if b < seen else 0.0


@compiled
def _square(A: Array, labels: Array, gram: Array, slope: bool, rows: Array) -> float:
    """‖mean A − A0‖² in the metric `gram`, also added to `rows`. With `slope`, A becomes ∇ℓ."""
    heads, T, _, n = A.shape
    total, miss, mean = 0.0, np.empty((T, n)), np.empty(n)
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
        for i in range(n):
            total += rows[a, i]
        for h in range(heads if slope else 0):
            for b in range(T):
                for i in range(n):
                    mean[i] = (mean[i] if b else 0.0) + A[h, a, b, i] * pull[b, i]
            for b in range(T):
                for i in range(n):
                    A[h, a, b, i] *= (2 / heads) * (pull[b, i] - mean[i])
    return total


@compiled
def _cross_entropy(logits: Array, A: Array, tops: Array, labels: Array, rows: Array) -> None:
    """Add Σ A0 (top − logit) to each of `rows`, for one head. A becomes ∇ℓ."""
    T, _, n = A.shape
    for a in range(T):
        for b in range(T):
            for i in range(n):
                rows[a, i] += labels[a, b, i] * (tops[a, i] - logits[a, b, i])
                A[a, b, i] -= labels[a, b, i]
