"""The twins of the softmax, the squared loss and the cross-entropy of `model.losses`.

Every inner loop runs over the samples and does one thing, so that it vectorises.
"""

from typing import NamedTuple

import numpy as np

from hdattention.model.losses import CrossEntropy, SampleLoss, Square
from hdattention.model.losses.base import LEAST_LOGIT, safe_log
from hdattention.support.arrays import Array
from hdattention.support.compiled import compiled, exp, inlined
from hdattention.training.losses import BatchLoss

_NO_GRAM = np.empty((0, 0, 0))  # a kernel that took None would be compiled twice


class Softmax(NamedTuple):
    """A_ab = exp(logit_ab − top_a)/sum_a. `tops` and `sums` are (heads, T, n)."""

    A: Array
    tops: Array
    sums: Array


def softmax(logits: Array, causal: bool) -> Softmax:
    heads, T, _, n = logits.shape
    result = Softmax(np.empty(logits.shape), np.empty((heads, T, n)), np.empty((heads, T, n)))
    _softmax(logits, causal, *result)
    return result


class CompiledSquare(BatchLoss):
    def value(self, logits: Array) -> Array:
        return self._terms(logits, with_gradient=False)[0].sum(axis=0)

    def terms(self, logits: Array) -> tuple[Array, Array]:
        return self._terms(logits, with_gradient=True)

    def _terms(self, logits: Array, with_gradient: bool) -> tuple[Array, Array]:
        A, terms = softmax(logits, self.loss.causal).A, np.empty(self.labels.shape[1:])
        gram = _NO_GRAM if self.loss.gram is None else self.loss.gram
        _square(A, self.labels, gram, with_gradient, terms)
        return terms, A


class CompiledCrossEntropy(BatchLoss):
    """A row's term is Σ_b A0_ab (log A0_ab + top_a − logit_ab) + log sum_a, for one head."""

    def __init__(self, loss: SampleLoss, labels: Array, gram: Array | None = None) -> None:
        super().__init__(loss, labels, gram)
        self._entropy = -np.einsum("abn,abn->an", labels, safe_log(labels))

    def value(self, logits: Array) -> Array:
        return self.terms(logits)[0].sum(axis=0)

    def terms(self, logits: Array) -> tuple[Array, Array]:
        if len(logits) > 1:
            return super().terms(logits)
        A, tops, sums = softmax(logits, self.loss.causal)
        terms = np.log(sums[0]) - self._entropy
        _cross_entropy(logits[0], A[0], tops[0], self.labels, terms)
        return terms, A


COMPILED_LOSSES: dict[type[SampleLoss], type[BatchLoss]] = {
    Square: CompiledSquare,
    CrossEntropy: CompiledCrossEntropy,
}


@compiled
def _softmax(logits: Array, causal: bool, A: Array, tops: Array, sums: Array) -> None:
    heads, T, _, n = logits.shape
    scratch = np.empty(n)
    for h in range(heads):
        for a in range(T):
            seen = a + 1 if causal else T
            if T == seen == 2:
                _row_of_two(logits[h, a], A[h, a], tops[h, a], sums[h, a], scratch)
            else:
                _row(logits[h, a], seen, A[h, a], tops[h, a], sums[h, a], scratch)


@inlined
def _row_of_two(logits: Array, A: Array, tops: Array, sums: Array, gaps: Array) -> None:
    """One exponential is enough, since the larger logit has the weight 1."""
    n = len(tops)
    for i in range(n):
        tops[i] = max(logits[0, i], logits[1, i])
        gaps[i] = logits[0, i] - logits[1, i]
    for i in range(n):
        A[0, i] = exp(max(-abs(gaps[i]), LEAST_LOGIT))
    for i in range(n):
        weight = A[0, i]
        sums[i] = 1 + weight
        large = 1 / (1 + weight)
        A[0, i] = large if gaps[i] > 0 else weight * large
        A[1, i] = weight * large if gaps[i] > 0 else large


@inlined
def _row(logits: Array, seen: int, A: Array, tops: Array, sums: Array, inverses: Array) -> None:
    """The softmax of the first `seen` logits, and zeros after it."""
    T, n = logits.shape
    for i in range(n):
        tops[i] = logits[0, i]
        sums[i] = 0.0
    for b in range(1, seen):
        for i in range(n):
            tops[i] = max(tops[i], logits[b, i])
    for b in range(seen):
        for i in range(n):
            weight = exp(max(logits[b, i] - tops[i], LEAST_LOGIT))
            A[b, i] = weight
            sums[i] += weight
    for i in range(n):
        inverses[i] = 1 / sums[i]
    for b in range(T):
        for i in range(n):
            A[b, i] = A[b, i] * inverses[i] if b < seen else 0.0


@compiled
def _square(A: Array, labels: Array, gram: Array, with_gradient: bool, terms: Array) -> None:
    """Write each row's ‖mean A − A0‖², in the metric `gram`, into `terms`. A may become ∇ℓ."""
    heads, T, _, n = A.shape
    miss, mean_pull = np.empty((T, n)), np.empty(n)
    pull = np.empty((T, n)) if len(gram) else miss
    for a in range(T):
        for b in range(T):
            for i in range(n):
                miss[b, i] = A[0, a, b, i] * (1 / heads) - labels[a, b, i]
            for h in range(1, heads):
                for i in range(n):
                    miss[b, i] += A[h, a, b, i] * (1 / heads)
        if len(gram):
            for b in range(T):
                _sum_of_products(miss, gram[b], pull[b])  # `gram` is symmetric
        _sum_of_products(miss, pull, terms[a])
        if with_gradient:
            for h in range(heads):
                _sum_of_products(A[h, a], pull, mean_pull)
                for b in range(T):
                    for i in range(n):
                        A[h, a, b, i] *= (2 / heads) * (pull[b, i] - mean_pull[i])


@inlined
def _sum_of_products(u: Array, v: Array, out: Array) -> None:
    """Write Σ_b u_b v_b for each sample into `out`."""
    T, n = u.shape
    for i in range(n):
        out[i] = u[0, i] * v[0, i]
    for b in range(1, T):
        for i in range(n):
            out[i] += u[b, i] * v[b, i]


@compiled
def _cross_entropy(logits: Array, A: Array, tops: Array, labels: Array, terms: Array) -> None:
    """Add Σ_b A0_ab (top_a − logit_ab) to each row's term. A becomes ∇ℓ."""
    T, _, n = A.shape
    for a in range(T):
        for b in range(T):
            for i in range(n):
                terms[a, i] += labels[a, b, i] * (tops[a, i] - logits[a, b, i])
                A[a, b, i] -= labels[a, b, i]
