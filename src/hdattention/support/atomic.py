"""Write a file so that a reader, or a crash, sees all of it or none of it."""

import os
import tempfile
import uuid
from pathlib import Path

from hdattention.support.errors import InputError, check_path


def write_atomically(path: Path, data: bytes) -> None:
    """Write `data` beside `path`, flush it to disk, then rename it into place."""
    path = Path(os.path.realpath(path))
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def check_writable(name: str, path: Path) -> None:
    """Refuse a `path` that `write_atomically` could not write, before any work is spent on it."""
    check_path(name, path, "a file that can be written")
    try:
        if path.exists() and not path.is_file():
            reason = "it is a folder or a device"
        else:
            tempfile.TemporaryFile(dir=os.path.dirname(os.path.realpath(path))).close()
            return
    except FileNotFoundError:
        reason = "its folder does not exist"
    except OSError as error:
        reason = str(error.strerror).lower()
    raise InputError(f"{name} must be a file that can be written, not {str(path)!r}: {reason}")
