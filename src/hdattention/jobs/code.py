"""A hash of the source code behind each kind of result, so that a store is never stale."""

import hashlib
import os
from functools import cache
from pathlib import Path

_AROUND = ("cli/",)
_CHANGES_NO_NUMBER = (
    *_AROUND,
    "jobs/",
    "live/",
    *(f"model/files/{name}.py" for name in ("cells", "files", "table", "text")),
    "plotting/",
    "pretrained/",
    "report/",
    "study.py",
)
# Each kind depends on every module but these, so that a new module cannot be forgotten.
_UNUSED_BY = {
    "theory": (*_CHANGES_NO_NUMBER, "training/", "api/message_passing.py", "api/runs.py"),
    "training": (
        *_CHANGES_NO_NUMBER,
        "theory/",
        *(f"api/{name}.py" for name in ("message_passing", "curves", "flow", "solutions")),
        "scaling/",
    ),
    "amp": _CHANGES_NO_NUMBER,
    "pretrained": ("pretrained/figures.py", "pretrained/hub.py"),
    "chapters": _AROUND,
}
# These kinds depend on a few folders alone.
_WITHIN = {
    "pretrained": ("pretrained/", "support/"),
    "pictures": ("plotting/", "report/"),
    "statistics": ("report/statistics.py", "report/stored.py"),
}


def hash_sources(package: Path) -> dict[str, str]:
    """For each kind of result, a hash of the modules under `package` that can change it."""
    digests = {kind: hashlib.sha256() for kind in _UNUSED_BY | _WITHIN}
    for file in sorted(path.relative_to(package).as_posix() for path in package.rglob("[!.]*.py")):
        source = hashlib.sha256((package / file).read_bytes().replace(b"\r\n", b"\n")).digest()
        for kind, digest in digests.items():
            within, unused = _WITHIN.get(kind, ""), _UNUSED_BY.get(kind, ())
            if file.startswith(within) and not file.startswith(unused):
                digest.update(file.encode() + source)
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
