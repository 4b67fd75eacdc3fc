"""A penalty of the reader's own, in place of weight decay."""

import numpy as np

from hdattention.model.functions import OwnFunction, autograd
from hdattention.model.tensors import Tensor
from hdattention.support.arrays import Array

# A penalty is tried out before any work starts: at the problem's own d, or else at a small one.
_TRIAL_D = 40
_LARGEST_TRIAL = 4096  # rows or columns; such weights take 130 MB


class Penalty(OwnFunction):
    """A penalty of your own, for the theory and for training.

    Args:
        function: smooth torch code from one head's weights to the number that λ multiplies. It
            takes W, or U and V, each (d, p); or S, (d, d), for the direct student. The defaults
            are ‖W‖², (‖U‖² + ‖V‖²)/2 and d‖S‖². Like them it should be of order d², with d read
            from its argument: unless the problem fixes d, the theory chooses its own.
        name: what tables call it. The default is the function's name.
    """

    _returns = "one number, of shape {wanted}, not {found}; sum over all entries"

    def tensor_value(self, parts: list[Tensor]) -> Tensor:
        """The sum over heads, for tensors that are (heads, d, p)."""
        return sum(self.call((), *head) for head in zip(*parts, strict=True))

    def slope(self, parts: list[Array]) -> tuple[float, list[Array]]:
        """That sum, and its gradient in each of `parts`."""
        with autograd(*parts) as tensors:
            value = self.tensor_value([tensor.requires_grad_() for tensor in tensors])
            gradients = self.derivative("gradient", value, tensors)
            return value.item(), [gradient.numpy() for gradient in gradients]

    def fingerprint(self, count: int, d: int | None, width: float) -> str:
        """Its id. One that cannot be used on `count` weights of this shape is refused."""
        if d is None or d > _LARGEST_TRIAL:
            d = _TRIAL_D
        p = max(1, round(min(width * d, _LARGEST_TRIAL)))
        parts = list(np.random.default_rng(0).standard_normal((count, 1, d, p)))
        value, _ = self.slope(parts)

        def repeat() -> None:
            again, _ = self.slope(parts)
            if not np.isclose(again, value, rtol=1e-9):
                raise self.fault("must give the same weights the same value each time")

        return self.identify(repeat)
