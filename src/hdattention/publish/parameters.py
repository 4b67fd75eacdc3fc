"""Checks a reader's parameters against a chapter's, which papermill would only warn about."""

import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from hdattention.publish.execution import Execution
from hdattention.publish.sources import Chapter
from hdattention.support.errors import InputError, check_choice


def prepare(
    chapter: Chapter, profile: str, given: Mapping[str, Any] | None, store: str | Path
) -> Execution:
    """A run with a reader's parameters, among which a store takes the place of `store`."""
    values = resolve(chapter, profile, given or {})
    folder = Path(values.pop("store", store))
    return Execution(chapter, profile, values, folder)


def resolve(chapter: Chapter, profile: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """The profile's values and then the given ones, each of the same kind as its default."""
    values = {}
    for name, value in {**chapter.profile(profile), **given}.items():
        check_choice(f"a parameter of {chapter.name}", name, chapter.defaults)
        default = chapter.defaults[name]
        try:
            values[name] = _like([default], value)
        except (ValueError, OverflowError):
            raise InputError(f"{name} must be {_kind(default)}, not {value!r:.60}") from None
    return values


def _like(examples: list[Any], value: Any) -> Any:
    """`value` as the kind of thing that `examples` are; ValueError if it is not one."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if examples and all(isinstance(example, str) for example in examples):
        if not isinstance(value, str | os.PathLike):
            raise ValueError
        return os.fspath(value)
    if examples and all(isinstance(example, list | tuple) for example in examples):
        items = list(value) if isinstance(value, list | tuple | range) else [value]
        inner = [item for example in examples for item in example]
        if inner and not items:
            raise ValueError
        return [_like(inner, item) for item in items]

    if examples and all(isinstance(example, bool) for example in examples):
        if not isinstance(value, bool):
            raise ValueError
    elif examples and all(isinstance(example, int | float) for example in examples):
        if isinstance(value, str):  # a profile's YAML takes 1e-3 for text
            value = float(value)
        if type(value) not in (int, float) or not math.isfinite(value):
            raise ValueError
        if value < 0 <= min(examples):
            raise ValueError
        if all(isinstance(example, int) for example in examples):
            if value != int(value):
                raise ValueError
            return int(value)
        return float(value)
    elif examples and all(isinstance(example, dict) for example in examples):
        if not isinstance(value, dict):
            raise ValueError
        inner = [item for example in examples for item in example.values()]
        return {key: _like(inner, item) for key, item in value.items()}
    return value


def _kind(default: Any) -> str:
    if isinstance(default, bool):
        return "true or false"
    if isinstance(default, int | float):
        kind = "a whole number" if isinstance(default, int) else "a finite number"
        return kind + (" of at least 0" if default >= 0 else "")
    return "text" if isinstance(default, str) else f"of the same kind as {default!r:.80}"
