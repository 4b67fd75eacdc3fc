"""The side of an exact prior that faces the channel: the labels, the nodes, and first guesses."""

import copy
from functools import cached_property
from typing import Self

import numpy as np

from hdattention.model.problem import Problem
from hdattention.support.arrays import Array
from hdattention.theory.channel import nodes
from hdattention.theory.channel.gaussian import Channel, LabelLaw, Scores
from hdattention.theory.channel.patterns import patterns
from hdattention.theory.channel.plain import Readout
from hdattention.theory.channel.readout import layer_readout

RuleName = tuple[int, ...]  # the arguments of `nodes.gauss` or `nodes.sobol`

# The channel never sees these fields, and nothing that a prior caches may depend on them.
MOVABLE = ("alpha", "weight_decay", "width")
ZERO = Scores(0.0, 0.0)  # those of Ŝ = 0

# A first guess has the rough shape of a learning curve: at ᾱ = `_HALF_KNOWN` it has half of its
# final slope and variance. Only the time that a solve takes depends on these.
_HALF_KNOWN, _FINAL_SLOPE, _FINAL_VARIANCE = 0.4, 0.7, 0.2
_SMALL_ERROR = 0.1  # relative: below it, a guess at perfect recovery comes first


class ChannelSide:
    """
    Attributes:
        gain: β0/β, the multiple of S0 that fits clean labels.
        diagonal_shares: how much of each coordinate of the scores lies on the diagonal of H.
        kurtosis: the excess kurtosis of those scores of the target that are taken to be Gaussian.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.gain = problem.target_beta / problem.beta
        self.patterns, self.diagonal_shares = patterns(problem.sample_loss, problem.tokens, True)
        self.Q0, self.kurtosis = problem.target.second_moment, problem.target.kurtosis

    def moved(self, problem: Problem) -> Self:
        """This prior for a problem that differs only in `MOVABLE` fields."""
        other = copy.copy(self)
        other.problem = problem
        return other

    @property
    def alpha_bar(self) -> float:
        """ᾱ, the scores that the samples reveal, over d²."""
        return self.problem.alpha * self.problem.constraints

    def signal(self) -> float | Array:
        """The variance that S0 gives each coordinate."""
        return self.Q0

    @cached_property
    def label_law(self) -> LabelLaw:
        signal = np.broadcast_to(self.signal(), (len(self.patterns), 1))
        noise = np.full(signal.shape, self.problem.noise / 2)
        return LabelLaw(signal, noise, self.diagonal_shares, self.gain)

    @cached_property
    def readout(self) -> Readout:
        return layer_readout(self.problem, self.problem.beta, self.patterns)

    @property
    def has_gauss_rule(self) -> bool:
        """Whether the averages have so few dimensions that a Gauss rule beats Sobol points."""
        return self.problem.tokens == 2 and self.readout.loss.ignores_row_shifts

    def rule(self, scores: Scores, level: int, twin: bool = False) -> RuleName:
        """The nodes that resolve these scores, and the best predictor's."""
        if not self.has_gauss_rule:
            return level, twin
        widest = max(np.max(scores.variance), self._best_variance)
        label_variance = self.problem.target_beta**2 * self._largest_Q
        return nodes.gauss_orders(level, label_variance, self.problem.beta**2 * widest)

    def channel(self, rule: RuleName) -> Channel:
        if self.has_gauss_rule:
            return Channel(self.readout, self.label_law, nodes.gauss(self.readout.size, *rule))
        return Channel(self.readout, self.label_law, nodes.sobol(self.readout.size, *rule))

    def starts(self) -> list[Scores]:
        """Scores to relax from, the most promising first."""
        problem, gain = self.problem, self.gain
        known = self.alpha_bar / (self.alpha_bar + _HALF_KNOWN)
        variance = _FINAL_VARIANCE * known * gain**2 * self._largest_Q
        usual = Scores(_FINAL_SLOPE * known * gain, variance)
        # Close to the zero phase the usual guess can be too large for any Σ to fit it.
        if problem.noise > 0:
            return [usual, ZERO]
        # With clean labels the error may be of order λ/α, and relaxing is slow to come that far.
        error = problem.penalty / (problem.beta**2 * problem.alpha)
        recovered = Scores(gain, error**2)
        if error < _SMALL_ERROR * gain and self.may_recover():
            return [recovered, usual, ZERO]
        return [usual, recovered, ZERO]

    def around_target(self, scale: float, error: float) -> Scores:
        """The scores of a multiple of the student that fits clean labels, with a relative error."""
        variance = (error * self.gain) ** 2 * self.Q0
        return self.label_law.along_target(scale * self.gain, variance)

    def may_recover(self) -> bool:
        """Whether there are enough samples to recover the target from clean labels."""
        raise NotImplementedError

    @cached_property
    def _best_variance(self) -> float:
        return float(np.max(self.label_law.along_target(self.gain).variance))

    @cached_property
    def _largest_Q(self) -> float:
        return float(self.label_law.Q.max())
