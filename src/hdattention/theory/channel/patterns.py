"""Coordinates for a sample's scores: H = Σ_c h_c B_c, with orthogonal B_c of squared norm 2."""

from functools import cache

import numpy as np

from hdattention.model.losses import SampleLoss
from hdattention.support.arrays import Array, frozen


def patterns(loss: SampleLoss, tokens: int, symmetric: bool) -> tuple[Array, Array]:
    """The patterns B, (k, T, T), and each one's share in the block that has a law of its own.

    That block is the diagonal of a symmetric H, and otherwise the antisymmetric part.
    """
    if tokens == 2 and loss.ignores_row_shifts:
        return _revealed_pair(loss.causal, symmetric)
    return _entries(tokens, symmetric)


@cache
def _entries(tokens: int, symmetric: bool) -> tuple[Array, Array]:
    """The upper triangle of H, and then that of its antisymmetric part."""
    a, b = np.triu_indices(tokens)
    units = np.zeros((len(a), tokens, tokens))
    units[range(len(a)), a, b] = np.where(a == b, np.sqrt(0.5), 1)
    B, shares = units + units.mT, a == b
    if not symmetric:
        B = np.concatenate([B, (units - units.mT)[a < b]])
        shares = np.arange(len(B)) >= len(a)
    return frozen(B), frozen(shares.astype(float))


@cache
def _revealed_pair(causal: bool, symmetric: bool) -> tuple[Array, Array]:
    """A softmax over two keys sees only their difference: two coordinates, or one under the mask.

    They are chosen to be independent whatever the laws of the two blocks.
    """
    B, shares = _entries(2, symmetric)
    seen = np.linalg.qr((B[..., 0] - B[..., 1])[:, int(causal) :])[0]
    shares, turn = np.linalg.eigh((seen.T * shares) @ seen)
    return frozen(np.tensordot((seen @ turn).T, B, 1)), frozen(shares.round(12))
