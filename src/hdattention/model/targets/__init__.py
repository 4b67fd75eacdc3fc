"""The law μ0 of the target's eigenvalues.

Theory reads a target through `mean`, `second_moment`, `rank`, `support`, `stieltjes` and
`potential`. Training reads it through `sample`. `d` is the target's own dimension, or None.
"""

from hdattention.model.targets.eigenvalues import Eigenvalues
from hdattention.model.targets.marchenko_pastur import MarchenkoPastur
from hdattention.model.targets.power_law import PowerLaw

Target = MarchenkoPastur | PowerLaw | Eigenvalues

__all__ = ["Eigenvalues", "MarchenkoPastur", "PowerLaw", "Target"]
