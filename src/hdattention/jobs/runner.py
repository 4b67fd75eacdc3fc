"""Do the tasks that a store lacks: here, on this machine's cores, or on a Dask cluster."""

import math
import os
import queue
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import closing
from enum import Enum, auto
from pathlib import Path

from hdattention.jobs.cores import MAX_WORKERS, cores, in_a_pool
from hdattention.jobs.executor import Executor, Future, pack
from hdattention.jobs.remember import Finished, remember
from hdattention.jobs.task import Outcome, Task, execute
from hdattention.support.errors import InputError, check_integer
from hdattention.support.notices import warn

# About what it takes to start workers and load the library in them.
_WORTH_A_POOL_SECONDS = 2.0
_DIED_TWICE = "the worker died twice on this point, perhaps for lack of memory"


class _Setback(Enum):
    """Why a task has no outcome from a worker."""

    DIED = auto()  # its worker did
    STAYS_HERE = auto()  # it cannot be sent, or the worker's code is not this process's


def run_tasks(
    tasks: Sequence[Task],
    *,
    store: str | Path | None = None,
    scheduler: str | None = None,
    workers: int | None = None,
    memory: float = math.inf,
) -> list[Outcome]:
    """The outcome of each task, in order. One that failed is not stored, so a rerun retries it.

    Tasks that run at the same time on this machine need at most `memory` bytes together.
    """
    if workers is not None:
        workers = check_integer("workers", workers, 1, MAX_WORKERS)
    address = scheduler_address(scheduler)

    def run(missing: list[Task]) -> Finished:
        longest_first = sorted(missing, key=lambda task: -task.seconds)
        return _with_progress(missing, _dispatch(longest_first, address, workers, memory))

    return remember(tasks, store, run)


def scheduler_address(scheduler: str | None) -> str | None:
    """The cluster to use: `scheduler`, or else HDATTENTION_SCHEDULER. An empty one means none."""
    if scheduler is None:
        scheduler = os.environ.get("HDATTENTION_SCHEDULER", "")
    if not isinstance(scheduler, str):
        raise InputError(f"scheduler must be an address, not a {type(scheduler).__name__}")
    return scheduler.strip() or None


def _with_progress(tasks: list[Task], finished: Finished) -> Finished:
    from hdattention.jobs.progress import progress  # here, since a full store needs no tqdm

    total = sum(task.seconds for task in tasks)
    with progress(tasks[0].kind, total) as advance, closing(finished):
        for count, (task, outcome) in enumerate(finished, start=1):
            yield task, outcome
            advance(task.seconds, f"{count} of {len(tasks)}")


def _dispatch(
    tasks: list[Task], address: str | None, workers: int | None, memory: float
) -> Finished:
    """Give the tasks to workers if there are any, and do here what they cannot."""
    if address is not None:
        from hdattention.jobs.cluster import Cluster

        tasks = yield from _on_workers(tasks, Cluster(address, tasks))
        if tasks:
            warn(
                f"{len(tasks)} task(s) run in this process and not on the cluster: your own "
                "function cannot be sent or hashed, or the workers have another version of it"
            )
    else:
        count = _local_workers(tasks, workers)
        if count > 1:
            from hdattention.jobs.local import LocalWorkers

            tasks = yield from _on_workers(tasks, LocalWorkers(count, memory))
    for task in tasks:
        yield task, execute(task)


def _local_workers(longest_first: list[Task], asked: int | None) -> int:
    """How many processes to use. 1 is this one."""
    if in_a_pool():
        return 1
    if asked is not None:
        return asked
    # The longest task takes its time however many workers there are.
    saved = sum(task.seconds for task in longest_first[1:])
    return cores() if saved > _WORTH_A_POOL_SECONDS else 1


def _on_workers(
    tasks: list[Task], executor: Executor
) -> Generator[tuple[Task, Outcome], None, list[Task]]:
    """Yield each task that the workers finish, and return those that must be done here."""
    suspects, left = [], []
    with closing(executor):
        for task, reply in _replies(tasks, executor):
            if isinstance(reply, Outcome):
                yield task, reply
            elif reply is _Setback.DIED:
                suspects.append(task)
            else:
                left.append(task)
        # Its neighbours may have taken the memory, or killed the worker, so each gets a turn alone.
        for suspect in suspects:
            ((_, reply),) = _replies([suspect], executor)
            if isinstance(reply, Outcome):
                yield suspect, reply
            else:
                yield suspect, Outcome(error=_DIED_TWICE)
    return left


def _replies(tasks: list[Task], executor: Executor) -> Iterator[tuple[Task, Outcome | _Setback]]:
    """Start the tasks in order, as many at once as there is room for, and yield each as it ends."""
    waiting = deque(tasks)
    running: dict[Future, Task] = {}
    done: queue.SimpleQueue[Future] = queue.SimpleQueue()
    while waiting or running:
        if waiting and (not running or executor.has_room(waiting[0], running.values())):
            task = waiting.popleft()
            parcel = pack(task)
            if parcel is None:
                yield task, _Setback.STAYS_HERE
            else:
                future = executor.submit(parcel, task.code_name)
                running[future] = task
                future.add_done_callback(done.put)
        else:
            future = _next_done(done, executor)
            yield running.pop(future), _reply(future, executor)


def _next_done(done: queue.SimpleQueue[Future], executor: Executor) -> Future:
    while True:
        try:
            return done.get(timeout=1)
        except queue.Empty:
            pass
        executor.check()


def _reply(future: Future, executor: Executor) -> Outcome | _Setback:
    try:
        outcome = executor.result(future)
    except BrokenExecutor:
        return _Setback.DIED
    return _Setback.STAYS_HERE if outcome is None else outcome
