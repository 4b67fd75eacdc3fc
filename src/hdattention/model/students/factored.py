"""What students with queries and keys share."""

import numpy as np

from hdattention.model.head import Head
from hdattention.model.students.base import Student
from hdattention.model.tensors import ArrayOrTensor
from hdattention.support.arrays import Array


class FactoredStudent(Student):
    """V = W/(pd)^¼, with the penalty λ‖W‖² averaged over the factors."""

    factored = True

    def __init__(self, head: Head, d: int) -> None:
        super().__init__(head, d)
        self.p = round(head.width * d)
        self.unit = float((max(self.p, 1) * d) ** -0.25)

    @property
    def decay(self) -> float:
        return self.head.weight_decay * self.head.width**0.5 / self.head.beta

    def sides(self, V: ArrayOrTensor) -> tuple[ArrayOrTensor, ArrayOrTensor]:
        """The weights of the queries and of the keys, (heads, d, p) each. Tied ones are equal."""
        return V[:, : self.d], V[:, -self.d :]

    def joined(self, queries: Array, keys: Array) -> Array:
        """The gradient in V, from those in its two `sides`."""
        raise NotImplementedError

    def matrix(self, V: ArrayOrTensor) -> ArrayOrTensor:
        queries, keys = self.sides(V)
        return queries @ keys.mT

    def pullback(self, V: Array, G: Array) -> Array:
        queries, keys = self.sides(V)
        return self.joined(G @ keys, G.mT @ queries)

    def matrices(self, V: Array, distances: Array) -> Array:
        if self.head.rotary is None:
            return super().matrices(V, distances)
        return self.head.rotary.matrices(*self.sides(V), distances)

    def pullbacks(self, V: Array, distances: Array, G: Array) -> Array:
        if self.head.rotary is None:
            return super().pullbacks(V, distances, G)
        return self.joined(*self.head.rotary.pullbacks(*self.sides(V), distances, G))

    def _padded(self, columns: Array) -> Array:
        """The first p of d `columns`, with zeros after them if p is larger."""
        missing = max(self.p - self.d, 0)
        return np.pad(columns[..., : self.p], ((0, 0), (0, 0), (0, missing)))
