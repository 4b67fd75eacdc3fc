"""The one path of every stored result: load what is there, compute the rest, and keep it."""

from collections.abc import Callable, Sequence
from pathlib import Path

from hdattention.jobs.store import Store
from hdattention.jobs.task import Finish, Outcome, Row, Task
from hdattention.support.notices import warn
from hdattention.support.threads import one_thread


def cached(
    tasks: Sequence[Task], store: str | Path | None, run: Callable[[list[Task], Finish], None]
) -> list[Outcome]:
    """The outcome of each task, in order, with its warnings given again.

    `run(missing, finish)` does the tasks that the store lacks, and calls `finish` as each ends. An
    outcome with an error is not stored, so a rerun retries it.
    """
    records = None if store is None else Store(store)
    distinct = {task.key: task for task in tasks}
    outcomes: dict[str, Outcome] = {}
    unsaved: list[OSError] = []
    if records:
        outcomes = {key: found for key, task in distinct.items() if (found := records.load(task))}
        records.report_damage("will be computed again")

    def finish(task: Task, outcome: Outcome) -> None:
        outcomes[task.key] = outcome
        if records and outcome.error is None:
            try:
                records.save(task, outcome)
            except OSError as error:  # a full disk must not cost the result as well
                unsaved.append(error)

    if missing := [task for key, task in distinct.items() if key not in outcomes]:
        if records:
            records.prepare()
        run(missing, finish)
    if unsaved:
        warn(f"{len(unsaved)} result(s) were computed but are not in the store: {unsaved[0]}")
    for message in sorted({text for outcome in outcomes.values() for text in outcome.warnings}):
        warn(message)
    return [outcomes[task.key] for task in tasks]


def stored_rows(task: Task, store: str | Path | None) -> list[Row]:
    """The rows of one task: from the store if there is one, or else computed here. It may raise."""
    if store is None:
        return task.compute()

    def run(_: list[Task], finish: Finish) -> None:
        with one_thread():  # as in a sweep, whose records must be the same
            finish(task, Outcome(task.compute()))

    return cached([task], store, run)[0].rows
