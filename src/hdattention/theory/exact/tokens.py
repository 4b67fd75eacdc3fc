"""A tied student on other tokens, x = C^½ u. Everything refers to C^½ S C^½.

Two things about them matter. The spread k of their length adds (k/2) τ² to the variance of a
token's score with itself, where τ = Tr S/d, and that shifts the threshold. And their covariance
turns the weight decay into Tr(C⁻¹ S), so that the threshold differs from direction to direction.
"""

import dataclasses
import math
from functools import cached_property
from typing import Any, cast

import numpy as np
import scipy

from hdattention.model.targets import Matrix
from hdattention.model.targets.discrete import kurtosis
from hdattention.support.arrays import Array
from hdattention.support.errors import ConvergenceError
from hdattention.theory import caveats
from hdattention.theory.channel.averages import Conjugates, Scores
from hdattention.theory.convolution.convolution import Atoms, Convolution
from hdattention.theory.convolution.integrals import Moments, diagonal, moments
from hdattention.theory.convolution.placement import placed
from hdattention.theory.exact.spectral import NONE, SpectralMap
from hdattention.theory.exact.tied import Thresholding, TiedMap


class LengthsMap(TiedMap):
    prior: "Lengths"

    @cached_property
    def scores(self) -> Scores:
        prior, plain = self.prior, super().scores
        Q = prior.Q0 + prior.problem.noise / 2
        # What τ has beyond the part that follows τ0, in units of each coordinate's variance.
        surprise = self.eta * self.stats.I - plain.slope * prior.tau0
        weight = prior.extra_variance / np.maximum(prior.law.variance, 1e-300)
        slope = plain.slope + weight * prior.tau0 * surprise
        return Scores(slope, np.maximum(plain.variance + weight * Q * surprise**2, 0))

    def caveats(self) -> list[caveats.Caveat]:
        problem = self.prior.problem
        return super().caveats() + caveats.tokens(problem, self.prior.uneven_diagonal)


class Lengths(Thresholding):
    """White tokens. Unless k = 0, a fourth unknown is the shift −ν/m̂ of the threshold."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        target, self.spread = self.problem.target, self.problem.token_law.spread
        self.extra_variance = self.spread / 2 * self.shares[:, None]  # that τ² adds to each
        self.tau0 = target.mean
        # The variance of the diagonal of S0, over Q0. A random rotation leaves none.
        self.uneven_diagonal = 0.0
        if isinstance(target, Matrix):
            self.uneven_diagonal = target.matrix.diagonal().var() / self.Q0

    def signal(self) -> Array:
        return np.maximum(self.Q0 + self.extra_variance * self.tau0**2, 0)

    def mapped(self, law: Convolution, m_hat: float, eta: float, extra: Array) -> LengthsMap:
        epsilon = 2 * self.problem.penalty / m_hat + float(extra.sum())
        return LengthsMap(self, law, epsilon, eta, m_hat, extra)

    def extra_unit(self, delta: float) -> Array:
        unit = delta + self.error_scale(delta) * math.sqrt(self.Q0)
        return np.array([unit]) if self.spread else NONE

    def extra(self, hats: Conjugates, learned: SpectralMap | None) -> Array:
        """ν = (k/2)(m̂ τ0 − Σ̂ τ), with the hats of the diagonal block."""
        if not self.spread:
            return NONE

        def shift(tau: float) -> float:
            return self.spread / 2 * (hats.part[2] * tau - hats.part[1] * self.tau0) / hats.m_hat

        if learned:
            return np.array([shift(learned.eta * learned.stats.I)])
        # τ depends on the shift in turn, and for k > 0 so steeply that it must be solved for.
        eta = hats.m_hat / hats.sigma_hat
        law = self.blurred(math.sqrt(hats.q_hat) / hats.m_hat)
        unshifted = self.mapped(law, hats.m_hat, eta, NONE)

        def surplus(tau: float) -> float:
            epsilon = unshifted.epsilon + shift(tau)
            return eta * moments(unshifted.law, epsilon, self.problem.kappa).I - tau

        high = max(surplus(0), 1e-300)
        for _ in range(40):
            if surplus(high) <= 0:
                return np.array([shift(scipy.optimize.brentq(surplus, 0, high, rtol=1e-8))])
            high *= 2
        raise ConvergenceError("the trace of the student is not determined")


class CovarianceMap(LengthsMap):
    """Ŝ = η f(B + δZ), where `law` is of B = S0 − e·(C⁻¹ less its mean) and e = 2λ̃/m̂."""

    prior: "Covariance"
    strength: float  # e
    quietness: Array  # vᵀ(C⁻¹ less its mean)v, for the eigenvectors v of B

    @cached_property
    def _own(self) -> tuple[Moments, float]:
        """The statistics against B, and Tr (C⁻¹ less its mean) Ŝ/(ηd)."""
        stats = moments(self.law, self.epsilon, self.prior.problem.kappa, above=True)
        kept = diagonal(self.law, self.epsilon, stats.cut, self.law.target.law[1])
        return stats, float(np.mean(kept * self.quietness))

    @cached_property
    def stats(self) -> Moments:
        (stats, quiet), Q0 = self._own, self.prior.Q0
        overlap = stats.overlap + self.strength * quiet
        error, spread = stats.J - 2 * overlap + Q0, Q0 * stats.J - overlap**2
        return dataclasses.replace(stats, overlap=overlap, error=error, spread=spread)

    @property
    def decay_cost(self) -> float:
        trace = self._own[1] + self.prior.precisions.mean() * self.stats.I
        return self.prior.problem.penalty * self.eta * float(trace)

    def arrays(self) -> dict[str, Array]:
        return {"blurred": np.array(self.law.target.law[1:])}


class Covariance(Lengths):
    """Tokens with a covariance. A target that is only a law is placed at their dimension."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        target, tokens = self.problem.target, cast(Any, self.problem.token_law)
        S0 = tokens.whitened(placed(target, tokens.d, np.random.default_rng(int(self.twin))))
        variances, axes = np.linalg.eigh(tokens.covariance)
        self.precisions, self._turned = 1 / variances, axes.T @ S0 @ axes  # in the basis of C
        self.Q0, self.tau0 = float(np.vdot(S0, S0)) / len(S0), float(S0.diagonal().mean())
        self.kurtosis = kurtosis(np.linalg.eigvalsh(S0))
        self.uneven_diagonal = S0.diagonal().var() / self.Q0
        self.samples = not isinstance(target, Matrix)

    def mapped(self, law: Convolution, m_hat: float, eta: float, extra: Array) -> CovarianceMap:
        strength, mean = 2 * self.problem.penalty / m_hat, float(self.precisions.mean())
        values, vectors = np.linalg.eigh(self._turned - strength * np.diag(self.precisions - mean))
        self.work += 20_000
        law, epsilon = Convolution(Atoms(values), law.delta), strength * mean + float(extra.sum())
        learned = CovarianceMap(self, law, epsilon, eta, m_hat, extra)
        learned.strength, learned.quietness = strength, (self.precisions - mean) @ vectors**2
        return learned
