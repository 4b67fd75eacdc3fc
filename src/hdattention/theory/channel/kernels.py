"""Newton's method for argmin ‖shift‖²/2 + Σ ℓ(z + shift), and the built-in losses, compiled.

Arrays hold one sample in each column. The samples are the innermost loops, so those vectorise.
Inner loops index whole arrays: a view of one row costs more than the loop over it.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from hdattention.support.arrays import Array
from hdattention.support.compiled import compiled, exp, pasted

# For each logit the few coordinates that it depends on and their weights; then whether the mask is
# causal, and whether the loss is the square (or else the cross-entropy).
Layout = tuple[Array, Array, bool, bool]
# z, the labels, the starts, Σ, β, the error allowed relative to the shift, and samples in a block.
Descent = tuple[Array, Array, Array, float, float, float, int]

_MAX_STEPS = 500


def descend(
    derivatives: Callable[..., tuple[Array, Array, Array]], data: Any, descent: Descent
) -> tuple[Array, Array, int]:
    """The minimum below each start, its cost, and the steps taken by all samples (−1: no end).

    It runs as it is for a loss in NumPy, and is compiled together with each built-in loss.
    """
    _, labels, starts, sigma, beta, tolerance, block = descent
    size, total = starts.shape
    shift, cost = np.empty((size, total)), np.empty(total)
    count = min(block, total)
    # Rows for h, the shift, the last step, z, the cost, the sample's place, and its labels.
    state, lanes = np.empty((4 * size + 2 + len(labels), count)), np.empty(count, np.uint32)
    for n in range(count):
        lanes[n] = n
    loaded, work, patience = _load(state, lanes, descent, 0), 0, _MAX_STEPS
    while count and patience:
        work += count
        value, gradient, hessian = derivatives(data, state[:size], state[4 * size + 2 :], count)
        done = lanes[: _step(state, value, gradient, hessian, sigma, beta, tolerance, lanes)]
        # A new sample takes the lane of each that is done, so the slow ones never run alone.
        _save(state, done, shift, cost)
        fresh = _load(state, done, descent, loaded)
        loaded, count = loaded + fresh, _close(state, done[fresh:], count)
        patience = _MAX_STEPS if len(done) else patience - 1
    return shift, cost, -1 if count else work


_descend = pasted(descend)


@compiled
def descend_pair(axes: Array, descent: Descent) -> tuple[Array, Array, int]:
    return _descend(pair, axes, descent)


@compiled
def descend_rows(layout: Layout, descent: Descent) -> tuple[Array, Array, int]:
    return _descend(rows, layout, descent)


@compiled
def _load(state: Array, lanes: Array, descent: Descent, first: int) -> int:
    """Put the samples from `first` on into `lanes`, as far as they go. Returns how many."""
    z, labels, starts = descent[:3]
    size, count = len(z), min(len(lanes), z.shape[1] - first)
    for i in range(size):
        for j in range(count):
            n, here, start = lanes[j], z[i, np.uint32(first + j)], starts[i, np.uint32(first + j)]
            state[i, n], state[size + i, n] = here + start, start
            state[2 * size + i, n], state[3 * size + i, n] = 0.0, here
    for j in range(count):
        state[4 * size, lanes[j]], state[4 * size + 1, lanes[j]] = np.inf, first + j
    for i in range(len(labels)):
        for j in range(count):
            state[4 * size + 2 + i, lanes[j]] = labels[i, np.uint32(first + j)]
    return count


@compiled
def _save(state: Array, lanes: Array, shift: Array, cost: Array) -> None:
    size = len(shift)
    for n in lanes:
        place = np.uint32(state[4 * size + 1, n])
        cost[place] = state[4 * size, n]
        for i in range(size):
            shift[i, place] = state[size + i, n] + state[2 * size + i, n]


@compiled
def _close(state: Array, empty: Array, count: int) -> int:
    """Fill the `empty` lanes, which are in order, with the last ones. Returns how many are left."""
    for i in range(len(state)):
        for j in range(len(empty)):
            state[i, empty[len(empty) - 1 - j]] = state[i, np.uint32(count - 1 - j)]
    return count - len(empty)


@compiled
def factor(matrix: Array, sigma: float) -> None:
    """Overwrite the Hessians, (k, k, N), with LDLᵀ of 𝟙 + Σ·Hessian: 1/D, and Lᵀ above it.

    The sign of any negative pivot is flipped, so a Newton step always descends. LAPACK's batched
    solver cannot do that, and is several times slower on matrices this small.
    """
    size, _, count = matrix.shape
    for i in range(size):
        for n in range(count):
            matrix[i, i, n] = 1 / max(abs(1 + sigma * matrix[i, i, n]), 1e-3)
        for j in range(i + 1, size):
            for n in range(count):  # the lower triangle is free
                matrix[j, i, n] = sigma * matrix[i, j, n] * matrix[i, i, n]
            for k in range(j, size):
                for n in range(count):
                    matrix[j, k, n] -= matrix[j, i, n] * matrix[i, k, n]


@compiled
def substitute(factored: Array, right: Array) -> None:
    """Overwrite `right`, (k, N), with (𝟙 + Σ·Hessian)⁻¹ right."""
    size, count = right.shape
    for i in range(size):
        for j in range(i + 1, size):
            for n in range(count):
                right[j, n] -= factored[j, i, n] * right[i, n]
    for i in range(size - 1, -1, -1):
        for n in range(count):
            right[i, n] *= factored[i, i, n]
        for j in range(i + 1, size):
            for n in range(count):
                right[i, n] -= factored[j, i, n] * right[j, n]


@compiled
def _step(
    state: Array,
    value: Array,
    newton: Array,
    hessian: Array,
    sigma: float,
    beta: float,
    tolerance: float,
    lanes: Array,
) -> int:
    """One step with backtracking. Lists in `lanes` the samples that converge, and counts them."""
    size, count = newton.shape
    h, shift, step, z = state, state[size:], state[2 * size :], state[3 * size :]
    cost, sums = state[4 * size], np.zeros((5, count))
    norm, last, length, keep, scale = sums[0], sums[1], sums[2], sums[3], sums[4]
    for i in range(size):
        for n in range(count):
            newton[i, n] = -(shift[i, n] + step[i, n] + sigma * newton[i, n])
        for n in range(count):
            norm[n] += (shift[i, n] + step[i, n]) ** 2
            last[n] += (beta * step[i, n]) ** 2
    factor(hessian, sigma)
    substitute(hessian, newton)
    for i in range(size):
        for n in range(count):
            length[n] += (beta * newton[i, n]) ** 2
    for n in range(count):
        value[n] = norm[n] / 2 + sigma * value[n]
        # Rounding alone can raise the cost after a very short step.
        keep[n] = 0.0 if (value[n] > cost[n]) & (last[n] > 1e-10) else 1.0
    for n in range(count):
        cost[n] = value[n] if keep[n] > 0 else cost[n]
        scale[n] = min(math.sqrt((2 + 4 * last[n]) / length[n]), 1.0)  # grow, but do not leap
    for n in range(count):
        # The error left after a step is about its square.
        done = length[n] <= tolerance * (beta * math.sqrt(norm[n]) + math.sqrt(length[n]))
        last[n] = keep[n] if done else 0.0
    for i in range(size):
        for n in range(count):
            shift[i, n] += keep[n] * step[i, n]
        for n in range(count):
            step[i, n] = scale[n] * newton[i, n] if keep[n] > 0 else step[i, n] / 3
        for n in range(count):
            h[i, n] = z[i, n] + (shift[i, n] + step[i, n])
    converged = 0
    for n in range(count):
        lanes[np.uint32(converged)] = n
        converged += int(last[n] > 0)
    return converged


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
def pair(axes: Array, h: Array, labels: Array, count: int) -> tuple[Array, Array, Array]:
    """ℓ, ∇ℓ and ∇²ℓ for the squared loss at T = 2."""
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
        for n in range(count):
            total[n] += A[b, n]
    for b in range(keys):
        for n in range(count):
            A[b, n] /= total[n]


@compiled
def rows(layout: Layout, h: Array, labels: Array, count: int) -> tuple[Array, Array, Array]:
    """ℓ, ∇ℓ and ∇²ℓ. For both losses a row's Hessian in its logits is diag(D) − A Eᵀ − E Aᵀ."""
    index, weights, causal, square = layout
    size, (T, _, few) = len(h), index.shape
    value, gradient = np.zeros(count), np.zeros((size, count))
    hessian, scratch = np.zeros((size, size, count)), np.empty((2, count))
    work = np.empty((5, T, count))
    A, pull, D, E = work[1], work[2], work[3], work[4]
    first, second = scratch[0], scratch[1]
    for a in range(1 if causal else 0, T):
        keys = a + 1 if causal else T
        logits, A0 = work[0, :keys], labels[a * T : a * T + keys]
        logits[:] = 0
        for b in range(keys):
            for i in range(few):
                p, weight = index[a, b, i], weights[a, b, i]
                for n in range(count):
                    logits[b, n] += weight * h[p, n]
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
        for b, i in np.ndindex(keys, few):
            p, weight = index[a, b, i], weights[a, b, i]
            for n in range(count):
                gradient[p, n] += weight * pull[b, n]
            for c, j in np.ndindex(keys, few):
                q, both, own = index[a, c, j], weight * weights[a, c, j], 1.0 if b == c else 0.0
                for n in range(count):
                    entry = own * D[b, n] - A[b, n] * E[c, n] - E[b, n] * A[c, n]
                    hessian[p, q, n] += both * entry
    return value, gradient, hessian


@compiled
def attention(logits: Array, causal: bool) -> Array:
    """The softmax of each row of (T, T, N) logits."""
    T, _, count = logits.shape
    A, scratch = np.zeros((T, T, count)), np.empty((2, count))
    for a in range(T):
        _softmax(logits[a, : a + 1 if causal else T], A[a], scratch[0], scratch[1])
    return A
