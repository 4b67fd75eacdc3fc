"""The map 𝒜 from a head's weights to every sample's scores, and its adjoint.

    H_ab = (x_aᵀ S_{a−b} x_b − K_ab Tr(S_{a−b} C))/√d

`weights` are a stack of matrices S, (heads, d, d), or their factors W or U and V,
(1 or 2, heads, d, p). Only factors can be turned, so that S depends on a − b.

A softmax ignores a constant added to a row, so for it the keys are the T − 1 differences
x_b − x_T: at T = 2 that halves the work, to one n × d × d product forward and one back.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hdattention.model.positions import Rotary
from hdattention.model.tensors import ArrayOrTensor
from hdattention.support.arrays import Array
from hdattention.training.devices import Device
from hdattention.training.samples import blocks

# On a CPU a block is so small that what is computed from it stays in cache, yet large enough for
# fast products. A torch device has a cost for each call, and gets few large blocks.
_CACHED_ENTRIES = 2**16
_LEAST_KEYS = 512
_TORCH_KEYS = 2**14
_FACTOR_SAMPLES = 256
_TORCH_FACTOR_SAMPLES = 2**12
_MOMENT_TOKENS = 2048  # that are widened to float64 at a time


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


def are_factors(weights: Array) -> bool:
    return weights.ndim == 4


def key_moment(scoring: Scoring, x: Array) -> Array | None:
    """The second moment of the keys' differences, if those are all that the loss sees; else None.

    It is C for independent tokens with no mean. Keys that turn do not lose their mean.
    """
    if scoring.C is None or not scoring.shift or scoring.rotary:
        return None
    n, T, d = x.shape
    total = np.zeros((d, d))
    for rows in blocks(n, max(_MOMENT_TOKENS // T, 1)):
        differences = (x[rows] - x[rows].mean(axis=1, keepdims=True, dtype=float)).reshape(-1, d)
        total += differences.T @ differences
    return total / (n * (T - 1))


class Products:
    """𝒜 and its adjoint. A pass is `start`, `forward` and `backward` by blocks, and `total`."""

    def __init__(self, scoring: Scoring, device: Device) -> None:
        self.K, self.C, self.shift, self.rotary = scoring
        self.device = device

    def blocks(self, n: int, d: int) -> Iterator[slice]:
        """Slices of n samples, of the size that suits these products."""
        raise NotImplementedError

    def start(self, weights: Array, factor: float = 1.0) -> None:
        """Apply `factor` · 𝒜 to these weights from now on, and clear the adjoint's total."""
        raise NotImplementedError

    def forward(self, x: ArrayOrTensor) -> Array:
        """The scores of a block that the device holds, (heads, T, T, samples) float64."""
        raise NotImplementedError

    def backward(self, g: Array) -> None:
        """Add the adjoint of g, on the block that `forward` last saw, to the total."""
        raise NotImplementedError

    def total(self) -> Array:
        """The adjoint of every g since `start`, float64, in the shape of the weights."""
        raise NotImplementedError


class MatrixProducts(Products):
    """For a stack of matrices S."""

    def __init__(self, scoring: Scoring, device: Device) -> None:
        super().__init__(scoring, device)
        T = len(self.K)
        self._key_count = T - 1 if self.shift else T

    def blocks(self, n: int, d: int) -> Iterator[slice]:
        keys = max(_LEAST_KEYS, _CACHED_ENTRIES // d) if self.device.is_numpy else _TORCH_KEYS
        return blocks(n, keys // self._key_count)

    def start(self, weights: Array, factor: float = 1.0) -> None:
        S, (heads, d, _) = weights, weights.shape
        # Products of numbers of order 1 keep clear of float32's slow subnormal range.
        size = math.sqrt(np.vdot(S, S)) or 1.0
        self._factor = factor / math.sqrt(d)
        self._scale = self._factor * size
        self._transposes = self.device.send(S.mT * (1 / size))
        traces = S.trace(axis1=1, axis2=2) if self.C is None else np.tensordot(S, self.C)
        self._centres = self._factor * traces
        self._sum: ArrayOrTensor = 0  # Σ g_ab x_a x_bᵀ
        self._centre_pulls = np.zeros(heads)  # Σ g_ab K_ab

    def forward(self, x: ArrayOrTensor) -> Array:
        self._x = x = self.device.widen(x)
        heads, (n, T, d) = len(self._centres), x.shape
        self._keys = (x[:, :-1] - x[:, -1:] if self.shift else x).reshape(-1, d)
        S_keys = (self._keys @ self._transposes).reshape(heads, n, self._key_count, d)
        H = np.zeros((heads, T, T, n))
        H[:, :, : self._key_count] = np.moveaxis(self.device.fetch(x @ S_keys.mT), 1, -1)
        return self._scale * H - np.multiply.outer(self._centres, self.K)[..., None]

    def backward(self, g: Array) -> None:
        by_key = np.einsum("habn->hnba", g[:, :, : self._key_count])
        queries = self.device.send(by_key) @ self._x  # Σ_a g_ab x_a
        self._sum += queries.reshape(len(g), *self._keys.shape).mT @ self._keys
        self._centre_pulls += np.einsum("habn,ab->h", g, self.K)

    def total(self) -> Array:
        G = self.device.fetch(self._sum).astype(float)
        if self.C is None:
            diagonals = np.einsum("hii->hi", G)  # a view, which spares forming C = 𝟙
            diagonals -= self._centre_pulls[:, None]
        else:
            G -= np.multiply.outer(self._centre_pulls, self.C)
        G *= self._factor
        return G


class FactorProducts(Products):
    """Through the queries x U and the keys x V, with S never formed.

    Arrays have a first axis over the *sides*: queries and keys, or one side if the two are tied.
    The weights are turned once for each place, and not the queries of each sample. The mean of the
    scores is like one more sample, whose queries and keys are those weights, flattened.
    """

    def blocks(self, n: int, d: int) -> Iterator[slice]:
        return blocks(n, _FACTOR_SAMPLES if self.device.is_numpy else _TORCH_FACTOR_SAMPLES)

    def start(self, weights: Array, factor: float = 1.0) -> None:
        (sides, heads, d, p), T = weights.shape, len(self.K)
        self._factor = factor / (d * math.sqrt(p))
        self._places = np.arange(T)[:, None]
        turned = self._turn(weights[:, :, None].repeat(T, axis=2), self._places)
        self._weights = self.device.send(turned)  # (sides, heads, T, d, p)
        C_turned = self.C @ turned if self.C is not None and self.K.any() else turned
        self._C_weights = C_turned.reshape(sides, heads, T, d * p)
        self._means = self.K * (self._C_weights[0] @ turned[-1].reshape(heads, T, d * p).mT)
        self._sums: list[ArrayOrTensor] = [0] * sides
        self._g_sum = np.zeros((heads, T, T))

    def forward(self, x: ArrayOrTensor) -> Array:
        self._x = self.device.widen(x).swapaxes(0, 1)  # (T, n, d)
        self._projected = (self._x @ self._weights).swapaxes(2, 3)  # (sides, heads, n, T, p)
        queries, keys = self._projected[0], self._projected[-1]
        H = np.moveaxis(self.device.fetch(queries @ keys.mT), 1, -1)
        return self._factor * np.subtract(H, self._means[..., None], order="C")

    def backward(self, g: Array) -> None:
        pulls = _pulls(self.device.send(np.moveaxis(g, -1, 1)), self._projected)
        for side, pull in enumerate(pulls):
            self._sums[side] += self._x.mT @ pull.swapaxes(1, 2)
        self._g_sum += g.sum(axis=-1)

    def total(self) -> Array:
        sums = np.array([self.device.fetch(side) for side in self._sums], float)
        sums -= np.reshape(_pulls(self.K * self._g_sum, self._C_weights), sums.shape)
        return self._factor * self._turn(sums, -self._places).sum(axis=2)

    def _turn(self, weights: Array, places: Array) -> Array:
        return self.rotary.turn(weights, places) if self.rotary else weights


def _pulls(g: ArrayOrTensor, sides: ArrayOrTensor) -> list[ArrayOrTensor]:
    """The gradients of ⟨g, queries keysᵀ⟩ in each of the sides."""
    if len(sides) == 1:
        return [(g + g.mT) @ sides[0]]
    queries, keys = sides
    return [g @ keys, g.mT @ queries]
