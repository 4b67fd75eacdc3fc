"""Query and key weights that are already in memory."""

import numpy as np
from numpy.typing import ArrayLike

from hdattention.pretrained.layouts import MAX_D, MAX_HEADS, MAX_LAYERS, MAX_P, PLAIN
from hdattention.support.arrays import digest, real_array
from hdattention.support.errors import InputError, check_integer

LARGEST = float(np.finfo(np.float32).max)  # so that a fourth power stays finite in float64


class Arrays:
    """A checked copy of W_Q and W_K, each (layers, heads, d, p), in place of files."""

    name = "weights in memory"
    family_name = "arrays"
    revision: str | None = None
    caveats: tuple[str, ...] = (PLAIN,)

    def __init__(self, query: ArrayLike, key: ArrayLike) -> None:
        self._query, self._key = _checked("query", query), _checked("key", key)
        self.layers, self.heads, self.d, self.p = self._query.shape
        layers, self.key_heads, d, p = self._key.shape
        if (layers, d, p) != (self.layers, self.d, self.p) or self.heads % self.key_heads:
            raise InputError(
                f"key must have the query's shape (layers, heads, d, p) = {self._query.shape}, "
                f"or a number of heads that divides {self.heads}, not {self._key.shape}"
            )

    def factors(self, layer: int) -> tuple[np.ndarray, np.ndarray]:
        return self._query[layer], self._key[layer]

    def identity(self) -> str:
        return f"{digest(self._query)} {digest(self._key)} {self._query.shape}"


def _checked(name: str, weights: ArrayLike) -> np.ndarray:
    array = real_array(weights, name)
    if array is None:
        raise InputError(
            f"{name} must hold real numbers, in the same shape in every layer and head"
        )
    if not 2 <= array.ndim <= 4:
        raise InputError(
            f"{name} must have the shape (d, p), (heads, d, p) or (layers, heads, d, p), "
            f"not {array.shape}"
        )
    array = np.array(array, ndmin=4, copy=None)
    limits = {"layers": MAX_LAYERS, "heads": MAX_HEADS, "d": MAX_D, "p": MAX_P}
    for (axis, limit), size in zip(limits.items(), array.shape, strict=True):
        check_integer(f"in {name}, {axis}", size, 1, limit)
    if not (np.abs(array) <= LARGEST).all():
        raise InputError(f"{name} holds NaN, or values beyond ±{LARGEST:.0e}")
    return array
