"""The reader's own loss, with derivatives from autograd."""

import hashlib
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import CodeType
from typing import Any

import numpy as np

from hdattention.model.losses.base import SampleLoss
from hdattention.support.arrays import Array
from hdattention.support.errors import InputError, check_name, require
from hdattention.support.threads import one_torch_thread

_MASK_DEPTH = 50.0
_PROBES = 13  # samples; no likely T, so that a sum over the wrong axis shows


@dataclass(frozen=True, repr=False)
class Loss:
    """A loss of your own, for the theory and for training.

    Args:
        function: torch code that takes the student's logits βH and the target's β0 (H(S0) + ξ),
            each (..., T, T), and returns each sample's loss, (...). It must be differentiable
            twice, and must not be random. Under `causal=True` a hidden key has the same very low
            logit in both, so that it drops out of a softmax and of a difference.
        name: what tables call it. The default is the function's name.
    """

    function: Callable[[Any, Any], Any]
    name: str | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if not callable(self.function):
            kind = type(self.function).__name__
            raise InputError(f"a Loss takes a function of two torch tensors, not a {kind}")
        check_name(self.name)

    def __str__(self) -> str:
        return self.name or f"Loss({getattr(self.function, '__name__', 'function')})"

    __repr__ = __str__


@dataclass(frozen=True)
class Custom(SampleLoss):
    """A `Loss` under a mask. Its labels are the target's logits."""

    loss: Loss = field(kw_only=True)

    fits_scores = False

    def tensor_value(self, logits: Any, labels: Any) -> Any:
        if self.causal:
            low = min(float(logits.detach().min()), float(labels.min())) - _MASK_DEPTH
            logits, labels = self.tensor_mask(logits, low), self.tensor_mask(labels, low)
        try:
            # Copies, since the function may work in place.
            value = self.loss.function(logits.clone(), labels.clone())
        except Exception as error:
            raise InputError(
                f"loss {self.loss} failed on two tensors of shape {tuple(logits.shape)}: "
                f"{type(error).__name__}: {' '.join(str(error).split())}"
            ) from error
        if not hasattr(value, "requires_grad") or value.shape != logits.shape[:-2]:
            found = tuple(value.shape) if hasattr(value, "requires_grad") else type(value).__name__
            raise InputError(
                f"loss {self.loss} must return a tensor with one number for each sample, of shape "
                f"{tuple(logits.shape[:-2])}, not {found}; sum over the last two axes only"
            )
        if logits.requires_grad and not value.requires_grad:
            raise InputError(f"loss {self.loss} must be differentiable in its first argument")
        return self._finite("value", value)

    def value(self, logits: Array, labels: Array) -> Array:
        with _autograd(logits, labels) as (_, student, target):
            return self.tensor_value(student, target).detach().double().numpy()

    def slope(self, logits: Array, labels: Array) -> tuple[Array, Array]:
        with _autograd(logits, labels) as (torch, student, target):
            value = self.tensor_value(student, target)
            gradient = self._derivative(torch, "gradient", value, student)
            return value.detach().double().numpy(), gradient.permute(1, 2, 0).numpy()

    def curvature(self, logits: Array, labels: Array, directions: Array) -> Array:
        with _autograd(logits, labels) as (torch, student, target):
            value = self.tensor_value(student, target)
            gradient = self._derivative(torch, "gradient", value, student, create_graph=True)
            products = [
                self._derivative(torch, "second derivative", gradient * direction, student)
                for direction in torch.tensor(directions[..., 0])
            ]
            return torch.stack(products).permute(0, 2, 3, 1).numpy()

    def fingerprint(self, tokens: int) -> str:
        """A hash that changes with the function, and with any helper or number that it uses.

        It covers the function's code, and every torch call, with its arguments, that the function
        makes on fixed inputs. It is taken afresh each time, as a global may have changed.
        """
        torch, digest = require("torch", "torch"), hashlib.sha256()

        def add(item: Any) -> None:
            if isinstance(item, torch.Tensor):
                digest.update(repr(item.tolist()).encode())
            elif isinstance(item, CodeType):
                add([item.co_code, item.co_names, item.co_consts])
            elif isinstance(item, list | tuple):
                for part in item:
                    add(part)
            elif not callable(item):
                digest.update(repr(item).encode())

        class Recorder(torch.overrides.TorchFunctionMode):  # type: ignore[name-defined]
            def __torch_function__(self, call: Any, _: Any, args: Any, kwargs: Any = None) -> Any:
                add([call.__name__, args, list((kwargs or {}).items())])
                return call(*args, **kwargs or {})

        function = inspect.unwrap(self.loss.function)
        add(getattr(function, "__code__", None))
        with _autograd(*_probe(tokens)) as (_, student, target), Recorder():
            add(self.tensor_value(student, target))
        return digest.hexdigest()[:16]

    def check(self, tokens: int) -> None:
        """Refuse at once a function of the wrong shape, or one that mixes samples or is random."""
        logits, labels = _probe(tokens)
        together = self.slope(logits, labels)[0]
        if not np.allclose(self.value(logits[..., :5], labels[..., :5]), together[:5], rtol=1e-4):
            raise InputError(
                f"loss {self.loss} must give a sample the same loss each time, whatever other "
                "samples come with it"
            )

    def _derivative(self, torch: Any, what: str, of: Any, student: Any, **options: Any) -> Any:
        if not of.requires_grad:
            return torch.zeros_like(student)
        found = torch.autograd.grad(
            of.sum(), student, retain_graph=True, materialize_grads=True, **options
        )
        return self._finite(what, found[0])

    def _finite(self, what: str, tensor: Any) -> Any:
        if not tensor.isfinite().all():
            raise InputError(
                f"loss {self.loss} must be finite, but its {what} is NaN or infinite for some "
                "logits; look for a log or a root of 0, and prefer log_softmax"
            )
        return tensor


@contextmanager
def _autograd(logits: Array, labels: Array) -> Iterator[tuple[Any, Any, Any]]:
    """torch, and both arrays as float64 tensors. One thread keeps the sums reproducible."""
    torch = require("torch", "torch")
    with one_torch_thread(), torch.inference_mode(False), torch.enable_grad():
        student, target = (
            torch.from_numpy(np.array(array.transpose(2, 0, 1), float, order="C"))
            for array in (logits, labels)
        )
        yield torch, student.requires_grad_(), target


def _probe(tokens: int) -> tuple[Array, Array]:
    draws = np.random.default_rng(0).standard_normal((2, tokens, tokens, _PROBES))
    logits, labels = draws * np.geomspace(0.1, 3, _PROBES)
    return logits, labels
