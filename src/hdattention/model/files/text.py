"""One row or one column of numbers, from text as people and spreadsheets save it."""

import io
import re

import pandas as pd

from hdattention.model.files import columns
from hdattention.model.files.cells import (
    Text,
    are_row_names,
    are_whole,
    count_up,
    is_number,
    to_numbers,
)
from hdattention.model.files.cleaning import clean, filled_lines, inside_brackets
from hdattention.model.files.separators import (
    SEPARATORS,
    SPACES,
    find_separator,
    leaves_quote_open,
    refuse_split_numbers,
    single_spaced,
    split,
    unquoted,
)
from hdattention.support.arrays import Array
from hdattention.support.errors import InputError

_NO_HEADER = Text(0, "")
_MAX_COLUMNS = 1000  # anything wider is a matrix, which pandas would take long to read
_WORD = re.compile(r"""[^\s,;"']+""")
_MATLAB_FACTOR = re.compile(r"\s*(1(?:\.0+)?e[+-]\d{2,3})\s*\*\s*")
_LABELLED_ROW = re.compile(r'(?P<label>"?[^\W\d][^,;:=\t]*)[,;:=\t]\s*(?P<row>.*)')
_PANDAS_HEADER = re.compile(r'("")?[,;\t]"?0"?')  # over an index and an unnamed column
_MISSING = re.compile(r"n/?a|null|none|missing|[-?]|#.*", re.I)
# A decimal among the first two words, unless it is a setting such as gamma = 1.5
_EARLY_DECIMAL = re.compile(r"\W*([^\W\d]+\W*)?(?<![=:] )(?<![=:])\d*[.,]\d")


def read_numbers(text: str, noun: str) -> tuple[Array, list[int]]:
    """The numbers in `text`, and the line that each is on. Each is a `noun`, as "eigenvalue"."""
    text = clean(text)
    listed = inside_brackets(text)
    lines = filled_lines(text if listed is None else listed)
    if not lines:
        raise InputError("there are no numbers in it")
    scale = 1.0
    if listed is not None:
        separator = next((mark for mark in ";," if mark in listed), SPACES)
        cells = _list_cells(lines, separator)
    else:
        header, lines = _set_titles_aside(lines, noun)
        factor = _MATLAB_FACTOR.fullmatch(lines[0].text)
        if factor and len(lines) > 1:
            scale, header, lines = float(factor[1]), _NO_HEADER, lines[1:]
        separator = find_separator(header.text, lines)
        cells = _table_cells(header, lines, separator, noun)
    return scale * to_numbers(cells, separator), [cell.line for cell in cells]


def _list_cells(lines: list[Text], separator: str) -> list[Text]:
    """The cells of a printed list, which may run over several lines."""
    cells = []
    for number, text in lines:
        line = Text(number, text.strip().removesuffix(separator))
        if separator == ",":
            refuse_split_numbers([line], separator)
        cells += [Text(number, cell) for cell in split(line, separator)]
    return cells


def _table_cells(header: Text, lines: list[Text], separator: str, noun: str) -> list[Text]:
    names = split(header, separator)
    if len(lines) == 2 and _are_column_numbers(split(lines[0], separator)):
        names, lines = split(lines[0], separator), lines[1:]
        columns.check_row_under_numbers(names, split(lines[0], separator), lines[0].line)
    if len(lines) == 1:
        refuse_split_numbers(lines, separator)
        return columns.choose_in_row(names, split(lines[0], separator), lines[0].line, noun)

    # Words above spaces may be a title, and then they do not say how many columns there are.
    is_header = separator != SPACES or _name_the_values(names, noun)
    if len(names) < 2 or not is_header:
        refuse_split_numbers(lines, separator)
    table = _read_table(lines, separator, noun)
    names = _fitted(names, header, table, separator)
    if separator != SPACES and any(is_number(name) and name != "0" for name in names):
        raise header.refusal("could be a header or a row of the table; put # before a title")
    return columns.choose_column(table, names, noun)


def _read_table(lines: list[Text], separator: str, noun: str) -> pd.DataFrame:
    """The cells as text, indexed by their lines. Short rows end in empty cells."""
    texts = [single_spaced(line.text, separator) for line in lines]
    for line, text in zip(lines, texts, strict=True):
        if leaves_quote_open(text, separator):  # pandas would read on into the next line
            raise line.refusal("opens a quote that does not end on this line")
    widths = [text.count(separator) + 1 for text in texts]  # at most, as some may be in quotes
    if max(widths) > _MAX_COLUMNS:
        raise columns.several_numbers(lines[widths.index(max(widths))].line, noun)
    table = pd.read_csv(
        io.StringIO("\n".join(texts)),
        sep=separator,
        names=range(max(widths)),
        dtype=object,
        na_filter=False,
        skipinitialspace=True,
        skip_blank_lines=False,
    )
    table.index = pd.Index([line.line for line in lines])
    table = table.map(unquoted)
    last_filled = max((j for j in range(max(widths)) if table[j].any()), default=0)
    return table.loc[:, :last_filled]


def _fitted(names: list[str], header: Text, table: pd.DataFrame, separator: str) -> list[str]:
    """A name for each column of the table, or none if the header does not fit it."""
    width = len(table.columns)
    if width == 1 and separator == SPACES:
        return [unquoted(header.text)] if names else []
    is_ragged = bool((table[width - 1] == "").any())
    if separator == SPACES and is_ragged:  # nothing says which cell a short row lacks
        return []
    if names and len(names) == width - 1 and not is_ragged:  # R leaves its row names unnamed
        first = table[0].tolist()
        as_in_r = header.text.startswith(('"', " ")) or (separator in (SPACES, "\t") and width > 2)
        if not any(map(is_number, first)) or (as_in_r and count_up(first)):
            return ["", *names]
    if separator == SPACES and len(names) != width:
        return []
    has_unnamed_cells = bool((table.iloc[:, len(names) :] != "").any(axis=None))
    return [] if has_unnamed_cells else names


def _are_column_numbers(cells: list[str]) -> bool:
    """Whether a row is 0, 1, 2…, perhaps after the empty name of an index."""
    numbers = [cell for cell in cells if cell]
    return len(numbers) > 2 and count_up(numbers)


def _set_titles_aside(lines: list[Text], noun: str) -> tuple[Text, list[Text]]:
    """The last line above the data, which may be a header, and the lines of data."""
    header = _NO_HEADER
    for position, line in enumerate(lines):
        below = lines[position + 1] if position + 1 < len(lines) else None
        if below and _PANDAS_HEADER.fullmatch(line.text) and re.match(r'"?\d', below.text):
            return line, lines[position + 1 :]
        if _starts_data(header, line, below, lines[-1], noun):
            _check_title(header, line)
            return header, lines[position:]
        if below is not None:
            header = line

    return _NO_HEADER, [_labelled_row(header, lines[-1], noun)]


def _labelled_row(above: Text, line: Text, noun: str) -> Text:
    """The numbers of a line such as "eigenvalues: 2.5, 1.5"."""
    found = _LABELLED_ROW.fullmatch(line.text)
    if not found or not _ends_in_numbers(found["row"]) or _is_damaged(found["label"]):
        raise line.refusal("is not a row of numbers")
    label, row = unquoted(found["label"]), Text(line.line, found["row"])
    label_above, *numbers_above = _WORD.findall(above.text) or [""]
    # Whole numbers under 0, 1, 2… could be the counts of these, unless a label says which is which.
    is_clear = (
        columns.names_index(label_above)
        or _name_the_values([label], noun)
        or not (_name_the_values([label_above], noun) or are_whole(_WORD.findall(row.text)))
    )
    if not (is_clear and _are_column_numbers(numbers_above)):
        _check_title(above, row)
    elif columns.names_counts(label):
        raise line.refusal("holds counts or weights; list each value as often as it occurs")
    return row


def _starts_data(header: Text, line: Text, below: Text | None, last: Text, noun: str) -> bool:
    """Whether `line` starts with a number, or with the name of a row."""
    words = _WORD.findall(line.text)
    words_below = _WORD.findall(below.text) if below else []
    if not words:  # the empty quotes of a missing value, if numbers follow
        return bool(words_below) and is_number(words_below[0])
    if is_number(words[0]):
        return True
    if len(words_below) > 1 and are_row_names([words[0], words_below[0]]):
        return True
    return below is not None and any(
        _is_row_under_header(header, line, last, separator, noun) for separator in SEPARATORS
    )


def _is_row_under_header(header: Text, line: Text, last: Text, separator: str, noun: str) -> bool:
    """Whether `header` names the values, and `line` is a row of the table that ends in `last`."""
    names = split(header, separator)
    if len(names) < 2 or not _name_the_values(names, noun) or any(map(is_number, names)):
        return False
    cells = split(line, separator)
    fits = len(cells) in (len(names), len(names) + 1) and len(cells) == len(split(last, separator))
    has_value = any(is_number(cell) or not cell or _MISSING.fullmatch(cell) for cell in cells)
    return fits and has_value and not _name_the_values(cells, noun)


def _name_the_values(names: list[str], noun: str) -> bool:
    return any(columns.names_values(name, noun) or name.lower() in columns.VALUE for name in names)


def _check_title(title: Text, first_row: Text) -> None:
    """Refuse to skip a line that could be the first value, or the start of a wrapped row."""
    has_date = re.search(r"\s0\d", title.text)  # no value is written 05
    is_like_data = _ends_in_numbers(first_row.text) or re.search(r"\d[.,]\d", title.text)
    could_wrap = _ends_in_numbers(title.text) and is_like_data and not has_date
    if could_wrap or _is_damaged(title.text):
        raise title.refusal(
            "is neither plain numbers nor clearly a title; correct it, or put # before it"
        )


def _ends_in_numbers(text: str) -> bool:
    """Whether the last two words are numbers."""
    words = _WORD.findall(text)[-2:]
    return len(words) == 2 and all(map(is_number, words))


def _is_damaged(text: str) -> bool:
    """Whether `text` could be a value that is missing or mistyped."""
    has_word = re.search(r"[^\W\d_]{2}", text)
    starts_with_digit = re.match(r"\W*\d|[^\0-\x7f]+\d+$", text)  # perhaps after a stray sign
    return bool(
        _MISSING.fullmatch(text.strip(' \t,;"'))
        or _EARLY_DECIMAL.match(text)
        or (starts_with_digit and not has_word)
    )
