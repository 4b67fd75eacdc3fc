"""A hash of the source code behind each kind of result, so that a store is never stale."""

import hashlib
import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path


@dataclass(frozen=True)
class _Sources:
    """The files whose path starts with one of `within`, and with none of `without`."""

    within: tuple[str, ...] = ("",)
    without: tuple[str, ...] = ()

    def __contains__(self, file: str) -> bool:
        return file.startswith(self.within) and not file.startswith(self.without)


# What `model/files` reads enters a request as numbers.
_CHANGE_NO_NUMBER = ("cli/", "jobs/", "live/", "model/files/", "plotting/")
_ABOVE_THE_API = (*_CHANGE_NO_NUMBER, "fitting/", "pretrained/", "report/", "study.py")
_TRAINING = (
    "training/",
    "api/message_passing.py",
    "api/own_loop.py",
    "api/runs.py",
    "api/sweeps.py",
)
_THEORY = (
    "theory/",
    "scaling/",
    "api/curves.py",
    "api/evolution.py",
    "api/flow.py",
    "api/searches.py",
    "api/solutions.py",
)

# Most kinds say what they do not use, so that a new module cannot be forgotten.
KINDS = {
    "theory": _Sources(without=(*_ABOVE_THE_API, *_TRAINING)),
    "training": _Sources(without=(*_ABOVE_THE_API, *_THEORY, "api/message_passing.py")),
    "amp": _Sources(without=_ABOVE_THE_API),
    "tables": _Sources(without=_CHANGE_NO_NUMBER),
    "pretrained": _Sources(
        within=("pretrained/", "model/", "support/"),
        without=("model/files/", "pretrained/figures.py", "pretrained/hub.py"),
    ),
    "pictures": _Sources(within=("plotting/", "report/", "support/")),
}
_PATTERNS = ("[!.]*.py", "[!.]*.mplstyle")  # an editor's hidden files are no source


def hash_sources(package: Path) -> dict[str, str]:
    """For each kind of result, a hash of the files under `package` that can change it."""
    paths = [path for pattern in _PATTERNS for path in package.rglob(pattern)]
    digests = {kind: hashlib.sha256() for kind in KINDS}
    for file in sorted(path.relative_to(package).as_posix() for path in paths):
        text = (package / file).read_bytes().replace(b"\r\n", b"\n")  # as git leaves it on Windows
        entry = file.encode() + hashlib.sha256(text).digest()
        for kind, sources in KINDS.items():
            if file in sources:
                digests[kind].update(entry)
    return {kind: digest.hexdigest()[:16] for kind, digest in digests.items()}


_PACKAGE = Path(__file__).parents[1]
_AT_IMPORT = hash_sources(_PACKAGE)


@cache
def code_hash(kind: str) -> str:
    """The name of the code in memory. Call it once the modules behind `kind` are loaded.

    They load at their first use. If one was edited between the package's import and now, this
    process may hold parts of both versions, and gets a name that no other process has.
    """
    unchanged = hash_sources(_PACKAGE)[kind] == _AT_IMPORT[kind]
    return _AT_IMPORT[kind] if unchanged else os.urandom(8).hex()
