"""The readouts of `plain.py` with compiled inner loops. The tests hold each to its plain twin."""

import numpy as np

from hdattention.model.losses import SampleLoss, Square
from hdattention.support.arrays import Array
from hdattention.support.errors import ConvergenceError
from hdattention.theory.channel import descent_kernel, loss_kernels
from hdattention.theory.channel.descent_kernel import Descent
from hdattention.theory.channel.plain import Pair, Readout
from hdattention.theory.channel.proximal import Derivatives, Minima, squared_norm

_VECTOR = 64  # lanes come in multiples of this, so that no loop over them has a slow remainder
_BLOCK_ENTRIES = 100_000  # of the Hessians that are held at a time: about a megabyte, for the cache


class CompiledReadout(Readout):
    """Any loss: its derivatives are NumPy's, and the descent around them is compiled."""

    entries = _BLOCK_ENTRIES  # a compiled loss has no overhead to spread, and takes fewer

    @property
    def lanes(self) -> int:
        """How many samples are at work at a time. At a power of two, rows share cache lines."""
        return max(self.entries // self.size**2 // _VECTOR, 1) * _VECTOR + _VECTOR // 2

    def descend(self, z: Array, labels: Array, starts: Array, sigma: float) -> Minima:
        z, labels, starts = map(np.ascontiguousarray, (z, labels, starts))
        minima = Minima(*self._run(Descent(z, labels, starts, float(sigma), self.beta, self.lanes)))
        if minima.work == descent_kernel.UNFINISHED:
            raise ConvergenceError("a proximal problem was not solved")
        return minima

    def response(self, h: Array, labels: Array, sigma: float) -> tuple[Array, Array]:
        traces, norms = [], []
        size = max(_BLOCK_ENTRIES // self.size**2, self.lanes)
        for first in range(0, h.shape[1], size):
            block = slice(first, first + size)
            jacobian = self.derivatives(h[:, block].copy(), labels[:, block].copy())[2]
            factored = jacobian.copy()
            descent_kernel.factor(factored, float(sigma), np.zeros(factored.shape[2]))
            for column in jacobian:
                descent_kernel.substitute(factored, column)
            traces.append(-np.trace(jacobian))
            norms.append(np.einsum("ijn,ijn->n", jacobian, jacobian))
        return np.concatenate(traces), np.concatenate(norms)

    def _run(self, descent: Descent) -> tuple[Array, Array, int]:
        def in_use(readout: Readout, h: Array, labels: Array, count: int) -> Derivatives:
            return readout.derivatives(h[:, :count], labels[:, :count])

        return descent_kernel.descend(in_use, self, descent)


class CompiledRows(CompiledReadout):
    """The squared loss or the cross-entropy, row by row of the attention matrix."""

    entries = 10_000

    def __init__(self, loss: SampleLoss, beta: float, patterns: Array) -> None:
        super().__init__(loss, beta, patterns)
        # Each logit depends on only a few coordinates: list those, and their weights.
        weights = beta * patterns.transpose(1, 2, 0)
        few = np.count_nonzero(weights, axis=2).max()
        coordinates = np.argsort(weights == 0, axis=2, kind="stable")[..., :few].copy()
        weights = np.ascontiguousarray(np.take_along_axis(weights, coordinates, axis=2))
        square = isinstance(loss, Square)
        self._layout = loss_kernels.RowLayout(coordinates, weights, loss.causal, square)

    def shown(self, exact: Array) -> Array:
        return loss_kernels.attention(self.logits(exact), self.loss.causal)

    def value(self, h: Array, labels: Array) -> Array:
        if not self._layout.square:
            return super().value(h, labels)
        miss = self.labels(h)
        miss -= labels
        return squared_norm(miss)

    def derivatives(self, h: Array, labels: Array) -> Derivatives:
        return loss_kernels.rows(self._layout, h, labels, h.shape[1])

    def _run(self, descent: Descent) -> tuple[Array, Array, int]:
        return descent_kernel.descend_rows(self._layout, descent)


class CompiledPair(CompiledReadout, Pair):
    """The squared loss at T = 2."""

    entries = 1000

    def labels(self, exact: Array) -> Array:
        return loss_kernels.pair_output(self.axes, np.ascontiguousarray(exact), exact.shape[1])

    def derivatives(self, h: Array, labels: Array) -> Derivatives:
        return loss_kernels.pair(self.axes, h, labels, h.shape[1])

    def _run(self, descent: Descent) -> tuple[Array, Array, int]:
        return descent_kernel.descend_pair(self.axes, descent)
