"""What a run needs, and the refusal of one that cannot be done."""

from pathlib import Path
from typing import Any

import psutil

from hdattention.model.head import Head
from hdattention.model.problem import Problem, check_problem
from hdattention.model.students import check_width, make_student
from hdattention.support.errors import InputError, check_integer, check_number, require
from hdattention.training import evaluation
from hdattention.training.data import sample_count, stream
from hdattention.training.options import Options
from hdattention.training.shared import SHARED_BYTES, forget

MAX_D = 4096

_INTERPRETER = 200 * 10**6
_TORCH = 400 * 10**6
_RESERVED = 150 * 10**6  # address space that BLAS and the compiled kernels map at their first use
_CGROUPS = Path("/sys/fs/cgroup")


def check_dimension(problem: Problem, d: int | None) -> int:
    """d, or the problem's own, if data can be drawn at it."""
    d = check_problem(problem).dimension(d, MAX_D)
    if problem.rotary:
        problem.rotary.frequencies(_target_columns(problem, d), "the target")
    # Beyond these, float32 scores overflow.
    check_number("alpha", problem.alpha, 0, 1e12)
    check_number("noise", problem.noise, 0, 1e6)
    for name in ("beta", "target_beta"):
        check_number(name, getattr(problem, name), 1e-6, 1e6)
    check_number("the mean eigenvalue of the target", abs(problem.target.mean), 0, 1e6)
    return d


def check_student(head: Head, d: int) -> None:
    check_width(head, d, 0, 100)
    if head.rotary:
        head.rotary.frequencies(round(head.width * d))


def _target_columns(problem: Problem, d: int) -> int:
    target: Any = problem.target
    return target.factors(d, stream(0, "target"))[0].shape[1]


def check_trainable(problem: Problem, d: int, options: Options, *, here: bool = True) -> int:
    """Refuse a run that cannot be done; otherwise return the bytes that it needs.

    A run that is not `here` leaves memory and devices to the machine that gets it.
    """
    d = check_dimension(problem, d)
    if problem.weight_decay == 0 and not options.online:
        raise InputError("weight_decay must be above 0 for training, not 0; try 1e-4")
    # Beyond these, the squares of gradients overflow.
    check_number("weight_decay", problem.weight_decay, 0 if options.online else 1e-12, 1e12)
    n = 0 if options.online else training_count(problem, d)
    check_student(problem.head, d)
    turned_target = problem.rotary and options.start == "target"
    if turned_target and (p0 := _target_columns(problem, d)) != round(problem.width * d):
        raise InputError(
            f"start='target' under rotary positions needs the target's width, {p0}/{d}"
        )
    needed = run_bytes(problem, d, n, options)
    if here:
        samples = f" and alpha = {problem.alpha:g} (n = {n:,})" if n else ""
        check_fits(needed, f"a run with d = {d}{samples}")
        if options.device != "cpu":
            _check_device(options.device)
    return needed + SHARED_BYTES


def training_count(problem: Problem, d: int) -> int:
    """n, if it is not zero."""
    n = sample_count(problem, d)
    if n < 1:
        raise InputError(f"alpha = {problem.alpha:g} leaves no sample at d = {d}; n is alpha · d²")
    return n


def check_samples(name: str, n: object, problem: Problem, d: int, copies: int = 1) -> int:
    """n, if it is a number of samples of which that many copies fit in memory."""
    count = check_integer(name, n, 1, 10**9)
    check_fits(_INTERPRETER + copies * data_bytes(problem, d, count), f"{count:,} samples")
    return count


def data_bytes(problem: Problem, d: int, n: int) -> int:
    """The float32 tokens, and the few float64 T × T matrices that go with each sample."""
    return _sample_bytes(problem.heads, problem.tokens, d) * n


def _sample_bytes(heads: int, T: int, d: int) -> int:
    return 4 * T * d + (8 + 2 * heads) * 8 * T * T


def fit_bytes(head: Head, T: int, d: int, n: int) -> int:
    heads, rows, p = make_student(head, d).shape
    weights = 8 * heads * (32 * rows * p + 20 * rows**2 + 4 * p**2)
    return _INTERPRETER + n * _sample_bytes(heads, T, d) + weights


def held_out_bytes(problem: Problem, d: int, heads: int) -> int:
    if n := evaluation.ordered_samples(problem):
        return data_bytes(problem, d, n)
    size = max(evaluation.GROUP_SIZE, problem.tokens)
    per_token = 4 * d + 8 * size * (6 + max(heads, problem.target_heads))
    return (
        evaluation.groups(problem.token_law) * size * per_token + 48 * problem.target_heads * d**2
    )


def check_fits(needed: int, what: str) -> None:
    limit = min(memory_limit(), _address_space())
    if needed + SHARED_BYTES > limit:  # what earlier runs left must not crowd this one out
        forget()
        limit = min(memory_limit(), _address_space())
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


def _address_space() -> float:
    """What `ulimit -v` leaves for a run, whose estimate counts the interpreter again."""
    if not hasattr(psutil, "RLIMIT_AS"):
        return float("inf")
    process = psutil.Process()
    limit = process.rlimit(psutil.RLIMIT_AS)[0]
    if limit == psutil.RLIM_INFINITY:
        return float("inf")
    return max(limit - process.memory_info().vms - _RESERVED + _INTERPRETER, 0)


def run_bytes(problem: Problem, d: int, n: int, options: Options) -> int:
    T, heads = problem.tokens, problem.heads
    needed = fit_bytes(problem.head, T, d, n)
    needed += held_out_bytes(problem, d, heads)
    if options.record:
        record = 16 * heads * d * (2 + problem.target_heads) + 1000
        needed += record * (options.steps // options.record)
    if options.optimizer == "amp":
        needed += (64 * T + 16 * d) * T * n + 4000 * T**4
    if options.device != "cpu":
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
