"""The channel side of state evolution: from the law of the scores to (q̂, m̂, Σ̂)."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import minimize_scalar

from hdattention.model.problem import Problem
from hdattention.support.arrays import Array
from hdattention.theory import proximal
from hdattention.theory.loss import make_loss, squared_norm
from hdattention.theory.nodes import Rule, make_rule

# Known minima are followed, not searched for again, while the inputs stay this close (relative).
_TRUST = 0.1
# A node this close to a jump, in standard deviations of ζ, is shared between the two minima. That
# keeps the equations continuous, and moves the averages only at second order.
_JUMP_WIDTH = 0.05


@dataclass(frozen=True)
class Scores:
    """The student's scores given the labels': z = slope·z0 + √variance·ζ.

    slope = m/Q and variance = q − m²/Q, which is stored because m and q cannot give it when tiny.
    """

    slope: float
    variance: float

    @classmethod
    def along_target(cls, problem: Problem, scale: float, extra: float = 0.0) -> "Scores":
        """At m = scale·Q0 and q = scale²·Q0 + extra."""
        Q0 = problem.target.second_moment
        share = Q0 / label_variance(problem) if Q0 else 0.0
        return cls(scale * share, scale**2 * share * problem.noise / 2 + extra)


@dataclass(frozen=True)
class Conjugates:
    q_hat: float
    m_hat: float
    sigma_hat: float


def label_variance(problem: Problem) -> float:
    """Q = Q0 + Δ/2."""
    return problem.target.second_moment + problem.noise / 2


def rule_for(problem: Problem, scores: Scores, level: int, twin: bool = False) -> Rule:
    """Nodes that resolve these scores, and those of the best predictor."""
    best = Scores.along_target(problem, problem.target_beta / problem.beta)
    return make_rule(
        problem.tokens,
        level,
        problem.target_beta**2 * label_variance(problem),
        problem.beta**2 * max(scores.variance, best.variance),
        twin,
    )


class Channel:
    """Averages over one rule. It remembers the last proximal points, to start from them."""

    def __init__(self, problem: Problem, rule: Rule) -> None:
        self.rule = rule
        self.work = 0  # Newton steps so far, summed over nodes
        self._problem = problem
        self._loss = make_loss(problem.tokens, problem.beta)
        self._Q = label_variance(problem)
        self._z0 = math.sqrt(self._Q) * rule.label
        self._gain = problem.target_beta / problem.beta
        self._labels = self._loss.attention(self._gain * self._z0)
        self._minima: proximal.Minima | None = None
        self._searched_at = np.full(3, np.inf)

    def test_error(self, scores: Scores) -> float:
        """E ℓ(z)."""
        z = scores.slope * self._z0 + math.sqrt(max(scores.variance, 0)) * self.rule.zeta
        return float(self.rule.weights @ self._loss.value(z, self._labels))

    @cached_property
    def floor(self) -> tuple[float, float]:
        """(η*, e0): the multiple of S0 with the least test error, and that error."""

        def error(scale: float) -> float:
            return self.test_error(Scores.along_target(self._problem, scale))

        if self._problem.noise == 0 or self._problem.target.second_moment == 0:
            return self._gain, error(self._gain)
        best = minimize_scalar(error, bracket=(0.7 * self._gain, 0.9 * self._gain), tol=1e-7)
        return float(best.x), float(best.fun)

    def conjugates(self, alpha: float, scores: Scores, sigma: float) -> Conjugates:
        """q̂ = 2α E‖g‖², Σ̂ = −2α E[g·ζ]/√variance and m̂ = 2α E[g·z0]/Q + slope·Σ̂."""
        if sigma == 0:
            z = np.zeros(self._z0.shape)
            _, gradient, hessian = self._loss.derivatives(z, self._labels)
            weights = 2 * alpha * self.rule.weights
            return Conjugates(
                float(weights @ squared_norm(gradient)),
                float(-np.vdot(gradient * weights, self._z0) / self._Q),
                float(weights @ np.trace(hessian)),
            )
        deviation = self._deviation(scores)
        _, shift, owner, weights = self._proximal_points(scores, sigma)
        force = shift * (2 * alpha / sigma * weights)
        sigma_hat = -np.vdot(force, self.rule.zeta[:, owner]) / deviation
        m_hat = np.vdot(force, self._z0[:, owner]) / self._Q + scores.slope * sigma_hat
        return Conjugates(float(np.vdot(force, shift)) / sigma, float(m_hat), float(sigma_hat))

    def fit(self, scores: Scores, sigma: float) -> float:
        """E ℓ(h*), the mean loss of a training sample."""
        if sigma == 0:
            return self.test_error(scores)
        z, shift, owner, weights = self._proximal_points(scores, sigma)
        return float(weights @ self._loss.value(z[:, owner] + shift, self._labels[:, owner]))

    def stability(self, scores: Scores, sigma: float) -> tuple[float, float]:
        """E‖∂g/∂z‖²_F, and the jump share 1 − Σ̂/Σ̂_smooth (zero if no node has two minima)."""
        z, shift, owner, weights = self._proximal_points(scores, sigma)
        trace, norm = proximal.response(
            self._loss, z[:, owner] + shift, self._labels[:, owner], sigma
        )
        # ∂g/∂z has integrable poles where a jump begins. A node that lands on one must not stand
        # for its whole cell, so none may carry more than a thousandth of the average's scale.
        cap = np.maximum(4, 1e-3 / np.maximum(weights, 1e-30)) * self._loss.size / sigma**2
        norm = np.minimum(norm, cap)
        if len(weights) == len(self.rule.weights):
            return float(weights @ norm), 0.0
        sigma_hat = -np.vdot(shift * weights, self.rule.zeta[:, owner]) / sigma
        sigma_hat /= self._deviation(scores)
        return float(weights @ norm), max(float(1 + sigma_hat / (weights @ trace)), 0.0)

    def _deviation(self, scores: Scores) -> float:
        """√variance, but not so small against the scores' error that rounding swamps Σ̂."""
        return math.sqrt(max(scores.variance, 1e-12 * (scores.slope - self._gain) ** 2 * self._Q))

    def _proximal_points(
        self, scores: Scores, sigma: float
    ) -> tuple[Array, Array, Array | slice, Array]:
        """z, and the shifts h* − z with the node and weight of each."""
        deviation = self._deviation(scores)
        z = scores.slope * self._z0 + deviation * self.rule.zeta
        here = np.array([scores.slope / self._gain, math.log(deviation), math.log(sigma)])
        moved = np.abs(here - self._searched_at).max()
        if self._minima is None or moved > _TRUST:
            exact = self._gain * self._z0
            self._minima = proximal.search(self._loss, z, exact, self._labels, sigma)
            self._searched_at = here
            self.work += self._minima.work
        elif not np.array_equal(here, self._solved_at):
            self._minima = proximal.follow(self._loss, z, self._labels, sigma, self._minima)
            self.work += self._minima.work
        self._solved_at: Array = here
        minima, weights = self._minima, self.rule.weights
        index = minima.contested
        if not index.size:
            return z, minima.shift, slice(None), weights
        # The gap in cost grows with z at the rate ‖gap in shift‖, which locates the jump.
        distance = (minima.rival_cost - minima.cost[index]) / np.sqrt(
            squared_norm(minima.rival_shift - minima.shift[:, index])
        )
        shared = weights[index] * np.maximum(1 - distance / (_JUMP_WIDTH * deviation), 0) / 2
        weights = np.append(weights, shared)
        weights[index] -= shared
        owner = np.append(np.arange(z.shape[1]), index)
        return z, np.hstack([minima.shift, minima.rival_shift]), owner, weights
