"""Fixed nodes for the Gaussian averages of the channel, which make state evolution deterministic.

A rule integrates over two independent standard Gaussian vectors, z0/√Q and ζ. Nodes come in
pairs ±ζ, without which Σ̂ is noise whenever the student's scores nearly follow the labels'.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.special import ndtri, roots_hermitenorm

from hdattention.support.arrays import Array


@dataclass(frozen=True, eq=False)
class Rule:
    label: Array  # (k, N)
    zeta: Array  # (k, N)
    weights: Array  # (N,)


def finest_level(tokens: int) -> int:
    """The highest level whose nodes fit comfortably in memory."""
    return 6 if tokens == 2 else 5 if tokens <= 5 else 4


def make_rule(
    tokens: int, level: int, label_variance: float, student_variance: float, twin: bool = False
) -> Rule:
    """Each level has about three or four times the nodes of the one before.

    The variances are β0² Q and β² (q − m²/Q). The larger they are, the sharper the softmax looks
    to the Gaussian, and the higher the order that a Gauss rule needs. For T > 2, `twin` gives
    as many nodes from an independent scrambling.
    """
    if tokens > 2:
        return _sobol(tokens * (tokens + 1) // 2, level, twin)
    # Rounding up to a power of two lets neighbours on a curve share a rule.
    student_variance = 2.0 ** math.ceil(math.log2(max(student_variance, 0.1)))
    orders = np.array([5 + 4.5 * label_variance, 3 + 3 * min(student_variance, 16)])
    orders *= 1.6**level * min(1, math.sqrt(200 / orders.prod()))
    label_order, student_order = (2 * max(round(order / 2), 2) for order in orders)
    return _hermite(min(label_order, 2000), student_order, 22 + 4 * level)


@lru_cache(maxsize=16)
def _hermite(label_order: int, student_order: int, squared_radius: float) -> Rule:
    """A product Gauss–Hermite rule inside a ball. By symmetry one quadrant of z0 is enough."""

    def plane(order: int, lowest: float) -> tuple[Array, Array]:
        nodes, weights = roots_hermitenorm(order)
        keep = (nodes > lowest) & (nodes**2 < squared_radius)
        points = np.array(np.meshgrid(nodes[keep], nodes[keep])).reshape(2, -1)
        return points, np.outer(weights[keep], weights[keep]).ravel()

    label, label_weights = plane(label_order, 0)
    zeta, zeta_weights = plane(student_order, -np.inf)
    i, j = np.nonzero((label**2).sum(axis=0)[:, None] + (zeta**2).sum(axis=0) < squared_radius)
    weights = label_weights[i] * zeta_weights[j]
    weights /= weights.sum()
    label, zeta = (
        np.ascontiguousarray(points / np.sqrt(points**2 @ weights)[:, None])
        for points in (label[:, i], zeta[:, j])
    )
    return Rule(label, zeta, weights)


@lru_cache(maxsize=8)
def _sobol(size: int, level: int, twin: bool) -> Rule:
    """Scrambled Sobol points, whitened so that every second moment is exact."""
    from scipy.stats import qmc  # slow to import, and T = 2 never needs it

    halves = []
    points = ndtri(
        qmc.Sobol(2 * size, rng=level + 100 * twin, bits=52).random_base2(8 + 2 * level)
    ).T
    for half in (points[:size], points[size:]):
        variances, axes = np.linalg.eigh(half @ half.T / half.shape[1])
        halves.append((axes / np.sqrt(variances)) @ axes.T @ half)
    label, zeta = halves
    count = 2 * points.shape[1]
    return Rule(np.hstack([label, label]), np.hstack([zeta, -zeta]), np.full(count, 1 / count))
