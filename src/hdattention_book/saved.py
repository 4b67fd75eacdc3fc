"""Runs that a build keeps in `_build/chapters`, so that the next need not execute them again."""

import dataclasses
import hashlib
import json
from pathlib import Path

from hdattention.support.atomic import write_atomically
from hdattention_book.execution import Execution

_NOT_SAVED = ("chapter", "store")  # the next build has its own


def save(run: Execution, folder: Path) -> None:
    _write(run, folder, _key(run))


def outdate(run: Execution, folder: Path) -> None:
    """Spoil the saved run, but leave word that the book had one."""
    if _path(run, folder).exists():
        _write(run, folder, key=None)


def earlier(run: Execution, folder: Path) -> tuple[Execution | None, bool]:
    """The saved run at this profile, and whether it had the code cells and parameters of `run`."""
    try:
        content = json.loads(_path(run, folder).read_bytes())
        found, key = dataclasses.replace(run, **content["execution"]), content["key"]
    except (OSError, ValueError, KeyError, TypeError):  # there is none, or it is damaged
        return None, False
    if found.profile != run.profile:
        return None, False
    return found, key == _key(run)


def _write(run: Execution, folder: Path, key: str | None) -> None:
    fields = {name: value for name, value in vars(run).items() if name not in _NOT_SAVED}
    write_atomically(_path(run, folder), json.dumps({"key": key, "execution": fields}).encode())


def _path(run: Execution, folder: Path) -> Path:
    return folder / f"{run.chapter.name}.json"


def _key(run: Execution) -> str:
    inputs = [run.profile, run.parameters, [cell.source for cell in run.chapter.code]]
    return hashlib.sha256(json.dumps(inputs).encode()).hexdigest()
