"""A tied student in the limit λ → 0, while the data can be fitted exactly.

There the loss drops out: each sample fixes its scores, and training is linear matrix sensing. The
six equations become the two of erm_asymptotics-ridgeless: K = 2ᾱ, and δ² K = E_w + Δ/2.
"""

import math
from functools import lru_cache

from hdattention.model.targets import Spectrum
from hdattention.support.errors import ConvergenceError
from hdattention.theory import scalar
from hdattention.theory.convolution.convolution import Convolution, semicircle
from hdattention.theory.convolution.integrals import moments

_PRECISION = 1e-11  # relative, in δ; ε is found ten times closer, so that its error is no noise
_STRIDE, _STRIDES = 3.0, 30  # a search for δ covers 14 decades each way
_MARGIN = 1e-6  # in K


def least_norm_fit(
    target: Spectrum, alpha_bar: float, noise: float, width: float
) -> tuple[Convolution, float, float]:
    """The law of S0 + δZ and the ε that solve the two equations, and the residual."""

    def spare_freedom(law: Convolution, epsilon: float) -> float:
        """The first equation."""
        return moments(law, epsilon, width).K / (2 * alpha_bar) - 1

    def epsilon_at(law: Convolution) -> float:
        bottom = target.support[0, 0] - 2 * law.delta
        while spare_freedom(law, bottom) < 0:  # a narrow student's K grows without bound as ε falls
            bottom -= law.top - bottom
        precision = _PRECISION / 10 * law.delta
        return scalar.root(lambda epsilon: spare_freedom(law, epsilon), bottom, law.top, precision)

    def surplus(delta: float) -> float:
        """The second, at the ε that solves the first."""
        law = Convolution(target, delta)
        weight_error = moments(law, epsilon_at(law), width).error
        return (weight_error + noise / 2) / (2 * alpha_bar * delta**2) - 1

    delta = math.sqrt(target.second_moment + noise / 2)
    if 2 * alpha_bar > moments(semicircle(1.0), 0.0, width).K + _MARGIN:
        # Then ε falls to 0 at some δ, and past that lies a second root, with ε < 0. The two meet at
        # the interpolation threshold. So search downwards from that δ.
        delta = root_in_delta(lambda delta: spare_freedom(Convolution(target, delta), 0.0), delta)
        if surplus(delta) < 0:
            delta = root_in_delta(surplus, delta)
    else:
        delta = root_in_delta(surplus, delta)
    law = Convolution(target, delta)
    epsilon = epsilon_at(law)
    return law, epsilon, max(abs(surplus(delta)), abs(spare_freedom(law, epsilon)))


def root_in_delta(surplus: scalar.Function, start: float) -> float:
    """The δ at which `surplus`, positive for small δ and negative for large, is zero."""
    too_small = surplus(start) > 0
    stride = _STRIDE if too_small else 1 / _STRIDE
    for _ in range(_STRIDES):
        if (surplus(start * stride) > 0) != too_small:
            return scalar.root(surplus, start, start * stride, _PRECISION * start)
        start *= stride
    raise ConvergenceError("no δ solves the equations")


@lru_cache(maxsize=8)
def interpolation(target: Spectrum, noise: float, width: float) -> float:
    """ᾱ = K/2 where δ² K = E_w + Δ/2 at ε = 0."""
    rank = target.rank
    if noise == 0 and rank == width == 1:
        return 0.5
    if rank == 0 or (noise == 0 and rank <= width):  # only the target's null space is in doubt
        K = moments(semicircle(1.0), 0.0, (width - rank) / (1 - rank)).K if width > rank else 0
        return (rank * (2 - rank) + (1 - rank) ** 2 * K) / 2

    def surplus(delta: float) -> float:
        stats = moments(Convolution(target, delta), 0.0, width)
        return (stats.error + noise / 2) / delta**2 - stats.K

    delta = root_in_delta(surplus, math.sqrt(noise or target.second_moment))
    return moments(Convolution(target, delta), 0.0, width).K / 2


@lru_cache(maxsize=64)
def recovery(rank: float, width: float) -> float | None:
    """ᾱ = ½ min over c ≥ 0 of [ρ(2 − ρ) + ρc² + (1 − ρ) E(√(1−ρ) x − c)₊²], at rank ρ.

    A narrow student keeps only as much of the semicircle variable x as it has columns to spare.
    """
    if width < rank:
        return None
    if rank in (0, width):
        return rank * (2 - rank) / 2
    null_block, spare = semicircle(math.sqrt(1 - rank)), (width - rank) / (1 - rank)

    def needed(c: float) -> float:
        return rank * (2 - rank + c**2) + (1 - rank) * moments(null_block, c, spare).J

    return scalar.minimum(needed, 0, null_block.top, precision=1e-8)[1] / 2
