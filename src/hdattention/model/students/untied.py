"""Separate queries and keys, as in a real head."""

import numpy as np

from hdattention.model.students.factored import FactoredStudent
from hdattention.support.arrays import Array


class UntiedStudent(FactoredStudent):
    """S = U Vᵀ/√(pd), with penalty λ(‖U‖² + ‖V‖²)/2. The optimisers' V stacks both factors.

    Once the two factors balance, that penalty is d λ̃ times the nuclear norm of S.
    """

    names = ("U", "V")
    symmetric = False

    def joined(self, queries: Array, keys: Array) -> Array:
        return np.hstack([queries, keys])

    def factorize(self, S: Array) -> Array:
        left, singular, right = np.linalg.svd(S)
        return self._padded(np.hstack([left, right.mT]) * np.sqrt(singular)[:, None])
