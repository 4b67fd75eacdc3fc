"""The fixed point to a stated residual and accuracy, with its diagnostics."""

from itertools import pairwise
from typing import Any

import numpy as np

from hdattention.model.problem import Problem
from hdattention.support.errors import ConvergenceError
from hdattention.theory import caveats
from hdattention.theory.exact import accuracy as errors
from hdattention.theory.exact.continuation import Tracker
from hdattention.theory.exact.iteration import TOLERANCE, Equations, OutOfBudget, Trial
from hdattention.theory.exact.spectral import Spectral, SpectralMap
from hdattention.theory.sampled.solver import solve_sampled
from hdattention.theory.scope import exact_prior
from hdattention.theory.solution import Solution

JUMP_RESIDUAL = 1e-4
_AIM = 0.3  # of the tolerance
_MANY_JUMPS = 0.1


def solve_from(
    tracker: Tracker, problem: Problem, accuracy: float | None = None, rough: bool = False
) -> Solution:
    """Solve a problem that has been checked. An exact prior starts from what `tracker` has seen.

    `rough` is for a search, and lets the sampled prior stop at one draw.
    """
    try:
        if exact_prior(problem, tracker.modes):
            solution = _solve_exact(tracker, problem, accuracy)
        else:
            solution = solve_sampled(problem, accuracy, tracker.specialised, rough=rough)
        if accuracy is not None and solution.quadrature_error > accuracy:
            what = "nodes and sampled matrices" if solution.sampling_error else "nodes"
            raise ConvergenceError(
                f"the finest {what} reach an accuracy of {solution.quadrature_error:.3g}, "
                f"not {accuracy:g}"
            )
        return solution
    except (ConvergenceError, OutOfBudget, np.linalg.LinAlgError) as error:
        raise ConvergenceError(
            f"state evolution did not converge at alpha = {problem.alpha:g}, "
            f"weight_decay = {problem.weight_decay:g}: {error}"
            + "; check that your own function is differentiable twice"
            * problem.has_own_code
        ) from None


def _solve_exact(tracker: Tracker, problem: Problem, accuracy: float | None) -> Solution:
    prior = tracker.prior(problem)
    # With nothing to learn and no noise to fit, Ŝ = 0 fits exactly whatever λ is.
    empty = problem.target.second_moment == problem.noise == 0
    if exact := prior.exact_fit() if problem.weight_decay == 0 or empty else None:
        solution = _exact_fit(prior, *exact, accuracy)
    else:
        solution = _lowest_fixed_point(tracker, problem, accuracy)
    if _stalled(solution):
        raise ConvergenceError(f"the residual stalled at {solution.residual:.1e}")
    return solution


def _stalled(solution: Solution) -> bool:
    among_jumps = solution.jump_share > caveats.JUMP_LIMIT
    return solution.residual > max(TOLERANCE, JUMP_RESIDUAL * among_jumps)


def _lowest_fixed_point(tracker: Tracker, problem: Problem, accuracy: float | None) -> Solution:
    """Among jumps the equations can have a second solution, with a far larger q and train loss.

    It is no minimum, but Newton's method does not know. So where jumps abound, also follow the
    solution down from a larger weight decay, where it is unique, and keep the lower of the two.
    One that stalls may be on a steep flank of the peak, which is easier to come down.
    """
    found = _fixed_point(tracker, problem, accuracy)
    if found.jump_share < _MANY_JUMPS:
        return found
    for side in (1, -1):
        tracker.forget()
        tracker.grant(problem)
        try:
            if tracker.approach(problem, 1, side).learned.q <= 0.8 * found.q or _stalled(found):
                found = min(found, _fixed_point(tracker, problem, accuracy), key=_height)
        except (ConvergenceError, OutOfBudget):
            tracker.forget()
        if not _stalled(found):
            break
    return found


def _height(solution: Solution) -> tuple[bool, float]:
    return _stalled(solution), solution.train_loss


def _fixed_point(tracker: Tracker, problem: Problem, accuracy: float | None) -> Solution:
    """Solve on finer and finer nodes, until the next finer ones would change little."""
    prior = tracker.prior(problem)
    last = errors.last_level(prior, accuracy)
    level, precision = 1, _AIM * TOLERANCE
    tracker.grant(problem, 30 if accuracy else 1)
    trial, equations = tracker.warm(problem, level, precision) or _first(
        tracker, problem, precision
    )
    best = None
    try:
        while True:
            coarser = best[0] if best and level == last and not accuracy else None
            error = errors.of_nodes(tracker, trial, equations, level, coarser)
            if trial.residual <= JUMP_RESIDUAL:
                tracker.remember(trial)
            if best is None or trial.residual <= max(TOLERANCE, best[0].residual):
                best = trial, equations, error
            aim = accuracy or errors.aim(prior, level)
            if level >= last or (error <= aim and trial.residual <= TOLERANCE):
                break
            level += 1
            trial, equations = tracker.polish(trial, level, precision)
    except (ConvergenceError, OutOfBudget):
        if best is None:  # otherwise the coarser solution stands, with its larger error
            raise
    return _diagnose(tracker, *best)


def _first(tracker: Tracker, problem: Problem, precision: float) -> tuple[Trial, Equations]:
    """A solution on level 1. Coarse nodes can hide it, or invent one: then start on finer ones."""
    for level in (0, 1):
        try:
            trial, equations = tracker.polish(tracker.rough(problem, level), 1, precision)
        except ConvergenceError:
            if level == 1:
                raise
        else:
            if trial.residual < 0.01:
                break
    return trial, equations


def _diagnose(tracker: Tracker, trial: Trial, equations: Equations, error: float) -> Solution:
    learned, (norm, jump_share) = trial.learned, trial.stability
    factor = learned.sensitivity() if learned.sigma else 0.0
    replicon = None if factor is None else 2 * learned.prior.problem.alpha * norm * factor
    return _report(
        learned,
        equations.rule,
        equations.channel,
        error,
        trial.test_error,
        train_loss=trial.train_loss,
        sigma=learned.sigma,
        residual=trial.residual,
        replicon=replicon,
        jump_share=jump_share,
        sampling_error=errors.of_sampling(tracker, trial, equations),
    )


def _exact_fit(
    prior: Spectral,
    learned: SpectralMap,
    residual: float,
    replicon: float | None,
    accuracy: float | None,
) -> Solution:
    """Report an interpolator. Only its test error needs nodes."""
    rules = [
        prior.rule(learned.scores, level) for level in range(2, errors.finest_level(prior) + 1)
    ]
    finer = prior.channel(rules[0])
    for rule, next_rule in pairwise(rules):  # noqa: B007
        channel, finer = finer, prior.channel(next_rule)
        error = errors.distance(*(each.test_error(learned.scores) for each in (channel, finer)))
        if error <= (accuracy or 1e-3):
            break
    return _report(
        learned,
        rule,
        channel,
        error,
        channel.test_error(learned.scores),
        train_loss=0.0,
        sigma=None,
        residual=residual,
        replicon=replicon,
        jump_share=0.0,
        sampling_error=0.0,
    )


def _report(
    learned: SpectralMap,
    rule: tuple[int, ...],
    channel: Any,
    error: float,
    test_error: float,
    **found: Any,
) -> Solution:
    test_error, floor = (
        value if abs(value) > errors.ROUNDING else 0.0 for value in (test_error, channel.floor[1])
    )
    doubts = [
        *learned.caveats(),
        *caveats.unstable(found["replicon"]),
        *caveats.jumps(found["jump_share"]),
        *caveats.inaccurate(error, found["sampling_error"]),
    ]
    found |= {"m": learned.m, "q": learned.q, "rank": learned.rank} | learned.results()
    found = {name: float(v) if isinstance(v, np.floating) else v for name, v in found.items()}
    return Solution(
        problem=learned.prior.problem,
        modes=learned.prior.modes,
        test_error=test_error,
        excess_error=test_error - floor,
        quadrature_error=error + found["sampling_error"],
        caveats=tuple(doubts),
        _arrays={"rule": np.array(rule, int)} | learned.arrays(),
        **found,
    )
