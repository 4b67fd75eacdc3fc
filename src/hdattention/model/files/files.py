"""Read a target's eigenvalues from a file, never through pickle."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from math import inf
from pathlib import Path
from tokenize import TokenError

import numpy as np

from hdattention.model.spectra import (
    MAX_EIGENVALUES,
    ROUND_OFF,
    first_invalid,
    is_semidefinite,
    matrix_without_round_off,
)
from hdattention.support.arrays import Array, check_finite, check_symmetric, precision
from hdattention.support.errors import InputError, check_path, shown

MAX_MATRIX_SIDE = 10_000
MAX_TEXT_BYTES = 400 * 10**6
# Digits are the same in every code page, so the last two stand for all of those.
_CODES = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]


def read_eigenvalues(path: str | Path) -> Array:
    """The list in a text or NumPy file, or the eigenvalues of a symmetric matrix in the latter."""
    with _reading(path) as file:
        array = _numpy_array(file)
        advice = "save the eigenvalues with numpy.save, or as CSV"
        values = _read_text(file, advice) if array is None else _eigenvalues_in(array)
        if not 2 <= len(values) <= MAX_EIGENVALUES:
            raise InputError(f"a target has 2 to {MAX_EIGENVALUES} eigenvalues, not {len(values)}")
    return values


def read_array(path: str | Path) -> Array:
    """The real array in a NumPy file, or the list of numbers in a text file."""
    with _reading(path) as file:
        array = _numpy_array(file)
        advice = "save the array with numpy.save"
        return _read_text(file, advice) if array is None else _real(array.squeeze())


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


def _read_text(path: Path, advice: str) -> Array:
    from charset_normalizer import from_bytes

    from hdattention.model.files.text import parse_numbers

    with path.open("rb") as file:
        data = file.read(MAX_TEXT_BYTES + 1)
    if data.startswith(b"\x80"):
        raise InputError(f"this is a pickle, which is never loaded; {advice}")
    if data.startswith((b"PK\x03\x04", b"\x1f\x8b")):
        raise InputError(f"this is an archive (such as .xlsx, .pt or .gz); {advice}")
    if len(data) > MAX_TEXT_BYTES:
        raise InputError(f"text is limited to {MAX_TEXT_BYTES // 10**6} MB; use numpy.save")
    # Numbers are in no language, so the sample is one character and the first valid encoding wins.
    text = str(from_bytes(data, steps=1, chunk_size=1, threshold=inf, cp_isolation=_CODES).best())
    if "\0" in text:
        raise InputError(f"this is neither .npy nor UTF-8 text; {advice}")
    values, lines = parse_numbers(text)
    bad = first_invalid(values)
    if bad is not None:
        raise InputError(
            f"line {lines[bad]}: an eigenvalue must be finite and not negative, not {values[bad]:g}"
        )
    return values


def _numpy_array(path: Path) -> Array | None:
    """The array in a .npy file, or the only one in a .npz file. None for any other file."""
    if not path.is_file():  # a pipe can be read only once
        return None
    with path.open("rb") as file:
        start = file.read(8)
    if not (start.startswith(np.lib.format.MAGIC_PREFIX) or zipfile.is_zipfile(path)):
        return None
    try:
        # Mapping the file checks its shape against its size before anything is allocated.
        array = np.load(path, mmap_mode="r", allow_pickle=False)
        if not isinstance(array, np.ndarray):
            with array as archive:
                if not all(name.endswith(".npy") for name in archive.zip.namelist()):
                    return None
                if len(archive) != 1:
                    raise InputError(f"it must hold one array, not {shown(archive.files)}")
                (array,) = map(np.asarray, archive.values())
    except InputError:
        raise
    except (ValueError, EOFError, SyntaxError, TokenError, zipfile.BadZipFile, zlib.error) as error:
        if "object" in str(error).lower():
            raise InputError("it holds Python objects, which need pickle; save floats") from None
        raise InputError("this NumPy file is damaged or cut short") from None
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
    return matrix_without_round_off(values, S, epsilon, has_signs=True)
