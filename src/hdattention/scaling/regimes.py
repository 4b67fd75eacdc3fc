"""The scaling regimes of the weight error E_w, for a power-law target with label noise."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hdattention.scaling.slopes import fit_slope
from hdattention.support.errors import InputError, check_number

_OVERFITTING = 2 / 5  # E_w grows as this power of α while the noise is fitted
_A_DECADE = 1 - 1e-6  # a point of a grid that lies a decade inside counts, despite round-off


@dataclass(frozen=True)
class Regime:
    """A region of (n, λ) in which E_w follows one power law.

    Attributes:
        name: "nothing learned"; at small λ "emerging", "overfitting" or "classical"; at large λ
            "thresholded" or "shrunk".
        exponent: the predicted slope of log E_w against log n at fixed λ.
        scaled_exponent: the same at fixed λ/√α.
        margin: the distance to the nearest boundary, in decades of n. Boundaries are known only
            up to constant factors, so below a margin of about 1 expect a crossover.
    """

    name: str
    exponent: float
    scaled_exponent: float
    margin: float


def regime(
    n: float, d: float, weight_decay: float, gamma: float, *, scaled_decay: bool = False
) -> Regime:
    """The regime of n samples in dimension d, for eigenvalues s_i ∝ i^−γ.

    With `scaled_decay` the margin is measured along the path on which λ/√α is fixed. That path
    never crosses λ = √α, and is taken to clear the noise bulk if λ > √α/2.
    """
    log_n = math.log10(check_number("n", n, 0, above=True))
    log_d = math.log10(check_number("d", d, 2))
    decay = check_number("weight_decay", weight_decay, 0)
    gamma = check_number("gamma", gamma, 0.5, above=True)
    log_decay = math.log10(decay) if decay else -math.inf
    rate = 1 - 1 / (2 * gamma)  # E_w falls as (d/n)^rate while modes emerge
    # At fixed λ/√α a decade of n raises λ by half a decade, so its boundaries are twice as far.
    stretch = 2 if scaled_decay else 1

    # Each number is the distance to a boundary in decades of n, and is positive where it says.
    enough = log_n - log_d  # n > d
    plenty = log_n - 2 * log_d  # α > 1
    first_mode = stretch * (log_n - 1.5 * log_d - log_decay)  # λ < n/d^(3/2) keeps the first mode
    last_mode = first_mode - stretch * gamma * log_d  # and λ < n/d^(3/2 + γ) the last
    cleared = 2 * (log_decay + math.log10(2)) - plenty  # λ > √α/2 removes the noise bulk
    if scaled_decay:
        cleared = math.copysign(math.inf, cleared)
    # α^(2/5) > (d/n)^rate
    noisy = log_n - log_d * (rate + 2 * _OVERFITTING) / (rate + _OVERFITTING)

    # Each has a name, its two exponents, and a margin that is positive inside it.
    regimes = [
        Regime("nothing learned", 0.0, 0.0, max(-enough, -first_mode)),
        Regime("emerging", -rate, -rate, min(enough, -noisy, -cleared)),
        Regime("overfitting", _OVERFITTING, _OVERFITTING, min(noisy, -plenty, -cleared)),
        Regime("classical", -1.0, -1.0, min(plenty, -cleared)),
        Regime("thresholded", -2 * rate, -rate, min(enough, first_mode, -last_mode, cleared)),
        Regime("shrunk", -2.0, -1.0, min(enough, last_mode, cleared)),
    ]
    return max(regimes, key=lambda candidate: candidate.margin)


def fit_regime(
    curve: pd.DataFrame, name: str, y: str = "weight_error", *, scaled_decay: bool = False
) -> pd.DataFrame:
    """Fit a power of n to `y`, on the rows that lie at least a decade inside the regime `name`.

    `curve` is a table of `learning_curve` for one `PowerLaw`; the regimes are those of the paper's
    theory, `modes=0`. Returns those rows, with `n`, the `predicted` exponent of E_w, the `fitted`
    one of `y`, its `drift`, and the `decades` spanned.
    """
    curve = curve.assign(n=curve["alpha"] * curve["d"].astype(float) ** 2)
    points = curve[["n", "d", "weight_decay", "gamma"]].to_numpy()
    places = [regime(*point, scaled_decay=scaled_decay) for point in points]
    inside = [place.name == name and place.margin > _A_DECADE for place in places]
    if sum(inside) < 3:
        raise InputError(f"the curve needs 3 points that lie a decade inside the regime {name!r}")
    window, law = curve[inside], places[inside.index(True)]
    fit = fit_slope(window["n"], window[y])
    return window.assign(
        predicted=law.scaled_exponent if scaled_decay else law.exponent,
        fitted=fit.exponent,
        drift=fit.drift,
        decades=np.ptp(np.log10(window["n"].to_numpy())),
    )
