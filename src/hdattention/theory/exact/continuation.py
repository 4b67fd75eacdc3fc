"""Reaching a fixed point from a cold start, or from the solution of a neighbouring problem."""

import contextlib
import math

import numpy as np

from hdattention.model.problem import FIELDS, Problem
from hdattention.support.arrays import Array
from hdattention.support.errors import ConvergenceError
from hdattention.theory.channel.gaussian import Channel, Scores
from hdattention.theory.exact.channel_side import MOVABLE, ZERO, RuleName
from hdattention.theory.exact.iteration import TOLERANCE, Budget, Candidate, StateEvolution
from hdattention.theory.exact.prior import ExactPrior
from hdattention.theory.scope import prior_for

ROUGH = 1e-3  # the residual at which a point is good enough to start a finer rule from
# Some seconds' worth of Newton steps, at T = 2 and beyond: far more than a regular point takes.
_PAIR_BUDGET, _BUDGET = 6e7, 8e6
_KEPT_CHANNELS = 7  # each holds its nodes and labels
_NEARLY_ZERO_RANK = 0.01  # a neighbour of a solution with less may lie in the zero phase
_SMALL_SIGMA = 1e-3  # from which to leave the zero phase
_RELAXATIONS = (1, 1, 4, 12)  # how many come before each try of the root finder
_WARM_STEPS = 12  # a warm start that needs more is no better than a cold one

# Extrapolation along a curve. Distances are in the logarithms of a problem's numbers.
_TRAIL = 3  # points, for a parabola
_IN_LINE = 0.999  # the cosine between them
_REACH = 2.5  # of the shortest gap between them
_LONG_STEP = 0.3  # beyond which a parabola overshoots, and a line serves

# The walk from an easier problem, in steps of log λ or log α.
EASY_DECAY = 0.03  # times β√α: about the best λ, where the peak has gone
_LEAST_WALK = 4  # the factor that it covers at least
_FIRST_STEP, _LEAST_STEP, _LARGEST_STEP, _MOST_STEPS = 0.5, 0.004, 2, 60


class Tracker:
    """Follows the fixed point from one problem to the next, keeping what speeds up the next.

    Args:
        modes: how many of the target's strongest modes to keep apart.
    """

    def __init__(self, modes: int = 0) -> None:
        self.modes = modes
        self.jacobian: Array | None = None
        self.budget = Budget()
        self._trail: list[Candidate] = []
        self._prior: ExactPrior | None = None
        self._channels: dict[RuleName, Channel] = {}

    def grant(self, problem: Problem, multiple: float = 1) -> None:
        """Start a new budget."""
        self.budget.left = multiple * (_PAIR_BUDGET if problem.tokens <= 2 else _BUDGET)

    def prior(self, problem: Problem) -> ExactPrior:
        """The prior of `problem`. Its set-up and its channels last while only `MOVABLE` changes."""
        if self._prior is None or _fixed_part(self._prior.problem) != _fixed_part(problem):
            self._prior, self._channels = prior_for(problem, self.modes), {}
        elif self._prior.problem is not problem:
            self._prior = self._prior.moved(problem)
        return self._prior

    def evolution(
        self, problem: Problem, scores: Scores, level: int, twin: bool = False
    ) -> StateEvolution:
        """The equations of `problem`, on nodes that suit these scores."""
        prior = self.prior(problem)
        rule = prior.rule(scores, level, twin)
        if rule not in self._channels:
            if len(self._channels) >= _KEPT_CHANNELS:
                self._channels.clear()
            self._channels[rule] = prior.channel(rule)
        return StateEvolution(prior, rule, self._channels[rule], self.budget)

    def remember(self, found: Candidate) -> None:
        """Keep a solution to extrapolate from, in place of a rougher one of the same problem."""
        others = [old for old in self._trail if old.problem != found.problem]
        self._trail = [] if found.learned.is_zero else [*others, found][-_TRAIL:]

    def forget(self) -> None:
        """Drop all that earlier problems have left, so that the next start is as a first one."""
        self._trail, self.jacobian = [], None
        for channel in self._channels.values():
            channel.forget()

    def rough(self, problem: Problem, level: int = 0) -> Candidate:
        """A point near the solution: warm if possible, else relaxed, else from an easier one."""
        found = self.warm(problem, level, ROUGH) or self.cold(problem, level)
        found = found or self.approach(problem, level)
        self.remember(found)
        return found

    def polish(self, start: Candidate, level: int, tolerance: float) -> Candidate:
        """Solve the problem of `start` on the nodes of `level`. The point may have stalled."""
        evolution = self.evolution(start.problem, start.learned.scores, level)
        zero = evolution.zero_phase() if start.learned.rank < _NEARLY_ZERO_RANK else None
        if zero:
            return zero
        x = start.x
        if start.learned.is_zero:
            x = evolution.prior.unknowns(evolution.relax(ZERO, _SMALL_SIGMA)[0])
        found, self.jacobian = evolution.refine(x, self.jacobian, tolerance)
        if found is None:
            raise ConvergenceError("the equations broke down on finer nodes")
        return found

    def warm(self, problem: Problem, level: int, tolerance: float) -> Candidate | None:
        """Solve from the remembered points, or give None if that does not converge."""
        self._trail = [old for old in self._trail if family(old.problem) == family(problem)]
        if not self._trail:
            self.jacobian = None
            return None
        last = self._trail[-1].learned
        evolution = self.evolution(problem, last.scores, level)
        zero = evolution.zero_phase() if last.rank < _NEARLY_ZERO_RANK else None
        if zero:
            return zero
        x = self._extrapolate(problem)
        found, jacobian = evolution.refine(x, self.jacobian, tolerance, _WARM_STEPS)
        if found is None or not found.within(max(tolerance, TOLERANCE)):
            return None
        self.jacobian = jacobian
        return found

    def approach(self, problem: Problem, level: int) -> Candidate:
        """Walk to `problem` from one with more weight decay, or at λ = 0 with more data."""
        if problem.weight_decay:
            field, goal = "weight_decay", problem.weight_decay
            factor = max(EASY_DECAY * problem.beta * problem.alpha**0.5 / goal, _LEAST_WALK)
        else:
            field, goal, factor = "alpha", problem.alpha, _LEAST_WALK

        def at(distance: float) -> Problem:
            return problem.replace(**{field: goal * math.exp(distance)})

        distance, step = math.log(factor), _FIRST_STEP
        found = self.cold(at(distance), level)
        for _ in range(_MOST_STEPS):
            if found is None or step < _LEAST_STEP:
                break
            self.remember(found)
            if distance == 0:
                return found
            closer = max(distance - step, 0)
            moved = self.warm(at(closer), level, ROUGH)
            if moved:
                found, distance, step = moved, closer, min(1.5 * step, _LARGEST_STEP)
            else:
                step = min(step, distance) / 3
        self.forget()
        raise ConvergenceError("no fixed point was found")

    def cold(
        self, problem: Problem, level: int, starts: list[Scores] | None = None
    ) -> Candidate | None:
        """A rough solution from the first of `starts`, or of the prior's own, that leads to one."""
        prior = self.prior(problem)
        starts, sigma = starts or prior.starts(), 1 / (problem.beta**2 * prior.alpha_bar)
        found = self.evolution(problem, starts[0], level).zero_phase()
        for scores in starts:
            with contextlib.suppress(ConvergenceError):
                found = found or self._relaxed(problem, scores, sigma, level)
        return found

    def _relaxed(
        self, problem: Problem, scores: Scores, sigma: float, level: int
    ) -> Candidate | None:
        """Relax from these scores until the root finder can take over."""
        for rounds in _RELAXATIONS:
            for _ in range(rounds):
                learned, sigma = self.evolution(problem, scores, level).relax(scores, sigma)
                scores = learned.scores
            evolution = self.evolution(problem, scores, level)
            found, self.jacobian = evolution.refine(evolution.prior.unknowns(learned), None, ROUGH)
            if found and found.within(ROUGH):
                return found
        return None

    def _extrapolate(self, problem: Problem) -> Array:
        """A polynomial through the trail, if it and `problem` lie in order on a line."""
        trail = self._trail
        places = np.array([_place(old.problem) for old in trail]) - _place(problem)
        distances = np.linalg.norm(places, axis=1)
        in_line = np.all(places @ places[-1] >= _IN_LINE * distances * distances[-1])
        gaps = -np.diff(distances)
        if len(trail) < 2 or not in_line or not 0 < distances[-1] < _REACH * gaps.min():
            return trail[-1].x
        if distances[-1] > _LONG_STEP:
            trail, distances = trail[-2:], distances[-2:]
        coefficients = np.linalg.solve(np.vander(distances), [old.x for old in trail])
        return coefficients[-1]  # its value at distance 0


def family(problem: Problem) -> tuple[object, ...]:
    """What two problems must share for one to start from the other: all that cannot be nudged."""
    rest = (getattr(problem, name) for name in FIELDS if name != "target")
    return problem.weight_decay == 0, *(value for value in rest if not isinstance(value, float))


def _fixed_part(problem: Problem) -> list[object]:
    return [getattr(problem, name) for name in FIELDS if name not in MOVABLE]


def _place(problem: Problem) -> Array:
    """The logarithms of all that can be nudged."""
    values = [getattr(problem, name) for name in FIELDS]
    numbers = [value for value in values if isinstance(value, float)]
    return np.log([number or 1 for number in (*numbers, problem.target.second_moment)])
