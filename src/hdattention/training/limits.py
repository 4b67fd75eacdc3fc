"""The memory that a run needs, and the refusal of one that does not fit."""

import math
from pathlib import Path

from hdattention.model.head import Head
from hdattention.model.problem import Problem
from hdattention.model.students import make_student
from hdattention.support.errors import InputError
from hdattention.training import evaluation
from hdattention.training.options import Options
from hdattention.training.shared import SHARED_BYTES, forget

INTERPRETER_BYTES = 200 * 10**6
_TORCH_BYTES = 400 * 10**6
_RESERVED_BYTES = 150 * 10**6  # address space that BLAS and the kernels map at their first use
_SINGLE, _DOUBLE = 4, 8  # the bytes of a float32 and of a float64
_CGROUPS = Path("/sys/fs/cgroup")


def data_bytes(heads: int, T: int, d: int, n: int) -> int:
    """The tokens of n samples, and the few T × T matrices that go with each."""
    matrices = 8 + 2 * heads  # labels and the like; and each head's anchored logits and gradient
    return n * (_SINGLE * T * d + _DOUBLE * matrices * T * T)


def training_bytes(head: Head, T: int, d: int, n: int) -> int:
    """A process that trains this head on n samples."""
    heads, rows, p = make_student(head, d).shape
    # Generous counts of the arrays of each shape: L-BFGS's steps, the slack, the preconditioner.
    weights = _DOUBLE * heads * (32 * rows * p + 20 * rows**2 + 4 * p**2)
    return INTERPRETER_BYTES + data_bytes(heads, T, d, n) + weights


def held_out_bytes(problem: Problem, d: int, heads: int) -> int:
    """The test set, while it measures a student with that many heads."""
    if evaluation.has_order(problem):
        return data_bytes(heads, problem.tokens, d, evaluation.ordered_samples(problem))
    size = evaluation.group_size(problem)
    scores = size * (6 + max(heads, problem.target_heads))  # of each token, with labels and copies
    tokens = evaluation.GROUPS * size * (_SINGLE * d + _DOUBLE * scores)
    return tokens + _DOUBLE * 6 * problem.target_heads * d**2  # the targets and their eigenvectors


def run_bytes(problem: Problem, d: int, n: int, options: Options) -> int:
    """A process that makes a whole run."""
    T, heads = problem.tokens, problem.heads
    needed = training_bytes(problem.head, T, d, n) + held_out_bytes(problem, d, heads)
    if options.record:  # two copies of the eigenvalues and overlaps, and the objects around them
        record = 2 * _DOUBLE * heads * d * (2 + problem.target_heads) + 1000
        needed += record * (options.steps // options.record)
    if options.optimizer == "amp":  # float64 tokens and products, and the proximal problems
        needed += _DOUBLE * ((8 * T + 2 * d) * T * n + 500 * T**4)
    if options.device != "cpu":
        needed += _TORCH_BYTES
    return needed


def check_fits(needed: int, what: str) -> None:
    if needed + SHARED_BYTES <= _room():
        return
    forget()  # what earlier runs left must not crowd this one out
    room = _room()
    if needed > room:
        raise InputError(
            f"{what} would need {needed / 1e9:,.1f} GB of memory; there is {room / 1e9:,.1f} GB"
        )


def memory_limit() -> int:
    """The bytes that this process could hold: what is free or its own, within its cgroups."""
    import psutil

    free = psutil.virtual_memory().available + psutil.Process().memory_info().rss
    return min([free, *_cgroup_limits()])


def _room() -> float:
    try:
        return min(memory_limit(), _address_space())
    except ModuleNotFoundError:  # a browser has no psutil, and there nothing tells the limit
        return math.inf


def _cgroup_limits() -> list[int]:
    """Those of this process's cgroups and of their parents, in either version of cgroups."""
    folders = {_CGROUPS, _CGROUPS / "memory"}
    for line in _read(Path("/proc/self/cgroup")).splitlines():
        _, controller, group = line.split(":", 2)
        if controller in ("", "memory"):
            path = Path(group.lstrip("/"))
            folders |= {_CGROUPS / controller / part for part in (path, *path.parents)}
    names = ("memory.max", "memory.limit_in_bytes")
    texts = [_read(folder / name) for folder in folders for name in names]
    return [int(text) for text in texts if text.isdigit()]


def _address_space() -> float:
    """What `ulimit -v` leaves for a run, whose estimate counts the interpreter again."""
    import psutil

    if not hasattr(psutil, "RLIMIT_AS"):
        return math.inf
    process = psutil.Process()
    limit, _ = process.rlimit(psutil.RLIMIT_AS)
    if limit == psutil.RLIM_INFINITY:
        return math.inf
    return max(limit - process.memory_info().vms - _RESERVED_BYTES + INTERPRETER_BYTES, 0)


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""
