"""First-order optimisers at a fixed learning rate. Each yields its start, and then every step."""

from collections.abc import Iterator
from itertools import count

import numpy as np

from hdattention.optimise.iterate import Iterate
from hdattention.support.arrays import Array
from hdattention.training.objective import Objective

_BETA1, _BETA2, _EPSILON = 0.9, 0.999, 1e-8  # Adam's usual constants


def gradient_descent(objective: Objective, V: Array, learning_rate: float) -> Iterator[Iterate]:
    """W ← W − learning_rate · ∇objective/α."""
    rate = learning_rate * objective.student.unit**2 * objective.d**2 / objective.n
    while True:
        point = objective(V)
        yield point
        V = V - rate * point.gradient


def step_time(objective: Objective, learning_rate: float) -> float:
    """How long such a step lasts in the flow dV/dt = −∇objective · d/(2n): 2 · learning_rate/√κ."""
    return 2 * learning_rate * objective.student.unit**2 * objective.d


def adam(objective: Objective, V: Array, learning_rate: float) -> Iterator[Iterate]:
    """Adam on W, step for step as torch's with its default constants."""
    unit = objective.student.unit
    mean, square = np.zeros((2, *V.shape))
    for step in count(1):
        point = objective(V)
        yield point
        gradient = unit * point.gradient  # in W
        mean += (1 - _BETA1) * (gradient - mean)
        square += (1 - _BETA2) * (gradient * gradient - square)
        size = np.sqrt(square * (1 / (1 - _BETA2**step))) + _EPSILON
        V = V - (unit * learning_rate / (1 - _BETA1**step)) * mean / size
