"""One commit of a model on the Hugging Face Hub, and the reason when it cannot be had."""

import errno
import re
from pathlib import Path

from hdattention.support.errors import InputError, require

CONFIG = "config.json"
TIMEOUT = 8.0
BUSY = (429, 500, 502, 503, 504)
DISK = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EIO)
CAUSES = {
    "RevisionNotFound": "the model has no such branch, tag or commit",
    "GatedRepo": (
        "the model is gated: accept its terms on its page at the Hugging Face Hub, "
        "and log in or set HF_TOKEN"
    ),
    "EntryNotFound": f"the repository has no {CONFIG}, so it is no transformers model",
}


class UnavailableError(InputError):
    """A model is neither on this machine nor to be had from the Hub."""


def one_line(value: object) -> str:
    """Text from a file or a server, cut to one short printable line."""
    return " ".join("".join(c if c.isprintable() else " " for c in str(value)).split())[:200]


class Repository:
    """A model at one `commit`. If only the cache could be asked, `offline` says why."""

    def __init__(self, name: str, revision: str) -> None:
        if not (isinstance(revision, str) and re.fullmatch(r"\w[\w./-]{0,200}", revision)):
            raise InputError(f"revision must be a branch, tag or commit, not {revision!r:.60}")
        hub = require("huggingface_hub", "pretrained")
        self.name, self.offline = name, ""
        config = None
        try:
            config = hub.try_to_load_from_cache(name, CONFIG, revision=revision)
            try:  # ask once first: where there is no network, the client's retries take minutes
                url = hub.hf_hub_url(name, CONFIG, revision=revision)
                hub.get_hf_file_metadata(url, timeout=TIMEOUT)
            except hub.errors.HfHubHTTPError as error:
                if isinstance(config, str) or error.response.status_code not in BUSY:
                    raise
            config = hub.hf_hub_download(name, CONFIG, revision=revision)
        except hub.errors.HFValidationError as error:
            raise InputError(f"{name} is not a folder, nor a valid Hugging Face name") from error
        except Exception as error:  # the client's errors share no base class across its versions
            self.offline = _why(error)
            if not isinstance(config, str):
                raise UnavailableError(
                    f"{name} (revision {revision}) is not a folder or a downloaded model, "
                    f"and {self.offline}"
                ) from error
        self.commit = Path(config).parent.name  # the cache has a folder for each commit

    def find(self, filename: str) -> Path | None:
        """The path of a file in the cache, downloaded if need be. None if there is no such file."""
        hub = require("huggingface_hub", "pretrained")
        cached = hub.try_to_load_from_cache(self.name, filename, revision=self.commit)
        if isinstance(cached, str):
            return Path(cached)
        if self.offline:
            return None
        try:  # the Hub has answered, so the client's own retries are worth their wait
            return Path(hub.hf_hub_download(self.name, filename, revision=self.commit))
        except Exception as error:
            if _answer(error)[0] == 404:
                return None
            raise UnavailableError(
                f"{self.name}: cannot download {filename}: {_why(error)}"
            ) from error


def _answer(error: BaseException) -> tuple[int | None, dict[str, str]]:
    """The status and headers of the Hub's answer, which the client may have wrapped."""
    for source in (error, error.__cause__):
        if (response := getattr(source, "response", None)) is not None:
            return response.status_code, {k.lower(): v for k, v in response.headers.items()}
    return None, {}


def _why(error: Exception) -> str:
    status, headers = _answer(error)
    if headers.get("x-error-code") in CAUSES:
        return CAUSES[headers["x-error-code"]]
    if status in (401, 403, 404):
        return f"the Hugging Face Hub has no such model, or does not give it out (HTTP {status})"
    if status in BUSY:
        return f"the Hugging Face Hub is too busy (HTTP {status}): try again later"
    if status is not None:
        return f"the Hugging Face Hub answered with HTTP {status}"
    if type(error).__name__ == "OfflineModeIsEnabled":
        return "HF_HUB_OFFLINE forbids downloads"
    if getattr(error, "errno", None) in DISK or "No space left" in str(
        error
    ):  # hf_xet has no errno
        return f"the cache (HF_HOME) cannot be written: {one_line(error)}"
    if getattr(error, "filename", None):
        return one_line(error)
    return f"the Hugging Face Hub cannot be reached ({type(error).__name__})"
