"""Print results for people, or write them for programs."""

import io
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hdattention.cli.terminal import aligned, one_line
from hdattention.support.atomic import check_writable, write_atomically
from hdattention.support.errors import InputError, check_choice, require
from hdattention.support.tables import plain, write_rows

if TYPE_CHECKING:
    import pandas as pd

Row = dict[str, Any]
_ONLY_EXPORTED = ("eigenvalues", "overlaps", "history_", "caveat_kinds")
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
        if not self._export([row], row):
            print(_sentence(setting), end="\n\n")
            shown = {name: value for name, value in plain(results).items() if _fits(name, value)}
            caveats = shown.pop("caveats", "")
            width = max(map(len, shown))
            for name, value in shown.items():
                print(f"{name:<{width}}  {_text(value)}")
            if caveats:
                print(f"\ncaveat: {caveats}")
        elif not self.as_json and results.get("caveats"):
            print(f"caveat: {results['caveats']}")

    def table(self, frame: "pd.DataFrame", settings: Sequence[str], results: Sequence[str]) -> None:
        """Settings that all rows share go above the table, and errors and caveats below it."""
        rows: list[Any] = frame.to_dict("records")
        notes = [plain(row.get("error")) or plain(row.get("caveats")) for row in rows]
        numbers = {note: i for i, note in enumerate(dict.fromkeys(filter(None, notes)), 1)}
        if not self._export(rows, rows):
            present = [name for name in dict.fromkeys(settings) if name in frame]
            varying = [name for name in present if frame[name].nunique(dropna=False) > 1]
            print(_sentence({k: rows[0][k] for k in present if k not in varying}), end="\n\n")
            names = [*varying, *(name for name in results if name in frame)]
            lines = [names, *([_text(row[name]) for name in names] for row in rows)]
            if numbers:
                marks = ["note", *(f"[{numbers[note]}]" if note else "" for note in notes)]
                lines = [[*line, mark] for line, mark in zip(lines, marks, strict=True)]
            print(aligned(lines), end="\n\n" if numbers else "\n")
        if not self.as_json:
            for note, number in numbers.items():
                print(f"[{number}] {note}")

    def _export(self, rows: list[Row], data: object) -> bool:
        if self.out is not None:
            write_rows([rows[0], *(row.values() for row in rows)], self.out)
        if self.as_json:
            print(json.dumps(plain(data), indent=2))
        elif self.out is not None:
            print(f"wrote {len(rows)} row(s) to {one_line(self.out)}")
        return self.as_json or self.out is not None


def check_files(**paths: Path | None) -> None:
    """Refuse, before any work, the files of these options if they cannot all be written."""
    given = {f"--{name}": path for name, path in paths.items() if path is not None}
    for option, path in given.items():
        check_writable(option, path)
    if len({path.resolve() for path in given.values()}) < len(given):
        raise InputError(f"{', '.join(given)} must name different files")
    if figure := given.get("--figure"):
        check_choice("the ending of --figure", figure.suffix.lower(), [".png", ".pdf", ".svg"])
        require("matplotlib", "pretrained")


def write_figure(figure: Any, path: Path) -> None:
    import matplotlib.pyplot as plt

    figure.savefig(picture := io.BytesIO(), format=path.suffix[1:].lower(), dpi=150)
    plt.close(figure)
    write_atomically(path, picture.getvalue())


def _fits(name: str, value: object) -> bool:
    return value is not None and not name.startswith(_ONLY_EXPORTED)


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
