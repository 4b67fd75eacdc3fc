"""From the text of cells to numbers. A column is a Series of texts, indexed by their lines."""

import re

import numpy as np
import pandas as pd

from hdattention.model.spectra import first_invalid, is_imaginary
from hdattention.support.arrays import Array
from hdattention.support.errors import InputError, shown

# Fortran writes 1.5D+00. No number starts as 05 does: that is a piece of one, or of a date.
UNSIGNED = r"(?:(?:0|[1-9][0-9]*)(?:\.[0-9]*)?|\.[0-9]+)(?:[eEdD][+-]?[0-9]+)?"
_NUMBER = re.compile(rf"[+-]?{UNSIGNED}(j|[+-]{UNSIGNED}j)?")
TWO_READINGS = "has two readings; write decimal points, and no mark between thousands"


def refusal(line: int, text: object, cause: str) -> InputError:
    return InputError(f"line {line}: {shown(text) if text else 'an empty cell'} {cause}")


def refuse_any(cells: pd.Series, is_wrong: pd.Series | Array, cause: str) -> None:
    wrong = cells[is_wrong]
    if not wrong.empty:
        raise refusal(wrong.index[0], wrong.iloc[0], cause)


def is_number(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text.replace(",", ".")))


def value_of(text: str) -> complex:
    return complex(text.replace(",", ".").lower().replace("d", "e"))


def check_numbers(cells: pd.Series) -> None:
    refuse_any(cells, ~cells.map(is_number), "stands where a plain number, such as 1234.5, must be")


def to_numbers(cells: pd.Series, separator: str, scale: float = 1.0) -> Array:
    check_numbers(cells)
    has_comma, has_point = cells.str.contains(","), cells.str.contains(r"\.")
    if has_point.any():
        refuse_any(cells, has_comma, TWO_READINGS)
    marked = cells[has_comma | has_point]
    if marked.str.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}").all():  # each mark could be for thousands
        # Spreadsheets put semicolons between cells just where the comma marks decimals.
        refuse_any(cells, has_point if separator == ";" else has_comma, TWO_READINGS)
        # A format that keeps the last zero of 4.000 would also write 30.000.
        if marked.str.endswith("0").any() and cells.str.fullmatch(r"[1-9]\d*").any():
            refuse_any(cells, has_point, TWO_READINGS)

    values = np.array([scale * value_of(text) for text in cells])
    bad = first_invalid(values.real)
    if bad is not None:
        raise refusal(cells.index[bad], cells.iloc[bad], "must be finite and not negative")
    refuse_any(cells, is_imaginary(values), "has an imaginary part beyond round-off")
    return values.real
