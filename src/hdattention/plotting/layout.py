"""A finished figure laid out again: in one column for a phone, or cut down to one panel."""

import re

from matplotlib.axes import Axes
from matplotlib.container import Container
from matplotlib.figure import Figure
from matplotlib.gridspec import SubplotSpec
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.transforms import blended_transform_factory

from hdattention.plotting import marks
from hdattention.plotting.figures import usual_size
from hdattention.plotting.legends import legend
from hdattention.plotting.styles import styled
from hdattention.plotting.theme import axis_names
from hdattention.support.errors import InputError

# In inches.
_PHONE_WIDTH = 4.6
_PANEL_HEIGHT = 3.3  # with its title and labels
_PLOT_HEIGHT = 2.4  # without them
_STRIP_HEIGHT = 0.7  # of a colour bar, or of a legend of one or two lines
_LEGEND_MARGIN = 0.1


def is_colour_bar(ax: Axes) -> bool:
    return ax.get_label() == "<colorbar>"


def main_axes(figure: Figure) -> list[Axes]:
    return [ax for ax in figure.axes if not is_colour_bar(ax)]


@styled
def stack(figure: Figure) -> bool:
    """Move panels that stand two across into one column, if nothing spans them. Say if it did."""
    if not _can_stack(figure):
        return False
    panels = sorted(_panels(figure), key=lambda panel: _cell(panel[0]).num1)
    colour_bars = sum(map(is_colour_bar, figure.axes))
    figure.set_figwidth(_PHONE_WIDTH)

    # A legend follows the first panel of each pair, so that every panel is next to one.
    rows: list[list[Axes] | Legend] = []
    old_legend = figure.legends.pop() if figure.legends else None
    for i, panel in enumerate(panels):
        rows.append(panel)
        if old_legend is not None and i % 2 == 0:
            rows.append(legend(figure, title=old_legend.get_title().get_text(), loc="center"))
    legends = [row for row in rows if isinstance(row, Legend)]
    legend_height = legends[0].get_window_extent().height / figure.dpi if legends else 0

    heights = [legend_height if isinstance(row, Legend) else _PLOT_HEIGHT for row in rows]
    grid = figure.add_gridspec(len(rows), 1, height_ratios=heights)
    for i, row in enumerate(rows):
        if isinstance(row, Legend):
            _place_legend(figure, row, grid[i])
        else:
            _place_panel(row, grid[i])
    figure.set_figheight(
        _PANEL_HEIGHT * len(panels)
        + _STRIP_HEIGHT * colour_bars
        + (legend_height + _LEGEND_MARGIN) * len(legends)
    )
    if colour_bars:  # a bar's width follows its new height, which one layout does not settle
        figure.draw_without_rendering()
    return True


@styled
def isolate(figure: Figure, panel: int) -> None:
    """Keep one panel, counted from 1, with its colour bar and the legend of what it shows."""
    axes, panels = main_axes(figure), _panels(figure)
    if panel > len(panels):
        raise InputError(f"panel must be from 1 to {len(panels)} for this figure, not {panel}")
    kept = panels[panel - 1]
    listed = {label for ax in axes for label in ax.get_legend_handles_labels()[1]}
    had_legend = bool(figure.legends) or any(ax.get_legend() for ax in axes)

    _place_panel(kept, figure.add_gridspec(1, 1)[0])
    for ax in kept:
        ax.set_title(re.sub(r"^\([a-z]\) *", "", ax.get_title("left")), loc="left")
        series: list[Line2D | Container] = [*ax.lines, *ax.containers]
        for each in series:  # another panel may have had its entry in the legend
            label = str(each.get_label()).removeprefix("_")
            if label in listed:
                each.set_label(label)
    coloured = [artist for ax in kept for artist in (*ax.images, *ax.collections)]
    colour_bars = [artist.colorbar.ax for artist in coloured if artist.colorbar]
    for ax in figure.axes:
        if ax not in kept + colour_bars:
            figure.delaxes(ax)

    figure.legends.clear()
    needs_legend = had_legend and not any(ax.get_legend() for ax in kept)
    width, height = usual_size(1)
    height += _STRIP_HEIGHT * len(colour_bars)
    if needs_legend:
        height += _STRIP_HEIGHT
    figure.set_size_inches(width, height)
    if needs_legend and kept[0].get_legend_handles_labels()[1]:
        legend(figure)


def _can_stack(figure: Figure) -> bool:
    """Whether the panels are cells of one grid two across, and all else can be made again."""
    axes = main_axes(figure)
    grid = axes[0].get_gridspec() if axes else None
    return (
        len(axes) > 1
        and grid is not None
        and grid.ncols == 2
        and all(ax.get_gridspec() is grid for ax in axes)
        and figure.get_constrained_layout()
        and not figure.texts
        and all(made.get_gid() == marks.LEGEND for made in figure.legends)
    )


def _panels(figure: Figure) -> list[list[Axes]]:
    """The axes of each panel: one, or twins that share a cell."""
    panels: dict[SubplotSpec | Axes, list[Axes]] = {}
    for ax in main_axes(figure):
        panels.setdefault(ax.get_subplotspec() or ax, []).append(ax)
    return list(panels.values())


def _cell(ax: Axes) -> SubplotSpec:
    cell = ax.get_subplotspec()
    assert cell is not None
    return cell


def _place_panel(panel: list[Axes], cell: SubplotSpec) -> None:
    """Move a panel, and give it the names and ticks that it left to its neighbours."""
    for ax in panel:
        ax.set_subplotspec(cell)
        if ax.xaxis.get_visible() and ax.yaxis.get_visible():
            x_name, y_name = axis_names(ax)
            ax.set(xlabel=x_name, ylabel=y_name)
            ax.tick_params(labelbottom=True, labelleft=True)


def _place_legend(figure: Figure, made: Legend, cell: SubplotSpec) -> None:
    """Centre a legend across the figure, at the height of empty axes that keep its room."""
    room = figure.add_subplot(cell, frame_on=False, xticks=[], yticks=[])
    across = blended_transform_factory(figure.transFigure, room.transAxes)
    made.set_bbox_to_anchor((0, 0, 1, 1), across)
