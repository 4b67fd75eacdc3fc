"""Targets, samples and test sets, kept for the next run that needs the same ones."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from threading import RLock
from typing import Protocol, TypeVar, cast

from hdattention.support.threads import one_thread

SHARED_BYTES = 200 * 10**6


class Weighed(Protocol):
    @property
    def nbytes(self) -> int: ...


Thing = TypeVar("Thing", bound=Weighed)

_kept: OrderedDict[Hashable, Weighed] = OrderedDict()  # the one that was used last comes last
_lock = RLock()


def shared(
    key: Hashable, make: Callable[[], Thing], enough: Callable[[Thing], bool] = lambda _: True
) -> Thing:
    """What `make` gives, or gave for this key if that is `enough`. Nobody may change it.

    It is made on one thread, so that its rounding does not depend on who asked first.
    """
    with _lock:
        if key in _kept and enough(cast(Thing, _kept[key])):
            _kept.move_to_end(key)
            return cast(Thing, _kept[key])
        _kept.pop(key, None)
        with one_thread():
            thing = make()
        if thing.nbytes <= SHARED_BYTES:
            _kept[key] = thing
            while sum(each.nbytes for each in _kept.values()) > SHARED_BYTES:
                _kept.popitem(last=False)
        return thing


def forget() -> None:
    with _lock:
        _kept.clear()
