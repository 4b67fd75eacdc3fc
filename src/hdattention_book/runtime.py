"""The Python that runs in the site's pages: Pyodide, NumPy, and this very library.

npm and pip fetch the pinned packages from wherever they are set up to, once for all builds. The
site gets them in its folder `python/`, with the worker and the licences from `book/python/`.
"""

import hashlib
import io
import json
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path
from typing import NamedTuple

import platformdirs

import hdattention
from hdattention.jobs.progress import say
from hdattention.support.atomic import write_atomically
from hdattention_book.sources import root


class Package(NamedTuple):
    client: str  # "npm" or "pip"
    requirement: str
    file: str
    sha256: str


# NumPy must be built for Pyodide's own Python and platform, so these change together.
PYTHON, PLATFORM = "3.14", "pyemscripten_2026_0_wasm32"
PYODIDE = Package(
    "npm",
    "pyodide@314.0.8",
    "pyodide-314.0.8.tgz",
    "9a52704e0ae5b07aaacb8e4fed9f1658e8024694a078695ea45ac79dee4cefcb",
)
WHEELS = (
    Package(
        "pip",
        "numpy==2.6.0",
        f"numpy-2.6.0-cp314-cp314-{PLATFORM}.whl",
        "25d2d483a1f15de63ea4a840f2ba0995bcf6e752a51394d67d3460632022a7fc",
    ),
    Package(
        "pip",
        "lazy-loader==0.6",
        "lazy_loader-0.6-py3-none-any.whl",
        "77253be3391b06124a0e16105bd663b6c54470af1a9ca8e1cf026f38d58ed056",
    ),
)

# What a browser loads of Pyodide's package.
_OF_PYODIDE = (
    "pyodide.mjs",
    "pyodide.asm.mjs",
    "pyodide.asm.wasm",
    "pyodide-lock.json",
    "python_stdlib.zip",
)
_SOURCES = ("[!.]*.py", "[!.]*.pyi")  # lazy_loader reads the second kind
_FETCH_SECONDS = 300
_SCRIPT = "_static/python-runtime.js"


class Unavailable(Exception):
    """A package cannot be fetched here. The book is built without."""


class Altered(Exception):
    """A package is not the one that was pinned. That is a problem of the build."""


def provide(html: Path, problems: list[str]) -> dict[str, str | bytes]:
    """Put the runtime into the site, and return the script that tells the pages what is there."""
    if not (root() / "book/python").is_dir():
        return {}
    described = None
    try:
        packages = {package: _cached(package) for package in (PYODIDE, *WHEELS)}
        described = _install(packages, html / "python")
    except Unavailable as error:
        say(
            f"python: absent from this site, since {error}. To run Python in its pages, build it "
            "once with npm and pip, and a network."
        )
    except Altered as error:
        problems.append(f"python: left out of the site, since {error}")
    return {_SCRIPT: f"const PYTHON_RUNTIME = {json.dumps(described)};\n"}


def cache() -> Path:
    return platformdirs.user_cache_path("hdattention") / "runtime"


def _cached(package: Package) -> bytes:
    path = cache() / package.file
    if path.is_file():
        content = path.read_bytes()
        if _sha256(content) == package.sha256:
            return content
    content = _fetched(package)
    if _sha256(content) != package.sha256:
        raise Altered(f"{package.file} has the SHA-256 {_sha256(content)}, not {package.sha256}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, content)
    except OSError as error:
        say(f"python: {package.file} cannot be kept for the next build: {error}")
    return content


def _fetched(package: Package) -> bytes:
    command = _command(package)
    say(f"python: fetching {package.requirement} with {package.client}")
    with tempfile.TemporaryDirectory() as folder:
        try:
            done = subprocess.run(
                command, cwd=folder, capture_output=True, errors="replace", timeout=_FETCH_SECONDS
            )
        except subprocess.TimeoutExpired:
            raise Unavailable(f"{package.client} took over {_FETCH_SECONDS} s") from None
        path = Path(folder, package.file)
        if done.returncode != 0 or not path.is_file():
            said = " ".join(done.stderr.split())
            raise Unavailable(f"{package.client} did not fetch {package.requirement} ({said:.200})")
        return path.read_bytes()


def _command(package: Package) -> list[str]:
    """It leaves the file in the working folder, runs none of it, and soon gives up offline."""
    if package.client == "pip":
        options = ["--no-deps", "--only-binary=:all:", "--retries=1", "--quiet"]
        target = [f"--python-version={PYTHON}", f"--platform={PLATFORM}"]
        return [sys.executable, "-m", "pip", "download", *options, *target, package.requirement]
    npm = shutil.which("npm")
    if npm is None:
        raise Unavailable("npm is not installed")
    options = ["--ignore-scripts", "--fetch-retries=1", "--loglevel=error"]
    return [npm, "pack", *options, package.requirement]


def _install(packages: dict[Package, bytes], folder: Path) -> dict[str, object]:
    """Every name has its version or a hash, so that no browser mixes two builds of the site."""
    pyodide, library = PYODIDE.file.removesuffix(".tgz"), _library()
    archives = {wheel.file: packages[wheel] for wheel in WHEELS}
    archives[f"hdattention-{_sha256(library)[:12]}.zip"] = library
    downloads = archives | {f"{pyodide}/{name}": file for name, file in _pyodide(packages).items()}

    shutil.copytree(root() / "book/python", folder, copy_function=shutil.copyfile)
    for name, content in (downloads | _licences(packages)).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return {
        "worker": f"worker.js?v={_sha256((folder / 'worker.js').read_bytes())[:12]}",
        "pyodide": f"{pyodide}/",
        "archives": list(archives),
        "megabytes": round(sum(map(len, downloads.values())) / 1e6),
    }


def _pyodide(packages: dict[Package, bytes]) -> dict[str, bytes]:
    files = {}
    with tarfile.open(fileobj=io.BytesIO(packages[PYODIDE])) as tar:
        for member in tar:
            name, file = member.name.removeprefix("package/"), tar.extractfile(member)
            if name in _OF_PYODIDE and file is not None:
                files[name] = file.read()
    return files


def _licences(packages: dict[Package, bytes]) -> dict[str, bytes]:
    """Those that the wheels carry, and our own. Pyodide's package has none: see `book/python/`."""
    files = {"licences/hdattention.txt": (root() / "LICENSE").read_bytes()}
    for wheel in WHEELS:
        project = wheel.file.partition("-")[0]
        with zipfile.ZipFile(io.BytesIO(packages[wheel])) as archive:
            for member in archive.infolist():
                _, found, name = member.filename.partition(".dist-info/licenses/")
                if found and not member.is_dir():
                    files[f"licences/{project}/{name}"] = archive.read(member)
    return files


def _library() -> bytes:
    """The library as a zip. It has no dates, so the same sources give the same name."""
    package, file = Path(hdattention.__file__).parent, io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for path in sorted(path for pattern in _SOURCES for path in package.rglob(pattern)):
            member = zipfile.ZipInfo(path.relative_to(package.parent).as_posix())
            archive.writestr(member, path.read_bytes(), zipfile.ZIP_DEFLATED)
    return file.getvalue()


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
