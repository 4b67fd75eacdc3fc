"""Measurements of a checkpoint as records of the result store."""

import hashlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from hdattention.experiments.running.store import Store
from hdattention.experiments.running.task import Outcome, Task
from hdattention.support.sources import hash_of, read_sources

KIND = "pretrained"


def hash_code(package: Path) -> str:
    """A hash of the modules in `package` that can change a number."""
    return hash_of(read_sources(package, ("figures.py", "hub.py")))


# Taken at import, so that it names the code in memory even if the files are edited later.
_CODE = hash_code(Path(__file__).parent)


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
    records = None if store is None else Store(store)
    # These tasks only name their records, so that one loaded model can serve them all.
    tasks = [Task(KIND, {"points": [request]}, list, lambda: _CODE) for request in requests]
    outcomes = {i: found for i, t in enumerate(tasks) if records and (found := records.load(t))}
    if missing := [i for i in range(len(tasks)) if i not in outcomes]:
        if records:
            records.report_damage("will be computed again")
            records.prepare()
        with threadpool_limits(1):
            for i, table in zip(missing, compute(missing), strict=True):
                outcomes[i] = Outcome([{"table": np.array(table.to_records(index=False))}])
                if records:
                    records.keep(tasks[i], outcomes[i])
    return [pd.DataFrame(outcomes[i].rows[0]["table"]) for i in range(len(tasks))]


def digest(*texts: str) -> str:
    """A short name for passages in a request."""
    return hashlib.sha256(ascii(texts).encode()).hexdigest()[:32]
