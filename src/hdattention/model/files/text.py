"""One row or one column of numbers, from text as people and spreadsheets save it."""

import csv
import io
import re

import pandas as pd

from hdattention.model.files import columns
from hdattention.model.files.cells import TWO_READINGS, UNSIGNED, is_number, refusal, to_numbers
from hdattention.model.files.columns import counts_up, says
from hdattention.support.arrays import Array
from hdattention.support.errors import InputError

Line = tuple[int, str]  # its number, and its text

# Each pattern in turn, and what takes its place. No line moves.
_CLEAN_UP = [
    (r"\r\n?", "\n"),
    (r"[\N{BYTE ORDER MARK}\N{ZERO WIDTH SPACE}]", ""),
    (r"[^\S\t\n ]", " "),  # such as a no-break space
    (r"\N{MINUS SIGN}", "-"),
    (r"^[ \t]*(%|//|```).*", ""),
    # A # in quotes is no comment, and nor is a spreadsheet's #N/A or #DIV/0!.
    (r'^((?:"[^"\n]*"|[^#\n])*+)#(?!N/A|NV\b|NAME\?|[A-Z/0]+!).*', r"\1"),
    (r"^[ \t,;]+$", ""),  # a spreadsheet's empty row
    (r"\bnp\.(?:float|u?int|complex)\d+\(([^()\n]*)\)", r"\1"),  # np.float64(2.5)
    (rf"(?<=[\d.]) *([+-]) *({UNSIGNED})[ij]\b", r"\1\2j"),  # 2.5 + 0.0000i
    (r"\(([\d.e+-]+j)\)", r"\1"),  # (2.5+0j)
    (r"^([,;\t])0$(?=\n\w)", r"index\1value"),  # pandas' header over an unnamed column
]
# [2.5, 1.5], or s = array([2.5, 1.5], dtype=float32)
_PRINTED_LIST = r"(\s*+)(?:\w+ *= *)?(?:[\w.]+\()?\[([^\[\]]*)\](?:,\s*\w+=[^,()]+)*\)?;?\s*"
_MATLAB_FACTOR = r"(1\.0e[+-]\d+) *\*"
_ONE_NUMBER = r"-?\d+([ ,]\d{3})*([.,]\d+)?(e[+-]?\d+)?"  # as 2,5 or 1 200.5 could be
_THOUSANDS = r"(?<![\w.,+-])[1-9]\d{0,2} \d{3}(?!\d)"  # 1 200
_MISSING = r"n/?a|nan|[+-]?inf(inity)?|null|none|missing|[-?]|#.*"
_NO_WORD = r'(?!.*[^\W\d]{2})(\W|[^ -~])*\d.*|""'  # 2.5, 2.x5, or empty quotes
_EARLY_DECIMAL = r"\W*+([^\W\d]++[^\w=:]*+)?\d*[.,]\d.*"  # about 3.5, but not gamma = 1.5
_ROW_NAME = r"[^\W\d]\w*( [^\W\d]+)*"  # PC1, or my spectrum
_TITLE_OR_ROW = "could be a title or a damaged row; mend it, or put # before it"
_MAX_COLUMNS = 1000  # anything wider is a matrix, which pandas would take long to read


def read_numbers(text: str, noun: str) -> Array:
    """The numbers in `text`. Each is a `noun`, such as "eigenvalue"."""
    for pattern, replacement in _CLEAN_UP:
        text = re.sub(pattern, replacement, text, flags=re.MULTILINE)
    listed = re.fullmatch(_PRINTED_LIST, text)
    if listed:
        text = listed[1] + re.sub(r"[,;] *\n", "\n", listed[2])
    lines = [(n, line.strip(" ")) for n, line in enumerate(text.split("\n"), 1) if line.strip()]
    if not lines:
        raise InputError("there are no numbers in it")
    separator = _separator(lines)
    if listed:
        return to_numbers(_along(lines, separator), separator)

    start = _first_row(lines, separator, noun)
    header = lines[start - 1] if start > 0 else (0, "")  # the last title, or none
    rows = lines[start:]
    _check_header(header, separator, is_over_one_row=len(rows) == 1)
    scale = 1.0
    factor = re.fullmatch(_MATLAB_FACTOR, rows[0][1])
    if factor and len(rows) > 1:
        scale, rows = float(factor[1]), rows[1:]
    first = [cell for cell in _split(rows[0], separator) if cell]
    if len(rows) == 2 and len(first) > 2 and counts_up(first):  # 0, 1, 2… over a row
        header, rows = rows[0], rows[1:]
    if len(rows) == 1:
        return to_numbers(_row(header, rows[0], separator), separator, scale)
    values = columns.choose(_table(header, rows, separator), noun)
    if len(first) == 1:
        _check_first_value(header, values)
    return to_numbers(values, separator, scale)


def _separator(lines: list[Line]) -> str:
    """What stands beside the numbers in the last line, and in those that start with one."""
    sample = [text for _, text in lines if re.match(r"\W*\d", text)] + [lines[-1][1]]
    text = re.sub(r'"[^"\n]*"', "0", "\n".join(sample))
    if re.search(r"[\d.j] *;|; *-?\d", text):
        return ";"
    if re.search(r"[\d.j] *\t|[^,]\t *-?\d", text):
        return "\t"
    # Commas mark decimals in 2,5 1,2, and in a column that has 0,05.
    is_column = re.search(r",0\d++(?!\.)", text) and all(says(_ONE_NUMBER, line) for line in sample)
    marks_decimals = is_column or re.search(r"\d +\d+,\d|,\d+ +\d", text)
    return "," if re.search(r"[\d.j] *,|,\s*-?\d", text) and not marks_decimals else " "


def _split(line: Line, separator: str) -> list[str]:
    """The cells of one line. pandas would make a column of each, which is slow for a long row."""
    reader = csv.reader([line[1]], delimiter=separator, skipinitialspace=True, strict=True)
    try:
        return [cell.strip() for cell in next(reader)]
    except csv.Error:
        raise refusal(*line, "has a stray quote, or too long a cell") from None


def _first_row(lines: list[Line], separator: str, noun: str) -> int:
    """The place of the first line that starts with a number or PC1, or is under a clear header."""
    last = _split(lines[-1], separator)[0]
    stem = last.rstrip("0123456789")  # PC, if the rows are named PC1, PC2…
    has_clear_header = separator != " " or stem == last  # "My eigenvalues" may be a title
    is_under_header = False
    for place, (_, text) in enumerate(lines):
        cells = [cell for cell in re.split(f'[{separator}"]+ *', text) if cell] or [""]
        is_header = any(columns.names_values(cell, noun) for cell in cells)
        if is_number(cells[0]) or says(re.escape(stem) + r"\d+", cells[0]):
            return place
        if is_under_header and not is_header:
            return place
        is_under_header = is_header and len(cells) > 1 and has_clear_header
    return len(lines) - 1


def _check_header(header: Line, separator: str, is_over_one_row: bool) -> None:
    """Refuse to skip a line that could be a damaged first row, or the start of a long one."""
    cells = _split(header, separator)
    numbers = [cell for cell in cells if is_number(cell)]
    if is_over_one_row and len(numbers) > 1 and counts_up(numbers):
        return
    has_values = any(says(_NO_WORD, cell) for cell in cells)
    if separator == " ":  # a title such as Layer 3 is split too
        has_values = is_over_one_row and len(cells) > 1 and cells[-2:] == numbers[-2:]
    is_damaged = says(f"{_NO_WORD}|{_EARLY_DECIMAL}", header[1])
    if has_values or is_damaged or any(says(_MISSING, cell) for cell in cells):
        raise refusal(*header, _TITLE_OR_ROW)


def _check_first_value(header: Line, values: pd.Series) -> None:
    """Refuse a lone column whose first value could be a header, or the other way round."""
    if says(rf"(?!{columns.GROUP})\S+ \d+", header[1]) and columns.are_whole(values):  # about 400
        raise refusal(*header, _TITLE_OR_ROW)
    # pandas writes 0 over an unnamed column, and some programs write how many values follow.
    first, *below = values
    whole = [text for text in below if text.isdecimal()]
    is_name = first == "0" and not (whole and columns.are_sorted([first, *whole]))
    is_count = first == str(len(below)) and len(below) > 3 and set(whole) <= {"0"}
    if not header[1] and (is_name or is_count):
        raise refusal(values.index[0], first, f"could be a header; delete it, or write {first}.0")


def _table(header: Line, rows: list[Line], separator: str) -> pd.DataFrame:
    """The cells as text, indexed by their lines. Columns have the header's names, or empty ones."""
    names = _split(header, separator)
    widths = [len(_split(row, separator)) for row in rows]
    width = max(widths)
    widest = rows[widths.index(width)]
    if width > _MAX_COLUMNS:
        raise refusal(*widest, "is one of several long rows (a matrix must be .npy)")
    if 1 < width != len(names) and all(says(_ONE_NUMBER, text) for _, text in rows):
        raise refusal(*widest, TWO_READINGS)
    body = io.StringIO("\n".join(text for _, text in rows))
    table = pd.read_csv(
        body, sep=separator, names=range(width), dtype=str, na_filter=False, skipinitialspace=True
    ).map(str.strip)
    table.index = pd.Index([number for number, _ in rows])

    if separator in " \t" and 0 < len(names) == width - 1 and counts_up(table[0]):
        names = ["", *names]  # R gives its row names no header
    is_ragged = separator == " " and min(widths) < len(names)  # which cell does a row lack?
    if len(names) < width or is_ragged or any(map(is_number, names)):
        names = [""] * width  # it is a title
    elif width > 1:
        names[0] = names[0] or "index"
    return table.reindex(columns=range(len(names)), fill_value="").set_axis(names, axis=1)


def _row(header: Line, row: Line, separator: str) -> pd.Series:
    """The cells of the only row, without its name or index."""
    names, cells = _split(header, separator), _along([row], separator)
    is_numbered = len(names) > 2 and (counts_up(names) or counts_up(names[1:]))
    fits = len(names) == len(cells) and not any(map(is_number, names))
    if not (fits or is_numbered):
        names = []  # it is a title
    label = cells.iloc[0]
    is_name = says(_ROW_NAME, label) and not says(_MISSING, label) and separator != " "
    if len(cells) > 1 and (is_name or names[:1] == [""]):
        names, cells = names[1:], cells.iloc[1:]
    for name in names:
        if says("|".join([columns.VALUES, columns.INDEX, columns.GROUP, columns.SUMMARY]), name):
            raise refusal(header[0], name, "names a column, but there is only one row")
    if is_numbered and len(names) != len(cells):
        raise refusal(*row, "does not have one number for each name above it")
    could_count = columns.are_whole(cells) or says(columns.COUNTS, label)
    if is_numbered and could_count and is_number(names[0]) and not says(columns.VALUES, label):
        raise refusal(*row, columns.COUNTED)
    return cells


def _along(lines: list[Line], separator: str) -> pd.Series:
    """The cells of a row or a printed list, unless a separator could lie inside a number."""
    numbers, cells = [], []
    for number, text in lines:
        row = _split((number, text), separator)
        has_thousands = re.search(_THOUSANDS, text) and ("," in text or not columns.are_sorted(row))
        has_two_commas = re.search(r"\d,\d", text) and re.search(r",\s+\d", text)  # 2,5, 1,25
        if has_thousands or has_two_commas or (len(row) == 2 and says(_ONE_NUMBER, text)):
            raise refusal(number, text, TWO_READINGS)
        numbers += [number] * len(row)
        cells += row
    return pd.Series(cells, numbers, object)
