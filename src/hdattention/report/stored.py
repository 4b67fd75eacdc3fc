"""A chapter's own slow measurements as records of the store."""

import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hdattention.jobs.cache import cached
from hdattention.jobs.code import code_hash
from hdattention.jobs.task import Finish, Outcome, Task
from hdattention.support.errors import InputError
from hdattention.support.functions import described

KIND = "tables"


def call(function: Callable[..., Any], args: tuple[Any, ...], store: str | Path | None) -> Any:
    """`function(*args)` as a table, from the store if the same call is there."""
    if store is None:
        return pd.DataFrame(_records(function(*args)))
    import joblib

    behind = described([sys.version, function, *args], function.__module__)
    request = {"function": function.__name__, "call": joblib.hash(behind, "sha1")}

    def run(missing: list[Task], finish: Finish) -> None:
        with warnings.catch_warnings(record=True) as caught:
            rows = [{"table": _records(function(*args))}]
        warned = [str(found.message) for found in caught]
        # A warning may be of a run that failed, so such a table is not kept.
        finish(missing[0], Outcome(rows, warned, error=warned[0] if warned else None))

    (outcome,) = cached([Task(KIND, {"points": [request]}, list, _library)], store, run)
    return pd.DataFrame(outcome.rows[0]["table"])


def _records(rows: Any) -> np.ndarray:
    columns = {name: np.array(column.tolist()) for name, column in pd.DataFrame(rows).items()}
    for name, values in columns.items():
        if not isinstance(name, str) or values.dtype == object or values.ndim != 1:
            raise InputError(f"a stored table needs named columns of numbers or text: see {name}")
    if not columns:
        raise InputError("a stored table needs at least one column")
    kinds = [(name, values.dtype) for name, values in columns.items()]
    return np.asarray(np.rec.fromarrays(list(columns.values()), dtype=kinds))


def _library() -> str:
    """The name of the code that such a function can call."""
    return f"{code_hash('amp')}+{code_hash('statistics')}"
