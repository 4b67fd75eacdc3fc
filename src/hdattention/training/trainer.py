"""Train one student: choose the start, take steps, and stop on the certificate."""

from collections.abc import Iterator

import numpy as np

from hdattention.model.problem import Problem
from hdattention.model.students import Student
from hdattention.support.arrays import Array
from hdattention.support.lbfgs import Iterate, lbfgs, norm
from hdattention.training.data import draw_targets, stream
from hdattention.training.descent import adam, gradient_descent
from hdattention.training.objective import FullBatch, Objective, Online
from hdattention.training.observer import Observer
from hdattention.training.options import Options
from hdattention.training.ridgeless import SMALL_WEIGHT_DECAY, nearly_ridgeless
from hdattention.training.run import Run
from hdattention.training.stopping import Stopper

DEFAULT_BATCH = 1024
_CHECK_LBFGS, _CHECK_SLOW = 5, 25
_NEAR_TARGET = 0.2
_DIVERGED = 1e8


def train(problem: Problem, d: int, seed: int, options: Options) -> Run:
    """Train on the data that `seed` stands for, once `check_trainable` has let the run pass."""
    if options.online:
        online = Online(problem, d, seed, options.device, options.batch_size or DEFAULT_BATCH)
        V = initial_weights(online.student, seed, options)
        return follow(gradient_descent(online, V, options.rate), online, options, None)

    objective = FullBatch(problem, d, seed, options.device)
    V = initial_weights(objective.student, seed, options)
    if options.optimizer == "lbfgs":
        # A check costs as much as a pass over 2d samples.
        every = 1 if objective.n > 25 * d else _CHECK_LBFGS
        stopper = Stopper(objective, options.tol)
        return follow(_lbfgs(objective, V, options), objective, options, stopper, every)
    descend = {"adam": adam, "gd": gradient_descent}[options.optimizer]
    # Adam and gradient descent creep, so the same certificate leaves them further from the end.
    stopper = Stopper(objective, options.tol / 4)
    return follow(descend(objective, V, options.rate), objective, options, stopper, _CHECK_SLOW)


def follow(
    iterates: Iterator[Iterate | Array],
    objective: Objective,
    options: Options,
    stopper: Stopper | None,
    every: int = 1,
    *,
    every_bare: int = _CHECK_SLOW,
    exhausted: str = "stalled",
) -> Run:
    """The run that an optimiser's iterates make, from its start on. One that failed says so.

    Args:
        iterates: each is a point, or bare weights if the objective is not known there.
        stopper: None takes all the steps.
        every: the steps from one check of the stopper to the next.
        every_bare: the same for bare weights, whose check costs a pass.
        exhausted: the status if the iterates end.
    """
    observer, status = Observer(objective, options), exhausted
    last: tuple[int, Iterate | Array] | None = None
    for step, iterate in enumerate(iterates):
        known = isinstance(iterate, Iterate)
        if last and not norm(iterate.V if isinstance(iterate, Iterate) else iterate) < _DIVERGED:
            status = "diverged"
            break
        last = step, iterate
        check = stopper is not None and step % (every if known else every_bare) == 0
        if check or observer.wants(step):
            point = iterate if isinstance(iterate, Iterate) else objective(iterate)
            if observer.wants(step):
                observer.record(step, point)
            if stopper and check and (end := stopper.check(step, point)):
                return observer.finish(end[0], step, end[1])
        if step == options.steps:
            status = "max_steps" if stopper else "finished"
            break
    assert last is not None
    steps, final = last
    return observer.finish(final if isinstance(final, Iterate) else objective(final), steps, status)


def initial_weights(student: Student, seed: int, options: Options) -> Array:
    """V at the start: Gaussian, from `init_seed` if there is one and else from the data's seed.

    With `start="target"` that is added to the weights of each head's own target, since a column
    that is zero would stay so.
    """
    problem, scale = student.problem, options.init_scale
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
    V = scale * student.unit * stream(seed, "start", part).standard_normal(student.shape)
    if from_target:
        own = np.arange(problem.heads) % problem.target_heads
        V += student.factorize(ratio * draw_targets(problem, student.d, seed)[own])
    return V


def _lbfgs(objective: FullBatch, V: Array, options: Options) -> Iterator[Iterate | Array]:
    problem = objective.problem
    can_be_aided = problem.sample_loss.fits_scores and not problem.several_heads
    if can_be_aided and objective.student.decay < SMALL_WEIGHT_DECAY:
        # The convex start would bring all starts together.
        warm = options.init_seed is None and options.start == "random"
        yield from nearly_ridgeless(objective, V, options.tol, warm)
    else:
        yield (point := objective(V))
        yield from lbfgs(objective, point)
