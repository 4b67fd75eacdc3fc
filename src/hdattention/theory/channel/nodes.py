"""Fixed nodes for the Gaussian averages of the channel, which make state evolution deterministic.

A rule integrates over two independent standard Gaussian vectors, z0/√Q and ζ. Nodes come in
pairs ±ζ, without which Σ̂ is noise whenever the student's scores nearly follow the labels'. Rules
come in *levels*, each with about four times the nodes of the one before.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from hdattention.support.arrays import Array

# The order of a Gauss rule at level 0 is a constant, plus so much for each unit of the logits'
# variance: a wide Gaussian sees the softmax as a sharp step. Level 1 then errs by about 1e-3.
_LABEL_ORDER, _LABEL_ORDER_PER_VARIANCE = 5, 4.5
_STUDENT_ORDER, _STUDENT_ORDER_PER_VARIANCE = 3, 3
_STUDENT_VARIANCES = 0.1, 16  # a smaller or a larger one counts as these
_ORDER_GROWTH = 1.6  # from level to level; in four dimensions, and in a ball, four times the nodes
# These two bound the memory: the product of the two orders at level 0, and either order.
_LARGEST_PRODUCT, _LARGEST_ORDER = 200, 2000
# Nodes outside a ball are dropped. At level 0 that is 2e-4 of the weight, and a sixth as much at
# each further level.
_SQUARED_RADIUS, _SQUARED_RADIUS_PER_LEVEL = 22, 4
_ONE_COORDINATE_BONUS = 4  # with two dimensions in place of four, the orders can be so much higher
_LARGEST_HERMITE_ORDER = 100  # NumPy's rule is tested up to this
_LOG2_POINTS = 8  # of a Sobol rule at level 0
_SEEDS_PER_TWIN = 100  # more than there are levels


@dataclass(frozen=True, eq=False)
class Rule:
    label: Array  # z0/√Q, (k, N)
    zeta: Array  # (k, N)
    weights: Array  # (N,)
    extra: Array  # (any, N): further standard Gaussians, the same at both nodes of a pair


def gauss_orders(level: int, label_variance: float, student_variance: float) -> tuple[int, ...]:
    """The arguments of `gauss` that resolve logits of the variances β0² Q and β² (q − m²/Q)."""
    least, most = _STUDENT_VARIANCES
    # Rounding up to a power of two lets neighbours on a curve share a rule.
    student_variance = min(2.0 ** math.ceil(math.log2(max(student_variance, least))), most)
    label = _LABEL_ORDER + _LABEL_ORDER_PER_VARIANCE * label_variance
    student = _STUDENT_ORDER + _STUDENT_ORDER_PER_VARIANCE * student_variance
    growth = _ORDER_GROWTH**level * min(1, math.sqrt(_LARGEST_PRODUCT / (label * student)))
    squared_radius = _SQUARED_RADIUS + _SQUARED_RADIUS_PER_LEVEL * level
    return min(_even(growth * label), _LARGEST_ORDER), _even(growth * student), squared_radius


def _even(order: float) -> int:
    """An even order, so that no node lies at 0, where the rule is folded."""
    return max(2 * round(order / 2), 4)


@lru_cache(maxsize=16)
def gauss(size: int, label_order: int, student_order: int, squared_radius: int) -> Rule:
    """A product Gauss–Hermite rule inside a ball, for a softmax over two keys.

    By the symmetry of that softmax, positive z0 is enough.
    """

    def grid(order: int, lowest: float) -> tuple[Array, Array]:
        nodes, weights = _hermite(order * _ONE_COORDINATE_BONUS if size == 1 else order)
        keep = np.flatnonzero((nodes > lowest) & (nodes**2 < squared_radius))
        index = keep[np.indices([len(keep)] * size).reshape(size, -1)]
        return nodes[index], weights[index].prod(axis=0)

    label, label_weights = grid(label_order, lowest=0)
    zeta, zeta_weights = grid(student_order, lowest=-np.inf)
    i, j = np.nonzero((label**2).sum(axis=0)[:, None] + (zeta**2).sum(axis=0) < squared_radius)
    weights = label_weights[i] * zeta_weights[j]
    weights /= weights.sum()
    label, zeta = label.take(i, axis=1), zeta.take(j, axis=1)
    for points in (label, zeta):  # give back the variance that the dropped nodes had
        points /= np.sqrt(points**2 @ weights)[:, None]
    return Rule(label, zeta, weights, np.empty((0, len(weights))))


@lru_cache(maxsize=64)
def _hermite(order: int) -> tuple[Array, Array]:
    """Nodes and weights for one standard Gaussian.

    At a high order the nodes that have any weight are evenly spaced, π/√order apart, and an even
    grid is as accurate.
    """
    if order <= _LARGEST_HERMITE_ORDER:
        return np.polynomial.hermite_e.hermegauss(order)
    nodes = (np.arange(order) - (order - 1) / 2) * np.pi / math.sqrt(order)
    return nodes, np.exp(-(nodes**2) / 2)


@lru_cache(maxsize=8)
def sobol(size: int, level: int, twin: int = 0, extra: int = 0) -> Rule:
    """Scrambled Sobol points, whitened so that every second moment of z0 and of ζ is exact.

    Each `twin` scrambles them anew.
    """
    from scipy.special import ndtri
    from scipy.stats import qmc

    sequence = qmc.Sobol(extra + 2 * size, rng=level + _SEEDS_PER_TWIN * twin, bits=52)
    points = ndtri(sequence.random_base2(_LOG2_POINTS + 2 * level)).T
    further, label, zeta = np.split(points, [extra, extra + size])
    label, zeta = whitened(label), whitened(zeta)
    count = 2 * points.shape[1]
    weights = np.full(count, 1 / count)
    return Rule(np.tile(label, 2), np.hstack([zeta, -zeta]), weights, np.tile(further, 2))


def whitened(points: Array) -> Array:
    """The nearest rows to those of `points` that are orthonormal under equal weights."""
    variances, axes = np.linalg.eigh(points @ points.T / points.shape[1])
    return (axes / np.sqrt(variances)) @ axes.T @ points
