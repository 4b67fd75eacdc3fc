"""The linear map 𝒜 from S to every sample's scores, and its adjoint.

    H_ab = (x_aᵀ S x_b − 𝟙_ab Tr(S C))/√d

Tokens are (n, T, d). Arrays of T × T matrices are (T, T, n): with the samples last, inner loops
are long. A softmax ignores a constant added to a row, so for it the keys are the T − 1 differences
x_b − x_T: at T = 2 that halves the work, to one n × d × d product forward and one back.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from hdattention.support.arrays import Array
from hdattention.support.compiled import compiled
from hdattention.support.errors import require


class Products:
    """𝒜 and its adjoint for a stack of matrices, on one block of samples after another.

    This is the general path, in any precision. With `shift`, scores are right only up to a constant
    in each row, and each row of a gradient must sum to zero.
    """

    rows = 512  # keys in a block: few enough that what is computed from them stays in cache

    def __init__(self, covariance: Array | None, shift: bool, dtype: type = np.float32) -> None:
        self.covariance, self.shift, self.dtype = covariance, shift, dtype

    def blocks(self, n: int, tokens: int) -> Iterator[slice]:
        """Slices of the n samples."""
        return blocks(n, max(1, self.rows // (tokens - self.shift)))

    def hold(self, x: Array) -> Any:
        """A block of tokens, in the form that `forward` takes."""
        return x

    def start(self, S: Array, factor: float = 1.0) -> None:
        """Apply `factor` · 𝒜 to S, (heads, d, d), from now on, and clear the adjoint's total."""
        heads, d, _ = S.shape
        # Products of numbers of order 1 keep clear of float32's slow subnormal range.
        size = math.sqrt(np.vdot(S, S)) or 1.0
        self._factor = factor / math.sqrt(d)
        self._scale = self._factor * size
        self._matrices = self._send(S.mT * (1 / size))
        self._centres = self._factor * centres(S, self.covariance)
        self._sum: Any = None
        self._traces = np.zeros(heads)

    def forward(self, x: Any) -> Array:
        """The scores of a block, (heads, T, T, samples) float64."""
        self._x = x = self._cast(x)
        n, T, d = x.shape
        self._keys = (x[:, :-1] - x[:, -1:] if self.shift else x).reshape(-1, d)
        products = (self._keys @ self._matrices).reshape(len(self._centres), n, -1, d)
        H = np.zeros((len(products), T, T, n))
        H[:, :, : T - self.shift] = self._fetch(x @ products.mT).transpose(0, 2, 3, 1)
        H *= self._scale
        H[:, range(T), range(T)] -= self._centres[:, None, None]
        return H

    def backward(self, g: Array) -> None:
        """Add the adjoint of g, on the block that `forward` last saw, to the total."""
        heads, T = g.shape[:2]
        queries = self._send(g[:, :, : T - self.shift].transpose(0, 3, 2, 1)) @ self._x
        self._add(queries.reshape(heads, *self._keys.shape))
        self._traces += np.einsum("haan->h", g)

    def total(self) -> Array:
        """The adjoint of every g since `start`, (heads, d, d) float64."""
        G = np.multiply(self._fetch(self._sum), self._factor, dtype=float)
        traces = self._factor * self._traces
        if self.covariance is not None:
            return G - traces[:, None, None] * self.covariance
        G.reshape(len(G), -1)[:, :: G.shape[1] + 1] -= traces[:, None]
        return G

    def _add(self, queries: Any) -> None:
        if self._sum is None:
            self._sum = queries.mT @ self._keys
        else:
            self._sum += queries.mT @ self._keys

    def _cast(self, x: Any) -> Any:
        return x.astype(self.dtype, copy=False)

    def _send(self, array: Array) -> Any:
        return array.astype(self.dtype, order="C")

    def _fetch(self, product: Any) -> Array:
        return product


class CompiledProducts(Products):
    """The same in float32, with the work on each sample compiled.

    Kernels write into arrays that they are given: returning one costs more than a small kernel.
    """

    def __init__(self, covariance: Array | None, shift: bool) -> None:
        super().__init__(covariance, shift)
        self._C = np.empty((0, 0)) if covariance is None else covariance.copy()

    def start(self, S: Array, factor: float = 1.0) -> None:
        S, self._factor = np.ascontiguousarray(S), factor / math.sqrt(S.shape[1])
        self._matrices, self._centres = np.empty(S.shape, np.float32), np.empty(len(S))
        self._scale = _prepare(S, self._C, self._factor, self._matrices, self._centres)
        self._sum, self._traces = None, np.zeros(len(S))

    def forward(self, x: Array) -> Array:
        self._x, (n, T, d) = x, x.shape
        if self.shift:
            self._keys = np.empty((n * (T - 1), d), np.float32)
            _differences(x, self._keys)
        else:
            self._keys = x.reshape(-1, d)
        self._products = self._keys @ self._matrices
        H = np.zeros((len(self._centres), T, T, n))
        _gather(x, self._products, self._scale, self._centres, H)
        return H

    def backward(self, g: Array) -> None:
        _scatter(self._x, g, self._products, self._traces)
        self._add(self._products)

    def total(self) -> Array:
        G = np.empty(self._sum.shape)
        _total(self._sum, self._C, self._factor, self._traces, G)
        return G


class TorchProducts(Products):
    """The same on a torch device, which holds the tokens; only small arrays travel."""

    rows = 2**14

    def __init__(self, covariance: Array | None, shift: bool, device: str) -> None:
        super().__init__(covariance, shift)
        self._torch, self._device = require("torch", "torch"), device

    def hold(self, x: Array) -> Any:
        return self._torch.from_numpy(x).to(self._device)

    def _cast(self, x: Any) -> Any:
        return x

    def _send(self, array: Array) -> Any:
        return self.hold(super()._send(array))

    def _fetch(self, product: Any) -> Array:
        return product.cpu().numpy()


def blocks(n: int, size: int) -> Iterator[slice]:
    return (slice(start, min(start + size, n)) for start in range(0, n, size))


def centres(S: Array, covariance: Array | None) -> Array:
    """Tr(S C) for each of a stack of matrices."""
    return S.trace(0, 1, 2) if covariance is None else S.reshape(len(S), -1) @ covariance.ravel()


def scores(x: Array, S: Array, covariance: Array | None = None) -> Array:
    """𝒜(S) for one matrix, (T, T, n), in float64."""
    products = Products(covariance, False, np.float64)
    products.start(S[None])
    parts = [products.forward(x[rows])[0] for rows in products.blocks(*x.shape[:2])]
    return np.concatenate(parts, axis=2)


def adjoint(x: Array, G: Array, covariance: Array | None = None) -> Array:
    """The d × d matrix M with ⟨M, S⟩ = ⟨G, scores(x, S)⟩ for every S; symmetric if each G is."""
    n, T, d = x.shape
    M = -np.trace(G).sum() * (np.eye(d) if covariance is None else covariance)
    for rows in blocks(n, max(1, Products.rows // T)):
        block = x[rows].astype(float)
        M += block.reshape(-1, d).T @ (G[..., rows].transpose(2, 0, 1) @ block).reshape(-1, d)
    return M / np.sqrt(d)


@compiled
def _prepare(S: Array, C: Array, factor: float, matrices: Array, centres: Array) -> float:
    """Write Sᵀ/‖S‖ into `matrices` and factor · Tr(S C) into `centres`; return factor · ‖S‖."""
    square = 0.0
    for entry in S.flat:
        square += entry * entry
    size = math.sqrt(square) or 1.0
    for h in range(len(S)):
        trace = 0.0
        for i in range(S.shape[1]):
            for j in range(S.shape[1]):
                matrices[h, i, j] = S[h, j, i] * (1 / size)
            for j in range(len(C)):
                trace += S[h, i, j] * C[i, j]
            trace += 0.0 if len(C) else S[h, i, i]
        centres[h] = factor * trace
    return factor * size


@compiled
def _total(sums: Array, C: Array, factor: float, traces: Array, G: Array) -> None:
    for h in range(len(G)):
        for i in range(G.shape[1]):
            for j in range(G.shape[1]):
                G[h, i, j] = factor * sums[h, i, j]
            for j in range(len(C)):
                G[h, i, j] -= factor * traces[h] * C[i, j]
            G[h, i, i] -= 0.0 if len(C) else factor * traces[h]


@compiled
def _differences(x: Array, keys: Array) -> None:
    n, T, d = x.shape
    for i in range(n):
        for b in range(T - 1):
            key, token, last = keys[i * (T - 1) + b], x[i, b], x[i, T - 1]
            for j in range(d):
                key[j] = token[j] - last[j]


@compiled
def _gather(x: Array, products: Array, scale: float, centres: Array, H: Array) -> None:
    """Write into H the scores from the products of S with each key, (heads, n · keys, d)."""
    n, T, d = x.shape
    keys = products.shape[1] // n
    for h in range(len(products)):
        for i in range(n):
            for b in range(keys):
                product = products[h, i * keys + b]
                # Two queries at a time share the loads; if T is odd the last comes twice.
                for a in range(0, T, 2):
                    other = min(a + 1, T - 1)
                    u, v, first, second = x[i, a], x[i, other], np.float32(0), np.float32(0)
                    for j in range(d):
                        first += u[j] * product[j]
                        second += v[j] * product[j]
                    H[h, a, b, i], H[h, other, b, i] = scale * first, scale * second
        for a in range(T):
            for i in range(n):
                H[h, a, a, i] -= centres[h]


@compiled
def _scatter(x: Array, g: Array, queries: Array, traces: Array) -> None:
    """Write Σ_a g_ab x_a for each key b into `queries`, and add Σ g_aa to `traces`."""
    n, T, d = x.shape
    keys = queries.shape[1] // n
    for h in range(len(queries)):
        for i in range(n):
            for b in range(keys):
                query = queries[h, i * keys + b]
                for a in range(0, T, 2):
                    other = min(a + 1, T - 1)
                    u, v, first = x[i, a], x[i, other], np.float32(g[h, a, b, i])
                    second = np.float32(g[h, other, b, i] if other > a else 0)
                    if a == 0:
                        for j in range(d):
                            query[j] = first * u[j] + second * v[j]
                    else:
                        for j in range(d):
                            query[j] += first * u[j] + second * v[j]
        trace = 0.0
        for a in range(T):
            for i in range(n):
                trace += g[h, a, a, i]
        traces[h] += trace
