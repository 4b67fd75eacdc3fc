"""A target given entry by entry, or by its factors."""

import numpy as np
from numpy.typing import ArrayLike

from hdattention.model.spectra import is_semidefinite, matrix_without_round_off
from hdattention.model.targets.discrete import Given
from hdattention.support.arrays import (
    Array,
    digest,
    frozen,
    is_symmetric,
    precision,
    shaped_array,
)
from hdattention.support.errors import check_name

MAX_SIDE = 4096


class Matrix(Given):
    """The d × d matrix S0 itself, the same for every seed.

    A tied or direct student needs it symmetric and positive semidefinite. An untied one takes any.

    Attributes:
        matrix: S0.
        values: its singular values, largest first.
    """

    _factors: Array

    def __init__(self, matrix: ArrayLike, *, name: str | None = None) -> None:
        S0 = shaped_array(
            "matrix",
            matrix,
            f"real and square, of side 2 to {MAX_SIDE}",
            lambda rows, columns: 2 <= rows == columns <= MAX_SIDE,
        )
        self.name = check_name(name)
        epsilon = precision(matrix)
        self.symmetric = is_symmetric(S0, epsilon)
        if self.symmetric:
            S0 = (S0 + S0.T) / 2
            values = np.linalg.eigvalsh(S0)
            self.semidefinite = is_semidefinite(values, epsilon)
            if not self.semidefinite:
                values = np.abs(values)
        else:
            values = np.linalg.svdvals(S0)
            self.semidefinite = False
        values = matrix_without_round_off(values, S0, epsilon, has_signs=self.semidefinite)
        self.matrix, self.values = frozen(S0), frozen(values)
        self.label = f"Matrix({digest(self.matrix)})"

    @staticmethod
    def from_factors(
        U: ArrayLike, V: ArrayLike | None = None, *, name: str | None = None
    ) -> "Matrix":
        """S0 = U Vᵀ/√(p0 d), from d × p0 weights that rotary positions turn. V defaults to U."""
        wanted = f"a real d × p0 matrix, with d from 2 to {MAX_SIDE}"
        U = shaped_array("U", U, wanted, lambda d, p0: 2 <= d <= MAX_SIDE and p0 > 0)
        factors = np.array([U])
        if V is not None:
            shape = U.shape
            wanted = f"a real matrix of U's shape, {shape}"
            V = shaped_array("V", V, wanted, lambda *given: given == shape)
            if not np.array_equal(U, V):
                factors = np.array([U, V])
        factors *= U.size**-0.25  # each side takes half of the 1/√(p0 d)
        target = Matrix(factors[0] @ factors[-1].T, name=name)
        target.factored = True
        target.sides = len(factors)
        target._factors = frozen(factors)
        target.label = f"Matrix({len(factors)} factors {digest(factors)})"
        return target

    def sample(self, d: int, rng: np.random.Generator) -> Array:
        self._check_dimension(d)
        return self.matrix.copy()

    def factors(self, d: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Queries and keys, (d, p0) each, whose product is S0."""
        self._check_dimension(d)
        return self._factors[0], self._factors[-1]

    def __repr__(self) -> str:
        return f"Matrix(d={self.d})"
