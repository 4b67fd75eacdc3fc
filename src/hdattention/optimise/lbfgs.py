"""Preconditioned L-BFGS. SciPy's has no way to supply the initial inverse Hessian."""

from collections import deque
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple, Protocol

import numpy as np

from hdattention.optimise.iterate import Iterate, norm
from hdattention.optimise.preconditioners import InverseHessian, Preconditioner
from hdattention.support.arrays import Array

_MEMORY = 10  # steps, as is usual
_LEAST_COSINE = 1e-5  # between s and y; below it float32 leaves s · y hardly a digit
_FIRST_STEP = 0.5  # as a share of the length of the weights

# The preconditioner costs about a pass, so it is renewed only now and then. Later the weights
# change less, and the wait grows by one step in every `_SLOWING`.
_FIRST_WAIT = 3
_WAIT = 5
_SLOWING = 6

# The line search. The first two are the usual constants of the Wolfe conditions.
_DECREASE = 1e-4
_CURVATURE = 0.9
_ROUNDING = 1e-7  # of a value that was summed from float32 products
_OVERSHOOT = 0.8  # Hager and Zhang's 1 − 2δ, with δ = 0.1
_GROWTH = 3.0  # of a step that was too short
_LEAST_SHRINK = 0.1  # of one that was too long
_TRIALS = 30


class Smooth(Protocol):
    """An objective. `exact` asks for all the digits that it can give, at a higher cost."""

    def __call__(self, V: Array, *, exact: bool = False) -> Iterate: ...


class Pair(NamedTuple):
    """A step s and the change y of the gradient over it, flat and scaled to ‖s‖ = 1."""

    s: Array
    y: Array
    curvature: float  # s · y


class Memory:
    """The last steps. They only shape the search direction, so float32 is enough."""

    def __init__(self) -> None:
        self.pairs: deque[Pair] = deque(maxlen=_MEMORY)

    def add(self, old: Iterate, new: Iterate) -> None:
        """Remember the step from `old` to `new`, unless its curvature is too small to trust."""
        s, y = (new.V - old.V).ravel(), (new.gradient - old.gradient).ravel()
        length, bend = norm(s), float(s.dot(y))
        if bend > _LEAST_COSINE * length * norm(y):
            scale = 1 / length
            self.pairs.append(Pair(_single(scale * s), _single(scale * y), bend * scale**2))

    def direction(self, point: Iterate, guess: InverseHessian) -> Array:
        """−H · gradient, by the two-loop recursion from the `guess` at H."""
        shape, size = point.V.shape, norm(point.gradient) or 1.0
        q = _single(point.gradient.ravel() * (-1 / size))
        if not self.pairs:
            r = guess(q.reshape(shape)).astype(float)
            return r * (_FIRST_STEP * (norm(point.V) or 1.0) / (norm(r) or 1.0))

        weights = []
        for s, y, curvature in reversed(self.pairs):
            weights.append(s.dot(q) / curvature)
            q -= weights[-1] * y
        # The guess is scaled so that it has the curvature of the newest step.
        newest = self.pairs[-1]
        r, guessed_step = guess(np.array([q, newest.y]).reshape(2, *shape)).reshape(2, -1)
        r *= newest.curvature / newest.y.dot(guessed_step)
        for (s, y, curvature), weight in zip(self.pairs, reversed(weights), strict=True):
            r += (weight - y.dot(r) / curvature) * s
        return size * r.reshape(shape).astype(float)


def lbfgs(
    objective: Smooth, point: Iterate, preconditioner: Preconditioner, memory: Memory | None = None
) -> Iterator[Iterate]:
    """Yield the point after each step from `point`, until no step makes progress."""
    memory = memory or Memory()
    before, renewal = None, 0
    for step in count():
        if step == renewal:
            guess = preconditioner(point, before)
            renewal += _WAIT + step // _SLOWING if step else _FIRST_WAIT
        new = _search(objective, point, memory.direction(point, guess))
        if new is not None:
            memory.add(point, new)
            before, point = point, new
            yield point
        elif memory.pairs:  # old steps or rounding may have misled it, so try without either
            memory.pairs.clear()
            point = objective(point.V, exact=True)
        else:
            return


def _search(objective: Smooth, start: Iterate, direction: Array) -> Iterate | None:
    """A point along `direction` that meets the weak Wolfe conditions, or None."""
    slope = float(np.vdot(start.gradient, direction))
    if not slope < 0:
        return None
    too_short, too_long, length = 0.0, np.inf, 1.0
    for _ in range(_TRIALS):
        point = objective(start.V + (direction if length == 1 else length * direction))
        rise = point.value - start.value
        new_slope = float(np.vdot(point.gradient, direction))
        fell = rise <= _DECREASE * length * slope
        # Where rounding hides the decrease, the slopes still show it (Hager and Zhang's test).
        fell_unseen = rise <= _ROUNDING * abs(start.value) and new_slope <= -_OVERSHOOT * slope
        if not (fell or fell_unseen):
            too_long = length
        elif new_slope < _CURVATURE * slope:
            too_short = length
        else:
            return point

        if too_long == np.inf:
            length *= _GROWTH
        elif too_short == 0 and rise > 0:  # go to the bottom of the parabola that fits
            length *= max(_LEAST_SHRINK, slope * length / (2 * (slope * length - rise)))
        else:
            length = (too_short + too_long) / 2
    return None


def _single(array: Array) -> Array:
    return array.astype(np.float32)
