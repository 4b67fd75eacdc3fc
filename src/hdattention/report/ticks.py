"""The words on an axis of categories, which a figure's CSV gives beside their positions."""

import numpy as np
from matplotlib.axis import Axis
from matplotlib.category import StrCategoryLocator
from matplotlib.ticker import FixedFormatter, FixedLocator, FuncFormatter

_ROUND_OFF = 1e-9


def tick_words(axis: Axis, places: np.ndarray) -> list[str]:
    """The words at the tick that each place belongs to, or "" if there are none.

    Categories stand one apart, and their points are often shifted a little to keep series apart.
    So there a place belongs to the nearest tick, and on any other axis only to its very own.
    """
    words = _words(axis)
    if not words:
        return [""] * len(places)
    ticks = np.array(sorted(words))
    reach = 0.5 if np.allclose(np.diff(ticks), 1) else _ROUND_OFF
    nearest = ticks[np.abs(places[:, None] - ticks).argmin(axis=1)]
    return [
        words[tick] if abs(place - tick) < reach else ""
        for place, tick in zip(places, nearest, strict=True)
    ]


def _words(axis: Axis) -> dict[float, str]:
    """The labels that were written for some ticks, unless they only repeat their numbers."""
    locator, formatter = axis.get_major_locator(), axis.get_major_formatter()
    written = isinstance(formatter, FuncFormatter | FixedFormatter)
    if not (
        isinstance(locator, StrCategoryLocator) or (isinstance(locator, FixedLocator) and written)
    ):
        return {}
    ticks = [float(tick) for tick in locator()]
    labels = [" ".join(str(label).split()) for label in formatter.format_ticks(ticks)]
    if labels == [f"{tick:g}" for tick in ticks]:
        return {}
    return dict(zip(ticks, labels, strict=True))
