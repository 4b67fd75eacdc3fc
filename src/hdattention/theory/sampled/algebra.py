"""Small symmetric matrices, and stacks of large ones."""

import numpy as np

from hdattention.support.arrays import Array

_NULL = 1e-11  # of the largest eigenvalue: anything smaller is rounding


def power(M: Array, exponent: float, least: float = 0.0) -> Array:
    """A power, once the eigenvalues are raised to `least`. A null space stays one."""
    values, vectors = np.linalg.eigh(M)
    values = np.maximum(values, least)
    used = values > _NULL * values.max()
    powers = np.power(values, exponent, out=np.zeros(values.shape), where=used)
    return (vectors * powers[..., None, :]) @ vectors.mT


def divided(B: Array, M: Array) -> Array:
    """The symmetric X for which X M is nearest B.

    B is measured, and each entry of X is taken from where M is larger and its noise matters less.
    """
    values, vectors = np.linalg.eigh(M)
    turned = vectors.mT @ B @ vectors * values[..., None, :]
    weights = values[..., None] ** 2 + values[..., None, :] ** 2
    X = (turned + turned.mT) / np.where(weights > _NULL * weights.max(), weights, np.inf)
    return vectors @ X @ vectors.mT


def gram(A: Array, B: Array) -> Array:
    """⟨A_i, B_j⟩ = Tr(A_i B_jᵀ)/d, for stacks (..., count, d, d)."""
    d = A.shape[-1]
    return A.reshape(*A.shape[:-2], d * d) @ B.reshape(*B.shape[:-2], d * d).mT / d


def combined(weights: Array, M: Array) -> Array:
    """Σ_j weights_ij M_j, for stacks (..., count, d, d)."""
    return np.einsum("...ij,...jab->...iab", weights, M)


def traces(M: Array) -> Array:
    """τ = Tr M/d, for a stack (count, d, d)."""
    return np.trace(M, axis1=1, axis2=2) / M.shape[-1]


def kron(A: Array, B: Array) -> Array:
    """As NumPy's, whose overhead is a tenth of an iteration."""
    return (A[:, None, :, None] * B[:, None]).reshape(len(A) * len(B), -1)
