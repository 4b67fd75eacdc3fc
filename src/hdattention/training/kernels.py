"""The work on each sample in `scores.CompiledProducts`, whose NumPy twin is `scores.Products`.

Kernels write into arrays that they are given: returning one costs more than a small kernel.
"""

import math

import numpy as np

from hdattention.support.arrays import Array
from hdattention.support.compiled import compiled


@compiled
def prepare(S: Array, C: Array, factor: float, matrices: Array, centres: Array) -> float:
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
def total(sums: Array, C: Array, factor: float, traces: Array, G: Array) -> None:
    for h in range(len(G)):
        for i in range(G.shape[1]):
            for j in range(G.shape[1]):
                G[h, i, j] = factor * sums[h, i, j]
            for j in range(len(C)):
                G[h, i, j] -= factor * traces[h] * C[i, j]
            G[h, i, i] -= 0.0 if len(C) else factor * traces[h]


@compiled
def differences(x: Array, keys: Array) -> None:
    n, T, d = x.shape
    for i in range(n):
        for b in range(T - 1):
            key, token, last = keys[i * (T - 1) + b], x[i, b], x[i, T - 1]
            for j in range(d):
                key[j] = token[j] - last[j]


@compiled
def gather(x: Array, products: Array, scale: float, centres: Array, K: Array, H: Array) -> None:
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
        for a, b in np.ndindex(T, T):
            centre = centres[h] * K[a, b]
            for i in range(n if centre else 0):
                H[h, a, b, i] -= centre


@compiled
def scatter(x: Array, g: Array, K: Array, queries: Array, traces: Array) -> None:
    """Write Σ_a g_ab x_a for each key b into `queries`, and add ⟨K, g⟩ to `traces`."""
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
        for a, b in np.ndindex(T, T):
            for i in range(n if K[a, b] else 0):
                trace += K[a, b] * g[h, a, b, i]
        traces[h] += trace
