"""What a `Loss` and a `Penalty` share: a user's torch code, called with care and told apart."""

import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

from hdattention.model.tensors import Tensor
from hdattention.support.arrays import Array
from hdattention.support.errors import InputError, check_name, require
from hdattention.support.threads import one_torch_thread

# How the id of a function ends if it has no hash. Its results are then never shared or read back.
DOUBTFUL = "-doubtful"


@dataclass(frozen=True, repr=False, eq=False)
class OwnFunction:
    """Whatever goes wrong in it, forwards or backwards, is an `InputError` that names it."""

    function: Callable[..., Tensor]
    name: str | None = field(default=None, kw_only=True)

    _returns: ClassVar[str]  # for a message, with places for the shapes `wanted` and `found`

    def __post_init__(self) -> None:
        if not callable(self.function):
            own, given = type(self).__name__, type(self.function).__name__
            raise InputError(f"a {own} takes a function of torch tensors, not a {given}")
        check_name(self.name)

    def __repr__(self) -> str:
        own = getattr(self.function, "__name__", "function")
        return self.name or f"{type(self).__name__}({own})"

    def __eq__(self, other: object) -> bool:
        # The very same object: one that calls itself equal may still compute something else.
        return (
            isinstance(other, type(self))
            and self.function is other.function
            and self.name == other.name
        )

    def __hash__(self) -> int:
        return hash((id(self.function), self.name))

    def identify(self, try_out: Callable[[], object]) -> str:
        """Its id: a hash of its code and of all that it refers to now, or else a random one.

        `try_out` calls it once more. If that changes the hash, it keeps a state between calls.
        """
        from hdattention.support.fingerprint import fingerprint

        before = fingerprint(self.function)
        try_out()
        if before is None or fingerprint(self.function) != before:
            return self._doubtful_id
        return before

    @cached_property
    def _doubtful_id(self) -> str:
        """It stays the same, so that tables can still be joined on it."""
        return uuid.uuid4().hex[:16] + DOUBTFUL

    def call(self, shape: tuple[int, ...], *tensors: Tensor) -> Tensor:
        """The function's value, which must have this `shape`. It may work in place on copies."""
        first = tensors[0]
        with self._guard(f"on tensors of shape {tuple(first.shape)}"):
            value = self.function(*(tensor.clone() for tensor in tensors))
        is_tensor = hasattr(value, "requires_grad")
        found = tuple(value.shape) if is_tensor else type(value).__name__
        if found != shape:
            what = self._returns.format(wanted=shape, found=found)
            raise self.fault(f"must return a tensor with {what}")
        if not value.is_floating_point() or (first.requires_grad and not value.requires_grad):
            raise self.fault("must be real, and differentiable in its first argument")
        return self._finite("value", value)

    def derivative(
        self, what: str, output: Tensor, inputs: list[Tensor], create_graph: bool = False
    ) -> list[Tensor]:
        """The gradient of the sum of `output` in each of `inputs`. An error calls it `what`."""
        if not output.requires_grad:
            return [each.new_zeros(each.shape) for each in inputs]
        torch = require("torch", "torch")
        with self._guard(f"in its {what}"):
            gradients = torch.autograd.grad(
                output.sum(),
                inputs,
                retain_graph=True,
                create_graph=create_graph,
                materialize_grads=True,
            )
        return [self._finite(what, gradient) for gradient in gradients]

    def fault(self, text: str) -> InputError:
        return InputError(f"{type(self).__name__.lower()} {self} {text}")

    @contextmanager
    def _guard(self, where: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            cause = " ".join(str(error).split())
            raise self.fault(f"failed {where}: {type(error).__name__}: {cause}") from error

    def _finite(self, what: str, tensor: Tensor) -> Tensor:
        if not tensor.isfinite().all():
            raise self.fault(
                f"must be finite, but its {what} is NaN or infinite for some arguments; look for "
                "a log or a root of 0, and prefer log_softmax to the log of a softmax"
            )
        return tensor


@contextmanager
def autograd(*arrays: Array) -> Iterator[list[Tensor]]:
    """The arrays as tensors on the CPU, whatever mode the caller has put torch in."""
    torch = require("torch", "torch")
    with one_torch_thread(), torch.inference_mode(False), torch.enable_grad(), ExitStack() as stack:
        if torch.get_default_device().type != "cpu":  # only then: it slows every call
            stack.enter_context(torch.device("cpu"))
        yield [torch.from_numpy(array.copy()) for array in arrays]
