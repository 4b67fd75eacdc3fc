"""How far some weights are from a minimum, judged from the gradient there.

With weight decay alone, a factored student's objective is a function of V Vᵀ, and its gradient in
V Vᵀ is proportional to a matrix B, the *slack*. At a minimum B V = 0, so that no column gains by
moving. That holds at saddles too, such as V = 0. B ⪰ 0 says that no new column would gain either.
The *residual* measures the first, and the *violation* the second.

Any other student, or a point that comes without G, is judged by its gradient alone.
λ̃ uses the width p/d that rounding leaves.
"""

import numpy as np

from hdattention.model.students import Student
from hdattention.model.students.direct import DirectStudent
from hdattention.model.students.tied import TiedStudent
from hdattention.model.students.untied import UntiedStudent
from hdattention.optimise.iterate import Iterate, norm
from hdattention.support.arrays import Array

# Training shrinks an unused direction but never removes it. With no slack to tell them apart, one
# below this share of the largest singular value counts as unused.
_UNUSED = 1e-3


class Certificate:
    """What the gradient alone says, for any student."""

    def __init__(self, student: Student) -> None:
        self.student = student

    def slack(self, point: Iterate) -> Array | None:
        """B, (heads, rows, rows), if there is one."""
        return None

    def residual(self, point: Iterate) -> float:
        """‖∇objective‖_F over the larger of the two gradients that should cancel in it."""
        pull = self.student.penalty_slope(point.V)[1]
        size = max(norm(pull), norm(point.gradient - pull))
        return norm(point.gradient) / size if size else 0.0

    def violation(self, point: Iterate) -> Array:
        """max(0, −λ_min(B)) for each head: how much a direction that S lacks would gain."""
        B = self.slack(point)
        if B is None:
            return np.zeros(len(point.V))
        return np.maximum(-np.linalg.eigvalsh(B)[:, 0], 0.0)

    def is_full(self, point: Iterate, tol: float) -> Array:
        """For each head, whether every column is at rest and in use, so that none is free."""
        narrow = self.student.p < self.student.d
        B = self.slack(point) if narrow else None
        if B is None:
            return np.zeros(len(point.V), bool)
        pushed = B @ np.linalg.qr(point.V).Q
        return np.linalg.eigvalsh(pushed.mT @ pushed)[:, -1] <= tol**2

    def rank(self, point: Iterate) -> Array:
        """For each head, how many directions S uses.

        At a stationary point each direction has S = 0 or B = 0. Training only shrinks the unused
        ones towards zero, and comparing the two, each on its own scale, tells them apart.
        """
        V, B, d = point.V, self.slack(point), self.student.d
        if B is None:
            return np.linalg.matrix_rank(self.student.matrix(V), rtol=_UNUSED)
        axes = np.linalg.eigh(V.mT @ V).eigenvectors
        modes = V @ axes[..., -d:]  # however wide V is, S has only d modes
        sizes = np.sum(modes**2, axis=1)
        pushes = np.abs(np.sum(modes * (B @ modes), axis=1))  # each mode's size times its slack
        # At full rank all of B is round-off, and its scale is that of the penalty's part, 𝟙.
        scale = max(norm(B), 0.5 * np.sqrt(len(B) * d))
        return np.count_nonzero(sizes**2 * scale > pushes * norm(sizes), axis=1)


class DirectCertificate(Certificate):
    """Nothing drives a direction of a direct student to zero, so only round-off is unused."""

    def rank(self, point: Iterate) -> Array:
        return np.linalg.matrix_rank(point.S, hermitian=True)


class FactoredCertificate(Certificate):
    """What students with queries and keys share."""

    def residual(self, point: Iterate) -> float:
        """‖B V Vᵀ‖_F/‖V Vᵀ‖_F, and 0 at V = 0. B V is the gradient over the weight decay's."""
        student, size = self.student, norm(point.V)
        if not size:
            return 0.0
        if student.head.regulariser:
            return super().residual(point)
        V = point.V * (1 / size)
        pull = 2 * student.strength / len(student.names)
        gram, gradient = V.mT @ V, point.gradient
        pushed = abs(np.vdot(gradient.mT @ gradient, gram)) ** 0.5  # ‖gradient Vᵀ‖, from p × p
        return float(pushed) / (pull * size * norm(gram))


class TiedCertificate(FactoredCertificate):
    """B = G/(d λ̃) + 𝟙."""

    def slack(self, point: Iterate) -> Array | None:
        student, G = self.student, point.G
        if G is None or not student.plain:
            return None
        return (G + G.mT) / (2 * student.strength) + np.eye(student.d)


class UntiedCertificate(FactoredCertificate):
    """That of a tied student of twice the size, whose data loss sees only the off-diagonal block.

    B = [[𝟙, M], [Mᵀ, 𝟙]] with M = G/(d λ̃), so B ⪰ 0 says that ‖M‖_op ≤ 1, the condition for a
    nuclear norm, and the residual vanishes only if the two factors balance.
    """

    def slack(self, point: Iterate) -> Array | None:
        student, G = self.student, point.G
        if G is None or not student.plain:
            return None
        M = G / student.strength
        one = np.broadcast_to(np.eye(student.d), G.shape)
        return np.block([[one, M], [M.mT, one]])

    def violation(self, point: Iterate) -> Array:
        """max(0, ‖M‖_op − 1): the same, from a matrix of half the side."""
        student, G = self.student, point.G
        if G is None or not student.plain:
            return super().violation(point)
        largest = np.sqrt(np.linalg.eigvalsh(G.mT @ G)[:, -1])
        return np.maximum(largest / student.strength - 1, 0.0)


_CERTIFICATES: dict[type[Student], type[Certificate]] = {
    TiedStudent: TiedCertificate,
    UntiedStudent: UntiedCertificate,
    DirectStudent: DirectCertificate,
}


def certificate_for(student: Student) -> Certificate:
    """A student of the reader's own is judged by its gradient."""
    return _CERTIFICATES.get(type(student), Certificate)(student)
