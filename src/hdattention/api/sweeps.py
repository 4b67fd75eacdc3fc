"""A grid of training runs, as a table."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hdattention.api.rows import problem_at, rows_of, table_of, warn_of_failures
from hdattention.api.runs import LARGE_ARRAYS, check_run, ended_well, run_task
from hdattention.jobs import grid
from hdattention.jobs.runner import run_tasks, scheduler_address
from hdattention.jobs.task import Row
from hdattention.model.problem import FIELDS, Problem
from hdattention.support.errors import check_choice, check_integer
from hdattention.support.notices import warn
from hdattention.training.checks import check_dimension, check_samples
from hdattention.training.limits import data_bytes, memory_limit
from hdattention.training.options import MAX_SEED, OPTIONS, Options

if TYPE_CHECKING:
    import pandas as pd


def sweep(
    problem: Problem | Sequence[Problem],
    d: int | Iterable[int] | None = None,
    seeds: int | Iterable[int] = 1,
    *,
    store: str | Path | None = None,
    scheduler: str | None = None,
    workers: int | None = None,
    keep: Iterable[str] = (),
    validation: int | None = None,
    **axes: Any,
) -> pd.DataFrame:
    """Train on every point of a grid, in parallel, and return a row for each run.

    A run that failed is a row with its `error`, and one that did not converge has `converged`
    false. Either gives a warning. `eigenvalues` and `overlaps` hold an array in each row, as do
    `m` and `q` with several heads, which also get the columns `own_overlap` and `cross_overlap`.
    The column `started` says which start each run came from.

    Args:
        problem: one problem, or a list of them.
        d: one dimension or a list. A problem with a dimension of its own supplies it.
        seeds: a list of seeds, or how many to take from 0 on.
        store: a folder that keeps each finished run, so that a rerun computes only the rest.
        scheduler: the address of a Dask scheduler. The default is HDATTENTION_SCHEDULER.
        workers: processes on this machine. The default is all cores, or none for a small job.
        keep: large arrays to add as columns: "query_key", "target" (as `target_matrix`), "factors".
        validation: adds the column `validation_error`, the mean loss on that many further samples.
            Runs with the same target and seed share them, so it can choose among those runs.
        **axes: one value or a list for any field of `Problem` or option of `simulate`.
    """
    for name in axes:
        check_choice("an argument of sweep", name, (*FIELDS, *OPTIONS))
    names = keep if grid.is_axis(keep) else [keep]
    kept = sorted({check_choice("keep", name, LARGE_ARRAYS) for name in names})
    seeds = _seeds(seeds)
    points = grid.product({"problem": problem, **axes, "d": d})
    grid.check_size(len(points) * len(seeds))
    here = scheduler_address(scheduler) is None

    tasks = []
    for point in points:
        options = Options(**{name: point[name] for name in axes if name in OPTIONS})
        changed = problem_at(point)
        size = check_dimension(changed, point["d"])
        memory = check_run(changed, size, options, here)
        if validation is not None:
            validation = check_samples("validation", validation, changed, size)
            memory += data_bytes(changed.heads, changed.tokens, size, validation)
        for seed in seeds:
            tasks.append(run_task(changed, size, seed, options, kept, memory, validation))
    outcomes = run_tasks(
        tasks, store=store, scheduler=scheduler, workers=workers, memory=memory_limit()
    )

    rows = []
    for task, outcome in zip(tasks, outcomes, strict=True):
        rows += rows_of(task.request, outcome)
    warn_of_failures(rows, "runs")
    _warn_of_unconverged(rows)
    for row in rows:
        row.setdefault("converged", False)  # a run that failed has no result
    return table_of(rows)


def _seeds(seeds: object) -> list[int]:
    if isinstance(seeds, Real):
        return list(range(check_integer("seeds (as a count)", seeds, 1, grid.MAX_POINTS)))
    return [check_integer("seeds", seed, 0, MAX_SEED) for seed in grid.as_list("seeds", seeds)]


def _warn_of_unconverged(rows: list[Row]) -> None:
    statuses = [row["status"] for row in rows if "status" in row and not ended_well(row["status"])]
    if statuses:
        warn(
            f"{len(statuses)} of {len(rows)} runs did not converge "
            f"({', '.join(sorted(set(statuses)))}); see the column `converged`"
        )
