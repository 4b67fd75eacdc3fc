"""An objective at one set of weights."""

import math
from typing import NamedTuple

from hdattention.model.students import Student
from hdattention.support.arrays import Array


class Iterate(NamedTuple):
    """The weights V, their matrices S, and the objective's value and its gradient in V.

    G is the data loss's gradient in S, or None if the objective was not computed through S.
    """

    V: Array
    S: Array
    value: float
    gradient: Array
    G: Array | None


def penalised(
    student: Student, V: Array, S: Array, loss: float, gradient: Array, G: Array | None = None
) -> Iterate:
    """The objective at V, from the data `loss` and its `gradient` in V."""
    penalty, pull = student.penalty_slope(V)
    return Iterate(V, S, loss + penalty, gradient + pull, G)


def norm(array: Array) -> float:
    """The Frobenius norm, without the overhead of NumPy's, which shows at small d."""
    flat = array.ravel()
    return math.sqrt(flat.dot(flat))
