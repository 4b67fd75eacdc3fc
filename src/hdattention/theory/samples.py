"""How many samples a test error takes.

The error need not fall all the way, so a scan comes down in log α from beyond the interpolation
peak, until the error is above the goal.
"""

import math
from collections.abc import Callable

from hdattention.model.problem import Problem
from hdattention.support.caveats import Caveat
from hdattention.support.errors import InputError
from hdattention.theory import scalar
from hdattention.theory.limits import ALPHA_RANGE
from hdattention.theory.solution import Solution

Solver = Callable[[Problem, bool], Solution]  # its second argument is `rough`

_STEP, _LEAST_STEP = 0.4, 0.004  # in log α, on the way down
_STEP_UP = 1.2
_PAST_THE_PEAK = 2.0  # revealed scores for each head, over d²: twice an untied head's entries
_ENDLESS = 1e6  # an α by which the error has levelled off
_PEAK_PRECISION, _ROOT_PRECISION, _SLOPE_NUDGE = 1e-3, 2e-3, 0.05  # in log α


class _Curve:
    """Rough solutions along log α."""

    def __init__(self, solve: Solver, problem: Problem) -> None:
        self._solve, self._problem = solve, problem
        self._known: dict[float, Solution] = {}

    def at(self, log_alpha: float) -> Solution:
        if log_alpha not in self._known:
            self._known[log_alpha] = self.solve(log_alpha, rough=True)
        return self._known[log_alpha]

    def solve(self, log_alpha: float, rough: bool) -> Solution:
        return self._solve(self._problem.replace(alpha=math.exp(log_alpha)), rough)

    def error(self, log_alpha: float) -> float:
        return self.at(log_alpha).test_error

    def sigma(self, log_alpha: float) -> float:
        sigma = self.at(log_alpha).sigma
        return math.inf if sigma is None else sigma


def crossing(solve: Solver, problem: Problem, goal: float) -> tuple[float, tuple[Caveat, ...]]:
    """The largest α at which the test error is `goal`, and the caveats of the solution there."""
    curve = _Curve(solve, problem)
    bracket = _bracket(curve, _enough_samples(curve, problem, goal), goal)
    if bracket is None:
        return 0.0, ()
    root = scalar.root(lambda x: curve.error(x) - goal, *bracket, _ROOT_PRECISION)
    # One Newton step takes the root of the rough solutions to that of a full one.
    rise = curve.error(root + _SLOPE_NUDGE) - curve.error(root - _SLOPE_NUDGE)
    slope, full = rise / (2 * _SLOPE_NUDGE), curve.solve(root, rough=False)
    shift = (goal - full.test_error) / slope if slope < 0 else 0.0
    return math.exp(root + max(-_STEP, min(shift, _STEP))), full.caveats


def _enough_samples(curve: _Curve, problem: Problem, goal: float) -> float:
    """A log α beyond the peak at which the goal is met."""
    high = math.log(_PAST_THE_PEAK * problem.heads / problem.constraints)
    floor = curve.error(high) - curve.at(high).excess_error
    if goal <= floor:
        raise InputError(
            f"test_error must be above the noise floor, {floor:.4g}, which no number of samples "
            f"passes, not {goal:g}"
        )
    while curve.error(high) > goal:
        if high > math.log(_ENDLESS):
            raise InputError(
                f"test_error must be above {curve.error(high):.4g}, the floor at which this "
                f"student's error levels off, not {goal:g}"
            )
        high += _STEP_UP
    return high


def _bracket(curve: _Curve, high: float, goal: float) -> tuple[float, float] | None:
    """Two values of log α around the last crossing, or None if the goal is always met."""
    before, last, here = high, high, high  # the three latest points of the scan
    while curve.error(here) <= goal:
        if curve.at(here).rank == 0 or here < math.log(2 * ALPHA_RANGE[0]):
            return None
        if curve.error(here) < curve.error(last) > curve.error(before):
            # A narrow peak can pass the goal between two points of the scan.
            top, _ = scalar.minimum(lambda x: -curve.error(x), here, before, _PEAK_PRECISION)
            if curve.error(top) > goal:
                return top, before
        step = _STEP
        # However narrow the interpolation peak is, Σ leaps across it. So slow down there.
        while step > _LEAST_STEP and curve.sigma(here - step) > math.e * curve.sigma(here):
            step /= 2
        before, last, here = last, here, here - step
    return here, last
