"""Run the tasks that a store lacks, and store each as it finishes."""

import itertools
import math
import os
from collections.abc import Sequence
from pathlib import Path

from hdattention.jobs.cache import cached
from hdattention.jobs.cores import MAX_WORKERS, cores, in_a_pool, sharers
from hdattention.jobs.task import Finish, Outcome, Task, execute
from hdattention.support.errors import InputError, check_integer

_WORTH_A_POOL_SECONDS = 2.0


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
    scheduler = scheduler_address(scheduler)

    def run(missing: list[Task], keep: Finish) -> None:
        from hdattention.jobs.progress import progress

        done = itertools.count(1)
        with progress(missing[0].kind, sum(task.seconds for task in missing)) as advance:

            def finish(task: Task, outcome: Outcome) -> None:
                keep(task, outcome)
                advance(task.seconds, f"{next(done)} of {len(missing)}")

            longest_first = sorted(missing, key=lambda task: -task.seconds)
            _dispatch(longest_first, finish, scheduler, workers, memory)

    return cached(tasks, store, run)


def scheduler_address(scheduler: str | None) -> str | None:
    """The cluster to use: `scheduler`, or else HDATTENTION_SCHEDULER. An empty one means none."""
    if scheduler is None:
        scheduler = os.environ.get("HDATTENTION_SCHEDULER", "")
    if not isinstance(scheduler, str):
        raise InputError(f"scheduler must be an address, not a {type(scheduler).__name__}")
    return scheduler.strip() or None


def _dispatch(
    tasks: list[Task], finish: Finish, scheduler: str | None, workers: int | None, memory: float
) -> None:
    if scheduler is not None:
        from hdattention.jobs.cluster import run_on_cluster

        return run_on_cluster(tasks, finish, scheduler)
    if in_a_pool():
        workers = 1
    if workers is None:
        # With a chapter on every core, work here until one of them ends.
        while tasks and sharers() > 1 and sharers() >= cores():
            finish(tasks[0], execute(tasks[0]))
            tasks = tasks[1:]
        if sum(task.seconds for task in tasks[1:]) > _WORTH_A_POOL_SECONDS:
            workers = math.ceil(cores() / sharers())
    if workers is not None and workers > 1:
        from hdattention.jobs.local import run_on_workers

        return run_on_workers(tasks, finish, workers, memory / sharers())
    for task in tasks:
        finish(task, execute(task))
