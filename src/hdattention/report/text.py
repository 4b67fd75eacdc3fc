"""Numbers and tables as Markdown."""

import math
import re
from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from typing import cast

import numpy as np
import pandas as pd

# A column that keeps its name from the library's tables is headed by its symbol.
_SYMBOLS = {name: rf"$\{name}$" for name in ("alpha", "beta", "gamma", "delta", "eta")}
_SYMBOLS |= {"kappa0": r"$\kappa_0$", "weight_decay": r"$\lambda$", "epsilon": r"$\varepsilon$"}


def escape(text: str) -> str:
    """Markdown that shows `text` as it is, on one line."""
    return re.sub(r"([\\`*_{}\[\]<>|$&~#!:@])", r"\\\1", " ".join(text.split()))


def number(value: float, spec: str | None = None) -> str:
    """`value` in the format `spec`; by default an integer in full, else three digits."""
    if spec is None:
        whole = isinstance(value, Integral) or 1e3 <= abs(value) < 1e6
        spec = ",.0f" if whole else ".3g"
    text = re.sub(r"^[-+](?=[0.]*%?$)", "", format(value, spec))  # what rounds to 0 has no sign
    text = re.sub(r"e\+?(-?)0*(?=\d)", r"e\1", text)  # 1e-05 is 1e-5, and 1e+07 is 1e7
    return text.replace("-", "−")


def markdown_table(header: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    """A table of cells that are already Markdown."""
    names = list(header)
    lines = [names, ["---"] * len(names), *rows]
    return "\n".join("| " + " | ".join(line) + " |" for line in lines)


def frame_table(frame: pd.DataFrame, formats: str | Mapping[str, str] | None, markup: bool) -> str:
    """A DataFrame as a Markdown table. Headings are Markdown; text cells only if `markup`."""
    if any(name is not None for name in frame.index.names):
        frame = frame.reset_index()
    specs = [formats.get(c) if isinstance(formats, Mapping) else formats for c in frame.columns]

    def cell(value: object, spec: str | None) -> str:
        if isinstance(value, bool | np.bool_):
            return "yes" if value else "no"
        if value is None or value is pd.NA or (isinstance(value, Real) and math.isnan(value)):
            return "–"
        if isinstance(value, Real):
            return number(cast(float, value), spec)
        return unbarred(str(value)) if markup else escape(str(value))

    rows = [map(cell, row, specs) for row in frame.itertuples(index=False)]
    return markdown_table((unbarred(_SYMBOLS.get(name, name)) for name in map(str, frame)), rows)


def unbarred(markdown: str) -> str:
    """Markdown on one line, with no bar that would end its cell."""
    return " ".join(markdown.split()).replace("|", r"\|")
