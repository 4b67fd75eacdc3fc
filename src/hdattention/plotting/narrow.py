"""The same figure laid out for a phone."""

from typing import Any

from matplotlib.figure import Figure

from hdattention.plotting.curves import LEGEND, legend
from hdattention.plotting.theme import axis_name

_WIDTH = 4.6


def stack(figure: Figure) -> bool:
    """Move panels that stand two across into one column, if nothing spans them. Say if it did."""
    axes: list[Any] = [ax for ax in figure.axes if ax.get_label() != "<colorbar>"]
    cells = [ax.get_subplotspec() for ax in axes]
    bars = len(figure.axes) - len(axes)
    if (
        len(axes) < 2
        or figure.texts
        or not figure.get_constrained_layout()
        or any(made.get_gid() != LEGEND for made in figure.legends)
        or any(cell is None or cell.get_gridspec() is not cells[0].get_gridspec() for cell in cells)
        or cells[0].get_gridspec().ncols != 2
        or any(len(getattr(ax, "_colorbar_info", {}).get("parents", [])) > 1 for ax in figure.axes)
    ):
        return False

    order = sorted({cell.num1 for cell in cells})  # twin axes share a cell
    grid = figure.add_gridspec(len(order), 1)
    names = [{f"{which}label": axis_name(ax, which) for which in "xy"} for ax in axes]
    for ax, cell, labels in zip(axes, cells, names, strict=True):
        ax.set_subplotspec(grid[order.index(cell.num1)])
        if ax.xaxis.get_visible() and ax.yaxis.get_visible():
            ax.set(**labels)
            ax.tick_params(labelbottom=True, labelleft=True)
    figure.set_size_inches(_WIDTH, 3.3 * len(order) + 0.7 * bars + 0.8 * len(figure.legends))
    if figure.legends:
        title = figure.legends[0].get_title().get_text()
        figure.legends.clear()
        legend(figure, title=title)
    return True
