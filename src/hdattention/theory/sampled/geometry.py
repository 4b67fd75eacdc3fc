"""How the overlaps of a student's matrices become the covariances of a sample's scores.

A score is H_ab = u_aᵀ S_{a−b} u_b/√d, in tokens u whose positions have the correlation K = L Lᵀ.
Each S has a symmetric part S⁺, an antisymmetric part S⁻ and a trace τ d, and

    Cov(H_ab, H′_ce) = (K_ac K_be + K_ae K_bc) ⟨S⁺, S′⁺⟩ + (K_ac K_be − K_ae K_bc) ⟨S⁻, S′⁻⟩
                       + k τ τ′ Σ_i L_ai L_bi L_ci L_ei

where k is the spread of the tokens' length. These three *blocks* are all that the scores know of
the student. The same linear map gives the scores' response, and its adjoint gives the hats.
"""

import numpy as np

from hdattention.model.problem import Problem
from hdattention.support.arrays import Array
from hdattention.theory.channel.patterns import patterns
from hdattention.theory.sampled.algebra import gram


class Geometry:
    """Overlaps are (3, matrices, matrices), with a matrix for each head and distance.

    Attributes:
        patterns: those of one head, (k, T, T).
        distances: the k of each S_k that the scores meet; only 0 without rotary positions.
        noise: the covariance that the label noise gives the coordinates of one head.
    """

    def __init__(self, problem: Problem) -> None:
        T, law = problem.tokens, problem.token_law
        self.patterns = B = head_patterns(problem, T)
        gaps = np.subtract.outer(range(T), range(T)) * bool(problem.rotary)
        self.distances = np.array(sorted(set(gaps[B.any(axis=0)]), key=abs))
        L = np.linalg.cholesky(law.correlation(T))
        P = L.T @ (B[:, None] * (gaps == self.distances[:, None, None])) @ L / 2
        others = [P + P.mT, P - P.mT, law.spread * P * np.eye(T)]
        self._weights = np.tensordot(others, P, ((3, 4), (2, 3))).transpose(0, 2, 4, 1, 3).copy()
        self.noise = problem.noise / 8 * np.tensordot(B + B.mT, B, ((1, 2), (1, 2)))

    def covariance(self, overlaps: Array) -> Array:
        """That of the scores' coordinates, a head after another."""
        (_, count, _, k, _), (_, rows, columns) = self._weights.shape, overlaps.shape
        split = overlaps.reshape(3, rows // count, count, columns // count, count)
        joint = np.tensordot(split, self._weights, ((0, 2, 4), (0, 1, 2)))
        return joint.transpose(0, 2, 1, 3).reshape(len(joint) * k, -1)

    def hats(self, averages: Array) -> Array:
        """The adjoint of `covariance`."""
        (_, count, _, k, _), (rows, columns) = self._weights.shape, averages.shape
        split = averages.reshape(rows // k, k, columns // k, k)
        joint = np.tensordot(self._weights, split, ((3, 4), (1, 3)))
        return joint.transpose(0, 3, 1, 4, 2).reshape(3, len(split) * count, -1)


def head_patterns(problem: Problem, tokens: int) -> Array:
    """Under the mask a symmetric H needs no patterns of its own, and those of rows are fewer.

    A convex objective that cannot tell S from Sᵀ has a symmetric minimum, whatever the student.
    """
    convex = problem.plain and problem.kappa >= 1 and not problem.several_heads
    even = problem.loss == "linear" and problem.task == "seq2lab" and problem.target.symmetric
    symmetric = problem.student.symmetric or (convex and even)
    symmetric &= not (problem.rotary or problem.causal)
    return patterns(problem.sample_loss, tokens, symmetric)[0]


def parts(S: Array) -> Array:
    """S⁺ and S⁻ of a stack of matrices."""
    return np.array([S + S.mT, S - S.mT]) / 2


def overlaps(first: Array, second: Array) -> Array:
    """The three blocks, between two stacks of matrices that are given by their `parts`."""
    traces = (M[0].trace(0, 1, 2) / M.shape[-1] for M in (first, second))
    return np.array([*gram(first, second), np.outer(*traces)])


def at_zero(blocks: Array, count: int) -> Array:
    """⟨S_0, S′_0⟩ for each pair of heads, if there are that many distances."""
    return blocks[:2, ::count, ::count].sum(axis=0)
