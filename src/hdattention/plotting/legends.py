"""One legend for lines and points."""

from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.container import Container, ErrorbarContainer
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from hdattention.plotting import marks
from hdattention.plotting.figures import type_scale
from hdattention.plotting.styles import styled
from hdattention.plotting.theme import GREY

Handle = Artist | Container
Entries = dict[str, list[Handle]]  # the artists that each name stands for

# The width of an entry in the book's type, in inches: its handle, and each letter of its label.
_HANDLE_WIDTH, _LETTER_WIDTH = 0.6, 0.085
_LEAST_LETTERS = 10  # also what a formula counts for, whose source says little of its width


@styled
def legend(where: Axes | Figure, **options: Any) -> Legend:
    """A legend inside an axes, or under a whole figure. `options` go to matplotlib's `legend`.

    A line and points with one name share an entry. Dashes and hollow points are explained.
    """
    axes = where.axes if isinstance(where, Figure) else [where]
    return legend_of(where, named(axes) | explanations(axes), **options)


def legend_of(where: Axes | Figure, entries: Entries, **options: Any) -> Legend:
    if isinstance(where, Figure):
        columns = _columns_that_fit(where, list(entries))
        options = {"loc": "outside lower center", "ncols": columns} | options
    handles: list[Any] = [_one_of_each(group) for group in entries.values()]
    made = where.legend(handles, list(entries), **options)
    made.set_gid(marks.LEGEND)
    return made


def named(axes: list[Axes]) -> Entries:
    """The artists of each label. Points whose label is hidden join the line that shows it."""
    entries: Entries = {}
    for ax in axes:
        for handle, label in zip(*ax.get_legend_handles_labels(), strict=True):
            entries.setdefault(label, []).append(handle)
    for ax in axes:
        for points in ax.containers:
            label = str(points.get_label()).removeprefix("_")
            if label in entries:
                others = [handle for handle in entries[label] if handle is not points]
                entries[label] = [*others, points]
    return entries


def explanations(axes: list[Axes]) -> Entries:
    drawn = {line.get_gid() for ax in axes for line in ax.lines}
    entries: Entries = {}
    if marks.CAVEAT in drawn:
        entries["theory has a caveat"] = [Line2D([], [], color=GREY, linestyle=marks.CAVEAT_DASHES)]
    if marks.UNCONVERGED in drawn:
        ground = mpl.rcParams["axes.facecolor"]
        hollow = Line2D([], [], color=GREY, linestyle="", marker="o", markerfacecolor=ground)
        entries["not converged"] = [hollow]
    return entries


def shown_in(panel: list[Axes], entries: Entries, shared: bool) -> Entries:
    """The entries that explain something in a panel, though they may come from another.

    An entry explains a series with its name, as "tied" does "_tied, predicted". If the panels
    `shared` a legend, it also explains one that has its colour and no entry of its own, and an
    entry that draws nothing is a key to them all.
    """
    series: list[Handle] = []
    for ax in panel:
        series += [*ax.lines, *ax.patches, *ax.collections, *ax.containers]
    names = {_name(each).partition(", ")[0] for each in series} | set(map(_name, series))
    unexplained = [each for each in series if _name(each) not in entries]
    colours = {_colour(each) for each in unexplained if _is_labelled(each)} - {None}

    def explains(name: str, handles: list[Handle]) -> bool:
        has_colour = any(_colour(handle) in colours for handle in handles)
        return name in names or (shared and (has_colour or all(map(_draws_nothing, handles))))

    return {name: handles for name, handles in entries.items() if explains(name, handles)}


def _name(handle: Handle) -> str:
    return str(handle.get_label()).removeprefix("_")


def _is_labelled(handle: Handle) -> bool:
    """Whether it is a series, and not a part of one, such as an error bar, or a threshold."""
    is_threshold = isinstance(handle, Artist) and handle.get_gid() == marks.THRESHOLD
    return not is_threshold and not _name(handle).startswith(("child", "nolegend_"))


def _draws_nothing(handle: Handle) -> bool:
    return isinstance(handle, Line2D) and np.size(handle.get_xdata()) == 0


def _colour(handle: Handle) -> str | None:
    if isinstance(handle, ErrorbarContainer):
        handle = handle.lines[0]
    if isinstance(handle, Line2D):
        return to_hex(handle.get_color())
    if isinstance(handle, Patch):
        return to_hex(handle.get_facecolor() if handle.get_fill() else handle.get_edgecolor())
    return None


def _columns_that_fit(figure: Figure, labels: list[str]) -> int:
    letters = max([_LEAST_LETTERS, *(len(label) for label in labels if "$" not in label)])
    entry_width = (_HANDLE_WIDTH + _LETTER_WIDTH * letters) * type_scale()
    return max(int(figure.get_figwidth() / entry_width), 1)


def _one_of_each(handles: list[Handle]) -> tuple[Handle, ...]:
    """The first handle of each type; of error bars, only the marker."""
    first = {type(handle): handle for handle in reversed(handles)}
    return tuple(
        handle.lines[0] if isinstance(handle, ErrorbarContainer) else handle
        for handle in first.values()
    )
