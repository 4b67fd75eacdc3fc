"""Guesses at the inverse Hessian, from which L-BFGS starts."""

from collections.abc import Callable

import numpy as np

from hdattention.model.students import Student
from hdattention.optimise.certificates import certificate_for
from hdattention.optimise.iterate import Iterate, norm
from hdattention.optimise.moments import KNOWN_STUDENTS, MomentPreconditioner, Moments
from hdattention.support.arrays import Array

# It takes float32 directions of V's shape, or stacks of them.
InverseHessian = Callable[[Array], Array]
# It makes its guess from a point, and from the one before it if there is one.
Preconditioner = Callable[[Iterate, Iterate | None], InverseHessian]

# Dampings are shares of the mean eigenvalue of VᵀV. Less damping speeds up the weak modes that are
# in use, but overshoots in the unused ones, whose curvature is the slack's.
_UNMEASURED_DAMPING = 0.3
_LEAST_DAMPING = 0.05
_MOST_DAMPING = 1e3  # from here on the guess is a multiple of 𝟙
_SLACK_WEIGHT = 0.3  # the share of the slack's typical curvature that is added as damping
_TINY = np.finfo(float).tiny


def preconditioner_for(
    student: Student, covariance: Array | None, keys: Array | None = None
) -> Preconditioner:
    """For a student whose queries have this second moment, which is None if they are white.

    `keys` is the second moment of the keys as the loss sees them, if that is another: a softmax
    sees only their differences, which have no mean.
    """
    if covariance is not None and isinstance(student, KNOWN_STUDENTS):
        return MomentPreconditioner(student, Moments(covariance, keys))
    return WhitePreconditioner(student) if student.factored else _identity


def _identity(point: Iterate, before: Iterate | None) -> InverseHessian:
    return lambda direction: direction


class WhitePreconditioner:
    """Multiplication by (VᵀV + damping)⁻¹, which evens out strong and weak modes.

    The Hessian takes a step δ to about c δ VᵀV + d λ̃ B δ, with c the data loss's curvature in S
    and B the slack. So the damping is of the size of d λ̃ B/c, and the last step measures c.
    """

    def __init__(self, student: Student) -> None:
        self.student = student
        self._certificate = certificate_for(student)

    def __call__(self, point: Iterate, before: Iterate | None) -> InverseHessian:
        V = point.V
        gram = V.mT @ V
        mean = np.vdot(V, V) / (len(V) * self.student.d) + _TINY
        damping = self._damping(point, before, mean)
        right = np.linalg.inv(gram / mean + damping * np.eye(V.shape[2])).astype(np.float32)
        return lambda direction: direction @ right

    def _damping(self, point: Iterate, before: Iterate | None, mean: float) -> float:
        """As a share of `mean`, the mean eigenvalue of VᵀV."""
        if before is None or before.G is None or point.G is None:
            return _UNMEASURED_DAMPING
        B, step = self._certificate.slack(point), point.S - before.S
        bend = np.vdot(step, point.G - before.G)
        if B is None or not bend > 0:
            return _UNMEASURED_DAMPING
        curvature = bend / np.vdot(step, step)
        heads, rows, _ = B.shape
        typical_slack = self.student.strength * norm(B) / np.sqrt(heads * rows)
        damping = _SLACK_WEIGHT * typical_slack / (curvature * mean)
        return _LEAST_DAMPING + min(damping, _MOST_DAMPING)
