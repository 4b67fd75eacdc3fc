"""Text that any terminal can show."""

import codecs
import io
import sys
import unicodedata
from collections.abc import Sequence

_SIGNS = {"²": "^2", "ᵀ": "^T", "→": "->", "∞": "inf", "≤": "<=", "≥": ">=", "√": "sqrt"}
_SIGNS |= {"−": "-", "–": "-", "×": "x", "·": "*", "…": "...", "λ": "lambda"}


def spell_what_cannot_be_shown() -> None:
    """Where a stream's encoding has no α, as on Windows, write alpha."""
    codecs.register_error("hdattention", _spelled)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="hdattention")


def one_line(text: object) -> str:
    """`text` with its control characters as escapes, so that a file's name moves no cursor."""
    line = " ".join(str(text).splitlines())
    return "".join(x if x.isprintable() else ascii(x)[1:-1] for x in line)


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """A table with its columns set to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(" ".join(map(str.rjust, row, widths)) for row in rows)


def _spelled(error: UnicodeError) -> tuple[str | bytes, int]:
    assert isinstance(error, UnicodeEncodeError)
    sign = error.object[error.start]
    name = unicodedata.name(sign, "").split()
    if "\udc80" <= sign <= "\udcff":  # a byte of a file's name that was no character
        return sign.encode(errors="surrogateescape"), error.start + 1
    if sign not in _SIGNS and name[:1] == ["GREEK"]:
        return name[-1].title() if sign.isupper() else name[-1].lower(), error.start + 1
    return _SIGNS.get(sign, ascii(sign)[1:-1]), error.start + 1
