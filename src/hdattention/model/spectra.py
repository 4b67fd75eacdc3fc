"""What counts as a list of eigenvalues, and which of them are round-off.

An eigensolver gives small numbers where a matrix has zeros, and the thresholds depend on the rank,
so these must become zeros again. Being small is not enough, as a power law has true values of any
size. It takes evidence, and there are two kinds:

- Round-off has either sign, so the most negative value shows how large it is.
- Where the signs do not show it, round-off lies below a wide gap, and within what the precision
  of the numbers can explain.
"""

import numpy as np

from hdattention.support.arrays import Array

MAX_EIGENVALUES = 10**7
ROUND_OFF = 1e-6  # of the largest value: the most that a negative or imaginary part may be

_SINGLE = float(np.finfo(np.float32).eps)
_DOUBLE = float(np.finfo(np.float64).eps)

# A gap of two decades is wider than any step of a power law whose exponent is below 6.
_GAP = 100
# The positive edge of the noise, over the size of its negative edge: at least this is noise, and
# at most that, if a gap follows. Larger factors would take more of a true tail.
_SURELY_NOISE = 2
_MAYBE_NOISE = 10
# This many values of noise can all be positive by chance. Five are, in 1 of 7,000 GOE matrices.
_FEW = 4
# A long sum or a decomposition is off by up to this many units of its precision.
_ARITHMETIC = 16
# Noise without its signs reaches down towards zero, by at least this factor. A true floor is flat.
_SPREAD = 4


def first_invalid(values: Array) -> int | None:
    """The index of the first value that is not finite, or is negative beyond round-off."""
    finite = np.isfinite(values)
    largest = np.max(values[finite], initial=0.0)
    invalid = ~finite | (values < -ROUND_OFF * largest)
    return int(np.argmax(invalid)) if invalid.any() else None


def is_imaginary(values: Array) -> Array:
    """For each value, whether its imaginary part is beyond round-off."""
    largest = np.max(np.abs(values.real), initial=0.0)
    return ~(np.abs(values.imag) <= ROUND_OFF * largest)


def is_semidefinite(values: Array, precision: float) -> bool:
    """Whether a matrix with these eigenvalues could be, before it was rounded to `precision`."""
    largest = np.abs(values).max()
    # In half precision the worst case would pass matrices that are plainly indefinite.
    size = largest if precision > _SINGLE else _norm(values)
    allowed = max(precision * size + _eigensolver_error(values), ROUND_OFF * largest)
    return bool(-values.min() <= allowed)


def list_without_round_off(values: Array) -> Array:
    """A list of eigenvalues or singular values, largest first, with its round-off set to zero."""
    largest = values.max()
    # A value such as -1e-33 is an error of an error, and says nothing of the first one.
    has_signs = bool(values.min() < -_DOUBLE * largest / _GAP)
    return _without_round_off(values, _precision_of_list(values), largest, has_signs)


def matrix_without_round_off(
    values: Array, matrix: Array, precision: float, *, has_signs: bool
) -> Array:
    """The same for the `values` of a `matrix` whose entries were held in `precision`.

    They have signs if they are its eigenvalues, and none if they are its singular values.
    """
    if np.count_nonzero(matrix) == np.count_nonzero(np.diagonal(matrix)):
        return list_without_round_off(values)  # they are its entries, and nothing has cancelled
    # Independent errors in the entries move an eigenvalue by about the errors of one row.
    longest = max(_norm(row) for row in (*matrix, *matrix.T))
    return _without_round_off(values, precision, longest, has_signs)


def _without_round_off(values: Array, precision: float, size: float, has_signs: bool) -> Array:
    """`size` is that of the numbers that were rounded to `precision`."""
    values = np.sort(values)[::-1].copy()
    shown = max(-values[-1], 0.0)
    typical = 2 * precision * size + _eigensolver_error(values)
    # Sums of numbers in half precision are taken in single precision.
    worst = typical + min(precision, _SINGLE) * (_norm(values) + _ARITHMETIC * values[0])

    # For each value, whether it and all below it could be noise.
    if has_signs:
        could_be_noise = values <= _MAYBE_NOISE * shown
        negatives = np.count_nonzero(values < -_eigensolver_error(values))
        if negatives <= _FEW:  # too few to be sure of the noise's size
            bound = typical if shown > 0 else worst
            could_be_noise |= _is_among_last_few(~could_be_noise) & (values <= bound)
    else:
        is_spread = values >= _SPREAD * _least_positive(values)
        looks_like_noise = is_spread | _is_among_last_few(values > 0)
        could_be_noise = (values <= typical) | (looks_like_noise & (values <= worst))

    tops_of_noise = np.flatnonzero(could_be_noise & _is_below_gap(values, shown))
    if tops_of_noise.size:
        values[tops_of_noise[0] :] = 0
    values[values <= _SURELY_NOISE * shown] = 0  # -0.0 too, which would get a store key of its own
    return values


def _is_among_last_few(counted: Array) -> Array:
    """For each place, whether at most `_FEW` are `counted` from there to the end."""
    return np.cumsum(counted[::-1])[::-1] <= _FEW


def _is_below_gap(values: Array, shown: float) -> Array:
    """For each value, whether the one before is `_GAP` times larger, or further than the noise."""
    above, below = values[:-1], values[1:]
    is_below = below < above / _GAP
    if shown > 0:  # on a log scale, `below` is nearer to the noise than to `above`
        is_below |= below < np.sqrt(np.abs(above)) * np.sqrt(shown)
    return np.concatenate([[False], is_below])


def _precision_of_list(values: Array) -> float:
    """Single, if the values are float32 or their noise is too large for float64."""
    if -values.min() > _DOUBLE * _norm(values) + _eigensolver_error(values):
        return _SINGLE
    with np.errstate(over="ignore"):
        fits_single = np.array_equal(values.astype(np.float32), values)
    least = _least_positive(values)
    was_typed = least == np.floor(least)  # whole numbers fit any precision
    return _SINGLE if fits_single and not was_typed else _DOUBLE


def _eigensolver_error(values: Array) -> float:
    """d units in the last place of float64, as in `numpy.linalg.matrix_rank`."""
    return len(values) * float(np.spacing(np.abs(values).max()))


def _least_positive(values: Array) -> float:
    return float(np.min(values, where=values > 0, initial=np.inf))


def _norm(values: Array) -> float:
    """The Euclidean norm, with no overflow in the squares."""
    largest = float(np.abs(values).max())
    return largest * float(np.linalg.norm(values / largest)) if largest else 0.0
