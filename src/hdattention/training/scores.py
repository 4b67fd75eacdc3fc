"""The linear map 𝒜 from a d × d matrix to every sample's scores, and its adjoint.

Tokens are (n, T, d). Arrays of T × T matrices are (T, T, n): with the samples last, NumPy's
inner loops are long.
"""

from collections.abc import Iterator

import numpy as np

from hdattention.support.arrays import Array

_BLOCK_ROWS = 1024


def blocks(n: int, tokens: int, rows: int = _BLOCK_ROWS) -> Iterator[slice]:
    """Slices of the n samples, small enough that what is computed from one stays in cache."""
    size = max(1, rows // (tokens - 1))
    return (slice(start, min(start + size, n)) for start in range(0, n, size))


def scores(x: Array, S: Array, dtype: type = np.float32) -> Array:
    """H_ab = (x_aᵀ S x_b − 𝟙_ab Tr S)/√d as (T, T, n) float64, with products in `dtype`."""
    n, T, d = x.shape
    H = np.empty((T, T, n))
    matrix: Array = S.astype(dtype)
    for rows in blocks(n, T):
        block: Array = x[rows].astype(dtype, copy=False)
        left = (block.reshape(-1, d) @ matrix).reshape(block.shape)
        H[..., rows] = (left @ block.mT).transpose(1, 2, 0)
    H[range(T), range(T)] -= np.trace(S)
    H /= np.sqrt(d)
    return H


def adjoint(x: Array, G: Array, dtype: type = np.float32) -> Array:
    """The d × d matrix M with ⟨M, S⟩ = ⟨G, scores(x, S)⟩ for every S; symmetric if each G is."""
    n, T, d = x.shape
    M = -np.trace(G).sum() * np.eye(d)
    for rows in blocks(n, T):
        block: Array = x[rows].astype(dtype, copy=False)
        right: Array = G[..., rows].transpose(2, 0, 1).astype(dtype, order="C") @ block
        M += block.reshape(-1, d).T @ right.reshape(-1, d)
    return M / np.sqrt(d)
