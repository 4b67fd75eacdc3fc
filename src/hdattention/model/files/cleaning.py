"""Take from a text all that a table of plain numbers would not have."""

import re

from hdattention.model.files.cells import UNSIGNED, Text

_TYPOGRAPHY = str.maketrans(
    {
        "\N{MINUS SIGN}": "-",
        "\N{LEFT DOUBLE QUOTATION MARK}": '"',
        "\N{RIGHT DOUBLE QUOTATION MARK}": '"',
        "\N{NO-BREAK SPACE}": " ",
        "\N{NARROW NO-BREAK SPACE}": " ",
        "\N{THIN SPACE}": " ",
        "\N{ZERO WIDTH SPACE}": None,
        "\N{BYTE ORDER MARK}": None,
        "\x1a": None,  # ends a file under DOS
    }
)
_CONTENT = re.compile(r"[^\s,;]")
_COMMENT_LINE = re.compile(r"\s*(%|//|```)")
# A spreadsheet's #N/A or #DIV/0! is a missing value, and a # in quotes is text.
_BEFORE_COMMENT = re.compile(r'((?:"[^"]*"|[^#])*+)#(?!N/A|NV\b|NAME\?|[A-Z/0]+!)')
# np.float64(2.5), or tensor(2.5)
_SCALAR = re.compile(r"\b(?:(?:np|numpy)\.(?:float|u?int|complex)\d+|tensor)\(([^()\[\]]*)\)")
_IMAGINARY_UNIT = re.compile(r"[\d.](?:j|im?)\b")
# (2.5+0j) from Python, 2.5 + 0.0000i from MATLAB, or 0j alone
_COMPLEX = re.compile(
    rf"""(?<![\w.+-]) (?P<bracket>\()?
    (?: (?P<real>[+-]?{UNSIGNED}) [ ]* [+-] [ ]* )?
    -? (?P<imaginary>{UNSIGNED}) (?:j|im?)\b (?(bracket)\))""",
    re.I | re.X,
)
# [2.5, 1.5], or s = array([2.5, 1.5], dtype=float32)
_PRINTED_LIST = re.compile(
    r"""\s* (\w+\s*=\s*)? ([\w.]+\()?
    \[ (?P<inside>[^\[\]]*) \]
    (,\s*\w+=[^,()]+)* \)? ;? \s*""",
    re.X,
)


def clean(text: str) -> str:
    """`text` without comments, and with every number spelled plainly. No line moves."""
    text = re.sub(r"\r\n?", "\n", text.translate(_TYPOGRAPHY))
    if "(" in text:  # this test and the next spare a long file two slow searches
        text = _SCALAR.sub(r"\1", text)
    if _IMAGINARY_UNIT.search(text):
        text = _COMPLEX.sub(_plain_complex, text)
    return "\n".join(map(_without_comment, text.split("\n")))


def filled_lines(text: str) -> list[Text]:
    """The lines that hold more than separators."""
    lines = enumerate(text.split("\n"), start=1)
    return [Text(number, line) for number, line in lines if _CONTENT.search(line)]


def inside_brackets(text: str) -> str | None:
    """The inside of a printed list, on the lines where it stood. None for any other text."""
    printed = _PRINTED_LIST.fullmatch(text)
    if printed is None:
        return None
    lines_above = text.count("\n", 0, printed.start("inside"))
    return "\n" * lines_above + printed["inside"]


def _plain_complex(number: re.Match[str]) -> str:
    """Only the size of the imaginary part matters, so its sign is dropped."""
    return f"{number['real'] or 0}+{number['imaginary']}j"


def _without_comment(line: str) -> str:
    if _COMMENT_LINE.match(line):
        return ""
    commented = "#" in line and _BEFORE_COMMENT.match(line)
    return commented[1] if commented else line
