"""Compiling kernels with numba: once on each machine, however many processes ask at a time.

numba renews a cached kernel only when its own file changes, though it freezes in the constants and
kernels of other files. So each is cached under a name that stands for all that it uses. Trouble
with the cache never stops a computation.
"""

import hashlib
import importlib.util
import inspect
import math
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from traceback import walk_tb
from typing import Any, ClassVar, TypeVar, cast

import numpy as np
from filelock import FileLock

Kernel = TypeVar("Kernel", bound=Callable[..., Any])

# Without numba, as in a browser, each step runs in the NumPy form that stands beside its kernel.
AVAILABLE = importlib.util.find_spec("numba") is not None

# Sums may be reordered, so that loops vectorise. Infinities and NaN keep their meaning.
_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc", "nsz", "arcp"},
}
_PATIENCE_SECONDS = 120


class _Kernel:
    """It is made at its first use, so that reading from a store never imports numba."""

    made: ClassVar[dict["_Kernel", Any]] = {}
    cache_works = True

    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        self._function, self._options, self._loaded = function, _OPTIONS | options, False

    @property
    def _kernel(self) -> Any:
        if self not in self.made:
            import numba

            options = self._options if self.cache_works else self._options | {"cache": False}
            self._function.__qualname__ = f"{self._function.__name__}_{self._contents()}"
            self.made[self] = numba.njit(self._function, **options)
        return self.made[self]

    def _contents(self) -> str:
        """A hash of its code and options, and of the constants and kernels that it names."""
        code = self._function.__code__
        options = {
            name: sorted(v) if isinstance(v, set) else v for name, v in self._options.items()
        }
        parts: list[object] = [code.co_code, code.co_consts, code.co_names, options]
        for value in inspect.getclosurevars(self._function).globals.values():
            if isinstance(value, _Kernel):
                parts.append(value._contents())
            elif not inspect.ismodule(value):
                parts.append(value)
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:8]

    def __call__(self, *arguments: Any) -> Any:
        try:
            if self._loaded:
                return self._kernel(*arguments)
            with self._turn():  # whoever comes second finds the kernel in the cache
                result = self._kernel(*arguments)
        except Exception as error:
            # An error in numba's own Python came before the kernel could touch its arrays.
            modules = (
                frame.f_globals.get("__package__") for frame, _ in walk_tb(error.__traceback__)
            )
            if not (self.cache_works and "numba.core" in modules):
                raise
            result = self._without_cache(arguments)
        self._loaded = True
        return result

    def __getattr__(self, name: str) -> Any:  # this is how numba calls it from another kernel
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self._kernel, name)

    def _turn(self) -> ExitStack:
        """A lock that is made anew each time, since a forked process cannot use its parent's."""
        turn = ExitStack()
        if folder := _folder(self._kernel):
            with suppress(OSError, NotImplementedError):  # at worst it is compiled twice
                turn.enter_context(FileLock(Path(folder, "compiling.lock"), _PATIENCE_SECONDS))
        return turn

    def _without_cache(self, arguments: tuple[Any, ...]) -> Any:
        """Compile in memory from now on. If that helps, the next process starts a new cache."""
        folders = set(filter(None, map(_folder, self.made.values())))
        _Kernel.cache_works = False
        self.made.clear()
        result = self._kernel(*arguments)
        for folder in folders:
            with suppress(OSError):
                for index in Path(folder).glob("*.nbi"):
                    index.unlink()
        return result


def _folder(kernel: Any) -> str | None:
    """Where numba caches `kernel`. With NUMBA_DISABLE_JIT it is a plain function."""
    return kernel.stats.cache_path if hasattr(kernel, "stats") else None


def compiled(function: Kernel) -> Kernel:
    """`function` as machine code, cached beside its source or else in the user's cache folder."""
    return cast(Kernel, _Kernel(function, cache=True))


def inlined(function: Kernel) -> Kernel:
    """A piece of a kernel, which is compiled into each kernel that calls it.

    A call could reach another kernel's copy, rounded otherwise, depending on which loaded first.
    """
    return cast(Kernel, _Kernel(function, forceinline=True))


def pasted(function: Kernel) -> Kernel:
    """A piece that takes a kernel as an argument. Pasted into its caller, it can be cached."""
    return cast(Kernel, _Kernel(function, inline="always"))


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
