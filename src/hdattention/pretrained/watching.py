"""What goes on inside a model during one pass, which ends as soon as that has been seen."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch


class Enough(Exception):
    """Ends a pass whose later layers are not needed."""


class Watcher(torch.overrides.TorchFunctionMode):
    """Ends a pass at the call of torch's attention in `layer`, and keeps what that was given.

    There the queries and keys have their biases and rotations, whatever the family.
    """

    def __init__(self, layer: int) -> None:
        super().__init__()
        self._layers_to_pass = layer

    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if func is torch.nn.functional.scaled_dot_product_attention:
            if self._layers_to_pass == 0:
                self._queries, self._keys, _ = args
                self._options = kwargs
                raise Enough
            self._layers_to_pass -= 1
        return func(*args, **kwargs)

    def scores(self, head: int, T: int) -> np.ndarray:
        """One head's scores within successive windows, (n, T, T). A hidden key has −∞."""
        (queries,), (keys,) = self._queries, self._keys
        heads, length, p = queries.shape
        own_key = head * len(keys) // heads  # several heads may share one
        places = in_windows(np.arange(length), T)
        q, k = queries[head].double().numpy()[places], keys[own_key].double().numpy()[places]
        scale = self._options["scale"] or p**-0.5
        return np.where(self._visible(places), scale * q @ k.mT, -np.inf)

    def _visible(self, places: np.ndarray) -> np.ndarray:
        of_query, of_key = places[:, :, None], places[:, None, :]
        mask = self._options["attn_mask"]
        if self._options["is_causal"]:
            return of_key <= of_query
        if mask is None:
            return np.array(True)
        return mask[0, 0].numpy()[of_query, of_key]


def in_windows(rows: np.ndarray, T: int) -> np.ndarray:
    """(n, T, ...) from successive rows. Those that fill no window are dropped."""
    n = len(rows) // T
    return rows[: n * T].reshape(n, T, *rows.shape[1:])
