"""The law of the tokens: x = L u C^½, with u white, C their covariance and K = L Lᵀ."""

from __future__ import annotations

import math
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from hdattention.model.covariances import checked_covariance, checked_positions
from hdattention.support.arrays import Array, Labelled, digest, frozen
from hdattention.support.errors import InputError, check_choice

if TYPE_CHECKING:
    from hdattention.model.pool import Pool

DEGREES_OF_FREEDOM = 5  # of Student's law: the fewest whole ones that give it a fourth moment
# k = Var‖u‖²/d − 2, which for independent entries is their excess kurtosis.
SPREADS = {
    "gaussian": 0.0,
    "sphere": -2.0,
    "rademacher": -2.0,
    "student": 6 / (DEGREES_OF_FREEDOM - 4),
}


class Tokens(Labelled):
    """A law of tokens, for `Problem.inputs`. Scores are centred by Tr(S C).

    Args:
        law: that of the white token u: "gaussian"; "sphere" (length √d, as after RMS norm); or
            independent "rademacher" or "student" entries (5 degrees of freedom).
        covariance: C, as d variances or a positive definite d × d matrix. It fixes d.
        positions: K, the correlation between the tokens of a sample: a T × T matrix, or ρ for
            ρ^|a−b|. With K = L Lᵀ the tokens are L times independent ones, and scores are centred
            by Tr(S C) K.

    Attributes:
        covariance: C as a matrix, or None for the identity.
        spread: k = Var‖u‖²/d − 2, the spread of the tokens' length: 0 if they are Gaussian.
        d: the dimension, or None if any will do.
    """

    covariance: Array | None = None
    rows: Array | None = None
    sequences: Array | None = None
    positions: Array | None = None
    is_separable = True  # whether a sample's second moment is K ⊗ C, as for every law by name

    def __init__(
        self,
        law: str = "gaussian",
        covariance: ArrayLike | None = None,
        *,
        positions: ArrayLike | None = None,
    ) -> None:
        self.law = self.label = check_choice("inputs", law, SPREADS)
        self.spread = SPREADS[self.law]
        if covariance is not None:
            self.covariance = checked_covariance("covariance", covariance)
            self.label += f", covariance {digest(self.covariance)}"
        if positions is not None:
            K = checked_positions(positions)
            if K.any():  # ρ = 0 is no correlation at all
                self.positions = K
                self.label += f", positions {digest(K) if K.ndim == 2 else K}"

    @staticmethod
    def from_array(rows: ArrayLike) -> Tokens:
        """Tokens drawn, with replacement, from the rows of an (N, d) array with N ≥ 2d.

        From an (n, T, d) array, with n T ≥ 2d, whole sequences are drawn. The array is used as
        given: C is the mean of x xᵀ, and K that of x_aᵀ C⁻¹ x_b/d, so centre and scale it first
        if you want that. The theory knows the tokens' mean, the whole covariance of a sequence and
        the spread of length, and gives a caveat where the array shows that these are not enough.
        """
        from hdattention.model.pool import Pool  # here, as few problems need it

        return PooledTokens(Pool(rows))

    @property
    def d(self) -> int | None:
        return None if self.covariance is None else len(self.covariance)

    @cached_property
    def root(self) -> Array | None:
        """C^½."""
        if self.covariance is None:
            return None
        variances, axes = np.linalg.eigh(self.covariance)
        return frozen((axes * np.sqrt(variances)) @ axes.T)

    def correlation(self, tokens: int) -> Array:
        """K, (T, T). It is the identity unless `positions` or sequences are given."""
        K = self.positions
        if K is None:
            return np.eye(tokens)
        if K.ndim == 0:
            places = np.arange(tokens)
            return K ** np.abs(places[:, None] - places)
        if len(K) != tokens:
            raise InputError(f"tokens must be {len(K)}, the inputs' own positions, not {tokens}")
        return K

    def gram(self, tokens: int) -> Array:
        """The mean of x xᵀ/d, (T, T)."""
        variance = 1 if self.covariance is None else self.covariance.diagonal().mean()
        return variance * self.correlation(tokens)

    def whitened(self, S: Array) -> Array:
        """C^½ S C^½, the matrix that acts on u. Overlaps and spectra refer to it."""
        return S if self.root is None else self.root @ S @ self.root

    def fill(self, rng: np.random.Generator, x: Array) -> None:
        """Draw samples into x, (n, T, d) float32."""
        _, T, d = x.shape
        if self.law == "rademacher":
            np.copysign(1, rng.random(x.shape, np.float32) - 0.5, out=x)
        elif self.law == "student":
            nu = DEGREES_OF_FREEDOM
            x[:] = rng.standard_t(nu, x.shape) * np.sqrt((nu - 2) / nu)
        else:
            rng.standard_normal(dtype=np.float32, out=x)
        if self.law == "sphere":
            x *= math.sqrt(d) / np.linalg.norm(x, axis=2, keepdims=True)
        if self.positions is not None:
            x[:] = np.linalg.cholesky(self.correlation(T)).astype(np.float32) @ x
        if self.root is not None:
            x[:] = (x.reshape(-1, d) @ self.root.astype(np.float32)).reshape(x.shape)

    def doubts(self, alpha: float, tokens: int) -> list[str]:
        """Sentences that say why C, K and the spread may not predict training on these tokens."""
        slow = (
            "Heavy-tailed entries reach the theory's limit only slowly: at d = 100, training lies "
            "about halfway between this prediction and that for Gaussian tokens."
        )
        return [slow] if self.law == "student" else []

    def __repr__(self) -> str:
        return f"Tokens({self.label})"


class PooledTokens(Tokens):
    """Tokens that are drawn from a pool of the reader's own, and have its statistics."""

    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        self.law, self.label = "rows", pool.label
        self.rows, self.sequences = pool.rows, pool.sequences
        self.covariance, self.positions, self.spread = pool.covariance, pool.positions, pool.spread
        self.is_separable = pool.sequences is None and not pool.has_mean

    def fill(self, rng: np.random.Generator, x: Array) -> None:
        self.pool.fill(rng, x)

    def gram(self, tokens: int) -> Array:
        return super().gram(tokens) if self.is_separable else self.pool.gram(tokens)

    def doubts(self, alpha: float, tokens: int) -> list[str]:
        return self.pool.doubts(alpha, tokens)
