"""The student with no factorisation."""

import math

from hdattention.model.head import Head
from hdattention.model.students.base import START_SCALE, Student
from hdattention.model.tensors import ArrayOrTensor
from hdattention.support.arrays import Array


class DirectStudent(Student):
    """S = (W + Wᵀ)/√(2d) = (V + Vᵀ)/2, with penalty d λ‖S‖². Nothing constrains it."""

    closed_form = "shrink"

    def __init__(self, head: Head, d: int) -> None:
        super().__init__(head, d)
        self.p = d
        self.unit = math.sqrt(2 / d)

    @property
    def strength(self) -> float:
        return self.d * self.head.weight_decay

    @property
    def decay(self) -> float:
        return self.head.weight_decay / self.head.beta**2

    def matrix(self, V: ArrayOrTensor) -> ArrayOrTensor:
        return (V + V.mT) / 2

    def pullback(self, V: Array, G: Array) -> Array:
        return self.matrix(G)

    def factorize(self, S: Array) -> Array:
        return S

    def parts(self, V: ArrayOrTensor) -> list[ArrayOrTensor]:
        return [self.matrix(V)]

    def from_parts(self, gradients: list[Array]) -> Array:
        return self.matrix(gradients[0])

    def penalty(self, V: ArrayOrTensor) -> ArrayOrTensor:
        return super().penalty(self.matrix(V))

    def penalty_slope(self, V: Array) -> tuple[float, Array]:
        return super().penalty_slope(self.matrix(V))

    def start_scale(self, cooling: float, random: bool) -> float:
        # Only the penalty removes the part of a random start that the data do not see.
        return START_SCALE * cooling if random else 0.0
