"""The runtime is fetched, checked, kept and shipped. Small packages stand in for the real ones."""

import hashlib
import io
import json
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest

from hdattention_book import runtime

COPY = "import shutil, sys; shutil.copy(sys.argv[1], '.')"


def pinned(client, name):
    digest = hashlib.sha256(Path("registry", name).read_bytes()).hexdigest()
    return runtime.Package(client, name, name, digest)


@pytest.fixture
def registry(book, monkeypatch):
    """The folder from which the clients fetch."""
    (book / "book/python").mkdir()
    (book / "book/python/worker.js").write_text("// the worker")
    (book / "LICENSE").write_text("ours")
    folder = Path("registry").resolve()
    folder.mkdir()
    with tarfile.open(folder / "pyodide-1.tgz", "w:gz") as tar:
        for name in ("pyodide.mjs", "console.html"):
            tar.addfile(tarfile.TarInfo(f"package/{name}"), io.BytesIO())
    with zipfile.ZipFile(folder / "numpy-1.whl", "w") as wheel:
        wheel.writestr("numpy-1.dist-info/licenses/LICENSE.txt", "theirs")
    monkeypatch.setattr(runtime, "PYODIDE", pinned("npm", "pyodide-1.tgz"))
    monkeypatch.setattr(runtime, "WHEELS", [pinned("pip", "numpy-1.whl")])
    monkeypatch.setattr(runtime, "cache", lambda: Path("cache"))
    return folder


@pytest.fixture
def clients(registry, monkeypatch):
    monkeypatch.setattr(
        runtime, "_command", lambda package: [sys.executable, "-c", COPY, registry / package.file]
    )


def provide(html):
    """What the pages are told, and the build's problems."""
    problems = []
    (script,) = runtime.provide(Path(html), problems).values()
    return json.loads(script.partition("=")[2].rstrip(";\n")), problems


def test_the_site_gets_the_packages_their_licences_and_this_library(registry, clients):
    described, problems = provide("first")
    folder = Path("first/python")
    assert problems == [] and (folder / described["worker"].partition("?")[0]).is_file()
    assert [path.name for path in (folder / described["pyodide"]).iterdir()] == ["pyodide.mjs"]
    assert (folder / "licences/numpy/LICENSE.txt").read_text() == "theirs"
    with zipfile.ZipFile(folder / described["archives"][-1]) as library:
        assert {"hdattention/__init__.pyi", "hdattention/live/page.py"} <= set(library.namelist())

    Path("cache/numpy-1.whl").write_bytes(b"damaged, so fetched again")
    (registry / "pyodide-1.tgz").unlink()  # kept, so not needed again
    assert provide("second") == (described, [])


def test_a_package_with_another_hash_is_a_problem_and_is_not_kept(registry, clients):
    (registry / "numpy-1.whl").write_bytes(b"other")
    described, (problem,) = provide("html")
    assert described is None and "numpy-1.whl has the SHA-256" in problem
    assert not Path("html").exists() and not Path("cache/numpy-1.whl").exists()


def test_a_client_that_fails_leaves_the_book_without_python(registry, clients, capsys):
    (registry / "numpy-1.whl").unlink()
    assert provide("html") == (None, [])
    assert "pip did not fetch numpy-1.whl" in capsys.readouterr().err


def test_without_npm_the_build_says_what_it_needs(registry, capsys, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert provide("html") == (None, [])
    assert "absent from this site, since npm is not installed" in capsys.readouterr().err
