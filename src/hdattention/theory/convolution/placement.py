"""A target as one fixed matrix, for the theories that need more than the law of its eigenvalues."""

from functools import lru_cache

import numpy as np

from hdattention.model.targets import MarchenkoPastur, Matrix, Product, Spectrum, Target
from hdattention.support.arrays import Array
from hdattention.theory.convolution.convolution import Convolution

# A Marchenko–Pastur law is first cut into this many bins for each eigenvalue, or so many in all.
_BINS_EACH, _MOST_BINS = 8, 2048
_NO_BLUR = 1e-7  # a δ at which μ_δ is μ0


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


def placed_factors(
    target: MarchenkoPastur | Product | Matrix, d: int, rng: np.random.Generator
) -> Array:
    """The target's queries and keys, (2, d, p0). Gaussian ones get their law's singular values."""
    if isinstance(target, Matrix):
        return np.array(target.factors(d, rng))
    p0 = max(round(target.kappa0 * d), 1)
    draws = rng.standard_normal((target.sides, d, p0))
    left, _, right = np.linalg.svd(draws, full_matrices=False)
    values = quantiles(MarchenkoPastur(p0 / d), d)[: min(p0, d)]
    factors = left * np.sqrt(values) @ right
    queries, keys = factors[0], factors[-1]  # the same, if the target is symmetric
    Q0 = np.sum((queries @ keys.T) ** 2) / d
    return np.array([queries, keys]) * (target.second_moment / Q0) ** 0.25


@lru_cache(maxsize=2)  # each draw asks again
def quantiles(target: Spectrum, d: int) -> Array:
    """d eigenvalues, largest first: the root mean square of each d-th of the law."""
    if isinstance(target, MarchenkoPastur):
        low, high = target.bulk
        angles = np.linspace(0, np.pi, min(_BINS_EACH * d, _MOST_BINS))
        edges = low + (high - low) * (1 + np.cos(angles)) / 2  # downwards, and fine at both ends
        shares = 1 - Convolution(target, _NO_BLUR).cdf(edges)
        shares[0], shares[-1] = 0, target.rank
        values = (edges[1:] + edges[:-1]) / 2
    else:
        values, shares = target.values, np.linspace(0, 1, target.d + 1)
    energy = np.append(0, np.cumsum(np.diff(shares) * values**2))
    squares = np.maximum(np.diff(np.interp(np.linspace(0, 1, d + 1), shares, energy)), 0)
    return np.sqrt(squares * d * target.second_moment / (energy[-1] or 1))


def merging_error(values: Array, sides: Array) -> Array:
    """How much smaller (Σ s⁴/d)^¼ is for the quantiles at each side, which merge rare modes."""
    d, squares = len(values), values**2
    energy = np.append(0, np.cumsum(squares))
    fourth_moments = []
    for side in sides:
        merged = np.diff(np.interp(np.linspace(0, d, side + 1), np.arange(d + 1), energy))
        fourth_moments.append(side * merged @ merged)
    return 1 - (np.array(fourth_moments) / (d * squares @ squares)) ** 0.25
