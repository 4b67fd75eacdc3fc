"""Which estimate of the error to go by.

The left-out estimate costs one more fit, and folds cost ten. So the search goes by the first, and
folds check its choice. Folds take over where they disagree, or where it has a known weakness.
"""

from collections.abc import Callable
from typing import NamedTuple

from hdattention.fitting import search
from hdattention.fitting.trials import BY_FOLDS, LEFT_OUT, Trial, Trials
from hdattention.support.caveats import Caveat, when

METHODS = ("auto", LEFT_OUT, BY_FOLDS)

_LEVERAGE_LIMIT = 0.5  # beyond it a fit follows its labels more than not, and nearly interpolates
_DOUBT_LIMIT = 0.04  # of the error
_REPEAT_LIMIT = 0.01  # of the samples
_NEARBY = 10  # a weight decay within this factor of the best may be its rival
_SURE = 2  # standard errors
_USUAL_TRIALS = 7  # of a search, for the progress bar


class Choice(NamedTuple):
    """The `best` of the trials on the `path`, and whether a better one may lie beyond an end."""

    best: Trial
    path: list[Trial]
    at_an_end: bool


def choose(trials: Trials, decays: list[float] | None, method: str) -> Choice:
    """The best of these weight decays, largest first, or for None of all."""
    span = search.span_for(trials.fitter) if decays is None else None
    pace, count = trials.fitter.pace, len(decays or []) or _USUAL_TRIALS

    def tried(trial_at: Callable[[float], Trial]) -> Choice:
        path = search.bracket(trial_at, span) if span else [trial_at(each) for each in decays or []]
        return Choice(search.least(path), path, search.is_open(path, listed=span is None))

    pace.begin(2 * count)
    if method == LEFT_OUT:
        return tried(trials.left_out)
    if method == "auto" and not _weaknesses_of_the_data(trials):
        pace.add(trials.folds.count)
        found = tried(trials.left_out)
        if _is_clear(found) and trials.confirm(found.best):
            return _on_new_groups(found, trials) if trials.groups.named else found
        if span:
            span = span._replace(first=_last_sound(found))
    pace.add(trials.folds.count * count)
    return tried(trials.by_folds)


def weaknesses(trials: Trials, trial: Trial) -> list[Caveat]:
    """Reasons to doubt a left-out estimate. With method="auto" each of them leads to folds."""
    if trial.method == BY_FOLDS:
        return []
    return _weaknesses_of_the_data(trials) + _weaknesses_of_the_fit(trial)


def _weaknesses_of_the_data(trials: Trials) -> list[Caveat]:
    repeated, long = trials.groups.repeated, (~trials.fitter.geometry.ordinary).sum()
    return [
        *when(
            repeated > _REPEAT_LIMIT,
            "repeats",
            f"{repeated:.0%} of the samples repeat or overlap another, which stays in when they "
            "are left out, so the left-out error is too low.",
        ),
        *when(
            long > 0,
            "lengths",
            f"Some samples ({long}) are far longer than most, so the left-out error may be off.",
        ),
    ]


def _weaknesses_of_the_fit(trial: Trial) -> list[Caveat]:
    return [
        *when(
            trial.leverage > _LEVERAGE_LIMIT,
            "interpolation",
            f"The fit nearly interpolates (its leverage is {trial.leverage:.2f}), so the left-out "
            "error, and a weight decay chosen by it, may be far off.",
        ),
        *when(
            trial.doubt > _DOUBT_LIMIT * abs(trial.excess),
            "sampling",
            f"Few samples decide the left-out error: another seed may add {trial.doubt:.2g}.",
        ),
    ]


def _is_clear(found: Choice) -> bool:
    """Whether the best is sound, and no rival is so uncertain that it may be clearly better.

    Folds at the best alone would not show that: on a head that has learned little, all agree.
    """
    best = found.best
    to_beat = best.excess - search.CLEAR_RISE * abs(best.excess)
    rivals = [
        trial
        for trial in found.path
        if best.weight_decay / _NEARBY < trial.weight_decay < best.weight_decay
    ]
    beaten = all(rival.excess - _SURE * rival.doubt > to_beat for rival in rivals)
    return beaten and not _weaknesses_of_the_fit(best)


def _on_new_groups(found: Choice, trials: Trials) -> Choice:
    """The same choice, with its error by folds: only those leave whole groups out."""
    best = trials.by_folds(found.best.weight_decay)
    path = [best if trial is found.best else trial for trial in found.path]
    return Choice(best, path, found.at_an_end)


def _last_sound(found: Choice) -> float:
    """The weight decay from which folds go on: the best, or the last before it far from a peak."""
    before = found.path[: found.path.index(found.best) + 1]
    sound = [trial for trial in before if trial.leverage <= _LEVERAGE_LIMIT]
    return (sound or found.path[:1])[-1].weight_decay
