"""A finished figure laid out again: in one column for a phone, or cut down to one panel."""

import re
from typing import Any

from matplotlib.figure import Figure
from matplotlib.transforms import blended_transform_factory

from hdattention.plotting.curves import LEGEND, legend
from hdattention.plotting.style import usual_size
from hdattention.plotting.theme import axis_name
from hdattention.support.errors import InputError

_WIDTH = 4.6


def main_axes(figure: Figure) -> list[Any]:
    """The axes that are not colour bars."""
    return [ax for ax in figure.axes if ax.get_label() != "<colorbar>"]


def stack(figure: Figure) -> bool:
    """Move panels that stand two across into one column, if nothing spans them. Say if it did."""
    axes = main_axes(figure)
    cells = [ax.get_subplotspec() for ax in axes]
    bars = len(figure.axes) - len(axes)
    if (
        len(axes) < 2
        or figure.texts
        or not figure.get_constrained_layout()
        or any(made.get_gid() != LEGEND for made in figure.legends)
        or any(cell is None or cell.get_gridspec() is not cells[0].get_gridspec() for cell in cells)
        or cells[0].get_gridspec().ncols != 2
    ):
        return False

    order = sorted({cell.num1 for cell in cells})  # twin axes share a cell
    # A legend follows the first panel of each pair, so that every panel is next to one.
    rows: list[int | None] = []
    for i, place in enumerate(order):
        rows += [place, None] if figure.legends and i % 2 == 0 else [place]
    figure.set_figwidth(_WIDTH)
    title = figure.legends.pop().get_title().get_text() if figure.legends else ""
    copies = [legend(figure, title=title, loc="center") for _ in range(rows.count(None))]
    tall = max((made.get_window_extent().height / figure.dpi for made in copies), default=0)
    grid = figure.add_gridspec(
        len(rows), 1, height_ratios=[tall if r is None else 2.4 for r in rows]
    )
    for ax, cell in zip(axes, cells, strict=True):
        ax.set_subplotspec(grid[rows.index(cell.num1)])
        _label_fully(ax)
    for made, row in zip(copies, (i for i, r in enumerate(rows) if r is None), strict=True):
        room = figure.add_subplot(grid[row], frame_on=False, xticks=[], yticks=[])
        across = blended_transform_factory(figure.transFigure, room.transAxes)
        made.set_bbox_to_anchor((0, 0, 1, 1), across)
    figure.set_figheight(3.3 * len(order) + 0.7 * bars + (tall + 0.1) * len(copies))
    if bars:  # a bar's width follows its new height, which one layout does not settle
        figure.draw_without_rendering()
    return True


def isolate(figure: Figure, panel: int) -> None:
    """Keep one panel, counted from 1, with its colour bar and the legend of what it shows."""
    axes = main_axes(figure)
    places = list(dict.fromkeys(ax.get_subplotspec() or ax for ax in axes))
    if panel > len(places):
        raise InputError(f"panel must be from 1 to {len(places)} for this figure, not {panel}")
    kept = [ax for ax in axes if (ax.get_subplotspec() or ax) == places[panel - 1]]
    listed = {label for ax in axes for label in ax.get_legend_handles_labels()[1]}
    explained = bool(figure.legends) or any(ax.get_legend() for ax in axes)

    cell = figure.add_gridspec(1, 1)[0]
    for ax in kept:
        _label_fully(ax)
        ax.set_subplotspec(cell)
        ax.set_title(re.sub(r"^\([a-z]\) *", "", ax.get_title("left")), loc="left")
        for artist in (*ax.lines, *ax.containers):
            if (label := str(artist.get_label()).removeprefix("_")) in listed:
                artist.set_label(label)
    bars = [art.colorbar.ax for ax in kept for art in (*ax.images, *ax.collections) if art.colorbar]
    for ax in figure.axes:
        if ax not in kept + bars:
            figure.delaxes(ax)
    figure.legends.clear()
    width, height = usual_size(1)
    needs_legend = explained and not any(ax.get_legend() for ax in kept)
    figure.set_size_inches(width, height + 0.7 * (len(bars) + needs_legend))
    if needs_legend and kept[0].get_legend_handles_labels()[1]:
        legend(figure)


def _label_fully(ax: Any) -> None:
    """Give an axes the names and ticks that it left to those it shares an axis with."""
    if ax.xaxis.get_visible() and ax.yaxis.get_visible():
        ax.set(xlabel=axis_name(ax, "x"), ylabel=axis_name(ax, "y"))
        ax.tick_params(labelbottom=True, labelleft=True)
