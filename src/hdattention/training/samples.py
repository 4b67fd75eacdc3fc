"""Labelled samples, laid out for training."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hdattention.support.arrays import Array


@dataclass(frozen=True, eq=False)
class Samples:
    """Arrays of T × T matrices are (T, T, n): with the samples last, inner loops are long.

    Attributes:
        x: the tokens, (n, T, d) float32.
        labels: what the loss compares with: attention for a softmax, and else logits.
        gram: x xᵀ/d for the seq2seq task; otherwise None.
    """

    x: Array
    labels: Array
    gram: Array | None

    @property
    def n(self) -> int:
        return len(self.x)

    @property
    def tokens(self) -> int:
        return self.x.shape[1]

    @property
    def nbytes(self) -> int:
        return self.x.nbytes + 2 * self.labels.nbytes  # with room for `gram`

    def __getitem__(self, rows: slice) -> "Samples":
        gram = None if self.gram is None else self.gram[..., rows]
        return Samples(self.x[rows], self.labels[..., rows], gram)


def gram_for(task: str, x: Array) -> Array | None:
    """x xᵀ/d, (T, T, n), if the task compares attended tokens."""
    if task != "seq2seq":
        return None
    return np.einsum("nai,nbi->abn", x, x, dtype=float) / x.shape[2]


def blocks(n: int, size: int) -> Iterator[slice]:
    """Slices that cover n things, `size` at a time."""
    return (slice(start, min(start + size, n)) for start in range(0, n, size))
