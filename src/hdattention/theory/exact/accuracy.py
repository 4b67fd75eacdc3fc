"""How far a solution is from that with exact averages: the errors of its nodes and its samples."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from hdattention.support.arrays import Array
from hdattention.support.errors import ConvergenceError
from hdattention.theory.caveats import ERROR_LIMIT
from hdattention.theory.exact.continuation import Tracker
from hdattention.theory.exact.iteration import Candidate, OutOfBudget, StateEvolution
from hdattention.theory.exact.prior import ExactPrior
from hdattention.theory.roots import newton_step

ROUNDING = 1e-28  # a squared error below this is that of float64 itself
GAUSS_AIM, SOBOL_AIM = 1e-3, 3e-3  # the errors that are asked for by default
UNKNOWN = 1.0  # the error of a solution that does not survive a change of nodes
_FEW_TOKENS = 5  # up to which a Sobol rule of half a million nodes fits in memory
_FEW_SCORES = 3  # and up to which one of 32,000 takes well under a second


def finest_level(prior: ExactPrior) -> int:
    """The highest level whose nodes fit comfortably in memory."""
    if prior.has_gauss_rule:
        return 6
    return 5 if prior.problem.tokens <= _FEW_TOKENS and not prior.modes else 4


def last_level(prior: ExactPrior, accuracy: float | None) -> int:
    """The finest level to solve on. A Gauss rule needs a further one to be judged by."""
    if accuracy:
        return finest_level(prior) - 1 if prior.has_gauss_rule else finest_level(prior)
    is_cheap = prior.problem.tokens == 2 and prior.readout.size <= _FEW_SCORES
    return 3 if is_cheap else 2


def aim(prior: ExactPrior, level: int) -> float:
    """The error to settle for by default. A large Sobol rule is only worth it to spare a caveat."""
    if prior.has_gauss_rule:
        return GAUSS_AIM
    return SOBOL_AIM if level == 1 else ERROR_LIMIT


def of_nodes(tracker: Tracker, found: Candidate, level: int) -> float:
    """The change of the results on the next finer nodes.

    A large Sobol rule is judged by a twin, at a quarter of the cost.
    """
    scores = found.learned.scores
    if level > 2 and not found.evolution.prior.has_gauss_rule:
        return _shift(tracker, found, tracker.evolution(found.problem, scores, level, twin=True))
    return _shift(tracker, found, tracker.evolution(found.problem, scores, level + 1))


def of_sampling(tracker: Tracker, found: Candidate) -> float:
    """The change of the results on another sample of the prior's matrices, if it has any."""
    twin, rule = found.evolution.prior.twin(), found.evolution.rule
    if twin is None:
        return 0.0
    tracker.grant(found.problem)
    try:
        return _shift(
            tracker, found, StateEvolution(twin, rule, twin.channel(rule), tracker.budget)
        )
    except (ConvergenceError, OutOfBudget):
        return UNKNOWN


def _shift(tracker: Tracker, found: Candidate, other: StateEvolution) -> float:
    """How far one Newton step towards the solution of the `other` equations moves the results."""
    before = results(found)
    if found.learned.is_zero:
        return distance(before, results(other.zero_phase() or replace(found, evolution=other)))
    probe = other.at(found.x)
    # A fresh Jacobian, so that the estimate does not depend on how the solution was reached.
    tracker.jacobian = found.evolution.jacobian(found)
    if probe is None or tracker.jacobian is None:
        return UNKNOWN
    # To first order, the change of nodes and the step add up, so the cheap nodes can take the step.
    step = np.clip(newton_step(tracker.jacobian, probe.miss), -1, 1)
    stepped = found.evolution.at(found.x + step)
    if stepped is None:
        return UNKNOWN
    return distance(before, results(probe) + results(stepped) - before)


def results(found: Candidate) -> Array:
    """The numbers that a `quadrature_error` speaks for."""
    learned = found.learned
    m = learned.m if found.problem.target.second_moment else 0.0
    return np.array([m, learned.q, learned.sigma, found.test_error, found.train_loss])


def distance(first: ArrayLike, second: ArrayLike) -> float:
    """The largest relative difference, beyond rounding."""
    gap = np.maximum(np.abs(np.subtract(first, second)) - ROUNDING, 0)
    return float(np.max(gap / np.maximum(np.abs(second), ROUNDING)))
