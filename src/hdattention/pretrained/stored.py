"""Measurements of a checkpoint as records of the result store."""

import hashlib
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hdattention.jobs.code import code_hash
from hdattention.jobs.remember import Finished, remember
from hdattention.jobs.task import Code, Outcome, Task
from hdattention.support.threads import one_thread

KIND = "pretrained"


def stored(
    store: str | Path | None,
    requests: list[dict[str, Any]],
    compute: Callable[[list[int]], Iterable[pd.DataFrame]],
) -> list[pd.DataFrame]:
    """A table of numbers for each request. `compute` gets the indices of those that are not stored.

    A record has one row, whose `table` is a structured array, so that `read_store` shows it
    without mixing its columns with those of runs. The work is done in this process, which has the
    weights, and on one thread of BLAS, since their number changes how sums are rounded.
    """
    # These tasks only name their records, so that one loaded model can serve them all.
    code = Code(partial(code_hash, KIND))
    tasks = [Task(KIND, {"points": [request]}, compute=list, code=code) for request in requests]
    places = {task.key: i for i, task in enumerate(tasks)}

    def run(missing: list[Task]) -> Finished:
        with one_thread():
            tables = compute([places[task.key] for task in missing])
            for task, table in zip(missing, tables, strict=True):
                yield task, Outcome([{"table": np.array(table.to_records(index=False))}])

    return [pd.DataFrame(outcome.rows[0]["table"]) for outcome in remember(tasks, store, run)]


def digest(*texts: str) -> str:
    """A short name for passages in a request."""
    return hashlib.sha256(ascii(texts).encode()).hexdigest()[:32]
