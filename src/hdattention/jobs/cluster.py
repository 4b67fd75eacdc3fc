"""Run tasks on a Dask cluster. Results come back over the network, so no disk is shared."""

import contextlib
import importlib.util
import logging
import queue
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from hdattention.jobs.task import (
    Finish,
    Outcome,
    Task,
    describe,
    execute_if_same_code,
)
from hdattention.support.errors import InputError, require
from hdattention.support.threads import one_thread

CONNECT_SECONDS = 10.0
NO_WORKER_SECONDS = 300.0
_PACKAGE = "hdattention"
_SAME_CODE = "install the same version of hdattention on every worker, and restart them"


def run_on_cluster(tasks: list[Task], finish: Finish, address: str) -> None:
    """Start `tasks` in order. Dask gives the tasks of a worker that dies to the others."""
    with _connected(address) as client:
        if client.run_on_scheduler(importlib.util.find_spec, _PACKAGE) is None:
            raise InputError(
                f"scheduler {address!r} needs {_PACKAGE} to unpack the tasks: install it there too"
            )
        for code in {task.code(): task.code for task in tasks}.values():
            _check_workers(client, address, code)
        # Dask blames every task that a dying worker held, so each of those gets a turn alone.
        for suspect in _run_together(client, address, tasks, finish):
            if _run_together(client, address, [suspect], finish):
                finish(suspect, Outcome(error="several workers died on this point"))


def _run_together(client: Any, address: str, tasks: list[Task], finish: Finish) -> list[Task]:
    """Finish `tasks`, except those that Dask gives up for the workers that died: return those."""
    from distributed import KilledWorker

    done: queue.SimpleQueue[Any] = queue.SimpleQueue()
    pending, suspects = {}, []
    for position, task in enumerate(tasks):
        future = client.submit(_work, task, task.code(), pure=False, priority=-position)
        pending[future.key] = task
        future.add_done_callback(done.put)
    while pending:
        future = _next_done(done, client, address)
        task = pending.pop(future.key)
        try:
            outcome = future.result()
        except KilledWorker:
            suspects.append(task)
            continue
        except Exception as error:
            if future.cancelled() or client.status != "running":
                raise _lost(address, "was lost") from None
            outcome = Outcome(error=describe(error))
        finally:
            future.release()
        if outcome is None:
            raise InputError(f"scheduler {address!r} has a worker with other code: {_SAME_CODE}")
        finish(task, outcome)
    return suspects


@contextlib.contextmanager
def _connected(address: str) -> Iterator[Any]:
    distributed = require("distributed", "cluster")
    with warnings.catch_warnings():
        # Neither is about a result. The code hash guards against the mismatch that would be.
        warnings.simplefilter("ignore", distributed.versions.VersionMismatchWarning)
        warnings.filterwarnings("ignore", "Sending large graph")
        try:
            client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, RuntimeError, TypeError) as error:
            raise InputError(
                "scheduler must be the address of a running Dask scheduler, such as "
                f"tcp://HOST:8786, not {address!r} ({describe(error)})"
            ) from None
        try:
            yield client
        finally:
            _close_quietly(client)


def _close_quietly(client: Any) -> None:
    """Closing a client that has lost its scheduler logs pages of tracebacks."""
    logger = logging.getLogger("distributed.client")
    disabled, logger.disabled = logger.disabled, True
    try:
        client.close()
    finally:
        logger.disabled = disabled


def _check_workers(client: Any, address: str, code: Callable[[], str]) -> None:
    for worker, answer in client.run(code, on_error="return").items():
        # A worker that has just died is no reason to stop, and each task checks again.
        if answer != code() and not isinstance(answer, OSError):
            raise InputError(
                f"scheduler {address!r} has a worker with other code, {worker}: {_SAME_CODE}"
            )


def _next_done(done: queue.SimpleQueue[Any], client: Any, address: str) -> Any:
    last_worker = time.monotonic()
    while True:
        with contextlib.suppress(queue.Empty):
            return done.get(timeout=1)
        if client.status != "running":
            raise _lost(address, "was lost")
        if client.nthreads():
            last_worker = time.monotonic()
        elif time.monotonic() - last_worker > NO_WORKER_SECONDS:
            raise _lost(address, f"has had no worker for {NO_WORKER_SECONDS:g} seconds")


def _lost(address: str, what: str) -> ConnectionError:
    return ConnectionError(f"scheduler {address!r} {what}; a store keeps the finished points")


def _work(task: Task, code: str) -> Outcome | None:
    # For good: the limit is the process's, and one task's end must not lift it for another.
    one_thread()
    return execute_if_same_code(task, code)
