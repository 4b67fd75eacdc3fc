"""Theory as lines and training as points, from the tables of `learning_curve` and `sweep`."""

from collections.abc import Iterable
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cbook import normalize_kwargs
from matplotlib.lines import Line2D

from hdattention.plotting import marks
from hdattention.plotting.groups import Properties, groups
from hdattention.plotting.marks import Note, hidden
from hdattention.plotting.styles import styled
from hdattention.plotting.theme import GREY
from hdattention.support.errors import InputError

_POINTS: Properties = {"linestyle": "none", "elinewidth": 1.2, "zorder": 3}  # above the lines
_THRESHOLD = {"color": GREY, "linestyle": ":", "linewidth": 1.4, "zorder": 1}  # below them


@styled
def theory(
    ax: Axes,
    table: pd.DataFrame,
    x: str,
    y: str,
    by: str | None = None,
    *,
    like: str | None = None,
    levels: Iterable[Any] | None = None,
    ignore: str | Iterable[str] = (),
    **style: Any,
) -> None:
    """Draw `y` against `x` as a line for each value of the column `by`.

    A line is dashed where `caveats` is not empty, and has a gap where `error` is set.

    Args:
        like: a recurring thing ("tied", "bayes", ...) whose colour, marker and name to take.
        levels: all the values of `by` that are to share the colours, if this table lacks some.
        ignore: kinds of caveat, such as "dominant_mode", for which the line stays solid.
        style: matplotlib's line properties, such as `color` or `label`.
    """
    ignored = {ignore} if isinstance(ignore, str) else set(ignore)
    for rows, look, note in groups(ax, table, x, y, by, like, levels, style):
        look["marker"] = style.get("marker", "")
        xs, ys = _path(rows, x, y)
        doubtful = _doubtful(rows, ignored)
        _plot(ax, xs, np.where(doubtful, np.nan, ys), marks.THEORY, look, note)
        if doubtful.any():
            dashed = doubtful.copy()  # with its neighbours, to reach the solid line's ends
            dashed[1:] |= doubtful[:-1]
            dashed[:-1] |= doubtful[1:]
            look |= {"linestyle": marks.CAVEAT_DASHES, "label": hidden(look["label"])}
            _plot(ax, xs, np.where(dashed, ys, np.nan), marks.CAVEAT, look, note)


@styled
def line(
    ax: Axes,
    table: pd.DataFrame,
    x: str,
    y: str,
    by: str | None = None,
    *,
    like: str | None = None,
    levels: Iterable[Any] | None = None,
    **style: Any,
) -> None:
    """Draw a line that is not a prediction of the theory, such as an estimate from the data.

    The figure's CSV calls it a line. The arguments are those of `theory`.
    """
    for rows, look, note in groups(ax, table, x, y, by, like, levels, style):
        look["marker"] = style.get("marker", "")
        xs, ys = _path(rows, x, y)
        _plot(ax, xs, ys, marks.LINE, look, note)


@styled
def runs(
    ax: Axes,
    table: pd.DataFrame,
    x: str,
    y: str,
    by: str | None = None,
    *,
    like: str | None = None,
    levels: Iterable[Any] | None = None,
    **style: Any,
) -> None:
    """Draw the mean of `y` ± its standard error at each `x`, for each value of the column `by`.

    A point is hollow if any of its runs failed or did not converge. Other arguments are those
    of `theory`.
    """
    for rows, look, note in groups(ax, table, x, y, by, like, levels, style):
        converged = _texts(rows, "error") == ""
        if "converged" in rows:
            converged &= rows["converged"].eq(True).fillna(False).to_numpy(bool)
        each_run = pd.DataFrame({"y": rows[y].astype(float), "converged": converged})
        points = each_run.groupby(rows[x].to_numpy(float)).agg(
            mean=("y", "mean"), sem=("y", "sem"), converged=("converged", "all")
        )
        full, hollow = points[points["converged"]], points[~points["converged"]]
        if not full.empty:
            _error_bars(ax, full, marks.RUNS, look, note)
            look["label"] = hidden(look["label"])
        if not hollow.empty:
            look["markerfacecolor"] = mpl.rcParams["axes.facecolor"]
            _error_bars(ax, hollow, marks.UNCONVERGED, look, note)


@styled
def threshold(
    ax: Axes, at: float, label: str = "", *, horizontal: bool = False, **style: Any
) -> None:
    """Mark a threshold with a dotted line across the axes, and write `label` along it.

    A label that starts with an underscore names the line in the figure's CSV, and is not written.
    """
    style = normalize_kwargs(style, Line2D)
    look: Properties = _THRESHOLD | style
    look |= {"label": hidden(label or "threshold"), "gid": marks.THRESHOLD}
    words = "" if label.startswith("_") else label
    text: Properties = {"textcoords": "offset points", "fontsize": "small", "ha": "right"}
    text["color"] = style.get("color", mpl.rcParams["axes.edgecolor"])
    if horizontal:
        ax.axhline(at, **look)
        ax.annotate(words, (1, at), xytext=(0, 3), xycoords=ax.get_yaxis_transform(), **text)
    else:
        ax.axvline(at, **look)
        text |= {"rotation": 90, "va": "top"}
        ax.annotate(words, (at, 1), xytext=(-2, 0), xycoords=ax.get_xaxis_transform(), **text)


def _path(rows: pd.DataFrame, x: str, y: str) -> tuple[np.ndarray, np.ndarray]:
    """The points of a line, with a gap where a row has an error."""
    if rows[x].duplicated().any():
        raise InputError(f"several rows share a value of {x}: select rows, or group with by=")
    failed = _texts(rows, "error") != ""
    return rows[x].to_numpy(float), np.where(failed, np.nan, rows[y].astype(float))


def _plot(ax: Axes, x: np.ndarray, y: np.ndarray, gid: str, look: Properties, note: Note) -> None:
    (drawn,) = ax.plot(x, y, gid=gid, **look)
    marks.notes[drawn] = note


def _error_bars(ax: Axes, points: pd.DataFrame, gid: str, look: Properties, note: Note) -> None:
    bars = ax.errorbar(points.index, points["mean"], points["sem"], **(_POINTS | look))
    bars.lines[0].set_gid(gid)
    marks.notes[bars.lines[0]] = note


def _doubtful(rows: pd.DataFrame, ignored: set[str]) -> np.ndarray:
    """Which rows have a caveat, unless all of theirs are known to be of the kinds `ignored`."""
    kinds = [set(text.split()) for text in _texts(rows, "caveat_kinds")]
    excused = np.array([bool(found) and found <= ignored for found in kinds])
    return (_texts(rows, "caveats") != "") & ~excused


def _texts(rows: pd.DataFrame, column: str) -> np.ndarray:
    """A column of text, with "" where it has none or if the table lacks it."""
    cells = rows.reindex(columns=[column])[column]
    return np.array([cell if isinstance(cell, str) else "" for cell in cells])
