"""The spectral terms of the weight error, measured on a trained matrix."""

import dataclasses
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from hdattention.support.arrays import Array, check_symmetric, precision, shaped_array
from hdattention.support.errors import InputError, check_integer, check_number

_SINGLE_SUMS = 1.25e-6  # the precision of a matrix that was multiplied out in float32
_LEAST_GAIN = 1e-50


@dataclass(frozen=True)
class MeasuredTerms:
    """Parts of the weight error E_w = ‖S/η − S0‖²/d. They sum to it exactly.

    Write S/η = P + B and S0 = P0 + B0, where P and P0 hold the k largest eigenvalues of each.
    Times the `sensitivity` of `decompose`, the first three compare with its own terms.

    Attributes:
        overfitting: ‖B‖²/d, the learned bulk.
        underfitting: ‖B0‖²/d, the target's modes that have no outlier.
        approximation: ‖P − P0‖²/d, the error in the outliers' sizes and directions.
        cross: −2 Tr(B S0 + P B0)/d, the signal outside the matched modes, which the theory's
            split neglects. It is never positive if neither matrix has a negative eigenvalue.
    """

    overfitting: float
    underfitting: float
    approximation: float
    cross: float

    def row(self) -> dict[str, float]:
        """The fields as a dict, for building tables."""
        return dataclasses.asdict(self)


def measure_terms(
    query_key: ArrayLike, target: ArrayLike, *, outliers: int, eta: float = 1.0
) -> MeasuredTerms:
    """Split the weight error of a trained matrix, from its eigenvalues and eigenvectors.

    Args:
        query_key: S, symmetric, (d, d).
        target: S0, symmetric, (d, d).
        outliers: k, how many of the largest eigenvalues of S count as learned modes: those
            above the edge of its bulk.
        eta: η, the gain by which S is divided.
    """
    S, S0 = _symmetric("query_key", query_key), _symmetric("target", target)
    if S.shape != S0.shape:
        raise InputError(f"target must have the shape of query_key, {S.shape}, not {S0.shape}")
    d = len(S)
    k = check_integer("outliers", outliers, 0, d)
    P, B = _split(S / check_number("eta", eta, _LEAST_GAIN), k)
    P0, B0 = _split(S0, k)
    return MeasuredTerms(
        overfitting=float(np.sum(B**2)) / d,
        underfitting=float(np.sum(B0**2)) / d,
        approximation=float(np.sum((P - P0) ** 2)) / d,
        cross=-2 * float(np.vdot(B, S0) + np.vdot(P, B0)) / d,
    )


def _split(matrix: Array, k: int) -> tuple[Array, Array]:
    """The parts of a symmetric matrix along its k largest eigenvalues and along the rest."""
    values, vectors = np.linalg.eigh(matrix)
    top = np.arange(len(values)) >= len(values) - k
    return (vectors * (values * top)) @ vectors.T, (vectors * (values * ~top)) @ vectors.T


def _symmetric(name: str, value: ArrayLike) -> Array:
    matrix = shaped_array(name, value, "a square matrix of real numbers", lambda d, e: d == e > 0)
    epsilon = max(precision(value), _SINGLE_SUMS)
    return check_symmetric(name, matrix, epsilon, "; an untied student's matrix is not")
