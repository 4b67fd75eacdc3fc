"""What a student provides. Theory and training both work from this one description.

Optimisers see one array V, (heads, rows, p): the weights W times `unit`, so that S is of order 1.
S, and the gradient G of the data loss in S, are (heads, d, d).
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from hdattention.optimise.lbfgs import Iterate, norm
from hdattention.support.arrays import Array

if TYPE_CHECKING:
    from hdattention.model.problem import Problem

_UNUSED = 1e-3  # of the largest singular value


class Student:
    """One way to make S from weights, with its penalty.

    A new one needs `p`, `unit`, `matrix`, `pullback` and `factorize`. The rest has defaults.

    Attributes:
        p: the columns of a weight matrix.
        unit: V/W.
        strength: weight decay is this times ‖V‖², averaged over the factors.
        covariance: that of the tokens, or None.
        plain: as for the problem.
    """

    names: ClassVar[tuple[str, ...]] = ("W",)  # the d × p weights, which V stacks
    symmetric: ClassVar[bool] = True  # whether S is
    factored: ClassVar[bool] = False  # whether it has queries and keys, and so a width
    closed_form: ClassVar[str | None] = None  # what it does to eigenvalues, if that is all it does

    p: int
    unit: float

    def __init__(self, problem: Problem, d: int) -> None:
        self.problem, self.d, self.covariance = problem, d, problem.token_law.covariance
        self.plain = problem.plain

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.problem.heads, len(self.names) * self.d, self.p

    @property
    def unknowns(self) -> float:
        """The free entries of S, over d²."""
        return 0.5 if self.symmetric else 1.0

    @property
    def strength(self) -> float:
        return self.problem.weight_decay / self.unit**2

    @property
    def decay(self) -> float:
        """λ̃ in the equivalent problem with β = 1."""
        return self.problem.penalty / self.problem.beta

    def matrix(self, V: Any) -> Any:
        """S, from an array or a torch tensor. Under rotary positions it is S_0."""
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

    def parts(self, V: Any) -> list[Any]:
        """The weights in their own units, (heads, d, p) each: what a `Penalty` takes."""
        return [V[:, row : row + self.d] / self.unit for row in range(0, V.shape[1], self.d)]

    def from_parts(self, gradients: list[Array]) -> Array:
        """The gradient in V, from those in `parts`."""
        return np.hstack(gradients) / self.unit

    def penalty(self, V: Any) -> Any:
        """The objective's penalty, from a torch tensor or an array."""
        own, flat = self.problem.regulariser, V.reshape(-1)
        if own is None:
            return self.strength / len(self.names) * flat.dot(flat)
        if isinstance(V, np.ndarray):
            return self.penalty_slope(V)[0]
        return self.problem.weight_decay * own.tensor_value(self.parts(V))

    def penalty_slope(self, V: Array) -> tuple[float, Array]:
        """The penalty, and its gradient in V."""
        own, decay = self.problem.regulariser, self.problem.weight_decay
        if own is None:
            return float(self.penalty(V)), 2 * self.strength / len(self.names) * V
        value, gradients = own.slope(self.parts(V))
        return decay * value, decay * self.from_parts(gradients)

    def iterate(self, V: Array, value: float, gradient: Array, S: Any, G: Any = None) -> Iterate:
        """The objective at V, from the data loss and its `gradient` in V."""
        penalty, pull = self.penalty_slope(V)
        return Iterate(V, S, value + penalty, gradient + pull, G)

    def factors(self, V: Array) -> tuple[Array, ...]:
        """The factors of S that a run reports, in the units of W."""
        return tuple(self.parts(V)) if self.factored else ()

    def start_scale(self, cooling: float, random: bool) -> float:
        """The default size of W at the start, for an S that should shrink by `cooling`."""
        return 0.5 * cooling**0.5

    def preconditioner(self, point: Iterate, before: Iterate | None) -> Callable[[Array], Array]:
        """A guess at the inverse Hessian, from this point and the one before it.

        It takes float32 directions of V's shape, or stacks of them.
        """
        return lambda direction: direction

    def residual(self, point: Iterate) -> float:
        """‖∇objective‖_F over the larger of the two gradients that should cancel in it."""
        pull = self.penalty_slope(point.V)[1]
        size = max(norm(pull), norm(point.gradient - pull))
        return norm(point.gradient) / size if size else 0.0

    def violation(self, point: Iterate) -> Array:
        """For each head, how strongly some direction that S lacks would lower the objective."""
        return np.zeros(len(point.V))

    def is_full(self, point: Iterate, tol: float) -> Array:
        """For each head, whether every column is at rest and in use, so that none is free."""
        return np.zeros(len(point.V), bool)

    def rank(self, point: Iterate) -> Array:
        """For each head, how many directions S uses."""
        return np.linalg.matrix_rank(self.matrix(point.V), rtol=_UNUSED)

    def spectrum(self, S: Array) -> tuple[Array, Array]:
        """The eigenvalues of each S, largest first, and its eigenvectors in columns.

        If S is not symmetric they are its singular values and its left singular vectors.
        """
        if not self.symmetric:
            vectors, values, _ = np.linalg.svd(S)
            return values, vectors
        values, vectors = np.linalg.eigh(S)
        return values[..., ::-1].copy(), vectors[..., ::-1]
