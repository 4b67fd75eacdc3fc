"""The law μ0 of the target's eigenvalues.

Theory reads a target through `mean`, `second_moment`, `rank`, `support`, `stieltjes` and
`potential`. Training reads it through `sample`. `d` is the target's own dimension, or None.
"""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hdattention.errors import InputError, check_integer, check_number

Array = NDArray[Any]

MAX_EIGENVALUES = 10**7
_EXACT_ATOMS = 400
_EXACT_HEAD = 150
_BIN_GROWTH = 0.08
_ROUND_OFF = 1e-6


@dataclass(frozen=True)
class MarchenkoPastur:
    """S0 = W0 W0ᵀ/√(p0 d), with W0 a Gaussian d × p0 matrix and `kappa0` = p0/d."""

    kappa0: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "kappa0", check_number("kappa0", self.kappa0, 1e-6, 1e3))

    @property
    def d(self) -> None:
        return None

    @property
    def mean(self) -> float:
        return self.kappa0**0.5

    @property
    def second_moment(self) -> float:
        return 1 + self.kappa0

    @property
    def rank(self) -> float:
        return min(self.kappa0, 1.0)

    @property
    def bulk(self) -> tuple[float, float]:
        """The ends of the continuous part."""
        centre = self.mean + 1 / self.mean
        return centre - 2, centre + 2

    @cached_property
    def support(self) -> Array:
        """The pieces of μ0 in ascending order, a row (low, high) each."""
        return np.array([(0.0, 0.0), self.bulk] if self.kappa0 < 1 else [self.bulk])

    def stieltjes(self, w: Array) -> tuple[Array, Array]:
        """G0(w) = ∫ μ0(ds)/(w − s) and its derivative, for complex w with Im w ≥ 0."""
        (a, b), r = self.bulk, self.mean
        root = np.sqrt(w - a) * np.sqrt(w - b)
        plus, minus = w + 1 / r - r + root, w + 1 / r - r - root
        # plus · minus = 4w/r: dividing by the larger keeps the digits near the atom at zero.
        stable = np.abs(plus) >= np.abs(minus)
        G = np.where(stable, 2, r * minus) / np.where(stable, plus, 2 * w)
        return G, -G * (1 - G / r) / root

    def potential(self, w: Array) -> Array:
        """∫ log(w − s) μ0(ds), for Im w > 0."""
        G = self.stieltjes(w)[0]
        return w * G - 1 - np.log(G) + self.kappa0 * np.log(1 - G / self.mean)

    def sample(self, d: int, rng: np.random.Generator) -> Array:
        """One d × d target, with p0 = κ0 d rounded."""
        p0 = round(self.kappa0 * d)
        if p0 < 1:
            raise InputError(f"d = {d} leaves no column for a target with kappa0 = {self.kappa0:g}")
        W0 = rng.standard_normal((d, p0))
        return W0 @ W0.T / np.sqrt(p0 * d)


class _Discrete:
    """A target given by its d eigenvalues, `values`, largest first."""

    values: Array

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

    def stieltjes(self, w: Array) -> tuple[Array, Array]:
        """G0(w) = mean(1/(w − s_i)) and its derivative, for complex w with Im w ≥ 0."""
        positions, weights = self.atoms
        inverse = 1 / (np.asarray(w)[..., None] - positions)
        return inverse @ weights, -(inverse * inverse) @ weights

    def potential(self, w: Array) -> Array:
        """∫ log(w − s) μ0(ds), for Im w > 0."""
        positions, weights = self.atoms
        return np.log(np.asarray(w)[..., None] - positions) @ weights

    def sample(self, d: int, rng: np.random.Generator) -> Array:
        """One d × d target with these eigenvalues and uniformly random eigenvectors."""
        if d != len(self.values):
            raise InputError(f"d must be {len(self.values)}, the target's own dimension, not {d}")
        basis = np.linalg.qr(rng.standard_normal((d, d)))[0]
        return (basis * self.values) @ basis.T


@dataclass(frozen=True)
class PowerLaw(_Discrete):
    """Eigenvalues s_i ∝ i^−γ for i = 1…d and γ > 1/2, scaled to Q0 = 1."""

    gamma: float
    d: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "gamma", check_number("gamma", self.gamma, 0.5, 10, above=True))
        object.__setattr__(self, "d", check_integer("d", self.d, 2, MAX_EIGENVALUES))

    @cached_property
    def values(self) -> Array:  # type: ignore[override]
        values = np.arange(1, self.d + 1) ** -self.gamma
        values /= np.sqrt(np.mean(values**2))
        values.flags.writeable = False
        return values

    def __reduce__(self) -> tuple[type, tuple[float, int]]:
        return PowerLaw, (self.gamma, self.d)  # workers need not be sent a million cached values


class Eigenvalues(_Discrete):
    """Any list of d non-negative eigenvalues, used as given: include the zeros.

    Negative values within 1e-6 of the largest are round-off and become zero.
    """

    def __init__(self, values: ArrayLike) -> None:
        try:
            array = np.asarray(values)
        except ValueError:
            array = np.asarray(None)
        if array.dtype.kind not in "iuf" or array.ndim != 1:
            raise InputError("eigenvalues must be a flat list of real numbers")
        check_integer("the number of eigenvalues", array.size, 2, MAX_EIGENVALUES)
        array = array.astype(float)
        bad = first_invalid(array)
        if bad is not None:
            raise InputError(
                f"eigenvalue {bad + 1} must be finite and not negative, not {array[bad]:g}"
            )
        self.values = np.sort(np.maximum(array, 0) + 0.0)[::-1].copy()
        self.values.flags.writeable = False

    @classmethod
    def from_file(cls, path: str | Path) -> "Eigenvalues":
        """Read a list from text or .npy, or the eigenvalues of a square matrix from .npy."""
        from hdattention.spectra.files import read_eigenvalues

        return cls(read_eigenvalues(path))

    @property
    def d(self) -> int:
        return len(self.values)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Eigenvalues) and np.array_equal(self.values, other.values)

    def __hash__(self) -> int:
        return hash(self.values.tobytes())

    def __repr__(self) -> str:
        head = ", ".join(f"{value:.4g}" for value in self.values[:3])
        return f"Eigenvalues([{head}{', …' if self.d > 3 else ''}], d={self.d})"


Target = MarchenkoPastur | PowerLaw | Eigenvalues


def first_invalid(values: Array) -> int | None:
    """The index of the first value that is not finite, or is negative beyond round-off."""
    finite = np.isfinite(values)
    bad = ~finite | (values < -_ROUND_OFF * np.max(values[finite], initial=0.0))
    return int(np.argmax(bad)) if bad.any() else None


def _compress(values: Array) -> tuple[Array, Array]:
    """A few hundred weighted atoms for a descending list of any length.

    The largest values and zero stay exact. The rest go into bins that grow with the index, and
    each bin becomes its two-point Gauss rule, which keeps its first three moments.
    """
    positions, counts = np.unique(values, return_counts=True)
    if len(positions) <= _EXACT_ATOMS:
        return positions, counts / len(values)
    positive = np.count_nonzero(values)
    atoms = [(value, 1.0) for value in values[:_EXACT_HEAD]]
    if positive < len(values):
        atoms.append((0.0, float(len(values) - positive)))
    start = _EXACT_HEAD
    while start < positive:
        size = max(2, int(min(_BIN_GROWTH * start, positive / 40)))
        group = values[start : min(start + size, positive)]
        start += size
        centre, spread = group.mean(), group.std()
        if spread <= 1e-12 * centre:
            atoms.append((centre, len(group)))
            continue
        skew = np.mean(((group - centre) / spread) ** 3)
        for node in skew / 2 + np.array([-1, 1]) * np.sqrt(1 + skew**2 / 4):
            atoms.append((centre + spread * node, len(group) / (1 + node**2)))
    table = np.array(sorted(atoms))
    return table[:, 0].copy(), table[:, 1] / len(values)
