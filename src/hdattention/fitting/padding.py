"""Padded positions: a mask leaves them out of the loss, and labels that show them need one."""

import numpy as np
from numpy.typing import ArrayLike

from hdattention.model.losses.base import AttentionLoss, SampleLoss
from hdattention.support.arrays import Array
from hdattention.support.errors import InputError
from hdattention.training.losses import BatchLoss

ADVICE = "give mask=, of shape (n, T) and false at padding"

_HIDDEN = -1e30  # the logit of a padded key
# Models hide a key by adding −1e4, −1e9 or less to its logit. Since logits may come in any unit,
# what marks such entries is that they lie close together, and far below the size of all others.
_ORDINARY = 100.0  # a logit of this size needs no explaining
_GAP = 9.0
_CLOSE = 0.05  # of their median
_CLOSE_SHARE = 0.25  # and not all, since masks of several depths may have been added
_LEAST_PADDED = 3  # samples; in fewer, a key's weights may all have underflowed by chance


def filled(x: Array, real: Array) -> Array:
    """x, with each sample's first real token in place of its padding.

    The loss never sees those. A copy, unlike a zero, adds no difference between keys.
    """
    first = x[np.arange(len(x)), real.argmax(axis=1)]
    return np.where(real[..., None], x, first[:, None])


def pairs_of(real: Array) -> Array:
    """Whether both the query and the key are real, (n, T, T)."""
    return real[:, :, None] & real[:, None, :]


def hidden_logits(logits: ArrayLike) -> Array:
    """Which entries stand for a key that the model did not see."""
    depths = -np.asarray(logits, float)
    finite = depths[np.isfinite(depths)]
    level = max(-finite.min(initial=0), _ORDINARY)  # the size of the entries that are logits
    while True:
        reached = finite[finite <= _GAP * level].max(initial=0)
        if reached <= level:
            break
        level = reached
    deep = np.sort(finite[finite > level])
    if 0 < len(deep) < len(finite):
        close = np.abs(deep / deep[len(deep) // 2] - 1) < _CLOSE
        if close.mean() >= _CLOSE_SHARE:
            return depths > level
    return depths == np.inf


def refuse_hidden_logits(logits: Array, seen: Array) -> None:
    """Refuse logits that hide a key which the loss would see."""
    faults = hidden_logits(logits) & seen
    if faults.any():
        i, a, b = np.argwhere(faults)[0]
        advice = "use causal=True" if b > a and faults[:, a, b].all() else ADVICE
        raise InputError(
            f"labels must not hide a key that the head sees, but row {a} of sample {i} has the "
            f"logit {logits[i, a, b]:.4g} for key {b}; {advice}"
        )


def refuse_unattended_keys(A: Array, visible: Array) -> None:
    """Refuse attention whose only zeros are the first or last keys, as padding leaves it.

    Hard or sparse attention has other zeros too, or attends to a single key in every sample.
    """
    attended: Array = np.count_nonzero(A, axis=1) > 0
    unattended, counts = ~attended, attended.sum(axis=1)
    if np.count_nonzero(counts < len(visible)) < _LEAST_PADDED or counts.max() == 1:
        return
    other_zeros = (A == 0) & visible & attended[:, None]
    in_one_run = np.diff(attended).sum(axis=1) <= 1
    if in_one_run.all() and not other_zeros.any():
        i, b = np.argwhere(unattended)[0]
        raise InputError(
            f"labels look padded: no query attends to key {b} of sample {i}; {ADVICE}, or all true "
            "if there is none"
        )


class Padding:
    """Gives fixed logits to every pair with a padded token, at which it meets its label exactly.

    Under a softmax a padded query attends to itself alone. Other losses have a label of 0 there.
    """

    def __init__(self, real: Array, loss: SampleLoss) -> None:
        self.pairs = np.ascontiguousarray(np.moveaxis(pairs_of(real), 0, -1))
        depth = _HIDDEN if isinstance(loss, AttentionLoss) else 0.0
        self._fixed = depth * (1 - np.eye(real.shape[1]))[..., None]

    def masked(self, logits: Array) -> Array:
        return np.where(self.pairs, logits, self._fixed)


class PaddedLoss(BatchLoss):
    """A loss over the pairs of real tokens."""

    def __init__(self, whole: BatchLoss, real: Array) -> None:
        self._whole, self._padding = whole, Padding(real, whole.loss)

    def value(self, logits: Array) -> Array:
        return self._whole.value(self._padding.masked(logits))

    def terms(self, logits: Array) -> tuple[Array, Array]:
        terms, gradient = self._whole.terms(self._padding.masked(logits))
        return terms, gradient * self._padding.pairs
