"""A head that has been fitted, and what can be asked of it."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from hdattention.fitting import given
from hdattention.fitting.padding import Padding
from hdattention.model.covariances import MAX_TOKENS
from hdattention.model.head import Head
from hdattention.support.arrays import Array
from hdattention.support.caveats import Caveat, columns
from hdattention.support.errors import InputError, check_integer
from hdattention.training.fastest import labels_of, scores_of
from hdattention.training.scores import Scoring

if TYPE_CHECKING:
    import pandas as pd

_SCALARS = (
    "weight_decay",
    "width",
    "causal",
    "train_error",
    "left_out_error",
    "standard_error",
    "baseline_error",
    "method",
    "groups",
    "leverage",
    "converged",
    "passes",
)


@dataclass(frozen=True, eq=False)
class Fit:
    """One head, fitted to given samples. Errors are mean losses of a sample, without the penalty.

    Attributes:
        weight_decay: λ, as given or as chosen.
        width: p/d, likewise.
        causal: whether the head is, as given or as the labels showed.
        train_error: on the samples that were fitted.
        left_out_error: the estimate of the error on new samples, or on a new group if groups were
            given. It is the mean of `left_out_losses`. With method="left out" it is NaN, with a
            caveat, if the fit follows every label.
        standard_error: of that estimate.
        baseline_error: that of the best constant guess, which has the same logits for all samples.
        method: where the estimate comes from, "left out" or "folds".
        groups: how many groups the folds left out whole, or None if there were none.
        leverage: the share of a change in a sample's labels that the fit would follow, 0 to 1.
        converged: whether the fit came to rest: as for a `Run`, or in that the later half of its
            steps gained less than tol² of the penalty.
        passes: evaluations of the loss and its gradient, for the fit and its estimate.
        caveats: sentences that say why to doubt the fit or its error. Each has a `kind`:
            "unconverged", "baseline", "groups" or "edge"; and with method="left out" also
            "interpolation", "repeats", "lengths" or "sampling".
        left_out_losses: each sample's loss, had it been left out of the fit.
        weights: float32 arrays "query" and "key", (d, p), and "query_bias" and "key_bias", (p,),
            scaled for `scaled_dot_product_attention`. With `centre`, "mask" is its `attn_mask`,
            which is causal if the head is. `Matrix.from_factors` takes the first two times √(d/β).
        query_key: S, (d, d), without the biases.
    """

    weight_decay: float
    width: float
    causal: bool
    train_error: float
    left_out_error: float
    standard_error: float
    baseline_error: float
    method: str
    groups: int | None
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
        """`row()` for every width and weight decay that was tried, largest first."""
        import pandas as pd

        return pd.DataFrame(self._rows)

    @property
    def singular_values(self) -> Array:
        """Those of `query_key`, largest first."""
        return np.linalg.svdvals(self.query_key)

    def predict(self, x: ArrayLike, *, mask: ArrayLike | None = None) -> Array:
        """What the labels are for these tokens: attention, logits or attended tokens.

        Samples may have another T, unless the fit was centred. Padding gets zeros.
        """
        trained, loss = self._trained, self._trained.head.sample_loss
        x, real = trained.checked(x, mask)
        logits = trained.logits(given.with_constant(x, trained.constant))
        if real is None:
            output = labels_of(loss, logits)
        else:
            padding = Padding(real, loss)
            output = labels_of(loss, padding.masked(logits)) * padding.pairs
        output = np.moveaxis(output, -1, 0)
        if trained.head.task == "seq2seq":
            return (output * loss.visible(x.shape[1])[..., 0]) @ x
        return output

    def error(self, x: ArrayLike, labels: ArrayLike, *, mask: ArrayLike | None = None) -> float:
        """The mean loss on these samples."""
        trained = self._trained
        data = given.check_labels(trained.head, trained.checked(x, mask), labels, trained.constant)
        return float(data.losses(trained.logits(data.samples.x)).mean())

    def row(self) -> dict[str, Any]:
        """The scalars. The caveats are one string, and their kinds another."""
        n, d = len(self.left_out_losses), len(self.query_key)
        scalars = {name: getattr(self, name) for name in _SCALARS}
        return {"d": d, "n": n, "alpha": n / d**2} | scalars | columns(self.caveats)


@dataclass(frozen=True)
class TrainedHead:
    """The `weights` that `scoring` applies to tokens of d entries.

    Each token first gets the further entry `constant`, unless that is 0.
    """

    head: Head
    scoring: Scoring
    d: int
    constant: float
    weights: Array

    def checked(self, x: ArrayLike, mask: ArrayLike | None) -> given.Sequences:
        """Samples that this head can take. Only centring ties it to one number of tokens."""
        sequences = given.check_tokens(x, mask, self.d)
        T, fitted_T = sequences.x.shape[1], len(self.scoring.K)
        self.head.check_tokens(check_integer("tokens", T, 1, MAX_TOKENS))
        if fitted_T != T and self.scoring.K.any():
            raise InputError(
                f"x must be of shape (n, {fitted_T}, {self.d}), since centre=True has fixed the "
                f"mean of the scores for that many tokens, not {sequences.x.shape}"
            )
        return sequences

    def logits(self, x: Array) -> Array:
        """For tokens that have their constant."""
        T, scoring = x.shape[1], self.scoring
        if not scoring.K.any():
            scoring = scoring._replace(K=np.zeros((T, T)))
        return scores_of(scoring, self.weights, x, self.head.beta)

    def exported(self, factors: list[Array], S: Array) -> dict[str, Array]:
        """Queries and keys whose product over √p is the logits. A direct student's keys are x."""
        T, d, size = len(self.scoring.K), self.d, len(S)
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
