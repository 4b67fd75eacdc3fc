"""One chapter outside the book: as a notebook, or only as far as some of its figures."""

import itertools
import shutil
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path

from hdattention.jobs.progress import Advance, progress
from hdattention.support.atomic import write_atomically
from hdattention.support.errors import InputError
from hdattention.support.export import Export
from hdattention_book import folders
from hdattention_book.compute import Compute
from hdattention_book.execution import BuildError, Execution
from hdattention_book.kernel import Kernel
from hdattention_book.sources import Chapter, chapter_names


def run_chapter(run: Execution, out: Path | None, compute: Compute) -> Path:
    """Execute a chapter, and return the notebook that it leaves in `out`, beside its figures.

    Without `out`, each run gets a new folder under `runs/`. A verdict that differs from the
    prose's is a `BuildError` for the chapter as the book has it, and otherwise a warning.
    """
    from hdattention_book.notebook import reader_notebook  # here, since it brings matplotlib

    name = run.chapter.name
    folder = folders.for_a_reader(out or _new_folder(name))
    try:
        _execute(Kernel(run, folder, compute.environment()), range(len(run.chapter.code)))
    except InputError:
        if out is None and not any(folder.iterdir()):
            folder.rmdir()
        raise
    path, problems = folder / f"{name}.ipynb", run.problems(strict=True)
    write_atomically(path, reader_notebook(run, run.injected, problems).encode())
    if run.not_run and not run.error:
        problems.append(f"{name} was not run: {run.not_run}")
    as_written = run.chapter.in_book and run.profile == "standard" and not run.parameters
    if run.not_run or (problems and as_written):
        raise BuildError(*problems, f"the notebook is {path}")
    for line in problems:
        warnings.warn(line, stacklevel=2)
    return path


def list_figures() -> list[str]:
    """Every figure, as chapter/name. Nothing is run."""
    return [f"{chapter}/{name}" for chapter in chapter_names() for name in Chapter(chapter).figures]


def find(name: str) -> tuple[Chapter, tuple[str, ...]]:
    """The chapter and figures of chapter/name, a chapter's name, or a name that one figure has."""
    chapter, _, figure = name.partition("/")
    if chapter in chapter_names():  # then no other chapter need be read
        named = Chapter(chapter)
        figures = tuple(each for each in named.figures if figure in ("", each))
        if figures:
            return named, figures
    every = list_figures()
    found = [full for full in every if full.endswith(f"/{name}")]
    if len(found) != 1:
        raise InputError(f"figure must be one of {', '.join(found or every)}, not {name!r:.60}")
    return find(found[0])


def export_figures(run: Execution, export: Export, out: Path, compute: Compute) -> list[Path]:
    """Run a chapter's set-up and the sections of some figures, and return their files in `out`."""
    chapter, names = run.chapter, export.figures or ()
    if export.panel and len(names) > 1:
        raise InputError(f"panel needs one figure, such as {chapter.name}/{names[0]}")
    folders.for_a_reader(out)
    with tempfile.TemporaryDirectory() as scratch:
        kernel = Kernel(run, Path(scratch), compute.environment() | export.environment())
        _execute(kernel, sorted({i for name in names for i in chapter.needs(name)}))
        for name in names:
            if name not in run.figures:
                why = run.not_run or "these parameters leave it out"
                raise BuildError(f"{chapter.name}/{name} was not made: {why}")
        ending = f"-{export.panel}" if export.panel else ""
        paths = []
        for name, kind in itertools.product(names, export.formats):
            path = out / f"{chapter.name}-{name}{ending}.{kind}"
            shutil.copyfile(f"{scratch}/{run.figures[name]['stem']}.{kind}", path)
            paths.append(path)
    for line in run.problems(strict=False):
        warnings.warn(line, stacklevel=2)
    return paths


def _execute(kernel: Kernel, cells: Sequence[int]) -> None:
    """Execute with a bar, and pass on the chapter's own refusal of its parameters."""
    run = kernel.run

    def count_results(advance: Advance) -> None:
        advance(0, f"{kernel.results_so_far():,} results")

    with progress(run.chapter.name, len(cells), count_results) as advance:
        kernel.execute(cells=cells, advance=advance)
    if run.error == "InputError":
        raise InputError(run.not_run.removeprefix("InputError: "))


def _new_folder(name: str) -> Path:
    """The first free one of runs/NAME-1, runs/NAME-2, ... Two runs at once never get the same."""
    runs, number = folders.make(Path("runs")), 1
    while True:
        folder = runs / f"{name}-{number}"
        try:
            folder.mkdir()
        except FileExistsError:
            number += 1
        else:
            return folder
