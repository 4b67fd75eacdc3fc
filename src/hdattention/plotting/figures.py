"""A new figure, with its panels."""

import math
from typing import Any

import matplotlib as mpl
import matplotlib.pyplot as plt
from matplotlib.figure import Figure

from hdattention.plotting.styles import StyledFigure, current_settings, style
from hdattention.support.errors import InputError, check_integer, check_number

MAX_PANELS = 12
MAX_INCHES = 100
# In inches, for the book's column of text and for type of this size.
_FONT_SIZE = 12.5
_ONE_PANEL = (5.6, 3.8)
_ONE_ROW = (8.0, 3.5)
_EACH_OF_SEVERAL_ROWS = (8.0, 3.1)


def panels(
    count: int = 1,
    *,
    height: float | None = None,
    figsize: tuple[float, float] | None = None,
    **options: Any,
) -> tuple[Figure, Any]:
    """A figure in the book's style, with `count` panels set at most two across.

    Returns the figure and its axes: one `Axes`, or a flat array of them. The functions of
    `plotting` draw on them in that style whatever matplotlib's `rcParams` say, and leave those as
    they are. matplotlib's own methods, such as `ax.set_title`, take the style within `style`.

    Args:
        height: a row's height in inches.
        figsize: the whole figure's width and height in inches, in place of `height`.
        options: such as `sharex=True` or `dpi=300`, for `matplotlib.pyplot.subplots`.
    """
    count = check_integer("count", count, 1, MAX_PANELS)
    if not {"constrained_layout", "tight_layout"} & set(options):
        options.setdefault("layout", "constrained")
    options.setdefault("FigureClass", StyledFigure)
    rows, columns = math.ceil(count / 2), min(count, 2)
    with style():
        size = _size(count, height, figsize)
        figure, grid = plt.subplots(rows, columns, squeeze=False, figsize=size, **options)
    if isinstance(figure, StyledFigure) and options.get("dpi") is not None:
        figure.settings["savefig.dpi"] = options["dpi"]

    for spare in grid.flat[count:]:
        spare.remove()
    if count == 1:
        return figure, grid[0, 0]
    return figure, grid.ravel()[:count]


def usual_size(count: int, height: float | None = None) -> tuple[float, float]:
    """The inches that `count` panels take. Larger type gets a little more room."""
    rows = math.ceil(count / 2)
    if count == 1:
        width, usual_height = _ONE_PANEL
    elif rows == 1:
        width, usual_height = _ONE_ROW
    else:
        width, usual_height = _EACH_OF_SEVERAL_ROWS
    room = math.sqrt(type_scale())
    return room * width, room * rows * (height or usual_height)


def type_scale() -> float:
    """How many times larger than the book's the type now is."""
    return mpl.rcParams["font.size"] / _FONT_SIZE


def _size(
    count: int, height: float | None, figsize: tuple[float, float] | None
) -> tuple[float, float]:
    """The size that the caller gives, or else the style's, or else the usual one."""
    if figsize is not None:
        if height is not None or not hasattr(figsize, "__len__") or len(figsize) != 2:
            raise InputError("figsize must be a width and a height, and cannot go with height")
    elif height is None and "figure.figsize" in current_settings():
        figsize = current_settings()["figure.figsize"]
    else:
        figsize = usual_size(count, height)
    for inches in figsize:
        check_number("a figure's size in inches", inches, 0, MAX_INCHES, above=True)
    return figsize
