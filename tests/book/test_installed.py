"""The package builds the book away from the checkout. Its dependencies are this environment's."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.site

ROOT = Path(__file__).resolve().parents[2]


def python(*arguments, **options):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_builds_the_book(tmp_path, origin):
    offline = ["--no-deps", "--no-build-isolation", "--no-index"]
    if origin == "wheel":
        python("-m", "pip", "wheel", *offline, "--wheel-dir", tmp_path, ROOT)
        package = next(tmp_path.glob("*.whl")).as_uri()
    elif (ROOT / ".git").exists():
        package = f"git+file://localhost{ROOT.as_posix()}"  # an older pip insists on a host
    else:
        pytest.skip("this copy of the sources is not a git repository")
    installed = tmp_path / "installed"
    python(
        "-m", "pip", "install", *offline, "--target", installed, f"hdattention[book] @ {package}"
    )

    away = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(installed)}}
    sources = python("-c", "from hdattention.publish.sources import root; print(root())", **away)
    assert Path(sources.strip()).is_relative_to(installed.resolve())
    command = ["book", "--profile", "quick", "--only", "model", "--out", "site"]
    python(installed / "bin" / "hdattention", *command, **away)

    html = tmp_path / "site" / "_build" / "html"
    assert "model-first_curve.png" in (html / "chapters" / "model.html").read_text(encoding="utf-8")
    if origin == "git":
        assert "not recorded" not in (html / "build.html").read_text(encoding="utf-8")
