"""Separate queries and keys, as in a real head."""

import numpy as np

from hdattention.model.students.factored import Factored
from hdattention.support.arrays import Array


class Untied(Factored):
    """S = U Vᵀ/√(pd), with penalty λ(‖U‖² + ‖V‖²)/2. The optimisers' V stacks both factors.

    It is a tied student of twice the size, whose data loss sees only the off-diagonal block.
    B = [[𝟙, M], [Mᵀ, 𝟙]] with M = G/(d λ̃), so B ⪰ 0 says that ‖M‖_op ≤ 1, the condition for a
    nuclear norm, and the residual vanishes only if the two factors balance.
    """

    names = ("U", "V")
    symmetric = False

    def joined(self, queries: Array, keys: Array) -> Array:
        return np.hstack([queries, keys])

    def slack(self, G: Array) -> Array:
        M, one = G / self.strength, np.broadcast_to(np.eye(self.d), G.shape)
        return np.block([[one, M], [M.mT, one]])

    def least_slack(self, G: Array) -> Array:
        return 1 - np.sqrt(np.linalg.eigvalsh(G.mT @ G)[:, -1]) / self.strength

    def factorize(self, S: Array) -> Array:
        left, singular, right = np.linalg.svd(S)
        return self._padded(np.hstack([left, right.mT]) * np.sqrt(singular)[:, None])
