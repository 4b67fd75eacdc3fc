"""Checks of the tokens' covariance C, and of the correlation K between their positions."""

import numpy as np
from numpy.typing import ArrayLike

from hdattention.support.arrays import Array, check_symmetric, frozen, precision, shaped_array
from hdattention.support.errors import InputError

MAX_D = 4096
MAX_TOKENS = 64
_SINGULAR = 1e-10  # of the largest variance; whitening a smaller one would only magnify round-off
_LARGEST_VARIANCE = 1e6  # it and its inverse keep float32 scores in range
_ROUND_OFF = 1e-6  # of a correlation that was computed in float32


def checked_covariance(name: str, covariance: ArrayLike) -> Array:
    """C as a read-only matrix, from a matrix or from its diagonal."""

    def fits(rows: int, columns: int | None = None) -> bool:
        return 2 <= rows <= MAX_D and columns in (rows, None)

    wanted = f"d real variances or a d × d matrix, with d from 2 to {MAX_D}"
    C = shaped_array(name, covariance, wanted, fits)
    C = check_symmetric(name, np.diag(C) if C.ndim == 1 else C, precision(covariance))
    largest = check_definite(name, C, "project out the directions that have no variance")
    if not 1 / _LARGEST_VARIANCE <= largest <= _LARGEST_VARIANCE:
        raise InputError(
            f"{name} must have its largest eigenvalue between {1 / _LARGEST_VARIANCE:g} and "
            f"{_LARGEST_VARIANCE:g}, not {largest:.3g}; rescale the tokens"
        )
    return frozen(C)


def checked_positions(positions: ArrayLike) -> Array:
    """K as a read-only matrix, or the number ρ as an array with no axes."""
    wanted = f"a number or a T × T correlation matrix, with T up to {MAX_TOKENS}"
    shapes = [(), *((T, T) for T in range(1, MAX_TOKENS + 1))]
    K = shaped_array("positions", positions, wanted, lambda *shape: shape in shapes)
    if K.ndim == 0:
        if abs(K) > 1 - _ROUND_OFF:
            raise InputError(f"positions must be a correlation above -1 and below 1, not {K:g}")
        return frozen(K)
    epsilon = precision(positions)
    K = check_symmetric("positions", K, epsilon)
    worst = K.diagonal()[np.abs(K.diagonal() - 1).argmax()]
    if abs(worst - 1) > max(_ROUND_OFF, epsilon):
        raise InputError(f"positions must be a correlation, with 1 on its diagonal, not {worst:g}")
    np.fill_diagonal(K, 1)
    check_definite("positions", K, "no tokens can have these correlations, unless they repeat")
    return frozen(K)


def check_definite(name: str, matrix: Array, advice: str) -> float:
    """Return the largest eigenvalue of `matrix`, if the least is clearly positive."""
    values = np.linalg.eigvalsh(matrix)
    least, largest = values.min(), values.max()
    if not least > _SINGULAR * largest > 0:
        raise InputError(
            f"{name} must be positive definite and not singular, but its eigenvalues run from "
            f"{least:.3g} to {largest:.3g}; {advice}"
        )
    return largest
