"""Measured and predicted spectra, with the atom at zero kept apart from the density.

An atom has a mass but no density, so it is a stem whose height is its share of the panel's
height, with that share written in the corner. The rest has area 1 − atom, not 1.
"""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from hdattention.plotting import theme
from hdattention.support.errors import InputError, check_number

ATOM = "share at zero"


def histogram(
    ax: Axes,
    values: ArrayLike,
    bins: Any = 40,
    *,
    zero: float | None = None,
    like: str = "tied",
    **style: Any,
) -> None:
    """Draw the density of `values`, each counting 1/len(values) even if `bins` leaves some out.

    Args:
        bins: a number of bins, or their edges.
        zero: values no larger than this in size make up the atom. None draws no atom.
        like: the recurring thing whose colour to take.
        style: matplotlib's patch properties, such as `color` or `label`.
    """
    sample = np.asarray(values, float).ravel()
    if sample.size == 0 or not np.isfinite(sample).all():
        raise InputError("a histogram needs at least one value, and only finite ones")
    at_zero = np.abs(sample) <= (-1 if zero is None else zero)
    counts, edges = np.histogram(sample[~at_zero], bins)
    look: dict[str, Any] = {
        "color": theme.color(like),
        "alpha": 0.45,
        "fill": True,
        "gid": "histogram",
    } | style
    ax.stairs(counts / (sample.size * np.diff(edges)), edges, **look)
    if at_zero.any():
        stem = {"linewidth": 7, "alpha": look["alpha"], "solid_capstyle": "butt"}
        _atom(ax, float(at_zero.mean()), look["color"], style.get("label", "measured"), stem)
    ax.set_ylabel(ax.get_ylabel() or "density")


def law(
    ax: Axes,
    x: ArrayLike,
    density: ArrayLike,
    atom: float = 0,
    *,
    like: str = "theory",
    **style: Any,
) -> None:
    """Draw a predicted `density` at the points `x`, and an `atom` at zero if it has one."""
    look: dict[str, Any] = {"color": theme.color(like), "linewidth": 1.7, "gid": "theory"} | style
    ax.plot(x, density, **look)
    if check_number("atom", atom, -1e-6, 1 + 1e-6) > 1e-6:
        stem = {"linewidth": 1.5, "marker": "o", "markevery": [1], "markersize": 4.5}
        _atom(ax, float(atom), look["color"], style.get("label", "predicted"), stem)
    ax.set_ylabel(ax.get_ylabel() or "density")


def _atom(ax: Axes, mass: float, shade: str, label: str, stem: dict[str, Any]) -> None:
    row = sum(line.get_gid() == ATOM for line in ax.lines)
    blend = ax.get_xaxis_transform()
    ax.plot([0, 0], [0, mass], transform=blend, color=shade, label="_" + label, gid=ATOM, **stem)
    ax.annotate(
        f"at zero: {mass:.1%}",
        (1, 1),
        (0, -13 * row),
        "axes fraction",
        "offset points",
        ha="right",
        va="top",
        color=shade,
        fontsize=10.5,
    )
