"""The reader's own loss, with derivatives from autograd."""

from dataclasses import dataclass, field

import numpy as np

from hdattention.model.functions import OwnFunction, autograd
from hdattention.model.losses.base import SampleLoss
from hdattention.model.tensors import Tensor
from hdattention.support.arrays import Array

# How far below the others a hidden logit is tried. e^-50 is lost in a sum of float64, and the last
# does the same for a softmax at a temperature of 16,000.
_MASK_DEPTHS = 50.0 * 2.0 ** np.arange(15)
_DEEPER = 1.1  # a depth is enough if this multiple of it changes nothing
# A loss is tried out before any work starts, on this many samples, and on the first few alone.
# The first is no likely T, so that a sum over the wrong axis shows.
_TRIALS, _FEW_TRIALS = 13, 5


class Loss(OwnFunction):
    """A loss of your own, for the theory and for training.

    Args:
        function: any torch callable that takes the student's logits βH and the target's
            β0 (H(S0) + ξ), each (..., T, T), and returns each sample's loss, (...). It gets
            float64, so give its own tensors that type: use `.double()` on a module. It must be
            differentiable twice, and must not be random. Under `causal=True` a hidden key has the
            same finite logit in both, so low that it drops out of a difference, and of a softmax
            at whatever temperature.
        name: what tables call it. The default is the function's name.
    """

    _returns = (
        "one number for each sample, of shape {wanted}, not {found}; "
        "sum over the last two axes only"
    )


@dataclass(frozen=True)
class Custom(SampleLoss):
    """A `Loss` under a mask. Its labels are the target's logits."""

    loss: Loss = field(kw_only=True)
    _depths: dict[int, float] = field(default_factory=dict, init=False, compare=False, repr=False)

    fits_scores = False

    def tensor_value(self, logits: Tensor, labels: Tensor) -> Tensor:
        return self._masked(self._depth(logits.shape[-1]), logits, labels)

    def value(self, logits: Array, labels: Array) -> Array:
        with autograd(*_samples_first(logits, labels)) as tensors:
            return _numbers(self.tensor_value(*tensors))

    def slope(self, logits: Array, labels: Array) -> tuple[Array, Array]:
        with autograd(*_samples_first(logits, labels)) as (student, target):
            value = self.tensor_value(student.requires_grad_(), target)
            (gradient,) = self.loss.derivative("gradient", value, [student])
            return _numbers(value), _numbers(gradient).transpose(1, 2, 0)

    def curvature(self, logits: Array, labels: Array, directions: Array) -> Array:
        with autograd(*_samples_first(logits, labels), directions) as (student, target, along):
            value = self.tensor_value(student.requires_grad_(), target)
            (gradient,) = self.loss.derivative("gradient", value, [student], create_graph=True)
            products = []
            for direction in along.permute(0, 3, 1, 2):  # each with its samples first
                slope_along = gradient * direction
                (product,) = self.loss.derivative("second derivative", slope_along, [student])
                products.append(_numbers(product))
            return np.stack(products).transpose(0, 2, 3, 1)

    def fingerprint(self, tokens: int) -> str:
        """The id of the `Loss`. One that mixes samples or is random is refused."""
        logits, labels = _trial_samples(tokens)
        together, _ = self.slope(logits, labels)

        def repeat_a_few() -> None:
            alone = self.value(logits[..., :_FEW_TRIALS], labels[..., :_FEW_TRIALS])
            if not np.allclose(alone, together[:_FEW_TRIALS], rtol=1e-4):  # it may use float32
                raise self.loss.fault(
                    "must give a sample the same loss each time, "
                    "whatever other samples come with it"
                )

        return self.loss.identify(repeat_a_few)

    def _masked(self, depth: float, logits: Tensor, labels: Tensor) -> Tensor:
        """The loss, with each hidden logit `depth` below the lowest of all."""
        if self.causal:
            low = min(logits.detach().min().item(), labels.min().item()) - depth
            logits, labels = self.tensor_mask(logits, low), self.tensor_mask(labels, low)
        return self.loss.call(tuple(logits.shape[:-2]), logits, labels)

    def _depth(self, tokens: int) -> float:
        if not self.causal:
            return 0.0
        if tokens not in self._depths:
            self._depths[tokens] = self._least_depth(tokens)
        return self._depths[tokens]

    def _least_depth(self, tokens: int) -> float:
        """How far below all others a hidden logit must lie to leave no trace in this loss.

        It lies no deeper, since the log or the root of a softmax is not finite at an exact 0.
        """
        with autograd(*_samples_first(*_trial_samples(tokens))) as (logits, labels):
            for depth in _MASK_DEPTHS:
                here = self._masked(depth, logits, labels)
                deeper = self._masked(_DEEPER * depth, logits, labels)
                is_float64 = here.element_size() == 8
                rounding = 1e-9 if is_float64 else 1e-5
                if (here - deeper).abs().max() <= rounding * here.abs().max():
                    return depth
        raise self.loss.fault(
            "must not be random, nor depend on the keys that the causal mask hides, "
            "whose logits are very low; use a softmax, a difference, or tril()"
        )


def _samples_first(*arrays: Array) -> list[Array]:
    """From the library's (T, T, n) to torch's (n, T, T), in float64."""
    return [array.transpose(2, 0, 1).astype(float, copy=False) for array in arrays]


def _numbers(tensor: Tensor) -> Array:
    return tensor.detach().double().numpy(force=True)


def _trial_samples(tokens: int) -> Array:
    """Logits and labels, (2, T, T, n), from a nearly flat softmax to a sharp one."""
    draws = np.random.default_rng(0).standard_normal((2, tokens, tokens, _TRIALS))
    return draws * np.geomspace(0.1, 3, _TRIALS)
