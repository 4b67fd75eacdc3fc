"""Newton's method for argmin ‖shift‖²/2 + Σ ℓ(z + shift), on many samples at once.

The readout supplies the derivatives. The rest of each step is compiled, with the samples in the
innermost loops so that those vectorise.
"""

import math

import numpy as np

from hdattention.support.arrays import Array
from hdattention.support.compiled import compiled
from hdattention.support.errors import ConvergenceError
from hdattention.theory.channel.readout import Readout

_MAX_STEPS = 500
_OVERHEAD = 1000  # what the budget charges for each step of a block, in samples
_BLOCK_ENTRIES = 40_000  # Hessian entries in one block: it should stay in the cache


def descend(
    readout: Readout, z: Array, labels: Array, sigma: float, starts: Array
) -> tuple[Array, Array, int]:
    """The minimum below each column of `starts`, its cost, and the steps taken by all samples."""
    size, total = starts.shape
    shift, cost, work = np.empty((size, total)), np.empty(total), 0
    for block in blocks(readout, total):
        count = block.stop - block.start
        # One column a sample: h, shift, the last step, z, the cost, its place and its labels.
        state = np.empty((4 * size + 2 + len(labels), count))
        h, own_labels = state[:size], state[4 * size + 2 :]
        np.add(z[:, block], starts[:, block], out=h)
        state[size : 2 * size], state[2 * size : 3 * size] = starts[:, block], 0
        state[3 * size : 4 * size], own_labels[:] = z[:, block], labels[:, block]
        state[4 * size], state[4 * size + 1] = np.inf, np.arange(block.start, block.stop)
        for _ in range(_MAX_STEPS):
            work += count + _OVERHEAD * (block.stop - block.start) // total
            value, gradient, hessian = readout.derivatives(h, own_labels, count)
            count = _step(state, value, gradient, hessian, sigma, readout.beta, shift, cost)
            if not count:
                break
        else:
            raise ConvergenceError("a proximal problem was not solved")
    return shift, cost, work


def blocks(readout: Readout, count: int) -> list[slice]:
    # Never a power of two, at which all rows of a block would share the same cache lines.
    size = min(max(_BLOCK_ENTRIES // readout.size**2, 200), 2500) // 16 * 16 + 8
    size = -(-count // -(-count // size))
    size += 8 * (size % 64 == 0)
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


@compiled
def factor(matrix: Array, sigma: float) -> None:
    """Overwrite the Hessians, (k, k, N), with LDLᵀ of 𝟙 + Σ·Hessian: 1/D, and Lᵀ above it.

    The sign of any negative pivot is flipped, so a Newton step always descends. LAPACK's batched
    solver cannot do that, and is several times slower on matrices this small.
    """
    size, _, count = matrix.shape
    for i in range(size):
        pivot = matrix[i, i]
        for n in range(count):
            pivot[n] = 1 / max(abs(1 + sigma * pivot[n]), 1e-3)
        for j in range(i + 1, size):
            ratio = matrix[j, i]  # the lower triangle is free
            for n in range(count):
                ratio[n] = sigma * matrix[i, j, n] * pivot[n]
            for k in range(j, size):
                _subtract(matrix[j, k], ratio, matrix[i, k])


@compiled
def substitute(factored: Array, right: Array) -> None:
    """Overwrite `right`, (k, N), with (𝟙 + Σ·Hessian)⁻¹ right."""
    size, count = right.shape
    for i in range(size):
        for j in range(i + 1, size):
            _subtract(right[j], factored[j, i], right[i])
    for i in range(size - 1, -1, -1):
        for n in range(count):
            right[i, n] *= factored[i, i, n]
        for j in range(i + 1, size):
            _subtract(right[i], factored[j, i], right[j])


@compiled
def _subtract(total: Array, first: Array, second: Array) -> None:
    for n in range(len(total)):
        total[n] -= first[n] * second[n]


@compiled
def _step(
    state: Array,
    value: Array,
    newton: Array,
    hessian: Array,
    sigma: float,
    beta: float,
    final_shift: Array,
    final_cost: Array,
) -> int:
    """One step with backtracking. Samples that converge leave `state`; returns how many stay."""
    size, count = newton.shape
    h, shift, step, z = state, state[size:], state[2 * size :], state[3 * size :]
    cost, place = state[4 * size], state[4 * size + 1]
    sums = np.zeros((5, count))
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
        # The error left after a step is about its square: ask for 1e-9 of the shift.
        done = length[n] <= 1e-9 * (beta * math.sqrt(norm[n]) + math.sqrt(length[n]))
        last[n] = keep[n] if done else 0.0
    for i in range(size):
        for n in range(count):
            shift[i, n] += keep[n] * step[i, n]
        for n in range(count):
            step[i, n] = scale[n] * newton[i, n] if keep[n] > 0 else step[i, n] / 3
        for n in range(count):
            h[i, n] = z[i, n] + (shift[i, n] + step[i, n])
    stay, staying = np.empty(count, np.uint32), 0
    for n in range(count):
        if last[n] > 0:
            at = np.uint32(place[n])
            final_cost[at] = cost[n]
            for i in range(size):
                final_shift[i, at] = shift[i, n] + step[i, n]
        else:
            stay[staying] = n
            staying += 1
    for i in range(len(state) if staying < count else 0):
        row = state[i]
        for n in range(staying):
            row[n] = row[stay[n]]
    return staying
