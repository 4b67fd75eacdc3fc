"""The training objective and its gradient, in one pass over arrays. It knows no target."""

import copy
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from hdattention.model.losses import SampleLoss
from hdattention.model.students import Student
from hdattention.optimise.certificates import certificate_for
from hdattention.optimise.iterate import Iterate, norm, penalised
from hdattention.optimise.preconditioners import preconditioner_for
from hdattention.support.arrays import Array
from hdattention.training.losses import BatchLoss, Slope, batch_loss
from hdattention.training.scores import Products, Scoring

_ANCHOR_RATIO = 1e5
_LARGE_D = 256


@dataclass(frozen=True, eq=False)
class Samples:
    """Labelled samples.

    Attributes:
        x: the tokens, (n, T, d) float32.
        labels: what the loss compares with, (T, T, n): attention for a softmax, and else logits.
        gram: x xᵀ/d, (T, T, n), for the seq2seq task; otherwise None.
    """

    x: Array
    labels: Array
    gram: Array | None

    @property
    def n(self) -> int:
        return len(self.x)

    @property
    def nbytes(self) -> int:
        return self.x.nbytes + 2 * self.labels.nbytes

    def __getitem__(self, rows: slice) -> "Samples":
        gram = None if self.gram is None else self.gram[..., rows]
        return Samples(self.x[rows], self.labels[..., rows], gram)

    def loss(self, kind: SampleLoss) -> BatchLoss:
        return batch_loss(kind, self.labels, self.gram)


class Objective:
    """The sum of the sample losses plus the penalty, as a function of the weights V.

    Attributes:
        factors: whether a pass goes through the factors of S. Then an `Iterate` has no G.
        n: the number of samples that the sum stands for.
        seen: how many different samples it has been given.
        passes: how often it has been evaluated.
    """

    n: float
    seen: int

    def __init__(self, student: Student, scoring: Scoring, device: str) -> None:
        self.student, self.head, self.d = student, student.head, student.d
        self.certificate = certificate_for(student)
        self.preconditioner = preconditioner_for(student, scoring.C)
        narrow = self.d >= max(_LARGE_D, 3 * len(student.names) * student.p)
        self.factors = student.factored and (narrow or bool(scoring.rotary))
        self.scoring, self.passes = scoring, 0
        self._products = scoring.products(self.factors, device)

    def __call__(self, V: Array) -> Iterate:
        raise NotImplementedError

    def weights(self, V: Array, S: Array) -> Array:
        """What a pass applies to the tokens."""
        return np.stack(self.student.parts(V)) if self.factors else S

    def completed(self, point: Iterate) -> Iterate:
        """`point` with G, where the certificate needs that."""
        return point

    def _pass(
        self, products: Products, weights: Array, blocks: Iterable[tuple[Any, Slope]]
    ) -> tuple[float, Array]:
        products.start(weights, self.head.beta)
        value = 0.0
        for x, loss in blocks:
            part, g = loss(products.forward(x))
            value += part
            products.backward(g)
        return value, products.total()

    def _iterate(self, V: Array, S: Array, value: float, total: Array) -> Iterate:
        student = self.student
        if self.factors:
            return penalised(student, V, S, value, student.from_parts(list(total)))
        return penalised(student, V, S, value, student.pullback(V, total), total)


class FullBatch(Objective):
    """The objective on a training set.

    Products are float32, on `device`. Their rounding would hide the gradient of a small penalty,
    so once steps are tiny one float64 pass sets an anchor. Both products are linear in S, so later
    passes compute only the change since the anchor, and their error shrinks with that change.
    In the factors they are not linear, and there all later passes are float64.
    """

    def __init__(
        self, student: Student, samples: Samples, scoring: Scoring, device: str = "cpu"
    ) -> None:
        super().__init__(student, scoring, device)
        self.samples = samples
        self.n = self.seen = samples.n
        self.blocks = [samples[rows] for rows in self._products.blocks(samples.n, self.d)]
        loss = self.head.sample_loss
        self.losses: list[Any] = [block.loss(loss) for block in self.blocks]
        self._held = [self._products.hold(block.x) for block in self.blocks]
        self._owner: FullBatch | None = None
        self._anchor: tuple[Array, Array, list[_Anchored]] | None = None  # S, G and the losses
        self._last: Array | None = None

    def with_losses(self, losses: Iterable[Slope]) -> "FullBatch":
        """The objective with another loss on each block. Its passes count as this one's."""
        other = copy.copy(self)
        other.losses, other._owner, other._anchor, other._last = list(losses), self, None, None
        return other

    def __call__(self, V: Array, *, exact: bool = False) -> Iterate:
        """Evaluate at V; `exact` asks for a float64 pass."""
        S, anchor = self.student.matrix(V), self._anchor
        change = S - anchor[0] if anchor else S
        if self._last is not None and not exact:
            exact = norm(change) > _ANCHOR_RATIO * norm(S - self._last) > 0
        self._last = S
        (self._owner or self).passes += 1
        if exact or (anchor and self.factors):
            losses = [_Anchored(loss) for loss in self.losses]
            value, total = self._on_cpu(self.weights(V, S), losses, exact=True)
            self._anchor = S, total, losses
        else:
            blocks = zip(self._held, anchor[2] if anchor else self.losses, strict=True)
            value, total = self._pass(self._products, self.weights(V, change), blocks)
            if anchor:
                total += anchor[1]
        return self._iterate(V, S, value, total)

    def completed(self, point: Iterate) -> Iterate:
        if point.G is not None or not self.student.plain:
            return point
        return point._replace(G=self._on_cpu(point.S, self.losses, bool(self._anchor))[1])

    def _on_cpu(self, weights: Array, losses: list[Any], exact: bool) -> tuple[float, Array]:
        products = self.scoring.products(weights.ndim == 4, exact=exact)
        return self._pass(products, weights, zip((b.x for b in self.blocks), losses, strict=True))


class _Anchored:
    """A loss whose later calls take the change of the logits since its first, and give g's."""

    def __init__(self, loss: Slope) -> None:
        self._loss = loss
        self._first: tuple[Array, Array] | None = None

    def __call__(self, logits: Array) -> tuple[float, Array]:
        if self._first:
            value, g = self._loss(logits + self._first[0])
            return value, g - self._first[1]
        value, g = self._loss(logits)
        self._first = logits, g
        return value, g


class Online(Objective):
    """An unbiased estimate of the objective on α d² samples, from a fresh batch at each call.

    Args:
        take: gives that many further samples, a block at a time.
    """

    def __init__(
        self,
        student: Student,
        take: Callable[[int], Iterable[Samples]],
        scoring: Scoring,
        device: str,
        batch_size: int,
        n: float,
    ) -> None:
        super().__init__(student, scoring, device)
        self.n, self.seen = n, 0
        self._take, self._batch_size = take, batch_size

    def __call__(self, V: Array) -> Iterate:
        S, products, loss = self.student.matrix(V), self._products, self.head.sample_loss
        blocks = ((products.hold(b.x), b.loss(loss)) for b in self._take(self._batch_size))
        value, total = self._pass(products, self.weights(V, S), blocks)
        self.passes += 1
        self.seen += self._batch_size
        weight = self.n / self._batch_size
        return self._iterate(V, S, weight * value, weight * total)


def gram_of(x: Array) -> Array:
    """x xᵀ/d, (T, T, n)."""
    return np.einsum("nai,nbi->abn", x, x, dtype=float) / x.shape[2]
