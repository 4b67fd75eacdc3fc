"""One chapter, or one figure, outside the book."""

import itertools
import shutil
import tempfile
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hdattention.publish import folders, kernel
from hdattention.publish.execution import BuildError, Execution
from hdattention.publish.notebook import reader_notebook
from hdattention.publish.parameters import resolve
from hdattention.publish.sources import Chapter, chapter_names
from hdattention.report.chapter import FORMATS
from hdattention.support.atomic import write_atomically
from hdattention.support.errors import InputError


def run_chapter(
    name: str,
    parameters: Mapping[str, Any] | None = None,
    *,
    out: str | Path | None = None,
    profile: str = "standard",
    store: str | Path = "results",
    scheduler: str | None = None,
) -> Path:
    """Execute a chapter, and return the notebook that it leaves in `out`, beside its figures.

    Without `out`, each run gets a new folder under `runs/`. A verdict that differs from the
    prose's is a `BuildError` for the chapter as the book has it, and otherwise a warning.
    """
    run, store = _prepare(Chapter(name), profile, parameters, store)
    folder = _new_folder(name) if out is None else Path(out)
    folders.refuse_inside_a_book(folder)
    folders.make(folder)
    kernel.execute(run, folder, store, scheduler)
    if out is None and run.error == "InputError" and not any(folder.iterdir()):
        folder.rmdir()
    _refuse_bad_input(run)

    path, problems = folder / f"{name}.ipynb", run.problems(strict=True)
    extra = {"store": str(store.resolve())} if "store" in run.chapter.defaults else {}
    write_atomically(path, reader_notebook(run, extra, problems).encode())
    if run.not_run and not run.error:
        problems.append(f"{name} was not run: {run.not_run}")
    if run.not_run or (problems and profile == "standard" and not run.parameters):
        raise BuildError("\n".join([*problems, f"the notebook is {path}"]))
    for line in problems:
        warnings.warn(line, stacklevel=2)
    return path


def list_figures() -> list[str]:
    """Every figure, as chapter/name. Nothing is run."""
    return [f"{chapter}/{name}" for chapter in chapter_names() for name in Chapter(chapter).figures]


def export_figure(
    name: str,
    out: str | Path = "figures",
    parameters: Mapping[str, Any] | None = None,
    *,
    profile: str = "standard",
    store: str | Path = "results",
    scheduler: str | None = None,
) -> list[Path]:
    """Run a chapter as far as one figure, and return its PDF, PNG and CSV, written to `out`.

    `name` is chapter/name, a figure's name alone if no other has it, or a chapter's for all its
    figures.
    """
    chapter, names = _find(name)
    run, store = _prepare(chapter, profile, parameters, store)
    folders.refuse_inside_a_book(Path(out))
    folders.make(Path(out))
    with tempfile.TemporaryDirectory() as scratch:
        last = max(chapter.figures[figure] for figure in names)
        kernel.execute(run, Path(scratch), store, scheduler, cells=last + 1)
        _refuse_bad_input(run)
        stems = {record["name"]: record["stem"] for record in run.records("figure")}
        if not set(names) <= set(stems):
            raise BuildError(
                f"{name} was not made: {run.not_run or 'these parameters leave it out'}"
            )
        files = [Path(scratch, f"{stems[figure]}.{kind}") for figure in names for kind in FORMATS]
        paths = [Path(shutil.copyfile(f, Path(out, f"{chapter.name}-{f.name}"))) for f in files]
    for line in run.problems(strict=False):
        warnings.warn(line, stacklevel=2)
    return paths


def _prepare(
    chapter: Chapter, profile: str, parameters: Mapping[str, Any] | None, store: str | Path
) -> tuple[Execution, Path]:
    values = resolve(chapter, profile, parameters or {})
    folder = Path(values.pop("store", store))
    return Execution(chapter, profile, values, cold=kernel.is_empty(folder)), folder


def _refuse_bad_input(run: Execution) -> None:
    if run.error == "InputError":
        raise InputError(run.not_run.removeprefix("InputError: "))


def _new_folder(name: str) -> Path:
    folders.make(Path("runs"))
    for i in itertools.count(1):
        try:
            Path("runs", f"{name}-{i}").mkdir()
            break
        except FileExistsError:
            continue
    return Path("runs", f"{name}-{i}")


def _find(name: str) -> tuple[Chapter, list[str]]:
    every = list_figures()
    found = [full for full in every if name in (full, full.split("/")[0])]
    found = found or [full for full in every if full.endswith(f"/{name}")]
    chapters = {full.split("/")[0] for full in found}
    if len(chapters) != 1:
        raise InputError(f"figure must be one of {', '.join(found or every)}, not {name!r:.60}")
    return Chapter(chapters.pop()), [full.split("/")[1] for full in found]
