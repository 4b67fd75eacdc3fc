"""Read a target's eigenvalues from a file, never through pickle."""

import tokenize
from collections.abc import Iterator
from contextlib import contextmanager
from math import inf
from pathlib import Path

import numpy as np

from hdattention.model.reader.values import (
    MAX_EIGENVALUES,
    ROUND_OFF,
    first_invalid,
    is_semidefinite,
    without_round_off,
)
from hdattention.support.arrays import Array, check_finite, check_symmetric, precision
from hdattention.support.errors import InputError, check_path

MAX_MATRIX_SIDE = 10_000
MAX_TEXT_BYTES = 400 * 10**6
_SAVE_AS = "save the eigenvalues with numpy.save, or as CSV"
# Digits are the same in every code page, so the last two stand for all of those.
_CODES = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]


def read_eigenvalues(path: str | Path) -> Array:
    """The list in a text or .npy file, or the eigenvalues of a symmetric matrix in a .npy file."""
    with _reading(path) as file:
        values = _eigenvalues_in(_mapped(file)) if _is_npy(file) else _read_text(file)
        if not 2 <= len(values) <= MAX_EIGENVALUES:
            raise InputError(f"a target has 2 to {MAX_EIGENVALUES} eigenvalues, not {len(values)}")
    return values


def read_array(path: str | Path) -> Array:
    """The real array in a .npy file, or the list of numbers in a text file."""
    with _reading(path) as file:
        return _real(_mapped(file).squeeze()) if _is_npy(file) else _read_text(file)


@contextmanager
def _reading(path: str | Path) -> Iterator[Path]:
    """Name the file in every error."""
    file = check_path("the file", path, "a path")
    try:
        yield file
    except OSError as error:
        raise InputError(f"{str(path)!r} cannot be read: {str(error.strerror).lower()}") from None
    except InputError as error:
        raise InputError(f"{str(path)!r}: {error}") from None


def _is_npy(path: Path) -> bool:
    if not path.is_file():  # a pipe can be read only once
        return False
    with path.open("rb") as file:
        return file.read(8).startswith(np.lib.format.MAGIC_PREFIX)


def _read_text(path: Path) -> Array:
    from charset_normalizer import from_bytes

    from hdattention.model.reader.text import parse_numbers

    with path.open("rb") as file:
        data = file.read(MAX_TEXT_BYTES + 1)
    if data.startswith(b"\x80"):
        raise InputError(f"this is a pickle, which is never loaded; {_SAVE_AS}")
    if data.startswith((b"PK\x03\x04", b"\x1f\x8b")):
        raise InputError(f"this is an archive (such as .npz, .xlsx, .pt or .gz); {_SAVE_AS}")
    if len(data) > MAX_TEXT_BYTES:
        raise InputError(f"text is limited to {MAX_TEXT_BYTES // 10**6} MB; use numpy.save")
    # Numbers are in no language, so the sample is one character and the first valid encoding wins.
    text = str(from_bytes(data, steps=1, chunk_size=1, threshold=inf, cp_isolation=_CODES).best())
    if "\0" in text:
        raise InputError(f"this is neither .npy nor UTF-8 text; {_SAVE_AS}")
    values, lines = parse_numbers(text)
    bad = first_invalid(values)
    if bad is not None:
        raise InputError(
            f"line {lines[bad]}: an eigenvalue must be finite and not negative, not {values[bad]:g}"
        )
    return values


def _mapped(path: Path) -> Array:
    try:
        # Mapping the file checks its shape against its size before anything is allocated.
        array: Array = np.load(path, mmap_mode="r", allow_pickle=False)
    except (ValueError, EOFError, SyntaxError, tokenize.TokenError) as error:
        if "object" in str(error).lower():
            raise InputError("it holds Python objects, which need pickle; save floats") from None
        raise InputError("this .npy file is damaged or cut short") from None
    if array.dtype.kind not in "iufc":
        raise InputError(f"the array must hold numbers, not {array.dtype}")
    return array


def _eigenvalues_in(array: Array) -> Array:
    shape, array = array.shape, array.squeeze()
    if array.ndim == 2 and 0 < len(array) == array.shape[1] <= MAX_MATRIX_SIDE:
        return _eigenvalues(_real(array))
    if array.ndim > 1 or array.size > MAX_EIGENVALUES:
        raise InputError(
            f"the array must be a list of up to {MAX_EIGENVALUES} eigenvalues or a square matrix "
            f"of side up to {MAX_MATRIX_SIDE}, not of shape {shape}"
        )
    values = np.array(_real(array), dtype=float, ndmin=1)
    bad = first_invalid(values)
    if bad is not None:
        raise InputError(f"index {bad} must be finite and not negative, not {values[bad]:g}")
    return values


def _real(array: Array) -> Array:
    """`numpy.linalg.eig` gives complex numbers even for a symmetric matrix of low rank."""
    if array.dtype.kind != "c":
        return array
    if not np.all(np.abs(array.imag) <= ROUND_OFF * np.max(np.abs(array.real), initial=0.0)):
        raise InputError("the array must be real, but has imaginary parts beyond round-off")
    return array.real


def _eigenvalues(matrix: Array) -> Array:
    """Eigenvalues of a symmetric S ⪰ 0. Those within round-off of zero are zero: rank matters."""
    S, epsilon = check_finite("the matrix", np.array(matrix, float), inf), precision(matrix)
    S = check_symmetric("the matrix", S, epsilon, "; for a factor W, save W @ W.T")
    if not is_semidefinite(values := np.linalg.eigvalsh(S), epsilon):
        raise InputError(
            f"the matrix must be positive semidefinite, but has the eigenvalue {values[0]:g}"
        )
    return without_round_off(values, epsilon)
