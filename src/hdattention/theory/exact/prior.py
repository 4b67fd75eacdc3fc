"""What the priors with Ŝ = η f(S0 + δZ) share, where f acts on eigenvalues.

The root finder does not work on (m, q, Σ), whose equations are stiff, but on unknowns x of order
one that fix Ŝ: log δ, log m̂, and log(ηβ/β0) over the size of the error, since η → β0/β as the error
vanishes. The tied prior has the cut's place below the top of the spectrum for log m̂, since
ε = 2λ̃/m̂. A prior may have further unknowns, which it calls `extra`.
"""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple, cast

import numpy as np

from hdattention.model.problem import Problem
from hdattention.model.targets import Spectrum
from hdattention.support.arrays import Array
from hdattention.support.caveats import Caveat
from hdattention.theory import caveats, equations
from hdattention.theory.channel.gaussian import Hats, Scores
from hdattention.theory.convolution.convolution import Convolution
from hdattention.theory.convolution.integrals import Moments
from hdattention.theory.exact.channel_side import ChannelSide, RuleName
from hdattention.theory.exact.learned import LearnedMap
from hdattention.theory.solution import Internals

NO_EXTRA = np.empty(0)
_LEAST_SCALE = 1e-8  # a smaller unit for η would only magnify its rounding


class ExactFit(NamedTuple):
    """At λ = 0, the student of least norm among those that fit every label."""

    learned: LearnedMap
    residual: float
    replicon: float | None


class Change(NamedTuple):
    """What one undamped iteration changes."""

    miss: Array  # in the units of x
    residual: float  # the largest relative change


class ExactPrior(ChannelSide, ABC):
    """From the hats to Ŝ. A subclass supplies `learned`, and with it the last three equations.

    Attributes:
        modes: how many of the target's strongest modes it keeps apart.
        cost: the work of one call of `learned`, in Newton steps of a node, if that is not small.
    """

    modes = 0
    cost = 0

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.target = cast(Spectrum, problem.target)  # `Problem` has seen to that

    @abstractmethod
    def learned(self, law: Convolution, m_hat: float, eta: float, extra: Array) -> LearnedMap:
        """Ŝ, given the law of S0 + δZ."""

    @abstractmethod
    def sensitivity(self, learned: LearnedMap) -> float | None:
        """The prior's factor in the replicon, or None if it is infinite."""

    @abstractmethod
    def interpolation(self) -> float:
        """ᾱ at the interpolation threshold."""

    @abstractmethod
    def recovery(self) -> float | None:
        """ᾱ from which clean labels give the target, or None if they never do."""

    @abstractmethod
    def exact_fit(self) -> ExactFit | None:
        """The solution at λ = 0, if it fits every label."""

    def respond(self, hats: Hats) -> LearnedMap | None:
        """The Ŝ that these hats give, or None if they describe no minimum."""
        if not self._usable(hats):
            return None
        law = self.blurred(equations.delta(hats.q_hat, hats.m_hat))
        eta = equations.eta(hats.m_hat, self.curvature(hats))
        return self.learned(law, hats.m_hat, eta, self.extra(hats, None))

    def change(self, learned: LearnedMap, hats: Hats) -> Change | None:
        """How far that Ŝ is from `learned`, whose scores gave the hats."""
        if not self._usable(hats):
            return None
        in_delta = math.log(equations.delta(hats.q_hat, hats.m_hat) / learned.delta)
        in_m_hat = math.log(hats.m_hat / learned.m_hat)
        in_eta = math.log(equations.eta(hats.m_hat, self.curvature(hats)) / learned.eta)
        in_extra = (self.extra(hats, learned) - learned.extra) / self.extra_unit(learned.delta)
        scale = max(self.error_scale(learned.delta), _LEAST_SCALE)
        miss = np.array([in_delta, in_m_hat, in_eta / scale, *in_extra])
        return Change(miss, float(max(map(abs, [in_delta, in_m_hat, in_eta, *in_extra]))))

    def blurred(self, delta: float) -> Convolution:
        """The law of S0 + δZ."""
        return Convolution(self.target, delta)

    def curvature(self, hats: Hats) -> float:
        """The curvature that the data and the penalty give S."""
        return hats.sigma_hat

    def scores(self, m: float, q: float, eta: float, stats: Moments) -> Scores:
        """m/Q and q − m²/Q. The latter is (Q0 q − m² + qΔ/2)/Q, and Q0 q − m² is η² · spread."""
        noise = self.problem.noise / 2
        Q = self.Q0 + noise
        if Q == 0:
            return Scores(0.0, q)
        return Scores(m / Q, (eta**2 * max(stats.spread, 0) + q * noise) / Q)

    def mse(self, learned: LearnedMap) -> float:
        """Q0 − 2m + q, as a sum of two squares so that it is accurate when tiny."""
        if self.Q0 == 0:
            return learned.q
        spread = learned.eta**2 * max(learned.stats.spread, 0)
        return ((learned.m - self.Q0) ** 2 + spread) / self.Q0

    @property
    def has_zero_phase(self) -> bool:
        """Whether enough weight decay makes Ŝ exactly zero."""
        return False

    def may_recover(self) -> bool:
        needed = self.recovery()
        return needed is not None and self.problem.alpha >= needed / self.problem.constraints

    def caveats(self, learned: LearnedMap) -> list[Caveat]:
        return caveats.dominant_mode(self.kurtosis)

    def internals(self, learned: LearnedMap, rule: RuleName) -> Internals:
        return Internals(rule=np.array(rule, int))

    def twin(self) -> "ExactPrior | None":
        """This prior on another draw of its random matrices, if it has any."""
        return None

    # ---- The unknowns x ----

    def at(self, x: Array) -> LearnedMap:
        """The Ŝ that x stands for."""
        log_delta, second, scaled_log_eta, *extra = x
        law = self.blurred(math.exp(log_delta))
        eta = self.gain * math.exp(self.error_scale(law.delta) * scaled_log_eta)
        m_hat = self.m_hat_at(law, second)
        return self.learned(law, m_hat, eta, np.array(extra) * self.extra_unit(law.delta))

    def unknowns(self, learned: LearnedMap) -> Array:
        """The inverse of `at`."""
        scaled_log_eta = math.log(learned.eta / self.gain) / self.error_scale(learned.delta)
        extra = learned.extra / self.extra_unit(learned.delta)
        second = self.second_unknown(learned)
        return np.array([math.log(learned.delta), second, scaled_log_eta, *extra])

    def m_hat_at(self, law: Convolution, second_unknown: float) -> float:
        return math.exp(second_unknown)

    def second_unknown(self, learned: LearnedMap) -> float:
        return math.log(learned.m_hat)

    def extra(self, hats: Hats, learned: LearnedMap | None) -> Array:
        """The further unknowns that these hats give; in one iteration from `learned`, if given."""
        return NO_EXTRA

    def extra_unit(self, delta: float) -> Array:
        """The size to expect of each further unknown."""
        return NO_EXTRA

    def error_scale(self, delta: float) -> float:
        """The relative error of the scores, roughly: their squared error is 2ᾱδ²."""
        error = (1 + 2 * self.problem.alpha) * delta**2 + self.problem.noise
        return math.sqrt(error / (error + self.Q0))

    def _usable(self, hats: Hats) -> bool:
        return all(0 < x < math.inf for x in (hats.q_hat, hats.m_hat, self.curvature(hats)))
