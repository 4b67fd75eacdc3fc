"""What the student minimises in place of the training objective:

    Σ_blocks [½ Σ_ij Σ̂_ij ⟨S_i, S_j⟩ − Σ_i ⟨(m̂ S0 + q̂^½ Z)_i, S_i⟩] + 2·penalty(V)/d²

It is the balance of forces of the paper's chapter, for several matrices S_i. Times d²/2 it has the
size of the training objective, so the student's gradient, preconditioner and rank still apply.
"""

import numpy as np

from hdattention.optimise.iterate import Iterate, penalised
from hdattention.support.arrays import Array
from hdattention.theory.sampled.algebra import combined, power
from hdattention.theory.sampled.geometry import PARTS, TRACE
from hdattention.theory.sampled.size import SizedStudent


class Model:
    """The student's matrices, and the quadratic term, as functions of its weights V."""

    def __init__(self, sized: SizedStudent, distances: Array) -> None:
        self.student, self.distances, self.d = sized.student, distances, sized.student.d
        self._is_white = sized.covariance is None
        self._C = np.eye(self.d) if sized.covariance is None else sized.covariance

    def matrices(self, V: Array) -> Array:
        """The S_i, one for each head and distance, not whitened."""
        return self.student.matrices(V, self.distances).reshape(-1, self.d, self.d)

    def bend(self, S: Array, sigma_hat: Array) -> Array:
        """The gradient of the quadratic term in S. It is linear in S."""
        symmetric, antisymmetric, of_traces = sigma_hat.astype(S.dtype)
        C = self._C.astype(S.dtype, copy=False)
        seen = S if self._is_white else C @ S @ C
        bend = combined(self.d / 4 * (symmetric + antisymmetric), seen)
        bend += combined(self.d / 4 * (symmetric - antisymmetric), seen).mT
        if of_traces.any():
            bend += np.multiply.outer(of_traces @ np.einsum("kij,ij", S, C) / 2, C)
        return bend


class Objective:
    """The objective about the weights `anchor`, where its data term counts as 0.

    Small changes then keep their digits.

    Args:
        pull: minus the gradient in S of the linear term.

    Attributes:
        curvature: Σ̂ with its eigenvalues made positive. Σ̂ itself need not be, and the difference
            is a square about the anchor, which leaves the fixed point of state evolution alone.
        latest: the matrices at the last weights that it was called on.
    """

    def __init__(self, model: Model, anchor: Array, pull: Array, sigma_hat: Array) -> None:
        self._model = model
        self._anchor = self.latest = model.matrices(anchor)
        self._slope = model.bend(self._anchor, sigma_hat) - pull
        positive = power(sigma_hat[PARTS] @ sigma_hat[PARTS], 0.5)
        self.curvature = np.array([*positive, sigma_hat[TRACE]])

    def __call__(self, V: Array, *, exact: bool = False) -> Iterate:
        model, student = self._model, self._model.student
        self.latest = S = model.matrices(V)
        change = S - self._anchor
        # Only S loses digits to a difference, so the other products can be float32.
        G = self._slope + model.bend(change.astype(np.float32), self.curvature)
        value = (np.vdot(change, self._slope) + np.vdot(change, G)) / 2  # exact for a quadratic
        by_head = len(V), -1, model.d, model.d
        S, G = S.reshape(by_head), G.reshape(by_head)
        gradient = student.pullbacks(V.astype(np.float32), model.distances, G.astype(np.float32))
        return penalised(student, V, S[:, 0], value, gradient, G[:, 0])
