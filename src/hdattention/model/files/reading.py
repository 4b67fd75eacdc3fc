"""The ways into a file, by what it should hold. Nothing is ever unpickled."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import inf
from pathlib import Path

import numpy as np

from hdattention.model import spectra
from hdattention.support.arrays import Array, check_finite, check_symmetric, precision
from hdattention.support.errors import InputError, check_path

MAX_MATRIX_SIDE = 10_000  # 800 MB in float64
MAX_TEXT_BYTES = 400 * 10**6  # 40 characters for each of the most eigenvalues
_NUMPY = (b"\x93NUMPY", b"PK\x03\x04")  # how .npy and .npz start
# Digits are the same in every code page, so the last two stand for all of those.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]


def read_eigenvalues(path: str | Path) -> Array:
    """The list in a text or NumPy file, or the eigenvalues of a symmetric matrix in the latter."""
    with _naming(path) as file:
        array = _load(file) if _is_numpy(file) else _read_text(file, "eigenvalue")
        if array.ndim == 2 and 2 <= len(array) == array.shape[1] <= MAX_MATRIX_SIDE:
            return _eigenvalues_of_matrix(array)
        if array.ndim != 1 or not 2 <= len(array) <= spectra.MAX_EIGENVALUES:
            raise InputError(
                f"it must hold 2 to {spectra.MAX_EIGENVALUES} eigenvalues, or a square matrix of "
                f"side up to {MAX_MATRIX_SIDE}, not an array of shape {array.shape}"
            )
        return np.array(array, float)


def read_covariance(path: str | Path) -> Array:
    """The variances in a text or NumPy file, or the covariance matrix in the latter."""
    with _naming(path) as file:
        return _load(file) if _is_numpy(file) else _read_text(file, "variance")


def read_array(path: str | Path) -> Array:
    """The real array in a NumPy file."""
    with _naming(path) as file:
        return _load(file)


@contextmanager
def _naming(path: str | Path) -> Iterator[Path]:
    """Name the file in every error."""
    file = check_path("the file", path, "a path")
    try:
        file.stat()
        yield file
    except OSError as error:
        raise InputError(f"{str(path)!r} cannot be read: {str(error.strerror).lower()}") from None
    except InputError as error:
        raise InputError(f"{str(path)!r}: {error}") from None


def _is_numpy(path: Path) -> bool:
    if not path.is_file():  # a pipe can be read only once
        return False
    with path.open("rb") as file:
        return file.read(np.lib.format.MAGIC_LEN).startswith(_NUMPY)


def _load(path: Path) -> Array:
    try:
        # Mapping a .npy file checks its shape against its size before anything is allocated.
        array = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(array, np.lib.npyio.NpzFile):
            with array as archive:
                (array,) = archive.values()
        array = array.squeeze()
    except Exception:  # damaged bytes make NumPy and zipfile raise errors of almost any class
        raise InputError("it must be one array of numbers, saved whole with numpy.save") from None
    if array.dtype.kind not in "iufc":
        raise InputError(f"the array must hold numbers, not {array.dtype}")
    # `numpy.linalg.eig` gives complex numbers even for a symmetric matrix of low rank.
    if array.dtype.kind == "c" and spectra.is_imaginary(array).any():
        raise InputError("the array must be real, but has imaginary parts beyond round-off")
    return array.real


def _eigenvalues_of_matrix(matrix: Array) -> Array:
    epsilon = precision(matrix)
    S = check_finite("the matrix", np.array(matrix, float), inf)
    S = check_symmetric("the matrix", S, epsilon, "; for a factor W, save W @ W.T")
    values = np.linalg.eigvalsh(S)
    if not spectra.is_semidefinite(values, epsilon):
        raise InputError(f"the matrix is not semidefinite: it has the eigenvalue {values[0]:g}")
    return spectra.matrix_without_round_off(values, S, epsilon, has_signs=True)


def _read_text(path: Path, noun: str) -> Array:
    from charset_normalizer import from_bytes

    from hdattention.model.files.text import read_numbers

    with path.open("rb") as file:
        data = file.read(MAX_TEXT_BYTES + 1)
    if len(data) > MAX_TEXT_BYTES:
        raise InputError(f"text is limited to {MAX_TEXT_BYTES // 10**6} MB; use numpy.save")
    # Numbers are in no language, so the sample is one character and the first valid encoding wins.
    matches = from_bytes(data, steps=1, chunk_size=1, threshold=inf, cp_isolation=_ENCODINGS)
    text = str(matches.best())
    if "\0" in text:
        raise InputError("this is not text, but perhaps a pickle or an archive; use numpy.save")
    return read_numbers(text, noun)
