"""The weight decay, or the width, with the least test error.

The error can have several valleys, so a scan over the whole range comes first.
"""

import contextlib
import math
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import scipy

from hdattention.model.problem import Problem
from hdattention.support.errors import ConvergenceError
from hdattention.theory.caveats import JUMP_LIMIT
from hdattention.theory.exact.continuation import Tracker
from hdattention.theory.exact.iteration import TOLERANCE, OutOfBudget
from hdattention.theory.sampled.draw import REACH
from hdattention.theory.scope import exact_prior, prior_for
from hdattention.theory.solution import Solution
from hdattention.theory.solver import solve_from

_DECAY_STEP, _DECAY_REACH = 1.0, 16  # in log λ: seven decades each way
_WIDTH_STEP, _WIDTH_REACH = 0.3, 15  # in log κ: down to about 0.01
_FLAT = 2e-4


class _Look(NamedTuple):
    error: float = math.inf  # counted from the floor, if that is negative
    zero: bool = False  # whether nothing is learned
    doubtful: bool = True  # among jumps, or not solved

    @classmethod
    def of(cls, solution: Solution) -> "_Look":
        error = max(solution.test_error, solution.excess_error)
        return cls(error, not solution.rank, solution.jump_share > JUMP_LIMIT)


class _Landscape(dict[float, _Look]):
    """The test error at each position along one field, found when it is first asked for."""

    def __init__(self, look: Callable[[float], _Look], precision: float) -> None:
        self._look, self._precision = look, precision

    def __missing__(self, position: float) -> _Look:
        self[position] = _Look()
        with contextlib.suppress(ConvergenceError, OutOfBudget, np.linalg.LinAlgError):
            self[position] = self._look(position)
        return self[position]

    def scan(self, direction: int, reach: int, done: Callable[[int], bool]) -> None:
        for position in range(0, direction * (reach + 1), direction):
            if self[position] and position and done(position):
                break

    def lowest(self, slack: float, *likely: float) -> float:
        """The best position among the `likely` ones, and in the valleys that the scans crossed.

        A valley is searched if it came within the factor `slack` of the least error seen.
        """
        grid = {position: look.error for position, look in self.items()}
        least = min(grid.values())
        if least == math.inf:
            raise ConvergenceError("no point of the search was solved")
        for here, value in grid.items():
            sides = [side for side in (here - 1, here + 1) if side in grid]
            walls = [grid[side] for side in sides]
            if value > min(*walls, slack * least) or max(walls) <= value * (1 + 1e-7):
                continue
            # At an end of the range there is a valley only if the error falls away from it.
            if len(sides) == 2 or self[here + self._precision * (sides[0] - here)].error < value:
                scipy.optimize.minimize_scalar(
                    lambda x: min(self[x].error, 10 * least),
                    bounds=(min(here, *sides), max(here, *sides)),
                    options={"xatol": self._precision},
                )
        return min([*self, *likely], key=lambda position: self[position].error)


def _follower(tracker: Tracker) -> Callable[[Problem], _Look]:
    """Quick looks at problems that differ in λ or κ, each from the last one's solution."""
    judge: Any = None

    def look(problem: Problem) -> _Look:
        nonlocal judge
        if not exact_prior(problem, tracker.modes) or (
            problem.weight_decay == 0 and tracker.prior(problem).exact_fit()
        ):
            return _Look.of(solve_from(tracker, problem, rough=True))
        tracker.grant(problem, 0.2 if judge else 1)
        solved = tracker.warm(problem, 1, TOLERANCE)
        trial = (solved or tracker.polish(tracker.rough(problem), 1, TOLERANCE))[0]
        if trial.residual > 100 * TOLERANCE:
            return _Look()
        tracker.remember(trial)
        # One set of nodes scores every point, or a change of nodes could pass for a minimum.
        judge = judge or trial.channel
        error = judge.test_error(trial.learned.scores) - min(judge.floor[1], 0)
        return _Look(error, not trial.learned.sigma, trial.stability[1] > JUMP_LIMIT)

    return look


def best_weight_decay(
    tracker: Tracker, problem: Problem, accuracy: float | None = None, rough: bool = False
) -> Solution:
    """The solution at the λ ≥ 0 with the least test error."""
    ridgeless, exact = problem.replace(weight_decay=0), None
    if has_limit := exact_prior(ridgeless, tracker.modes):
        with contextlib.suppress(ConvergenceError):
            if prior_for(ridgeless).exact_fit():
                exact = solve_from(Tracker(), ridgeless, accuracy)
    if exact and exact.test_error == 0:
        return exact

    usual = 0.03 * problem.beta if problem.student.factored else 0.005 * problem.beta**2
    origin = usual * math.sqrt(problem.alpha * problem.constraints)

    def at(position: float) -> Problem:
        return problem.replace(weight_decay=origin * math.exp(_DECAY_STEP * position))

    def flat(here: int, last: int) -> bool:
        return abs(land[here].error - land[last].error) <= _FLAT * land[here].error

    def high(here: int, last: int) -> bool:
        rising = land[last].error < land[here].error < math.inf
        return rising and land[here].error > 2 * min(land.values()).error

    def at_ceiling(here: int) -> bool:
        settled = here > 3 and land[here - 1].error < land[here].error and flat(here, here - 1)
        return land[here].zero or settled or high(here, here - 1)

    def at_floor(here: int) -> bool:
        """Whether the error has settled, or has reached the interpolation peak."""
        if land[here].doubtful:
            return land[here].error >= land[here + 1].error and land[here + 1].doubtful
        # Small weight decays cost the sampled prior much, so it stops two steps up a slope.
        climbing = sampled and here < -1 and land[here] > land[here + 1] > land[here + 2]
        return climbing or (here < -3 and not land[here].zero and flat(here, here + 1))

    with _named("weight decay", problem):
        look, sampled = _follower(tracker), not exact_prior(at(0), tracker.modes)
        land = _Landscape(lambda position: look(at(position)), 0.1 if sampled else 0.02)
        if not sampled:  # if even this fails, Ŝ = 0 alone would be left to win
            land[0] = look(at(0))
        land.scan(-1, _DECAY_REACH // (1 + sampled), at_floor)
        land.scan(1, _DECAY_REACH, at_ceiling)
        position = land.lowest(1.1)
    solution = solve_from(tracker, at(position), accuracy, rough)
    if has_limit and not exact and land[min(land)].error <= land[position].error * (1 + _FLAT):
        with contextlib.suppress(ConvergenceError):
            exact = solve_from(Tracker(), ridgeless, accuracy)
    slack = 1e-5 + solution.quadrature_error + (exact.quadrature_error if exact else 0)
    return exact if exact and exact.test_error <= solution.test_error * (1 + slack) else solution


def best_width(
    tracker: Tracker, problem: Problem, accuracy: float | None, inner: Callable[..., Solution]
) -> Solution:
    """The solution at the κ ≤ 1 with the least test error, where `inner` solves at each width.

    Among jumps each starts cold, as a neighbour could lead to a fixed point that is no minimum.
    """
    # Where the problem fixes d, only whole columns count, or whole pairs of those that turn.
    pair = 2 / problem.rotary.fraction if problem.rotary else 1
    step = pair / (problem.d or math.inf)

    def width_at(position: float) -> float:
        width = max(math.exp(_WIDTH_STEP * position), pair / REACH)
        return (
            max(min(round(width / step), math.floor(1 / step + 1e-9)), 1) * step if step else width
        )

    follow = _follower(tracker)

    @cache
    def look(width: float) -> _Look:
        at = problem.replace(width=width)
        if inner is not solve_from:
            return _Look.of(inner(Tracker(tracker.modes), at, rough=True))
        if (found := follow(at)).doubtful:
            tracker.forget()
        return found

    with _named("width", problem):
        precision = 0.02 if exact_prior(problem, tracker.modes) else 0.2
        land = _Landscape(lambda position: look(width_at(position)), precision)
        land.scan(-1, _WIDTH_REACH, lambda here: False)
        # The valley at the target's own rank can be much narrower than a step.
        rank = math.log(max(problem.target.rank, 0.01)) / _WIDTH_STEP
        width = width_at(land.lowest(10, rank))
    return inner(Tracker(tracker.modes), problem.replace(width=width), accuracy)


def search(
    tracker: Tracker, problem: Problem, best: tuple[str, ...], accuracy: float | None
) -> Solution:
    """The solution with the fields that `best` names at their best values."""
    inner = best_weight_decay if "weight_decay" in best else solve_from
    if "width" in best:
        return best_width(tracker, problem, accuracy, inner)
    return inner(tracker, problem, accuracy)


@contextlib.contextmanager
def _named(what: str, problem: Problem) -> Iterator[None]:
    try:
        yield
    except (ConvergenceError, OutOfBudget) as error:
        raise ConvergenceError(
            f"the search for the best {what} failed at alpha = {problem.alpha:g}: {error}"
        ) from None
