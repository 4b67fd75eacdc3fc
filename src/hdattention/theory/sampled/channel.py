"""The channel for any joint law of the scores, and any number of heads."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hdattention.support.arrays import Array
from hdattention.theory.channel.averages import Averages, of
from hdattention.theory.channel.nodes import Rule
from hdattention.theory.channel.readout import Readout
from hdattention.theory.sampled.algebra import divided, power

_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class JointScores:
    """z = slope·u + deviation·ζ, where the labels' scores are Q^½ u. All three are matrices.

    A sample's scores respond to it with Σ·metric².
    """

    slope: Array
    deviation: Array
    metric: Array


class JointChannel(Averages):
    """Coordinates run over the heads, and within each over its patterns.

    Args:
        readout: that of the student's heads.
        target: that of the target's heads, which makes the labels.
        Q: the covariance of the target's scores, with their noise.
        fitting: the matrix from those scores to a student's that would fit them best.
    """

    def __init__(
        self, readout: Readout, target: Readout, rule: Rule, Q: Array, fitting: Array
    ) -> None:
        rule = Rule(rule.label[: target.size], rule.zeta[: readout.size], rule.weights, rule.extra)
        super().__init__(readout, rule)
        self.root, self.inverse_root = power(Q, 0.5), power(Q, -0.5)
        self.fitting = fitting @ self.root
        self.labels = readout.packed(target.shown(self.root @ rule.label))

    def student(self, scores: JointScores) -> Array:
        return scores.slope @ self.rule.label + scores.deviation @ self.rule.zeta

    def test_error(self, scores: JointScores) -> float:
        return float(self.rule.weights @ self.readout.value(self.student(scores), self.labels))

    def conjugates(self, scores: JointScores, sigma: float) -> tuple[Array, Array, Array]:
        """E g gᵀ, the pull along the labels' scores, and −E ∂g/∂z by Stein's lemma."""
        pulled, rule = self._pull(scores, sigma), self.rule
        g = np.linalg.solve(scores.metric, np.eye(self.readout.size) / sigma) @ pulled.shift
        force = g * pulled.weights
        curvature = -divided(force @ of(rule.zeta, pulled.owner).T, scores.deviation)
        pull = force @ of(rule.label, pulled.owner).T + curvature @ scores.slope
        return force @ g.T, pull @ self.inverse_root, curvature

    @cached_property
    def _exact(self) -> Array:
        return self.fitting @ self.rule.label

    def _whitened_noise(self, scores: JointScores) -> Array:
        return scores.metric @ np.linalg.inv(scores.deviation) @ self.rule.zeta

    def _isotropic(self, scores: JointScores) -> tuple[Readout, Array, Array, float, float]:
        # Where the metric is sparse so are the patterns, which the compiled losses exploit.
        metric = np.where(np.abs(scores.metric) > _ROUNDING, scores.metric, 0)
        back, size = np.linalg.inv(metric), np.linalg.norm(scores.deviation)
        known = np.linalg.norm(scores.slope) / (np.linalg.norm(self.fitting) or 1)
        z, exact = back @ self.student(scores), back @ self._exact
        return self.readout.mixed(metric), z, exact, float(known), float(size / len(z) ** 0.5)
