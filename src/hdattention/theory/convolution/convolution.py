"""The law μ_δ = μ0 ⊞ semicircle(δ) of S0 + δZ, by subordination: x = w + δ² G0(w), G(x) = G0(w)."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise

import numpy as np

from hdattention.model.targets import Spectrum
from hdattention.model.targets.discrete import Discrete
from hdattention.support.arrays import Array
from hdattention.support.errors import ConvergenceError
from hdattention.theory import scalar
from hdattention.theory.convolution import subordination

_FAILED = "the free convolution did not converge"
# μ_δ reaches at most 2δ beyond μ0, and the w of an edge lies at most δ beyond it. In units of δ,
# these are just outside, so that they bracket what is sought.
_PAST_SUPPORT, _PAST_EDGE, _PAST_TOP = 2.1, 1.01, 0.1
_SHARE_ROUNDING = 1e-12  # of the CDF
_CUT_PRECISION = 1e-11  # of δ
_TOUCHING = 1e-13  # the relative gap below which two pieces of μ0 are one
_BULK_NODES, _OUTLIER_NODES = 200, 24  # for a wide piece of μ_δ, and for a narrow one


class Atoms(Discrete):
    """A law with these weights at these positions, which may be negative."""

    def __init__(self, positions: Array, weights: Array | None = None) -> None:
        order = np.argsort(positions)
        weights = np.full(len(order), 1 / len(order)) if weights is None else weights[order]
        self.atoms = positions[order], weights
        self.rank = float(weights[positions[order] != 0].sum())


@dataclass(frozen=True)
class Convolution:
    """μ_δ for one target and one δ > 0."""

    target: Spectrum | Atoms
    delta: float

    def subordinate(self, x: float) -> complex:
        """The w in the upper half plane that belongs to x."""
        w = subordination.subordinate(self.target.law, float(self.delta), complex(x))
        if math.isnan(w.real):
            raise ConvergenceError(_FAILED)
        return w

    def transform(self, x: Array) -> tuple[Array, Array]:
        """w and G(x), for a 1-d array with Im x ≥ 0."""
        w, G = subordination.transform(self.target.law, float(self.delta), np.array(x, complex))
        if np.isnan(w).any():
            raise ConvergenceError(_FAILED)
        return w, G

    def pdf(self, x: Array) -> Array:
        inside = np.searchsorted(self.support.ravel(), x) % 2 == 1
        return np.where(inside, -self.transform(x)[1].imag / np.pi, 0.0)

    def cdf(self, x: Array) -> Array:
        return np.clip([self._share_below(float(point)) for point in x], 0, 1)

    def quantile(self, share: float, low: float | None = None) -> float:
        """The x with F(x) = `share`, or `low` if F is larger there already."""
        if low is None:
            low = self.target.support[0, 0] - _PAST_SUPPORT * self.delta
        if self._share_below(low) >= share - 100 * _SHARE_ROUNDING:
            return low

        def surplus(x: float) -> float:
            """Asking for a hair more stops at a definite point, the far end, of a gap."""
            return self._share_below(x) - (share + _SHARE_ROUNDING)

        high = self.top + _PAST_TOP * self.delta
        return scalar.root(surplus, low, high, _CUT_PRECISION * self.delta)

    def _share_below(self, x: float) -> float:
        share = subordination.share_below(self.target.law, float(self.delta), float(x))
        if math.isnan(share):
            raise ConvergenceError(_FAILED)
        return share

    def _edge(self, end: float, reach: float) -> tuple[float, float]:
        return subordination.edge(self.target.law, float(self.delta), float(end), float(reach))

    @cached_property
    def top_edge(self) -> tuple[float, float]:
        """The top edge of μ_δ, as w and as x."""
        return self._edge(self.target.support[-1, 1], _PAST_EDGE * self.delta)

    @property
    def top(self) -> float:
        return self.top_edge[1]

    @cached_property
    def support(self) -> Array:
        """The pieces of μ_δ in ascending order, a row (low, high) each."""
        pieces = self.target.support
        edges = [self._edge(pieces[0, 0], -_PAST_EDGE * self.delta)[1]]
        for (_, low), (high, _) in pairwise(pieces):
            if high - low > _TOUCHING * abs(high):
                u = subordination.opening(self.target.law, float(self.delta), low, high)
                if not math.isnan(u):
                    edges += [self._edge(end, u - end)[1] for end in (low, high)]
        return np.reshape([*edges, self.top], (-1, 2))

    def quadrature(self) -> Iterator[tuple[Array, Array, Array]]:
        """w, G and the weights dx on each piece. x = centre − radius·cos θ absorbs its edges."""
        for low, high in self.support:
            radius = (high - low) / 2
            nodes, weights = legendre(_BULK_NODES if radius > self.delta / 2 else _OUTLIER_NODES)
            theta = np.pi * (nodes + 1) / 2
            w, G = self.transform(low + radius * (1 - np.cos(theta)))
            yield w, G, np.pi / 2 * radius * weights * np.sin(theta)


@cache
def legendre(order: int) -> tuple[Array, Array]:
    """Gauss nodes and weights on [−1, 1]."""
    return np.polynomial.legendre.leggauss(order)


def semicircle(delta: float) -> Convolution:
    """The law of δZ alone."""
    return Convolution(Atoms(np.zeros(1)), delta)
