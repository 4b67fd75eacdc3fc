"""One chapter outside the book."""

import itertools
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hdattention.experiments.running.progress import progress
from hdattention.publish import folders, kernel
from hdattention.publish.execution import BuildError
from hdattention.publish.notebook import reader_notebook
from hdattention.publish.parameters import prepare
from hdattention.publish.sources import Chapter
from hdattention.support.atomic import write_atomically


def run_chapter(
    name: str,
    parameters: Mapping[str, Any] | None = None,
    *,
    out: str | Path | None = None,
    profile: str = "standard",
    store: str | Path = "results",
    scheduler: str | None = None,
    workers: int | None = None,
) -> Path:
    """Execute a chapter, and return the notebook that it leaves in `out`, beside its figures.

    Without `out`, each run gets a new folder under `runs/`. A verdict that differs from the
    prose's is a `BuildError` for the chapter as the book has it, and otherwise a warning.
    """
    run = prepare(Chapter(name), profile, parameters, store)
    folder = _new_folder(name) if out is None else Path(out)
    folders.refuse_inside_a_book(folder)
    folders.make(folder)
    with progress(name, len(run.chapter.code)) as advance:
        kernel.Kernel(run, folder, kernel.variables(scheduler, workers)).execute(advance=advance)
    if out is None and run.error == "InputError" and not any(folder.iterdir()):
        folder.rmdir()
    run.raise_bad_input()

    path, problems = folder / f"{name}.ipynb", run.problems(strict=True)
    write_atomically(path, reader_notebook(run, run.injected, problems).encode())
    if run.not_run and not run.error:
        problems.append(f"{name} was not run: {run.not_run}")
    if run.not_run or (problems and profile == "standard" and not run.parameters):
        raise BuildError("\n".join([*problems, f"the notebook is {path}"]))
    for line in problems:
        warnings.warn(line, stacklevel=2)
    return path


def _new_folder(name: str) -> Path:
    folders.make(Path("runs"))
    for i in itertools.count(1):
        try:
            Path("runs", f"{name}-{i}").mkdir()
            break
        except FileExistsError:
            continue
    return Path("runs", f"{name}-{i}")
