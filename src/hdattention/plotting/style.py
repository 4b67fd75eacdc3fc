"""Figures that carry the book's style, and neither read nor change the caller's rcParams.

matplotlib looks at its global settings whenever an artist is made or drawn. So the methods of these
figures and axes that do either put the book's settings in place, and then the caller's back.
"""

import functools
import math
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, TypeVar

import matplotlib as mpl
import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hdattention.plotting.theme import CYCLE
from hdattention.support import export
from hdattention.support.errors import InputError, check_integer, check_number

FONT_SIZE = 12.5
BOOK: dict[str, Any] = {
    "font.size": FONT_SIZE,
    "axes.titlesize": "medium",
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#555555",
    "axes.prop_cycle": mpl.rcsetup.cycler(color=CYCLE),
    "xtick.labelsize": 11.5,
    "ytick.labelsize": 11.5,
    "legend.fontsize": 11,
    "legend.frameon": False,
    "legend.handlelength": 1.5,
    "legend.handletextpad": 0.5,
    "legend.labelspacing": 0.3,
    "legend.columnspacing": 1.2,
    "lines.linewidth": 2,
    "lines.markersize": 5.5,
    "savefig.dpi": 200,
    "pdf.fonttype": 42,
    "svg.hashsalt": "hdattention",  # the same file from the same figure
}
TALK: dict[str, Any] = {
    "font.size": 19,
    "xtick.labelsize": 17,
    "ytick.labelsize": 17,
    "legend.fontsize": 16,
    "lines.linewidth": 3.2,
    "lines.markersize": 8.5,
    "axes.linewidth": 1.3,
    "xtick.major.width": 1.3,
    "ytick.major.width": 1.3,
}
_SESSION = ("backend", "interactive", "toolbar", "webagg", "figure.max_open", "figure.raise")
_inside = ContextVar("inside", default=False)
F = TypeVar("F", bound=Callable[..., Any])


@functools.cache
def _settings(asked: export.Export) -> dict[str, Any]:
    every = {key: mpl.rcParamsDefault[key] for key in mpl.rcParams if not key.startswith(_SESSION)}
    uncropped = {"savefig.bbox": "standard"} if asked.size else {}  # cropping would change the size
    ours = mpl.RcParams(BOOK | _extra(asked.style) | uncropped)
    return {key: ours.get(key, usual) for key, usual in every.items()}


def _extra(style: str | None) -> dict[Any, Any]:
    if style is None or style == "talk":
        return TALK if style else {}
    try:
        return dict(mpl.rc_params_from_file(style, fail_on_error=True, use_default_template=False))
    except (OSError, ValueError) as error:
        cause = " ".join(str(error).split())[:200]
        raise InputError(f"style must be talk or a .mplstyle file: {cause}") from None


def settings() -> dict[str, Any]:
    """Every setting that shapes a figure: matplotlib's defaults, the book's, then an export's."""
    return _settings(export.requested() or export.Export())


def size_of(asked: export.Export) -> Any:
    """The inches that an export asks for, by itself or through its style. None if neither does."""
    return asked.size or _extra(asked.style).get("figure.figsize")


def styled(function: F) -> F:
    """Make `function` run under `settings`."""

    @functools.wraps(function)
    def wrapper(*args: Any, **options: Any) -> Any:
        if _inside.get():
            return function(*args, **options)
        # rc_context would also undo what a notebook's backend sets as the first figure loads it.
        current: Any = mpl.rcParams
        ours, outside = settings(), _inside.set(True)
        theirs = {key: current[key] for key in ours if current[key] != ours[key]}
        try:
            current.update({key: ours[key] for key in theirs})
            return function(*args, **options)
        finally:
            current.update(theirs)
            _inside.reset(outside)

    return wrapper  # type: ignore[return-value]


def _styling(methods: str) -> Callable[[F], F]:
    def decorate(kind: F) -> F:
        for name in methods.split():
            setattr(kind, name, styled(getattr(kind, name)))
        return kind

    return decorate


@_styling(
    """plot errorbar step stairs scatter loglog semilogx semilogy stem bar barh hist boxplot
    violinplot fill fill_between fill_betweenx stackplot imshow pcolormesh contour contourf clabel
    axhline axvline axline axhspan axvspan hlines vlines text annotate bar_label legend inset_axes
    twinx twiny secondary_xaxis secondary_yaxis clear cla set set_title set_xlabel set_ylabel
    set_xscale set_yscale set_xticks set_yticks set_xticklabels set_yticklabels tick_params
    minorticks_on label_outer grid"""
)
class BookAxes(Axes):
    """Ordinary axes, in the book's style."""


@_styling(
    """draw draw_without_rendering savefig tight_layout add_axes add_subplot subplots colorbar
    legend text suptitle supxlabel supylabel"""
)
class BookFigure(Figure):
    """An ordinary figure, in the book's style. Its files have `file_dpi`, or else the style's."""

    file_dpi: float | None = None

    def savefig(self, *args: Any, **options: Any) -> None:
        options.setdefault("dpi", self.file_dpi)
        super().savefig(*args, **options)


def usual_size(count: int, height: float | None = None) -> tuple[float, float]:
    """The inches that `count` panels take. Larger type gets a little more room."""
    rows = math.ceil(count / 2)
    width, usual = (5.6, 3.8) if count == 1 else (8.0, 3.5 if rows == 1 else 3.1)
    room = math.sqrt(settings()["font.size"] / FONT_SIZE)
    return room * width, room * rows * (height or usual)


@styled
def panels(
    count: int = 1,
    *,
    height: float | None = None,
    figsize: tuple[float, float] | None = None,
    **options: Any,
) -> tuple[Figure, Any]:
    """A figure in the book's style, with `count` panels set at most two across.

    Returns the figure and its axes: one `Axes`, or a flat array of them. They keep that style
    whatever matplotlib's `rcParams` say, and leave those as they are.

    Args:
        height: a row's height in inches.
        figsize: the whole figure's width and height in inches, in place of `height`.
        options: such as `sharex=True` or `dpi=300`, for `matplotlib.pyplot.subplots`.
    """
    count = check_integer("count", count, 1, 12)
    if figsize is None:
        figsize = usual_size(count, height)
    elif height is not None or not hasattr(figsize, "__len__") or len(figsize) != 2:
        raise InputError("figsize must be a width and a height, and cannot go with height")
    for inches in figsize:
        check_number("a figure's size in inches", inches, 0, 100, above=True)
    kind = options.pop("subplot_kw", None) or {}
    if not {"projection", "polar"} & set(kind):
        kind = {"axes_class": BookAxes} | kind
    options = {"FigureClass": BookFigure, "figsize": figsize, "subplot_kw": kind} | options
    if not {"constrained_layout", "tight_layout"} & set(options):
        options.setdefault("layout", "constrained")
    figure, grid = plt.subplots(math.ceil(count / 2), min(count, 2), squeeze=False, **options)
    figure.file_dpi = options.get("dpi")
    for spare in grid.flat[count:]:
        spare.remove()
    return figure, grid[0, 0] if count == 1 else grid.ravel()[:count]
