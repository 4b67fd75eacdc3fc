"""Arrays, and the one check on those that a caller hands in."""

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
