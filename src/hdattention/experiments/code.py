"""A hash of the source code behind each kind of result, so that a store is never stale."""

import os
from functools import cache
from pathlib import Path

from hdattention.support.sources import hash_of, read_sources

# Every module counts unless it is listed here, so a new one cannot be forgotten.
_CHANGES_NO_NUMBER = (
    "_book/",
    "cli/",
    "experiments/running/",
    "live/",
    *(f"model/reader/{name}.py" for name in ("cells", "files", "table", "text")),
    "plotting/",
    "pretrained/",
    "publish/",
    "report/",
    "study.py",
)
_UNUSED_BY = {
    "theory": ("training/", "experiments/amp.py", "experiments/runs.py"),
    "training": (
        "theory/",
        "experiments/amp.py",
        "experiments/curves.py",
        "experiments/flow.py",
        "experiments/solutions.py",
        "scaling/",
    ),
    "amp": (),
}


def hash_sources(package: Path) -> dict[str, str]:
    """For each kind of result, a hash of the modules under `package` that can change it."""
    sources = read_sources(package, _CHANGES_NO_NUMBER)
    return {kind: hash_of(sources, unused) for kind, unused in _UNUSED_BY.items()}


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
