"""Product grids, with their size checked before they are built."""

import itertools
import math
from collections.abc import Iterable, Mapping
from typing import Any

from hdattention.support.errors import InputError

MAX_POINTS = 100_000


def is_axis(value: object) -> bool:
    """Whether `value` is a list of values (or a range, an array…) and not one value."""
    scalar = isinstance(value, str | bytes | Mapping) or _has_no_axes(value)
    return isinstance(value, Iterable) and not scalar


def as_list(name: str, value: Any) -> list[Any]:
    """One value, or a list of them, as a list."""
    if not is_axis(value):
        return [value.item() if _has_no_axes(value) else value]
    values = list(itertools.islice(value, MAX_POINTS + 1))  # it may have no end
    if not 0 < len(values) <= MAX_POINTS:
        found = "more" if values else "an empty list"
        raise InputError(f"{name} must have 1 to {MAX_POINTS} values, not {found}")
    return values


def _has_no_axes(value: object) -> bool:
    """Whether it is one number in the form of an array or a tensor."""
    return getattr(value, "ndim", None) == 0


def check_size(points: int) -> None:
    if points > MAX_POINTS:
        raise InputError(f"a grid may have at most {MAX_POINTS} points, not {points}: split it")


def product(axes: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Every combination of the axes' values. The last axis changes fastest."""
    lists = [as_list(name, value) for name, value in axes.items()]
    check_size(math.prod(map(len, lists)))
    return [dict(zip(axes, point, strict=True)) for point in itertools.product(*lists)]
