"""What students with queries and keys share.

If the student is `plain`, the objective is a function of V Vᵀ, and its gradient in V Vᵀ is
proportional to the slack B. At a minimum B ⪰ 0 and B V = 0. Any other student, or a point that
comes without G, is judged by its gradient alone. λ̃ uses the width p/d that rounding leaves.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from hdattention.model.students.base import Student
from hdattention.optimise.lbfgs import Iterate, norm
from hdattention.support.arrays import Array

_DAMPING, _LEAST_DAMPING = 0.3, 0.05  # as shares of the mean eigenvalue
_SLACK_WEIGHT = 0.3


class Factored(Student):
    """V = W/(pd)^¼, with the penalty λ‖W‖² averaged over the factors."""

    factored = True

    def __init__(self, problem: Any, d: int) -> None:
        super().__init__(problem, d)
        self.p = round(problem.width * d)
        self.unit = float((max(self.p, 1) * d) ** -0.25)

    def sides(self, V: Any) -> tuple[Any, Any]:
        """The weights of the queries and of the keys, (heads, d, p) each."""
        return V[:, : self.d], V[:, -self.d :]

    def joined(self, queries: Array, keys: Array) -> Array:
        """The gradient in V, from those in its two `sides`."""
        raise NotImplementedError

    def slack(self, G: Array) -> Array:
        """B, (heads, rows, rows)."""
        raise NotImplementedError

    def least_slack(self, G: Array) -> Array:
        return np.linalg.eigvalsh(self.slack(G))[:, 0]

    def matrix(self, V: Any) -> Any:
        queries, keys = self.sides(V)
        return queries @ keys.mT

    def pullback(self, V: Array, G: Array) -> Array:
        queries, keys = self.sides(V)
        return self.joined(G @ keys, G.mT @ queries)

    def matrices(self, V: Array, distances: Array) -> Array:
        if (rotary := self.problem.rotary) is None:
            return super().matrices(V, distances)
        return rotary.matrices(*self.sides(V), distances)

    def pullbacks(self, V: Array, distances: Array, G: Array) -> Array:
        if (rotary := self.problem.rotary) is None:
            return super().pullbacks(V, distances, G)
        return self.joined(*rotary.pullbacks(*self.sides(V), distances, G))

    def preconditioner(self, point: Iterate, before: Iterate | None) -> Callable[[Array], Array]:
        """Multiplication by (VᵀV + damping)⁻¹, which evens out strong and weak modes.

        The Hessian takes a step δ to about c δ VᵀV + d λ̃ B δ, with c the data loss's curvature in
        S. So the damping is of the size of d λ̃ B/c, and the last step measures c.
        """
        V, C = point.V, self.covariance
        gram = V.mT @ (V if C is None else self._on_each_factor(C, V))
        mean = gram.trace(0, 1, 2).mean() / self.d + np.finfo(float).tiny
        damping = _DAMPING
        if before is not None and self._has_slack(point):
            step = point.S - before.S
            if (bend := np.vdot(step, point.G - before.G)) > 0:
                seen = step if C is None else C @ step @ C * (self.d / np.trace(C))
                slack = self.strength * norm(self.slack(point.G)) / np.sqrt(V[..., 0].size)
                slack *= _SLACK_WEIGHT * np.vdot(step, seen) / bend
                damping = _LEAST_DAMPING + min(slack / mean, 1e3)
        right = np.linalg.inv(gram / mean + damping * np.eye(V.shape[2])).astype(np.float32)
        if C is None:
            return lambda direction: direction @ right
        # The data see C^½ V, so loud and quiet directions of the tokens are evened out as well.
        variances, axes = self._axes
        left = ((axes / (variances / variances.mean() + damping)) @ axes.T).astype(np.float32)
        return lambda direction: self._on_each_factor(left, direction) @ right

    def residual(self, point: Iterate) -> float:
        """‖B V Vᵀ‖_F/‖V Vᵀ‖_F, and 0 at V = 0. B V is the gradient over the weight decay's."""
        size = norm(point.V)
        if not size:
            return 0.0
        if self.problem.regulariser:
            return super().residual(point)
        V = point.V * (1 / size)
        pull = 2 * self.strength / len(self.names)
        return norm(point.gradient @ V.mT) / (pull * size * norm(V.mT @ V))

    def violation(self, point: Iterate) -> Array:
        """max(0, −λ_min(B))."""
        if not self._has_slack(point):
            return super().violation(point)
        return np.maximum(-self.least_slack(point.G), 0.0)

    def is_full(self, point: Iterate, tol: float) -> Array:
        if self.p >= self.d or not self._has_slack(point):
            return super().is_full(point, tol)
        pushed = self.slack(point.G) @ np.linalg.qr(point.V)[0]
        return np.linalg.eigvalsh(pushed.mT @ pushed)[:, -1] <= tol**2

    def rank(self, point: Iterate) -> Array:
        """The directions in which S outweighs B.

        At a stationary point each direction has S = 0 or B = 0. Training only shrinks the unused
        ones towards zero, and comparing the two, each on its own scale, tells them apart.
        """
        if not self._has_slack(point):
            return super().rank(point)
        V, B = point.V, self.slack(point.G)
        modes = V @ np.linalg.eigh(V.mT @ V)[1][..., -self.d :]
        sizes, push = (np.abs(np.sum(modes * M, axis=1)) for M in (modes, B @ modes))
        # At full rank all of B is round-off, and its scale is that of the penalty's part, 𝟙.
        scale = max(norm(B), 0.5 * np.sqrt(len(B) * self.d))
        return np.count_nonzero(sizes**2 * scale > push * norm(sizes), axis=1)

    def _has_slack(self, point: Iterate) -> bool:
        return self.plain and point.G is not None

    @cached_property
    def _axes(self) -> Any:
        return np.linalg.eigh(np.asarray(self.covariance))

    def _on_each_factor(self, M: Array, V: Array) -> Array:
        return (M @ V.reshape(-1, self.d, V.shape[-1])).reshape(V.shape)

    def _padded(self, columns: Array) -> Array:
        """The first p of `columns`, with zeros if there are fewer."""
        return np.pad(columns[..., : self.p], ((0, 0), (0, 0), (0, max(self.p - self.d, 0))))
