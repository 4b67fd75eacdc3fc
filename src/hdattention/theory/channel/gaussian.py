"""The exact priors' channel: from the law of the scores to the hats (m̂, q̂, Σ̂).

The scores' coordinates are independent Gaussians, and share one Σ.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hdattention.support.arrays import Array
from hdattention.theory import equations, scalar
from hdattention.theory.channel.averages import Averages, Samples
from hdattention.theory.channel.nodes import Rule
from hdattention.theory.channel.plain import Readout
from hdattention.theory.scalar import TINY

# Σ̂ is a difference over ±σ. Rounding swamps it unless σ² is this share of the squared error.
_LEAST_VARIANCE = 1e-12


@dataclass(frozen=True, eq=False)
class Scores:
    """The student's scores given the labels': z = slope·z0 + √variance·ζ.

    Attributes:
        slope: m/Q. It is one number, or a column with one for each coordinate.
        variance: q − m²/Q, likewise.
        modes: the student's weights a_k on modes that are kept apart.
    """

    slope: float | Array
    variance: float | Array
    modes: Array | None = None


@dataclass(frozen=True, eq=False)
class Hats:
    """m̂, q̂ and Σ̂, summed over all coordinates.

    Attributes:
        diagonal_m_hat, diagonal_sigma_hat: the same sums over a token's scores with itself.
        fields: the force on each mode that is kept apart.
    """

    m_hat: float
    q_hat: float
    sigma_hat: float
    diagonal_m_hat: float
    diagonal_sigma_hat: float
    fields: Array | None = None


@dataclass(frozen=True, eq=False)
class LabelLaw:
    """The law of the labels' scores z0, with a row for each coordinate."""

    signal: Array  # the variance that S0 gives, (k, 1)
    noise: Array  # and that the label noise gives
    diagonal_shares: Array  # how much of each coordinate lies on the diagonal of H, (k,)
    gain: float  # β0/β, the multiple of z0 that fits the label

    @cached_property
    def Q(self) -> Array:
        return self.signal + self.noise

    def along_target(self, scale: float, extra: float = 0.0) -> Scores:
        """The scores of scale·S0, plus independent ones of variance `extra`."""
        share = self.signal / np.maximum(self.Q, TINY)
        return Scores(scale * share, scale**2 * share * self.noise + extra)


class Floor(NamedTuple):
    scale: float  # η*, the multiple of S0 with the least test error
    error: float  # e0, that error


class Channel(Averages[Scores]):
    """`beyond` is any part of the labels' scores that is not Gaussian."""

    def __init__(
        self, readout: Readout, law: LabelLaw, rule: Rule, beyond: Array | float = 0.0
    ) -> None:
        self.law, self.z0 = law, np.sqrt(law.Q) * rule.label
        self.exact = law.gain * (self.z0 + beyond)
        super().__init__(readout, rule, readout.labels(self.exact))

    def hats(self, alpha: float, scores: Scores, sigma: float) -> Hats:
        """The channel's three equations."""
        g, weights, Q = self.g(scores, sigma), self.rule.weights, self.law.Q[:, 0]
        if sigma == 0:  # Ŝ = 0 has no noise to integrate by parts over
            sigma_hat = 2 * alpha * weights @ np.diagonal(self._at_zero[2])
        else:
            deviation = self._deviation(scores)[:, 0]
            sigma_hat = equations.sigma_hat(alpha, g, self.rule.zeta, deviation, weights)
        # Where the labels do not vary, m̂ multiplies nothing. Any positive value will do.
        slope = np.where(Q > 0, np.ravel(scores.slope), self.law.gain)
        m_hat = equations.m_hat(alpha, g, self.z0, np.maximum(Q, TINY), slope, sigma_hat, weights)
        q_hat = equations.q_hat(alpha, g, weights)
        return Hats(
            m_hat=float(m_hat.sum()),
            q_hat=float(q_hat.sum()),
            sigma_hat=float(sigma_hat.sum()),
            diagonal_m_hat=float(m_hat @ self.law.diagonal_shares),
            diagonal_sigma_hat=float(sigma_hat @ self.law.diagonal_shares),
        )

    def g(self, scores: Scores, sigma: float) -> Array:
        """The force of each node. At Σ = 0, which belongs to Ŝ = 0, it is −∇ℓ(0)."""
        if sigma == 0:
            return -self._at_zero[1]
        return equations.g(self.settle(scores, sigma).shift, sigma)

    def z(self, scores: Scores, deviation: float | Array | None = None) -> Array:
        """`deviation` takes the place of √variance."""
        if deviation is None:
            deviation = np.sqrt(np.maximum(scores.variance, 0))
        return equations.z(self.z0, self.rule.zeta, scores.slope, deviation)

    def samples(self, scores: Scores) -> Samples:
        deviation, known = self._deviation(scores), float(np.max(scores.slope)) / self.law.gain
        z = self.z(scores, deviation)
        return Samples(self.readout, z, self.exact, known, float(deviation.max()))

    def stein_vector(self, scores: Scores) -> Array:
        return self.rule.zeta / self._deviation(scores)

    def along_target(self, scale: float, extra: float = 0.0) -> Scores:
        return self.law.along_target(scale, extra)

    @cached_property
    def floor(self) -> Floor:
        gain = self.law.gain

        def error(scale: float) -> float:
            return self.test_error(self.along_target(scale))

        fits_exactly = not self.law.noise.any() and self.readout.loss.fits_scores
        if fits_exactly or error(0.0) == error(gain):  # the latter if the target is zero
            return Floor(gain, error(gain))
        # Label noise flattens the mean label, so the best scale is usually a little under the gain.
        return Floor(*scalar.minimum_near(error, 0.7 * gain, 0.9 * gain, precision=1e-6))

    @cached_property
    def _at_zero(self) -> tuple[Array, Array, Array]:
        return self.readout.derivatives(np.zeros(self.z0.shape), self.labels)

    def _deviation(self, scores: Scores) -> Array:
        """σ for each coordinate, (k, 1)."""
        least = (scores.slope - self.law.gain) ** 2 * self._least_variance
        return np.sqrt(np.maximum(scores.variance, least))

    @cached_property
    def _least_variance(self) -> Array:
        return np.full(self.law.Q.shape, _LEAST_VARIANCE * self.law.Q.max())
