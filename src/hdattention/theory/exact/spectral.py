"""What the priors with Ŝ = η f(S0 + δZ) share, where f acts on eigenvalues.

Their unknowns are log δ, log m̂, and log(ηβ/β0) over the size of the error, since η → β0/β as the
error vanishes. A subclass may add more.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hdattention.support.arrays import Array
from hdattention.theory.caveats import Caveat, dominant_mode
from hdattention.theory.channel.averages import Conjugates, Scores
from hdattention.theory.convolution.convolution import Convolution
from hdattention.theory.convolution.integrals import Moments
from hdattention.theory.exact.base import Setting

NONE = np.empty(0)


@dataclass(eq=False)
class SpectralMap:
    """Ŝ = η f(S0 + δZ). `epsilon` is None if f has no threshold, and `m_hat` 0 in an exact fit."""

    prior: "Spectral"
    law: Convolution
    epsilon: float | None
    eta: float
    m_hat: float
    extra: Array

    @cached_property
    def stats(self) -> Moments:
        """Statistics of Ŝ/η. Here f(x) = x."""
        target, variance = self.law.target, self.law.delta**2
        Q0, rank = target.second_moment, 1.0 if variance else target.rank
        return Moments(0.0, rank, target.mean, Q0 + variance, 1.0, Q0, variance, Q0 * variance)

    @property
    def rank(self) -> float:
        return self.stats.rank

    @property
    def m(self) -> float:
        return self.eta * self.stats.overlap

    @property
    def q(self) -> float:
        return self.eta**2 * self.stats.J

    @property
    def sigma(self) -> float:
        return self.stats.K * self.eta / self.m_hat if self.stats.J > 0 else 0.0

    @cached_property
    def scores(self) -> Scores:
        noise = self.prior.problem.noise / 2
        Q = self.prior.Q0 + noise
        if Q == 0:
            return Scores(0.0, self.q)
        return Scores(self.m / Q, (self.eta**2 * max(self.stats.spread, 0) + self.q * noise) / Q)

    @property
    def decay_cost(self) -> float:
        """The penalty's part of the train loss."""
        return self.prior.problem.penalty * self.q

    def sensitivity(self) -> float | None:
        """The prior's factor in the replicon, or None if it is infinite."""
        return (self.eta / self.m_hat) ** 2

    def caveats(self) -> list[Caveat]:
        return dominant_mode(self.prior.kurtosis)

    def arrays(self) -> dict[str, Array]:
        """What `learned_spectrum` needs, if the target and `results` are not enough."""
        return {}

    def results(self) -> dict[str, Any]:
        """The fields of `Solution` that describe Ŝ, beyond m, q and the rank."""
        Q0, mse = self.prior.Q0, self.q
        if Q0:  # Q0 − 2m + q, as a sum of two squares so that it is accurate when tiny
            mse = ((self.m - Q0) ** 2 + self.eta**2 * max(self.stats.spread, 0)) / Q0
        return {
            "mse": mse,
            "eta": self.eta,
            "delta": self.law.delta,
            "epsilon": self.epsilon,
            "cut": None if self.epsilon is None else self.stats.cut,
            "weight_error": self.stats.error,
        }


class Spectral(Setting):
    def blurred(self, delta: float) -> Convolution:
        target: Any = self.problem.target
        return Convolution(target, delta)

    def mapped(self, law: Convolution, m_hat: float, eta: float, extra: Array) -> SpectralMap:
        raise NotImplementedError

    def exact_fit(self) -> tuple[SpectralMap, float, float | None] | None:
        """At λ = 0, the least-norm exact fit with its residual and replicon, if there is one."""
        return None

    def curvature(self, hats: Conjugates) -> float:
        """The curvature that the data and the penalty give S."""
        return hats.sigma_hat

    def extra(self, hats: Conjugates, learned: SpectralMap | None) -> Array:
        """The further unknowns that these hats give; in one iteration from `learned`, if given."""
        return NONE

    def extra_unit(self, delta: float) -> Array:
        """The size to expect of each further unknown."""
        return NONE

    def learned(self, x: Array) -> SpectralMap:
        """Ŝ at the unknowns x, which are of order one."""
        law = self.blurred(math.exp(x[0]))
        eta = self.gain * math.exp(self.error_scale(law.delta) * x[2])
        return self.mapped(law, self.m_hat_at(law, x[1]), eta, x[3:] * self.extra_unit(law.delta))

    def unknowns(self, learned: SpectralMap) -> Array:
        delta = learned.law.delta
        third = math.log(learned.eta / self.gain) / self.error_scale(delta)
        extra = learned.extra / self.extra_unit(delta)
        return np.array([math.log(delta), self.second_unknown(learned), third, *extra])

    def m_hat_at(self, law: Convolution, second_unknown: float) -> float:
        return math.exp(second_unknown)

    def second_unknown(self, learned: SpectralMap) -> float:
        return math.log(learned.m_hat)

    def respond(self, hats: Conjugates) -> SpectralMap | None:
        """δ = √q̂/m̂ and η = m̂/curvature."""
        if not self._usable(hats):
            return None
        law, eta = (
            self.blurred(math.sqrt(hats.q_hat) / hats.m_hat),
            hats.m_hat / self.curvature(hats),
        )
        return self.mapped(law, hats.m_hat, eta, self.extra(hats, None))

    def change(self, learned: SpectralMap, hats: Conjugates) -> tuple[Array, float] | None:
        """What one undamped iteration changes: scaled like x, and the largest relative change."""
        if not self._usable(hats):
            return None
        delta, scale = learned.law.delta, max(self.error_scale(learned.law.delta), 1e-8)
        logs = [
            math.log(math.sqrt(hats.q_hat) / hats.m_hat / delta),
            math.log(hats.m_hat / learned.m_hat),
            math.log(hats.m_hat / self.curvature(hats) / learned.eta),
        ]
        extra = ((self.extra(hats, learned) - learned.extra) / self.extra_unit(delta)).tolist()
        return np.array([*logs[:2], logs[2] / scale, *extra]), max(map(abs, logs + extra))

    def error_scale(self, delta: float) -> float:
        """The relative error of the scores, roughly: their squared error is 2ᾱδ²."""
        error = (1 + 2 * self.problem.alpha) * delta**2 + self.problem.noise
        return math.sqrt(error / (error + self.Q0))

    def _usable(self, hats: Conjugates) -> bool:
        return all(0 < x < math.inf for x in (hats.q_hat, hats.m_hat, self.curvature(hats)))
