"""The loss of one sample as a function of the coordinates h of its scores.

Arrays hold one sample in each column: h is (k, N) and a Hessian (k, k, N). The coordinates are
orthonormal, so the proximal metric is the identity.
"""

from dataclasses import replace

import numpy as np

from hdattention.model.losses import CrossEntropy, Pooled, SampleLoss, Square
from hdattention.model.problem import Problem
from hdattention.support.arrays import Array
from hdattention.support.errors import ConvergenceError
from hdattention.theory.channel import kernels

_SPARSE = 50  # coordinates that a row's logits meet, counted for each; beyond it NumPy is faster
_OVERHEAD = 1000  # what the budget charges for each descent, in steps of one sample


class Readout:
    """Any loss, through NumPy. The compiled readouts below are tested against it."""

    entries = 100_000  # of the Hessians of one block of samples: it should stay in the cache

    def __init__(self, loss: SampleLoss, beta: float, patterns: Array) -> None:
        self.loss, self.beta, self.patterns = loss, beta, patterns
        self.size, self.convex = len(patterns), loss.convex
        self._flat = beta * patterns.reshape(self.size, -1)

    def mixed(self, matrix: Array) -> "Readout":
        """The same loss in coordinates h′, where h = matrix · h′."""
        return make_readout(self.loss, self.beta, np.tensordot(matrix.T, self.patterns, 1))

    def labels(self, exact: Array) -> Array:
        """The labels that h = `exact` fits, a column each."""
        return self.packed(self.shown(exact))

    def shown(self, exact: Array) -> Array:
        """The same, as the loss has them: (T, T, N)."""
        return self.loss.labels(self._logits(exact))

    def packed(self, labels: Array) -> Array:
        """The loss's own (T, T, N) labels as columns."""
        return labels.reshape(-1, labels.shape[-1])

    def value(self, h: Array, labels: Array) -> Array:
        logits = self._logits(h)
        return self.loss.value(logits, labels.reshape(logits.shape[-3:]))

    def derivatives(self, h: Array, labels: Array, count: int) -> tuple[Array, Array, Array]:
        """ℓ (up to a constant), ∇ℓ and ∇²ℓ of the first `count` columns."""
        logits = self._logits(h[:, :count])
        labels = labels[:, :count].reshape(logits.shape[-3:])
        value, gradient = self.loss.slope(logits, labels)
        bend = self.loss.curvature(logits, labels, self.beta * self.patterns[..., None])
        return (
            np.ascontiguousarray(value),
            self._flat @ gradient.reshape(-1, count),
            self._flat @ bend.reshape(self.size, -1, count),
        )

    @property
    def block(self) -> int:
        """Whole vectors, but never a power of two, at which all rows share the same cache lines."""
        return max(self.entries // self.size**2, 64) // 64 * 64 + 32

    def descend(
        self, z: Array, labels: Array, sigma: float, starts: Array, tolerance: float = 1e-9
    ) -> tuple[Array, Array, int]:
        """The minimum of ‖shift‖²/2 + Σ ℓ(z + shift) below each start, its cost, and the work."""
        z, labels, starts = map(np.ascontiguousarray, (z, labels, starts))
        descent = z, labels, starts, float(sigma), self.beta, tolerance, self.block
        shift, cost, work = self._descend(descent)
        if work < 0:
            raise ConvergenceError("a proximal problem was not solved")
        return shift, cost, work + _OVERHEAD

    def _descend(self, descent: kernels.Descent) -> tuple[Array, Array, int]:
        return kernels.descend(type(self).derivatives, self, descent)

    def crossings(self, first: Array, second: Array) -> list[Array]:
        """Further starts that mix two minima. In general there are too many to try."""
        return []

    def _logits(self, h: Array) -> Array:
        return (self._flat.T @ h).reshape(*self.patterns.shape[1:], -1)


class Rows(Readout):
    """The squared loss or the cross-entropy, row by row of the attention matrix."""

    entries = 10_000

    def __init__(self, loss: SampleLoss, beta: float, patterns: Array) -> None:
        super().__init__(loss, beta, patterns)
        # Each logit depends on only a few coordinates: list those, and their weights.
        weights = beta * patterns.transpose(1, 2, 0)
        few = np.count_nonzero(weights, axis=2).max()
        index = np.argsort(weights == 0, axis=2, kind="stable")[..., :few].copy()
        weights = np.ascontiguousarray(np.take_along_axis(weights, index, axis=2))
        self._layout = index, weights, loss.causal, isinstance(loss, Square)

    def shown(self, exact: Array) -> Array:
        return kernels.attention(self._logits(exact), self.loss.causal)

    def value(self, h: Array, labels: Array) -> Array:
        if not isinstance(self.loss, Square):
            return super().value(h, labels)
        miss = self.labels(h)
        miss -= labels
        return squared_norm(miss)

    def derivatives(self, h: Array, labels: Array, count: int) -> tuple[Array, Array, Array]:
        return kernels.rows(self._layout, h, labels, count)

    def _descend(self, descent: kernels.Descent) -> tuple[Array, Array, int]:
        return kernels.descend_rows(self._layout, descent)


class Pair(Readout):
    """The paper's case, the squared loss at T = 2: ℓ = Σ_a (tanh(u_a/2) − label_a)²/2.

    u_a is the difference of the two logits of row a.
    """

    entries = 1000

    def __init__(self, loss: SampleLoss, beta: float, patterns: Array) -> None:
        super().__init__(loss, beta, patterns)
        self._axes = np.ascontiguousarray(beta * (patterns[..., 0] - patterns[..., 1]).T)
        self._first_row = np.outer(np.linalg.inv(self._axes)[:, 0], self._axes[0])

    def labels(self, exact: Array) -> Array:
        return kernels.pair_output(self._axes, np.ascontiguousarray(exact), exact.shape[1])

    def packed(self, labels: Array) -> Array:
        return labels[:, 0] - labels[:, 1]

    def value(self, h: Array, labels: Array) -> Array:
        return squared_norm(self.labels(h) - labels) / 2

    def derivatives(self, h: Array, labels: Array, count: int) -> tuple[Array, Array, Array]:
        return kernels.pair(self._axes, h, labels, count)

    def _descend(self, descent: kernels.Descent) -> tuple[Array, Array, int]:
        return kernels.descend_pair(self._axes, descent)

    def crossings(self, first: Array, second: Array) -> list[Array]:
        """The two points that take one u_a from `first` and the other from `second`."""
        swap = self._first_row @ (second - first)
        return [first + swap, second - swap]


def make_readout(loss: SampleLoss, beta: float, patterns: Array) -> Readout:
    """The fastest readout that serves this loss."""
    compiled = type(loss) in (Square, CrossEntropy) and loss.gram is None
    if compiled and loss.quadratic and patterns.shape == (2, 2, 2):
        return Pair(loss, beta, patterns)
    compiled &= np.count_nonzero(patterns, axis=0).max() * patterns.shape[-1] <= _SPARSE
    return (Rows if compiled else Readout)(loss, beta, patterns)


def layer_readout(problem: Problem, beta: float, patterns: Array, heads: int = 1) -> Readout:
    """That of a layer in which each of these heads has these patterns."""
    loss, law = problem.sample_loss, problem.token_law
    if problem.task == "seq2seq" and loss.quadratic:  # at large d, x xᵀ/d is a fixed matrix
        size = 1 if law.covariance is None else law.covariance.diagonal().mean()
        gram = size * law.correlation(problem.tokens)
        loss = loss if np.allclose(gram, np.eye(len(gram))) else replace(loss, gram=gram[..., None])
    if heads > 1:
        loss = Pooled(loss.causal, loss=loss)
        patterns = np.einsum("hg,cab->hcgab", np.eye(heads), patterns)
        patterns = patterns.reshape(-1, *patterns.shape[2:])
    return make_readout(loss, beta, patterns)


def squared_norm(columns: Array) -> Array:
    return np.einsum("in,in->n", columns, columns)
