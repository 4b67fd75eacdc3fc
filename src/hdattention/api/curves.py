"""The theory on a grid, as a table."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from hdattention.api.rows import code_for, problem_at, rows_of, table_of, warn_of_failures
from hdattention.api.searches import searchable
from hdattention.jobs import grid
from hdattention.jobs.runner import run_tasks
from hdattention.jobs.task import Row, Task
from hdattention.model.problem import FIELDS, Problem
from hdattention.support.caveats import CaveatWarning
from hdattention.support.errors import ConvergenceError, check_choice
from hdattention.support.notices import warn
from hdattention.theory.exact.continuation import Tracker, family
from hdattention.theory.limits import AUTO, check_accuracy, check_solvable
from hdattention.theory.scope import exact_prior
from hdattention.theory.searches import search
from hdattention.theory.solution import result_names

if TYPE_CHECKING:
    import pandas as pd

# Rough costs in seconds, by which the work is planned: of a point at T = 2, and of a sampled one.
_PAIR_SECONDS, _SAMPLED_SECONDS = 0.01, 1.0
_SEARCH_FACTOR, _MODES_FACTOR = 10, 10  # for each field that is searched; if modes are kept apart


class Curve(NamedTuple):
    """Problems that can each start from the last, by their rows in the table."""

    problems: dict[int, Problem]
    best: tuple[str, ...]
    modes: int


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

    A row is what `solve` gives at that point. It comes sooner, by starting from its neighbour along
    `alpha` if that is a list, else along the last list given. A point that failed is a row with its
    `error`, and gives a warning. All the rows that have `caveats` give one `CaveatWarning`.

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
    curves = _curves({"problem": problem, **axes})
    tasks = [curve_task(list(c.problems.values()), c.best, c.modes, accuracy) for c in curves]
    outcomes = run_tasks(tasks, store=store, scheduler=scheduler, workers=workers)

    placed: dict[int, Row] = {}
    for curve, task, outcome in zip(curves, tasks, outcomes, strict=True):
        placed.update(zip(curve.problems, rows_of(task.request, outcome), strict=True))
    rows = [placed[position] for position in sorted(placed)]
    warn_of_failures(rows, "points")
    _warn_of_caveats(rows)
    return table_of(rows)


def _curves(axes: dict[str, Any]) -> list[Curve]:
    """Check every point of the grid, and group them into curves."""
    lists = {name: grid.as_list(name, value) for name, value in axes.items()}
    varying = [name for name in axes if name == "problem" or grid.is_axis(axes[name])]
    along = "alpha" if "alpha" in varying else varying[-1]
    indices = grid.product({name: range(len(values)) for name, values in lists.items()})

    curves: dict[object, Curve] = {}
    for position, index in enumerate(indices):
        point = {name: lists[name][i] for name, i in index.items()}
        best = tuple(name for name in ("weight_decay", "width") if str(point.get(name)) == "best")
        given = {name: value for name, value in point.items() if name not in best}
        problem = searchable(problem_at(given), best)
        modes = check_solvable(problem, point.get("modes", AUTO))
        elsewhere = tuple(i for name, i in index.items() if name != along)
        target = problem.target if along == "problem" else None
        key = best, modes, elsewhere, family(problem), target
        curves.setdefault(key, Curve({}, best, modes)).problems[position] = problem
    return list(curves.values())


def curve_task(
    problems: Sequence[Problem], best: tuple[str, ...], modes: int, accuracy: float | None
) -> Task:
    """One warm-started curve. Its request has one entry in `points` for each row of its result."""
    settings = {"modes": modes, "best": bool(best)} | dict.fromkeys(best)
    seconds = sum(map(_seconds, problems)) * _SEARCH_FACTOR ** len(best)
    return Task(
        kind="curves",
        request={"points": [p.columns() | settings for p in problems], "accuracy": accuracy},
        compute=partial(trace, tuple(problems), best, modes, accuracy),
        code=code_for("theory", problems),
        seconds=seconds * _MODES_FACTOR if modes else seconds,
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


def _warn_of_caveats(rows: list[Row]) -> None:
    doubted = [row for row in rows if row.get("caveats")]
    if doubted:
        kinds = dict.fromkeys(kind for row in doubted for kind in row["caveat_kinds"].split())
        warn(
            f"{len(doubted)} of {len(rows)} points have caveats ({', '.join(kinds)}; see the "
            f"column `caveats`); the first: {doubted[0]['caveats']}",
            CaveatWarning,
        )


def _seconds(problem: Problem) -> float:
    if not exact_prior(problem):
        return _SAMPLED_SECONDS
    return _PAIR_SECONDS if problem.tokens == 2 else _PAIR_SECONDS * problem.tokens**2
