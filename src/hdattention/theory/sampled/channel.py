"""The channel for any joint law of the scores, and any number of heads.

These are the channel's equations of `theory/equations.py`, with matrices in place of numbers.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hdattention.support.arrays import Array
from hdattention.theory.channel.averages import Averages, Samples
from hdattention.theory.channel.nodes import Rule
from hdattention.theory.channel.plain import Readout
from hdattention.theory.channel.readout import mixed
from hdattention.theory.sampled.algebra import divided, power

_ROUNDING = 1e-9  # an entry of the metric below this is zero


@dataclass(frozen=True, eq=False)
class JointScores:
    """z = slope·u + deviation·ζ, where the labels' scores are Q^½ u. All three are matrices.

    If scores have a mean, u ends in a constant 1, and the last column of the slope is that mean.
    The response of a sample's scores is a matrix, written Σ·metric² with Σ its mean eigenvalue. In
    the coordinates metric⁻¹ h it is the number Σ again, so the same proximal solver serves.
    """

    slope: Array
    deviation: Array
    metric: Array


class MatrixHats(NamedTuple):
    """q̂, m̂ and Σ̂ over a sample's coordinates. On average g = m̂ (z0 − E z0) − Σ̂ z + offset."""

    q_hat: Array
    m_hat: Array
    sigma_hat: Array
    offset: Array  # empty if scores have no mean


class JointChannel(Averages[JointScores]):
    """Coordinates run over the heads, and within each over its patterns.

    Args:
        readout: that of the student's heads.
        target: that of the target's heads, which makes the labels.
        Q: the covariance of the target's scores, with their noise.
        mean: their mean as a column, or no column.
        fitting: the matrix from those scores to a student's that would fit them best.

    Attributes:
        root: the labels' scores are this times u. It is Q^½, and then their mean.
        fitting: the slope of that best student.
    """

    def __init__(
        self, readout: Readout, target: Readout, rule: Rule, Q: Array, mean: Array, fitting: Array
    ) -> None:
        u = np.vstack([rule.label[: target.size], np.ones((mean.shape[1], len(rule.weights)))])
        rule = replace(rule, label=u, zeta=rule.zeta[: readout.size])
        self.root, self.inverse_root = np.hstack([power(Q, 0.5), mean]), power(Q, -0.5)
        self.fitting = fitting @ self.root
        self._exact = self.fitting @ rule.label
        super().__init__(readout, rule, readout.packed(target.shown(self.root @ rule.label)))

    def hats(self, alpha: float, scores: JointScores, sigma: float) -> MatrixHats:
        """q̂ = 2α E g gᵀ, Σ̂ = −2α E g ζᵀ deviation⁻¹ and m̂ = (2α E g uᵀ + Σ̂ slope) Q^−½."""
        g = np.linalg.inv(sigma * scores.metric) @ self.settle(scores, sigma).shift
        weighted = 2 * alpha * g * self.rule.weights
        sigma_hat = -divided(weighted @ self.rule.zeta.T, scores.deviation)
        along_u = weighted @ self.rule.label.T + sigma_hat @ scores.slope
        pull, offset = np.hsplit(along_u, [len(self.inverse_root)])
        return MatrixHats(weighted @ g.T, pull @ self.inverse_root, sigma_hat, offset.ravel())

    def z(self, scores: JointScores) -> Array:
        return scores.slope @ self.rule.label + scores.deviation @ self.rule.zeta

    def samples(self, scores: JointScores) -> Samples:
        # Where the metric is sparse so are the patterns, which the compiled losses exploit.
        metric = np.where(np.abs(scores.metric) > _ROUNDING, scores.metric, 0)
        back = np.linalg.inv(metric)
        return Samples(
            readout=mixed(self.readout, metric),
            z=back @ self.z(scores),
            exact=back @ self._exact,
            known=float(np.linalg.norm(scores.slope) / (np.linalg.norm(self.fitting) or 1)),
            deviation=float(np.linalg.norm(scores.deviation) / self.readout.size**0.5),
        )

    def stein_vector(self, scores: JointScores) -> Array:
        return scores.metric @ np.linalg.inv(scores.deviation) @ self.rule.zeta
