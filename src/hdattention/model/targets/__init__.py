"""The targets, a file each.

All have `mean`, `second_moment`, `rank`, `kurtosis`, `sample`, `columns`, a `name` and their own
dimension `d`, or None. A `Spectrum` is known to the theory by the law μ0 of its eigenvalues:
`support` and `law`.
"""

from hdattention.model.targets.eigenvalues import Eigenvalues
from hdattention.model.targets.marchenko_pastur import MarchenkoPastur
from hdattention.model.targets.matrix import Matrix
from hdattention.model.targets.power_law import PowerLaw
from hdattention.model.targets.product import Product

Spectrum = MarchenkoPastur | PowerLaw | Eigenvalues | Matrix
Target = Spectrum | Product

__all__ = ["Eigenvalues", "MarchenkoPastur", "Matrix", "PowerLaw", "Product", "Spectrum", "Target"]
