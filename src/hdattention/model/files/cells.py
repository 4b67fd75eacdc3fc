"""From the text of a cell to its number."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hdattention.model.spectra import ROUND_OFF
from hdattention.support.arrays import Array
from hdattention.support.errors import InputError

UNSIGNED = r"(?:\d+(?:\.\d*)?|\.\d+)(?:[ed][+-]?\d+)?"  # Fortran writes 1.5D+00
NO_THOUSANDS = "write decimal points and no thousands separator"

_NUMBER = re.compile(rf"[+-]?(?:{UNSIGNED}(?:[+-]{UNSIGNED}j)?|nan|inf(?:inity)?)", re.I | re.A)
_COMMA_BEFORE_THREE_DIGITS = re.compile(r"[1-9]\d{0,2},\d{3}")
_POINT_BEFORE_THREE_DIGITS = re.compile(r"[1-9]\d{0,2}\.\d{3}")
_GROUPED_DIGITS = re.compile(r"\d+([ ,.'’]\d+)+")
_LONGEST_QUOTE = 40


class Text(NamedTuple):
    """A line of the file, or a cell in it, with the line's number."""

    line: int
    text: str

    def refusal(self, cause: str) -> InputError:
        """An error that quotes this text, and goes on with the `cause`."""
        text = self.text.strip()
        if len(text) > _LONGEST_QUOTE:
            text = text[:_LONGEST_QUOTE] + "…"
        return InputError(f"line {self.line}: {text!r} {cause}")


def is_number(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text.replace(",", ".")))


def value_of(text: str) -> complex:
    return complex(text.replace(",", ".").lower().replace("d", "e"))


def are_whole(texts: Sequence[str]) -> bool:
    return all(is_number(text) and value_of(text).real.is_integer() for text in texts)


def are_sorted(texts: Sequence[str]) -> bool:
    """Whether `texts` are numbers that never rise, or never fall."""
    if not all(map(is_number, texts)):
        return False
    values = [value_of(text).real for text in texts]
    return values in (sorted(values), sorted(values, reverse=True))


def count_up(texts: Sequence[str]) -> bool:
    """Whether `texts` is 0, 1, 2… or 1, 2, 3…"""
    return any(
        all(is_number(text) and value_of(text) == i for i, text in enumerate(texts, start))
        for start in (0, 1)
    )


def are_row_names(texts: Sequence[str]) -> bool:
    """Whether `texts` is PC1, PC2, PC3… or the like."""
    stem = texts[0].rstrip("0123456789")
    if not stem[:1].isalpha() or not all(text.startswith(stem) for text in texts):
        return False
    return count_up([text.removeprefix(stem) for text in texts])


def check_numbers(cells: Sequence[Text]) -> None:
    for cell in cells:
        if not cell.text:
            raise InputError(f"line {cell.line}: a value is missing")
        if not is_number(cell.text):
            advice = f"; {NO_THOUSANDS}" if _GROUPED_DIGITS.fullmatch(cell.text) else ""
            raise cell.refusal(f"is not a plain number, such as 1234.5{advice}")


def to_numbers(cells: Sequence[Text], separator: str) -> Array:
    """The real number in each cell, if all can be read in only one way."""
    check_numbers(cells)
    _check_decimal_commas(cells, separator)
    _check_decimal_points(cells, separator)
    values = np.array([value_of(cell.text) for cell in cells], dtype=complex)
    imaginary = np.abs(values.imag) > ROUND_OFF * np.max(np.abs(values.real), initial=0.0)
    if imaginary.any():
        raise cells[int(imaginary.argmax())].refusal("has an imaginary part beyond round-off")
    return values.real.copy()


def _check_decimal_commas(cells: Sequence[Text], separator: str) -> None:
    with_comma = [cell for cell in cells if "," in cell.text]
    if not with_comma:
        return
    for cell in cells:
        if "." in cell.text:
            raise with_comma[0].refusal(
                f"has a comma, but line {cell.line} has a point; use one decimal mark and no "
                "thousands separator"
            )
    # Spreadsheets put semicolons between cells just where the comma marks decimals.
    if separator != ";" and all(_COMMA_BEFORE_THREE_DIGITS.fullmatch(c.text) for c in with_comma):
        raise with_comma[0].refusal(f"could have decimals or thousands; {NO_THOUSANDS}")


def _check_decimal_points(cells: Sequence[Text], separator: str) -> None:
    """Refuse 4.000 between semicolons, or beside 30, where it may well be four thousand."""
    with_point = [cell for cell in cells if "." in cell.text]
    if not with_point or not all(_POINT_BEFORE_THREE_DIGITS.fullmatch(c.text) for c in with_point):
        return
    # A format that keeps the last zero of 4.000 would also write 30.000.
    is_padded = any(cell.text.endswith("0") for cell in with_point)
    has_bare_integer = any(cell.text.isdecimal() and cell.text != "0" for cell in cells)
    if separator == ";" or (is_padded and has_bare_integer):
        raise with_point[0].refusal(
            "could have decimals or thousands; add a fourth decimal, or leave out the point"
        )
