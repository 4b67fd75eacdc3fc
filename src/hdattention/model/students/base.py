"""What a student provides. Theory and training both work from this one description.

Optimisers see one array V, (heads, rows, p): the weights W times `unit`, so that S is of order 1.
S, and the gradient G of the data loss in S, are (heads, d, d).
"""

from typing import ClassVar

import numpy as np

from hdattention.model.head import Head
from hdattention.model.tensors import ArrayOrTensor
from hdattention.support.arrays import Array

# The standard deviation of W at the start. A factored S is then a quarter the size of a target.
START_SCALE = 0.5


class Student:
    """One way to make S from weights, with its penalty.

    A new one needs `p`, `unit`, `matrix`, `pullback` and `factorize`. The rest has defaults.

    Attributes:
        p: the columns of a weight matrix.
        unit: V/W.
    """

    names: ClassVar[tuple[str, ...]] = ("W",)  # the d × p weights, which V stacks
    symmetric: ClassVar[bool] = True  # whether S is
    factored: ClassVar[bool] = False  # whether it has queries and keys, and so a width
    closed_form: ClassVar[str | None] = None  # what it does to eigenvalues, if that is all it does

    p: int
    unit: float

    def __init__(self, head: Head, d: int) -> None:
        self.head = head
        self.d = d

    @property
    def plain(self) -> bool:
        """As for the head."""
        return self.head.plain

    @property
    def shape(self) -> tuple[int, int, int]:
        """That of V."""
        return self.head.heads, len(self.names) * self.d, self.p

    @property
    def unknowns(self) -> float:
        """The free entries of S, over d²."""
        return 0.5 if self.symmetric else 1.0

    @property
    def strength(self) -> float:
        """Weight decay is this times ‖V‖², averaged over the factors."""
        return self.head.weight_decay / self.unit**2

    @property
    def decay(self) -> float:
        """λ̃ in the equivalent problem with β = 1."""
        return self.head.weight_decay / self.head.beta

    def matrix(self, V: ArrayOrTensor) -> ArrayOrTensor:
        """S. Under rotary positions it is S_0."""
        raise NotImplementedError

    def pullback(self, V: Array, G: Array) -> Array:
        """The gradient of ⟨G, matrix(V)⟩ in V."""
        raise NotImplementedError

    def factorize(self, S: Array) -> Array:
        """A V that gives S, or as much of it as this student can form."""
        raise NotImplementedError

    def matrices(self, V: Array, distances: Array) -> Array:
        """S_k for keys that are k places before their query: (heads, distances, d, d)."""
        return self.matrix(V)[:, None]

    def pullbacks(self, V: Array, distances: Array, G: Array) -> Array:
        """The gradient of ⟨G, matrices(V, distances)⟩ in V."""
        return self.pullback(V, G[:, 0])

    def parts(self, V: ArrayOrTensor) -> list[ArrayOrTensor]:
        """The weights in their own units, (heads, d, p) each: what a `Penalty` takes."""
        return [V[:, row : row + self.d] / self.unit for row in range(0, V.shape[1], self.d)]

    def from_parts(self, gradients: list[Array]) -> Array:
        """The gradient in V, from those in `parts`."""
        return np.hstack(gradients) / self.unit

    def penalty(self, V: ArrayOrTensor) -> ArrayOrTensor:
        """The objective's penalty."""
        regulariser = self.head.regulariser
        if regulariser is None:
            flat = V.reshape(-1)
            return self.strength / len(self.names) * flat.dot(flat)
        if isinstance(V, np.ndarray):
            return self.penalty_slope(V)[0]
        return self.head.weight_decay * regulariser.tensor_value(self.parts(V))

    def penalty_slope(self, V: Array) -> tuple[float, Array]:
        """The penalty, and its gradient in V."""
        regulariser, weight_decay = self.head.regulariser, self.head.weight_decay
        if regulariser is None:
            return float(self.penalty(V)), 2 * self.strength / len(self.names) * V
        value, gradients = regulariser.slope(self.parts(V))
        return weight_decay * value, weight_decay * self.from_parts(gradients)

    def factors(self, V: Array) -> tuple[Array, ...]:
        """The factors of S that a run reports, in the units of W."""
        return tuple(self.parts(V)) if self.factored else ()

    def start_scale(self, cooling: float, random: bool) -> float:
        """The default size of W at the start, for an S that should shrink by `cooling`.

        Unless the start must be `random`, a student that can leave W = 0 may start there.
        """
        return START_SCALE * cooling**0.5

    def spectrum(self, S: Array) -> tuple[Array, Array]:
        """The eigenvalues of each S, largest first, and its eigenvectors in columns.

        If S is not symmetric they are its singular values and its left singular vectors.
        """
        if not self.symmetric:
            vectors, values, _ = np.linalg.svd(S)
            return values, vectors
        values, vectors = np.linalg.eigh(S)
        return values[..., ::-1].copy(), vectors[..., ::-1]
