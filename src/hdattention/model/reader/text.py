"""One row or one column of numbers, from text as people and spreadsheets save it.

Text that has two readings is refused, with its line and a way to remove the doubt.
"""

import csv
import re
from typing import NamedTuple

import numpy as np

from hdattention.support.arrays import Array
from hdattention.support.errors import InputError

_NUMBER = re.compile(r"[+-]?((\d+([.,]\d*)?|[.,]\d+)([ed][+-]?\d+)?|nan|inf(inity)?)", re.I)
_SEPARATORS = re.compile(r"""[\s,;"']+""")
# A spreadsheet's #N/A or #DIV/0! is a missing value, not a comment.
_COMMENT = re.compile(r"^\s*(%|//|```).*|#(?!N/A|NV\b|NAME\?|[A-Z/0]+!).*")
_MISSING = re.compile(r"n/?a|null|none|missing|[-?]|#.*", re.I)
_LIST = re.compile(r"\s*(\w+\s*=)?\s*([\w.]+\()?\[([^\[\]]*)\](,\s*dtype=[\w.]+)?\)?;?\s*")
_LABEL = re.compile(r'("?[^\W\d][^,;:=\t]*)[,;:=\t]\s*')
_PANDAS_HEADER = re.compile(r'("")?[,;\t]"?0"?')
_INDEX_NAME = re.compile(r"|unnamed: 0|index|idx|i|k|mode|rank", re.I)
_VALUE_NAME = re.compile(r"eig|val|lambda|λ", re.I)
_TYPOGRAPHY = str.maketrans(
    {"−": "-", "\xa0": " ", "\u202f": " ", "“": '"', "”": '"'} | dict.fromkeys("\ufeff\u200b\x1a")
)


class _Row(NamedTuple):
    line: int
    cells: list[str]


def parse_numbers(text: str) -> tuple[Array, list[int]]:
    """The numbers in `text`, and the line that each is on."""
    lines = [_COMMENT.sub("", line) for line in re.split(r"\r\n?|\n", text.translate(_TYPOGRAPHY))]
    separator = ""
    if printed := _LIST.fullmatch(joined := "\n".join(lines)):
        inside = printed[3].split("\n")
        first = joined.count("\n", 0, printed.start(3)) + 1
        cells = [
            (line, cell)
            for line, content in enumerate(inside, first)
            for cell in content.replace(",", " ").split()
        ]
    else:
        filled = [(i, line) for i, line in enumerate(lines, 1) if line.strip(" \t,;")]
        heading, body = _split_heading(filled)
        separator = _separator(heading, body)
        rows = [_Row(line, _cells(content, separator)) for line, content in body]
        cells = _select(_cells(heading, separator), rows)
    return _convert(cells, separator), [line for line, _ in cells]


def _split_heading(lines: list[tuple[int, str]]) -> tuple[str, list[tuple[int, str]]]:
    """The last line of the title and header, if any, and the lines of data below it."""
    heading = ""
    for position, (line, content) in enumerate(lines):
        below = lines[position + 1][1] if position + 1 < len(lines) else ""
        numeric, above_data = _numeric(content), _numeric(below)[:1] == [True]
        if _PANDAS_HEADER.fullmatch(content) and re.match(r'"?\d+"?[,;\t]', below):
            return content, lines[position + 1 :]
        if numeric[:1] == [True] or (not numeric and above_data):
            return heading, lines[position:]
        label = _LABEL.match(content)
        if label and not below and numeric[-2:] == [True, True] and not _is_damaged(label[1]):
            return "", [(line, content[label.end() :])]
        wrapped = numeric[-2:] == [True, True] and re.search(r"\d[.,]\d", content)
        if wrapped or (above_data and _is_damaged(content)):
            raise InputError(
                f"line {line}: {_quoted(content)} is neither plain numbers nor clearly a title; "
                "correct it, or start it with # to skip it"
            )
        heading = content
    if lines:
        raise InputError(f"line {lines[-1][0]}: {_quoted(heading)} is not a row of numbers")
    raise InputError("there are no numbers in it")


def _numeric(content: str) -> list[bool]:
    return [bool(_NUMBER.fullmatch(word)) for word in _SEPARATORS.split(content) if word]


def _is_damaged(content: str) -> bool:
    """Whether `content` could be a value that is missing or mistyped, rather than a title."""
    return bool(
        _MISSING.fullmatch(content.strip(' \t,;"'))
        or re.match(r"\W*([^\W\d]+\W*)?(?<![=:] )(?<![=:])\d*[.,]\d", content)
        or (re.match(r"\W*\d", content) and not re.search(r"[^\W\d_]{2}", content))
    )


def _separator(heading: str, body: list[tuple[int, str]]) -> str:
    """What lies between cells: ";", a tab, "," or " " for any run of spaces."""
    text = "\n".join(content for _, content in body)
    if ";" in text:
        return ";"
    if "\t" in text and not re.search(r",\s", text):
        return "\t"
    unquoted = re.sub(r'"[^"\n]*"', "0", text)
    if "," not in unquoted or re.search(r"\d +\d", unquoted):
        return " "
    if all(re.fullmatch(r"\s*-?\d+(,\d+([eE][+-]?\d+)?)?\s*", content) for _, content in body):
        if "," in heading and all("," in content for _, content in body):
            return ","
        if re.search(r",0\d", text):  # no whole number is written 05
            return " "
        line, content = next(entry for entry in body if "," in entry[1])
        raise InputError(
            f"line {line}: {_quoted(content)} could be one number with a decimal comma, or two "
            "numbers; write decimal points, or end the line with a semicolon if it is one number"
        )
    return ","


def _cells(content: str, separator: str) -> list[str]:
    if separator == " ":
        cells = content.split()
    elif '"' in content:
        try:
            cells = next(csv.reader([content], delimiter=separator, skipinitialspace=True))
        except csv.Error:
            cells = [content]
    else:
        cells = content.split(separator)
    return [cell.strip().strip("\"'").strip() for cell in cells]


def _select(names: list[str], rows: list[_Row]) -> list[tuple[int, str]]:
    """The cells of the one row or column that holds the values, with their lines."""
    used = sorted({j for row in rows for j, cell in enumerate(row.cells) if cell})
    if used and len(rows) > 1 and len(names) == len(rows[0].cells) == 2 and names[1]:
        used = sorted({*used, 1})  # or an index beside an empty column would pass for the values
    if not used:
        raise InputError(f"line {rows[0].line}: a value is missing")

    def at(cells: list[str], j: int) -> str:
        return cells[j] if j < len(cells) else ""

    if len(rows) == 1:
        named = len(names) == len(rows[0].cells) and names[-1]
        cells = rows[0].cells if named else rows[0].cells[: used[-1] + 1]
        indexed = len(names) == len(rows[0].cells) and not names[0]
        return [(rows[0].line, cell) for cell in cells[indexed:]]
    if len(rows) == 2 and len(used) > 2:
        top, bottom = ([at(row.cells, j) for j in used] for row in rows)
        indexed = not top[0]
        if _counts(top[indexed:]) and all(bottom[indexed:]):  # a row under its column numbers
            return [(rows[1].line, cell) for cell in bottom[indexed:]]

    def is_aside(j: int) -> bool:
        """Whether column j is an index, or a named column of remarks."""
        cells = [at(row.cells, j) for row in rows]
        if len(names) > used[-1]:
            if any(cells) and not any(re.search(r"\d", c) or _NUMBER.fullmatch(c) for c in cells):
                return not (_VALUE_NAME.search(names[j]) or any(map(_MISSING.fullmatch, cells)))
            if _INDEX_NAME.fullmatch(names[j]) and all(cell.isdecimal() for cell in cells):
                return True
            return _counts(cells) and not _VALUE_NAME.search(names[j])
        return j == used[0] and len(rows) > 2 and _counts(cells)

    columns = used if len(used) == 1 else [j for j in used if not is_aside(j)]
    if len(columns) != 1:
        for row in rows:
            for cell in filter(None, row.cells):
                _check_number(row.line, cell)
        row = max(rows, key=lambda row: sum(map(bool, row.cells)))
        raise InputError(
            f"line {row.line}: several numbers are on this line, and several lines hold numbers; "
            "keep one row, or one column with or without an index (a matrix must be .npy)"
        )
    column = [(row.line, at(row.cells, columns[0])) for row in rows]
    if not names and len(used) == 1:
        _refuse_pandas_header(column)
    return column


def _counts(cells: list[str]) -> bool:
    """Whether `cells` is 0, 1, 2… or 1, 2, 3…"""
    try:
        return any(all(float(x) == i for i, x in enumerate(cells, start)) for start in (0, 1))
    except ValueError:
        return False


def _refuse_pandas_header(column: list[tuple[int, str]]) -> None:
    """pandas writes the header 0 over an unnamed column, and a decimal mark in every float."""
    line, first = column[0]
    whole = [float(cell) for _, cell in column[1:] if cell.isdecimal()]
    if first == "0" and (not whole or (len(whole) == len(column) - 1 and whole != sorted(whole))):
        raise InputError(
            f"line {line}: '0' could be an eigenvalue, or the header that pandas gives an unnamed "
            "column; write 0.0 if it is a value, and delete the line if not"
        )


def _convert(cells: list[tuple[int, str]], separator: str) -> Array:
    for line, cell in cells:
        _check_number(line, cell)
    if commas := [(line, cell) for line, cell in cells if "," in cell]:
        line, cell = commas[0]
        for other_line, other in cells:
            if "." in other:
                raise InputError(
                    f"line {line}: {_quoted(cell)} has a comma, but {_quoted(other)} on line "
                    f"{other_line} has a point; use one decimal mark and no thousands separator"
                )
        if separator != ";" and all(re.fullmatch(r"[1-9]\d{0,2},\d{3}", c) for _, c in commas):
            raise InputError(
                f"line {line}: the comma in {_quoted(cell)} could mark decimals or thousands; "
                "write decimal points and no thousands separator"
            )
    marks = str.maketrans(",dD", ".ee")  # Fortran writes 1.5D+00
    return np.array([float(cell.translate(marks)) for _, cell in cells])


def _check_number(line: int, cell: str) -> None:
    if not cell:
        raise InputError(f"line {line}: a value is missing")
    if not (cell.isascii() and _NUMBER.fullmatch(cell)):
        raise InputError(f"line {line}: {_quoted(cell)} is not a plain number, such as 1234.5")


def _quoted(text: str) -> str:
    text = text.strip()
    return repr(text if len(text) <= 40 else text[:40] + "…")
