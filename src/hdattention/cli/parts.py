"""From options to the parts of a problem that are more than a number: targets and tokens."""

from collections.abc import Iterator
from contextlib import contextmanager

from hdattention.cli.values import Given, flag
from hdattention.experiments.running import grid
from hdattention.model.reader.files import read_array
from hdattention.model.targets import (
    Eigenvalues,
    MarchenkoPastur,
    Matrix,
    PowerLaw,
    Product,
    Target,
)
from hdattention.model.tokens import Tokens
from hdattention.support.errors import InputError, check_name, check_number

_TARGETS = ("kappa0", "gamma", "product", "target_file", "matrix_file")


def take_targets(given: Given, words: dict[str, str]) -> list[Target]:
    """Take the options that choose targets out of `given`. A power law takes `d` with it."""
    _refuse_several("a target", [name for name in _TARGETS if name in given | words])
    name = check_name(words.get("name"))
    targets: list[Target]
    if "target_file" in words:
        with _blaming("target_file"):
            targets = [Eigenvalues.from_file(words["target_file"], name=name)]
    elif "matrix_file" in words:
        with _blaming("matrix_file"):
            targets = [Matrix(read_array(words["matrix_file"]), name=name)]
    elif "product" in given:
        ranks = [check_number("product", rank, 1e-6, 1e3) for rank in given.pop("product")]
        targets = [Product(rank, name=name) for rank in ranks]
    elif "gamma" in given:
        if "d" not in given:
            raise InputError("--gamma needs --d, the number of eigenvalues of the power law")
        pairs = grid.product({"gamma": given.pop("gamma"), "d": given.pop("d")})
        targets = [PowerLaw(**pair, name=name) for pair in pairs]
    else:
        targets = [MarchenkoPastur(kappa0, name=name) for kappa0 in given.pop("kappa0", [0.5])]
    if name and len(targets) > 1:
        raise InputError(f"name is for one target, but these options give {len(targets)}")
    return targets


def inputs(given: Given, words: dict[str, str]) -> Given:
    """The laws of the tokens, if a file has a say in them."""
    if "tokens_file" in words:
        others = [name for name in ("inputs", "covariance_file") if name in given | words]
        _refuse_several("the tokens", ["tokens_file", *others[:1]])
        with _blaming("tokens_file"):
            return {"inputs": [Tokens.from_array(read_array(words["tokens_file"]))]}
    if "covariance_file" in words:
        laws = [Tokens(law).law for law in given.get("inputs", ["gaussian"])]
        with _blaming("covariance_file"):
            covariance = read_array(words["covariance_file"])
            return {"inputs": [Tokens(law, covariance) for law in laws]}
    return {}


def _refuse_several(what: str, names: list[str]) -> None:
    if len(names) > 1:
        options = " and ".join(map(flag, names))
        raise InputError(f"{options} each choose {what}: give only one of them")


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{flag(name)}: {error}") from None
