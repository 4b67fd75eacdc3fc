"""The direct student. Its Frobenius penalty only shrinks: Ŝ = η (S0 + δZ)."""

import math

from hdattention.support.arrays import Array
from hdattention.support.errors import ConvergenceError
from hdattention.theory import equations
from hdattention.theory.channel.gaussian import Hats
from hdattention.theory.convolution.convolution import Convolution
from hdattention.theory.convolution.integrals import uncut_moments
from hdattention.theory.exact.learned import LearnedMap
from hdattention.theory.exact.prior import NO_EXTRA, ExactFit, ExactPrior

_ALL_ENTRIES = 0.5  # of a symmetric matrix, over d²


class DirectPrior(ExactPrior):
    def curvature(self, hats: Hats) -> float:
        """Σ̂ + 4λ: the penalty d λ‖S‖² is a bowl too."""
        return hats.sigma_hat + 4 * self.problem.penalty

    def learned(self, law: Convolution, m_hat: float, eta: float, extra: Array) -> LearnedMap:
        """With no cut, J = Q0 + δ² and K = 1, so the equation for m is m = η Q0."""
        stats = uncut_moments(law)
        m, q = eta * self.Q0, equations.q(eta, stats.J)
        return LearnedMap(
            law=law,
            epsilon=None,
            eta=eta,
            m_hat=m_hat,
            extra=extra,
            stats=stats,
            m=m,
            q=q,
            sigma=equations.sigma(stats.K, m_hat / eta) if m_hat else math.inf,
            scores=self.scores(m, q, eta, stats),
            penalised=q,
        )

    def sensitivity(self, learned: LearnedMap) -> float:
        return learned.sigma**2

    def interpolation(self) -> float:
        return _ALL_ENTRIES

    def recovery(self) -> float:
        """It takes a constraint for each entry, whatever the target's rank."""
        return _ALL_ENTRIES if self.Q0 else 0.0

    def exact_fit(self) -> ExactFit | None:
        """The projection of the target on the `share` of directions that the samples fix."""
        noise, share = self.problem.noise, self.alpha_bar / _ALL_ENTRIES
        if noise == 0 and self.may_recover():
            return ExactFit(self.learned(self.blurred(0.0), 0.0, self.gain, NO_EXTRA), 0.0, None)
        if share > 1:
            return None
        if share == 1:
            raise ConvergenceError(
                "the direct model's norm diverges at its interpolation threshold"
            )
        error = self.Q0 * (1 - share) + noise / (2 * (1 - share))
        law = self.blurred(math.sqrt(error / share))
        return ExactFit(self.learned(law, 0.0, self.gain * share, NO_EXTRA), 0.0, replicon=share)
