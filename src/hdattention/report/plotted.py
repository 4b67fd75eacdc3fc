"""The numbers in a figure, read back from its own artists so that they cannot drift from it."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.collections import (
    Collection,
    FillBetweenPolyCollection,
    LineCollection,
    PathCollection,
    QuadMesh,
)
from matplotlib.container import BarContainer, ErrorbarContainer
from matplotlib.contour import ContourSet
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, StepPatch

from hdattention.plotting.curves import CAVEAT
from hdattention.plotting.layout import main_axes
from hdattention.plotting.theme import axis_name

WORDS = ["panel", "title", "series", "kind", "x_name", "y_name"]
NUMBERS = ["x", "y", "x_low", "x_high", "y_low", "y_high", "value"]
UNNAMED = "unnamed"
Part = tuple[str, dict[str, Any]]


def plotted(figure: Figure) -> pd.DataFrame:
    """A row for each point, bar or cell: its panel, series, kind, axis names and numbers.

    `x_low` to `y_high` are the ends of an error bar or the edges of a bin, band or cell. `value` is
    what a colour stands for. Columns that the figure does not use are left out.
    """
    names, parts = [], []
    main = main_axes(figure)
    for panel, ax in enumerate([*main, *(inset for host in main for inset in host.child_axes)], 1):
        if ax.get_label() == "<colorbar>":
            continue
        title, axes = ax.get_title("left") or ax.get_title(), [axis_name(ax, a) for a in "xy"]
        grouped = {part for container in ax.containers for part in container.get_children()}
        shapes = ax.patches if ax.axison else []  # without axes, patches are a diagram's boxes
        single = [a for a in (*ax.lines, *ax.collections, *ax.images, *shapes) if a not in grouped]
        for index, artist in enumerate([*single, *ax.containers], 1):
            label = re.sub(r"^_((child|container)\d+$|nolegend_$)?", "", artist.get_label() or "")
            for kind, columns in _read(ax, artist):
                part = pd.DataFrame({name: _floats(columns[name]) for name in columns})
                parts.append(part[part["y"].notna()] if "y" in part else part.dropna(how="all"))
                names += [[panel, title, label or f"{UNNAMED} {index}", kind, *axes]] * len(
                    parts[-1]
                )

    numbers = pd.concat([pd.DataFrame(), *parts], ignore_index=True).filter(NUMBERS)
    table = pd.DataFrame(names, columns=WORDS).join(numbers)
    # A dashed line reaches out to the solid line's ends, which have no caveat.
    lines = table[table["kind"].isin(["theory", CAVEAT])]
    borrowed = lines.drop(columns="kind").duplicated() & (lines["kind"] == CAVEAT)
    return table.drop(lines.index[borrowed]).reset_index(drop=True)


def checksum(table: pd.DataFrame) -> float:
    """A number that changes with the size, sign or order of a table's numbers, but not by rounding.

    Each counts by its signed logarithm, so that small errors are not lost beside large sample
    sizes, and with a weight that grows along the table.
    """
    numbers = table.filter(NUMBERS).to_numpy(float).ravel()
    terms = np.linspace(1, 2, len(numbers)) * np.arcsinh(1e6 * numbers)
    return float(terms[np.isfinite(terms)].sum())


def _read(ax: Any, artist: Any) -> Iterator[Part]:
    if isinstance(artist, ErrorbarContainer):
        yield _error_bars(artist)
    elif isinstance(artist, BarContainer):
        edges = np.array([bar.get_bbox().extents for bar in artist]).reshape(-1, 4).T
        yield "bars", dict(zip(["x_low", "y_low", "x_high", "y_high"], edges, strict=True))
    elif isinstance(artist, tuple):  # a stem plot
        yield from _read(ax, artist[0])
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
        shades = artist.get_array()
        yield "points", {"x": x, "y": y} | ({} if shades is None else {"value": shades})
    elif isinstance(artist, FillBetweenPolyCollection):
        yield from (_band(ax, artist, path.vertices) for path in artist.get_paths())
    elif isinstance(artist, Collection):
        kind = "segment" if isinstance(artist, LineCollection) else "outline"
        for path in artist.get_paths():
            yield kind, _in_data(ax, artist.get_transform(), path.vertices)
    elif isinstance(artist, Patch):
        corners = artist.get_patch_transform().transform(artist.get_path().vertices)
        yield "outline", _in_data(ax, artist.get_data_transform(), corners)


def _line(ax: Any, line: Line2D) -> Part:
    kind = line.get_gid() or ("points" if line.get_linestyle() == "None" else "line")
    points = np.asarray(line.get_xydata())
    if kind == "share at zero":
        return kind, {"x": points[1:, 0], "value": points[1:, 1]}
    columns = _in_data(ax, line.get_transform(), points)
    if len(columns) == 1:  # a line right across the axes has one coordinate
        columns = {name: values[:1] for name, values in columns.items()}
    return kind, columns


def _band(ax: Any, band: Any, outline: Any) -> Part:
    """The outline starts, runs along one edge, turns, runs back along the other, and closes."""
    count = (len(outline) - 3) // 2
    edges = (outline[1 : count + 1], outline[-2 : -count - 2 : -1])
    first, second = (_in_data(ax, band.get_transform(), edge) for edge in edges)
    across = "y" if band.t_direction == "x" else "x"
    if across in first:
        ends = np.sort([first.pop(across), second[across]], axis=0)
        first[f"{across}_low"], first[f"{across}_high"] = ends
    return "band", first


def _in_data(ax: Any, transform: Any, points: Any) -> dict[str, Any]:
    """The coordinates of `points` that are data, not fractions of the axes."""
    # matplotlib 3.11 corrected the spelling.
    is_data = getattr(transform, "contains_branch_separately", None)
    is_data = is_data or transform.contains_branch_seperately
    coordinates = zip("xy", np.reshape(points, (-1, 2)).T, is_data(ax.transData), strict=True)
    return {name: values for name, values, keep in coordinates if keep}


def _error_bars(container: ErrorbarContainer) -> Part:
    line, _, bars = container.lines
    columns = {} if line is None else dict(zip("xy", np.transpose(line.get_xydata()), strict=True))
    names = ["x"] * container.has_xerr + ["y"] * container.has_yerr
    for name, collection in zip(names, bars, strict=True):
        ends = np.array([path.vertices for path in collection.get_paths()]).reshape(-1, 2, 2)
        if line is None or len(ends) == len(columns["x"]):
            columns[f"{name}_low"], columns[f"{name}_high"] = ends[:, :, "xy".index(name)].T
    return (line is not None and line.get_gid()) or "points", columns


def _cells(artist: Any) -> dict[str, Any]:
    values: Any = artist.get_array()
    if isinstance(artist, QuadMesh):
        x, y = np.moveaxis(np.asarray(artist.get_coordinates()), -1, 0)
    else:
        left, right, bottom, top = artist.get_extent()
        first, last = (top, bottom) if artist.origin == "upper" else (bottom, top)
        rows, columns = values.shape[:2]
        x, y = np.meshgrid(
            np.linspace(left, right, columns + 1), np.linspace(first, last, rows + 1)
        )
    edges = {"x_low": x[:-1, :-1], "x_high": x[1:, 1:], "y_low": y[:-1, :-1], "y_high": y[1:, 1:]}
    return edges | ({"value": values} if values.size == x[1:, 1:].size else {})


def _floats(values: Any) -> np.ndarray:
    return np.ma.filled(np.ma.asarray(values, float), np.nan).ravel()
