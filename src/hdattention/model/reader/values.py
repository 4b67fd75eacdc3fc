"""What counts as a list of eigenvalues."""

import numpy as np

from hdattention.support.arrays import Array

MAX_EIGENVALUES = 10**7
_ROUND_OFF = 1e-6


def first_invalid(values: Array) -> int | None:
    """The index of the first value that is not finite, or is negative beyond round-off."""
    finite = np.isfinite(values)
    bad = ~finite | (values < -_ROUND_OFF * np.max(values[finite], initial=0.0))
    return int(np.argmax(bad)) if bad.any() else None
