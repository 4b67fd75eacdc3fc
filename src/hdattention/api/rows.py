"""What grids of runs and of theory points share: their tasks' names, and their tables."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hdattention.jobs.cache import stored_rows
from hdattention.jobs.code import code_hash
from hdattention.jobs.store import Store
from hdattention.jobs.task import Outcome, Row, Task
from hdattention.model.problem import FIELDS, Problem, check_problem
from hdattention.support.errors import InputError
from hdattention.support.notices import warn

if TYPE_CHECKING:
    import pandas as pd

_RESULTS = ("test_error", "train_loss", "mse", "m", "q", "rank")
# The settings that one function's hash depends on.
_OWN_CODE = {"loss": ("tokens", "causal"), "regulariser": ("model", "d")}


def read_store(store: str | Path) -> pd.DataFrame:
    """Everything in a store as one table, whichever version of the code made it.

    The columns are those of `sweep` and `learning_curve`, and `kind` (such as "runs" or "curves"),
    `code` (the hash of the code that made the row), `created` and `key` (its record's name).
    """
    records = Store(store)
    if not (records.marked or any(records.folder.glob("*/*.zip"))):
        raise InputError(f"store must be a folder that a sweep has written, not {str(store)!r}")
    rows = [
        {name: record[name] for name in ("kind", "code", "created", "key")} | row
        for record in records.records()
        for row in rows_of(record["request"], Outcome(record["rows"]))
    ]
    records.report_damage("were left out")
    return table_of(rows)


def problem_at(point: dict[str, Any]) -> Problem:
    changes = {name: value for name, value in point.items() if name in FIELDS}
    return check_problem(check_problem(point["problem"]).replace(**changes))


def code_for(kind: str, problems: Iterable[Problem]) -> Callable[[], str]:
    """What gives a task's code hash, in any process. A reader's own function is code too."""
    own = {(p.loss, p.causal, p.tokens, p.regulariser): p for p in problems if p.has_own_code}
    return partial(_code, kind, tuple(own.values()))


def kept(
    kind: str, problem: Problem, compute: Callable[[], Row], store: Any, point: Row, **rest: Any
) -> Row:
    """What the theory `compute`s at one point, from the store if it is there."""
    request = {"points": [problem.columns() | point], **rest}
    task = Task(kind, request, lambda: [compute()], code_for("theory", [problem]))
    return stored_rows(task, store)[0]


def _code(kind: str, problems: tuple[Problem, ...]) -> str:
    return "+".join([code_hash(kind), *(x for p in problems for x in p.fingerprints().values())])


def rows_of(request: dict[str, Any], outcome: Outcome) -> list[Row]:
    """What was asked at each point of a task, beside what came of it."""
    points = request["points"]
    results = outcome.rows if outcome.error is None else [{"error": outcome.error}] * len(points)
    return [point | result for point, result in zip(points, results, strict=True)]


def warn_of_failures(rows: list[Row], noun: str) -> None:
    if errors := [row["error"] for row in rows if row.get("error")]:
        warn(f"{len(errors)} of {len(rows)} {noun} failed (see `error`); the first: {errors[0]}")


def table_of(rows: list[Row]) -> pd.DataFrame:
    import pandas as pd  # here, so that workers and `solve` start without it

    names = [*dict.fromkeys(name for row in rows for name in row if name[0] != "_"), *_RESULTS]
    table = pd.DataFrame(rows, columns=[name for name in dict.fromkeys(names) if name != "error"])
    table = table.astype({name: float for name in table if table[name].isna().all()})
    table["error"] = pd.Series([row.get("error") for row in rows], dtype=object)
    for name, settings in _OWN_CODE.items():
        if f"{name}_id" in table:
            _tell_apart(table, name, [each for each in settings if each in table])
    return table


def _tell_apart(table: pd.DataFrame, name: str, settings: list[str]) -> None:
    """Where different functions share a label, add the start of each one's hash to it."""
    hashes = table[f"{name}_id"]
    alike = hashes.groupby([table[each] for each in (name, *settings)], dropna=False)
    shared = table[name].isin(table[name][alike.transform("nunique") > 1]) & hashes.notna()
    table.loc[shared, name] += " " + hashes[shared].str[:6]
