"""The paper's target of extensive rank."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

import numpy as np

from hdattention.support.arrays import Array
from hdattention.support.errors import InputError, check_integer, check_name, check_number


@dataclass(frozen=True)
class MarchenkoPastur:
    """S0 = W0 W0ᵀ/√(p0 d), with W0 a Gaussian d × p0 matrix and `kappa0` = p0/d."""

    kappa0: float
    name: str | None = field(default=None, kw_only=True, compare=False, repr=False)

    kurtosis: ClassVar[float] = 0.0
    symmetric: ClassVar[bool] = True
    factored: ClassVar[bool] = True
    semidefinite: ClassVar[bool] = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "kappa0", check_number("kappa0", self.kappa0, 1e-6, 1e3))
        check_name(self.name)

    @property
    def d(self) -> None:
        return None

    @property
    def mean(self) -> float:
        return self.kappa0**0.5

    @property
    def second_moment(self) -> float:
        return 1 + self.kappa0

    @property
    def rank(self) -> float:
        return min(self.kappa0, 1.0)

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

    def sample(self, d: int, rng: np.random.Generator) -> Array:
        """One d × d target, with p0 = κ0 d rounded."""
        d = check_integer("d", d, 1, 10**6)
        p0 = round(self.kappa0 * d)
        if p0 < 1:
            raise InputError(f"d = {d} leaves no column for a target with kappa0 = {self.kappa0:g}")
        W0 = rng.standard_normal((d, p0))
        return W0 @ W0.T / np.sqrt(p0 * d)

    def factors(self, d: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Queries and keys, (d, p0) each, whose product is what `sample` would give."""
        p0 = round(self.kappa0 * d)
        draws = rng.standard_normal((1, d, p0)) * (p0 * d) ** -0.25
        return draws[0], draws[-1]

    def columns(self) -> dict[str, str | float]:
        return {"target": f"MarchenkoPastur({self.kappa0:g})", "kappa0": self.kappa0}
