"""Separate queries and keys, as in a real head."""

from typing import Any

import numpy as np

from hdattention.support.arrays import Array
from hdattention.training.students.factored import Factored


class Untied(Factored):
    """S = U Vᵀ/√(pd), with penalty λ(‖U‖² + ‖V‖²)/2. The optimisers' V stacks both factors.

    It is a tied student of twice the size, whose data loss sees only the off-diagonal block.
    B = [[𝟙, M], [Mᵀ, 𝟙]] with M = G/(d λ̃), so B ⪰ 0 says that ‖M‖_op ≤ 1, the condition for a
    nuclear norm, and the residual vanishes only if the two factors balance.
    """

    names = ("U", "V")
    unknowns = 1.0

    def matrix(self, V: Any) -> Any:
        return V[:, : self.d] @ V[:, self.d :].mT

    def gradient(self, V: Array, G: Array) -> Array:
        return np.hstack([G @ V[:, self.d :], G.mT @ V[:, : self.d]]) + self.strength * V

    def slack(self, G: Array) -> Array:
        M, one = G / self.strength, np.broadcast_to(np.eye(self.d), G.shape)
        return np.block([[one, M], [M.mT, one]])

    def violation(self, G: Array) -> Array:
        largest = np.sqrt(np.linalg.eigvalsh(G.mT @ G)[:, -1])
        return np.maximum(largest / self.strength - 1, 0.0)

    def factorize(self, S: Array) -> Array:
        left, singular, right = np.linalg.svd(S)
        return self._padded(np.hstack([left, right.mT]) * np.sqrt(singular)[:, None])

    def spectrum(self, S: Array) -> tuple[Array, Array]:
        """The singular values, and the left singular vectors."""
        vectors, values, _ = np.linalg.svd(S)
        return values, vectors
