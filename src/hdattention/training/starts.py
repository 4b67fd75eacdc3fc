"""Where training starts.

The theory describes the minimum in which each head has found its own target, and under rotary
positions each pair of columns its own frequency. From random weights such students often come to
rest far above it, so by default they are also started at the targets.
"""

import numpy as np

from hdattention.model.problem import Problem
from hdattention.model.students import Student
from hdattention.support.arrays import Array
from hdattention.training import data
from hdattention.training.options import Options

_NEAR_TARGET = 0.2  # the random weights around a target, as a share of those of a random start
_ADAM_SCALE = 1.0  # the paper's


def starts_for(problem: Problem, options: Options) -> tuple[str, ...]:
    """The starts to train from, each "random" or "target"."""
    if options.start != "auto":
        return (options.start,)
    # Who describes a start wants to see where it leads, and "sgd" has no objective to compare.
    if options.describes_start or options.online:
        return ("random",)
    can_stick = problem.heads > 1 or problem.rotary is not None
    return ("random", "target") if can_stick else ("random",)


def initial_weights(problem: Problem, student: Student, seed: int, options: Options) -> Array:
    """V at the start: Gaussian, from `init_seed` if there is one and else from the data's seed.

    With `start="target"` that is added to the weights of each head's own target, since a column
    that is zero would stay so.
    """
    part = 0 if options.init_seed is None else 1 + options.init_seed
    draws = data.stream(seed, "start", part).standard_normal(student.shape)
    V = _scale(problem, student, options) * student.unit * draws
    return V + _at_targets(problem, student, seed) if options.start == "target" else V


def _scale(problem: Problem, student: Student, options: Options) -> float:
    """The standard deviation of the random part of W."""
    if options.init_scale is not None:
        return options.init_scale
    cooling = min(1.0, problem.target_beta / problem.beta)
    random = options.init_seed is not None or problem.heads > 1  # heads that start alike stay so
    scale = student.start_scale(cooling, random)
    if options.start == "target":
        return _NEAR_TARGET * scale
    return _ADAM_SCALE if options.optimizer == "adam" else scale


def _at_targets(problem: Problem, student: Student, seed: int) -> Array:
    """The V with which each head has its target's logits, as nearly as its width allows.

    Head h takes target h. Heads that are left over take the targets again, in turn.
    """
    own = np.arange(problem.heads) % problem.target_heads
    ratio = problem.target_beta / problem.beta
    if not problem.rotary:
        return student.factorize(ratio * data.draw_targets(problem, student.d, seed)[own])
    # S_0 does not say which columns turn together, so the factors themselves are needed.
    queries, keys = data.target_factors(problem, student.d, seed)[:, own]
    V = queries if student.symmetric else np.hstack([queries, keys])
    return ratio**0.5 * V @ problem.rotary.nearest(V.shape[-1], student.p)
