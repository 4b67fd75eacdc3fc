"""Theory as lines and training as points, from the tables of `learning_curve` and `sweep`."""

from collections.abc import Iterable, Iterator
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cbook import normalize_kwargs
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.lines import Line2D

from hdattention.plotting import theme
from hdattention.plotting.style import FONT_SIZE, settings, styled
from hdattention.support.errors import InputError, check_choice

# An artist's gid says what it is, to the legend and in the figure's CSV.
CAVEAT, UNCONVERGED = "theory with a caveat", "runs not all converged"
LEGEND = "merged legend"
_DASHES = (0, (2, 1.3))

# The levels of each grouping on each axes, so that lines and points share their colours.
_levels: WeakKeyDictionary[Axes, dict[str, list[Any]]] = WeakKeyDictionary()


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
    for rows, look in _groups(ax, table, x, y, by, like, levels, style):
        if rows[x].duplicated().any():
            raise InputError(f"several rows share a value of {x}: select rows, or group with by=")
        look["marker"] = style.get("marker", "")
        xs = rows[x].to_numpy(float)
        ys = np.where(_filled(rows, "error"), np.nan, rows[y].astype(float))
        doubtful = _filled(rows, "caveats")
        if "caveat_kinds" in rows:
            kinds = [set(text.split()) for text in rows["caveat_kinds"].fillna("")]
            doubtful &= [not (found and found <= ignored) for found in kinds]
        ax.plot(xs, np.where(doubtful, np.nan, ys), gid="theory", **look)
        if doubtful.any():
            joined = np.convolve(doubtful, [1, 1, 1])[1:-1] > 0  # reach the solid line's ends
            look |= {"linestyle": _DASHES, "label": hidden(look["label"]), "gid": CAVEAT}
            ax.plot(xs, np.where(joined, ys, np.nan), **look)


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
    for rows, look in _groups(ax, table, x, y, by, like, levels, style):
        good = ~_filled(rows, "error")
        if "converged" in rows:
            good &= rows["converged"].eq(True).fillna(False).to_numpy(bool)
        values = pd.DataFrame({"y": rows[y].astype(float), "good": good}).groupby(
            rows[x].to_numpy(float)
        )
        points = values["y"].agg(["mean", "sem"])
        look = {"linestyle": "none", "elinewidth": 1.2, "zorder": 3, **look}
        for converged, part in reversed(list(points.groupby(values["good"].all()))):
            face: dict[str, Any] = {} if converged else {"markerfacecolor": "white"}
            bars = ax.errorbar(part.index, part["mean"], part["sem"], **look | face)
            bars.lines[0].set_gid("runs" if converged else UNCONVERGED)
            look["label"] = hidden(look["label"])


def threshold(
    ax: Axes, at: float, label: str = "", *, horizontal: bool = False, **style: Any
) -> None:
    """Mark a threshold with a dotted line across the axes, and write `label` along it.

    A label that starts with an underscore names the line in the figure's CSV, and is not written.
    """
    style = normalize_kwargs(style, Line2D)
    look: Any = {"color": theme.GREY, "linestyle": ":", "linewidth": 1.4, "zorder": 1} | style
    look |= {"label": hidden(label or "threshold"), "gid": "threshold"}
    text: dict[str, Any] = {"textcoords": "offset points", "fontsize": "small", "ha": "right"}
    text["color"] = style.get("color", "#555555")
    label = "" if label.startswith("_") else label
    if horizontal:
        ax.axhline(at, **look)
        ax.annotate(label, (1, at), (0, 3), ax.get_yaxis_transform(), **text)
    else:
        ax.axvline(at, **look)
        ax.annotate(
            label, (at, 1), (-2, 0), ax.get_xaxis_transform(), rotation=90, va="top", **text
        )


@styled
def legend(where: Axes | Figure, **options: Any) -> Legend:
    """A legend inside an axes, or under a whole figure. `options` go to matplotlib's `legend`.

    A line and points with one name share an entry. Dashes and hollow points are explained.
    """
    axes = where.axes if isinstance(where, Figure) else [where]
    entries: dict[str, list[Any]] = {}
    for ax in axes:
        for handle, label in zip(*ax.get_legend_handles_labels(), strict=True):
            entries.setdefault(label, []).append(handle)
    for ax in axes:
        for bars in ax.containers:
            if (label := str(bars.get_label()).removeprefix("_")) in entries:
                entries[label] = [*(h for h in entries[label] if h is not bars), bars]
    drawn = {line.get_gid() for ax in axes for line in ax.lines}
    if CAVEAT in drawn:
        entries["theory has a caveat"] = [Line2D([], [], color=theme.GREY, linestyle=_DASHES)]
    if UNCONVERGED in drawn:
        hollow = Line2D([], [], color=theme.GREY, linestyle="", marker="o", markerfacecolor="w")
        entries["not converged"] = [hollow]
    if isinstance(where, Figure):
        longest = max((len(label) for label in entries if "$" not in label), default=10)
        entry = (0.6 + 0.085 * max(longest, 10)) * settings()["font.size"] / FONT_SIZE
        fit = int(where.get_figwidth() / entry)
        options = {"loc": "outside lower center", "ncols": max(fit, 1)} | options
    handles: list[Any] = [_one_of_each(group) for group in entries.values()]
    made = where.legend(handles, list(entries), **options)
    made.set_gid(LEGEND)
    return made


def _one_of_each(handles: list[Any]) -> tuple[Any, ...]:
    """The first handle of each type; of error bars, only the marker."""
    first = {type(handle): handle for handle in reversed(handles)}.values()
    return tuple(handle.lines[0] if hasattr(handle, "has_yerr") else handle for handle in first)


def _groups(
    ax: Axes,
    table: pd.DataFrame,
    x: str,
    y: str,
    by: str | None,
    like: str | None,
    levels: Iterable[Any] | None,
    style: dict[str, Any],
) -> Iterator[tuple[pd.DataFrame, dict[str, Any]]]:
    """Each group's rows in order of `x`, with its colour, marker and label."""
    theme.check_columns(table, x, y, by)
    theme.label_axes(ax, x, y)
    if by is None:
        shade, marker, label = theme.THINGS[check_choice("name", like or "tied", theme.THINGS)]
        label = label if like else hidden(theme.axis_label(y))
        groups = [(table, {"color": shade, "marker": marker, "label": label})]
    else:
        looks = _looks(ax, by, list(table[by].dropna().unique()), levels)
        groups = [(table[table[by] == level], look) for level, look in looks.items()]
    for rows, look in groups:
        if not rows.empty:
            look |= normalize_kwargs(style, Line2D)
            if look["label"] in ax.get_legend_handles_labels()[1]:
                look["label"] = hidden(look["label"])
            yield rows.sort_values(x, kind="stable"), look


def _looks(
    ax: Axes, by: str, present: list[Any], levels: Iterable[Any] | None
) -> dict[Any, dict[str, Any]]:
    known = _levels.setdefault(ax, {})
    if levels is not None or by not in known:
        known[by] = list(present if levels is None else levels)
    new = [level for level in present if level not in known[by]]
    if all(isinstance(level, str) for level in present):
        order = known[by] = known[by] + new
        taken = {theme.THINGS[level][0] for level in order if level in theme.THINGS}
        spare = [shade for shade in theme.CYCLE if shade not in taken] or list(theme.CYCLE)
        others = [level for level in order if level not in theme.THINGS]
        shades = {level: spare[i % len(spare)] for i, level in enumerate(others)}
    elif new:
        raise InputError(f"{by} = {new[0]} has no colour on these axes: first pass all as levels=")
    else:
        shades = theme.ramp(known[by])
        order = list(shades)
    looks = {}
    for i, level in enumerate(order):
        shade, marker, *_ = theme.THINGS.get(level) or (shades[level], theme.MARKERS[i % 7])
        looks[level] = {"color": shade, "marker": marker, "label": theme.level_label(by, level)}
    return looks


def _filled(rows: pd.DataFrame, column: str) -> np.ndarray:
    """Which rows have something in an optional text column."""
    texts = rows.reindex(columns=[column])[column]
    return np.array([isinstance(text, str) and text != "" for text in texts])


def hidden(label: str) -> str:
    """matplotlib leaves a label that starts with an underscore out of the legend."""
    return "_" + label.removeprefix("_")
