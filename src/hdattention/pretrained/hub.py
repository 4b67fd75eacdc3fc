"""One commit of a model on the Hugging Face Hub, and the reason when it cannot be had."""

import re
from http import HTTPStatus
from pathlib import Path

from hdattention.pretrained.names import CONFIG, one_line
from hdattention.support.errors import InputError, require

_REVISION = re.compile(r"\w[\w./-]{0,200}")  # it becomes a path in the cache
# The Hub says in a header what it lacks.
_CAUSES = {
    "RevisionNotFound": "the model has no such branch, tag or commit",
    "RepoNotFound": "the Hugging Face Hub has no such model, or does not give it out",
    "GatedRepo": (
        "the model is gated: accept its terms on its page at the Hugging Face Hub, "
        "and log in or set HF_TOKEN"
    ),
}


class UnavailableError(InputError):
    """A model is neither on this machine nor to be had from the Hub."""


class Repository:
    """A model at one `commit`. The cache, the login and the retries are `huggingface_hub`'s."""

    def __init__(self, name: str, revision: str) -> None:
        if not (isinstance(revision, str) and _REVISION.fullmatch(revision)):
            raise InputError(f"revision must be a branch, tag or commit, not {revision!r:.60}")
        self.name = name
        config = self._download(CONFIG, revision)
        if config is None:
            raise UnavailableError(
                f"{name} is not a folder, and the Hugging Face Hub has no {CONFIG} for it"
            )
        self.commit = config.parent.name  # the cache has a folder for each commit

    def find(self, filename: str) -> Path | None:
        """The path of a file in the cache, downloaded if need be. None if there is no such file."""
        cached = self._ask_cache(filename)
        if cached is None:
            return self._download(filename, self.commit)
        return Path(cached) if isinstance(cached, str) else None

    def has_cached(self, filename: str) -> bool:
        return isinstance(self._ask_cache(filename), str)

    def _ask_cache(self, filename: str) -> object:
        """A path; None if the cache does not know; anything else if the commit lacks the file."""
        hub = require("huggingface_hub", "pretrained")
        return hub.try_to_load_from_cache(self.name, filename, revision=self.commit)

    def _download(self, filename: str, revision: str) -> Path | None:
        hub = require("huggingface_hub", "pretrained")
        try:
            return Path(hub.hf_hub_download(self.name, filename, revision=revision))
        except hub.errors.HFValidationError as error:
            raise InputError(
                f"{self.name} is not a folder, nor a valid Hugging Face name"
            ) from error
        except Exception as error:  # those of the client and of its transports share no base class
            # If it finds nothing in the cache either, the client wraps what went wrong.
            is_wrapped = isinstance(error, hub.errors.LocalEntryNotFoundError)
            cause = error.__cause__ if is_wrapped and error.__cause__ else error
            if isinstance(cause, hub.errors.HfHubHTTPError):
                status, lacks = (
                    cause.response.status_code,
                    cause.response.headers.get("X-Error-Code"),
                )
                if status == HTTPStatus.NOT_FOUND and lacks not in _CAUSES:
                    return None
                why = _CAUSES.get(lacks) or _refusal(status)
            else:
                why = (
                    f"the Hugging Face Hub cannot be reached: {cause}" if is_wrapped else str(cause)
                )
            raise UnavailableError(
                f"{self.name} is not a folder, and its {filename} (revision {revision}) cannot be "
                f"downloaded: {one_line(why)}"
            ) from error


def _refusal(status: int) -> str:
    if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        return f"{_CAUSES['RepoNotFound']} (HTTP {status})"
    if status == HTTPStatus.TOO_MANY_REQUESTS or status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        return f"the Hugging Face Hub is too busy (HTTP {status}): try again later"
    return f"the Hugging Face Hub answered with HTTP {status}"
