"""Fits to given samples, and the scores that each would have had if it had been left out.

In the theory a sample pulls its own scores from their left-out value z to H = z + Σ A g, where
g = −∇ℓ(H) and A g = K g K, with K the Gram matrix of its whitened tokens. Only Σ is unknown.

To measure it, fit again with each sample's loss weighted by 1 + t s, for a random sign s. Then
δH = δz + Σ A δg, with the weight counted in g. A sample's z does not know its own sign, so

    Σ = Σ_i s_i ⟨g_i, δH_i⟩ / Σ_i s_i ⟨g_i, A_i δg_i⟩

This needs no Hessian, and costs T³ for each sample besides the fit.
"""

import copy
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hdattention.model.head import Head
from hdattention.model.students import make_student, student_class
from hdattention.optimise.iterate import Iterate, norm
from hdattention.optimise.lbfgs import Memory
from hdattention.support.arrays import Array
from hdattention.support.errors import InputError
from hdattention.training.fastest import loss_on, scores_of
from hdattention.training.losses import BatchLoss
from hdattention.training.objective import FullBatch
from hdattention.training.options import Options
from hdattention.training.samples import Samples, blocks
from hdattention.training.scores import Scoring
from hdattention.training.stopping import AT_REST, Ending, Stopper
from hdattention.training.trainer import follow, lbfgs_from

_TILT = 0.3  # t. A smaller one needs a more exact refit, and a larger one is less linear
_STIR = 0.03  # the share of the first start that is added to each later one

# The refit's tolerance is looser than the fit's, since Σ is a ratio of sums that settle together.
_LOOSER = 10
_LOOSEST = 0.1
_FALL = 0.3  # of the refit's first residual
_FIRST_SHARE = 0.5  # of that tolerance, until a leverage has been measured

_QUIET = 0.1  # the share of the tokens' directions that are too quiet to wait for
_SINGULAR = 1e-10  # of the largest variance
_RIDGE = 0.1  # of the mean variance: the penalty keeps weights out of still quieter directions
_BLOCK_TOKENS = 2048  # that are widened to float64 at a time


class LeftOut(NamedTuple):
    """Each sample's loss at its fitted and at its left-out scores, and how far to trust those.

    Attributes:
        leverage: the share of a change in a sample's labels that its own fit would follow.
        doubt: the standard error that the random signs give the mean of `losses`.
        at_rest: whether both fits came to rest.
    """

    fitted: Array
    losses: Array
    leverage: float
    doubt: float
    at_rest: bool


class Fitter:
    """Fits a head at one weight decay after another, each from the end of the last."""

    def __init__(
        self, head: Head, samples: Samples, centre: bool, options: Options, seed: int
    ) -> None:
        self.head, self.samples, self.options = head, samples, options
        self._C, self._K = _geometry(samples.x)
        mean_K = self._K.mean(axis=0)
        self.scoring = Scoring(
            K=mean_K if centre else np.zeros_like(mean_K),
            C=self._C,
            shift=head.sample_loss.ignores_row_shifts,
            rotary=head.rotary,
        )
        d = len(self._C)
        student, rng = make_student(head, d), np.random.default_rng(seed)
        scale = student.start_scale(cooling=d / (head.beta * self._C.trace()), random=True)
        self._start = scale * student.unit * rng.standard_normal(student.shape)
        self._signs = np.where(rng.permutation(samples.n) % 2, 1, -1)  # as many of each
        self._weights = 1 + _TILT * self._signs

        # What one weight decay hands on to the next.
        self._V = self._start
        self._memory = Memory()
        self._response = np.zeros(student.shape)  # of V to the signs
        self._share = _FIRST_SHARE

    def balance(self) -> float:
        """The weight decay at which the penalty pulls on the start as hard as the data do."""
        objective = self._objective(1.0)
        _, penalty_gradient = objective.student.penalty_slope(self._start)
        data_gradient = objective(self._start).gradient - penalty_gradient
        if norm(penalty_gradient) == 0 or norm(data_gradient) == 0:
            raise InputError("no weight_decay is best, as the loss or the penalty is constant")
        return norm(data_gradient) / norm(penalty_gradient)

    def reach(self) -> float:
        """The weight decay at which quiet directions are learned, over that of the loudest."""
        variances = np.linalg.eigvalsh(self._C)
        heard = variances[variances > _SINGULAR * variances.max()]
        ratio = float(np.quantile(heard, _QUIET, method="lower") / heard.max())
        return ratio if student_class(self.head).factored else ratio**2

    def fit(self, weight_decay: float) -> tuple[FullBatch, Ending]:
        objective = self._objective(weight_decay)
        end = self._descend(objective, objective(self._V), self._memory, self.options.tol)
        self._V = end.point.V + _STIR * self._start  # a column that is zero would stay so
        return objective, end

    def logits(self, objective: FullBatch, point: Iterate, x: Array) -> Array:
        return scores_of(self.scoring, objective.weights(point.V, point.S), x, self.head.beta)

    def left_out(self, objective: FullBatch, end: Ending) -> LeftOut:
        """Leave each sample out of the last fit. The last response to the signs is the start.

        A refit that stops early gives too small a Σ, the more so the larger the leverage. So it
        gets only the share (1 − leverage)³ of its tolerance, and goes on if the leverage that it
        finds asks for much less. Under a large weight decay its start can meet that already, so
        the residual must also fall.
        """
        tilted, memory = self._tilted(objective), copy.deepcopy(self._memory)
        loosest = min(_LOOSER * self.options.tol, _LOOSEST)
        while True:
            share, start = self._share, tilted(end.point.V + self._response)
            tol, residual = share * loosest, tilted.certificate.residual(start)
            if residual > 0:
                tol = min(tol, max(_FALL * residual, self.options.tol / _LOOSER))
            moved = self._descend(tilted, start, memory, tol)
            self._response = moved.point.V - end.point.V
            found = self._compare(objective, end, moved)
            # At the least share the refit is as exact as the fit, and costs no more.
            self._share = max((1 - found.leverage) ** 3, 1 / _LOOSER)
            if self._share > share / 2 or not found.at_rest:
                return found

    def _tilted(self, objective: FullBatch) -> FullBatch:
        """The objective with each sample's loss weighted by 1 + t s."""
        losses, first = [], 0
        for block in objective.blocks:
            weights = self._weights[first : first + block.n]
            losses.append(_WeightedLoss(loss_on(block, self.head.sample_loss), weights))
            first += block.n
        return objective.with_losses(losses)

    def _compare(self, objective: FullBatch, end: Ending, moved: Ending) -> LeftOut:
        """Measure Σ from the fit and the refit, and take each sample's own pull off its scores."""
        loss = loss_on(self.samples, self.head.sample_loss)
        H = self.logits(objective, end.point, self.samples.x)
        H_moved = self.logits(objective, moved.point, self.samples.x)
        (g,) = -loss.terms(H)[1]  # there is one head
        (g_moved,) = -loss.terms(H_moved)[1] * self._weights
        Ag = np.moveaxis(self._K @ np.moveaxis(g, -1, 0) @ self._K, 0, -1)
        if objective.student.symmetric:
            Ag = (Ag + Ag.swapaxes(0, 1)) / 2
        # Each sample's term in the numerator of Σ, and in its denominator.
        response = self._signs * np.sum(g * (H_moved - H)[0], axis=(0, 1))
        force = self._signs * np.sum(Ag * (g_moved - g), axis=(0, 1))

        fitted = loss.value(H)
        at_rest = end.status in AT_REST and moved.status in AT_REST
        if not response.any():  # nothing moved, as at S = 0
            return LeftOut(fitted, fitted, leverage=0.0, doubt=0.0, at_rest=at_rest)
        if not force.sum() > 0:  # the fit follows every label, and Σ is infinite
            return LeftOut(fitted, fitted * np.nan, leverage=1.0, doubt=np.nan, at_rest=at_rest)
        sigma = response.sum() / force.sum()
        spread = np.sqrt(2) * norm(response - sigma * force) / force.sum()  # each pair comes twice
        sigma = max(sigma, spread)  # if it is lost in its noise, it must not pass for zero
        losses = loss.value(H - sigma * Ag)
        doubt = np.mean(loss.value(H - (sigma + spread) * Ag) - losses)
        leverage = max(1 - force.sum() / (_TILT * np.vdot(g, Ag)), 0)
        return LeftOut(fitted, losses, float(leverage), float(doubt), at_rest)

    def _objective(self, weight_decay: float) -> FullBatch:
        student = make_student(replace(self.head, weight_decay=weight_decay), len(self._C))
        return FullBatch(student, self.samples, self.scoring)

    def _descend(self, objective: FullBatch, start: Iterate, memory: Memory, tol: float) -> Ending:
        positions, options = lbfgs_from(objective, start, memory), replace(self.options, tol=tol)
        return follow(positions, objective, options, stopper=Stopper(objective, tol))


def _geometry(x: Array) -> tuple[Array, Array]:
    """The tokens' second moment C, and K = x C⁻¹ xᵀ, (n, T, T), with a mean diagonal of 1."""
    n, T, d = x.shape
    parts = [x[rows] for rows in blocks(n, _BLOCK_TOKENS // T)]
    C = np.zeros((d, d))
    for part in parts:
        rows = part.reshape(-1, d).astype(float)
        C += rows.T @ rows / (n * T)
    inverse = np.linalg.inv(C + _RIDGE * C.trace() / d * np.eye(d))
    K = [(part.reshape(-1, d) @ inverse).reshape(part.shape) @ part.mT for part in parts]
    return C, np.concatenate(K) / np.vdot(C, inverse)


@dataclass
class _WeightedLoss:
    loss: BatchLoss
    weights: Array  # of the samples

    def __call__(self, logits: Array) -> tuple[float, Array]:
        terms, gradient = self.loss.terms(logits)
        return float(np.sum(terms @ self.weights)), gradient * self.weights
