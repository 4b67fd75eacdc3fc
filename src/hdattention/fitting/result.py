"""A head that has been fitted, and what can be asked of it."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from hdattention.fitting import given
from hdattention.model.head import Head
from hdattention.support.arrays import Array
from hdattention.support.caveats import Caveat, columns
from hdattention.training.fastest import labels_of, loss_on, scores_of
from hdattention.training.scores import Scoring

if TYPE_CHECKING:
    import pandas as pd

_SCALARS = (
    "weight_decay",
    "train_error",
    "left_out_error",
    "standard_error",
    "leverage",
    "converged",
    "passes",
)


@dataclass(frozen=True, eq=False)
class Fit:
    """One head, fitted to given samples. Errors are mean losses of a sample, without the penalty.

    Attributes:
        weight_decay: λ, as given or as chosen.
        train_error: on the samples that were fitted.
        left_out_error: the estimate of the error on new samples, the mean of `left_out_losses`.
            It is NaN, with a caveat, if the fit follows every label.
        standard_error: of that estimate.
        leverage: the share of a change in a sample's labels that the fit would follow, 0 to 1.
        converged: whether the fit came to rest, as for a `Run`.
        passes: evaluations of the loss and its gradient, for the fit and its left-out error.
        caveats: sentences that say why to doubt the left-out error. Each has a `kind`:
            "unconverged", "interpolation", "repeats", "sampling" or "edge".
        left_out_losses: each sample's loss, had it been left out of the fit.
        weights: float32 arrays "query" and "key", (d, p), and "query_bias" and "key_bias", (p,),
            scaled for `scaled_dot_product_attention`. With `centre`, "mask" is its `attn_mask`,
            which is causal if the head is. `Matrix.from_factors` takes the first two times √(d/β).
        query_key: S, (d, d), without the biases.
    """

    weight_decay: float
    train_error: float
    left_out_error: float
    standard_error: float
    leverage: float
    converged: bool
    passes: int
    caveats: tuple[Caveat, ...]
    left_out_losses: Array = field(repr=False)
    weights: dict[str, Array] = field(repr=False)
    query_key: Array = field(repr=False)
    _trained: TrainedHead = field(repr=False)
    _rows: list[dict[str, Any]] = field(default_factory=list, repr=False)

    @property
    def path(self) -> pd.DataFrame:
        """`row()` for every weight decay that was tried, largest first."""
        import pandas as pd

        return pd.DataFrame(self._rows)

    @property
    def singular_values(self) -> Array:
        """Those of `query_key`, largest first."""
        return np.linalg.svdvals(self.query_key)

    def predict(self, x: ArrayLike) -> Array:
        """What the labels are for these tokens: attention, logits or attended tokens."""
        trained, loss = self._trained, self._trained.head.sample_loss
        x = given.check_tokens(x, trained.shape)
        logits = trained.logits(given.with_constant(x, trained.constant))
        output = np.moveaxis(labels_of(loss, logits), -1, 0)
        if trained.head.task == "seq2seq":
            return (output * loss.visible(x.shape[1])[..., 0]) @ x
        return output

    def error(self, x: ArrayLike, labels: ArrayLike) -> float:
        """The mean loss on these samples."""
        trained = self._trained
        x = given.check_tokens(x, trained.shape)
        samples, floor = given.check_labels(trained.head, x, labels, trained.constant)
        losses = loss_on(samples, trained.head.sample_loss).value(trained.logits(samples.x))
        return float(np.mean(losses + floor))

    def row(self) -> dict[str, Any]:
        """The scalars. The caveats are one string, and their kinds another."""
        n, d = len(self.left_out_losses), len(self.query_key)
        scalars = {name: getattr(self, name) for name in _SCALARS}
        return {"d": d, "n": n, "alpha": n / d**2} | scalars | columns(self.caveats)


@dataclass(frozen=True)
class TrainedHead:
    """The `weights` that `scoring` applies to samples of this `shape`, (T, d).

    Each token first gets the further entry `constant`, unless that is 0.
    """

    head: Head
    scoring: Scoring
    shape: tuple[int, int]
    constant: float
    weights: Array

    def logits(self, x: Array) -> Array:
        """For tokens that have their constant."""
        return scores_of(self.scoring, self.weights, x, self.head.beta)

    def exported(self, factors: list[Array], S: Array) -> dict[str, Array]:
        """Queries and keys whose product over √p is the logits. A direct student's keys are x."""
        (T, d), size = self.shape, len(S)
        sides = factors or [size * S, np.eye(size)]
        scale = math.sqrt(self.head.beta / size)
        query, key = scale * sides[0], scale * sides[-1]
        arrays = {
            "query": query[:d],
            "key": key[:d],
            "query_bias": self.constant * query[-1],
            "key_bias": self.constant * key[-1],
        }
        if self.scoring.K.any():  # what centring subtracts is all that is left for tokens of zeros
            (centres,) = self.logits(np.zeros((1, T, size), np.float32))
            arrays["mask"] = np.where(self.head.sample_loss.visible(T), centres, -np.inf)[..., 0]
        return {name: array.astype(np.float32) for name, array in arrays.items()}
