"""Integrals of μ_δ above a threshold ε, as contour integrals that need no support edges.

For f analytic, ∫ f dμ_δ over x < ε is ⟨f G⟩ = −Im ∫ f G dx/π along any path through the upper
half plane from the left of the support to ε.
"""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import roots_legendre

from hdattention.support.arrays import Array
from hdattention.theory.spectra.convolution import Convolution


@dataclass(frozen=True)
class Thresholded:
    """Statistics of R = ReLU(S0 + δZ − ε), each a trace over d."""

    rank: float
    I: float  # Tr R
    J: float  # Tr R²
    K: float  # ∂J/∂(δ²)
    overlap: float  # Tr R S0
    error: float  # ‖R − S0‖²
    spread: float  # Q0 J − overlap², kept apart because it can be far smaller than either term


def threshold(law: Convolution, epsilon: float) -> Thresholded:
    """The statistics at ε, from whichever side of ε has the shorter path and so cancels less."""
    mean, Q0, variance = law.target.mean, law.target.second_moment, law.delta**2
    if epsilon >= law.top:
        return Thresholded(0.0, 0.0, 0.0, 0.0, 0.0, Q0, 0.0)
    end = complex(law.subordinate(np.array([epsilon]))[0])
    left = min(law.target.support[0, 0], end.real) - 2 * law.delta
    right = law.top_preimage
    if right - end.real < end.real - left and law.top < 2 * max(epsilon, 0):
        clearance = right - law.target.support[-1, 1]
        G, yG, yyG, yGG = _integrate(law, epsilon, right, clearance, end)
        rank, I, J, K = -G, yG, -yyG, yGG
        overlap = J - variance * K + epsilon * I
        return Thresholded(rank, I, J, K, overlap, J - 2 * overlap + Q0, Q0 * J - overlap**2)
    G, yG, yyG, yGG = _integrate(law, epsilon, left, 2 * law.delta, end)
    bias = epsilon * (yG - mean) - yyG - variance * yGG
    error = variance + epsilon**2 + yyG + 2 * variance * yGG - 2 * epsilon * yG
    return Thresholded(
        rank=min(1 - G, 1.0),
        I=mean - epsilon + yG,
        J=Q0 + variance - 2 * epsilon * mean + epsilon**2 - yyG,
        K=1 + yGG,
        overlap=Q0 + bias,
        error=error,
        spread=Q0 * error - bias**2,
    )


def _integrate(
    law: Convolution, epsilon: float, start: float, clearance: float, end: complex
) -> list[float]:
    """⟨G⟩, ⟨yG⟩, ⟨y²G⟩ and ⟨yG²⟩ with y = ε − x, along a path in w: up, across and down.

    `clearance` is the distance from `start` to the nearest singularity of G0.
    """
    height = abs(end - start)
    if height == 0:
        return [0.0] * 4
    up, up_weights = _graded(_panels(height, clearance), 14)
    down, down_weights = _graded(_panels(height, max(end.imag, 1e-4 * law.delta)), 14)
    across, across_weights = _graded(1, 14)
    rise, span = 1j * height, end - start
    w = np.concatenate([start + rise * up, start + rise + span * across, end + rise * down])
    dw = np.concatenate([rise * up_weights, span * across_weights, -rise * down_weights])
    G, slope = law.target.stieltjes(w)
    y = epsilon - w - law.delta**2 * G
    measure = -(1 + law.delta**2 * slope) * dw * G / np.pi
    return [
        float(value.imag) for value in (measure.sum(), *(np.array([y, y * y, y * G]) @ measure))
    ]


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
        out, out_weights = _graded(_panels(abs(apex), finest), 8)
        back, back_weights = _graded(2, 8)
        offset = np.concatenate([apex * out, reach + (apex - reach) * back])
        dx = np.concatenate([apex * out_weights, (reach - apex) * back_weights])
        return offset, law.target.stieltjes(law.subordinate(epsilon + offset))[0] * dx

    x, above = path(2 * (law.top - epsilon))
    y, below = path(2 * (bottom - epsilon))
    # A path and its mirror image close a loop. Run outwards, the one below ε turns the other way.
    y, below = np.append(y, y.conj()), np.append(below, -below.conj()) / (2j * np.pi)
    inner = (x[:, None] / (x[:, None] - y)) ** 2 @ below
    return float(rank**2 - 2 * (above @ inner).imag / np.pi)


def _panels(length: float, finest: float) -> int:
    return 1 + min(max(math.ceil(math.log(length / max(finest, 1e-300), 3)), 0), 30)


@cache
def _graded(panels: int, order: int) -> tuple[Array, Array]:
    """Gauss nodes and weights on [0, 1], in panels that shrink threefold towards 0."""
    edges = np.append(0, 3.0 ** np.arange(1 - panels, 1))
    nodes, weights = roots_legendre(order)
    half = np.diff(edges)[:, None] / 2
    return (edges[:-1, None] + half * (nodes + 1)).ravel(), (half * weights).ravel()
