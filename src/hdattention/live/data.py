"""The data of a live figure, which `book/_static/live.js` draws. It is JSON, with these keys:

    controls  a slider or a menu each
    rows      a solution for each position of the controls, the last varying fastest, or null
              where there is none. Without rows, the controls are δ, ε and η themselves.
    targets   the law μ0 for each value of the control `target`
    panels    a `kind` ("law" or "curve"), a title, a key, and that kind's options
    reading   the columns of a row to write under the panels, with their names

The page works a spectrum out from δ, ε and η, so a position costs the build one stored solution.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from hdattention.model.targets import MarchenkoPastur, Target
from hdattention.model.targets.discrete import Discrete
from hdattention.support.errors import InputError

Data = dict[str, Any]

MAX_VALUES = 2000  # the page sums over them at each move
_COLUMNS = ("delta", "epsilon", "cut", "eta", "test_error", "rank")


def rounded(values: Iterable[float], digits: int = 6) -> list[float]:
    return [float(f"{value:.{digits}g}") for value in values]


def slider(name: str, label: str, values: Iterable[float], start: float) -> Data:
    """A slider over ascending `values`, which starts at the one nearest `start`."""
    stops = rounded(values)
    nearest = min(range(len(stops)), key=lambda i: abs(stops[i] - start))
    return {"name": name, "label": label, "values": stops, "start": nearest}


def menu(name: str, labels: Mapping[str, str]) -> Data:
    """A menu that shows the values of `labels`. An address names them by their keys."""
    choices = {"values": list(labels), "labels": list(labels.values())}
    return {"name": name, "label": name, "start": 0} | choices


def law(target: Target) -> Data:
    if isinstance(target, MarchenkoPastur):
        return {"kappa0": target.kappa0}
    if not isinstance(target, Discrete) or len(target.values) > MAX_VALUES:
        raise InputError(
            f"target must be a MarchenkoPastur or have at most {MAX_VALUES} eigenvalues for a "
            f"live figure, not {target}"
        )
    return {"values": rounded(target.values)}


def row(solved: Mapping[Any, Any]) -> Data:
    """What the page needs of a solution's row, without what does not apply to it."""
    names = [name for name in _COLUMNS if pd.notna(solved.get(name))]
    numbers: Data = dict(zip(names, rounded(solved[name] for name in names), strict=True))
    if solved["caveats"]:
        numbers["caveats"] = solved["caveats"]
    return numbers
