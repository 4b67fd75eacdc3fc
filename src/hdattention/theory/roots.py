"""The one root finder, for any number of unknowns."""

from collections.abc import Callable
from typing import Protocol, TypeVar

import numpy as np

from hdattention.support.arrays import Array


class Evaluated(Protocol):
    """Unknowns x, and how far they miss the equations."""

    @property
    def x(self) -> Array: ...

    @property
    def miss(self) -> Array: ...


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
