"""Minimise an objective: take an optimiser's steps, and stop on the certificate."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from hdattention.optimise.iterate import Iterate, norm
from hdattention.optimise.lbfgs import lbfgs
from hdattention.support.arrays import Array
from hdattention.training.descent import adam, gradient_descent
from hdattention.training.objective import FullBatch, Objective
from hdattention.training.options import Options
from hdattention.training.ridgeless import SMALL_WEIGHT_DECAY, nearly_ridgeless

AT_REST = ("converged", "narrow")
_CHECK_LBFGS, _CHECK_FACTORS, _CHECK_SLOW = 5, 10, 25
_DIVERGED = 1e8
_NEARLY_ZERO, _VANISHED = 1e-3, 1e-8

Record = Callable[[int, Iterate], None]


class Ending(NamedTuple):
    """Where an optimiser stopped, after how many steps, and why."""

    point: Iterate
    steps: int
    status: str


def minimise(
    objective: Objective, V: Array, options: Options, record: Record | None = None, *, aided: bool
) -> Ending:
    """Train from the weights V. `record` is given the steps that the options ask for."""
    if not isinstance(objective, FullBatch):
        return follow(gradient_descent(objective, V, options.rate), objective, options, record)
    if options.optimizer == "lbfgs":
        # A check costs as much as a pass over 2d samples.
        every = 1 if objective.n > 25 * objective.d else _CHECK_LBFGS
        iterates, tol = _lbfgs(objective, V, options, aided), options.tol
    else:
        descend = {"adam": adam, "gd": gradient_descent}[options.optimizer]
        # These creep, so the same certificate leaves them further from the end.
        iterates, tol, every = descend(objective, V, options.rate), options.tol / 4, _CHECK_SLOW
    return follow(iterates, objective, options, record, Stopper(objective, tol), every)


def follow(
    iterates: Iterator[Iterate | Array],
    objective: Objective,
    options: Options,
    record: Record | None = None,
    stopper: "Stopper | None" = None,
    every: int = 1,
    *,
    every_bare: int = _CHECK_SLOW,
    exhausted: str = "stalled",
) -> Ending:
    """The end of an optimiser's iterates. Only the certificate decides whether it converged.

    Args:
        iterates: each is a point, or bare weights if the objective is not known there.
        stopper: None takes all the steps.
        every: the steps from one check of the stopper to the next.
        every_bare: the same for bare weights, whose check costs a pass.
        exhausted: the status if the iterates end.
    """
    status, last = exhausted, None
    for step, iterate in enumerate(iterates):
        known = isinstance(iterate, Iterate)
        if last and not norm(iterate.V if isinstance(iterate, Iterate) else iterate) < _DIVERGED:
            status = "diverged"
            break
        last = step, iterate
        check = stopper and step % (every if known else every_bare) == 0
        wanted = options.record and step % options.record == 0
        if check or wanted:
            point = iterate if isinstance(iterate, Iterate) else objective(iterate)
            if record and wanted:
                record(step, point)
            if stopper and check and (end := stopper.check(step, point)):
                if end.status in AT_REST:
                    return end
                status = end.status
                break
        if step == options.steps:
            status = "max_steps" if stopper else "finished"
            break
    assert last is not None
    steps, final = last
    point = objective.completed(final if isinstance(final, Iterate) else objective(final))
    rest = stopper and at_rest(objective, steps, point, options.tol)
    return rest or Ending(point, steps, status)


def at_rest(objective: Objective, step: int, point: Iterate, tol: float) -> Ending | None:
    """An ending with one of `AT_REST`, if the point is stationary to within `tol`."""
    if not objective.certificate.residual(point) <= tol:
        return None
    point = objective.completed(point)
    certified = objective.certificate.violation(point) <= tol
    if certified.all():
        return Ending(point, step, "converged")
    narrow = (certified | objective.certificate.is_full(point, tol)).all()
    return Ending(point, step, "narrow") if narrow else None


class Stopper:
    """Stops a run that is at rest, or whose certificate falls by no tenth in `patience` steps."""

    def __init__(self, objective: Objective, tol: float, patience: float = math.inf) -> None:
        self.objective, self.tol, self.patience = objective, tol, patience
        self._origin: Iterate | None = None
        self._best, self._best_step, self._largest = math.inf, 0, 0.0

    def check(self, step: int, point: Iterate) -> Ending | None:
        """The ending, or None to go on."""
        objective, student = self.objective, self.objective.student
        if point.G is None and student.plain and step % _CHECK_FACTORS:
            return None  # G costs several passes through the factors
        if end := at_rest(objective, step, point, self.tol):
            return end
        # In the zero phase S only shrinks, and ‖B S‖/‖S‖ does not; so try S = 0 itself. Without a
        # slack B nothing tells that from a saddle, except that S has gone on shrinking.
        size = objective.head.beta * np.abs(point.S).max()
        self._largest = max(self._largest, size)
        if size < (_NEARLY_ZERO if student.plain else _VANISHED * self._largest):
            self._origin = self._origin or objective.completed(objective(np.zeros(student.shape)))
            lower = self._origin.value <= point.value
            if lower and (end := at_rest(objective, step, self._origin, self.tol)):
                return end
        if self.patience < math.inf:
            certificate = max(
                objective.certificate.violation(point).max(), objective.certificate.residual(point)
            )
            if certificate < 0.9 * self._best:
                self._best, self._best_step = certificate, step
            if step - self._best_step > self.patience:
                return Ending(point, step, "stalled")
        return None


def _lbfgs(
    objective: FullBatch, V: Array, options: Options, aided: bool
) -> Iterator[Iterate | Array]:
    head, student = objective.head, objective.student
    can_be_aided = student.plain and head.sample_loss.fits_scores and aided
    if can_be_aided and student.decay < SMALL_WEIGHT_DECAY:
        # The convex start would bring all starts together.
        warm = options.init_seed is None and options.start == "random"
        yield from nearly_ridgeless(objective, V, options.tol, warm)
    else:
        yield (point := objective(V))
        yield from lbfgs(objective, point, objective.preconditioner)
