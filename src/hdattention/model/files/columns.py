"""Which column of a table holds the values, and what makes that doubtful."""

import re

import pandas as pd

from hdattention.model.files.cells import check_numbers, is_number, refusal, refuse_any, value_of
from hdattention.support.notices import warn

# What the name of a column, or a word beside a value, can say.
VALUES = r"(eig(en)?[ _]?(val(ue)?s?|werte?)|lambda|λ|values?)( \(.*\))?"
INDEX = r"index|idx|[ijk]|unnamed: 0|nr|mode|rank|pc|component"
GROUP = r"layer|head|seed|run|model|matrix|epoch|step|group|sample|trial"
SUMMARY = r"((grand |sub)?total|sum(me)?|gesamt|trace|mean|average|std|median):?"
COUNTS = (
    r"(.*[ _])?(counts?|mult|multiplicit\w+|freq\w*|weights?|density|prob\w*|p[dm]f|mass|times"
    r"|repe\w+|copies|occurr\w+|degeneracy|anzahl|häufigkeit|vielfachheit)( ?\(.*| of .*)?"
)
COUNTED = "could mean values with their counts; list each value as often as it occurs"


def says(pattern: str, word: object) -> bool:
    return bool(re.fullmatch(pattern, str(word), re.IGNORECASE))


def names_values(name: object, noun: str) -> bool:
    return says(f"{VALUES}|{noun}s?", name)


def are_whole(texts: list[str] | pd.Series) -> bool:
    return all(is_number(text) and value_of(text).real.is_integer() for text in texts)


def are_sorted(texts: list[str]) -> bool:
    values = [value_of(text).real for text in texts if is_number(text)]
    return values in (sorted(values), sorted(values, reverse=True))


def counts_up(texts: list[str] | pd.Series) -> bool:
    """Whether `texts` is 0, 1, 2… or 1, 2, 3…, or row names such as PC1, PC2, PC3…"""
    digits = [re.sub(r"^([^\W\d]\D*)?0*(?=\d)", "", text) for text in texts]
    numbers = [value_of(text) if is_number(text) else None for text in digits]
    return any(numbers == list(range(first, first + len(numbers))) for first in (0, 1))


def choose(table: pd.DataFrame, noun: str) -> pd.Series:
    """The column that is named for the values, or else the only one that can hold them."""
    every = [table.iloc[:, j] for j in range(len(table.columns))]
    filled = [column for column in every if column.any()] or every
    named = [column for column in every if names_values(column.name, noun)]
    others = [column for column in filled if not _is_index(column)]
    others[1:] = [column for column in others[1:] if not _is_remarks(column)]
    values, *rivals = named or others or filled
    if rivals:
        check_numbers(values)
        cause = f"is in a second column; keep one, or name one '{noun}' (a matrix must be .npy)"
        refuse_any(rivals[0], rivals[0] != "", cause)
    if not named and _is_index(values) and (len(every) > 1 or says(INDEX, values.name)):
        raise refusal(values.index[0], values.iloc[0], "starts an index that has no values")
    for column in filled:
        if column is not values:
            _check_left_out(column, values, is_named=bool(named))
    return values


def _is_index(column: pd.Series) -> bool:
    if says(INDEX, column.name) and column.is_unique and column.str.isdecimal().all():
        return True  # in any order, as after sorting
    could_be_matrix = len(column) == 2 and not column.name and is_number(column.iloc[0])
    return counts_up(column) and not could_be_matrix


def _is_remarks(column: pd.Series) -> bool:
    """Words under a header. Without one, a word after a number could be its unit."""
    return bool(column.name) and not column.str.contains(r"\d").any()


def _check_left_out(column: pd.Series, values: pd.Series, is_named: bool) -> None:
    """Refuse to drop a column that says what the values are, or how often each occurs."""
    line, name = column.index[0], str(column.name)
    repeats_an_extreme = column.str.fullmatch("min|max", case=False) & values.duplicated()
    is_summary = column.str.fullmatch(SUMMARY, case=False) | repeats_an_extreme
    refuse_any(column, is_summary, "could sum up the other values")
    if len(column) > 2 and counts_up(column.iloc[:-1]) and not re.search(r"\d", column.iloc[-1]):
        raise refusal(column.index[-1], column.iloc[-1], "breaks the index, as a total would")
    if says(GROUP, name) and column.nunique() > 1:
        raise refusal(line, name, "varies, so it could tell several spectra apart; keep one")
    if says(COUNTS, name) or says(COUNTS, values.name):
        raise refusal(line, [name, values.name], COUNTED)
    if _is_index(column):
        if are_whole(column) and are_whole(values) and not (is_named or says(INDEX, name)):
            raise refusal(line, values.iloc[0], COUNTED)
    elif not values.name or (counts_up(values) and is_number(column.iloc[0])):
        raise refusal(line, [name, values.name], "may not be the header of these columns")
    elif are_whole(column) and column.nunique() > 1:
        if len(name) < 2:  # a letter such as n says too little
            raise refusal(line, name, COUNTED)
        warn(f"the column {name!r} is left out, so each value counts once")
