"""Anderson's mixing, for equations that are too many and too costly for a Jacobian."""

import math
from collections import deque

import numpy as np

from hdattention.support.arrays import Array
from hdattention.support.errors import ConvergenceError
from hdattention.theory.roots import response
from hdattention.theory.sampled.equations import SampledEquations, State

_MEMORY, _ROUNDS = 3, 100  # the prior lags behind its hats, so older secants mislead
_DAMPING, _RIDGE = 0.8, 1e-2
ROUGH, _PATIENCE = 1e-3, 6  # a residual, and the further rounds in which it may fall
_STIFF = 1.0  # a miss in log Σ beyond which it is solved for alone
_NUDGE = 0.02
_FAR = 0.05
_NEW_DRAW = 0.03  # the residual to expect of another draw's solution


class HeadsMerged(ConvergenceError):
    """The heads have become equal, and nothing determines the response of their difference."""


class Mixer:
    """It keeps its solution, and the last steps and what they changed, for the next draw."""

    def __init__(self) -> None:
        self._x: Array | None = None
        self._steep: Array | None = None  # how an iteration's x moves with log Σ, if steeply
        self._secants: deque[Array] = deque(maxlen=_MEMORY)

    def settle(self, equations: SampledEquations, tolerance: float) -> State:
        """The fixed point, to a residual of `tolerance` or at least of `ROUGH`."""
        x, residual = (equations.start(), 1.0) if self._x is None else (self._x, _NEW_DRAW)
        last, reach, waited, alike = None, 1.0, 0, 0
        for _ in range(_ROUNDS):
            state = equations.step(*equations.scores(x), 0.1 * min(max(residual, tolerance), 0.3))
            if state.collapsed and equations.zero_phase:
                return equations.zero_phase
            if (alike := (alike + 1) * state.merged) > _PATIENCE:
                raise HeadsMerged
            units, miss = equations.units(x), state.x - x
            before, residual = residual, float(np.linalg.norm(miss / units))
            waited += waited > 0 or residual <= ROUGH
            if residual <= (ROUGH if waited > _PATIENCE else tolerance):
                self._x, state.residual = x, residual
                return state
            if abs(miss[0]) > _STIFF:
                x, last, reach = self._relax(equations, state), None, 1.0
                continue
            if self._steep is not None:  # as if Σ had been solved for
                shift = miss[0] / (1 - self._steep[0])
                miss += shift * self._steep
            if last is not None:
                self._secants.append(np.array([x, miss]) - last)
                reach = min(1.5 * reach, 2) if residual < before else max(reach / 2, 0.1)
            last, step = np.array([x, miss]), self._step(miss, units)
            if residual > _FAR and np.sum(step * miss / units**2) < 0:
                # Far away the miss can grow towards the solution, and the secants then lead back.
                self._secants.clear()
                step, reach = 2 * miss, 1.0
            x = x + step * min(reach / np.linalg.norm(step / units), 1)
            if not np.abs(x[:2]).max() < 60:
                break
        raise ConvergenceError(f"the residual stalled at {residual:.1e}")

    def _step(self, miss: Array, units: Array) -> Array:
        """The damped step from the mixture of the last points that misses least."""
        if not self._secants:
            return _DAMPING * miss
        moves, changes = np.stack(self._secants, axis=1)
        seen = changes / units
        ridge = _RIDGE**2 * np.diag(np.sum(seen**2 + (moves / units) ** 2, axis=1))
        weights = np.linalg.solve(seen @ seen.T + ridge, seen @ (miss / units))
        return _DAMPING * miss - weights @ (moves + _DAMPING * changes)

    def _relax(self, equations: SampledEquations, state: State) -> Array:
        """Hold the scores, and find the Σ that the prior gives back. Returns the x of that Ŝ."""

        def respond(sigma: float, precision: float = 0.03) -> tuple[float, Array]:
            x = equations.step(state.scores, sigma, precision).x
            return math.exp(x[0]), x

        x, sigma = response(respond, state.sigma, (0.3, 0.03, 1e-3), 0.08)
        here, below = (respond(sigma * math.exp(-step), 0.003)[1] for step in (0, _NUDGE))
        self._steep = (here - below) / _NUDGE if below[0] - here[0] > _NUDGE else None
        self._secants.clear()
        return np.append(math.log(sigma), x[1:])
