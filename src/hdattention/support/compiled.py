"""Kernels: functions that numba compiles and caches, or that stay plain Python without it.

This adds three things to `numba.njit(cache=True)`. numba is imported only when a kernel first
runs. Trouble with its cache never stops a computation. And each kernel is cached under a hash of
all that it uses: numba freezes in the constants and kernels of other files, but renews a kernel
only when its own file changes.
"""

import hashlib
import importlib.util
import math
from collections.abc import Callable
from contextlib import suppress
from enum import EnumType
from pathlib import Path
from traceback import walk_tb
from types import CodeType, FunctionType, ModuleType
from typing import Any, ClassVar, TypeVar, cast

import numpy as np

from hdattention.support.bytecode import behaviour, references

Kernel = TypeVar("Kernel", bound=Callable[..., Any])

# Without numba, as in a browser, each step runs in the NumPy form that stands beside its kernel.
AVAILABLE = importlib.util.find_spec("numba") is not None

# Sums may be reordered, so that loops vectorise. Infinities and NaN keep their meaning.
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract", "reassoc", "nsz", "arcp"}}


def compiled(function: Kernel) -> Kernel:
    """`function` as machine code, cached beside its source or else in the user's cache folder."""
    return _kernel(function, cache=True)


def inlined(function: Kernel) -> Kernel:
    """A piece of a kernel, which is compiled into each kernel that calls it.

    A call could reach another kernel's copy, rounded otherwise, depending on which loaded first.
    """
    return _kernel(function, forceinline=True)


def pasted(function: Kernel) -> Kernel:
    """A piece that takes a kernel as an argument. Pasted into its caller, it can be cached."""
    return _kernel(function, inline="always")


def _kernel(function: Kernel, **options: object) -> Kernel:
    return cast(Kernel, _Kernel(function, _OPTIONS | options)) if AVAILABLE else function


class _Kernel:
    """It stands for numba's dispatcher, which it makes at its first use."""

    dispatchers: ClassVar[dict["_Kernel", Any]] = {}
    cache_works = True

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        self.function = function
        self.options = options

    def __call__(self, *arguments: Any) -> Any:
        try:
            return self._dispatcher()(*arguments)
        except Exception as error:
            if not (_Kernel.cache_works and _raised_by_numba(error)):
                raise
        return self._without_cache(arguments)

    def __getattr__(self, name: str) -> Any:  # this is how numba calls it from another kernel
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self._dispatcher(), name)

    def _dispatcher(self) -> Any:
        if self not in _Kernel.dispatchers:
            import numba

            contents = hashlib.sha256(repr(_frozen_in(self)).encode()).hexdigest()[:12]
            self.function.__qualname__ = f"{self.function.__name__}_{contents}"  # names its files
            options = self.options if _Kernel.cache_works else self.options | {"cache": False}
            _Kernel.dispatchers[self] = numba.njit(self.function, **options)
        return _Kernel.dispatchers[self]

    def _without_cache(self, arguments: tuple[Any, ...]) -> Any:
        """Compile in memory from now on. If that helps, the next process starts a new cache."""
        folders = {each.stats.cache_path for each in _Kernel.dispatchers.values()} - {None}
        _Kernel.cache_works = False
        _Kernel.dispatchers.clear()
        result = self._dispatcher()(*arguments)
        for folder in folders:
            for index in Path(folder).glob("*.nbi"):
                with suppress(OSError):
                    index.unlink()
        return result


def _raised_by_numba(error: Exception) -> bool:
    """Whether it came from numba's own Python, and so before the kernel could touch its arrays."""
    frames = [frame for frame, _ in walk_tb(error.__traceback__)]
    return any(frame.f_globals.get("__package__") == "numba.core" for frame in frames)


def _frozen_in(value: object, callers: tuple[object, ...] = ()) -> object:
    """What numba makes of `value`, as plain values whose text is the same in every process."""
    if isinstance(value, _Kernel):
        if value in callers:  # it is recursive
            return value.function.__name__
        function = cast(FunctionType, value.function)
        parts = (value.options, function.__code__, function.__defaults__, references(function))
        return _frozen_in(parts, (*callers, value))
    if isinstance(value, CodeType):
        return _frozen_in(behaviour(value))
    if isinstance(value, dict):
        return _frozen_in(tuple(value.items()), callers)
    if isinstance(value, tuple):
        return [getattr(value, "_fields", ()), *(_frozen_in(item, callers) for item in value)]
    if isinstance(value, set | frozenset):  # whose order changes with Python's hash seed
        return sorted(map(repr, value))
    if isinstance(value, np.ndarray | np.generic):  # whose own text leaves out entries and digits
        return value.dtype.descr, value.shape, value.tobytes()
    if isinstance(value, EnumType):
        return repr(value.__members__)
    if isinstance(value, type) and hasattr(value, "_fields"):  # a named tuple
        return _frozen_in((value._fields, getattr(value, "_field_defaults", {})))
    if isinstance(value, ModuleType) or callable(value):  # numba has its own np.sum or math.log
        return getattr(value, "__name__", type(value).__name__)
    return repr(value)


@inlined
def exp(x: float) -> float:
    """e^x to 1e-14, for x clipped to ±300. It has no branch or call, so loops over it vectorise."""
    x = min(max(x, -300.0), 300.0)
    # e^x = 2^whole · e^r with |r| ≤ (log 2)/2, where twelve terms of Taylor's series are enough.
    whole = np.rint(x * (1 / math.log(2)))
    r = x - whole * math.log(2)
    low = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r / 120))))
    high = 1 / 720 + r * (1 / 5040 + r * (1 / 40320 + r * (1 / 362880 + r / 3628800)))
    high += r**5 / 39916800
    power = np.int64((np.int64(np.int32(whole)) + 1023) << 52)  # the bits of 2^whole
    return (low + r**6 * high) * power.view(np.float64)
