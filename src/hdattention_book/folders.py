"""Folders that a build writes to. A manifest lists what it wrote, and it removes nothing else."""

import shutil
from pathlib import Path

from hdattention.support.atomic import write_atomically
from hdattention.support.errors import InputError

MANIFEST = ".hdattention-files"


def make(folder: Path) -> Path:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"out must be a folder, not {folder}: {error.strerror}") from error
    return folder


def claim(folder: Path) -> None:
    """Make `folder` the build's own, unless something else has put files there."""
    manifest = make(folder) / MANIFEST
    if not manifest.exists() and any(folder.glob("[!.]*")):
        raise InputError(f"{folder} has files that no build made: move them, or choose another out")
    manifest.touch()


def for_a_reader(folder: Path) -> Path:
    """Make `folder`, unless it is within a build's own."""
    if any((parent / MANIFEST).exists() for parent in (folder / MANIFEST).resolve().parents):
        raise InputError(f"out must be outside the built book, not {folder}")
    return make(folder)


def publish(new: Path, folder: Path) -> None:
    """Copy `new` into the claimed `folder`, and remove what only the last build wrote."""
    manifest = folder / MANIFEST
    before, files = set(manifest.read_text(encoding="utf-8").splitlines()), _files(new)
    # Listed first, so that an interrupted copy leaves nothing unaccounted for.
    write_atomically(manifest, "\n".join(before | files).encode())
    shutil.copytree(new, folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
    for name in (before & _files(folder)) - files:
        (folder / name).unlink()
    write_atomically(manifest, "\n".join(sorted(files)).encode())


def _files(folder: Path) -> set[str]:
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}
