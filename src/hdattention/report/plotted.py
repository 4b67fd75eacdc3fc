"""The numbers in a figure, read back from its own artists so that they cannot drift from it."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import (
    Collection,
    FillBetweenPolyCollection,
    LineCollection,
    PathCollection,
    QuadMesh,
)
from matplotlib.container import BarContainer, Container, ErrorbarContainer, StemContainer
from matplotlib.contour import ContourSet
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, StepPatch
from matplotlib.transforms import Transform
from numpy.typing import ArrayLike

from hdattention.plotting import marks
from hdattention.plotting.layout import is_colour_bar, main_axes
from hdattention.plotting.theme import axis_names
from hdattention.report.ticks import tick_words

WORDS = ["panel", "title", "series", "kind", "quantity", "x_name", "y_name", "x_label", "y_label"]
_IF_USED = ["quantity", "x_label", "y_label"]
NUMBERS = ["x", "y", "x_low", "x_high", "y_low", "y_high", "value"]
UNNAMED = "unnamed"
_RESOLUTION = 1e-6  # numbers much smaller than this count for nothing in a checksum
# What matplotlib calls an artist that has no label, or else the underscore that hides a label.
_NOT_A_NAME = re.compile(r"^_((child|container)\d+$|nolegend_$)?")

Columns = dict[str, ArrayLike]  # by their names in NUMBERS
Part = tuple[str, Columns]  # with its kind


def plotted(figure: Figure) -> pd.DataFrame:
    """A row for each point, bar or cell: its panel, series, kind, axis names and numbers.

    `x_low` to `y_high` are the ends of an error bar or the edges of a bin, band or cell. `value` is
    what a colour stands for. `quantity` is the column that `plotting` drew. Where an axis has words
    at its ticks, `x_label` or `y_label` has the row's. Columns that the figure does not use are
    left out.
    """
    main = main_axes(figure)
    inside = [child for host in main for child in host.child_axes]
    insets = [ax for ax in inside if isinstance(ax, Axes) and not is_colour_bar(ax)]
    parts = []
    for panel, ax in enumerate([*main, *insets], 1):
        title = ax.get_title("left") or ax.get_title()
        x_name, y_name = axis_names(ax)
        for index, artist in enumerate(_series(ax), 1):
            series = _NOT_A_NAME.sub("", str(artist.get_label() or "")) or f"{UNNAMED} {index}"
            note = _note(artist)
            if note.group:
                series += f", {note.group}"
            for kind, columns in _read(ax, artist):
                rows = _rows(columns)
                rows = rows.assign(panel=panel, title=title, series=series, kind=kind)
                rows = rows.assign(quantity=note.quantity, x_name=x_name, y_name=y_name)
                rows["x_label"] = tick_words(ax.xaxis, _places(rows, "x"))
                rows["y_label"] = tick_words(ax.yaxis, _places(rows, "y"))
                parts.append(rows)

    table = pd.concat(parts or [pd.DataFrame(columns=WORDS)], ignore_index=True)
    unused = [name for name in _IF_USED if (table[name] == "").all()]
    table = table.filter(WORDS + NUMBERS).drop(columns=unused)
    # A dashed line reaches out to the solid line's ends, which have no caveat.
    lines = table[table["kind"].isin([marks.THEORY, marks.CAVEAT])]
    borrowed = lines.drop(columns="kind").duplicated() & (lines["kind"] == marks.CAVEAT)
    return table.drop(lines.index[borrowed]).reset_index(drop=True)


def checksum(table: pd.DataFrame) -> float:
    """A number that changes with the size, sign or order of a table's numbers, but not by rounding.

    Each counts by its signed logarithm, so that small errors are not lost beside large sample
    sizes, and with a weight that grows along the table.
    """
    numbers = table.filter(NUMBERS).to_numpy(float).ravel()
    terms = np.linspace(1, 2, len(numbers)) * np.arcsinh(numbers / _RESOLUTION)
    return float(terms[np.isfinite(terms)].sum())


def _series(ax: Axes) -> list[Artist | Container]:
    """What shows data. A container, such as points with their error bars, counts as one."""
    grouped = {part for container in ax.containers for part in container.get_children()}
    shapes = ax.patches if ax.axison else []  # without axes, patches are a diagram's boxes
    artists = [*ax.lines, *ax.collections, *ax.images, *shapes]
    return [*(artist for artist in artists if artist not in grouped), *ax.containers]


def _note(artist: Artist | Container) -> marks.Note:
    drawn = artist.lines[0] if isinstance(artist, ErrorbarContainer) else artist
    return marks.notes.get(drawn, marks.Note()) if isinstance(drawn, Artist) else marks.Note()


def _places(rows: pd.DataFrame, name: str) -> np.ndarray:
    """Where each row is along the axis `name`: its point, or the middle of its bar or cell."""
    found = rows.reindex(columns=[name, f"{name}_low", f"{name}_high"])
    middles = (found[f"{name}_low"] + found[f"{name}_high"]) / 2
    return found[name].fillna(middles).to_numpy(float)


def _rows(columns: Columns) -> pd.DataFrame:
    """The columns as a table, without the gaps of a line."""
    rows = pd.DataFrame({name: _floats(values) for name, values in columns.items()})
    return rows.dropna(subset="y") if "y" in rows else rows.dropna(how="all")


def _read(ax: Axes, artist: Artist | Container) -> Iterator[Part]:
    if isinstance(artist, ErrorbarContainer):
        yield _error_bars(artist)
    elif isinstance(artist, BarContainer):
        yield "bars", _bars(artist)
    elif isinstance(artist, StemContainer):
        yield _line(ax, artist.markerline)
    elif isinstance(artist, Line2D):
        yield _line(ax, artist)
    elif isinstance(artist, StepPatch):
        heights, edges, _ = artist.get_data()
        yield "histogram", {"x_low": edges[:-1], "x_high": edges[1:], "y": heights}
    elif isinstance(artist, QuadMesh | AxesImage):
        yield "cells", _cells(artist)
    elif isinstance(artist, ContourSet):
        for level, path in zip(artist.levels, artist.get_paths(), strict=False):
            x, y = np.reshape(path.vertices, (-1, 2)).T
            yield "contour", {"x": x, "y": y, "value": np.full(len(x), level)}
    elif isinstance(artist, PathCollection):
        x, y = np.ma.asarray(artist.get_offsets()).T
        points: Columns = {"x": x, "y": y}
        shades = artist.get_array()
        if shades is not None:
            points["value"] = shades
        yield "points", points
    elif isinstance(artist, FillBetweenPolyCollection):
        yield from (_band(ax, artist, path.vertices) for path in artist.get_paths())
    elif isinstance(artist, Collection):
        kind = "segment" if isinstance(artist, LineCollection) else "outline"
        for path in artist.get_paths():
            yield kind, _in_data(ax, artist.get_transform(), path.vertices)
    elif isinstance(artist, Patch):
        corners = artist.get_patch_transform().transform(artist.get_path().vertices)
        yield "outline", _in_data(ax, artist.get_data_transform(), corners)


def _line(ax: Axes, line: Line2D) -> Part:
    kind = line.get_gid() or ("points" if line.get_linestyle() == "None" else "line")
    points = np.asarray(line.get_xydata())
    if kind == marks.ATOM:
        return kind, {"x": 0, "value": marks.notes[line].mass or 0}
    columns = _in_data(ax, line.get_transform(), points)
    if len(columns) == 1:  # a line right across the axes has one coordinate
        columns = {name: np.asarray(values)[:1] for name, values in columns.items()}
    return kind, columns


def _bars(bars: BarContainer) -> Columns:
    """Each bar's edges, and as its point the middle of its end."""
    left, bottom, right, top = np.reshape([bar.get_bbox().extents for bar in bars], (-1, 4)).T
    edges: Columns = {"x_low": left, "x_high": right, "y_low": bottom, "y_high": top}
    if bars.orientation == "horizontal":
        return edges | {"x": right, "y": (bottom + top) / 2}
    return edges | {"x": (left + right) / 2, "y": top}


def _band(ax: Axes, band: FillBetweenPolyCollection, outline: ArrayLike) -> Part:
    """The outline starts, runs along one edge, turns, runs back along the other, and closes."""
    along_both = np.asarray(outline)[1:-1]
    turn = len(along_both) // 2
    out, back = along_both[:turn], along_both[turn + 1 :]
    columns = _in_data(ax, band.get_transform(), out)
    other_edge = _in_data(ax, band.get_transform(), back[::-1])
    across = "y" if band.t_direction == "x" else "x"  # type: ignore[attr-defined]
    if across in columns:
        low, high = np.sort(np.array([columns.pop(across), other_edge[across]]), axis=0)
        columns |= {f"{across}_low": low, f"{across}_high": high}
    return "band", columns


def _in_data(ax: Axes, transform: Transform, points: ArrayLike) -> Columns:
    """The coordinates of `points` that are data, not fractions of the axes."""
    # matplotlib 3.11 corrected the spelling.
    is_data = getattr(transform, "contains_branch_separately", None)
    is_data = is_data or transform.contains_branch_seperately
    coordinates = zip("xy", np.reshape(points, (-1, 2)).T, is_data(ax.transData), strict=True)
    return {name: values for name, values, keep in coordinates if keep}


def _error_bars(container: ErrorbarContainer) -> Part:
    line, _, bars = container.lines
    kind, count = "points", None
    columns: Columns = {}
    if line is not None:
        x, y = np.transpose(line.get_xydata())
        kind, count, columns = line.get_gid() or kind, len(x), {"x": x, "y": y}
    has_bars = {"x": container.has_xerr, "y": container.has_yerr}
    names = [name for name in has_bars if has_bars[name]]
    for name, collection in zip(names, bars, strict=True):
        ends = np.array([path.vertices for path in collection.get_paths()]).reshape(-1, 2, 2)
        if count in (None, len(ends)):  # with errorevery=, some points have no bar
            columns[f"{name}_low"], columns[f"{name}_high"] = ends[:, :, "xy".index(name)].T
    return kind, columns


def _cells(artist: QuadMesh | AxesImage) -> Columns:
    values: np.ndarray = np.ma.asarray(artist.get_array(), float)
    if isinstance(artist, QuadMesh):
        x, y = np.moveaxis(np.asarray(artist.get_coordinates()), -1, 0)
    else:
        left, right, bottom, top = artist.get_extent()
        first, last = (top, bottom) if artist.origin == "upper" else (bottom, top)
        rows, across = values.shape[:2]
        x, y = np.meshgrid(np.linspace(left, right, across + 1), np.linspace(first, last, rows + 1))
    # x and y are at the corners. A cell lies between one and the next along the diagonal.
    low, high = np.s_[:-1, :-1], np.s_[1:, 1:]
    columns: Columns = {"x_low": x[low], "x_high": x[high], "y_low": y[low], "y_high": y[high]}
    if values.size == x[low].size:  # and not three colours to a cell
        columns["value"] = values
    return columns


def _floats(values: ArrayLike) -> np.ndarray:
    return np.ma.filled(np.ma.asarray(values, float), np.nan).ravel()
