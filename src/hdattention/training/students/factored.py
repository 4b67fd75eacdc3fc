"""What students with a factorised S and weight decay on the factors share.

The objective is a function of V Vᵀ, and its gradient in V Vᵀ is proportional to the slack B. At a
minimum B ⪰ 0 and B V = 0. λ̃ uses the width p/d that rounding leaves.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from hdattention.model.problem import Problem
from hdattention.support.arrays import Array
from hdattention.training.students.base import Iterate, Student, norm

_DAMPING, _LEAST_DAMPING = 0.3, 0.05  # as shares of the mean eigenvalue
_SLACK_WEIGHT = 0.3


class Factored(Student):
    """V = W/(pd)^¼, with the penalty λ‖W‖² averaged over the factors."""

    def __init__(self, problem: Problem, d: int) -> None:
        super().__init__(problem, d)
        self.p = round(problem.width * d)
        self.unit = float((max(self.p, 1) * d) ** -0.25)
        self.strength = problem.weight_decay / self.unit**2
        self.decay = problem.penalty / problem.beta

    def slack(self, G: Array) -> Array:
        """B, (heads, rows, rows)."""
        raise NotImplementedError

    def penalty(self, V: Any) -> Any:
        flat = V.reshape(-1)
        return (self.strength / len(self.names)) * flat.dot(flat)

    def factors(self, V: Array) -> tuple[Array, ...]:
        return tuple(np.split(V / self.unit, len(self.names), axis=1))

    def start_scale(self, cooling: float, random: bool) -> float:
        return 0.5 * cooling**0.5

    def preconditioner(self, point: Iterate, before: Iterate | None) -> Callable[[Array], Array]:
        """Multiplication by (VᵀV + damping)⁻¹, which evens out strong and weak modes.

        The Hessian takes a step δ to about c δ VᵀV + d λ̃ B δ, with c the data loss's curvature in
        S. So the damping is of the size of d λ̃ B/c, and the last step measures c.
        """
        V, law = point.V, self.problem.token_law
        C = None if law.covariance is None else np.kron(np.eye(len(self.names)), law.covariance)
        gram = V.mT @ V if C is None else V.mT @ C @ V
        mean = gram.trace(0, 1, 2).mean() / self.d + np.finfo(float).tiny
        damping = _DAMPING
        if before is not None and (bend := np.vdot(point.S - before.S, point.G - before.G)) > 0:
            curvature = bend / norm(law.whitened(point.S - before.S)) ** 2
            if C is not None:
                curvature *= np.trace(C) / len(C)
            slack = self.strength * norm(self.slack(point.G)) / np.sqrt(V[..., 0].size)
            damping = _LEAST_DAMPING + min(_SLACK_WEIGHT * slack / curvature, 1e3 * mean) / mean
        right = _damped_inverse(gram / mean, damping)
        if C is None:
            return lambda direction: direction @ right
        # The data see C^½ V, so loud and quiet directions of the tokens are evened out as well.
        left = _damped_inverse(C * (len(C) / np.trace(C)), damping)
        return lambda direction: left @ direction @ right

    def residual(self, point: Iterate) -> float:
        """‖B V Vᵀ‖_F/‖V Vᵀ‖_F, and 0 at V = 0."""
        size = norm(point.V)
        if not size:
            return 0.0
        V = point.V * (1 / size)
        pull = 2 * self.strength / len(self.names)  # the gradient is this times B V
        return norm(point.gradient @ V.mT) / (pull * size * norm(V.mT @ V))

    def violation(self, G: Array) -> Array:
        """max(0, −λ_min(B))."""
        return np.maximum(-np.linalg.eigvalsh(self.slack(G))[:, 0], 0.0)

    def is_full(self, point: Iterate, tol: float) -> Array:
        if self.p >= self.d:
            return super().is_full(point, tol)
        pushed = self.slack(point.G) @ np.linalg.qr(point.V)[0]
        return np.linalg.eigvalsh(pushed.mT @ pushed)[:, -1] <= tol**2

    def rank(self, point: Iterate) -> Array:
        """The directions in which S outweighs B.

        At a stationary point each direction has S = 0 or B = 0. Training only shrinks the unused
        ones towards zero, and comparing the two, each on its own scale, tells them apart.
        """
        V, B = point.V, self.slack(point.G)
        sizes, basis = np.linalg.eigh(V @ V.mT)
        most = min(self.p, self.d)
        sizes, basis = sizes[:, -most:], basis[..., -most:]
        push = np.abs(np.einsum("hij,hij->hj", basis, B @ basis))
        # At full rank all of B is round-off, and its scale is that of the penalty's part, 𝟙.
        scale = max(norm(B), 0.5 * np.sqrt(len(B) * self.d))
        return np.count_nonzero(sizes * scale > push * norm(sizes), axis=1)

    def _padded(self, columns: Array) -> Array:
        """The first p of `columns`, with zeros if there are fewer."""
        return np.pad(columns[..., : self.p], ((0, 0), (0, 0), (0, max(self.p - self.d, 0))))


def _damped_inverse(matrix: Array, damping: float) -> Array:
    return np.linalg.inv(matrix + damping * np.eye(matrix.shape[-1])).astype(np.float32)
