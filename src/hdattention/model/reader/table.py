"""Which row or column of a table holds the eigenvalues."""

import math
import re
from itertools import compress
from statistics import mean, median, stdev
from typing import NamedTuple, NoReturn

from hdattention.model.reader.cells import (
    MISSING,
    Cell,
    check_cell,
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
_GROUP = re.compile(r"layer|head|seed|run|model|matrix|epoch|step|group|sample|trial", re.I)
_TOTAL = re.compile(r"((grand|sub) ?)?total|sum(me)?|trace", re.I)
_STATISTICS = {
    "mean": mean,
    "average": mean,
    "std": stdev,
    "median": median,
    "min": min,
    "max": max,
}


class Row(NamedTuple):
    line: int
    cells: list[str]


class _Column(NamedTuple):
    name: str | None
    cells: list[str]

    def is_named(self, kind: re.Pattern[str]) -> bool:
        return self.name is not None and bool(kind.fullmatch(self.name))

    def mentions(self, kind: re.Pattern[str]) -> bool:
        return bool(kind.search(self.name or ""))


def select(names: list[str], rows: list[Row]) -> list[Cell]:
    """The cells that hold the values. `names` are the cells of the line above, if there is one."""
    used = [j for j in range(max(len(row.cells) for row in rows)) if any(_at(rows, j))]
    if not used:
        raise InputError(f"line {rows[0].line}: a value is missing")
    if len(rows) == 1:
        return _one_row(names, rows[0], used[-1])
    if len(rows) == 2 and len(used) > 2:
        top, bottom = ([_at([row], j)[0] for j in used] for row in rows)
        indexed = not top[0]
        if counts(top[indexed:]) and all(bottom[indexed:]):  # a row under its column numbers
            if not top[-1].isdecimal() and _are_whole(bottom[indexed:]):
                _refuse_weights(rows[1].line, "this row could hold")
            return [(rows[1].line, cell) for cell in bottom[indexed:]]

    named = len(names) > used[-1]
    columns = [_Column(names[j] if named else None, _at(rows, j)) for j in used]
    if named and len(names) == len(rows[0].cells):
        empty = [name for j, name in enumerate(names) if name and j not in used]
        only_index = len(columns) == 1 and not columns[0].mentions(_VALUE)
        only_index &= counts(columns[0].cells)
        if any(map(EIGENVALUE.fullmatch, empty)) or (empty and only_index):
            raise InputError(f"line {rows[0].line}: a value is missing")
    first = columns[0]
    if len(columns) == 1 and first.name and first.is_named(_INDEX) and counts(first.cells):
        raise InputError(
            f"line {rows[0].line}: the column {first.name!r} only counts its rows, so the values "
            "may be missing; name it 'eigenvalue' if these are the values"
        )
    values = first if len(columns) == 1 else _choose(columns, rows)
    cells = [(row.line, cell) for row, cell in zip(rows, values.cells, strict=True)]
    if not names and len(columns) == 1:
        _refuse_number_as_header(cells)
    return cells


def counts(cells: list[str]) -> bool:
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
    if _names_weights(label):
        _refuse_weights(line, f"{quoted(label)} names")


def _names_weights(name: str | None) -> bool:
    """Whether its last noun does: "eigenvalue_count", but not "spectrum of the weights"."""
    nouns = re.findall(r"[^\W\d_]+", re.split(r"[ _](?:of|in|for)[ _]|[(\[]", name or "")[0])
    return bool(nouns and _WEIGHT.fullmatch(nouns[-1]))


def _is_summary(cell: str) -> bool:
    word = cell.rstrip(":").lower()
    return word in _STATISTICS or bool(_TOTAL.fullmatch(word))


def _refuse_summary(line: int, cell: str) -> NoReturn:
    raise InputError(
        f"line {line}: {quoted(cell)} seems to sum up the other lines; delete the line if it does, "
        "and the word if this is an eigenvalue"
    )


def _refuse_summaries(remarks: list[str], cells: list[str], rows: list[Row], index: bool) -> None:
    """Refuse a value that is what its remark calls it, such as the total of the others."""
    marked = [*map(_is_summary, remarks)]
    if not any(marked) or marked.count(False) < 2 or not all(map(is_number, cells)):
        return
    others = [value_of(cell).real for cell, mark in zip(cells, marked, strict=True) if not mark]
    appended = marked == sorted(marked) and not index and all(map(math.isfinite, others))
    for row, remark, cell in compress(zip(rows, remarks, cells, strict=True), marked):
        value, statistic = value_of(cell).real, _STATISTICS.get(remark.rstrip(":").lower())
        if statistic is None and value >= 0.99 * sum(others):  # some may have been left out
            _refuse_summary(row.line, remark)
        if statistic and appended and math.isclose(value, statistic(others), rel_tol=0.01):
            _refuse_summary(row.line, remark)


def _at(rows: list[Row], j: int) -> list[str]:
    return [row.cells[j] if j < len(row.cells) else "" for row in rows]


def _one_row(names: list[str], row: Row, last: int) -> list[Cell]:
    if len(names) != len(row.cells):
        return [(row.line, cell) for cell in row.cells[: last + 1]]
    indexed = names[0].lower() in ("", "unnamed: 0")
    for name, cell in zip(names[indexed : last + 1], row.cells[indexed:], strict=False):
        whole = _are_whole([cell]) and any(k.fullmatch(name) for k in (_INDEX, _GROUP, _WEIGHT))
        if (whole and len(name) > 1) or (_is_summary(name) and name.lower() not in ("min", "max")):
            raise InputError(
                f"line {row.line}: the only row of numbers has one under {quoted(name)}, which is "
                "no eigenvalue; keep the eigenvalues alone"
            )
    return [(row.line, cell) for cell in row.cells[indexed : None if names[-1] else last + 1]]


def _choose(columns: list[_Column], rows: list[Row]) -> _Column:
    """The one column that is named as eigenvalues, or else is neither an index nor remarks."""
    line = rows[0].line
    for column in columns:
        # Counts need values beside them: numbers that are no index, or an index of pandas' own.
        beside = [c for c in columns if c is not column and is_number(c.cells[0])]
        if _names_weights(column.name) and is_number(column.cells[0]):
            unnamed = _are_whole(column.cells) and not all(c.name for c in beside)
            if unnamed or not all(c.is_named(_INDEX) and _is_index(c, True) for c in beside):
                _refuse_weights(line, f"the column {column.name!r} holds")
        # Words beside one sorted list, such as outlier and bulk, are remarks.
        ranked = _are_remarks(column) and all(is_ordered(c.cells) for c in beside)
        if column.is_named(_GROUP) and 1 < len(set(column.cells)) < len(rows) and not ranked:
            raise InputError(
                f"line {line}: the column {column.name!r} tells several spectra apart; keep one"
            )
        numbered = [cell for cell in column.cells if not _is_summary(cell)]
        if 1 < len(numbered) < len(rows) and (counts(numbered) or are_row_names(numbered)):
            place = [*map(_is_summary, column.cells)].index(True)
            _refuse_summary(rows[place].line, column.cells[place])
    first = columns[0]
    index = [c for c in columns if _is_index(c, c is first and len(rows) > 2)]
    rest = [c for c in columns if c not in index and not _are_remarks(c)]
    chosen = [c for c in rest if c.is_named(EIGENVALUE)] or rest
    if len(chosen) > 1 and not chosen[0].is_named(EIGENVALUE):
        chosen = [c for c in rest if (c.name or "").lower() in ("value", "values")] or rest
    if len(chosen) != 1 or (len(rest) > 1 and counts(chosen[0].cells)):
        for row in rows:
            for cell in filter(None, row.cells) if first.name is None else []:
                check_cell(row.line, cell)
        row = max(rows, key=lambda row: sum(map(bool, row.cells)))
        raise InputError(
            f"line {row.line}: several numbers are on this line, and several lines hold numbers; "
            "keep one row or column, or name one column 'eigenvalue' (a matrix must be .npy)"
        )
    (values,) = chosen
    for column in columns:
        _refuse_summaries(column.cells, values.cells, rows, bool(index))
    if first is not values and not first.cells[-1] and counts(first.cells[:-1]):
        raise InputError(f"line {rows[-1].line}: the index ends above this line; is it a total?")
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


def _is_index(column: _Column, leads: bool) -> bool:
    if column.name is None:
        return leads and counts(column.cells)
    if column.is_named(_INDEX) and all(cell.isdecimal() for cell in column.cells):
        return column.name not in ("j", "k") or len(set(column.cells)) == len(column.cells)
    return counts(column.cells) and not column.mentions(_VALUE)


def _are_remarks(column: _Column) -> bool:
    if are_row_names(column.cells):
        return True
    if column.name is None or column.mentions(_VALUE):
        return False
    return not any(
        re.search(r"\d", x) or is_number(x) or MISSING.fullmatch(x) for x in column.cells
    )


def _are_whole(cells: list[str]) -> bool:
    return all(is_number(cell) and value_of(cell).real.is_integer() for cell in cells)


def _refuse_weights(line: int, subject: str) -> NoReturn:
    raise InputError(
        f"line {line}: {subject} counts or weights; keep one row or column that lists each "
        "eigenvalue as often as it occurs"
    )


def _refuse_number_as_header(column: list[Cell]) -> None:
    """pandas writes 0 over an unnamed column, and some programs start with the length."""
    line, first = column[0]
    whole = [float(cell) for _, cell in column[1:] if cell.isdecimal()]
    if first == "0" and (not whole or (len(whole) == len(column) - 1 and whole != sorted(whole))):
        header = "the header that pandas gives an unnamed column"
    elif first == str(len(column) - 1) and len(column) > 4 and not any(whole):
        header = "the number of values below it"
    else:
        return
    raise InputError(
        f"line {line}: '{first}' could be an eigenvalue, or {header}; write {first}.0 if it is a "
        "value, and delete the line if not"
    )
