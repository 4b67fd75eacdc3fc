"""Theory curves and training runs as tasks: what names each, what it costs and what it keeps."""

import dataclasses
import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

from hdattention.experiments.amp import run_amp
from hdattention.experiments.code import code_hash
from hdattention.experiments.running.task import Row, Task
from hdattention.model.problem import FIELDS, Problem
from hdattention.model.targets import MarchenkoPastur, PowerLaw, Target
from hdattention.support.errors import require
from hdattention.theory.curves import trace
from hdattention.training.options import Options
from hdattention.training.run import Run
from hdattention.training.trainer import train

LARGE_ARRAYS = ("query_key", "target", "factors")


def problem_columns(problem: Problem) -> Row:
    """The fields of `problem` as JSON scalars, which tell it from every other problem."""
    return _target_columns(problem.target) | {
        name: getattr(problem, name) for name in FIELDS if name != "target"
    }


def _target_columns(target: Target) -> Row:
    if isinstance(target, MarchenkoPastur):
        return {"target": f"MarchenkoPastur({target.kappa0:g})", "kappa0": target.kappa0}
    if isinstance(target, PowerLaw):
        label = f"PowerLaw({target.gamma:g}, {target.d})"
        return {"target": label, "gamma": target.gamma, "d": target.d}
    digest = hashlib.sha256(target.values.astype("<f8").tobytes()).hexdigest()[:16]
    return {"target": f"Eigenvalues({digest})", "d": target.d}


def curve_task(problems: Sequence[Problem], best: bool, accuracy: float | None) -> Task:
    """One warm-started curve. Its request has one entry in `points` for each row of its result."""
    points = [problem_columns(problem) | {"best": best} for problem in problems]
    seconds = sum(0.03 if problem.tokens == 2 else 0.05 * problem.tokens**2 for problem in problems)
    return Task(
        kind="curves",
        request={"points": points, "accuracy": accuracy},
        compute=partial(trace, tuple(problems), best=best, accuracy=accuracy),
        code=partial(code_hash, "theory"),
        seconds=seconds * (10 if best else 1),
    )


def run_task(
    problem: Problem, d: int, seed: int, options: Options, keep: list[str], memory: int
) -> Task:
    """One training run, with the large arrays named in `keep`."""
    point = problem_columns(problem) | {"d": d, "seed": seed} | dataclasses.asdict(options)
    passes = 50 * max(1.0, 0.01 / problem.penalty) ** 0.3
    if options.optimizer in ("adam", "gd"):
        passes = 2000
    pass_seconds = 3e-4 + 1e-10 * (problem.alpha * d**4 * (problem.tokens - 1) + 10 * d**3)
    return Task(
        kind="runs",
        request={"points": [point], "keep": keep},
        compute=partial(_run_rows, problem, d, seed, options, keep),
        code=partial(code_hash, "amp" if options.optimizer == "amp" else "training"),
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
