"""A reader's own tokens and labels, checked and laid out for training."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hdattention.fitting import padding
from hdattention.model.head import Head
from hdattention.model.losses.base import AttentionLoss, SampleLoss
from hdattention.model.losses.custom import Custom
from hdattention.support.arrays import Array, check_finite, real_array
from hdattention.support.errors import InputError
from hdattention.training.fastest import loss_on
from hdattention.training.losses import BatchLoss
from hdattention.training.samples import Samples, blocks, gram_for

_LARGEST = 1e12  # so that a product of two stays within float32
_ROUND_OFF = 1e-3  # of a weight that should be 0
_COARSE_ROUND_OFF = 1e-2  # attention is often rounded to bfloat16, and widened again to be saved
_DEPENDENT = 1e-6  # of a sample's largest singular value: float32 resolves no smaller one
_BLOCK_SAMPLES = 256  # that are widened to float64 at a time
_ALL = slice(None)


class Sequences(NamedTuple):
    """The tokens x, (n, T, d) float32, and which are `real`, (n, T), or None without a mask."""

    x: Array
    real: Array | None


@dataclass(frozen=True, eq=False)
class Given:
    """The samples with their loss.

    Attributes:
        floor: the part of each sample's loss that no attention can change.
    """

    samples: Samples
    sample_loss: SampleLoss
    real: Array | None
    floor: Array

    def loss(self, rows: slice = _ALL) -> BatchLoss:
        """On these samples, without their floor."""
        whole = loss_on(self.samples[rows], self.sample_loss)
        return whole if self.real is None else padding.PaddedLoss(whole, self.real[rows])

    def losses(self, logits: Array) -> Array:
        """That of each sample."""
        return self.loss().value(logits) + self.floor


def check_tokens(x: ArrayLike, mask: ArrayLike | None = None, d: int | None = None) -> Sequences:
    """x, with tokens of this d if one is given. It may be the caller's own memory."""
    wanted = f"x must be real numbers of shape (n, T, {d or 'd'}), T tokens for each sample"
    array = _numbers(x, "x", wanted)
    if array.ndim != 3 or array.size == 0 or d not in (None, array.shape[2]):
        raise InputError(f"{wanted}, not {array.shape}")
    real = None
    if mask is not None:
        real = _check_mask(mask, array.shape[:2])
        array = padding.filled(array, real)
    return Sequences(np.ascontiguousarray(check_finite("x", array, _LARGEST), np.float32), real)


def with_constant(x: Array, constant: float) -> Array:
    """x with one more entry in each token, whose weights are biases; or x itself for 0."""
    return np.pad(x, ((0, 0), (0, 0), (0, 1)), constant_values=constant) if constant else x


def looks_causal(head: Head, sequences: Sequences, labels: ArrayLike) -> bool:
    """Whether the labels show that no query saw a key after itself."""
    x, real = sequences
    y = _shaped_labels(head, x, labels)
    later = np.broadcast_to(~np.tri(x.shape[1], dtype=bool), (len(x), x.shape[1], x.shape[1]))
    if real is not None:
        later = later & padding.pairs_of(real)
    if not later.any():
        return False
    if _are_attended(head, x, y):
        A0, _ = _nearest_attention(x, _checked_attended(y, real), unique=False)
        return bool(np.abs(A0[later]).max() <= _COARSE_ROUND_OFF * np.abs(A0).max())
    if isinstance(head.sample_loss, AttentionLoss):
        return bool(y[later].max() <= _ROUND_OFF)
    return bool(padding.hidden_logits(y)[later].all() or not y[later].any())


def check_labels(head: Head, sequences: Sequences, labels: ArrayLike, constant: float) -> Given:
    """The checked tokens, each with its `constant`, and these labels as T × T matrices."""
    (x, real), loss = sequences, head.sample_loss
    y, (n, T, _) = _shaped_labels(head, x, labels), x.shape
    visible = loss.visible(T)[..., 0]
    pairs = np.ones((1, T, T), bool) if real is None else padding.pairs_of(real)
    if isinstance(loss, Custom) and not pairs.all():
        raise InputError("mask needs a built-in loss: a Loss takes the logits of whole samples")

    attended, floor = _are_attended(head, x, y), np.zeros(n)
    if attended:
        y, missed = _nearest_attention(x, _checked_attended(y, real), not loss.quadratic)
    if attended and loss.quadratic:  # the loss is on the attended tokens, so any matrix will do
        floor = missed
        if real is not None and isinstance(loss, AttentionLoss):
            y = np.where(real[..., None], y, np.eye(T))
    elif isinstance(loss, AttentionLoss):
        y = y if real is None else np.where(pairs, y, np.eye(T))
        y = _check_attention(check_finite("labels", y), visible, attended)
        if real is None:
            padding.refuse_unattended_keys(y, visible)
    else:
        padding.refuse_hidden_logits(y, visible & pairs)
        y = check_finite("labels", np.where(visible & pairs, y, 0), _LARGEST)
    laid_out = np.ascontiguousarray(np.moveaxis(y, 0, -1), float)
    samples = Samples(with_constant(x, constant), laid_out, gram_for(head.task, x))
    return Given(samples, loss, None if pairs.all() else real, floor)


def _numbers(values: ArrayLike, name: str, wanted: str) -> Array:
    """`values` as floats. Booleans count as 0 and 1."""
    array = real_array(values, name, compact=True)
    if array is not None:
        return array
    try:
        array = np.asarray(values.cpu() if hasattr(values, "cpu") else values)
    except (ValueError, TypeError, RuntimeError):
        raise InputError(f"{wanted}, in one array that is not ragged") from None
    if array.dtype != bool:
        raise InputError(f"{name} must be real numbers or booleans, not of dtype {array.dtype}")
    return array.astype(np.float32)


def _check_mask(mask: ArrayLike, shape: tuple[int, ...]) -> Array:
    wanted = f"mask must be of shape {shape}, with true or 1 for a token and false or 0 for padding"
    array = _numbers(mask, "mask", wanted)
    if array.shape != shape:
        raise InputError(f"{wanted}, not of shape {array.shape}")
    if not np.isin(array, (0, 1)).all():
        raise InputError(f"{wanted}, and nothing else")
    real = array == 1
    if not real.any(axis=1).all():
        raise InputError(f"mask leaves no token in sample {real.any(axis=1).argmin()}; drop it")
    return real


def _shaped_labels(head: Head, x: Array, labels: ArrayLike) -> Array:
    n, T, _ = x.shape
    shapes = [(n, T, T)]
    wanted = f"labels must be real numbers of shape {(n, T, T)}, a T × T matrix for each sample"
    if head.task == "seq2seq":
        shapes.append(x.shape)
        wanted += f", or the attended tokens, {x.shape}"
    y = _numbers(labels, "labels", wanted)
    if y.shape not in shapes:
        raise InputError(f"{wanted}, not {y.shape}")
    return y


def _are_attended(head: Head, x: Array, y: Array) -> bool:
    return head.task == "seq2seq" and y.shape == x.shape


def _checked_attended(y: Array, real: Array | None) -> Array:
    """The attended tokens, with zeros for padded queries."""
    return check_finite("labels", y if real is None else np.where(real[..., None], y, 0), _LARGEST)


def _check_attention(A: Array, visible: Array, attended: bool) -> Array:
    """A, cleared of round-off. If it comes from `attended` tokens, its zeros are rounded too."""
    if attended:
        subject = "labels must be averages of each sample's tokens for this loss, so their weights"
        hint, slack = "; loss='square' takes any", _COARSE_ROUND_OFF
    else:
        subject = "labels"
        hint, slack = "; for logits use loss='linear', and for padding mask=", _ROUND_OFF

    def refuse(faults: Array, values: Array, rule: str) -> None:
        if faults.any():
            i, a, b = np.argwhere(faults)[0]
            raise InputError(
                f"{subject} must {rule}. Row {a} of sample {i} has {values[i, a, b]:.4g}"
            )

    sums = A.sum(axis=2, keepdims=True, dtype=float)
    refuse(-slack > A, A, f"not be negative{hint}")
    refuse(~visible & (slack < A), A, "put no weight on keys after their query, which causal hides")
    refuse(np.abs(sums - 1) > _COARSE_ROUND_OFF, sums, f"have rows that sum to 1{hint}")
    A = np.maximum(A, 0, dtype=float) * visible
    return A / A.sum(axis=2, keepdims=True)


def _nearest_attention(x: Array, y: Array, unique: bool) -> tuple[Array, Array]:
    """A0 and r, for which ‖A x − y‖²/d = ‖(A − A0) x‖²/d + r whatever A is."""
    n, T, _ = x.shape
    A0, missed = np.empty((n, T, T)), np.empty(n)
    for rows in blocks(n, _BLOCK_SAMPLES):
        inverse = np.linalg.pinv(x[rows].astype(float), rtol=_DEPENDENT)
        ranks = np.einsum("nai,nia->n", x[rows], inverse).round()
        if unique and ranks.min() < T:
            raise InputError(
                "labels must be T × T matrices for this loss: some sample's tokens are linearly "
                "dependent, so the attended tokens do not determine its matrix"
            )
        A0[rows] = y[rows] @ inverse
        missed[rows] = np.mean((A0[rows] @ x[rows] - y[rows]) ** 2, axis=2).sum(axis=1)
    return A0, missed
