"""One run: draw the samples of a seed, minimise, and compare with the target."""

import numpy as np

from hdattention.model.problem import Problem
from hdattention.model.students import Student, make_student
from hdattention.support.arrays import Array
from hdattention.training import data
from hdattention.training.objective import FullBatch, Objective, Online
from hdattention.training.observer import Observer
from hdattention.training.options import Options
from hdattention.training.run import Run
from hdattention.training.scores import Scoring
from hdattention.training.trainer import minimise

_NEAR_TARGET = 0.2


def train(problem: Problem, d: int, seed: int, options: Options) -> Run:
    """Train on the data that `seed` stands for, once `check_trainable` has let the run pass."""
    if options.online:
        student, take = make_student(problem.head, d), data.Sequence(problem, d, seed, "train").take
        objective: Objective = Online(
            student, take, Scoring.of(problem), options.device, options.batch, problem.alpha * d**2
        )
    else:
        objective = seeded_objective(problem, d, seed, options.device)
    V, observer = (
        initial_weights(problem, objective.student, seed, options),
        Observer(problem, objective, seed, options),
    )
    return observer.finish(
        *minimise(objective, V, options, observer.record, aided=not problem.several_heads)
    )


def seeded_objective(problem: Problem, d: int, seed: int, device: str = "cpu") -> FullBatch:
    """The objective on the training set of `seed`. A larger α only adds samples."""
    samples = data.draw_samples(problem, d, seed, "train", data.sample_count(problem, d))
    return FullBatch(make_student(problem.head, d), samples, Scoring.of(problem), device)


def initial_weights(problem: Problem, student: Student, seed: int, options: Options) -> Array:
    """V at the start: Gaussian, from `init_seed` if there is one and else from the data's seed.

    With `start="target"` that is added to the weights of each head's own target, since a column
    that is zero would stay so.
    """
    scale = options.init_scale
    ratio, from_target = problem.target_beta / problem.beta, options.start == "target"
    if scale is None:
        # Heads that start alike stay alike.
        random = options.init_seed is not None or problem.heads > 1
        scale = student.start_scale(min(1.0, ratio), random)
        if from_target:
            scale *= _NEAR_TARGET
        elif options.optimizer == "adam":
            scale = 1.0
    part = 0 if options.init_seed is None else 1 + options.init_seed
    V = scale * student.unit * data.stream(seed, "start", part).standard_normal(student.shape)
    if not from_target:
        return V
    own = np.arange(problem.heads) % problem.target_heads
    if not problem.rotary:
        return V + student.factorize(ratio * data.draw_targets(problem, student.d, seed)[own])
    # S_0 does not say which columns turn together; `check_trainable` saw that the widths agree.
    factors = data.target_weights(problem, student.d, seed)[: len(student.names), own]
    return V + ratio**0.5 * student.unit * np.hstack(list(factors))
