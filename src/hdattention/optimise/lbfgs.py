"""Preconditioned L-BFGS. SciPy's has no way to supply the initial inverse Hessian."""

from collections.abc import Iterator
from itertools import count
from typing import Protocol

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


class Memory:
    """The last steps s and changes of gradient y, scaled to ‖s‖ = 1.

    They are the rows of two arrays, where a new pair takes the place of the oldest. They only shape
    the search direction, so float32 is enough, and it keeps them in cache.
    """

    def __init__(self) -> None:
        self.count = 0  # of the pairs that have been added
        self._s = self._y = np.empty((_MEMORY, 0), np.float32)
        # R_ij is s_i · y_j, or 0 if i is newer than j. Only its diagonal and its inverse are used.
        self._curvatures = np.empty(_MEMORY)
        self._inverse = np.zeros((_MEMORY, _MEMORY))

    def clear(self) -> None:
        self.count = 0

    def add(self, old: Iterate, new: Iterate) -> None:
        """Remember the step from `old` to `new`, unless its curvature is too small to trust."""
        s, y = (new.V - old.V).ravel(), (new.gradient - old.gradient).ravel()
        length, bend = norm(s), s.dot(y)
        if not bend > _LEAST_COSINE * length * norm(y):
            return
        if self.count == 0:
            self._s, self._y = np.empty((2, _MEMORY, len(s)), np.float32)
        row = self.count % _MEMORY
        self.count += 1
        kept = min(self.count, _MEMORY)
        self._s[row] = s * (1 / length)
        self._y[row] = y * (1 / length)
        curvature = self._curvatures[row] = bend / length**2  # from float64, so surely positive

        # R is triangular. So its inverse loses the oldest pair with that pair's row and column, and
        # gains the newest by one more column.
        inverse = self._inverse[:kept, :kept]
        inverse[row] = inverse[:, row] = 0
        inverse[:, row] = inverse.dot(self._s[:kept].dot(self._y[row])) * (-1 / curvature)
        inverse[row, row] = 1 / curvature

    def direction(self, point: Iterate, guess: InverseHessian) -> Array:
        """−H · gradient, where H is the `guess` corrected by the pairs.

        Each loop of the usual two-loop recursion solves a triangular system in R (Byrd, Nocedal and
        Schnabel's compact form). Written so, it takes four products and no loop in Python.
        They are written with `dot`, which on small arrays takes half the time of `@`.
        """
        shape, size = point.V.shape, norm(point.gradient) or 1.0
        q = _single(point.gradient.ravel() * (-1 / size))
        if self.count == 0:
            r = guess(q.reshape(shape)).astype(float)
            return r * (_FIRST_STEP * (norm(point.V) or 1.0) / (norm(r) or 1.0))

        kept, newest = min(self.count, _MEMORY), (self.count - 1) % _MEMORY
        s, y = self._s[:kept], self._y[:kept]
        inverse, curvatures = self._inverse[:kept, :kept], self._curvatures[:kept]
        weights = inverse.dot(s.dot(q))
        q -= _single(weights).dot(y)
        # The guess is scaled so that it has the curvature of the newest step.
        r, guessed_step = guess(np.array([q, y[newest]]).reshape(2, *shape)).reshape(2, -1)
        guessed_bend = y[newest].astype(float).dot(guessed_step)  # y² may be beyond float32
        r *= float(curvatures[newest] / guessed_bend)
        r += _single((curvatures * weights - y.dot(r)).dot(inverse)).dot(s)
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
        elif memory.count > 0:  # old steps or rounding may have misled it, so try without either
            memory.clear()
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
