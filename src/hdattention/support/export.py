"""How figures leave a chapter: as records, or as `hdattention figures` asks in the environment."""

import json
import os
from dataclasses import asdict, dataclass, fields
from functools import cache
from typing import Any

from hdattention.support.errors import InputError, check_choice, check_integer, check_number

VARIABLE = "HDATTENTION_EXPORT"
RECORD = "hdattention"  # the key of an output's metadata under which the build finds a record
FORMATS = ("pdf", "png", "csv", "svg")
MAX_INCHES = 50  # so that a size in pixels, such as 1920x1080, is refused
MAX_PANEL = 99


@dataclass(frozen=True)
class Export:
    """The keys of the JSON object in HDATTENTION_EXPORT. Each may be left out or null.

    Attributes:
        formats: the files to write. The CSV is always written.
        styles: each "talk" or the path of a .mplstyle file, laid in order over the book's style.
        size: width and height in inches.
        panel: the one panel to keep, counted from 1.
        figures: the names of the figures that are wanted. The others are not drawn.
    """

    formats: tuple[str, ...] = ("pdf", "png")
    styles: tuple[str, ...] = ()
    size: tuple[float, float] | None = None
    panel: int | None = None
    figures: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        for kind in self.formats:
            check_choice("format", kind, FORMATS)
        if self.size is not None:
            if not isinstance(self.size, tuple) or len(self.size) != 2:
                raise InputError("size must be a width and a height in inches, as in 6x4")
            for inches in self.size:
                check_number("size, in inches,", inches, 1, MAX_INCHES)
        if self.panel is not None:
            check_integer("panel", self.panel, 1, MAX_PANEL)

    def environment(self) -> dict[str, str]:
        """The variable from which a chapter's kernel reads this request."""
        return {VARIABLE: json.dumps(asdict(self))}


def requested() -> Export | None:
    """What the environment asks for, or None in the book and in a reader's own program."""
    text = os.environ.get(VARIABLE)
    return _parse(text) if text else None


@cache
def _parse(text: str) -> Export:
    try:
        pairs = json.loads(text).items()
    except (ValueError, AttributeError):
        raise InputError(f"{VARIABLE} must be a JSON object, not {text!r:.60}") from None
    given: dict[str, Any] = {}
    for key, value in pairs:
        check_choice(f"a key of {VARIABLE}", key, [field.name for field in fields(Export)])
        if value is not None:
            given[key] = tuple(value) if isinstance(value, list) else value
    return Export(**given)
