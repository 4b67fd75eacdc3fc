"""The loss of one sample as a function of the coordinates h of its scores.

Arrays hold one sample in each column: h is (k, N) and a Hessian (k, k, N). The coordinates are
orthonormal, so the proximal metric is the identity.
"""

import numpy as np

from hdattention.model.losses import CrossEntropy, SampleLoss, Square
from hdattention.support.arrays import Array
from hdattention.support.compiled import compiled, exp


class Readout:
    """Any loss, through NumPy. The compiled readouts below are tested against it."""

    def __init__(self, loss: SampleLoss, beta: float, patterns: Array) -> None:
        self.loss, self.beta, self.patterns = loss, beta, patterns
        self.size, self.convex = len(patterns), loss.convex
        self._flat = beta * patterns.reshape(self.size, -1)

    def mixed(self, matrix: Array) -> "Readout":
        """The same loss in coordinates h′, where h = matrix · h′."""
        return type(self)(self.loss, self.beta, np.tensordot(matrix.T, self.patterns, 1))

    def labels(self, exact: Array) -> Array:
        """The labels that h = `exact` fits, a column each."""
        return self.packed(self.loss.labels(self._logits(exact)))

    def packed(self, labels: Array) -> Array:
        """The loss's own (T, T, N) labels as columns."""
        return labels.reshape(-1, labels.shape[-1])

    def value(self, h: Array, labels: Array) -> Array:
        logits = self._logits(h)
        return self.loss.value(logits, labels.reshape(logits.shape))

    def derivatives(self, h: Array, labels: Array, count: int) -> tuple[Array, Array, Array]:
        """ℓ (up to a constant), ∇ℓ and ∇²ℓ of the first `count` columns."""
        logits = self._logits(h[:, :count])
        labels = labels[:, :count].reshape(logits.shape)
        value, gradient = self.loss.slope(logits, labels)
        bend = self.loss.curvature(logits, labels, self.beta * self.patterns[..., None])
        return (
            np.ascontiguousarray(value),
            self._flat @ gradient.reshape(-1, count),
            self._flat @ bend.reshape(self.size, -1, count),
        )

    def crossings(self, first: Array, second: Array) -> list[Array]:
        """Further starts that mix two minima. In general there are too many to try."""
        return []

    def _logits(self, h: Array) -> Array:
        return (self._flat.T @ h).reshape(*self.patterns.shape[1:], -1)


class Rows(Readout):
    """The squared loss or the cross-entropy, row by row of the attention matrix."""

    def __init__(self, loss: SampleLoss, beta: float, patterns: Array) -> None:
        super().__init__(loss, beta, patterns)
        # Each logit depends on only a few coordinates: list those, and their weights.
        weights = beta * patterns.transpose(1, 2, 0)
        few = np.count_nonzero(weights, axis=2).max()
        self._index = np.argsort(weights == 0, axis=2, kind="stable")[..., :few].copy()
        self._weights = np.ascontiguousarray(np.take_along_axis(weights, self._index, axis=2))

    def derivatives(self, h: Array, labels: Array, count: int) -> tuple[Array, Array, Array]:
        square = isinstance(self.loss, Square)
        return _rows(h, labels, count, self._index, self._weights, self.loss.causal, square)


class Pair(Readout):
    """The paper's case, the squared loss at T = 2: ℓ = Σ_a (tanh(u_a/2) − label_a)²/2.

    u_a is the difference of the two logits of row a.
    """

    def __init__(self, loss: SampleLoss, beta: float, patterns: Array) -> None:
        super().__init__(loss, beta, patterns)
        self._axes = np.ascontiguousarray(beta * (patterns[..., 0] - patterns[..., 1]).T)

    def labels(self, exact: Array) -> Array:
        return _half_tanh(self._axes @ exact)

    def packed(self, labels: Array) -> Array:
        return labels[:, 0] - labels[:, 1]

    def value(self, h: Array, labels: Array) -> Array:
        return squared_norm(self.labels(h) - labels) / 2

    def derivatives(self, h: Array, labels: Array, count: int) -> tuple[Array, Array, Array]:
        return _pair(_half_tanh(self._axes @ h[:, :count]), labels, self._axes)

    def crossings(self, first: Array, second: Array) -> list[Array]:
        """The two points that take one u_a from `first` and the other from `second`."""
        swap = np.outer(np.linalg.inv(self._axes)[:, 0], self._axes[0]) @ (second - first)
        return [first + swap, second - swap]


def make_readout(loss: SampleLoss, beta: float, patterns: Array) -> Readout:
    """The fastest readout that serves this loss."""
    if type(loss) is Square and patterns.shape == (2, 2, 2):
        return Pair(loss, beta, patterns)
    return (Rows if type(loss) in (Square, CrossEntropy) else Readout)(loss, beta, patterns)


def squared_norm(columns: Array) -> Array:
    return np.einsum("in,in->n", columns, columns)


@compiled
def _half_tanh(u: Array) -> Array:
    """tanh(u/2), in place."""
    flat = u.reshape(-1)
    for i in range(len(flat)):
        flat[i] = 1 - 2 / (1 + exp(flat[i]))
    return u


@compiled
def _pair(output: Array, labels: Array, axes: Array) -> tuple[Array, Array, Array]:
    count = output.shape[1]
    value, gradient, hessian = np.empty(count), np.empty((2, count)), np.empty((2, 2, count))
    a0, a1, b0, b1 = axes[0, 0] / 2, axes[0, 1] / 2, axes[1, 0] / 2, axes[1, 1] / 2
    for n in range(count):
        miss_a, miss_b = output[0, n] - labels[0, n], output[1, n] - labels[1, n]
        pull_a, pull_b = miss_a * (1 - output[0, n] ** 2), miss_b * (1 - output[1, n] ** 2)
        value[n] = (miss_a**2 + miss_b**2) / 2
        gradient[0, n], gradient[1, n] = a0 * pull_a + b0 * pull_b, a1 * pull_a + b1 * pull_b
    for n in range(count):
        a, b = output[0, n], output[1, n]
        bend_a = (1 - a * a) * (1 - a * (3 * a - 2 * labels[0, n]))
        bend_b = (1 - b * b) * (1 - b * (3 * b - 2 * labels[1, n]))
        hessian[0, 0, n] = a0 * a0 * bend_a + b0 * b0 * bend_b
        hessian[1, 1, n] = a1 * a1 * bend_a + b1 * b1 * bend_b
        hessian[0, 1, n] = hessian[1, 0, n] = a0 * a1 * bend_a + b0 * b1 * bend_b
    return value, gradient, hessian


@compiled
def _add(total: Array, factor: float, row: Array) -> None:
    for n in range(len(total)):
        total[n] += factor * row[n]


@compiled
def _softmax(logits: Array, A: Array, top: Array, total: Array) -> None:
    """Fill A, each column's largest logit, and the sum of its weights before they are scaled."""
    keys, count = logits.shape
    for n in range(count):
        top[n], total[n] = logits[0, n], 0
    for b in range(1, keys):
        for n in range(count):
            top[n] = max(top[n], logits[b, n])
    for b in range(keys):
        for n in range(count):
            A[b, n] = exp(max(logits[b, n] - top[n], -60.0))
        _add(total, 1.0, A[b])
    for b in range(keys):
        for n in range(count):
            A[b, n] /= total[n]


@compiled
def _rows(
    h: Array, labels: Array, count: int, index: Array, weights: Array, causal: bool, square: bool
) -> tuple[Array, Array, Array]:
    """For both losses a row's Hessian in its logits is diag(D) − A Eᵀ − E Aᵀ."""
    size, (T, _, few) = len(h), index.shape
    value, gradient = np.zeros(count), np.zeros((size, count))
    hessian, scratch = np.zeros((size, size, count)), np.empty((3, count))
    rows = np.empty((5, T, count))
    A, pull, D, E = rows[1], rows[2], rows[3], rows[4]
    first, second, entry = scratch[0], scratch[1], scratch[2]
    for a in range(1 if causal else 0, T):
        keys = a + 1 if causal else T
        logits, A0 = rows[0, :keys], labels[a * T : a * T + keys]
        logits[:] = 0
        for b in range(keys):
            for i in range(few):
                _add(logits[b], weights[a, b, i], h[index[a, b, i]])
        _softmax(logits, A, first, second)
        if square:
            scratch[:] = 0
            for b in range(keys):
                for n in range(count):
                    value[n] += (A[b, n] - A0[b, n]) ** 2
                    first[n] += A[b, n] * (A[b, n] - A0[b, n])
                    second[n] += A[b, n] ** 2
            for b in range(keys):
                for n in range(count):
                    pull[b, n] = 2 * A[b, n] * (A[b, n] - A0[b, n] - first[n])
                for n in range(count):
                    D[b, n] = 2 * A[b, n] ** 2 + pull[b, n]
                    E[b, n] = D[b, n] - second[n] * A[b, n]
        else:
            for n in range(count):
                value[n] += first[n] + np.log(second[n])
            for b in range(keys):
                for n in range(count):
                    value[n] -= A0[b, n] * logits[b, n]
                    pull[b, n], D[b, n], E[b, n] = A[b, n] - A0[b, n], A[b, n], A[b, n] / 2
        for b in range(keys):
            for i in range(few):
                _add(gradient[index[a, b, i]], weights[a, b, i], pull[b])
            for c in range(keys):
                own = 1.0 if b == c else 0.0
                for n in range(count):
                    entry[n] = own * D[b, n] - A[b, n] * E[c, n] - E[b, n] * A[c, n]
                for i in range(few):
                    for j in range(few):
                        factor = weights[a, b, i] * weights[a, c, j]
                        _add(hessian[index[a, b, i], index[a, c, j]], factor, entry)
    return value, gradient, hessian
