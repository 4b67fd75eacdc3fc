"""Tables as CSV and JSON."""

import csv
import io
import json
import math
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hdattention.support.atomic import write_atomically

if TYPE_CHECKING:
    import pandas as pd

_FORMULA_STARTS = ("=", "+", "-", "@")


def write_csv(frame: "pd.DataFrame", path: str | Path) -> None:
    """Write `frame` as `write_rows` does. A named index becomes a column."""
    if any(name is not None for name in frame.index.names):
        frame = frame.reset_index()
    write_rows([frame.columns, *frame.itertuples(index=False, name=None)], path)


def write_rows(rows: Iterable[Iterable[object]], path: str | Path) -> None:
    """Write a CSV file atomically, with every digit.

    An array becomes a JSON list in its cell. Text that a spreadsheet would run as a formula gets a
    leading apostrophe.
    """
    text = io.StringIO()
    csv.writer(text).writerows(map(_cell, row) for row in rows)
    write_atomically(Path(path), text.getvalue().encode(errors="backslashreplace"))


def plain(value: Any) -> Any:
    """`value` in JSON's types: arrays as lists, and None for what is missing or not finite."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if _is_missing(value) or (isinstance(value, float) and math.isinf(value)):
        return None
    return value


def _is_missing(value: object) -> bool:
    """Whether it is NaN, or pandas' NA, which can occur only once pandas is loaded."""
    if isinstance(value, float | np.floating):
        return math.isnan(value)
    return "pandas" in sys.modules and value is sys.modules["pandas"].NA


def _cell(value: object) -> object:
    if isinstance(value, np.ndarray | list | tuple):
        return json.dumps(plain(value))
    if isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS):
        return "'" + value
    return None if _is_missing(value) else value
