"""The fixed point of an exact prior to a stated residual and accuracy, with its diagnostics."""

import contextlib
import math
from dataclasses import replace
from typing import NamedTuple

from hdattention.model.problem import Problem
from hdattention.support.errors import ConvergenceError
from hdattention.theory import caveats
from hdattention.theory.channel.gaussian import Channel, Scores
from hdattention.theory.exact import accuracy as errors
from hdattention.theory.exact.channel_side import RuleName
from hdattention.theory.exact.continuation import Tracker
from hdattention.theory.exact.iteration import TOLERANCE, Candidate, OutOfBudget
from hdattention.theory.exact.learned import LearnedMap
from hdattention.theory.exact.prior import ExactFit, ExactPrior
from hdattention.theory.solution import Solution

_PRECISION = 0.3 * TOLERANCE  # what the root finder is asked for
_NEAR = 0.01  # a residual from which finer nodes can take over
_ACCURACY_BUDGET = 30  # times the usual work, if an accuracy is asked for
# From this jump share on, single nodes' jumps give the equations many roots, close together.
_SOME_JUMPS = 0.003
_MANY_JUMPS = 0.1  # every false solution that the hostile grid has shown had a larger share
_NEAR_TARGET, _AFAR = 0.1, 10  # the errors of two further starts, over the labels' size
_SAME = 0.2  # a relative difference in q that the nodes can explain


class Refined(NamedTuple):
    found: Candidate
    error: float  # that its nodes leave

    @property
    def is_solution(self) -> bool:
        """Being within a jump of a root counts only if other nodes lead to about the same place."""
        if self.found.residual <= TOLERANCE:
            return True
        return self.found.converged and self.error < errors.UNKNOWN


def solve_exact(tracker: Tracker, problem: Problem, accuracy: float | None) -> Solution:
    prior = tracker.prior(problem)
    # With nothing to learn and no noise to fit, Ŝ = 0 fits exactly whatever λ is.
    is_empty = problem.target.second_moment == problem.noise == 0
    fit = prior.exact_fit() if problem.weight_decay == 0 or is_empty else None
    if fit:
        return _report_exact_fit(prior, fit, accuracy)
    found, error = refined = _fixed_point(tracker, problem, accuracy)
    if not refined.is_solution:
        raise ConvergenceError(f"the residual stalled at {found.residual:.1e}")
    tracker.remember(found)
    return _report_fixed_point(tracker, found, error)


def _fixed_point(tracker: Tracker, problem: Problem, accuracy: float | None) -> Refined:
    """The solution. It is the same whatever `tracker` has seen before.

    A neighbour's solution is a quick start. But among jumps, which root is found would depend on
    the start, so there it is always a cold one.
    """
    multiple = _ACCURACY_BUDGET if accuracy else 1
    tracker.grant(problem, multiple)
    warm = tracker.warm(problem, 1, _PRECISION)
    if warm and warm.stability.jump_share <= _SOME_JUMPS:
        with contextlib.suppress(ConvergenceError, OutOfBudget):
            refined = _refine_nodes(tracker, warm, accuracy)
            if refined.is_solution:
                return refined

    # Among many jumps the equations can have a second solution, with a far larger q and train loss.
    # It is no minimum, but the root finder cannot know. So try other starts, and keep the lowest.
    tried: list[Refined] = []
    failure: Exception = ConvergenceError("no fixed point was found")
    for start in (_from_a_guess, _from_the_target, _from_more_decay, _from_afar):
        tracker.forget()
        tracker.grant(problem, multiple)
        try:
            first = start(tracker, problem)
            if not any(_is_same(first, each) for each in tried):
                tried.append(_refine_nodes(tracker, first, accuracy))
        except (ConvergenceError, OutOfBudget) as error:
            failure = error
        if any(_is_beyond_doubt(each) for each in tried):
            break
    if not tried:
        raise failure
    return min(tried, key=lambda each: (not each.is_solution, each.found.train_loss))


def _from_a_guess(tracker: Tracker, problem: Problem) -> Candidate:
    """The few nodes of level 0 are quick, but can hide the solution or invent one."""
    with contextlib.suppress(ConvergenceError):
        found = tracker.polish(tracker.rough(problem, 0), 1, _PRECISION)
        if found.within(_NEAR):
            return found
    tracker.forget()
    return tracker.polish(tracker.rough(problem, 1), 1, _PRECISION)


def _from_the_target(tracker: Tracker, problem: Problem) -> Candidate:
    return _from_scores(tracker, problem, tracker.prior(problem).around_target(1, _NEAR_TARGET))


def _from_afar(tracker: Tracker, problem: Problem) -> Candidate:
    """With sharp noisy labels the usual solution can end as λ falls, and only a large Ŝ is left."""
    return _from_scores(tracker, problem, tracker.prior(problem).around_target(_AFAR, _AFAR))


def _from_scores(tracker: Tracker, problem: Problem, scores: Scores) -> Candidate:
    found = tracker.cold(problem, 1, [scores])
    if found is None:
        raise ConvergenceError("no fixed point was found")
    return tracker.polish(found, 1, _PRECISION)


def _from_more_decay(tracker: Tracker, problem: Problem) -> Candidate:
    return tracker.polish(tracker.approach(problem, 1), 1, _PRECISION)


def _is_beyond_doubt(refined: Refined) -> bool:
    return refined.is_solution and refined.found.stability.jump_share < _MANY_JUMPS


def _is_same(first: Candidate, refined: Refined) -> bool:
    q = first.learned.q
    return refined.is_solution and abs(q - refined.found.learned.q) <= _SAME * q


def _refine_nodes(tracker: Tracker, found: Candidate, accuracy: float | None) -> Refined:
    """Solve on finer and finer nodes, until the next would change little.

    If finer ones fail, an exact root on the coarser ones stands, with its larger error. A point
    that was only within a jump of a root does not, since it may have been near none.
    """
    prior = found.evolution.prior
    # The nodes were chosen for the start's scores, and must be those for the solution's own.
    if found.evolution.rule != prior.rule(found.learned.scores, 1):
        found = tracker.polish(found, 1, _PRECISION)
    level, last = 1, errors.last_level(prior, accuracy)
    error = errors.of_nodes(tracker, found, level)
    while level < last and not (
        found.converged and error <= (accuracy or errors.aim(prior, level))
    ):
        level += 1
        try:
            finer = tracker.polish(found, level, _PRECISION)
            if found.residual <= TOLERANCE and not finer.converged:
                break
            if level == last and not accuracy and finer.stability.jump_share > _SOME_JUMPS:
                # Yet finer nodes would cost more than all the rest, so the coarser ones stand in.
                finer_error = errors.distance(errors.results(found), errors.results(finer))
            else:
                finer_error = errors.of_nodes(tracker, finer, level)
        except (ConvergenceError, OutOfBudget):
            if found.residual > TOLERANCE:
                raise
            break
        found, error = finer, finer_error
    return Refined(found, error)


def _report_fixed_point(tracker: Tracker, found: Candidate, error: float) -> Solution:
    evolution, learned = found.evolution, found.learned
    mean_norm, jump_share = found.stability
    sensitivity = 0.0 if learned.is_zero else evolution.prior.sensitivity(learned)
    replicon = None if sensitivity is None else 2 * found.problem.alpha * mean_norm * sensitivity
    sampling_error = errors.of_sampling(tracker, found)
    solution = _describe(evolution.prior, learned, evolution.rule, evolution.channel)
    doubts = caveats.unstable(replicon) + caveats.jumps(jump_share)
    return replace(
        solution,
        train_loss=float(found.train_loss),
        residual=found.residual,
        replicon=None if replicon is None else float(replicon),
        jump_share=jump_share,
        sampling_error=sampling_error,
        quadrature_error=error + sampling_error,
        caveats=(*solution.caveats, *doubts, *caveats.inaccurate(error, sampling_error)),
    )


def _report_exact_fit(prior: ExactPrior, fit: ExactFit, accuracy: float | None) -> Solution:
    """Only its test error needs nodes."""
    if fit.residual > TOLERANCE:
        raise ConvergenceError(f"the residual stalled at {fit.residual:.1e}")
    if fit.learned.delta == 0:  # perfect recovery: whatever the nodes give is rounding
        rule = prior.rule(fit.learned.scores, 1)
        solution = _describe(prior, fit.learned, rule, prior.channel(rule))
        return replace(
            solution,
            test_error=0.0,
            excess_error=0.0,
            sigma=None,
            residual=0.0,
            quadrature_error=0.0,
        )
    scores, first = fit.learned.scores, 2  # one average is cheap, so begin on fine nodes
    finer = prior.channel(prior.rule(scores, first))
    for level in range(first, errors.finest_level(prior)):
        channel, finer = finer, prior.channel(prior.rule(scores, level + 1))
        error = errors.distance(channel.test_error(scores), finer.test_error(scores))
        if error <= (accuracy or errors.GAUSS_AIM):
            break
    solution = _describe(prior, fit.learned, prior.rule(scores, level), channel)
    doubts = caveats.unstable(fit.replicon) + caveats.inaccurate(error, 0.0)
    return replace(
        solution,
        sigma=None,
        residual=float(fit.residual),
        replicon=None if fit.replicon is None else float(fit.replicon),
        quadrature_error=error,
        caveats=(*solution.caveats, *doubts),
    )


def _describe(prior: ExactPrior, learned: LearnedMap, rule: RuleName, channel: Channel) -> Solution:
    """The part of a solution that Ŝ alone decides. The caller fills in what is NaN or 0."""
    test_error = _beyond_rounding(channel.test_error(learned.scores))
    has_cut = learned.epsilon is not None
    return Solution(
        problem=prior.problem,
        modes=prior.modes,
        test_error=test_error,
        excess_error=test_error - _beyond_rounding(channel.floor.error),
        mse=float(prior.mse(learned)),
        m=float(learned.m),
        q=float(learned.q),
        sigma=float(learned.sigma),
        eta=float(learned.eta),
        delta=float(learned.delta),
        epsilon=float(learned.epsilon or 0) if has_cut else None,
        cut=float(learned.stats.cut) if has_cut else None,
        rank=float(learned.rank),
        weight_error=float(learned.stats.error),
        caveats=tuple(prior.caveats(learned)),
        internals=prior.internals(learned, rule),
        train_loss=0.0,
        residual=math.nan,
        replicon=None,
        jump_share=0.0,
        quadrature_error=math.nan,
        sampling_error=0.0,
    )


def _beyond_rounding(error: float) -> float:
    return error if abs(error) > errors.ROUNDING else 0.0
