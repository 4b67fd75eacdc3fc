"""The vector problem that shares attention's best exponent: soft-thresholding in Gaussian noise."""

import numpy as np
import scipy

from hdattention.model.targets import Eigenvalues, PowerLaw
from hdattention.support.arrays import Array
from hdattention.support.errors import InputError, check_number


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
    best = scipy.optimize.minimize_scalar(lambda t: shares @ _risk(means, t), bounds=(0, 10))
    return float(best.fun) * target.d / samples


def _risk(mean: Array, t: float) -> Array:
    """E(soft_t(mean + z) − mean)² for standard Gaussian z."""
    above, below = scipy.special.ndtr(mean - t), scipy.special.ndtr(-mean - t)
    edges = (t + mean) * np.exp(-((t - mean) ** 2) / 2) + (t - mean) * np.exp(
        -((t + mean) ** 2) / 2
    )
    return (
        (1 + t**2) * (above + below)
        + mean**2 * (scipy.special.ndtr(t - mean) - below)
        - edges / np.sqrt(2 * np.pi)
    )
