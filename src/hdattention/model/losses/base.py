"""What a loss provides. NumPy arrays are (T, T, n), samples last; torch tensors are (n, T, T)."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from hdattention.support.arrays import Array

# Smaller weights change nothing, and the subnormal numbers that they lead to are very slow.
LEAST_LOGIT = -40.0
_NUDGE = 1e-6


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
        return np.tri(tokens, k=0 if self.causal else tokens, dtype=bool)[..., None]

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

    def curvature(self, logits: Array, labels: Array, directions: Array) -> Array:
        """The Hessian times each of `directions`: (k, T, T, 1 or n) to (k, T, T, n).

        By default it is a difference of gradients, which is enough for Newton's method.
        """
        here = self.slope(logits, labels)[1]
        moved = [self.slope(logits + _NUDGE * step, labels)[1] for step in directions]
        return (moved - here) / _NUDGE

    def tensor_output(self, logits: Any) -> Any:
        """What a torch layer outputs: the kind of thing that the labels are."""
        return logits

    def tensor_value(self, logits: Any, labels: Any) -> Any:
        """ℓ in torch, (n,)."""
        raise NotImplementedError

    def tensor_mask(self, logits: Any, fill: float) -> Any:
        """The logits, with `fill` for the keys that a query does not see."""
        if not self.causal:
            return logits
        return logits.masked_fill(logits.new_ones(logits.shape[-2:]).triu(1).bool(), fill)


@dataclass(frozen=True)
class AttentionLoss(SampleLoss):
    """A loss that compares A = rowsoftmax(βH) with the target's attention A0."""

    ignores_row_shifts = True

    def revealed(self, tokens: int, symmetric: bool = True) -> int:
        """Each row loses a constant. With no mask, symmetry makes the T constants one."""
        return super().revealed(tokens, symmetric) - (
            1 if symmetric and not self.causal else tokens
        )

    def labels(self, target_logits: Array) -> Array:
        return self.attention(target_logits)

    def attention(self, logits: Array) -> Array:
        """The softmax of each row, over the keys that it sees."""
        A = self.shifted(logits)
        np.exp(np.maximum(A, LEAST_LOGIT, out=A), out=A)
        if self.causal:
            A *= self.visible(len(A))
        A /= A.sum(axis=1, keepdims=True)
        return A

    def shifted(self, logits: Array) -> Array:
        """The logits less the largest visible one of each row, and 0 where not visible."""
        if not self.causal:
            return logits - logits.max(axis=1, keepdims=True)
        visible = self.visible(len(logits))
        return (logits - np.where(visible, logits, -np.inf).max(axis=1, keepdims=True)) * visible

    def tensor_output(self, logits: Any) -> Any:
        return self.tensor_mask(logits, -np.inf).softmax(-1)


def through_softmax(A: Array, v: Array) -> Array:
    """The softmax's (symmetric) Jacobian at A times v, row by row: A ∘ (v − A·v)."""
    return A * (v - (A * v).sum(axis=-2, keepdims=True))
