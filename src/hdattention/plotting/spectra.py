"""Measured and predicted spectra, with the atom at zero kept apart from the density.

An atom's density is infinite, so it is an arrow to the top of the panel, with its share written in
the corner. The rest has area 1 − atom, not 1.
"""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cbook import normalize_kwargs
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from numpy.typing import ArrayLike

from hdattention.plotting import marks, theme
from hdattention.plotting.groups import Properties
from hdattention.plotting.marks import hidden
from hdattention.plotting.styles import styled
from hdattention.support.arrays import Array, real_array
from hdattention.support.errors import InputError, check_number, shown

_ROUND_OFF = 1e-6  # an atom that is smaller is not drawn
# A law is drawn through about this many points, and each interval of its support through so many.
_POINTS, _LEAST_POINTS = 240, 16
_JUST_OUTSIDE = 1e-6  # of an interval's length
_ARROW = 0.96  # of the panel's height, which leaves room for its head
_LINE_HEIGHT = 1.25  # of the shares in the corner, in font sizes


class Law(Protocol):
    """What is drawn of the result of `learned_spectrum`."""

    @property
    def atom(self) -> float: ...

    @property
    def support(self) -> Sequence[tuple[float, float]]: ...

    def pdf(self, values: Array, /) -> Array | float: ...


@styled
def spectrum(
    ax: Axes,
    runs: object,
    predicted: Law | None = None,
    bins: ArrayLike = 40,
    *,
    root: bool = False,
    like: str | None = None,
    **style: Any,
) -> None:
    """Draw trained eigenvalues as a histogram under their predicted law, each with its atom.

    The axis covers both. An untied student has singular values in place of eigenvalues.

    Args:
        runs: a run, a list of runs, rows of `sweep`, or an array of eigenvalues. All are pooled.
        predicted: what `learned_spectrum` returns, or None for the histogram alone.
        bins: a number of bins, or their edges.
        root: draw the square roots, which are the singular values of the weights.
        like: the recurring thing whose colour the bars take. The default is the student's.
        style: matplotlib's patch properties for the bars, such as `color`. With a `label`, the
            law takes its name from it and stays out of the legend.
    """
    values, model, symmetric = _pooled(runs)
    if predicted is not None and not hasattr(predicted, "pdf"):
        raise InputError(
            f"predicted must be the result of learned_spectrum, not {shown(predicted)}"
        )
    support = np.reshape([] if predicted is None else predicted.support, (-1, 2))
    if root:
        if values.min() < 0 or (support < 0).any():
            raise InputError("root=True needs a spectrum with no negative eigenvalue")
        values, support = np.sqrt(values), np.sqrt(support)
    everything = np.concatenate([[0], values, support.ravel()])
    edges = np.histogram_bin_edges(everything, bins)
    like = like or (model if model in theme.THINGS else "tied")
    histogram(ax, values, edges, zero=0, like=like, **({"label": "training"} | style))
    if predicted is not None:
        x = _points_on(support, edges[0], edges[-1])
        density = 2 * x * predicted.pdf(x**2) if root else predicted.pdf(x)
        name = hidden(f"{style['label']}, predicted") if "label" in style else "theory"
        law(ax, x, density, predicted.atom, label=name)
    singular = root or not symmetric
    theme.label_axes(ax, "singular value" if singular else "eigenvalue", "density")
    ax.set_ymargin(0.3)  # room for the shares at zero


def _pooled(runs: object) -> tuple[np.ndarray, str, bool]:
    """The eigenvalues of all the runs, the first one's model, and whether its S is symmetric."""
    if isinstance(runs, pd.Series) and "eigenvalues" in runs:  # one row of a table
        runs = runs.to_frame().T
    listed: list[Any] = list(runs) if isinstance(runs, list | tuple) else [runs]
    if isinstance(runs, pd.DataFrame):
        theme.check_columns(runs, "eigenvalues")
        each = list(runs["eigenvalues"])
        model = runs["model"].iloc[0] if "model" in runs else "tied"
        symmetric = model != "untied"  # a table has only the student's name
    elif listed and all(hasattr(run, "eigenvalues") for run in listed):
        each = [run.eigenvalues for run in listed]
        model = listed[0].problem.model
        symmetric = listed[0].problem.student.symmetric
    else:
        return _finite("runs, if no run, list of runs or table from sweep,", runs), "tied", True

    failed = sum(np.ndim(values) == 0 for values in each)
    if failed:
        raise InputError(f"{failed} of the {len(each)} runs failed, and have no eigenvalues")
    return np.concatenate([np.ravel(values) for values in each]), model, symmetric


def _finite(name: str, values: object) -> np.ndarray:
    sample = real_array(values)
    if sample is None or sample.size == 0 or not np.isfinite(sample).all():
        raise InputError(f"{name} must be at least one value, and only finite ones")
    return sample.ravel()


def _points_on(support: np.ndarray, low: float, high: float) -> np.ndarray:
    """Points of [low, high] that crowd at the edges of `support`, where a density is steep."""
    count = max(_POINTS // max(len(support), 1), _LEAST_POINTS)
    shares = (1 - np.cos(np.linspace(0, np.pi, count))) / 2
    starts, lengths = support[:, :1], np.diff(support)
    inside = starts + lengths * shares
    outside = support + lengths * [-_JUST_OUTSIDE, _JUST_OUTSIDE]  # a density can jump at an edge
    return np.unique(np.clip([low, *inside.ravel(), *outside.ravel(), high], low, high))


@styled
def histogram(
    ax: Axes,
    values: ArrayLike,
    bins: ArrayLike = 40,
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
    sample = _finite("values", values)
    at_zero = np.zeros(sample.size, bool) if zero is None else np.abs(sample) <= zero
    rest = sample[~at_zero]
    edges = np.histogram_bin_edges(rest, bins)
    if zero is not None and edges[0] < 0 < edges[-1] and (rest > 0).all():
        edges = np.union1d(edges, 0)  # a bar across zero would show negative values
    counts, _ = np.histogram(rest, edges)
    look: Properties = {
        "color": theme.color(like),
        "alpha": 0.45,
        "fill": True,
        "gid": marks.HISTOGRAM,
        "label": "_measured",
    } | normalize_kwargs(style, Patch)
    ax.stairs(counts / (sample.size * np.diff(edges)), edges, **look)
    if at_zero.any():
        _atom(ax, at_zero.mean(), look, lw=5, ms=13, alpha=look["alpha"])
    ax.set_ylabel(ax.get_ylabel() or "density")


@styled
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
    look: Properties = {
        "color": theme.color(like),
        "linewidth": 1.7,
        "gid": marks.THEORY,
        "label": "_predicted",
    } | normalize_kwargs(style, Line2D)
    points, heights = real_array(x, "x"), real_array(density, "density")
    if points is None or heights is None:
        raise InputError("x and density must be arrays of real numbers")
    ax.plot(points, heights, **look)
    if check_number("atom", atom, -_ROUND_OFF, 1 + _ROUND_OFF) > _ROUND_OFF:
        _atom(ax, atom, look, lw=1.5, ms=7)
    ax.set_ylabel(ax.get_ylabel() or "density")


def _atom(ax: Axes, mass: float, look: Properties, **arrow: Any) -> None:
    """An arrow at zero, and its mass in the corner, under those of the atoms before it."""
    earlier = sum(line.get_gid() == marks.ATOM for line in ax.lines)
    arrow |= {"color": look["color"], "label": hidden(look["label"]), "gid": marks.ATOM}
    arrow |= {"marker": "^", "markevery": [1], "markeredgewidth": 0, "solid_capstyle": "butt"}
    (drawn,) = ax.plot([0, 0], [0, _ARROW], transform=ax.get_xaxis_transform(), **arrow)
    marks.notes[drawn] = marks.Note(mass=float(mass))
    ax.annotate(
        f"at zero: {mass:.1%}",
        xy=(1, 1),
        xycoords="axes fraction",
        xytext=(0, -_LINE_HEIGHT * earlier),
        textcoords="offset fontsize",
        ha="right",
        va="top",
        color=look["color"],
        fontsize="small",
    )
