"""A penalty of the reader's own, in place of weight decay."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from hdattention.support.arrays import Array
from hdattention.support.errors import InputError, check_name, require


@dataclass(frozen=True, repr=False)
class Penalty:
    """A penalty of your own, for the theory and for training.

    Args:
        function: smooth torch code from one head's weights to the number that λ multiplies. It
            takes W, or U and V, each (d, p); or S, (d, d), for the direct student. The defaults
            are ‖W‖², (‖U‖² + ‖V‖²)/2 and d‖S‖². Like them it should be of order d², with d read
            from its argument: unless the problem fixes d, the theory chooses its own.
        name: what tables call it. The default is the function's name.
    """

    function: Callable[..., Any]
    name: str | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if not callable(self.function):
            kind = type(self.function).__name__
            raise InputError(f"a Penalty takes a function of torch tensors, not a {kind}")
        check_name(self.name)

    def __str__(self) -> str:
        return self.name or f"Penalty({getattr(self.function, '__name__', 'function')})"

    __repr__ = __str__

    def tensor_value(self, parts: list[Any]) -> Any:
        """The sum over heads, for tensors that are (heads, d, p)."""
        return sum(self.function(*head) for head in zip(*parts, strict=True))

    def slope(self, parts: list[Array]) -> tuple[float, list[Array]]:
        """That sum, and its gradient in each of `parts`."""
        torch = require("torch", "torch")
        tensors = [torch.tensor(part, requires_grad=True) for part in parts]
        value = self.tensor_value(tensors)
        gradients = torch.autograd.grad(value, tensors, materialize_grads=True)
        return float(value.detach()), [gradient.numpy() for gradient in gradients]
