"""The law of the scores for tokens whose covariance factors, into C and K.

A score is H_ab = u_aᵀ S_{a−b} u_b/√d, in tokens u whose positions have the correlation K = L Lᵀ.
Each S has a symmetric part S⁺, an antisymmetric part S⁻ and a trace τ d, and

    Cov(H_ab, H′_ce) = (K_ac K_be + K_ae K_bc) ⟨S⁺, S′⁺⟩ + (K_ac K_be − K_ae K_bc) ⟨S⁻, S′⁻⟩
                       + k τ τ′ Σ_i L_ai L_bi L_ci L_ei

where k is the spread of the tokens' length. These three *blocks* are all that the scores know of
the student. The same linear map gives the scores' response, and its adjoint gives the hats.
Everything here refers to the whitened C^½ S C^½, and ⟨A, B⟩ = Tr A Bᵀ/d, where `sequences.py` does
not divide by d. The student then minimises

    Σ_blocks [½ Σ_ij Σ̂_ij ⟨S_i, S_j⟩ − Σ_i ⟨(m̂ S0 + q̂^½ Z)_i, S_i⟩] + 2·penalty/d²

which is the paper's balance of forces, for several matrices S_i.
"""

from functools import partial

import numpy as np

from hdattention.model.problem import Problem
from hdattention.optimise.iterate import norm
from hdattention.support.arrays import Array
from hdattention.theory.sampled.algebra import combined, divided, gram, power, traces
from hdattention.theory.sampled.channel import MatrixHats
from hdattention.theory.sampled.draw import Draw
from hdattention.theory.sampled.law import Forces, Layout, ScoreLaw, Summary
from hdattention.theory.sampled.size import SizedStudent
from hdattention.theory.scalar import TINY

# The first axis of a set of blocks. The first two are also that of a matrix's `parts`.
SYMMETRIC, ANTISYMMETRIC, TRACE = range(3)
PARTS = slice(SYMMETRIC, ANTISYMMETRIC + 1)
_BLOCKS = 3

_NUDGE = 1e-4  # far above rounding, and far below the gaps between a target's eigenvalues
_FLATTEST = 0.02  # of the largest curvature: a guess is not blown up along flatter directions
_SILENT = 3e-3  # of the variance that the noise gives Ŝ


class FactoredLaw(ScoreLaw):
    """Blocks are (3, matrices, matrices), with a matrix for each head and distance.

    Attributes:
        S0: the `parts` of the whitened target.
        Z: noise of each symmetry, (2, heads · distances, d, d).
    """

    def __init__(
        self, sized: SizedStudent, layout: Layout, draw: Draw, rng: np.random.Generator
    ) -> None:
        problem, self._draw, self.d = sized.problem, draw, draw.d
        self._C, self._symmetric = sized.covariance, sized.student.symmetric
        self._count, self._k = len(layout.distances), len(layout.patterns)
        self._weights = block_weights(problem, layout)
        self.S0 = parts(draw.whitened(draw.S0))
        self.Z = _noise(self.S0, problem.heads, self._count, rng)
        # Σ of each part as last measured, and which parts the noise still drives.
        self._sigma, self._driven = np.zeros(0), np.array([True, not self._symmetric])

    def covariance(self, S: Array, R: Array) -> Array:
        first, second = parts(self._draw.whitened(S)), parts(self._draw.whitened(R))
        of_traces = np.outer(traces(first[SYMMETRIC]), traces(second[SYMMETRIC]))
        return self.over_coordinates(np.array([*gram(first, second), of_traces]))

    def mean(self, S: Array) -> Array:
        return np.empty((len(S) // self._count * self._k, 0))  # training centres these scores

    def forces(self, hats: MatrixHats) -> Forces:
        q_hat, m_hat, sigma_hat = map(self.blocks, (hats.q_hat, hats.m_hat, hats.sigma_hat))
        d, whitened, loudness = self.d, self._draw.whitened, power(q_hat[PARTS], 0.5)
        noise = combined(loudness, self.Z)
        field = (noise + combined(m_hat[PARTS], self.S0)).sum(axis=0)  # m̂ S0 + q̂^½ Z
        field += np.multiply.outer(m_hat[TRACE] @ traces(self.S0[SYMMETRIC]), np.eye(d))
        positive = np.array([*power(sigma_hat[PARTS] @ sigma_hat[PARTS], 0.5), sigma_hat[TRACE]])
        return Forces(  # times d²/2, which gives them the size of the training objective's
            pull=d / 2 * whitened(field),
            noise_pulls=d / 2 * whitened(noise[self._driven]),
            bend=partial(self._bend, sigma_hat),
            positive_bend=partial(self._bend, positive),
            noise_size=norm(loudness) / (norm(sigma_hat[PARTS]) or 1),
            unpenalised=partial(self._unpenalised, field, sigma_hat),
        )

    def response(self, S: Array, hats: MatrixHats) -> Array:
        """Σ = ⟨Ŝ, Z⟩ q̂^−½, by Stein's lemma. The traces have none, since they see no noise."""
        loudness = power(self.blocks(hats.q_hat)[PARTS], 0.5)
        sigma = divided(gram(parts(self._draw.whitened(S)), self.Z), loudness)
        # A part that the noise no longer drives, as S⁻ can be under symmetric labels, adds nothing
        # to the scores. Its Σ cannot be measured, and stays as it was.
        variances = np.sum((sigma @ loudness) ** 2, axis=(1, 2))
        self._driven = variances >= _SILENT * variances.sum()
        if self._sigma.size:
            sigma[~self._driven] = self._sigma[~self._driven]
        self._sigma = sigma
        return self.over_coordinates(np.array([*sigma, np.zeros(sigma.shape[1:])]))

    def summary(self, hats: MatrixHats, response: Array) -> Summary:
        """Those of the symmetric part."""
        q_hat, m_hat, sigma_hat = (
            self.blocks(each)[SYMMETRIC] for each in (hats.q_hat, hats.m_hat, hats.sigma_hat)
        )
        sigma, count = 0.0, self._count
        if response.any():  # Σ is measured well only at the distances that many scores have
            sigmas = self._sigma[SYMMETRIC].diagonal().reshape(-1, count)
            weights = q_hat.diagonal().reshape(-1, count) + TINY
            sigma = np.average(sigmas, axis=1, weights=weights).mean()
        across_heads = sigma_hat[::count, ::count]
        return Summary(q_hat[0, 0], m_hat[0, 0], sigma_hat[0, 0], sigma, across_heads)

    def over_coordinates(self, blocks: Array) -> Array:
        """The linear map above."""
        count = self._count
        split = blocks.reshape(_BLOCKS, blocks.shape[1] // count, count, -1, count)
        joint = np.tensordot(split, self._weights, ((0, 2, 4), (0, 1, 2)))  # xhrgs,xrsce → hgce
        return joint.transpose(0, 2, 1, 3).reshape(len(joint) * self._k, -1)

    def blocks(self, over_coordinates: Array) -> Array:
        """Its adjoint."""
        k = self._k
        split = over_coordinates.reshape(len(over_coordinates) // k, k, -1, k)
        joint = np.tensordot(self._weights, split, ((3, 4), (1, 3)))  # xrsce,hcge → xrshg
        return joint.transpose(0, 3, 1, 4, 2).reshape(_BLOCKS, len(split) * self._count, -1)

    def _bend(self, sigma_hat: Array, S: Array) -> Array:
        symmetric, antisymmetric, of_traces = sigma_hat.astype(S.dtype)
        C = None if self._C is None else self._C.astype(S.dtype, copy=False)
        seen = S if C is None else C @ S @ C
        bend = combined(self.d / 4 * (symmetric + antisymmetric), seen)
        bend += combined(self.d / 4 * (symmetric - antisymmetric), seen).mT
        if of_traces.any():
            C = np.eye(self.d, dtype=S.dtype) if C is None else C
            bend += np.multiply.outer(of_traces @ np.einsum("kij,ij", S, C) / 2, C)
        return bend

    def _unpenalised(self, field: Array, sigma_hat: Array) -> Array:
        """field/Σ̂, in the units of the weights."""
        inverse = power(sigma_hat[PARTS], -1, least=_FLATTEST * sigma_hat.max())
        both = combined(inverse, parts(field))
        S = both[SYMMETRIC] if self._symmetric else both.sum(axis=0)
        if self._draw.root is None:
            return S
        back = np.linalg.inv(self._draw.root)
        return back @ S @ back


def block_weights(problem: Problem, layout: Layout) -> Array:
    """The three terms above: for a block, two distances r and s, and two coordinates c and e."""
    T, tokens = problem.tokens, problem.token_law
    L = np.linalg.cholesky(tokens.correlation(T))
    P = L.T @ layout.weights @ L  # as they act on independent tokens
    terms = [P + P.mT, P - P.mT, tokens.spread * P * np.eye(T)]
    return np.einsum("xcrab,esab->xrsce", terms, P, optimize=True, order="C")


def parts(S: Array) -> Array:
    """S⁺ and S⁻ of a stack of matrices."""
    return np.array([S + S.mT, S - S.mT]) / 2


def _noise(S0: Array, heads: int, count: int, rng: np.random.Generator) -> Array:
    """Z: orthonormal, and orthogonal to the target and to 𝟙.

    In the basis of a head's own target it has random signs and no diagonal. That has the same
    limit as Gaussian entries, and far less scatter, since every block has just its mean norm.
    """
    d = S0.shape[-1]
    bases = _bases(S0, heads, count, rng)
    signs = np.triu(rng.choice([-1.0, 1.0], (2, heads, count, d, d)), 1)
    first, second = (bases @ signs @ bases.mT).reshape(2, -1, d, d)
    Z = np.array([first + first.mT, second - second.mT])
    seen = np.concatenate([S0, parts(np.eye(d)[None])], axis=1)
    Z -= combined(gram(Z, seen) @ power(gram(seen, seen), -1), seen)
    return combined(power(gram(Z, Z), -0.5), Z)


def _bases(S0: Array, heads: int, count: int, rng: np.random.Generator) -> Array:
    """For each of the student's heads, the eigenvectors of its own target, (heads, 1, d, d)."""
    d = S0.shape[-1]
    squares = (S0 @ S0.mT).sum(axis=0).reshape(-1, count, d, d).sum(axis=1)
    # Without this nudge, rounding would choose the basis of the target's null space.
    nudge = rng.standard_normal((d, d)) * (_NUDGE * (np.abs(squares).max() or 1))
    bases = np.linalg.eigh(squares + nudge + nudge.T)[1][np.arange(heads) % len(squares), None]
    return bases * np.sign(rng.standard_normal((1, d)) @ bases)  # and their signs
