"""The targets.

All have `mean`, `second_moment`, `rank`, `kurtosis`, `sample`, `columns`, a `name` and their own
dimension `d`, or None. A `Spectrum` is known to the theory by the law μ0 of its eigenvalues:
`support` and `law`. One that is `factored` has `factors`, of which `sides` are independent.
"""

from hdattention.model.targets.eigenvalues import Eigenvalues
from hdattention.model.targets.gaussian import MarchenkoPastur, Product
from hdattention.model.targets.matrix import Matrix
from hdattention.model.targets.power_law import PowerLaw

Spectrum = MarchenkoPastur | PowerLaw | Eigenvalues | Matrix
Target = Spectrum | Product
FactoredTarget = MarchenkoPastur | Product | Matrix  # those that can be `factored`

__all__ = [
    "Eigenvalues",
    "FactoredTarget",
    "MarchenkoPastur",
    "Matrix",
    "PowerLaw",
    "Product",
    "Spectrum",
    "Target",
]
