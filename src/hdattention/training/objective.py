"""The training objective and its gradient, in one pass over the data.

A softmax ignores a constant added to a row, so only the T − 1 differences x_b − x_T multiply S:
for T = 2 a pass is one n × d × d product forward and one back.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from hdattention.errors import require
from hdattention.spectra.targets import Array
from hdattention.training.data import Dataset
from hdattention.training.losses import squared_loss
from hdattention.training.models import make_model
from hdattention.training.scores import blocks

Loss = Callable[[Array, Array, Array | None], tuple[float, Array]]

_ANCHOR_RATIO = 1e4
_DEVICE_ROWS = 2**16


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

    def __init__(self, data: Dataset, device: str = "cpu", loss: Loss = squared_loss) -> None:
        self.data, self.loss = data, loss
        self.model = make_model(data.problem, data.d)
        self.passes = 0
        self._tokens = _Tokens(data.x, np.float32) if device == "cpu" else _Device(data.x, device)
        self._anchor: _Anchor | None = None
        self._last: Array | None = None

    def __call__(self, V: Array, *, exact: bool = False) -> Point:
        """Evaluate at V; `exact` asks for a float64 pass."""
        S = self.model.matrix(V)
        if self._last is not None and not exact:
            reach = np.linalg.norm(S if self._anchor is None else S - self._anchor.S)
            exact = bool(reach > _ANCHOR_RATIO * np.linalg.norm(S - self._last) > 0)
        self._last = S
        self.passes += 1
        value, G = self._pass(S, exact)
        return Point(V, S, value + self.model.penalty(V), self.model.gradient(V, G), G)

    def _pass(self, S: Array, exact: bool) -> tuple[float, Array]:
        data, (n, T, d) = self.data, self.data.x.shape
        tokens = _Tokens(data.x, np.float64) if exact else self._tokens
        old = None if exact else self._anchor
        if exact:
            self._anchor = _Anchor(S, np.empty((T, T, n)), np.empty((T, T, n)), np.empty((d, d)))
        scale = data.problem.beta / np.sqrt(d)
        change = scale * (S if old is None else S - old.S)
        # Products of numbers of order 1 keep clear of float32's slow subnormal range.
        size = float(np.abs(change).max()) or 1.0
        matrix, centring = tokens.send(change.T / size), np.trace(change) * np.eye(T)[..., None]

        value, trace, G = 0.0, 0.0, np.zeros((d, d))
        for rows in blocks(n, T, tokens.rows):
            x = tokens.block(rows)
            differences = (x[:, :-1] - x[:, -1:]).reshape(-1, d)
            keys = (differences @ matrix).reshape(-1, T - 1, d)
            logits = np.zeros((T, T, len(x)))
            logits[:, :-1] = tokens.fetch(x @ keys.mT).transpose(1, 2, 0)
            logits *= size
            logits -= centring
            if old is not None:
                logits += old.logits[..., rows]

            gram = None if data.gram is None else data.gram[..., rows]
            loss, g = self.loss(logits, data.labels[..., rows], gram)
            value += loss
            if old is not None:
                g -= old.g[..., rows]
            elif self._anchor is not None:
                self._anchor.logits[..., rows], self._anchor.g[..., rows] = logits, g

            queries = tokens.send(g[:, :-1].transpose(2, 1, 0)) @ x
            G += tokens.fetch(queries.reshape(-1, d).T @ differences)
            trace += np.trace(g).sum()
        G.flat[:: d + 1] -= trace
        G *= scale
        if old is not None:
            G += old.G
        elif self._anchor is not None:
            self._anchor.G[:] = G
        return value, G


@dataclass(frozen=True, eq=False)
class _Anchor:
    """A float64 pass at S: the logits, the loss's gradient g in them, and its gradient G in S."""

    S: Array
    logits: Array
    g: Array
    G: Array


class _Tokens:
    """Tokens for NumPy products in one precision."""

    rows = 1024

    def __init__(self, x: Any, dtype: type) -> None:
        self.x, self.dtype = x, dtype

    def block(self, rows: slice) -> Any:
        return self.x[rows].astype(self.dtype, copy=False)

    def send(self, array: Array) -> Any:
        return array.astype(self.dtype, order="C")

    def fetch(self, product: Any) -> Array:
        return product


class _Device(_Tokens):
    """Tokens for float32 products on a torch device."""

    rows = _DEVICE_ROWS

    def __init__(self, x: Array, device: str) -> None:
        self.torch = require("torch", "torch")
        super().__init__(self.torch.from_numpy(x).to(device), np.float32)

    def block(self, rows: slice) -> Any:
        return self.x[rows]

    def send(self, array: Array) -> Any:
        return self.torch.from_numpy(super().send(array)).to(self.x.device)

    def fetch(self, product: Any) -> Array:
        return product.cpu().numpy()
