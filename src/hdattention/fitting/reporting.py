"""From the trials to the `Fit` that the caller gets, with its caveats."""

import math
from dataclasses import dataclass, replace

from hdattention.fitting.choice import Choice, weaknesses
from hdattention.fitting.result import Fit, TrainedHead
from hdattention.fitting.trials import BY_FOLDS, Trial, Trials
from hdattention.support.caveats import Caveat, when

_FEW_GROUPS = 5  # from fewer, a standard error may itself be off by half


@dataclass(frozen=True)
class Reporter:
    """For a head of this `width`, on tokens that had d entries before their `constant`."""

    trials: Trials
    width: float
    d: int
    constant: float
    baseline_error: float

    def fit(self, choice: Choice) -> Fit:
        """That of the best trial, with a row for each one on the path."""
        best = self._fit(choice.best)
        text = "The least error is at an end of the weight decays tried."
        caveats = (*best.caveats, *when(choice.at_an_end, "edge", text))
        return replace(best, caveats=caveats, _rows=[self._fit(t).row() for t in choice.path])

    def _fit(self, trial: Trial) -> Fit:
        fitter, groups, minimum = self.trials.fitter, self.trials.groups, trial.minimum
        trained = TrainedHead(fitter.head, fitter.scoring, self.d, self.constant, minimum.weights)
        # There is one head.
        (S,), factors = minimum.S, [factor[0] for factor in fitter.student.factors(minimum.V)]
        grouped = trial.method == BY_FOLDS and groups.count < len(trial.losses)
        return Fit(
            weight_decay=trial.weight_decay,
            width=self.width,
            causal=fitter.head.causal,
            train_error=float(trial.fitted.mean()),
            left_out_error=float(trial.losses.mean()),
            standard_error=math.hypot(groups.standard_error(trial.losses), trial.doubt),
            baseline_error=self.baseline_error,
            method=trial.method,
            groups=groups.count if grouped else None,
            leverage=trial.leverage,
            converged=minimum.at_rest,
            passes=trial.passes,
            caveats=self._caveats(trial),
            left_out_losses=trial.losses,
            weights=trained.exported(factors, S),
            query_key=S[: self.d, : self.d] * math.sqrt(len(S) / self.d),
            _trained=trained,
        )

    def _caveats(self, trial: Trial) -> tuple[Caveat, ...]:
        error, count = trial.losses.mean(), self.trials.groups.count
        return (
            *when(
                not (trial.minimum.at_rest and trial.at_rest),
                "unconverged",
                "The fit, or one that measures its error, did not converge; raise max_steps or the "
                "weight decay.",
            ),
            *when(
                error >= self.baseline_error,
                "baseline",
                f"The fit's error, {error:.3g}, is no lower than that of a constant guess, "
                f"{self.baseline_error:.3g}. The labels may depend on positions, or need another "
                "model, mask or weight decay.",
            ),
            *when(
                count < _FEW_GROUPS,
                "groups",
                f"There are only {count} groups, so the error on a new one is a rough guess.",
            ),
            *weaknesses(self.trials, trial),
        )
