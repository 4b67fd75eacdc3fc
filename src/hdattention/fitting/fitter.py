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
from itertools import chain
from typing import NamedTuple

import numpy as np

from hdattention.model.head import Head
from hdattention.model.students import make_student, student_class
from hdattention.optimise.iterate import Iterate, norm
from hdattention.optimise.lbfgs import Memory, lbfgs
from hdattention.support.arrays import Array
from hdattention.support.errors import InputError
from hdattention.training.losses import BatchLoss
from hdattention.training.objective import FullBatch, Samples
from hdattention.training.options import Options
from hdattention.training.scores import Scoring, blocks
from hdattention.training.trainer import AT_REST, Ending, Stopper, follow

_TILT = 0.3
_STIR = 0.03
_LOOSER, _LOOSEST = 10, 0.1  # than the fit's tol: Σ is a ratio of sums that settle together
_FALL = 0.3  # of the refit's first residual
_SLOWEST = 1 / _LOOSER  # so that it costs no more than the fit
_QUIET, _SINGULAR = 0.1, 1e-10  # a share of the tokens' directions; and of the largest variance
_RIDGE = 0.1  # of the mean variance: the penalty keeps weights out of still quieter directions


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
        C, self._K = _geometry(samples.x)
        self.scoring = Scoring(
            centre * self._K.mean(axis=0), C, head.sample_loss.ignores_row_shifts, head.rotary
        )
        student, rng = make_student(head, len(C)), np.random.default_rng(seed)
        scale = student.start_scale(len(C) / (head.beta * C.trace()), True)
        self._start = self._V = scale * student.unit * rng.standard_normal(student.shape)
        self._signs = rng.permutation(samples.n) % 2 * 2 - 1
        self._memory, self._response = Memory(), np.zeros(student.shape)
        self._pace = 0.5

    def balance(self) -> float:
        """The weight decay at which the penalty pulls on the start as hard as the data do."""
        objective = self._objective(1.0)
        pull = objective.student.penalty_slope(self._start)[1]
        push = norm(objective(self._start).gradient - pull)
        if not (norm(pull) and push):
            raise InputError("no weight_decay is best, as the loss or the penalty is constant")
        return push / norm(pull)

    def reach(self) -> float:
        """The weight decay at which quiet directions are learned, over that of the loudest."""
        variances = np.linalg.eigvalsh(np.asarray(self.scoring.C))
        heard = variances[variances > _SINGULAR * variances[-1]]
        ratio = float(np.quantile(heard, _QUIET, method="lower") / heard[-1])
        return ratio if student_class(self.head).factored else ratio**2

    def fit(self, weight_decay: float) -> tuple[FullBatch, Ending]:
        objective = self._objective(weight_decay)
        end = self._descend(objective, objective(self._V), self._memory, self.options.tol)
        self._V = end.point.V + _STIR * self._start  # a column that is zero would stay so
        return objective, end

    def left_out(self, objective: FullBatch, end: Ending) -> LeftOut:
        """Leave each sample out of the last fit. The last response to the signs is the start.

        A refit that stops early gives too small a Σ, the more so the larger the leverage. So it
        goes on until its tolerance is about what its own leverage asks for. Under a large weight
        decay its start can meet that already, so the residual must also fall.
        """
        weights = 1 + _TILT * self._signs
        parts = np.split(weights, np.cumsum([block.n for block in objective.blocks]))
        tilted = objective.with_losses(map(_Weighted, objective.losses, parts))
        memory, loosest = copy.deepcopy(self._memory), min(_LOOSER * self.options.tol, _LOOSEST)
        while True:
            pace, start = self._pace, tilted(end.point.V + self._response)
            fall = _FALL * tilted.certificate.residual(start) or 1
            tol = min(loosest * pace, max(fall, self.options.tol / _LOOSER))
            moved = self._descend(tilted, start, memory, tol)
            self._response = moved.point.V - end.point.V
            found = self._compare(objective, end, moved)
            self._pace = min(max((1 - found.leverage) ** 3, _SLOWEST), 1)
            if self._pace > pace / 2 or not found.at_rest:
                return found

    def _compare(self, objective: FullBatch, end: Ending, moved: Ending) -> LeftOut:
        signs, weights = self._signs, 1 + _TILT * self._signs
        H, H_moved = (
            self.scoring.scores(objective.weights(V, S), self.samples.x, self.head.beta)
            for V, S, *_ in (end.point, moved.point)
        )
        loss = self.samples.loss(self.head.sample_loss)
        g, g_moved = -loss(H)[1][0], -loss(H_moved)[1][0] * weights
        Ag = (self._K @ g.transpose(2, 0, 1) @ self._K).transpose(1, 2, 0)
        if objective.student.symmetric:
            Ag = (Ag + Ag.swapaxes(0, 1)) / 2
        response = signs * np.sum(g * (H_moved - H)[0], axis=(0, 1))
        force = signs * np.sum(Ag * (g_moved - g), axis=(0, 1))
        fitted, at_rest = loss.value(H), {end.status, moved.status} <= set(AT_REST)
        if not response.any():  # nothing moved, as at S = 0
            return LeftOut(fitted, fitted, 0.0, 0.0, at_rest)
        if not force.sum() > 0:  # the fit follows every label, and Σ is infinite
            return LeftOut(fitted, fitted * np.nan, 1.0, np.nan, at_rest)
        sigma = response.sum() / force.sum()
        spread = np.sqrt(2) * norm(response - sigma * force) / force.sum()  # each pair comes twice
        sigma = max(sigma, spread)  # if it is lost in its noise, it must not pass for zero
        losses, further = (loss.value(H - s * Ag) for s in (sigma, sigma + spread))
        leverage = max(1 - force.sum() / (_TILT * np.vdot(g, Ag)), 0)
        return LeftOut(fitted, losses, float(leverage), float(np.mean(further - losses)), at_rest)

    def _objective(self, weight_decay: float) -> FullBatch:
        head = replace(self.head, weight_decay=weight_decay)
        student = make_student(head, self.samples.x.shape[2])
        return FullBatch(student, self.samples, self.scoring)

    def _descend(self, objective: FullBatch, point: Iterate, memory: Memory, tol: float) -> Ending:
        stopper = Stopper(objective, tol)
        iterates = chain([point], lbfgs(objective, point, objective.preconditioner, memory))
        return follow(iterates, objective, replace(self.options, tol=tol), None, stopper)


def _geometry(x: Array) -> tuple[Array, Array]:
    """The tokens' second moment C, and K = x C⁻¹ xᵀ, (n, T, T), with a mean diagonal of 1."""
    n, T, d = x.shape
    parts, C = [x[rows] for rows in blocks(n, 2048 // T)], np.zeros((d, d))
    for part in parts:
        rows = part.reshape(-1, d).astype(float)
        C += rows.T @ rows / (n * T)
    inverse = np.linalg.inv(C + _RIDGE * C.trace() / d * np.eye(d))
    K = np.concatenate([(y.reshape(-1, d) @ inverse).reshape(y.shape) @ y.mT for y in parts])
    return C, K / np.vdot(C, inverse)


@dataclass
class _Weighted:
    loss: BatchLoss
    weights: Array

    def __call__(self, logits: Array) -> tuple[float, Array]:
        gradient = self.loss(logits)[1]
        return float(np.sum(self.loss.parts @ self.weights)), gradient * self.weights
