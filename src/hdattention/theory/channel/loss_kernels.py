"""The built-in losses and their derivatives, compiled. `plain.py` has the same in NumPy.

Arrays hold one sample in each column, and only the first `count` columns are in use. The samples
are the innermost loops, so those vectorise.
"""

from typing import NamedTuple

import numpy as np

from hdattention.support.arrays import Array
from hdattention.support.compiled import compiled, exp
from hdattention.theory.channel.proximal import Derivatives

_LEAST_LOGIT = -60.0  # smaller weights change nothing, and subnormal numbers are very slow


class RowLayout(NamedTuple):
    """How the logits depend on the coordinates, and which loss they go into.

    The logit (a, b) is Σ_i weights[a, b, i] · h[coordinates[a, b, i]], over only a few i.
    """

    coordinates: Array
    weights: Array
    causal: bool
    square: bool  # or else the cross-entropy


@compiled
def pair_output(axes: Array, h: Array, count: int) -> Array:
    """tanh(u_a/2) for u = axes · h: at T = 2, a row's first weight less its second."""
    output = np.empty((2, count))
    for a in range(2):
        first, second = axes[a, 0], axes[a, 1]
        for n in range(count):
            output[a, n] = 1 - 2 / (1 + exp(first * h[0, n] + second * h[1, n]))
    return output


@compiled
def pair(axes: Array, h: Array, labels: Array, count: int) -> Derivatives:
    """`plain.Pair.derivatives`, with its two rows a and b written out."""
    output = pair_output(axes, h, count)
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


class Row(NamedTuple):
    """One row of the attention matrix, for each sample. The first five are (T, count).

    For both losses the gradient in the row's logits is `pull`, and the Hessian has the form
    diag(D) − A Eᵀ − E Aᵀ.
    """

    logits: Array
    A: Array
    pull: Array
    D: Array
    E: Array
    top: Array  # the largest logit
    total: Array  # Σ_b exp(logit_b − top)


@compiled
def rows(layout: RowLayout, h: Array, labels: Array, count: int) -> Derivatives:
    """ℓ, ∇ℓ and ∇²ℓ for any T, summed over the rows of the attention matrix."""
    coordinates, weights, causal, square = layout
    size, (T, _, few) = len(h), coordinates.shape
    value, gradient = np.zeros(count), np.zeros((size, count))
    hessian = np.zeros((size, size, count))
    logits, A, pull = np.empty((T, count)), np.empty((T, count)), np.empty((T, count))
    D, E = np.empty((T, count)), np.empty((T, count))
    row = Row(logits, A, pull, D, E, np.empty(count), np.empty(count))
    for a in range(1 if causal else 0, T):  # under the mask the first row is constant
        keys = a + 1 if causal else T
        logits[:] = 0
        for b, i in np.ndindex(keys, few):
            p, weight = coordinates[a, b, i], weights[a, b, i]
            for n in range(count):
                logits[b, n] += weight * h[p, n]
        _softmax(logits[:keys], A, row.top, row.total)
        if square:
            _add_square(row, labels[a * T : a * T + keys], value)
        else:
            _add_cross_entropy(row, labels[a * T : a * T + keys], value)
        # The chain rule, from the logits b and c to the coordinates p and q.
        for b, i in np.ndindex(keys, few):
            p, weight = coordinates[a, b, i], weights[a, b, i]
            for n in range(count):
                gradient[p, n] += weight * pull[b, n]
            for c, j in np.ndindex(keys, few):
                q, both = coordinates[a, c, j], weight * weights[a, c, j]
                diagonal = 1.0 if b == c else 0.0
                for n in range(count):
                    entry = diagonal * D[b, n] - A[b, n] * E[c, n] - E[b, n] * A[c, n]
                    hessian[p, q, n] += both * entry
    return value, gradient, hessian


@compiled
def _add_square(row: Row, A0: Array, value: Array) -> None:
    """Add ‖A − A0‖² to `value`, and fill in the row's derivatives."""
    _, A, pull, D, E, _, _ = row
    keys, count = len(A0), len(value)
    mean_miss, mean_weight = np.zeros(count), np.zeros(count)  # A·(A − A0) and A·A
    for b in range(keys):
        for n in range(count):
            value[n] += (A[b, n] - A0[b, n]) ** 2
            mean_miss[n] += A[b, n] * (A[b, n] - A0[b, n])
            mean_weight[n] += A[b, n] ** 2
    for b in range(keys):
        for n in range(count):
            pull[b, n] = 2 * A[b, n] * (A[b, n] - A0[b, n] - mean_miss[n])
        for n in range(count):
            D[b, n] = 2 * A[b, n] ** 2 + pull[b, n]
            E[b, n] = D[b, n] - mean_weight[n] * A[b, n]


@compiled
def _add_cross_entropy(row: Row, A0: Array, value: Array) -> None:
    """Add −A0·log A to `value`, and fill in the row's derivatives."""
    logits, A, pull, D, E, top, total = row
    keys, count = len(A0), len(value)
    for n in range(count):
        value[n] += top[n] + np.log(total[n])
    for b in range(keys):
        for n in range(count):
            value[n] -= A0[b, n] * logits[b, n]
            pull[b, n], D[b, n], E[b, n] = A[b, n] - A0[b, n], A[b, n], A[b, n] / 2


@compiled
def attention(logits: Array, causal: bool) -> Array:
    """The softmax of each row of (T, T, N) logits."""
    T, _, count = logits.shape
    A, top, total = np.zeros((T, T, count)), np.empty(count), np.empty(count)
    for a in range(T):
        keys = a + 1 if causal else T
        _softmax(logits[a, :keys], A[a], top, total)
    return A


@compiled
def _softmax(logits: Array, A: Array, top: Array, total: Array) -> None:
    """Fill A, `top` and `total`, as in a `Row`."""
    keys, count = logits.shape
    for n in range(count):
        top[n], total[n] = logits[0, n], 0
    for b in range(1, keys):
        for n in range(count):
            top[n] = max(top[n], logits[b, n])
    for b in range(keys):
        for n in range(count):
            A[b, n] = exp(max(logits[b, n] - top[n], _LEAST_LOGIT))
        for n in range(count):
            total[n] += A[b, n]
    for b in range(keys):
        for n in range(count):
            A[b, n] /= total[n]
