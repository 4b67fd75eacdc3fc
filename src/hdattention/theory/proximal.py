"""The proximal problem h* = argmin ‖h − z‖²/(2Σ) + ℓ(h), for many samples at once.

The unknown is the shift h − z, which keeps its relative accuracy however small Σ is. ℓ is not
convex, so there can be several local minima.
"""

from dataclasses import dataclass

import numpy as np

from hdattention.support.arrays import Array
from hdattention.support.errors import ConvergenceError
from hdattention.theory.loss import Loss, squared_norm

_MAX_STEPS = 500
_OVERHEAD = 1000  # the fixed cost of one vectorised step, in samples
_BLOCK_ENTRIES = 200_000  # Hessian entries in one block: it should stay in the cache
_DISTINCT = 1e-3  # two minima closer than this, in logits, are the same one


@dataclass
class Minima:
    """The lowest minimum of each sample, and the runner-up where there is one (`contested`)."""

    shift: Array
    cost: Array  # ‖shift‖²/2 + Σ ℓ
    contested: Array
    rival_shift: Array
    rival_cost: Array
    work: int  # Newton steps taken, summed over samples


def search(loss: Loss, z: Array, exact: Array, labels: Array, sigma: float) -> Minima:
    """Descend from z and from `exact`, the h that fits the labels; then from their mixtures."""
    everyone = np.arange(z.shape[1])
    starts = np.hstack([exact - z, np.zeros(z.shape)])
    minima = _compete(loss, z, labels, sigma, starts, everyone, 1)
    index = minima.contested
    mixed = loss.mixed_starts(minima.shift[:, index], minima.rival_shift)
    if not mixed or not index.size:
        return minima
    starts = np.hstack([minima.shift, minima.rival_shift, *mixed])
    final = _compete(loss, z, labels, sigma, starts, index, 1 + len(mixed))
    final.work += minima.work
    return final


def follow(loss: Loss, z: Array, labels: Array, sigma: float, known: Minima) -> Minima:
    """Move `known` minima to a nearby z and Σ, at a fraction of the cost of a search."""
    starts = np.hstack([known.shift, known.rival_shift])
    return _compete(loss, z, labels, sigma, starts, known.contested, 1)


def response(loss: Loss, h: Array, labels: Array, sigma: float) -> tuple[Array, Array]:
    """Tr ∂g/∂z and ‖∂g/∂z‖²_F for each sample, where ∂g/∂z = −(𝟙 + Σ∇²ℓ)⁻¹ ∇²ℓ at h = h*."""
    traces, norms = [], []
    for block in _blocks(loss, h.shape[1]):
        hessian = loss.derivatives(h[:, block], labels[:, block])[2]
        jacobian = -_solve(sigma * hessian, hessian)
        traces.append(np.trace(jacobian))
        norms.append(np.einsum("ijn,ijn->n", jacobian, jacobian))
    return np.concatenate(traces), np.concatenate(norms)


def _compete(
    loss: Loss, z: Array, labels: Array, sigma: float, starts: Array, index: Array, extra: int
) -> Minima:
    """Descend from `starts`: one for every sample, then `extra` more for those in `index`."""
    count = z.shape[1]
    owner = np.concatenate([np.arange(count), *[index] * extra])
    shift, cost = np.empty(starts.shape), np.empty(len(owner))
    work = 0
    for block in _blocks(loss, len(owner)):
        who = owner[block]
        shift[:, block], cost[block], steps = _descend(
            loss, z.take(who, axis=1), labels.take(who, axis=1), sigma, starts[:, block]
        )
        work += steps
    entrants = np.vstack([index, count + np.arange(extra * len(index)).reshape(extra, -1)])
    column = np.arange(len(index))
    winner = entrants[cost[entrants].argmin(axis=0), column]
    gap = shift.take(entrants, axis=1) - shift.take(winner, axis=1)[:, None]
    others = np.where(
        (gap * gap).sum(axis=0) > (_DISTINCT / loss.beta) ** 2, cost[entrants], np.inf
    )
    contested = np.isfinite(others.min(axis=0))
    rival = entrants[others.argmin(axis=0), column][contested]
    best = np.arange(count)
    best[index] = winner
    return Minima(
        shift.take(best, axis=1), cost[best], index[contested], shift[:, rival], cost[rival], work
    )


def _descend(
    loss: Loss, z: Array, labels: Array, sigma: float, shift: Array
) -> tuple[Array, Array, int]:
    """Newton's method with backtracking. Samples leave the arrays as they converge."""
    final_shift, final_cost = np.empty(shift.shape), np.empty(shift.shape[1])
    active = np.arange(shift.shape[1])
    step, cost = np.zeros(shift.shape), np.full(len(active), np.inf)
    work = 0
    for _ in range(_MAX_STEPS):
        work += len(active) + _OVERHEAD
        trial = shift + step
        value, gradient, hessian = loss.derivatives(z + trial, labels)
        size = squared_norm(trial)
        trial_cost = size / 2 + sigma * value
        newton = -_solve(sigma * hessian, (trial + sigma * gradient)[:, None])[:, 0]
        length = loss.beta * np.sqrt(squared_norm(newton))
        last = loss.beta**2 * squared_norm(step)
        newton /= np.maximum(length / np.sqrt(2 + 4 * last), 1)  # steps may grow, but not leap
        # The error left after a step is about its square: ask for 1e-9 of the shift.
        done = length**2 <= 1e-9 * (loss.beta * np.sqrt(size) + length)
        worse = np.flatnonzero(trial_cost > cost)
        if worse.size:  # rounding alone can raise the cost after a very short step
            worse = worse[last[worse] > 1e-10]
            trial[:, worse], trial_cost[worse] = shift[:, worse], cost[worse]
            newton[:, worse], done[worse] = step[:, worse] / 3, False
        shift, step, cost = trial, newton, trial_cost
        finished = np.count_nonzero(done)
        if finished == len(active):
            final_shift[:, active], final_cost[active] = shift + step, cost
            return final_shift, final_cost, work
        if 4 * finished > len(active):
            final_shift[:, active], final_cost[active] = shift + step, cost
            keep = np.flatnonzero(~done)
            active, cost = active[keep], cost[keep]
            z, labels, shift, step = (part.take(keep, axis=1) for part in (z, labels, shift, step))
    raise ConvergenceError("a proximal problem was not solved")


def _solve(matrix: Array, right: Array) -> Array:
    """(𝟙 + matrix)⁻¹ right for shapes (k, k, N) and (k, r, N). Overwrites `matrix`.

    This is LDLᵀ with the sign of any negative pivot flipped, so a Newton step always descends.
    LAPACK's batched solver cannot do that, and is several times slower on matrices this small.
    """
    right, size = right.copy(), len(matrix)
    for i in range(size):
        matrix[i, i] = np.maximum(np.abs(1 + matrix[i, i]), 1e-3)
        if i + 1 < size:
            factors = matrix[i, i + 1 :] / matrix[i, i]
            for j, factor in enumerate(factors, i + 1):
                matrix[j, j:] -= factor * matrix[i, j:]
            right[i + 1 :] -= factors[:, None] * right[i]
    for i in reversed(range(size)):
        right[i] /= matrix[i, i]
        if i:
            right[:i] -= matrix[:i, i, None] * right[i]
    return right


def _blocks(loss: Loss, count: int) -> list[slice]:
    size = min(max(_BLOCK_ENTRIES // loss.size**2, 512), 8192)
    return [slice(start, start + size) for start in range(0, count, size)]
