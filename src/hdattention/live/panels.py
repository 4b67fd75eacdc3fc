"""What a "Try it" cell draws. A page draws it with the live figures' plotter, and Jupyter gets a
picture of the same numbers.
"""

import contextlib
from collections.abc import Callable, Iterator, Mapping

import numpy as np
from numpy.typing import ArrayLike

from hdattention.live import data
from hdattention.live.data import Data
from hdattention.support.arrays import Array, real_array
from hdattention.support.errors import InputError
from hdattention.theory.solution import Solution
from hdattention.theory.spectrum import learned_spectrum
from hdattention.training.run import Run

MAX_LINES, MAX_POINTS = 6, 1000  # the page has a colour for each line
_STEPS = 150  # of the theory's density: five to a bar
_BARS = 30
_BEYOND_VALUES = 1.08  # the axis reaches this many times as far as the spectrum
_ABOVE_PEAK = 1.5  # and so does that of the density
_DECADES = 3  # of the density, so that a lone outlier shows beside the bulk

_pages: list[Callable[[Data], None]] = []


def spectrum(solution: Solution, run: Run | None = None, *, title: str = "") -> None:
    """Draw the eigenvalues that `solution` predicts, over a histogram of those of `run`.

    It works in a cell of the book's page, and in a notebook.
    """
    if run is not None and not isinstance(run, Run):
        raise InputError(f"run must be the result of simulate, not a {type(run).__name__}")
    law = learned_spectrum(solution)
    trained = np.zeros(0) if run is None else run.eigenvalues.ravel()
    ends = _BEYOND_VALUES * np.concatenate([[0], np.ravel(law.support), trained])
    low, high = ends.min(), ends.max() or 1.0  # if nothing is learned, all is at zero
    edges = np.linspace(low, high, _STEPS + 1)
    shares = np.diff(law.cdf(edges) - law.atom * (edges >= 0)).clip(0)
    bars = np.histogram(trained[trained != 0], _BARS, (low, high))[0] / max(len(trained), 1)
    peak = max(shares.max() * _STEPS, bars.max() * _BARS, 1) / (high - low)

    row: Data = {"law": {"atom": law.atom, "bins": data.rounded(shares)}}
    key = {"learned": "theory"}
    if run is not None:
        row |= {"bars": data.rounded(bars), "zeros": float(np.mean(trained == 0))}
        key = {"learned": f"training, d = {run.d}", "theory": "theory"}
    density = {"range": [peak / 10**_DECADES, _ABOVE_PEAK * peak], "log": True}
    axes = {"range": [float(low), float(high)], "density": density}
    _show({"kind": "law", "title": str(title), "key": key, "row": row} | axes)


def curves(
    at: ArrayLike,
    lines: Mapping[str, ArrayLike],
    *,
    x: str = "samples α",
    y: str = "test error",
    title: str = "",
) -> None:
    """Draw each of `lines`, by its name, against `at`. `x` and `y` name the axes.

    It works in a cell of the book's page, and in a notebook. An axis is logarithmic if all its
    values are positive, and a line has a gap at a value that is not finite.
    """
    places = real_array(at)
    if places is None or places.ndim != 1 or not 1 <= len(places) <= MAX_POINTS:
        raise InputError(f"at must be a list of 1 to {MAX_POINTS} numbers")
    if not isinstance(lines, Mapping) or not 1 <= len(lines) <= MAX_LINES:
        raise InputError(f"lines must be a dict of 1 to {MAX_LINES} names, each with its values")
    points = [_points(str(name), places, values) for name, values in lines.items()]
    if not any(map(any, points)):
        raise InputError("lines must have at least one finite point")
    key = {f"line-{i}": str(name) for i, name in enumerate(lines)}
    axes = {"x": str(x), "y": str(y)}
    _show({"kind": "curves", "title": str(title), "key": key, "lines": points} | axes)


def _points(name: str, places: Array, values: ArrayLike) -> list[Data | None]:
    heights = real_array(values)
    if heights is None or heights.shape != places.shape:
        raise InputError(f"the line {name} must have {len(places)} numbers, as at has")
    pairs = zip(data.rounded(places), data.rounded(heights), strict=True)
    return [{"x": x, "y": y} if np.isfinite([x, y]).all() else None for x, y in pairs]


@contextlib.contextmanager
def sent_to(page: Callable[[Data], None]) -> Iterator[None]:
    """Within this block, panels go to a page."""
    _pages.append(page)
    try:
        yield
    finally:
        _pages.pop()


def _show(panel: Data) -> None:
    if _pages:
        _pages[-1](panel)
    else:
        from hdattention.live import pictures  # here, since a page has no matplotlib

        pictures.show(panel)
