"""Arrays, and the one check on those that a caller hands in."""

import hashlib
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]


def real_array(values: ArrayLike) -> Array | None:
    """A float64 copy of `values`, or None if they are ragged or not real numbers."""
    try:
        array = np.asarray(values)
    except ValueError:
        return None
    return array.astype(float) if array.dtype.kind in "iuf" else None


def frozen(array: Array) -> Array:
    """`array`, made read-only: parts of a problem are values."""
    array.flags.writeable = False
    return array


def digest(array: Array) -> str:
    """Sixteen hex digits that stand for the entries of `array`."""
    return hashlib.sha256(np.ascontiguousarray(array, "<f8").data).hexdigest()[:16]
