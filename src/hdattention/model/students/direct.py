"""The student with no factorisation."""

import math
from typing import Any

import numpy as np

from hdattention.model.students.base import Student
from hdattention.optimise.lbfgs import Iterate
from hdattention.support.arrays import Array


class Direct(Student):
    """S = (W + Wᵀ)/√(2d) = (V + Vᵀ)/2, with penalty d λ‖S‖². Nothing constrains it."""

    closed_form = "shrink"

    def __init__(self, problem: Any, d: int) -> None:
        super().__init__(problem, d)
        self.p, self.unit = d, math.sqrt(2 / d)

    @property
    def strength(self) -> float:
        return self.d * self.problem.weight_decay

    @property
    def decay(self) -> float:
        return super().decay / self.problem.beta

    def matrix(self, V: Any) -> Any:
        return (V + V.mT) / 2

    def pullback(self, V: Array, G: Array) -> Array:
        return self.matrix(G)

    def factorize(self, S: Array) -> Array:
        return S

    def parts(self, V: Any) -> list[Any]:
        return [self.matrix(V)]

    def from_parts(self, gradients: list[Array]) -> Array:
        return self.matrix(*gradients)

    def penalty(self, V: Any) -> Any:
        return super().penalty(self.matrix(V))

    def penalty_slope(self, V: Array) -> tuple[float, Array]:
        return super().penalty_slope(self.matrix(V))

    def start_scale(self, cooling: float, random: bool) -> float:
        # Only the penalty removes the part of a random start that the data do not see.
        return 0.5 * cooling if random else 0.0

    def rank(self, point: Iterate) -> Array:
        return np.linalg.matrix_rank(point.S, hermitian=True)
