"""The colours, markers and names that every figure shares."""

from collections.abc import Iterable
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.colors import to_hex

from hdattention.support.errors import InputError, check_choice

# Okabe and Ito's palette, which the common kinds of colour blindness keep apart.
BLUE, VERMILION, GREEN, PURPLE = "#0072b2", "#d55e00", "#009e73", "#cc79a7"
ORANGE, SKY, INK, GREY = "#e69f00", "#56b4e9", "#222222", "#808080"
CYCLE = (BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY, INK)
MARKERS = "osD^vPX"

# name: colour, marker, legend text
THINGS = {
    "tied": (BLUE, "o", "tied"),
    "direct": (VERMILION, "s", "direct"),
    "untied": (PURPLE, "D", "untied"),
    "bayes": (GREEN, "^", "Bayes"),
    "target": (GREY, "x", "target"),
    "null": (GREY, "x", "null model"),
    "theory": (INK, "o", "theory"),
    "lbfgs": (BLUE, "o", "L-BFGS"),
    "adam": (ORANGE, "^", "Adam"),
    "sgd": (VERMILION, "s", "SGD"),
    "gd": (PURPLE, "v", "gradient descent"),
    "flow": (INK, "o", "gradient flow"),
    "amp": (GREEN, "D", "AMP"),
    "seq2lab": (BLUE, "o", "seq2lab"),
    "seq2seq": (PURPLE, "v", "seq2seq"),
    "square": (BLUE, "o", "squared loss"),
    "cross_entropy": (VERMILION, "s", "cross-entropy"),
    "linear": (GREEN, "^", "linear"),
    "causal": (PURPLE, "D", "causal"),
    "gaussian": (BLUE, "o", "Gaussian"),
    "sphere": (GREEN, "s", "one length"),
    "rademacher": (ORANGE, "^", "Rademacher"),
    "student": (VERMILION, "v", "heavy-tailed"),
    "correlated": (PURPLE, "D", "correlated"),
    "wide": (BLUE, "o", "wide"),
    "narrow": (ORANGE, "s", "narrow"),
    "paper": (GREY, "x", "paper's theory"),
    "own": (BLUE, "o", "own"),
    "cross": (VERMILION, "s", "cross"),
    "overfitting": (VERMILION, "^", "overfitting"),
    "underfitting": (SKY, "v", "underfitting"),
    "approximation": (GREEN, "s", "approximation"),
    "mismatch": (PURPLE, "D", "mismatch"),
    "remainder": (GREY, "x", "remainder"),
}

# column: words, symbol
COLUMNS = {
    "alpha": ("samples", r"$\alpha$"),
    "weight_decay": ("weight decay", r"$\lambda$"),
    "noise": ("label noise", r"$\Delta$"),
    "tokens": ("tokens", "$T$"),
    "beta": ("inverse temperature", r"$\beta$"),
    "target_beta": ("target's inverse temperature", r"$\beta_0$"),
    "width": ("width", r"$\kappa$"),
    "kappa0": ("target width", r"$\kappa_0$"),
    "gamma": ("decay exponent", r"$\gamma$"),
    "d": ("dimension", "$d$"),
    "n": ("samples", "$n$"),
    "m": ("overlap", "$m$"),
    "q": ("squared norm", "$q$"),
    "time": ("time", "$t$"),
    "heads": ("heads", "$H$"),
    "target_heads": ("target's heads", "$H_0$"),
    "modes": ("modes kept apart", "$K$"),
    "weight_error": ("weight error", "$E_w$"),
}


def color(name: str) -> str:
    """The fixed colour of a recurring thing, such as "tied", "bayes", "adam" or "overfitting"."""
    return THINGS[check_choice("name", name, THINGS)][0]


def ramp(values: Iterable[Any]) -> dict[Any, str]:
    """A colour for each value of a swept parameter: dark for the least, light for the greatest."""
    levels = sorted(set(values))
    shades = mpl.colormaps["viridis"](np.linspace(0.02, 0.82, len(levels)))
    return {level: to_hex(shade) for level, shade in zip(levels, shades, strict=True)}


def axis_label(column: str) -> str:
    """The words for a column on an axis."""
    return " ".join(COLUMNS[column]) if column in COLUMNS else column.replace("_", " ")


def level_label(column: str, value: Any) -> str:
    """The words for one value of a column in a legend."""
    if isinstance(value, str):
        return THINGS[value][2] if value in THINGS else value
    if isinstance(value, bool | np.bool_):
        return f"{'' if value else 'not '}{column.replace('_', ' ')}"
    name = COLUMNS[column][1] if column in COLUMNS else column.replace("_", " ")
    if column == "weight_decay" and value == 0:
        return rf"{name} $\to$ 0"
    if value > 0 and not 1e-2 <= value < 1e4:
        mantissa, exponent = f"{value:.2e}".split("e")
        factor = "" if float(mantissa) == 1 else rf"{float(mantissa):g}\times"
        return f"{name} = ${factor}10^{{{int(exponent)}}}$"
    return f"{name} = {value:.4g}"


def check_columns(table: pd.DataFrame, *columns: str | None) -> None:
    """Refuse an empty table, or a column that it lacks."""
    if table.empty:
        raise InputError("the table has no rows")
    for column in columns:
        if column is not None:
            check_choice("a column", column, [str(name) for name in table.columns])


def label_axes(ax: Any, x: str, y: str) -> None:
    """Name the axes after their columns, unless they have names."""
    ax.set(xlabel=ax.get_xlabel() or axis_label(x), ylabel=ax.get_ylabel() or axis_label(y))


def axis_name(ax: Any, which: str) -> str:
    """An axis's label, or that of an axis it is shared with."""
    siblings = getattr(ax, f"get_shared_{which}_axes")().get_siblings(ax)
    labels = (getattr(other, f"get_{which}label")() for other in [ax, *siblings])
    return next(filter(None, labels), "")
