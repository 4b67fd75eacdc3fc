"""How far a solution is from that with exact averages: the errors of its nodes and its samples."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from hdattention.support.arrays import Array
from hdattention.support.errors import ConvergenceError
from hdattention.theory.caveats import ERROR_LIMIT, JUMP_LIMIT
from hdattention.theory.exact.continuation import Tracker
from hdattention.theory.exact.iteration import Equations, OutOfBudget, Trial
from hdattention.theory.exact.spectral import Spectral
from hdattention.theory.roots import newton_step

ROUNDING = 1e-28  # a squared error below this is that of float64 itself


def finest_level(prior: Spectral) -> int:
    """The highest level whose nodes fit comfortably in memory."""
    return 6 if prior.gaussian_rule else 5 if prior.problem.tokens <= 5 and not prior.modes else 4


def last_level(prior: Spectral, accuracy: float | None) -> int:
    """The finest level to solve on."""
    if accuracy:
        return finest_level(prior) - prior.gaussian_rule
    return 3 if prior.problem.tokens == 2 and prior.readout.size <= 3 and not prior.modes else 2


def aim(prior: Spectral, level: int) -> float:
    """The error to settle for by default. A large Sobol rule is only worth it to spare a caveat."""
    return 1e-3 if prior.gaussian_rule else 3e-3 if level == 1 else ERROR_LIMIT


def of_nodes(
    tracker: Tracker,
    trial: Trial,
    used: Equations,
    level: int,
    coarser: Trial | None,
) -> float:
    """The change of the results on other nodes: the next finer ones, where those are affordable.

    Among jumps they would cost more than all the rest, so the `coarser` solution stands in if it is
    given. A large Sobol rule is judged by a twin, at a quarter of the cost.
    """
    learned = trial.learned
    if coarser and trial.stability[1] > JUMP_LIMIT:
        return distance(_results(coarser), _results(trial))
    twin = not used.prior.gaussian_rule and level > 2
    other = tracker.equations(used.prior.problem, learned.scores, level + (not twin), twin)
    return _shift(tracker, trial, used, other)


def of_sampling(tracker: Tracker, trial: Trial, used: Equations) -> float:
    """The change of the results on another sample of the prior's matrices."""
    prior = used.prior
    if not prior.samples:
        return 0.0
    tracker.grant(prior.problem)
    twin = type(prior)(prior.problem, prior.modes, True)
    other = Equations(twin, used.rule, twin.channel(used.rule), tracker.budget)
    try:
        return _shift(tracker, trial, used, other)
    except (ConvergenceError, OutOfBudget):
        return 1.0


def _shift(tracker: Tracker, trial: Trial, used: Equations, other: Equations) -> float:
    """How far one Newton step towards the solution of the `other` equations moves the results."""
    before = _results(trial)
    if not trial.learned.sigma:
        return distance(
            before, _results(other.zero_phase() or replace(trial, channel=other.channel))
        )
    probe = other.at(trial.x)
    if tracker.jacobian is None:
        tracker.jacobian = used.jacobian(trial)
    if probe is None or tracker.jacobian is None:
        return 1.0
    # To first order, the change of nodes and the step add up, so the cheap nodes can take the step.
    stepped = used.at(trial.x + np.clip(newton_step(tracker.jacobian, probe.miss), -1, 1))
    if stepped is None:
        return 1.0
    return distance(before, _results(probe) + _results(stepped) - before)


def _results(trial: Trial) -> Array:
    learned = trial.learned
    m = learned.m if learned.prior.problem.target.second_moment else 0.0
    return np.array([m, learned.q, learned.sigma, trial.test_error, trial.train_loss])


def distance(first: ArrayLike, second: ArrayLike) -> float:
    """The largest relative difference, beyond rounding."""
    gap = np.maximum(np.abs(np.subtract(first, second)) - ROUNDING, 0)
    return float(np.max(gap / np.maximum(np.abs(second), ROUNDING)))
