"""The search for the weight decay of least left-out error, from the largest down."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hdattention.fitting.fitter import Fitter
from hdattention.fitting.result import Fit
from hdattention.jobs.progress import progress
from hdattention.support.caveats import when

LEVERAGE_LIMIT = 0.5  # beyond it a fit follows its labels more than not, and nearly interpolates

_STEP = 0.6  # from one weight decay to the next; finer steps cost more fits
_STEPS_BELOW_QUIET = 24  # five decades
_LEAST_GAIN = 1e-3  # a smaller share of the error counts as none
_PATIENCE = 2  # steps with no gain
_PATIENCE_WHILE_FALLING = 4  # the path should pass its minimum, so tiny gains earn some more steps


class Ladder(NamedTuple):
    """The weight decays to try, largest first.

    A mean or a few loud coordinates are learned long before the rest, and the error then rests on
    a plateau. So the search may end early only below `quiet`, the weight decay at which the quiet
    directions are learned, or near interpolation. If that is None it tries them all.
    """

    decays: list[float]
    quiet: float | None = None


def ladder_for(fitter: Fitter) -> Ladder:
    """From where the penalty outweighs the data, to far below where all directions are learned."""
    top, reach = 2 * fitter.balance(), fitter.reach()
    steps = np.arange(math.log(reach, _STEP) + _STEPS_BELOW_QUIET)
    return Ladder(list(top * _STEP**steps), quiet=top * reach)


def search(fit_at: Callable[[float], Fit], ladder: Ladder) -> Fit:
    """The fit of least left-out error, with the path."""
    decays, quiet = ladder
    with progress("fit", len(decays)) as advance:
        best = fit_at(decays[0])
        first_error, rows, idle_steps = best.left_out_error, [best.row()], 0
        for decay in decays[1:]:
            advance(note=f"left-out error {best.left_out_error:.4g} at λ = {best.weight_decay:.3g}")
            found = fit_at(decay)
            rows.append(found.row())
            gain = best.left_out_error - found.left_out_error
            if gain >= 0:
                best = found
            # A reader's own loss may have a large constant, so the fall so far is a scale too.
            scale = min(abs(best.left_out_error), first_error - best.left_out_error)
            still_zero = not found.query_key.any()  # then there is no gain, but it must go on
            if gain > _LEAST_GAIN * abs(scale) or still_zero:
                idle_steps = 0
            else:
                idle_steps += 1
            patience = _PATIENCE_WHILE_FALLING if best is found else _PATIENCE
            may_end = quiet is not None and (decay < quiet or found.leverage > LEVERAGE_LIMIT)
            if may_end and idle_steps >= patience:
                break

    at_top = best.weight_decay == decays[0] and bool(best.query_key.any())
    at_an_end = len(rows) > 1 and (at_top or idle_steps == 0)
    text = "The least left-out error is at an end of the weight decays tried."
    return replace(best, caveats=(*best.caveats, *when(at_an_end, "edge", text)), _rows=rows)
