"""A tied student on other tokens, x = C^½ u. Everything refers to C^½ S C^½.

Two things about them matter. The spread k of their length adds (k/2) τ² to the variance of a
token's score with itself, where τ = Tr S/d, and that shifts the threshold. And their covariance
turns the weight decay into Tr(C⁻¹ S), so that the threshold differs from direction to direction.
"""

import math
from dataclasses import replace
from typing import cast

import numpy as np

from hdattention.model.problem import Problem
from hdattention.model.targets import Matrix
from hdattention.model.targets.discrete import kurtosis
from hdattention.support.arrays import Array
from hdattention.support.caveats import Caveat
from hdattention.support.errors import ConvergenceError
from hdattention.theory import equations, scalar, token_caveats
from hdattention.theory.channel.gaussian import Hats, Scores
from hdattention.theory.convolution.convolution import Atoms, Convolution
from hdattention.theory.convolution.integrals import Moments, diagonal, moments
from hdattention.theory.convolution.placement import placed
from hdattention.theory.exact.channel_side import RuleName
from hdattention.theory.exact.learned import LearnedMap
from hdattention.theory.exact.prior import NO_EXTRA
from hdattention.theory.exact.tied import Thresholding
from hdattention.theory.scalar import TINY
from hdattention.theory.solution import Internals

_DOUBLINGS = 40  # of a bracket for τ
_TRACE_PRECISION = 1e-9  # relative


class LengthsPrior(Thresholding):
    """White tokens. Unless k = 0, a fourth unknown is the shift −ν/m̂ of the threshold."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.spread = problem.token_law.spread
        self.tau0 = self.target.mean
        self._trace_weight = self.spread / 2 * self.diagonal_shares[:, None]  # of τ², in a variance

    def signal(self) -> Array:
        return np.maximum(self.Q0 + self._trace_weight * self.tau0**2, 0)

    def learned(self, law: Convolution, m_hat: float, eta: float, extra: Array) -> LearnedMap:
        epsilon = equations.epsilon(self.problem.penalty, m_hat) + float(extra.sum())
        return self.thresholded(law, epsilon, m_hat, eta, extra)

    def scores(self, m: float, q: float, eta: float, stats: Moments) -> Scores:
        """Those of Gaussian tokens, with (k/2)(τ0², τ0 τ, τ²) added to the diagonal's (Q, m, q)."""
        gaussian, Q = super().scores(m, q, eta, stats), self.Q0 + self.problem.noise / 2
        surprise = eta * stats.I - gaussian.slope * self.tau0  # what τ has beyond following τ0
        weight = self._trace_weight / np.maximum(self.label_law.Q, TINY)
        slope = gaussian.slope + weight * self.tau0 * surprise
        return Scores(slope, np.maximum(gaussian.variance + weight * Q * surprise**2, 0))

    def extra_unit(self, delta: float) -> Array:
        if not self.spread:
            return NO_EXTRA
        return np.array([delta + self.error_scale(delta) * math.sqrt(self.Q0)])

    def extra(self, hats: Hats, learned: LearnedMap | None) -> Array:
        if not self.spread:
            return NO_EXTRA
        tau = learned.eta * learned.stats.I if learned else self._consistent_trace(hats)
        return np.array([self._shift(hats, tau)])

    def caveats(self, learned: LearnedMap) -> list[Caveat]:
        return super().caveats(learned) + token_caveats.of_tokens(self.problem)

    def _shift(self, hats: Hats, tau: float) -> float:
        """−ν/m̂ for ν = (k/2)(m̂ τ0 − Σ̂ τ), with the hats of the diagonal."""
        nu = self.spread / 2 * (hats.diagonal_m_hat * self.tau0 - hats.diagonal_sigma_hat * tau)
        return -nu / hats.m_hat

    def _consistent_trace(self, hats: Hats) -> float:
        """τ depends on the shift in turn, and for k > 0 so steeply that it must be solved for."""
        eta = equations.eta(hats.m_hat, hats.sigma_hat)
        law = self.blurred(equations.delta(hats.q_hat, hats.m_hat))
        unshifted = self.learned(law, hats.m_hat, eta, NO_EXTRA)

        def surplus(tau: float) -> float:
            epsilon = cast(float, unshifted.epsilon) + self._shift(hats, tau)
            return eta * moments(unshifted.law, epsilon, self.problem.kappa).I - tau

        high = max(surplus(0), TINY)
        for _ in range(_DOUBLINGS):
            if surplus(high) <= 0:
                return scalar.root(surplus, 0, high, _TRACE_PRECISION * high)
            high *= 2
        raise ConvergenceError("the trace of the student is not determined")


class CovariancePrior(LengthsPrior):
    """Tokens with a covariance. A target that is only a law is placed at their dimension.

    Write C⁻¹ as its mean eigenvalue times 𝟙, plus a rest P. The first part is the usual threshold,
    and the second joins the target: Ŝ = η f(B + δZ) with B = S0 − e P and e = 2λ̃/m̂.

    Args:
        seed: of the rotation that places the target.
    """

    cost = 20_000  # an eigendecomposition at d of about 100

    def __init__(self, problem: Problem, seed: int = 0) -> None:
        super().__init__(problem)
        C = cast(Array, problem.token_law.covariance)
        S0 = problem.token_law.whitened(placed(self.target, len(C), np.random.default_rng(seed)))
        variances, axes = np.linalg.eigh(C)
        self._mean_precision = float(np.mean(1 / variances))
        self._P, self._S0 = 1 / variances - self._mean_precision, axes.T @ S0 @ axes  # in C's basis
        self.Q0, self.tau0 = float(np.vdot(S0, S0)) / len(S0), float(S0.diagonal().mean())
        self.kurtosis = kurtosis(np.linalg.eigvalsh(S0))

    def learned(self, law: Convolution, m_hat: float, eta: float, extra: Array) -> LearnedMap:
        e = equations.epsilon(self.problem.penalty, m_hat)
        values, vectors = np.linalg.eigh(self._S0 - e * np.diag(self._P))
        law = Convolution(Atoms(values), law.delta)
        epsilon = e * self._mean_precision + float(extra.sum())
        reaches_far_down = e * self._P.max() > math.sqrt(self.Q0)  # then much would cancel below
        stats = moments(law, epsilon, self.problem.kappa, above=reaches_far_down)
        kept = diagonal(law, epsilon, stats.cut, values)
        quietness = self._P @ vectors**2
        along_P = float(np.mean(kept * quietness))  # Tr P Ŝ/(ηd)

        # The equation for m gives the overlap with B, and S0 = B + e P.
        q = equations.q(eta, stats.J)
        m = equations.m(eta, law.delta, epsilon, stats.I, stats.J, stats.K) + eta * e * along_P
        if reaches_far_down:
            stats = stats.against(self.Q0, overlap=m / eta)
        else:  # ‖(Ŝ/η − B) − e P‖², so that a tiny error keeps its digits
            cross = float(np.mean((kept - values) * quietness))
            error = stats.error - 2 * e * cross + e**2 * float(np.mean(self._P**2))
            stats = replace(stats, error=error, spread=self.Q0 * error - (m / eta - self.Q0) ** 2)
        return LearnedMap(
            law=law,
            epsilon=epsilon,
            eta=eta,
            m_hat=m_hat,
            extra=extra,
            stats=stats,
            m=m,
            q=q,
            sigma=equations.sigma(stats.K, sigma_hat=m_hat / eta) if stats.J > 0 else 0.0,
            scores=self.scores(m, q, eta, stats),
            penalised=eta * (along_P + self._mean_precision * stats.I),
        )

    def internals(self, learned: LearnedMap, rule: RuleName) -> Internals:
        return replace(super().internals(learned, rule), atoms=np.array(learned.law.target.law[1:]))

    def twin(self) -> "CovariancePrior | None":
        return None if isinstance(self.target, Matrix) else CovariancePrior(self.problem, seed=1)
