"""The commands that run the book: chapter, figures and book."""

import ast
import contextlib
import importlib.util
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any
from unittest.mock import patch

import typer

from hdattention.cli import values
from hdattention.jobs.cores import MAX_WORKERS, WORKERS
from hdattention.support.errors import InputError, require
from hdattention.support.export import Export

_PAIR = "-p takes a name and a value, as in -p noise 0.1"

Profile = Annotated[str, typer.Option(help="quick, standard or paper.")]
Store = Annotated[Path, typer.Option(help="The folder that keeps finished points.")]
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
        rest, rewritten = list(args), []
        while rest:
            rewritten.append(word := rest.pop(0))
            if word in ("-p", "--parameter"):
                if len(rest) < 2:
                    raise InputError(_PAIR)
                rewritten += [rest.pop(0), word, rest.pop(0)]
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
    scheduler: Scheduler = None,
    workers: Workers = None,
) -> None:
    """Run one chapter, and leave an executed notebook."""
    with _publishing(scheduler, workers):
        from hdattention_book.rerun import run_chapter
        from hdattention_book.sources import Chapter

        print(run_chapter(_prepare(Chapter(name), profile, parameters, store), out))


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
    style: Annotated[
        str | None, typer.Option(help="talk, for large type and lines, or a .mplstyle file.")
    ] = None,
    size: Annotated[str | None, typer.Option(metavar="WxH", help="In inches, as in 6x4.")] = None,
    panel: Annotated[int | None, typer.Option(help="Keep only this panel: 1 is (a).")] = None,
    parameters: Parameters = None,
    profile: Profile = "standard",
    store: Store = Path("results"),
    scheduler: Scheduler = None,
    workers: Workers = None,
) -> None:
    """Regenerate a figure, with a CSV of what it plots."""
    if list_ == (name is not None):
        raise InputError("give either a figure's name or --list")
    with _publishing(scheduler, workers):
        from hdattention_book import rerun

        if name is None:
            return print(*rerun.list_figures(), sep="\n")
        source, names = rerun.find(name)
        if style not in (None, "talk"):
            style = os.path.realpath(os.path.expanduser(style))
            if not os.path.isfile(style):
                raise InputError(f"style must be talk or a .mplstyle file, not {style!r:.200}")
        kinds = values.parse("format", [",".join(formats or ["pdf,png,csv"]).lower()])
        inches = None if size is None else tuple(values.parse("size", re.split("[x×X]", size)))
        export = Export(tuple(dict.fromkeys(kinds)), style, inches, panel, names)
        run = _prepare(source, profile, parameters, store)
        print(*rerun.export_figures(run, export, out), sep="\n")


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
    with _publishing(scheduler, workers):
        from hdattention_book.book import build_book

        print(build_book(out, profile, store, [] if pages_only else only or None, reuse))


def _prepare(chapter: Any, profile: str, texts: list[str] | None, store: Path) -> Any:
    from hdattention_book.parameters import prepare

    texts = texts or []
    if len(texts) % 2:
        raise InputError(_PAIR)
    pairs = zip(texts[::2], texts[1::2], strict=True)
    given = {name: _value(name, text, chapter.defaults.get(name, "")) for name, text in pairs}
    return prepare(chapter, profile, given, store)


def _value(name: str, text: str, default: Any) -> Any:
    """`text` in the syntax of the other commands. A list may also stand in brackets."""
    if isinstance(default, str):
        return text
    if re.match(r"\s*(\{|\[\s*[\[(])", text):  # a table, for which that syntax has no form
        with contextlib.suppress(ValueError, SyntaxError):
            return ast.literal_eval(text.strip())
    bare = re.sub(r"^\[(.*)\]$", r"\1", text.strip()).strip()
    items = values.parse(name, [re.sub("[\"']", "", bare)]) if bare else []
    return items if isinstance(default, list | tuple) else items[0] if len(items) == 1 else text


@contextlib.contextmanager
def _publishing(scheduler: str | None, workers: int | None) -> Iterator[None]:
    """Say through the environment where sweeps are computed, and report a build's problems."""
    # None is imported here: one figure should not wait for what builds the site.
    for module in ("jupytext", "papermill", "ipykernel", "matplotlib", "jupyter_book"):
        if importlib.util.find_spec(module) is None:
            require(module, "book")
    from hdattention_book.execution import BuildError

    given = {"HDATTENTION_SCHEDULER": scheduler, WORKERS: workers}
    try:
        with patch.dict(os.environ, {name: str(v) for name, v in given.items() if v is not None}):
            yield
    except BuildError as error:
        typer.echo("error: " + "\n".join(dict.fromkeys(error.args)), err=True)
        raise typer.Exit(1) from error
