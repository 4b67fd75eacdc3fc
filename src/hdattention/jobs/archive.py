"""Some of a store's records as one zip file, and the way back into a store.

Such a file comes from elsewhere, so all of it is checked before any of it is written. Its records
are JSON and arrays, which are read without pickle.
"""

import io
import json
import re
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from hdattention.jobs.code import KINDS, code_hash
from hdattention.jobs.store import FORMAT, Store
from hdattention.support.atomic import write_atomically
from hdattention.support.errors import InputError, shown

MANIFEST = "hdattention-results.json"
MAX_BYTES = 2 * 10**9  # of all the records, which are held in memory until the last is checked
_RECORD = re.compile(r"(?P<kind>[a-z]+)/(?P<key>[0-9a-f]{32})\.zip")
_FASTEST = 1  # of zlib's levels; arrays of floats gain little from the others


@dataclass(frozen=True)
class Archive:
    """What a zip of results holds.

    Attributes:
        about: what its maker said of it.
        records: the file of each record that the present code would make too, by its name.
        of_other_code: how many others there are.
    """

    about: dict[str, object]
    records: dict[str, bytes]
    of_other_code: int


def write(path: Path, store: Path, names: Iterable[str], about: dict[str, str]) -> None:
    """Write the records with these names, each KIND/KEY.zip, to `path`."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=_FASTEST) as archive:
        archive.writestr(MANIFEST, json.dumps({"format": FORMAT} | about))
        for name in names:
            archive.writestr(name, (store / name).read_bytes())


def read(file: IO[bytes], store: Store) -> Archive:
    """The contents of `file`, if all of it is sound and `store` could read it."""
    try:
        with zipfile.ZipFile(file) as archive:
            return _read(archive, store)
    except InputError:
        raise
    except Exception as error:  # damaged bytes make zipfile raise errors of almost any class
        raise InputError(f"it is damaged, or is no zip file ({error!s:.80})") from None


def add(archive: Archive, store: Store) -> None:
    """Give `store` the records that it lacks. Those that it has stay as they are."""
    store.prepare()
    for name, content in archive.records.items():
        if not store.holds(name):
            path = store.folder / name
            path.parent.mkdir(exist_ok=True)
            write_atomically(path, content)


def _read(archive: zipfile.ZipFile, store: Store) -> Archive:
    if MANIFEST not in archive.namelist():
        raise InputError(f"it has no {MANIFEST}, so no build of the book made it")
    if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
        raise InputError(f"it would unpack to more than {MAX_BYTES / 1e9:g} GB")
    about = json.loads(_content(archive, MANIFEST))
    if about["format"] != FORMAT:
        raise InputError(f"it has format {shown(about['format'])}, and this reads format {FORMAT}")

    present_code = {code_hash(kind) for kind in KINDS}
    names = [name for name in archive.namelist() if name != MANIFEST]
    records = {}
    for name in names:
        content = _content(archive, name)
        if _library_behind(name, content, store) in present_code:
            records[name] = content
    return Archive(about, records, len(names) - len(records))


def _content(archive: zipfile.ZipFile, name: str) -> bytes:
    """A member, of which no more is unpacked than the size that the zip states."""
    member = archive.getinfo(name)
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise InputError(f"{shown(name)} in it is compressed in a way that no build uses")
    with archive.open(member) as file:
        return file.read(member.file_size)


def _library_behind(name: str, content: bytes, store: Store) -> str:
    """The hash of the library's code that made a record, which must be what its name promises."""
    parts = _RECORD.fullmatch(name)
    if parts is None:
        raise InputError(f"{shown(name)} in it is not the name of a record")
    with zipfile.ZipFile(io.BytesIO(content)) as file:
        # A store does not compress, so no record is larger than its file.
        if any(member.compress_type != zipfile.ZIP_STORED for member in file.infolist()):
            raise InputError(f"{name} in it was not written by a store")
        record = store.unpack(file, parts["key"])
    if record.kind != parts["kind"]:
        raise InputError(f"{name} in it is in the wrong folder")
    return record.code.partition("+")[0]  # the rest stands for the user's own functions
