"""What goes on inside a model during one pass, which ends as soon as that has been seen."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch


class Enough(Exception):
    """Ends a pass whose later layers are not needed."""


@dataclass(frozen=True)
class Attention:
    """What torch's attention is given in one layer.

    There the queries and keys, (heads, tokens, p), have their biases and rotations, whatever the
    family.
    """

    queries: torch.Tensor
    keys: torch.Tensor
    options: dict[str, Any]

    def scores(self, head: int, T: int) -> np.ndarray:
        """One head's scores within successive windows, (n, T, T). A hidden key has −∞."""
        heads, length, p = self.queries.shape
        own_key = head * len(self.keys) // heads  # several heads may share one
        places = in_windows(np.arange(length), T)
        q = self.queries[head].double().numpy()[places]
        k = self.keys[own_key].double().numpy()[places]
        scale = self.options["scale"] or p**-0.5
        return np.where(self._visible(places), scale * q @ k.mT, -np.inf)

    def _visible(self, places: np.ndarray) -> np.ndarray:
        of_query, of_key = places[:, :, None], places[:, None, :]
        mask = self.options["attn_mask"]
        if self.options["is_causal"]:
            return of_key <= of_query
        if mask is None:
            return np.array(True)
        return mask[0, 0].numpy()[of_query, of_key]


class Watcher(torch.overrides.TorchFunctionMode):
    """Keeps the `attention` of each of `layers`, and ends the pass at the last of them."""

    def __init__(self, layers: Collection[int]) -> None:
        super().__init__()
        self._layers, self._current = layers, 0
        self.attention: dict[int, Attention] = {}

    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if func is torch.nn.functional.scaled_dot_product_attention:
            if self._current in self._layers:
                (queries,), (keys,), _ = args
                self.attention[self._current] = Attention(queries, keys, kwargs)
            if self._current == max(self._layers):
                raise Enough
            self._current += 1
        return func(*args, **kwargs)


def in_windows(rows: np.ndarray, T: int) -> np.ndarray:
    """(n, T, ...) from successive rows. Those that fill no window are dropped."""
    n = len(rows) // T
    return rows[: n * T].reshape(n, T, *rows.shape[1:])
