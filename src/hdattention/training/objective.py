"""The training objective and its gradient, in one pass over the data.

A softmax ignores a constant added to a row, so only the T − 1 differences x_b − x_T multiply S:
for T = 2 a pass is one n × d × d product forward and one back.
"""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hdattention.support.arrays import Array
from hdattention.support.errors import require
from hdattention.training.data import Dataset
from hdattention.training.losses import squared_loss
from hdattention.training.models import make_model
from hdattention.training.scores import blocks

Loss = Callable[[Array, Dataset, slice], tuple[float, Array]]

_ANCHOR_RATIO = 1e4
_CPU_ROWS, _DEVICE_ROWS = 1024, 2**14


@dataclass(frozen=True, eq=False)
class Point:
    """The objective at weights V: its value, its gradient in V, and the data loss's, G, in S."""

    V: Array
    S: Array
    value: float
    gradient: Array
    G: Array


class Objective:
    """The sum of the sample losses plus the penalty, as a function of the weights.

    Products are float32, on `device`. Their rounding would hide the gradient of a small penalty,
    so once steps are tiny one float64 pass sets an anchor. Both products are linear, so later
    passes compute only the change since the anchor, and their error shrinks with that change.
    """

    def __init__(self, data: Dataset, device: str = "cpu") -> None:
        self.data, self.model = data, make_model(data.problem, data.d)
        self.loss: Loss = squared_loss
        self.passes = 0
        self._owner: Objective | None = None
        self._products = _Products(data.x) if device == "cpu" else _TorchProducts(data.x, device)
        self._anchor: _Anchor | None = None
        self._last: Array | None = None

    def with_loss(self, loss: Loss) -> "Objective":
        """The objective with another sample loss. Its passes count as this one's."""
        other = copy.copy(self)
        other.loss, other._owner, other._anchor, other._last = loss, self, None, None
        return other

    def __call__(self, V: Array, *, exact: bool = False) -> Point:
        """Evaluate at V; `exact` asks for a float64 pass."""
        S = self.model.matrix(V)
        if self._last is not None and not exact:
            reach = np.linalg.norm(S if self._anchor is None else S - self._anchor.S)
            exact = bool(reach > _ANCHOR_RATIO * np.linalg.norm(S - self._last) > 0)
        self._last = S
        (self._owner or self).passes += 1
        value, G = self._pass(S, exact)
        return Point(V, S, value + self.model.penalty(V), self.model.gradient(V, G), G)

    def _pass(self, S: Array, exact: bool) -> tuple[float, Array]:
        data, (n, T, d) = self.data, self.data.x.shape
        products = _Products(data.x, np.float64) if exact else self._products
        old = None if exact else self._anchor
        new = _Anchor(S, np.empty((T, T, n)), np.empty((T, T, n)), S) if exact else None
        scale = data.problem.beta / np.sqrt(d)
        change = S if old is None else S - old.S
        # Products of numbers of order 1 keep clear of float32's slow subnormal range.
        size = float(np.linalg.norm(change)) or 1.0
        products.start(change * (1 / size))
        centring = -scale * np.trace(change) * np.eye(T)[..., None]

        value, trace = 0.0, 0.0
        for rows in blocks(n, T, products.rows):
            logits = np.repeat(centring, rows.stop - rows.start, axis=2)
            logits[:, :-1] += np.multiply(products.forward(rows), scale * size, dtype=float)
            if old is not None:
                logits += old.logits[..., rows]
            loss, g = self.loss(logits, data, rows)
            value += loss
            if old is not None:
                g -= old.g[..., rows]
            if new is not None:
                new.logits[..., rows], new.g[..., rows] = logits, g
            products.backward(g[:, :-1])
            trace += g.reshape(T * T, -1)[:: T + 1].sum()
        G = products.total()
        G.flat[:: d + 1] -= trace
        G *= scale
        if old is not None:
            G += old.G
        if new is not None:
            self._anchor = replace(new, G=G)
        return value, G


@dataclass(frozen=True, eq=False)
class _Anchor:
    """A float64 pass at S: the logits, the loss's gradient g in them, and its gradient G in S."""

    S: Array
    logits: Array
    g: Array
    G: Array


class _Products:
    """The work on the tokens during a pass, block by block, in buffers that stay in cache."""

    rows = _CPU_ROWS
    library: Any = np

    def __init__(self, x: Array, dtype: type = np.float32) -> None:
        self.dtype = dtype
        self._x: Any = x
        self._buffers = self._send(np.zeros((2, max(self.rows, x.shape[1]), x.shape[2])))

    def start(self, S: Array) -> None:
        self._matrix = self._send(S.T)
        self._sum = self.library.zeros_like(self._matrix)

    def forward(self, rows: slice) -> Array:
        """x_aᵀ S (x_b − x_T) for each sample of a block, (T, T − 1, samples)."""
        self._block = x = self._take(rows)
        n, T, d = x.shape
        self._differences, self._keys = differences, keys = self._buffers[:, : n * (T - 1)]
        self.library.subtract(x[:, :-1], x[:, -1:], out=differences.reshape(n, T - 1, d))
        self.library.matmul(differences, self._matrix, out=keys)
        return self._fetch(x @ keys.reshape(n, T - 1, d).mT).transpose(1, 2, 0)

    def backward(self, g: Array) -> None:
        """Add Σ g_ab x_a (x_b − x_T)ᵀ over the same block to the total."""
        n, T, d = self._block.shape
        queries = self._keys
        self.library.matmul(self._send(g.T), self._block, out=queries.reshape(n, T - 1, d))
        self._sum += queries.T @ self._differences

    def total(self) -> Array:
        return self._fetch(self._sum).astype(float)

    def _take(self, rows: slice) -> Any:
        return self._x[rows].astype(self.dtype, copy=False)

    def _send(self, array: Array) -> Any:
        return array.astype(self.dtype, order="C")

    def _fetch(self, product: Any) -> Array:
        return product


class _TorchProducts(_Products):
    """The same on a torch device, which holds the tokens; only small arrays travel."""

    rows = _DEVICE_ROWS

    def __init__(self, x: Array, device: str) -> None:
        self.library, self.device = require("torch", "torch"), device
        super().__init__(x)
        self._x = self.library.from_numpy(x).to(device)

    def _take(self, rows: slice) -> Any:
        return self._x[rows]

    def _send(self, array: Array) -> Any:
        return self.library.from_numpy(super()._send(array)).to(self.device)

    def _fetch(self, product: Any) -> Array:
        return product.cpu().numpy()
