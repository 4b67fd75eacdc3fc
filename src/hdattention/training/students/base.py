"""What a student provides.

Optimisers see one array V, (heads, rows, p): the weights W times `unit`, so that S is of order 1.
S, and the gradient G of the data loss in S, are (heads, d, d).
"""

import math
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np

from hdattention.model.problem import Problem
from hdattention.support.arrays import Array


class Iterate(NamedTuple):
    """The objective at weights V: its value, its gradient in V, and the data loss's, G, in S."""

    V: Array
    S: Array
    value: float
    gradient: Array
    G: Array


class Student:
    """One way to make S from weights, with its penalty.

    Attributes:
        p: the columns of a weight matrix.
        unit: V/W.
        strength: the coefficient of the penalty, in terms of V.
        decay: λ̃ in the equivalent problem with β = 1.
    """

    names: ClassVar[tuple[str, ...]] = ("W",)  # the d × p weights, which V stacks
    unknowns: ClassVar[float] = 0.5  # the free entries of S, over d²

    p: int
    unit: float
    strength: float
    decay: float

    def __init__(self, problem: Problem, d: int) -> None:
        self.problem, self.d = problem, d

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.problem.heads, len(self.names) * self.d, self.p

    def matrix(self, V: Any) -> Any:
        """S, from an array or a torch tensor."""
        raise NotImplementedError

    def penalty(self, V: Any) -> Any:
        """The weight decay term of the objective, from an array or a torch tensor."""
        raise NotImplementedError

    def gradient(self, V: Array, G: Array) -> Array:
        """The objective's gradient in V."""
        raise NotImplementedError

    def factorize(self, S: Array) -> Array:
        """A V that gives S, or as much of it as this student can form."""
        raise NotImplementedError

    def factors(self, V: Array) -> tuple[Array, ...]:
        """The factors of S that a run reports, in the units of W."""
        return ()

    def start_scale(self, cooling: float, random: bool) -> float:
        """The default size of W at the start, for an S that should shrink by `cooling`."""
        raise NotImplementedError

    def preconditioner(self, point: Iterate, before: Iterate | None) -> Callable[[Array], Array]:
        """A guess at the inverse Hessian, from this point and the one before it.

        It takes float32 directions of V's shape, or stacks of them.
        """
        return lambda direction: direction

    def residual(self, point: Iterate) -> float:
        """The relative size of the gradient in the weights."""
        raise NotImplementedError

    def violation(self, G: Array) -> Array:
        """For each head, how strongly some direction that S lacks would lower the objective."""
        return np.zeros(len(G))

    def is_full(self, point: Iterate, tol: float) -> Array:
        """For each head, whether every column is at rest and in use, so that none is free."""
        return np.zeros(len(point.V), bool)

    def rank(self, point: Iterate) -> Array:
        """For each head, how many directions S uses."""
        raise NotImplementedError

    def spectrum(self, S: Array) -> tuple[Array, Array]:
        """The eigenvalues of each S, largest first, and its eigenvectors in columns."""
        values, vectors = np.linalg.eigh(S)
        return values[..., ::-1].copy(), vectors[..., ::-1]


def norm(array: Array) -> float:
    """The Frobenius norm, without the overhead of NumPy's, which shows at small d."""
    flat = array.ravel()
    return math.sqrt(flat.dot(flat))
