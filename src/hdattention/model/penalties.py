"""A penalty of the reader's own, in place of weight decay."""

from contextlib import suppress
from typing import Any

import numpy as np

from hdattention.model.functions import OwnFunction, autograd
from hdattention.support.arrays import Array
from hdattention.support.errors import InputError

_PROBE_D, _LARGEST_PROBE = 40, 4096


class Penalty(OwnFunction):
    """A penalty of your own, for the theory and for training.

    Args:
        function: smooth torch code from one head's weights to the number that λ multiplies. It
            takes W, or U and V, each (d, p); or S, (d, d), for the direct student. The defaults
            are ‖W‖², (‖U‖² + ‖V‖²)/2 and d‖S‖². Like them it should be of order d², with d read
            from its argument: unless the problem fixes d, the theory chooses its own.
        name: what tables call it. The default is the function's name.
    """

    _returns = "one number, of shape {}, not {}; sum over all entries"

    def tensor_value(self, parts: list[Any]) -> Any:
        """The sum over heads, for tensors that are (heads, d, p)."""
        return sum(self.call((), *head) for head in zip(*parts, strict=True))

    def slope(self, parts: list[Array]) -> tuple[float, list[Array]]:
        """That sum, and its gradient in each of `parts`."""
        with autograd(*parts) as tensors:
            value = self.tensor_value([tensor.requires_grad_() for tensor in tensors])
            return value.item(), [g.numpy() for g in self.derivative("gradient", value, tensors)]

    def fingerprint(self, count: int, d: int | None, width: float) -> str:
        """A hash of what it does to `count` weights. One that cannot be used is refused."""
        d = d if d and d <= _LARGEST_PROBE else _PROBE_D
        with suppress(InputError):  # square weights first, so that all widths share the hash
            return self._probed(count, d, d)
        return self._probed(count, d, max(1, round(min(width * d, _LARGEST_PROBE))))

    def _probed(self, count: int, d: int, p: int) -> str:
        parts = list(np.random.default_rng(0).standard_normal((count, 1, d, p)))
        if not np.isclose(self.slope(parts)[0], self.slope(parts)[0], rtol=1e-9):
            raise self.fault("must give the same weights the same value each time")
        return self.traced(lambda *tensors: self.tensor_value([*tensors]), *parts)
