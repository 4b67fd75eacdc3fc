"""A quantity over a grid of two parameters."""

from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh

from hdattention.plotting import theme
from hdattention.plotting.marks import hidden
from hdattention.plotting.styles import styled
from hdattention.support.errors import InputError

_MISSING = "#d0d0d0"
_FAR_OUT = 3  # interquartile ranges beyond a quartile: Tukey's outer fence


@styled
def heatmap(
    ax: Axes,
    table: pd.DataFrame,
    x: str,
    y: str,
    value: str,
    *,
    label: str = "",
    robust: bool = False,
    **style: Any,
) -> QuadMesh:
    """Colour a cell for each (`x`, `y`) by the mean of `value`, with a colour bar named `label`.

    An axis whose values are spaced geometrically becomes logarithmic. A cell with no value is
    grey. With `robust`, the colours span only the cells within three interquartile ranges of the
    quartiles, and the bar ends in an arrow where cells lie beyond it. `style` (`cmap`, `vmin`,
    `norm="log"`, ...) goes to `pcolormesh`.
    """
    theme.check_columns(table, x, y, value)
    grid = table[value].astype(float).groupby([table[y], table[x]]).mean().unstack()
    x_edges, x_scale = _edges(x, grid.columns.to_numpy(float))
    y_edges, y_scale = _edges(y, grid.index.to_numpy(float))
    colours = mpl.colormaps.get_cmap(style.pop("cmap", None)).with_extremes(bad=_MISSING)
    label = label or theme.axis_label(value)
    mesh = ax.pcolormesh(
        x_edges, y_edges, grid.to_numpy(), cmap=colours, label=hidden(label), **style
    )
    ax.set(xscale=x_scale, yscale=y_scale, xlim=x_edges[[0, -1]], ylim=y_edges[[0, -1]])
    theme.label_axes(ax, x, y)
    extend = None
    if robust:
        extend = _spare_far_cells(mesh, style.get("vmin"), style.get("vmax"))
    ax.figure.colorbar(mesh, ax=ax, label=label, location="top", pad=0.02, extend=extend)
    return mesh


def _spare_far_cells(mesh: QuadMesh, vmin: float | None, vmax: float | None) -> str:
    """Narrow the colour limits that were not given. Say at which ends cells then lie beyond."""
    cells: np.ndarray = np.ma.asarray(mesh.get_array(), float).compressed()
    shades = np.ma.filled(mesh.norm(cells), np.nan)
    low, high = np.nanpercentile(shades, [25, 75])
    fence = _FAR_OUT * (high - low)
    near = cells[(low - fence <= shades) & (shades <= high + fence)]
    if len(set(near)) > 1:
        mesh.set_clim(near.min() if vmin is None else vmin, near.max() if vmax is None else vmax)

    below, above = cells.min() < mesh.norm.vmin, cells.max() > mesh.norm.vmax
    if below:
        return "both" if above else "min"
    return "max" if above else "neither"


def _edges(name: str, centres: np.ndarray) -> tuple[np.ndarray, str]:
    """Cell edges halfway between the centres, on the scale on which they are more even."""
    if len(centres) < 2:
        raise InputError(f"a heat map needs at least two values of {name}, not {len(centres)}")

    def unevenness(points: np.ndarray) -> float:
        return float(np.diff(points).std() / np.diff(points).mean())

    log = centres[0] > 0 and unevenness(np.log(centres)) < unevenness(centres)
    points = np.log(centres) if log else centres
    padded = np.pad(points, 1, mode="reflect", reflect_type="odd")
    edges = (padded[:-1] + padded[1:]) / 2
    return (np.exp(edges), "log") if log else (edges, "linear")
