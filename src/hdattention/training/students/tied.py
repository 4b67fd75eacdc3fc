"""The paper's student."""

from typing import Any

import numpy as np

from hdattention.support.arrays import Array
from hdattention.support.compiled import compiled
from hdattention.training.students.factored import Factored


class Tied(Factored):
    """S = W Wᵀ/√(pd) = V Vᵀ, with penalty λ‖W‖² = d λ̃ Tr S. Its slack is B = G/(d λ̃) + 𝟙."""

    def matrix(self, V: Any) -> Any:
        return V @ V.mT

    def gradient(self, V: Array, G: Array) -> Array:
        return self._pull(G) @ V

    def slack(self, G: Array) -> Array:
        return self._pull(G) / (2 * self.strength)

    def factorize(self, S: Array) -> Array:
        values, vectors = self.spectrum(S)
        return self._padded(vectors * np.sqrt(values)[:, None])

    def spectrum(self, S: Array) -> tuple[Array, Array]:
        values, vectors = super().spectrum(S)
        return np.maximum(values, 0), vectors

    def _pull(self, G: Array) -> Array:
        """G + Gᵀ + 2 d λ̃ 𝟙."""
        pull = np.empty(G.shape)
        _symmetrise(G, 2 * self.strength, pull)
        return pull


@compiled
def _symmetrise(G: Array, diagonal: float, out: Array) -> None:
    heads, d, _ = G.shape
    for h in range(heads):
        for i in range(d):
            for j in range(d):
                out[h, i, j] = G[h, i, j] + G[h, j, i]
            out[h, i, i] += diagonal
