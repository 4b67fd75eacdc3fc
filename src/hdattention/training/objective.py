"""The training objective and its gradient, in one pass over arrays. It knows no target."""

import copy
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hdattention.model.students import Student
from hdattention.model.tensors import ArrayOrTensor
from hdattention.optimise.certificates import certificate_for
from hdattention.optimise.iterate import Iterate, norm, penalised
from hdattention.optimise.preconditioners import Preconditioner, preconditioner_for
from hdattention.support.arrays import Array
from hdattention.training.devices import DOUBLE, SINGLE, Device
from hdattention.training.fastest import loss_on, products_for
from hdattention.training.losses import Slope
from hdattention.training.samples import Samples
from hdattention.training.scores import Products, Scoring, are_factors, key_moment

# float32 has seven digits, so a step this many times shorter than what is multiplied keeps two.
_ANCHOR_RATIO = 1e5
# Going through the factors takes fewer operations for a narrow student, but has no compiled form.
# So it is chosen only from this d on, and if d is that many times the columns of all factors.
_LARGE_D = 256
_NARROW = 3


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

    def __init__(self, student: Student, scoring: Scoring, device: Device) -> None:
        self.student, self.head, self.d = student, student.head, student.d
        self.scoring = scoring
        self.certificate = certificate_for(student)
        self.passes = 0
        narrow = self.d >= max(_LARGE_D, _NARROW * len(student.names) * student.p)
        self.factors = student.factored and (narrow or scoring.rotary is not None)
        self._products = products_for(scoring, self.factors, device)

    def __call__(self, V: Array) -> Iterate:
        raise NotImplementedError

    def weights(self, V: Array, S: Array) -> Array:
        """What a pass applies to the tokens."""
        return np.stack(self.student.parts(V)) if self.factors else S

    def completed(self, point: Iterate) -> Iterate:
        """`point` with G, where the certificate needs that."""
        return point

    def _pass(
        self, products: Products, weights: Array, blocks: Iterable[tuple[ArrayOrTensor, Slope]]
    ) -> tuple[float, Array]:
        """The data loss and its gradient in `weights`, from each block's tokens and loss."""
        products.start(weights, self.head.beta)
        value = 0.0
        for x, loss in blocks:
            part, g = loss(products.forward(x))
            value += part
            products.backward(g)
        return value, products.total()

    def _iterate(self, V: Array, S: Array, value: float, gradient: Array) -> Iterate:
        """The objective, from what a pass gave."""
        student = self.student
        if self.factors:
            return penalised(student, V, S, value, student.from_parts(list(gradient)))
        return penalised(student, V, S, value, student.pullback(V, gradient), G=gradient)


class _Anchor(NamedTuple):
    """Where the last float64 pass was made, its gradient, and the losses as seen from there."""

    S: Array
    gradient: Array
    losses: Sequence[Slope]


class FullBatch(Objective):
    """The objective on a training set.

    Products are float32, on `device`. Their rounding would hide the gradient of a small penalty,
    so once steps are tiny one float64 pass sets an anchor. Both products are linear in S, so later
    passes compute only the change since the anchor, and their error shrinks with that change.
    In the factors they are not linear, and there all later passes are float64.

    Args:
        loss_of: gives the loss on a slice of the samples, if that is not the head's own.
    """

    def __init__(
        self,
        student: Student,
        samples: Samples,
        scoring: Scoring,
        device: Device = SINGLE,
        loss_of: Callable[[slice], Slope] | None = None,
    ) -> None:
        super().__init__(student, scoring, device)
        self.samples = samples
        self.n = self.seen = samples.n
        slices, loss = list(self._products.blocks(samples.n, self.d)), self.head.sample_loss
        self.blocks = [samples[rows] for rows in slices]
        self._losses: Sequence[Slope] = [
            loss_of(rows) if loss_of else loss_on(samples[rows], loss) for rows in slices
        ]
        self._held = [device.hold(block.x) for block in self.blocks]
        self._original: FullBatch | None = None  # which counts the passes of its copies
        self._anchor: _Anchor | None = None
        self._last_S: Array | None = None

    @cached_property
    def preconditioner(self) -> Preconditioner:
        if self._original:
            return self._original.preconditioner
        keys = key_moment(self.scoring, self.samples.x)
        return preconditioner_for(self.student, self.scoring.C, keys)

    def with_losses(self, losses: Iterable[Slope]) -> "FullBatch":
        """The objective with another loss on each block. Its passes count as this one's."""
        other = copy.copy(self)
        other._losses, other._original = list(losses), self
        other._anchor = other._last_S = None
        return other

    def __call__(self, V: Array, *, exact: bool = False) -> Iterate:
        """Evaluate at V; `exact` asks for a float64 pass."""
        (self._original or self).passes += 1
        S, anchor = self.student.matrix(V), self._anchor
        if exact or self._float32_is_too_coarse(S):
            losses = [_FromFirstCall(loss) for loss in self._losses]
            value, gradient = self._numpy_pass(self.weights(V, S), losses, DOUBLE)
            self._anchor = _Anchor(S, gradient, losses)
        elif anchor:
            blocks = zip(self._held, anchor.losses, strict=True)
            value, change = self._pass(self._products, S - anchor.S, blocks)
            gradient = anchor.gradient + change
        else:
            blocks = zip(self._held, self._losses, strict=True)
            value, gradient = self._pass(self._products, self.weights(V, S), blocks)
        self._last_S = S
        return self._iterate(V, S, value, gradient)

    def completed(self, point: Iterate) -> Iterate:
        if point.G is not None or not self.student.plain:
            return point
        _, G = self._numpy_pass(point.S, self._losses, DOUBLE if self._anchor else SINGLE)
        return point._replace(G=G)

    def _float32_is_too_coarse(self, S: Array) -> bool:
        """Whether the step to S would be lost in the rounding of the products."""
        if self._anchor and self.factors:
            return True
        if self._last_S is None:
            return False
        multiplied = S - self._anchor.S if self._anchor else S
        return 0 < _ANCHOR_RATIO * norm(S - self._last_S) < norm(multiplied)

    def _numpy_pass(
        self, weights: Array, losses: Sequence[Slope], precision: Device
    ) -> tuple[float, Array]:
        products = products_for(self.scoring, are_factors(weights), precision)
        tokens = [block.x for block in self.blocks]
        return self._pass(products, weights, zip(tokens, losses, strict=True))


class _FromFirstCall:
    """A loss that, after its first call, takes the change in the logits and gives that in g."""

    def __init__(self, loss: Slope) -> None:
        self._loss = loss
        self._first: tuple[Array, Array] | None = None

    def __call__(self, logits: Array) -> tuple[float, Array]:
        if self._first is None:
            value, g = self._loss(logits)
            self._first = logits, g
            return value, g
        first_logits, first_g = self._first
        value, g = self._loss(first_logits + logits)
        return value, g - first_g


class Online(Objective):
    """An unbiased estimate of the objective on n samples, from a fresh batch at each call.

    Args:
        take: gives that many further samples, a block at a time.
    """

    def __init__(
        self,
        student: Student,
        take: Callable[[int], Iterable[Samples]],
        scoring: Scoring,
        device: Device,
        batch_size: int,
        n: float,
    ) -> None:
        super().__init__(student, scoring, device)
        self.n, self.seen = n, 0
        self._take, self._batch_size = take, batch_size

    def __call__(self, V: Array) -> Iterate:
        S, loss, device = self.student.matrix(V), self.head.sample_loss, self._products.device
        batch = self._take(self._batch_size)
        blocks = ((device.hold(block.x), loss_on(block, loss)) for block in batch)
        value, gradient = self._pass(self._products, self.weights(V, S), blocks)
        self.passes += 1
        self.seen += self._batch_size
        weight = self.n / self._batch_size
        return self._iterate(V, S, weight * value, weight * gradient)
