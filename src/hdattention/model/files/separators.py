"""What lies between the cells of a line, and where it could as well lie inside a number."""

import csv
import re

from hdattention.model.files.cells import NO_THOUSANDS, Text, are_sorted

SPACES = " "  # as a separator, any run of white space
SEPARATORS = (";", "\t", ",", SPACES)

_QUOTED = re.compile(r'"[^"\n]*"')
_PUNCTUATION_OF_WORDS = re.compile(r"&\w+;|(?<=[^\W\d])[;\t](?= *[^\W\d])")
_DECIMAL_COMMA = re.compile(r"\s*-?\d+(,\d+([eE][+-]?\d+)?)?\s*")
_ZERO_AFTER_COMMA = re.compile(r",0\d")  # no whole number is written 05
_ADVICE = f"could be one number or two; {NO_THOUSANDS}, and a semicolon between numbers"


def find_separator(header: str, lines: list[Text]) -> str:
    """The first of `SEPARATORS` that the lines use between cells."""
    text = "\n".join(line.text for line in lines)
    text = _PUNCTUATION_OF_WORDS.sub(" ", _QUOTED.sub("0", text))
    if ";" in text:
        return ";"
    if "\t" in text and not re.search(r",\s+[-+.\d]", text):
        return "\t"
    if "," not in text or re.search(r"\d +\d", text):
        return SPACES
    if not all(_DECIMAL_COMMA.fullmatch(line.text) for line in lines):
        return ","
    # Each line could be one number with a decimal comma.
    if "," in header and all("," in line.text for line in lines):
        return ","
    if _ZERO_AFTER_COMMA.search(text):
        return SPACES
    raise next(line for line in lines if "," in line.text).refusal(
        "could be one number with a decimal comma, or two numbers; write decimal points, or end "
        "the line with a semicolon if it is one number"
    )


def split(line: Text, separator: str) -> list[str]:
    """The cells of one line. pandas would make a column of each, which is slow for a long row."""
    text = single_spaced(line.text, separator)
    try:
        cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
    except csv.Error as error:
        raise line.refusal(f"cannot be split into cells: {error}") from None
    return [unquoted(cell) for cell in cells]


def single_spaced(text: str, separator: str) -> str:
    return " ".join(text.split()) if separator == SPACES else text


def leaves_quote_open(text: str, separator: str) -> bool:
    """Whether a cell starts with a quote that never ends. Within quotes, "" is a quote."""
    if '"' not in text:
        return False
    opening = rf'(^|{separator}) *"'
    without_quoted_cells = re.sub(rf'{opening}(?:[^"]|"")*+"', r"\1cell", text)
    return bool(re.search(opening, without_quoted_cells))


def unquoted(cell: str) -> str:
    return cell.strip().strip("\"'").strip()


def refuse_split_numbers(lines: list[Text], separator: str) -> None:
    """Refuse lines in which the separator could lie inside a number, as in 1 200,5."""
    if separator not in (SPACES, ","):
        return
    decimals = r"(\.\d+)?" if separator == "," else r"([.,]\d+)?"
    thousands = rf"(?<![\d.,])[1-9]\d{{0,2}}({separator}\d{{3}})+(?!\d){decimals}"
    first = lines[0].text.strip()
    if len(lines) > 1:  # an index beside the values, unless every line can be one number
        one_number = re.compile(rf"\s*({thousands}|\d{{1,3}}{decimals})\s*")
        if all(one_number.fullmatch(line.text) for line in lines):
            _refuse_first(thousands, lines)
    elif separator == ",":
        if re.search(r"\s\d", first) or _ZERO_AFTER_COMMA.search(first):  # 2,5, 1,25 or 3,5,0,05
            _refuse_first(r"(?<![\d.eE+-])\d+,\d+", lines)
    elif not _is_sorted_row(first):
        _refuse_first(thousands, lines)


def _is_sorted_row(text: str) -> bool:
    """Whether `text` is plainly a list, such as 400 200 100.5."""
    words = text.split()
    return len(words) > 2 and not re.search(r",|\s0\d", text) and are_sorted(words)


def _refuse_first(pattern: str, lines: list[Text]) -> None:
    for line in lines:
        found = re.search(pattern, line.text)
        if found:
            raise Text(line.line, found[0]).refusal(_ADVICE)
