"""Which row or column of a table holds the eigenvalues."""

import math
import re
from collections.abc import Sequence
from itertools import compress, zip_longest
from typing import NamedTuple, NoReturn

import numpy as np

from hdattention.model.files.cells import (
    MISSING,
    Cell,
    check_cells,
    is_number,
    is_ordered,
    quoted,
    value_of,
)
from hdattention.support.errors import InputError
from hdattention.support.notices import warn

# What the name of a column says that it holds.
EIGENVALUE = re.compile(
    r"(eig(en)?[ _.-]?(val(ue)?s?|werte?)?|eigs|evals?|lambda|λ|spectrum|valeurs? propres?)"
    r"(_?[ik])?( ?[(\[].*[)\]])?",
    re.I,
)
_VALUE = re.compile(r"(?<![^\W_])(eig|val|lambda|λ)", re.I)
_INDEX = re.compile(
    r"|unnamed: 0|index|idx|id|[ijk]|n[or]\.?|mode|rank|order|pc|dim|component|factor", re.I
)
_WEIGHT = re.compile(
    r"(?<![^\W_])(counts?|multiplicit\w+|mult|freq\w*|weights?|density|prob\w*|p[dm]f|mass|times"
    r"|repe\w+|copies|occurr\w+|degeneracy|anzahl|häufigkeit|vielfachheit|effectif)(?![^\W_])",
    re.I,
)
# Its last noun is one of those: "eigenvalue_count", but not "spectrum of the weights".
_WEIGHT_NAME = re.compile(
    rf"((?![ _](of|in|for)[ _])[^(\[])*{_WEIGHT.pattern}([\W\d_]*|[ _](of|in|for)[ _].*| ?[(\[].*)",
    re.I,
)
_GROUP = re.compile(r"layer|head|seed|run|model|matrix|epoch|step|group|sample|trial", re.I)
_SUMMARY = re.compile(
    r"(?:(?P<sum>((grand|sub) ?)?total|sum(me)?|trace)|(?P<mean>mean|average)|(?P<std>std)"
    r"|(?P<median>median)|(?P<min>min)|(?P<max>max)):?",
    re.I,
)


def select(names: list[str], lines: list[int], rows: list[list[str]]) -> list[Cell]:
    """The cells that hold the values. `names` are the cells of the line above, if there is one."""
    used = {j: [*cells] for j, cells in enumerate(zip_longest(*rows, fillvalue="")) if any(cells)}
    if not used:
        raise InputError(f"line {lines[0]}: a value is missing")
    if len(rows) == 1:
        return [(lines[0], cell) for cell in _one_row(names, lines[0], rows[0], max(used))]
    if len(rows) == 2 and len(used) > 2:
        top, bottom = zip(*used.values(), strict=True)
        if not top[0]:  # the row's own name
            top, bottom = top[1:], bottom[1:]
        if counts(top) and all(bottom):  # a row under its column numbers
            if not top[-1].isdecimal() and _are_whole(bottom):
                _refuse_weights(lines[1], "this row could hold")
            return [(lines[1], cell) for cell in bottom]

    named = len(names) > max(used)
    columns = [_Column(names[j] if named else None, cells) for j, cells in used.items()]
    first, alone = columns[0], len(columns) == 1
    only_index = alone and counts(first.cells) and not first.mentions(_VALUE)
    if named and len(names) == len(rows[0]):
        empty = [name for j, name in enumerate(names) if name and j not in used]
        if any(map(EIGENVALUE.fullmatch, empty)) or (empty and only_index):
            raise InputError(f"line {lines[0]}: a value is missing")
    if only_index and first.name and first.is_named(_INDEX):
        raise InputError(
            f"line {lines[0]}: the column {first.name!r} only counts its rows, so the values may "
            "be missing; name it 'eigenvalue' if these are the values"
        )
    if alone and not names:
        _refuse_number_as_header(lines[0], *first.cells)
    return [*zip(lines, (first if alone else _choose(columns, lines, rows)).cells, strict=True)]


def counts(cells: Sequence[str]) -> bool:
    """Whether `cells` is 0, 1, 2… or 1, 2, 3…"""
    try:
        return any(all(float(x) == i for i, x in enumerate(cells, start)) for start in (0, 1))
    except ValueError:
        return False


def are_row_names(cells: list[str]) -> bool:
    """Whether `cells` is PC1, PC2, PC3… or the like."""
    stem = cells[0].rstrip("0123456789")
    return bool(re.match(r"[^\W\d]", stem)) and counts([x.removeprefix(stem) for x in cells])


def check_label(line: int, label: str) -> None:
    """Refuse a row whose label says that it holds the counts of the numbers above it."""
    if _WEIGHT_NAME.fullmatch(label):
        _refuse_weights(line, f"{quoted(label)} names")


class _Column(NamedTuple):
    name: str | None
    cells: list[str]

    def is_named(self, kind: re.Pattern[str]) -> bool:
        return self.name is not None and bool(kind.fullmatch(self.name))

    def mentions(self, kind: re.Pattern[str]) -> bool:
        return bool(kind.search(self.name or ""))

    def is_index(self, leads: bool = False) -> bool:
        """Without a name, only the column that `leads` can be one."""
        if self.is_named(_INDEX) and all(map(str.isdecimal, self.cells)):
            return self.name not in ("j", "k") or len(set(self.cells)) == len(self.cells)
        return counts(self.cells) and (leads if self.name is None else not self.mentions(_VALUE))

    def is_remarks(self) -> bool:
        numeric = (re.search(r"\d", x) or is_number(x) or MISSING.fullmatch(x) for x in self.cells)
        words = self.name is not None and not self.mentions(_VALUE) and not any(numeric)
        return words or are_row_names(self.cells)


def _one_row(names: list[str], line: int, row: list[str], last: int) -> list[str]:
    if len(names) != len(row):
        return row[: last + 1]
    indexed = names[0].lower() in ("", "unnamed: 0")
    for name, cell in zip(names[indexed : last + 1], row[indexed:], strict=False):
        label = len(name) > 1 and any(k.fullmatch(name) for k in (_INDEX, _GROUP, _WEIGHT))
        if (label and _are_whole([cell])) or _summary(name) in ("sum", "mean", "std"):
            raise InputError(
                f"line {line}: the only row of numbers has one under {quoted(name)}, which is no "
                "eigenvalue; keep the eigenvalues alone"
            )
    return row[indexed : None if names[-1] else last + 1]


def _choose(columns: list[_Column], lines: list[int], rows: list[list[str]]) -> _Column:
    """The one column that is named as eigenvalues, or else is neither an index nor remarks."""
    first, line = columns[0], lines[0]
    index = [c for c in columns if c.is_index(c is first and len(rows) > 2)]
    rest = [c for c in columns if c not in index and not c.is_remarks()]
    for column in columns:
        _check_column(column, [c for c in columns if c is not column], lines, bool(index))
    chosen = (
        [c for c in rest if c.is_named(EIGENVALUE)]
        or [c for c in rest if (c.name or "").lower() in ("value", "values")]
        or rest
    )
    if len(chosen) != 1 or (len(rest) > 1 and counts(chosen[0].cells)):
        filled = {line: [*filter(None, row)] for line, row in zip(lines, rows, strict=True)}
        if first.name is None:
            check_cells((line, cell) for line in lines for cell in filled[line])
        raise InputError(
            f"line {max(lines, key=lambda line: len(filled[line]))}: several numbers are on this "
            "line, and several lines hold numbers; keep one row or column, or name one column "
            "'eigenvalue' (a matrix must be .npy)"
        )
    (values,) = chosen
    if first is not values and not first.cells[-1] and counts(first.cells[:-1]):
        raise InputError(f"line {lines[-1]}: the index ends above this line; is it a total?")
    if _are_whole(values.cells) and not values.mentions(_VALUE):
        for column in index:  # values 0, 1, 2… beside their counts look the same
            as_floats = column.cells[0].isdecimal() and not values.cells[0].isdecimal()
            if not (column.is_named(_INDEX) or as_floats):
                _refuse_weights(line, "this could be an index beside values, or values beside")
    for column in rest:
        countable = _are_whole(column.cells) or column.mentions(_WEIGHT)
        if column is not values and countable and len(set(column.cells)) > 1:
            if len(column.name or "") < 2:
                _refuse_weights(line, f"the column {column.name!r} could hold")
            warn(f"the column {column.name!r} is left out, so each eigenvalue counts once")
    return values


def _check_column(column: _Column, others: list[_Column], lines: list[int], indexed: bool) -> None:
    """Refuse counts, groups and totals, where the numbers beside a word bear it out."""
    name, cells = column
    beside = [c for c in others if is_number(c.cells[0])]
    if column.is_named(_WEIGHT_NAME) and is_number(cells[0]):
        # Counts need values: numbers that are no index, or the unnamed index of `value_counts`.
        index = (c.is_named(_INDEX) and c.is_index() for c in beside)
        if not all(index) or (_are_whole(cells) and not all(c.name for c in beside)):
            _refuse_weights(lines[0], f"the column {name!r} holds")
    # Words beside one sorted list, such as outlier and bulk, are remarks.
    ranked = column.is_remarks() and all(is_ordered(c.cells) for c in beside)
    if column.is_named(_GROUP) and 1 < len(set(cells)) < len(cells) and not ranked:
        raise InputError(
            f"line {lines[0]}: the column {name!r} tells several spectra apart; keep one"
        )
    marked = np.array([*map(_summary, cells)], bool)
    unmarked = [*compress(cells, ~marked)]
    for i in np.flatnonzero(marked) if len(unmarked) > 1 else []:
        word = _summary(cells[i])
        # A mean or an extreme can be a true value too, unless it was added below the others.
        added = word == "sum" or (marked[marked.argmax() :].all() and not indexed)
        found = added and any(
            _sums_up(word, c.cells[i], [*compress(c.cells, ~marked)]) for c in beside
        )
        if found or counts(unmarked) or are_row_names(unmarked):
            raise InputError(
                f"line {lines[i]}: {quoted(cells[i])} seems to sum up the other lines; delete the "
                "line if it does, and the word if this is an eigenvalue"
            )


def _summary(cell: str) -> str:
    """The NumPy function that `cell` names, such as "sum" for Total, or ""."""
    return ((found := _SUMMARY.fullmatch(cell)) and found.lastgroup) or ""


def _sums_up(function: str, cell: str, others: list[str]) -> bool:
    if not all(map(is_number, [cell, *others])):
        return False
    value, *values = (value_of(each).real for each in (cell, *others))
    expected = float(np.std(values, ddof=1) if function == "std" else getattr(np, function)(values))
    # A total may count values that were left out.
    return math.isclose(value, expected, rel_tol=0.01) or (function == "sum" and value > expected)


def _are_whole(cells: Sequence[str]) -> bool:
    return all(is_number(cell) and value_of(cell).real.is_integer() for cell in cells)


def _refuse_weights(line: int, subject: str) -> NoReturn:
    raise InputError(
        f"line {line}: {subject} counts or weights; keep one row or column that lists each "
        "eigenvalue as often as it occurs"
    )


def _refuse_number_as_header(line: int, first: str, *below: str) -> None:
    """pandas writes 0 over an unnamed column, and some programs start with the length."""
    whole = [float(cell) for cell in below if cell.isdecimal()]
    if first == "0" and (not whole or (len(whole) == len(below) and whole != sorted(whole))):
        header = "the header that pandas gives an unnamed column"
    elif first == str(len(below)) and len(below) > 3 and not any(whole):
        header = "the number of values below it"
    else:
        return
    raise InputError(
        f"line {line}: '{first}' could be an eigenvalue, or {header}; write {first}.0 if it is a "
        "value, and delete the line if not"
    )
