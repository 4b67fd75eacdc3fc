"""A chapter's own slow measurements as records of the store."""

import sys
import uuid
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hdattention.jobs.code import code_hash
from hdattention.jobs.remember import Finished, remember
from hdattention.jobs.task import Code, Outcome, Row, Task
from hdattention.support.errors import InputError
from hdattention.support.fingerprint import fingerprint
from hdattention.support.notices import recording

KIND = "tables"


def call(
    function: Callable[..., Any], args: tuple[Any, ...], store: str | Path | None
) -> pd.DataFrame:
    """`function(*args)` as a table, from the store if the same call is there."""

    def compute() -> list[Row]:
        return [{"table": _as_records(function(*args))}]

    if store is None:
        (row,) = compute()
    else:
        # A call that is in doubt gets a name that no other call has.
        name = fingerprint([sys.version_info[:2], function, args], store) or uuid.uuid4().hex
        request = {"points": [{"function": function.__name__, "call": name}]}
        task = Task(KIND, request, compute, Code(partial(code_hash, KIND)))
        (outcome,) = remember([task], store, _run)
        (row,) = outcome.rows
    return pd.DataFrame(row["table"])


def _run(tasks: list[Task]) -> Finished:
    for task in tasks:
        with recording() as notices:
            rows = task.compute()
        # Any warning but a caveat may be of a run that failed, so such a table is not kept.
        lasting = all(notice.is_caveat for notice in notices)
        yield task, Outcome(rows, notices, lasting=lasting)


def _as_records(rows: Any) -> np.ndarray:
    """A table, or its rows, as a structured array, which needs no pickle."""
    columns = {name: np.array(column.tolist()) for name, column in pd.DataFrame(rows).items()}
    for name, values in columns.items():
        if not isinstance(name, str) or values.dtype == object or values.ndim != 1:
            raise InputError(f"a stored table needs named columns of numbers or text: see {name}")
    if not columns:
        raise InputError("a stored table needs at least one column")
    kinds = [(name, values.dtype) for name, values in columns.items()]
    return np.asarray(np.rec.fromarrays(list(columns.values()), dtype=kinds))
