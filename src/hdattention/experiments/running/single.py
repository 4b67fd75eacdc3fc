"""One task in this process, for a call that returns a result or raises."""

from pathlib import Path

from hdattention.experiments.running.store import Store
from hdattention.experiments.running.task import Outcome, Row, Task, one_thread


def stored_rows(task: Task, store: str | Path) -> list[Row]:
    """The rows of `task`: from the store, or else computed now and kept there."""
    records = Store(store)
    if found := records.load(task):
        return found.rows
    records.report_damage("will be computed again")
    records.prepare()
    with one_thread():  # as in a sweep, whose records must be the same
        rows = task.compute()
    records.keep(task, Outcome(rows))
    return rows
