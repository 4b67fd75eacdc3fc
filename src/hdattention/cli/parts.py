"""From options to the parts of a problem that are more than a number."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from hdattention.cli.values import Given, flag
from hdattention.jobs import grid
from hdattention.model.files.reading import read_array, read_covariance
from hdattention.model.positions import Rotary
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
_TOKENS = ("tokens_file", "inputs", "covariance_file", "positions", "positions_file")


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
            targets = [Matrix(read_array(words["matrix_file"], "a matrix"), name=name)]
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
    """The laws of the tokens, if more than their names has a say. It takes `positions` out."""
    named = [name for name in _TOKENS if name in given | words]
    if "tokens_file" in named:
        _refuse_several("the tokens", named[:2])
        with _blaming("tokens_file"):
            array = read_array(words["tokens_file"], "tokens")
            length = {"tokens": given.get("tokens", [array.shape[1]])} if array.ndim == 3 else {}
            return {"inputs": [Tokens.from_array(array)], **length}
    _refuse_several("the positions", [name for name in named if name.startswith("positions")])
    if set(named) <= {"inputs"}:
        return {}
    arrays: dict[str, Any] = {}
    for part in ("covariance", "positions"):
        if path := words.get(f"{part}_file"):
            with _blaming(f"{part}_file"):
                arrays[part] = (
                    read_covariance(path) if part == "covariance" else read_array(path, "a matrix")
                )
                Tokens(**{part: arrays[part]})
    axes = {"law": given.get("inputs", ["gaussian"]), "positions": given.pop("positions", [None])}
    K = arrays.get("positions", 0)
    length = {"tokens": given.get("tokens", [len(K)])} if np.ndim(K) == 2 else {}
    return {"inputs": [Tokens(**each | arrays) for each in grid.product(axes)], **length}


def rotary(given: Given) -> Given:
    """The rotations that the bases and fractions give. It takes `rotary_fraction` out."""
    if "rotary" not in given:
        if "rotary_fraction" in given:
            raise InputError("--rotary-fraction needs --rotary, the base")
        return {}
    axes = {"base": given["rotary"], "fraction": given.pop("rotary_fraction", [1])}
    with _blaming("rotary"):
        made = [None if each["base"] == "none" else Rotary(**each) for each in grid.product(axes)]
    return {"rotary": list(dict.fromkeys(made))}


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
