"""The theory on a grid, as a table."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hdattention.experiments.rows import code_for, problem_at, rows_of, table_of, warn_of_failures
from hdattention.experiments.running import grid
from hdattention.experiments.running.runner import run_tasks
from hdattention.experiments.running.task import Row, Task
from hdattention.model.problem import FIELDS, Problem
from hdattention.support.errors import check_choice
from hdattention.theory.curves import trace
from hdattention.theory.scope import check_accuracy, check_solvable

if TYPE_CHECKING:
    import pandas as pd


def learning_curve(
    problem: Problem | Sequence[Problem],
    *,
    store: str | Path | None = None,
    scheduler: str | None = None,
    workers: int | None = None,
    accuracy: float | None = None,
    **axes: Any,
) -> pd.DataFrame:
    """Solve the theory on every point of a grid, and return a row for each point.

    Each point starts from its neighbour's solution: along `alpha` if that is a list, else along
    the last list given. A point that failed is a row with its `error`, and gives a warning.

    Args:
        problem: one problem, or a list of them.
        store: a folder that keeps each finished curve, so that a rerun computes only the rest.
        scheduler: the address of a Dask scheduler. The default is HDATTENTION_SCHEDULER.
        workers: processes on this machine. The default is all cores, or none for a small job.
        accuracy: as for `solve`.
        **axes: one value or a list for any field of `Problem`. `weight_decay="best"` takes each
            point at the weight decay with the least test error, and sets its column `best`.
    """
    accuracy = check_accuracy(accuracy)
    for name in axes:
        check_choice("an argument of learning_curve", name, FIELDS)
    lists = {
        name: grid.as_list(name, value) for name, value in {"problem": problem, **axes}.items()
    }
    varying = ["problem", *(name for name in axes if grid.is_axis(axes[name]))]
    along = "alpha" if "alpha" in varying else varying[-1]

    curves: dict[tuple[bool, object, object], dict[int, Problem]] = {}
    for position, index in enumerate(grid.product({k: range(len(v)) for k, v in lists.items()})):
        point = {name: lists[name][i] for name, i in index.items()}
        best = isinstance(point.get("weight_decay"), str) and point["weight_decay"] == "best"
        if best:
            del point["weight_decay"]
        check_solvable(changed := problem_at(point))
        others = tuple(i for name, i in index.items() if name != along)
        # In a list of problems, those that cannot start from each other are separate curves.
        family = (changed.target, changed.tokens, changed.model) if along == "problem" else ()
        curves.setdefault((best, others, family), {})[position] = changed
    tasks = [
        curve_task(list(curve.values()), best, accuracy) for (best, *_), curve in curves.items()
    ]
    outcomes = run_tasks(tasks, store=store, scheduler=scheduler, workers=workers)

    placed: dict[int, Row] = {}
    for curve, task, outcome in zip(curves.values(), tasks, outcomes, strict=True):
        placed.update(zip(curve, rows_of(task.request, outcome), strict=True))
    rows = [placed[position] for position in sorted(placed)]
    warn_of_failures(rows, "points")
    return table_of(rows)


def curve_task(problems: Sequence[Problem], best: bool, accuracy: float | None) -> Task:
    """One warm-started curve. Its request has one entry in `points` for each row of its result."""
    points = [problem.columns() | {"best": best} for problem in problems]
    seconds = sum(0.03 if problem.tokens == 2 else 0.05 * problem.tokens**2 for problem in problems)
    return Task(
        kind="curves",
        request={"points": points, "accuracy": accuracy},
        compute=partial(trace, tuple(problems), best=best, accuracy=accuracy),
        code=code_for("theory", problems),
        seconds=seconds * (10 if best else 1),
    )
