"""Targets, samples and test sets, kept for the next run that needs the same ones."""

from collections.abc import Callable, Hashable
from contextlib import suppress
from threading import RLock
from typing import Any, TypeVar

from cachetools import LRUCache

from hdattention.support.threads import one_thread

SHARED_BYTES = 200 * 10**6

Thing = TypeVar("Thing")

_kept: LRUCache[Hashable, Any] = LRUCache(SHARED_BYTES, getsizeof=lambda thing: thing.nbytes)
_lock = RLock()


def shared(
    key: Hashable, make: Callable[[], Thing], enough: Callable[[Thing], bool] = lambda _: True
) -> Thing:
    """What `make` gives, or gave for this key if that is `enough`. Nobody may change it.

    It is made on one thread, so that its rounding does not depend on who asked first.
    """
    with _lock:
        if key in _kept and enough(_kept[key]):
            return _kept[key]
        _kept.pop(key, None)
        with one_thread():
            thing = make()
        with suppress(ValueError):  # too large to keep
            _kept[key] = thing
        return thing


def forget() -> None:
    with _lock:
        _kept.clear()
