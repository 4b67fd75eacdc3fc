"""The fixed point on several draws. Their mean is the result, and their scatter its error."""

import math
from collections.abc import Iterator
from itertools import count
from typing import Any

import numpy as np

from hdattention.model.problem import Problem
from hdattention.support.arrays import Array
from hdattention.support.errors import ConvergenceError
from hdattention.theory import caveats
from hdattention.theory.sampled import draw
from hdattention.theory.sampled.equations import SampledEquations
from hdattention.theory.sampled.geometry import Geometry
from hdattention.theory.sampled.iteration import ROUGH, HeadsMerged, Mixer
from hdattention.theory.sampled.measures import doubts, measure
from hdattention.theory.solution import Solution

DRAWS, MOST_DRAWS = 4, 48
TOLERANCE = 1e-4  # on the residual
_BIAS = 1.5  # over the side: how far a finite matrix is from the limit, by the exact priors
_LARGEST = 600  # the side that an accuracy can ask for
JUDGED = ("m", "q", "sigma", "test_error", "train_loss")


def draws(
    problem: Problem, specialised: bool = True, side: int = 0, seed: int = 0, equal: bool = False
) -> Iterator[SampledEquations]:
    """The equations on one draw after another. `equal` heads are one, with all their penalty."""
    if equal or problem.target_heads == 1:
        problem = problem.replace(heads=1, weight_decay=problem.heads * problem.weight_decay)
    # Head h learns target h, and heads or targets left over are shared evenly.
    assignment = np.full((problem.heads, problem.target_heads), 1 / problem.target_heads)
    pairs = min(assignment.shape) * specialised
    assignment[:pairs, :pairs] = np.eye(pairs) * pairs / problem.target_heads
    sized, geometry = draw.sized_student(problem, max(side, draw.SIDE)), Geometry(problem)
    for index in count(seed * MOST_DRAWS):
        yield SampledEquations(sized, geometry, assignment, 1 + (side > draw.SIDE), index)


def solve_sampled(
    problem: Problem,
    accuracy: float | None = None,
    specialised: bool = True,
    *,
    rough: bool = False,
    seed: int = 0,
) -> Solution:
    """A `rough` solution has one draw, the same for all problems of a search."""
    side = min(math.ceil(1.5 * _BIAS / max(accuracy - ROUGH, 1e-9)), _LARGEST) if accuracy else 0

    def sample(equal: bool) -> tuple[SampledEquations, list[dict[str, Any]], float]:
        mixer, found, error = Mixer(), list[dict[str, Any]](), 0.0
        for equations in draws(problem, specialised, side, seed, equal):
            student = equations.prior.student
            if accuracy and (least := _BIAS / student.d + ROUGH) >= accuracy:
                raise ConvergenceError(
                    f"matrices of side {student.d} reach an accuracy of {least:.3g} at best, not "
                    f"{accuracy:g}"
                )
            # Other students have flat directions, along which the last digit is slow to come.
            # It is idle beside a large scatter, and only the largest residual is reported.
            idle = rough or error > 100 * ROUGH or any(f["residual"] > TOLERANCE for f in found)
            state = mixer.settle(equations, TOLERANCE if student.plain and not idle else ROUGH)
            found.append(measure(equations, state, found[0] if found else None, not specialised))
            error = math.hypot(_scatter(found) if len(found) > 1 else 0, _BIAS / student.d)
            met = error + ROUGH <= (accuracy or math.inf)
            needed = DRAWS if found[0]["rank"] or accuracy else 1  # Ŝ = 0 has no scatter
            if rough or (len(found) >= needed and met) or len(found) == MOST_DRAWS:
                break
        return equations, found, error

    try:
        equations, found, error = sample(False)
    except HeadsMerged:
        equations, found, error = sample(True)
        found = [each | {"curvature": None, "growth": None} for each in found]
    mean = {name: _mean([each[name] for each in found]) for name in found[0]}
    residual = max(each["residual"] for each in found)
    heads = np.repeat(range(len(mean["m"])), problem.heads // len(mean["m"]))
    m, q, own = mean["m"][heads], mean["q"][np.ix_(heads, heads)], np.eye(*mean["m"][heads].shape)
    squares = mean["_squares"][heads]
    results = {name: value for name, value in mean.items() if name[0] != "_"}
    results |= {"m": m, "q": q, "residual": residual}
    if problem.several_heads:
        results |= {"own_overlap": m[own == 1].mean(), "cross_overlap": m[own == 0].mean()}
    else:
        results |= {"m": m.item(), "q": q.item()}
    return Solution(
        problem=problem,
        modes=0,
        replicon=None,
        sampling_error=error,
        quadrature_error=error + residual,
        caveats=(*doubts(problem, equations, mean), *caveats.inaccurate(0, error)),
        _arrays={"sample": np.copysign(np.abs(squares) ** 0.5, squares)},
        **results,
    )


def _mean(values: list[Any]) -> Any:
    known = [value for value in values if value is not None]
    mean = np.mean(known, axis=0) if known else None
    return float(mean) if isinstance(mean, np.floating) else mean


def _scatter(found: list[dict[str, Any]]) -> float:
    """Twice the largest relative standard error."""
    table: Array = np.array([[np.sum(each[name]) for name in JUDGED] for each in found])
    sems = table.std(axis=0, ddof=1) / math.sqrt(len(table))
    return 2 * float(np.max(sems / np.maximum(np.abs(table.mean(axis=0)), 1e-300)))
