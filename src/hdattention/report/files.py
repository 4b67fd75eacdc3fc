"""A figure's files: PNG, PDF and CSV for the book, or what an export asks for."""

import io
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from hdattention.plotting.layout import isolate, stack
from hdattention.plotting.style import size_of, styled
from hdattention.report import pictures
from hdattention.support.export import Export

NARROW = "narrow.png"
# No dates, so that the same figure gives the same file.
_OPTIONS: dict[str, dict[str, Any]] = {
    "png": {},
    "pdf": {"metadata": {"CreationDate": None}},
    "svg": {"metadata": {"Date": None}},
}


@styled
def reshape(figure: Figure, export: Export) -> None:
    """Cut the figure down to the panel, and give it the size, that an export asks for."""
    if export.panel is not None:
        isolate(figure, export.panel)
    if size := size_of(export):
        figure.set_size_inches(size)


@styled
def draw(figure: Figure, formats: Iterable[str]) -> dict[str, bytes]:
    """The figure in each format. It is laid out once, where savefig would do so for each file."""
    figure.set_dpi(200)  # the PNG's, which can then reuse the measured text
    if (layout := figure.get_layout_engine()) is not None:
        layout.execute(figure)
    figure.set_layout_engine(None)
    files = {kind: io.BytesIO() for kind in formats if kind != "csv"}
    for kind, file in files.items():
        figure.savefig(file, format=kind, **_OPTIONS[kind])
    figure.set_layout_engine(layout)
    return {kind: file.getvalue() for kind, file in files.items()}


def for_the_book(figure: Figure, store: str | Path | None) -> dict[str, bytes]:
    """PDF and PNG, and a PNG for a phone if the panels can be stacked."""
    place = None if store is None else pictures.place(store, figure)
    if place is not None and (kept := pictures.load(place)):
        return kept
    drawn = draw(figure, ["png", "pdf"])
    if styled(stack)(figure):
        drawn[NARROW] = draw(figure, ["png"])["png"]
    if place is not None:
        pictures.keep(place, drawn)
    return drawn
