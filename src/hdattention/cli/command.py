"""A command is a dataclass of options, which typer parses and fills in, and a method `run`.

Commands share options by inheriting them. Numbers reach the library unchecked, so that one check,
the library's, judges every value.
"""

import dataclasses
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.models import OptionInfo

from hdattention.cli import values
from hdattention.cli.output import Output
from hdattention.support.caveats import CaveatWarning
from hdattention.support.errors import InputError

# Every option may be repeated, so that a second value is never dropped in silence.
Values = list[Any] | None  # what lists and ranges stand for: numbers, or words such as "best"
Texts = list[str] | None  # as they were typed
Axes = dict[str, list[Any]]

_VALUES_SHOWN = 3


def values_option(panel: str, placeholder: str, help_: str) -> OptionInfo:
    """An option of `Values`, in this panel of the help."""
    return typer.Option(
        metavar=placeholder,
        help=help_,
        rich_help_panel=panel,
        show_default=False,
        parser=str,
        callback=_expand,
    )


def text_option(panel: str, placeholder: str, help_: str) -> OptionInfo:
    """An option of `Texts`, such as a file's name."""
    return typer.Option(metavar=placeholder, help=help_, rich_help_panel=panel, show_default=False)


@dataclasses.dataclass(kw_only=True)
class Command:
    as_json: Annotated[bool, typer.Option("--json", help="Print every result as JSON.")] = False
    out: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="Write every result as CSV.")
    ] = None

    def run(self, output: Output) -> bool:
        """Do the work, and say whether all went well."""
        raise NotImplementedError

    def execute(self) -> None:
        names = [field.name for field in dataclasses.fields(self)]
        with _spelled_as_options(names), warnings.catch_warnings():
            warnings.simplefilter("ignore", CaveatWarning)  # the output has them
            if not self.run(Output(self.as_json, self.out)):
                raise typer.Exit(1)


def given(options: object, names: Iterable[str]) -> Axes:
    """The values of those options among `names` that were given."""
    return {name: getattr(options, name) for name in names if getattr(options, name, None)}


def singles(axes: Axes, hint: str = "") -> dict[str, Any]:
    """The one value that each of these options must have."""
    for name, several in axes.items():
        if len(several) > 1:
            shown = ", ".join(map(str, several[:_VALUES_SHOWN]))
            if len(several) > _VALUES_SHOWN:
                shown += ", …"
            option = "--kappa0, --product, --gamma or --d" if name == "target" else name
            raise InputError(f"{option} must be one value, not the list {shown}{hint}")
    return {name: only for name, (only,) in axes.items()}


def text_of(options: object, name: str) -> str | None:
    """The one text of an option, if it was given."""
    return singles(given(options, [name])).get(name)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _expand(option: typer.CallbackParam, texts: Texts) -> Values:
    if not texts:
        return None
    name = str(option.name)
    with _spelled_as_options([name]):
        return values.parse(name, texts)


@contextmanager
def _spelled_as_options(names: list[str]) -> Iterator[None]:
    """The library's messages start with the name of a field; make it the name of the option."""
    try:
        yield
    except InputError as error:
        name, _, rest = str(error).partition(" ")
        if name not in names:
            raise
        raise InputError(f"{flag(name)} {rest}") from None
