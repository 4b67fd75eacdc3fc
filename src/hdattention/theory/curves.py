"""Many solutions in a row, each started from the last: curves, and the best weight decay."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

from scipy.optimize import minimize_scalar

from hdattention.model.problem import Problem
from hdattention.support.errors import ConvergenceError
from hdattention.theory.continuation import Tracker
from hdattention.theory.fixed_point import OutOfBudget
from hdattention.theory.ridgeless import thresholds
from hdattention.theory.scope import check_solvable
from hdattention.theory.solution import RESULTS, Solution
from hdattention.theory.solver import solve, solve_from

_STEP = 0.8  # in log λ
_REACH = 20  # steps each way: seven decades


def trace(
    problems: Sequence[Problem], *, best: bool = False, accuracy: float | None = None
) -> list[dict[str, Any]]:
    """A row for each problem, in order. One that fails has its `error` and no results."""
    tracker, rows = Tracker(), []
    guess = None
    for problem in problems:
        try:
            if best:
                solution = _best(tracker, problem, guess, accuracy)
                guess = solution.problem.weight_decay if solution.rank > 0 else None
            else:
                solution = solve_from(tracker, problem, accuracy)
            rows.append(
                solution.row() | {"weight_decay": solution.problem.weight_decay, "error": None}
            )
        except ConvergenceError as error:
            extra = {"weight_decay": None if best else problem.weight_decay, "error": str(error)}
            rows.append(dict.fromkeys(RESULTS) | extra)
    return rows


def best_weight_decay(problem: Problem, *, accuracy: float | None = None) -> Solution:
    """The solution at the λ ≥ 0 with the least test error; its `.problem` holds that λ.

    The weight decay of `problem` is ignored. The search walks downhill in log λ and so assumes
    one valley. It finds λ to about 1%, and returns λ = 0 if the error falls all the way there.
    """
    return _best(Tracker(), problem, None, accuracy)


def _best(
    tracker: Tracker, problem: Problem, guess: float | None, accuracy: float | None
) -> Solution:
    check_solvable(problem)
    ridgeless = problem.replace(weight_decay=0)
    if problem.noise == 0 and problem.alpha >= (thresholds(problem).perfect_recovery or 0):
        return solve(ridgeless, accuracy=accuracy)
    usual = 0.005 * problem.beta**2 if problem.model == "direct" else 0.03 * problem.beta
    origin = guess or usual * math.sqrt(problem.alpha * problem.constraints)
    try:
        weight_decay, still_falling = _valley(tracker, problem, origin)
    except (ConvergenceError, OutOfBudget) as error:
        raise ConvergenceError(
            f"the search for the best weight decay failed at alpha = {problem.alpha:g}: {error}"
        ) from None
    solution = solve_from(tracker, problem.replace(weight_decay=weight_decay), accuracy)
    if still_falling:
        limit = solve(ridgeless, accuracy=accuracy)
        slack = 1e-5 + limit.quadrature_error + solution.quadrature_error
        if limit.test_error <= solution.test_error * (1 + slack):
            return limit
    return solution


def _valley(tracker: Tracker, problem: Problem, origin: float) -> tuple[float, bool]:
    """The λ at the bottom of the valley nearest `origin`, and whether it has no wall towards 0."""

    def at(steps: float) -> Problem:
        return problem.replace(weight_decay=origin * math.exp(_STEP * steps))

    tracker.grant(problem, 3)
    # One set of nodes scores every λ, or a change of nodes could pass for a minimum.
    judge = tracker.equations(problem, tracker.rough(at(0)).learned.scores, 1).channel

    @cache
    def error(steps: float) -> tuple[float, bool]:
        """The test error, and whether Ŝ = 0."""
        solved = tracker.warm(at(steps), 1, 1e-6)
        point = (solved or tracker.polish(tracker.rough(at(steps)), 1, 1e-6))[0]
        tracker.remember(point)
        return judge.test_error(point.learned.scores), point.sigma == 0

    here = 0
    while error(here)[1] and here > -_REACH:  # the zero phase is flat and shows no way down
        here -= 1
    direction = 1 if error(here + 1)[0] < error(here)[0] else -1
    while abs(here) < _REACH and error(here + direction)[0] < error(here)[0] * (1 - 1e-7):
        here += direction
    valley = minimize_scalar(
        lambda steps: error(steps)[0], bounds=(here - 1, here + 1), options={"xatol": 0.02}
    )
    return at(valley.x).weight_decay, error(here - 1)[0] < valley.fun * (1 + 1e-5)
