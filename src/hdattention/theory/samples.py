"""How many samples a test error takes."""

import math
from collections.abc import Callable
from functools import cache

import scipy

from hdattention.model.problem import Problem
from hdattention.support.errors import InputError
from hdattention.theory.scope import ALPHA_RANGE
from hdattention.theory.solution import Solution

_STEP = 0.4  # in log α
_PAST_THE_PEAK = 2.0  # revealed scores for each head, over d²
_ENDLESS = 1e6


def crossing(
    solve: Callable[..., Solution], problem: Problem, goal: float
) -> tuple[float, tuple[str, ...]]:
    """The largest α at which the test error is `goal`, and the caveats of the solution there.

    The error need not fall all the way, so the scan comes down from beyond the interpolation peak.
    """

    @cache
    def at(log_alpha: float, rough: bool = True) -> Solution:
        return solve(problem.replace(alpha=math.exp(log_alpha)), rough=rough)

    def error(log_alpha: float) -> float:
        return at(log_alpha).test_error

    def log_sigma(log_alpha: float) -> float:
        sigma = at(log_alpha).sigma
        return math.inf if sigma is None else math.log(sigma + 1e-300)

    high = math.log(_PAST_THE_PEAK * problem.heads / problem.constraints)
    floor = error(high) - at(high).excess_error
    if goal <= floor:
        raise InputError(
            f"test_error must be above the noise floor, {floor:.4g}, which no number of samples "
            f"passes, not {goal:g}"
        )
    while error(high) > goal:
        if high > math.log(_ENDLESS):
            raise InputError(
                f"test_error must be above {error(high):.4g}, the floor at which this student's "
                f"error levels off, not {goal:g}"
            )
        high += 3 * _STEP
    scan = [high]
    while error(low := scan[-1]) <= goal:
        if not at(low).rank or low < math.log(2 * ALPHA_RANGE[0]):
            return 0.0, ()
        if len(scan) > 2 and error(low) < error(scan[-2]) > error(scan[-3]):
            # A narrow peak can pass the goal between two points of the scan.
            bounds, options = (low, scan[-3]), {"xatol": 1e-3}
            top = scipy.optimize.minimize_scalar(
                lambda x: -error(x), bounds=bounds, options=options
            )
            if error(top.x) > goal:
                scan[-2:] = [top.x]
                continue
        step = _STEP
        # However narrow the interpolation peak is, Σ leaps across it. So slow down there.
        while step > _STEP / 100 and log_sigma(low - step) > log_sigma(low) + 1:
            step /= 2
        scan.append(low - step)

    root = scipy.optimize.brentq(lambda x: error(x) - goal, low, scan[-2], xtol=2e-3)
    # The scan's solutions are rough. One Newton step takes their root to that of a full solution.
    slope, full = (error(root + 0.05) - error(root - 0.05)) / 0.1, at(root, False)
    shift = (goal - full.test_error) / slope if slope < 0 else 0.0
    return math.exp(root + max(-_STEP, min(shift, _STEP))), full.caveats
