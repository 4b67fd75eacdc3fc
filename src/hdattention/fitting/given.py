"""A reader's own tokens and labels, checked and laid out for training."""

import numpy as np
from numpy.typing import ArrayLike

from hdattention.model.head import Head
from hdattention.model.losses.base import AttentionLoss
from hdattention.support.arrays import Array, check_finite, real_array
from hdattention.support.errors import InputError
from hdattention.training.objective import Samples, gram_of
from hdattention.training.scores import blocks

_LARGEST = 1e12
_SLACK = 1e-3
_ROW_SUM = 1e-2  # attention is often rounded to bfloat16, and widened again to be saved


def check_tokens(x: ArrayLike, like: tuple[int, ...] | None = None) -> Array:
    """x as (n, T, d) float32, with the T and d of `like`. It may be the caller's own memory."""
    array = real_array(x, "x", compact=True)
    if (
        array is None
        or array.ndim != 3
        or not array.size
        or array.shape[1:] != (like or array.shape[1:])
    ):
        shape = "(n, {}, {})".format(*like or "Td")
        found = "" if array is None else f", not {array.shape}"
        raise InputError(
            f"x must be real numbers of shape {shape}, T tokens for each sample{found}"
        )
    return np.ascontiguousarray(check_finite("x", array, _LARGEST), np.float32)


def with_constant(x: Array, constant: float) -> Array:
    """x with one more entry in each token, whose weights are biases; or x itself for 0."""
    return np.pad(x, ((0, 0), (0, 0), (0, 1)), constant_values=constant) if constant else x


def check_labels(
    head: Head, x: Array, labels: ArrayLike, constant: float
) -> tuple[Samples, Array | float]:
    """The samples, and the part of each one's loss that no attention can change."""
    (n, T, _), loss = x.shape, head.sample_loss
    y, seq2seq = real_array(labels, "labels", compact=True), head.task == "seq2seq"
    attended = y is not None and seq2seq and y.shape == x.shape
    if y is None or not (attended or y.shape == (n, T, T)):
        raise InputError(
            f"labels must be real numbers of shape {(n, T, T)}, a T × T matrix for each sample"
            + f", or the attended tokens, {x.shape}" * seq2seq
            + ("" if y is None else f", not {y.shape}")
        )
    rest: Array | float = 0.0
    visible = loss.visible(T)[..., 0]
    if attended:
        y, missed = _nearest_attention(x, check_finite("labels", y, _LARGEST), not loss.quadratic)
    if attended and loss.quadratic:
        rest = missed
    elif isinstance(loss, AttentionLoss):
        y = _check_attention(check_finite("labels", y), visible, attended)
    else:  # a model's own logits are −∞ where it masks
        y = check_finite("labels", np.where(visible, y, 0), _LARGEST)
    laid_out = np.ascontiguousarray(y.transpose(1, 2, 0), float)
    return Samples(with_constant(x, constant), laid_out, gram_of(x) if seq2seq else None), rest


def repeats(x: Array) -> int:
    """How many samples equal another, or are another moved on by one token."""
    rng = np.random.default_rng(0)
    odd = 2 * rng.integers(2**62, size=x.shape[2], dtype=np.uint64) + 1
    names = np.einsum("nai,i->na", x.view(np.uint32), odd)  # sums that wrap round, and so are exact
    starts = {tuple(sample[:-1]) for sample in names} if x.shape[1] > 2 else ()
    return len(x) - len(np.unique(names, axis=0)) + sum(tuple(s[1:]) in starts for s in names)


def _check_attention(A: Array, visible: Array, attended: bool) -> Array:
    sums = A.sum(axis=2, keepdims=True, dtype=float)
    slack = _ROW_SUM if attended else _SLACK  # there rounding reaches the zeros too
    hint = "; loss='square' takes any" if attended else "; for logits use loss='linear'"
    whose = " be averages of each sample's tokens for this loss, so their weights must" * attended
    for fault, values, rule in [
        (-slack > A, A, f"not be negative{hint}"),
        (A * ~visible > slack, A, "put no weight on keys after their query, which causal hides"),
        (np.abs(sums - 1) > _ROW_SUM, sums, f"have rows that sum to 1{hint}"),
    ]:
        if fault.any():
            i, a, b = np.argwhere(fault)[0]
            raise InputError(
                f"labels must{whose} {rule}. Row {a} of sample {i} has {values[i, a, b]:.4g}"
            )
    A = np.maximum(A, 0, dtype=float) * visible
    return A / A.sum(axis=2, keepdims=True)


def _nearest_attention(x: Array, y: Array, unique: bool) -> tuple[Array, Array]:
    """A0 and r, for which ‖A x − y‖²/d = ‖(A − A0) x‖²/d + r whatever A is."""
    n, T, _ = x.shape
    A0, rest = np.empty((n, T, T)), np.empty(n)
    for rows in blocks(n, 256):
        inverse = np.linalg.pinv(x[rows].astype(float), rtol=1e-6)
        if unique and np.einsum("nai,nia->n", x[rows], inverse).min() < T - 0.5:
            raise InputError(
                "labels must be T × T matrices for this loss: some sample's tokens are linearly "
                "dependent, so the attended tokens do not determine its matrix"
            )
        A0[rows] = y[rows] @ inverse
        rest[rows] = np.mean((A0[rows] @ x[rows] - y[rows]) ** 2, axis=2).sum(axis=1)
    return A0, rest
