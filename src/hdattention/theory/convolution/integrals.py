"""Integrals of μ_δ above a cut, as contour integrals that need no support edges.

    I = ∫ (x − ε) μ_δ(dx)        J = ∫ (x − ε)² μ_δ(dx)        K = 2 ∫ (x − ε) Re G(x) μ_δ(dx)

The integrals run over x > ε, and G(x) = ∫ μ_δ(dy)/(x − y). This K equals the chapter's ∂J/∂(δ²).

For f analytic, ∫ f dμ_δ over x < c is ⟨f G⟩ = −Im ∫ f G dx/π along any path through the upper
half plane from the left of the support to c. From the right, it is minus that over x > c.
"""

import math
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from hdattention.support.arrays import Array
from hdattention.theory import equations
from hdattention.theory.convolution import contours
from hdattention.theory.convolution.convolution import Convolution, legendre

# The replicon is only compared with 1, so three digits will do: this many nodes in a panel, and the
# least panel this share of the nearest scale.
_REPLICON_NODES, _REPLICON_FINEST = 8, 1e-3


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
    # These follow from the rest, but can be so much smaller that they are kept apart.
    error: float = math.nan  # ‖R − S0‖²
    spread: float = math.nan  # Q0 J − (Tr R S0)²

    def against(self, Q0: float, overlap: float) -> "Moments":
        """With the last two for a target that has this Q0, and this Tr R S0."""
        return replace(self, error=self.J - 2 * overlap + Q0, spread=Q0 * self.J - overlap**2)


def moments(
    law: Convolution, epsilon: float, width: float = 1.0, *, above: bool = False
) -> Moments:
    """The statistics of R with a rank of at most `width`.

    The path is on the side of the cut where less cancels, or with `above` always above it.
    """
    if epsilon >= law.top:
        return Moments(epsilon, 0.0, 0.0, 0.0, 0.0, error=law.target.second_moment, spread=0.0)
    cut = epsilon if width >= 1 else law.quantile(1 - width, epsilon)
    end = law.subordinate(cut)
    left = min(law.target.support[0, 0], end.real) - 2 * law.delta
    near_the_top = law.top_edge[0] - end.real < end.real - left and law.top < 2 * cut
    if above or near_the_top:
        found = _moments_from_above(law, epsilon, cut, end)
    else:
        found = _moments_from_below(law, epsilon, cut, end, float(left))
    return replace(found, rank=width) if cut > epsilon else found


def uncut_moments(law: Convolution) -> Moments:
    """The statistics of R = S0 + δZ itself."""
    target, variance = law.target, law.delta**2
    Q0, rank = target.second_moment, 1.0 if variance else target.rank
    return Moments(0.0, rank, target.mean, Q0 + variance, 1.0, error=variance, spread=Q0 * variance)


def _moments_from_above(law: Convolution, epsilon: float, cut: float, end: complex) -> Moments:
    path = _path_from_above(law, epsilon, end)
    I, J, K = path.yG, -path.yyG, path.yGG
    overlap = equations.m(1.0, law.delta, epsilon, I, J, K)
    return Moments(cut, -path.G, I, J, K).against(law.target.second_moment, overlap)


def _moments_from_below(
    law: Convolution, epsilon: float, cut: float, end: complex, left: float
) -> Moments:
    """Each integral over all of μ_δ is known, so take away the part below the cut."""
    mean, Q0, variance = law.target.mean, law.target.second_moment, law.delta**2
    G, yG, yyG, yGG, _, _ = contours.contour(
        law.target.law, float(law.delta), float(epsilon), left, 2.0 * law.delta, end
    )
    I = mean - epsilon + yG
    J = Q0 + variance - 2 * epsilon * mean + epsilon**2 - yyG
    K = 1 + yGG
    # Put these into J − δ²K + εI, and Q0 drops out by hand, so that a tiny error keeps its digits.
    bias = epsilon * (yG - mean) - yyG - variance * yGG  # Tr R S0 − Q0
    error = variance + epsilon**2 + yyG + 2 * variance * yGG - 2 * epsilon * yG
    return Moments(cut, min(1 - G, 1.0), I, J, K, error, spread=Q0 * error - bias**2)


def diagonal(law: Convolution, epsilon: float, cut: float, values: Array) -> Array:
    """vᵀRv for eigenvectors v of S0 with these eigenvalues s: put 1/(w − s) for G0(w) in I."""
    if cut >= law.top:
        return np.zeros(len(values))
    path = _path_from_above(law, epsilon, law.subordinate(cut))
    return (path.weights @ (1 / (path.nodes[:, None] - values))).imag


def _path_from_above(law: Convolution, epsilon: float, end: complex) -> contours.Contour:
    start = law.top_edge[0]
    clearance = float(start - law.target.support[-1, 1])
    return contours.contour(law.target.law, float(law.delta), float(epsilon), start, clearance, end)


def squared_slope(law: Convolution, epsilon: float, rank: float) -> float:
    """∬ (((x−ε)₊ − (y−ε)₊)/(x − y))² μ_δ(dx) μ_δ(dy), the prior's factor in the replicon.

    Pairs above ε give rank². For x > ε > y both integrals are contours that meet only at ε.
    """
    bottom = law.target.support[0, 0] - 2 * law.delta
    if epsilon <= bottom or rank <= 0:
        return rank**2
    finest = _REPLICON_FINEST * min(law.delta, law.top - epsilon)

    def path(reach: float) -> tuple[Array, Array]:
        """Offsets from ε and weights G dx, over an apex and out to the real point ε + reach."""
        apex = reach / 2 + 1j * abs(reach)
        out, out_weights = _graded(contours.panels(abs(apex), finest))
        back, back_weights = _graded(2)
        offset = np.concatenate([apex * out, reach + (apex - reach) * back])
        dx = np.concatenate([apex * out_weights, (reach - apex) * back_weights])
        return offset, law.transform(epsilon + offset)[1] * dx

    x, above = path(2 * (law.top - epsilon))
    y, below = path(2 * (bottom - epsilon))
    return rank**2 + contours.pairs_across(x, above, y, below)


@cache
def _graded(panels: int) -> tuple[Array, Array]:
    """Gauss nodes and weights on [0, 1], in panels that shrink towards 0."""
    edges = np.append(0, contours.SHRINK ** np.arange(1 - panels, 1))
    nodes, weights = legendre(_REPLICON_NODES)
    half = np.diff(edges)[:, None] / 2
    return (edges[:-1, None] + half * (nodes + 1)).ravel(), (half * weights).ravel()
