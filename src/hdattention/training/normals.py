"""NumPy's float32 Gaussians, bit for bit, but faster.

Drawing tokens is a fifth of a run, and most of "sgd". NumPy calls its generator through a pointer
and branches on each sign. This is the same generator (SFC64) and the same ziggurat in one loop.
"""

import math
from functools import cache
from typing import Any

import numpy as np

from hdattention.support.arrays import Array
from hdattention.support.compiled import compiled, inlined

_EDGE = 3.6541528853610088  # where the lowest of the ziggurat's 256 layers ends
_TAIL, _INVERSE_TAIL = np.float32(_EDGE), np.float32(1 / _EDGE)


class Stream(np.random.Generator):
    """A generator on SFC64."""

    def standard_normal(self, size: Any = None, dtype: Any = np.float64, out: Any = None) -> Any:
        if dtype is not np.float32:
            return super().standard_normal(size, dtype, out)
        out = np.empty(size, np.float32) if out is None else out
        saved: Any = self.bit_generator.state
        spare = np.array([saved["has_uint32"], saved["uinteger"]], np.uint64)
        state = np.concatenate([saved["state"]["state"], spare])
        _fill(state, np.frombuffer(out, np.float32), *_layers())
        saved["state"]["state"] = state[:4]
        saved["has_uint32"], saved["uinteger"] = state[4:].tolist()
        self.bit_generator.state = saved
        return out


@cache
def _layers() -> tuple[Array, Array, Array]:
    """Each layer's signed widths, its height, and the position up to which a draw is accepted.

    All layers have one area, and each edge follows from the one below (Marsaglia and Tsang, 2000).
    """
    edges = [_EDGE]
    area = _EDGE * _density(_EDGE) + math.sqrt(math.pi / 2) * math.erfc(_EDGE / math.sqrt(2))
    for _ in range(254):
        edges.append(math.sqrt(-2 * math.log(area / edges[-1] + _density(edges[-1]))))
    edges.reverse()
    widths = np.array([area / _density(_EDGE), *edges]) / 2**23
    inner = np.rint([_EDGE, 0, *edges[:-1]] / widths)
    heights = _density(np.array([0, *edges]))
    return np.r_[widths, -widths].astype("f4"), heights.astype("f4"), inner.astype("u4")


def _density(x: Any) -> Any:
    return np.exp(-x * x / 2)


@compiled
def _fill(state: Array, out: Array, widths: Array, heights: Array, inner: Array) -> None:
    s = (state[0], state[1], state[2], state[3], state[4], state[5])
    for i in range(len(out)):
        while True:
            bits, s = _next(s)
            layer, position = bits & 255, bits >> 9
            x = np.float32(position) * widths[bits & 511]
            if position < inner[layer]:
                break
            # Here `abs` only keeps a product and a sum from being fused, and so rounded otherwise.
            if layer == 0:
                beyond, s = _tail(s)
                x = -(_TAIL + abs(beyond)) if position & 256 else _TAIL + abs(beyond)
                break
            u, s = _uniform(s)
            height = abs((heights[layer - 1] - heights[layer]) * u) + heights[layer]
            if height < math.exp(-0.5 * x * x):
                break
        out[i] = x
    for i in range(6):
        state[i] = s[i]


@inlined
def _tail(s: Any) -> tuple[Any, Any]:
    """How far beyond the lowest layer a draw lies, by Marsaglia's method, and the new state."""
    while True:
        u, s = _uniform(s)
        v, s = _uniform(s)
        beyond = -_INVERSE_TAIL * np.log1p(-u)
        if -2 * np.log1p(-v) > beyond * beyond:
            return beyond, s


@inlined
def _next(s: Any) -> tuple[Any, Any]:
    """32 bits and the new state, which ends with whether it has a spare half word, and that."""
    a, b, c, count, has_spare, spare = s
    if has_spare:
        return np.int64(spare), (a, b, c, count, np.uint64(0), spare)
    word, one = a + b + count, np.uint64(1)
    rotated = (c << np.uint64(24)) | (c >> np.uint64(40))
    a, b = b ^ (b >> np.uint64(11)), c + (c << np.uint64(3))
    return np.int64(np.uint32(word)), (
        a,
        b,
        rotated + word,
        count + one,
        one,
        word >> np.uint64(32),
    )


@inlined
def _uniform(s: Any) -> tuple[Any, Any]:
    bits, s = _next(s)
    return np.float32(bits >> 8) * np.float32(2**-24), s
