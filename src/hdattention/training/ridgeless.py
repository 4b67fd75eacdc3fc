"""L-BFGS with two aids for a small weight decay. It always ends on the true objective.

**A convex start.** Near the interpolation peak the squared loss has many minima, and a few steps
on the cross-entropy, which is least at the same perfect fit, lead to a low one.

**The method of multipliers,** for a student that nearly fits its data exactly. There the loss holds
the scores rigidly while only the weak penalty moves the rest of S, and L-BFGS needs of order λ^−½
steps. So each term ℓ of the loss is replaced by θ ℓ + (1 − θ) y · logits, with θ small enough to
cap its curvature at a multiple of λ̃. Between rounds y becomes the gradient of that stand-in. Once y
stops changing it equals ∇ℓ, so the stationary points are the objective's.
"""

import math
from collections.abc import Generator, Iterator
from itertools import islice, pairwise

import numpy as np

from hdattention.model.losses import CrossEntropy, SampleLoss
from hdattention.model.losses.base import AttentionLoss, safe_log
from hdattention.optimise.iterate import Iterate, norm
from hdattention.optimise.lbfgs import Memory, lbfgs
from hdattention.support.arrays import Array
from hdattention.training.fastest import loss_on
from hdattention.training.objective import FullBatch
from hdattention.training.samples import Samples

_SMALL_WEIGHT_DECAY = 2e-4  # λ̃ at β = 1; above it L-BFGS needs few steps without aid

_CONVEX_STEPS = 60  # at most: they only have to choose the valley
_CONVEX_GAIN = 1e-3  # a step that gains less than this share is the last

_NEARLY_FITS = 0.5  # the data loss, as a share of the penalty
_CAP = 100.0  # over λ̃; a lower one makes each round easier, but needs more rounds
_ROUNDS = 30
_FIRST_STEPS, _STEPS = 40, 20  # in the first round, which starts with no memory, and in the others
_RUNAWAY = 3.0  # the growth of ‖V‖ at which the stand-in is given up


def needs_aids(objective: FullBatch) -> bool:
    """Whether the weight decay is small, and the student one head for which the aids are made."""
    head = objective.head
    suited = head.plain and head.heads == 1 and head.sample_loss.fits_scores
    return suited and objective.student.decay < _SMALL_WEIGHT_DECAY


def nearly_ridgeless(
    objective: FullBatch, V: Array, tol: float, convex_start: bool
) -> Iterator[Iterate | Array]:
    """The start and each step: the weights alone while the objective is a stand-in."""
    student, loss = objective.student, objective.head.sample_loss
    yield V
    if convex_start and isinstance(loss, AttentionLoss) and not loss.convex:
        V = yield from _convex_start(objective, V)

    constraints = objective.n * loss.revealed(objective.samples.tokens)
    underdetermined = constraints < student.unknowns * student.d**2
    for point in _descend(objective, V):
        yield point
        if underdetermined and point.value < (1 + _NEARLY_FITS) * student.penalty(point.V):
            V = yield from _multipliers(objective, point.V, tol)
            yield from _descend(objective, V)
            return


def _descend(objective: FullBatch, V: Array, memory: Memory | None = None) -> Iterator[Iterate]:
    return lbfgs(objective, objective(V), objective.preconditioner, memory)


def _convex_start(objective: FullBatch, V: Array) -> Generator[Array, None, Array]:
    """Yield the weights after each step on the cross-entropy, and return the last."""
    causal = objective.head.causal
    convex = objective.with_losses(ConvexLoss(block, causal) for block in objective.blocks)
    for before, point in pairwise(islice(_descend(convex, V), _CONVEX_STEPS)):
        V = point.V
        yield V
        if point.value > (1 - _CONVEX_GAIN) * before.value:
            break
    return V


def _multipliers(objective: FullBatch, start: Array, tol: float) -> Generator[Array, None, Array]:
    """Yield the weights after each step until the multipliers settle to `tol`; return the last."""
    loss, cap = objective.head.sample_loss, _CAP * objective.student.decay
    losses = [SoftenedLoss(block, loss, cap) for block in objective.blocks]
    softened, memory, V = objective.with_losses(losses), Memory(), start
    for round_ in range(_ROUNDS):
        for point in islice(_descend(softened, V, memory), _STEPS if round_ else _FIRST_STEPS):
            if norm(point.V) > _RUNAWAY * norm(start):  # where ℓ saturates it has no lower bound
                yield start
                return start
            V = point.V
            yield V
        change = math.hypot(*(each.update() for each in losses))
        if change <= tol * math.hypot(*(norm(each.linear) for each in losses)):
            break
    return V


class ConvexLoss:
    """Half the cross-entropy on one block: about as stiff as the squared loss."""

    def __init__(self, block: Samples, causal: bool) -> None:
        self._loss = loss_on(block, CrossEntropy(causal))

    def __call__(self, logits: Array) -> tuple[float, Array]:
        value, gradient = self._loss(logits)
        return value / 2, gradient / 2


class SoftenedLoss:
    """The stand-in on one block, whose curvature at a perfect fit stays below `cap`.

    Attributes:
        linear: (1 − θ) y, in the shape of the logits.
    """

    def __init__(self, block: Samples, loss: SampleLoss, cap: float) -> None:
        T, labels = block.tokens, block.labels
        self._loss = loss_on(block, loss)
        fit = safe_log(labels) if isinstance(loss, AttentionLoss) else labels
        # Rows do not interact, so moving the key b in every row at once gives the Hessian's
        # diagonal in that column. A term's stiffness is the largest such entry in it.
        moves = np.broadcast_to(np.eye(T)[:, None, :, None], (T, T, T, 1))
        stiffness = np.einsum("babn->abn", loss.curvature(fit, labels, moves)).max(axis=1)
        terms, _ = self._loss.terms(np.ascontiguousarray(fit[None]))
        if len(terms) == 1:
            stiffness = stiffness.max(axis=0, keepdims=True)
        self._theta = 1 / (1 + stiffness / cap)
        self.linear = np.zeros((1, *labels.shape))
        self._gradient = np.zeros_like(self.linear)

    def __call__(self, logits: Array) -> tuple[float, Array]:
        terms, gradient = self._loss.terms(logits)
        self._gradient = self._theta[:, None] * gradient + self.linear
        return float(np.vdot(self._theta, terms) + np.vdot(self.linear, logits)), self._gradient

    def update(self) -> float:
        """Take the multipliers from the last pass, and return the size of their change."""
        old = self.linear
        self.linear = (1 - self._theta[:, None]) * self._gradient
        return norm(self.linear - old)
