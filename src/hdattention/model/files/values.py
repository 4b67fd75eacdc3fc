"""What counts as a list of eigenvalues, and which of them are round-off."""

import numpy as np

from hdattention.support.arrays import Array

MAX_EIGENVALUES = 10**7
ROUND_OFF = 1e-6  # of the largest value: the most that a negative or imaginary part may be
_SINGLE, _DOUBLE = (float(np.finfo(kind).eps) for kind in (np.float32, np.float64))
_GAP = 100


def first_invalid(values: Array) -> int | None:
    """The index of the first value that is not finite, or is negative beyond round-off."""
    finite = np.isfinite(values)
    bad = ~finite | (values < -ROUND_OFF * np.max(values[finite], initial=0.0))
    return int(np.argmax(bad)) if bad.any() else None


def round_off(values: Array, precision: float) -> float:
    """How far eigenvalues move when a matrix is rounded to `precision` and then diagonalised."""
    largest = float(np.abs(values).max())
    norm = largest * float(np.linalg.norm(values / largest)) if largest else 0.0
    if precision > _SINGLE:  # that bound would take true values; errors of any sign add up to less
        norm = largest
    return precision * norm + len(values) * float(np.spacing(largest))


def is_semidefinite(values: Array, precision: float) -> bool:
    """Whether a matrix with these eigenvalues is, up to round-off."""
    return bool(-values.min() <= max(round_off(values, precision), ROUND_OFF * values.max()))


def without_round_off(values: Array, precision: float | None = None) -> Array:
    """`values`, largest first, with those that only round-off keeps from zero set to zero.

    Being small is not enough, as a power law has true values of any size. It takes evidence:
    negative values, which show the size of the noise, or a gap of two decades above values that
    are within round-off of zero. `precision` is that of the matrix, if it is known.
    """
    values = np.sort(values)[::-1].copy()
    precision = precision or _precision(values)
    level, lowest = round_off(values, precision), -values[-1]
    if lowest > level:  # the arithmetic was coarser than the numbers look
        level = max(4 * lowest, min(1000 * lowest, round_off(values, _SINGLE)))
    if lowest > 0:
        values[values <= max(level, 2 * lowest)] = 0
    else:
        below = values[1:]
        gaps = (below <= level + 16 * precision * values[0]) & (below < values[:-1] / _GAP)
        if gaps.any():
            values[gaps.argmax() + 1 :] = 0
    return values + 0.0  # -0.0 would get a store key of its own


def _precision(values: Array) -> float:
    """Single, if `values` were float32 before they were a list. Whole numbers are exact."""
    with np.errstate(over="ignore"):
        single = np.array_equal(values.astype(np.float32), values)
    least = np.min(values, where=values > 0, initial=np.inf)
    return _SINGLE if single and least != np.floor(least) else _DOUBLE
