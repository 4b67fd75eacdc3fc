"""Preconditioned L-BFGS. SciPy's has no way to supply the initial inverse Hessian."""

from collections.abc import Callable, Iterator

import numpy as np

from hdattention.support.arrays import Array
from hdattention.training.objective import Objective, Point

_MEMORY = 10
_REFRESH = 5
_TRIALS = 30
_DECREASE, _CURVATURE = 1e-4, 0.9
_ROUNDING = 1e-7


class Memory:
    """The last steps s and changes of gradient y, scaled to ‖s‖ = 1.

    They only shape the search direction, so float32 is enough, and it keeps them in cache.
    """

    def __init__(self, size: int) -> None:
        self.s, self.y = np.zeros((2, _MEMORY, size), np.float32)
        self.products = np.zeros((_MEMORY, _MEMORY))  # s_i · y_j where i is no newer than j
        self.count = 0

    def add(self, s: Array, y: Array) -> None:
        length = np.linalg.norm(s)
        if np.vdot(s, y) > 1e-5 * length * np.linalg.norm(y):
            slot = self.count % _MEMORY
            self.s[slot], self.y[slot] = s.ravel() * (1 / length), y.ravel() * (1 / length)
            self.products[slot] = 0
            self.products[:, slot] = self.s @ self.y[slot]
            self.count += 1

    def direction(self, point: Point, precondition: Callable[[Array], Array]) -> Array:
        """−H·gradient; with no steps yet, a preconditioned step half as long as the weights."""
        size, shape = np.linalg.norm(point.gradient) or 1.0, point.V.shape
        q = (point.gradient * (-1 / size)).astype(np.float32).ravel()
        if not self.count:
            r = precondition(q.reshape(shape)).astype(float)
            return r * (0.5 * (np.linalg.norm(point.V) or 1.0) / (np.linalg.norm(r) or 1.0))
        # The two loops of the usual recursion are two triangular systems in `products`.
        used, newest = min(self.count, _MEMORY), (self.count - 1) % _MEMORY
        s, y, products = self.s[:used], self.y[:used], self.products[:used, :used]
        inverse, curvatures = np.linalg.inv(products), np.diagonal(products)
        a = inverse @ (s @ q)
        q -= a.astype(np.float32) @ y
        r = precondition(q.reshape(shape)).ravel()
        r *= float(curvatures[newest] / np.vdot(y[newest], precondition(y[newest].reshape(shape))))
        r += (inverse.T @ (curvatures * a - y @ r)).astype(np.float32) @ s
        return np.multiply(r, size, dtype=float).reshape(shape)


def lbfgs(objective: Objective, point: Point, memory: Memory | None = None) -> Iterator[Point]:
    """Yield the point after each step from `point`, until no step makes progress."""
    memory = memory or Memory(point.V.size)
    step = refresh = 0
    while True:
        if step == refresh:
            precondition = objective.model.preconditioner(point.V)
            refresh += _REFRESH + step // 10  # the weights change less and less
        step += 1
        new = _search(objective, point, memory.direction(point, precondition))
        if new is not None:
            memory.add(new.V - point.V, new.gradient - point.gradient)
            yield (point := new)
        elif memory.count:
            memory.count = 0
            point = objective(point.V, exact=True)
        else:
            return


def _search(objective: Objective, start: Point, direction: Array) -> Point | None:
    """A point along `direction` that meets the weak Wolfe conditions, or None."""
    slope = float(np.vdot(start.gradient, direction))
    if not slope < 0:
        return None
    low, high, length = 0.0, np.inf, 1.0
    for _ in range(_TRIALS):
        point = objective(start.V + length * direction)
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
