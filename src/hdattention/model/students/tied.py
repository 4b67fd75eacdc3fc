"""The paper's student."""

from typing import Any

import numpy as np

from hdattention.model.students.factored import Factored
from hdattention.support.arrays import Array


class Tied(Factored):
    """S = W Wᵀ/√(pd) = V Vᵀ, with penalty λ‖W‖² = d λ̃ Tr S. Its slack is B = G/(d λ̃) + 𝟙."""

    closed_form = "threshold"

    def matrix(self, V: Any) -> Any:
        return V @ V.mT

    def joined(self, queries: Array, keys: Array) -> Array:
        return queries + keys

    def pullback(self, V: Array, G: Array) -> Array:
        return (G + G.mT) @ V

    def slack(self, G: Array) -> Array:
        return (G + G.mT) / (2 * self.strength) + np.eye(self.d)

    def factorize(self, S: Array) -> Array:
        values, vectors = self.spectrum(S)
        return self._padded(vectors * np.sqrt(values)[:, None])

    def spectrum(self, S: Array) -> tuple[Array, Array]:
        values, vectors = super().spectrum(S)
        return np.maximum(values, 0), vectors
