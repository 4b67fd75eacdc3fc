"""The commands that run the book: chapter, figures and book."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any

import typer

from hdattention.support.errors import InputError

_PAIR = "-p takes a name and a value, as in -p noise 0.1"

Profile = Annotated[str, typer.Option(help="quick, standard or paper.")]
Store = Annotated[Path, typer.Option(help="The folder that keeps finished points.")]
Scheduler = Annotated[str | None, typer.Option(help="The address of a Dask scheduler.")]
Parameters = Annotated[
    list[str] | None,
    typer.Option(
        "--parameter", "-p", metavar="KEY VALUE", help="Change a parameter. May be repeated."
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
) -> None:
    """Run one chapter, and leave an executed notebook."""
    with _publish() as publish:
        options = {"out": out, "profile": profile, "store": store, "scheduler": scheduler}
        print(publish.run_chapter(name, _pairs(parameters), **options))


def figures(
    name: Annotated[
        str | None, typer.Argument(help="A figure from --list, or a chapter for all its figures.")
    ] = None,
    list_: Annotated[bool, typer.Option("--list", help="Name every figure; run nothing.")] = False,
    out: Annotated[Path, typer.Option(help="The folder to write to.")] = Path("figures"),
    parameters: Parameters = None,
    profile: Profile = "standard",
    store: Store = Path("results"),
    scheduler: Scheduler = None,
) -> None:
    """Regenerate a figure as PDF, PNG and CSV."""
    if list_ == (name is not None):
        raise InputError("give either a figure's name or --list")
    with _publish() as publish:
        options = {"profile": profile, "store": store, "scheduler": scheduler}
        if list_:
            print(*publish.list_figures(), sep="\n")
        else:
            print(*publish.export_figure(name, out, _pairs(parameters), **options), sep="\n")


def book(
    profile: Profile = "standard",
    out: Annotated[Path, typer.Option(help="The site goes to _build/html in here.")] = Path(),
    store: Store = Path("results"),
    scheduler: Scheduler = None,
    only: Annotated[
        list[str] | None, typer.Option(metavar="CHAPTER", help="Run only this. May be repeated.")
    ] = None,
    reuse: Annotated[
        bool, typer.Option("--reuse", help="Run only chapters whose code or library has changed.")
    ] = False,
    pages_only: Annotated[bool, typer.Option("--pages-only", help="Run no chapter.")] = False,
) -> None:
    """Run every chapter, and build the site."""
    if pages_only and only:
        raise InputError("give either --only or --pages-only")
    with _publish() as publish:
        page = publish.build_book(
            out,
            profile=profile,
            store=store,
            scheduler=scheduler,
            only=[] if pages_only else only or None,
            reuse=reuse,
            say=lambda line: typer.echo(line, err=True),
        )
        print(page)


def _pairs(texts: list[str] | None) -> dict[str, str]:
    texts = texts or []
    if len(texts) % 2:
        raise InputError(_PAIR)
    return dict(zip(texts[::2], texts[1::2], strict=True))


@contextlib.contextmanager
def _publish() -> Iterator[ModuleType]:
    from hdattention import publish

    try:
        yield publish
    except publish.BuildError as error:
        typer.echo(f"error: {error}", err=True)
        raise typer.Exit(1) from error
