"""A figure's style: matplotlib's defaults, then `book.mplstyle`, then any that are asked for.

matplotlib reads its global `rcParams` whenever an artist is made or drawn. So a style is put in
their place for the length of a `with` block, and the caller's are put back after it.
"""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure

from hdattention.support import export
from hdattention.support.errors import InputError, shown

Settings = dict[Any, Any]  # those of matplotlib's rcParams that a style names

_FOLDER = Path(__file__).parent
_NAMED = ("book", "talk")
# These say where figures appear and not how they look, so they stay the caller's.
_SESSION = ("backend", "interactive", "toolbar", "webagg", "figure.max_open", "figure.raise")
_DEFAULTS: Settings = {
    key: mpl.rcParamsDefault[key] for key in mpl.rcParams if not key.startswith(_SESSION)
}
_in_force: ContextVar[Settings | None] = ContextVar("style", default=None)

Where = TypeVar("Where", bound=Axes | Figure)
Options = ParamSpec("Options")
Result = TypeVar("Result")


@contextlib.contextmanager
def style(*styles: str | Path) -> Iterator[None]:
    """Draw in the book's style within a `with` block, and restore `rcParams` after it.

    This holds for matplotlib's own functions too. Blocks can be nested, and their styles add up.

    Args:
        styles: each "talk", for large type and thick lines, or the path of a .mplstyle file. Each
            is laid over those before it. The colours of recurring things are the entries of
            `axes.prop_cycle` in order, a lone theory has `lines.color`, and a ramp `image.cmap`.
    """
    settings = current_settings()
    for each in styles:
        settings |= read_style(each)
    with _using(settings):
        yield


def current_settings() -> Settings:
    """The style of the innermost block. Outside any it is the book's, with those of an export."""
    in_force = _in_force.get()
    if in_force is not None:
        return dict(in_force)
    return dict(_outermost_settings(export.requested() or export.Export()))


@functools.cache
def _outermost_settings(asked: export.Export) -> Settings:
    settings = read_style("book")
    for each in asked.styles:
        settings |= read_style(each)
    if asked.size is not None:
        settings["figure.figsize"] = asked.size
        settings["savefig.bbox"] = None  # cropping would change the size
    return settings


def read_style(name: str | Path) -> Settings:
    """The settings of one style. matplotlib logs a warning for any that it does not know."""
    if not isinstance(name, str | Path):
        raise InputError(f"style must be talk or a .mplstyle file, not {shown(name)}")
    path = _FOLDER / f"{name}.mplstyle" if name in _NAMED else Path(name).expanduser()
    try:
        # An absolute path, since matplotlib would download a name that looks like an address.
        read = mpl.rc_params_from_file(
            path.absolute(), fail_on_error=True, use_default_template=False
        )
    except (OSError, ValueError) as error:
        cause = " ".join(str(error).split())
        raise InputError(f"style must be talk or a .mplstyle file: {cause:.200}") from None
    return {key: read[key] for key in read if key in _DEFAULTS}


@contextlib.contextmanager
def _using(settings: Settings) -> Iterator[None]:
    # matplotlib's rc_context would also undo what a notebook's backend sets as the first figure
    # loads it, and the notebook would then show no figure by itself.
    callers = {key: mpl.rcParams[key] for key in _DEFAULTS}
    token = _in_force.set(settings)
    try:
        _update(_DEFAULTS | settings)
        yield
    finally:
        _update(callers)
        _in_force.reset(token)


def _update(settings: Settings) -> None:
    """Set only what differs, since matplotlib validates each value that is set."""
    changes: Settings = {key: new for key, new in settings.items() if mpl.rcParams[key] != new}
    mpl.rcParams.update(changes)


class StyledFigure(Figure):
    """An ordinary figure that is shown and saved in the style in which it was made."""

    def __init__(self, *args: Any, **options: Any) -> None:
        self.settings = current_settings()
        super().__init__(*args, **options)

    def draw(self, renderer: RendererBase) -> None:
        with style_of(self):
            super().draw(renderer)

    def savefig(self, *args: Any, **options: Any) -> None:
        with style_of(self):
            super().savefig(*args, **options)


def style_of(where: Axes | Figure) -> contextlib.AbstractContextManager[None]:
    """A block in the style of a figure of `panels`. Any other figure follows the caller's."""
    figure = where.get_figure(root=True)
    if isinstance(figure, StyledFigure):
        return _using(figure.settings)
    return contextlib.nullcontext()


def styled(
    function: Callable[Concatenate[Where, Options], Result],
) -> Callable[Concatenate[Where, Options], Result]:
    """Make a function draw in the style of the axes or figure that is its first parameter."""
    first = next(iter(inspect.signature(function).parameters))

    @functools.wraps(function)
    def in_style(*args: Any, **options: Any) -> Result:
        with style_of(args[0] if args else options[first]):
            return function(*args, **options)

    return in_style
