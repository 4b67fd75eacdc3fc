"""Where the sources came from, as far as the build's environment tells."""

import importlib.metadata
import json
import os
import re
import subprocess
from dataclasses import dataclass
from urllib.parse import quote

from hdattention.support.errors import InputError
from hdattention_book.sources import root


@dataclass(frozen=True)
class Repository:
    url: str
    revision: str

    def source(self, path: str) -> str:
        return f"{self.url}/blob/{self.revision}/{path}"

    def binder(self, chapter: str) -> str:
        """Opens the notebook that `postBuild` writes; JupyterLab shows a .py file as text."""
        url, file = quote(self.url, safe=""), quote(f"notebooks/{chapter}.ipynb", safe="")
        return f"https://mybinder.org/v2/git/{url}/{self.revision}?labpath={file}"


def repository() -> Repository | None:
    """From HDATTENTION_REPOSITORY, or else from what GitHub Actions sets."""
    url = os.getenv("HDATTENTION_REPOSITORY")
    host, name = os.getenv("GITHUB_SERVER_URL"), os.getenv("GITHUB_REPOSITORY")
    if not url and host and name:
        url = f"{host}/{name}"
    if not url:
        return None
    if not re.fullmatch(r"https?://[\w.:-]+(/[\w.~%-]+)+/?", url):
        # The value is not repeated: an address of another form may hold a password.
        raise InputError("HDATTENTION_REPOSITORY must have the form https://HOST/OWNER/NAME")
    revision, _ = commit()
    return Repository(url.rstrip("/").removesuffix(".git"), revision or "HEAD")


def commit() -> tuple[str | None, bool]:
    """The sources' commit if it is known, and whether they have changed since."""
    if (root() / ".git").exists():
        try:
            return _git("rev-parse", "HEAD"), _git("status", "--porcelain") != ""
        except (OSError, subprocess.CalledProcessError):
            return None, False
    origin = importlib.metadata.distribution("hdattention").read_text("direct_url.json") or "{}"
    return json.loads(origin).get("vcs_info", {}).get("commit_id"), False


def shown_commit(revision: str | None, changed: bool) -> str:
    if not revision:
        return "not recorded"
    return f"`{revision:.10}` with changes" if changed else f"`{revision:.10}`"


def _git(*arguments: str) -> str:
    command = ["git", "--no-optional-locks", *arguments]
    return subprocess.check_output(
        command, cwd=root(), stderr=subprocess.DEVNULL, text=True
    ).strip()
