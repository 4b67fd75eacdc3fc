"""The map 𝒜 from a head's weights to every sample's scores, and its adjoint.

    H_ab = (x_aᵀ S_{a−b} x_b − K_ab Tr(S_{a−b} C))/√d

`weights` are a stack of matrices S, (heads, d, d), or their factors W or U and V,
(1 or 2, heads, d, p). Only factors can be turned, so that S depends on a − b.

Tokens are (n, T, d). Arrays of T × T matrices are (T, T, n): with the samples last, inner loops
are long. A softmax ignores a constant added to a row, so for it the keys are the T − 1 differences
x_b − x_T: at T = 2 that halves the work, to one n × d × d product forward and one back.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from hdattention.model.positions import Rotary
from hdattention.model.problem import Problem
from hdattention.support.arrays import Array
from hdattention.support.errors import require
from hdattention.training import kernels


class Scoring(NamedTuple):
    """All that scores depend on, besides the weights and the tokens.

    Attributes:
        K: (T, T). Zeros leave the scores uncentred.
        C: the tokens' second moment, or None for the identity.
        shift: whether scores need be right only up to a constant in each row. Each row of a
            gradient must then sum to zero.
    """

    K: Array
    C: Array | None = None
    shift: bool = False
    rotary: Rotary | None = None

    @staticmethod
    def of(problem: Problem) -> "Scoring":
        law, shift = problem.token_law, problem.sample_loss.ignores_row_shifts
        return Scoring(
            law.correlation(problem.tokens).copy(), law.covariance, shift, problem.rotary
        )

    def products(self, factors: bool, device: str = "cpu", exact: bool = False) -> "Products":
        """The fastest way to apply 𝒜 to factors or to matrices: in float32, unless `exact`."""
        general = Products if exact or device != "cpu" else CompiledProducts
        return (FactorProducts if factors else general)(self, device, exact)

    def scores(self, weights: Array, x: Array, factor: float = 1.0) -> Array:
        """`factor` · 𝒜(weights), (heads, T, T, n)."""
        products = self.products(weights.ndim == 4)
        products.start(weights, factor)
        return np.concatenate(
            [products.forward(x[rows]) for rows in products.blocks(*x.shape[::2])], -1
        )


class Products:
    """𝒜 and its adjoint for a stack of matrices, on one block of samples after another.

    This is the general path, in NumPy or on a torch device, which then holds the tokens.
    """

    def __init__(self, scoring: Scoring, device: str = "cpu", exact: bool = False) -> None:
        self.K, self.C, self.shift, self.rotary = scoring
        self._device, self._dtype = device, np.float64 if exact else np.float32
        self._torch = None if device == "cpu" else require("torch", "torch")

    def blocks(self, n: int, d: int) -> Iterator[slice]:
        """Slices of the n samples: on a CPU, so small that what is computed stays in cache."""
        return blocks(
            n, (2**14 if self._torch else max(512, 2**16 // d)) // (len(self.K) - self.shift)
        )

    def hold(self, x: Array) -> Any:
        """A block of tokens, in the form that `forward` takes."""
        return self._torch.from_numpy(x).to(self._device) if self._torch else x

    def start(self, S: Array, factor: float = 1.0) -> None:
        """Apply `factor` · 𝒜 to S from now on, and clear the adjoint's total."""
        # Products of numbers of order 1 keep clear of float32's slow subnormal range.
        size = math.sqrt(np.vdot(S, S)) or 1.0
        self._factor = factor / math.sqrt(S.shape[1])
        self._scale = self._factor * size
        self._matrices = self._send(S.mT * (1 / size))
        self._C = np.eye(S.shape[1]) if self.C is None else self.C
        self._centres = self._factor * np.tensordot(S, self._C)
        self._sum: Any = 0
        self._traces = np.zeros(len(S))

    def forward(self, x: Any) -> Array:
        """The scores of a block, (heads, T, T, samples) float64."""
        self._x = x = self._cast(x)
        n, T, d = x.shape
        self._keys = (x[:, :-1] - x[:, -1:] if self.shift else x).reshape(-1, d)
        products = (self._keys @ self._matrices).reshape(len(self._centres), n, -1, d)
        H = np.zeros((len(products), T, T, n))
        H[:, :, : T - self.shift] = self._fetch(x @ products.mT).transpose(0, 2, 3, 1)
        return self._scale * H - np.multiply.outer(self._centres, self.K)[..., None]

    def backward(self, g: Array) -> None:
        """Add the adjoint of g, on the block that `forward` last saw, to the total."""
        queries = self._send(g[:, :, : len(self.K) - self.shift].transpose(0, 3, 2, 1)) @ self._x
        self._sum += queries.reshape(len(g), *self._keys.shape).mT @ self._keys
        self._traces += np.einsum("habn,ab->h", g, self.K)

    def total(self) -> Array:
        """The adjoint of every g since `start`, float64, in the shape of the weights."""
        return self._factor * (self._fetch(self._sum) - self._traces[:, None, None] * self._C)

    def _cast(self, x: Any) -> Any:
        return x if self._torch else x.astype(self._dtype, copy=False)

    def _send(self, array: Array) -> Any:
        return self.hold(array.astype(self._dtype, order="C"))

    def _fetch(self, product: Any) -> Array:
        return product.cpu().numpy() if self._torch else product


class CompiledProducts(Products):
    """The same in float32, with the work on each sample compiled."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._C = np.empty((0, 0)) if self.C is None else self.C.copy()

    def start(self, S: Array, factor: float = 1.0) -> None:
        S, self._factor = np.ascontiguousarray(S), factor / math.sqrt(S.shape[1])
        self._matrices, self._centres = np.empty(S.shape, np.float32), np.empty(len(S))
        self._scale = kernels.prepare(S, self._C, self._factor, self._matrices, self._centres)
        self._sum, self._traces = 0, np.zeros(len(S))

    def forward(self, x: Array) -> Array:
        self._x, (n, T, d) = x, x.shape
        if self.shift:
            self._keys = np.empty((n * (T - 1), d), np.float32)
            kernels.differences(x, self._keys)
        else:
            self._keys = x.reshape(-1, d)
        self._products = self._keys @ self._matrices
        H = np.zeros((len(self._centres), T, T, n))
        kernels.gather(x, self._products, self._scale, self._centres, self.K, H)
        return H

    def backward(self, g: Array) -> None:
        kernels.scatter(self._x, g, self.K, self._products, self._traces)
        self._sum += self._products.mT @ self._keys

    def total(self) -> Array:
        G = np.empty(self._sum.shape)
        kernels.total(self._sum, self._C, self._factor, self._traces, G)
        return G


class FactorProducts(Products):
    """The same through the queries x U and the keys x V, with S never formed.

    The weights are turned once for each place, and not the queries of each sample. The mean of the
    scores is like one more sample, whose queries and keys are those weights, flattened.
    """

    def blocks(self, n: int, d: int) -> Iterator[slice]:
        return blocks(n, 2**12 if self._torch else 256)

    def start(self, factors: Array, factor: float = 1.0) -> None:
        *_, d, p = factors.shape
        self._factor, self._places = factor / (d * math.sqrt(p)), np.arange(len(self.K))[:, None]
        turned = self._turn(factors[:, :, None].repeat(len(self.K), axis=2), self._places)
        seen = turned if self.C is None or not self.K.any() else self.C @ turned
        self._weights, self._seen = self._send(turned), seen.reshape(*seen.shape[:3], -1)
        self._means = self.K * (self._seen[0] @ turned[-1].reshape(self._seen[0].shape).mT)
        self._sums, self._g = [0] * len(factors), 0

    def forward(self, x: Any) -> Array:
        self._x = self._cast(x).swapaxes(0, 1)
        self._y = y = (self._x @ self._weights).swapaxes(2, 3)  # (1 or 2, heads, n, T, p)
        H = self._fetch(y[0] @ y[-1].mT).transpose(0, 2, 3, 1)
        return self._factor * np.subtract(H, self._means[..., None], order="C")

    def backward(self, g: Array) -> None:
        for side, pull in enumerate(_pulls(self._send(g.transpose(0, 3, 1, 2)), self._y)):
            self._sums[side] += self._x.mT @ pull.swapaxes(1, 2)
        self._g += g.sum(axis=-1)

    def total(self) -> Array:
        sums = np.array([self._fetch(side) for side in self._sums], float)
        sums -= np.reshape(_pulls(self.K * self._g, self._seen), sums.shape)
        return self._factor * self._turn(sums, -self._places).sum(axis=2)

    def _turn(self, weights: Array, places: Array) -> Array:
        return self.rotary.turn(weights, places) if self.rotary else weights


def _pulls(g: Any, y: Any) -> list[Any]:
    """The gradients of ⟨g, queries keysᵀ⟩ in y: the queries and keys, or the one for both."""
    return [(g + g.mT) @ y[0]] if len(y) == 1 else [g @ y[1], g.mT @ y[0]]


def blocks(n: int, size: int) -> Iterator[slice]:
    return (slice(start, min(start + size, n)) for start in range(0, n, size))
