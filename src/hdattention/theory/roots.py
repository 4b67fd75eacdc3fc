"""Root finders: for any number of unknowns, and for the stiff equation for Σ alone."""

import math
from collections.abc import Callable
from typing import Protocol, TypeVar

import numpy as np
import scipy

from hdattention.support.arrays import Array
from hdattention.support.errors import ConvergenceError


class Evaluated(Protocol):
    """Unknowns x, and how far they miss the equations."""

    @property
    def x(self) -> Array: ...

    @property
    def miss(self) -> Array: ...


Found = TypeVar("Found")
E = TypeVar("E", bound=Evaluated)


def broyden(
    at: Callable[[Array], E | None],
    slopes: Callable[[E], Array | None],
    x: Array,
    jacobian: Array | None,
    tolerance: float,
    steps: int,
) -> tuple[E | None, Array | None]:
    """Broyden's method with backtracking. Returns the best point met, converged or not.

    `at` gives None where the equations make no sense, and `slopes` a fresh Jacobian.
    """
    here, fresh = at(x), False
    for _ in range(steps):
        if here is None or np.abs(here.miss).max() <= tolerance:
            break
        if jacobian is None:
            jacobian, fresh = slopes(here), True
            if jacobian is None:
                break
        step = newton_step(jacobian, here.miss)
        step /= max(np.abs(step).max() / 1.5, 1)
        for fraction in (1, 0.4, 0.1, 0.02) if fresh else (1,):
            there = at(here.x + fraction * step)
            if there and there.miss @ there.miss < (1 - fraction / 10) * here.miss @ here.miss:
                step *= fraction
                surprise = there.miss - here.miss - jacobian @ step
                jacobian = jacobian + np.outer(surprise, step) / (step @ step)
                here, fresh = there, False
                break
        else:
            if fresh:
                break
            jacobian = None
    return here, jacobian


def differences(at: Callable[[Array], E | None], here: E, step: float) -> Array | None:
    """The Jacobian by forward differences."""
    columns = [at(here.x + nudge) for nudge in step * np.eye(len(here.x))]
    changes = [column.miss - here.miss for column in columns if column is not None]
    return np.column_stack(changes) / step if len(changes) == len(columns) else None


def newton_step(jacobian: Array, miss: Array) -> Array:
    return -np.linalg.lstsq(jacobian, miss, rcond=1e-13)[0]


def response(
    respond: Callable[[float], tuple[float, Found]],
    sigma: float,
    tolerances: tuple[float, ...],
    slack: float,
) -> tuple[Found, float]:
    """The Σ that `respond` gives back, by bracketing from `sigma`, and what came with it.

    It can be very steep, so `tolerances` in log Σ are tried in turn until it misses by `slack`.
    """
    seen: dict[float, tuple[float, Found]] = {}

    def surplus(log_ratio: float) -> float:
        if log_ratio not in seen:
            given, found = respond(tried := sigma * math.exp(log_ratio))
            ratio = (max(given, 0) / tried) ** 0.4
            seen[log_ratio] = (ratio - 1) / (ratio + 1), found
        return seen[log_ratio][0]

    here, step = 0.0, math.copysign(0.7, surplus(0.0))
    while surplus(here) * surplus(here + step) > 0:
        here, step = here + step, 1.6 * step
        if abs(here + math.log(sigma)) > 60:
            raise ConvergenceError("the equation for Σ has no root")
    for tolerance in tolerances:
        below = max((key for key in seen if seen[key][0] >= 0), default=here)
        above = min((key for key in seen if seen[key][0] <= 0), default=here)
        root = scipy.optimize.brentq(surplus, below, above, xtol=tolerance)
        if abs(surplus(root)) < slack:
            break
    return seen[root][1], sigma * math.exp(root)
