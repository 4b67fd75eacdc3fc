"""A panel of `panels` as a picture in a notebook, with its data for the book's page."""

import base64
import io
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from hdattention import plotting
from hdattention.live.data import Data
from hdattention.support.errors import require
from hdattention.support.export import RECORD

_WIDTH = 520  # pixels
_DPI = 150


def show(panel: Data) -> None:
    text = f"<{panel['title'] or 'a panel'}: {', '.join(panel['key'].values())}>"
    bundle = {"text/plain": text, "image/png": base64.b64encode(_png(panel)).decode()}
    metadata = {"image/png": {"width": _WIDTH}, RECORD: {"kind": "panel", "panel": panel}}
    require("IPython.display", "book").display(bundle, metadata=metadata, raw=True)


@plotting.style()
def _png(panel: Data) -> bytes:
    figure, ax = plotting.panels()
    plt.close(figure)  # or Jupyter would show it a second time
    if panel["kind"] == "law":
        _draw_law(ax, panel)
    else:
        _draw_curves(ax, panel)
    plotting.legend(figure)
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=_DPI)
    return file.getvalue()


def _draw_law(ax: Axes, panel: Data) -> None:
    row, (low, high) = panel["row"], panel["range"]

    def stairs(shares: list[float], **look: Any) -> None:
        edges = np.linspace(low, high, len(shares) + 1)
        ax.stairs(shares / np.diff(edges), edges, **look)

    if "bars" in row:
        label = f"{panel['key']['learned']}; {row['zeros']:.1%} at zero"
        stairs(row["bars"], label=label, color=plotting.color("tied"), fill=True, alpha=0.5)
    label = f"theory; {row['law']['atom']:.1%} at zero"
    stairs(row["law"]["bins"], label=label, color=plotting.color("theory"))
    ax.set(title=panel["title"], xlabel="eigenvalue", ylabel="density")
    ax.set(ylim=panel["density"]["range"], yscale="log")


def _draw_curves(ax: Axes, panel: Data) -> None:
    gap = {"x": np.nan, "y": np.nan}
    lines = [[point or gap for point in line] for line in panel["lines"]]
    xs, ys = (np.array([[point[axis] for point in line] for line in lines]) for axis in "xy")
    for name, x, y in zip(panel["key"].values(), xs, ys, strict=True):
        ax.plot(x, y, marker="o", markersize=4, label=name)
    xscale, yscale = ("log" if np.nanmin(values) > 0 else "linear" for values in (xs, ys))
    ax.set(title=panel["title"], xlabel=panel["x"], ylabel=panel["y"], xscale=xscale, yscale=yscale)
