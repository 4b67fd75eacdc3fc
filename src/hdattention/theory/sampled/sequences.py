"""The law of the scores for sequences with any covariance and any mean.

In a real model the loudest directions are shared by a whole window. They are then loud in the query
and silent in the keys, which one covariance of directions times one of positions cannot say. So
take the tokens to be Gaussian with their means μ_a and all their second moments C_ab = E x_a x_bᵀ.
Let C be the mean of the C_aa, and K the correlation between positions. With ⟨A, B⟩ = Tr A Bᵀ,
Wick's theorem gives

    E H_ab(S) = ⟨C_ab − K_ab C, S⟩/√d                           K_ab C is what training subtracts
    Cov(H_ab(S), H_ce(R)) = [⟨S, C_ac R C_eb + C_ae Rᵀ C_cb⟩ − 2 (μ_aᵀ S μ_b)(μ_cᵀ R μ_e)]/d

One thing is added that Gaussian tokens lack, as in the factored law: the true covariance of the
scores under S = C⁻¹, which holds the spread of the tokens' length. It is weighted by τ(S) τ(R),
where τ(S) = Tr(S C)/d.

Write Γ(S, R) for the covariance of a sample's coordinates h. The student then minimises

    d²/2 [½ Σ̂·Γ(S, S) − m̂·Γ(S, S0) + ½ E hᵀ Σ̂ E h − b·E h] − (d/√2) Σ_kl q̂^½_kl ⟨N_kl, S⟩ + penalty

Here Σ̂·Γ = Σ_kl Σ̂_kl Γ_kl, and b is the constant part of a sample's force g. The noise N_kl is a
Gaussian stand-in for the matrix along which the coordinate k measures S, drawn afresh for each l.
"""

import math
from functools import partial

import numpy as np

from hdattention.optimise.iterate import norm
from hdattention.support.arrays import Array
from hdattention.theory.sampled.algebra import divided, power
from hdattention.theory.sampled.channel import MatrixHats
from hdattention.theory.sampled.draw import Draw
from hdattention.theory.sampled.factored import ANTISYMMETRIC, PARTS, SYMMETRIC, block_weights
from hdattention.theory.sampled.law import Bend, Forces, Layout, ScoreLaw, Summary
from hdattention.theory.sampled.moments import moments_of
from hdattention.theory.sampled.size import SizedStudent

_QUIETEST = 1e-3  # of the mean variance: a guess is not blown up along quieter directions


class SequenceLaw(ScoreLaw):
    """The law of the scores for sequences with any covariance and any mean."""

    # Indices: h, g heads; k, l coordinates; r, s distances; a, b, c, e places; i, j directions.
    # x stands for the pair (h, r), and y for (g, s).

    def __init__(
        self, sized: SizedStudent, layout: Layout, draw: Draw, rng: np.random.Generator
    ) -> None:
        self._B, self._S0, self.d = layout.weights, draw.S0, draw.d
        self._k, self._count, self._T = layout.weights.shape[:3]
        moments = moments_of(sized.problem.token_law, self._T)
        self._moments, self._C = moments, moments.second
        pooled, K = moments.pooled, sized.problem.token_law.correlation(self._T)
        self._means = self._along(self._C - np.multiply.outer(K, pooled))  # E h_k = ⟨this, S⟩
        self._of_mean_tokens = self._along(np.einsum("ai,bj->abij", moments.mean, moments.mean))
        # What the lengths add to the covariance of two coordinates, at two distances.
        self._lengths = np.einsum("krab,abce,lsce->krls", self._B, moments.excess, self._B)
        if np.allclose(layout.weights.sum(axis=-1), 0):  # the loss ignores what all keys share
            self.keys = self._T / (self._T - 1) * (pooled - self._C.mean(axis=(0, 1)))
        weights = block_weights(sized.problem, layout)
        parts = weights[:ANTISYMMETRIC] if sized.student.symmetric else weights[PARTS]
        self._unit_hat = weights[SYMMETRIC, 0, 0]
        self._unit_response = float(np.einsum("xrrcc->", parts)) / self._k
        self._N = self._noise(sized.problem.heads * self._k, rng)

    def covariance(self, S: Array, R: Array) -> Array:
        S, R = self._by_head(S), self._by_head(R)
        gaussian = self._gaussian_covariance(S, R)
        lengths = np.einsum("hr,krls,gs->hkgl", self._tau(S), self._lengths, self._tau(R))
        return gaussian + lengths.reshape(gaussian.shape)

    def _gaussian_covariance(self, S: Array, R: Array) -> Array:
        # Both of Wick's terms are traces of a product of two of these.
        left = S.mT[:, :, None, None] @ self._C  # Sᵀ C_ac
        direct = _traces(left, R[:, :, None, None] @ self._C)  # with R C_eb
        crossed = _traces(left, R.mT[:, :, None, None] @ self._C)  # with Rᵀ C_cb
        wick = np.einsum("hracgseb->hrabgsce", direct) + np.einsum("hraegscb->hrabgsce", crossed)
        total = np.einsum(
            "krab,hrabgsce,lsce->hkgl", self._B, wick / self.d, self._B, optimize=True
        )
        of_means = np.outer(_inner(self._of_mean_tokens, S), _inner(self._of_mean_tokens, R))
        return total.reshape(of_means.shape) - 2 * of_means

    def mean(self, S: Array) -> Array:
        return _inner(self._means, self._by_head(S))[:, None]

    def forces(self, hats: MatrixHats) -> Forces:
        size, loudness = self.d**2 / 2, power(hats.q_hat, 0.5)
        weights = math.sqrt(size) * loudness.reshape(-1, self._k * len(loudness))
        noise = (weights @ self._N.reshape(weights.shape[1], -1)).reshape(-1, self.d, self.d)
        pull = self._covariance_gradient(size * hats.m_hat)(self._S0) + noise
        pull += _outer(self._means, size * hats.offset)
        positive_bend = self._bend_of(size * power(hats.sigma_hat @ hats.sigma_hat, 0.5))
        return Forces(
            pull=pull,
            noise_pulls=noise[None],
            bend=self._bend_of(size * hats.sigma_hat),
            positive_bend=positive_bend,
            noise_size=norm(loudness) / (norm(hats.sigma_hat) or 1) / math.sqrt(self._k),
            unpenalised=partial(self._unpenalised, pull, positive_bend),
        )

    def response(self, S: Array, hats: MatrixHats) -> Array:
        """Σ = ⟨N, Ŝ⟩ (d² q̂/2)^−½, by Stein's lemma."""
        overlaps = np.tensordot(self._by_head(S), self._N, ((1, 2, 3), (2, 3, 4)))
        loudness = power(self.d**2 / 2 * hats.q_hat, 0.5)
        return divided(overlaps.reshape(loudness.shape), loudness)

    def summary(self, hats: MatrixHats, response: Array) -> Summary:
        """In the units of the factored law, so that the two agree where both apply."""
        k = self._k
        q_hat, m_hat, sigma_hat = (
            np.einsum("hcge,ce->hg", each.reshape(len(each) // k, k, -1, k), self._unit_hat)
            for each in (hats.q_hat, hats.m_hat, hats.sigma_hat)
        )
        sigma = float(response.diagonal().mean()) / self._unit_response
        return Summary(q_hat[0, 0], m_hat[0, 0], sigma_hat[0, 0], sigma, sigma_hat)

    def of_sequences(self, S: Array, x: Array) -> Array:
        """The coordinates of real sequences, (n, T, d), under the heads S: a column for each."""
        H = (x @ self._by_head(S)[:, :, None]) @ x.mT / math.sqrt(self.d)
        h = np.einsum("krab,hrnab->hkn", self._B, H, optimize=True).reshape(-1, len(x))
        return h - h.mean(axis=1, keepdims=True) + self.mean(S)

    def _covariance_gradient(self, W: Array) -> Bend:
        """The map from R to the gradient of W·Γ(S, R) in S.

        Wick's first term gives Σ_ac C_ac R D_ac, once W has been summed against C_eb to make D_ac.
        That is two large products, and the second term is two more.
        """
        d, k, count, T = self.d, self._k, self._count, self._T
        by_head = W.reshape(len(W) // k, k, -1, k)
        pairs = np.einsum("krab,hkgl,lsce->hrgsabce", self._B, by_head / d, self._B, optimize=True)
        pairs = pairs.reshape(len(by_head) * count, -1, T, T, T, T)
        direct = np.einsum("xyabce,ebij->xacyij", pairs, self._C, optimize=True)
        crossed = np.einsum("xyabce,cbij->xaeyij", pairs, self._C, optimize=True)
        right = np.concatenate([direct, crossed], axis=3).reshape(len(pairs), T * T, -1, d)
        left = self._C.transpose(2, 0, 1, 3).reshape(d, -1)  # every C_ac, side by side
        in_type = {dtype: (left.astype(dtype), right.astype(dtype)) for dtype in ("f4", "f8")}
        of_lengths = np.einsum("hkgl,krls->hrgs", by_head, self._lengths).reshape(pairs.shape[:2])

        def gradient(R: Array) -> Array:
            left, right = in_type[R.dtype.str[1:]]
            both = np.concatenate([*R, *R.mT], axis=1)  # every R and every Rᵀ, side by side
            wick = left @ (both @ right).reshape(len(right), -1, d)
            R = self._by_head(R)
            of_means = _outer(self._of_mean_tokens, W @ _inner(self._of_mean_tokens, R))
            of_traces = of_lengths @ self._tau(R).ravel() / d
            return wick - 2 * of_means + np.multiply.outer(of_traces, self._moments.pooled)

        return gradient

    def _bend_of(self, sigma_hat: Array) -> Bend:
        of_covariance = self._covariance_gradient(sigma_hat)

        def bend(S: Array) -> Array:
            return of_covariance(S) + _outer(self._means, sigma_hat @ self.mean(S).ravel())

        return bend

    def _unpenalised(self, pull: Array, bend: Bend) -> Array:
        """The best multiple of C⁻¹ · pull · C⁻¹, which is the answer for independent tokens."""
        C = self._moments.pooled
        inverse = power(C, -1, least=_QUIETEST * np.trace(C) / self.d)
        S = inverse @ pull @ inverse
        return S * (np.vdot(S, pull) / (np.vdot(S, bend(S)) or 1))

    def _noise(self, count: int, rng: np.random.Generator) -> Array:
        """N, (k, count, distances, d, d), from `count` Gaussian stand-ins Y for x xᵀ.

        With x = μ + R u, x xᵀ is R u uᵀ R + μ uᵀ R + R u μᵀ + μ μᵀ. Y puts a symmetric Gaussian
        matrix in the place of u uᵀ − 𝟙, which has the same covariance, and drops the constant.

        Each is drawn given that its scores under the target are 0. Otherwise those would swamp the
        small overlap with Ŝ − S0 that measures Σ. That, and the lengths' term that Y lacks, change
        only a few of its d² directions, and so leave Σ as it is.
        """
        root, mean = self._moments.root, self._moments.mean.ravel()
        S0, second = self._by_head(self._S0), _joined(self._C)
        inverse = power(self._gaussian_covariance(S0, S0), -1)
        draws = []
        for _ in range(count):
            Y = root @ rng.standard_normal(root.shape) @ root / math.sqrt(2)
            Y += np.outer(mean, root @ rng.standard_normal(len(root)))
            Y += Y.T
            # Take away the mean of Y given its scores, which is its covariance with this xᵀ A x.
            shares = (inverse @ _inner(self._along(self._blocks(Y)), S0)).reshape(len(S0), -1)
            A = _joined(np.einsum("gk,krab,grij->abij", shares, self._B, S0, optimize=True))
            A /= math.sqrt(self.d)
            Y -= second @ (A + A.T) @ second - 2 * (mean @ A @ mean) * np.outer(mean, mean)
            draws.append(self._along(self._blocks(Y)))
        return np.stack(draws, axis=1)

    def _blocks(self, matrix: Array) -> Array:
        """A matrix of side T d as one of side d for each pair of places."""
        return matrix.reshape(self._T, self.d, self._T, self.d).swapaxes(1, 2)

    def _along(self, blocks: Array) -> Array:
        """From a matrix for each pair of places to one for each coordinate and distance."""
        return np.tensordot(self._B, blocks, 2) / math.sqrt(self.d)

    def _by_head(self, S: Array) -> Array:
        return S.reshape(-1, self._count, self.d, self.d)

    def _tau(self, S: Array) -> Array:
        """τ = Tr(S C)/d."""
        return np.tensordot(S, self._moments.pooled, 2) / self.d


def _joined(blocks: Array) -> Array:
    """The inverse of `_blocks`."""
    T, _, d, _ = blocks.shape
    return blocks.swapaxes(1, 2).reshape(T * d, T * d)


def _traces(left: Array, right: Array) -> Array:
    """Tr(A B) for every A in `left` and every B in `right`."""
    return np.tensordot(left, right, ((-2, -1), (-1, -2)))


def _inner(matrices: Array, S: Array) -> Array:
    """⟨matrices_k, S_h⟩ for each head h and coordinate k, summed over distances."""
    return np.tensordot(S, matrices, ((1, 2, 3), (1, 2, 3))).ravel()


def _outer(matrices: Array, weights: Array) -> Array:
    """The adjoint of `_inner`."""
    summed = np.tensordot(weights.reshape(-1, len(matrices)), matrices, 1)
    return summed.reshape(-1, *matrices.shape[2:])
