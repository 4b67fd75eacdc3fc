"""A tied student whose target has strong modes, which make the scores non-Gaussian.

The top K modes are kept apart: each adds (s_k/√d) F_k to the target's scores and a_k F_k to the
student's, where F_k are the coordinates of ξξᵀ − 𝟙 for the tokens' components ξ along it. The prior
then sees the strength s̃_k in place of s_k, and the K further unknowns are s̃_k − s_k.
"""

import dataclasses
import math
from functools import cached_property
from typing import Any

import numpy as np

from hdattention.model.targets import Eigenvalues
from hdattention.support.arrays import Array
from hdattention.theory.caveats import Caveat, overcorrection
from hdattention.theory.channel import nodes
from hdattention.theory.channel.averages import Channel, Conjugates, Labels, Scores, of
from hdattention.theory.channel.readout import Readout
from hdattention.theory.convolution.convolution import Atoms, Convolution
from hdattention.theory.convolution.integrals import Moments, diagonal, moments
from hdattention.theory.exact.spectral import SpectralMap
from hdattention.theory.exact.tied import Thresholding, TiedMap


class ModeChannel(Channel):
    """The channel with F_k beside the Gaussian scores. `strengths` are the s_k/√d."""

    def __init__(self, readout: Readout, law: Labels, rule: nodes.Rule, strengths: Array) -> None:
        xi = rule.extra.reshape(len(strengths), readout.patterns.shape[1], -1)
        F = np.einsum("cab,kan,kbn->kcn", readout.patterns, xi, xi, optimize=True) / 2
        # Make every second moment exact, as for the Gaussian parts.
        flat = F.reshape(-1, F.shape[-1])
        flat = nodes.whitened(flat - flat.mean(axis=1, keepdims=True))
        label = nodes.whitened(rule.label - rule.label @ flat.T / flat.shape[1] @ flat)
        super().__init__(readout, law, dataclasses.replace(rule, label=label))
        self._F, self._strengths = flat.reshape(F.shape), strengths
        self.exact = self.exact + law.gain * np.tensordot(strengths, self._F, 1)

    def student(self, scores: Scores, deviation: float | Array) -> Array:
        z = super().student(scores, deviation)
        return z if scores.modes is None else z + np.tensordot(scores.modes, self._F, 1)

    def along_target(self, scale: float, extra: float = 0.0) -> Scores:
        return dataclasses.replace(
            super().along_target(scale, extra), modes=scale * self._strengths
        )

    def conjugates(self, alpha: float, scores: Scores, sigma: float) -> Conjugates:
        """Also the field on each mode, 2α E[g·F_k] + Σ̂ a_k."""
        hats, (g, owner, weights) = (
            super().conjugates(alpha, scores, sigma),
            self.forces(scores, sigma),
        )
        field = 2 * alpha * np.tensordot(of(self._F, owner), g * weights)
        own = 0.0 if scores.modes is None else hats.sigma_hat * scores.modes
        return dataclasses.replace(hats, modes=field + own)


class ModesMap(TiedMap):
    prior: "Modes"

    @cached_property
    def _own(self) -> tuple[Moments, Array]:
        """The statistics against the target with s̃_k, and the strong modes' entries of Ŝ/η."""
        stats = moments(self.law, self.epsilon, self.prior.problem.kappa)
        return stats, diagonal(self.law, self.epsilon, stats.cut, self.prior.strong + self.extra)

    @cached_property
    def stats(self) -> Moments:
        (stats, kept), prior = self._own, self.prior
        bias = float(self.extra @ kept) / prior.d
        error = (
            stats.error + 2 * bias - float(self.extra @ (2 * prior.strong + self.extra)) / prior.d
        )
        overlap = stats.overlap - bias
        spread = prior.Q0 * error - (overlap - prior.Q0) ** 2
        return dataclasses.replace(stats, overlap=overlap, error=error, spread=spread)

    @cached_property
    def scores(self) -> Scores:
        prior, weights = self.prior, self.eta * self._own[1] / math.sqrt(self.prior.d)
        m = self.m - float(weights @ prior.strong) / math.sqrt(prior.d)
        slope = m / Q if (Q := float(prior.law.variance.max())) else 0.0
        return Scores(slope, max(self.q - float(weights @ weights) - slope * m, 0), modes=weights)

    def arrays(self) -> dict[str, Array]:
        return {
            "blurred": np.array(self.law.target.law[1:]),
            "strong": self.prior.strong + self.extra,
        }

    def caveats(self) -> list[Caveat]:
        return super().caveats() + overcorrection(self.fitted)


class Modes(Thresholding):
    gaussian_rule = False

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        target: Any = self.problem.target
        self.d, self.strong = target.d, target.values[: self.modes].copy()  # the s_k kept apart
        positions, weights = Eigenvalues(target.values[self.modes :]).atoms
        self._rest = positions, weights * (1 - self.modes / self.d)
        self.kurtosis = 6 * float(self._rest[1] @ positions**4) / (self.d * self.Q0**2)

    def signal(self) -> float:
        return self._rest[1] @ self._rest[0] ** 2

    def rule(self, scores: Scores, level: int, twin: bool = False) -> tuple[int, ...]:
        return level + 1, twin, self.modes * self.problem.tokens  # F has heavy tails

    def channel(self, rule: tuple[int, ...]) -> Channel:
        points = nodes.sobol(self.readout.size, *rule)
        return ModeChannel(self.readout, self.law, points, self.strong / math.sqrt(self.d))

    def starts(self) -> list[Scores]:
        weights, least = self.strong / math.sqrt(self.d), 0.02 * self.gain**2 * self.Q0
        return [
            Scores(start.slope, start.variance or least, modes=start.slope * weights)
            for start in super().starts()
        ]

    def mapped(self, law: Convolution, m_hat: float, eta: float, extra: Array) -> ModesMap:
        positions, weights = self._rest
        seen = Atoms(
            np.append(positions, self.strong + extra),
            np.append(weights, np.full(self.modes, 1 / self.d)),
        )
        epsilon = 2 * self.problem.penalty / m_hat
        return ModesMap(self, Convolution(seen, law.delta), epsilon, eta, m_hat, extra)

    def extra(self, hats: Conjugates, learned: SpectralMap | None) -> Array:
        """s̃_k = √d · field/m̂."""
        field: Any = hats.modes
        return math.sqrt(self.d) * field / hats.m_hat - self.strong

    def extra_unit(self, delta: float) -> Array:
        return delta + self.error_scale(delta) * self.strong
