"""Folders that a build writes to. A manifest lists what it wrote, and it removes nothing else."""

import shutil
from pathlib import Path

from hdattention.support.atomic import write_atomically
from hdattention.support.errors import InputError

MANIFEST = ".hdattention-files"


def make(folder: Path, option: str = "out") -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{option} must be a folder, not {folder}: {error.strerror}") from error


def claim(folder: Path) -> None:
    """Make `folder` the build's own, unless something else has put files there."""
    make(folder)
    if not (folder / MANIFEST).exists():
        if any(not path.name.startswith(".") for path in folder.iterdir()):
            raise InputError(
                f"{folder} has files that no build made: move them, or choose another out"
            )
        (folder / MANIFEST).touch()


def refuse_inside_a_book(folder: Path) -> None:
    if any(
        (parent / MANIFEST).exists() for parent in (folder.resolve(), *folder.resolve().parents)
    ):
        raise InputError(f"out must be outside the built book, not {folder}")


def publish(new: Path, folder: Path) -> None:
    """Copy `new` into the claimed `folder`, and remove what only the last build wrote."""
    before = set((folder / MANIFEST).read_text(encoding="utf-8").splitlines())
    files = {path.relative_to(new).as_posix() for path in new.rglob("*") if path.is_file()}
    # Listed first, so that an interrupted copy leaves nothing unaccounted for.
    write_atomically(folder / MANIFEST, "\n".join(sorted(before | files)).encode())
    shutil.copytree(new, folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
    for path in list(folder.rglob("*")):
        if path.relative_to(folder).as_posix() in before - files:
            path.unlink()
    write_atomically(folder / MANIFEST, "\n".join(sorted(files)).encode())
