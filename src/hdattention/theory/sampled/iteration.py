"""Anderson's mixing, for equations that are too many and too costly for a Jacobian."""

from collections import deque

import numpy as np

from hdattention.support.arrays import Array
from hdattention.support.errors import ConvergenceError
from hdattention.theory.sampled.equations import SampledEquations, State

_MEMORY, _ROUNDS = 6, 100
_DAMPING, _RIDGE = 0.8, 1e-2
_GOOD_ENOUGH, _PATIENCE = 1e-3, 6  # a residual, and the further rounds in which it may fall
_FAR = 0.05
_NEW_DRAW = 0.03  # the residual to expect of another draw's solution


class HeadsMerged(ConvergenceError):
    """The heads have become equal, and nothing determines the response of their difference."""


class Mixer:
    """It keeps its solution, and the last steps and what they changed, for the next draw."""

    def __init__(self) -> None:
        self._x: Array | None = None
        self._secants: deque[Array] = deque(maxlen=_MEMORY)

    def settle(self, equations: SampledEquations, tolerance: float) -> State:
        """The fixed point, to a residual of `tolerance` or at least of `_GOOD_ENOUGH`."""
        x, residual = (equations.start(), 1.0) if self._x is None else (self._x, _NEW_DRAW)
        last, reach, waited, alike = None, 1.0, 0, 0
        for _ in range(_ROUNDS):
            state = equations.step(*equations.scores(x), 0.1 * min(max(residual, tolerance), 0.3))
            if state.collapsed:
                if equations.zero_phase:
                    return equations.zero_phase
                # Σ was too large: it weakens the data's pull, until the penalty wins.
                x, last = x - np.eye(1, len(x))[0] * 1.5, None
                continue
            if (alike := (alike + 1) * state.merged) > _PATIENCE:
                raise HeadsMerged
            units, miss = equations.units(x), state.x - x
            before, residual = residual, float(np.linalg.norm(miss / units))
            waited += waited > 0 or residual <= _GOOD_ENOUGH
            if residual <= (_GOOD_ENOUGH if waited > _PATIENCE else tolerance):
                self._x, state.residual = x, residual
                return state
            miss *= np.arcsinh(2 * residual) / (2 * residual)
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
