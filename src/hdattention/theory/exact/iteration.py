"""State evolution for one prior on one rule of nodes.

Plain iteration oscillates or stalls over much of the parameter space. Relaxation, which solves the
stiff equation for Σ exactly, comes close from anywhere; the root finder then finishes.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hdattention.support.arrays import Array
from hdattention.support.errors import ConvergenceError
from hdattention.theory import roots
from hdattention.theory.channel.averages import Conjugates, Scores
from hdattention.theory.exact.spectral import Spectral, SpectralMap

TOLERANCE = 1e-6  # on the residual


class OutOfBudget(Exception):
    """The search has taken all the work that it may. No fallback should catch this."""


@dataclass
class Budget:
    """Work left, in Newton steps of one node. Unlike a time limit it is the same on any machine."""

    left: float = math.inf

    def spend(self, work: float) -> None:
        self.left -= work
        if self.left < 0:
            raise OutOfBudget("the search reached its limit of work")


@dataclass(frozen=True)
class Trial:
    """A trial solution and how far it misses the equations."""

    x: Array
    learned: SpectralMap
    miss: Array  # what one undamped iteration changes, scaled like x
    residual: float  # the largest relative change
    channel: Any

    @cached_property
    def test_error(self) -> float:
        return self.channel.test_error(self.learned.scores)

    @cached_property
    def train_loss(self) -> float:
        learned = self.learned
        fit = self.channel.fit(learned.scores, learned.sigma)
        return float(learned.prior.problem.alpha * fit + learned.decay_cost)

    @cached_property
    def stability(self) -> tuple[float, float]:
        """The channel's factor in the replicon, and the jump share."""
        scores, sigma = self.learned.scores, self.learned.sigma
        return self.channel.stability(scores, sigma) if sigma else (0.0, 0.0)


class Equations:
    def __init__(
        self, prior: Spectral, rule: tuple[int, ...], channel: Any, budget: Budget
    ) -> None:
        self.prior, self.rule, self.channel, self._budget = prior, rule, channel, budget

    def zero_phase(self) -> Trial | None:
        """The solution Ŝ = 0, if the weight decay outweighs the pull of the data there."""
        if not self.prior.has_zero_phase:
            return None
        learned = self._respond(self.prior.zero, 0.0)
        if learned is None or learned.rank > 0:
            return None
        return Trial(np.empty(0), learned, np.empty(0), 0.0, self.channel)

    def at(self, x: Array) -> Trial | None:
        """Evaluate the equations, or give None where they make no sense."""
        learned = self.prior.learned(x) if np.abs(x).max() < 200 else None
        self._budget.spend(self.prior.take_work())
        if learned is None or not 0 < learned.sigma < 1e30:
            return None
        change = self.prior.change(learned, self._conjugates(learned.scores, learned.sigma))
        return None if change is None else Trial(x, learned, *change, self.channel)

    def relax(self, scores: Scores, sigma: float) -> tuple[SpectralMap, float]:
        """Hold the scores, and find the Σ that the prior gives back. Returns Ŝ and that Σ."""

        def respond(sigma: float) -> tuple[float, SpectralMap]:
            learned = self._respond(scores, sigma)
            if learned is None:
                raise ConvergenceError("the channel gave a negative curvature")
            return learned.sigma, learned

        return roots.response(respond, sigma, (3e-2, 1e-3, 1e-6), 0.02)

    def jacobian(self, trial: Trial) -> Array | None:
        # A small rank puts ε at the edge of the bulk, where K bends on the scale rank^(2/3).
        nudge = min(1e-3, max(0.01 * trial.learned.rank ** (2 / 3), 1e-7))
        return roots.differences(self.at, trial, nudge)

    def refine(
        self, x: Array, jacobian: Array | None, tolerance: float, steps: int = 25
    ) -> tuple[Trial | None, Array | None]:
        """The best point that the root finder meets from x, converged or not, and its Jacobian."""
        return roots.broyden(self.at, self.jacobian, x, jacobian, tolerance, steps)

    def _respond(self, scores: Scores, sigma: float) -> SpectralMap | None:
        learned = self.prior.respond(self._conjugates(scores, sigma))
        self._budget.spend(self.prior.take_work())
        return learned

    def _conjugates(self, scores: Scores, sigma: float) -> Conjugates:
        before = self.channel.work
        hats = self.channel.conjugates(self.prior.problem.alpha, scores, sigma)
        self._budget.spend(self.channel.work - before)
        return hats
