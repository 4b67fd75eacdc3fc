"""The array in a .npy or .npz file, and the eigenvalues that it stands for."""

import zipfile
import zlib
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
from hdattention.support.errors import InputError, shown

MAX_MATRIX_SIDE = 10_000  # 800 MB in float64
_DAMAGE = (ValueError, EOFError, SyntaxError, TokenError, zipfile.BadZipFile, zlib.error)


def load_array(path: Path) -> Array | None:
    """The array in a .npy file, or the only one in a .npz file. None for any other file."""
    if not path.is_file():  # a pipe can be read only once
        return None
    with path.open("rb") as file:
        is_npy = file.read(np.lib.format.MAGIC_LEN).startswith(np.lib.format.MAGIC_PREFIX)
    if not (is_npy or zipfile.is_zipfile(path)):
        return None
    try:
        # Mapping the file checks its shape against its size before anything is allocated.
        array = np.load(path, mmap_mode="r", allow_pickle=False) if is_npy else _only_array(path)
    except InputError:
        raise
    except _DAMAGE as error:
        if "object" in str(error).lower():
            raise InputError("it holds Python objects, which need pickle; save floats") from None
        raise InputError("this NumPy file is damaged or cut short") from None
    if array is not None and array.dtype.kind not in "iufc":
        raise InputError(f"the array must hold numbers, not {array.dtype}")
    return array


def eigenvalues_in(array: Array) -> Array:
    """The entries of a list, or the eigenvalues of a square matrix."""
    squeezed = array.squeeze()
    if squeezed.ndim == 2 and 0 < len(squeezed) == squeezed.shape[1] <= MAX_MATRIX_SIDE:
        return _eigenvalues_of_matrix(real_part(squeezed))
    if squeezed.ndim > 1 or array.size > MAX_EIGENVALUES:
        raise InputError(
            f"the array must be a list of up to {MAX_EIGENVALUES} eigenvalues or a square matrix "
            f"of side up to {MAX_MATRIX_SIDE}, not of shape {array.shape}"
        )
    values = np.array(real_part(squeezed), dtype=float, ndmin=1)
    bad = first_invalid(values)
    if bad is not None:
        raise InputError(f"index {bad} must be finite and not negative, not {values[bad]:g}")
    return values


def real_part(array: Array) -> Array:
    """`numpy.linalg.eig` gives complex numbers even for a symmetric matrix of low rank."""
    if array.dtype.kind != "c":
        return array
    if not np.all(np.abs(array.imag) <= ROUND_OFF * np.max(np.abs(array.real), initial=0.0)):
        raise InputError("the array must be real, but has imaginary parts beyond round-off")
    return array.real


def _only_array(path: Path) -> Array | None:
    """None for a zip file of another kind, such as a spreadsheet."""
    with zipfile.ZipFile(path) as zipped:
        if not all(name.endswith(".npy") for name in zipped.namelist()):
            return None
    with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        if len(archive.files) != 1:
            raise InputError(f"it must hold one array, not {shown(archive.files)}")
        return np.asarray(archive[archive.files[0]])


def _eigenvalues_of_matrix(matrix: Array) -> Array:
    epsilon = precision(matrix)
    S = check_finite("the matrix", np.array(matrix, float), inf)
    S = check_symmetric("the matrix", S, epsilon, "; for a factor W, save W @ W.T")
    values = np.linalg.eigvalsh(S)
    if not is_semidefinite(values, epsilon):
        raise InputError(
            f"the matrix must be positive semidefinite, but has the eigenvalue {values[0]:g}"
        )
    return matrix_without_round_off(values, S, epsilon, has_signs=True)
