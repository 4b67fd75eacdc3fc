"""A reader's own tokens and labels, checked and laid out for training."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hdattention.model.head import Head
from hdattention.model.losses.base import AttentionLoss
from hdattention.support.arrays import Array, check_finite, real_array
from hdattention.support.errors import InputError
from hdattention.training.samples import Samples, blocks, gram_for

_LARGEST = 1e12  # so that a product of two stays within float32
_ROUND_OFF = 1e-3  # of a weight that should be 0
_COARSE_ROUND_OFF = 1e-2  # attention is often rounded to bfloat16, and widened again to be saved
_DEPENDENT = 1e-6  # of a sample's largest singular value: float32 resolves no smaller one
_BLOCK_SAMPLES = 256  # that are widened to float64 at a time


class Given(NamedTuple):
    """The samples, and the part of each one's loss that no attention can change."""

    samples: Samples
    floor: Array | float


def check_tokens(x: ArrayLike, like: tuple[int, int] | None = None) -> Array:
    """x as (n, T, d) float32, with the T and d of `like`. It may be the caller's own memory."""
    array = real_array(x, "x", compact=True)
    T, d = like or ("T", "d")
    wanted = f"x must be real numbers of shape (n, {T}, {d}), T tokens for each sample"
    if array is None:
        raise InputError(wanted)
    if array.ndim != 3 or array.size == 0 or like not in (None, array.shape[1:]):
        raise InputError(f"{wanted}, not {array.shape}")
    return np.ascontiguousarray(check_finite("x", array, _LARGEST), np.float32)


def with_constant(x: Array, constant: float) -> Array:
    """x with one more entry in each token, whose weights are biases; or x itself for 0."""
    return np.pad(x, ((0, 0), (0, 0), (0, 1)), constant_values=constant) if constant else x


def check_labels(head: Head, x: Array, labels: ArrayLike, constant: float) -> Given:
    """The checked tokens x, each with its `constant`, and these labels as T × T matrices."""
    y, loss = _shaped_labels(head, x, labels), head.sample_loss
    visible = loss.visible(x.shape[1])[..., 0]
    attended = head.task == "seq2seq" and y.shape == x.shape
    floor: Array | float = 0.0
    if attended:
        y, missed = _nearest_attention(x, check_finite("labels", y, _LARGEST), not loss.quadratic)
    if attended and loss.quadratic:  # the loss is on the attended tokens, so any matrix will do
        floor = missed
    elif isinstance(loss, AttentionLoss):
        y = _check_attention(check_finite("labels", y), visible, attended)
    else:  # a model's own logits are −∞ where it masks
        y = check_finite("labels", np.where(visible, y, 0), _LARGEST)
    laid_out = np.ascontiguousarray(np.moveaxis(y, 0, -1), float)
    return Given(Samples(with_constant(x, constant), laid_out, gram_for(head.task, x)), floor)


def repeats(x: Array) -> int:
    """How many samples equal another, or are another moved on by one token."""
    n, T, d = x.shape
    # A token's name is a random sum of its bits. Such sums wrap round, and so are exact.
    odd = 2 * np.random.default_rng(0).integers(2**62, size=d, dtype=np.uint64) + 1
    names = np.einsum("nai,i->na", x.view(np.uint32), odd)
    equal = n - len(np.unique(names, axis=0))
    if T <= 2:  # one token in common is no sign of a shared text
        return equal
    beginnings = {tuple(sample[:-1]) for sample in names}
    return equal + sum(tuple(sample[1:]) in beginnings for sample in names)


def _shaped_labels(head: Head, x: Array, labels: ArrayLike) -> Array:
    n, T, _ = x.shape
    shapes = [(n, T, T)]
    wanted = f"labels must be real numbers of shape {(n, T, T)}, a T × T matrix for each sample"
    if head.task == "seq2seq":
        shapes.append(x.shape)
        wanted += f", or the attended tokens, {x.shape}"
    y = real_array(labels, "labels", compact=True)
    if y is None:
        raise InputError(wanted)
    if y.shape not in shapes:
        raise InputError(f"{wanted}, not {y.shape}")
    return y


def _check_attention(A: Array, visible: Array, attended: bool) -> Array:
    """A, cleared of round-off. If it comes from `attended` tokens, its zeros are rounded too."""
    if attended:
        subject = "labels must be averages of each sample's tokens for this loss, so their weights"
        hint, slack = "; loss='square' takes any", _COARSE_ROUND_OFF
    else:
        subject, hint, slack = "labels", "; for logits use loss='linear'", _ROUND_OFF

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
