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
from hdattention.theory.channel.patterns import head_patterns
from hdattention.theory.sampled.algebra import gram, traces

# The first axis of a set of blocks. The first two are also that of a matrix's `parts`.
SYMMETRIC, ANTISYMMETRIC, TRACE = range(3)
PARTS = slice(SYMMETRIC, ANTISYMMETRIC + 1)
_BLOCKS = 3


class Geometry:
    """Overlaps are (3, matrices, matrices), with a matrix for each head and distance.

    Attributes:
        patterns: those of one head, (k, T, T).
        distances: the a − b of each S_{a−b} that the scores meet; only 0 without rotary positions.
        noise: the covariance that the label noise gives the coordinates of one head.
    """

    def __init__(self, problem: Problem) -> None:
        T, law = problem.tokens, problem.token_law
        self.patterns = B = head_patterns(problem, T)
        gaps = np.subtract.outer(range(T), range(T)) if problem.rotary else np.zeros((T, T), int)
        self.distances = np.array(sorted(set(gaps[B.any(axis=0)]), key=abs))
        # P[c, r] is the part of pattern c at distance r, as it acts on independent tokens.
        L = np.linalg.cholesky(law.correlation(T))
        P = L.T @ (B[:, None] * (gaps == self.distances[:, None, None])) @ L / 2
        # The three terms above: for a block, two distances r and s, and two coordinates c and e.
        terms = [P + P.mT, P - P.mT, law.spread * P * np.eye(T)]
        self._weights = np.einsum("xcrab,esab->xrsce", terms, P, optimize=True, order="C")
        self.noise = problem.noise / 8 * np.einsum("cab,eab->ce", B + B.mT, B)

    def covariance(self, overlaps: Array) -> Array:
        """That of the scores' coordinates, a head after another."""
        count, k = len(self.distances), len(self.patterns)
        split = overlaps.reshape(_BLOCKS, overlaps.shape[1] // count, count, -1, count)
        joint = np.tensordot(split, self._weights, ((0, 2, 4), (0, 1, 2)))  # xhrgs,xrsce → hgce
        return joint.transpose(0, 2, 1, 3).reshape(len(joint) * k, -1)

    def blocks(self, averages: Array) -> Array:
        """The adjoint of `covariance`, which turns the channel's hats into the prior's."""
        count, k = len(self.distances), len(self.patterns)
        split = averages.reshape(len(averages) // k, k, -1, k)
        joint = np.tensordot(self._weights, split, ((3, 4), (1, 3)))  # xrsce,hcge → xrshg
        return joint.transpose(0, 3, 1, 4, 2).reshape(_BLOCKS, len(split) * count, -1)

    def at_zero(self, blocks: Array) -> Array:
        """⟨S_0, S′_0⟩ for each pair of heads: both parts together, at the distance 0."""
        count = len(self.distances)
        return blocks[PARTS, ::count, ::count].sum(axis=0)


def parts(S: Array) -> Array:
    """S⁺ and S⁻ of a stack of matrices."""
    return np.array([S + S.mT, S - S.mT]) / 2


def overlaps(first: Array, second: Array) -> Array:
    """The three blocks, between two stacks of matrices that are given by their `parts`."""
    of_traces = np.outer(traces(first[SYMMETRIC]), traces(second[SYMMETRIC]))
    return np.array([*gram(first, second), of_traces])
