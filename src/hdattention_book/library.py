"""A name for the code that executes a chapter, apart from the chapter's own."""

import hashlib
from pathlib import Path

import hdattention

PACKAGES = (Path(hdattention.__file__).parent, Path(__file__).parent)
# Python's caches, and the book's own sources within a wheel.
_NOT_CODE = {"__pycache__", "_book"}


def library_hash() -> str:
    """Of every file of the library and of the build, as it is now: styles and data count too."""
    digest = hashlib.sha256()
    for package in PACKAGES:
        for path in sorted(package.rglob("[!.]*")):
            name = path.relative_to(package)
            if path.is_file() and not _NOT_CODE & set(name.parts):
                digest.update(name.as_posix().encode() + hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()
