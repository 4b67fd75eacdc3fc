"""Run tasks on this machine's cores.

Each worker is a loky pool of one process. A shared pool breaks as a whole when one process dies,
and cannot say which task killed it.
"""

import atexit
import gc
import os
import signal
import threading
import time
import warnings
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import contextmanager
from multiprocessing import resource_tracker

import psutil
from joblib.externals.loky import ProcessPoolExecutor

from hdattention.jobs.cores import THREADS
from hdattention.jobs.task import (
    Finish,
    Outcome,
    Task,
    describe,
    execute,
    execute_if_same_code,
)

WORKER_BYTES = 150 * 2**20
_IDLE_SECONDS = 120
_ONE_THREAD = dict.fromkeys(THREADS, "1")
_DIED = "the worker died twice on this point, perhaps for lack of memory"

_idle: list[ProcessPoolExecutor] = []


def run_on_workers(tasks: list[Task], finish: Finish, workers: int, memory: float) -> None:
    """Start `tasks` in order, as many at once as `workers` and `memory` (in bytes) allow."""
    waiting = tasks[::-1]
    running: dict[Future[Outcome | None], tuple[Task, ProcessPoolExecutor]] = {}
    died_once: set[str] = set()

    def may_start(task: Task) -> bool:
        together = [task, *(other for other, _ in running.values())]
        needed = sum(each.memory + WORKER_BYTES for each in together)
        # A task that has lost a worker tries again alone, in case memory was the cause.
        crowded = needed > memory or any(each.key in died_once for each in together)
        return not running or (len(running) < workers and not crowded)

    try:
        with warnings.catch_warnings():
            # loky says this when it replaces a worker that was idle or has grown; nothing is lost.
            warnings.filterwarnings("ignore", "A worker stopped while some jobs")
            while waiting or running:
                while waiting and may_start(waiting[-1]):
                    task = waiting.pop()
                    future, worker = _submit(task)
                    running[future] = task, worker
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    task, worker = running.pop(future)
                    error = future.exception()
                    if not isinstance(error, BrokenExecutor):
                        _idle.append(worker)
                        outcome = Outcome(error=describe(error)) if error else future.result()
                        # No outcome: the source was edited since this process loaded it.
                        finish(task, outcome or execute(task))
                    elif task.key in died_once:
                        finish(task, Outcome(error=_DIED))
                    else:
                        died_once.add(task.key)
                        waiting.append(task)
    finally:
        for _, worker in running.values():
            worker.shutdown(kill_workers=True)


def _submit(task: Task) -> tuple[Future[Outcome | None], ProcessPoolExecutor]:
    while _idle:
        worker = _idle.pop()
        try:
            return worker.submit(execute_if_same_code, task, task.code()), worker
        except BrokenExecutor:
            continue  # it was killed while idle
    worker = ProcessPoolExecutor(
        1, timeout=_IDLE_SECONDS, env=_ONE_THREAD, initializer=_follow, initargs=(os.getpid(),)
    )
    with _interrupts_blocked():
        return worker.submit(execute_if_same_code, task, task.code()), worker


@contextmanager
def _interrupts_blocked() -> Iterator[None]:
    """A process started in here prints no traceback if Ctrl-C comes while it is still importing."""
    if not hasattr(signal, "pthread_sigmask"):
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
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
