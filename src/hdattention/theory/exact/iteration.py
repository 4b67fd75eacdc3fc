"""State evolution for one prior on one rule of nodes.

Plain iteration oscillates or stalls over much of the parameter space. *Relaxation*, which holds m
and q and solves the stiff equation for Σ alone, comes close from anywhere. A root finder on all the
unknowns then finishes.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hdattention.model.problem import Problem
from hdattention.support.arrays import Array
from hdattention.support.errors import ConvergenceError
from hdattention.theory import equations, roots
from hdattention.theory.channel.averages import Stability
from hdattention.theory.channel.gaussian import Channel, Hats, Scores
from hdattention.theory.exact.channel_side import ZERO, RuleName
from hdattention.theory.exact.learned import LearnedMap
from hdattention.theory.exact.prior import ExactPrior

TOLERANCE = 1e-6  # on the residual, where no node jumps
_FURTHEST = 200  # of an unknown: the squares of larger ones' exponentials would overflow
_LARGEST_SIGMA = 1e30
_SIGMA_PRECISIONS, _SIGMA_SLACK = (3e-2, 1e-3, 1e-6), 0.02  # relaxation need only come close
_STEPS = 25  # of the root finder, which usually takes about five
# The step of a finite difference. Among jumps it spans many nodes' jumps, so as to see their mean.
_USUAL_NUDGE, _LEAST_NUDGE, _LARGEST_NUDGE = 1e-3, 1e-7, 0.03
_GRAINS_PER_NUDGE = 5
_EDGE_SHARE = 0.01  # of the scale on which K bends, where ε lies at the edge of the bulk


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


@dataclass(frozen=True, eq=False)
class Candidate:
    """An Ŝ, and how far once round the six equations moves it.

    Attributes:
        evolution: the equations that it was tried in.
        x: its unknowns.
        miss: their change.
        residual: the largest relative change.
    """

    evolution: "StateEvolution"
    learned: LearnedMap
    x: Array
    miss: Array
    residual: float = 0.0

    @property
    def problem(self) -> Problem:
        return self.evolution.prior.problem

    @property
    def converged(self) -> bool:
        """Where h* jumps the equations do too, and may step over their root."""
        return self.within(TOLERANCE)

    def within(self, tolerance: float) -> bool:
        return self.residual <= tolerance or self.residual <= self.grain

    @cached_property
    def grain(self) -> float:
        """How much the jump of a single node could change the residual."""
        return self.evolution.channel.grain(self.learned.scores, self.learned.sigma)

    @cached_property
    def test_error(self) -> float:
        return self.evolution.channel.test_error(self.learned.scores)

    @cached_property
    def train_loss(self) -> float:
        problem, learned = self.problem, self.learned
        fit = self.evolution.channel.fit(learned.scores, learned.sigma)
        return equations.train_loss(problem.alpha, fit, problem.penalty, learned.penalised)

    @cached_property
    def stability(self) -> Stability:
        return self.evolution.channel.stability(self.learned.scores, self.learned.sigma)


class StateEvolution:
    def __init__(self, prior: ExactPrior, rule: RuleName, channel: Channel, budget: Budget) -> None:
        self.prior, self.rule, self.channel, self._budget = prior, rule, channel, budget

    def at(self, x: Array) -> Candidate | None:
        """Go once round the equations from x, or give None where they make no sense."""
        if not np.abs(x).max() < _FURTHEST:
            return None
        learned = self.prior.at(x)  # Ŝ, and from it m, q and Σ
        if not 0 < learned.sigma < _LARGEST_SIGMA:
            return None
        hats = self._hats(learned.scores, learned.sigma)  # m̂, q̂ and Σ̂
        change = self.prior.change(learned, hats)  # the δ, m̂ and η that they imply, against x's
        if change is None:
            return None
        return Candidate(self, learned, x, change.miss, change.residual)

    def zero_phase(self) -> Candidate | None:
        """The solution Ŝ = 0, if the weight decay outweighs the pull of the data there."""
        if not self.prior.has_zero_phase:
            return None
        learned = self.prior.respond(self._hats(ZERO, 0.0))
        if learned is None or learned.rank > 0:
            return None
        return Candidate(self, learned, x=np.empty(0), miss=np.empty(0))

    def relax(self, scores: Scores, sigma: float) -> tuple[LearnedMap, float]:
        """Hold the scores, and find the Σ that the prior gives back. Returns Ŝ and that Σ."""

        def respond(sigma: float) -> tuple[float, LearnedMap]:
            learned = self.prior.respond(self._hats(scores, sigma))
            if learned is None:
                raise ConvergenceError("the channel gave a negative curvature")
            return learned.sigma, learned

        return roots.consistent_sigma(respond, sigma, _SIGMA_PRECISIONS, _SIGMA_SLACK)

    def refine(
        self, x: Array, jacobian: Array | None, tolerance: float, steps: int = _STEPS
    ) -> tuple[Candidate | None, Array | None]:
        """The best point that the root finder meets from x, converged or not, and its Jacobian."""
        return roots.broyden(self.at, self.jacobian, x, jacobian, tolerance, steps)

    def jacobian(self, here: Candidate) -> Array | None:
        nudge = min(max(_USUAL_NUDGE, _GRAINS_PER_NUDGE * here.grain), _LARGEST_NUDGE)
        if nudge == _USUAL_NUDGE or here.learned.rank < _EDGE_SHARE:
            # A small rank puts ε at the edge of the bulk, where K bends on the scale rank^(2/3).
            nudge = min(nudge, max(_EDGE_SHARE * here.learned.rank ** (2 / 3), _LEAST_NUDGE))
        return roots.differences(self.at, here, nudge)

    def _hats(self, scores: Scores, sigma: float) -> Hats:
        before = self.channel.work
        hats = self.channel.hats(self.prior.problem.alpha, scores, sigma)
        self._budget.spend(self.channel.work - before + self.prior.cost)
        return hats
