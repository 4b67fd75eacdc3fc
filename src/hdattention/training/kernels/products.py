"""The twin of `scores.MatrixProducts` in float32. BLAS still does the two large products."""

import numpy as np

from hdattention.support.arrays import Array
from hdattention.support.compiled import compiled
from hdattention.training.scores import MatrixProducts


class CompiledProducts(MatrixProducts):
    def forward(self, x: Array) -> Array:
        self._x, (n, T, d) = x, x.shape
        if self.shift:
            self._keys = np.empty((n * (T - 1), d), np.float32)
            _differences(x, self._keys)
        else:
            self._keys = x.reshape(-1, d)
        self._S_keys = self._keys @ self._transposes
        H = np.zeros((len(self._centres), T, T, n))
        _gather(x, self._S_keys, self._scale, self._centres, self.K, H)
        return H

    def backward(self, g: Array) -> None:
        queries = self._S_keys  # its memory is free again, and still in cache
        _scatter(self._x, g, self.K, queries, self._centre_pulls)
        self._sum += queries.mT @ self._keys


@compiled
def _differences(x: Array, keys: Array) -> None:
    """Write x_b − x_T for each b < T into `keys`."""
    n, T, d = x.shape
    for i in range(n):
        for b in range(T - 1):
            key, token, last = keys[i * (T - 1) + b], x[i, b], x[i, T - 1]
            for j in range(d):
                key[j] = token[j] - last[j]


@compiled
def _gather(x: Array, S_keys: Array, scale: float, centres: Array, K: Array, H: Array) -> None:
    """Write into H the scores from the products of S with each key, (heads, n · keys, d)."""
    n, T, d = x.shape
    keys = S_keys.shape[1] // n
    for h in range(len(S_keys)):
        for i in range(n):
            for b in range(keys):
                S_key = S_keys[h, i * keys + b]
                # Two queries at a time share the loads; if T is odd the last comes twice.
                for a in range(0, T, 2):
                    other = min(a + 1, T - 1)
                    u, v = x[i, a], x[i, other]
                    first = second = np.float32(0)
                    for j in range(d):
                        first += u[j] * S_key[j]
                        second += v[j] * S_key[j]
                    H[h, a, b, i] = scale * first
                    H[h, other, b, i] = scale * second
        for a, b in np.ndindex(T, T):
            centre = centres[h] * K[a, b]
            if centre != 0:
                for i in range(n):
                    H[h, a, b, i] -= centre


@compiled
def _scatter(x: Array, g: Array, K: Array, queries: Array, centre_pulls: Array) -> None:
    """Write Σ_a g_ab x_a for each key b into `queries`, and add ⟨K, g⟩ to `centre_pulls`."""
    n, T, d = x.shape
    keys = queries.shape[1] // n
    for h in range(len(queries)):
        for i in range(n):
            for b in range(keys):
                query = queries[h, i * keys + b]
                # Two tokens at a time; if T is odd the last comes again with no weight.
                for a in range(0, T, 2):
                    other = min(a + 1, T - 1)
                    u, v = x[i, a], x[i, other]
                    first = np.float32(g[h, a, b, i])
                    second = np.float32(g[h, other, b, i] if other > a else 0)
                    if a == 0:
                        for j in range(d):
                            query[j] = first * u[j] + second * v[j]
                    else:
                        for j in range(d):
                            query[j] += first * u[j] + second * v[j]
        pull = 0.0
        for a, b in np.ndindex(T, T):
            if K[a, b] != 0:
                for i in range(n):
                    pull += K[a, b] * g[h, a, b, i]
        centre_pulls[h] += pull
