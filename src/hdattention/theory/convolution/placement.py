"""A target as one fixed matrix, for the theories that need more than the law of its eigenvalues."""

from functools import lru_cache
from typing import Any

import numpy as np

from hdattention.model.targets import MarchenkoPastur, Matrix, Product, Spectrum, Target
from hdattention.support.arrays import Array
from hdattention.theory.convolution.convolution import Convolution

_FINE = 8  # quantiles to each eigenvalue
_MOST = 2048  # and in all


def placed(target: Target, d: int, rng: np.random.Generator) -> Array:
    """S0 at dimension d with the target's own Q0: its quantiles, turned by a random rotation.

    A `Matrix` is used as it is, repeated down the diagonal, unless d is no multiple of its side.
    """
    if isinstance(target, Matrix) and d % target.d == 0:
        return np.kron(np.eye(d // target.d), target.matrix)
    if isinstance(target, Product):
        queries, keys = placed_factors(target, d, rng)
        return queries @ keys.T
    basis = np.linalg.qr(rng.standard_normal((d, d)))[0]
    return (basis * quantiles(target, d)) @ basis.T


def placed_factors(target: Any, d: int, rng: np.random.Generator) -> Array:
    """The target's queries and keys, (2, d, p0). Gaussian ones get their law's singular values."""
    if target.d:
        return np.array(target.factors(d, rng))
    p0 = max(round(target.kappa0 * d), 1)
    left, _, right = np.linalg.svd(rng.standard_normal((2 - target.symmetric, d, p0)), False)
    values = quantiles(MarchenkoPastur(p0 / d), d)[: min(p0, d)]
    sides = (left * np.sqrt(values) @ right)[[0, -1]]
    return sides * (d * target.second_moment / np.sum((sides[0] @ sides[1].T) ** 2)) ** 0.25


@lru_cache(maxsize=2)  # each draw asks again
def quantiles(target: Spectrum, d: int) -> Array:
    """d eigenvalues, largest first: the root mean square of each d-th of the law."""
    if isinstance(target, MarchenkoPastur):
        low, high = target.bulk
        edges = low + (high - low) * (1 + np.cos(np.linspace(0, np.pi, min(_FINE * d, _MOST)))) / 2
        shares = 1 - Convolution(target, 1e-7).cdf(edges)
        shares[0], shares[-1] = 0, target.rank
        values = (edges[1:] + edges[:-1]) / 2
    else:
        values, shares = target.values, np.linspace(0, 1, target.d + 1)
    energy = np.append(0, np.cumsum(np.diff(shares) * values**2))
    squares = np.maximum(np.diff(np.interp(np.linspace(0, 1, d + 1), shares, energy)), 0)
    return np.sqrt(squares * d * target.second_moment / (energy[-1] or 1))


def blur(target: Any, sides: Array) -> Array:
    """How much smaller (Σ s⁴/d)^¼ is for the quantiles at each side, which merge rare modes."""
    squares = target.values**2
    energy, places = np.append(0, np.cumsum(squares)), np.arange(target.d + 1)
    merged = (np.diff(np.interp(np.linspace(0, target.d, n + 1), places, energy)) for n in sides)
    return 1 - (np.array([len(q) * q @ q for q in merged]) / (target.d * squares @ squares)) ** 0.25
