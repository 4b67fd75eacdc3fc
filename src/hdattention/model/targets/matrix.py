"""A target given entry by entry."""

import numpy as np
from numpy.typing import ArrayLike

from hdattention.model.reader.values import without_round_off
from hdattention.model.targets.discrete import Discrete
from hdattention.support.arrays import Array, digest, frozen, real_array
from hdattention.support.errors import InputError, check_name

MAX_SIDE = 4096
_ROUND_OFF = 1e-6  # of the largest entry or eigenvalue: float32's


class Matrix(Discrete):
    """The d × d matrix S0 itself, the same for every seed.

    A tied or direct student needs it symmetric and positive semidefinite. An untied one takes any.

    Attributes:
        matrix: S0.
        values: its singular values, largest first.
    """

    _sides: Array

    def __init__(self, matrix: ArrayLike, *, name: str | None = None) -> None:
        S0 = real_array(matrix)
        if S0 is None or S0.ndim != 2 or not 2 <= len(S0) == S0.shape[1] <= MAX_SIDE:
            found = "" if S0 is None else f", not of shape {S0.shape}"
            raise InputError(f"matrix must be real and square, of side 2 to {MAX_SIDE}{found}")
        if not np.all(np.abs(S0) < 1e30):
            raise InputError("matrix must have finite entries")
        self.name = check_name(name)
        self.symmetric = bool(np.abs(S0 - S0.T).max() <= _ROUND_OFF * np.abs(S0).max())
        self.matrix = frozen((S0 + S0.T) / 2 if self.symmetric else S0)
        values = np.linalg.eigvalsh(self.matrix) if self.symmetric else np.linalg.svdvals(S0)
        largest = np.abs(values).max()
        self.semidefinite = self.symmetric and bool(values.min() >= -_ROUND_OFF * largest)
        single = np.asarray(matrix).dtype == np.float32
        precision = float(np.finfo(np.float32 if single else float).eps)
        values = values if self.semidefinite else np.abs(values)
        self.values = frozen(without_round_off(values, precision))
        self._digest = digest(self.matrix)

    @staticmethod
    def from_factors(
        U: ArrayLike, V: ArrayLike | None = None, *, name: str | None = None
    ) -> "Matrix":
        """S0 = U Vᵀ/√(p0 d), from d × p0 weights that rotary positions turn. V defaults to U."""
        sides = np.array([U, U if V is None else V], float)
        sides *= sides[0].size ** -0.25
        target = Matrix(sides[0] @ sides[1].T, name=name)
        target.factored, target._sides, target._digest = True, frozen(sides), digest(sides)
        return target

    def factors(self, d: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Queries and keys, (d, p0) each, whose product is S0."""
        return self._sides[0], self._sides[1]

    @property
    def d(self) -> int:
        return len(self.matrix)

    def sample(self, d: int, rng: np.random.Generator) -> Array:
        if d != self.d:
            raise InputError(f"d must be {self.d}, the target's own dimension, not {d}")
        return self.matrix.copy()

    def columns(self) -> dict[str, str | float]:
        return {"target": f"Matrix({self._digest})", "d": self.d}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Matrix) and self._digest == other._digest

    def __hash__(self) -> int:
        return hash(self._digest)

    def __repr__(self) -> str:
        return f"Matrix(d={self.d})"
