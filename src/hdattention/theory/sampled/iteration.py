"""Anderson's mixing, for equations that are too many and too costly for a Jacobian.

It keeps the last few moves of x and what each did to the miss, and steps from the mixture of those
points that misses least.
"""

import math
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hdattention.support.arrays import Array
from hdattention.support.errors import ConvergenceError
from hdattention.theory.roots import LOG_SIGMA_LIMIT, consistent_sigma
from hdattention.theory.sampled.equations import LOG_SIGMA, LOGARITHMS, SampledEquations, Step

ROUGH = 1e-3  # a residual that is always good enough, beside the scatter between draws
_PATIENCE = 6  # the further rounds in which it may still fall, or merged heads may part again
_ROUNDS = 100  # it usually takes about fifteen
_MEMORY = 3  # the prior lags behind its hats, so older secants mislead
_DAMPING, _RIDGE = 0.8, 1e-2  # of a step; and of the least squares that find the mixture
_NEW_DRAW = 0.03  # the residual to expect of another draw's solution
_INNER_SHARE, _LOOSEST = 0.1, 0.3  # the prior is solved to this share of the residual, or of that
_FAR = 0.05  # a residual at which the secants may point the wrong way
_LEAST_REACH, _LARGEST_REACH = 0.1, 2  # of a step, as a relative change

# If log Σ misses by more than `_STIFF`, it is solved for alone, roughly. Its effect on the other
# unknowns is then measured with a nudge.
_STIFF, _SIGMA_PRECISIONS, _SIGMA_SLACK = 1.0, (0.3, 0.03, 1e-3), 0.08
_RELAX_PRECISION, _NUDGE, _NUDGE_PRECISION = 0.03, 0.02, 0.003


class HeadsMerged(ConvergenceError):
    """The heads have become equal, and nothing determines the response of their difference."""


class _Point(NamedTuple):
    """Unknowns and their miss, or the change in both from one round to the next."""

    x: Array
    miss: Array


@dataclass
class _Progress:
    """How the search on one draw stands."""

    residual: float
    last: _Point | None = None
    reach: float = 1.0  # the longest step to take
    rounds_nearly_done: int = 0
    rounds_merged: int = 0


class Mixer:
    """It keeps its solution, and its last secants, for the next draw."""

    def __init__(self) -> None:
        self._solution: Array | None = None
        self._steep: Array | None = None  # how an iteration's x moves with log Σ, if steeply
        self._secants: deque[_Point] = deque(maxlen=_MEMORY)

    def settle(self, equations: SampledEquations, tolerance: float) -> Step:
        """The fixed point, to a residual of `tolerance`.

        Where that is slow to come it settles for `ROUGH`, or for what one node's jump can move.
        """
        if self._solution is None:
            x, progress = equations.first_guess(), _Progress(residual=1.0)
        else:
            x, progress = self._solution, _Progress(residual=_NEW_DRAW)
        for _ in range(_ROUNDS):
            precision = _INNER_SHARE * min(max(progress.residual, tolerance), _LOOSEST)
            step = equations.step(*equations.scores(x), precision)
            if step.is_zero and equations.zero_phase:
                return equations.zero_phase
            progress.rounds_merged = progress.rounds_merged + 1 if step.heads_merged else 0
            if progress.rounds_merged > _PATIENCE:
                raise HeadsMerged

            units, miss = equations.units(x), step.x - x
            step.residual = float(np.linalg.norm(miss / units))
            acceptable = _is_acceptable(equations, step)
            if acceptable or progress.rounds_nearly_done:
                progress.rounds_nearly_done += 1
            if step.residual <= tolerance or (
                acceptable and progress.rounds_nearly_done > _PATIENCE
            ):
                self._solution = x
                return step

            if abs(miss[LOG_SIGMA]) > _STIFF:
                x = self._relax(equations, step)
                progress.last, progress.reach = None, 1.0
            else:
                x = x + self._move(x, miss, units, step.residual, progress)
            progress.residual = step.residual
            if not np.abs(x[LOGARITHMS]).max() < LOG_SIGMA_LIMIT:
                break
        raise ConvergenceError(f"the residual stalled at {progress.residual:.1e}")

    def _move(
        self, x: Array, miss: Array, units: Array, residual: float, progress: _Progress
    ) -> Array:
        """The next step. It may be longer while the residual falls, and is shorter otherwise."""
        if self._steep is not None:  # as if Σ had been solved for
            miss = miss + miss[LOG_SIGMA] / (1 - self._steep[LOG_SIGMA]) * self._steep
        if progress.last is not None:
            self._secants.append(_Point(x - progress.last.x, miss - progress.last.miss))
            if residual < progress.residual:
                progress.reach = min(1.5 * progress.reach, _LARGEST_REACH)
            else:
                progress.reach = max(progress.reach / 2, _LEAST_REACH)
        progress.last = _Point(x, miss)
        move = self._mixed(miss, units)
        if residual > _FAR and np.sum(move * miss / units**2) < 0:
            # Far away the miss can grow towards the solution, and the secants then lead back.
            self._secants.clear()
            move, progress.reach = 2 * miss, 1.0
        return move * min(progress.reach / np.linalg.norm(move / units), 1)

    def _mixed(self, miss: Array, units: Array) -> Array:
        """The damped step from the mixture of the last points that misses least."""
        if not self._secants:
            return _DAMPING * miss
        moves = np.array([secant.x for secant in self._secants])
        changes = np.array([secant.miss for secant in self._secants])
        seen = changes / units
        ridge = _RIDGE**2 * np.diag(np.sum(seen**2 + (moves / units) ** 2, axis=1))
        weights = np.linalg.solve(seen @ seen.T + ridge, seen @ (miss / units))
        return _DAMPING * miss - weights @ (moves + _DAMPING * changes)

    def _relax(self, equations: SampledEquations, step: Step) -> Array:
        """Hold the scores, and find the Σ that the prior gives back. Returns the x of that Ŝ."""

        def respond(sigma: float) -> tuple[float, Array]:
            x = equations.step(step.scores, sigma, _RELAX_PRECISION).x
            return math.exp(x[LOG_SIGMA]), x

        x, sigma = consistent_sigma(respond, step.sigma, _SIGMA_PRECISIONS, _SIGMA_SLACK)
        here = equations.step(step.scores, sigma, _NUDGE_PRECISION).x
        below = equations.step(step.scores, sigma * math.exp(-_NUDGE), _NUDGE_PRECISION).x
        slopes = (here - below) / _NUDGE
        self._steep = slopes if slopes[LOG_SIGMA] < -1 else None
        self._secants.clear()
        x[LOG_SIGMA] = math.log(sigma)
        return x


def _is_acceptable(equations: SampledEquations, step: Step) -> bool:
    if step.residual <= ROUGH:
        return True
    return step.residual < _FAR and step.residual <= equations.channel.grain(
        step.scores, step.sigma
    )
