"""Coordinates for a sample's scores: H = Σ_c h_c B_c, with orthogonal B_c of squared norm 2."""

from functools import cache

import numpy as np
import scipy

from hdattention.model.losses import SampleLoss
from hdattention.support.arrays import Array, frozen


def patterns(loss: SampleLoss, tokens: int, symmetric: bool) -> tuple[Array, Array]:
    """The patterns B, (k, T, T), and each one's share in the diagonal of H.

    If H is `symmetric` the coordinates are independent, whatever the law of its diagonal.
    """
    if not symmetric:
        B = _rows(loss.causal, loss.ignores_row_shifts and (loss.causal or tokens < 4), tokens)
        return B, np.einsum("caa,caa->c", B, B) / 2
    if tokens == 2 and loss.ignores_row_shifts:
        return _revealed_pair(loss.causal)
    return _triangle(tokens)


@cache
def _rows(causal: bool, differences: bool, tokens: int) -> Array:
    """Each row's visible entries, or only their differences, which are fewer but less sparse."""
    keys = range(1, tokens + 1) if causal else [tokens] * tokens
    rows = [scipy.linalg.helmert(count) if differences else np.eye(count) for count in keys]
    B = scipy.linalg.block_diag(
        *(np.pad(row, ((0, 0), (0, tokens - row.shape[1]))) for row in rows)
    )
    return frozen(np.sqrt(2) * B.reshape(-1, tokens, tokens))


@cache
def _triangle(tokens: int) -> tuple[Array, Array]:
    a, b = np.triu_indices(tokens)
    units = np.zeros((len(a), tokens, tokens))
    units[range(len(a)), a, b] = np.where(a == b, np.sqrt(0.5), 1)
    return frozen(units + units.mT), frozen((a == b).astype(float))


@cache
def _revealed_pair(causal: bool) -> tuple[Array, Array]:
    """A softmax over two keys sees only their difference: two coordinates, or one if masked."""
    B, shares = _triangle(2)
    seen = np.linalg.qr((B[..., 0] - B[..., 1])[:, int(causal) :])[0]
    shares, turn = np.linalg.eigh((seen.T * shares) @ seen)
    return frozen(np.tensordot((seen @ turn).T, B, 1)), frozen(shares.round(12))
