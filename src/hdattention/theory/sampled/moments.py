"""All that the law of `sequences.py` knows about a reader's tokens."""

from dataclasses import dataclass
from functools import lru_cache
from typing import cast

import numpy as np

from hdattention.model.tokens import Tokens
from hdattention.support.arrays import Array
from hdattention.theory.sampled.algebra import power


@dataclass(frozen=True, eq=False)
class Moments:
    """
    Attributes:
        mean: μ_a, (T, d).
        second: C_ab = E x_a x_bᵀ, (T, T, d, d).
        pooled: C, the mean of C_aa.
        root: that of the covariance of a whole sequence, of side T d. It may be singular.
        excess: the covariance of the scores under S = C⁻¹, less that of Gaussian tokens with these
            moments, (T, T, T, T).
    """

    mean: Array
    second: Array
    pooled: Array
    root: Array
    excess: Array


@lru_cache(maxsize=2)  # each draw asks again, as does each point of a curve
def moments_of(tokens: Tokens, T: int) -> Moments:
    """For sequences from an array, or for rows that are drawn independently."""
    C = cast(Array, tokens.covariance)
    d = len(C)
    if tokens.sequences is None:
        mu = cast(Array, tokens.rows).mean(axis=0, dtype=float)
        mean, covariance = np.tile(mu, (T, 1)), np.kron(np.eye(T), C - np.outer(mu, mu))
    else:
        mean = tokens.sequences.mean(axis=0, dtype=float)
        flat = (tokens.sequences - mean).reshape(-1, T * d)
        covariance = flat.T @ flat / len(flat)
    second = (covariance + np.outer(mean, mean)).reshape(T, d, T, d).swapaxes(1, 2).copy()
    if tokens.sequences is None:  # only a token's score with itself sees its length
        excess = np.zeros((T,) * 4)
        np.fill_diagonal(excess, tokens.spread)
    else:
        excess = _excess(tokens.sequences, mean, second, power(C, -0.5))
    return Moments(mean, second, C, power(covariance, 0.5), excess)


def _excess(x: Array, mean: Array, second: Array, whitener: Array) -> Array:
    n, T, d = x.shape
    u, mu, C = x @ whitener, mean @ whitener, whitener @ second @ whitener
    scores = (u @ u.mT).reshape(n, T * T)
    scores -= scores.mean(axis=0)
    measured = (scores.T @ scores / n).reshape(T, T, T, T)
    traces = np.tensordot(C, C, ((2, 3), (3, 2)))  # Tr(C_ab C_ce)
    wick = np.einsum("aceb->abce", traces) + np.einsum("aecb->abce", traces)
    return (measured - wick + 2 * np.multiply.outer(mu @ mu.T, mu @ mu.T)) / d
