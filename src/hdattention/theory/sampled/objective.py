"""What the student minimises in place of the training objective.

It is the quadratic that a law's `Forces` stand for, plus the student's own penalty. It has the size
of the training objective, so the student's gradient, preconditioner and rank still apply.
"""

import numpy as np

from hdattention.model.students import Student
from hdattention.optimise.iterate import Iterate, penalised
from hdattention.support.arrays import Array
from hdattention.theory.sampled.law import Forces


def matrices(student: Student, V: Array, distances: Array) -> Array:
    """The stack of S, one for each head and distance."""
    return student.matrices(V, distances).reshape(-1, student.d, student.d)


class Objective:
    """The objective about the weights `anchor`, where its data term counts as 0.

    Small changes then keep their digits. Σ̂ may have a negative eigenvalue, and then there would be
    no minimum. So we keep the true gradient at the anchor, and take |Σ̂| as the curvature. At a
    fixed point of state evolution the minimum is the anchor, and this changes nothing.

    Attributes:
        latest: the matrices at the last weights that it was called on.
    """

    def __init__(self, student: Student, distances: Array, anchor: Array, forces: Forces) -> None:
        self._student, self._distances, self._bend = student, distances, forces.positive_bend
        self._anchor = self.latest = matrices(student, anchor, distances)
        self._slope = forces.bend(self._anchor) - forces.pull

    def __call__(self, V: Array, *, exact: bool = False) -> Iterate:
        student, distances = self._student, self._distances
        self.latest = S = matrices(student, V, distances)
        change = S - self._anchor
        # Only S loses digits to a difference, so the other products can be float32.
        G = self._slope + self._bend(change.astype(np.float32))
        value = (np.vdot(change, self._slope) + np.vdot(change, G)) / 2  # exact for a quadratic
        by_head = len(V), -1, student.d, student.d
        S, G = S.reshape(by_head), G.reshape(by_head)
        gradient = student.pullbacks(V.astype(np.float32), distances, G.astype(np.float32))
        return penalised(student, V, S[:, 0], value, gradient, G[:, 0])
