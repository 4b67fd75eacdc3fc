"""Refuse at once what the solver cannot do, and choose how many modes to keep apart."""

import math

import numpy as np

from hdattention.model.problem import Problem, check_problem
from hdattention.model.targets.discrete import Discrete
from hdattention.support.errors import InputError, check_integer, check_number, shown
from hdattention.theory.channel.patterns import head_patterns, patterns
from hdattention.theory.exact.direct import DirectPrior
from hdattention.theory.exact.tied import TiedPrior
from hdattention.theory.scope import SAMPLED, beyond, exact_prior, no_theory

# Sizes beyond these would take minutes or gigabytes.
MAX_TOKENS, MAX_HEADS, MAX_SIDE = 12, 3, 1024
MAX_SCORES = 80  # coordinates of one sample's scores, over all heads
MAX_MODE_COORDINATES = 60  # modes times coordinates: Sobol points must resolve each product
MAX_SEQUENCE = 1024  # T d, for tokens whose whole covariance counts
_MAX_NOISE_ENTRIES = 3e7  # in that theory's noise, which then takes 240 MB
_MAX_REAL_WIDTH = 8  # of a student whose every column must be kept

# These ranges are far wider than any real use, and keep every square within float64.
ALPHA_RANGE = (1e-9, 1e12)
_BETA_RANGE, _ACCURACY_RANGE = (1e-4, 1e3), (1e-9, 0.1)
_MAX_NOISE, _MAX_DECAY, _LEAST_WIDTH = 1e6, 1e12, 1e-6
_LEAST_Q0, _MAX_Q0 = 1e-8, 1e8
_LEAST_ERROR = 1e-10  # relative, in the scores

AUTO = "auto"
# Against training, the paper's test error is low by about 4% for each unit of the scores' excess
# kurtosis. So modes are kept apart if that is above the first of these, and until the kurtosis of
# the rest is below the second.
_WORTH_KEEPING_APART, _NEARLY_GAUSSIAN = 0.5, 0.1
_MOST_AUTO_MODES = 12  # as many equal modes have the first kurtosis


def check_solvable(problem: Problem, modes: int | str = 0) -> int:
    """Refuse what has no theory or is out of range. Returns the number of modes to keep apart."""
    check_problem(problem)
    check_number("alpha", problem.alpha, *ALPHA_RANGE)
    check_number("noise", problem.noise, 0, _MAX_NOISE)
    check_number("beta", problem.beta, *_BETA_RANGE)
    check_number("target_beta", problem.target_beta, *_BETA_RANGE)
    check_number("weight_decay", problem.weight_decay, 0, _MAX_DECAY)
    Q0 = check_number("the target's mean square", problem.target.second_moment, 0, _MAX_Q0)
    if isinstance(modes, str):
        if modes != AUTO:
            raise InputError(f"modes must be a whole number or {AUTO!r}, not {shown(modes)}")
        modes = strong_modes(problem)
    modes = check_integer("modes", modes, 0, MAX_MODE_COORDINATES // 2)
    prior = exact_prior(problem, modes)
    if prior is None and beyond(problem, SAMPLED, modes):
        raise no_theory(problem, modes)
    if problem.student.factored:
        problem.check_width(problem.d, _LEAST_WIDTH, math.inf if problem.plain else _MAX_REAL_WIDTH)
    _check_size(problem, is_sampled=prior is None)
    if not problem.token_law.is_separable:
        _check_sequences(problem)
    _check_resolvable(problem)
    if prior not in (TiedPrior, DirectPrior):
        check_number("the target's mean square, for this theory,", Q0, _LEAST_Q0)
    if modes:
        if not isinstance(problem.target, Discrete):
            raise InputError(
                f"modes needs a target with a list of eigenvalues, not {problem.target}"
            )
        whose = f"modes, at d = {problem.d} and T = {problem.tokens},"
        check_integer(whose, modes, 0, _most_modes(problem))
    return modes


def check_accuracy(accuracy: float | None) -> float | None:
    return None if accuracy is None else check_number("accuracy", accuracy, *_ACCURACY_RANGE)


def strong_modes(problem: Problem) -> int:
    """The K of modes="auto": the fewest modes that leave the other scores nearly Gaussian.

    It is 0 if the target has no strong modes, or if no theory can keep them apart.
    """
    target = problem.target
    if not isinstance(target, Discrete) or target.kurtosis <= _WORTH_KEEPING_APART:
        return 0
    if not exact_prior(problem, modes=1) or target.second_moment < _LEAST_Q0:
        return 0
    most = min(_most_modes(problem), _MOST_AUTO_MODES)
    energy = len(target.values) * target.second_moment
    # The excess kurtosis is 6 Σs⁴/(Σs²)², and each mode that is kept apart takes its term along.
    left = target.kurtosis - np.cumsum(6 * (target.values[:most] ** 2 / energy) ** 2)
    return min(1 + int(np.count_nonzero(left > _NEARLY_GAUSSIAN)), most)


def _most_modes(problem: Problem) -> int:
    """At least two of the target's modes must be left as a bulk."""
    coordinates = len(patterns(problem.sample_loss, problem.tokens, True)[0])
    return min(MAX_MODE_COORDINATES // coordinates, (problem.d or 0) - 2)


def _check_size(problem: Problem, is_sampled: bool) -> None:
    heads = max(
        check_integer("heads, for the theory,", problem.heads, 1, MAX_HEADS),
        check_integer("target_heads, for the theory,", problem.target_heads, 1, MAX_HEADS),
    )
    most = MAX_TOKENS
    while heads * len(head_patterns(problem, most)) > MAX_SCORES:
        most -= 1
    name = "tokens"
    if most < MAX_TOKENS:
        name = f"tokens, for {heads} such {'head' if heads == 1 else 'heads'},"
    check_integer(name, problem.tokens, 1, most)

    side = problem.token_law.d
    if is_sampled:
        from hdattention.theory.sampled.size import own_side

        side = own_side(problem)
    if side:
        check_integer("the dimension, where more than a spectrum depends on it,", side, 2, MAX_SIDE)


def _check_sequences(problem: Problem) -> None:
    law, T = problem.token_law, problem.tokens
    d = problem.d or 0
    whose = "rows with a mean" if law.sequences is None else "sequences"
    remedy = "project them on fewer directions"
    remedy += ", or subtract their mean" if law.sequences is None else ", or take fewer tokens"
    if T * d > MAX_SEQUENCE:
        raise InputError(
            f"the theory for {whose} takes tokens × d up to {MAX_SEQUENCE}, not {T} × {d}; {remedy}"
        )
    scores = len(head_patterns(problem, T))
    matrices = problem.heads * (2 * T - 1 if problem.rotary else 1)
    if matrices * (scores * d) ** 2 > _MAX_NOISE_ENTRIES:
        most = int(math.sqrt(_MAX_NOISE_ENTRIES / matrices) / scores)
        raise InputError(f"the theory for {whose} takes d up to {most} here, not {d}; {remedy}")
    if law.sequences is not None and len(law.sequences) <= T * d:
        raise InputError(
            f"the theory needs more than tokens × d = {T * d} sequences to estimate their "
            f"covariance, not {len(law.sequences)}; give more, or {remedy}"
        )


def _check_resolvable(problem: Problem) -> None:
    """With plenty of clean data the scores err by about λ̃/(αββ0), and float64 must resolve that."""
    error = problem.penalty / (problem.alpha * problem.beta * problem.target_beta)
    error += math.sqrt(problem.noise)
    if problem.weight_decay and problem.alpha > 1 and error < _LEAST_ERROR:
        raise InputError(
            f"weight_decay = {problem.weight_decay:g} at alpha = {problem.alpha:g} and next to no "
            f"noise leaves a relative error below {_LEAST_ERROR:g}, which is lost to rounding; "
            "weight_decay=0 gives the limit"
        )
