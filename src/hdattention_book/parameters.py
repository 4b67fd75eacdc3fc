"""Checks a reader's parameters against a chapter's, which papermill would only warn about."""

import ast
import contextlib
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hdattention.cli.values import parse
from hdattention.support.errors import InputError, check_choice
from hdattention_book.execution import Execution
from hdattention_book.sources import Chapter, Parameters

_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_KINDS = {bool: "true or false", int: "a whole number", float: "a finite number", str: "text"}


def prepare(chapter: Chapter, profile: str, given: Parameters, store: Path) -> Execution:
    """A run with the profile's values and then the given ones, each of its default's kind.

    A store among them takes the place of `store`.
    """
    values, defaults = {}, chapter.defaults
    for name, value in {**chapter.profile(profile), **given}.items():
        default = defaults[check_choice(f"a parameter of {chapter.name}", name, defaults)]
        try:
            values[name] = _like([default], value)
        except (ValueError, TypeError, KeyError, AttributeError, OverflowError):
            raise InputError(f"{name} must be {_kind_of(default)}, not {value!r:.60}") from None
    store = Path(values.pop("store", store))
    return Execution(chapter, profile, values, store, cold=not any(store.glob("*")))


def from_text(chapter: Chapter, texts: Mapping[str, str]) -> Parameters:
    """The values of parameters that were typed in a command, for `prepare` to judge."""
    return {
        name: _value(name, text, chapter.defaults.get(name, "")) for name, text in texts.items()
    }


def _value(name: str, text: str, default: object) -> object:
    """`text` in the syntax of the other commands. A list may also stand in brackets."""
    if isinstance(default, str):
        return text
    if re.match(r"\s*(\{|\[\s*[\[(])", text):  # a table, for which that syntax has no form
        with contextlib.suppress(ValueError, SyntaxError):
            return ast.literal_eval(text.strip())
    bare = re.sub(r"^\[(.*)\]$", r"\1", text.strip()).strip()
    unquoted = re.sub("[\"']", "", bare)
    items = parse(name, [unquoted]) if bare else []
    if isinstance(default, list | tuple):
        return items
    return items[0] if len(items) == 1 else text


def _kind_of(default: Any) -> str:
    kind = _KINDS.get(type(default), f"of the same kind as {default!r:.80}")
    if type(default) in (int, float) and default >= 0:
        return f"{kind} of at least 0"
    return kind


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
        return _number(value, whole=kinds == {int}, signed=min(examples) < 0)
    return value


def _number(value: object, whole: bool, signed: bool) -> float:
    number = float(str(value))  # refuses True, and reads the 1e-3 that YAML takes for text
    if not math.isfinite(number) or (number < 0 and not signed):
        raise ValueError
    if not whole:
        return number
    if not number.is_integer():
        raise ValueError
    return value if isinstance(value, int) else int(number)  # a float would round a long seed
