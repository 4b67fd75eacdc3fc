"""Print results for people, or write them for programs."""

import io
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from hdattention.cli.terminal import aligned, one_line
from hdattention.support.atomic import check_writable, write_atomically
from hdattention.support.errors import InputError, check_choice, require
from hdattention.support.tables import plain, write_rows

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

Row = dict[str, Any]
_ONLY_EXPORTED = ("eigenvalues", "overlaps", "history_", "caveat_kinds")
# The name of a target, loss or penalty already says these.
_IN_THE_NAME = ("kappa0", "gamma", "target_id", "loss_id", "regulariser_id")


@dataclass(frozen=True)
class Output:
    """Where results go. Making one checks that `out` can be written."""

    as_json: bool
    out: Path | None

    def __post_init__(self) -> None:
        check_files(out=self.out)

    def point(self, setting: Row, results: Row) -> None:
        row = setting | results
        self._export([row], row)
        if self.as_json:
            return
        if self.out is None:
            print(_sentence(setting), end="\n\n")
            _print_results(results)
        if results.get("caveats"):
            print(f"\ncaveat: {results['caveats']}")

    def table(self, frame: "pd.DataFrame", settings: Sequence[str], results: Sequence[str]) -> None:
        """Settings that all rows share go above the table, and errors and caveats below it."""
        rows = cast(list[Row], frame.to_dict("records"))
        self._export(rows, rows)
        if self.as_json:
            return
        notes = [plain(row.get("error")) or plain(row.get("caveats")) for row in rows]
        distinct = dict.fromkeys(note for note in notes if note)
        marks = {note: f"[{number}]" for number, note in enumerate(distinct, start=1)}
        if self.out is None:
            present = [name for name in dict.fromkeys(settings) if name in frame]
            varying = [name for name in present if frame[name].nunique(dropna=False) > 1]
            shared = {name: rows[0][name] for name in present if name not in varying}
            names = [*varying, *(name for name in results if name in frame)]
            lines = [[_text(row[name]) for name in names] for row in rows]
            if marks:
                names.append("note")
                for line, note in zip(lines, notes, strict=True):
                    line.append(marks.get(note, ""))
            print(_sentence(shared), end="\n\n")
            print(aligned([names, *lines]))
        if marks:
            print()
        for note, mark in marks.items():
            print(mark, note)

    def _export(self, rows: list[Row], data: object) -> None:
        if self.out is not None:
            header = list(rows[0])
            write_rows([header, *(row.values() for row in rows)], self.out)
        if self.as_json:
            print(json.dumps(plain(data), indent=2))
        elif self.out is not None:
            print(f"wrote {len(rows)} row(s) to {one_line(self.out)}")


def check_files(**paths: Path | None) -> None:
    """Refuse, before any work, the files of these options if they cannot all be written."""
    given = {f"--{name}": path for name, path in paths.items() if path is not None}
    for option, path in given.items():
        check_writable(option, path)
    if len({path.resolve() for path in given.values()}) < len(given):
        raise InputError(f"{', '.join(given)} must name different files")
    figure = given.get("--figure")
    if figure is not None:
        check_choice("the ending of --figure", figure.suffix.lower(), [".png", ".pdf", ".svg"])
        require("matplotlib", "pretrained")


def write_figure(figure: "Figure", path: Path) -> None:
    import matplotlib.pyplot as plt

    picture = io.BytesIO()
    figure.savefig(picture, format=path.suffix.removeprefix(".").lower(), dpi=150)
    plt.close(figure)
    write_atomically(path, picture.getvalue())


def _print_results(results: Row) -> None:
    shown = {
        name: value
        for name, value in plain(results).items()
        if value is not None and name != "caveats" and not name.startswith(_ONLY_EXPORTED)
    }
    width = max(map(len, shown))
    for name, value in shown.items():
        print(f"{name:<{width}}  {_text(value)}")


def _sentence(setting: Row) -> str:
    shown = {k: v for k, v in plain(setting).items() if v is not None and k not in _IN_THE_NAME}
    return ", ".join(f"{name} {_text(value)}" for name, value in shown.items())


def _text(value: object) -> str:
    value = plain(value)
    if value is None:
        return "-"
    if isinstance(value, list):  # a matrix over heads
        return f"[{', '.join(map(_text, value))}]"
    return f"{value:.5g}" if isinstance(value, float) else str(value)
