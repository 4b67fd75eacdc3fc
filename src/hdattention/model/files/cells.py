"""From the text of a cell to its number."""

import re
from collections.abc import Iterable

import numpy as np

from hdattention.model.spectra import ROUND_OFF
from hdattention.support.arrays import Array
from hdattention.support.errors import InputError

Cell = tuple[int, str]  # its line, and its text

_REAL = r"(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:[ed][+-]?\d+)?"
_POINTED = _REAL.replace("[.,]", r"\.")
NUMBER = re.compile(rf"[+-]?(?:{_REAL}(?:[+-]{_POINTED}j)?|nan|inf(?:inity)?)", re.I)
MISSING = re.compile(r"n/?a|null|none|missing|[-?]|#.*", re.I)
_SCALAR = re.compile(r"\b(?:(?:np|numpy)\.(?:float|u?int|complex)\d+|tensor)\(([^()\[\]]*)\)")
_IMAGINARY = re.compile(r"[\d.](?:j|im?)\b")
_COMPLEX = re.compile(
    rf"(?<![\w.+-])(\()?(?:([+-]?{_POINTED}) *([+-]) *-?|-?)({_POINTED})(?:j|im?)\b(?(1)\))", re.I
)
_NO_THOUSANDS = "write decimal points and no thousands separator"


def plainly(text: str) -> str:
    """`text` with np.float64(2.5) as 2.5, and each way to print a complex number as 2.5+0j."""
    if "(" in text:
        text = _SCALAR.sub(r"\1", text)
    if _IMAGINARY.search(text):
        text = _COMPLEX.sub(lambda z: f"{z[2] or 0}{z[3] or '+'}{z[4]}j", text)
    return text


def convert(cells: list[Cell], separator: str) -> Array:
    check_cells(cells)
    if commas := [(line, cell) for line, cell in cells if "," in cell]:
        line, cell = commas[0]
        for other_line, other in cells:
            if "." in other:
                raise InputError(
                    f"line {line}: {quoted(cell)} has a comma, but {quoted(other)} on line "
                    f"{other_line} has a point; use one decimal mark and no thousands separator"
                )
        if separator != ";" and all(re.fullmatch(r"[1-9]\d{0,2},\d{3}", c) for _, c in commas):
            raise InputError(
                f"line {line}: the comma in {quoted(cell)} could mark decimals or thousands; "
                + _NO_THOUSANDS
            )
    values = np.array([value_of(cell) for _, cell in cells], dtype=complex)
    imaginary = np.abs(values.imag) > ROUND_OFF * np.max(np.abs(values.real), initial=0.0)
    if imaginary.any():
        line, cell = cells[imaginary.argmax()]
        raise InputError(f"line {line}: {quoted(cell)} has an imaginary part beyond round-off")
    return values.real.copy()


def value_of(cell: str) -> complex:
    return complex(cell.replace(",", ".").lower().replace("d", "e"))  # Fortran writes 1.5D+00


def is_number(cell: str) -> bool:
    return cell.isascii() and bool(NUMBER.fullmatch(cell))


def check_cells(cells: Iterable[Cell]) -> None:
    for line, cell in cells:
        if not cell:
            raise InputError(f"line {line}: a value is missing")
        if not is_number(cell):
            advice = "; " + _NO_THOUSANDS if re.fullmatch(r"\d+([ ,.'’]\d+)+", cell) else ""
            raise InputError(
                f"line {line}: {quoted(cell)} is not a plain number, such as 1234.5{advice}"
            )


def refuse_split_numbers(lines: list[tuple[int, str]], separator: str) -> None:
    """Refuse lines in which `separator` could as well lie inside a number, as in 1 200,5."""
    if separator not in (" ", ","):
        return
    decimals = r"(\.\d+)?" if separator == "," else r"([.,]\d+)?"
    split = re.compile(rf"(?<![\d.,])[1-9]\d{{0,2}}({separator}\d{{3}})+(?!\d){decimals}")
    row = lines[0][1].strip()
    if len(lines) > 1:  # an index beside the values, unless every line can be one number
        alone = re.compile(rf"\s*({split.pattern}|\d{{1,3}}{decimals})\s*")
        doubtful = all(alone.fullmatch(content) for _, content in lines)
    elif separator == ",":  # as in "2,5, 1,25" or "3,5,0,05"
        split = re.compile(r"(?<![\d.eE+-])\d+,\d+")
        doubtful = bool(re.search(r"\s\d|,0\d", row))
    else:
        doubtful = bool(split.search(row)) and not is_ordered(row.split())
    for line, content in lines if doubtful else []:
        if found := split.search(content):
            raise InputError(
                f"line {line}: {quoted(found[0])} could be one number or two; {_NO_THOUSANDS}, "
                "and a semicolon between numbers"
            )


def is_ordered(words: list[str]) -> bool:
    """Whether `words` are plainly a sorted list, such as 400 200 100.5."""
    if len(words) < 3 or not all(is_number(w) and not re.match(r"0\d|.*,", w) for w in words):
        return False
    steps = np.diff([value_of(word).real for word in words])
    return bool(np.all(steps <= 0) or np.all(steps >= 0))


def quoted(text: str) -> str:
    text = text.strip()
    return repr(text if len(text) <= 40 else text[:40] + "…")
