"""The executor for this machine's cores.

Each worker is a loky pool of one process. A shared pool breaks as a whole when one process dies,
and cannot say which task killed it.
"""

import atexit
import gc
import os
import signal
import threading
import time
from collections.abc import Collection, Iterator
from concurrent.futures import BrokenExecutor, Future
from contextlib import ExitStack, contextmanager
from multiprocessing import resource_tracker

import psutil
from joblib.externals.loky import ProcessPoolExecutor

from hdattention.jobs.cores import THREADS
from hdattention.jobs.executor import work
from hdattention.jobs.task import Outcome, Task, describe
from hdattention.support.notices import ignoring

WORKER_BYTES = 150 * 2**20  # about what a process holds with the library loaded
_IDLE_SECONDS = 120  # longer saves the next sweep a start, and shorter frees the memory sooner
_WATCH_SECONDS = 0.5  # how long a worker may outlive its parent

_idle: list[ProcessPoolExecutor] = []  # shared by all calls


class LocalWorkers:
    """At most `count` processes, whose tasks need at most `memory` bytes together."""

    def __init__(self, count: int, memory: float) -> None:
        self._count = count
        self._memory = memory
        self._busy: dict[Future[Outcome | None], ProcessPoolExecutor] = {}
        self._undo = ExitStack()
        # loky says this when it replaces a worker that was idle or has grown; nothing is lost.
        self._undo.enter_context(ignoring("A worker stopped while some jobs"))

    def has_room(self, task: Task, running: Collection[Task]) -> bool:
        needed = sum(each.memory + WORKER_BYTES for each in (task, *running))
        return len(running) < self._count and needed <= self._memory

    def submit(self, parcel: bytes, code_name: str) -> Future[Outcome | None]:
        while True:
            worker = _free_worker()
            try:
                with _interrupts_blocked():
                    future = worker.submit(work, parcel, code_name)
                    self._busy[future] = worker
                return future
            except BrokenExecutor:
                continue  # it was killed while idle

    def result(self, future: Future[Outcome | None]) -> Outcome | None:
        worker, error = self._busy.pop(future), future.exception()
        if isinstance(error, BrokenExecutor):
            raise error
        _idle.append(worker)
        return future.result() if error is None else Outcome(error=describe(error))

    def check(self) -> None:
        """There is nothing to check: a worker that dies ends its own future."""

    def close(self) -> None:
        with self._undo:
            for worker in self._busy.values():
                worker.shutdown(kill_workers=True)
            if self._busy:
                _wait_for_queues()


def _wait_for_queues() -> None:
    """A thread frees a closed queue's locks. If our exit cut it short, loky would warn."""
    deadline = time.monotonic() + _WATCH_SECONDS  # those of idle workers do not end
    for thread in threading.enumerate():
        if thread.name == "QueueFeederThread":
            thread.join(max(deadline - time.monotonic(), 0))


def _free_worker() -> ProcessPoolExecutor:
    """An idle one, or else a new one, whose process starts with its first task."""
    try:
        return _idle.pop()
    except IndexError:
        return ProcessPoolExecutor(
            max_workers=1,
            timeout=_IDLE_SECONDS,
            env=dict.fromkeys(THREADS, "1"),
            initializer=_follow,
            initargs=(os.getpid(),),
        )


@contextmanager
def _interrupts_blocked() -> Iterator[None]:
    """A process started in here prints no traceback if Ctrl-C comes while it is still importing."""
    if not hasattr(signal, "pthread_sigmask"):  # as on Windows
        yield
        return
    resource_tracker.ensure_running()  # now, because starting it would lift the block
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _follow(parent: int) -> None:
    """In a worker: leave Ctrl-C to the parent, and end when it does, even by SIGKILL."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    atexit.register(gc.freeze)  # the parent waits for this exit, which need collect nothing

    def watch() -> None:
        while os.getppid() == parent and psutil.pid_exists(parent):
            time.sleep(_WATCH_SECONDS)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
