"""Hashes of source files, which tell whether a kept result came from this code."""

import hashlib
from pathlib import Path


def read_sources(package: Path, skip: tuple[str, ...] = ()) -> dict[str, bytes]:
    """Each module's text by its path in `package`, except the paths that start with a `skip`."""
    files = sorted(path.relative_to(package).as_posix() for path in package.rglob("[!.]*.py"))
    kept = (file for file in files if not file.startswith(skip))
    return {file: (package / file).read_bytes().replace(b"\r\n", b"\n") for file in kept}


def hash_of(sources: dict[str, bytes], skip: tuple[str, ...] = ()) -> str:
    digest = hashlib.sha256()
    for file, source in sources.items():
        if not file.startswith(skip):
            digest.update(file.encode() + b"\0" + source + b"\0")
    return digest.hexdigest()[:16]
