"""One head fitted to the reader's own arrays, with its error and no test set."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from hdattention.fitting import given
from hdattention.fitting.fitter import Fitter, LeftOut
from hdattention.jobs import grid
from hdattention.jobs.progress import progress
from hdattention.model.covariances import MAX_TOKENS
from hdattention.model.head import Head
from hdattention.model.losses import Loss
from hdattention.model.penalties import Penalty
from hdattention.model.positions import Rotary, as_rotary
from hdattention.model.students import fingerprints
from hdattention.support.arrays import Array
from hdattention.support.caveats import Caveat, CaveatWarning, columns, when
from hdattention.support.errors import check_choice, check_flag, check_integer, check_number
from hdattention.support.notices import warn
from hdattention.training import limits
from hdattention.training.losses import labels_of
from hdattention.training.options import DEFAULT_TOL, MAX_SEED, Options
from hdattention.training.scores import Scoring
from hdattention.training.trainer import AT_REST

if TYPE_CHECKING:
    import pandas as pd

MIN_SAMPLES = 20
LEVERAGE_LIMIT = 0.5
DOUBT_LIMIT = 0.04
REPEAT_LIMIT = 0.01
_LEAST_GAIN = 1e-3
_STEP, _STEPS = 0.6, 24  # between weight decays; and how many lie below the quiet directions'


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
    _trained: _TrainedHead = field(repr=False)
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
        trained = self._trained
        x = given.check_tokens(x, trained.shape)
        logits = trained.logits(given.with_constant(x, trained.constant))
        loss = trained.head.sample_loss
        output = labels_of(loss, logits).transpose(2, 0, 1)
        if trained.head.task == "seq2seq":
            return output * loss.visible(x.shape[1])[..., 0] @ x
        return output

    def error(self, x: ArrayLike, labels: ArrayLike) -> float:
        """The mean loss on these samples."""
        trained = self._trained
        x = given.check_tokens(x, trained.shape)
        samples, rest = given.check_labels(trained.head, x, labels, trained.constant)
        losses = samples.loss(trained.head.sample_loss).value(trained.logits(samples.x))
        return float(np.mean(losses + rest))

    def row(self) -> dict[str, Any]:
        """The scalars. The caveats are one string, and their kinds another."""
        n, d = len(self.left_out_losses), len(self.query_key)
        scalars = {k: v for k, v in vars(self).items() if isinstance(v, float | int)}
        return {"d": d, "n": n, "alpha": n / d**2} | scalars | columns(self.caveats)


@dataclass(frozen=True)
class _TrainedHead:
    """What `scoring` applies to tokens of this `shape`, once they have their `constant`."""

    head: Head
    scoring: Scoring
    shape: tuple[int, ...]
    constant: float
    weights: Array

    def logits(self, x: Array) -> Array:
        return self.scoring.scores(self.weights, x, self.head.beta)

    def exported(self, factors: tuple[Array, ...], S: Array) -> dict[str, Array]:
        """Queries and keys whose product over √p is the logits. A direct student's keys are x."""
        (T, d), size = self.shape, S.shape[1]
        sides = factors or (size * S, np.eye(size)[None])
        query, key = (sides[k][0] * math.sqrt(self.head.beta / size) for k in (0, -1))
        arrays = {"query": query[:d], "key": key[:d]}
        arrays |= {"query_bias": self.constant * query[-1], "key_bias": self.constant * key[-1]}
        if self.scoring.K.any():
            centres = self.logits(np.zeros((1, T, size), np.float32))[0]
            arrays["mask"] = np.where(self.head.sample_loss.visible(T), centres, -np.inf)[..., 0]
        return {name: array.astype(np.float32) for name, array in arrays.items()}


def fit(
    x: ArrayLike,
    labels: ArrayLike,
    weight_decay: float | str | Iterable[float] = "best",
    *,
    model: str = "tied",
    width: float = 1.0,
    loss: str | Loss = "square",
    task: str = "seq2lab",
    causal: bool = False,
    beta: float = 1.0,
    rotary: float | Rotary | None = None,
    regulariser: Penalty | None = None,
    bias: bool = False,
    centre: bool = False,
    seed: int = 0,
    tol: float = DEFAULT_TOL,
    max_steps: int | None = None,
) -> Fit:
    """Train one head with logits β x_aᵀ S x_b/√d, and estimate its error on new samples.

    The arguments not listed here are those of `Problem` and of `simulate`. Caveats give a warning.

    Args:
        x: the tokens, (n, T, d), of any mean and covariance. Samples should be independent.
        labels: attention matrices, (n, T, T); logits for the linear loss or a `Loss`; or for
            "seq2seq" the attended tokens, (n, T, d).
        weight_decay: λ; a list to choose from; or "best", which lowers it step by step until the
            left-out error has stopped falling in the tokens' quiet directions too. The least wins.
        bias: whether queries and keys have biases. They are penalised as the weights of one more
            entry of each token, as large as a typical entry.
        centre: whether to subtract the mean of the scores, as `simulate` does.
        seed: fixes the start, and the random signs behind the left-out error.
    """
    x = given.check_tokens(x)
    n, T, d = x.shape
    check_integer("the number of samples", n, MIN_SAMPLES, 10**9)
    size = check_integer("d, the last axis of x,", d, 2, limits.MAX_D) + check_flag("bias", bias)
    head = Head(
        weight_decay=1,
        model=model,
        width=width,
        beta=beta,
        loss=loss,
        task=task,
        causal=causal,
        rotary=as_rotary(rotary),
        regulariser=regulariser,
    )
    head.check_tokens(check_integer("tokens", T, 1, MAX_TOKENS))
    limits.check_student(head, d)
    fingerprints(head, T, size)
    # With these the weights of longer tokens keep their columns, their logits and their penalty.
    head = replace(head, width=round(width * d) / size or width, beta=beta * size / d)
    options, centre = Options(tol=tol, max_steps=max_steps), check_flag("centre", centre)
    decays, seed = _decays(weight_decay), check_integer("seed", seed, 0, MAX_SEED)
    needed = limits.fit_bytes(head, T, size, n) + bias * x.nbytes + 64 * n * T * T
    limits.check_fits(needed, f"a fit of {n:,} samples with d = {d}")
    scale = math.sqrt(np.einsum("nai,nai->n", x, x).sum(dtype=float) / x.size)
    check_number("the root mean square of x", scale, 1e-6, 1e6)
    samples, rest = given.check_labels(head, x, labels, bias * scale)

    fitter, repeated = Fitter(head, samples, centre, options, seed), given.repeats(x)

    def fit_at(decay: float) -> Fit:
        objective, end = fitter.fit(decay)
        left, (V, S) = fitter.left_out(objective, end), end.point[:2]
        trained = _TrainedHead(head, fitter.scoring, (T, d), bias * scale, objective.weights(V, S))
        losses = left.losses + rest
        return Fit(
            weight_decay=float(decay),
            train_error=float(np.mean(left.fitted + rest)),
            left_out_error=float(losses.mean()),
            standard_error=math.hypot(losses.std() / n**0.5, left.doubt),
            leverage=left.leverage,
            converged=end.status in AT_REST,
            passes=objective.passes,
            caveats=_caveats(left, losses.mean(), repeated),
            left_out_losses=losses,
            weights=trained.exported(objective.student.factors(V), S),
            query_key=S[0, :d, :d] * math.sqrt(size / d),
            _trained=trained,
        )

    quiet = 0.0
    if not decays:
        top, reach = 2 * fitter.balance(), fitter.reach()
        decays, quiet = list(top * _STEP ** np.arange(_STEPS + math.log(reach, _STEP))), top * reach
    best = _search(fit_at, decays, quiet)
    for caveat in best.caveats:
        warn(caveat, CaveatWarning)
    return best


def _search(fit_at: Callable[[float], Fit], decays: list[float], quiet: float) -> Fit:
    """The fit of least left-out error, with the path. It ends after two steps of no gain.

    A mean or a few loud coordinates are learned long before the rest, and the error then rests on
    a plateau. So it ends only below the weight decay `quiet`, or near interpolation; at 0, never.
    """
    with progress("fit", len(decays)) as advance:
        best, stale = fit_at(decays[0]), 0
        rows = [best.row()]
        for decay in decays[1:]:
            advance(note=f"left-out error {best.left_out_error:.4g} at λ = {best.weight_decay:.3g}")
            rows.append((found := fit_at(decay)).row())
            gain = best.left_out_error - found.left_out_error
            best = found if gain >= 0 else best
            # While S = 0 there is no gain, but the search must go on.
            scale = min(abs(best.left_out_error), rows[0]["left_out_error"] - best.left_out_error)
            useful = gain > _LEAST_GAIN * abs(scale) or not found.query_key.any()
            stale = 0 if useful else stale + 1
            # The path should pass its minimum, so the smallest gains still earn some more steps.
            settled = stale >= (4 if best is found else 2)
            if settled and quiet and (decay < quiet or found.leverage > LEVERAGE_LIMIT):
                break
    at_top = best.weight_decay == decays[0] and bool(best.query_key.any())
    text = "The least left-out error is at an end of the weight decays tried."
    edge = when(len(rows) > 1 and (at_top or not stale), "edge", text)
    return replace(best, caveats=(*best.caveats, *edge), _rows=rows)


def _decays(weight_decay: object) -> list[float]:
    """The weight decays to try, largest first, or none for "best"."""
    if isinstance(weight_decay, str):
        check_choice("weight_decay, if no number,", weight_decay, ["best"])
        return []
    values = grid.as_list("weight_decay", weight_decay)
    return sorted({check_number("weight_decay", v, 1e-20, 1e20) for v in values}, reverse=True)


def _caveats(left: LeftOut, error: float, repeated: int) -> tuple[Caveat, ...]:
    return (
        *when(
            not left.at_rest,
            "unconverged",
            "The fit, or the one that measures its left-out error, did not converge; raise "
            "max_steps or the weight decay.",
        ),
        *when(
            left.leverage > LEVERAGE_LIMIT,
            "interpolation",
            f"The fit nearly interpolates (its leverage is {left.leverage:.2f}), so the left-out "
            "error, and a weight decay chosen by it, may be far off.",
        ),
        *when(
            repeated > REPEAT_LIMIT * len(left.losses),
            "repeats",
            f"{repeated} samples repeat or overlap another, which stays in when they are left out, "
            "so the left-out error is too low.",
        ),
        *when(
            left.doubt > DOUBT_LIMIT * abs(error),
            "sampling",
            f"Few samples decide the left-out error: another seed may move it by {left.doubt:.2g}.",
        ),
    )
