"""One training run, and a grid of runs as a table."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hdattention.experiments.amp import run_amp
from hdattention.experiments.rows import code_for, problem_at, rows_of, table_of, warn_of_failures
from hdattention.experiments.running import grid
from hdattention.experiments.running.runner import run_tasks, scheduler_address
from hdattention.experiments.running.task import Row, Task
from hdattention.model.problem import FIELDS, Problem, check_problem
from hdattention.support.errors import InputError, check_choice, check_integer, require
from hdattention.support.notices import warn
from hdattention.training.limits import MAX_D, check_trainable, memory_limit
from hdattention.training.options import DEFAULT_TOL, MAX_SEED, Options
from hdattention.training.run import Run
from hdattention.training.trainer import train

if TYPE_CHECKING:
    import pandas as pd

LARGE_ARRAYS = ("query_key", "target", "factors")
OPTIONS = tuple(field.name for field in dataclasses.fields(Options))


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
    d = _dimension(check_problem(problem), d)
    check_trainable(problem, d, options)
    run = run_optimizer(problem, d, check_integer("seed", seed, 0, MAX_SEED), options)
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
    kept = sorted({check_choice("keep", name, LARGE_ARRAYS) for name in names})
    seeds = _seeds(seeds)
    points = grid.product({"problem": problem, **axes, "d": d})
    grid.check_size(len(points) * len(seeds))
    remote = scheduler_address(scheduler) is not None

    tasks = []
    for point in points:
        changed = problem_at(point)
        size = _dimension(changed, point["d"])
        options = Options(**{name: point[name] for name in axes if name in OPTIONS})
        memory = _check_run(changed, size, options, remote)
        tasks += [run_task(changed, size, seed, options, kept, memory) for seed in seeds]
    outcomes = run_tasks(
        tasks, store=store, scheduler=scheduler, workers=workers, memory=memory_limit()
    )

    rows = [rows_of(t.request, outcome)[0] for t, outcome in zip(tasks, outcomes, strict=True)]
    warn_of_failures(rows, "runs")
    if unconverged := [row["status"] for row in rows if not row.get("converged", True)]:
        warn(
            f"{len(unconverged)} of {len(rows)} runs did not converge "
            f"({', '.join(sorted(set(unconverged)))}); see the column `converged`"
        )
    return table_of([row | {"converged": row.get("converged", False)} for row in rows])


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


def run_task(
    problem: Problem, d: int, seed: int, options: Options, keep: list[str], memory: int
) -> Task:
    """One training run, with the large arrays named in `keep`."""
    point = problem.columns() | {"d": d, "seed": seed} | dataclasses.asdict(options)
    passes = 50 * max(1.0, 0.01 / problem.penalty) ** 0.3
    if options.optimizer in ("adam", "gd"):
        passes = 2000
    pass_seconds = 3e-4 + 1e-10 * (problem.alpha * d**4 * (problem.tokens - 1) + 10 * d**3)
    return Task(
        kind="runs",
        request={"points": [point], "keep": keep},
        compute=partial(_run_rows, problem, d, seed, options, keep),
        code=code_for("amp" if options.optimizer == "amp" else "training", [problem]),
        seconds=0.05 + passes * pass_seconds,
        memory=memory,
    )


def run_optimizer(problem: Problem, d: int, seed: int, options: Options) -> Run:
    if options.optimizer == "amp":
        return run_amp(problem, d, seed, options)
    return train(problem, d, seed, options)


def _run_rows(problem: Problem, d: int, seed: int, options: Options, keep: list[str]) -> list[Row]:
    with _one_torch_thread() if options.optimizer == "adam" else nullcontext():
        run = run_optimizer(problem, d, seed, options)
    arrays: dict[str, Any] = {
        "target_matrix" if name == "target" else name: array
        for name, array in run.arrays().items()
        if name in keep or name not in LARGE_ARRAYS
    }
    return [run.row() | arrays]


@contextmanager
def _one_torch_thread() -> Iterator[None]:
    """torch has a thread pool of its own, which it starts after a task's limit is set."""
    torch = require("torch", "torch")
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
