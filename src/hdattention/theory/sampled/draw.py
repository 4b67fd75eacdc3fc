"""One sample of the target."""

import math
from typing import NamedTuple, cast

import numpy as np

from hdattention.model.targets import MarchenkoPastur, Matrix, Product, Target
from hdattention.support.arrays import Array
from hdattention.theory.convolution.placement import placed, placed_factors
from hdattention.theory.sampled.algebra import gram, power
from hdattention.theory.sampled.size import SizedStudent

_TRIES = 8  # for each further head of the target


class _TargetHead(NamedTuple):
    sides: Array  # its queries and keys, if they turn
    S0: Array  # a matrix for each distance


class Draw:
    """
    Attributes:
        root: C^½, or None.
        sides: under rotary positions, the target's queries and keys, (2, target_heads, d, p0).
        S0: the target, (target_heads · distances, d, d).
    """

    def __init__(self, sized: SizedStudent, distances: Array, rng: np.random.Generator) -> None:
        problem, C = sized.problem, sized.covariance
        self.d, self.root = sized.student.d, None if C is None else power(C, 0.5)
        self._rotary, self._distances, self._rng = problem.rotary, distances, rng
        heads = [self._head(problem.target)]
        while len(heads) < problem.target_heads:
            heads.append(self._unrelated_head(problem.target, heads))
        self.sides = np.stack([head.sides for head in heads], axis=1)
        self.S0 = np.concatenate([head.S0 for head in heads])

    def whitened(self, S: Array) -> Array:
        return S if self.root is None else self.root @ S @ self.root

    def _head(self, target: Target) -> _TargetHead:
        d = self.d
        if self._rotary:
            sides = placed_factors(cast(MarchenkoPastur | Product | Matrix, target), d, self._rng)
            self._rotary.frequencies(sides.shape[-1], "the target")  # refuses an odd column
            S0 = self._rotary.matrices(*sides[:, None], self._distances)[0]
        else:
            sides, S0 = np.empty(0), placed(target, d, self._rng)[None]
        if self.root is None or isinstance(target, Matrix):
            return _TargetHead(sides, S0)
        # Most of the scatter of a whitened target is in its norm, whose mean is known.
        mean, square = np.sum(self.root**2) / d, np.sum((self.root @ self.root) ** 2) / d  # of C
        Q0 = mean**2 * target.second_moment + (square - mean**2) * target.mean**2
        scale = math.sqrt(Q0 * d / np.sum(self.whitened(S0[0]) ** 2))
        return _TargetHead(sides * scale**0.5, S0 * scale)

    def _unrelated_head(self, target: Target, earlier: list[_TargetHead]) -> _TargetHead:
        """As d → ∞, independent heads overlap only through their traces. Come close to that."""
        traceless = np.array([_traceless(self.whitened(head.S0[0])) for head in earlier])

        def overlap(head: _TargetHead) -> float:
            return np.abs(gram(traceless, self.whitened(head.S0[:1]))).max()

        return min((self._head(target) for _ in range(_TRIES)), key=overlap)


def _traceless(S: Array) -> Array:
    return S - np.trace(S) / len(S) * np.eye(len(S))
