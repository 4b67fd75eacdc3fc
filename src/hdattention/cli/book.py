"""The commands that run the book: chapter, figures and book."""

import ast
import contextlib
import re
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any

import typer

from hdattention.cli import values
from hdattention.experiments.running.cores import MAX_WORKERS
from hdattention.support.errors import InputError

_PAIR = "-p takes a name and a value, as in -p noise 0.1"
_TRUTH = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}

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
    name: Annotated[str, typer.Argument(help="A chapter, such as erm_asymptotics.")],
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
    with _publish() as publish:
        from hdattention.publish.sources import Chapter

        given = _values(parameters, Chapter(name).defaults)
        options = {"profile": profile, "store": store, "scheduler": scheduler, "workers": workers}
        print(publish.run_chapter(name, given, out=out, **options))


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
    with _publish() as publish:
        from hdattention.publish.export import FORMATS, find

        if name is None:
            return print(*publish.list_figures(), sep="\n")
        paths = publish.export_figure(
            name,
            out,
            _values(parameters, find(name)[0].defaults),
            profile=profile,
            store=store,
            scheduler=scheduler,
            workers=workers,
            formats=values.parse("format", [kind.lower() for kind in formats or FORMATS]),
            style=style,
            size=None if size is None else values.parse("size", re.split("[x×X]", size)),
            panel=panel,
        )
        print(*paths, sep="\n")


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
    with _publish() as publish:
        from hdattention.experiments.running.progress import say

        page = publish.build_book(
            out,
            profile=profile,
            store=store,
            scheduler=scheduler,
            workers=workers,
            only=[] if pages_only else only or None,
            reuse=reuse,
            say=say,
        )
        print(page)


def _values(texts: list[str] | None, defaults: dict[str, Any]) -> dict[str, Any]:
    texts = texts or []
    if len(texts) % 2:
        raise InputError(_PAIR)
    pairs = zip(texts[::2], texts[1::2], strict=True)
    return {name: _value(name, text, defaults.get(name, "")) for name, text in pairs}


def _value(name: str, text: str, default: Any) -> Any:
    """`text` in the syntax of the other commands. A list may also stand in brackets."""
    if isinstance(default, str):
        return text
    if re.match(r"\s*(\{|\[\s*[\[(])", text):  # a table, for which that syntax has no form
        with contextlib.suppress(ValueError, SyntaxError):
            return ast.literal_eval(text.strip())
    bare = re.sub(r"^\[(.*)\]$", r"\1", text.strip()).strip()
    items = values.parse(name, [re.sub("[\"']", "", bare)]) if bare else []
    if isinstance(default, list | tuple):
        return [_TRUTH.get(str(item).lower(), item) for item in items]
    return _TRUTH.get(bare.lower(), items[0]) if len(items) == 1 else text


@contextlib.contextmanager
def _publish() -> Iterator[ModuleType]:
    from hdattention import publish

    try:
        yield publish
    except publish.BuildError as error:
        typer.echo(f"error: {error}", err=True)
        raise typer.Exit(1) from error
