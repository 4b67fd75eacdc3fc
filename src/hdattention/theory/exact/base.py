"""The side of an exact prior that faces the channel."""

import copy
from functools import cached_property
from typing import Any, Self

import numpy as np

from hdattention.model.problem import Problem
from hdattention.support.arrays import Array
from hdattention.theory.channel import nodes
from hdattention.theory.channel.averages import Channel, Labels, Scores
from hdattention.theory.channel.patterns import patterns
from hdattention.theory.channel.readout import Readout, layer_readout

# The channel never sees these fields, and nothing that a prior caches may depend on them.
MOVABLE = ("alpha", "weight_decay", "width")


class Setting:
    """A problem's channel, and where to start. It draws another rotation if `twin` is set.

    Attributes:
        kurtosis: the excess kurtosis of the target's scores, which the theory takes to be zero.
    """

    samples = False  # whether the result depends on a sampled matrix

    def __init__(self, problem: Problem, modes: int = 0, twin: bool = False) -> None:
        self.problem, self.modes, self.twin = problem, modes, twin
        self.work = 0.0  # its own, in Newton steps of a node, since the budget last took it
        self.gain = problem.target_beta / problem.beta
        self.patterns, self.shares = patterns(problem.sample_loss, problem.tokens, True)
        self.Q0, self.kurtosis = problem.target.second_moment, problem.target.kurtosis

    def moved(self, problem: Problem) -> Self:
        """This prior for a problem that differs only in `MOVABLE` fields."""
        other = copy.copy(self)
        other.problem = problem
        return other

    def take_work(self) -> float:
        work, self.work = self.work, 0.0
        return work

    @property
    def has_zero_phase(self) -> bool:
        """Whether enough weight decay makes Ŝ exactly zero."""
        return self.problem.weight_decay > 0

    @property
    def zero(self) -> Scores:
        """The scores of Ŝ = 0."""
        return Scores(0.0, 0.0)

    def starts(self) -> list[Scores]:
        """Scores to relax from, the most promising first."""
        problem = self.problem
        known = 1 / (1 + 0.4 / (problem.alpha * problem.constraints))
        variance = 0.2 * known * self.gain**2 * float(self.law.variance.max())
        # Close to the zero phase the first guess can be too large for any Σ to fit it.
        starts = [Scores(0.7 * known * self.gain, variance), self.zero]
        if problem.noise == 0:
            # The error may be of order λ/α, and relaxing takes long to come down that far.
            error = problem.penalty / (problem.beta**2 * problem.alpha)
            first = error < 0.1 * self.gain and self.may_recover()
            starts.insert(0 if first else 1, Scores(self.gain, error**2))
        return starts

    def may_recover(self) -> bool:
        """Whether there are enough samples to recover the target from clean labels."""
        return self.problem.alpha * self.problem.constraints >= 1

    @cached_property
    def law(self) -> Labels:
        """The law of the labels' scores."""
        signal = np.broadcast_to(self.signal(), (len(self.shares), 1))
        return Labels(signal, np.full(signal.shape, self.problem.noise / 2), self.shares, self.gain)

    def signal(self) -> float | Array:
        """The variance that S0 gives each coordinate."""
        return self.Q0

    @cached_property
    def readout(self) -> Readout:
        return layer_readout(self.problem, self.problem.beta, self.patterns)

    @property
    def gaussian_rule(self) -> bool:
        """Whether the nodes are a Gauss rule, and not Sobol points."""
        return self.problem.tokens == 2 and self.readout.loss.ignores_row_shifts

    def rule(self, scores: Scores, level: int, twin: bool = False) -> tuple[int, ...]:
        """Numbers that name the nodes which resolve these scores, and the best predictor's."""
        if not self.gaussian_rule:
            return level, twin
        sharpest = max(np.max(scores.variance), self._best_variance) * self.problem.beta**2
        return nodes.gauss_orders(level, self._label_sharpness, sharpest)

    def channel(self, rule: tuple[int, ...]) -> Channel:
        build: Any = nodes.gauss if self.gaussian_rule else nodes.sobol
        return Channel(self.readout, self.law, build(self.readout.size, *rule))

    @cached_property
    def _best_variance(self) -> float:
        return float(np.max(self.law.along_target(self.gain).variance))

    @cached_property
    def _label_sharpness(self) -> float:
        return self.problem.target_beta**2 * float(self.law.variance.max())
