"""The result store: a folder with one zip file a record. The manual documents the format."""

import io
import json
import math
import os
import tempfile
import zipfile
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import scipy

from hdattention.jobs.task import Outcome, Row, Task, record_key
from hdattention.support.arrays import Array
from hdattention.support.atomic import write_atomically
from hdattention.support.errors import InputError, check_path
from hdattention.support.notices import warn

FORMAT = 1
MARKER = "hdattention-store.json"
Record = dict[str, Any]


class Store:
    """Records are only ever renamed into place, so several processes can share a store."""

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
        return None if record is None else Outcome(record["rows"], record["warnings"])

    def save(self, task: Task, outcome: Outcome) -> None:
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            rows = [_write_arrays(archive, i, row) for i, row in enumerate(outcome.rows)]
            record = {
                "format": FORMAT,
                "kind": task.kind,
                "code": task.code(),
                "request": task.request,
                "created": datetime.now(UTC).isoformat(timespec="seconds"),
                "versions": {"numpy": np.__version__, "scipy": scipy.__version__},
                "warnings": outcome.warnings,
                "rows": rows,
            }
            archive.writestr("record.json", json.dumps(record, default=lambda x: x.item()))
        path = self._path(task)
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, buffer.getvalue())

    def records(self) -> Iterator[Record]:
        """Every record that is whole, whatever code made it."""
        for path in sorted(self.folder.glob(f"*/{'[0-9a-f]' * 32}.zip")):
            if (record := self._read(path)) is not None:
                yield record | {"key": path.stem}

    def report_damage(self, consequence: str) -> None:
        if self.damaged:
            warn(
                f"{len(self.damaged)} damaged record(s) {consequence}, "
                f"the first being {self.damaged[0]}"
            )

    def _path(self, task: Task) -> Path:
        return self.folder.joinpath(task.kind, f"{task.key}.zip")

    def _read(self, path: Path) -> Record | None:
        try:
            with zipfile.ZipFile(io.BytesIO(path.read_bytes())) as archive:  # `read` checks CRCs
                record: Record = json.loads(archive.read("record.json"))
                self._refuse_newer(record["format"])
                if record_key(record["kind"], record["code"], record["request"]) != path.stem:
                    raise ValueError("the record is not the one that its name promises")
                record["rows"] = [_read_arrays(archive, row) for row in record["rows"]]
                record["warnings"] = list(record["warnings"])
                return record
        except FileNotFoundError:
            return None
        except (InputError, MemoryError):
            raise
        except Exception:  # damaged bytes make zipfile raise errors of almost any class
            if os.path.exists(path):
                self.damaged.append(path)
            return None

    def _refuse_newer(self, version: int) -> None:
        if version > FORMAT:
            raise InputError(
                f"store {str(self.folder)!r} has format {version}, and this hdattention reads up "
                f"to format {FORMAT}: upgrade it, or choose another folder"
            )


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
    return {
        name: _array(archive.read(value["array"])) if isinstance(value, dict) else value
        for name, value in row.items()
    }


def _array(npy: bytes) -> Array:
    """As `numpy.load`, most of whose time goes to a header that thousands of records share."""
    if npy[: np.lib.format.MAGIC_LEN] != np.lib.format.magic(1, 0):  # as for a field named λ
        return np.asarray(np.load(io.BytesIO(npy), allow_pickle=False))
    start = npy.index(b"\n", 10) + 1
    shape, fortran, dtype = _header(npy[:start])
    flat = np.frombuffer(npy, dtype, math.prod(shape), start)  # refuses objects
    return flat.copy().reshape(shape, order="F" if fortran else "C")


@lru_cache(maxsize=256)
def _header(npy: bytes) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    return np.lib.format.read_array_header_1_0(io.BytesIO(npy[np.lib.format.MAGIC_LEN :]))
