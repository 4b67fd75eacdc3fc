"""Train one student: choose the start, take steps, and stop on the certificate."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from hdattention.model.problem import Problem
from hdattention.support.arrays import Array
from hdattention.support.errors import check_choice, check_integer
from hdattention.training.data import make_dataset, stream
from hdattention.training.descent import adam, gradient_descent
from hdattention.training.lbfgs import lbfgs
from hdattention.training.limits import DEFAULT_STEPS, check_trainable
from hdattention.training.losses import cross_entropy
from hdattention.training.multipliers import multipliers
from hdattention.training.objective import Objective, Point
from hdattention.training.options import MAX_SEED, Options
from hdattention.training.run import Observer, Run

__all__ = ["check_trainable", "train"]

_CHECK_POINTS, _CHECK_WEIGHTS = 3, 25
_SMALL_WEIGHT_DECAY = 2e-4
_WARM_STEPS = 60
_NEARLY_FITS = 0.5
_NEARLY_ZERO = 1e-3
_DIVERGED = 1e8


def train(problem: Problem, d: int, seed: int, options: Options) -> Run:
    """Train on the data that `seed` stands for. A run that did not converge says so."""
    check_trainable(problem, d, options)
    seed = check_integer("seed", seed, 0, MAX_SEED)
    check_choice("optimizer", options.optimizer, ("lbfgs", "adam", "gd"))
    objective = Objective(make_dataset(problem, int(d), seed, options.inputs), options.device)
    # Adam and gradient descent creep, so the same certificate leaves them further from the end.
    aim = options.tol if options.optimizer == "lbfgs" else options.tol / 4
    observer, stopper = Observer(objective, options), _Stopper(objective, aim)
    max_steps = options.max_steps or DEFAULT_STEPS[options.optimizer]

    status, last = "stalled", (0, initial_weights(objective, options))
    iterates: Iterator[Point | Array] = _iterates(objective, last[1], options)
    for step, iterate in enumerate(iterates):
        V = iterate.V if isinstance(iterate, Point) else iterate
        if not np.abs(V).max() < _DIVERGED:
            status = "diverged"
            break
        last = step, V
        # Checking bare weights costs a pass, so it is done less often.
        check = step % (_CHECK_POINTS if isinstance(iterate, Point) else _CHECK_WEIGHTS) == 0
        if check or observer.wants(step):
            point = iterate if isinstance(iterate, Point) else objective(V)
            if observer.wants(step):
                observer.record(step, point)
            if check and (end := stopper.check(point)):
                return observer.finish(end[0], step, end[1])
        if step == max_steps:
            status = "max_steps"
            break
    return observer.finish(objective(last[1]), last[0], status)


def initial_weights(objective: Objective, options: Options) -> Array:
    """V at the start: Gaussian, from `init_seed` if there is one and else from the data's seed."""
    data, model, scale = objective.data, objective.model, options.init_scale
    if scale is None and options.optimizer == "adam":
        scale = 1.0
    elif scale is None:
        cooling = min(1.0, data.problem.target_beta / data.problem.beta)
        scale = 0.5 * cooling**0.5
        if data.problem.model == "direct":
            # Only the penalty removes the part of a random start that the data do not see.
            scale = 0.0 if options.init_seed is None else 0.5 * cooling
    part = 0 if options.init_seed is None else 1 + options.init_seed
    return scale * model.unit * stream(data.seed, "start", part).standard_normal(model.shape)


def _iterates(objective: Objective, V: Array, options: Options) -> Iterator[Point | Array]:
    """The start and then each step: a point, or bare weights if the objective is not known."""
    if options.optimizer == "adam":
        yield V
        yield from adam(objective, V, options.learning_rate or 0.1, options.device)
    elif options.optimizer == "gd":
        yield (point := objective(V))
        yield from gradient_descent(objective, point, options.learning_rate or 0.02)
    elif _weight_decay(objective.data.problem) >= _SMALL_WEIGHT_DECAY:
        yield (point := objective(V))
        yield from lbfgs(objective, point)
    else:
        yield V
        yield from _nearly_ridgeless(objective, V, options)


def _nearly_ridgeless(objective: Objective, V: Array, options: Options) -> Iterator[Point | Array]:
    """L-BFGS with its two aids for a small weight decay. It always ends on the true objective."""
    if options.init_seed is None:
        # Near the interpolation peak there are many minima, and a convex start finds a low one.
        convex = objective.with_loss(cross_entropy)
        for point in islice(lbfgs(convex, convex(V)), _WARM_STEPS):
            yield (V := point.V)
    problem = objective.data.problem
    underdetermined = problem.alpha * problem.constraints < (
        1 if problem.model == "untied" else 0.5
    )
    for point in lbfgs(objective, objective(V)):
        yield point
        if underdetermined and point.value < (1 + _NEARLY_FITS) * objective.model.penalty(point.V):
            break
    else:
        return
    for V in multipliers(objective, point.V, _weight_decay(problem), options.tol):
        yield V
    yield from lbfgs(objective, objective(V))


def _weight_decay(problem: Problem) -> float:
    """λ̃ in the equivalent problem with β = 1."""
    return problem.penalty / problem.beta ** (2 if problem.model == "direct" else 1)


class _Stopper:
    """Decides whether training is over."""

    def __init__(self, objective: Objective, tol: float) -> None:
        self.objective, self.tol = objective, tol
        self._origin: Point | None = None

    def check(self, point: Point) -> tuple[Point, str] | None:
        """The final point and the status, or None to go on."""
        model, tol = self.objective.model, self.tol
        if self._certified(point):
            return point, "converged"
        # In the zero phase S only shrinks, and ‖B S‖/‖S‖ does not; so try S = 0 itself.
        if self.objective.data.problem.beta * np.abs(point.S).max() < _NEARLY_ZERO:
            self._origin = self._origin or self.objective(np.zeros(model.shape))
            if self._origin.value <= point.value and self._certified(self._origin):
                return self._origin, "converged"
        if model.is_full(point.V, point.G, tol):
            return point, "narrow"
        return None

    def _certified(self, point: Point) -> bool:
        model = self.objective.model
        return model.residual(point.V, point.G) <= self.tol and model.violation(point.G) <= self.tol
