"""The benchmarks page's tables and figure, from what `make bench` recorded.

Each part of `benchmarks/results.json` has a machine, a commit, a date and `rows`. The rows' keys
are the table's headings, and their values are Markdown or numbers.
"""

import json

import numpy as np
import pandas as pd
from matplotlib.ticker import FixedLocator

from hdattention import plotting
from hdattention.report.files import draw
from hdattention.report.text import escape, frame_table
from hdattention_book.page import figure_block, figure_stem
from hdattention_book.repository import shown_commit
from hdattention_book.sources import root

_DRAWN = ["sem", "sampling_error", "convex", "failed"]  # these are in the figure, and its CSV
_FIGURE = {
    "name": "combinations",
    "width": 690,
    "caption": "The gap between training and theory for each combination. A bar joins the standard "
    "error over seeds with the theory's error of sampling. A hollow mark has a caveat. The axis is "
    "linear within 10%, and logarithmic beyond.",
    "alt": "A row for each combination, with a mark at the gap between training and theory.",
}


def fragments() -> dict[str, str | bytes]:
    """Each part's table, with where it was measured, and the figure of the combinations."""
    path = root() / "benchmarks" / "results.json"
    results = json.loads(path.read_bytes()) if path.is_file() else {}
    files: dict[str, str | bytes] = {}
    for name, part in results.items():
        table = pd.DataFrame(part["rows"])
        commit = shown_commit(part["commit"], part["changed"])
        origin = f"<small>{escape(part['machine'])}; commit {commit}; {part['date']}.</small>"
        shown = table.drop(columns=_DRAWN, errors="ignore")
        text = frame_table(shown, formats=None, markup=True)
        files[f"generated/benchmarks/{name}.md"] = f"{text}\n\n{origin}"
        if name == _FIGURE["name"]:
            stem = figure_stem("benchmarks", name)
            files |= {f"{stem}.{kind}": content for kind, content in _gaps(table).items()}
            files[f"generated/benchmarks/{name}_figure.md"] = figure_block("benchmarks", _FIGURE)
    return files


@plotting.style()
def _gaps(points: pd.DataFrame) -> dict[str, bytes]:
    """The figure's files. A point that failed keeps its row, and says so."""
    points = points.assign(
        gap=100 * (points["training"] / points["theory"] - 1),
        bar=100 * np.hypot(points["sem"], points["sampling_error"]) / points["theory"],
    ).sort_values(["convex", "gap"], ascending=False, ignore_index=True)
    figure, ax = plotting.panels(figsize=(7.5, 1.4 + 0.21 * len(points)))
    ax.set_xscale("symlog", linthresh=10)
    ticks = FixedLocator([-50, -20, -10, -5, 0, 5, 10, 20, 50, 200, 1000])
    ax.xaxis.set(major_locator=ticks, major_formatter="{x:g}")
    for label, marker in [("convex", "o"), ("not convex", "s")]:
        chosen = points.query(f"{label} and not failed")
        doubtful = chosen.query("caveats != ''")
        marks = ax.errorbar(
            chosen["gap"], chosen.index, xerr=chosen["bar"], fmt=marker, label=label
        )
        hollow = {"color": marks.lines[0].get_color(), "mfc": "white", "zorder": 3}
        ax.plot(doubtful["gap"], doubtful.index, marker, **hollow)
    for row in points.query("failed").index:
        ax.text(0, row, "failed", ha="center", va="center", size=9, backgroundcolor="white")
    ax.axvline(0, color="gray", linewidth=0.8, zorder=0)
    ax.grid(axis="y", alpha=0.3)
    ax.set_yticks(points.index, points["label"])
    ax.tick_params(labelsize=9)
    ax.set(xlabel="training above theory (%)", ylim=(len(points), -1))
    plotting.legend(figure)
    return draw(figure, ["png", "pdf"]) | {"csv": points.to_csv(index=False).encode()}
