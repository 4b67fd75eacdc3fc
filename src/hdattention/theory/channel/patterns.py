"""Coordinates for a sample's scores: H = Σ_c h_c B_c, with orthogonal B_c of squared norm 2."""

from functools import cache

import numpy as np

from hdattention.model.losses import SampleLoss
from hdattention.model.problem import Problem
from hdattention.support.arrays import Array, frozen

# A softmax sees only the differences within a row. They are fewer than its entries but less sparse,
# which costs the compiled losses more than it saves beyond this many unmasked tokens.
_MOST_TOKENS_FOR_DIFFERENCES = 3


def patterns(loss: SampleLoss, tokens: int, symmetric: bool) -> tuple[Array, Array]:
    """The patterns B, (k, T, T), and each one's share in the diagonal of H.

    If H is `symmetric` the coordinates are independent, whatever the law of its diagonal.
    """
    if not symmetric:
        cheaper = loss.causal or tokens <= _MOST_TOKENS_FOR_DIFFERENCES
        B = _rows(loss.causal, loss.ignores_row_shifts and cheaper, tokens)
        return B, np.einsum("caa,caa->c", B, B) / 2
    if tokens == 2 and loss.ignores_row_shifts:
        return _revealed_pair(loss.causal)
    return _triangle(tokens)


def head_patterns(problem: Problem, tokens: int) -> Array:
    """The fewest patterns that describe the scores of any one head of this problem.

    Under the mask a symmetric H needs no patterns of its own, and those of rows are fewer.
    """
    # A convex objective that cannot tell S from Sᵀ has a symmetric minimum, whatever the student.
    convex = problem.plain and problem.kappa >= 1 and not problem.several_heads
    even = problem.loss == "linear" and problem.task == "seq2lab" and problem.target.symmetric
    is_symmetric = problem.student.symmetric or (convex and even)
    if problem.rotary or problem.causal:
        is_symmetric = False
    return patterns(problem.sample_loss, tokens, is_symmetric)[0]


@cache
def _rows(causal: bool, differences: bool, tokens: int) -> Array:
    """A pattern for each visible entry of each row, or for each of its `differences`."""
    found = []
    for a in range(tokens):
        keys = a + 1 if causal else tokens
        for row in _contrasts(keys) if differences else np.eye(keys):
            B = np.zeros((tokens, tokens))
            B[a, :keys] = np.sqrt(2) * row
            found.append(B)
    return frozen(np.array(found).reshape(-1, tokens, tokens))


def _contrasts(keys: int) -> Array:
    """Helmert's orthonormal rows that sum to zero: each sets a key against all before it."""
    later = np.arange(1, keys)
    rows = np.tri(keys - 1, keys)
    rows[later - 1, later] = -later
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


@cache
def _triangle(tokens: int) -> tuple[Array, Array]:
    """√2 at (a, a), or 1 at (a, b) and at (b, a)."""
    a, b = np.triu_indices(tokens)
    units = np.zeros((len(a), tokens, tokens))
    units[range(len(a)), a, b] = np.where(a == b, np.sqrt(0.5), 1)
    return frozen(units + units.mT), frozen((a == b).astype(float))


@cache
def _revealed_pair(causal: bool) -> tuple[Array, Array]:
    """A softmax over two keys sees only their difference: two coordinates, or one if masked."""
    B, shares = _triangle(2)
    differences = B[..., 0] - B[..., 1]  # what each coordinate adds to each row's difference
    seen = np.linalg.qr(differences[:, 1:] if causal else differences)[0]
    # Turn the coordinates that are seen until the diagonal's own variance no longer couples them.
    shares, turn = np.linalg.eigh((seen.T * shares) @ seen)
    return frozen(np.tensordot((seen @ turn).T, B, 1)), frozen(shares.round(12))
