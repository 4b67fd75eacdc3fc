"""The commands that run the book: chapter, figures and book.

Each imports what it needs as it starts, since every command of the library loads this file.
"""

import contextlib
import importlib.util
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from hdattention.cli import values
from hdattention.jobs.cores import MAX_WORKERS
from hdattention.support.errors import InputError, require
from hdattention.support.export import Export
from hdattention_book.compute import Compute

_PAIR = "-p takes a name and a value, as in -p noise 0.1"

Profile = Annotated[str, typer.Option(help="quick, standard or paper.")]
Store = Annotated[Path, typer.Option(help="The folder that keeps finished points.")]
Results = Annotated[
    str | None,
    typer.Option(
        metavar="ZIP", help="A chapter's results from the site, or their address, for the store."
    ),
]
Scheduler = Annotated[str | None, typer.Option(help="The address of a Dask scheduler.")]
Workers = Annotated[
    int | None, typer.Option(min=1, max=MAX_WORKERS, help="The cores to use. By default all.")
]
Parameters = Annotated[
    list[str] | None,
    typer.Option(
        "--parameter",
        "-p",
        metavar="KEY VALUE",
        help="Change a parameter; a list is 0.1,0.2 or 0.1:1:10 or 2..5. May be repeated.",
    ),
]


class _TakesPairs(typer.core.TyperCommand):
    """typer has no repeated option of two values, so -p KEY VALUE becomes -p KEY -p VALUE."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        words, rewritten = iter(args), []
        for word in words:
            rewritten.append(word)
            if word in ("-p", "--parameter"):
                key, value = next(words, None), next(words, None)
                if key is None or value is None:
                    raise InputError(_PAIR)
                rewritten += [key, word, value]
        return super().parse_args(ctx, rewritten)


def register(app: typer.Typer) -> None:
    app.command(cls=_TakesPairs)(chapter)
    app.command(cls=_TakesPairs)(figures)
    app.command()(book)


def chapter(
    name: Annotated[
        str,
        typer.Argument(
            help="A chapter, such as erm_asymptotics, or the path of your own .py file."
        ),
    ],
    parameters: Parameters = None,
    profile: Profile = "standard",
    out: Annotated[
        Path | None, typer.Option(help="The folder to write to. By default a new one under runs/.")
    ] = None,
    store: Store = Path("results"),
    results: Results = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
) -> None:
    """Run one chapter, and leave an executed notebook."""
    with _building():
        from hdattention_book.parameters import from_text, prepare
        from hdattention_book.rerun import run_chapter
        from hdattention_book.results import take
        from hdattention_book.sources import Chapter

        source = Chapter(name)
        run = prepare(source, profile, from_text(source, _pairs(parameters)), store)
        if results is not None:
            take(results, run)
        print(run_chapter(run, out, Compute(scheduler, workers)))


def figures(
    name: Annotated[
        str | None, typer.Argument(help="A figure from --list, or a chapter for all its figures.")
    ] = None,
    list_: Annotated[bool, typer.Option("--list", help="Name every figure; run nothing.")] = False,
    out: Annotated[Path, typer.Option(help="The folder to write to.")] = Path("figures"),
    formats: Annotated[
        list[str] | None,
        typer.Option("--format", help="pdf, png, svg or csv, or several. By default pdf,png,csv."),
    ] = None,
    styles: Annotated[
        list[str] | None,
        typer.Option(
            "--style", help="talk, for large type and lines, or a .mplstyle file. Several add up."
        ),
    ] = None,
    size: Annotated[str | None, typer.Option(metavar="WxH", help="In inches, as in 6x4.")] = None,
    panel: Annotated[int | None, typer.Option(help="Keep only this panel: 1 is (a).")] = None,
    parameters: Parameters = None,
    profile: Profile = "standard",
    store: Store = Path("results"),
    results: Results = None,
    scheduler: Scheduler = None,
    workers: Workers = None,
) -> None:
    """Regenerate a figure, with a CSV of what it plots."""
    if list_ == (name is not None):
        raise InputError("give either a figure's name or --list")
    with _building():
        from hdattention_book import rerun
        from hdattention_book.parameters import from_text, prepare
        from hdattention_book.results import take

        if name is None:
            print(*rerun.list_figures(), sep="\n")
            return
        source, names = rerun.find(name)
        kinds = values.parse("format", [text.lower() for text in formats or ["pdf,png,csv"]])
        export = Export(
            formats=tuple(dict.fromkeys(kinds)),
            styles=tuple(map(_style, styles or [])),
            size=None if size is None else tuple(values.parse("size", re.split("[x×X]", size))),
            panel=panel,
            figures=names,
        )
        run = prepare(source, profile, from_text(source, _pairs(parameters)), store)
        if results is not None:
            take(results, run)
        print(*rerun.export_figures(run, export, out, Compute(scheduler, workers)), sep="\n")


def book(
    profile: Profile = "standard",
    out: Annotated[Path, typer.Option(help="The site goes to _build/html in here.")] = Path(),
    store: Store = Path("results"),
    scheduler: Scheduler = None,
    workers: Workers = None,
    only: Annotated[
        list[str] | None, typer.Option(metavar="CHAPTER", help="Run only this. May be repeated.")
    ] = None,
    reuse: Annotated[
        bool, typer.Option("--reuse", help="Run only chapters whose code or library has changed.")
    ] = False,
    pages_only: Annotated[
        bool, typer.Option("--pages-only", help="Run only what was edited since the last build.")
    ] = False,
) -> None:
    """Run every chapter, and build the site."""
    if pages_only and only:
        raise InputError("give either --only or --pages-only")
    with _building():
        from hdattention_book.book import build_book

        chapters = [] if pages_only else (only or None)
        print(build_book(out, profile, store, chapters, reuse, Compute(scheduler, workers)))


def _pairs(words: list[str] | None) -> dict[str, str]:
    """The text that each -p gives for its parameter."""
    words = words or []
    if len(words) % 2:
        raise InputError(_PAIR)
    return dict(zip(words[::2], words[1::2], strict=True))


def _style(text: str) -> str:
    """The style as a kernel can find it, which runs in another folder."""
    if text in ("book", "talk"):
        return text
    from hdattention.plotting.styles import read_style

    read_style(text)  # so that its faults are told now, and not after the chapter's sweeps
    return os.path.realpath(os.path.expanduser(text))


@contextlib.contextmanager
def _building() -> Iterator[None]:
    """Ask for the `book` extra, and report a build's problems."""
    # None is imported here: one figure should not wait for what builds the site.
    for module in ("jupytext", "papermill", "ipykernel", "matplotlib", "jupyter_book"):
        if importlib.util.find_spec(module) is None:
            require(module, "book")
    from hdattention_book.execution import BuildError

    try:
        yield
    except BuildError as error:
        typer.echo("error: " + "\n".join(dict.fromkeys(error.args)), err=True)
        raise typer.Exit(1) from error
