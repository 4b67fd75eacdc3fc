"""The exponent of a power law, from points on it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from hdattention.support.arrays import Array
from hdattention.support.errors import InputError


@dataclass(frozen=True)
class Slope:
    """The least-squares line through (log x, log y): y ≈ prefactor · x^exponent.

    Attributes:
        exponent: its slope.
        prefactor: its value at x = 1.
        standard_error: the uncertainty of the slope, if the points scatter independently.
        drift: half the difference between the slopes of the two halves of the points. For a smooth
            curve from the solver this is the uncertainty that matters: it shows bending.
    """

    exponent: float
    prefactor: float
    standard_error: float
    drift: float


def fit_slope(x: ArrayLike, y: ArrayLike) -> Slope:
    """Fit a power law to at least three points with distinct x. All values must be positive."""
    log_x, log_y = np.log(_sorted_points(x, y))
    (exponent, offset), covariance = np.polyfit(log_x, log_y, 1, cov=True)
    half = (len(log_x) + 1) // 2  # an odd point in the middle is in both halves
    early, _ = np.polyfit(log_x[:half], log_y[:half], 1)
    late, _ = np.polyfit(log_x[-half:], log_y[-half:], 1)
    return Slope(
        exponent=float(exponent),
        prefactor=float(np.exp(offset)),
        standard_error=float(np.sqrt(covariance[0, 0])),
        drift=float(abs(late - early) / 2),
    )


def _sorted_points(x: ArrayLike, y: ArrayLike) -> Array:
    """x and y as two rows, in the order of x."""
    wanted = "x and y must be equally long lists of 3 or more numbers, with distinct x"
    try:
        points = np.array([x, y], dtype=float)
    except (TypeError, ValueError, OverflowError):
        raise InputError(wanted) from None
    if points.ndim != 2 or points.shape[1] < 3 or len(set(points[0])) < points.shape[1]:
        raise InputError(wanted)
    if not np.all(np.isfinite(points) & (points > 0)):
        raise InputError("x and y must be finite and above 0 to fit a power law")
    return points[:, np.argsort(points[0])]
