"""Minimisations of one head's objective on the given samples, in units taken from those."""

from contextlib import closing
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hdattention.fitting.geometry import Geometry
from hdattention.fitting.given import Given
from hdattention.fitting.pace import Pace
from hdattention.model.head import Head
from hdattention.model.losses.base import AttentionLoss
from hdattention.model.students import make_student
from hdattention.optimise.iterate import Iterate, norm
from hdattention.optimise.lbfgs import Memory
from hdattention.optimise.moments import MomentPreconditioner
from hdattention.optimise.preconditioners import Preconditioner
from hdattention.support.arrays import Array
from hdattention.support.errors import InputError
from hdattention.training.fastest import scores_of
from hdattention.training.losses import BatchLoss, Slope
from hdattention.training.objective import FullBatch
from hdattention.training.options import Options
from hdattention.training.scores import Scoring
from hdattention.training.stopping import AT_REST, Ending, Stopper
from hdattention.training.trainer import follow, lbfgs_from

_STIR = 0.03  # the share of the first start that is added to each later one
_LEAST_STEPS = 100  # before the objective alone may say that a fit is at rest


class Minimum(NamedTuple):
    """Where a minimisation ended.

    Attributes:
        weights: what `scores_of` takes.
        logits: those of every sample, whatever its weight was.
    """

    V: Array
    S: Array
    weights: Array
    logits: Array
    at_rest: bool
    passes: int


class Fitter:
    """Fits a head at any weight decay, with any weights on the samples."""

    def __init__(
        self,
        head: Head,
        given: Given,
        geometry: Geometry,
        centre: bool,
        options: Options,
        seed: int,
        pace: Pace,
    ) -> None:
        self.head, self.given, self.geometry = head, given, geometry
        self.options, self.pace = options, pace
        mean_K = geometry.K.mean(axis=0)
        self.scoring = Scoring(
            K=mean_K if centre else np.zeros_like(mean_K),
            C=geometry.C,
            shift=head.sample_loss.ignores_row_shifts,
            rotary=head.rotary,
        )
        self.student = make_student(head, len(geometry.C))
        self.rng = np.random.default_rng(seed)
        cooling = _logit_size(given) / (head.beta * geometry.size)
        scale = self.student.start_scale(cooling, random=True)
        self.start = scale * self.student.unit * self.rng.standard_normal(self.student.shape)
        self._preconditioner: Preconditioner | None = None

    def balance(self) -> float:
        """The weight decay whose penalty pulls on the start as hard as the ordinary samples do."""
        data_pull = norm(self.objective(0.0, self.geometry.ordinary)(self.start).gradient)
        penalty_pull = norm(self.student.penalty_slope(self.start)[1]) / self.head.weight_decay
        if penalty_pull == 0 or data_pull == 0:
            raise InputError("no weight_decay is best, as the loss or the penalty is constant")
        return data_pull / penalty_pull

    def stirred(self, V: Array) -> Array:
        """A start near V. A column that is zero would stay so."""
        return V + _STIR * self.start

    def objective(self, weight_decay: float, weights: Array | None = None) -> FullBatch:
        """With each sample's loss multiplied by its weight."""

        def loss_of(rows: slice) -> Slope:
            loss = self.given.loss(rows)
            return loss if weights is None else _WeightedLoss(loss, weights[rows])

        student = make_student(replace(self.head, weight_decay=weight_decay), self.student.d)
        return FullBatch(student, self.given.samples, self.scoring, loss_of=loss_of)

    def minimise(
        self, objective: FullBatch, start: Iterate, memory: Memory, tol: float | None = None
    ) -> Minimum:
        if isinstance(self._preconditioner, MomentPreconditioner):  # its eigenvectors are costly
            objective.preconditioner = self._preconditioner.for_student(objective.student)
        self._preconditioner = objective.preconditioner

        options = self.options if tol is None else replace(self.options, tol=tol)
        stopper = _SettlingStopper(objective, options.tol, self.options.tol)
        with closing(self.pace.along(lbfgs_from(objective, start, memory))) as positions:
            point, _, status = follow(positions, objective, options, stopper=stopper)
        weights = objective.weights(point.V, point.S)
        logits = scores_of(self.scoring, weights, self.given.samples.x, self.head.beta)
        return Minimum(point.V, point.S, weights, logits, status in AT_REST, objective.passes)


class _SettlingStopper(Stopper):
    """Also stops once the objective has settled.

    The certificate holds the gradient against the penalty's. In a direction that is a thousand
    times louder than the rest, that asks for digits of the logits that change no error. A residual
    of `tol` leaves the objective within about tol² times the penalty of its minimum. So it is as
    good if the objective has fallen by less than that over the later half of all steps.
    """

    def __init__(self, objective: FullBatch, tol: float, fit_tol: float) -> None:
        super().__init__(objective, tol)
        self._share = min(tol, fit_tol) ** 2
        self._values: list[float] = []

    def check(self, step: int, point: Iterate) -> Ending | None:
        self._values.append(point.value)
        fall = self._values[step // 2] - point.value
        if step >= _LEAST_STEPS and fall < self._share * self.objective.student.penalty(point.V):
            return Ending(point, step, "converged")
        return super().check(step, point)


@dataclass
class _WeightedLoss:
    loss: BatchLoss
    weights: Array  # of the samples

    def __call__(self, logits: Array) -> tuple[float, Array]:
        terms, gradient = self.loss.terms(logits)
        return float(np.sum(terms @ self.weights)), gradient * self.weights


def _logit_size(given: Given) -> float:
    """That of a typical sample's labels, if they are logits. A softmax has its own unit."""
    if isinstance(given.sample_loss, AttentionLoss):
        return 1.0
    sizes = np.sqrt(np.mean(given.samples.labels**2, axis=(0, 1)))
    return float(np.median(sizes[sizes > 0])) if sizes.any() else 1.0
