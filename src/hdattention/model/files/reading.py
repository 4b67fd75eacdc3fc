"""The ways into a file, by what it should hold. Each error names the file."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import inf
from pathlib import Path

from hdattention.model.files.numpy_files import eigenvalues_in, load_array, real_part
from hdattention.model.spectra import MAX_EIGENVALUES, first_invalid
from hdattention.support.arrays import Array
from hdattention.support.errors import InputError, check_path

MAX_TEXT_BYTES = 400 * 10**6  # 40 characters for each of the most eigenvalues
_PICKLE = b"\x80"
_ARCHIVES = (b"PK\x03\x04", b"\x1f\x8b")  # zip and gzip
# Digits are the same in every code page, so the last two stand for all of those.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]


def read_eigenvalues(path: str | Path) -> Array:
    """The list in a text or NumPy file, or the eigenvalues of a symmetric matrix in the latter."""
    with _naming(path) as file:
        array = load_array(file)
        values = _read_list(file, "eigenvalue") if array is None else eigenvalues_in(array)
        if not 2 <= len(values) <= MAX_EIGENVALUES:
            raise InputError(f"a target has 2 to {MAX_EIGENVALUES} eigenvalues, not {len(values)}")
    return values


def read_covariance(path: str | Path) -> Array:
    """The variances in a text or NumPy file, or the covariance matrix in the latter."""
    with _naming(path) as file:
        array = load_array(file)
        return _read_list(file, "variance") if array is None else real_part(array.squeeze())


def read_array(path: str | Path, what: str) -> Array:
    """The real array in a NumPy file. `what` it is, such as "a matrix", goes into the error."""
    with _naming(path) as file:
        array = load_array(file)
        if array is None:
            raise InputError(f"this is no NumPy file, and {what} must be saved with numpy.save")
        return real_part(array.squeeze())


@contextmanager
def _naming(path: str | Path) -> Iterator[Path]:
    file = check_path("the file", path, "a path")
    try:
        file.stat()
        yield file
    except OSError as error:
        raise InputError(f"{str(path)!r} cannot be read: {str(error.strerror).lower()}") from None
    except InputError as error:
        raise InputError(f"{str(path)!r}: {error}") from None


def _read_list(path: Path, noun: str) -> Array:
    """The numbers in a text file, each of which is a `noun`."""
    from charset_normalizer import from_bytes

    from hdattention.model.files.text import read_numbers

    with path.open("rb") as file:
        data = file.read(MAX_TEXT_BYTES + 1)
    advice = f"save the {noun}s with numpy.save, or as CSV"
    if data.startswith(_PICKLE):
        raise InputError(f"this is a pickle, which is never loaded; {advice}")
    if data.startswith(_ARCHIVES):
        raise InputError(f"this is an archive (such as .xlsx, .pt or .gz); {advice}")
    if len(data) > MAX_TEXT_BYTES:
        raise InputError(f"text is limited to {MAX_TEXT_BYTES // 10**6} MB; use numpy.save")
    # Numbers are in no language, so the sample is one character and the first valid encoding wins.
    matches = from_bytes(data, steps=1, chunk_size=1, threshold=inf, cp_isolation=_ENCODINGS)
    text = str(matches.best())
    if "\0" in text:
        raise InputError(f"this is neither .npy nor text; {advice}")

    values, lines = read_numbers(text, noun)
    bad = first_invalid(values)
    if bad is not None:
        raise InputError(
            f"line {lines[bad]}: {noun}s must be finite and not negative, not {values[bad]:g}"
        )
    return values
