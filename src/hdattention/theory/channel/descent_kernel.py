"""`proximal.descend`, compiled. Read that first: this takes the same steps, and adds only speed.

A few hundred samples are at work at a time, each in a *lane*, so that all their numbers stay in the
processor's cache. The lanes are the innermost loops, which therefore vectorise. Those loops index
whole arrays, since a view of one row costs more than the loop over it.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from hdattention.support.arrays import Array
from hdattention.support.compiled import compiled, pasted
from hdattention.theory.channel.loss_kernels import RowLayout, pair, rows
from hdattention.theory.channel.proximal import (
    BACKTRACK,
    GROWTH,
    LEAST_PIVOT,
    MAX_STEPS,
    NEGLIGIBLE_STEP,
    REACH,
    TOLERANCE,
    Derivatives,
)

Loss = TypeVar("Loss")
UNFINISHED = -1  # stands for the work of a descent that did not end


class Descent(NamedTuple):
    """The arguments of `proximal.descend`, and the number of lanes to use."""

    z: Array
    labels: Array
    starts: Array
    sigma: float
    beta: float
    lanes: int


class Lanes(NamedTuple):
    """The samples at work, a column each. `h` is z + shift + step, the point to try next."""

    sample: Array
    z: Array
    labels: Array
    shift: Array
    step: Array
    h: Array
    cost: Array
    firmness: Array


def descend(
    derivatives: Callable[[Loss, Array, Array, int], Derivatives], loss: Loss, descent: Descent
) -> tuple[Array, Array, int]:
    """The fields of `Minima`. `derivatives` is given the number of lanes that are in use.

    It runs as it is for a loss in NumPy, and is compiled together with each built-in loss.
    """
    size, total = descent.z.shape
    shift, firmness = np.empty((size, total)), np.empty(total)
    count = min(descent.lanes, total)
    lanes = _empty_lanes(size, len(descent.labels), count)
    loaded = _load(lanes, np.arange(count).astype(np.uint32), descent, 0)
    work, patience = 0, MAX_STEPS
    while count > 0:
        work += count
        value, gradient, hessian = derivatives(loss, lanes.h, lanes.labels, count)
        done = _step(lanes, value, gradient, hessian, descent.sigma, descent.beta)
        _save(lanes, done, shift, firmness)
        # A new sample takes the lane of each that is done, so the slow ones never run alone.
        fresh = _load(lanes, done, descent, loaded)
        loaded += fresh
        count = _close(lanes, done[fresh:], count)
        patience = MAX_STEPS if len(done) else patience - 1
        if patience == 0:
            return shift, firmness, UNFINISHED
    return shift, firmness, work


_descend = pasted(descend)


@compiled
def descend_pair(axes: Array, descent: Descent) -> tuple[Array, Array, int]:
    return _descend(pair, axes, descent)


@compiled
def descend_rows(layout: RowLayout, descent: Descent) -> tuple[Array, Array, int]:
    return _descend(rows, layout, descent)


@compiled
def _step(
    lanes: Lanes, value: Array, gradient: Array, hessian: Array, sigma: float, beta: float
) -> Array:
    """One round of the loop in `proximal.descend`. Returns the lanes whose samples are done."""
    size, count = gradient.shape
    _, z, _, shift, step, h, cost, firmness = lanes
    newton = gradient  # each array is overwritten by what is made from it
    # The squared norms of the shift that was tried, and in logits of the last step and the next.
    tried, last, length = np.zeros(count), np.zeros(count), np.zeros(count)
    for i in range(size):
        for n in range(count):
            newton[i, n] = -(shift[i, n] + step[i, n] + sigma * gradient[i, n])
        for n in range(count):
            tried[n] += (shift[i, n] + step[i, n]) ** 2
            last[n] += (beta * step[i, n]) ** 2
    factor(hessian, sigma, firmness)
    substitute(hessian, newton)
    for i in range(size):
        for n in range(count):
            length[n] += (beta * newton[i, n]) ** 2

    keep, scale = np.empty(count), np.empty(count)  # `keep` is 0 or 1: floats vectorise best
    for n in range(count):
        new_cost = tried[n] / 2 + sigma * value[n]
        keep[n] = 0.0 if (new_cost > cost[n]) & (last[n] > NEGLIGIBLE_STEP**2) else 1.0
        cost[n] = new_cost if keep[n] > 0 else cost[n]
    for n in range(count):
        scale[n] = min(math.sqrt((REACH**2 + GROWTH**2 * last[n]) / length[n]), 1.0)
    for i in range(size):
        for n in range(count):
            shift[i, n] += keep[n] * step[i, n]
        for n in range(count):
            step[i, n] = scale[n] * newton[i, n] if keep[n] > 0 else step[i, n] / BACKTRACK
        for n in range(count):
            h[i, n] = z[i, n] + (shift[i, n] + step[i, n])

    converged = keep
    for n in range(count):
        small = length[n] <= TOLERANCE * (beta * math.sqrt(tried[n]) + math.sqrt(length[n]))
        converged[n] = keep[n] if small else 0.0
    done, found = np.empty(count, np.uint32), 0
    for n in range(count):  # written without a branch, which the processor could not predict
        done[np.uint32(found)] = n
        found += int(converged[n] > 0)
    return done[:found]


@compiled
def factor(matrix: Array, sigma: float, firmness: Array) -> None:
    """`proximal.factor` in place: a Hessian becomes L below its diagonal, and 1/|D| on it.

    `firmness` is lowered to the least pivot.
    """
    size, _, count = matrix.shape
    for i in range(size):
        for n in range(count):
            pivot = 1 + sigma * matrix[i, i, n]
            firmness[n] = min(firmness[n], pivot)
            matrix[i, i, n] = 1 / max(abs(pivot), LEAST_PIVOT)
        for j in range(i + 1, size):
            for n in range(count):
                matrix[j, i, n] = sigma * matrix[i, j, n] * matrix[i, i, n]
            for k in range(j, size):
                for n in range(count):
                    matrix[j, k, n] -= matrix[j, i, n] * matrix[i, k, n]


@compiled
def substitute(factored: Array, right: Array) -> None:
    """`proximal.substitute` in place."""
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


# The rest moves samples in and out of lanes. Unsigned indices spare numba a test for negative ones.


@compiled
def _empty_lanes(size: int, label_size: int, count: int) -> Lanes:
    return Lanes(
        sample=np.empty(count, np.uint32),
        z=np.empty((size, count)),
        labels=np.empty((label_size, count)),
        shift=np.empty((size, count)),
        step=np.empty((size, count)),
        h=np.empty((size, count)),
        cost=np.empty(count),
        firmness=np.empty(count),
    )


@compiled
def _load(lanes: Lanes, free: Array, descent: Descent, first: int) -> int:
    """Put the samples from `first` on into the `free` lanes, while both last. Returns how many."""
    sample, z, labels, shift, step, h, cost, firmness = lanes
    all_z, all_labels, starts = descent.z, descent.labels, descent.starts
    count = min(len(free), all_z.shape[1] - first)
    for j in range(count):
        lane = free[j]
        sample[lane], cost[lane], firmness[lane] = first + j, np.inf, np.inf
    for i in range(len(z)):
        for j in range(count):
            lane, n = free[j], np.uint32(first + j)
            z[i, lane], shift[i, lane], step[i, lane] = all_z[i, n], starts[i, n], 0.0
            h[i, lane] = all_z[i, n] + starts[i, n]
    for i in range(len(labels)):
        for j in range(count):
            labels[i, free[j]] = all_labels[i, np.uint32(first + j)]
    return count


@compiled
def _save(lanes: Lanes, done: Array, all_shifts: Array, all_firmness: Array) -> None:
    sample, _, _, shift, step, _, _, firmness = lanes
    for lane in done:
        all_firmness[sample[lane]] = firmness[lane]
        for i in range(len(shift)):
            all_shifts[i, sample[lane]] = shift[i, lane] + step[i, lane]


@compiled
def _close(lanes: Lanes, empty: Array, count: int) -> int:
    """Fill the `empty` lanes, which are in order, with the last ones. Returns how many are left."""
    sample, z, labels, shift, step, h, cost, firmness = lanes
    for lane in empty[::-1]:
        count -= 1
        last = np.uint32(count)
        sample[lane], cost[lane], firmness[lane] = sample[last], cost[last], firmness[last]
        for i in range(len(z)):
            z[i, lane], h[i, lane] = z[i, last], h[i, last]
            shift[i, lane], step[i, lane] = shift[i, last], step[i, last]
        for i in range(len(labels)):
            labels[i, lane] = labels[i, last]
    return count
