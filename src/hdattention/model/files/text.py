"""One row or one column of numbers, from text as people and spreadsheets save it.

Text that has two readings is refused, with its line and a way to remove the doubt.
"""

import csv
import re

from hdattention.model.files import table
from hdattention.model.files.cells import (
    MISSING,
    NUMBER,
    Cell,
    convert,
    plainly,
    quoted,
    refuse_split_numbers,
)
from hdattention.support.arrays import Array
from hdattention.support.errors import InputError

_Lines = list[tuple[int, str]]

_SEPARATORS = re.compile(r"""[\s,;"']+""")
# A spreadsheet's #N/A or #DIV/0! is a missing value, not a comment.
_COMMENT = re.compile(r"^\s*(%|//|```).*|#(?!N/A|NV\b|NAME\?|[A-Z/0]+!).*")
_LIST = re.compile(r"\s*(\w+\s*=\s*)?([\w.]+\()?\[([^\[\]]*)\](,\s*\w+=[^,()]+)*\)?;?\s*")
_LABEL = re.compile(r'("?[^\W\d][^,;:=\t]*)[,;:=\t]\s*')
_IN_A_REMARK = re.compile(r"&\w+;|(?<=[^\W\d])[;\t](?= *[^\W\d])")
_PANDAS_HEADER = re.compile(r'("")?[,;\t]"?0"?')
_SCALE = re.compile(r"\s*(1(?:\.0+)?e[+-]\d{2,3})\s*\*\s*")  # MATLAB's common factor
_TYPOGRAPHY = str.maketrans(
    {"−": "-", "“": '"', "”": '"'}
    | dict.fromkeys("\xa0\u2009\u202f", " ")
    | dict.fromkeys("\ufeff\u200b\x1a")
)


def parse_numbers(text: str) -> tuple[Array, list[int]]:
    """The numbers in `text`, and the line that each is on."""
    lines = re.split(r"\r\n?|\n", plainly(text.translate(_TYPOGRAPHY)))
    lines = [_COMMENT.sub("", line) for line in lines]
    scale, separator = "", ""
    if printed := _LIST.fullmatch(joined := "\n".join(lines)):
        cells = _listed(printed[3], joined.count("\n", 0, printed.start(3)) + 1)
    else:
        filled = [(i, line) for i, line in enumerate(lines, 1) if line.strip(" \t,;")]
        heading, body = _split_heading(filled)
        if len(body) > 1 and (factor := _SCALE.fullmatch(body[0][1])):
            scale, heading, body = factor[1], "", body[1:]
        separator = _separator(heading, body)
        rows = [_cells(content, separator) for _, content in body]
        names = _names(heading, separator, rows)
        if len(names) < 2 or len(rows) == 1 or (separator == " " and not _is_header(heading, " ")):
            refuse_split_numbers(body, separator)
        cells = table.select(names, [line for line, _ in body], rows)
    return convert(cells, separator) * float(scale or 1), [line for line, _ in cells]


def _listed(inside: str, first: int) -> list[Cell]:
    """The cells between the brackets of a printed list, which may run over several lines."""
    separator = ";" if ";" in inside else "," if "," in inside else " "
    if separator == ",":
        refuse_split_numbers([(first, inside.replace("\n", ""))], separator)
    cells = []
    for line, content in enumerate(inside.split("\n"), first):
        if content := content.strip().removesuffix(separator):
            cells += [(line, cell) for cell in _cells(content, separator)]
    return cells


def _split_heading(lines: _Lines) -> tuple[str, _Lines]:
    """The last line of the title and header, if any, and the lines of data below it."""
    heading = ""
    for position, (line, content) in enumerate(lines):
        below = lines[position + 1][1] if position + 1 < len(lines) else ""
        numeric, above_data = _numeric(content), _numeric(below)[:1] == [True]
        if _PANDAS_HEADER.fullmatch(content) and re.match(r'"?\d+"?[,;\t]', below):
            return content, lines[position + 1 :]
        if numeric[:1] == [True] or (not numeric and above_data):
            return heading, lines[position:]
        if _starts_named_rows(heading, content, below):
            return heading, lines[position:]
        label = _LABEL.match(content)
        if label and not below and numeric[-2:] == [True, True] and not _is_damaged(label[1]):
            if _numeric(heading)[-2:] == [True, True]:
                table.check_label(line, label[1].strip('" '))
            return "", [(line, content[label.end() :])]
        words = [word for word in _SEPARATORS.split(content) if word]
        wrapped = numeric[-2:] == [True, True] and bool(re.search(r"\d[.,]\d", content))
        # Whole numbers could be a date. A row that wraps has full lines up to its last.
        narrow = len(lines) > position + 2 and sum(_numeric(below)) < 3
        titled = narrow or table.counts(words[1:]) or re.search(r"\s0\d", content)
        wrapped = wrapped or (numeric[-3:] == [True] * 3 and not titled)
        if wrapped or (above_data and _is_damaged(content)):
            raise InputError(
                f"line {line}: {quoted(content)} is neither plain numbers nor clearly a title; "
                "correct it, or start it with # to skip it"
            )
        heading = content
    if lines:
        raise InputError(f"line {lines[-1][0]}: {quoted(heading)} is not a row of numbers")
    raise InputError("there are no numbers in it")


def _starts_named_rows(heading: str, content: str, below: str) -> bool:
    """Whether a line that starts with a word is data: the header says so, or PC2 follows PC1."""
    for separator in ";\t, ":
        cells, following = _cells(content, separator), _cells(below, separator)
        if len(cells) == len(following) > 1:
            if table.are_row_names([cells[0], following[0]]):
                return True
            # With spaces, a title over a few lines of settings would look the same.
            plain = separator != " " or (re.search(r"\d\.\d", content) and "=" not in content)
            fits = len(cells) - len(_cells(heading, separator)) in (0, 1)
            if _is_header(heading, separator) and fits and plain:
                return any(map(NUMBER.fullmatch, cells))
    return False


def _is_header(heading: str, separator: str) -> bool:
    return any(map(table.EIGENVALUE.fullmatch, _cells(heading, separator)))


def _names(heading: str, separator: str, rows: list[list[str]]) -> list[str]:
    """The names of the columns. R gives that of the row names none."""
    names, widths = _cells(heading, separator), set(map(len, rows))
    if heading and len(rows) > 1 and widths == {len(names) + 1}:
        first = [row[0] for row in rows]
        as_in_r = len(names) > 1 or heading[0] in '" '
        if not any(map(NUMBER.fullmatch, first)) or (as_in_r and table.counts(first)):
            return ["", *names]
    is_title = separator == " " and widths != {len(names)}
    return [heading] if is_title and heading else names


def _numeric(content: str) -> list[bool]:
    return [bool(NUMBER.fullmatch(word)) for word in _SEPARATORS.split(content) if word]


def _is_damaged(content: str) -> bool:
    """Whether `content` could be a value that is missing or mistyped, rather than a title."""
    return bool(
        MISSING.fullmatch(content.strip(' \t,;"'))
        or re.match(r"\W*([^\W\d]+\W*)?(?<![=:] )(?<![=:])\d*[.,]\d", content)
        or re.fullmatch(r"[^\0-\x7f]+\d+", content)
        or (re.match(r"\W*\d", content) and not re.search(r"[^\W\d_]{2}", content))
    )


def _separator(heading: str, body: _Lines) -> str:
    """What lies between cells: ";", a tab, "," or " " for any run of spaces."""
    text = "\n".join(content for _, content in body)
    unquoted = _IN_A_REMARK.sub(" ", re.sub(r'"[^"\n]*"', "0", text))
    if ";" in unquoted:
        return ";"
    if "\t" in unquoted and not re.search(r",\s+[-+.\d]", unquoted):
        return "\t"
    if "," not in unquoted or re.search(r"\d +\d", unquoted):
        return " "
    if all(re.fullmatch(r"\s*-?\d+(,\d+([eE][+-]?\d+)?)?\s*", content) for _, content in body):
        if "," in heading and all("," in content for _, content in body):
            return ","
        if re.search(r",0\d", text):  # no whole number is written 05
            return " "
        line, content = next(entry for entry in body if "," in entry[1])
        raise InputError(
            f"line {line}: {quoted(content)} could be one number with a decimal comma, or two "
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
