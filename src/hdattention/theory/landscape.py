"""The test error along one field of a problem, as a search sees it."""

import contextlib
import math
from collections.abc import Callable
from typing import NamedTuple

from hdattention.model.problem import Problem
from hdattention.support.errors import ConvergenceError
from hdattention.theory import scalar
from hdattention.theory.caveats import JUMP_LIMIT
from hdattention.theory.channel.gaussian import Channel
from hdattention.theory.exact.continuation import Tracker
from hdattention.theory.exact.iteration import TOLERANCE
from hdattention.theory.scope import exact_prior
from hdattention.theory.solution import Solution
from hdattention.theory.solver import FAILURES, solve_from

_USABLE = 100 * TOLERANCE  # a residual at which a point's error can still be compared
_LATER_BUDGET = 0.2  # of the usual: a search can do without a point that is hard to solve
_LEVEL_GROUND = 1e-7  # walls that are no higher than this, relative, make no valley
_CEILING = 10  # times the least error: what an unsolved point counts as inside a valley


class Reading(NamedTuple):
    """What a search needs to know of one point. By default it is one that was not solved."""

    error: float = math.inf  # counted from the floor, if that is negative
    is_zero: bool = False  # whether nothing is learned
    is_doubtful: bool = True  # among jumps, or not solved


def reading_of(solution: Solution) -> Reading:
    error = max(solution.test_error, solution.excess_error)
    return Reading(error, solution.rank == 0, solution.jump_share > JUMP_LIMIT)


class Follower:
    """Quick readings of problems that differ in λ or κ, each from the last one's solution."""

    def __init__(self, tracker: Tracker) -> None:
        self._tracker = tracker
        # One set of nodes scores every point, or a change of nodes could pass for a minimum.
        self._judge: Channel | None = None

    def read(self, problem: Problem) -> Reading:
        tracker = self._tracker
        is_exact = exact_prior(problem, tracker.modes) is not None
        if not is_exact or (problem.weight_decay == 0 and tracker.prior(problem).exact_fit()):
            return reading_of(solve_from(tracker, problem, rough=True))
        tracker.grant(problem, _LATER_BUDGET if self._judge else 1)
        found = tracker.warm(problem, 1, TOLERANCE)
        if found is None:
            found = tracker.polish(tracker.rough(problem), 1, TOLERANCE)
        if not found.within(_USABLE):
            return Reading()
        tracker.remember(found)
        self._judge = self._judge or found.evolution.channel
        error = self._judge.test_error(found.learned.scores) - min(self._judge.floor.error, 0)
        return Reading(error, found.learned.is_zero, found.stability.jump_share > JUMP_LIMIT)


class Landscape:
    """Readings at positions along one field, each taken when it is first asked for.

    A scan visits the whole numbers. Valleys are then searched to within `precision`.
    """

    def __init__(self, read: Callable[[float], Reading], precision: float) -> None:
        self._read, self._precision = read, precision
        self.readings: dict[float, Reading] = {}

    def at(self, position: float) -> Reading:
        if position not in self.readings:
            self.readings[position] = Reading()
            with contextlib.suppress(*FAILURES):
                self.readings[position] = self._read(position)
        return self.readings[position]

    def error(self, position: float) -> float:
        return self.at(position).error

    @property
    def least_error(self) -> float:
        return min(reading.error for reading in self.readings.values())

    def scan(self, direction: int, reach: int, far_enough: Callable[[int], bool]) -> None:
        """Read from 0 on in this direction, ±1, for at most `reach` steps."""
        self.at(0)
        for steps in range(1, reach + 1):
            self.at(direction * steps)
            if far_enough(direction * steps):
                break

    def lowest(self, slack: float, *likely: float) -> float:
        """The best position among the `likely` ones, and in the valleys that the scans crossed.

        A valley is searched if it came within the factor `slack` of the least error seen.
        """
        scanned, least = list(self.readings), self.least_error
        if least == math.inf:
            raise ConvergenceError("no point of the search was solved")

        def capped(position: float) -> float:
            return min(self.error(position), _CEILING * least)

        for here in scanned:
            sides = [side for side in (here - 1, here + 1) if side in scanned]
            if self.error(here) <= slack * least and self._is_valley(here, sides):
                scalar.minimum(capped, min(here, *sides), max(here, *sides), self._precision)
        return min([*self.readings, *likely], key=self.error)

    def _is_valley(self, here: float, sides: list[float]) -> bool:
        bottom, walls = self.error(here), [self.error(side) for side in sides]
        if bottom > min(walls) or max(walls) <= bottom * (1 + _LEVEL_GROUND):
            return False
        if len(sides) == 2:
            return True
        # At an end of the range there is a valley only if the error falls away from that end.
        return self.error(here + self._precision * (sides[0] - here)) < bottom
