"""One training run, and grids of runs and of theory points as tables."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Sequence
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hdattention.experiments import jobs
from hdattention.experiments.running import grid
from hdattention.experiments.running.runner import run_tasks, scheduler_address
from hdattention.experiments.running.store import Store
from hdattention.experiments.running.task import Outcome, Row
from hdattention.model.problem import FIELDS, Problem
from hdattention.support.errors import InputError, check_choice, check_integer
from hdattention.support.notices import warn
from hdattention.theory.scope import check_accuracy, check_solvable
from hdattention.training.limits import MAX_D, check_trainable, memory_limit
from hdattention.training.options import DEFAULT_TOL, MAX_SEED, Options
from hdattention.training.run import Run

if TYPE_CHECKING:
    import pandas as pd

OPTIONS = tuple(field.name for field in dataclasses.fields(Options))
_RESULTS = ("test_error", "train_loss", "mse", "m", "q", "rank")


def simulate(
    problem: Problem,
    d: int | None = None,
    seed: int = 0,
    *,
    optimizer: str = "lbfgs",
    init_seed: int | None = None,
    init_scale: float | None = None,
    tol: float = DEFAULT_TOL,
    inputs: str = "gaussian",
    record: bool | int = False,
    device: str = "cpu",
    max_steps: int | None = None,
    learning_rate: float | None = None,
) -> Run:
    """Train one student on n = α d² samples. A run that did not converge comes with a warning.

    Args:
        problem: what to learn. Its weight decay must be above 0.
        d: the dimension of a token. A target with a dimension of its own supplies it.
        seed: fixes the target and the data, whatever the optimiser.
        optimizer: "lbfgs", "adam", "gd" (gradient descent) or "amp" (message passing).
        init_seed: draws another start on the same data.
        init_scale: the standard deviation of the weights at the start.
        tol: a run has converged once both numbers of its certificate are at most this.
        inputs: the law of the tokens: "gaussian", "rademacher", "student" or "correlated".
        record: True keeps every step in `history`, and a number k every k-th step.
        device: "cpu", or the name of a torch device.
        max_steps: the most steps to take.
        learning_rate: for "adam" and "gd". For "amp" it is the weight of the new value in each
            update: 0.7 by default, and 1 for no damping.
    """
    options = Options(
        optimizer=optimizer,
        init_seed=init_seed,
        init_scale=init_scale,
        tol=tol,
        inputs=inputs,
        record=record,
        device=device,
        max_steps=max_steps,
        learning_rate=learning_rate,
    )
    d = _dimension(_checked(problem), d)
    check_trainable(problem, d, options)
    run = jobs.run_optimizer(problem, d, check_integer("seed", seed, 0, MAX_SEED), options)
    if not run.converged:
        warn(
            f"the run did not converge ({run.status}): after {run.steps} steps its certificate is "
            f"{max(run.certificate):.2g}, and tol is {options.tol:g}"
        )
    return run


def sweep(
    problem: Problem | Sequence[Problem],
    d: int | Iterable[int] | None = None,
    seeds: int | Iterable[int] = 1,
    *,
    store: str | Path | None = None,
    scheduler: str | None = None,
    workers: int | None = None,
    keep: Iterable[str] = (),
    **axes: Any,
) -> pd.DataFrame:
    """Train on every point of a grid, in parallel, and return a row for each run.

    A run that failed is a row with its `error`, and one that did not converge has `converged`
    false. Either gives a warning. `eigenvalues` and `overlaps` hold an array in each row.

    Args:
        problem: one problem, or a list of them.
        d: one dimension or a list. A target with a dimension of its own supplies it.
        seeds: a list of seeds, or how many to take from 0 on.
        store: a folder that keeps each finished run, so that a rerun computes only the rest.
        scheduler: the address of a Dask scheduler. The default is HDATTENTION_SCHEDULER.
        workers: processes on this machine. The default is all cores, or none for a small job.
        keep: large arrays to add as columns: "query_key", "target" (as `target_matrix`), "factors".
        **axes: one value or a list for any field of `Problem` or option of `simulate`.
    """
    for name in axes:
        check_choice("an argument of sweep", name, (*FIELDS, *OPTIONS))
    names = keep if grid.is_axis(keep) else [keep]
    kept = sorted({check_choice("keep", name, jobs.LARGE_ARRAYS) for name in names})
    seeds = _seeds(seeds)
    points = grid.product({"problem": problem, **axes, "d": d})
    grid.check_size(len(points) * len(seeds))
    remote = scheduler_address(scheduler) is not None

    tasks = []
    for point in points:
        changed = _problem_at(point)
        size = _dimension(changed, point["d"])
        options = Options(**{name: point[name] for name in axes if name in OPTIONS})
        memory = _check_run(changed, size, options, remote)
        tasks += [jobs.run_task(changed, size, seed, options, kept, memory) for seed in seeds]
    outcomes = run_tasks(
        tasks, store=store, scheduler=scheduler, workers=workers, memory=memory_limit()
    )

    rows = [_rows(t.request, outcome)[0] for t, outcome in zip(tasks, outcomes, strict=True)]
    _warn_of_failures(rows, "runs")
    if unconverged := [row["status"] for row in rows if not row.get("converged", True)]:
        warn(
            f"{len(unconverged)} of {len(rows)} runs did not converge "
            f"({', '.join(sorted(set(unconverged)))}); see the column `converged`"
        )
    return _table([row | {"converged": row.get("converged", False)} for row in rows])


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
        check_solvable(changed := _problem_at(point))
        others = tuple(i for name, i in index.items() if name != along)
        # In a list of problems, those that cannot start from each other are separate curves.
        family = (changed.target, changed.tokens, changed.model) if along == "problem" else ()
        curves.setdefault((best, others, family), {})[position] = changed
    tasks = [
        jobs.curve_task(list(curve.values()), best, accuracy)
        for (best, *_), curve in curves.items()
    ]
    outcomes = run_tasks(tasks, store=store, scheduler=scheduler, workers=workers)

    placed: dict[int, Row] = {}
    for curve, task, outcome in zip(curves.values(), tasks, outcomes, strict=True):
        placed.update(zip(curve, _rows(task.request, outcome), strict=True))
    rows = [placed[position] for position in sorted(placed)]
    _warn_of_failures(rows, "points")
    return _table(rows)


def read_store(store: str | Path) -> pd.DataFrame:
    """Everything in a store as one table, whichever version of the code made it.

    The columns are those of `sweep` and `learning_curve`, and `kind` ("runs" or "curves"),
    `code` (the hash of the code that made the row), `created` and `key` (its record's name).
    """
    records = Store(store)
    if not (records.marked or any(records.folder.glob("*/*.zip"))):
        raise InputError(f"store must be a folder that a sweep has written, not {str(store)!r}")
    rows = [
        {name: record[name] for name in ("kind", "code", "created", "key")} | row
        for record in records.records()
        for row in _rows(record["request"], Outcome(record["rows"]))
    ]
    records.report_damage("were left out")
    return _table(rows)


def _checked(problem: object) -> Problem:
    if not isinstance(problem, Problem):
        raise InputError(f"problem must be a Problem, not a {type(problem).__name__}")
    return problem


def _problem_at(point: dict[str, Any]) -> Problem:
    return _checked(point["problem"]).replace(**{k: v for k, v in point.items() if k in FIELDS})


def _dimension(problem: Problem, d: int | None) -> int:
    if d is None and problem.target.d is None:
        raise InputError("d must be given, since a Marchenko–Pastur target has no dimension")
    return check_integer("d", problem.target.d if d is None else d, 2, MAX_D)


def _seeds(seeds: object) -> list[int]:
    if isinstance(seeds, Real):
        return list(range(check_integer("seeds (as a count)", seeds, 1, grid.MAX_POINTS)))
    return [check_integer("seeds", seed, 0, MAX_SEED) for seed in grid.as_list("seeds", seeds)]


def _check_run(problem: Problem, d: int, options: Options, remote: bool) -> int:
    """Refuse a run that cannot be done. A cluster's memory and devices are its own to judge."""
    if remote:
        problem = problem.replace(alpha=min(problem.alpha, 1 / d**2))
        options = dataclasses.replace(options, device="cpu")
    return check_trainable(problem, d, options)


def _rows(request: dict[str, Any], outcome: Outcome) -> list[Row]:
    """What was asked at each point of a task, beside what came of it."""
    points = request["points"]
    results = outcome.rows if outcome.error is None else [{"error": outcome.error}] * len(points)
    return [
        point | ({"weight_decay": None} if point.get("best") else {}) | result
        for point, result in zip(points, results, strict=True)
    ]


def _warn_of_failures(rows: list[Row], noun: str) -> None:
    if errors := [row["error"] for row in rows if row.get("error")]:
        warn(f"{len(errors)} of {len(rows)} {noun} failed (see `error`); the first: {errors[0]}")


def _table(rows: list[Row]) -> pd.DataFrame:
    import pandas as pd  # here, so that workers and `solve` start without it

    names = [*dict.fromkeys(name for row in rows for name in row), *_RESULTS]
    table = pd.DataFrame(rows, columns=[name for name in dict.fromkeys(names) if name != "error"])
    table = table.astype({name: float for name in table if table[name].isna().all()})
    table["error"] = pd.Series([row.get("error") for row in rows], dtype=object)
    return table
