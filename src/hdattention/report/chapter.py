"""The object through which a chapter shows its results.

Each call leaves a record in an output's metadata, from which the book's page is made. In Jupyter,
figures and tables show where they are made, and the rest waits for `Report.evidence`.
"""

import base64
import dataclasses
import functools
import re
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from hdattention.report.checks import Check, Measured, Tolerance, judge
from hdattention.report.evidence import for_a_notebook
from hdattention.report.files import NARROW, draw, for_the_book, reshape
from hdattention.report.output import display
from hdattention.report.plotted import UNNAMED, checksum, plotted
from hdattention.report.statistics import as_names
from hdattention.report.stored import call
from hdattention.report.text import escape, frame_table
from hdattention.support.errors import InputError
from hdattention.support.export import RECORD, requested
from hdattention.support.notices import warn
from hdattention.support.tables import write_csv

# nbval ignores images, so a figure also has this output, which changes with its data. Jupyter
# shows no output of a type that it does not know.
CHECKSUM = "application/x-hdattention-checksum"
PIXELS_PER_INCH = 92  # on the page


class NotRun(Exception):
    """Ends a chapter that cannot run here."""

    def _render_traceback_(self) -> list[str]:
        """What IPython shows in place of a traceback."""
        return [f"Not run: {self}"]


class Report:
    """A chapter's figures, numbers, tables and checks. Figures go to `figures/<chapter>/`.

    With a `store`, a figure that has not changed is copied from there, and not drawn again.
    """

    def __init__(self, chapter: str, *, store: str | Path | None = None) -> None:
        self._store = store
        self._numbers: dict[str, int] = {}
        # By name, so that a cell that is run again replaces what it recorded.
        self._checks: dict[tuple[str, str], Check] = {}
        self._quoted: dict[str, str | float] = {}
        self._sentence = ""
        self._folder = Path("figures", _checked_name("chapter", chapter))

    def figure(
        self,
        name: str,
        figure: Figure,
        *,
        caption: str,
        alt: str,
        live: Mapping[str, object] | None = None,
    ) -> None:
        """Show a figure, and save it as PDF and PNG with a CSV of what it plots.

        Anything drawn without a `label` has no name in the CSV, and gives a warning.

        Args:
            name: the files' name. Write it as a literal, so that it can be listed without a run.
            caption: Markdown that says what to see.
            alt: plain text for a reader who cannot see the figure.
            live: data from `hdattention.live`, which the book's page draws in the picture's place.
        """
        stem = self._folder / _checked_name("a figure's name", name)
        caption, alt = _checked_text("caption", caption), _checked_text("alt", alt)
        export = requested()
        plt.close(figure)
        if export is not None:
            if export.figures is not None and name not in export.figures:
                return
            reshape(figure, export)
        # Before drawing, which leaves the panels stacked for a phone.
        data = plotted(figure)
        width = round(figure.get_figwidth() * PIXELS_PER_INCH)
        files = draw(figure, export.formats) if export else for_the_book(figure, self._store)

        self._folder.mkdir(parents=True, exist_ok=True)
        write_csv(data, stem.with_suffix(".csv"))
        for ending, content in files.items():
            stem.with_suffix(f".{ending}").write_bytes(content)
        _warn_of_unnamed(name, data)

        _show_picture(files.get("png"), data, width, alt)
        number = self._numbers.setdefault(name, len(self._numbers) + 1)
        kinds = [kind for kind in ("pdf", "png", "svg") if kind in files] + ["csv"]
        links = " · ".join(f"[{kind.upper()}]({stem.as_posix()}.{kind})" for kind in kinds)
        _show(
            f"**Figure {number}.** {caption} {links}",
            "figure",
            name=name,
            stem=stem.as_posix(),
            caption=caption,
            alt=alt,
            width=width,
            narrow=NARROW in files,
            live=live,
        )

    def stored(self, function: Callable[..., Any]) -> Callable[..., pd.DataFrame]:
        """Decorate a slow function that returns a table, or its rows, so that the store keeps it.

        It runs again if its code, its arguments, a global that it uses or the library has changed.
        So it must change nothing outside itself, and make its own random generator.
        """

        @functools.wraps(function)
        def from_the_store(*args: object) -> pd.DataFrame:
            return call(function, args, self._store)

        return from_the_store

    def glue(self, **values: float | str) -> None:
        """Give numbers or words to the prose, where ``{glue}`name:.2f``` stands for one."""
        plain = {name: _plain_value(name, value) for name, value in values.items()}
        self._quoted |= plain
        # Each as its type and its text, since JSON has no NaN.
        typed = {name: [type(value).__name__, str(value)] for name, value in plain.items()}
        _record("glue", values=typed)

    def table(
        self,
        frame: pd.DataFrame,
        caption: str = "",
        *,
        formats: str | Mapping[str, str] | None = None,
        markup: bool = False,
    ) -> None:
        """Show a table. Its index appears only if it has a name.

        Args:
            caption: Markdown, as are the column names.
            formats: a format such as ".1%" for all numbers, or one for each of some columns.
            markup: whether text cells are Markdown too. Otherwise they are shown as they are.
        """
        text = frame_table(frame, formats, markup)
        _show(f"{text}\n\n{caption}", "table", table=text, caption=" ".join(caption.split()))

    def check(
        self,
        claim: str,
        measured: Measured,
        *,
        what: str,
        at_least: float | None = None,
        at_most: float | None = None,
        worst: float | None = None,
        reduce: str | None = None,
        expect: str = "holds",
        fmt: str | None = None,
        scope: str = "ours",
    ) -> None:
        """Test a claim. Nothing is shown here, unless the verdict is not the one expected.

        The claim holds if every value is within the tolerance. With `worst`, it holds in part if
        every value is within that. Without, it holds in part if some are within the tolerance.
        Otherwise it fails. A NaN anywhere makes it "not measured".

        Args:
            claim: one sentence of Markdown that can stand alone in the book's table of checks.
            measured: a number, or one for each case.
            what: what the number is, such as "median gap from theory".
            at_least: the least value that passes.
            at_most: the greatest value that passes.
            worst: a looser bound, beyond the tolerance, that every value must meet.
            reduce: "median", "mean", "max" or "min", to judge that of the values. A list of arrays
                or a grouped pandas column gives one for each. Unlike pandas, it skips no NaN.
            expect: the verdict that the prose gives: "holds", "in part" or "fails".
            fmt: the format of the numbers, such as ".1%".
            scope: "paper" for one of the paper's claims within its own assumptions, "limit" for
                where a claim stops holding, or "ours" for an extension of this book's.
        """
        claim, what = _checked_text("claim", claim), _checked_text("what", what)
        tolerance = Tolerance(at_least, at_most, worst, fmt)
        check = judge(
            claim, measured, tolerance, what=what, reduce=reduce, expect=expect, scope=scope
        )
        self._checks[claim, what] = check
        if check.agrees:
            _record("check", **dataclasses.asdict(check))
        else:
            _show(f"> {check.difference}", "check", **dataclasses.asdict(check))

    def agreement(
        self, claim: str, *gaps: pd.DataFrame, by: str | Sequence[str] = (), **options: Any
    ) -> None:
        """Check the median size of `gap` in tables from `compare` or `Study.gaps`.

        Nothing is pooled: each table, each of its cases and each value of the columns `by` is
        judged alone. `options`, with the tolerance, go to `check`.
        """
        keys = ["case", *as_names(by)]
        sizes = []
        for table in gaps:
            if table.empty:  # it has no group, and must still count as not measured
                sizes.append(table["gap"])
            cases = table.assign(case=table.get("case", ""))
            sizes += [gap.abs() for _, gap in cases.groupby(keys, dropna=False)["gap"]]
        usual: dict[str, Any] = {"what": "median gap from theory", "reduce": "median", "fmt": ".1%"}
        self.check(claim, sizes, **(usual | options))

    def verdict(self, sentence: str) -> None:
        """Say in one sentence of Markdown, with its number, what the chapter found.

        It follows the word that the checks decide, at the chapter's end and on the first page.
        """
        self._sentence = _checked_text("sentence", sentence)
        _record("verdict", sentence=self._sentence)

    def evidence(self) -> None:
        """Show the verdict, and folded under it the checks and the glued values so far.

        The build ends each downloaded notebook with this call, so a chapter need not make it.
        """
        checks = list(self._checks.values())
        _show(for_a_notebook(self._sentence, checks, self._quoted), "evidence")

    def skip(self, reason: str) -> None:
        """End the chapter here. Its page says that it was not run, and gives the reason."""
        reason = _checked_text("reason", reason)
        _show(f"> **Not run.** {escape(reason)}", "skip", reason=reason)
        raise NotRun(reason)


def _record(kind: str, **record: object) -> None:
    display({}, metadata={RECORD: {"kind": kind, **record}})


def _show(markdown: str, kind: str, **record: object) -> None:
    bundle = {"text/markdown": markdown, "text/plain": markdown}
    display(bundle, metadata={RECORD: {"kind": kind, **record}})


def _show_picture(png: bytes | None, data: pd.DataFrame, width: int, alt: str) -> None:
    bundle = {"text/plain": alt, CHECKSUM: f"{len(data)} {checksum(data):.2f}"}
    if png is not None:
        bundle["image/png"] = base64.b64encode(png).decode()
    metadata = {"image/png": {"width": width, "alt": alt}, RECORD: {"kind": "picture"}}
    display(bundle, metadata=metadata)


def _warn_of_unnamed(name: str, data: pd.DataFrame) -> None:
    unnamed = data[data["series"].str.startswith(f"{UNNAMED} ")]
    if not unnamed.empty:
        warn(
            f"figure {name} has a series with no name in panel {unnamed['panel'].iloc[0]}: give it "
            "a label, with a leading underscore to keep it out of the legend"
        )


def _plain_value(name: str, value: object) -> str | int | float:
    """NumPy's scalars as Python's."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, str):
        return str(value)
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, Real):
        return float(value)
    raise InputError(f"{name} must be a number or text, not a {type(value).__name__}")


def _checked_name(what: str, name: str) -> str:
    if not (isinstance(name, str) and re.fullmatch(r"[a-z][a-z0-9_]*", name)):
        raise InputError(f"{what} must be lower-case letters, digits and _, not {name!r}")
    return name


def _checked_text(what: str, text: str) -> str:
    if not (isinstance(text, str) and text.strip()):
        raise InputError(f"{what} must be some text, not {text!r}")
    return " ".join(text.split())
