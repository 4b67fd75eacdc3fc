"""The fit at each weight decay, with either estimate of its error on new samples."""

import math
from dataclasses import dataclass, replace

import numpy as np

from hdattention.fitting.fitter import Fitter, Minimum
from hdattention.fitting.folds import Folds, HeldOut
from hdattention.fitting.groups import Groups
from hdattention.fitting.left_out import Tilter
from hdattention.optimise.lbfgs import Memory
from hdattention.support.arrays import Array

LEFT_OUT, BY_FOLDS = "left out", "folds"

_AGREEMENT = 0.1  # of the error. Folds themselves are seldom nearer to the test error
_LEAST_FOLDS = 2  # that a check fits
_SURE = 2  # standard errors


@dataclass(frozen=True, eq=False)
class Trial:
    """A fit, and an estimate of its error.

    Attributes:
        fitted: each sample's loss under the fit.
        losses: the same, had it been left out.
        doubt: the standard error that the estimate's own randomness gives their mean.
        perfect_error: what would be left if every label were met.
        at_rest: whether the fits behind the estimate came to rest.
    """

    weight_decay: float
    minimum: Minimum
    method: str
    fitted: Array
    losses: Array
    leverage: float
    doubt: float
    perfect_error: float
    at_rest: bool
    passes: int

    @property
    def excess(self) -> float:
        """The estimated error above a perfect fit's, or infinity if there is no estimate."""
        error = float(self.losses.mean())
        return math.inf if math.isnan(error) else error - self.perfect_error

    @property
    def is_zero(self) -> bool:
        return not self.minimum.S.any()

    @property
    def overfits(self) -> bool:
        """Whether the typical sample has lost half of its loss by being fitted."""
        fitted, left_out = np.median([self.fitted, self.losses], axis=1) - self.perfect_error
        return not fitted > left_out / 2  # and so if there is no estimate


class Trials:
    """Makes each trial once. A fit starts from the end of the one before it."""

    def __init__(self, fitter: Fitter, groups: Groups, perfect_error: float) -> None:
        self.fitter, self.groups = fitter, groups
        self._tilter, self.folds = Tilter(fitter), Folds(fitter, groups)
        self._perfect_error = perfect_error
        self._V, self._memory = fitter.start, Memory()
        self._made: dict[float, Trial] = {}

    def left_out(self, weight_decay: float) -> Trial:
        if weight_decay not in self._made:
            self._made[weight_decay] = self._fit(weight_decay)
        return self._made[weight_decay]

    def by_folds(self, weight_decay: float) -> Trial:
        trial = self.left_out(weight_decay)
        parts = [self._held_out(trial, fold) for fold in range(self.folds.count)]
        losses = np.empty(len(trial.fitted))
        for part in parts:
            losses[part.rows] = part.losses
        return replace(
            trial,
            method=BY_FOLDS,
            losses=losses,
            doubt=0.0,
            at_rest=all(part.at_rest for part in parts),
            passes=trial.passes + sum(part.passes for part in parts),
        )

    def confirm(self, trial: Trial) -> bool:
        """Whether held-out folds agree with a left-out estimate.

        Both give a loss for each sample, and these differ far less than samples do. So a few folds
        often leave no doubt, and the rest are spared.
        """
        allowed, gaps = _AGREEMENT * abs(trial.excess), np.empty(0)
        for fold in range(self.folds.count):
            part = self._held_out(trial, fold)
            gaps = np.append(gaps, part.losses - trial.losses[part.rows])
            worst = abs(gaps.mean()) + _SURE * gaps.std() / math.sqrt(len(gaps))
            if fold + 1 >= _LEAST_FOLDS and worst <= allowed and not self.groups.named:
                return True
        return bool(abs(gaps.mean()) <= allowed)

    def _held_out(self, trial: Trial, fold: int) -> HeldOut:
        note = f"λ = {trial.weight_decay:.3g}, fold {fold + 1} of {self.folds.count}"
        self.fitter.pace.advance(0, note)
        return self.folds.held_out(trial.weight_decay, fold, trial.fitted)

    def _fit(self, weight_decay: float) -> Trial:
        fitter = self.fitter
        fitter.pace.advance(0, f"λ = {weight_decay:.3g}")
        objective = fitter.objective(weight_decay)
        minimum = fitter.minimise(objective, objective(self._V), self._memory)
        self._V = fitter.stirred(minimum.V)
        left = self._tilter.left_out(weight_decay, minimum, self._memory)
        return Trial(
            weight_decay=weight_decay,
            minimum=minimum,
            method=LEFT_OUT,
            fitted=fitter.given.losses(minimum.logits),
            losses=left.losses,
            leverage=left.leverage,
            doubt=left.doubt,
            perfect_error=self._perfect_error,
            at_rest=left.at_rest,
            passes=minimum.passes + left.passes,
        )
