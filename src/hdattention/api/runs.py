"""One training run, and a grid of runs as a table."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Sequence
from functools import partial
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hdattention.api.message_passing import check_amp, run_amp
from hdattention.api.rows import code_for, problem_at, rows_of, table_of, warn_of_failures
from hdattention.jobs import grid
from hdattention.jobs.remember import remember
from hdattention.jobs.runner import run_tasks, scheduler_address
from hdattention.jobs.task import Row, Task
from hdattention.model.problem import FIELDS, Problem, check_problem
from hdattention.model.tokens import Tokens
from hdattention.support.errors import check_choice, check_integer
from hdattention.support.notices import warn
from hdattention.training.limits import (
    check_dimension,
    check_samples,
    check_trainable,
    data_bytes,
    memory_limit,
)
from hdattention.training.options import DEFAULT_TOL, MAX_SEED, Options
from hdattention.training.run import Run, restore
from hdattention.training.simulation import train
from hdattention.training.trainer import AT_REST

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
    inputs: str | Tokens | None = None,
    record: bool | int = False,
    device: str = "cpu",
    max_steps: int | None = None,
    learning_rate: float | None = None,
    batch_size: int | None = None,
    start: str = "random",
    store: str | Path | None = None,
) -> Run:
    """Train one student on n = α d² samples. A run that did not converge comes with a warning.

    Args:
        problem: what to learn. Its weight decay must be above 0, except for "sgd".
        d: the dimension of a token. A target or tokens with a dimension of their own supply it.
        seed: fixes the target and the data, whatever the optimiser.
        optimizer: "lbfgs", "adam", "gd" (gradient descent) or "amp" (message passing), all on the
            whole training set; or "sgd", gradient descent on fresh samples at every step. There α
            only sets the weight decay of a sample, ρ = λ̃/α, and the run takes all its steps.
        init_seed: draws another start on the same data. It also turns off the convex warm start
            that L-BFGS uses at small weight decay, which would bring all starts together.
        init_scale: the standard deviation of the weights at the start: 1 for Adam, otherwise
            about 0.5, or 0.1 around the target.
        tol: a run has converged once both numbers of its certificate are at most this. L-BFGS
            stops there; Adam and gradient descent go on to a quarter of it. The default settles
            the test error to about 0.2%.
        inputs: the law of the tokens, in place of the problem's own.
        record: True keeps every step in `history`, and a number k every k-th step.
        device: "cpu", or the name of a torch device.
        max_steps: the most steps to take: 5,000 for L-BFGS, and 2,000 for the others.
        learning_rate: for "adam" (0.1), and for "gd" and "sgd" (0.02), whose step on W is
            −learning_rate · ∇objective/α and lasts 2 · learning_rate/√κ in `history.time`. For
            "amp" it is the weight of the new value in each update: 0.7, or 1 for no damping.
        batch_size: the samples in a step of "sgd"; 1,024 by default.
        start: "random", or "target" to start each head from its own head of the target.
        store: a folder that keeps the whole run, so that the same call reads it back.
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
        batch_size=batch_size,
        start=start,
    )
    problem, options = _with_inputs(check_problem(problem), options)
    d, seed = check_dimension(problem, d), check_integer("seed", seed, 0, MAX_SEED)
    memory = _check_run(problem, d, options)
    if store is None:
        run = run_optimizer(problem, d, seed, options)
    else:
        task = run_task(problem, d, seed, options, sorted(LARGE_ARRAYS), memory)
        (outcome,) = remember([task], store)
        (row,) = outcome.rows
        run = restore(problem, options, row | {"target": row["target_matrix"]})
    if not ended_well(run.status):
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
    validation: int | None = None,
    **axes: Any,
) -> pd.DataFrame:
    """Train on every point of a grid, in parallel, and return a row for each run.

    A run that failed is a row with its `error`, and one that did not converge has `converged`
    false. Either gives a warning. `eigenvalues` and `overlaps` hold an array in each row, as do
    `m` and `q` with several heads, which also get the columns `own_overlap` and `cross_overlap`.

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
    remote = scheduler_address(scheduler) is not None

    tasks = []
    for point in points:
        options = Options(**{name: point.pop(name) for name in axes if name in OPTIONS})
        changed, options = _with_inputs(problem_at(point), options)
        size = check_dimension(changed, point["d"])
        memory = _check_run(changed, size, options, here=not remote)
        if validation is not None:
            validation = check_samples("validation", validation, changed, size)
            memory += data_bytes(changed, size, validation)
        tasks += [run_task(changed, size, s, options, kept, memory, validation) for s in seeds]
    outcomes = run_tasks(
        tasks, store=store, scheduler=scheduler, workers=workers, memory=memory_limit()
    )

    rows = [rows_of(t.request, outcome)[0] for t, outcome in zip(tasks, outcomes, strict=True)]
    warn_of_failures(rows, "runs")
    statuses = [row["status"] for row in rows if "status" in row]
    if unconverged := [status for status in statuses if not ended_well(status)]:
        warn(
            f"{len(unconverged)} of {len(rows)} runs did not converge "
            f"({', '.join(sorted(set(unconverged)))}); see the column `converged`"
        )
    return table_of([row | {"converged": row.get("converged", False)} for row in rows])


def ended_well(status: str) -> bool:
    """Whether a run converged, or took the steps of "sgd", which has nothing to converge to."""
    return status in (*AT_REST, "finished")


def _with_inputs(problem: Problem, options: Options) -> tuple[Problem, Options]:
    """Both with the same law of tokens: that of the options, if they name one."""
    if options.inputs is not None:
        problem = problem.replace(inputs=options.inputs)
    return problem, dataclasses.replace(options, inputs=problem.inputs)


def _seeds(seeds: object) -> list[int]:
    if isinstance(seeds, Real):
        return list(range(check_integer("seeds (as a count)", seeds, 1, grid.MAX_POINTS)))
    return [check_integer("seeds", seed, 0, MAX_SEED) for seed in grid.as_list("seeds", seeds)]


def _check_run(problem: Problem, d: int, options: Options, here: bool = True) -> int:
    """Refuse a run that cannot be done. A cluster's memory and devices are its own to judge."""
    if options.optimizer == "amp":
        check_amp(problem)
    return check_trainable(problem, d, options, here=here)


def run_task(
    problem: Problem,
    d: int,
    seed: int,
    options: Options,
    keep: list[str],
    memory: int,
    validation: int | None = None,
) -> Task:
    """One training run, with the large arrays named in `keep`."""
    settings = {name: getattr(options, name) for name in OPTIONS if name not in FIELDS}
    point = problem.columns() | {"d": d, "seed": seed} | settings
    if validation is not None:
        point["validation"] = validation
    return Task(
        kind="runs",
        request={"points": [point], "keep": keep},
        compute=partial(_run_rows, problem, d, seed, options, keep, validation),
        code=code_for("amp" if options.optimizer == "amp" else "training", [problem]),
        seconds=_seconds(problem, d, options),
        memory=memory,
    )


def _seconds(problem: Problem, d: int, options: Options) -> float:
    """A rough cost, for planning."""
    n, passes = problem.alpha * d * d, float(options.steps)
    if options.online:
        n = 4 * options.batch  # drawing a sample costs three passes
    elif options.optimizer == "adam":
        passes = min(passes, 600)
    elif options.optimizer != "gd":
        passes = min(passes, 40 * problem.heads**2 * max(1.0, 0.01 / problem.penalty) ** 0.4)
    products = problem.heads * (n * d * d * max(problem.tokens - 1, 1) + 6 * d**3)
    records = passes / options.record if options.record else 0
    return (6 + records) * (2e-3 + 5e-7 * d * d) + passes * (1e-4 + 6e-11 * products)


def run_optimizer(problem: Problem, d: int, seed: int, options: Options) -> Run:
    return (run_amp if options.optimizer == "amp" else train)(problem, d, seed, options)


def _run_rows(
    problem: Problem, d: int, seed: int, options: Options, keep: list[str], validation: int | None
) -> list[Row]:
    run = run_optimizer(problem, d, seed, options)
    row = run.row()
    if validation is not None:
        row["validation_error"] = run.validation_error(validation)
    arrays: dict[str, Any] = {
        "target_matrix" if name == "target" else name: array
        for name, array in run.arrays().items()
        if name in keep or name not in LARGE_ARRAYS
    }
    return [row | arrays]
