"""A tied student in the limit λ → 0, while the data can be fitted exactly.

There the loss drops out: each sample fixes its scores, and training is linear matrix sensing.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import scipy

from hdattention.model.problem import Problem
from hdattention.model.targets import Spectrum
from hdattention.support.errors import ConvergenceError
from hdattention.theory.convolution.convolution import Convolution, semicircle
from hdattention.theory.convolution.integrals import moments


def least_norm_fit(problem: Problem) -> tuple[Convolution, float, float]:
    """The δ and ε with K = 2ᾱ and δ² K = E_w + Δ/2, and the residual."""
    target: Any = problem.target
    revealed, width = 2 * problem.alpha * problem.constraints, problem.kappa

    def at(delta: float) -> tuple[Convolution, float]:
        law = Convolution(target, delta)
        bottom = target.support[0, 0] - 2 * delta

        def spare(epsilon: float) -> float:
            return moments(law, epsilon, width).K - revealed

        while spare(bottom) < 0:  # a narrow student's K grows without bound as ε falls
            bottom -= law.top - bottom
        return law, scipy.optimize.brentq(spare, bottom, law.top, xtol=1e-12 * delta)

    def surplus(delta: float) -> float:
        return (moments(*at(delta), width).error + problem.noise / 2) / (revealed * delta**2) - 1

    def spare_at_zero(delta: float) -> float:
        return moments(Convolution(target, delta), 0.0, width).K - revealed

    delta = math.sqrt(target.second_moment + problem.noise / 2)
    capped = revealed > moments(semicircle(1.0), 0.0, width).K + 1e-6
    if capped:
        # Past the δ at which ε = 0 lies a second root, with ε < 0. The two meet at the threshold.
        delta = root_in_delta(spare_at_zero, delta)
    if not capped or surplus(delta) < 0:
        delta = root_in_delta(surplus, delta)
    law, epsilon = at(delta)
    return (
        law,
        epsilon,
        max(abs(surplus(delta)), abs(moments(law, epsilon, width).K / revealed - 1)),
    )


def root_in_delta(surplus: Callable[[float], float], scale: float) -> float:
    """The δ at which `surplus`, positive for small δ and negative for large, is zero."""
    side = surplus(scale) > 0
    step = 3.0 if side else 1 / 3
    for _ in range(30):
        if (surplus(scale * step) > 0) != side:
            return scipy.optimize.brentq(surplus, scale, scale * step, xtol=1e-11 * scale)
        scale *= step
    raise ConvergenceError("no δ solves the equations")


@lru_cache(maxsize=8)
def interpolation(target: Spectrum, noise: float, width: float) -> float:
    """ᾱ = K/2 where δ² K = E_w + Δ/2 at ε = 0."""
    rank = target.rank
    if rank == 1 <= width and noise == 0:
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

    least = scipy.optimize.minimize_scalar(
        needed, bounds=(0, null_block.top), options={"xatol": 1e-9}
    )
    return float(least.fun) / 2
