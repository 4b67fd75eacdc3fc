"""Guesses at the inverse Hessian, from which L-BFGS starts."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from hdattention.model.students import Student
from hdattention.optimise.certificates import certificate_for
from hdattention.optimise.iterate import Iterate, norm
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


def preconditioner_for(student: Student, covariance: Array | None) -> Preconditioner:
    """For a student whose tokens have this covariance, which is None if they are white."""
    return FactorPreconditioner(student, covariance) if student.factored else _identity


def _identity(point: Iterate, before: Iterate | None) -> InverseHessian:
    return lambda direction: direction


class FactorPreconditioner:
    """Multiplication by (VᵀV + damping)⁻¹, which evens out strong and weak modes.

    The Hessian takes a step δ to about c δ VᵀV + d λ̃ B δ, with c the data loss's curvature in S
    and B the slack. So the damping is of the size of d λ̃ B/c, and the last step measures c.
    """

    def __init__(self, student: Student, covariance: Array | None) -> None:
        self.student = student
        self.C = covariance
        self._certificate = certificate_for(student)

    def __call__(self, point: Iterate, before: Iterate | None) -> InverseHessian:
        V, C = point.V, self.C
        gram = V.mT @ (V if C is None else self._on_each_factor(C, V))
        mean = gram.trace(axis1=1, axis2=2).mean() / self.student.d + np.finfo(float).tiny
        damping = self._damping(point, before, mean)
        right = np.linalg.inv(gram / mean + damping * np.eye(V.shape[2])).astype(np.float32)
        if C is None:
            return lambda direction: direction @ right
        # The data see C^½ V, so loud and quiet directions of the tokens are evened out as well.
        variances, axes = self._principal_axes
        left = ((axes / (variances / variances.mean() + damping)) @ axes.T).astype(np.float32)
        return lambda direction: self._on_each_factor(left, direction) @ right

    def _damping(self, point: Iterate, before: Iterate | None, mean: float) -> float:
        """As a share of `mean`, the mean eigenvalue of VᵀV."""
        if before is None or before.G is None or point.G is None:
            return _UNMEASURED_DAMPING
        B, step = self._certificate.slack(point), point.S - before.S
        bend = np.vdot(step, point.G - before.G)
        if B is None or not bend > 0:
            return _UNMEASURED_DAMPING
        student, C = self.student, self.C
        seen = step if C is None else C @ step @ C * (student.d / np.trace(C))
        curvature = bend / np.vdot(step, seen)
        heads, rows, _ = B.shape
        typical_slack = student.strength * norm(B) / np.sqrt(heads * rows)
        damping = _SLACK_WEIGHT * typical_slack / (curvature * mean)
        return _LEAST_DAMPING + min(damping, _MOST_DAMPING)

    @cached_property
    def _principal_axes(self) -> tuple[Array, Array]:
        return np.linalg.eigh(np.asarray(self.C))

    def _on_each_factor(self, M: Array, V: Array) -> Array:
        return (M @ V.reshape(-1, self.student.d, V.shape[-1])).reshape(V.shape)
