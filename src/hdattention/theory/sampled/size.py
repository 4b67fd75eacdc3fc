"""The side d of the matrices that the sampled prior works with."""

import math
from typing import NamedTuple

import numpy as np

from hdattention.model.problem import Problem
from hdattention.model.students import Student, make_student
from hdattention.model.targets import MarchenkoPastur, Product
from hdattention.model.targets.discrete import Discrete
from hdattention.support.arrays import Array
from hdattention.support.errors import InputError
from hdattention.theory.convolution.placement import merging_error

SIDE = 100  # a solve then takes well under a second, and is about 1.5% from the limit
REACH = 256  # the largest side that is chosen only to hold whole columns
_LEAST_CHOICE = 32  # sides to choose among, even beyond that
_COST = 3e-4  # of a further row, against a relative error in a count of columns
_NEARLY = 0.8  # of the side that is wanted: a problem this large is not repeated


class SizedStudent(NamedTuple):
    """A student at the theory's side, with its problem and its tokens' covariance at that side."""

    problem: Problem
    student: Student
    covariance: Array | None


def sized_student(problem: Problem, least: int) -> SizedStudent:
    """The student at a side of about `least`. A small problem is repeated down the diagonal."""
    width = problem.kappa
    if problem.plain and width > 1:  # further columns would stay unused
        problem, width = problem.replace(weight_decay=problem.penalty), 1.0
    side = own_side(problem)
    if side is None:
        side = _best_side(problem, least)
    elif problem.plain and problem.token_law.is_separable:
        side *= math.ceil(_NEARLY * least / side)
    problem, C = problem.replace(width=max(width, 1 / side)), problem.token_law.covariance
    if C is not None:
        C = np.kron(np.eye(side // len(C)), C)
    return SizedStudent(problem, make_student(problem.head, side), C)


def own_side(problem: Problem) -> int | None:
    """The problem's dimension, unless that is large and only the target's spectrum matters."""
    only_spectrum = problem.plain and problem.target.semidefinite and not problem.token_law.d
    if only_spectrum and (problem.d or 0) > REACH:
        return None
    return problem.d


def rounding(problem: Problem, sides: Array) -> Array:
    """The relative error in the target's rank or strong modes, or in the width, at these sides.

    It is infinite where rotary positions would have an odd number of columns to turn.
    """
    target, width = problem.target, problem.kappa if problem.student.factored else 1
    target_width = target.kappa0 if isinstance(target, MarchenkoPastur | Product) else target.rank
    counts = np.outer(sides, [target_width, width])
    errors = np.abs(np.maximum(counts.round(), 1) / counts - 1)
    if problem.rotary:
        turning = np.vectorize(problem.rotary.turning)(counts.round())
        errors[(turning % 2 == 1) | (turning == 0)] = np.inf
    worst = errors.max(axis=1)
    if isinstance(target, Discrete):
        return np.maximum(worst, merging_error(target.values, sides))
    return worst


def _best_side(problem: Problem, least: int) -> int:
    sides = np.arange(least, max(REACH, least + _LEAST_CHOICE) + 1)
    costs = rounding(problem, sides) + _COST * sides
    if costs.min() == np.inf:
        raise InputError(
            "rotary positions turn columns in pairs, so the theory needs width and kappa0, "
            f"times the fraction that turns, to be at least 2/{sides[-1]}"
        )
    return int(sides[costs.argmin()])
