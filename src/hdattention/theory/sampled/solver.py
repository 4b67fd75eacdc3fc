"""The fixed point on several draws. Their mean is the result, and their scatter its error."""

import math
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

import numpy as np

from hdattention.model.problem import Problem
from hdattention.support.arrays import Array
from hdattention.support.caveats import Caveat
from hdattention.support.errors import ConvergenceError
from hdattention.theory import caveats, token_caveats
from hdattention.theory.sampled import shape, size
from hdattention.theory.sampled.equations import SampledEquations
from hdattention.theory.sampled.iteration import ROUGH, HeadsMerged, Mixer
from hdattention.theory.sampled.law import Layout
from hdattention.theory.sampled.measures import Measures, best_mixture, mean_of, measure
from hdattention.theory.scalar import TINY
from hdattention.theory.solution import Internals, Solution

DRAWS, MOST_DRAWS = 4, 48  # by default, and for an accuracy
_SEQUENCE_DRAWS = 16  # at most, by default. A few loud directions make their draws scatter more
TOLERANCE = 1e-4  # on the residual
JUDGED = ("m", "q", "sigma", "test_error", "train_loss")  # what the sampling error speaks for
_BIAS = 1.5  # over the side: how far a finite matrix is from the limit, by the exact priors
_BIAS_SHARE = 2 / 3  # of an accuracy that is asked for; the rest is for the scatter
_LARGEST_SIDE = 600  # that an accuracy can ask for
_FREE_HEAD_JUMPS = 0.3  # up to this share training ended within 15% of the theory, and then 25% off
_FREE_HEADS = (
    "with more heads than target_heads and little weight decay, the spare heads can fit the noise "
    "in very many ways, and the theory cannot say where training stops, so raise weight_decay, or "
    "use simulate"
)
_LARGE_SCATTER = 0.1  # beside which the residual's last digit is idle


class Sample(NamedTuple):
    """The mean over draws, its relative error, and the last draw's equations."""

    mean: Measures
    error: float
    equations: SampledEquations


def solve_sampled(
    problem: Problem,
    accuracy: float | None = None,
    specialised: bool = True,
    *,
    rough: bool = False,
    seed: int = 0,
) -> Solution:
    """A `rough` solution has one draw, the same for all problems of a search."""
    side = size.SIDE
    if accuracy:
        needed = _BIAS / (_BIAS_SHARE * max(accuracy - ROUGH, TINY))
        side = max(side, math.ceil(min(needed, _LARGEST_SIDE)))
    try:
        sample = _sample(draws(problem, specialised, side, seed), accuracy, rough, not specialised)
    except HeadsMerged:  # equal heads are one head, with all their penalty
        one = problem.replace(heads=1, weight_decay=problem.heads * problem.weight_decay)
        sample = _sample(draws(one, specialised, side, seed), accuracy, rough, with_growth=False)
    except ConvergenceError as error:
        if problem.heads > problem.target_heads:
            raise ConvergenceError(f"{error}; {_FREE_HEADS}") from None
        raise
    if problem.heads > problem.target_heads and sample.mean.jump_share > _FREE_HEAD_JUMPS:
        raise ConvergenceError(f"the jump share is {sample.mean.jump_share:.0%}; {_FREE_HEADS}")
    return _report(problem, sample)


def draws(
    problem: Problem, specialised: bool = True, side: int = 0, seed: int = 0
) -> Iterator[SampledEquations]:
    """The equations on one draw after another. A larger side than usual gets finer nodes too."""
    sized, layout = size.sized_student(problem, max(side, size.SIDE)), Layout(problem)
    assignment, level = _assignment(problem, specialised), 2 if side > size.SIDE else 1
    for index in count(seed * MOST_DRAWS):
        yield SampledEquations(sized, layout, assignment, level, index)


def _assignment(problem: Problem, specialised: bool) -> Array:
    """Head h learns target h, and heads or targets left over are shared evenly."""
    assignment = np.full((problem.heads, problem.target_heads), 1 / problem.target_heads)
    if specialised:
        pairs = min(assignment.shape)
        assignment[:pairs, :pairs] = np.eye(pairs) * pairs / problem.target_heads
    return assignment


def _sample(
    all_draws: Iterator[SampledEquations], accuracy: float | None, rough: bool, with_growth: bool
) -> Sample:
    """Solve one draw after another, until there are enough."""
    mixer, mixture, error = Mixer(), None, 0.0
    found: list[Measures] = []
    for equations in all_draws:
        student, separable = equations.prior.student, equations.problem.token_law.is_separable
        # Sequences are solved at their own d, with no limit of large d in view.
        bias = _BIAS / student.d if separable else 0.0
        if accuracy and bias + ROUGH >= accuracy:
            raise ConvergenceError(
                f"matrices of side {student.d} reach an accuracy of {bias + ROUGH:.3g} at best, "
                f"not {accuracy:g}"
            )
        # Other students than plain ones have flat directions, along which the last digit is slow to
        # come. It is idle, too, once a draw has lacked it, since the largest residual is reported.
        idle = rough or error > _LARGE_SCATTER or any(each.residual > TOLERANCE for each in found)
        step = mixer.settle(equations, TOLERANCE if student.plain and not idle else ROUGH)
        if mixture is None:
            mixture = best_mixture(equations)
        found.append(measure(equations, step, mixture, with_growth))
        error = math.hypot(_scatter(found), bias)

        if accuracy:
            enough = len(found) >= DRAWS and error + ROUGH <= accuracy
        elif separable and found[0].rank == 0:  # Ŝ = 0, so only the target's known size counts
            enough = True
        elif separable or error <= caveats.SAMPLING_LIMIT:
            enough = len(found) >= DRAWS
        else:
            enough = len(found) >= _SEQUENCE_DRAWS
        if rough or enough or len(found) == MOST_DRAWS:
            break
    return Sample(mean_of(found), error, equations)


def _scatter(found: list[Measures]) -> float:
    """Twice the largest relative standard error."""
    if len(found) == 1:
        return 0.0
    table = np.array([[np.sum(getattr(each, name)) for name in JUDGED] for each in found])
    sems = table.std(axis=0, ddof=1) / math.sqrt(len(table))
    return 2 * float(np.max(sems / np.maximum(np.abs(table.mean(axis=0)), TINY)))


def _report(problem: Problem, sample: Sample) -> Solution:
    mean, merged = sample.mean, sample.equations.problem.heads < problem.heads
    heads = np.zeros(problem.heads, int) if merged else np.arange(problem.heads)
    m, q, squares = mean.m[heads], mean.q[np.ix_(heads, heads)], mean.signed_squares[heads]
    own, several = np.eye(len(m), len(m.T)) == 1, problem.several_heads
    return Solution(
        problem=problem,
        modes=0,
        test_error=mean.test_error,
        train_loss=mean.train_loss,
        excess_error=mean.excess_error,
        mse=mean.mse,
        m=m if several else m.item(),
        q=q if several else q.item(),
        sigma=mean.sigma,
        rank=mean.rank,
        residual=mean.residual,
        replicon=None,
        jump_share=mean.jump_share,
        sampling_error=sample.error,
        quadrature_error=sample.error + mean.residual,
        own_overlap=float(m[own].mean()) if several else None,
        cross_overlap=float(m[~own].mean()) if several else None,
        curvature=None if merged else mean.curvature,
        growth=mean.growth,
        frequency_overlaps=mean.frequency_overlaps,
        caveats=tuple(_doubts(problem, sample, merged)),
        internals=Internals(sample=np.sign(squares) * np.sqrt(np.abs(squares))),
    )


def _doubts(problem: Problem, sample: Sample, merged: bool) -> list[Caveat]:
    mean, prior = sample.mean, sample.equations.prior
    side = prior.student.d
    rounding = 0 if size.own_side(problem) else size.rounding(problem, np.array([side]))[0]
    return [
        *shape.doubts(problem, sample.equations),
        *caveats.crowded_cut(mean.crowding),
        *token_caveats.of_tokens(problem),
        *caveats.flat_heads(mean.curvature),
        *caveats.merged_heads(merged and mean.rank > 0),
        *caveats.growing_lead(mean.growth),
        *caveats.jumps(mean.jump_share),
        *caveats.rounded(rounding, side),
        *caveats.inaccurate(0, sample.error),
    ]
