"""The weight decay, or the width, with the least test error.

The error can have several valleys, so a scan over the whole range comes first.
"""

import contextlib
import math
from collections.abc import Callable, Iterator
from functools import cache

from hdattention.model.problem import Problem
from hdattention.support.errors import ConvergenceError
from hdattention.theory.exact.continuation import EASY_DECAY, Tracker
from hdattention.theory.landscape import Follower, Landscape, Reading, reading_of
from hdattention.theory.sampled.size import REACH
from hdattention.theory.scope import exact_prior, prior_for
from hdattention.theory.solution import Solution
from hdattention.theory.solver import FAILURES, solve_from

# A position is log λ, counted from a usual λ: `EASY_DECAY` β √ᾱ, or if direct, this β² √ᾱ.
_USUAL_DIRECT_DECAY = 0.005
_DECAY_REACH = 16  # seven decades each way
_SETTLING = 3  # steps from the usual λ, before which a level stretch is no sign of the end
_FLAT = 2e-4  # a relative change of the error that counts as none
_DECAY_PRECISION, _SAMPLED_DECAY_PRECISION = 0.02, 0.1
_DECAY_SLACK = 1.1  # valleys in λ are smooth, so a scan comes this close to their bottoms
_TIE = 1e-5  # beyond both their errors, by which λ = 0 may be the worse and still win

# A position is log κ in these steps, down to about 0.01.
_WIDTH_STEP, _WIDTH_REACH, _LEAST_WIDTH = 0.3, 15, 0.01
_WIDTH_PRECISION, _SAMPLED_WIDTH_PRECISION = 0.02, 0.2
_WIDTH_SLACK = 10  # a valley in κ can be a sharp notch


def search(
    tracker: Tracker, problem: Problem, best: tuple[str, ...], accuracy: float | None
) -> Solution:
    """The solution with the fields that `best` names at their best values."""
    if "width" in best:
        return best_width(tracker, problem, accuracy, with_best_decay="weight_decay" in best)
    if "weight_decay" in best:
        return best_weight_decay(tracker, problem, accuracy)
    return solve_from(tracker, problem, accuracy)


def best_weight_decay(
    tracker: Tracker, problem: Problem, accuracy: float | None = None, rough: bool = False
) -> Solution:
    """The solution at the λ ≥ 0 with the least test error."""
    tracker.forget()
    ridgeless = problem.replace(weight_decay=0)
    has_limit = exact_prior(ridgeless, tracker.modes) is not None
    limit = None
    with contextlib.suppress(ConvergenceError):
        if has_limit and prior_for(ridgeless, tracker.modes).exact_fit():
            limit = solve_from(Tracker(tracker.modes), ridgeless, accuracy)
    if limit and limit.test_error == 0:
        return limit

    scan = _DecayScan(tracker, problem)
    with _naming_failures("weight decay", problem):
        position = scan.best_position()
    solution = solve_from(tracker, scan.problem_at(position), accuracy, rough)
    if has_limit and not limit and scan.falls_to_the_end(position):
        with contextlib.suppress(ConvergenceError):
            limit = solve_from(Tracker(tracker.modes), ridgeless, accuracy)
    if limit is None:
        return solution
    slack = _TIE + solution.quadrature_error + limit.quadrature_error
    return limit if limit.test_error <= solution.test_error * (1 + slack) else solution


class _DecayScan:
    """The test error along log λ, and where to stop looking."""

    def __init__(self, tracker: Tracker, problem: Problem) -> None:
        self._problem, self._follower = problem, Follower(tracker)
        beta, alpha_bar = problem.beta, problem.alpha * problem.constraints
        usual = EASY_DECAY * beta if problem.student.factored else _USUAL_DIRECT_DECAY * beta**2
        self._origin = usual * math.sqrt(alpha_bar)
        self._is_sampled = not exact_prior(self.problem_at(0), tracker.modes)
        precision = _SAMPLED_DECAY_PRECISION if self._is_sampled else _DECAY_PRECISION
        self._land = Landscape(self._read, precision)

    def problem_at(self, position: float) -> Problem:
        return self._problem.replace(weight_decay=self._origin * math.exp(position))

    def best_position(self) -> float:
        if self._is_sampled:  # small weight decays cost it much
            self._land.scan(-1, _DECAY_REACH // 2, self._low_enough)
        else:
            # A failure here is raised, or Ŝ = 0 alone would be left to win.
            self._land.readings[0] = self._read(0)
            self._land.scan(-1, _DECAY_REACH, self._low_enough)
        self._land.scan(1, _DECAY_REACH, self._high_enough)
        return self._land.lowest(_DECAY_SLACK)

    def falls_to_the_end(self, best: float) -> bool:
        """Whether the least λ that was tried is as good as the best."""
        land = self._land
        return land.error(min(land.readings)) <= land.error(best) * (1 + _FLAT)

    def _read(self, position: float) -> Reading:
        return self._follower.read(self.problem_at(position))

    def _low_enough(self, position: int) -> bool:
        """Whether the error has settled, or has reached the interpolation peak."""
        here, last = self._land.at(position), self._land.at(position + 1)
        if here.is_doubtful:
            return last.is_doubtful and here.error >= last.error
        if self._is_sampled and position < -1:  # it stops two steps up a slope
            is_climbing = here.error > last.error > self._land.error(position + 2)
            if is_climbing:
                return True
        return position < -_SETTLING and not here.is_zero and _is_level(here, last)

    def _high_enough(self, position: int) -> bool:
        """Whether nothing is learned, or the error has risen to a plateau or to twice its least."""
        here, last = self._land.at(position), self._land.at(position - 1)
        if here.is_zero:
            return True
        if not last.error < here.error < math.inf:
            return False
        has_settled = position > _SETTLING and _is_level(here, last)
        return has_settled or here.error > 2 * self._land.least_error


def _is_level(here: Reading, last: Reading) -> bool:
    return abs(here.error - last.error) <= _FLAT * here.error


def best_width(
    tracker: Tracker, problem: Problem, accuracy: float | None, with_best_decay: bool
) -> Solution:
    """The solution at the κ ≤ 1 with the least test error."""
    tracker.forget()
    follower = Follower(tracker)

    @cache
    def read(width: float) -> Reading:
        at = problem.replace(width=width)
        if with_best_decay:
            return reading_of(best_weight_decay(Tracker(tracker.modes), at, rough=True))
        reading = follower.read(at)
        if reading.is_doubtful:  # among jumps, a neighbour could lead to a root that is no minimum
            tracker.forget()
        return reading

    width_at = _widths(problem)
    is_exact = exact_prior(problem, tracker.modes) is not None
    precision = _WIDTH_PRECISION if is_exact else _SAMPLED_WIDTH_PRECISION
    land = Landscape(lambda position: read(width_at(position)), precision)
    with _naming_failures("width", problem):
        land.scan(-1, _WIDTH_REACH, far_enough=lambda position: False)
        # The valley at the target's own rank can be much narrower than a step.
        at_rank = math.log(max(problem.target.rank, _LEAST_WIDTH)) / _WIDTH_STEP
        best = problem.replace(width=width_at(land.lowest(_WIDTH_SLACK, at_rank)))
    finish = best_weight_decay if with_best_decay else solve_from
    return finish(Tracker(tracker.modes), best, accuracy)


def _widths(problem: Problem) -> Callable[[float], float]:
    """From a position to its width. Where the problem fixes d, only whole columns count."""
    rotary, d = problem.rotary, problem.d
    fewest = math.ceil(2 / rotary.fraction) if rotary else 1  # columns, for a pair to turn
    if d is None:
        return lambda position: max(math.exp(_WIDTH_STEP * position), fewest / REACH)
    if not rotary:
        return lambda position: max(round(math.exp(_WIDTH_STEP * position) * d), 1) / d
    counts = [p for p in range(fewest, d + 1) if rotary.turning(p) % 2 == 0] or [fewest]

    def nearest(position: float) -> float:
        return min(counts, key=lambda p: abs(math.log(p / d) - _WIDTH_STEP * position)) / d

    return nearest


@contextlib.contextmanager
def _naming_failures(what: str, problem: Problem) -> Iterator[None]:
    try:
        yield
    except FAILURES as error:
        raise ConvergenceError(
            f"the search for the best {what} failed at alpha = {problem.alpha:g}: {error}"
        ) from None
