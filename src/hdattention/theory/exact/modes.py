"""A tied student whose target has strong modes, which make the scores non-Gaussian.

The top K modes are kept apart: each adds (s_k/√d) F_k to the target's scores and a_k F_k to the
student's, where F_k are the coordinates of ξξᵀ − 𝟙 for the tokens' components ξ along it. The prior
then sees the strength s̃_k in place of s_k, and the K further unknowns are s̃_k − s_k.
"""

import math
from dataclasses import replace
from typing import cast

import numpy as np

from hdattention.model.problem import Problem
from hdattention.model.targets import Eigenvalues
from hdattention.model.targets.discrete import Discrete
from hdattention.support.arrays import Array
from hdattention.support.caveats import Caveat
from hdattention.theory import caveats
from hdattention.theory.channel import nodes
from hdattention.theory.channel.gaussian import Channel, Hats, LabelLaw, Scores
from hdattention.theory.channel.plain import Readout
from hdattention.theory.convolution.convolution import Atoms, Convolution
from hdattention.theory.convolution.integrals import diagonal
from hdattention.theory.exact.channel_side import RuleName
from hdattention.theory.exact.learned import LearnedMap
from hdattention.theory.exact.tied import Thresholding
from hdattention.theory.solution import Internals

_START_VARIANCE = 0.02  # of the target's: a start needs some Gaussian noise, to measure Σ̂ by


class ModeChannel(Channel):
    """The channel with F_k beside the Gaussian scores. `strengths` are the s_k/√d."""

    def __init__(self, readout: Readout, law: LabelLaw, rule: nodes.Rule, strengths: Array) -> None:
        xi = rule.extra.reshape(len(strengths), readout.patterns.shape[1], -1)
        F = np.einsum("cab,kan,kbn->kcn", readout.patterns, xi, xi, optimize=True) / 2
        # Make every second moment exact, as for the Gaussian parts.
        flat = F.reshape(-1, F.shape[-1])
        flat = nodes.whitened(flat - flat.mean(axis=1, keepdims=True))
        label = nodes.whitened(rule.label - rule.label @ flat.T / flat.shape[1] @ flat)
        self._F, self._strengths = flat.reshape(F.shape), strengths
        beyond = np.tensordot(strengths, self._F, 1)
        super().__init__(readout, law, replace(rule, label=label), beyond)

    def z(self, scores: Scores, deviation: float | Array | None = None) -> Array:
        z = super().z(scores, deviation)
        return z if scores.modes is None else z + np.tensordot(scores.modes, self._F, 1)

    def along_target(self, scale: float, extra: float = 0.0) -> Scores:
        return replace(super().along_target(scale, extra), modes=scale * self._strengths)

    def hats(self, alpha: float, scores: Scores, sigma: float) -> Hats:
        """Also the field on each mode, 2α E[g·F_k] + Σ̂ a_k."""
        hats = super().hats(alpha, scores, sigma)
        fields = 2 * alpha * np.tensordot(self._F, self.g(scores, sigma) * self.rule.weights)
        if scores.modes is not None:
            fields += hats.sigma_hat * scores.modes
        return replace(hats, fields=fields)


class ModesPrior(Thresholding):
    """
    Attributes:
        strong: the s_k that are kept apart.
    """

    def __init__(self, problem: Problem, modes: int) -> None:
        super().__init__(problem)
        values = cast(Discrete, problem.target).values
        self.modes, self.d, self.strong = modes, len(values), values[:modes].copy()
        self._rest, weights = Eigenvalues(values[modes:]).atoms
        self._rest_weights = weights * (1 - modes / self.d)
        self.kurtosis = 6 * float(self._rest_weights @ self._rest**4) / (self.d * self.Q0**2)

    def thresholded(
        self, law: Convolution, epsilon: float, m_hat: float, eta: float, extra: Array
    ) -> LearnedMap:
        """Threshold the target with s̃_k in it, and then compare the result with the true one."""
        seen = self.strong + extra
        positions = np.append(self._rest, seen)
        weights = np.append(self._rest_weights, np.full(self.modes, 1 / self.d))
        law = Convolution(Atoms(positions, weights), law.delta)
        learned = super().thresholded(law, epsilon, m_hat, eta, extra)
        # The strong modes' entries of Ŝ/η. After perfect recovery nothing has been cut from them.
        kept = diagonal(law, epsilon, learned.stats.cut, seen) if law.delta else seen
        overcount = float(extra @ kept) / self.d  # of Tr(Ŝ S0)/(ηd), had s̃_k been the truth
        m = learned.m - eta * overcount
        error = learned.stats.error + 2 * overcount - float(extra @ (self.strong + seen)) / self.d
        stats = replace(
            learned.stats, error=error, spread=self.Q0 * error - (m / eta - self.Q0) ** 2
        )
        return replace(learned, stats=stats, m=m, scores=self._scores(eta, kept, m, error))

    def _scores(self, eta: float, kept: Array, m: float, error: float) -> Scores:
        """The a_k, and the Gaussian scores of what is left of Ŝ without those entries.

        That rest is η (R0 + D), with R0 the rest of the target. Working with D keeps the digits of
        a tiny error.
        """
        miss = kept - self.strong
        along = m / eta - self.Q0 - float(miss @ self.strong) / self.d  # Tr D R0/d
        size = error - float(miss @ miss) / self.d  # Tr D²/d
        noise = self.problem.noise / 2
        Q, modes = self.signal() + noise, eta * kept / math.sqrt(self.d)
        if Q == 0:
            return Scores(0.0, eta**2 * max(size, 0), modes)
        lag = (along - noise) / Q  # the slope is η (1 + lag)
        return Scores(eta * (1 + lag), eta**2 * max(size + noise - Q * lag**2, 0), modes)

    def extra(self, hats: Hats, learned: LearnedMap | None) -> Array:
        """s̃_k = √d · field/m̂."""
        return math.sqrt(self.d) * cast(Array, hats.fields) / hats.m_hat - self.strong

    def extra_unit(self, delta: float) -> Array:
        return delta + self.error_scale(delta) * self.strong

    def signal(self) -> float:
        return float(self._rest_weights @ self._rest**2)

    @property
    def has_gauss_rule(self) -> bool:
        return False

    def rule(self, scores: Scores, level: int, twin: bool = False) -> RuleName:
        return level + 1, twin, self.modes * self.problem.tokens  # F has heavy tails

    def channel(self, rule: RuleName) -> Channel:
        points = nodes.sobol(self.readout.size, *rule)
        return ModeChannel(self.readout, self.label_law, points, self.strong / math.sqrt(self.d))

    def starts(self) -> list[Scores]:
        strengths, least = self.strong / math.sqrt(self.d), _START_VARIANCE * self.gain**2 * self.Q0
        return [
            Scores(start.slope, start.variance or least, modes=start.slope * strengths)
            for start in super().starts()
        ]

    def around_target(self, scale: float, error: float) -> Scores:
        weights = scale * self.gain * self.strong / math.sqrt(self.d)
        return replace(super().around_target(scale, error), modes=weights)

    def caveats(self, learned: LearnedMap) -> list[Caveat]:
        # The share of the revealed scores that the student spends a degree of freedom on.
        fitted = learned.stats.K / (2 * self.alpha_bar) if learned.delta else 0.0
        return super().caveats(learned) + caveats.overcorrection(fitted, self.target.kurtosis)

    def internals(self, learned: LearnedMap, rule: RuleName) -> Internals:
        atoms, strong = np.array(learned.law.target.law[1:]), self.strong + learned.extra
        return replace(super().internals(learned, rule), atoms=atoms, strong=strong)
