"""Rotary positions: queries and keys are turned by angles that grow with their place."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from hdattention.support.arrays import Array
from hdattention.support.errors import InputError, check_number

_MAX_BASE = 1e12  # far beyond any model's


@dataclass(frozen=True)
class Rotary:
    """Rotary positions, for `Problem.rotary`, in target and student alike.

    Of p columns the first r = ⌊fraction · p⌋ turn: column i with column i + r/2, by the angle
    a · base^(−2i/r) at position a. That is the convention of Llama and of GPT-NeoX. A key that is
    k places before its query then meets the matrix S_k = U R_k Vᵀ/√(pd).

    Args:
        base: as `rope_theta`.
        fraction: the share of the width that turns.
    """

    base: float
    fraction: float = 1.0

    def __post_init__(self) -> None:
        vars(self).update(
            base=check_number("the rotary base", self.base, 1, _MAX_BASE),
            fraction=check_number("the rotary fraction", self.fraction, 0, 1, above=True),
        )

    def turning(self, p: int) -> int:
        """r, how many of p columns turn. It is rounded down, as in GPT-NeoX."""
        return int(self.fraction * p)

    def frequencies(self, p: int, whose: str = "the student") -> Array:
        """The angle for each place of each pair of columns that turns, (r/2,)."""
        r = self.turning(p)
        if r == 0 or r % 2 == 1:
            raise InputError(
                f"rotary positions turn columns in pairs, but {whose} has {r} to turn, of {p}; "
                "change d, the width or the fraction"
            )
        return self.base ** (-np.arange(0, r, 2) / r)

    def turn(self, y: Array, places: Array) -> Array:
        """The rows of y, (..., p), turned to `places`, which broadcast against y[..., 0]."""
        partner, rates = _pairs(self, y.shape[-1])
        angles = np.multiply.outer(places, rates)
        cos, sin = np.array([np.cos(angles), np.sin(angles)], y.dtype)
        return y * cos + y.take(partner, axis=-1) * sin

    def nearest(self, p0: int, p: int) -> Array:
        """The p0 × p matrix that moves columns to those of another width which turn most alike."""
        old, new = len(self.frequencies(p0)), len(self.frequencies(p))
        # Each pair of the narrower side goes with the one as far along the other's frequencies.
        kept = min(old, new)
        source, destination = np.arange(kept) * old // kept, np.arange(kept) * new // kept
        moves = np.zeros((p0, p))
        moves[source, destination] = 1
        moves[old + source, new + destination] = 1  # their partners
        moves[2 * old :, 2 * new :] = np.eye(p0 - 2 * old, p - 2 * new)  # those that do not turn
        return moves

    def matrices(self, queries: Array, keys: Array, distances: Array) -> Array:
        """S_k, (heads, distances, d, d), from weights that are (heads, d, p)."""
        return self.turn(queries[:, None], distances[:, None]) @ keys[:, None].mT

    def pullbacks(
        self, queries: Array, keys: Array, distances: Array, G: Array
    ) -> tuple[Array, Array]:
        """The gradients of ⟨G, matrices(queries, keys, distances)⟩ in both weights."""
        turned = self.turn(queries[:, None], distances[:, None])
        in_queries = self.turn(G @ keys[:, None], -distances[:, None])
        return in_queries.sum(axis=1), (G.mT @ turned).sum(axis=1)

    def overlaps(
        self, student: tuple[Array, Array], target: tuple[Array, Array], tokens: int
    ) -> Array:
        """How much of each of the target's pairs of columns is learned, fastest first: (r0/2,).

        They are the coefficients of the best fit of the student's S_k by the pairs' own parts of
        the target's, over the distances in a sample. Both are given by their whitened queries and
        keys, (heads, d, p); heads are averaged.
        """
        distances, (queries, keys) = np.arange(tokens), target
        p, half = keys.shape[-1], len(self.frequencies(keys.shape[-1], "the target"))
        turned = self.turn(queries[:, None], distances[:, None])
        S = self.matrices(*student, distances).mean(axis=0)
        # Column c's part of the target is Σ_h turned_hc keys_hcᵀ. These are its overlaps with S,
        # and with the other columns' parts within each head.
        along = np.einsum("hkic,hkic->c", turned, S @ keys[:, None])
        gram = np.sum((turned.mT @ turned).sum(axis=1) * (keys.mT @ keys), axis=0)
        # The two columns of a pair share a coefficient, and so do all that do not turn.
        columns = np.arange(p)
        group = np.where(columns < 2 * half, columns % half, half)
        members = np.eye(half + 1)[group]
        fit = np.linalg.lstsq(members.T @ gram @ members, along @ members)[0]
        return len(keys) * fit[:half]


def as_rotary(rotary: Rotary | float | None) -> Rotary | None:
    """Rotary positions may be given by their base alone."""
    return rotary if isinstance(rotary, Rotary | None) else Rotary(rotary)


@lru_cache(maxsize=16)
def _pairs(rotary: Rotary, p: int) -> tuple[Array, Array]:
    """Each column's partner, and its angle for each place: negative for the first of a pair."""
    rates = rotary.frequencies(p)
    half, partner = len(rates), np.arange(p)
    partner[: 2 * half] = np.roll(partner[: 2 * half], half)
    return partner, np.concatenate([-rates, rates, np.zeros(p - 2 * half)])
