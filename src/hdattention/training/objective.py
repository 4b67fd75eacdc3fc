"""The training objective and its gradient, in one pass over the data."""

import copy
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from hdattention.model.problem import Problem
from hdattention.model.students import make_student
from hdattention.support.arrays import Array
from hdattention.support.lbfgs import Iterate, norm
from hdattention.training import data
from hdattention.training.losses import Slope, batch_loss
from hdattention.training.scores import CompiledProducts, Products, TorchProducts

_ANCHOR_RATIO = 1e4


class Objective:
    """The sum of the sample losses plus the penalty, as a function of the weights.

    Attributes:
        n: the number of samples that the sum stands for.
        seen: how many different samples it has been given.
        passes: how often it has been evaluated.
    """

    n: float
    seen: int

    def __init__(self, problem: Problem, d: int, seed: int, device: str) -> None:
        self.problem, self.d, self.seed = problem, d, seed
        self.student, self.passes = make_student(problem, d), 0
        tokens = problem.token_law.covariance, problem.sample_loss.ignores_row_shifts
        self._products = (
            CompiledProducts(*tokens) if device == "cpu" else TorchProducts(*tokens, device)
        )

    def __call__(self, V: Array) -> Iterate:
        raise NotImplementedError

    def _iterate(self, V: Array, S: Array, value: float, G: Array) -> Iterate:
        return self.student.iterate(V, value, self.student.pullback(V, G), S, G)


class _Anchor(NamedTuple):
    """A float64 pass at S: each block's logits and gradient g in them, and the gradient G in S."""

    S: Array
    logits: list[Array]
    g: list[Array]
    G: Array


class FullBatch(Objective):
    """The objective on the training set.

    Products are float32, on `device`. Their rounding would hide the gradient of a small penalty,
    so once steps are tiny one float64 pass sets an anchor. Both products are linear, so later
    passes compute only the change since the anchor, and their error shrinks with that change.
    """

    def __init__(self, problem: Problem, d: int, seed: int, device: str = "cpu") -> None:
        super().__init__(problem, d, seed, device)
        self.samples = samples = data.training_set(problem, d, seed)
        self.n = self.seen = samples.n
        self.blocks = [samples[rows] for rows in self._products.blocks(samples.n, problem.tokens)]
        loss = problem.sample_loss
        self.losses: list[Slope] = [batch_loss(loss, b.labels, b.gram) for b in self.blocks]
        self._held = [self._products.hold(block.x) for block in self.blocks]
        self._owner: FullBatch | None = None
        self._anchor: _Anchor | None = None
        self._last: Array | None = None

    def with_losses(self, losses: Iterable[Slope]) -> "FullBatch":
        """The objective with another loss on each block. Its passes count as this one's."""
        other = copy.copy(self)
        other.losses, other._owner, other._anchor, other._last = list(losses), self, None, None
        return other

    def __call__(self, V: Array, *, exact: bool = False) -> Iterate:
        """Evaluate at V; `exact` asks for a float64 pass."""
        S = self.student.matrix(V)
        change = S if self._anchor is None else S - self._anchor.S
        if self._last is not None and not exact:
            exact = norm(change) > _ANCHOR_RATIO * norm(S - self._last) > 0
        self._last = S
        (self._owner or self).passes += 1
        return self._iterate(V, S, *(self._exact_pass(S) if exact else self._pass(change)))

    def _pass(self, change: Array) -> tuple[float, Array]:
        products, anchor, value = self._products, self._anchor, 0.0
        products.start(change, self.problem.beta)
        for index, (x, loss) in enumerate(zip(self._held, self.losses, strict=True)):
            logits = products.forward(x)
            if anchor is not None:
                logits += anchor.logits[index]
            part, g = loss(logits)
            value += part
            products.backward(g if anchor is None else g - anchor.g[index])
        G = products.total()
        return value, G if anchor is None else G + anchor.G

    def _exact_pass(self, S: Array) -> tuple[float, Array]:
        products = Products(self._products.covariance, self._products.shift, np.float64)
        products.start(S, self.problem.beta)
        value, logits, gradients = 0.0, [], []
        for block, loss in zip(self.blocks, self.losses, strict=True):
            logits.append(products.forward(block.x))
            part, g = loss(logits[-1])
            value += part
            gradients.append(g)
            products.backward(g)
        self._anchor = _Anchor(S, logits, gradients, products.total())
        return value, self._anchor.G


class Online(Objective):
    """An unbiased estimate of the objective on α d² samples, from a fresh batch at each call."""

    def __init__(self, problem: Problem, d: int, seed: int, device: str, batch_size: int) -> None:
        super().__init__(problem, d, seed, device)
        self.n, self.seen, self._batch_size = problem.alpha * d * d, 0, batch_size
        self._sequence = data.Sequence(problem, d, seed, "train")

    def __call__(self, V: Array) -> Iterate:
        S, products, loss = self.student.matrix(V), self._products, self.problem.sample_loss
        products.start(S, self.problem.beta)
        value, weight = 0.0, self.n / self._batch_size
        for block in self._sequence.take(self._batch_size):
            logits = products.forward(products.hold(block.x))
            part, g = batch_loss(loss, block.labels, block.gram)(logits)
            value += part
            products.backward(g)
        self.passes += 1
        self.seen += self._batch_size
        return self._iterate(V, S, weight * value, weight * products.total())
