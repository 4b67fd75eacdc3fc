"""The eigenvalues of the learned map."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from hdattention.model.targets import MarchenkoPastur
from hdattention.support.arrays import Array
from hdattention.support.errors import InputError
from hdattention.theory.solution import Solution
from hdattention.theory.spectra.convolution import Convolution

_MAX_OUTLIERS = 150
_TINY_DELTA = 1e-9  # stands in for δ = 0, in units of the target's scale


class LearnedSpectrum:
    """The law of the eigenvalues y of Ŝ: an atom at zero, and the density μ_δ(y/η + ε)/η.

    The singular values of W/(pd)^¼ are √y. The direct model has no atom, and y can be negative.
    """

    def __init__(self, solution: Solution) -> None:
        if not isinstance(solution, Solution):
            raise InputError(f"this takes the result of solve, not a {type(solution).__name__}")
        self._solution, self._eta = solution, solution.eta
        target, delta = solution.problem.target, solution.delta
        self._clipped = solution.epsilon is not None or delta == 0
        self._shift = solution.epsilon or 0.0
        if delta == 0:  # perfect recovery: the target's own law, with its zeros in the atom
            delta = _TINY_DELTA * (target.second_moment**0.5 or 1)
            self._shift = 2 * delta
        self._law = Convolution(target, delta)

    @property
    def atom(self) -> float:
        """The share of eigenvalues that are exactly zero."""
        return 1 - self._solution.rank

    def pdf(self, y: ArrayLike) -> Array | float:
        """The density at y, without the atom: it integrates to 1 − atom."""
        return self._evaluate(lambda x: self._law.pdf(x) / self._eta, y)

    def cdf(self, y: ArrayLike) -> Array | float:
        """The share of eigenvalues at or below y, with the atom."""
        return self._evaluate(self._law.cdf, y)

    def _evaluate(self, function: Callable[[Array], Array], y: ArrayLike) -> Array | float:
        points = np.asarray(y, dtype=float)
        if np.isnan(points).any():
            raise InputError("y must be a number, not NaN")
        reach = self._law.top + 3 * self._law.delta
        x = np.clip(points.ravel() / self._eta + self._shift, -reach, reach)
        values = function(x).reshape(points.shape)
        return np.where(self._clipped & (points < 0), 0.0, values)[()]

    @cached_property
    def support(self) -> list[tuple[float, float]]:
        """The intervals on which the density is positive, in ascending order."""
        pieces = self._eta * (self._law.support - self._shift)
        if self._clipped:
            pieces = np.maximum(pieces[pieces[:, 1] > 0], 0)
        return [(float(low), float(high)) for low, high in pieces]

    @cached_property
    def outliers(self) -> Array:
        """The eigenvalues that stand alone above the rest, largest first (at most 150).

        A mode s stands alone if δ² ∫ μ0(dt)/(s − t)² < 1 over the other modes t. It then lies at
        η(s + δ² ∫ μ0(dt)/(s − t) − ε). Marchenko–Pastur targets have none.
        """
        target, variance = self._law.target, self._law.delta**2
        if isinstance(target, MarchenkoPastur):
            return np.empty(0)
        positions, weights = target.atoms
        found = []
        for s in target.values[: min(_MAX_OUTLIERS, target.d // 2)]:
            others = np.abs(positions - s) > 1e-9 * s
            if weights[~others].sum() > max(0.05, 1.5 / target.d):  # a bulk of its own
                break
            inverse = 1 / (s - positions[others])
            y = self._eta * (s + variance * weights[others] @ inverse - self._shift)
            if variance * weights[others] @ inverse**2 >= 1 or y <= 0:
                break
            found.append(y)
        return np.array(found)

    @cached_property
    def modes(self) -> pd.DataFrame:
        """A row for each target eigenvalue s, for a target whose eigenvalues are mostly near zero.

        Columns: `mode` (from 1), `strength` (s), `learned` (s > δ and s + δ²/s > ε), `eigenvalue`
        (η(s + δ²/s − ε)) and `overlap` (1 − δ²/s²). The last two are 0 for a mode not learned.
        """
        target, delta = self._law.target, self._solution.delta
        if isinstance(target, MarchenkoPastur):
            raise InputError("target must be a PowerLaw or Eigenvalues to have separate modes")
        s = target.values
        ratio = np.divide(delta, s, out=np.ones(len(s)), where=s > delta)
        height = s + delta * ratio - (self._solution.epsilon or 0.0)
        learned = (s > delta) & (height > 0)
        return pd.DataFrame(
            {
                "mode": np.arange(1, len(s) + 1),
                "strength": s,
                "learned": learned,
                "eigenvalue": np.where(learned, self._eta * height, 0.0),
                "overlap": np.where(learned, 1 - ratio**2, 0.0),
            }
        )


def learned_spectrum(solution: Solution) -> LearnedSpectrum:
    """The predicted spectrum of Ŝ at a solution, for either model."""
    return LearnedSpectrum(solution)
