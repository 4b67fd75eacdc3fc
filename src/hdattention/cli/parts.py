"""From options to the fields of a problem, some of which are more than a number."""

from collections.abc import Iterator
from contextlib import contextmanager

from hdattention.cli.command import Axes, flag, given, text_of
from hdattention.cli.options import HeadOptions, ProblemOptions, TargetOptions, TokenOptions
from hdattention.jobs import grid
from hdattention.model.files.reading import read_array, read_covariance
from hdattention.model.positions import Rotary
from hdattention.model.problem import FIELDS
from hdattention.model.targets import (
    Eigenvalues,
    MarchenkoPastur,
    Matrix,
    PowerLaw,
    Product,
    Target,
)
from hdattention.model.tokens import Tokens
from hdattention.support.arrays import Array
from hdattention.support.errors import InputError, check_name, check_number

DEFAULT_KAPPA0 = 0.5
_RANKS = (1e-6, 1e3)  # those of a Product, whose own message would blame --kappa0


def problem_axes(options: ProblemOptions) -> Axes:
    """The values of each field that the options set, in the order of `Problem`'s fields."""
    axes = given(options, FIELDS)
    axes["target"] = _targets(options)
    axes |= _token_axes(options)
    axes |= rotary_axis(options)
    masks = {False: options.no_causal, True: options.causal}
    axes["causal"] = [causal for causal, was_asked in masks.items() if was_asked]
    return {name: axes[name] for name in FIELDS if axes.get(name)}


def dimension_axis(options: TargetOptions) -> Axes:
    """The values of d, unless each power law already has its own."""
    return {} if options.gamma else given(options, ["d"])


def rotary_axis(options: HeadOptions) -> Axes:
    """The rotations that the bases and fractions give, if any."""
    if not options.rotary:
        if options.rotary_fraction:
            raise InputError("--rotary-fraction needs --rotary, the base")
        return {}
    pairs = grid.product({"base": options.rotary, "fraction": options.rotary_fraction or [1]})
    with _blaming("rotary"):
        rotations = [None if pair["base"] == "none" else Rotary(**pair) for pair in pairs]
    return {"rotary": list(dict.fromkeys(rotations))}


def _targets(options: TargetOptions) -> list[Target]:
    _refuse_several(options, "a target", "kappa0", "gamma", "product", "target_file", "matrix_file")
    name = check_name(text_of(options, "name"))
    target_file, matrix_file = text_of(options, "target_file"), text_of(options, "matrix_file")
    targets: list[Target]
    if target_file is not None:
        with _blaming("target_file"):
            targets = [Eigenvalues.from_file(target_file, name=name)]
    elif matrix_file is not None:
        with _blaming("matrix_file"):
            targets = [Matrix(read_array(matrix_file), name=name)]
    elif options.product:
        ranks = [check_number("product", rank, *_RANKS) for rank in options.product]
        targets = [Product(rank, name=name) for rank in ranks]
    elif options.gamma:
        if not options.d:
            raise InputError("--gamma needs --d, the number of eigenvalues of the power law")
        pairs = grid.product({"gamma": options.gamma, "d": options.d})
        targets = [PowerLaw(**pair, name=name) for pair in pairs]
    else:
        ranks = options.kappa0 or [DEFAULT_KAPPA0]
        targets = [MarchenkoPastur(kappa0, name=name) for kappa0 in ranks]
    if name and len(targets) > 1:
        raise InputError(f"name is for one target, but these options give {len(targets)}")
    return targets


def _token_axes(options: TokenOptions) -> Axes:
    """The laws of the tokens, if more than their names has a say, and T, if a file tells it."""
    for other in ("inputs", "covariance_file", "positions", "positions_file"):
        _refuse_several(options, "the tokens", "tokens_file", other)
    _refuse_several(options, "the positions", "positions", "positions_file")

    tokens_file = text_of(options, "tokens_file")
    if tokens_file is not None:
        with _blaming("tokens_file"):
            x = read_array(tokens_file)
            axes: Axes = {"inputs": [Tokens.from_array(x)]}
        if x.ndim == 3:
            axes["tokens"] = options.tokens or [x.shape[1]]
        return axes

    C, K = _covariance(options), _correlation(options)
    if C is None and K is None and not options.positions:
        return {}
    laws = options.inputs or ["gaussian"]
    pairs = grid.product({"law": laws, "positions": options.positions or [K]})
    axes = {"inputs": [Tokens(**pair, covariance=C) for pair in pairs]}
    if K is not None and K.ndim == 2:
        axes["tokens"] = options.tokens or [len(K)]
    return axes


def _covariance(options: TokenOptions) -> Array | None:
    path = text_of(options, "covariance_file")
    if path is None:
        return None
    with _blaming("covariance_file"):
        C = read_covariance(path)
        Tokens(covariance=C)  # checked here, where the error can name the option
    return C


def _correlation(options: TokenOptions) -> Array | None:
    path = text_of(options, "positions_file")
    if path is None:
        return None
    with _blaming("positions_file"):
        K = read_array(path)
        Tokens(positions=K)
    return K


def _refuse_several(options: object, what: str, *names: str) -> None:
    chosen = given(options, names)
    if len(chosen) > 1:
        flags = " and ".join(map(flag, chosen))
        raise InputError(f"{flags} each choose {what}: give only one of them")


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{flag(name)}: {error}") from None
