"""Preconditioned L-BFGS. SciPy's has no way to supply the initial inverse Hessian."""

from collections import deque
from collections.abc import Callable, Iterator

import numpy as np

from hdattention.spectra.targets import Array
from hdattention.training.objective import Objective, Point

_MEMORY = 10
_REFRESH = 5
_TRIALS = 30
_DECREASE, _CURVATURE = 1e-4, 0.9
_ROUNDING = 1e-7

Pair = tuple[Array, Array, float]


def lbfgs(objective: Objective, point: Point) -> Iterator[Point]:
    """Yield the point after each step from `point`, until no step makes progress."""
    pairs: deque[Pair] = deque(maxlen=_MEMORY)
    step = 0
    while True:
        if step % _REFRESH == 0:
            precondition = objective.model.preconditioner(point.V)
        step += 1
        new = _search(objective, point, _direction(point, pairs, precondition))
        if new is None:
            if not pairs:
                return
            pairs.clear()
            point = objective(point.V, exact=True)
            continue
        s, y = new.V - point.V, new.gradient - point.gradient
        curvature = float(np.vdot(s, y))
        if curvature > 0:
            pairs.append((s, y, curvature))
        point = new
        yield point


def _direction(point: Point, pairs: deque[Pair], precondition: Callable[[Array], Array]) -> Array:
    """The two-loop recursion; with no pairs yet, a step half as long as the weights."""
    if not pairs:
        direction = precondition(-point.gradient)
        length = np.linalg.norm(point.V) or 1.0
        return direction * (0.5 * length / (np.linalg.norm(direction) or 1.0))
    direction = -point.gradient
    weights = []
    for s, y, curvature in reversed(pairs):
        weights.append(np.vdot(s, direction) / curvature)
        direction -= weights[-1] * y
    _, y, curvature = pairs[-1]
    direction = precondition(direction) * (curvature / np.vdot(y, precondition(y)))
    for (s, y, curvature), weight in zip(pairs, reversed(weights), strict=True):
        direction += (weight - np.vdot(y, direction) / curvature) * s
    return direction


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
