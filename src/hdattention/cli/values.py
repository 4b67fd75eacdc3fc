"""From the text of an option to the values that it stands for."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from hdattention.jobs import grid
from hdattention.support.errors import InputError, check_integer

Given = dict[str, list[Any]]
SYNTAX = (
    "A grid option takes a list (0.1,0.2,0.5), START:STOP:COUNT evenly spaced (0.1:1:10), "
    "the same on a log scale (1e-4:1e-1:4:log), or whole numbers FIRST..LAST (2..5)."
)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def parse(name: str, texts: list[str]) -> list[Any]:
    """The values of an option. What is not a number stays text, for the library to judge."""
    values: list[Any] = []
    for part in (part.strip() for text in texts for part in text.rstrip(",").split(",")):
        if whole := re.fullmatch(r"(-?\d{1,19})\.\.(-?\d{1,19})", part):
            if int(whole[1]) > int(whole[2]):
                raise InputError(f"{name} must be FIRST..LAST with FIRST ≤ LAST, not {part!r}")
            values += grid.as_list(name, range(int(whole[1]), int(whole[2]) + 1))
        elif ":" in part and name != "device":
            values += _spaced(name, part)
        else:
            values.append(_number(part))
    return grid.as_list(name, values)


def _number(text: str) -> int | float | str:
    try:
        return int(text) if re.fullmatch(r"[+-]?\d{1,19}", text) else float(text)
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
    spaced = (np.geomspace if log else np.linspace)(float(start), float(stop), count)
    return [float(f"{x:.12g}") for x in spaced]  # so that 0.3 here is the 0.3 of a stored list


@contextmanager
def spelled_as_options(names: list[str]) -> Iterator[None]:
    """The library's messages start with the name of a field; make it the name of the option."""
    try:
        yield
    except InputError as error:
        name, _, rest = str(error).partition(" ")
        if name not in names:
            raise
        raise InputError(f"{flag(name)} {rest}") from None
