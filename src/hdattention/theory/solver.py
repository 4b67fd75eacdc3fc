"""`solve`: the fixed point to a stated residual and accuracy, with its diagnostics."""

import numpy as np

from hdattention.model.problem import Problem
from hdattention.support.arrays import Array
from hdattention.support.errors import ConvergenceError
from hdattention.theory.channel import Channel, label_variance, rule_for
from hdattention.theory.continuation import Tracker
from hdattention.theory.fixed_point import Equations, OutOfBudget, Point, newton_step
from hdattention.theory.nodes import finest_level
from hdattention.theory.prior import LearnedMap
from hdattention.theory.ridgeless import interpolator
from hdattention.theory.scope import JUMP_LIMIT, caveats, check_accuracy, check_solvable
from hdattention.theory.solution import Solution

RESIDUAL = 1e-6
JUMP_RESIDUAL = 1e-4
_AIM = 3e-7
_MANY_JUMPS = 0.1


def solve(problem: Problem, *, accuracy: float | None = None) -> Solution:
    """Solve state evolution for `problem`. The result is deterministic.

    Args:
        problem: a tied or direct problem. `weight_decay=0` is the limit from above.
        accuracy: the largest `quadrature_error` to accept. By default the solver aims at 1e-3
            for T = 2 and 3e-3 beyond, within a bounded effort, and reports what it reached.

    Raises:
        ConvergenceError: if the residual stays above 1e-6 (1e-4 where the jump share is above
            1%), or if an `accuracy` that was asked for is out of reach.
    """
    return solve_from(Tracker(), problem, accuracy)


def solve_from(tracker: Tracker, problem: Problem, accuracy: float | None = None) -> Solution:
    """`solve`, started from what `tracker` has seen."""
    check_solvable(problem)
    accuracy = check_accuracy(accuracy)
    try:
        if label_variance(problem) == 0:  # nothing to learn and no noise to fit, whatever λ is
            exact = interpolator(problem.replace(weight_decay=0))
        else:
            exact = interpolator(problem) if problem.weight_decay == 0 else None
        if exact:
            solution = _exact_fit(problem, *exact, accuracy)
        else:
            solution = _lowest_fixed_point(tracker, problem, accuracy)
        if _stalled(solution):
            raise ConvergenceError(f"the residual stalled at {solution.residual:.1e}")
        if accuracy is not None and solution.quadrature_error > accuracy:
            raise ConvergenceError(
                f"the finest nodes reach an accuracy of {solution.quadrature_error:.1e}, "
                f"not {accuracy:g}"
            )
    except (ConvergenceError, OutOfBudget) as error:
        raise ConvergenceError(
            f"state evolution did not converge at alpha = {problem.alpha:g}, "
            f"weight_decay = {problem.weight_decay:g}: {error}"
        ) from None
    return solution


def _stalled(solution: Solution) -> bool:
    return solution.residual > (JUMP_RESIDUAL if solution.jump_share > JUMP_LIMIT else RESIDUAL)


def _lowest_fixed_point(tracker: Tracker, problem: Problem, accuracy: float | None) -> Solution:
    """Among jumps the equations can have a second solution, with a far larger q and train loss.

    It is no minimum, but Newton's method does not know. So where jumps abound, also follow the
    solution down from a larger weight decay, where it is unique, and keep the lower of the two.
    """
    found = _fixed_point(tracker, problem, accuracy)
    if found.jump_share < _MANY_JUMPS:
        return found
    tracker.forget()
    tracker.grant(problem)
    try:
        reached = tracker.approach(problem, 1)
        if reached.learned.q > 0.8 * found.q:
            return found
        other = _fixed_point(tracker, problem, accuracy)
    except (ConvergenceError, OutOfBudget):
        tracker.forget()
        return found
    return min(found, other, key=lambda solution: (_stalled(solution), solution.train_loss))


def _fixed_point(tracker: Tracker, problem: Problem, accuracy: float | None) -> Solution:
    """Solve on finer and finer nodes, until the next finer ones would change little."""
    aim = accuracy or (1e-3 if problem.tokens == 2 else 3e-3)
    last = 3 if problem.tokens == 2 else 2
    if accuracy:
        last = finest_level(problem.tokens) - (problem.tokens == 2)
    level = 1
    tracker.grant(problem, 30 if accuracy else 1)
    point, equations = tracker.warm(problem, level, _AIM) or _first_point(tracker, problem)
    best = None
    try:
        while True:
            if best and level == last and not accuracy and _among_jumps(point, equations.channel):
                # There the next finer nodes would cost more than all the rest, so look back.
                error = _distance(_results(*best[:2]), _results(point, equations.channel))
            else:
                # Large Sobol rules are judged by a twin, at a quarter of the cost of a finer rule.
                twin = problem.tokens > 2 and level > 2
                judge = tracker.equations(problem, point.learned.scores, level + (not twin), twin)
                error = _quadrature_error(tracker, point, equations, judge)
            if point.residual <= JUMP_RESIDUAL:
                tracker.remember(point)
            if best is None or point.residual <= max(RESIDUAL, best[0].residual):
                best = point, equations.channel, error
            if level >= last or (error <= aim and point.residual <= RESIDUAL):
                break
            level += 1
            point, equations = tracker.polish(point, level, _AIM)
    except (ConvergenceError, OutOfBudget):
        if best is None:  # otherwise the coarser solution stands, with its larger error
            raise
    return _diagnose(*best)


def _among_jumps(point: Point, channel: Channel) -> bool:
    return point.sigma > 0 and channel.stability(point.learned.scores, point.sigma)[1] > JUMP_LIMIT


def _diagnose(point: Point, channel: Channel, error: float) -> Solution:
    learned = point.learned
    replicon, jump_share = 0.0, 0.0
    if point.sigma:
        norm, jump_share = channel.stability(learned.scores, point.sigma)
        response = point.sigma / learned.stats.K
        replicon = 2 * learned.problem.alpha * norm * response**2 * learned.squared_slope()
    return _report(
        learned,
        channel,
        train_loss=_train_loss(point, channel),
        sigma=point.sigma,
        residual=point.residual,
        replicon=replicon,
        jump_share=jump_share,
        error=error,
    )


def _first_point(tracker: Tracker, problem: Problem) -> tuple[Point, Equations]:
    """A solution on level 1. Coarse nodes can hide it, or invent one: then start on finer ones."""
    for level in (0, 1):
        try:
            point, equations = tracker.polish(tracker.rough(problem, level), 1, _AIM)
        except ConvergenceError:
            if level == 1:
                raise
        else:
            if point.residual < 0.01:
                break
    return point, equations


def _quadrature_error(tracker: Tracker, point: Point, used: Equations, finer: Equations) -> float:
    """How far one Newton step towards the solution on other, `finer` nodes moves the results."""
    if not point.sigma:
        moved = finer.zero_phase() or point
        return _distance(_results(point, used.channel), _results(moved, finer.channel))
    probe = finer.at(point.x)
    if tracker.jacobian is None:
        tracker.jacobian = used.jacobian(point)
    if probe is None or tracker.jacobian is None:
        return 1.0
    before = _results(point, used.channel)
    # To first order, the change of nodes and the step add up, so the cheap nodes can take the step.
    stepped = used.at(point.x + np.clip(newton_step(tracker.jacobian, probe.miss), -1, 1))
    if stepped is None:
        return 1.0
    step = _results(stepped, used.channel) - before
    return _distance(before, _results(probe, finer.channel) + step)


def _results(point: Point, channel: Channel) -> Array:
    learned = point.learned
    m = learned.m if learned.problem.target.second_moment else 0.0
    test_error = channel.test_error(learned.scores)
    return np.array([m, learned.q, point.sigma, test_error, _train_loss(point, channel)])


def _distance(first: Array, second: Array) -> float:
    return float(np.max(np.abs(first - second) / np.maximum(np.abs(second), 1e-300)))


def _train_loss(point: Point, channel: Channel) -> float:
    learned = point.learned
    return learned.problem.alpha * channel.fit(learned.scores, point.sigma) + learned.penalty


def _exact_fit(
    problem: Problem, fit: LearnedMap, residual: float, accuracy: float | None
) -> Solution:
    """Report an interpolator. Only its test error needs nodes."""
    learned = LearnedMap(problem, fit.law, fit.epsilon, fit.eta)
    scores = learned.scores
    for level in range(2, finest_level(problem.tokens)):
        channel, finer = (Channel(problem, rule_for(problem, scores, level + i)) for i in (0, 1))
        error = _distance(*(np.array(each.test_error(scores)) for each in (channel, finer)))
        if error <= (accuracy or 1e-3):
            break
    K = 2 * problem.alpha * problem.constraints
    replicon = None
    if learned.law.delta > 0:
        replicon = K if learned.epsilon is None else learned.squared_slope() / K
    return _report(
        learned,
        channel,
        train_loss=0.0,
        sigma=None,
        residual=residual,
        replicon=replicon,
        jump_share=0.0,
        error=error,
    )


def _report(
    learned: LearnedMap,
    channel: Channel,
    *,
    train_loss: float,
    sigma: float | None,
    residual: float,
    replicon: float | None,
    jump_share: float,
    error: float,
) -> Solution:
    test_error = channel.test_error(learned.scores)
    return Solution(
        problem=learned.problem,
        test_error=test_error,
        train_loss=float(train_loss),
        mse=float(learned.mse),
        m=float(learned.m),
        q=float(learned.q),
        sigma=sigma,
        eta=learned.eta,
        delta=learned.law.delta,
        epsilon=learned.epsilon,
        rank=learned.stats.rank,
        weight_error=learned.stats.error,
        excess_error=test_error - channel.floor[1],
        residual=residual,
        replicon=replicon,
        jump_share=jump_share,
        quadrature_error=error,
        caveats=caveats(learned.problem, learned.stats.rank, replicon, jump_share, error),
        _rule=channel.rule,
    )
