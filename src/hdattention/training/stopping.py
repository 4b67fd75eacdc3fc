"""When training is over."""

import math

import numpy as np

from hdattention.model.students import Student
from hdattention.support.lbfgs import Iterate
from hdattention.training.objective import Objective

AT_REST = ("converged", "narrow")
_NEARLY_ZERO = 1e-3


def verdict(student: Student, point: Iterate, tol: float) -> str | None:
    """One of `AT_REST` if the point is stationary to within `tol`, and otherwise None."""
    if not student.residual(point) <= tol:
        return None
    certified = student.violation(point) <= tol
    if certified.all():
        return "converged"
    return "narrow" if (certified | student.is_full(point, tol)).all() else None


class Stopper:
    """Stops a run that is at rest, or whose certificate falls by no tenth in `patience` steps."""

    def __init__(self, objective: Objective, tol: float, patience: float = math.inf) -> None:
        self.objective, self.tol, self.patience = objective, tol, patience
        self._origin: Iterate | None = None
        self._best, self._best_step = math.inf, 0

    def check(self, step: int, point: Iterate) -> tuple[Iterate, str] | None:
        """The final point and the status, or None to go on."""
        student = self.objective.student
        if status := verdict(student, point, self.tol):
            return point, status
        # In the zero phase S only shrinks, and ‖B S‖/‖S‖ does not; so try S = 0 itself.
        if self.objective.problem.beta * np.abs(point.S).max() < _NEARLY_ZERO:
            self._origin = self._origin or self.objective(np.zeros(student.shape))
            if self._origin.value <= point.value and verdict(student, self._origin, self.tol):
                return self._origin, "converged"
        if self.patience < math.inf:
            certificate = max(student.violation(point).max(), student.residual(point))
            if certificate < 0.9 * self._best:
                self._best, self._best_step = certificate, step
            if step - self._best_step > self.patience:
                return point, "stalled"
        return None
