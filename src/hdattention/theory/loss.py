"""The loss of one sample, ℓ(h) = ‖labels − rowsoftmax(β H(h))‖², and its derivatives.

Arrays hold one sample in each column: h is (k, N) and a Hessian (k, k, N). The coordinates of h
are orthonormal, so the proximal metric is the identity.
"""

import numpy as np

from hdattention.support.arrays import Array

_ROOT2 = np.sqrt(2)


class PairLoss:
    """T = 2 in closed form. Only u_a = H_aa − H_12 counts, and u_{1,2} = √2 h_1 ± h_2."""

    size = 2
    axes = np.array([[_ROOT2, 1.0], [_ROOT2, -1.0]])
    _outer = np.einsum("ai,aj->ija", axes, axes).reshape(4, 2)

    def __init__(self, beta: float) -> None:
        self.beta = beta

    def attention(self, h: Array) -> Array:
        """2·sigmoid(β u_a) − 1: a token's weight on itself, less its weight on the other."""
        return np.tanh((self.beta / 2 * self.axes) @ h)

    def value(self, h: Array, labels: Array) -> Array:
        return squared_norm(self.attention(h) - labels) / 2

    def derivatives(self, h: Array, labels: Array) -> tuple[Array, Array, Array]:
        """ℓ, ∇ℓ and ∇²ℓ."""
        output = self.attention(h)
        miss, slope = output - labels, 1 - output * output
        gradient = (self.beta / 2 * self.axes.T) @ (miss * slope)
        hessian = (self.beta**2 / 4 * self._outer) @ (slope * (slope - 2 * miss * output))
        return squared_norm(miss) / 2, gradient, hessian.reshape(2, 2, -1)

    def mixed_starts(self, first: Array, second: Array) -> list[Array]:
        """The two points that take one u_a from `first` and the other from `second`."""
        swap = np.outer(np.linalg.inv(self.axes)[:, 0], self.axes[0]) @ (second - first)
        return [first + swap, second - swap]


class SequenceLoss:
    """Any T. h is the upper triangle of the scores, with H_ab = √(1 + 𝟙_ab) h_ab."""

    def __init__(self, beta: float, tokens: int) -> None:
        self.beta = beta
        self.size = tokens * (tokens + 1) // 2
        rows, columns = np.triu_indices(tokens)
        self._index = np.empty((tokens, tokens), dtype=int)
        self._index[rows, columns] = self._index[columns, rows] = np.arange(self.size)
        self._scale = beta * np.sqrt(1 + np.eye(tokens))[..., None]

    def attention(self, h: Array) -> Array:
        """The attention matrices, flattened to (T², N)."""
        logits = self._scale * h[self._index]
        weights = np.exp(logits - logits.max(axis=1, keepdims=True))
        return (weights / weights.sum(axis=1, keepdims=True)).reshape(self._index.size, -1)

    def value(self, h: Array, labels: Array) -> Array:
        return squared_norm(self.attention(h) - labels)

    def derivatives(self, h: Array, labels: Array) -> tuple[Array, Array, Array]:
        """ℓ, ∇ℓ and ∇²ℓ, summed over the rows of the attention matrix."""
        output = self.attention(h)
        miss = output - labels
        gradient = np.zeros(h.shape)
        hessian = np.zeros((self.size, *h.shape))
        shape = (*self._index.shape, -1)
        for index, scale, row, row_miss in zip(
            self._index, self._scale, output.reshape(shape), miss.reshape(shape), strict=True
        ):
            pull = row * (row_miss - (row * row_miss).sum(axis=0))
            gradient[index] += 2 * scale * pull
            diagonal = row * row + pull
            cross = (scale * (squared_norm(row) * row - 2 * diagonal))[:, None] * (scale * row)
            hessian[index[:, None], index] += cross + cross.swapaxes(0, 1)
            hessian[index, index] += 2 * scale**2 * diagonal
        return squared_norm(miss), gradient, hessian

    def mixed_starts(self, first: Array, second: Array) -> list[Array]:
        """None: there are exponentially many."""
        return []


Loss = PairLoss | SequenceLoss


def make_loss(tokens: int, beta: float) -> Loss:
    return PairLoss(beta) if tokens == 2 else SequenceLoss(beta, tokens)


def squared_norm(columns: Array) -> Array:
    return np.einsum("in,in->n", columns, columns)
