"""One legend for lines and points."""

from typing import Any

import matplotlib as mpl
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.container import Container, ErrorbarContainer
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.lines import Line2D

from hdattention.plotting import marks
from hdattention.plotting.figures import type_scale
from hdattention.plotting.styles import styled
from hdattention.plotting.theme import GREY

Handle = Artist | Container

# The width of an entry in the book's type, in inches: its handle, and each letter of its label.
_HANDLE_WIDTH, _LETTER_WIDTH = 0.6, 0.085
_LEAST_LETTERS = 10  # also what a formula counts for, whose source says little of its width


@styled
def legend(where: Axes | Figure, **options: Any) -> Legend:
    """A legend inside an axes, or under a whole figure. `options` go to matplotlib's `legend`.

    A line and points with one name share an entry. Dashes and hollow points are explained.
    """
    axes = where.axes if isinstance(where, Figure) else [where]
    entries = _named(axes) | _explanations(axes)
    if isinstance(where, Figure):
        columns = _columns_that_fit(where, list(entries))
        options = {"loc": "outside lower center", "ncols": columns} | options
    handles: list[Any] = [_one_of_each(group) for group in entries.values()]
    made = where.legend(handles, list(entries), **options)
    made.set_gid(marks.LEGEND)
    return made


def _named(axes: list[Axes]) -> dict[str, list[Handle]]:
    """The artists of each label. Points whose label is hidden join the line that shows it."""
    entries: dict[str, list[Handle]] = {}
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


def _explanations(axes: list[Axes]) -> dict[str, list[Handle]]:
    drawn = {line.get_gid() for ax in axes for line in ax.lines}
    entries: dict[str, list[Handle]] = {}
    if marks.CAVEAT in drawn:
        entries["theory has a caveat"] = [Line2D([], [], color=GREY, linestyle=marks.CAVEAT_DASHES)]
    if marks.UNCONVERGED in drawn:
        ground = mpl.rcParams["axes.facecolor"]
        hollow = Line2D([], [], color=GREY, linestyle="", marker="o", markerfacecolor=ground)
        entries["not converged"] = [hollow]
    return entries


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
