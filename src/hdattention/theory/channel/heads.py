"""The channel of several heads: m, q, Σ and the hats are small matrices over heads.

Arrays of scores have a row for each coordinate of the first head, then for each of the second.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from hdattention.model.losses.base import AttentionLoss, through_softmax
from hdattention.support.arrays import Array
from hdattention.theory.channel.averages import Channel, Labels, Scores, of
from hdattention.theory.channel.nodes import Rule
from hdattention.theory.channel.readout import Readout


class MeanOfHeads(Readout):
    """ℓ = ‖mean_h A_h − A0‖², where head h has the scores Σ_k mixing[h, k]·h_k."""

    entries = 30_000
    loss: AttentionLoss

    def __init__(self, loss: AttentionLoss, beta: float, patterns: Array, mixing: Array) -> None:
        super().__init__(loss, beta, patterns)
        self._heads, self._mixing = len(mixing), np.kron(mixing, np.eye(len(patterns)))
        self.size = len(self._mixing)

    def labels(self, exact: Array) -> Array:
        """The mean attention of any number of heads with these scores."""
        return self.packed(np.mean(self._attention(exact), axis=0))

    def value(self, h: Array, labels: Array) -> Array:
        miss = self.labels(self._mixing @ h) - labels
        return np.einsum("in,in->n", miss, miss)

    def derivatives(self, h: Array, labels: Array, count: int) -> tuple[Array, Array, Array]:
        """The Hessian is 2 JᵀJ, plus the miss times each head's own second derivative."""
        heads, k, flat = self._attention(self._mixing @ h[:, :count]), len(self._flat), self._flat
        miss = np.mean(heads, axis=0) - labels[:, :count].reshape(heads[0].shape)
        share, directions = 1 / self._heads, self.beta * self.patterns[..., None]
        changes = [through_softmax(A, directions) for A in heads]
        J = share * np.reshape(changes, (self.size, -1, count))
        gradient = 2 * np.einsum("ixn,xn->in", J, miss.reshape(-1, count))
        hessian = 2 * np.einsum("ixn,jxn->ijn", J, J)
        for first, A, change in zip(range(0, self.size, k), heads, changes, strict=True):
            bend = change * (miss - (A * miss).sum(axis=1, keepdims=True))
            bend -= A * (change * miss).sum(axis=2, keepdims=True)
            own = slice(first, first + k)
            hessian[own, own] += 2 * share * flat @ bend.reshape(k, -1, count)
        hessian = self._mixing.T @ _across(self._mixing.T, hessian).reshape(hessian.shape)
        return np.einsum("abn,abn->n", miss, miss), self._mixing.T @ gradient, hessian

    def _attention(self, h: Array) -> list[Array]:
        heads = h.reshape(-1, len(self._flat), h.shape[-1])
        return [self.loss.attention(self._logits(head)) for head in heads]


@dataclass(frozen=True, eq=False)
class Hats:
    q_hat: Array  # (heads, heads)
    m_hat: Array  # (heads, target_heads)
    sigma_hat: Array  # (heads, heads)


class HeadsChannel(Channel):
    """z = slope·z0 + variance^½ ζ, with the matrices of `Scores` acting across heads.

    Args:
        law: its `signal` and `noise` are matrices over the target's heads.
        assignment: how much of each target a student's head is meant to learn.
    """

    readout: MeanOfHeads

    def __init__(self, readout: MeanOfHeads, law: Labels, rule: Rule, assignment: Array) -> None:
        rows = len(readout.patterns) * len(law.signal)
        rule = Rule(rule.label[:rows], rule.zeta[: readout.size], rule.weights, rule.extra)
        ones = np.ones((rows, 1))
        super().__init__(readout, Labels(ones, 0 * ones, np.zeros(readout.size), law.gain), rule)
        self.law, self.assignment = law, assignment
        self._z0 = _across(power(law.variance, 0.5), rule.label)
        self._inverse_Q = np.linalg.pinv(law.variance, 1e-10, hermitian=True)

    @cached_property
    def exact(self) -> Array:
        return _across(self.law.gain * self.assignment, self._z0)

    @cached_property
    def labels(self) -> Array:
        return self.readout.labels(self.law.gain * self._z0)

    def student(self, scores: Scores, deviation: float | Array) -> Array:
        return _across(scores.slope, self._z0) + _across(deviation, self.rule.zeta)

    def test_error(self, scores: Scores) -> float:
        z = self.student(scores, power(scores.variance, 0.5))
        return float(self.rule.weights @ self.readout.value(z, self.labels))

    @cached_property
    def floor(self) -> tuple[float, float]:
        """The least test error of heads that are combinations of the targets, and their scale."""
        law, start = self.law, self.law.gain * self.assignment
        if not law.noise.any() and len(start) == len(law.signal):
            return law.gain, 0.0

        def error(flat: Array) -> float:
            G = flat.reshape(start.shape)
            slope = G @ law.signal @ self._inverse_Q
            return self.test_error(Scores(slope, (G - slope) @ law.signal @ G.T))

        best = scipy.optimize.minimize(
            error, 0.9 * start.ravel(), method="SLSQP", tol=1e-5 * error(0 * start)
        )
        return float(best.x.sum()) / len(start), float(best.fun)

    def conjugates(self, alpha: float, scores: Scores, sigma: float) -> Hats:  # type: ignore[override]
        """q̂ = 2α E g gᵀ, Σ̂ = −2α E[g ζᵀ] variance^−½ and m̂ = 2α E[g z0ᵀ] Q⁻¹ + Σ̂·slope."""
        g, owner, weights = self.forces(scores, sigma)
        heads, k = len(self.assignment), len(self.readout.patterns)
        force = (2 * alpha * weights * g).reshape(heads, -1)

        def average(other: Array) -> Array:
            return force @ other.reshape(len(other) // k, -1).T

        if sigma == 0:
            mean = (self._at_zero[2] @ weights).reshape(heads, k, heads, k)
            sigma_hat = 2 * alpha * mean.trace(0, 1, 3)
        else:
            sigma_hat = -average(of(self.rule.zeta, owner)) @ np.linalg.inv(self._deviation(scores))
        m_hat = average(of(self._z0, owner)) @ self._inverse_Q + sigma_hat @ scores.slope
        return Hats(average(g), m_hat, sigma_hat)

    def forces(self, scores: Scores, sigma: float) -> tuple[Array, Array | slice, Array]:
        if sigma == 0:
            return super().forces(scores, sigma)
        pulled = self._pull(scores, sigma)
        g = _across(power(scores.metric, -0.5) / sigma, pulled.shift)
        return g, pulled.owner, pulled.weights

    @cached_property
    def _at_zero(self) -> tuple[Array, Array, Array]:
        zeta = self.rule.zeta
        return self.readout.derivatives(0 * zeta, self.labels, zeta.shape[1])

    def _deviation(self, scores: Scores) -> Array:
        return power(scores.variance, 0.5, least=1e-14 * self.law.gain**2 * self.law.variance.max())

    def _whitened_noise(self, scores: Scores) -> Array:
        turn = power(scores.metric, 0.5) @ np.linalg.inv(self._deviation(scores))
        return _across(turn, self.rule.zeta)

    def _isotropic(self, scores: Scores) -> tuple[Readout, Array, Array, float]:
        own, deviation, back = self.readout, self._deviation(scores), power(scores.metric, -0.5)
        return (
            MeanOfHeads(own.loss, own.beta, own.patterns, power(scores.metric, 0.5)),
            _across(back, self.student(scores, deviation)),
            _across(back, self.exact),
            math.sqrt(np.mean(deviation**2) * len(deviation)),
        )


def power(matrix: object, exponent: float, least: float = 0.0) -> Array:
    """A power of a symmetric matrix, whose eigenvalues are first raised to `least`."""
    values, vectors = np.linalg.eigh(np.asarray(matrix))
    return (vectors * np.maximum(values, least) ** exponent) @ vectors.T


def _across(matrix: float | Array, scores: Array) -> Array:
    """Combine the heads of `scores`, coordinate by coordinate."""
    return np.dot(matrix, scores.reshape(np.shape(matrix)[1], -1)).reshape(-1, scores.shape[-1])
