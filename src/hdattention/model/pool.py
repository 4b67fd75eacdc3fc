"""Tokens that are drawn from the reader's own rows or sequences."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from hdattention.model.covariances import MAX_D, MAX_TOKENS, check_definite, checked_covariance
from hdattention.support.arrays import Array, digest, frozen, shaped_array
from hdattention.support.errors import InputError

# Where training at d = 50 and α = 0.4 leaves the theory by a tenth in some result.
DRAWS_PER_ROW = 1.0
DRAWS_PER_SEQUENCE = 0.25
LENGTH_KURTOSIS = 10.0
LENGTH_VARIANCE = 0.3  # of ‖u‖²/d, beyond that of Gaussian tokens
# A mean matters if it is beyond chance, and has this share in the variance of a typical score.
MEAN_SHARE, _BEYOND_CHANCE = 0.05, 3
_ROUNDING = 1e-12  # of the largest variance: all that float32 leaves of a direction without any
_COMPARED = 2000  # vectors, each with all the others


class Pool:
    """The `rows`, (N, d) float32. They may also be the `sequences`, (n, T, d).

    `covariance`, `positions` and `spread` are those of `Tokens`, as measured on them.
    """

    sequences: Array | None = None
    positions: Array | None = None

    def __init__(self, rows: ArrayLike) -> None:
        wanted = (
            f"an (N, d) array of real numbers, a token in each row, or (n, T, d) for sequences, "
            f"with d from 2 to {MAX_D} and T up to {MAX_TOKENS}"
        )
        x = shaped_array("rows", rows, wanted, _fits)
        flat = x.reshape(-1, x.shape[-1])
        count, d = flat.shape
        if count < 2 * d:
            raise InputError(
                f"rows must hold at least {2 * d} tokens of dimension {d} to estimate their "
                f"covariance, not {count}"
            )
        self.rows = frozen(flat.astype(np.float32, order="C"))
        members = "rows" if x.ndim == 2 else "sequences"
        self.label = f"{len(x)} {members} {digest(self.rows)}"
        self.covariance = checked_covariance("the covariance of rows", flat.T @ flat / count)
        if x.ndim == 3:
            self.sequences = self.rows.reshape(x.shape)
            self.positions = _correlation(x @ self._whitener)
        lengths = np.square(self._white(x)).sum(axis=-1)
        variance = lengths.var()
        self.spread = float(variance / d - 2)
        # The kurtosis that the lengths give a token's score with itself, whose rest has about 2d.
        cumulant = np.mean((lengths - lengths.mean()) ** 4) - 3 * variance**2
        self._kurtosis = cumulant / (variance + 2 * d) ** 2

    @property
    def has_mean(self) -> bool:
        """Whether the rows have a mean that a typical score would notice."""
        mean, C = self.rows.mean(axis=0, dtype=float), self.covariance
        by_chance = len(mean) / len(self.rows)  # the squared length of a whitened mean
        is_real = np.sum((mean @ self._whitener) ** 2) > _BEYOND_CHANCE * by_chance
        return bool(is_real and mean @ C @ mean > MEAN_SHARE * np.sum(C * C))

    def fill(self, rng: np.random.Generator, x: Array) -> None:
        """Draw into x, (n, T, d): a row for each token, or a sequence for each sample."""
        n, T, _ = x.shape
        if self.sequences is None:
            members, draws = self.rows, rng.random((n, T))
        else:
            members, draws = self.sequences, rng.random((n,))
        x[:] = members[(draws * len(members)).astype(int)]

    def gram(self, tokens: int) -> Array:
        """As for `Tokens`."""
        d = len(self.covariance)
        if self.sequences is not None:
            return np.mean(self.sequences @ self.sequences.mT, axis=0, dtype=float) / d
        mean = self.rows.mean(axis=0, dtype=float)
        return np.where(np.eye(tokens), np.trace(self.covariance), mean @ mean) / d

    def doubts(self, alpha: float, tokens: int) -> list[str]:
        """As for `Tokens`."""
        samples = alpha * len(self.covariance) ** 2
        if self.sequences is None:
            found = self._doubts_of_rows(samples * tokens)
        else:  # their law has the lengths in it, and the theory tests its scores on them directly
            found = self._doubts_of_sequences(samples)
        if self._kurtosis > LENGTH_KURTOSIS:
            found.append(
                f"A few rows are far longer than the rest (kurtosis {self._kurtosis:.0f}), where "
                "the theory takes the spread of length to be Gaussian; try normalising them."
            )
        return found

    def _doubts_of_rows(self, draws: float) -> list[str]:
        d, found = len(self.covariance), []
        if draws > DRAWS_PER_ROW * self._distinct_members:
            found.append(
                f"Training draws {draws:,.0f} tokens from rows that are as varied as "
                f"{self._distinct_members:,.0f} unrelated ones, where the theory takes each to be "
                "new."
            )
        if self.spread / d > LENGTH_VARIANCE:
            found.append(
                f"The rows' squared length varies by {((self.spread + 2) / d) ** 0.5:.0%} of its "
                "mean, where the theory takes it to be nearly fixed; try normalising them."
            )
        return found

    def _doubts_of_sequences(self, draws: float) -> list[str]:
        if draws <= DRAWS_PER_SEQUENCE * self._distinct_members:
            return []
        return [
            f"Training draws {draws:,.0f} sequences from what amounts to "
            f"{self._distinct_members:,.0f} unrelated ones, so that some come twice, where the "
            "theory takes each to be new."
        ]

    def _white(self, x: Array) -> Array:
        """u, for rows or for sequences. The latter are decorrelated too."""
        u = x @ self._whitener
        if x.ndim == 2 or self.positions is None:
            return u
        return np.linalg.inv(np.linalg.cholesky(self.positions)) @ u

    @cached_property
    def _whitener(self) -> Array:
        return np.linalg.inv(np.linalg.cholesky(self.covariance)).T

    @cached_property
    def _distinct_members(self) -> float:
        members = self.rows if self.sequences is None else self.sequences
        return _distinct(members.reshape(len(members), -1))


def _distinct(members: Array) -> float:
    """How many unrelated members these rows amount to, from the cosines between pairs of them.

    Whitened, two unrelated members of dimension D have E cos² = 1/D and E cos⁴ = 3/(D(D + 2)). The
    second gains the chance that two draws are the same or nearly so.
    """
    variances, axes = np.linalg.eigh(members.T.astype(float) @ members)
    used = variances > _ROUNDING * variances.max()
    chosen = np.random.default_rng(0).permutation(len(members))[:_COMPARED]
    u = members[chosen] @ (axes[:, used] / np.sqrt(variances[used]))
    u /= np.linalg.norm(u, axis=1, keepdims=True) + np.finfo(float).tiny  # a row may be zero
    count, D = u.shape
    squares = np.square(u @ u.T)[np.triu_indices(count, 1)]
    pairs = max(len(squares), 1)
    second, fourth = squares.sum() / pairs, squares @ squares / pairs
    alike = max(fourth - 3 * second**2 * D / (D + 2), 0)
    return 1 / (1 / len(members) + alike)


def _correlation(u: Array) -> Array:
    """K, from sequences whose tokens are white, (n, T, d)."""
    n, _, d = u.shape
    K = np.tensordot(u, u, axes=((0, 2), (0, 2))) / (n * d)
    advice = "drop the positions that are padding, or that repeat others"
    check_definite("the correlation between positions", K, advice)
    return frozen((K + K.T) / 2)


def _fits(*shape: int) -> bool:
    """Whether a shape is (N, d) or (n, T, d)."""
    if len(shape) not in (2, 3):
        return False
    tokens = shape[1] if len(shape) == 3 else 1
    return tokens <= MAX_TOKENS and 2 <= shape[-1] <= MAX_D
