"""The weight decay, or the width, with the least test error.

The error can have several valleys, so a scan over the whole range comes first.
"""

import contextlib
import math
from collections.abc import Callable, Iterator

import scipy

from hdattention.model.problem import Problem
from hdattention.support.errors import ConvergenceError
from hdattention.theory.caveats import JUMP_LIMIT
from hdattention.theory.continuation import Tracker
from hdattention.theory.equations import OutOfBudget
from hdattention.theory.scope import find_theory, prior_for
from hdattention.theory.solution import Solution
from hdattention.theory.solver import solve_from

_DECAY_STEP, _DECAY_REACH = 1.0, 16  # in log λ: seven decades each way
_WIDTH_STEP, _WIDTH_REACH = 0.3, 15  # in log κ: down to about 0.01
_FLAT = 2e-4


class _Landscape:
    """The test error along one field, at value = origin · exp(step · position)."""

    def __init__(
        self, tracker: Tracker, problem: Problem, field: str, origin: float, step: float
    ) -> None:
        self._tracker = tracker
        self.at: Callable[[float], Problem] = lambda position: problem.replace(
            **{field: origin * math.exp(step * position)}
        )
        self.errors: dict[float, float] = {}
        self.zero: set[float] = set()
        self.doubtful: set[float] = set()  # among jumps, or not solved
        tracker.grant(problem)
        first = tracker.rough(self.at(0)).learned
        # One set of nodes scores every point, or a change of nodes could pass for a minimum.
        self._judge = tracker.equations(self.at(0), first.scores, 1).channel
        self._tolerance = first.prior.tolerance

    def error(self, position: float) -> float:
        if position not in self.errors:
            self.errors[position] = math.inf
            self.doubtful.add(position)
            with contextlib.suppress(ConvergenceError, OutOfBudget):
                self._solve(position)
        return self.errors[position]

    def _solve(self, position: float) -> None:
        tracker, problem, tolerance = self._tracker, self.at(position), self._tolerance
        tracker.grant(problem, 0.2)
        solved = tracker.warm(problem, 1, tolerance)
        trial = (solved or tracker.polish(tracker.rough(problem), 1, tolerance))[0]
        if trial.residual > 100 * tolerance:
            return
        tracker.remember(trial)
        scores, sigma = trial.learned.scores, trial.learned.sigma
        self.errors[position] = self._judge.test_error(scores)
        if not sigma:
            self.zero.add(position)
        if trial.stability[1] <= JUMP_LIMIT:
            self.doubtful.remove(position)

    def scan(self, direction: int, reach: int, done: Callable[[int], bool]) -> None:
        self.error(0)
        for position in range(direction, direction * (reach + 1), direction):
            self.error(position)
            if done(position):
                break

    def lowest(self) -> float:
        """The position of the bottom of the deepest valley that the scans have crossed."""
        grid = dict(self.errors)
        least = min(grid.values())
        if least == math.inf:
            raise ConvergenceError("no point of the search was solved")
        for here, value in grid.items():
            sides = [side for side in (here - 1, here + 1) if side in grid]
            walls = [grid[side] for side in sides]
            if value <= min(*walls, 1.1 * least) and max(walls) > value * (1 + 1e-7):
                bounds = min(here, *sides), max(here, *sides)
                scipy.optimize.minimize_scalar(
                    lambda x: min(self.error(x), 10 * least), bounds=bounds, options={"xatol": 0.02}
                )
        return min(self.errors, key=self.errors.__getitem__)


def best_weight_decay(tracker: Tracker, problem: Problem, accuracy: float | None) -> Solution:
    """The solution at the λ ≥ 0 with the least test error."""
    ridgeless = problem.replace(weight_decay=0)
    exact = None
    if has_limit := find_theory(ridgeless, tracker.modes) is not None:
        with contextlib.suppress(ConvergenceError):
            if prior_for(ridgeless).exact_fit():
                exact = solve_from(Tracker(), ridgeless, accuracy)
    if exact and exact.test_error == 0:
        return exact

    usual = 0.005 * problem.beta**2 if problem.model == "direct" else 0.03 * problem.beta
    origin = usual * math.sqrt(problem.alpha * problem.constraints)
    with _named("weight decay", problem):
        land = _Landscape(tracker, problem, "weight_decay", origin, _DECAY_STEP)
        errors = land.errors

        def flat(position: int, last: int) -> bool:
            return abs(errors[position] - errors[last]) <= _FLAT * errors[position]

        def at_ceiling(here: int) -> bool:
            rising = errors[here - 1] < errors[here] < math.inf
            high = errors[here] > 2 * min(errors.values()) or (here > 3 and flat(here, here - 1))
            return here in land.zero or (rising and high)

        def at_floor(here: int) -> bool:
            """Whether the error has settled, or has reached the interpolation peak."""
            if here in land.doubtful:
                return errors[here] >= errors[here + 1] and here + 1 in land.doubtful
            return here < -3 and here not in land.zero and flat(here, here + 1)

        land.scan(-1, _DECAY_REACH, at_floor)
        land.scan(1, _DECAY_REACH, at_ceiling)
        position = land.lowest()
    solution = solve_from(tracker, land.at(position), accuracy)
    if has_limit and not exact and errors[min(errors)] <= errors[position] * (1 + _FLAT):
        with contextlib.suppress(ConvergenceError):
            exact = solve_from(Tracker(), ridgeless, accuracy)
    slack = 1e-5 + solution.quadrature_error + (exact.quadrature_error if exact else 0)
    return exact if exact and exact.test_error <= solution.test_error * (1 + slack) else solution


def best_width(tracker: Tracker, problem: Problem, accuracy: float | None) -> Solution:
    """The solution at the κ ≤ 1 with the least test error."""
    with _named("width", problem):
        land = _Landscape(tracker, problem, "width", 1.0, _WIDTH_STEP)
        land.scan(-1, _WIDTH_REACH, lambda here: False)
        position = land.lowest()
    return solve_from(tracker, land.at(position), accuracy)


@contextlib.contextmanager
def _named(what: str, problem: Problem) -> Iterator[None]:
    try:
        yield
    except (ConvergenceError, OutOfBudget) as error:
        raise ConvergenceError(
            f"the search for the best {what} failed at alpha = {problem.alpha:g}: {error}"
        ) from None


SEARCHES = {"weight_decay": best_weight_decay, "width": best_width}
