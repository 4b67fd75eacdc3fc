"""One training run, in this process or as a task for the store and the workers.

Message passing and the store are imported where they are used, so that a plain run loads neither.
"""

from __future__ import annotations

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from hdattention.model.problem import Problem
from hdattention.support.errors import InputError, check_integer
from hdattention.support.notices import warn
from hdattention.training.checks import check_dimension, check_trainable
from hdattention.training.options import DEFAULT_TOL, MAX_SEED, Options
from hdattention.training.run import Run, restore
from hdattention.training.simulation import train
from hdattention.training.starts import starts_for
from hdattention.training.stopping import AT_REST
from hdattention.training.trainer import Watch

if TYPE_CHECKING:
    from hdattention.jobs.task import Row, Task

LARGE_ARRAYS = ("query_key", "target", "factors")

# A rough model of a run's time. It only orders the tasks, and decides whether workers pay off.
_SECONDS_PER_PRODUCT = 6e-11  # one multiplication and addition, forward and back
_SECONDS_PER_PASS = 1e-4  # whatever its size
_SECONDS_PER_RECORD, _SECONDS_PER_RECORDED_ENTRY = 2e-3, 5e-7
_SET_UP_RECORDS = 6  # drawing the target and the test set costs about as much
_ADAM_PASSES = 600
_EASY_PASSES, _EASY_PENALTY, _SLOWING = 40, 0.01, 0.4  # below it passes grow as λ̃^−0.4


def simulate(
    problem: Problem,
    d: int | None = None,
    seed: int = 0,
    *,
    optimizer: str = "lbfgs",
    init_seed: int | None = None,
    init_scale: float | None = None,
    tol: float = DEFAULT_TOL,
    record: bool | int = False,
    device: str = "cpu",
    max_steps: int | None = None,
    learning_rate: float | None = None,
    batch_size: int | None = None,
    start: str = "auto",
    store: str | Path | None = None,
    watch: Watch | None = None,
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
            the test error to about 0.2%. A head with no column to spare needs only the residual.
        record: True keeps every step in `history`, and a number k every k-th step.
        device: "cpu", or the name of a torch device.
        max_steps: the most steps to take: 5,000 for L-BFGS, and 2,000 for the others.
        learning_rate: for "adam" (0.1), and for "gd" and "sgd" (0.02), whose step on W is
            −learning_rate · ∇objective/α and lasts 2 · learning_rate/√κ in `history.time`. For
            "amp" it is the weight of the new value in each update: 0.7, or 1 for no damping.
        batch_size: the samples in a step of "sgd"; 1,024 by default.
        start: "random", or "target" to start each head from its own head of the target. With
            several heads or rotary positions, a random start often comes to rest far above the
            minimum that `solve` describes. There "auto" trains from both, and returns the run with
            the lower `train_loss`; its `started` says which. Elsewhere "auto" is "random", as it is
            for "sgd" and where `init_seed` or `init_scale` describes the start.
        store: a folder that keeps the whole run, so that the same call reads it back.
        watch: is called at the start and after each step, with the step's number and S as in
            `query_key`. Unlike `record` it measures nothing. It is not for "amp" or a `store`.
    """
    options = Options(
        optimizer=optimizer,
        init_seed=init_seed,
        init_scale=init_scale,
        tol=tol,
        record=record,
        device=device,
        max_steps=max_steps,
        learning_rate=learning_rate,
        batch_size=batch_size,
        start=start,
    )
    d = check_dimension(problem, d)
    seed = check_integer("seed", seed, 0, MAX_SEED)
    memory = check_run(problem, d, options)
    if watch is not None:
        if not callable(watch) or store is not None or optimizer == "amp":
            raise InputError("watch must be a function, and cannot go with a store or with amp")
        run = train(problem, d, seed, options, watch)
    elif store is None:
        run = run_optimizer(problem, d, seed, options)
    else:
        from hdattention.jobs.remember import remember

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


def ended_well(status: str) -> bool:
    """Whether a run converged, or took the steps of "sgd", which has nothing to converge to."""
    return status in (*AT_REST, "finished")


def check_run(problem: Problem, d: int, options: Options, here: bool = True) -> int:
    """As `check_trainable`, for message passing too."""
    if options.optimizer == "amp":
        from hdattention.api.message_passing import check_amp

        check_amp(problem)
    return check_trainable(problem, d, options, here=here)


def run_optimizer(problem: Problem, d: int, seed: int, options: Options) -> Run:
    if options.optimizer == "amp":
        from hdattention.api.message_passing import run_amp

        return run_amp(problem, d, seed, options)
    return train(problem, d, seed, options)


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
    from hdattention.api.rows import code_for
    from hdattention.jobs.task import Task

    point = problem.columns() | {"d": d, "seed": seed} | asdict(options)
    if validation is not None:
        point["validation"] = validation
    return Task(
        kind="runs",
        request={"points": [point], "keep": keep},
        compute=partial(_run_rows, problem, d, seed, options, keep, validation),
        code=code_for("amp" if options.optimizer == "amp" else "training", [problem]),
        seconds=len(starts_for(problem, options)) * _seconds(problem, d, options),
        memory=memory,
    )


def _run_rows(
    problem: Problem, d: int, seed: int, options: Options, keep: list[str], validation: int | None
) -> list[Row]:
    run = run_optimizer(problem, d, seed, options)
    row = run.row()
    if validation is not None:
        row["validation_error"] = run.validation_error(validation)
    for name, array in run.arrays().items():
        if name in keep or name not in LARGE_ARRAYS:
            row["target_matrix" if name == "target" else name] = array  # `target` is its label
    return [row]


def _seconds(problem: Problem, d: int, options: Options) -> float:
    """The rough cost of training from one start."""
    # Drawing a fresh sample costs three passes over it.
    n = 4 * options.batch if options.online else problem.alpha * d * d
    keys = max(problem.tokens - 1, 1)
    products = problem.heads * (n * keys * d**2 + 6 * d**3)  # the scores, and S from its factors
    passes = min(options.steps, _passes_needed(problem, options.optimizer))
    records = _SET_UP_RECORDS + (passes / options.record if options.record else 0)
    pass_seconds = _SECONDS_PER_PASS + _SECONDS_PER_PRODUCT * products
    record_seconds = _SECONDS_PER_RECORD + _SECONDS_PER_RECORDED_ENTRY * d**2
    return passes * pass_seconds + records * record_seconds


def _passes_needed(problem: Problem, optimizer: str) -> float:
    if optimizer in ("gd", "sgd"):
        return float("inf")
    if optimizer == "adam":
        return _ADAM_PASSES
    hardness = max(1.0, _EASY_PENALTY / problem.penalty) ** _SLOWING
    return _EASY_PASSES * problem.heads**2 * hardness
