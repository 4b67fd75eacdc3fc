"""What grids of runs and of theory points share: their tasks' names, and their tables."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hdattention.jobs.code import code_hash
from hdattention.model.functions import DOUBTFUL
from hdattention.model.problem import FIELDS, Problem, check_problem
from hdattention.support.errors import InputError
from hdattention.support.notices import warn

# pandas and the store are imported where they are used, so that `solve` starts without them.
if TYPE_CHECKING:
    import pandas as pd

    from hdattention.jobs.task import Code, Outcome, Row

# Every table has these columns, even if all of its points failed.
_RESULTS = ("test_error", "train_loss", "mse", "m", "q", "rank")
_LABEL_DIGITS = 6  # of a function's id, where its label needs them


def read_store(store: str | Path) -> pd.DataFrame:
    """Everything in a store as one table, whichever version of the code made it.

    The columns are those of `sweep` and `learning_curve`, and `kind` (such as "runs" or "curves"),
    `code` (the hash of the code that made the row), `created` and `key` (its record's name).
    """
    from hdattention.jobs.store import Store

    records = Store(store)
    if not (records.marked or any(records.folder.glob("*/*.zip"))):
        raise InputError(f"store must be a folder that a sweep has written, not {str(store)!r}")
    rows = []
    for record in records.records(without_kind="pictures"):
        origin = {
            "kind": record.kind,
            "code": record.code,
            "created": record.created,
            "key": record.key,
        }
        rows += [origin | row for row in rows_of(record.request, record.outcome)]
    records.report_damage("were left out")
    return table_of(rows)


def problem_at(point: dict[str, Any]) -> Problem:
    """The problem at a point of a grid: its `problem`, with the fields that the point sets."""
    changes = {name: value for name, value in point.items() if name in FIELDS}
    return check_problem(check_problem(point["problem"]).replace(**changes))


def code_for(kind: str, problems: Iterable[Problem]) -> Code:
    """The code behind a task: the library's for this `kind`, and the user's own functions."""
    from hdattention.jobs.task import Code

    # One problem for each function that occurs.
    own = {(each.loss, each.regulariser): each for each in problems if each.has_own_code}
    return Code(partial(code_hash, kind), partial(_own_hashes, tuple(own.values())))


def _own_hashes(problems: tuple[Problem, ...]) -> list[str | None]:
    ids = [each for problem in problems for each in problem.fingerprints().values()]
    return [None if each.endswith(DOUBTFUL) else each for each in ids]


def kept(
    kind: str,
    problem: Problem,
    compute: Callable[[], Row],
    store: str | Path | None,
    point: Row,
    **rest: object,
) -> Row:
    """What the theory `compute`s for one problem, from the store if there is one.

    `point` has the settings that become columns of `read_store`, and `rest` all others.
    """
    if store is None:
        return compute()
    from hdattention.jobs.remember import remember
    from hdattention.jobs.task import Task

    request = {"points": [problem.columns() | point], **rest}
    task = Task(kind, request, lambda: [compute()], code_for("theory", [problem]))
    (outcome,) = remember([task], store)
    return outcome.rows[0]


def rows_of(request: dict[str, Any], outcome: Outcome) -> list[Row]:
    """What was asked at each point of a task, beside what came of it."""
    points = request["points"]
    if outcome.error is not None:
        return [point | {"error": outcome.error} for point in points]
    return [point | result for point, result in zip(points, outcome.rows, strict=True)]


def warn_of_failures(rows: list[Row], noun: str) -> None:
    errors = [row["error"] for row in rows if row.get("error")]
    if errors:
        warn(f"{len(errors)} of {len(rows)} {noun} failed (see `error`); the first: {errors[0]}")


def table_of(rows: list[Row]) -> pd.DataFrame:
    """The rows as a table, with `error` as its last column."""
    import pandas as pd

    names = dict.fromkeys(name for row in rows for name in row) | dict.fromkeys(_RESULTS)
    # A record may hold more than a table shows, under names that start with an underscore.
    columns = [name for name in names if name != "error" and not name.startswith("_")]
    table = pd.DataFrame(rows, columns=columns)
    empty = [name for name in columns if table[name].isna().all()]
    table = table.astype(dict.fromkeys(empty, float))
    table["error"] = pd.Series([row.get("error") for row in rows], dtype=object)
    for name in ("loss", "regulariser"):
        if f"{name}_id" in table:
            _tell_apart(table, name)
    return table


def _tell_apart(table: pd.DataFrame, name: str) -> None:
    """Where different functions share a label, add the start of each one's id to it."""
    ids = table[f"{name}_id"]
    functions_with_label = ids.groupby(table[name], dropna=False).transform("nunique")
    shared = (functions_with_label > 1) & ids.notna()
    table.loc[shared, name] += " " + ids[shared].str[:_LABEL_DIGITS]
