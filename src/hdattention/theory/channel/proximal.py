"""The proximal problem h* = argmin ‖h − z‖²/(2Σ) + ℓ(h), for many samples at once.

Unless ℓ is convex there can be several local minima. We want the one that a descent from the label
reaches, since that is what training does: a sample that has been fitted stays fitted until its
minimum vanishes, and only then does h* jump to another.

The unknown is the shift h − z, which keeps its relative accuracy however small Σ is, and the cost
is ‖shift‖²/2 + Σ ℓ(z + shift). Arrays hold one sample in each column. `descent_kernel.py` takes the
same steps in compiled loops.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hdattention.support.arrays import Array
from hdattention.support.errors import ConvergenceError

# ℓ, ∇ℓ and ∇²ℓ, of shapes (N,), (k, N) and (k, k, N).
Derivatives = tuple[Array, Array, Array]

# A step, in logits, is at most √(REACH² + (GROWTH · the last step)²). A softmax bends within a
# logit, so a longer first step could leap over the label's minimum. Steps grow for a z far away.
REACH, GROWTH = 0.7, 1.2
BACKTRACK = 3.0  # a step that raised the cost is divided by this
# Rounding alone can raise the cost after a step shorter than this, in logits, so it is kept anyway.
NEGLIGIBLE_STEP = 1e-5
# The error left after a Newton step is about its square. This much of the shift may remain.
TOLERANCE = 1e-9
LEAST_PIVOT = 1e-3  # keeps a Newton step finite where the cost has no curvature
MAX_STEPS = 500  # a usual sample takes about five


class Minima(NamedTuple):
    """Where each sample's descent ended.

    Attributes:
        shift: h* − z.
        firmness: the least curvature of the cost that the descent met, as a pivot of 𝟙 + Σ∇²ℓ. It
            is at least 1 for a convex loss, and a minimum can vanish only where it falls to 0.
        work: the Newton steps taken, summed over samples.
    """

    shift: Array
    firmness: Array
    work: int


def descend(
    derivatives: Callable[[Array, Array], Derivatives],
    z: Array,
    labels: Array,
    starts: Array,
    sigma: float,
    beta: float,
) -> Minima:
    """Newton's method with backtracking, from the shifts `starts`. β turns scores into logits."""
    found, firmness = np.empty(z.shape), np.full(z.shape[1], np.inf)
    active = np.arange(z.shape[1])  # the samples that are still moving
    shift, step, cost = starts, np.zeros(z.shape), np.full(len(active), np.inf)
    work = 0
    for _ in range(MAX_STEPS):
        work += len(active)
        tried = shift + step
        value, gradient, hessian = derivatives(z + tried, labels)
        new_cost = squared_norm(tried) / 2 + sigma * value
        factors, pivots = factor(hessian, sigma)
        newton = substitute(factors, pivots, -(tried + sigma * gradient))
        firmness[active] = np.minimum(firmness[active], pivots.min(axis=0))

        last, length = beta * norm(step), beta * norm(newton)
        keep = (new_cost <= cost) | (last <= NEGLIGIBLE_STEP)
        reach = np.hypot(REACH, GROWTH * last)
        shift, cost = np.where(keep, tried, shift), np.where(keep, new_cost, cost)
        step = np.where(keep, newton * (reach / np.maximum(length, reach)), step / BACKTRACK)

        done = keep & (length**2 <= TOLERANCE * (beta * norm(tried) + length))
        found[:, active[done]] = (shift + step)[:, done]
        if done.all():
            return Minima(found, firmness, work)
        moving = np.flatnonzero(~done)
        active, cost = active[moving], cost[moving]
        z, labels, shift, step = (each.take(moving, axis=1) for each in (z, labels, shift, step))
    raise ConvergenceError("a proximal problem was not solved")


def response(hessian: Array, sigma: float) -> Array:
    """∂g/∂z = −(𝟙 + Σ∇²ℓ)⁻¹ ∇²ℓ for each sample, from ∇²ℓ at h*."""
    factors, pivots = factor(hessian, sigma)
    return -np.array([substitute(factors, pivots, column) for column in hessian])


def factor(hessian: Array, sigma: float) -> tuple[Array, Array]:
    """L and the pivots D of 𝟙 + Σ·Hessian = L D Lᵀ. Only the part of L below its diagonal counts.

    A negative pivot is used as if it were positive, so that a Newton step always descends. LAPACK's
    batched solver cannot do that, and is several times slower on matrices this small.
    """
    size = len(hessian)
    matrix = sigma * hessian + np.eye(size)[..., None]
    for i in range(size - 1):
        rest = slice(i + 1, size)
        matrix[rest, i] = matrix[i, rest] / _positive(matrix[i, i])
        matrix[rest, rest] -= matrix[rest, i, None] * matrix[i, rest]
    return matrix, np.diagonal(matrix).T


def substitute(factors: Array, pivots: Array, right: Array) -> Array:
    """The x with L |D| Lᵀ x = `right`, which is (k, N)."""
    x, size = right.copy(), len(right)
    for i in range(size - 1):
        x[i + 1 :] -= factors[i + 1 :, i] * x[i]
    x /= _positive(pivots)
    for i in reversed(range(size - 1)):
        x[i] -= np.sum(factors[i + 1 :, i] * x[i + 1 :], axis=0)
    return x


def _positive(pivots: Array) -> Array:
    return np.maximum(np.abs(pivots), LEAST_PIVOT)


def squared_norm(columns: Array) -> Array:
    return np.einsum("in,in->n", columns, columns)


def norm(columns: Array) -> Array:
    return np.sqrt(squared_norm(columns))
