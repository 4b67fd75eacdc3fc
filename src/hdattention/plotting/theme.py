"""The colours, markers and names that every figure shares."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_hex

from hdattention.plotting.styles import style
from hdattention.support.errors import InputError, check_choice

# Places in the style's cycle of colours, named for what the book's style has there.
BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY = "C0", "C1", "C2", "C3", "C4", "C5"
INK = "ink"  # the style's `lines.color`
GREY = "#808080"  # which shows on a light and on a dark ground
MARKERS = "osD^vPX"
# The part of the colour map that a ramp spans. The last shades of viridis are too pale on white.
_RAMP = (0.02, 0.82)
# A number in this range is written out in a legend, and any other as a power of ten.
_WRITTEN_OUT = (1e-2, 1e4)


class Look(NamedTuple):
    """How a recurring thing is drawn, and its name in a legend."""

    color: str
    marker: str
    label: str


class Name(NamedTuple):
    """What a column is called on an axis."""

    words: str
    symbol: str


THINGS = {
    "tied": Look(BLUE, "o", "tied"),
    "direct": Look(VERMILION, "s", "direct"),
    "untied": Look(PURPLE, "D", "untied"),
    "bayes": Look(GREEN, "^", "Bayes"),
    "target": Look(GREY, "x", "target"),
    "null": Look(GREY, "x", "null model"),
    "theory": Look(INK, "o", "theory"),
    "lbfgs": Look(BLUE, "o", "L-BFGS"),
    "adam": Look(ORANGE, "^", "Adam"),
    "sgd": Look(VERMILION, "s", "SGD"),
    "gd": Look(PURPLE, "v", "gradient descent"),
    "flow": Look(INK, "o", "gradient flow"),
    "amp": Look(GREEN, "D", "AMP"),
    "seq2lab": Look(BLUE, "o", "seq2lab"),
    "seq2seq": Look(PURPLE, "v", "seq2seq"),
    "square": Look(BLUE, "o", "squared loss"),
    "cross_entropy": Look(VERMILION, "s", "cross-entropy"),
    "linear": Look(GREEN, "^", "linear"),
    "causal": Look(PURPLE, "D", "causal"),
    "gaussian": Look(BLUE, "o", "Gaussian"),
    "sphere": Look(GREEN, "s", "one length"),
    "rademacher": Look(ORANGE, "^", "Rademacher"),
    "student": Look(VERMILION, "v", "heavy-tailed"),
    "wide": Look(BLUE, "o", "wide"),
    "narrow": Look(ORANGE, "s", "narrow"),
    "paper": Look(GREY, "x", "paper's theory"),
    "own": Look(BLUE, "o", "own"),
    "cross": Look(VERMILION, "s", "cross"),
    "overfitting": Look(VERMILION, "^", "overfitting"),
    "underfitting": Look(SKY, "v", "underfitting"),
    "approximation": Look(GREEN, "s", "approximation"),
    "mismatch": Look(PURPLE, "D", "mismatch"),
    "remainder": Look(GREY, "x", "remainder"),
}

COLUMNS = {
    "alpha": Name("samples", r"$\alpha$"),
    "weight_decay": Name("weight decay", r"$\lambda$"),
    "noise": Name("label noise", r"$\Delta$"),
    "tokens": Name("tokens", "$T$"),
    "beta": Name("inverse temperature", r"$\beta$"),
    "target_beta": Name("target's inverse temperature", r"$\beta_0$"),
    "width": Name("width", r"$\kappa$"),
    "kappa0": Name("target width", r"$\kappa_0$"),
    "gamma": Name("decay exponent", r"$\gamma$"),
    "d": Name("dimension", "$d$"),
    "n": Name("samples", "$n$"),
    "m": Name("overlap", "$m$"),
    "q": Name("squared norm", "$q$"),
    "time": Name("time", "$t$"),
    "heads": Name("heads", "$N_h$"),
    "target_heads": Name("target's heads", "$N_{h,0}$"),
    "modes": Name("modes kept apart", "$r$"),
    "weight_error": Name("weight error", "$E_w$"),
}


def color(name: str) -> str:
    """The style's colour for a recurring thing, such as "tied", "bayes" or "overfitting"."""
    shade = THINGS[check_choice("name", name, THINGS)].color
    with style():
        return to_hex(mpl.rcParams["lines.color"] if shade == INK else shade)


def cycle() -> list[str]:
    """The style's colours, in order. A style that cycles only through dashes, say, has the ink."""
    with style():
        shades = mpl.rcParams["axes.prop_cycle"].by_key().get("color", [color("theory")])
        return [to_hex(shade) for shade in shades]


def ramp(values: Iterable[Any]) -> dict[Any, str]:
    """A colour for each value of a swept parameter: dark for the least, light for the greatest."""
    levels = sorted(set(values))
    with style():
        shades = mpl.colormaps.get_cmap(mpl.rcParams["image.cmap"])(
            np.linspace(*_RAMP, len(levels))
        )
    return {level: to_hex(shade) for level, shade in zip(levels, shades, strict=True)}


def axis_label(column: str) -> str:
    """The words for a column on an axis."""
    if column in COLUMNS:
        return f"{COLUMNS[column].words} {COLUMNS[column].symbol}"
    return column.replace("_", " ")


def level_label(column: str, value: str | float) -> str:
    """The words for one value of a column in a legend."""
    if isinstance(value, str):
        return THINGS[value].label if value in THINGS else value
    words = column.replace("_", " ")
    if isinstance(value, bool | np.bool_):
        return words if value else f"not {words}"

    name = COLUMNS[column].symbol if column in COLUMNS else words
    if column == "weight_decay" and value == 0:
        return rf"{name} $\to$ 0"
    if value <= 0 or _WRITTEN_OUT[0] <= value < _WRITTEN_OUT[1]:
        return f"{name} = {value:.4g}"
    mantissa, exponent = f"{value:.2e}".split("e")
    factor = "" if float(mantissa) == 1 else rf"{float(mantissa):g}\times"
    return f"{name} = ${factor}10^{{{int(exponent)}}}$"


def check_columns(table: pd.DataFrame, *columns: str | None) -> None:
    """Refuse an empty table, or a column that it lacks."""
    if table.empty:
        raise InputError("the table has no rows")
    for column in columns:
        if column is not None:
            check_choice("a column", column, [str(name) for name in table.columns])


def label_axes(ax: Axes, x: str, y: str) -> None:
    """Name the axes after their columns, unless they have names."""
    ax.set(xlabel=ax.get_xlabel() or axis_label(x), ylabel=ax.get_ylabel() or axis_label(y))


def axis_names(ax: Axes) -> tuple[str, str]:
    """The labels of x and y. An axis with none has that of an axis which it is shared with."""
    x_names = [other.get_xlabel() for other in [ax, *ax.get_shared_x_axes().get_siblings(ax)]]
    y_names = [other.get_ylabel() for other in [ax, *ax.get_shared_y_axes().get_siblings(ax)]]
    return next(filter(None, x_names), ""), next(filter(None, y_names), "")
