"""What a `Loss` and a `Penalty` share: a user's torch code, called with care and told apart."""

import hashlib
import inspect
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any, ClassVar

from hdattention.support.arrays import Array
from hdattention.support.errors import InputError, check_name, require
from hdattention.support.functions import described
from hdattention.support.threads import one_torch_thread


@dataclass(frozen=True, repr=False, eq=False)
class OwnFunction:
    """Whatever goes wrong in it, forwards or backwards, is an `InputError` that names it."""

    function: Callable[..., Any]
    name: str | None = field(default=None, kw_only=True)

    _returns: ClassVar[str]  # for a message, with the place of its shape

    def __post_init__(self) -> None:
        if not callable(self.function):
            own, given = type(self).__name__, type(self.function).__name__
            raise InputError(f"a {own} takes a function of torch tensors, not a {given}")
        check_name(self.name)

    def __repr__(self) -> str:
        own = getattr(self.function, "__name__", "function")
        return self.name or f"{type(self).__name__}({own})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def _key(self) -> tuple[Any, ...]:
        try:
            hash(self.function)
        except TypeError:  # as for a dataclass
            return id(self.function), self.name
        return self.function, self.name

    def call(self, shape: tuple[int, ...], *tensors: Any) -> Any:
        """The function's value, which must have this `shape`. It may work in place on copies."""
        with self._guard(f"on tensors of shape {tuple(tensors[0].shape)}"):
            value = self.function(*(tensor.clone() for tensor in tensors))
        found = tuple(value.shape) if hasattr(value, "requires_grad") else type(value).__name__
        if found != shape:
            raise self.fault("must return a tensor with " + self._returns.format(shape, found))
        if not value.is_floating_point() or (tensors[0].requires_grad and not value.requires_grad):
            raise self.fault("must be real, and differentiable in its first argument")
        return self._finite("value", value)

    def derivative(self, what: str, of: Any, inputs: list[Any], **options: Any) -> list[Any]:
        """The gradient of the sum of `of` in each of `inputs`."""
        if not of.requires_grad:
            return [each.new_zeros(each.shape) for each in inputs]
        with self._guard(f"in its {what}"):
            found = require("torch", "torch").autograd.grad(
                of.sum(), inputs, retain_graph=True, materialize_grads=True, **options
            )
        return [self._finite(what, each) for each in found]

    def traced(self, evaluate: Callable[..., Any], *arrays: Array) -> str:
        """A hash that changes with the function, and with any helper or number that it uses.

        It covers the function's code, and every torch call, with its arguments, that `evaluate`
        makes on `arrays`. It is taken afresh each time, as a global may have changed.
        """
        torch, digest = require("torch", "torch"), hashlib.sha256()

        def add(*items: Any) -> None:
            digest.update(repr(described([item for item in items if not callable(item)])).encode())

        class Recorder(torch.overrides.TorchFunctionMode):  # type: ignore[name-defined]
            def __torch_function__(self, call: Any, _: Any, args: Any, kwargs: Any = None) -> Any:
                add(call.__name__, *args, kwargs or {})
                return call(*args, **kwargs or {})

        # Its code, if it is a function, a partial one, a module or another object.
        own: Any = inspect.unwrap(getattr(self.function, "func", self.function))
        parts = own, getattr(own, "forward", None), type(own).__call__
        add([getattr(part, "__code__", None) for part in parts])
        with autograd(*arrays) as tensors:
            with Recorder():
                value = evaluate(*tensors)
            add(value)
        return digest.hexdigest()[:16]

    def fault(self, text: str) -> InputError:
        return InputError(f"{type(self).__name__.lower()} {self} {text}")

    @contextmanager
    def _guard(self, where: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            cause = " ".join(str(error).split())
            raise self.fault(f"failed {where}: {type(error).__name__}: {cause}") from error

    def _finite(self, what: str, tensor: Any) -> Any:
        if not tensor.isfinite().all():
            raise self.fault(
                f"must be finite, but its {what} is NaN or infinite for some arguments; look for "
                "a log or a root of 0, and prefer log_softmax to the log of a softmax"
            )
        return tensor


@contextmanager
def autograd(*arrays: Array) -> Iterator[list[Any]]:
    """The arrays as tensors on the CPU, whatever mode the caller has put torch in."""
    torch = require("torch", "torch")
    with one_torch_thread(), torch.inference_mode(False), torch.enable_grad(), ExitStack() as stack:
        if torch.get_default_device().type != "cpu":  # only then: it slows every call
            stack.enter_context(torch.device("cpu"))
        yield [torch.from_numpy(array.copy()) for array in arrays]
