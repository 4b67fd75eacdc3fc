"""The student with no factorisation."""

import math
from typing import Any

import numpy as np

from hdattention.model.problem import Problem
from hdattention.support.arrays import Array
from hdattention.training.students.base import Iterate, Student, norm


class Direct(Student):
    """S = (W + Wᵀ)/√(2d) = (V + Vᵀ)/2, with penalty d λ‖S‖². Nothing constrains it."""

    def __init__(self, problem: Problem, d: int) -> None:
        super().__init__(problem, d)
        self.p, self.unit = d, math.sqrt(2 / d)
        self.strength = d * problem.weight_decay
        self.decay = problem.penalty / problem.beta**2

    def matrix(self, V: Any) -> Any:
        return (V + V.mT) / 2

    def penalty(self, V: Any) -> Any:
        flat = self.matrix(V).reshape(-1)
        return self.strength * (flat @ flat)

    def gradient(self, V: Array, G: Array) -> Array:
        return self.matrix(G + 2 * self.strength * V)

    def factorize(self, S: Array) -> Array:
        return S

    def start_scale(self, cooling: float, random: bool) -> float:
        # Only the penalty removes the part of a random start that the data do not see.
        return 0.5 * cooling if random else 0.0

    def residual(self, point: Iterate) -> float:
        """‖∇objective‖_F over the larger of the two gradients that should cancel in it."""
        size = max(2 * self.strength * norm(point.S), norm(self.matrix(point.G)))
        return norm(point.gradient) / size if size else 0.0

    def rank(self, point: Iterate) -> Array:
        return np.linalg.matrix_rank(point.S, hermitian=True)
