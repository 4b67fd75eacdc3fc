"""Cross-validation: fits in which one fold of the samples has no weight."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from hdattention.fitting.fitter import Fitter
from hdattention.fitting.groups import Groups
from hdattention.optimise.lbfgs import Memory
from hdattention.support.arrays import Array

FOLDS = 10  # with fewer, a fit to the rest is clearly worse than the fit to all

# A fit with k unknowns is too good on its n samples by about k/n of the noise, and too bad on new
# ones by as much. Without a fold the second part is FOLDS/(FOLDS − 1) times as large. So this share
# of the gap from a sample's fitted loss to its held-out one is left for the fit to all samples.
_GAP_KEPT = 2 / (1 + FOLDS / (FOLDS - 1))


class HeldOut(NamedTuple):
    """The losses of some samples under a fit that did not see them."""

    rows: Array
    losses: Array
    at_rest: bool
    passes: int


class Folds:
    """Each fold's fit starts from that fold's last, so it has never seen its own samples."""

    def __init__(self, fitter: Fitter, groups: Groups) -> None:
        self._fitter, self._groups = fitter, groups
        self.count = min(FOLDS, groups.count)
        self._starts = [fitter.start] * self.count
        self._found: dict[tuple[float, int], HeldOut] = {}

    def held_out(self, weight_decay: float, fold: int, fitted_losses: Array) -> HeldOut:
        """For one fold. `fitted_losses` are those of all samples, under the fit to all."""
        if (weight_decay, fold) not in self._found:
            self._found[weight_decay, fold] = self._fit(weight_decay, fold, fitted_losses)
        return self._found[weight_decay, fold]

    @cached_property
    def _rows(self) -> list[Array]:
        return self._groups.folds(FOLDS, self._fitter.geometry.lengths)

    def _fit(self, weight_decay: float, fold: int, fitted_losses: Array) -> HeldOut:
        fitter, rows = self._fitter, self._rows[fold]
        weights = np.ones(len(fitted_losses))
        weights[rows] = 0
        objective = fitter.objective(weight_decay, weights)
        end = fitter.minimise(objective, objective(self._starts[fold]), Memory())
        self._starts[fold] = fitter.stirred(end.V)
        gaps = (fitter.given.losses(end.logits) - fitted_losses)[rows]
        return HeldOut(rows, fitted_losses[rows] + _GAP_KEPT * gaps, end.at_rest, end.passes)
