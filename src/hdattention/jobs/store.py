"""The result store: a folder with one zip file a record. The manual documents the format."""

import io
import json
import os
import tempfile
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import scipy

from hdattention.jobs.task import Outcome, Row, Task, record_key
from hdattention.support.atomic import write_atomically
from hdattention.support.errors import InputError, check_path
from hdattention.support.notices import Notice, warn

FORMAT = 1
MARKER = "hdattention-store.json"
LEDGER = "HDATTENTION_LEDGER"  # may name a file, which then gets a line for each record in use
_RECORD_NAME = "[0-9a-f]" * 32 + ".zip"  # as a pattern for `glob`


@dataclass(frozen=True)
class Record:
    """What one file of a store holds: a task's names and request, and its outcome."""

    kind: str
    code: str
    key: str
    created: str
    request: dict[str, Any]
    outcome: Outcome


class Store:
    """Records are only ever renamed into place, so several processes can share a store.

    Attributes:
        marked: whether the folder has the file that states its format.
        damaged: the records that could not be read so far.
    """

    def __init__(self, folder: str | Path) -> None:
        self.folder = check_path("store", folder, "the path of a folder")
        self.damaged: list[Path] = []
        try:
            version = json.loads((self.folder / MARKER).read_bytes())["format"]
        except (OSError, ValueError, LookupError, TypeError):
            version = None  # a new store, or a lost marker: each record states its format too
        self.marked = isinstance(version, int)
        if self.marked:
            self._refuse_newer(version)

    def prepare(self) -> None:
        """Create the store if need be, and make sure that it can be written."""
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.folder).close()
            if not self.marked:
                write_atomically(self.folder / MARKER, b'{"format": %d}\n' % FORMAT)
        except OSError as error:
            raise InputError(
                f"store must be a folder that can be written, not {str(self.folder)!r}: "
                f"{str(error.strerror).lower()}"
            ) from None

    def load(self, task: Task) -> Outcome | None:
        """The stored outcome of `task`. None if there is none, or if it is damaged."""
        record = self._read(self._path(task))
        if record is None:
            return None
        _note_in_ledger(task)
        return record.outcome

    def save(self, task: Task, outcome: Outcome) -> None:
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            fields = {
                "format": FORMAT,
                "kind": task.kind,
                "code": task.code_name,
                "request": task.request,
                "created": datetime.now(UTC).isoformat(timespec="seconds"),
                "versions": {"numpy": np.__version__, "scipy": scipy.__version__},
                "warnings": [notice.text for notice in outcome.warnings],
                "categories": [notice.categories for notice in outcome.warnings],
                "rows": [_write_arrays(archive, i, row) for i, row in enumerate(outcome.rows)],
            }
            archive.writestr("record.json", json.dumps(fields, default=np.generic.item))
        path = self._path(task)
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, buffer.getvalue())
        _note_in_ledger(task)

    def holds(self, name: str) -> bool:
        """Whether the record KIND/KEY.zip is there, and whole."""
        return self._read(self.folder / name) is not None

    def records(self, without_kind: str | None = None) -> Iterator[Record]:
        """Every record that is whole, whatever code made it."""
        for path in sorted(self.folder.glob(f"*/{_RECORD_NAME}")):
            record = None if path.parent.name == without_kind else self._read(path)
            if record is not None:
                yield record

    def report_damage(self, consequence: str) -> None:
        if self.damaged:
            warn(
                f"{len(self.damaged)} damaged record(s) {consequence}, "
                f"the first being {self.damaged[0]}"
            )

    def _path(self, task: Task) -> Path:
        return self.folder / task.kind / f"{task.key}.zip"

    def _read(self, path: Path) -> Record | None:
        try:
            with zipfile.ZipFile(io.BytesIO(path.read_bytes())) as archive:
                return self.unpack(archive, path.stem)
        except FileNotFoundError:
            return None
        except (InputError, MemoryError):
            raise
        except Exception:  # damaged bytes make zipfile raise errors of almost any class
            if os.path.exists(path):
                self.damaged.append(path)
            return None

    def unpack(self, archive: zipfile.ZipFile, key: str) -> Record:
        """The record in an open file. If that is damaged, an error of almost any class."""
        fields = json.loads(archive.read("record.json"))  # `read` checks a member's checksum
        self._refuse_newer(fields["format"])
        kind, code, request = fields["kind"], fields["code"], fields["request"]
        if record_key(kind, code, request) != key:
            raise ValueError("the record is not the one that its name promises")
        rows = [_read_arrays(archive, row) for row in fields["rows"]]
        texts = fields["warnings"]
        categories = fields.get("categories", [() for _ in texts])  # the field is optional
        notices = [
            Notice(text, tuple(names)) for text, names in zip(texts, categories, strict=True)
        ]
        return Record(kind, code, key, fields["created"], request, Outcome(rows, notices))

    def _refuse_newer(self, version: int) -> None:
        if version > FORMAT:
            raise InputError(
                f"store {str(self.folder)!r} has format {version}, and this hdattention reads up "
                f"to format {FORMAT}: upgrade it, or choose another folder"
            )


def _note_in_ledger(task: Task) -> None:
    ledger = os.environ.get(LEDGER)
    if ledger:
        with open(ledger, "a", encoding="utf-8") as file:
            file.write(f"{task.kind}/{task.key}.zip\n")


def _write_arrays(archive: zipfile.ZipFile, index: int, row: Row) -> Row:
    """Put each array of `row` in `archive`, and leave a reference in its place."""
    row = dict(row)
    for name, value in row.items():
        if isinstance(value, np.ndarray):
            row[name] = {"array": f"{index}/{name}.npy"}
            with archive.open(row[name]["array"], "w", force_zip64=True) as member:
                np.save(member, value, allow_pickle=False)
    return row


def _read_arrays(archive: zipfile.ZipFile, row: Row) -> Row:
    """`row` with each array in the place of its reference."""
    row = dict(row)
    for name, value in row.items():
        if isinstance(value, dict):
            row[name] = np.load(io.BytesIO(archive.read(value["array"])), allow_pickle=False)
    return row
