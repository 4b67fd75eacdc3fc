"""The eigenvalues of the learned map."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from hdattention.model.targets.discrete import Discrete
from hdattention.support.arrays import Array, real_array
from hdattention.support.errors import InputError, check_integer
from hdattention.theory.convolution.convolution import Atoms, Convolution
from hdattention.theory.solution import Solution

if TYPE_CHECKING:
    import pandas as pd

_MAX_OUTLIERS = 150
_TINY_DELTA = 1e-9  # stands in for δ = 0, in units of the target's scale


class LearnedSpectrum:
    """The law of the eigenvalues y of Ŝ: an atom at zero, and the density μ_δ(y/η + ε)/η.

    The singular values of W/(pd)^¼ are √y. The direct model has no atom, and y can be negative. A
    narrow student has a gap above its atom. For an untied one y are the singular values of Ŝ.
    With the sampled prior the law is smoothed from the matrices of its draws.
    """

    def __init__(self, solution: Solution) -> None:
        self._solution, self._eta = solution, solution.eta
        self._target: Any = solution.problem.target
        delta, blurred = solution.delta, solution._arrays.get("blurred")
        self._shift, cut = solution.epsilon or 0.0, solution.cut
        if delta == 0:  # perfect recovery: the target's own law, with its zeros in the atom
            delta = _TINY_DELTA * (self._target.second_moment**0.5 or 1)
            self._shift = cut = 2 * delta
        self._cut = -np.inf if cut is None else cut
        seen: Any = self._target if blurred is None else Atoms(*blurred)
        self._law = Convolution(seen, delta)

    @property
    def atom(self) -> float:
        """The share of eigenvalues that are exactly zero."""
        return 1 - self._solution.rank

    @property
    def sample(self) -> Array | None:
        """The values of the sampled matrices, largest first, if the law was smoothed from some."""
        values = self._solution._arrays.get("sample")
        if values is None:
            return None
        return np.sort(values if self._solution.problem.several_heads else values[0])[..., ::-1]

    def pdf(self, y: ArrayLike) -> Array | float:
        """The density at y, without the atom: it integrates to 1 − atom."""
        return self._evaluate(self._pdf, y)

    def cdf(self, y: ArrayLike) -> Array | float:
        """The share of eigenvalues at or below y, with the atom."""
        return self._evaluate(self._cdf, y)

    def _evaluate(self, function: Callable[[Array], Array], y: ArrayLike) -> Array | float:
        points = real_array(y)
        if points is None or np.isnan(points).any():
            raise InputError("y must be a number, not NaN")
        return function(points.ravel()).reshape(points.shape)[()]

    def _pdf(self, y: Array) -> Array:
        x = self._before(y)
        return np.where(x < self._cut, 0.0, self._law.pdf(x) / self._eta)

    def _cdf(self, y: Array) -> Array:
        below = self._law.cdf(np.maximum(self._before(y), self._cut))
        return np.where((y < 0) & (self._cut > -np.inf), 0.0, below)

    def _before(self, y: Array) -> Array:
        """The eigenvalue x of S0 + δZ that becomes y."""
        low, high = self._law.support[[0, -1], [0, 1]]
        margin = high - low + self._law.delta
        return np.clip(y / self._eta + self._shift, low - margin, high + margin)

    @cached_property
    def support(self) -> list[tuple[float, float]]:
        """The intervals on which the density is positive, in ascending order."""
        pieces = self._law.support
        # A narrow student's cut may sit at the very edge of a piece.
        slack = 1e-6 * self._law.delta if self._cut > self._shift else 0.0
        pieces = np.maximum(pieces[pieces[:, 1] > self._cut + slack], self._cut)
        return [(float(low), float(high)) for low, high in self._eta * (pieces - self._shift)]

    @cached_property
    def outliers(self) -> Array:
        """The eigenvalues that stand alone above the rest, largest first (at most 150).

        A mode s stands alone if δ² ∫ μ0(dt)/(s − t)² < 1 over the other modes t. It then lies at
        η(s + δ² ∫ μ0(dt)/(s − t) − ε). Marchenko–Pastur targets have none.
        """
        if not isinstance(self._target, Discrete):
            return np.empty(0)
        _, positions, weights = self._law.target.law
        d, variance, found = len(self._target.values), self._law.delta**2, []
        seen = self._strengths if self._solution.problem.token_law.d is None else positions[::-1]
        for s in seen[: min(_MAX_OUTLIERS, d // 2)]:
            others = np.abs(positions - s) > 1e-9 * abs(s)
            if weights[~others].sum() > max(0.05, 1.5 / d):  # a bulk of its own
                break
            inverse = 1 / (s - positions[others])
            x = s + variance * weights[others] @ inverse
            if variance * weights[others] @ inverse**2 >= 1 or x <= max(self._cut, self._shift):
                break
            found.append(self._eta * (x - self._shift))
        return np.array(found)

    @cached_property
    def modes(self) -> pd.DataFrame:
        """A row for each target eigenvalue s, for a target whose eigenvalues are mostly near zero.

        Columns: `mode` (from 1), `strength` (s), `learned` (s > δ and s + δ²/s > ε), `eigenvalue`
        (η(s + δ²/s − ε)) and `overlap` (1 − δ²/s²). The last two are 0 for a mode not learned. A
        mode that was kept apart enters these formulas with the strength that the student sees.
        """
        import pandas as pd

        problem = self._solution.problem
        if not isinstance(problem.target, Discrete):
            raise InputError("target must be a PowerLaw or Eigenvalues to have separate modes")
        if self._solution.delta is None or problem.token_law.d:
            raise InputError("modes are for one tied or direct head, on tokens with no covariance")
        s, delta = self._strengths, self._solution.delta
        ratio = np.divide(delta, s, out=np.ones(len(s)), where=s > delta)
        x = s + delta * ratio
        learned = (s > delta) & (x > (self._solution.cut or 0.0))
        return pd.DataFrame(
            {
                "mode": np.arange(1, len(s) + 1),
                "strength": problem.target.values,
                "learned": learned,
                "eigenvalue": np.where(learned, self._eta * (x - (self._solution.epsilon or 0)), 0),
                "overlap": np.where(learned, 1 - ratio**2, 0.0),
            }
        )

    @property
    def _strengths(self) -> Array:
        strong = self._solution._arrays.get("strong", np.empty(0))
        return np.append(strong, self._target.values[len(strong) :])


class SampledSpectrum(LearnedSpectrum):
    """The law of a few hundred sampled values: a smooth curve through some of their quantiles."""

    def __init__(self, solution: Solution) -> None:
        from scipy.interpolate import PchipInterpolator

        self._solution, self._target = solution, None
        values = np.sort(solution._arrays["sample"], axis=None)
        values = values[values != 0]
        count = len(values)
        self.support, self._curve = [], None
        if count:
            # Each value stands for the interval that reaches halfway to its neighbours.
            padded = np.pad(
                values if count > 1 else values * [0.99, 1.01], 1, "reflect", reflect_type="odd"
            )
            edges = np.maximum((padded[1:] + padded[:-1]) / 2, 0 if values[0] > 0 else -np.inf)
            knots = np.unique(
                np.linspace(0, len(edges) - 1, 2 + round(count**0.5)).round().astype(int)
            )
            shares = solution.rank * knots / knots[-1]
            self._curve = PchipInterpolator(edges[knots], shares, extrapolate=False)
            self.support = [(float(edges[0]), float(edges[-1]))]

    def _pdf(self, y: Array) -> Array:
        return np.zeros(y.shape) if self._curve is None else np.nan_to_num(self._curve(y, 1))

    def _cdf(self, y: Array) -> Array:
        below = 0.0 if self._curve is None else self._curve(np.clip(y, *self.support[0]))
        return below + self.atom * (y >= 0)


def learned_spectrum(solution: Solution, head: int | None = None) -> LearnedSpectrum:
    """The predicted spectrum of Ŝ: that of one `head`, counted from 0, or of all of them pooled."""
    if not isinstance(solution, Solution):
        raise InputError(f"this takes the result of solve, not a {type(solution).__name__}")
    if head is not None:
        head = check_integer("head", head, 0, solution.problem.heads - 1)
        if solution.problem.several_heads:
            values = solution._arrays["sample"][head]
            rank = np.count_nonzero(values) / len(values)
            solution = replace(solution, rank=rank, _arrays={"sample": values})
    return (SampledSpectrum if "sample" in solution._arrays else LearnedSpectrum)(solution)
