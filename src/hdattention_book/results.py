"""A chapter's stored results as a zip: the site offers it, and `--results` takes it."""

import http.client
import io
import urllib.request
from pathlib import Path
from typing import IO, NamedTuple

from hdattention.jobs import archive
from hdattention.jobs.progress import say
from hdattention.jobs.store import Store
from hdattention.support.errors import InputError, check_path, shown
from hdattention.support.notices import warn
from hdattention_book.execution import Execution

_NOT_OFFERED = "pictures/"  # whoever takes the results wants to draw them anew
_PATIENCE = 60  # seconds without a byte from the server


class Offer(NamedTuple):
    path: str  # within the site
    size: str


def offer(runs: list[Execution], html: Path) -> dict[str, Offer]:
    """Write a zip into the site for each chapter that used its store, and return them by name."""
    offers = {}
    for run in runs:
        used = [name for name in run.used if not name.startswith(_NOT_OFFERED)]
        names = [name for name in used if (run.store / name).is_file()]
        if run.not_run or not names:
            continue
        chapter = run.chapter.name
        path = html / f"results/{chapter}.zip"
        path.parent.mkdir(parents=True, exist_ok=True)
        archive.write(path, run.store, names, {"chapter": chapter, "profile": run.profile})
        megabytes = max(path.stat().st_size / 1e6, 0.1)
        offers[chapter] = Offer(path.relative_to(html).as_posix(), f"{megabytes:.1f} MB")
    return offers


def take(source: str, run: Execution) -> None:
    """Add the results in a zip, or at its address, to the store of `run`, and say so."""
    store = Store(run.store)
    try:
        with _opened(source) as file:
            found = archive.read(file, store)
        chapter, profile = found.about.get("chapter"), found.about.get("profile")
        if chapter != run.chapter.origin:
            raise InputError(f"it is for the chapter {shown(chapter)}, not {run.chapter.origin}")
        archive.add(found, store)
    except (ValueError, OSError, http.client.HTTPException) as error:  # InputError is the first
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"results cannot be taken from {source!r:.200}: {reason}") from None

    total = len(found.records) + found.of_other_code
    if found.records:
        run.cold = False
        say(f"results: {len(found.records)} of the zip's {total} are in {run.store}")
    if found.of_other_code:
        warn(
            f"{found.of_other_code} of the zip's {total} results were made by other code than this "
            "hdattention, and are not used. They will be computed again, unless you install the "
            'commit on the site\'s page "This build"'
        )
    if profile != run.profile:
        warn(
            f"the zip has the profile {shown(profile)} and this run has {run.profile!r}, so it may "
            "lack most of what is needed"
        )


def _opened(source: str) -> IO[bytes]:
    if not source.lower().startswith(("http://", "https://")):
        return check_path("results", source, "a zip file or its address").open("rb")
    with urllib.request.urlopen(source, timeout=_PATIENCE) as response:
        content = io.BytesIO()
        while piece := response.read(2**20):
            content.write(piece)
            if content.tell() > archive.MAX_BYTES:
                raise InputError(f"it is larger than {archive.MAX_BYTES / 1e9:g} GB")
    return content
