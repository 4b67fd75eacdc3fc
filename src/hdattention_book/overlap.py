"""Runs chapters side by side, so that one's drawing does not leave the other cores idle.

A chapter knows nothing of the others. It is told, as it starts, how many workers it may use.
"""

import contextlib
import math
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import replace
from itertools import islice
from pathlib import Path

from hdattention.jobs.cores import THREADS
from hdattention.jobs.progress import Advance, progress
from hdattention.training.limits import memory_limit
from hdattention_book.compute import Compute
from hdattention_book.execution import Execution
from hdattention_book.kernel import Kernel

CHAPTER_BYTES = 2.5e9  # a kernel with its largest run or model, at the standard profile


def at_once(profile: str, cores: int) -> int:
    """A chapter for each core that has the memory. At `paper` one run may need all of it."""
    if profile == "paper":
        return 1
    fit_in_memory = int(memory_limit() / CHAPTER_BYTES)
    return max(min(cores, fit_in_memory), 1)


def workers_of_each(chapters: int, slots: int, cores: int) -> list[int]:
    """The workers of each chapter, in the order in which they start.

    The chapters that run together divide the cores. The last ones get twice their share, since
    nothing is left to start on the cores that their neighbours free.
    """
    share = math.ceil(cores / slots)
    last = min(slots, chapters)
    return [share] * (chapters - last) + [min(2 * share, cores)] * last


@contextlib.contextmanager
def running(
    runs: list[Execution],
    folder: Path,
    slots: int,
    compute: Compute,
    started: Callable[[Execution], None],
    ended: Callable[[Execution], None],
) -> Iterator[Compute]:
    """Execute `runs`, `slots` at once.

    The body runs in the first slot that no chapter needs, and is given that slot's share.
    """
    slots = max(min(slots, len(runs)), 1)
    kernels = _kernels(runs, folder, slots, compute)
    interrupted = threading.Event()

    def execute(kernel: Kernel) -> None:
        run = kernel.run
        run.shared = slots > 1
        started(run)
        kernel.execute(range(len(run.chapter.code)), advance)
        if not interrupted.is_set():
            ended(run)

    def count_results(advance: Advance) -> None:
        """One cell can train hundreds of heads, so cells alone would leave the line unchanged."""
        advance(0, f"{sum(kernel.results_so_far() for kernel in kernels):,} results")

    steps = sum(len(run.chapter.code) for run in runs) + 1  # the body is the last
    with progress("chapters", steps, count_results) as advance, ThreadPoolExecutor(slots) as pool:
        try:
            finished = as_completed([pool.submit(execute, kernel) for kernel in kernels])
            for future in islice(finished, len(runs) - slots + 1):  # until a slot stays free
                future.result()
            share = replace(compute, workers=math.ceil(compute.cores / slots))
            yield share if slots > 1 else compute
            for future in finished:
                future.result()
        finally:  # after Ctrl-C too, which kernels do not get
            interrupted.set()
            pool.shutdown(wait=False, cancel_futures=True)
            for kernel in kernels:
                kernel.kill()


def _kernels(runs: list[Execution], folder: Path, slots: int, compute: Compute) -> list[Kernel]:
    """A kernel for each run: the longest first, as far as the length of its code tells."""
    longest_first = sorted(runs, key=_length_of_code, reverse=True)
    threads_each = str(max(compute.cores // slots, 1))
    threads = {name: os.environ.get(name, threads_each) for name in THREADS}
    shares = workers_of_each(len(runs), slots, compute.cores)
    return [
        Kernel(run, folder, threads | replace(compute, workers=workers).environment())
        for run, workers in zip(longest_first, shares, strict=True)
    ]


def _length_of_code(run: Execution) -> int:
    return sum(len(cell.source) for cell in run.chapter.code)
