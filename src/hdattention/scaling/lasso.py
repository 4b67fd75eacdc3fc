"""The vector problem that shares attention's best exponent: soft-thresholding in Gaussian noise."""

import numpy as np
import scipy

from hdattention.model.targets import Eigenvalues, PowerLaw
from hdattention.support.arrays import Array
from hdattention.support.errors import InputError, check_number

# In deviations of the noise. The best is at most about √(2 log d), which stays far below this.
_HIGHEST_THRESHOLD = 10


def lasso_error(target: PowerLaw | Eigenvalues, samples: float) -> float:
    """E‖θ̂ − θ‖² for the LASSO with an orthogonal design, at its best threshold.

    The coefficients are θ_i = s_i/√d, so that ‖θ‖² = Q0. Each is seen with Gaussian noise of
    variance 1/`samples`, and θ̂ soft-thresholds what is seen.
    """
    if not isinstance(target, PowerLaw | Eigenvalues):
        raise InputError("target must be a PowerLaw or Eigenvalues to have separate modes")
    samples = check_number("samples", samples, 0, above=True)
    strengths, shares = target.atoms
    means = strengths * np.sqrt(samples / target.d)
    best = scipy.optimize.minimize_scalar(
        lambda t: shares @ _risk(means, t), bounds=(0, _HIGHEST_THRESHOLD)
    )
    return float(best.fun) * target.d / samples


def _risk(mean: Array, t: float) -> Array:
    """E(soft_t(mean + z) − mean)² for standard Gaussian z."""
    above = scipy.special.ndtr(mean - t)  # the chance that mean + z > t
    below = scipy.special.ndtr(-mean - t)  # that mean + z < −t
    zeroed = scipy.special.ndtr(t - mean) - below
    edges = (t + mean) * _density(t - mean) + (t - mean) * _density(t + mean)
    return (1 + t**2) * (above + below) + mean**2 * zeroed - edges


def _density(z: Array) -> Array:
    return np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
