"""Checks a reader's parameters against a chapter's, which papermill would only warn about."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hdattention.support.errors import InputError, check_choice
from hdattention_book.execution import Execution
from hdattention_book.sources import Chapter

_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_KINDS = {bool: "true or false", int: "a whole number", float: "a finite number", str: "text"}


def prepare(chapter: Chapter, profile: str, given: Mapping[str, Any], store: Path) -> Execution:
    """A run with the profile's values and then the given ones, each of its default's kind.

    A store among them takes the place of `store`.
    """
    values, defaults = {}, chapter.defaults
    for name, value in {**chapter.profile(profile), **given}.items():
        default = defaults[check_choice(f"a parameter of {chapter.name}", name, defaults)]
        try:
            values[name] = _like([default], value)
        except (ValueError, TypeError, KeyError, AttributeError, OverflowError):
            kind = _KINDS.get(type(default), f"of the same kind as {default!r:.80}")
            kind += " of at least 0" * (type(default) in (int, float) and default >= 0)
            raise InputError(f"{name} must be {kind}, not {value!r:.60}") from None
    store = Path(values.pop("store", store))
    return Execution(chapter, profile, values, store, cold=not any(store.glob("*")))


def _like(examples: list[Any], value: Any) -> Any:
    """`value` as the kind of thing that `examples` are. It raises if it is not one."""
    kinds = set(map(type, examples))
    if kinds == {str} and not isinstance(value, str):
        raise ValueError
    if kinds == {bool}:
        return _TRUTH[str(value).lower()]
    if kinds == {dict}:
        inner = [item for example in examples for item in example.values()]
        return {key: _like(inner, item) for key, item in value.items()}
    if kinds and kinds <= {list, tuple}:
        items = value if isinstance(value, list | tuple) else [value]
        inner = [item for example in examples for item in example]
        if inner and not items:
            raise ValueError
        return [_like(inner, item) for item in items]
    if kinds and kinds <= {int, float}:
        number = float(str(value))  # refuses True, and reads the 1e-3 that YAML takes for text
        if (
            not math.isfinite(number)
            or number < 0 <= min(examples)
            or (kinds == {int} and number % 1)
        ):
            raise ValueError
        return int(number if isinstance(value, str) else value) if kinds == {int} else number
    return value
