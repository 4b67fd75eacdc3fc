"""Root finders for state evolution: for all its unknowns, and for the stiff one, Σ, alone."""

import math
from collections.abc import Callable
from typing import Protocol, TypeVar

import numpy as np

from hdattention.support.arrays import Array
from hdattention.support.errors import ConvergenceError
from hdattention.theory import scalar

_LONGEST_STEP = 1.5  # in unknowns that are of order one, and mostly logarithms
_FRACTIONS = (1, 0.4, 0.1, 0.02)  # of a Newton step, tried in turn
_DECREASE = 0.1  # a whole step must remove this share of the squared miss
_FIRST_STRIDE, _STRIDE_GROWTH = 0.7, 1.6  # in log Σ: double it, and then go faster
LOG_SIGMA_LIMIT = 60  # beyond this Σ stands for 0 or for infinity
_FLATTENING = 0.4  # a power that keeps a steep ratio of two Σ's gentle enough to interpolate


class Evaluated(Protocol):
    """Unknowns x, and how far they miss the equations."""

    @property
    def x(self) -> Array: ...

    @property
    def miss(self) -> Array: ...


Found = TypeVar("Found")
Point = TypeVar("Point", bound=Evaluated)


def broyden(
    at: Callable[[Array], Point | None],
    slopes: Callable[[Point], Array | None],
    x: Array,
    jacobian: Array | None,
    tolerance: float,
    steps: int,
) -> tuple[Point | None, Array | None]:
    """Broyden's method with backtracking. Returns the best point met, converged or not.

    Args:
        at: evaluates the equations, or gives None where they make no sense.
        slopes: gives a fresh Jacobian.
        jacobian: one to begin with, as from a neighbouring problem. The last is returned.
    """
    here, fresh = at(x), False
    for _ in range(steps):
        if here is None or np.abs(here.miss).max() <= tolerance:
            break
        if jacobian is None:
            jacobian, fresh = slopes(here), True
            if jacobian is None:
                break
        # An old Jacobian gets one try, since renewing it is worth more than a shorter step.
        there = _step(at, here, jacobian, _FRACTIONS if fresh else _FRACTIONS[:1])
        if there is not None:
            step = there.x - here.x
            surprise = there.miss - here.miss - jacobian @ step
            jacobian = jacobian + np.outer(surprise, step) / (step @ step)
            here, fresh = there, False
        elif fresh:
            break
        else:
            jacobian = None
    return here, jacobian


def _step(
    at: Callable[[Array], Point | None], here: Point, jacobian: Array, fractions: tuple[float, ...]
) -> Point | None:
    """The point at the first of these fractions of a Newton step that misses clearly less."""
    step = newton_step(jacobian, here.miss)
    step /= max(np.abs(step).max() / _LONGEST_STEP, 1)
    for fraction in fractions:
        there = at(here.x + fraction * step)
        if there and there.miss @ there.miss < (1 - _DECREASE * fraction) * here.miss @ here.miss:
            return there
    return None


def differences(at: Callable[[Array], Point | None], here: Point, step: float) -> Array | None:
    """The Jacobian by forward differences."""
    columns = []
    for nudge in step * np.eye(len(here.x)):
        there = at(here.x + nudge)
        if there is None:
            return None
        columns.append((there.miss - here.miss) / step)
    return np.column_stack(columns)


def newton_step(jacobian: Array, miss: Array) -> Array:
    return -np.linalg.lstsq(jacobian, miss, rcond=1e-13)[0]


def consistent_sigma(
    respond: Callable[[float], tuple[float, Found]],
    sigma: float,
    precisions: tuple[float, ...],
    slack: float,
) -> tuple[Found, float]:
    """The Σ that `respond` gives back unchanged, by bracketing from `sigma`, and what came with it.

    It can be very steep, so `precisions` in log Σ are tried in turn until it misses by `slack`.
    """
    seen: dict[float, tuple[float, Found]] = {}

    def surplus(log_ratio: float) -> float:
        """From −1 to 1: how far the Σ that comes back is above the one that is tried."""
        if log_ratio not in seen:
            tried = sigma * math.exp(log_ratio)
            given, found = respond(tried)
            ratio = (max(given, 0) / tried) ** _FLATTENING
            seen[log_ratio] = (ratio - 1) / (ratio + 1), found
        return seen[log_ratio][0]

    here, stride = 0.0, math.copysign(_FIRST_STRIDE, surplus(0.0))
    while surplus(here) * surplus(here + stride) > 0:
        here, stride = here + stride, _STRIDE_GROWTH * stride
        if abs(here + math.log(sigma)) > LOG_SIGMA_LIMIT:
            raise ConvergenceError("the equation for Σ has no root")
    for precision in precisions:
        below = max((key for key in seen if surplus(key) >= 0), default=here)
        above = min((key for key in seen if surplus(key) <= 0), default=here)
        root = scalar.root(surplus, below, above, precision)
        if abs(surplus(root)) < slack:
            break
    return seen[root][1], sigma * math.exp(root)
