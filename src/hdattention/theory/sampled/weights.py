"""The weights that each of the prior's minimisations starts from.

A direction of factored weights that is zero stays so, and one that is tiny grows slowly. So every
start keeps a few small directions in reserve. None of these numbers changes the minimum.
"""

import numpy as np

from hdattention.model.problem import Problem
from hdattention.model.students import Student
from hdattention.support.arrays import Array
from hdattention.theory.sampled.draw import Draw
from hdattention.theory.sampled.law import Forces
from hdattention.theory.scalar import TINY

SPARE = 8  # columns in reserve, at least; a change of size makes it twice as many
_RANDOM_SIZE = 0.3  # of the entries of W
_TOWARDS_TARGET = 0.8  # the share of its target that a rotary head starts with
_LEAST_KEPT = 0.02  # of a guess's first direction, and less of later ones
_UNUSED = 1e-3  # of the mean squared singular value
_LIFT = 0.03  # the least squared singular value, over the mean and the precision
_SETTLED = 1e-3  # the precision from which no direction is lifted
_SEED_SIZE = 1e-7  # of the noise in W that gives a zero column a direction


def first_weights(
    student: Student, problem: Problem, draw: Draw, rng: np.random.Generator
) -> Array:
    """Random ones. Rotary columns are slow to trade their frequencies, so those start near S0."""
    V = _RANDOM_SIZE * student.unit * rng.standard_normal(student.shape)
    if not problem.rotary:
        return V
    own = draw.sides[: len(student.names), np.arange(len(V)) % problem.target_heads]
    target = np.concatenate(own, axis=1)
    return V / 2 + _TOWARDS_TARGET * target @ problem.rotary.nearest(target.shape[-1], student.p)


def guess(student: Student, forces: Forces) -> Array:
    """The minimum without the penalty, with its directions shrunk, but not to zero."""
    V = student.factorize(forces.unpenalised())
    if not student.factored:
        return V
    # Soft thresholding, column by column: what the data gain by it against what the penalty costs.
    gain = np.sum(V * student.pullback(V, forces.bend(student.matrix(V))), axis=1)
    cost = np.sum(V * student.penalty_slope(V)[1], axis=1)
    least = _LEAST_KEPT / np.arange(1, student.p + 1) ** 2
    kept = np.maximum(1 - cost / np.maximum(gain, cost + TINY), least)
    columns = (gain > cost).sum(axis=1).max() + 2 * SPARE
    return (V * np.sqrt(kept)[:, None])[..., :columns]


def with_reserve(
    student: Student, V: Array, precision: float, noise: float, rng: np.random.Generator
) -> Array:
    """Factored weights with some columns to spare, and every direction above a small size.

    That size stays well below the `noise` in Ŝ, or it would swamp a tiny error.
    """
    if precision <= _SETTLED and V.shape == student.shape:
        return V
    squares = np.linalg.eigvalsh(V.mT @ V)
    mean = squares.sum(axis=1).mean() / student.p
    size = min(max(mean, _UNUSED / student.head.beta), noise)
    used = np.count_nonzero(squares > _UNUSED * size, axis=1).max()
    # A plain student needs only a few more columns than it uses, and the rest would cost time.
    wanted = min(used + 2 * SPARE, student.p)
    if student.plain and not min(used + SPARE, wanted) <= V.shape[2] <= wanted + SPARE:
        strongest_first = V @ np.linalg.eigh(V.mT @ V)[1][..., ::-1]
        V = np.pad(strongest_first, ((0, 0), (0, 0), (0, wanted)))[..., :wanted]
    elif precision <= _SETTLED:
        return V
    V = V + _SEED_SIZE * student.unit * rng.standard_normal(V.shape)
    squares, axes = np.linalg.eigh(V.mT @ V)
    least = _LIFT * precision * size
    factors = np.sqrt(np.maximum(least / np.maximum(squares, _SEED_SIZE**2 / 10), 1))
    return V @ (axes * factors[:, None]) @ axes.mT
