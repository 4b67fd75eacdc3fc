"""The sample size at which each mode of the target is first learned."""

import math
from functools import cache, partial
from pathlib import Path
from typing import cast

import numpy as np

from hdattention.api.rows import kept
from hdattention.jobs.task import Row
from hdattention.model.problem import Problem
from hdattention.model.targets.discrete import Discrete
from hdattention.support.arrays import Array
from hdattention.support.errors import InputError, check_integer
from hdattention.theory import scalar
from hdattention.theory.exact.continuation import Tracker
from hdattention.theory.limits import ALPHA_RANGE, check_solvable
from hdattention.theory.scope import exact_prior
from hdattention.theory.solver import solve_from

_STEP, _PRECISION = math.log(2), 1e-3  # in log α


def onsets(
    problem: Problem, modes: int = 5, *, scaled_decay: bool = False, store: str | Path | None = None
) -> Array:
    """For each of the strongest `modes`, the least n = α d² at which s > δ and s + δ²/s > ε.

    The search doubles n until a mode is learned, and then finds the crossing to 0.1%. A mode that
    is never learned within the solver's range, such as one of strength 0, gets infinity. These are
    the paper's equations, with no modes kept apart.

    Args:
        problem: its target must be a PowerLaw or Eigenvalues.
        modes: how many modes, strongest first.
        scaled_decay: keep λ/√α as it is in `problem`. Otherwise λ is fixed, and α is ignored.
        store: a folder that keeps the result.
    """
    check_solvable(problem)
    if not isinstance(problem.target, Discrete):
        raise InputError("target must be a PowerLaw or Eigenvalues to have separate modes")
    if problem.token_law.d or not exact_prior(problem):
        raise InputError("onsets are for one tied or direct head, on tokens with no covariance")
    modes = check_integer("modes", modes, 1, problem.target.d)

    def compute() -> Row:
        return {"onsets": _search(problem, modes, scaled_decay)}

    request = {"modes": modes, "scaled_decay": bool(scaled_decay)}
    return kept("onsets", problem, compute, store, {}, **request)["onsets"]


def _search(problem: Problem, modes: int, scaled_decay: bool) -> Array:
    target = cast(Discrete, problem.target)
    d, strengths, tracker = len(target.values), target.values[:modes], Tracker()

    @cache
    def weakest_learned(log_alpha: float) -> float:
        """The least s with s > δ and s + δ²/s > ε."""
        alpha = math.exp(log_alpha)
        decay = problem.weight_decay * (math.sqrt(alpha / problem.alpha) if scaled_decay else 1)
        solution = solve_from(tracker, problem.replace(alpha=alpha, weight_decay=decay))
        half, delta = (solution.cut or 0.0) / 2, solution.delta or 0.0
        return half + math.sqrt(half**2 - delta**2) if half > delta else delta

    def margin(s: float, log_alpha: float) -> float:
        return s - weakest_learned(log_alpha)

    lowest, highest = math.log(2 * ALPHA_RANGE[0]), math.log(ALPHA_RANGE[1] / 2)
    here = max(-math.log(d), lowest)  # n = d
    while here - _STEP > lowest and weakest_learned(here) < strengths[0]:
        here -= _STEP
    found = np.full(len(strengths), np.inf)
    for i, s in enumerate(strengths[strengths > 0]):
        while here + _STEP < highest and weakest_learned(here + _STEP) >= s:
            here += _STEP
        if here + _STEP >= highest:
            break
        if weakest_learned(here) < s:
            raise InputError(f"mode {i + 1} is learned at every alpha that the solver can reach")
        root = scalar.root(partial(margin, s), here, here + _STEP, _PRECISION)
        found[i] = math.exp(root) * d**2
    return found
