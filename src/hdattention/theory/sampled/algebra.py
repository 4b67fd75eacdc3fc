"""Small symmetric matrices, or stacks of them."""

import numpy as np

from hdattention.support.arrays import Array

_NULL = 1e-11  # of the largest eigenvalue


def power(M: Array, exponent: float, least: float = 0.0) -> Array:
    """A power, once the eigenvalues are raised to `least`. A null space stays one."""
    values, vectors = np.linalg.eigh(M)
    values = np.maximum(values, least)
    used = values > _NULL * values.max()
    return (vectors * (np.where(used, values, 1) ** exponent * used)[..., None, :]) @ vectors.mT


def divided(B: Array, M: Array) -> Array:
    """The symmetric X for which X M is nearest B.

    B is measured, and each entry of X is taken from where M is larger and its noise matters less.
    """
    values, vectors = np.linalg.eigh(M)
    turned = vectors.mT @ B @ vectors * values[..., None, :]
    weights = values[..., None] ** 2 + values[..., None, :] ** 2
    X = (turned + turned.mT) / np.where(weights > _NULL * weights.max(), weights, np.inf)
    return vectors @ X @ vectors.mT


def gram(first: Array, second: Array) -> Array:
    """⟨A_i, B_j⟩ = Tr(A_i B_jᵀ)/d, for stacks (..., count, d, d)."""
    flat = (M.reshape(*M.shape[:-2], -1) for M in (first, second))
    return next(flat) @ next(flat).mT / first.shape[-1]


def kron(A: Array, B: Array) -> Array:
    """As NumPy's, whose overhead is a tenth of an iteration."""
    return (A[:, None, :, None] * B[:, None]).reshape(len(A) * len(B), -1)
