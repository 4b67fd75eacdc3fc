"""Samples that nearly repeat another, or overlap it, more often than chance would have it.

Tokens from a small vocabulary meet again by chance, and they will in new samples too. So each count
is held against that of samples whose tokens have been shuffled, one position at a time.
"""

import numpy as np
from scipy.sparse import coo_array, csgraph
from scipy.spatial import KDTree

from hdattention.support.arrays import Array

_SKETCH = 12  # random directions: enough to keep distances, and few enough for a tree
_NEAR = 0.25  # of the distance from an independent sample to its nearest neighbour
_NEIGHBOURS = 8  # more copies than this are joined through each other
_ROUNDED = 0.01  # of a column's size: a smaller spread may be round-off, and is not magnified
_BEYOND_CHANCE = 2  # times the count after shuffling
_OVERLAPPING = 0.5  # the share of samples that must run on into another
_RUNS = 20  # into which a chain of overlapping samples is cut; they overlap only at their ends


def components(count: int, first: Array, second: Array) -> Array:
    """A number for each of `count` things, which those that these pairs link have in common."""
    return csgraph.connected_components(_graph(count, first, second), directed=False)[1]


def copies(x: Array) -> Array:
    """A number for each sample, which it shares with those that it nearly repeats."""
    (n, T, _), rng = x.shape, np.random.default_rng(0)
    parts = _sketches(x, rng)
    sketch = parts.sum(axis=1)
    radius = _NEAR * _spacing(sketch, rng)
    found = _clusters(sketch, radius)
    repeated = n - len(np.unique(found))
    if repeated == 0 or T == 1:  # one token cannot be shuffled
        return found
    by_chance = n - len(np.unique(_clusters(_shuffled(parts, rng).sum(axis=1), radius)))
    return found if repeated > _BEYOND_CHANCE * by_chance else np.arange(n)


def runs(x: Array) -> Array:
    """A number for each sample. If they are sliding windows, neighbours share theirs."""
    (n, T, d), rng = x.shape, np.random.default_rng(0)
    # A token's name is a random sum of its bits. Such sums wrap round, and so are exact.
    names = np.einsum("nai,i->na", x.view(np.uint32), _odd_numbers(d, rng))
    shuffled = _shuffled(names, rng)
    for shared in range(T - 1, 1, -1):  # one token in common is no sign of a shared text
        factors = _odd_numbers(shared, rng)
        first, second = _successors(names, factors)
        if len(first) < _OVERLAPPING * n:
            continue
        if len(first) > _BEYOND_CHANCE * len(_successors(shuffled, factors)[0]):
            order = csgraph.reverse_cuthill_mckee(_graph(n, first, second).tocsr())
            run = np.argsort(order) * _RUNS // n  # that order follows each chain
            within = run[first] == run[second]
            return components(n, first[within], second[within])
    return np.arange(n)


def _graph(count: int, first: Array, second: Array) -> coo_array:
    ends = first.astype(np.int32), second.astype(np.int32)
    return coo_array((np.ones(len(first)), ends), shape=(count, count))


def _sketches(x: Array, rng: np.random.Generator) -> Array:
    """Each token's part in a random projection of its sample, with every column in its own unit."""
    n, T, d = x.shape
    squares = np.einsum("nai,nai->i", x, x, dtype=float) / (n * T)
    variances = np.abs(squares - x.mean(axis=(0, 1), dtype=float) ** 2)
    units = np.sqrt(variances + _ROUNDED**2 * squares)
    directions = rng.standard_normal((T, d, _SKETCH)) / np.where(units > 0, units, 1)[:, None]
    return (x.swapaxes(0, 1) @ directions.astype(np.float32)).swapaxes(0, 1).astype(float)


def _spacing(sketch: Array, rng: np.random.Generator) -> float:
    """About how far apart n independent points would be that filled as many dimensions."""
    n = len(sketch)
    steps = sketch - sketch[rng.permutation(n)]
    distances = np.linalg.norm(steps, axis=1)
    if not distances.any():
        return 1.0
    directions = steps[distances > 0] / distances[distances > 0, None]
    shares = directions.T @ directions / len(directions)
    dimensions = 1 / np.sum(shares**2)
    return float(np.median(distances[distances > 0]) * n ** (-1 / dimensions))


def _clusters(points: Array, radius: float) -> Array:
    distinct, which = np.unique(points, axis=0, return_inverse=True)  # a tree cannot split equals
    distances, others = KDTree(distinct).query(distinct, _NEIGHBOURS, distance_upper_bound=radius)
    near = np.isfinite(distances)
    return components(len(distinct), np.nonzero(near)[0], others[near])[which]


def _shuffled(tokens: Array, rng: np.random.Generator) -> Array:
    return np.stack([rng.permutation(place) for place in tokens.swapaxes(0, 1)], axis=1)


def _odd_numbers(count: int, rng: np.random.Generator) -> Array:
    return 2 * rng.integers(2**62, size=count, dtype=np.uint64) + 1


def _successors(names: Array, factors: Array) -> tuple[Array, Array]:
    """The samples that end as another begins, over as many tokens as `factors`; and those."""
    shared = len(factors)
    beginnings, ends = names[:, :shared] @ factors, names[:, -shared:] @ factors
    order = np.argsort(beginnings)
    candidates = order[np.searchsorted(beginnings[order], ends).clip(max=len(names) - 1)]
    (first,) = np.nonzero((beginnings[candidates] == ends) & (candidates != np.arange(len(names))))
    return first, candidates[first]
