"""When training stops. Only the certificate decides whether it has converged."""

import math
from typing import NamedTuple

import numpy as np

from hdattention.optimise.iterate import Iterate
from hdattention.training.objective import Objective

# A "narrow" head is stationary with every column in use, so it cannot follow a violation.
AT_REST = ("converged", "narrow")

# Steps from one check to the next, where a check costs more than a step.
SLOW_CHECKS = 25  # if the optimiser creeps, or if the check needs a pass of its own
_FACTOR_CHECKS = 10  # G costs several passes through the factors

_NEARLY_ZERO = 1e-3  # the largest entry of β S from which S = 0 is tried
_VANISHED = 1e-8  # the same without a slack, as a share of the largest that it has been
_PROGRESS = 0.9  # the certificate must fall by a tenth


class Ending(NamedTuple):
    """Where an optimiser stopped, after how many steps, and why."""

    point: Iterate
    steps: int
    status: str


def at_rest(objective: Objective, step: int, point: Iterate, tol: float) -> Ending | None:
    """An ending with one of `AT_REST`, if the point is stationary to within `tol`."""
    certificate = objective.certificate
    if not certificate.residual(point) <= tol:
        return None
    point = objective.completed(point)
    certified = certificate.violation(point) <= tol
    if certified.all():
        return Ending(point, step, "converged")
    if (certified | certificate.is_full(point, tol)).all():
        return Ending(point, step, "narrow")
    return None


class Stopper:
    """Stops a run that is at rest, or that makes no progress.

    Args:
        every: the steps from one check to the next.
        every_unevaluated: the same where the optimiser gives only weights, and no objective.
        patience: the steps in which the certificate must fall by a tenth, or None for no limit.
    """

    def __init__(
        self,
        objective: Objective,
        tol: float,
        every: int = 1,
        every_unevaluated: int = SLOW_CHECKS,
        patience: float | None = None,
    ) -> None:
        self.objective, self.tol, self.patience = objective, tol, patience
        self._every, self._every_unevaluated = every, every_unevaluated
        self._origin: Iterate | None = None
        self._largest = 0.0
        self._best, self._best_step = math.inf, 0

    def is_due(self, step: int, evaluated: bool) -> bool:
        return step % (self._every if evaluated else self._every_unevaluated) == 0

    def check(self, step: int, point: Iterate) -> Ending | None:
        """The ending, or None to go on."""
        needs_G = point.G is None and self.objective.student.plain
        if needs_G and step % _FACTOR_CHECKS != 0:
            return None
        return (
            at_rest(self.objective, step, point, self.tol)
            or self._at_zero(step, point)
            or self._stalled(step, point)
        )

    def _at_zero(self, step: int, point: Iterate) -> Ending | None:
        """In the zero phase S only shrinks, and ‖B S‖/‖S‖ does not; so try S = 0 itself.

        Without a slack B nothing tells that from a saddle, except that S has gone on shrinking.
        """
        objective = self.objective
        size = objective.head.beta * np.abs(point.S).max()
        self._largest = max(self._largest, size)
        small = _NEARLY_ZERO if objective.student.plain else _VANISHED * self._largest
        if not size < small:
            return None
        if self._origin is None:
            self._origin = objective.completed(objective(np.zeros(point.V.shape)))
        if not self._origin.value <= point.value:
            return None
        return at_rest(objective, step, self._origin, self.tol)

    def _stalled(self, step: int, point: Iterate) -> Ending | None:
        if self.patience is None:
            return None
        certificate = self.objective.certificate
        worst = max(certificate.violation(point).max(), certificate.residual(point))
        if worst < _PROGRESS * self._best:
            self._best, self._best_step = worst, step
        return Ending(point, step, "stalled") if step - self._best_step > self.patience else None
