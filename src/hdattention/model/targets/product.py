"""A target that is not symmetric, for untied students."""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from hdattention.support.arrays import Array
from hdattention.support.errors import InputError, check_integer, check_name, check_number


@dataclass(frozen=True)
class Product:
    """S0 = U0 V0ᵀ/√(p0 d), with independent Gaussian d × p0 factors and `kappa0` = p0/d."""

    kappa0: float
    name: str | None = field(default=None, kw_only=True, compare=False, repr=False)

    d: ClassVar[None] = None
    mean: ClassVar[float] = 0.0
    second_moment: ClassVar[float] = 1.0
    kurtosis: ClassVar[float] = 0.0
    symmetric: ClassVar[bool] = False
    factored: ClassVar[bool] = True
    semidefinite: ClassVar[bool] = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "kappa0", check_number("kappa0", self.kappa0, 1e-6, 1e3))
        check_name(self.name)

    @property
    def rank(self) -> float:
        return min(self.kappa0, 1.0)

    def sample(self, d: int, rng: np.random.Generator) -> Array:
        """One d × d target, with p0 = κ0 d rounded."""
        d = check_integer("d", d, 1, 10**6)
        p0 = round(self.kappa0 * d)
        if p0 < 1:
            raise InputError(f"d = {d} leaves no column for a target with kappa0 = {self.kappa0:g}")
        U0, V0 = rng.standard_normal((2, d, p0))
        return U0 @ V0.T / np.sqrt(p0 * d)

    def factors(self, d: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Queries and keys, (d, p0) each, whose product is what `sample` would give."""
        p0 = round(self.kappa0 * d)
        draws = rng.standard_normal((2, d, p0)) * (p0 * d) ** -0.25
        return draws[0], draws[-1]

    def columns(self) -> dict[str, str | float]:
        return {"target": f"Product({self.kappa0:g})", "kappa0": self.kappa0}
