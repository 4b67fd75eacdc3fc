"""Tables as CSV and JSON."""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hdattention.support.atomic import write_atomically

_FORMULA_STARTS = ("=", "+", "-", "@")


def write_csv(frame: pd.DataFrame, path: str | Path) -> None:
    """Write `frame` atomically, with every digit.

    An array becomes a JSON list in its cell, and a named index becomes a column. Text that a
    spreadsheet would run as a formula gets a leading apostrophe.
    """
    if any(name is not None for name in frame.index.names):
        frame = frame.reset_index()
    safe = pd.DataFrame(
        [[_cell(value) for value in row] for row in frame.itertuples(index=False, name=None)],
        columns=[_cell(name) for name in frame.columns],
        dtype=object,
    )
    write_atomically(Path(path), safe.to_csv(index=False, lineterminator="\r\n").encode())


def plain(value: Any) -> Any:
    """`value` in JSON's types: arrays as lists, and None for what is missing or not finite."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if value is pd.NA or (isinstance(value, float) and not math.isfinite(value)):
        return None
    return value


def _cell(value: Any) -> Any:
    if isinstance(value, np.ndarray | list | tuple):
        return json.dumps(plain(value))
    if isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS):
        return "'" + value
    return value
