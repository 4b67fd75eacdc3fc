"""One attention head, as the product of its query and key weights."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True, eq=False)
class Head:
    """The factors `query` = W_Q and `key` = W_K, both d×p, of a head's scores xᵀ W_Q W_Kᵀ y."""

    query: np.ndarray
    key: np.ndarray

    @property
    def query_key(self) -> np.ndarray:
        """M = W_Q W_Kᵀ, d×d, without the 1/√p of the scores."""
        return self.query @ self.key.T

    @cached_property
    def singular_values(self) -> np.ndarray:
        """The min(d, p) singular values of M that can be nonzero, largest first."""
        left, right = (np.asarray(np.linalg.qr(w, mode="r")) for w in (self.query, self.key))
        return np.linalg.svdvals(left @ right.T)
