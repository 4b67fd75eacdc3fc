"""A preconditioner for tokens that have loud and quiet directions.

Let Cq and Ck be the second moments of the queries and of the keys. The data loss's Hessian in S is
about δS → c Cq δS Ck, for some number c. With S = U Vᵀ the objective's Hessian in U is then

    δU → c Cq δU (Vᵀ Ck V) + r δU

where r is the penalty's curvature. Both terms are diagonal in the eigenvectors of Cq and of
Vᵀ Ck V, so their sum is inverted exactly. Likewise in V. A symmetric student has the mean of two
such terms, with queries and keys swapped, and we keep its diagonal in the axes of Cq + Ck.
"""

import copy
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hdattention.model.students import Student
from hdattention.model.students.direct import DirectStudent
from hdattention.model.students.tied import TiedStudent
from hdattention.model.students.untied import UntiedStudent
from hdattention.optimise.iterate import Iterate, norm
from hdattention.support.arrays import Array

# A weak column counts as at least this share of the mean one. Without that it takes long steps,
# along which the objective is far from quadratic.
_FLOOR = 0.03
_DISTANCES = 4  # from a query to its keys, which stand for all those of a sample
_UNMEASURED_PENALTY = 0.3  # r over the data's mean curvature, until a step has measured c
_LEAST_DATA_SHARE = 0.1  # of a step's curvature, where the penalty seems to explain it all
_LEAST_GAIN = 1e-12  # of the largest, so that float32 loses no direction altogether

# Those whose Hessian is known. A student of the reader's own may make S in any way.
KNOWN_STUDENTS = (TiedStudent, UntiedStudent, DirectStudent)


class Axes(NamedTuple):
    """Orthonormal columns, and the second moments of the queries and of the keys along each."""

    columns: Array
    queries: Array
    keys: Array


def axes_of(matrix: Array, Cq: Array, Ck: Array) -> Axes:
    """The eigenvectors of a matrix, or of a stack of them."""
    columns = np.linalg.eigh(matrix).eigenvectors
    queries, keys = (np.abs(np.sum(columns * (C @ columns), axis=-2)) for C in (Cq, Ck))
    return Axes(columns.astype(np.float32), queries, keys)


class Moments:
    """Cq and Ck, whose eigenvectors are found once, when they are first needed."""

    def __init__(self, queries: Array, keys: Array | None = None) -> None:
        self.queries = queries
        self.keys = queries if keys is None else keys

    @cached_property
    def query_axes(self) -> Axes:
        return axes_of(self.queries, self.queries, self.keys)

    @cached_property
    def key_axes(self) -> Axes:
        return axes_of(self.keys, self.queries, self.keys)

    @cached_property
    def joint_axes(self) -> Axes:
        return axes_of(self.queries + self.keys, self.queries, self.keys)


class _Diagonal(NamedTuple):
    """The data's Hessian over c. It multiplies Lᵀ δ R by `curvatures`, for each factor's step δ.

    The arrays are (heads, factors, rows, columns), or broadcast to that.
    """

    L: Array
    R: Array
    curvatures: Array

    def into_axes(self, steps: Array) -> Array:
        """From V's shape, or a stack of such."""
        *stack, _, p = steps.shape
        return self.L.mT @ steps.reshape(*stack, -1, self.L.shape[-1], p) @ self.R

    def out_of_axes(self, steps: Array) -> Array:
        *stack, _, _, p = steps.shape
        return (self.L @ steps @ self.R.mT).reshape(*stack, -1, p)


class MomentPreconditioner:
    """The inverse of that Hessian. It measures c on the last step, and keeps it for the next."""

    def __init__(self, student: Student, moments: Moments) -> None:
        self.student, self.moments = student, moments
        self._c: float | None = None

    def for_student(self, student: Student) -> "MomentPreconditioner":
        """The same for another weight decay, with what has been measured so far."""
        other = copy.copy(self)
        other.student = student
        return other

    def __call__(self, point: Iterate, before: Iterate | None) -> Callable[[Array], Array]:
        diagonal, r = self._diagonal(point.V), self._penalty_curvature(point.V)
        if before is not None:
            self._c = self._measured(point, before, diagonal, r) or self._c
        c = self._c or r / (_UNMEASURED_PENALTY * (diagonal.curvatures.mean() or 1.0))
        hessian = c * diagonal.curvatures + r
        gains = np.maximum(hessian.min() / hessian, _LEAST_GAIN).astype(np.float32)
        return lambda direction: diagonal.out_of_axes(gains * diagonal.into_axes(direction))

    def _diagonal(self, V: Array) -> _Diagonal:
        if isinstance(self.student, UntiedStudent):
            return self._untied(V)
        return self._tied(V) if isinstance(self.student, TiedStudent) else self._direct()

    def _direct(self) -> _Diagonal:
        axes = self.moments.joint_axes
        return _Diagonal(axes.columns, axes.columns, _symmetric_products(axes, axes))

    def _tied(self, V: Array) -> _Diagonal:
        moments, W = self.moments, V[:, None]
        in_queries, in_keys = self._grams(W, W)
        columns, queries, keys = axes_of(in_queries + in_keys, in_queries, in_keys)
        modes = Axes(columns, _floored(queries), _floored(keys))
        # Both factors of W Wᵀ move, which doubles the change of S.
        curvatures = 4 * _symmetric_products(moments.joint_axes, modes)
        return _Diagonal(moments.joint_axes.columns, columns, curvatures)

    def _untied(self, V: Array) -> _Diagonal:
        moments, d = self.moments, self.student.d
        in_queries, in_keys = self._grams(V[:, :d], V[:, d:])
        sizes, R = np.linalg.eigh(np.stack([in_keys, in_queries], axis=1))  # each meets the other
        L = np.array([moments.query_axes.columns, moments.key_axes.columns])
        variances = np.array([moments.query_axes.queries, moments.key_axes.keys])
        return _Diagonal(L, R.astype(np.float32), _outer(variances, _floored(np.abs(sizes))))

    def _grams(self, queries: Array, keys: Array) -> tuple[Array, Array]:
        """Uᵀ Cq U and Vᵀ Ck V. Columns that turn are averaged over the angles that they meet."""
        in_queries = queries.mT @ self.moments.queries @ queries
        in_keys = keys.mT @ self.moments.keys @ keys
        rotary = self.student.head.rotary
        if rotary is None:
            return in_queries, in_keys
        turns = [rotary.turn(np.eye(self.student.p), np.array(k)) for k in range(_DISTANCES)]
        return (
            np.mean([turn.T @ in_queries @ turn for turn in turns], axis=0),
            np.mean([turn @ in_keys @ turn.T for turn in turns], axis=0),
        )

    def _penalty_curvature(self, V: Array) -> float:
        """r. For a penalty of the reader's own it is that of a weight decay which pulls as hard."""
        student = self.student
        pull = norm(student.penalty_slope(V)[1]) if student.head.regulariser else 0.0
        if pull > 0 and V.any():
            return pull / norm(V)
        return 2 * student.strength / len(student.names) or np.finfo(float).tiny

    def _measured(
        self, point: Iterate, before: Iterate, diagonal: _Diagonal, r: float
    ) -> float | None:
        """The c at which this Hessian has the curvature of the last step, if that is positive."""
        step = point.V - before.V
        bend = np.vdot(step, point.gradient - before.gradient)
        seen = np.sum(diagonal.curvatures * diagonal.into_axes(step) ** 2)
        if not (bend > 0 and seen > 0):
            return None
        return float(max(bend - r * np.vdot(step, step), _LEAST_DATA_SHARE * bend) / seen)


def _floored(sizes: Array) -> Array:
    return sizes + _FLOOR * sizes.mean(axis=-1, keepdims=True)


def _outer(rows: Array, columns: Array) -> Array:
    return rows[..., :, None] * columns[..., None, :]


def _symmetric_products(rows: Axes, columns: Axes) -> Array:
    return (_outer(rows.queries, columns.keys) + _outer(rows.keys, columns.queries)) / 2
