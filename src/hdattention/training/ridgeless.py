"""L-BFGS with two aids for a small weight decay. It always ends on the true objective.

**A convex start.** Near the interpolation peak the squared loss has many minima, and a few steps
on the cross-entropy, which is least at the same perfect fit, lead to a low one.

**The method of multipliers,** for a student that nearly fits its data exactly. There the loss holds
the scores rigidly while only the weak penalty moves the rest of S, and L-BFGS needs of order λ^−½
steps. So each part ℓ of the loss is replaced by θ ℓ + (1 − θ) y · logits, with θ small enough to
cap its curvature at a multiple of λ̃. Between rounds y becomes the gradient of that stand-in. Once y
stops changing it equals ∇ℓ, so the stationary points are the objective's.
"""

import math
from collections.abc import Iterator
from itertools import islice, pairwise

import numpy as np

from hdattention.model.losses.base import AttentionLoss
from hdattention.model.losses.cross_entropy import CrossEntropy
from hdattention.optimise.iterate import Iterate, norm
from hdattention.optimise.lbfgs import Memory, lbfgs
from hdattention.support.arrays import Array
from hdattention.training.objective import FullBatch, Samples

SMALL_WEIGHT_DECAY = 2e-4
_WARM_STEPS, _SETTLED = 60, 1e-3
_NEARLY_FITS = 0.5
_CAP = 100.0
_RUNAWAY = 3.0
_ROUNDS, _STEPS = 30, 20


def nearly_ridgeless(
    objective: FullBatch, V: Array, tol: float, warm: bool
) -> Iterator[Iterate | Array]:
    """The start and each step: bare weights while the objective is a stand-in."""
    student, loss, preconditioner = (
        objective.student,
        objective.head.sample_loss,
        objective.preconditioner,
    )
    yield V
    if warm and isinstance(loss, AttentionLoss) and not loss.convex:
        convex = objective.with_losses(Convex(block, loss.causal) for block in objective.blocks)
        for before, point in pairwise(
            islice(lbfgs(convex, convex(V), preconditioner), _WARM_STEPS)
        ):
            yield (V := point.V)
            if point.value > (1 - _SETTLED) * before.value:
                break
    underdetermined = (
        objective.n * loss.revealed(objective.samples.x.shape[1]) < student.unknowns * student.d**2
    )
    for point in lbfgs(objective, objective(V), preconditioner):
        yield point
        if underdetermined and point.value < (1 + _NEARLY_FITS) * student.penalty(point.V):
            break
    else:
        return
    for V in _multipliers(objective, point.V, tol):
        yield V
    yield from lbfgs(objective, objective(V), preconditioner)


class Convex:
    """Half the cross-entropy on one block: about as stiff as the squared loss."""

    def __init__(self, block: Samples, causal: bool) -> None:
        self._loss = block.loss(CrossEntropy(causal))

    def __call__(self, logits: Array) -> tuple[float, Array]:
        value, gradient = self._loss(logits)
        return value / 2, gradient / 2


class Softened:
    """The stand-in loss on one block, and its multipliers."""

    def __init__(self, objective: FullBatch, block: Samples) -> None:
        loss, labels, T = objective.head.sample_loss, block.labels, len(block.labels)
        fit = np.log(np.maximum(labels, 1e-300)) if isinstance(loss, AttentionLoss) else labels
        columns = np.broadcast_to(np.eye(T)[:, None, :, None], (T, T, T, 1))
        stiffness = np.einsum("babn->abn", loss.curvature(fit, labels, columns)).max(axis=1)
        self._loss = block.loss(loss)
        self._loss(np.ascontiguousarray(fit[None]))
        if len(self._loss.parts) == 1:
            stiffness = stiffness.max(axis=0, keepdims=True)
        self._theta = 1 / (1 + stiffness / (_CAP * objective.student.decay))
        self.linear, self._gradient = np.zeros((2, 1, *labels.shape))

    def __call__(self, logits: Array) -> tuple[float, Array]:
        self._gradient = self._loss(logits)[1] * self._theta[:, None] + self.linear
        value = np.vdot(self._theta, self._loss.parts) + np.vdot(self.linear, logits)
        return float(value), self._gradient

    def update(self) -> float:
        """Take the multipliers from the last pass, and return the size of their change."""
        old, self.linear = self.linear, (1 - self._theta[:, None]) * self._gradient
        return norm(self.linear - old)


def _multipliers(objective: FullBatch, V: Array, tol: float) -> Iterator[Array]:
    """Yield the weights after each step, until the multipliers have settled to `tol`."""
    losses = [Softened(objective, block) for block in objective.blocks]
    softened, memory = objective.with_losses(losses), Memory()
    start = V
    for round_ in range(_ROUNDS):
        steps = _STEPS * (1 if round_ else 2)
        for point in islice(lbfgs(softened, softened(V), objective.preconditioner, memory), steps):
            if norm(point.V) > _RUNAWAY * norm(start):
                yield start  # where ℓ saturates the stand-in has no lower bound, so give it up
                return
            yield (V := point.V)
        change = math.hypot(*(loss.update() for loss in losses))
        if change <= tol * math.hypot(*(norm(loss.linear) for loss in losses)):
            return
