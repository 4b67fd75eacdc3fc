"""The limit λ → 0 while the data can be fitted exactly, and the thresholds that bound it.

There the softmax drops out: each sample fixes its scores, and training is linear matrix sensing.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.optimize import brentq, minimize_scalar

from hdattention.model.problem import Problem
from hdattention.model.targets import Eigenvalues, MarchenkoPastur, Target
from hdattention.support.errors import ConvergenceError
from hdattention.theory.channel import label_variance
from hdattention.theory.prior import LearnedMap
from hdattention.theory.scope import check_model
from hdattention.theory.spectra.convolution import Convolution
from hdattention.theory.spectra.integrals import threshold


@dataclass(frozen=True)
class Thresholds:
    """Values of α at vanishing weight decay. The last two are None under label noise.

    Attributes:
        interpolation: the largest α at which the model fits noisy labels exactly. Without noise
            it is the limit Δ → 0.
        perfect_recovery: the α from which the model's test error is exactly zero.
        bayes_recovery: the α from which the best possible estimator's is.
    """

    interpolation: float
    perfect_recovery: float | None
    bayes_recovery: float | None


def thresholds(problem: Problem) -> Thresholds:
    """The thresholds for this target, noise, model and T. α and λ play no part."""
    check_model(problem)
    target, per_sample = problem.target, problem.constraints
    direct = problem.model == "direct"
    interpolation = (0.5 if direct else _interpolation(target, problem.noise)) / per_sample
    if problem.noise > 0:
        return Thresholds(interpolation, None, None)
    recovery = 0.5 if direct and target.rank > 0 else _recovery(target.rank)
    return Thresholds(interpolation, recovery / per_sample, _orbit_dimension(target) / per_sample)


def interpolator(problem: Problem) -> tuple[LearnedMap, float] | None:
    """The least-norm exact fit and its residual, or None if no exact fit exists."""
    target, noise = problem.target, problem.noise
    gain, K = problem.target_beta / problem.beta, 2 * problem.alpha * problem.constraints
    direct, limits = problem.model == "direct", thresholds(problem)
    if limits.perfect_recovery is not None and problem.alpha >= limits.perfect_recovery:
        return LearnedMap(problem, Convolution(target, 0.0), None if direct else 0.0, gain), 0.0
    if problem.alpha > limits.interpolation:
        return None
    if direct:
        if K >= 1:
            raise ConvergenceError(
                "the direct model's norm diverges at its interpolation threshold"
            )
        error = target.second_moment * (1 - K) + noise / (2 * (1 - K))
        return LearnedMap(problem, Convolution(target, math.sqrt(error / K)), None, gain * K), 0.0

    def at(delta: float) -> LearnedMap:
        law = Convolution(target, delta)
        bottom = target.support[0, 0] - 2 * delta
        epsilon = brentq(lambda e: threshold(law, e).K - K, bottom, law.top, xtol=1e-12 * delta)
        return LearnedMap(problem, law, epsilon, gain)

    def surplus(learned: LearnedMap) -> float:
        return (learned.stats.error + noise / 2) / (K * learned.law.delta**2) - 1

    scale, capped = label_variance(problem) ** 0.5, K > 0.5 + 1e-6
    if capped:
        # Past the δ at which ε = 0 lies a second root, with ε < 0. The two meet at the threshold.
        scale = root_in_delta(lambda delta: threshold(Convolution(target, delta), 0.0).K - K, scale)
    learned = at(scale)
    if not capped or surplus(learned) < 0:
        learned = at(root_in_delta(lambda delta: surplus(at(delta)), scale))
    return learned, max(abs(surplus(learned)), abs(learned.stats.K / K - 1))


def root_in_delta(surplus: Callable[[float], float], scale: float) -> float:
    """The δ at which `surplus`, positive for small δ and negative for large, is zero."""
    side = surplus(scale) > 0
    step = 3.0 if side else 1 / 3
    for _ in range(30):
        if (surplus(scale * step) > 0) != side:
            return brentq(surplus, scale, scale * step, xtol=1e-11 * scale)
        scale *= step
    raise ConvergenceError("no δ solves the equations")


@lru_cache(maxsize=64)
def _interpolation(target: Target, noise: float) -> float:
    """ᾱ = K/2 where δ² K = E_w + Δ/2 at ε = 0."""
    if noise == 0 or target.rank == 0:
        return (1 + 2 * target.rank - target.rank**2) / 4

    def surplus(delta: float) -> float:
        stats = threshold(Convolution(target, delta), 0.0)
        return (stats.error + noise / 2) / delta**2 - stats.K

    return threshold(Convolution(target, root_in_delta(surplus, noise**0.5)), 0.0).K / 2


@lru_cache(maxsize=64)
def _recovery(rank: float) -> float:
    """ᾱ = ½ min over c ≥ 0 of [ρ(2 − ρ) + ρc² + (1 − ρ) E(√(1−ρ) x − c)₊²], at rank ρ."""
    if rank in (0, 1):
        return rank / 2
    null_block = Convolution(Eigenvalues([0, 0]), math.sqrt(1 - rank))

    def width(c: float) -> float:
        return rank * (2 - rank + c**2) + (1 - rank) * threshold(null_block, c).J

    return (
        float(minimize_scalar(width, bounds=(0, null_block.top), options={"xatol": 1e-9}).fun) / 2
    )


def _orbit_dimension(target: Target) -> float:
    """Free parameters over d² of a matrix with this spectrum: (1 − Σ multiplicity²/d²)/2."""
    if isinstance(target, MarchenkoPastur):
        return (1 - (1 - target.rank) ** 2) / 2
    shares = np.unique(target.values, return_counts=True)[1] / target.d
    return float(1 - shares @ shares) / 2
