"""The executor for a Dask cluster. Results come back over the network, so no disk is shared."""

from __future__ import annotations

import importlib.util
import itertools
import logging
import time
from collections.abc import Collection
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack
from typing import TYPE_CHECKING

from hdattention.jobs.executor import work
from hdattention.jobs.task import Outcome, Task, describe
from hdattention.support.errors import InputError, require
from hdattention.support.notices import ignoring

if TYPE_CHECKING:
    from distributed import Client, Future

CONNECT_SECONDS = 10.0
NO_WORKER_SECONDS = 300.0  # long enough for a batch system to bring new workers
_PACKAGE = "hdattention"


class Cluster:
    """The workers of the scheduler at `address`, which must have the library behind `tasks`."""

    def __init__(self, address: str, tasks: list[Task]) -> None:
        self._dask = require("distributed", "cluster")
        self._address = address
        self._libraries = {task.code.library(): task.code.library for task in tasks}
        self._order = itertools.count()
        self._last_worker_seen = time.monotonic()
        with ExitStack() as undo:
            # Neither is about a result. The code hash guards against the mismatch that would be.
            undo.enter_context(ignoring(category=self._dask.versions.VersionMismatchWarning))
            undo.enter_context(ignoring("Sending large graph"))
            self._client = self._connect()
            undo.callback(_close_quietly, self._client)
            self._check_scheduler()
            self._check_workers()
            self._undo = undo.pop_all()

    def has_room(self, task: Task, running: Collection[Task]) -> bool:
        return True  # the scheduler keeps the queue

    def submit(self, parcel: bytes, code_name: str) -> Future:
        priority = -next(self._order)
        return self._client.submit(work, parcel, code_name, pure=False, priority=priority)

    def result(self, future: Future) -> Outcome | None:
        self._last_worker_seen = time.monotonic()
        try:
            outcome: Outcome | None = future.result()
        except self._dask.KilledWorker as error:  # Dask has already tried it on other workers
            raise BrokenExecutor from error
        except Exception as error:
            if future.cancelled() or self._client.status != "running":
                raise self._stopped("was lost") from None
            return Outcome(error=describe(error))
        finally:
            future.release()
        if outcome is None:
            self._check_workers()  # one may have joined since the start
        return outcome

    def check(self) -> None:
        if self._client.status != "running":
            raise self._stopped("was lost")
        if self._client.nthreads():
            self._last_worker_seen = time.monotonic()
        elif time.monotonic() - self._last_worker_seen > NO_WORKER_SECONDS:
            raise self._stopped(f"has had no worker for {NO_WORKER_SECONDS:g} seconds")

    def close(self) -> None:
        self._undo.close()

    def _connect(self) -> Client:
        try:
            return self._dask.Client(self._address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, RuntimeError, TypeError) as error:
            raise InputError(
                "scheduler must be the address of a running Dask scheduler, such as "
                f"tcp://HOST:8786, not {self._address!r} ({describe(error)})"
            ) from None

    def _check_scheduler(self) -> None:
        if self._client.run_on_scheduler(importlib.util.find_spec, _PACKAGE) is None:
            raise InputError(
                f"scheduler {self._address!r} needs {_PACKAGE} to unpack the tasks: "
                "install it there too"
            )

    def _check_workers(self) -> None:
        for ours, library in self._libraries.items():
            for worker, theirs in self._client.run(library, on_error="return").items():
                # A worker that has just died is no reason to stop, and each task checks again.
                if theirs != ours and not isinstance(theirs, OSError):
                    raise InputError(
                        f"scheduler {self._address!r} has a worker with other code, {worker}: "
                        "install the same version of hdattention on every worker, and restart them"
                    )

    def _stopped(self, why: str) -> ConnectionError:
        return ConnectionError(
            f"scheduler {self._address!r} {why}; a store keeps the finished points"
        )


def _close_quietly(client: Client) -> None:
    """Closing a client that has lost its scheduler logs pages of tracebacks."""

    def drop(record: logging.LogRecord) -> bool:
        return False

    logger = logging.getLogger("distributed.client")
    logger.addFilter(drop)
    try:
        client.close()
    finally:
        logger.removeFilter(drop)
