"""Query and key weights that are already in memory."""

import hashlib
from typing import Any

import numpy as np

from hdattention.pretrained.layouts import MAX_D, MAX_HEADS, MAX_LAYERS, MAX_P, PLAIN
from hdattention.support.errors import InputError, check_integer

LARGEST = float(np.finfo(np.float32).max)  # so that a fourth power stays finite in float64


class Arrays:
    """A checked copy of W_Q and W_K, each (layers, heads, d, p), in place of files."""

    name, revision, caveats = "weights in memory", None, (PLAIN,)

    def __init__(self, query: Any, key: Any) -> None:
        self._query, self._key = _checked("query", query), _checked("key", key)
        self.layers, self.heads, self.d, self.p = self._query.shape
        layers, self.key_heads, *factor = self._key.shape
        if (layers, *factor) != (self.layers, self.d, self.p) or self.heads % self.key_heads:
            raise InputError(
                f"key must have the query's shape (layers, heads, d, p) = {self._query.shape}, "
                f"or a number of heads that divides {self.heads}, not {self._key.shape}"
            )

    def factors(self, layer: int) -> tuple[np.ndarray, np.ndarray]:
        return self._query[layer], self._key[layer]

    def identity(self) -> str:
        digest = hashlib.sha256()
        for weights in (self._query, self._key):
            digest.update(repr(weights.shape).encode() + weights.tobytes())
        return digest.hexdigest()


def _checked(name: str, weights: Any) -> np.ndarray:
    try:
        array = np.array(_without_torch(weights))
    except ValueError:
        raise InputError(f"{name} must have the same shape in every layer and head") from None
    if not np.can_cast(array.dtype, float, "same_kind") or array.dtype == bool:
        raise InputError(f"{name} must hold real numbers, not {array.dtype}")
    if not 2 <= array.ndim <= 4:
        raise InputError(
            f"{name} must have the shape (d, p), (heads, d, p) or (layers, heads, d, p), "
            f"not {array.shape}"
        )
    array = array.astype(float, copy=False)[(None,) * (4 - array.ndim)]
    limits = {"layers": MAX_LAYERS, "heads": MAX_HEADS, "d": MAX_D, "p": MAX_P}
    for (axis, limit), size in zip(limits.items(), array.shape, strict=True):
        check_integer(f"in {name}, {axis}", size, 1, limit)
    if not (np.abs(array) <= LARGEST).all():
        raise InputError(f"{name} holds NaN, or values beyond ±{LARGEST:.0e}")
    return array


def _without_torch(weights: Any) -> Any:
    """NumPy cannot read a tensor that has a gradient, is on a device or holds bfloat16."""
    if isinstance(weights, list | tuple):
        return [_without_torch(part) for part in weights]
    if hasattr(weights, "detach"):
        tensor = weights.detach().cpu()
        return (tensor.double() if tensor.is_floating_point() else tensor).numpy()
    return weights
