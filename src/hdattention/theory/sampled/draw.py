"""One sample of the target and of the noise."""

import math
from typing import NamedTuple, cast

import numpy as np

from hdattention.model.targets import MarchenkoPastur, Matrix, Product, Target
from hdattention.support.arrays import Array
from hdattention.theory.convolution.placement import placed, placed_factors
from hdattention.theory.sampled.algebra import combined, gram, power
from hdattention.theory.sampled.geometry import parts
from hdattention.theory.sampled.size import SizedStudent

_TRIES = 8  # for each further head of the target
_NUDGE = 1e-4  # far above rounding, and far below the gaps between a target's eigenvalues


class _TargetHead(NamedTuple):
    sides: Array  # its queries and keys, if they turn
    S0: Array  # whitened, with a matrix for each distance


class Draw:
    """The matrices of one draw.

    Attributes:
        root: C^½, or None.
        sides: under rotary positions, the target's queries and keys, (2, target_heads, d, p0).
        S0: the `parts` of the whitened target, (2, target_heads · distances, d, d).
        Z: noise of each symmetry, (2, heads · distances, d, d).
    """

    def __init__(self, sized: SizedStudent, distances: Array, rng: np.random.Generator) -> None:
        problem, C = sized.problem, sized.covariance
        self.d, self.root = sized.student.d, None if C is None else power(C, 0.5)
        self._rotary, self._distances, self._rng = problem.rotary, distances, rng
        heads = [self._head(problem.target)]
        while len(heads) < problem.target_heads:
            heads.append(self._unrelated_head(problem.target, heads))
        self.sides = np.stack([head.sides for head in heads], axis=1)
        self.S0 = parts(np.concatenate([head.S0 for head in heads]))
        self.Z = self._noise(problem.heads)

    def whitened(self, S: Array) -> Array:
        return S if self.root is None else self.root @ S @ self.root

    def _head(self, target: Target) -> _TargetHead:
        d = self.d
        if self._rotary:
            sides = placed_factors(cast(MarchenkoPastur | Product | Matrix, target), d, self._rng)
            self._rotary.frequencies(sides.shape[-1], "the target")  # refuses an odd column
            S0 = self.whitened(self._rotary.matrices(*sides[:, None], self._distances)[0])
        else:
            sides, S0 = np.empty(0), self.whitened(placed(target, d, self._rng)[None])
        if self.root is None or isinstance(target, Matrix):
            return _TargetHead(sides, S0)
        # Most of the scatter of a whitened target is in its norm, whose mean is known.
        mean, square = np.sum(self.root**2) / d, np.sum((self.root @ self.root) ** 2) / d  # of C
        Q0 = mean**2 * target.second_moment + (square - mean**2) * target.mean**2
        scale = math.sqrt(Q0 * d / np.vdot(S0[0], S0[0]))
        return _TargetHead(sides * scale**0.5, S0 * scale)

    def _unrelated_head(self, target: Target, earlier: list[_TargetHead]) -> _TargetHead:
        """As d → ∞, independent heads overlap only through their traces. Come close to that."""
        traceless = np.array([_traceless(head.S0[0]) for head in earlier])
        tries = (self._head(target) for _ in range(_TRIES))
        return min(tries, key=lambda head: np.abs(gram(traceless, head.S0[:1])).max())

    def _noise(self, heads: int) -> Array:
        """Orthonormal, and orthogonal to the target and to 𝟙.

        In the basis of a head's own target it has random signs and no diagonal. That has the same
        limit as Gaussian entries, and far less scatter, since every block has just its mean norm.
        """
        d, count = self.d, len(self._distances)
        bases = self._bases(heads)
        signs = np.triu(self._rng.choice([-1.0, 1.0], (2, heads, count, d, d)), 1)
        first, second = (bases @ signs @ bases.mT).reshape(2, -1, d, d)
        Z = np.array([first + first.mT, second - second.mT])
        seen = np.concatenate([self.S0, parts(np.eye(d)[None])], axis=1)
        Z -= combined(gram(Z, seen) @ power(gram(seen, seen), -1), seen)
        return combined(power(gram(Z, Z), -0.5), Z)

    def _bases(self, heads: int) -> Array:
        """For each of the student's heads, the eigenvectors of its own target, (heads, 1, d, d)."""
        d, count = self.d, len(self._distances)
        squares = (self.S0 @ self.S0.mT).sum(axis=0).reshape(-1, count, d, d).sum(axis=1)
        # Without this nudge, rounding would choose the basis of the target's null space.
        nudge = self._rng.standard_normal((d, d)) * (_NUDGE * (np.abs(squares).max() or 1))
        bases = np.linalg.eigh(squares + nudge + nudge.T)[1][np.arange(heads) % len(squares), None]
        return bases * np.sign(self._rng.standard_normal((1, d)) @ bases)  # and their signs


def _traceless(S: Array) -> Array:
    return S - np.trace(S) / len(S) * np.eye(len(S))
