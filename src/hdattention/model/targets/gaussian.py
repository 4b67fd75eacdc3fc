"""Targets of extensive rank, made of Gaussian factors."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

import numpy as np

from hdattention.support.arrays import Array
from hdattention.support.errors import InputError, check_integer, check_name, check_number, settle


@dataclass(frozen=True)
class GaussianFactors:
    """What both such targets share. `kappa0` is p0/d."""

    kappa0: float
    name: str | None = field(default=None, kw_only=True, compare=False, repr=False)

    sides: ClassVar[int]  # how many independent factors
    d: ClassVar[None] = None
    kurtosis: ClassVar[float] = 0.0
    factored: ClassVar[bool] = True

    def __post_init__(self) -> None:
        settle(self, check_number, ["kappa0"], 1e-6, 1e3)
        check_name(self.name)

    @property
    def rank(self) -> float:
        return min(self.kappa0, 1.0)

    def sample(self, d: int, rng: np.random.Generator) -> Array:
        """One d × d target, with p0 = κ0 d rounded."""
        draws = self._draws(d, rng)
        p0 = draws.shape[-1]
        return draws[0] @ draws[-1].T / np.sqrt(p0 * d)

    def factors(self, d: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Queries and keys, (d, p0) each, whose product is what `sample` would give."""
        draws = self._draws(d, rng)
        p0 = draws.shape[-1]
        draws *= (p0 * d) ** -0.25
        return draws[0], draws[-1]

    def columns(self) -> dict[str, str | float]:
        return {"target": f"{type(self).__name__}({self.kappa0:g})", "kappa0": self.kappa0}

    def _draws(self, d: int, rng: np.random.Generator) -> Array:
        """(sides, d, p0). The first are the queries' weights, and the last the keys'."""
        d = check_integer("d", d, 1, 10**6)
        p0 = round(self.kappa0 * d)
        if p0 < 1:
            raise InputError(f"d = {d} leaves no column for a target with kappa0 = {self.kappa0:g}")
        return rng.standard_normal((self.sides, d, p0))


class Product(GaussianFactors):
    """S0 = U0 V0ᵀ/√(p0 d), with independent Gaussian d × p0 factors and `kappa0` = p0/d."""

    sides = 2
    mean = 0.0
    second_moment = 1.0
    symmetric = semidefinite = False


class MarchenkoPastur(GaussianFactors):
    """S0 = W0 W0ᵀ/√(p0 d), with W0 a Gaussian d × p0 matrix and `kappa0` = p0/d."""

    sides = 1
    symmetric = semidefinite = True

    @property
    def mean(self) -> float:
        return self.kappa0**0.5

    @property
    def second_moment(self) -> float:
        return 1 + self.kappa0

    @property
    def bulk(self) -> tuple[float, float]:
        """The ends of the continuous part."""
        centre = self.mean + 1 / self.mean
        return centre - 2, centre + 2

    @cached_property
    def support(self) -> Array:
        """The pieces of μ0 in ascending order, a row (low, high) each."""
        return np.array([(0.0, 0.0), self.bulk] if self.kappa0 < 1 else [self.bulk])

    @cached_property
    def law(self) -> tuple[float, Array, Array]:
        """μ0 as the kernels take it: κ0, the ends of the bulk, and no atoms."""
        return self.kappa0, np.array(self.bulk), np.empty(0)
