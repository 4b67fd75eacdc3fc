"""One sample of the target and of the noise, at a size that the theory chooses."""

import math
from typing import Any, NamedTuple

import numpy as np

from hdattention.model.problem import Problem
from hdattention.model.students import Student, make_student
from hdattention.model.targets import Matrix
from hdattention.support.arrays import Array
from hdattention.support.errors import InputError
from hdattention.theory.convolution.placement import blur, placed, placed_factors
from hdattention.theory.sampled.algebra import gram, power
from hdattention.theory.sampled.geometry import parts

SIDE = 100
_TRIES = 8
REACH = 256  # the largest side that is chosen only to hold whole columns
_COST = 3e-4  # of a further row, against a relative error in a count of columns


def own_side(problem: Problem) -> int | None:
    """The problem's dimension, unless that is large and only the target's spectrum matters."""
    entries = not (problem.plain and problem.target.semidefinite) or problem.token_law.d
    return problem.d if entries or (problem.d or 0) <= REACH else None


def rounding(problem: Problem, sides: Array) -> Array:
    """The relative error in the target's rank or strong modes, or in the width, at these sides.

    It is infinite where rotary positions would have an odd number of columns to turn.
    """
    target, width = problem.target, problem.kappa if problem.student.factored else 1
    counts = np.outer(sides, [getattr(target, "kappa0", target.rank), width])
    errors = np.abs(np.maximum(counts.round(), 1) / counts - 1)
    if problem.rotary:
        turning = np.vectorize(problem.rotary.turning)(counts.round())
        errors[(turning % 2 == 1) | (turning == 0)] = np.inf
    return np.maximum(errors.max(axis=1), blur(target, sides) if target.d else 0)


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
    if side := own_side(problem):
        side *= math.ceil(0.8 * least / side) if problem.plain else 1
    else:
        sides = np.arange(least, max(REACH, least + 32) + 1)
        costs = rounding(problem, sides) + _COST * sides
        if costs.min() == np.inf:
            raise InputError(
                "rotary positions turn columns in pairs, so the theory needs width and kappa0, "
                f"times the fraction that turns, to be at least 2/{sides[-1]}"
            )
        side = int(sides[costs.argmin()])
    problem, C = problem.replace(width=max(width, 1 / side)), problem.token_law.covariance
    if C is not None:
        C = np.kron(np.eye(side // len(C)), C)
    return SizedStudent(problem, make_student(problem.head, side), C)


class Draw:
    """The matrices of one draw.

    Attributes:
        root: C^½, or None.
        sides: under rotary positions, its queries and keys, (2, target_heads, d, p0).
        S0: the `parts` of the whitened target, (2, target_heads · distances, d, d).
        Z: noise of each symmetry, (2, heads · distances, d, d).
    """

    def __init__(self, sized: SizedStudent, distances: Array, rng: np.random.Generator) -> None:
        problem, d, C = sized.problem, sized.student.d, sized.covariance
        self.root = None if C is None else power(C, 0.5)
        self._rotary, self._distances = problem.rotary, distances
        heads = [self._head(problem.target, d, rng)]
        while len(heads) < problem.target_heads:
            # Independent targets overlap only through their traces. The nearest of a few does too.
            earlier = np.array([_traceless(S0[0]) for _, S0 in heads])
            tries = (self._head(problem.target, d, rng) for _ in range(_TRIES))
            heads.append(min(tries, key=lambda head: np.abs(gram(earlier, head[1][:1])).max()))
        self.sides = np.stack([sides for sides, _ in heads], axis=1)
        self.S0 = parts(np.concatenate([S0 for _, S0 in heads]))
        self.Z = self._noise(problem.heads, len(distances), rng)

    def whitened(self, S: Array) -> Array:
        return S if self.root is None else self.root @ S @ self.root

    def _head(self, target: Any, d: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """One head of the target: its factors if they turn, and its whitened S_k."""
        if self._rotary:
            sides = placed_factors(target, d, rng)
            self._rotary.frequencies(sides.shape[-1], "the target")
            S0 = self.whitened(self._rotary.matrices(*sides[:, None], self._distances)[0])
        else:
            sides, S0 = np.empty(0), self.whitened(placed(target, d, rng)[None])
        if self.root is None or isinstance(target, Matrix):
            return sides, S0
        # Most of the scatter of a whitened target is in its norm, whose mean is known.
        mean, square = np.sum(self.root**2) / d, np.sum((self.root @ self.root) ** 2) / d
        Q0 = mean**2 * target.second_moment + (square - mean**2) * target.mean**2
        scale = math.sqrt(Q0 * d / np.vdot(S0[0], S0[0]))
        return sides * scale**0.5, S0 * scale

    def _noise(self, heads: int, count: int, rng: np.random.Generator) -> Array:
        """Orthonormal, and orthogonal to the target and to 𝟙.

        In the basis of a head's own target it has random signs and no diagonal. That has the same
        limit as Gaussian entries, and far less scatter, since every block has just its mean norm.
        """
        d = self.S0.shape[-1]
        own = (self.S0 @ self.S0.mT).sum(axis=0).reshape(-1, count, d, d).sum(axis=1)
        # Without this nudge, rounding would choose the basis of the target's null space.
        nudge = rng.standard_normal((d, d)) * (1e-4 * (np.abs(own).max() or 1))
        bases = np.linalg.eigh(own + nudge + nudge.T)[1][np.arange(heads) % len(own), None]
        bases = bases * np.sign(rng.standard_normal((1, d)) @ bases)
        signs = np.triu(rng.choice([-1.0, 1.0], (2, heads, count, d, d)), 1)
        Z = (bases @ signs @ bases.mT).reshape(2, -1, d, d)
        Z = np.array([Z[0] + Z[0].mT, Z[1] - Z[1].mT])
        seen = np.concatenate([self.S0, parts(np.eye(d)[None])], axis=1)
        Z -= combined(gram(Z, seen) @ power(gram(seen, seen), -1), seen)
        return combined(power(gram(Z, Z), -0.5), Z)


def _traceless(S: Array) -> Array:
    return S - np.trace(S) / len(S) * np.eye(len(S))


def combined(weights: Array, M: Array) -> Array:
    """Σ_j weights_ij M_j, for stacks (..., count, d, d)."""
    return np.einsum("...ij,...jab->...iab", weights, M)
