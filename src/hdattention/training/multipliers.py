"""The method of multipliers, a shortcut for a student that nearly fits its data exactly.

There the loss holds the scores rigidly while only the weak penalty moves the rest of S, and
L-BFGS needs of order λ^−½ steps. So each row's loss ℓ is replaced by θ ℓ + (1 − θ) y · logits,
with θ small enough to cap its curvature at a multiple of λ̃. Between rounds y becomes the gradient
of that stand-in. Once y stops changing it equals ∇ℓ, so the stationary points are the objective's.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from hdattention.support.arrays import Array
from hdattention.training.data import Dataset
from hdattention.training.lbfgs import Memory, lbfgs
from hdattention.training.losses import squared_loss
from hdattention.training.objective import Objective

_CAP = 25.0
_ROUNDS, _STEPS = 30, 20


class Softened:
    """The stand-in loss, and its multipliers."""

    def __init__(self, data: Dataset, weight_decay: float) -> None:
        curvature = (data.labels * (1 - data.labels)).max(axis=1, keepdims=True) ** 2
        self.theta = 1 / (1 + curvature / (_CAP * weight_decay))
        self.linear, self.gradient = np.zeros((2, *data.labels.shape))

    def __call__(self, logits: Array, data: Dataset, rows: slice) -> tuple[float, Array]:
        value, gradient = squared_loss(logits, data, rows, self.theta[..., rows])
        gradient += self.linear[..., rows]
        self.gradient[..., rows] = gradient
        return value + float(np.vdot(self.linear[..., rows], logits)), gradient

    def update(self) -> float:
        """Take the multipliers from the last pass, and return their relative change."""
        old, self.linear = self.linear, (1 - self.theta) * self.gradient
        return float(np.linalg.norm(self.linear - old) / (np.linalg.norm(self.linear) or 1.0))


def multipliers(objective: Objective, V: Array, weight_decay: float, tol: float) -> Iterator[Array]:
    """Yield the weights after each step, until the multipliers have settled to `tol`."""
    loss, memory = Softened(objective.data, weight_decay), Memory(V.size)
    softened = objective.with_loss(loss)
    for round_ in range(_ROUNDS):
        steps = _STEPS * (1 if round_ else 2)
        for point in islice(lbfgs(softened, softened(V), memory), steps):
            yield (V := point.V)
        if loss.update() <= tol:
            return
