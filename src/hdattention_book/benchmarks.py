"""The benchmarks page's tables and figure, from what `make bench` recorded.

Each part of `benchmarks/results.json` has a machine, a commit, a date and `rows`. The rows' keys
are the table's headings, and their values are Markdown or numbers. The captions are on the page.
"""

import json
from collections import defaultdict

import numpy as np
import pandas as pd
from matplotlib.ticker import FixedLocator

from hdattention import plotting
from hdattention.report.files import draw
from hdattention.report.text import escape, frame_table, markdown_table
from hdattention_book.page import figure_block, figure_stem
from hdattention_book.repository import shown_commit
from hdattention_book.sources import root

_PARTS = (
    "solver training fit browser convergence strong_modes jumps sampled combinations paper plans"
)
_NOT_RECORDED = markdown_table(["Not recorded"], [["`make bench` measures this table."]])
_LINEAR = 10  # per cent, within which the figure's axis of gaps is linear
_FIGURE = {
    "name": "combinations",
    "width": 515,
    "caption": "The gap between training and theory, with a mark for each combination. A bar joins "
    "the standard error over seeds with the theory's error of sampling. A hollow mark has a "
    f"caveat. The vertical axis is linear within {_LINEAR}%, and logarithmic beyond.",
    "alt": "A mark for each combination, at its predicted test error and its gap from training.",
}


def fragments() -> dict[str, str | bytes]:
    """Each part's table, where the parts were measured, and the figure of the combinations."""
    path = root() / "benchmarks" / "results.json"
    results = json.loads(path.read_bytes()) if path.is_file() else {}
    texts = dict.fromkeys(_PARTS.split(), _NOT_RECORDED) | {"combinations_figure": ""}
    origins, files = defaultdict(list), {}
    for name, part in results.items():
        table = pd.DataFrame(part["rows"])
        if name == "combinations":
            points = _with_gaps(table)
            stem = figure_stem("benchmarks", name)
            files = {f"{stem}.{kind}": content for kind, content in _drawn(points).items()}
            texts["combinations_figure"] = _figure_block(points)
            table = _for_a_reader(points)
        texts[name] = frame_table(table, formats=None, markup=True)
        commit = shown_commit(part["commit"], part["changed"])
        origins[escape(part["machine"]), commit, part["date"]].append(f"`{name}`")
    rows = [[", ".join(names), *origin] for origin, names in origins.items()]
    texts["origins"] = markdown_table(["Parts", "Machine", "Commit", "Date"], rows)
    return {f"generated/benchmarks/{name}.md": text for name, text in texts.items()} | files


def _with_gaps(points: pd.DataFrame) -> pd.DataFrame:
    """The combinations with their gaps and error bars in per cent, from the largest gap down."""
    gaps = 100 * (points["training"] / points["theory"] - 1)
    bars = 100 * np.hypot(points["sem"], points["sampling_error"]) / points["theory"]
    points = points.assign(gap=gaps, bar=bars)
    return points.sort_values("gap", key=abs, ascending=False, na_position="first")


def _for_a_reader(points: pd.DataFrame) -> pd.DataFrame:
    notes = points["caveats"].fillna("").str.replace("_", " ").mask(points["failed"], "failed")
    columns = {
        "Combination": points["label"],
        "Theory": points["theory"],
        "Training": points["training"],
        "Gap (%)": points["gap"].round(1),
        "Caveats": notes,
    }
    return pd.DataFrame(columns)


def _figure_block(points: pd.DataFrame) -> str:
    caption, failed = _FIGURE["caption"], points["failed"].sum()
    if failed:
        caption = f"{caption} Of the {len(points)}, {failed} failed, and only the table has those."
    return figure_block("benchmarks", _FIGURE | {"caption": caption})


@plotting.style()
def _drawn(points: pd.DataFrame) -> dict[str, bytes]:
    """The figure's files. It has one panel and no names, so that a phone can show it."""
    figure, ax = plotting.panels(height=4.4)
    ax.set_xscale("log")
    ax.set_yscale("symlog", linthresh=_LINEAR)
    ticks = FixedLocator([-50, -20, -10, -5, 0, 5, 10, 20, 50, 200, 1000])
    ax.yaxis.set(major_locator=ticks, major_formatter="{x:g}")
    for label, marker in [("convex", "o"), ("not convex", "s")]:
        chosen = points.query(f"{label} and not failed")
        doubtful = chosen.query("caveats != ''")
        marks = ax.errorbar(
            chosen["theory"], chosen["gap"], chosen["bar"], fmt=marker, elinewidth=1, label=label
        )
        hollow = {"color": marks.lines[0].get_color(), "mfc": "white", "zorder": 3}
        ax.plot(doubtful["theory"], doubtful["gap"], marker, **hollow)
    plotting.threshold(ax, 0, horizontal=True)
    ax.set(xlabel="predicted test error", ylabel="training above theory (%)")
    plotting.legend(figure)
    return draw(figure, ["png", "pdf"]) | {"csv": points.to_csv(index=False).encode()}
