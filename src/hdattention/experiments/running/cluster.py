"""Run tasks on a Dask cluster. Results come back over the network, so no disk is shared."""

import contextlib
import logging
import queue
import time
from collections.abc import Callable
from typing import Any

from threadpoolctl import threadpool_limits

from hdattention.experiments.running.task import (
    Finish,
    Outcome,
    Task,
    describe,
    execute_if_same_code,
)
from hdattention.support.errors import InputError, require

CONNECT_SECONDS = 10.0
NO_WORKER_SECONDS = 300.0
_SAME_CODE = "install the same version of hdattention on every worker, and restart them"


def run_on_cluster(tasks: list[Task], finish: Finish, address: str) -> None:
    """Start `tasks` in order. Dask gives the tasks of a worker that dies to the others."""
    distributed = require("distributed", "cluster")
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, RuntimeError, TypeError) as error:
        raise InputError(
            "scheduler must be the address of a running Dask scheduler, such as tcp://HOST:8786, "
            f"not {address!r} ({describe(error)})"
        ) from None
    with contextlib.ExitStack() as stack:
        stack.callback(_close_quietly, client)
        for code in {task.code(): task.code for task in tasks}.values():
            _check_workers(client, address, code)
        done: queue.SimpleQueue[Any] = queue.SimpleQueue()
        pending = {}
        for position, task in enumerate(tasks):
            future = client.submit(_work, task, task.code(), pure=False, priority=-position)
            pending[future.key] = task
            future.add_done_callback(done.put)
        while pending:
            future = _next_done(done, client, address)
            try:
                outcome = future.result()
            except distributed.KilledWorker:
                outcome = Outcome(error="several workers died on this point")
            except Exception as error:
                if future.cancelled() or client.status != "running":
                    raise _lost(address, "was lost") from None
                outcome = Outcome(error=describe(error))
            if outcome is None:
                raise InputError(
                    f"scheduler {address!r} has a worker with other code: {_SAME_CODE}"
                )
            finish(pending.pop(future.key), outcome)
            future.release()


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
    threadpool_limits(1)
    return execute_if_same_code(task, code)
