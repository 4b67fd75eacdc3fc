"""The size and the shape of the given tokens, from which a fit takes its units."""

import numpy as np

from hdattention.support.arrays import Array
from hdattention.training.samples import blocks

_SINGULAR = 1e-10  # of the largest variance
_RIDGE = 0.3  # of the median variance: the penalty keeps weights out of much quieter directions
_QUIET = 0.1  # the share of the directions that are too quiet to wait for
_LONG = 10  # times the median length². Such a sample pulls on its scores 100 times as hard
_BLOCK_TOKENS = 2048  # that are widened to float64 at a time


class Geometry:
    """Of the tokens x, (n, T, d).

    Attributes:
        C: their second moment.
        K: x C⁻¹ xᵀ, (n, T, T), with a mean diagonal of 1.
        lengths: the trace of each K.
        ordinary: whether each sample is not far longer than most.
        size: the mean of ‖x_a‖²/d over the ordinary samples.
        quietness: the variance of their quiet directions, over that of the loudest.
    """

    def __init__(self, x: Array) -> None:
        n, T, d = x.shape
        parts = list(blocks(n, max(_BLOCK_TOKENS // T, 1)))
        self.C = _second_moment([x[rows] for rows in parts])
        variances = _variances(self.C)
        inverse = np.linalg.inv(self.C + _RIDGE * np.median(variances) * np.eye(d))
        whitened = ((x[rows].reshape(-1, d) @ inverse).reshape(-1, T, d) for rows in parts)
        grams = [part @ x[rows].mT for part, rows in zip(whitened, parts, strict=True)]
        self.K = np.concatenate(grams) / np.vdot(self.C, inverse)

        self.lengths = self.K.trace(axis1=1, axis2=2)
        self.ordinary = self.lengths <= _LONG * np.median(self.lengths[self.lengths > 0])
        if not self.ordinary.all():
            variances = _variances(_second_moment([x[rows][self.ordinary[rows]] for rows in parts]))
        self.size = float(variances.sum()) / d
        self.quietness = float(np.quantile(variances, _QUIET, method="lower") / variances.max())


def _second_moment(parts: list[Array]) -> Array:
    d = parts[0].shape[2]
    total, count = np.zeros((d, d)), 0
    for part in parts:
        rows = part.reshape(-1, d).astype(float)
        total += rows.T @ rows
        count += len(rows)
    return total / count


def _variances(C: Array) -> Array:
    """Those that are not round-off."""
    variances = np.linalg.eigvalsh(C)
    return variances[variances > _SINGULAR * variances.max()]
