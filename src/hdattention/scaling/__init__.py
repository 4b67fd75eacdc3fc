"""Emergence and scaling laws for targets with separate modes, such as a power law."""

from hdattention.scaling.lasso import lasso_error
from hdattention.scaling.onsets import onsets
from hdattention.scaling.regimes import Regime, fit_regime, regime
from hdattention.scaling.slopes import Slope, fit_slope

__all__ = ["Regime", "Slope", "fit_regime", "fit_slope", "lasso_error", "onsets", "regime"]
