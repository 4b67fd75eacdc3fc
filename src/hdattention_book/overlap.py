"""Runs chapters side by side, so that one's drawing does not leave the other cores idle."""

import contextlib
import os
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from itertools import islice
from pathlib import Path
from unittest.mock import patch

from hdattention.jobs.cores import SHARERS, THREADS, cores
from hdattention.jobs.progress import progress
from hdattention.training.limits import memory_limit
from hdattention_book.execution import Execution
from hdattention_book.kernel import Kernel

CHAPTER_BYTES = 2.5e9  # a kernel with its largest run or model, at the standard profile


def at_once(profile: str) -> int:
    """A chapter for each core that has the memory. At `paper` one run may need all of it."""
    return 1 if profile == "paper" else max(min(cores(), int(memory_limit() / CHAPTER_BYTES)), 1)


@contextlib.contextmanager
def running(
    runs: list[Execution],
    folder: Path,
    slots: int,
    started: Callable[[Execution], None],
    ended: Callable[[Execution], None],
) -> Iterator[None]:
    """Execute `runs`, `slots` at once. The body runs in the first slot that no chapter needs."""
    slots = max(min(slots, len(runs)), 1)
    threads = {name: os.environ.get(name, str(max(cores() // slots, 1))) for name in THREADS}
    # The longest first, as far as the length of its code tells.
    runs = sorted(runs, key=lambda run: -sum(len(cell.source) for cell in run.chapter.code))
    kernels, over = [Kernel(run, folder, threads) for run in runs], threading.Event()

    def execute(kernel: Kernel) -> None:
        run = kernel.run
        run.shared = slots > 1
        started(run)
        with _sharing(sharers, run.chapter.name):
            cells = range(len(run.chapter.code))
            kernel.execute(cells=cells, advance=lambda: advance(1, ", ".join(os.listdir(sharers))))
        if not over.is_set():
            ended(run)

    with (
        tempfile.TemporaryDirectory() as sharers,
        progress("chapters", sum(len(run.chapter.code) for run in runs) + 1) as advance,
        patch.dict(os.environ, {SHARERS: sharers, "HDATTENTION_PROGRESS": "0"}),
        ThreadPoolExecutor(slots) as pool,
    ):
        try:
            finished = as_completed([pool.submit(execute, kernel) for kernel in kernels])
            for future in islice(finished, len(runs) - slots + 1):
                future.result()
            with _sharing(sharers, "explorer"):
                yield
            for future in finished:
                future.result()
        finally:  # after Ctrl-C, which kernels do not get
            over.set()
            pool.shutdown(wait=False, cancel_futures=True)
            for kernel in kernels:
                kernel.kill()


@contextlib.contextmanager
def _sharing(folder: str, name: str) -> Iterator[None]:
    Path(folder, name).touch()
    try:
        yield
    finally:
        Path(folder, name).unlink()
