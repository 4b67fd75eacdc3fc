"""Compiling kernels with numba: once on each machine, however many processes ask at a time.

numba renews a cached kernel only when its own file changes, so a kernel calls no kernel of
another file except `exp`.
"""

import atexit
import math
import shutil
import tempfile
from collections.abc import Callable
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
from filelock import FileLock

Kernel = TypeVar("Kernel", bound=Callable[..., Any])

# Sums may be reordered, so that loops vectorise. Infinities and NaN keep their meaning.
_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc", "nsz", "arcp"},
}


class _Deferred:
    """A kernel that is made at its first use, so that reading from a store never imports numba."""

    def __init__(self, make: Callable[[Any], Any]) -> None:
        self._make = make

    @cached_property
    def _kernel(self) -> Any:
        import numba

        return self._make(numba)

    def __call__(self, *arguments: Any) -> Any:
        return self._kernel(*arguments)

    def __getattr__(self, name: str) -> Any:  # this is how numba calls it from another kernel
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self._kernel, name)


def compiled(function: Kernel) -> Kernel:
    """`function` as machine code, cached beside its source or else in the user's cache folder."""
    return cast(Kernel, _Deferred(partial(_cached, function)))


def inlined(function: Kernel) -> Kernel:
    """A piece of a kernel, which is compiled into each kernel that calls it."""
    return cast(Kernel, _Deferred(lambda numba: numba.njit(function, forceinline=True, **_OPTIONS)))


def pasted(function: Kernel) -> Kernel:
    """A piece that takes a kernel as an argument. Pasted into its caller, it can be cached."""
    return cast(Kernel, _Deferred(lambda numba: numba.njit(function, inline="always", **_OPTIONS)))


def _cached(function: Any, numba: Any) -> Any:
    if numba.config.DISABLE_JIT:
        return function
    try:
        kernel = numba.njit(function, cache=True, **_OPTIONS)
    except RuntimeError:  # neither folder can be written
        numba.config.CACHE_DIR = _scratch()
        kernel = numba.njit(function, cache=True, **_OPTIONS)
    load_or_compile, lock = kernel.compile, _lock(kernel.stats.cache_path)

    def in_turn(signature: Any) -> Any:
        with lock:  # whoever comes second finds the kernel in the cache
            return load_or_compile(signature)

    kernel.compile = in_turn
    return kernel


@inlined
def exp(x: float) -> float:
    """e^x to 1e-14, for x clipped to ±300. It has no branch or call, so loops over it vectorise."""
    x = min(max(x, -300.0), 300.0)
    whole = np.rint(x * (1 / math.log(2)))
    r = x - whole * math.log(2)
    low = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r / 120))))
    high = 1 / 720 + r * (1 / 5040 + r * (1 / 40320 + r * (1 / 362880 + r / 3628800)))
    high += r**5 / 39916800
    power = np.int64((np.int32(whole) + 1023) << 52)  # the bits of 2^whole
    return (low + r**6 * high) * power.view(np.float64)


@cache
def _lock(folder: str) -> FileLock:
    return FileLock(Path(folder, "compiling.lock"))


@cache
def _scratch() -> str:
    folder = tempfile.mkdtemp(prefix="hdattention-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder
