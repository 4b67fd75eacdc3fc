"""The law of the tokens: x = C^½ u, with u white."""

import math
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from hdattention.support.arrays import Array, digest, frozen, real_array
from hdattention.support.errors import InputError, check_choice

DEGREES_OF_FREEDOM = 5
CORRELATION = 0.3
MAX_D = 4096
# k = Var‖u‖²/d − 2, which for independent entries is their excess kurtosis.
SPREADS = {
    "gaussian": 0.0,
    "sphere": -2.0,
    "rademacher": -2.0,
    "student": 6 / (DEGREES_OF_FREEDOM - 4),
    "correlated": 0.0,
}
_SINGULAR = 1e-10  # of the largest variance
_ASYMMETRY = 1e-6
_SCALE = 1e6


class Tokens:
    """A law of tokens, for `Problem.inputs`. Scores are centred by Tr(S C).

    Args:
        law: that of the white token u: "gaussian"; "sphere" (length √d, as after RMS norm);
            independent "rademacher" or "student" entries (5 degrees of freedom); or "correlated"
            (Gaussian, with correlation 0.3 between any two tokens of a sample; it has no theory).
        covariance: C, as d variances or a positive definite d × d matrix. It fixes d.
        positions: K, the correlation between the tokens of a sample: a T × T matrix, or ρ for
            ρ^|a−b|. With K = L Lᵀ the tokens are L times independent ones, and scores are centred
            by Tr(S C) K.

    Attributes:
        covariance: C as a matrix, or None for the identity.
        spread: k = Var‖u‖²/d − 2, the spread of the tokens' length: 0 if they are Gaussian.
        d: the dimension, or None if any will do.
    """

    rows: Array | None = None
    positions: Array | None = None

    def __init__(
        self,
        law: str = "gaussian",
        covariance: ArrayLike | None = None,
        *,
        positions: ArrayLike | None = None,
    ) -> None:
        self.positions = None if positions is None else real_array(positions)
        self.law = check_choice("inputs", law, SPREADS)
        self.spread = SPREADS[self.law]
        self.covariance = None if covariance is None else _checked_covariance(covariance)

    @staticmethod
    def from_array(rows: ArrayLike) -> "Tokens":
        """Tokens drawn, with replacement, from the rows of an (N, d) array with N ≥ 2d.

        The rows are used as given: C is the mean of x xᵀ, so centre and scale them first if you
        want that. The theory knows only their C and their spread of length.
        """
        return _Rows(rows)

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
        """K, (T, T). It is the identity unless `positions` are given."""
        if self.positions is None:
            return np.eye(tokens)
        places = np.arange(tokens)
        if self.positions.ndim == 0:
            return self.positions ** np.abs(places[:, None] - places)
        return self.positions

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
        if self.law == "correlated":
            between = (1 - CORRELATION) * np.eye(T) + CORRELATION
            x[:] = np.linalg.cholesky(between).astype(np.float32) @ x
        if self.positions is not None:
            x[:] = np.linalg.cholesky(self.correlation(T)).astype(np.float32) @ x
        if self.root is not None:
            x[:] = (x.reshape(-1, d) @ self.root.astype(np.float32)).reshape(x.shape)

    @cached_property
    def label(self) -> str:
        """Text that tells these tokens from all others."""
        parts = {"covariance": self.covariance, "positions": self.positions}
        return ", ".join(
            [self.law, *(f"{k} {digest(v)}" for k, v in parts.items() if v is not None)]
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tokens) and self.label == other.label

    def __hash__(self) -> int:
        return hash(self.label)

    def __repr__(self) -> str:
        return f"Tokens({self.label})"


class _Rows(Tokens):
    rows: Array

    def __init__(self, rows: ArrayLike) -> None:
        array = real_array(rows)
        if array is None or array.ndim != 2 or not 2 <= array.shape[1] <= MAX_D:
            raise InputError(
                f"rows must be an (N, d) array of real numbers, a token in each row, with d from "
                f"2 to {MAX_D}"
            )
        count, d = array.shape
        if count < 2 * d:
            raise InputError(
                f"rows must hold at least {2 * d} tokens of dimension {d} to estimate their "
                f"covariance, not {count}"
            )
        _check_finite("rows", array)
        self.law, self.rows = "rows", frozen(array.astype(np.float32))
        self.covariance = _checked_covariance(array.T @ array / count, "the covariance of rows")
        lengths = np.einsum("ni,ni->n", array @ np.linalg.inv(self.covariance), array)
        self.spread = float(lengths.var() / d - 2)

    def fill(self, rng: np.random.Generator, x: Array) -> None:
        x[:] = self.rows[(rng.random(x.shape[:2]) * len(self.rows)).astype(int)]

    @cached_property
    def label(self) -> str:
        return f"{len(self.rows)} rows {digest(self.rows)}"


def _checked_covariance(covariance: ArrayLike, name: str = "covariance") -> Array:
    C = real_array(covariance)
    if C is None or C.ndim not in (1, 2) or len(set(C.shape)) > 1 or not 2 <= len(C) <= MAX_D:
        found = "" if C is None else f", not of shape {C.shape}"
        raise InputError(
            f"{name} must be d real variances or a d × d matrix, with d from 2 to {MAX_D}{found}"
        )
    _check_finite(name, C)
    if C.ndim == 1:
        C = np.diag(C)
    asymmetry = np.abs(C - C.T)
    if asymmetry.max() > _ASYMMETRY * np.abs(C).max():
        i, j = np.unravel_index(asymmetry.argmax(), C.shape)
        raise InputError(
            f"{name} must be symmetric, but entry [{i}, {j}] is {C[i, j]:g} and [{j}, {i}] is "
            f"{C[j, i]:g}"
        )
    C = (C + C.T) / 2
    least, largest = np.linalg.eigvalsh(C)[[0, -1]]
    if not least > _SINGULAR * largest > 0:
        raise InputError(
            f"{name} must be positive definite and not singular, but its eigenvalues run from "
            f"{least:.3g} to {largest:.3g}; project out the directions that have no variance"
        )
    if not 1 / _SCALE <= largest <= _SCALE:
        raise InputError(
            f"{name} must have its largest eigenvalue between {1 / _SCALE:g} and {_SCALE:g}, not "
            f"{largest:.3g}; rescale the tokens"
        )
    return frozen(C)


def _check_finite(name: str, array: Array) -> None:
    bad = np.argwhere(~(np.abs(array) < 1e30))
    if len(bad):
        raise InputError(
            f"{name} must be finite, but entry {bad[0].tolist()} is {array[tuple(bad[0])]:g}"
        )
