"""A finished figure laid out again: in one column for a phone, or cut down to one panel."""

import re

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.gridspec import SubplotSpec
from matplotlib.legend import Legend
from matplotlib.transforms import blended_transform_factory

from hdattention.plotting import marks
from hdattention.plotting.figures import usual_size
from hdattention.plotting.legends import Entries, explanations, legend, legend_of, named, shown_in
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
    panels = _panels(figure)
    if panel > len(panels):
        raise InputError(f"panel must be from 1 to {len(panels)} for this figure, not {panel}")
    kept = panels[panel - 1]
    title = figure.legends[0].get_title().get_text() if figure.legends else ""
    entries = _entries_from_elsewhere(figure, kept)

    _place_panel(kept, figure.add_gridspec(1, 1)[0])
    for ax in kept:
        ax.set_title(re.sub(r"^\([a-z]\) *", "", ax.get_title("left")), loc="left")
    coloured = [artist for ax in kept for artist in (*ax.images, *ax.collections)]
    colour_bars = [artist.colorbar.ax for artist in coloured if artist.colorbar]
    for ax in figure.axes:
        if ax not in kept + colour_bars:
            figure.delaxes(ax)

    # One that matplotlib's own method made may have any handles, so it stays as it is.
    figure.legends[:] = [made for made in figure.legends if made.get_gid() != marks.LEGEND]
    width, height = usual_size(1)
    height += _STRIP_HEIGHT * len(colour_bars)
    if entries or figure.legends:
        height += _STRIP_HEIGHT
    figure.set_size_inches(width, height)
    if entries:
        legend_of(figure, entries, title=title)


def _entries_from_elsewhere(figure: Figure, panel: list[Axes]) -> Entries:
    """The entries that `panel` relies on, of the legends that go when it is left alone."""
    axes = main_axes(figure)
    staying = [ax.get_legend() for ax in panel]
    staying += [made for made in figure.legends if made.get_gid() != marks.LEGEND]
    every = [*figure.legends, *(ax.get_legend() for ax in axes)]
    lost = _words(every) - _words(staying)
    shared = bool(figure.legends) or not any(staying)
    entries = shown_in(panel, named(axes) | named(panel), shared) | explanations(panel)
    return {name: handles for name, handles in entries.items() if name in lost}


def _words(legends: list[Legend | None]) -> set[str]:
    return {text.get_text() for made in legends if made for text in made.get_texts()}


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
