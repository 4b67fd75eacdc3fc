"""The refusal of a run that cannot be done, before any work starts."""

import numpy as np
from numpy.typing import ArrayLike

from hdattention.model.covariances import MAX_D
from hdattention.model.head import MAX_HEADS, Head
from hdattention.model.problem import Problem, check_problem
from hdattention.model.students import check_width
from hdattention.support.arrays import Array, real_array
from hdattention.support.errors import InputError, check_integer, check_number, require
from hdattention.training import limits
from hdattention.training.data import sample_count, target_factors
from hdattention.training.options import MAX_SAMPLES, Options
from hdattention.training.shared import SHARED_BYTES

_MAX_WIDTH = 100
# Beyond these limits and their inverses, float32 scores or the squares of gradients overflow.
_MAX_SCALE = 1e6  # of the temperatures, the noise and the target
_MAX_WEIGHT = 1e12  # of α and λ, which weigh the two terms of the objective
_MAX_ENTRY = 1e20  # of S


def check_dimension(problem: Problem, d: int | None) -> int:
    """d, or the problem's own, if data can be drawn at it."""
    d = check_problem(problem).dimension(d, MAX_D)
    if problem.rotary:
        p0 = target_factors(problem, d, seed=0).shape[-1]
        problem.rotary.frequencies(p0, "the target")
    check_number("alpha", problem.alpha, 0, _MAX_WEIGHT)
    check_number("noise", problem.noise, 0, _MAX_SCALE)
    check_number("beta", problem.beta, 1 / _MAX_SCALE, _MAX_SCALE)
    check_number("target_beta", problem.target_beta, 1 / _MAX_SCALE, _MAX_SCALE)
    check_number("the mean eigenvalue of the target", abs(problem.target.mean), 0, _MAX_SCALE)
    return d


def check_student(head: Head, d: int) -> None:
    """Refuse a width that leaves no column at d, or no whole pairs of columns to turn."""
    check_width(head, d, 0, _MAX_WIDTH)
    if head.rotary:
        head.rotary.frequencies(round(head.width * d))


def check_trainable(problem: Problem, d: int, options: Options, *, here: bool = True) -> int:
    """Refuse a run that cannot be done; otherwise return the bytes that it needs.

    A run that is not `here` leaves memory and devices to the machine that gets it.
    """
    d = check_dimension(problem, d)
    if problem.weight_decay == 0 and not options.online:
        raise InputError("weight_decay must be above 0 for training, not 0; try 1e-4")
    least = 0 if options.online else 1 / _MAX_WEIGHT
    check_number("weight_decay", problem.weight_decay, least, _MAX_WEIGHT)
    n = 0 if options.online else training_count(problem, d)
    check_student(problem.head, d)
    needed = limits.run_bytes(problem, d, n, options)
    if here:
        samples = f" and alpha = {problem.alpha:g} (n = {n:,})" if n else ""
        limits.check_fits(needed, f"a run with d = {d}{samples}")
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
    count = check_integer(name, n, 1, MAX_SAMPLES)
    needed = copies * limits.data_bytes(problem.heads, problem.tokens, d, count)
    limits.check_fits(limits.INTERPRETER_BYTES + needed, f"{count:,} samples")
    return count


def check_weights(problem: Problem, S: ArrayLike, d: int | None) -> Array:
    """The caller's S as (heads, d, d), or if it turns, its factors as (1 or 2, heads, d, p)."""
    array = real_array(S, "S")
    if problem.rotary:
        return _check_factors(array, d, problem.several_heads)
    if array is not None and array.ndim == 2:
        array = array[None]
    if array is None or not _is_stack(array, d, _MAX_ENTRY) or array.shape[1] != array.shape[2]:
        shape = f"{d} × {d}" if d else "square"
        raise InputError(
            f"S must be a {shape} matrix of finite real numbers, or a stack of up to {MAX_HEADS} "
            "for several heads"
        )
    return np.ascontiguousarray(array)


def _check_factors(array: Array | None, d: int | None, several_heads: bool) -> Array:
    if array is not None and array.ndim == 3 and not several_heads:
        array = array[:, None]
    if (
        array is None
        or array.ndim != 4
        or len(array) not in (1, 2)
        or not all(_is_stack(side, d, _MAX_ENTRY**0.5) for side in array)
    ):
        heads = "heads × " if several_heads else ""
        raise InputError(
            "under rotary positions S does not fix the scores: give its finite factors (W,) or "
            f"(U, V), each {heads}{d or 'd'} × p, such as run.factors"
        )
    return np.ascontiguousarray(array)


def _is_stack(array: Array, d: int | None, largest: float) -> bool:
    """Whether `array` has a matrix for each head, with d rows and entries below `largest`."""
    if array.ndim != 3 or array.size == 0:
        return False
    heads, rows, _ = array.shape
    return heads <= MAX_HEADS and d in (None, rows) and bool(np.all(np.abs(array) < largest))


def _check_device(device: str) -> None:
    torch = require("torch", "torch")
    try:
        torch.ones(1, device=device).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"device must be one that torch can use here, not {device!r}") from error
