"""Pictures of a checkpoint's spectra and statistics, each over its null."""

from typing import TYPE_CHECKING, Any

import pandas as pd

from hdattention.support.errors import check_choice

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

LABELS = {
    "outliers": "outliers",
    "outliers_by_median": "outliers by median",
    "gap": "largest gap ratio",
    "tail": "largest / median",
    "rank": "rank",
    "stable_rank": "stable rank",
    "entropy_rank": "entropy rank",
    "symmetric_share": "symmetric share",
    "tying": "tying",
    "balance": "balance",
}
NULL = "Gaussian null"  # pandas would read a bare "null" in a figure's CSV as missing
COUNTS = ("outliers", "outliers_by_median", "rank")
_LAYER_WIDTH = 0.6  # the share of the space between layers over which their heads are spread
_WIDE_RANGE = 1e3  # beyond it, an axis labels only the powers of ten


def plot_spectra(ax: "Axes", spectra: pd.DataFrame) -> None:
    """Draw each head in rows of `Checkpoint.spectra()` as a line, over the band of the null."""
    from hdattention import plotting
    from hdattention.plotting import theme
    from hdattention.plotting.styles import style_of

    theme.check_columns(spectra, "layer", "head", "index", "singular_value", "unit")
    values = spectra.filter(regex="null|singular")
    scaled = spectra.assign(**values.div(spectra["unit"], axis=0))
    heads = scaled.groupby(["layer", "head"])
    opacity = max(0.2, len(heads) ** -0.3)  # more lines are fainter, but each stays visible
    with style_of(ax):
        look: dict[str, Any] = {"color": plotting.color("tied"), "linewidth": 0.8, "alpha": opacity}
        for (layer, head), rows in heads:
            # A label that starts with _ stays out of the legend, and still names the figure's data.
            ax.plot(
                rows["index"], rows["singular_value"], label=f"_layer {layer} head {head}", **look
            )
        band = scaled.groupby("index")[["null_low", "null_high"]].median()
        look = {"color": plotting.color("theory"), "linewidth": 0.8, "alpha": 0.8, "zorder": 3}
        ax.fill_between(band.index, band["null_low"], band["null_high"], label=NULL, **look)
        ax.set(xscale="log", xlabel="index $i$", ylabel="$s_i$ / null's median")
        ax.xaxis.set_major_formatter("{x:g}")
        _log_y(ax, scaled["singular_value"])


def plot_statistic(ax: "Axes", statistics: pd.DataFrame, name: str) -> None:
    """Draw one column of `Checkpoint.statistics()` against the layer, a point a head."""
    from matplotlib.ticker import MaxNLocator
    from matplotlib.transforms import Affine2D

    from hdattention import plotting
    from hdattention.plotting import theme
    from hdattention.plotting.styles import style_of

    null = f"{check_choice('name', name, LABELS)}_null"
    theme.check_columns(statistics, "layer", "head", name, null)
    count = statistics["head"].max() + 1
    point: dict[str, Any] = {"marker": "o", "ms": 3.5, "mew": 0, "alpha": 0.8, "linestyle": ""}
    dash: dict[str, Any] = {"marker": "_", "ms": 5, "zorder": 3, "linestyle": ""}
    with style_of(ax):
        point["color"], dash["color"] = plotting.color("tied"), plotting.color("theory")
        for head in statistics["head"].unique():
            rows = statistics[statistics["head"] == head]
            # Heads are set apart by the transform, so that the figure's data hold the true layer.
            offset = _LAYER_WIDTH * ((head + 0.5) / count - 0.5)
            aside = Affine2D().translate(offset, 0) + ax.transData
            ax.plot(rows["layer"], rows[name], transform=aside, label=f"_head {head}", **point)
            ax.plot(
                rows["layer"], rows[null], transform=aside, label=f"_null of head {head}", **dash
            )
        ax.plot([], [], label="head", **point)
        ax.plot([], [], label=NULL, **dash)
        ax.set(xlabel="layer", ylabel=LABELS[name])
        ax.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        if name in COUNTS:
            ax.yaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
        if name == "tail":
            _log_y(ax, statistics[name])


def overview(title: str, spectra: pd.DataFrame, statistics: pd.DataFrame) -> "Figure":
    """The spectra and every statistic on one page."""
    from hdattention import plotting

    with plotting.style():
        figure, axes = plotting.panels(1 + len(LABELS), height=2.3)
        first, *others = axes
        plot_spectra(first, spectra)
        for ax, name in zip(others, LABELS, strict=True):
            plot_statistic(ax, statistics, name)
        figure.suptitle(title, parse_math=False)
        plotting.legend(figure)
    return figure


def _log_y(ax: "Axes", values: pd.Series) -> None:
    """A logarithmic axis with plain numbers, if there is anything to draw on one."""
    from matplotlib.ticker import LogLocator

    positive = values[values > 0]
    if not positive.empty:
        wide = positive.max() > _WIDE_RANGE * positive.min()
        ax.set_yscale("log")
        ax.yaxis.set_major_locator(LogLocator(subs=(1,) if wide else (1, 2, 5), numticks=12))
        ax.yaxis.set_major_formatter("{x:g}")
        ax.minorticks_off()
