"""Fixed nodes for the Gaussian averages of the channel, which make state evolution deterministic.

A rule integrates over two independent standard Gaussian vectors, z0/√Q and ζ. Nodes come in
pairs ±ζ, without which Σ̂ is noise whenever the student's scores nearly follow the labels'.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import scipy

from hdattention.support.arrays import Array


@dataclass(frozen=True, eq=False)
class Rule:
    label: Array  # (k, N)
    zeta: Array  # (k, N)
    weights: Array  # (N,)
    extra: Array  # (any, N): further standard Gaussians, the same at both nodes of a pair


def gauss_orders(level: int, label_variance: float, student_variance: float) -> tuple[int, ...]:
    """The arguments of `gauss`. Each level has about four times the nodes of the one before.

    The variances are β0² Q and β² (q − m²/Q). The larger they are, the sharper the softmax looks
    to the Gaussian, and the higher the order that a Gauss rule needs.
    """
    # Rounding up to a power of two lets neighbours on a curve share a rule.
    student_variance = 2.0 ** math.ceil(math.log2(max(student_variance, 0.1)))
    orders = 5 + 4.5 * label_variance, 3 + 3 * min(student_variance, 16)
    growth = 1.6**level * min(1, math.sqrt(200 / math.prod(orders)))
    label_order, student_order = (2 * max(round(growth * order / 2), 2) for order in orders)
    return min(label_order, 2000), student_order, 22 + 4 * level


@lru_cache(maxsize=16)
def gauss(size: int, label_order: int, student_order: int, squared_radius: int) -> Rule:
    """A product Gauss–Hermite rule inside a ball, for a softmax over two keys.

    By its symmetry, positive z0 is enough. A single coordinate can afford a far higher order.
    """

    def grid(order: int, lowest: float) -> tuple[Array, Array]:
        nodes, weights = scipy.special.roots_hermitenorm(order * (4 if size == 1 else 1))
        keep = np.flatnonzero((nodes > lowest) & (nodes**2 < squared_radius))
        index = keep[np.indices([len(keep)] * size).reshape(size, -1)]
        return nodes[index], weights[index].prod(axis=0)

    label, label_weights = grid(label_order, 0)
    zeta, zeta_weights = grid(student_order, -np.inf)
    i, j = np.nonzero((label**2).sum(axis=0)[:, None] + (zeta**2).sum(axis=0) < squared_radius)
    weights = label_weights[i] * zeta_weights[j]
    weights /= weights.sum()
    label, zeta = label.take(i, axis=1), zeta.take(j, axis=1)
    for points in (label, zeta):
        points /= np.sqrt(points**2 @ weights)[:, None]
    return Rule(label, zeta, weights, np.empty((0, len(weights))))


@lru_cache(maxsize=8)
def sobol(size: int, level: int, twin: int = 0, extra: int = 0) -> Rule:
    """Scrambled Sobol points, whitened so that every second moment of z0 and of ζ is exact.

    Each level has four times the nodes of the one before, and each `twin` scrambles them anew.
    """
    sequence = scipy.stats.qmc.Sobol(extra + 2 * size, rng=level + 100 * twin, bits=52)
    points = scipy.special.ndtri(sequence.random_base2(8 + 2 * level)).T
    label, zeta = whitened(points[extra : extra + size]), whitened(points[extra + size :])
    count = 2 * points.shape[1]
    weights = np.full(count, 1 / count)
    return Rule(np.tile(label, 2), np.hstack([zeta, -zeta]), weights, np.tile(points[:extra], 2))


def whitened(points: Array) -> Array:
    """The nearest rows to those of `points` that are orthonormal under equal weights."""
    variances, axes = np.linalg.eigh(points @ points.T / points.shape[1])
    return (axes / np.sqrt(variances)) @ axes.T @ points
