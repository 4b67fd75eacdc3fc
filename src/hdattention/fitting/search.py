"""The search for the weight decay of least error: bracket it, and then close in."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hdattention.fitting.fitter import Fitter
from hdattention.fitting.trials import Trial

NO_GAIN = 0.003  # of the error
CLEAR_RISE = 0.05  # of the error

_STEP = 3.0  # from one weight decay to the next. The error changes by some percent over such a step
_MARGIN = 10  # below the weight decay at which the quiet directions begin to be learned
_DEPTH = 1e4  # below that again, the search gives up on an error that goes on falling
_MOST_STEPS_UP = 20
_REFINEMENTS = 2
_SURE = 2  # standard errors


class Span(NamedTuple):
    """Where to look, in the units of the data.

    Attributes:
        first: the weight decay to start from.
        quiet: that at which the tokens' quiet directions are learned. A mean, a few loud
            coordinates or a few long samples are learned long before, and the error may then rest
            or even rise. So a rise above `quiet` brackets nothing, unless the fit overfits.
    """

    first: float
    quiet: float


def span_for(fitter: Fitter) -> Span:
    balance, quietness = fitter.balance(), fitter.geometry.quietness
    # The penalty on factors grows like S, and that on S itself like S².
    reach = quietness if fitter.student.factored else quietness**2
    return Span(balance, balance * reach / _MARGIN)


def least(trials: list[Trial]) -> Trial:
    return min(trials, key=lambda trial: trial.excess)


def bracket(trial_at: Callable[[float], Trial], span: Span) -> list[Trial]:
    """Trials on both sides of the least error, with the largest weight decay first."""
    trials = [trial_at(span.first), trial_at(span.first / _STEP)]
    while not _has_passed_the_least(trials, span) and trials[-1].weight_decay > span.quiet / _DEPTH:
        trials.append(trial_at(trials[-1].weight_decay / _STEP))
    for _ in range(_MOST_STEPS_UP):
        if trials[0].is_zero or not gains(trials[0], over=trials[1]):
            break
        trials.insert(0, trial_at(trials[0].weight_decay * _STEP))
    for _ in range(_REFINEMENTS):
        decay = _vertex(trials)
        if decay is None:
            break
        trials = sorted([*trials, trial_at(decay)], key=lambda trial: -trial.weight_decay)
    return trials


def gains(trial: Trial, over: Trial) -> bool:
    return over.excess - trial.excess > NO_GAIN * abs(trial.excess)


def is_open(trials: list[Trial], listed: bool) -> bool:
    """Whether a better weight decay may lie beyond an end of these.

    A search may end where the error has levelled off. But a level stretch among weight decays that
    the caller has `listed` may be anywhere.
    """
    best = least(trials)
    if len(trials) == 1 or best.is_zero or best not in (trials[0], trials[-1]):
        return False
    return listed or gains(best, over=trials[1] if best is trials[0] else trials[-2])


def _has_passed_the_least(trials: list[Trial], span: Span) -> bool:
    """Whether the error has clearly risen again, or two steps have gained nothing."""
    best, last = least(trials), trials[-1]
    if last.weight_decay > span.quiet and not last.overfits:
        return False
    if len(trials) > 2 and not gains(best, over=least(trials[:-2])):
        return True
    rises = last.losses - best.losses
    noise = math.hypot(rises.std() / math.sqrt(len(rises)), last.doubt)
    return bool(rises.mean() > max(CLEAR_RISE * abs(best.excess), _SURE * noise))


def _vertex(trials: list[Trial]) -> float | None:
    """The bottom of the parabola in log λ through the best three, if it promises a gain."""
    best = least(trials)
    place = trials.index(best)
    if place in (0, len(trials) - 1):
        return None
    three = trials[place - 1 : place + 2]
    steps = [math.log(trial.weight_decay / best.weight_decay) for trial in three]
    rises = [trial.excess - best.excess for trial in three]
    if not np.isfinite(rises).all():
        return None
    bend, slope, _ = np.polyfit(steps, rises, 2)
    if not slope**2 > 4 * bend * NO_GAIN * abs(best.excess) > 0:
        return None
    return best.weight_decay * math.exp(-slope / (2 * bend))
