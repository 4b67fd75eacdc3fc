"""The one way into a store: load what is there, compute the rest, and keep it."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from pathlib import Path

from hdattention.jobs.store import Store
from hdattention.jobs.task import Outcome, Task, compute
from hdattention.support.notices import warn

# Each task with its outcome, as soon as it ends.
Finished = Generator[tuple[Task, Outcome], None, None]


def _one_by_one(tasks: list[Task]) -> Finished:
    for task in tasks:
        yield task, compute(task)


def remember(
    tasks: Sequence[Task],
    store: str | Path | None,
    run: Callable[[list[Task]], Finished] = _one_by_one,
) -> list[Outcome]:
    """The outcome of each task, in order. Each of their warnings is given once.

    Args:
        tasks: those with the same key are done once.
        store: the folder to read and write, if any.
        run: does the tasks that the store lacks. By default they are computed here, and an error
            in one is raised.
    """
    distinct = {task.key: task for task in tasks}
    records = None if store is None else Store(store)
    outcomes = {} if records is None else _load(distinct, records)
    missing = [task for key, task in distinct.items() if key not in outcomes]
    if missing:
        outcomes |= _run_and_keep(missing, run, records)
    for notice in sorted({notice for outcome in outcomes.values() for notice in outcome.warnings}):
        notice.give()
    return [outcomes[task.key] for task in tasks]


def _load(tasks: dict[str, Task], records: Store) -> dict[str, Outcome]:
    found = {key: records.load(task) for key, task in tasks.items()}
    records.report_damage("will be computed again")
    return {key: outcome for key, outcome in found.items() if outcome is not None}


def _run_and_keep(
    tasks: list[Task], run: Callable[[list[Task]], Finished], records: Store | None
) -> dict[str, Outcome]:
    if records is not None:
        records.prepare()
    outcomes, unsaved = {}, []
    with closing(run(tasks)) as finished:  # so that Ctrl-C, even while saving, stops the workers
        for task, outcome in finished:
            outcomes[task.key] = outcome
            if records is not None and outcome.error is None and outcome.lasting:
                try:
                    records.save(task, outcome)
                except OSError as error:  # a full disk must not cost the result as well
                    unsaved.append(error)
    if unsaved:
        warn(f"{len(unsaved)} result(s) were computed but are not in the store: {unsaved[0]}")
    return outcomes
