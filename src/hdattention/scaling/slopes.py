"""The exponent of a power law, from points on it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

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
    try:
        points = np.array([x, y], dtype=float)
    except (TypeError, ValueError, OverflowError):
        points = np.empty(0)
    if points.ndim != 2 or not 3 <= len(set(points[0])) == points.shape[1]:
        raise InputError("x and y must be equally long lists of 3 or more numbers, with distinct x")
    if not np.all(np.isfinite(points) & (points > 0)):
        raise InputError("x and y must be finite and above 0 to fit a power law")
    u, v = np.log(points[:, np.argsort(points[0])])
    (exponent, offset), covariance = np.polyfit(u, v, 1, cov=True)
    half = (len(u) + 1) // 2
    early, late = (np.polyfit(u[part], v[part], 1)[0] for part in (np.s_[:half], np.s_[-half:]))
    error, drift = np.sqrt(covariance[0, 0]), abs(late - early) / 2
    return Slope(float(exponent), float(np.exp(offset)), float(error), float(drift))
