"""What all targets with a finite list of eigenvalues share."""

from functools import cached_property

import numpy as np

from hdattention.support.arrays import Array, Labelled
from hdattention.support.errors import InputError

# The theory's time grows with the number of atoms, and these trade that time for accuracy.
_EXACT_ATOMS = 400  # a list with no more different values is kept as it is
_EXACT_HEAD = 150  # of a longer one, the largest values that are kept as they are
_BIN_GROWTH = 0.08  # a bin's size over its index, so that a power law varies alike within each
_LEAST_BINS = 40  # however far down the list
_EQUAL = 1e-12  # a bin whose values spread by less than this share is one atom


class Discrete:
    """A target given by its d eigenvalues, `values`, largest first."""

    values: Array
    symmetric = True
    semidefinite = True
    factored = False
    sides = 0  # how many independent factors it has

    @cached_property
    def atoms(self) -> tuple[Array, Array]:
        """Positions and weights that stand for μ0; see `_compress`."""
        return _compress(self.values)

    @cached_property
    def mean(self) -> float:
        return float(self.atoms[1] @ self.atoms[0])

    @cached_property
    def second_moment(self) -> float:
        return float(self.atoms[1] @ self.atoms[0] ** 2)

    @cached_property
    def rank(self) -> float:
        return float(np.count_nonzero(self.values) / len(self.values))

    @cached_property
    def support(self) -> Array:
        """The pieces of μ0 in ascending order, a row (low, high) each."""
        return np.column_stack([self.atoms[0]] * 2)

    @cached_property
    def law(self) -> tuple[float, Array, Array]:
        """μ0 as the kernels take it: no κ0, and the atoms."""
        return 0.0, *self.atoms

    @cached_property
    def kurtosis(self) -> float:
        return kurtosis(self.values)

    def sample(self, d: int, rng: np.random.Generator) -> Array:
        """One d × d target with these eigenvalues and uniformly random eigenvectors."""
        self._check_dimension(d)
        basis = np.linalg.qr(rng.standard_normal((d, d)))[0]
        return (basis * self.values) @ basis.T

    def _check_dimension(self, d: int) -> None:
        if d != len(self.values):
            raise InputError(f"d must be {len(self.values)}, the target's own dimension, not {d}")


class Given(Discrete, Labelled):
    """A target from the reader's own array."""

    @property
    def d(self) -> int:
        return len(self.values)

    def columns(self) -> dict[str, str | float]:
        return {"target": self.label, "d": self.d}


def kurtosis(values: Array) -> float:
    """6 Σs⁴/(Σs²)², the excess kurtosis of a token's score with itself under these eigenvalues."""
    if not values.any():
        return 0.0
    squares = np.square(values / np.abs(values).max())  # scaled, so that s⁴ cannot overflow
    return float(6 * squares @ squares / squares.sum() ** 2)


def _compress(values: Array) -> tuple[Array, Array]:
    """A few hundred weighted atoms for a descending list of any length.

    The largest values and zero stay exact. The rest go into bins that grow with the index, and
    each bin becomes its two-point Gauss rule, which keeps its first three moments.
    """
    different = 1 + np.count_nonzero(np.diff(values))
    if different <= _EXACT_ATOMS:
        positions, counts = np.unique(values, return_counts=True)
        return positions, counts / len(values)
    positive = np.count_nonzero(values)
    atoms = [(value, 1.0) for value in values[:_EXACT_HEAD]]
    if positive < len(values):
        atoms.append((0.0, float(len(values) - positive)))
    start = _EXACT_HEAD
    while start < positive:
        size = max(2, int(min(_BIN_GROWTH * start, positive / _LEAST_BINS)))
        atoms += _gauss_rule(values[start : min(start + size, positive)])
        start += size
    positions, counts = zip(*sorted(atoms), strict=True)
    return np.array(positions), np.array(counts) / len(values)


def _gauss_rule(values: Array) -> list[tuple[float, float]]:
    """Two positions, each with a count, that have the number and first three moments of these."""
    centre, spread = values.mean(), values.std()
    if spread <= _EQUAL * centre:
        return [(centre, len(values))]
    standard = (values - centre) / spread
    skew = np.mean(standard * standard * standard)  # a power of 3 is far slower
    # The nodes are the roots of z² − skew · z − 1, the orthogonal polynomial of degree 2.
    nodes = skew / 2 + np.array([-1, 1]) * np.sqrt(1 + skew**2 / 4)
    return [(centre + spread * node, len(values) / (1 + node**2)) for node in nodes]
