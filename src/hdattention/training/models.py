"""How each model makes S from its weights, and what stationarity means for it.

Optimisers see one array V, the weights in units where S is of order 1:

    tied     V = W/(pd)^¼, d × p            S = V Vᵀ
    untied   V = [U; V]/(pd)^¼, 2d × p      S = V[:d] V[d:]ᵀ
    direct   V = W √(2/d), d × d            S = (V + Vᵀ)/2

G is the gradient of the data loss in S. λ̃ uses the width p/d that rounding leaves.
"""

from collections.abc import Callable

import numpy as np

from hdattention.model.problem import Problem
from hdattention.support.arrays import Array

_DAMPING = 0.3


def columns(problem: Problem, d: int) -> int:
    """p = κ d, rounded."""
    return d if problem.model == "direct" else round(problem.width * d)


class Tied:
    """S = V Vᵀ with penalty d λ̃ ‖V‖²."""

    copies = 1

    def __init__(self, problem: Problem, d: int) -> None:
        self.d, self.p = d, columns(problem, d)
        self.shape = (self.copies * d, self.p)
        self.unit = float((self.p * d) ** -0.25)
        self.strength = problem.weight_decay / self.unit**2

    def matrix(self, V: Array) -> Array:
        return V @ V.T

    def penalty(self, V: Array) -> float:
        return self.strength * float(np.vdot(V, V)) / self.copies

    def slack(self, G: Array) -> Array:
        """B, such that the objective's gradient in V Vᵀ is proportional to it."""
        B = (G + G.T) / (2 * self.strength)
        B.flat[:: self.d + 1] += 1
        return B

    def gradient(self, V: Array, G: Array) -> Array:
        return (2 * self.strength / self.copies) * (self.slack(G) @ V)

    def preconditioner(self, V: Array) -> Callable[[Array], Array]:
        """Multiplication by (VᵀV + damping)⁻¹, which evens out strong and weak modes."""
        gram = V.T @ V
        gram /= np.trace(gram) / self.d + np.finfo(float).tiny
        gram.flat[:: self.p + 1] += _DAMPING
        inverse = np.linalg.inv(gram).astype(np.float32)
        return lambda direction: direction @ inverse

    def violation(self, G: Array) -> float:
        """max(0, −λ_min(B)): how strongly some direction that S lacks would lower the loss."""
        return max(0.0, -float(np.linalg.eigvalsh(self.slack(G))[0]))

    def residual(self, V: Array, G: Array) -> float:
        """‖B S‖_F/‖S‖_F, which is zero where the gradient in the weights is; 0 at S = 0."""
        if not V.any():
            return 0.0
        V = V / np.abs(V).max()
        S = V @ V.T
        return float(np.linalg.norm(self.slack(G) @ S) / np.linalg.norm(S))

    def is_full(self, V: Array, G: Array, tol: float) -> bool:
        """Whether every column is at rest and in use, so that none is free for a new direction."""
        if self.p >= self.d:
            return False
        return bool(np.linalg.norm(self.slack(G) @ np.linalg.qr(V)[0], 2) <= tol)

    def rank(self, V: Array, G: Array) -> int:
        """The directions in which S outweighs B.

        At a stationary point each direction has S = 0 or B = 0. Training only shrinks the unused
        ones towards zero, and comparing the two tells them apart with no threshold to choose.
        """
        basis, singular, _ = np.linalg.svd(V, full_matrices=False)
        B = self.slack(G)
        push = np.abs(np.einsum("ij,ij->j", basis, B @ basis))
        used = singular**2 * np.linalg.norm(B) > push * np.linalg.norm(singular**2)
        return min(int(np.count_nonzero(used)), self.d)

    def factors(self, V: Array) -> tuple[Array, ...]:
        return tuple(np.split(V / self.unit, self.copies))

    def weights(self, S: Array) -> Array:
        """A V that gives the positive semidefinite S, or its strongest p directions."""
        values, vectors = np.linalg.eigh(S)
        kept = (vectors * np.sqrt(np.maximum(values, 0)))[:, ::-1][:, : self.p]
        return np.pad(kept, ((0, 0), (0, self.p - kept.shape[1])))


class Untied(Tied):
    """A tied model of twice the size, whose data loss sees only the off-diagonal block.

    B = [[𝟙, M], [Mᵀ, 𝟙]] with M = G/(d λ̃), so B ⪰ 0 says that ‖M‖_op ≤ 1, the condition for a
    nuclear norm, and the residual vanishes only if the two factors balance.
    """

    copies = 2

    def matrix(self, V: Array) -> Array:
        return V[: self.d] @ V[self.d :].T

    def slack(self, G: Array) -> Array:
        M, one = G / self.strength, np.eye(self.d)
        return np.block([[one, M], [M.T, one]])

    def gradient(self, V: Array, G: Array) -> Array:
        return np.vstack([G @ V[self.d :], G.T @ V[: self.d]]) + self.strength * V

    def weights(self, S: Array) -> Array:
        left, singular, right = np.linalg.svd(S)
        kept = (np.vstack([left, right.T]) * np.sqrt(singular))[:, : self.p]
        return np.pad(kept, ((0, 0), (0, self.p - kept.shape[1])))


class Direct:
    """S itself, with penalty d λ ‖S‖². Nothing constrains it, so nothing can be violated."""

    def __init__(self, problem: Problem, d: int) -> None:
        self.d = d
        self.shape = (d, d)
        self.unit = float(np.sqrt(2 / d))
        self.strength = d * problem.weight_decay

    def matrix(self, V: Array) -> Array:
        return (V + V.T) / 2

    def penalty(self, V: Array) -> float:
        return self.strength * float(np.sum(self.matrix(V) ** 2))

    def gradient(self, V: Array, G: Array) -> Array:
        return self.matrix(G + 2 * self.strength * V)

    def preconditioner(self, V: Array) -> Callable[[Array], Array]:
        return lambda direction: direction

    def violation(self, G: Array) -> float:
        return 0.0

    def residual(self, V: Array, G: Array) -> float:
        """‖∇objective‖_F over the larger of the two gradients that should cancel in it."""
        decay = 2 * self.strength * float(np.linalg.norm(self.matrix(V)))
        size = max(decay, float(np.linalg.norm(self.matrix(G))))
        return float(np.linalg.norm(self.gradient(V, G)) / size) if size else 0.0

    def is_full(self, V: Array, G: Array, tol: float) -> bool:
        return False

    def rank(self, V: Array, G: Array) -> int:
        return int(np.linalg.matrix_rank(self.matrix(V), hermitian=True))

    def factors(self, V: Array) -> tuple[Array, ...]:
        return ()

    def weights(self, S: Array) -> Array:
        return S


Model = Tied | Direct


def make_model(problem: Problem, d: int) -> Model:
    if problem.model == "direct":
        return Direct(problem, d)
    return Tied(problem, d) if problem.model == "tied" else Untied(problem, d)
