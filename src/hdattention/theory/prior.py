"""The prior side of state evolution: what the penalty does to a noisy copy of the target.

The learned map is Ŝ = η f(S0 + δZ). A nuclear norm (tied) gives f(x) = (x − ε)₊, and a Frobenius
norm (direct) gives f(x) = x.
"""

import math
from dataclasses import dataclass
from functools import cached_property

from hdattention.model.problem import Problem
from hdattention.theory.channel import Conjugates, Scores, label_variance
from hdattention.theory.spectra.convolution import Convolution
from hdattention.theory.spectra.integrals import Thresholded, squared_slope, threshold


@dataclass(frozen=True)
class LearnedMap:
    """Ŝ in law. `epsilon` is None for the direct model, which has no threshold."""

    problem: Problem
    law: Convolution
    epsilon: float | None
    eta: float

    @classmethod
    def from_conjugates(cls, problem: Problem, hats: Conjugates) -> "LearnedMap":
        """δ = √q̂/m̂, ε = 2λ̃/m̂ and η = m̂/curvature."""
        law = Convolution(problem.target, math.sqrt(hats.q_hat) / hats.m_hat)
        eta = hats.m_hat / curvature(problem, hats)
        return cls(problem, law, cutoff(problem, hats.m_hat), eta)

    @cached_property
    def stats(self) -> Thresholded:
        """Statistics of Ŝ/η."""
        target, variance = self.problem.target, self.law.delta**2
        Q0 = target.second_moment
        if self.epsilon is not None and variance > 0:
            return threshold(self.law, self.epsilon)
        rank = 1.0 if variance else target.rank
        return Thresholded(rank, target.mean, Q0 + variance, 1.0, Q0, variance, Q0 * variance)

    @property
    def m(self) -> float:
        return self.eta * self.stats.overlap

    @property
    def q(self) -> float:
        return self.eta**2 * self.stats.J

    @property
    def mse(self) -> float:
        """Q0 − 2m + q, as a sum of two squares so that it is accurate when tiny."""
        Q0 = self.problem.target.second_moment
        if Q0 == 0:
            return self.q
        return ((self.m - Q0) ** 2 + self.eta**2 * max(self.stats.spread, 0)) / Q0

    @property
    def scores(self) -> Scores:
        Q = label_variance(self.problem)
        if Q == 0:
            return Scores(0.0, self.q)
        variance = (self.eta**2 * max(self.stats.spread, 0) + self.q * self.problem.noise / 2) / Q
        return Scores(self.m / Q, variance)

    @property
    def penalty(self) -> float:
        """The penalty's part of the train loss: λ̃ Tr Ŝ/d, or λ̃ q for the direct model."""
        return self.problem.penalty * (self.q if self.epsilon is None else self.eta * self.stats.I)

    def squared_slope(self) -> float:
        """The mean squared divided difference of f, the prior's factor in the replicon."""
        if self.epsilon is None:
            return 1.0
        return squared_slope(self.law, self.epsilon, self.stats.rank)


def cutoff(problem: Problem, m_hat: float) -> float | None:
    """ε."""
    return None if problem.model == "direct" else 2 * problem.penalty / m_hat


def curvature(problem: Problem, hats: Conjugates) -> float:
    """The curvature that the data and the penalty give S: Σ̂, plus 4λ̃ for the direct model."""
    return hats.sigma_hat + (4 * problem.penalty if problem.model == "direct" else 0.0)
