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

_DAMPING = 0.3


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
        return (self.strength / len(self.names)) * (flat @ flat)

    def factors(self, V: Array) -> tuple[Array, ...]:
        return tuple(np.split(V / self.unit, len(self.names), axis=1))

    def start_scale(self, cooling: float, random: bool) -> float:
        return 0.5 * cooling**0.5

    def preconditioner(self, V: Array) -> Callable[[Array], Array]:
        """Multiplication by (VᵀV + damping)⁻¹, which evens out strong and weak modes."""
        C = self.problem.token_law.covariance
        if C is None:
            right = self._damped_inverse(V.mT @ V)
            return lambda direction: direction @ right
        # The data see C^½ V, so loud and quiet directions of the tokens are evened out as well.
        C = np.kron(np.eye(len(self.names)), C)
        left, right = self._damped_inverse(C / len(self.names)), self._damped_inverse(V.mT @ C @ V)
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

    def _damped_inverse(self, gram: Array) -> Array:
        mean = np.trace(gram, axis1=-2, axis2=-1).mean() / self.d + np.finfo(float).tiny
        return np.linalg.inv(gram / mean + _DAMPING * np.eye(gram.shape[-1])).astype(np.float32)
