"""Preconditioned L-BFGS. SciPy's has no way to supply the initial inverse Hessian."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from hdattention.support.arrays import Array
from hdattention.support.compiled import compiled, inlined

_MEMORY = 10
_FIRST_REFRESH, _REFRESH = 3, 5  # steps; later the weights change less, and it waits longer
_TRIALS = 30
_DECREASE, _CURVATURE = 1e-4, 0.9
_ROUNDING = 1e-7


class Iterate(NamedTuple):
    """An objective at the weights V: its value and gradient, S, and the data loss's gradient in S.

    S and G are None where the objective does not go through them.
    """

    V: Array
    S: Any
    value: float
    gradient: Array
    G: Any


def norm(array: Array) -> float:
    """The Frobenius norm, without the overhead of NumPy's, which shows at small d."""
    flat = array.ravel()
    return math.sqrt(flat.dot(flat))


class Memory:
    """The last steps s and changes of gradient y, scaled to ‖s‖ = 1, in a ring.

    They only shape the search direction, so float32 is enough, and it keeps them in cache.
    """

    def __init__(self, size: int) -> None:
        self.pairs = np.empty((_MEMORY, 2, size), np.float32)
        self.curvatures = np.empty(_MEMORY)  # s · y
        self.count = 0
        self._weights, self._q_and_y = np.empty(_MEMORY, np.float32), np.empty_like(self.pairs[0])

    def add(self, old: Iterate, new: Iterate) -> None:
        slot = self.count % _MEMORY
        flat = (old.V.ravel(), new.V.ravel(), old.gradient.ravel(), new.gradient.ravel())
        if curvature := _remember(*flat, self.pairs[slot]):
            self.curvatures[slot] = curvature
            self.count += 1

    def direction(self, point: Iterate, precondition: Callable[[Array], Array]) -> Array:
        """−H·gradient; with no steps yet, a preconditioned step half as long as the weights."""
        size, shape = norm(point.gradient) or 1.0, point.V.shape
        if not self.count:
            r = precondition((point.gradient * (-1 / size)).astype(np.float32)).astype(float)
            return r * (0.5 * (norm(point.V) or 1.0) / (norm(r) or 1.0))
        ring, weights = (self.pairs, self.curvatures, self.count), self._weights
        _first_loop(*ring, point.gradient.ravel(), -1 / size, weights, self._q_and_y)
        both, direction = precondition(self._q_and_y.reshape(2, *shape)), np.empty(shape)
        _second_loop(*ring, weights, both.reshape(2, -1), size, direction.ravel())
        return direction


def lbfgs(objective: Any, point: Iterate, memory: Memory | None = None) -> Iterator[Iterate]:
    """Yield the point after each step from `point`, until no step makes progress.

    `objective(V, exact=False)` gives an `Iterate`, and `objective.student` the preconditioner.
    """
    memory = memory or Memory(point.V.size)
    before, step, refresh = None, 0, 0
    while True:
        if step == refresh:
            precondition = objective.student.preconditioner(point, before)
            refresh += _REFRESH + step // 6 if step else _FIRST_REFRESH
        step += 1
        new = _search(objective, point, memory.direction(point, precondition))
        if new is not None:
            memory.add(point, new)
            before, point = point, new
            yield point
        elif memory.count:
            memory.count = 0
            point = objective(point.V, exact=True)
        else:
            return


def _search(objective: Any, start: Iterate, direction: Array) -> Iterate | None:
    """A point along `direction` that meets the weak Wolfe conditions, or None."""
    slope = float(np.vdot(start.gradient, direction))
    if not slope < 0:
        return None
    low, high, length = 0.0, np.inf, 1.0
    for _ in range(_TRIALS):
        point = objective(start.V + (direction if length == 1 else length * direction))
        rise, new_slope = point.value - start.value, float(np.vdot(point.gradient, direction))
        # Where rounding hides the decrease, the slopes still show it (Hager and Zhang's test).
        hidden = rise <= _ROUNDING * abs(start.value) and new_slope <= -0.8 * slope
        if not (rise <= _DECREASE * length * slope or hidden):
            high = length
        elif new_slope < _CURVATURE * slope:
            low = length
        else:
            return point
        if high == np.inf:
            length *= 3
        elif low == 0 and rise > 0:
            length *= max(0.1, slope * length / (2 * (slope * length - rise)))
        else:
            length = (low + high) / 2
    return None


@compiled
def _remember(V: Array, new_V: Array, gradient: Array, new_gradient: Array, pair: Array) -> float:
    """Write s and y into `pair` and return s · y, unless that is too small to trust: then 0."""
    ss = sy = yy = 0.0
    for j in range(len(V)):
        s, y = new_V[j] - V[j], new_gradient[j] - gradient[j]
        ss, sy, yy = ss + s * s, sy + s * y, yy + y * y
    if not sy > 1e-5 * math.sqrt(ss) * math.sqrt(yy):
        return 0.0
    scale = 1 / math.sqrt(ss)
    for j in range(len(V)):
        pair[0, j] = scale * (new_V[j] - V[j])
        pair[1, j] = scale * (new_gradient[j] - gradient[j])
    return sy / ss


@compiled
def _first_loop(
    pairs: Array,
    curvatures: Array,
    count: int,
    gradient: Array,
    scale: float,
    weights: Array,
    q_and_y: Array,
) -> None:
    """The recursion from the newest pair back. It writes its weights, and q beside the newest y."""
    memory, _, size = pairs.shape
    q, newest = q_and_y[0], pairs[(count - 1) % memory, 1]
    for j in range(size):
        q[j], q_and_y[1, j] = scale * gradient[j], newest[j]
    for index in range(count - 1, max(count - memory, 0) - 1, -1):
        slot = index % memory
        weights[slot] = _dot(pairs[slot, 0], q) / curvatures[slot]
        _add(q, -weights[slot], pairs[slot, 1])


@compiled
def _second_loop(
    pairs: Array,
    curvatures: Array,
    count: int,
    weights: Array,
    both: Array,
    scale: float,
    direction: Array,
) -> None:
    """The recursion forward again, from the preconditioned q and y in `both`."""
    memory, _, size = pairs.shape
    r, newest = both[0], (count - 1) % memory
    gain = np.float32(curvatures[newest] / _dot(pairs[newest, 1], both[1]))
    for j in range(size):
        r[j] *= gain
    for index in range(max(count - memory, 0), count):
        slot = index % memory
        weight = weights[slot] - _dot(pairs[slot, 1], r) / curvatures[slot]
        _add(r, np.float32(weight), pairs[slot, 0])
    for j in range(size):
        direction[j] = scale * r[j]


@inlined
def _dot(u: Array, v: Array) -> np.float32:
    total = np.float32(0)
    for j in range(len(u)):
        total += u[j] * v[j]
    return total


@inlined
def _add(u: Array, weight: np.float32, v: Array) -> None:
    for j in range(len(u)):
        u[j] += weight * v[j]
