"""Integrals of μ_δ above a cut, as contour integrals that need no support edges.

For f analytic, ∫ f dμ_δ over x < c is ⟨f G⟩ = −Im ∫ f G dx/π along any path through the upper
half plane from the left of the support to c. From the right, it is minus that over x > c.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
import scipy

from hdattention.support.arrays import Array
from hdattention.theory.convolution import kernels
from hdattention.theory.convolution.convolution import Convolution


@dataclass(frozen=True)
class Moments:
    """Statistics of R = f(S0 + δZ), where f(x) = x − ε above `cut` and 0 below. Traces are over d.

    The cut is ε itself, unless that would leave R more rank than the student has.
    """

    cut: float
    rank: float
    I: float  # Tr R
    J: float  # Tr R²
    K: float  # Tr RZ/δ, the mean slope of f
    overlap: float  # Tr R S0
    error: float  # ‖R − S0‖²
    spread: float  # Q0 J − overlap², kept apart because it can be far smaller than either term


def moments(
    law: Convolution, epsilon: float, width: float = 1.0, *, above: bool = False
) -> Moments:
    """The statistics of R with a rank of at most `width`.

    The path is on the side of the cut where less cancels, or with `above` always above it.
    """
    mean, Q0, variance = law.target.mean, law.target.second_moment, law.delta**2
    if epsilon >= law.top:
        return Moments(epsilon, 0.0, 0.0, 0.0, 0.0, 0.0, Q0, 0.0)
    cut = epsilon if width >= 1 else law.quantile(1 - width, epsilon)
    end = law.subordinate(cut)
    left = min(law.target.support[0, 0], end.real) - 2 * law.delta
    if above or (law.top_edge[0] - end.real < end.real - left and law.top < 2 * cut):
        G, I, yyG, K, *_ = _from_above(law, epsilon, end)
        rank, J = -G, -yyG
        overlap = J - variance * K + epsilon * I
        error, spread = J - 2 * overlap + Q0, Q0 * J - overlap**2
    else:
        G, yG, yyG, yGG, *_ = kernels.contour(
            law.target.law, float(law.delta), float(epsilon), float(left), 2.0 * law.delta, end
        )
        rank, I, K = min(1 - G, 1.0), mean - epsilon + yG, 1 + yGG
        J = Q0 + variance - 2 * epsilon * mean + epsilon**2 - yyG
        bias = epsilon * (yG - mean) - yyG - variance * yGG
        error = variance + epsilon**2 + yyG + 2 * variance * yGG - 2 * epsilon * yG
        overlap, spread = Q0 + bias, Q0 * error - bias**2
    return Moments(cut, width if cut > epsilon else rank, I, J, K, overlap, error, spread)


def diagonal(law: Convolution, epsilon: float, cut: float, values: Array) -> Array:
    """vᵀRv for eigenvectors v of S0 with these eigenvalues s: put 1/(w − s) for G0(w) in I."""
    if cut >= law.top:
        return np.zeros(len(values))
    nodes, weights = _from_above(law, epsilon, law.subordinate(cut))[4:]
    return (weights @ (1 / (nodes[:, None] - values))).imag


def _from_above(
    law: Convolution, epsilon: float, end: complex
) -> tuple[float, float, float, float, Array, Array]:
    start = law.top_edge[0]
    clearance = float(start - law.target.support[-1, 1])
    return kernels.contour(law.target.law, float(law.delta), float(epsilon), start, clearance, end)


def squared_slope(law: Convolution, epsilon: float, rank: float) -> float:
    """∬ (((x−ε)₊ − (y−ε)₊)/(x − y))² μ_δ(dx) μ_δ(dy), the prior's factor in the replicon.

    Pairs above ε give rank². For x > ε > y both integrals are contours that meet only at ε.
    """
    bottom = law.target.support[0, 0] - 2 * law.delta
    if epsilon <= bottom or rank <= 0:
        return rank**2
    finest = 1e-3 * min(law.delta, law.top - epsilon)

    def path(reach: float) -> tuple[Array, Array]:
        """Offsets from ε and weights G dx, out to the real point ε + reach."""
        apex = reach / 2 + 1j * abs(reach)
        out, out_weights = _graded(kernels.panels(abs(apex), finest))
        back, back_weights = _graded(2)
        offset = np.concatenate([apex * out, reach + (apex - reach) * back])
        dx = np.concatenate([apex * out_weights, (reach - apex) * back_weights])
        return offset, law.transform(epsilon + offset)[1] * dx

    x, above = path(2 * (law.top - epsilon))
    y, below = path(2 * (bottom - epsilon))
    return rank**2 + kernels.pairs_across(x, above, y, below)


@cache
def _graded(panels: int) -> tuple[Array, Array]:
    """Gauss nodes and weights on [0, 1], in panels that shrink threefold towards 0."""
    edges = np.append(0, 3.0 ** np.arange(1 - panels, 1))
    nodes, weights = scipy.special.roots_legendre(8)
    half = np.diff(edges)[:, None] / 2
    return (edges[:-1, None] + half * (nodes + 1)).ravel(), (half * weights).ravel()
