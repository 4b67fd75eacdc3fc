"""Warnings that read the same on every machine, and that can be kept and given again.

`warnings.catch_warnings` is of no use here. It swaps the state of the whole process, so two threads
that leave it out of order restore each other's. These blocks add one entry, and take that one out.
"""

import re
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, cast

from hdattention.support.caveats import CaveatWarning

# The other categories, such as deprecations, are about code and not about a result.
_ABOUT_RESULTS = (RuntimeWarning, UserWarning)


def warn(message: str | Warning, category: type[Warning] = RuntimeWarning) -> None:
    """Give a warning with no file name, which in a notebook would differ at every run."""
    warnings.warn_explicit(message, category, filename="hdattention", lineno=0)


@dataclass(frozen=True, order=True)
class Notice:
    """A warning as text, which can go to another process or into a file.

    Attributes:
        text: its message.
        categories: its category and then that one's bases, each as "module.Name".
    """

    text: str
    categories: tuple[str, ...] = ()

    @property
    def is_caveat(self) -> bool:
        return _name(CaveatWarning) in self.categories

    def give(self) -> None:
        """Warn in the first of its categories that this process has loaded."""
        warn(self._as_warning())

    def _as_warning(self) -> Warning:
        for name in self.categories:
            module, _, attribute = name.rpartition(".")
            category = getattr(sys.modules.get(module), attribute, None)
            if isinstance(category, type) and issubclass(category, Warning):
                with suppress(TypeError):  # it takes more than a message
                    return category(self.text)
        return RuntimeWarning(self.text)


def _name(category: type) -> str:
    return f"{category.__module__}.{category.__qualname__}"


@contextmanager
def recording() -> Iterator[list[Notice]]:
    """Collect this thread's warnings about results, whatever the filters, and show none of them."""
    recorder = _Recorder()

    class Matcher(type):
        def __subclasscheck__(cls, category: type) -> bool:
            return recorder.hears(category)

    # To a filter, the warnings that the recorder hears are the subclasses of this category.
    heard = cast(type[Warning], Matcher("Heard", (Warning,), {}))
    with _lock:
        recorder.start()
        warnings.simplefilter("always", heard)
        filters = _filters()
    try:
        yield recorder.notices
    finally:
        with _lock:
            recorder.stop()
            _remove(("always", None, heard, None, 0), filters)


@contextmanager
def ignoring(start: str = "", category: type[Warning] = Warning) -> Iterator[None]:
    """Ignore, in every thread, the warnings of this category whose message has this start."""
    entry = ("ignore", re.compile(re.escape(start)), category, None, 0)
    filters = _filters()
    filters.insert(0, entry)  # `filterwarnings` would merge it with that of another thread
    try:
        yield
    finally:
        _remove(entry, filters)


def _filters() -> list[tuple[object, ...]]:
    return cast(list[tuple[object, ...]], warnings.filters)


def _remove(entry: tuple[object, ...], filters: list[tuple[object, ...]]) -> None:
    with suppress(ValueError):  # the filters were reset meanwhile
        filters.remove(entry)


class _Recorder:
    """A `warnings.showwarning` that keeps one thread's warnings, and passes all others on."""

    passes_to: Callable[..., None]

    def __init__(self) -> None:
        self.notices: list[Notice] = []
        self._thread = threading.get_ident()

    def start(self) -> None:
        self.passes_to = warnings.showwarning
        warnings.showwarning = self
        _recorders.append(self)

    def stop(self) -> None:
        """Leave the chain of recorders, wherever in it this one stands."""
        _recorders.remove(self)
        if warnings.showwarning is self:
            warnings.showwarning = self.passes_to
        for other in _recorders:
            if other.passes_to is self:
                other.passes_to = self.passes_to

    def hears(self, category: type) -> bool:
        listening = self in _recorders and self._thread == threading.get_ident()
        return listening and issubclass(category, _ABOUT_RESULTS)

    def __call__(self, message: Warning | str, category: type, *place: Any, **more: Any) -> None:
        if not self.hears(category):
            self.passes_to(message, category, *place, **more)
            return
        bases = [base for base in category.__mro__ if issubclass(base, _ABOUT_RESULTS)]
        notice = Notice(str(message), tuple(map(_name, bases)))
        if notice not in self.notices:
            self.notices.append(notice)


_recorders: list[_Recorder] = []
_lock = threading.Lock()
