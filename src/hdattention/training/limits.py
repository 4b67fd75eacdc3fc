"""What a run needs, and the refusal of one that cannot be done."""

from pathlib import Path

import psutil

from hdattention.model.problem import Problem
from hdattention.support.errors import (
    InputError,
    check_choice,
    check_integer,
    check_number,
    require,
)
from hdattention.training import evaluation
from hdattention.training.data import sample_count
from hdattention.training.models import columns
from hdattention.training.options import Options

MAX_D = 4096
DEFAULT_STEPS = {"lbfgs": 5000, "adam": 2000, "gd": 2000, "amp": 2000}

_MAX_AMP_TOKENS = 12  # each sample has a Hessian with about T⁴/4 entries
_INTERPRETER = 100 * 10**6
_TORCH = 400 * 10**6
_CGROUPS = Path("/sys/fs/cgroup")


def check_trainable(problem: Problem, d: int, options: Options) -> int:
    """Refuse a run that cannot be done; otherwise return the bytes that it needs."""
    if not isinstance(problem, Problem):
        raise InputError(f"problem must be a Problem, not a {type(problem).__name__}")
    d = check_integer("d", d, 2, MAX_D)
    if problem.target.d not in (None, d):
        raise InputError(f"d must be {problem.target.d}, the target's own dimension, not {d}")
    if problem.weight_decay == 0:
        raise InputError("weight_decay must be above 0 for training, not 0; try 1e-4")
    # Beyond these, float32 scores or the squares of gradients overflow.
    check_number("weight_decay", problem.weight_decay, 1e-12, 1e12)
    check_number("alpha", problem.alpha, 0, 1e12)
    check_number("noise", problem.noise, 0, 1e6)
    check_number("width", problem.width, 0, 100)
    for name in ("beta", "target_beta"):
        check_number(name, getattr(problem, name), 1e-6, 1e6)
    check_number("the mean eigenvalue of the target", problem.target.mean, 0, 1e6)
    if options.optimizer == "amp":
        check_choice("model for amp", problem.model, ("tied", "direct"))
        check_choice("task for amp", problem.task, ("seq2lab",))
        check_integer("tokens for amp", problem.tokens, 2, _MAX_AMP_TOKENS)

    n, p = sample_count(problem, d), columns(problem, d)
    if n < 1:
        raise InputError(f"alpha = {problem.alpha:g} leaves no sample at d = {d}; n is alpha · d²")
    if p < 1:
        raise InputError(f"width = {problem.width:g} leaves no column at d = {d}; p is width · d")
    if problem.target.d is None and round(problem.target.rank * d) < 1:
        raise InputError(f"d = {d} leaves no column for the target {problem.target}")
    needed = _run_bytes(problem, d, options)
    check_fits(needed, f"a run with d = {d} and alpha = {problem.alpha:g} (n = {n:,})")
    if options.device != "cpu":
        _check_device(options.device)
    elif options.optimizer == "adam":
        require("torch", "torch")
    return needed


def data_bytes(n: int, T: int, d: int) -> int:
    """The float32 tokens, and the few float64 T × T matrices that go with each sample."""
    return n * (4 * T * d + 10 * 8 * T * T)


def check_fits(needed: int, what: str) -> None:
    limit = memory_limit()
    if needed > limit:
        raise InputError(
            f"{what} would need {needed / 1e9:,.1f} GB of memory; there is {limit / 1e9:,.1f} GB"
        )


def memory_limit() -> int:
    """The bytes that this process could hold: what is free or its own, within its cgroups."""
    limits = [psutil.virtual_memory().available + psutil.Process().memory_info().rss]
    folders = {_CGROUPS, _CGROUPS / "memory"}
    for line in _read(Path("/proc/self/cgroup")).splitlines():
        _, controller, group = line.split(":", 2)
        if controller in ("", "memory"):
            path = Path(group.lstrip("/"))
            folders |= {_CGROUPS / controller / part for part in (path, *path.parents)}
    for folder in folders:
        texts = (_read(folder / name) for name in ("memory.max", "memory.limit_in_bytes"))
        limits += [int(text) for text in texts if text.isdigit()]
    return min(limits)


def _run_bytes(problem: Problem, d: int, options: Options) -> int:
    T, rows = problem.tokens, d * (2 if problem.model == "untied" else 1)
    needed = _INTERPRETER + data_bytes(sample_count(problem, d), T, d)
    needed += 8 * (32 * rows * columns(problem, d) + 20 * rows**2 + 4 * columns(problem, d) ** 2)
    size = max(evaluation.GROUP_SIZE, T)
    needed += 4 * evaluation.groups(options.inputs) * size * (d + 16 * size)
    if options.record:
        steps = options.max_steps or DEFAULT_STEPS[options.optimizer]
        needed += (32 * d + 1000) * (steps // options.record)
    if options.optimizer == "amp":
        needed += 64 * T * T * sample_count(problem, d) + 4000 * T**4
    if options.optimizer == "adam" or options.device != "cpu":
        needed += _TORCH
    return needed


def _check_device(device: str) -> None:
    torch = require("torch", "torch")
    try:
        torch.ones(1, device=device).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"device must be one that torch can use here, not {device!r}") from error


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""
