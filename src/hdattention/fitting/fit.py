"""One head fitted to the reader's own arrays, with its error and no test set."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from hdattention.fitting import given, search
from hdattention.fitting.baseline import baseline_error, perfect_error
from hdattention.fitting.choice import METHODS, choose
from hdattention.fitting.fitter import Fitter
from hdattention.fitting.geometry import Geometry
from hdattention.fitting.groups import check_groups, find_groups
from hdattention.fitting.pace import Pace
from hdattention.fitting.reporting import Reporter
from hdattention.fitting.result import Fit
from hdattention.fitting.trials import LEFT_OUT, Trials
from hdattention.jobs import grid
from hdattention.jobs.progress import progress
from hdattention.model.covariances import MAX_D, MAX_TOKENS
from hdattention.model.head import Head
from hdattention.model.losses import Loss
from hdattention.model.penalties import Penalty
from hdattention.model.positions import Rotary, as_rotary
from hdattention.model.students import fingerprints, student_class
from hdattention.support.arrays import Array
from hdattention.support.caveats import CaveatWarning
from hdattention.support.errors import (
    InputError,
    check_choice,
    check_flag,
    check_integer,
    check_number,
)
from hdattention.support.notices import warn
from hdattention.training import limits
from hdattention.training.checks import check_student
from hdattention.training.options import DEFAULT_TOL, MAX_SAMPLES, MAX_SEED, Options

_MIN_SAMPLES = 20  # Σ is a sum over random signs, and needs some of each
_BYTES_PER_SCORE = 160  # float64 T × T matrices: a sample's logits in each trial, and its pull
_MAX_DECAY = 1e50  # and its inverse. That of a direct student goes as the tokens' fourth power


@runtime_checkable
class GroupedSamples(Protocol):
    """Samples that unpack as `x, labels`, and know their groups."""

    @property
    def groups(self) -> ArrayLike | None: ...

    def __iter__(self) -> Iterator[ArrayLike]: ...


def fit(
    x: ArrayLike | GroupedSamples,
    labels: ArrayLike | None = None,
    weight_decay: float | str | Iterable[float] = "best",
    *,
    groups: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    method: str = "auto",
    model: str = "untied",
    width: float | str | Iterable[float] = 1.0,
    loss: str | Loss = "square",
    task: str = "seq2lab",
    causal: bool | None = None,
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
        x: the tokens, (n, T, d), of any mean and covariance. Or what a model's `samples` gives,
            which has the labels and the groups too.
        labels: attention matrices, (n, T, T); logits for the linear loss or a `Loss`; or for
            "seq2seq" the attended tokens, (n, T, d).
        weight_decay: λ; a list to choose from; or "best", which brackets the least error.
        groups: a number or a string for each sample, such as its document. The error is then that
            on a new group. Samples that nearly repeat or overlap are grouped in any case.
        mask: (n, T), false or 0 where a token is padding.
        method: how the error is estimated. "left out" takes one more fit, and "folds" ten. "auto"
            checks the first against the second, and goes by folds wherever it is in doubt.
        width: p/d; a list to choose from; or "best", which halves it from 1 until the error rises.
        causal: by default, whether the labels are.
        bias: whether queries and keys have biases. They are penalised as the weights of one more
            entry of each token, as large as a typical entry.
        centre: whether to subtract the mean of the scores, as `simulate` does.
        seed: fixes the start, and the random signs behind the left-out error.
    """
    x, labels, groups = _unpacked(x, labels, groups)
    sequences = given.check_tokens(x, mask)
    n, T, d = sequences.x.shape
    check_integer("the number of samples", n, _MIN_SAMPLES, MAX_SAMPLES)
    check_integer("tokens", T, 1, MAX_TOKENS)
    check_integer("d, the last axis of x,", d, 2, MAX_D)
    named = None if groups is None else check_groups(groups, n)
    if check_choice("method", method, METHODS) == LEFT_OUT and named is not None:
        raise InputError("method='left out' cannot leave out whole groups; give x and labels alone")
    bias, centre = check_flag("bias", bias), check_flag("centre", centre)
    options = Options(tol=tol, max_steps=max_steps)
    decays = _values("weight_decay", weight_decay, 1 / _MAX_DECAY, _MAX_DECAY)
    seed = check_integer("seed", seed, 0, MAX_SEED)

    head = Head(
        weight_decay=1,  # each fit sets its own
        model=model,
        beta=beta,
        loss=loss,
        task=task,
        rotary=as_rotary(rotary),
        regulariser=regulariser,
    )
    head.check_tokens(T)
    if causal is None:
        causal = given.looks_causal(head, sequences, labels)
    head = replace(head, causal=causal)
    listed_widths = _values("width", width, 0, math.inf)
    size = d + 1 if bias else d
    heads = _heads(head, listed_widths or _halvings(head, d), T, d, size)

    needed = limits.training_bytes(heads[0].head, T, size, n) + _BYTES_PER_SCORE * n * T * T
    if bias:
        needed += sequences.x.nbytes  # the longer tokens are a copy
    limits.check_fits(needed, f"a fit of {n:,} samples with d = {d}")
    typical = _root_mean_square(sequences.x)
    constant = typical if bias else 0.0
    data = given.check_labels(head, sequences, labels, constant)
    geometry, found_groups = Geometry(data.samples.x), find_groups(sequences.x, named)
    baseline, perfect = baseline_error(data), perfect_error(data)

    fits: list[Fit] = []
    with progress("fit", 1) as advance:
        pace = Pace(advance, rounds=len(heads))
        for each in heads:
            fitter = Fitter(each.head, data, geometry, centre, options, seed, pace)
            trials = Trials(fitter, found_groups, perfect)
            reporter = Reporter(trials, each.width, d, constant, baseline)
            fits.append(reporter.fit(choose(trials, decays, method)))
            if listed_widths is None and _is_too_narrow(fits, perfect):
                break
    best = _narrowest_of_the_best(fits, perfect)
    for caveat in best.caveats:
        warn(caveat, CaveatWarning)
    return best


@dataclass(frozen=True)
class _Candidate:
    """A `width` as the caller counts it, and the head that is trained for it."""

    width: float
    head: Head


def _unpacked(
    x: ArrayLike | GroupedSamples, labels: ArrayLike | None, groups: ArrayLike | None
) -> tuple[ArrayLike, ArrayLike, ArrayLike | None]:
    """The tokens, the labels and the groups, from arrays or from one object that has them all."""
    if not isinstance(x, GroupedSamples):
        if labels is None:
            raise InputError("labels must be given, unless x is what a model's samples() gives")
        return x, labels, groups
    if labels is not None:
        raise InputError("these samples have their labels; give a weight decay as weight_decay=")
    tokens, own_labels = x
    # The windows of one text say nothing of another, so the error is then for more of that text.
    if groups is None and x.groups is not None and len(np.unique(np.asarray(x.groups))) > 1:
        groups = x.groups
    return tokens, own_labels, groups


def _values(name: str, given_values: object, least: float, most: float) -> list[float] | None:
    """The caller's values, largest first, or None for "best"."""
    if isinstance(given_values, str):
        check_choice(f"{name}, if no number,", given_values, ["best"])
        return None
    values = grid.as_list(name, given_values)
    return sorted({check_number(name, value, least, most) for value in values}, reverse=True)


def _halvings(head: Head, d: int) -> list[float]:
    """The widths of d columns, of half as many and so on. Those that turn must come in pairs."""
    if not student_class(head).factored:
        return [1.0]
    possible = list(range(1, d + 1))
    if head.rotary:
        turning = {p: head.rotary.turning(p) for p in possible}
        possible = [p for p, r in turning.items() if r > 0 and r % 2 == 0] or [d]
    wanted = [d / 2**times for times in range(d.bit_length())]
    columns = {min(possible, key=lambda p: abs(p - each)) for each in wanted}
    return [p / d for p in sorted(columns, reverse=True)]


def _heads(head: Head, widths: list[float], T: int, d: int, size: int) -> list[_Candidate]:
    """Heads with these widths at d, and the same logits and penalty on tokens of `size` entries."""
    if len(widths) > 1 and not student_class(head).factored:
        raise InputError(f"width must be one number for the model {head.model!r}, which has none")
    candidates = []
    for width in widths:
        check_student(replace(head, width=width), d)
        p = max(round(width * d), 1)  # a direct student ignores it
        longer = replace(head, width=p / size, beta=head.beta * size / d)
        fingerprints(longer, T, size)  # this refuses a function of the reader's that cannot be used
        candidates.append(_Candidate(width, longer))
    return candidates


def _root_mean_square(x: Array) -> float:
    typical = math.sqrt(np.einsum("nai,nai->n", x, x).sum(dtype=float) / x.size)
    return check_number("the root mean square of x", typical, 1e-6, 1e6)


def _least_error(fits: list[Fit]) -> float:
    return float(np.fmin.reduce([each.left_out_error for each in fits]))


def _is_too_narrow(fits: list[Fit], perfect: float) -> bool:
    """Whether the last of the fits, which grow narrower, is clearly worse than an earlier one."""
    least = _least_error(fits)
    return fits[-1].left_out_error > least + search.CLEAR_RISE * abs(least - perfect)


def _narrowest_of_the_best(fits: list[Fit], perfect: float) -> Fit:
    """With the path of all. Columns that the weight decay leaves unused make no difference."""
    least = _least_error(fits)
    enough = least + search.NO_GAIN * abs(least - perfect)
    best = [each for each in fits if each.left_out_error <= enough] or fits
    return replace(best[-1], _rows=[row for each in fits for row in each._rows])
