"""The package builds the book away from the checkout. Its dependencies are this environment's."""

import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

pytestmark = pytest.mark.site

ROOT = Path(__file__).resolve().parents[2]
OFFLINE = ["--no-deps", "--no-build-isolation", "--no-index"]


def python(*arguments, **options):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def install(package, folder):
    """Install `package` under `folder`, and return a function that runs Python with it there."""
    installed = folder / "installed"
    python("-m", "pip", "install", *OFFLINE, "--no-compile", "--target", installed, package)
    run = partial(python, cwd=folder, env=os.environ | {"PYTHONPATH": str(installed)})
    sources = run("-c", "from hdattention_book.sources import root; print(root())")
    assert Path(sources.strip()).is_relative_to(installed.resolve())
    return run


def test_a_wheel_builds_the_book(site, tmp_path):
    python("-m", "pip", "wheel", *OFFLINE, "--wheel-dir", tmp_path, ROOT)
    run = install(f"hdattention[book] @ {next(tmp_path.glob('*.whl')).as_uri()}", tmp_path)
    shutil.copytree(site.parents[1] / "store", tmp_path / "results")  # as `make chapters` leaves it
    command = ["book", "--profile", "quick", "--only", "model", "--out", "site"]
    run(tmp_path / "installed" / "bin" / "hdattention", *command)
    page = tmp_path / "site" / "_build" / "html" / "chapters" / "model.html"
    assert "model-first_curve.png" in page.read_text(encoding="utf-8")


def test_a_copy_from_git_has_the_whole_book_and_knows_its_commit(tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("this copy of the sources is not a git repository")
    # An older pip insists on a host.
    run = install(f"hdattention[book] @ git+file://localhost{ROOT.as_posix()}", tmp_path)
    git = partial(subprocess.check_output, cwd=ROOT, text=True)
    commit = run("-c", "from hdattention_book.repository import commit; print(commit()[0])")
    assert commit == git(["git", "rev-parse", "HEAD"])
    sources = ["LICENSE", "_config.yml", "_toc.yml", "benchmarks", "book", "notebooks"]
    files = git(["git", "ls-tree", "-r", "--name-only", "HEAD", *sources]).splitlines()
    book = tmp_path / "installed" / "hdattention_book" / "_book"
    assert files and [name for name in files if not (book / name).is_file()] == []
