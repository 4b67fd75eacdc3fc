"""One head fitted to the reader's own arrays, with its error and no test set."""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from hdattention.fitting import given
from hdattention.fitting.fitter import Fitter, LeftOut
from hdattention.fitting.result import Fit, TrainedHead
from hdattention.fitting.search import LEVERAGE_LIMIT, Ladder, ladder_for, search
from hdattention.jobs import grid
from hdattention.model.covariances import MAX_D, MAX_TOKENS
from hdattention.model.head import Head
from hdattention.model.losses import Loss
from hdattention.model.penalties import Penalty
from hdattention.model.positions import Rotary, as_rotary
from hdattention.model.students import fingerprints
from hdattention.support.arrays import Array
from hdattention.support.caveats import Caveat, CaveatWarning, when
from hdattention.support.errors import check_choice, check_flag, check_integer, check_number
from hdattention.support.notices import warn
from hdattention.training import limits
from hdattention.training.checks import check_student
from hdattention.training.options import DEFAULT_TOL, MAX_SAMPLES, MAX_SEED, Options
from hdattention.training.stopping import AT_REST

_MIN_SAMPLES = 20  # Σ is a sum over random signs, and needs some of each
_DOUBT_LIMIT = 0.04  # of the left-out error
_REPEAT_LIMIT = 0.01  # of the samples
_BYTES_PER_SCORE = 64  # the eight float64 T × T matrices of a sample's left-out error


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

    The arguments not listed here are those of `Problem` and of `simulate`. Each caveat is also
    given as a `CaveatWarning`.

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
    check_integer("the number of samples", n, _MIN_SAMPLES, MAX_SAMPLES)
    check_integer("tokens", T, 1, MAX_TOKENS)
    check_integer("d, the last axis of x,", d, 2, MAX_D)
    bias, centre = check_flag("bias", bias), check_flag("centre", centre)
    size = d + 1 if bias else d
    head = Head(
        weight_decay=1,  # each fit sets its own
        model=model,
        width=width,
        beta=beta,
        loss=loss,
        task=task,
        causal=causal,
        rotary=as_rotary(rotary),
        regulariser=regulariser,
    )
    head.check_tokens(T)
    check_student(head, d)
    head = _for_longer_tokens(head, d, size)
    fingerprints(head, T, size)  # this refuses a function of the reader's that cannot be used
    options = Options(tol=tol, max_steps=max_steps)
    ladder = _given_ladder(weight_decay)
    seed = check_integer("seed", seed, 0, MAX_SEED)

    needed = limits.training_bytes(head, T, size, n) + _BYTES_PER_SCORE * n * T * T
    if bias:
        needed += x.nbytes  # the longer tokens are a copy
    limits.check_fits(needed, f"a fit of {n:,} samples with d = {d}")
    typical = math.sqrt(np.einsum("nai,nai->n", x, x).sum(dtype=float) / x.size)
    check_number("the root mean square of x", typical, 1e-6, 1e6)
    constant = typical if bias else 0.0
    samples, floor = given.check_labels(head, x, labels, constant)

    fitter = Fitter(head, samples, centre, options, seed)
    fit_at = partial(_fit_at, fitter, d, constant, floor, given.repeats(x))
    best = search(fit_at, ladder or ladder_for(fitter))
    for caveat in best.caveats:
        warn(caveat, CaveatWarning)
    return best


def _for_longer_tokens(head: Head, d: int, size: int) -> Head:
    """The head that has the same columns, logits and penalty on tokens with `size` entries."""
    p = max(round(head.width * d), 1)  # a direct student ignores it
    return replace(head, width=p / size, beta=head.beta * size / d)


def _given_ladder(weight_decay: object) -> Ladder | None:
    """The caller's weight decays, or None for "best"."""
    if isinstance(weight_decay, str):
        check_choice("weight_decay, if no number,", weight_decay, ["best"])
        return None
    values = grid.as_list("weight_decay", weight_decay)
    decays = {check_number("weight_decay", value, 1e-20, 1e20) for value in values}
    return Ladder(sorted(decays, reverse=True))


def _fit_at(
    fitter: Fitter, d: int, constant: float, floor: Array | float, repeated: int, decay: float
) -> Fit:
    """The fit at one weight decay, for tokens that had d entries before their `constant`."""
    objective, end = fitter.fit(decay)
    left = fitter.left_out(objective, end)
    losses = left.losses + floor

    weights = objective.weights(end.point.V, end.point.S)
    trained = TrainedHead(
        fitter.head, fitter.scoring, (fitter.samples.tokens, d), constant, weights
    )
    # There is one head.
    (S,), factors = end.point.S, [factor[0] for factor in objective.student.factors(end.point.V)]
    return Fit(
        weight_decay=float(decay),
        train_error=float(np.mean(left.fitted + floor)),
        left_out_error=float(losses.mean()),
        standard_error=math.hypot(losses.std() / math.sqrt(len(losses)), left.doubt),
        leverage=left.leverage,
        converged=end.status in AT_REST,
        passes=objective.passes,
        caveats=_caveats(left, losses.mean(), repeated),
        left_out_losses=losses,
        weights=trained.exported(factors, S),
        query_key=S[:d, :d] * math.sqrt(len(S) / d),
        _trained=trained,
    )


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
            repeated > _REPEAT_LIMIT * len(left.losses),
            "repeats",
            f"{repeated} samples repeat or overlap another, which stays in when they are left out, "
            "so the left-out error is too low.",
        ),
        *when(
            left.doubt > _DOUBT_LIMIT * abs(error),
            "sampling",
            f"Few samples decide the left-out error: another seed may move it by {left.doubt:.2g}.",
        ),
    )
