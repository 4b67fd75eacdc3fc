"""From the text of an option to the values that it stands for."""

import math
import re
from typing import Any

import numpy as np

from hdattention.jobs import grid
from hdattention.support.errors import InputError, check_integer

SYNTAX = (
    "A grid option takes a list (0.1,0.2,0.5), START:STOP:COUNT evenly spaced (0.1:1:10), "
    "the same on a log scale (1e-4:1e-1:4:log), or whole numbers FIRST..LAST (2..5)."
)
_INTEGER = r"[+-]?\d{1,19}"  # the digits of a 64-bit integer; anything longer is read as a float
_RANGE = re.compile(rf"({_INTEGER})\.\.({_INTEGER})")


def parse(name: str, texts: list[str]) -> list[Any]:
    """The values of an option. What is not a number stays text, for the library to judge."""
    values: list[Any] = []
    for text in texts:
        for part in text.rstrip(",").split(","):
            values += _values_of(name, part.strip())
    return grid.as_list(name, values)


def _values_of(name: str, part: str) -> list[Any]:
    whole = _RANGE.fullmatch(part)
    if whole:
        first, last = int(whole[1]), int(whole[2])
        if first > last:
            raise InputError(f"{name} must be FIRST..LAST with FIRST ≤ LAST, not {part!r}")
        return grid.as_list(name, range(first, last + 1))
    if ":" in part and name != "device":  # which may be cuda:0
        return _spaced(name, part)
    return [_number(part)]


def _number(text: str) -> int | float | str:
    try:
        return int(text) if re.fullmatch(_INTEGER, text) else float(text)
    except ValueError:
        return text


def _spaced(name: str, text: str) -> list[float]:
    log = text.endswith(":log")
    numbers = [_number(part) for part in text.removesuffix(":log").split(":")]
    finite = [x for x in numbers if not isinstance(x, str) and math.isfinite(x)]
    if not len(numbers) == len(finite) == 3 or (log and min(finite[:2]) <= 0):
        raise InputError(
            f"{name} must be START:STOP:COUNT, or START:STOP:COUNT:log with both ends above 0, "
            f"not {text!r}"
        )
    start, stop, count = finite
    count = check_integer(f"{name} COUNT in {text!r}", count, 2, grid.MAX_POINTS)
    space = np.geomspace if log else np.linspace
    spaced = space(float(start), float(stop), count)
    return [float(f"{x:.12g}") for x in spaced]  # so that 0.3 here is the 0.3 of a stored list
