"""Text that any terminal can show."""

import io
import sys
from collections.abc import Sequence


def escape_what_cannot_be_shown() -> None:
    """Where a stream's encoding has no α, as on Windows, write its escape and do not fail."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def one_line(text: object) -> str:
    """`text` with its control characters as escapes, so that a file's name moves no cursor."""
    line = " ".join(str(text).splitlines())
    return "".join(x if x.isprintable() else x.encode("unicode_escape").decode() for x in line)


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """A table with its columns set to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(" ".join(map(str.rjust, row, widths)) for row in rows)
