"""The paper's student."""

from functools import cached_property
from typing import Any

import numpy as np

from hdattention.support.arrays import Array
from hdattention.training.students.factored import Factored


class Tied(Factored):
    """S = W Wᵀ/√(pd) = V Vᵀ, with penalty λ‖W‖² = d λ̃ Tr S. Its slack is B = G/(d λ̃) + 𝟙."""

    def matrix(self, V: Any) -> Any:
        return V @ V.mT

    def gradient(self, V: Array, G: Array) -> Array:
        return (G + G.mT + self._pull) @ V

    def slack(self, G: Array) -> Array:
        return (G + G.mT + self._pull) / (2 * self.strength)

    def factorize(self, S: Array) -> Array:
        values, vectors = self.spectrum(S)
        return self._padded(vectors * np.sqrt(values)[:, None])

    def spectrum(self, S: Array) -> tuple[Array, Array]:
        values, vectors = super().spectrum(S)
        return np.maximum(values, 0), vectors

    @cached_property
    def _pull(self) -> Array:
        return 2 * self.strength * np.eye(self.d)
