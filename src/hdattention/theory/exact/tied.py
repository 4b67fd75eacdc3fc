"""The tied student. Its nuclear norm gives f(x) = (x − ε)₊, with ε = 2λ̃/m̂.

A narrow one keeps only the top share κ of the eigenvalues, so its spectrum has a gap.
"""

from functools import cached_property
from typing import Any

import numpy as np
import scipy

from hdattention.support.arrays import Array
from hdattention.theory.caveats import Caveat, crowded_cut
from hdattention.theory.convolution.convolution import Convolution
from hdattention.theory.convolution.integrals import Moments, moments, squared_slope
from hdattention.theory.exact import ridgeless
from hdattention.theory.exact.spectral import NONE, Spectral, SpectralMap


class TiedMap(SpectralMap):
    epsilon: float

    @cached_property
    def stats(self) -> Moments:
        if self.law.delta == 0:  # perfect recovery
            return super().stats
        return moments(self.law, self.epsilon, self.prior.problem.kappa)

    @property
    def narrow(self) -> bool:
        return self.stats.cut > self.epsilon

    @property
    def decay_cost(self) -> float:
        return self.prior.problem.penalty * self.eta * self.stats.I

    def squared_slope(self) -> float | None:
        """The mean squared divided difference of f. It diverges where f jumps inside a bulk."""
        return None if self.narrow else squared_slope(self.law, self.epsilon, self.rank)

    def sensitivity(self) -> float | None:
        slope = self.squared_slope()
        return None if slope is None else (self.eta / self.m_hat) ** 2 * slope

    @property
    def fitted(self) -> float:
        """The share of the revealed scores that the student spends a degree of freedom on."""
        problem = self.prior.problem
        return self.stats.K / (2 * problem.alpha * problem.constraints)

    def caveats(self) -> list[Caveat]:
        if not self.narrow:
            return super().caveats()
        problem, cut = self.prior.problem, self.stats.cut
        density = float(self.law.pdf(np.array([cut]))[0])
        revealed = problem.alpha * problem.constraints
        return super().caveats() + crowded_cut(((cut - self.epsilon) * density) ** 2 / revealed)


class Thresholding(Spectral):
    """Any tied prior."""

    def mapped(self, law: Convolution, m_hat: float, eta: float, extra: Array) -> TiedMap:
        return TiedMap(self, law, 2 * self.problem.penalty / m_hat, eta, m_hat, extra)

    def recovery(self) -> float | None:
        """ᾱ from which clean labels give the target, or None if the student is too narrow."""
        return ridgeless.recovery(self.problem.target.rank, min(self.problem.kappa, 1))

    def may_recover(self) -> bool:
        needed = self.recovery()
        return needed is not None and self.problem.alpha >= needed / self.problem.constraints


class Tied(Thresholding):
    """The paper's student. Its second unknown is logit(ε/top edge), which keeps Ŝ from zero."""

    def m_hat_at(self, law: Convolution, second_unknown: float) -> float:
        if not self.has_zero_phase:
            return super().m_hat_at(law, second_unknown)
        return 2 * self.problem.penalty / (law.top * float(scipy.special.expit(second_unknown)))

    def second_unknown(self, learned: Any) -> float:
        if not self.has_zero_phase:
            return super().second_unknown(learned)
        return float(scipy.special.logit(min(learned.epsilon / learned.law.top, 1 - 1e-9)))

    def interpolation(self) -> float:
        """ᾱ at the interpolation threshold, which the κ(2 − κ) d²/2 parameters bound."""
        width = min(self.problem.kappa, 1)
        return min(self._last_exact_fit, width * (2 - width) / 2)

    @property
    def _last_exact_fit(self) -> float:
        problem = self.problem
        return ridgeless.interpolation(problem.target, problem.noise, min(problem.kappa, 1))

    def exact_fit(self) -> tuple[TiedMap, float, float | None] | None:
        problem = self.problem
        if problem.noise == 0 and self.may_recover():
            return TiedMap(self, self.blurred(0.0), 0.0, self.gain, 0.0, NONE), 0.0, None
        if problem.alpha > self._last_exact_fit / problem.constraints:
            return None
        law, epsilon, residual = ridgeless.least_norm_fit(problem)
        learned = TiedMap(self, law, epsilon, self.gain, 0.0, NONE)
        slope = learned.squared_slope()
        return learned, residual, None if slope is None else slope / learned.stats.K
