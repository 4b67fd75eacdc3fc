"""One figure outside the book, in the format, style and size that a reader asks for."""

import json
import shutil
import tempfile
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from hdattention.experiments.running.progress import progress
from hdattention.publish import folders, kernel
from hdattention.publish.execution import FORMATS, BuildError
from hdattention.publish.parameters import prepare
from hdattention.publish.sources import Chapter, chapter_names
from hdattention.support.errors import InputError, check_choice, check_integer, check_number

MAX_INCHES = 40


def list_figures() -> list[str]:
    """Every figure, as chapter/name. Nothing is run."""
    return [f"{chapter}/{name}" for chapter in chapter_names() for name in Chapter(chapter).figures]


def find(name: str) -> tuple[Chapter, list[str]]:
    """The chapter and the figures that `name` stands for."""
    chapter, _, figure = name.partition("/")
    if chapter in chapter_names():  # then no other chapter need be read
        named = Chapter(chapter)
        if figures := [each for each in named.figures if figure in ("", each)]:
            return named, figures
    every = list_figures()
    found = [full for full in every if full.endswith(f"/{name}")]
    if len(found) != 1:
        raise InputError(f"figure must be one of {', '.join(found or every)}, not {name!r:.60}")
    return find(found[0])


def export_figure(
    name: str,
    out: str | Path = "figures",
    parameters: Mapping[str, Any] | None = None,
    *,
    profile: str = "standard",
    store: str | Path = "results",
    scheduler: str | None = None,
    workers: int | None = None,
    formats: Sequence[str] = FORMATS,
    style: str | None = None,
    size: Sequence[float] | None = None,
    panel: int | None = None,
) -> list[Path]:
    """Run a chapter's set-up and one figure's section, and return the files written to `out`.

    Args:
        name: chapter/name, a figure's name alone if no other has it, or a chapter's for all its
            figures.
        style: "talk", or the path of a matplotlib style file.
        size: the width and height in inches.
        panel: the only panel to keep, counted from 1.
    """
    chapter, names = find(name)
    if panel is not None and len(names) > 1:
        raise InputError(f"panel needs one figure, such as {chapter.name}/{names[0]}, not {name}")
    look = _look(formats, style, size, panel) | {"figures": names}
    run = prepare(chapter, profile, parameters, store)
    folders.refuse_inside_a_book(Path(out))
    folders.make(Path(out))
    cells = sorted({i for figure in names for i in chapter.needs(figure)})
    variables = kernel.variables(scheduler, workers) | {"HDATTENTION_EXPORT": json.dumps(look)}
    with tempfile.TemporaryDirectory() as scratch:
        with progress(name, len(cells)) as advance:
            kernel.Kernel(run, Path(scratch), variables).execute(cells, advance)
        run.raise_bad_input()
        stems = {record["name"]: record["stem"] for record in run.records("figure")}
        if not set(names) <= set(stems):
            why = run.not_run or "these parameters leave it out"
            raise BuildError(f"{name} was not made: {why}")
        paths, ending = [], "" if panel is None else f"-{panel}"
        for figure in names:
            for kind in look["formats"]:
                paths.append(Path(out, f"{chapter.name}-{figure}{ending}.{kind}"))
                shutil.copyfile(Path(scratch, f"{stems[figure]}.{kind}"), paths[-1])
    for line in run.problems(strict=False):
        warnings.warn(line, stacklevel=2)
    return paths


def _look(
    formats: Sequence[str], style: str | None, size: Sequence[float] | None, panel: int | None
) -> dict[str, Any]:
    """What the chapter's `Report` is told, checked before anything is computed."""
    kinds = [check_choice("format", kind, (*FORMATS, "svg")) for kind in dict.fromkeys(formats)]
    if style not in (None, "talk"):
        path = Path(str(style)).expanduser()
        if not path.is_file():
            raise InputError(f"style must be talk or a .mplstyle file, not {style!r:.200}")
        style = str(path.resolve())
    if size is not None:
        if len(size) != 2:
            raise InputError("size must be a width and a height in inches, as in 6x4")
        size = [check_number("size, in inches,", side, 1, MAX_INCHES) for side in size]
    if panel is not None:
        panel = check_integer("panel", panel, 1, 99)
    return {"formats": kinds, "style": style, "size": size, "panel": panel}
