"""The paper's target with a heavy tail."""

from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from hdattention.model.spectra import MAX_EIGENVALUES
from hdattention.model.targets.discrete import Discrete
from hdattention.support.arrays import Array, frozen
from hdattention.support.errors import check_integer, check_name, check_number, settle


@dataclass(frozen=True)
class PowerLaw(Discrete):
    """Eigenvalues s_i ∝ i^−γ for i = 1…d and γ > 1/2, scaled to Q0 = 1."""

    gamma: float
    d: int
    name: str | None = field(default=None, kw_only=True, compare=False, repr=False)

    def __post_init__(self) -> None:
        settle(self, check_number, ["gamma"], 0.5, 10, above=True)
        settle(self, check_integer, ["d"], 2, MAX_EIGENVALUES)
        check_name(self.name)

    @property
    def values(self) -> Array:  # type: ignore[override]
        return _values(self.gamma, self.d)

    @property
    def rank(self) -> float:
        return 1.0

    def columns(self) -> dict[str, str | float]:
        return {"target": f"PowerLaw({self.gamma:g}, {self.d})", "gamma": self.gamma, "d": self.d}


@lru_cache(maxsize=2)  # not kept by each target, or a grid of long ones would fill the memory
def _values(gamma: float, d: int) -> Array:
    values = np.arange(1, d + 1) ** -gamma
    values /= np.sqrt(np.mean(values**2))
    return frozen(values)
