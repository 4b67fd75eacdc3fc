"""The reader's own loss, with derivatives from autograd."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hdattention.model.functions import OwnFunction, autograd
from hdattention.model.losses.base import SampleLoss
from hdattention.support.arrays import Array

_MASK_DEPTHS = 50.0 * 2.0 ** np.arange(15)
_PROBES = 13  # samples; no likely T, so that a sum over the wrong axis shows


class Loss(OwnFunction):
    """A loss of your own, for the theory and for training.

    Args:
        function: any torch callable that takes the student's logits βH and the target's
            β0 (H(S0) + ξ), each (..., T, T), and returns each sample's loss, (...). It must be
            differentiable twice, and must not be random. Under `causal=True` a hidden key has the
            same finite logit in both, so low that it drops out of a difference, and of a softmax
            at whatever temperature.
        name: what tables call it. The default is the function's name.
    """

    _returns = "one number for each sample, of shape {}, not {}; sum over the last two axes only"


@dataclass(frozen=True)
class Custom(SampleLoss):
    """A `Loss` under a mask. Its labels are the target's logits."""

    loss: Loss = field(kw_only=True)
    _depths: dict[int, float] = field(default_factory=dict, init=False, compare=False, repr=False)

    fits_scores = False

    def tensor_value(self, logits: Any, labels: Any) -> Any:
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
            products = [
                self.loss.derivative("second derivative", gradient * direction, [student])[0]
                for direction in along.permute(0, 3, 1, 2)
            ]
            return np.stack([*map(_numbers, products)]).transpose(0, 2, 3, 1)

    def fingerprint(self, tokens: int) -> str:
        """A hash of what the function does. One that mixes samples or is random is refused."""
        logits, labels = _probe(tokens)
        together = self.slope(logits, labels)[0]
        if not np.allclose(self.value(logits[..., :5], labels[..., :5]), together[:5], rtol=1e-4):
            raise self.loss.fault(
                "must give a sample the same loss each time, whatever other samples come with it"
            )
        return self.loss.traced(self.tensor_value, *_samples_first(logits, labels))

    def _masked(self, depth: float, logits: Any, labels: Any) -> Any:
        if self.causal:
            low = min(logits.detach().min().item(), labels.min().item()) - depth
            logits, labels = self.tensor_mask(logits, low), self.tensor_mask(labels, low)
        return self.loss.call(tuple(logits.shape[:-2]), logits, labels)

    def _depth(self, tokens: int) -> float:
        """How far below all others a hidden logit must lie to leave no trace in this loss.

        It lies no deeper, since the log or the root of a softmax is not finite at an exact 0.
        """
        if self.causal and tokens not in self._depths:
            with autograd(*_samples_first(*_probe(tokens))) as tensors:
                for depth in _MASK_DEPTHS:
                    here, deeper = (self._masked(depth * x, *tensors) for x in (1, 1.1))
                    rounding = 1e-9 if here.element_size() == 8 else 1e-5
                    if (here - deeper).abs().max() <= rounding * here.abs().max():
                        self._depths[tokens] = depth
                        break
                else:
                    raise self.loss.fault(
                        "must not be random, nor depend on the keys that the causal mask hides, "
                        "whose logits are very low; use a softmax, a difference, or tril()"
                    )
        return self._depths.get(tokens, 0.0)


def _samples_first(*arrays: Array) -> list[Array]:
    return [array.transpose(2, 0, 1).astype(float, copy=False) for array in arrays]


def _numbers(tensor: Any) -> Array:
    return tensor.detach().double().numpy(force=True)


def _probe(tokens: int) -> Array:
    """Logits and labels, (2, T, T, n)."""
    draws = np.random.default_rng(0).standard_normal((2, tokens, tokens, _PROBES))
    return draws * np.geomspace(0.1, 3, _PROBES)
