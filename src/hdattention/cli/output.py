"""Print results for people, or write them for programs."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hdattention.cli.terminal import one_line
from hdattention.support.atomic import check_writable
from hdattention.support.tables import plain, write_rows

if TYPE_CHECKING:
    import pandas as pd

Row = dict[str, Any]
_ONLY_EXPORTED = ("eigenvalues", "overlaps", "history_", "caveat_kinds")
_IN_THE_NAME = ("kappa0", "gamma", "target_id", "loss_id")


@dataclass(frozen=True)
class Output:
    """Where results go. Making one checks that `out` can be written."""

    as_json: bool
    out: Path | None

    def __post_init__(self) -> None:
        if self.out is not None:
            check_writable("--out", self.out)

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
            columns = [[name, *(_text(row[name]) for row in rows)] for name in names]
            if numbers:
                columns.append(["note", *(f"[{numbers[note]}]" if note else "" for note in notes)])
            widths = [max(map(len, column)) for column in columns]
            lines = (" ".join(map(str.rjust, line, widths)) for line in zip(*columns, strict=True))
            print("\n".join(lines), end="\n\n" if numbers else "\n")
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
