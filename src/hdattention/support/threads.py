"""Work on one thread, since the number of threads changes how sums are rounded.

Several of the caller's threads may do so at once, and end in any order. The limits of torch, OpenMP
and MKL are each thread's own. That of any other BLAS is the process's, so the last to end lifts it.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from threadpoolctl import LibController, ThreadpoolController

_lock = threading.Lock()
_blas_holders: list[int] = []  # a thread's id, for each block that is open in it
_blas_before: dict[str, tuple[LibController, int]] = {}  # by the library's file
_torch_before: dict[int, int] = {}  # by the id of each thread that holds torch to one


@contextmanager
def one_thread() -> Iterator[None]:
    """Limit BLAS, OpenMP and torch to one thread."""
    libraries = _libraries(len(sys.modules))
    # torch comes first: under OpenMP's limit it no longer tells its own number.
    with one_torch_thread():
        if libraries is None:
            yield
        else:
            own = libraries.select(user_api="openmp", threading_layer="openmp", internal_api="mkl")
            shared = [each for each in libraries.lib_controllers if each not in own.lib_controllers]
            with own.limit(limits=1), _one_blas_thread(shared):
                yield


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """As `one_thread` for torch alone, if it is loaded. It is quick enough for an inner loop."""
    torch, thread = sys.modules.get("torch"), threading.get_ident()
    # While another thread is still importing torch, the module lacks its functions.
    if torch is None or not hasattr(torch, "set_num_threads") or thread in _torch_before:
        yield
        return
    with _lock:
        # A thread that first uses torch under another's limit starts with that limit.
        before = max([torch.get_num_threads(), *_torch_before.values()])
        _torch_before[thread] = before
        if before > 1:
            torch.set_num_threads(1)
    try:
        yield
    finally:
        with _lock:
            del _torch_before[thread]
            if before > 1:
                torch.set_num_threads(before)


@contextmanager
def _one_blas_thread(libraries: list[LibController]) -> Iterator[None]:
    thread = threading.get_ident()
    with _lock:
        _blas_holders.append(thread)
        for library in libraries:
            _blas_before.setdefault(library.filepath, (library, library.num_threads))
            _set_threads(library, 1)
    try:
        yield
    finally:
        with _lock:
            _blas_holders.remove(thread)
            if not _blas_holders:
                for library, before in _blas_before.values():
                    _set_threads(library, before)
                _blas_before.clear()


def _set_threads(library: LibController, count: int) -> None:
    from threadpoolctl import OpenBLASController

    library.set_num_threads(count)
    # Or else threadpoolctl would ignore every other thread from now on.
    OpenBLASController.clear_controlling_thread()


@lru_cache(maxsize=1)
def _libraries(modules: int) -> ThreadpoolController | None:
    """Those that are loaded. Finding them takes as long as a small task, and only an import can
    add one, so they are found anew only when the number of `modules` has changed.
    """
    try:
        from threadpoolctl import ThreadpoolController
    except ModuleNotFoundError:  # as in a browser, which has one thread anyway
        return None
    with suppress(ModuleNotFoundError):
        import scipy.linalg  # noqa: F401  it has a BLAS of its own, which must not arrive in mid-task
    return ThreadpoolController()
