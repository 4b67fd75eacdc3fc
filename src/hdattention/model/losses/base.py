"""What a loss provides. NumPy arrays are (T, T, n), samples last; torch tensors are (n, T, T)."""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from hdattention.model.tensors import Tensor
from hdattention.support.arrays import Array

# Smaller weights change nothing, and the subnormal numbers that they lead to are very slow.
LEAST_LOGIT = -40.0
_TINY = 1e-30  # stands for a weight of 0 in a logarithm, in float32 too
_NUDGE = 1e-6  # of a difference quotient, which then keeps about six digits


@dataclass(frozen=True)
class SampleLoss:
    """ℓ as a function of a sample's logits βH and its labels.

    With `causal`, a query a sees only the keys b ≤ a. For seq2seq, `gram` is x xᵀ/d, (T, T, n) or
    (T, T, 1). A `quadratic` loss then measures its miss on the attended tokens. Any other compares
    the T × T matrices that those determine, as it does for seq2lab.
    """

    causal: bool = False
    gram: Array | None = field(default=None, compare=False)

    quadratic: ClassVar[bool] = False  # whether ℓ = ‖output − labels‖²
    convex: ClassVar[bool] = False  # in the logits
    ignores_row_shifts: ClassVar[bool] = False  # whether adding a constant to a row changes nothing
    fits_scores: ClassVar[bool] = True  # whether ℓ is least just where the revealed scores agree

    def visible(self, tokens: int) -> Array:
        """Which keys each query sees, (T, T, 1)."""
        everything = np.ones((tokens, tokens), bool)
        return (np.tril(everything) if self.causal else everything)[..., None]

    def revealed(self, tokens: int, symmetric: bool = True) -> int:
        """How many independent scores a label fixes, if S is `symmetric` or if it is not."""
        return tokens * (tokens + 1) // 2 if symmetric or self.causal else tokens**2

    def labels(self, target_logits: Array) -> Array:
        """What the learner is shown of β0 (H(S0) + ξ)."""
        return target_logits

    def weighed(self, miss: Array) -> Array:
        """`miss` times `gram`, so that ⟨miss, weighed(miss)⟩ = ‖miss x‖²/d."""
        return miss if self.gram is None else np.einsum("...acn,cbn->...abn", miss, self.gram)

    def value(self, logits: Array, labels: Array) -> Array:
        """ℓ, (n,)."""
        return self.slope(logits, labels)[0]

    def slope(self, logits: Array, labels: Array) -> tuple[Array, Array]:
        """ℓ, and its gradient in the logits."""
        raise NotImplementedError

    def terms(self, logits: Array, labels: Array) -> tuple[Array, Array]:
        """As `slope`, with ℓ split into terms: (T, n) if each row has its own, and else (1, n)."""
        value, gradient = self.slope(logits, labels)
        return value[None], gradient

    def curvature(self, logits: Array, labels: Array, directions: Array) -> Array:
        """The Hessian times each of `directions`: (k, T, T, 1 or n) to (k, T, T, n).

        By default it is a difference of gradients, which is enough for Newton's method.
        """
        here = self.slope(logits, labels)[1]
        moved = [self.slope(logits + _NUDGE * step, labels)[1] for step in directions]
        return (moved - here) / _NUDGE

    def tensor_output(self, logits: Tensor) -> Tensor:
        """What a torch layer outputs: the kind of thing that the labels are."""
        return logits

    def tensor_value(self, logits: Tensor, labels: Tensor) -> Tensor:
        """ℓ in torch, (n,)."""
        raise NotImplementedError

    def tensor_mask(self, logits: Tensor, fill: float) -> Tensor:
        """The logits, with `fill` for the keys that a query does not see."""
        if not self.causal:
            return logits
        hidden = logits.new_ones(logits.shape[-2:]).triu(1).bool()
        return logits.masked_fill(hidden, fill)


@dataclass(frozen=True)
class AttentionLoss(SampleLoss):
    """A loss that compares A = rowsoftmax(βH) with the target's attention A0."""

    ignores_row_shifts = True

    def revealed(self, tokens: int, symmetric: bool = True) -> int:
        """Each row loses a constant. With no mask, symmetry makes the T constants one."""
        constants = 1 if symmetric and not self.causal else tokens
        return super().revealed(tokens, symmetric) - constants

    def labels(self, target_logits: Array) -> Array:
        return self.attention(target_logits)

    def attention(self, logits: Array) -> Array:
        """The softmax of each row, over the keys that it sees."""
        A = self.shifted(logits)
        np.maximum(A, LEAST_LOGIT, out=A)
        np.exp(A, out=A)
        if self.causal:
            A *= self.visible(len(A))
        A /= A.sum(axis=1, keepdims=True)
        return A

    def shifted(self, logits: Array) -> Array:
        """The logits less the largest visible one of each row, and 0 where not visible."""
        if not self.causal:
            return logits - logits.max(axis=1, keepdims=True)
        visible = self.visible(len(logits))
        top = np.where(visible, logits, -np.inf).max(axis=1, keepdims=True)
        return (logits - top) * visible

    def tensor_output(self, logits: Tensor) -> Tensor:
        return self.tensor_mask(logits, -np.inf).softmax(-1)


@dataclass(frozen=True)
class RowLoss(AttentionLoss):
    """An attention loss that is a sum over the queries. It supplies `terms` in place of `slope`."""

    def slope(self, logits: Array, labels: Array) -> tuple[Array, Array]:
        terms, gradient = self.terms(logits, labels)
        return terms.sum(axis=0), gradient

    def terms(self, logits: Array, labels: Array) -> tuple[Array, Array]:
        raise NotImplementedError


def safe_log(A: Array) -> Array:
    """log A, but finite where a weight is 0, so that 0 log 0 = 0."""
    return np.log(np.maximum(A, _TINY))


def through_softmax(A: Array, v: Array) -> Array:
    """The softmax's (symmetric) Jacobian at A times v, row by row: A ∘ (v − A·v)."""
    return A * (v - (A * v).sum(axis=-2, keepdims=True))
