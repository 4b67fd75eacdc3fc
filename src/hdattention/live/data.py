"""The data of a live figure, which `book/_static/live.js` draws. It is JSON, with these keys:

    controls  a slider each
    rows      a solution for each position of the one slider. Without rows, the controls are δ, ε
              and η themselves.
    target    the law μ0
    panels    a `kind` ("law" or "curves"), a title, a key, and that kind's options
    reading   the columns of a row to write under the panels, with their names

The page works a spectrum out from δ, ε and η, so a position costs the build one stored solution.
"""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from hdattention.model.targets import MarchenkoPastur, Target
from hdattention.model.targets.discrete import Discrete
from hdattention.support.errors import InputError

Data = dict[str, Any]

MAX_VALUES = 2000  # the page sums over them at each move
SHAPE = {"delta": "blur δ =", "epsilon": "cut ε =", "eta": "scale η ="}  # for a `reading`
_COLUMNS = ("delta", "epsilon", "cut", "eta", "test_error", "rank")


def rounded(values: Iterable[float], digits: int = 6) -> list[float]:
    return [float(f"{value:.{digits}g}") for value in values]


def slider(name: str, label: str, values: Iterable[float], start: float) -> Data:
    """A slider over ascending `values`, which starts at the one nearest `start`."""
    stops = rounded(values)
    nearest = min(range(len(stops)), key=lambda i: abs(stops[i] - start))
    return {"name": name, "label": label, "values": stops, "start": nearest}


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
    names = [name for name in _COLUMNS if _is_given(solved.get(name))]
    numbers: Data = dict(zip(names, rounded(solved[name] for name in names), strict=True))
    if solved["caveats"]:
        numbers["caveats"] = solved["caveats"]
    return numbers


def _is_given(value: float | None) -> bool:
    """What does not apply is None in a solution, and NaN in a table."""
    return value is not None and not math.isnan(value)
