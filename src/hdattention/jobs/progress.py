"""A bar with the time left for whoever is watching, and a plain line now and then for a log."""

import math
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

from hdattention.jobs.cores import in_a_pool

LOG_SECONDS = 30.0
QUIET_SECONDS = 0.5  # work that is over by then leaves no trace
_REDRAW_SECONDS = 1.0
_TIMES = "{elapsed} gone, {remaining} left{postfix}"


class _Meter(tqdm):
    monitor_interval = 0


# tqdm's own lock is a semaphore, which a killed process leaves behind.
_Meter.set_lock(threading.RLock())


@contextmanager
def progress(label: str, total: float) -> Iterator[Callable[..., None]]:
    """Give `advance(amount=1, note=None)`, which any thread may call as work is done.

    The amounts add up to `total`, and the time left assumes that each unit takes as long as any
    other. The latest `note` is shown at the end of the line. An executed notebook gets nothing.
    """
    watcher = _watcher()
    if watcher is None:
        yield lambda amount=1, note=None: None
        return
    log = watcher == "log"
    meter = _Meter(
        desc=label,
        total=total,
        file=sys.stdout if watcher == "notebook" else sys.stderr,
        bar_format="{desc}: {percentage:.0f}%" + (", " if log else " |{bar:20}| ") + _TIMES,
        delay=math.inf if log else QUIET_SECONDS,
        dynamic_ncols=watcher == "terminal",
        leave=False,
        miniters=0,
        smoothing=0,
    )
    over = threading.Event()

    def advance(amount: float = 1, note: str | None = None) -> None:
        with meter.get_lock():
            if note is not None:
                meter.set_postfix_str(note, refresh=False)
            meter.n = min(meter.n + amount, total)
            meter.update(0)

    def keep_time() -> None:
        while not over.wait(LOG_SECONDS if log else _REDRAW_SECONDS):
            say(str(meter)) if log else advance(0)

    clock = threading.Thread(target=keep_time, daemon=True)
    clock.start()
    try:
        yield advance
    finally:
        over.set()
        clock.join()
        meter.close()


def say(line: str) -> None:
    """Print a line on standard error, above the bar if there is one."""
    with _Meter.external_write_mode(sys.stderr) if sys.stderr.isatty() else _Meter.get_lock():
        print(line, file=sys.stderr, flush=True)


def _watcher() -> str | None:
    if os.environ.get("HDATTENTION_PROGRESS") == "0" or sys.stderr is None or in_a_pool():
        return None
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if request := getattr(shell, "parent_header", None):
        # JupyterLab offers the kernel a keyboard; papermill, nbconvert and nbval do not.
        return "notebook" if request["content"].get("allow_stdin") else None
    return "terminal" if sys.stderr.isatty() else "log"
