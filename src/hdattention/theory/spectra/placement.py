"""A target as one fixed matrix, for the theories that need more than the law of its eigenvalues."""

import numpy as np

from hdattention.model.targets import MarchenkoPastur, Matrix, Product, Spectrum, Target
from hdattention.support.arrays import Array
from hdattention.theory.spectra.convolution import Convolution

_FINE = 8  # quantiles to each eigenvalue
_MOST = 2048  # and in all


def placed(target: Target, d: int, rng: np.random.Generator) -> Array:
    """S0 at dimension d with the target's own Q0: its quantiles, turned by a random rotation.

    A `Matrix` of that size is used as it is, and one that is not semidefinite is repeated down the
    diagonal.
    """
    if isinstance(target, Matrix) and (d == target.d or not target.semidefinite):
        return np.kron(np.eye(d // target.d), target.matrix)
    if isinstance(target, Product):
        p0 = max(round(target.kappa0 * d), 1)
        S0 = Product(p0 / d).sample(d, rng)
        return S0 * np.sqrt(d / np.vdot(S0, S0))
    basis = np.linalg.qr(rng.standard_normal((d, d)))[0]
    return (basis * quantiles(target, d)) @ basis.T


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
