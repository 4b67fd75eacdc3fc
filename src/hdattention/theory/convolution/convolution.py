"""The law μ_δ = μ0 ⊞ semicircle(δ) of S0 + δZ, by subordination: x = w + δ² G0(w), G(x) = G0(w)."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import scipy

from hdattention.model.targets import Spectrum
from hdattention.model.targets.discrete import Discrete
from hdattention.support.arrays import Array
from hdattention.support.errors import ConvergenceError
from hdattention.theory.convolution import kernels

_FAILED = "the free convolution did not converge"


class Atoms(Discrete):
    """A law with these weights at these positions, which may be negative."""

    def __init__(self, positions: Array, weights: Array | None = None) -> None:
        order = np.argsort(positions)
        weights = np.full(len(order), 1 / len(order)) if weights is None else weights[order]
        self.atoms = positions[order], weights


@dataclass(frozen=True)
class Convolution:
    """μ_δ for one target and one δ > 0."""

    target: Spectrum | Atoms
    delta: float

    def subordinate(self, x: float) -> complex:
        """The w in the upper half plane that belongs to x."""
        w = kernels.subordinate(self.target.law, float(self.delta), complex(x))
        if math.isnan(w.real):
            raise ConvergenceError(_FAILED)
        return w

    def transform(self, x: Array) -> tuple[Array, Array]:
        """w and G(x), for a 1-d array with Im x ≥ 0."""
        w, G = kernels.transform(self.target.law, float(self.delta), np.array(x, complex))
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
        low = self.target.support[0, 0] - 2.1 * self.delta if low is None else low
        if self._share_below(low) >= share - 1e-10:
            return low
        high = self.top + 0.1 * self.delta
        # The slack stops the search at a definite point, the far end, of a gap with this share.
        return scipy.optimize.brentq(
            lambda x: self._share_below(x) - share - 1e-12, low, high, xtol=1e-11 * self.delta
        )

    def _share_below(self, x: float) -> float:
        share = kernels.share_below(self.target.law, float(self.delta), float(x))
        if math.isnan(share):
            raise ConvergenceError(_FAILED)
        return share

    def _edge(self, end: float, reach: float) -> tuple[float, float]:
        return kernels.edge(self.target.law, float(self.delta), float(end), float(reach))

    @cached_property
    def top_edge(self) -> tuple[float, float]:
        """The top edge of μ_δ, as w and as x."""
        return self._edge(self.target.support[-1, 1], 1.01 * self.delta)

    @property
    def top(self) -> float:
        return self.top_edge[1]

    @cached_property
    def support(self) -> Array:
        """The pieces of μ_δ in ascending order, a row (low, high) each."""
        pieces = self.target.support
        edges = [self._edge(pieces[0, 0], -1.01 * self.delta)[1]]
        for (_, low), (high, _) in pairwise(pieces):
            if high - low > 1e-13 * abs(high):
                u = kernels.opening(self.target.law, float(self.delta), low, high)
                if not math.isnan(u):
                    edges += [self._edge(end, u - end)[1] for end in (low, high)]
        return np.reshape([*edges, self.top], (-1, 2))

    def quadrature(self) -> Iterator[tuple[Array, Array, Array]]:
        """w, G and the weights dx on each piece. x = centre − radius·cos θ absorbs its edges."""
        for low, high in self.support:
            radius = (high - low) / 2
            nodes, weights = scipy.special.roots_legendre(200 if radius > self.delta / 2 else 24)
            theta = np.pi * (nodes + 1) / 2
            w, G = self.transform(low + radius * (1 - np.cos(theta)))
            yield w, G, np.pi / 2 * radius * weights * np.sin(theta)


def semicircle(delta: float) -> Convolution:
    """The law of δZ alone."""
    return Convolution(Atoms(np.zeros(1)), delta)
