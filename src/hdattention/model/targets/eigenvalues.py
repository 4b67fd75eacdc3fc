"""A target from the reader's own list of eigenvalues."""

from pathlib import Path

from numpy.typing import ArrayLike

from hdattention.model.spectra import MAX_EIGENVALUES, first_invalid, list_without_round_off
from hdattention.model.targets.discrete import Given
from hdattention.support.arrays import digest, frozen, real_array
from hdattention.support.errors import InputError, check_integer, check_name


class Eigenvalues(Given):
    """Any list of d non-negative eigenvalues, used as given: include the zeros.

    Round-off becomes zero, so that the eigenvalues of a matrix keep its rank: negative values
    within 1e-6 of the largest, and positive ones that are as small or lie far below all others.
    """

    def __init__(self, values: ArrayLike, *, name: str | None = None) -> None:
        self.name = check_name(name)
        array = real_array(values, "eigenvalues")
        if array is None or array.ndim != 1:
            raise InputError("eigenvalues must be a flat list of real numbers")
        check_integer("the number of eigenvalues", array.size, 2, MAX_EIGENVALUES)
        bad = first_invalid(array)
        if bad is not None:
            raise InputError(
                f"eigenvalue {bad + 1} must be finite and not negative, not {array[bad]:g}"
            )
        self.values = frozen(list_without_round_off(array))
        self.label = f"Eigenvalues({digest(self.values)})"

    @classmethod
    def from_file(cls, path: str | Path, *, name: str | None = None) -> "Eigenvalues":
        """Read a list from text or .npy, or the eigenvalues of a square matrix from .npy."""
        from hdattention.model.files.reading import read_eigenvalues

        return cls(read_eigenvalues(path), name=name)

    def __repr__(self) -> str:
        shown = [f"{value:.4g}" for value in self.values[:3]]
        if self.d > len(shown):
            shown.append("…")
        return f"Eigenvalues([{', '.join(shown)}], d={self.d})"
