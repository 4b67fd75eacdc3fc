"""The errors between which a head's should lie: a constant guess's, and a perfect one's."""

from itertools import islice

import numpy as np

from hdattention.fitting.given import Given
from hdattention.model.losses.base import AttentionLoss, safe_log
from hdattention.optimise.iterate import Iterate
from hdattention.optimise.lbfgs import lbfgs
from hdattention.support.arrays import Array

_STEPS = 100
_SETTLED = 1e-7  # a step that gains less than this share of the error is the last


def baseline_error(given: Given) -> float:
    """The least error of logits that are the same for every sample.

    The search starts at the mean label. That is the answer for a built-in loss, unless samples are
    padded or the loss is on the attended tokens.
    """
    loss, labels = given.loss(), given.samples.labels
    n, mean = given.samples.n, labels.mean(axis=-1)

    def objective(V: Array, *, exact: bool = False) -> Iterate:
        value, gradient = loss(np.repeat(V[None, ..., None], n, axis=-1))
        return Iterate(V, V, value / n, gradient[0].mean(axis=-1), None)

    last = objective(safe_log(mean) if isinstance(given.sample_loss, AttentionLoss) else mean)
    least = perfect_error(given) - given.floor.mean()
    for point in islice(lbfgs(objective, last, lambda *_: lambda direction: direction), _STEPS):
        gain, last = last.value - point.value, point
        if gain <= _SETTLED * abs(last.value - least):
            break
    return last.value + float(given.floor.mean())


def perfect_error(given: Given) -> float:
    """What is left of the error where every label is met. A reader's own loss need not be 0."""
    if given.sample_loss.fits_scores:
        return float(given.floor.mean())
    return float(given.losses(given.samples.labels[None]).mean())
