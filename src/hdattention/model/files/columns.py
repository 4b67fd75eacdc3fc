"""Which column or row of a table holds the values, and what makes that doubtful."""

import re
from dataclasses import dataclass

import pandas as pd

from hdattention.model.files.cells import (
    Text,
    are_row_names,
    are_sorted,
    are_whole,
    check_numbers,
    count_up,
    is_number,
    value_of,
)
from hdattention.support.errors import InputError
from hdattention.support.notices import warn

# What the name of a column says that it holds.
_EIGENVALUES = re.compile(
    r"(eig(en)?[ _.-]?(val(ue)?s?|werte?)?|eigs|evals?|lambda|λ|spectrum|valeurs? propres?)"
    r"(_?[ik])?( ?[(\[].*[)\]])?",
    re.I,
)
VALUE = ("value", "values")  # these count only if no other name does
_MENTIONS_VALUES = re.compile(r"(?<![^\W_])(eig|val|var|lambda|λ)", re.I)
_INDEX = re.compile(
    r"|unnamed: 0|index|idx|id|[ijk]|n[or]\.?|mode|rank|order|pc|dim|component|factor", re.I
)
# One of these is its last noun: "eigenvalue_count", but not "eigenvalue of the weight matrix".
_COUNTS = re.compile(
    r"(?<![^\W_])(counts?|multiplicit\w+|mult|freq\w*|weights?|density|prob\w*|p[dm]f|mass|times"
    r"|repe\w+|copies|occurr\w+|degeneracy|anzahl|häufigkeit|vielfachheit|effectif)"
    r"([\W\d_]*$|[ _](of|in|for)[ _]| ?[(\[])",
    re.I,
)
_GROUP = re.compile(r"layer|head|seed|run|model|matrix|epoch|step|group|sample|trial", re.I)
# What a cell says of its row. An extreme or a median may be one of the values, and a total may not.
_TOTAL = re.compile(r"(((grand|sub) ?)?total|sum(me)?|gesamt|trace|mean|average|std):?", re.I)
_EXTREME = re.compile(r"(min|max|median):?", re.I)


@dataclass(frozen=True, eq=False)
class _Column:
    name: str | None  # None without a header
    lines: list[int]
    texts: list[str]

    def cells(self) -> list[Text]:
        return list(map(Text, self.lines, self.texts))

    def is_named(self, kind: re.Pattern[str]) -> bool:
        return self.name is not None and bool(kind.fullmatch(self.name))

    def mentions(self, kind: re.Pattern[str]) -> bool:
        return self.name is not None and bool(kind.search(self.name))

    def refusal(self, cause: str) -> InputError:
        return InputError(f"line {self.lines[0]}: the column {self.name!r} {cause}")


def names_values(name: str, noun: str) -> bool:
    """Whether a column of this name surely holds the values."""
    return name.lower() in (noun, f"{noun}s") or bool(_EIGENVALUES.fullmatch(name))


def names_index(name: str) -> bool:
    return bool(_INDEX.fullmatch(name))


def names_counts(name: str) -> bool:
    return bool(_COUNTS.search(name))


def choose_column(table: pd.DataFrame, names: list[str], noun: str) -> list[Text]:
    """The cells of the one column that is named for the values, or is the only one that can be."""
    lines = table.index.tolist()
    every = [
        _Column(names[j] if j < len(names) else None, lines, table[j].tolist())
        for j in range(len(table.columns))
    ]
    filled = [column for column in every if any(column.texts)]
    empty = [column.name for column in every if column.name and column not in filled]
    empty += filter(None, names[len(every) :])
    if not filled or any(names_values(name, noun) for name in empty):
        raise InputError(f"line {lines[0]}: a value is missing")
    if len(filled) == 1:
        _check_lone_column(filled[0], beside_empty=bool(empty), noun=noun)
        return filled[0].cells()

    indices = [column for column in filled if _is_index(column, leads=column is filled[0])]
    candidates = [column for column in filled if column not in indices and not _is_words(column)]
    _refuse_counts(filled, indices, noun)
    values = _the_values(candidates, filled, noun)
    for column in filled:
        if column is not values:
            _refuse_summaries(column, values)
            _refuse_groups(column, values)
            _check_left_out(column, values, column in indices, noun)
    return values.cells()


def choose_in_row(names: list[str], row: list[str], line: int, noun: str) -> list[Text]:
    """The cells of a table's only row. `names` may be a header or a title."""
    if len(names) != len(row):
        names = [""] * len(row)
    elif names[0].lower() in ("", "unnamed: 0"):  # pandas' index
        names, row = names[1:], row[1:]
    named = list(zip(names, row, strict=True))
    while named and named[-1] == ("", ""):  # separators at the end of the line
        named.pop()
    for name, text in named:
        is_label = _INDEX.fullmatch(name) or _GROUP.fullmatch(name) or _COUNTS.match(name)
        if _TOTAL.fullmatch(name) or (is_label and len(name) > 1 and are_whole([text])):
            raise Text(line, name).refusal(f"is over a number that is no {noun}; delete the two")
    return [Text(line, text) for _, text in named]


def check_row_under_numbers(names: list[str], row: list[str], line: int) -> None:
    """Under 0, 1, 2… a row holds the values. Under 0.0, 1.0, 2.0… it could hold their counts."""
    if len(names) != len(row):
        raise InputError(f"line {line}: it has {len(row)} cells, under a line of {len(names)}")
    if not all(name.isdecimal() for name in names if name) and are_whole(row):
        raise InputError(f"line {line}: this row could hold counts; {_list_each('value')}")


def several_numbers(line: int, noun: str) -> InputError:
    return InputError(
        f"line {line}: several numbers are on this line, and several lines hold numbers; keep one "
        f"row or column, or name one column '{noun}' (a matrix must be .npy)"
    )


def _is_index(column: _Column, leads: bool) -> bool:
    if column.name is None:  # two lines such as 1 2 and 2 5 could as well be a matrix
        return leads and len(column.texts) > 2 and count_up(column.texts)
    if column.is_named(_INDEX) and all(map(str.isdecimal, column.texts)):
        may_be_counts = column.name in ("j", "k") and len(set(column.texts)) < len(column.texts)
        return not may_be_counts
    return count_up(column.texts) and not column.mentions(_MENTIONS_VALUES)


def _is_words(column: _Column) -> bool:
    """Row names, or remarks. Without a header, a word after a number could be its unit."""
    if are_row_names(column.texts):
        return True
    if column.name is None or column.mentions(_MENTIONS_VALUES):
        return False
    return not any(is_number(text) or re.search(r"\d", text) for text in column.texts)


def _the_values(candidates: list[_Column], filled: list[_Column], noun: str) -> _Column:
    chosen = [column for column in candidates if names_values(column.name or "", noun)]
    if not chosen:
        chosen = [c for c in candidates if (c.name or "").lower() in VALUE]
    if not chosen:
        chosen = candidates
    # A title such as "Eigenvalue table" can put the name over an index.
    if len(chosen) == 1 and (len(candidates) == 1 or not count_up(chosen[0].texts)):
        return chosen[0]
    if not candidates:
        raise InputError(
            f"line {filled[0].lines[0]}: the columns hold only words or an index; name one "
            f"'{noun}' if it holds the values"
        )
    if filled[0].name is None:  # a stray word is the likelier cause
        check_numbers(sorted(cell for column in filled for cell in column.cells() if cell.text))
    raise several_numbers(next(cell.line for cell in filled[-1].cells() if cell.text), noun)


def _check_lone_column(column: _Column, beside_empty: bool, noun: str) -> None:
    """Refuse an index with no values, and a first number that could be a header."""
    if count_up(column.texts) and not column.mentions(_MENTIONS_VALUES):
        if beside_empty:
            raise InputError(f"line {column.lines[0]}: a value is missing")
        if column.name and column.is_named(_INDEX):
            raise column.refusal(f"only counts its rows; name it '{noun}' if these are the values")
    if column.name is not None:
        return
    first, *below = column.texts
    integers = [text for text in below if text.isdecimal()]
    is_unsorted_integers = integers == below and not are_sorted(column.texts)
    if first == "0" and (not integers or is_unsorted_integers):
        header = "the header that pandas gives an unnamed column"
    elif first == str(len(below)) and len(below) > 3 and set(integers) <= {"0"}:
        header = "the number of values below it"
    else:
        return
    raise Text(column.lines[0], first).refusal(
        f"could be a value, or {header}; write {first}.0 if it is a value, or delete the line"
    )


def _refuse_counts(filled: list[_Column], indices: list[_Column], noun: str) -> None:
    """A column named as weights is the values only if it is all that an index stands beside."""
    for column in filled:
        if not (column.mentions(_COUNTS) and is_number(column.texts[0])):
            continue
        beside = [other for other in filled if other is not column and is_number(other.texts[0])]
        only_indices = all(other in indices and other.is_named(_INDEX) for other in beside)
        # `value_counts` writes the values as an unnamed index.
        beside_unnamed = any(not other.name for other in beside)
        if not only_indices or (beside_unnamed and are_whole(column.texts)):
            raise column.refusal(f"holds counts or weights; {_list_each(noun)}")


def _refuse_summaries(column: _Column, values: _Column) -> None:
    """Refuse a row that `column` marks as a total or the like."""
    advice = "seems to sum up the other lines; delete the line if it does, and the word if not"
    for cell in column.cells():
        if _TOTAL.fullmatch(cell.text):
            raise cell.refusal(advice)
    *above, last = column.texts
    last_cell = Text(column.lines[-1], last)
    if _EXTREME.fullmatch(last) and all(map(is_number, values.texts)):
        *others, extreme = (value_of(text).real for text in values.texts)
        if min(others) <= extreme <= max(others):
            raise last_cell.refusal(advice)
    is_numbered = len(above) > 1 and (count_up(above) or are_row_names(above))
    if is_numbered and not re.search(r"\d", last):
        raise last_cell.refusal("breaks the index above it; is this line a total?")


def _refuse_groups(column: _Column, values: _Column) -> None:
    if not column.is_named(_GROUP) or len(set(column.texts)) in (1, len(column.texts)):
        return
    # Words beside one sorted list, such as outlier and bulk, are remarks.
    if not (_is_words(column) and are_sorted(values.texts)):
        raise column.refusal("tells several spectra apart; keep one")


def _check_left_out(column: _Column, values: _Column, is_index: bool, noun: str) -> None:
    """Whole numbers beside the values could be their counts, and so could the values be."""
    if is_index:
        is_sure = column.is_named(_INDEX) or values.mentions(_MENTIONS_VALUES)
        values_are_floats = column.texts[0].isdecimal() and not values.texts[0].isdecimal()
        if are_whole(values.texts) and not (is_sure or values_are_floats):
            raise InputError(
                f"line {column.lines[0]}: this could be an index beside values, or values beside "
                f"counts; name the column '{noun}', or {_list_each(noun)}"
            )
    elif are_whole(column.texts) and len(set(column.texts)) > 1:
        if len(column.name or "") < 2:  # a letter says too little
            raise column.refusal(f"could hold counts; {_list_each(noun)}")
        warn(f"the column {column.name!r} is left out, so each {noun} counts once")


def _list_each(noun: str) -> str:
    return f"keep one row or column that lists each {noun} as often as it occurs"
