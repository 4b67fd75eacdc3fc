"""A figure's files: PNG, PDF and CSV for the book, or what an export asks for."""

import io
from collections.abc import Iterable
from pathlib import Path

from matplotlib.figure import Figure

from hdattention.plotting.layout import isolate, stack
from hdattention.plotting.styles import current_settings, style, style_of
from hdattention.report import pictures
from hdattention.support.export import Export

NARROW = "narrow.png"
_DPI = 200  # that of the book's PNG, which can then reuse the text that the layout has measured
# No dates, so that the same figure gives the same file.
_METADATA = {"png": None, "pdf": {"CreationDate": None}, "svg": {"Date": None}}


def reshape(figure: Figure, export: Export) -> None:
    """Cut the figure down to the panel, and give it the size, that an export or its style asks."""
    if export.panel is not None:
        with style():
            isolate(figure, export.panel)
    size = current_settings().get("figure.figsize")
    if size is not None:
        figure.set_size_inches(size)


def draw(figure: Figure, formats: Iterable[str]) -> pictures.Files:
    """The figure in each format. It is laid out once, where savefig would do so for each file."""
    files = {kind: io.BytesIO() for kind in formats if kind != "csv"}
    layout = figure.get_layout_engine()
    with style(), style_of(figure):  # the book's, unless the figure has its own
        figure.set_dpi(_DPI)
        if layout is not None:
            layout.execute(figure)
        figure.set_layout_engine(None)
        for kind, file in files.items():
            figure.savefig(file, format=kind, metadata=_METADATA[kind])
        figure.set_layout_engine(layout)
    return {kind: file.getvalue() for kind, file in files.items()}


def for_the_book(figure: Figure, store: str | Path | None) -> pictures.Files:
    """PDF and PNG, and a PNG for a phone if the panels can be stacked."""
    return pictures.kept(_draw_for_the_book, figure, store)


def _draw_for_the_book(figure: Figure) -> pictures.Files:
    files = draw(figure, ["png", "pdf"])
    with style():
        stacked = stack(figure)
    if stacked:
        files[NARROW] = draw(figure, ["png"])["png"]
    return files
