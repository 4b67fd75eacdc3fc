"""The direct student. Its Frobenius penalty only shrinks: Ŝ = η (S0 + δZ)."""

import math

from hdattention.support.arrays import Array
from hdattention.support.errors import ConvergenceError
from hdattention.theory.channel.averages import Conjugates
from hdattention.theory.convolution.convolution import Convolution
from hdattention.theory.exact.spectral import NONE, Spectral, SpectralMap


class Direct(Spectral):
    has_zero_phase = False

    def mapped(self, law: Convolution, m_hat: float, eta: float, extra: Array) -> SpectralMap:
        return SpectralMap(self, law, None, eta, m_hat, extra)

    def curvature(self, hats: Conjugates) -> float:
        return hats.sigma_hat + 4 * self.problem.penalty

    def interpolation(self) -> float:
        """ᾱ at the interpolation threshold: a constraint for each entry of a symmetric matrix."""
        return 0.5

    def recovery(self) -> float | None:
        """ᾱ from which clean labels give the target: no less, whatever its rank."""
        return 0.5 if self.Q0 else 0.0

    def may_recover(self) -> bool:
        return self.problem.alpha * self.problem.constraints >= 0.5

    def exact_fit(self) -> tuple[SpectralMap, float, float | None] | None:
        noise, share = self.problem.noise, 2 * self.problem.alpha * self.problem.constraints
        if noise == 0 and (share >= 1 or self.Q0 == 0):
            return self.mapped(self.blurred(0.0), 0.0, self.gain, NONE), 0.0, None
        if share > 1:
            return None
        if share == 1:
            raise ConvergenceError(
                "the direct model's norm diverges at its interpolation threshold"
            )
        error = self.Q0 * (1 - share) + noise / (2 * (1 - share))
        law = self.blurred(math.sqrt(error / share))
        return self.mapped(law, 0.0, self.gain * share, NONE), 0.0, share
