"""The errors that the library raises on purpose, and the checks behind them."""

import importlib
import math
import os
from collections.abc import Callable, Collection
from fractions import Fraction
from numbers import Integral, Real
from pathlib import Path
from types import ModuleType
from typing import Any

# How much of a value a message shows.
_MOST_DIGITS = 40
_MOST_CHARACTERS = 60


class InputError(ValueError):
    """A value or file that cannot be used. The message is one line: what, and what is allowed."""


class ConvergenceError(RuntimeError):
    """The equations were not solved to the stated residual, so there is no result."""


def check_number(
    name: str, value: object, low: float, high: float = math.inf, *, above: bool = False
) -> float:
    """Return `value` as a finite float in [low, high], or in (low, high] if `above`."""
    number = _as_float(value)
    high_enough = number > low if above else number >= low
    if math.isfinite(number) and high_enough and number <= high:
        return number + 0.0  # -0.0 would get a store key of its own
    allowed = f"above {low:g}" if above else f"of at least {low:g}"
    if high < math.inf:
        allowed += f" and at most {high:g}"
    raise InputError(f"{name} must be a finite number {allowed}, not {shown(value)}")


def check_integer(name: str, value: object, low: int, high: int) -> int:
    """Return `value` as an int in [low, high]. A float such as 1e5 counts if it is whole."""
    number = _as_float(value)
    if math.isfinite(number):
        whole = int(value) if isinstance(value, Integral) else int(number)
        if whole == value and low <= whole <= high:
            return whole
    raise InputError(f"{name} must be a whole number from {low} to {high}, not {shown(value)}")


def check_choice(name: str, value: object, choices: Collection[str]) -> str:
    """Return `value` if it is one of `choices`."""
    if isinstance(value, str) and value in choices:
        return str(value)
    raise InputError(f"{name} must be one of {', '.join(choices)}, not {shown(value)}")


def check_flag(name: str, value: object) -> bool:
    """Return `value` as a bool, if it is Python's or NumPy's."""
    if type(value).__name__ in ("bool", "bool_"):  # by name, so that this file needs no NumPy
        return bool(value)
    raise InputError(f"{name} must be true or false, not {shown(value)}")


def settle(
    instance: object, check: Callable[..., Any], names: list[str], *limits: Any, **options: Any
) -> None:
    """Check these fields of a frozen dataclass, and give it their checked values."""
    for name in names:
        vars(instance)[name] = check(name, getattr(instance, name), *limits, **options)


def check_name(name: object) -> str | None:
    """Return `name` if it is None or one line of text."""
    if name is None or (isinstance(name, str) and name.strip() and name.isprintable()):
        return name
    raise InputError(f"name must be one line of text, not {shown(name)}")


def check_path(name: str, path: object, what: str) -> Path:
    """Return `path` with ~ expanded, if the system could have a file of that name."""
    try:
        if isinstance(path, str | os.PathLike) and str(path).strip():
            expanded = os.path.expanduser(path)
            if b"\0" not in os.fsencode(expanded):
                return Path(expanded)
    except (ValueError, TypeError):  # the name cannot be encoded
        pass
    text = shown(str(path) if isinstance(path, Path) else path)
    raise InputError(f"{name} must be {what}, not {text}")


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(
            f"this needs {error.name}: install hdattention with the '{extra}' extra "
            f"(in a checkout, pip install '.[{extra}]')"
        ) from error


def _as_float(value: object) -> float:
    """NaN for what is no real number, or is too large for a float."""
    if not isinstance(value, Real) or isinstance(value, bool):
        return math.nan
    try:
        return float(value)
    except OverflowError:
        return math.nan


def shown(value: object) -> str:
    """`value` for a message: short, and on one line."""
    if isinstance(value, int | Fraction) and abs(int(value)) > 10**_MOST_DIGITS:
        sign = "-" if value < 0 else ""
        return f"about {sign}1e+{math.log10(abs(int(value))):.0f}"
    try:
        text = str(value) if isinstance(value, Real) else repr(value)
    except ValueError:  # it holds a whole number too long to print
        return f"this {type(value).__name__}"
    return " ".join(text.split())[:_MOST_CHARACTERS]
