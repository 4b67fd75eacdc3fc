"""Averages over samples that every theory needs, whatever the law of the scores."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from hdattention.support.arrays import Array
from hdattention.support.errors import ConvergenceError
from hdattention.theory import equations
from hdattention.theory.channel.nodes import Rule
from hdattention.theory.channel.plain import Readout
from hdattention.theory.channel.proximal import REACH, norm, squared_norm

ScoreLaw = TypeVar("ScoreLaw")

# A node is *fragile* if its descent met a curvature below this. A convex loss gives at least 1, and
# a minimum vanishes at 0. The margin must cover what a change of `_NEARBY` can do.
_FRAGILE = 0.5
_NEARBY = 0.1  # relative change of the scores' law and of Σ
_LARGEST_GRAIN = 0.01  # a larger residual shows no root, whatever the nodes: false stalls reach it
_OVERHEAD = 1000  # what a call of the descent costs, in Newton steps of one node
# ∂g/∂z has poles where h* jumps, and a node that lands on one must not stand for its whole cell. So
# none may add more than this share to the mean of its trace or of its squared norm, in units of the
# largest value for a convex loss, unless it is within `_USUAL_SIZE` times that value.
_POLE_SHARE, _USUAL_SIZE = 1e-3, 4


class Samples(NamedTuple):
    """The proximal problem at each node, in coordinates in which all scores share one Σ.

    Attributes:
        exact: the scores that would fit the label.
        known: the slope of z along the label's scores, over that of `exact`.
        deviation: the size of the rest of z.
    """

    readout: Readout
    z: Array
    exact: Array
    known: float
    deviation: float


@dataclass(frozen=True, eq=False)
class Settled(Generic[ScoreLaw]):
    """Where the samples settle under these scores and this Σ: at h* = z + shift."""

    scores: ScoreLaw
    sigma: float
    samples: Samples
    shift: Array
    fragile: Array  # whether each node is near a jump

    @cached_property
    def h(self) -> Array:
        return self.samples.z + self.shift


class Stability(NamedTuple):
    mean_norm: float  # E‖∂g/∂z‖²_F, the channel's factor in the replicon
    jump_share: float  # 1 − Σ̂/Σ̂_smooth


class Averages(ABC, Generic[ScoreLaw]):
    """Averages over the nodes of one rule.

    Attributes:
        work: the Newton steps so far, summed over nodes.
    """

    def __init__(self, readout: Readout, rule: Rule, labels: Array) -> None:
        self.readout, self.rule, self.labels = readout, rule, labels
        self.work = 0
        self._last: Settled[ScoreLaw] | None = None
        self._anchor = np.full(3, np.inf)  # where every node last descended from its label

    @abstractmethod
    def z(self, scores: ScoreLaw) -> Array:
        """The student's scores at each node, had that sample been left out."""

    @abstractmethod
    def samples(self, scores: ScoreLaw) -> Samples:
        """The proximal problems that these scores pose."""

    @abstractmethod
    def stein_vector(self, scores: ScoreLaw) -> Array:
        """The v with E[g·v] = E Tr ∂g/∂z, in the coordinates of `samples`."""

    def test_error(self, scores: ScoreLaw) -> float:
        losses = self.readout.value(self.z(scores), self.labels)
        return equations.test_error(losses, self.rule.weights)

    def fit(self, scores: ScoreLaw, sigma: float) -> float:
        """E ℓ(h*), the mean loss of a training sample."""
        if sigma == 0:
            return self.test_error(scores)
        settled = self.settle(scores, sigma)
        return float(self.rule.weights @ settled.samples.readout.value(settled.h, self.labels))

    def settle(self, scores: ScoreLaw, sigma: float) -> Settled[ScoreLaw]:
        """Solve each node's proximal problem, by a descent from its label.

        Near the last point, a node that was far from any jump has only one minimum within reach.
        It starts from where that was, and ends at the same place in fewer steps.
        """
        last = self._last
        if last and last.scores is scores and last.sigma == sigma:
            return last
        samples = self.samples(scores)
        if not samples.deviation > 0:
            raise ConvergenceError("the scores lost all their noise to rounding")
        starts = samples.exact - samples.z
        here = np.array([samples.known, math.log(samples.deviation), math.log(sigma)])
        if last and np.abs(here - self._anchor).max() <= _NEARBY:
            starts = np.where(last.fragile, starts, last.shift)
        else:
            self._anchor = here
        minima = samples.readout.descend(samples.z, self.labels, starts, sigma)
        self.work += minima.work + _OVERHEAD
        self._last = Settled(scores, sigma, samples, minima.shift, minima.firmness < _FRAGILE)
        return self._last

    def forget(self) -> None:
        """Have every node start from its label next time."""
        self._last = None

    def grain(self, scores: ScoreLaw, sigma: float) -> float:
        """The most that one node changes E‖g‖², relative to it, if it jumps near this Σ.

        The equations jump by about as much, so they may have no solution with a smaller residual.
        """
        if sigma == 0:
            return 0.0
        settled, weights = self.settle(scores, sigma), self.rule.weights
        nodes = np.flatnonzero(settled.fragile)
        if not nodes.size:
            return 0.0
        readout, z, exact = settled.samples.readout, settled.samples.z, settled.samples.exact
        z, exact, labels = (each.take(nodes, axis=1) for each in (z, exact, self.labels))
        below, above = (
            readout.descend(z, labels, exact - z, sigma * factor).shift
            for factor in (1 - _NEARBY, 1 + _NEARBY)
        )
        jumped = readout.beta * norm(above - below) > REACH  # further than a descent's first step
        changes = weights[nodes] * np.abs(squared_norm(above) - squared_norm(below))
        largest = np.max(changes, where=jumped, initial=0.0)
        return min(float(largest / (weights @ squared_norm(settled.shift))), _LARGEST_GRAIN)

    def stability(self, scores: ScoreLaw, sigma: float) -> Stability:
        if sigma == 0:
            return Stability(0.0, 0.0)
        settled, weights = self.settle(scores, sigma), self.rule.weights
        trace, size = settled.samples.readout.response(settled.h, self.labels, sigma)
        cap = self.readout.size * np.maximum(_USUAL_SIZE, _POLE_SHARE / weights)
        mean_norm = float(weights @ np.minimum(size, cap / sigma**2))
        if not settled.fragile.any():  # then any difference is only the error of the nodes
            return Stability(mean_norm, 0.0)
        # Stein's lemma counts the jumps of g, and the mean of its derivative does not.
        g = equations.g(settled.shift, sigma)
        with_jumps = np.vdot(g * weights, self.stein_vector(scores))
        smooth = weights @ np.minimum(trace, cap / sigma)
        return Stability(mean_norm, max(float(1 - with_jumps / smooth), 0.0))
