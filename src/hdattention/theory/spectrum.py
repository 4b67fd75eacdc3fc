"""The eigenvalues of the learned map."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, cast

import numpy as np
from numpy.typing import ArrayLike

from hdattention.model.targets import Spectrum
from hdattention.model.targets.discrete import Discrete
from hdattention.support.arrays import Array, real_array
from hdattention.support.errors import InputError, check_integer
from hdattention.theory.convolution.convolution import Atoms, Convolution
from hdattention.theory.solution import Internals, Solution

if TYPE_CHECKING:
    import pandas as pd

_MAX_OUTLIERS = 150  # as many as a long list of eigenvalues keeps exactly
_TINY_DELTA = 1e-9  # stands in for δ = 0, in units of the target's scale
_AT_THE_EDGE = 1e-6  # of δ: a narrow student's cut may sit at the very end of a piece
_SAME_MODE = 1e-9  # the relative difference of eigenvalues that count as equal
_BULK_SHARE = 0.05  # equal eigenvalues that are a larger share of all make a bulk of their own
_LONE_WIDTH = 0.01  # relative: how far a single sampled value is spread


class LearnedSpectrum:
    """The law of the eigenvalues y of Ŝ: an atom at zero, and the density μ_δ(y/η + ε)/η.

    The singular values of W/(pd)^¼ are √y. The direct model has no atom, and y can be negative. A
    narrow student has a gap above its atom. For an untied one y are the singular values of Ŝ.
    With the sampled prior the law is smoothed from the matrices of its draws.
    """

    def __init__(self, solution: Solution) -> None:
        self._solution = solution

    @property
    def atom(self) -> float:
        """The share of eigenvalues that are exactly zero."""
        return 1 - self._solution.rank

    @property
    def sample(self) -> Array | None:
        """The values of the sampled matrices, largest first, if the law was smoothed from some."""
        return None

    def pdf(self, y: ArrayLike) -> Array | float:
        """The density at y, without the atom: it integrates to 1 − atom."""
        return _at_each(self._pdf, y)

    def cdf(self, y: ArrayLike) -> Array | float:
        """The share of eigenvalues at or below y, with the atom."""
        return _at_each(self._cdf, y)

    @cached_property
    def support(self) -> list[tuple[float, float]]:
        """The intervals on which the density is positive, in ascending order."""
        return self._support()

    @cached_property
    def outliers(self) -> Array:
        """The eigenvalues that stand alone above the rest, largest first (at most 150).

        A mode s stands alone if δ² ∫ μ0(dt)/(s − t)² < 1 over the other modes t. It then lies at
        η(s + δ² ∫ μ0(dt)/(s − t) − ε). Marchenko–Pastur targets have none.
        """
        return np.array(self._outliers())

    @cached_property
    def modes(self) -> pd.DataFrame:
        """A row for each target eigenvalue s, for a target whose eigenvalues are mostly near zero.

        Columns: `mode` (from 1), `strength` (s), `learned` (s > δ and s + δ²/s > ε), `eigenvalue`
        (η(s + δ²/s − ε)) and `overlap` (1 − δ²/s²). The last two are 0 for a mode not learned. A
        mode that was kept apart enters these formulas with the strength that the student sees.
        """
        import pandas as pd

        solution, target = self._solution, self._solution.problem.target
        if not isinstance(target, Discrete):
            raise InputError("target must be a PowerLaw or Eigenvalues to have separate modes")
        if solution.delta is None or solution.eta is None or solution.problem.token_law.d:
            raise InputError("modes are for one tied or direct head, on tokens with no covariance")
        s, delta = _seen_strengths(solution, target), solution.delta
        ratio = np.divide(delta, s, out=np.ones(len(s)), where=s > delta)
        x = s + delta * ratio
        learned = (s > delta) & (x > (solution.cut or 0.0))
        return pd.DataFrame(
            {
                "mode": np.arange(1, len(s) + 1),
                "strength": target.values,
                "learned": learned,
                "eigenvalue": np.where(learned, solution.eta * (x - (solution.epsilon or 0)), 0),
                "overlap": np.where(learned, 1 - ratio**2, 0.0),
            }
        )

    def _pdf(self, y: Array) -> Array:
        raise NotImplementedError

    def _cdf(self, y: Array) -> Array:
        raise NotImplementedError

    def _support(self) -> list[tuple[float, float]]:
        raise NotImplementedError

    def _outliers(self) -> list[float]:
        return []


class ExactSpectrum(LearnedSpectrum):
    """y = η (x − ε) for each eigenvalue x of S0 + δZ that is above the cut."""

    def __init__(self, solution: Solution, eta: float, delta: float) -> None:
        super().__init__(solution)
        target, atoms = cast(Spectrum, solution.problem.target), solution.internals.atoms
        self._eta, self._epsilon = eta, solution.epsilon or 0.0
        self._cut = -np.inf if solution.cut is None else solution.cut
        if delta == 0:  # perfect recovery: the target's own law, with its zeros in the atom
            delta = _TINY_DELTA * (target.second_moment**0.5 or 1)
            self._epsilon = self._cut = 2 * delta
        self._law = Convolution(target if atoms is None else Atoms(*atoms), delta)

    def _pdf(self, y: Array) -> Array:
        x = self._x(y)
        return np.where(x < self._cut, 0.0, self._law.pdf(x) / self._eta)

    def _cdf(self, y: Array) -> Array:
        below = self._law.cdf(np.maximum(self._x(y), self._cut))
        return below if self._cut == -np.inf else np.where(y < 0, 0.0, below)

    def _x(self, y: Array) -> Array:
        """The x that becomes y. Far outside the support, any x there will do."""
        low, high = self._law.support.min(), self._law.support.max()
        margin = high - low + self._law.delta
        return np.clip(y / self._eta + self._epsilon, low - margin, high + margin)

    def _support(self) -> list[tuple[float, float]]:
        slack = _AT_THE_EDGE * self._law.delta if self._cut > self._epsilon else 0.0
        pieces = self._law.support
        kept = np.maximum(pieces[pieces[:, 1] > self._cut + slack], self._cut)
        return [(float(low), float(high)) for low, high in self._eta * (kept - self._epsilon)]

    def _outliers(self) -> list[float]:
        problem = self._solution.problem
        if not isinstance(problem.target, Discrete):
            return []
        _, positions, weights = self._law.target.law
        d, variance, found = len(problem.target.values), self._law.delta**2, []
        if problem.token_law.d:
            strengths = positions[::-1]
        else:
            strengths = np.sort(_seen_strengths(self._solution, problem.target))[::-1]
        for s in strengths[: min(_MAX_OUTLIERS, d // 2)]:
            others = np.abs(positions - s) > _SAME_MODE * abs(s)
            equals = round(weights[~others].sum() * d)
            if equals > max(_BULK_SHARE * d, 1):
                break
            inverse = 1 / (s - positions[others])
            x = s + variance * weights[others] @ inverse
            if variance * weights[others] @ inverse**2 >= 1 or x <= max(self._cut, self._epsilon):
                break
            found.append(self._eta * (x - self._epsilon))
        return found


class SampledSpectrum(LearnedSpectrum):
    """The law of a few hundred sampled values: a smooth curve through some of their quantiles."""

    def __init__(self, solution: Solution, sample: Array) -> None:
        from scipy.interpolate import PchipInterpolator

        super().__init__(solution)
        self._sample, self._curve = sample, None
        values = np.sort(sample[sample != 0])
        if len(values):
            edges = _edges(values)
            places = np.linspace(0, len(edges) - 1, 2 + round(len(values) ** 0.5))
            knots = np.unique(places.round().astype(int))
            shares = solution.rank * knots / knots[-1]
            self._curve = PchipInterpolator(edges[knots], shares, extrapolate=False)

    @property
    def sample(self) -> Array:
        values = self._sample if self._solution.problem.several_heads else self._sample[0]
        return np.sort(values)[..., ::-1]

    def _support(self) -> list[tuple[float, float]]:
        return [] if self._curve is None else [(float(self._curve.x[0]), float(self._curve.x[-1]))]

    def _pdf(self, y: Array) -> Array:
        return np.zeros(y.shape) if self._curve is None else np.nan_to_num(self._curve(y, nu=1))

    def _cdf(self, y: Array) -> Array:
        atom = np.where(y >= 0, self.atom, 0.0)
        return atom if self._curve is None else atom + self._curve(np.clip(y, *self.support[0]))


def learned_spectrum(solution: Solution, head: int | None = None) -> LearnedSpectrum:
    """The predicted spectrum of Ŝ: that of one `head`, counted from 0, or of all of them pooled."""
    if not isinstance(solution, Solution):
        raise InputError(f"this takes the result of solve, not a {type(solution).__name__}")
    if head is not None:
        head = check_integer("head", head, 0, solution.problem.heads - 1)
    sample = solution.internals.sample
    if sample is None:
        return ExactSpectrum(solution, cast(float, solution.eta), cast(float, solution.delta))
    if head is not None and solution.problem.several_heads:
        sample = sample[head]
        rank = np.count_nonzero(sample) / len(sample)
        solution = replace(solution, rank=rank, internals=Internals(sample=sample))
    return SampledSpectrum(solution, sample)


def _at_each(function: Callable[[Array], Array], y: ArrayLike) -> Array | float:
    points = real_array(y)
    if points is None or np.isnan(points).any():
        raise InputError("y must be a number, not NaN")
    return function(points.ravel()).reshape(points.shape)[()]


def _seen_strengths(solution: Solution, target: Discrete) -> Array:
    """The target's eigenvalues, with s̃_k for each mode that was kept apart."""
    strong = solution.internals.strong
    return target.values if strong is None else np.append(strong, target.values[len(strong) :])


def _edges(values: Array) -> Array:
    """Each of these ascending values stands for the interval halfway to its neighbours."""
    if len(values) == 1:
        values = np.sort(values * [1 - _LONE_WIDTH, 1 + _LONE_WIDTH])
    padded = np.pad(values, 1, "reflect", reflect_type="odd")
    edges = (padded[1:] + padded[:-1]) / 2
    return np.maximum(edges, 0) if values[0] > 0 else edges
