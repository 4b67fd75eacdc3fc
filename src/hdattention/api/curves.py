"""The theory on a grid, as a table."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hdattention.api.rows import code_for, problem_at, rows_of, table_of, warn_of_failures
from hdattention.api.solutions import searchable
from hdattention.jobs import grid
from hdattention.jobs.runner import run_tasks
from hdattention.jobs.task import Row, Task
from hdattention.model.problem import FIELDS, Problem
from hdattention.support.errors import ConvergenceError, check_choice
from hdattention.theory.exact.continuation import Tracker, family
from hdattention.theory.scope import check_accuracy, check_solvable, exact_prior
from hdattention.theory.searches import search
from hdattention.theory.solution import result_names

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
        **axes: one value or a list for any field of `Problem`, or for `modes` as in `solve`.
            `weight_decay="best"`, `width="best"` or both take each point at the values with the
            least test error, and set its column `best`.
    """
    accuracy = check_accuracy(accuracy)
    for name in axes:
        check_choice("an argument of learning_curve", name, (*FIELDS, "modes"))
    lists = {
        name: grid.as_list(name, value) for name, value in {"problem": problem, **axes}.items()
    }
    varying = ["problem", *(name for name in axes if grid.is_axis(axes[name]))]
    along = "alpha" if "alpha" in varying else varying[-1]

    curves: dict[tuple[Any, ...], dict[int, Problem]] = {}
    for position, index in enumerate(grid.product({k: range(len(v)) for k, v in lists.items()})):
        point = {name: lists[name][i] for name, i in index.items()}
        best = _take_best(point)
        changed = searchable(problem_at(point), best)
        modes = check_solvable(changed, point.get("modes", 0))
        others = tuple(i for name, i in index.items() if name != along)
        # Problems that cannot start from each other are separate curves.
        kin = family(changed), changed.target if along == "problem" else None
        curves.setdefault((best, modes, others, kin), {})[position] = changed
    tasks = [
        curve_task(list(curve.values()), best, modes, accuracy)
        for (best, modes, *_), curve in curves.items()
    ]
    outcomes = run_tasks(tasks, store=store, scheduler=scheduler, workers=workers)

    placed: dict[int, Row] = {}
    for curve, task, outcome in zip(curves.values(), tasks, outcomes, strict=True):
        placed.update(zip(curve, rows_of(task.request, outcome), strict=True))
    rows = [placed[position] for position in sorted(placed)]
    warn_of_failures(rows, "points")
    return table_of(rows)


def curve_task(
    problems: Sequence[Problem], best: tuple[str, ...], modes: int, accuracy: float | None
) -> Task:
    """One warm-started curve. Its request has one entry in `points` for each row of its result."""
    settings = {"modes": modes, "best": bool(best)} | dict.fromkeys(best)
    seconds = sum(map(_seconds, problems)) * 10 ** len(best) * (1 + 5 * modes)
    return Task(
        kind="curves",
        request={"points": [p.columns() | settings for p in problems], "accuracy": accuracy},
        compute=partial(trace, tuple(problems), best, modes, accuracy),
        code=code_for("theory", problems),
        seconds=seconds,
    )


def trace(
    problems: Sequence[Problem],
    best: tuple[str, ...] = (),
    modes: int = 0,
    accuracy: float | None = None,
) -> list[Row]:
    """A row for each problem, each started from the last. One that fails has only its `error`."""
    tracker, rows = Tracker(modes), []
    for problem in problems:
        try:
            solution = search(tracker, problem, best, accuracy)
            found = {name: getattr(solution.problem, name) for name in best}
            rows.append(solution.row() | found | {"error": None})
        except ConvergenceError as error:
            rows.append(dict.fromkeys(result_names(problem)) | {"error": str(error)})
    return rows


def _take_best(point: dict[str, Any]) -> tuple[str, ...]:
    """Remove the fields whose value is "best" from `point`, and name them."""
    best = tuple(name for name in ("weight_decay", "width") if str(point.get(name)) == "best")
    for name in best:
        del point[name]
    return best


def _seconds(problem: Problem) -> float:
    return 0.01 * (1 if problem.tokens == 2 else problem.tokens**2) + (not exact_prior(problem))
