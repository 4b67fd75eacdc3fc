"""The tied student. Its nuclear norm gives f(x) = (x − ε)₊, with ε = 2λ̃/m̂.

A narrow one keeps only the top share κ of the eigenvalues, so its spectrum has a gap.
"""

import math

import numpy as np

from hdattention.support.arrays import Array
from hdattention.support.caveats import Caveat
from hdattention.theory import caveats, equations
from hdattention.theory.convolution.convolution import Convolution
from hdattention.theory.convolution.integrals import moments, squared_slope, uncut_moments
from hdattention.theory.exact import ridgeless
from hdattention.theory.exact.learned import LearnedMap
from hdattention.theory.exact.prior import ExactFit, ExactPrior

_INSIDE_EDGE = 1e-9  # how far below the top edge a start may put ε, relative to it


class Thresholding(ExactPrior):
    """Any tied prior."""

    def learned(self, law: Convolution, m_hat: float, eta: float, extra: Array) -> LearnedMap:
        epsilon = equations.epsilon(self.problem.penalty, m_hat)
        return self.thresholded(law, epsilon, m_hat, eta, extra)

    def thresholded(
        self, law: Convolution, epsilon: float, m_hat: float, eta: float, extra: Array
    ) -> LearnedMap:
        """Ŝ = η ReLU(S0 + δZ − ε), with the three equations that close the loop."""
        stats = moments(law, epsilon, self.problem.kappa) if law.delta else uncut_moments(law)
        q = equations.q(eta, stats.J)
        m = equations.m(eta, law.delta, epsilon, stats.I, stats.J, stats.K)
        sigma = equations.sigma(stats.K, sigma_hat=m_hat / eta) if m_hat else math.inf
        return LearnedMap(
            law=law,
            epsilon=epsilon,
            eta=eta,
            m_hat=m_hat,
            extra=extra,
            stats=stats,
            m=m,
            q=q,
            sigma=sigma if stats.J > 0 else 0.0,
            scores=self.scores(m, q, eta, stats),
            penalised=eta * stats.I,
        )

    @property
    def has_zero_phase(self) -> bool:
        return self.problem.weight_decay > 0

    def sensitivity(self, learned: LearnedMap) -> float | None:
        slope = _squared_slope(learned)
        return None if slope is None else slope * (learned.eta / learned.m_hat) ** 2

    def caveats(self, learned: LearnedMap) -> list[Caveat]:
        found = caveats.dominant_mode(self.kurtosis, remedy=isinstance(self, TiedPrior))
        if learned.is_narrow:
            cut = learned.stats.cut
            gap, density = cut - (learned.epsilon or 0), float(learned.law.pdf(np.array([cut]))[0])
            found += caveats.crowded_cut((gap * density) ** 2 / self.alpha_bar)
        return found

    def interpolation(self) -> float:
        """It is never more than the κ(2 − κ) d²/2 parameters allow."""
        return min(self._last_exact_fit, self._width * (2 - self._width) / 2)

    def recovery(self) -> float | None:
        return ridgeless.recovery(self.target.rank, self._width)

    def exact_fit(self) -> ExactFit | None:
        problem = self.problem
        if problem.noise == 0 and self.may_recover():
            return ExactFit(self._fitting(self.blurred(0.0), 0.0), 0.0, None)
        if problem.alpha > self._last_exact_fit / problem.constraints:
            return None
        law, epsilon, residual = ridgeless.least_norm_fit(
            self.target, self.alpha_bar, problem.noise, problem.kappa
        )
        learned = self._fitting(law, epsilon)
        slope = _squared_slope(learned)
        return ExactFit(learned, residual, None if slope is None else slope / learned.stats.K)

    def _fitting(self, law: Convolution, epsilon: float) -> LearnedMap:
        """An exact fit has η = β0/β and m̂ = 0, and no further unknown departs from 0."""
        extra = np.zeros(self.modes)
        return self.thresholded(law, epsilon, 0.0, self.gain, extra)

    @property
    def _width(self) -> float:
        return min(self.problem.kappa, 1)  # further columns stay unused

    @property
    def _last_exact_fit(self) -> float:
        return ridgeless.interpolation(self.target, self.problem.noise, self._width)


class TiedPrior(Thresholding):
    """The paper's student. Its second unknown is logit(ε/top edge), which keeps Ŝ from zero."""

    def m_hat_at(self, law: Convolution, second_unknown: float) -> float:
        if not self.has_zero_phase:
            return super().m_hat_at(law, second_unknown)
        epsilon = law.top / (1 + math.exp(-second_unknown))
        return 2 * self.problem.penalty / epsilon

    def second_unknown(self, learned: LearnedMap) -> float:
        if not learned.epsilon:
            return super().second_unknown(learned)
        share = min(learned.epsilon / learned.law.top, 1 - _INSIDE_EDGE)
        return math.log(share / (1 - share))


def _squared_slope(learned: LearnedMap) -> float | None:
    """The mean squared divided difference of f. It diverges where f jumps inside a bulk."""
    if learned.is_narrow:
        return None
    return squared_slope(learned.law, learned.epsilon or 0.0, learned.rank)
