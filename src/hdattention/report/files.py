"""A figure's files: PNG, PDF and CSV for the book, or what an export asks for."""

from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from hdattention.plotting.export import Export
from hdattention.plotting.layout import isolate, stack
from hdattention.plotting.style import styled
from hdattention.report.plotted import plotted
from hdattention.support.tables import write_csv

# No dates, so that the same figure gives the same file.
_OPTIONS: dict[str, dict[str, Any]] = {
    "png": {},
    "pdf": {"metadata": {"CreationDate": None}},
    "svg": {"metadata": {"Date": None}},
}


@styled
def save(figure: Figure, stem: Path, export: Export) -> pd.DataFrame:
    """Write the figure in each format, and the CSV of what it plots, which is also returned."""
    if export.panel is not None:
        isolate(figure, export.panel)
    if export.size is not None:
        figure.set_size_inches(export.size)
    stem.parent.mkdir(parents=True, exist_ok=True)
    data = plotted(figure)
    write_csv(data, stem.with_suffix(".csv"))
    _write(figure, [stem.with_suffix(f".{kind}") for kind in export.formats if kind != "csv"])
    return data


@styled
def save_narrow(figure: Figure, stem: Path) -> bool:
    """Stack the panels for a phone and write that PNG too, if they can be stacked."""
    if stacked := stack(figure):
        _write(figure, [stem.with_suffix(".narrow.png")])
    return stacked


def _write(figure: Figure, paths: list[Path]) -> None:
    """Lay the figure out once. Left to itself, savefig does so and draws twice for each file."""
    figure.set_dpi(200)  # the PNG's, which can then reuse the measured text
    if (layout := figure.get_layout_engine()) is not None:
        layout.execute(figure)
    figure.set_layout_engine(None)
    for path in paths:
        figure.savefig(path, **_OPTIONS[path.suffix[1:]])
    figure.set_layout_engine(layout)
