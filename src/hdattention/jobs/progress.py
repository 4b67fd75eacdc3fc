"""A bar with the time left for whoever is watching, and a plain line now and then for a log."""

import math
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import Enum, auto
from typing import Protocol, TextIO

from tqdm import tqdm

from hdattention.jobs.cores import in_a_pool

LOG_SECONDS = 30.0
QUIET_SECONDS = 0.5  # work that is over by then leaves no trace
_REDRAW_SECONDS = 1.0
_BAR = "{desc}: {percentage:.0f}% |{bar:20}| {elapsed} gone, {remaining} left{postfix}"
_LINE = "{desc}: {percentage:.0f}%, {elapsed} gone, {remaining} left{postfix}"


class Advance(Protocol):
    def __call__(self, amount: float = 1, note: str | None = None) -> None:
        """Count `amount` of the work as done, and show `note` at the end of the line."""


class _Watcher(Enum):
    NOBODY = auto()
    TERMINAL = auto()
    NOTEBOOK = auto()
    LOG = auto()


class _Meter(tqdm):
    monitor_interval = 0  # `progress` has a clock of its own


# tqdm's own lock is a semaphore, which a killed process leaves behind.
_Meter.set_lock(threading.RLock())


@contextmanager
def progress(
    label: str, total: float, poll: Callable[[Advance], None] = lambda advance: None
) -> Iterator[Advance]:
    """Give an `Advance`, which any thread may call as work is done.

    The amounts add up to `total`, and the time left assumes that each unit takes as long as any
    other. An executed notebook gets nothing. For work that cannot report by itself, `poll` is
    given the `Advance` each time that the progress is about to be shown.
    """
    watcher = _watcher()
    if watcher is _Watcher.NOBODY:
        yield lambda amount=1, note=None: None
        return
    meter = _meter(label, total, watcher)
    over, log = threading.Event(), sys.stderr  # as it is now, since the work may redirect it

    def advance(amount: float = 1, note: str | None = None) -> None:
        with meter.get_lock():
            if note is not None:
                meter.set_postfix_str(note, refresh=False)
            meter.n = min(meter.n + amount, total)  # the sum may round above it
            meter.update(0)

    def redraw() -> None:
        while not over.wait(_REDRAW_SECONDS):
            poll(advance)
            advance(0)

    def write_lines() -> None:
        while not over.wait(LOG_SECONDS):
            poll(advance)
            say(str(meter), log)

    clock = threading.Thread(target=write_lines if watcher is _Watcher.LOG else redraw, daemon=True)
    clock.start()
    try:
        yield advance
    finally:
        over.set()
        clock.join()
        meter.close()


def say(line: str, file: TextIO | None = None) -> None:
    """Print a line on `file` or standard error, above the bar if there is one."""
    file = file or sys.stderr
    turn = _Meter.external_write_mode(file) if file.isatty() else _Meter.get_lock()
    with turn:
        print(line, file=file, flush=True)


def _meter(label: str, total: float, watcher: _Watcher) -> _Meter:
    is_log = watcher is _Watcher.LOG
    return _Meter(
        desc=label,
        total=total,
        file=sys.stdout if watcher is _Watcher.NOTEBOOK else sys.stderr,
        bar_format=_LINE if is_log else _BAR,
        delay=math.inf if is_log else QUIET_SECONDS,  # in a log it never draws itself
        dynamic_ncols=watcher is _Watcher.TERMINAL,
        leave=False,
        miniters=0,
        smoothing=0,
    )


def _watcher() -> _Watcher:
    if os.environ.get("HDATTENTION_PROGRESS") == "0" or sys.stderr is None or in_a_pool():
        return _Watcher.NOBODY
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    request = getattr(shell, "parent_header", None)
    if request:
        # JupyterLab offers the kernel a keyboard; papermill, nbconvert and nbval do not.
        is_live = request["content"].get("allow_stdin")
        return _Watcher.NOTEBOOK if is_live else _Watcher.NOBODY
    return _Watcher.TERMINAL if sys.stderr.isatty() else _Watcher.LOG
