"""Runs chapters side by side, so that one's drawing does not leave the other cores idle."""

import contextlib
import os
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from hdattention.experiments.running.cores import SHARERS, THREADS, cores
from hdattention.experiments.running.progress import progress
from hdattention.publish.execution import Execution
from hdattention.publish.kernel import Kernel
from hdattention.training.limits import memory_limit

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
    free, busy, over = threading.Semaphore(slots), dict[str, Kernel](), threading.Event()
    threads = {name: os.environ.get(name, str(max(cores() // slots, 1))) for name in THREADS}

    def note() -> str:
        return ", ".join(list(busy))

    def execute(kernel: Kernel) -> None:
        name = kernel.run.chapter.name
        try:
            with _sharing(sharers, name):
                advance(0, note())
                kernel.execute(advance=lambda: advance(1, note()))
            if not over.is_set():
                ended(kernel.run)
        finally:
            del busy[name]
            free.release()

    with (
        tempfile.TemporaryDirectory() as sharers,
        progress("chapters", sum(len(run.chapter.code) for run in runs) + 1) as advance,
        ThreadPoolExecutor(slots) as pool,
        environment({SHARERS: sharers, "HDATTENTION_PROGRESS": "0"}),
    ):
        try:
            futures = []
            # The longest first, as far as the length of its code tells.
            for run in sorted(runs, key=lambda run: -sum(len(c.source) for c in run.chapter.code)):
                free.acquire()
                run.shared = slots > 1
                started(run)
                kernel = Kernel(run, folder, threads)
                busy[run.chapter.name] = kernel
                futures.append(pool.submit(execute, kernel))
            with free, _sharing(sharers, ".body"):
                yield
            for future in futures:
                future.result()
        finally:  # after Ctrl-C, which kernels do not get
            over.set()
            for kernel in list(busy.values()):
                kernel.kill()


@contextlib.contextmanager
def environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Set environment variables for a while, for this process and those that it starts."""
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(before)


@contextlib.contextmanager
def _sharing(folder: str, name: str) -> Iterator[None]:
    Path(folder, name).touch()
    try:
        yield
    finally:
        Path(folder, name).unlink()
