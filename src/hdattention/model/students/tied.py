"""The paper's student."""

import numpy as np

from hdattention.model.students.factored import FactoredStudent
from hdattention.model.tensors import ArrayOrTensor
from hdattention.support.arrays import Array


class TiedStudent(FactoredStudent):
    """S = W Wᵀ/√(pd) = V Vᵀ, with penalty λ‖W‖² = d λ̃ Tr S."""

    closed_form = "threshold"

    def matrix(self, V: ArrayOrTensor) -> ArrayOrTensor:
        return V @ V.mT

    def joined(self, queries: Array, keys: Array) -> Array:
        return queries + keys

    def pullback(self, V: Array, G: Array) -> Array:
        return (G + G.mT) @ V

    def factorize(self, S: Array) -> Array:
        values, vectors = self.spectrum(S)
        return self._padded(vectors * np.sqrt(values)[:, None])

    def spectrum(self, S: Array) -> tuple[Array, Array]:
        values, vectors = super().spectrum(S)
        return np.maximum(values, 0), vectors
