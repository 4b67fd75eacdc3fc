"""A table's rows in groups, each with the colour, marker and label that it has on some axes."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any
from weakref import WeakKeyDictionary

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cbook import normalize_kwargs
from matplotlib.lines import Line2D

from hdattention.plotting import theme
from hdattention.plotting.marks import Note, hidden
from hdattention.plotting.theme import MARKERS, THINGS, Look
from hdattention.support.errors import InputError

Level = Any  # a value of the column that groups the rows
Properties = dict[str, Any]  # matplotlib's, of a line

# The levels of each grouping on each axes, so that lines and points share their colours.
_levels: WeakKeyDictionary[Axes, dict[str, list[Level]]] = WeakKeyDictionary()


def groups(
    ax: Axes,
    table: pd.DataFrame,
    x: str,
    y: str,
    by: str | None,
    like: str | None,
    levels: Iterable[Level] | None,
    style: Properties,
) -> Iterator[tuple[pd.DataFrame, Properties, Note]]:
    """Each group's rows in order of `x`, with its look and `style` over that, and its note."""
    theme.check_columns(table, x, y, by)
    theme.label_axes(ax, x, y)
    if by is not None:
        looks = _looks(ax, by, list(table[by].dropna().unique()), levels)
        parts = [(table[table[by] == level], look) for level, look in looks.items()]
    elif like:
        parts = [(table, _look_of_thing(like))]
    else:
        parts = [(table, _look_of_thing("tied")._replace(label=hidden(theme.axis_label(y))))]

    for rows, look in parts:
        if rows.empty:
            continue
        properties = look._asdict() | normalize_kwargs(style, Line2D)
        _, in_legend = ax.get_legend_handles_labels()
        if properties["label"] in in_legend:
            properties["label"] = hidden(properties["label"])
        renamed = by is not None and "label" in style  # so the label no longer says which group
        note = Note(quantity=y, group=look.label if renamed else "")
        yield rows.sort_values(x, kind="stable"), properties, note


def _look_of_thing(name: str) -> Look:
    shade = theme.color(name)
    return THINGS[name]._replace(color=shade)


def _looks(
    ax: Axes, by: str, present: list[Level], levels: Iterable[Level] | None
) -> dict[Level, Look]:
    known = _levels.setdefault(ax, {})
    if levels is not None:
        known[by] = list(levels)
    known.setdefault(by, present)
    new = [level for level in present if level not in known[by]]

    if all(isinstance(level, str) for level in present):
        known[by] = known[by] + new
        shades = _shades_of_names(known[by])
    elif new:  # a longer ramp would change the colours of what is already drawn
        raise InputError(f"{by} = {new[0]} has no colour on these axes: first pass all as levels=")
    else:
        shades = theme.ramp(known[by])

    looks = {}
    for i, (level, shade) in enumerate(shades.items()):
        marker = THINGS[level].marker if level in THINGS else MARKERS[i % len(MARKERS)]
        looks[level] = Look(shade, marker, theme.level_label(by, level))
    return looks


def _shades_of_names(names: list[str]) -> dict[str, str]:
    """Recurring things have their own colours, and other names take turns at the rest."""
    own = {name: theme.color(name) for name in names if name in THINGS}
    spare = [shade for shade in theme.cycle() if shade not in own.values()] or theme.cycle()
    turns = itertools.cycle(spare)
    return {name: own[name] if name in own else next(turns) for name in names}
