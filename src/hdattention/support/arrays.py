"""Arrays, and the one way in for those that a caller hands over."""

import hashlib
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hdattention.support.errors import InputError

Array = NDArray[Any]

# The machine epsilons of the types that are shorter than float64.
_EPSILONS = {"float16": 2.0**-10, "bfloat16": 2.0**-7, "float32": 2.0**-23}
_FLOAT64_EPSILON = 2.0**-52
# Round-off may leave a symmetric matrix this many epsilons from its transpose, relative to its
# largest entry. At least about as many of float32 are allowed, since it may once have been that.
_ROUNDINGS = 8
_LEAST_ASYMMETRY = 1e-6


def real_array(values: Any, name: str = "the array", *, compact: bool = False) -> Array | None:
    """A float64 copy of `values`, or None if they are ragged or not real numbers.

    It takes NumPy, pandas and sparse arrays, torch tensors (with a gradient, on a device, of any
    precision), and lists of these. Masked or missing entries are refused under `name`.

    With `compact`, floats of 32 bits or fewer come back as float32, and nothing is copied that
    need not be: the result may be the caller's own memory, so do not write to it or keep it.
    """
    try:
        array = np.asarray(_unwrapped(values, name))
        if array.dtype == object:  # as from pandas' nullable columns
            array = _from_objects(array, name)
    except InputError:
        raise
    except (ValueError, TypeError, RuntimeError, OverflowError):
        return None
    if array.dtype == bool or not np.can_cast(array.dtype, float, "same_kind"):
        return None
    if compact and array.dtype.name in _EPSILONS:
        return array.astype(np.float32, copy=False)
    return array.astype(float, copy=not compact)


def _from_objects(array: Array, name: str) -> Array:
    """`array` as floats if every entry is a real number, and otherwise as it is."""
    kinds = set(map(type, array.flat))
    if any(kind.__name__ == "NAType" for kind in kinds):
        raise InputError(f"{name} has missing entries; drop them or fill them in first")
    if all(issubclass(kind, Real) and kind is not bool for kind in kinds):
        return array.astype(float)
    return array


def _unwrapped(values: Any, name: str) -> Any:
    """`values` in a form that `np.asarray` reads without loss."""
    if isinstance(values, list | tuple):
        if set(map(type, values)) <= {float, int}:  # a long list of numbers needs no second look
            return values
        return [_unwrapped(part, name) for part in values]
    if np.ma.is_masked(values):
        raise InputError(f"{name} has masked entries; drop them or fill them in first")
    if callable(getattr(values, "detach", None)):  # a torch tensor
        tensor = values.detach().cpu().to_dense()
        if tensor.is_floating_point() and tensor.element_size() < 4:
            tensor = tensor.float()  # NumPy has no bfloat16
        return tensor.numpy(force=True)
    if hasattr(values, "toarray"):  # a sparse array
        return values.toarray()
    return values


def shaped_array(name: str, values: Any, wanted: str, fits: Callable[..., object]) -> Array:
    """`values` as by `real_array`, if they are finite and `fits(*shape)`, as `wanted` says."""
    array = real_array(values, name)
    try:
        if array is not None and fits(*array.shape):
            return check_finite(name, array)
    except TypeError:  # `fits` takes another number of axes
        pass
    found = "" if array is None else f", not of shape {array.shape}"
    raise InputError(f"{name} must be {wanted}{found}")


def precision(values: Any) -> float:
    """The machine epsilon of the type that `values` are held in, before `real_array` widens it."""
    while isinstance(values, list | tuple) and values:
        values = values[0]
    # An array or a tensor has one type, and a table one for each column.
    kinds = [values.dtype] if hasattr(values, "dtype") else getattr(values, "dtypes", [])
    names = [str(getattr(kind, "name", kind)).removeprefix("torch.").lower() for kind in kinds]
    return max((_EPSILONS[name] for name in names if name in _EPSILONS), default=_FLOAT64_EPSILON)


def check_finite(name: str, array: Array, largest: float = 1e30) -> Array:
    """Return `array` if all of its entries are below `largest` in size."""
    lowest, highest = float(array.min(initial=0)), float(array.max(initial=0))
    if -largest < lowest and highest < largest:  # which NaN fails
        return array
    place = np.argwhere(~(np.abs(array, dtype=float) < largest))[0]
    value = array[tuple(place)]
    wanted = f"below {largest:g} in size" if np.isfinite(value) else "finite"
    raise InputError(f"{name} must be {wanted}, but entry {place.tolist()} is {value:g}")


def is_symmetric(matrix: Array, epsilon: float = 0.0) -> bool:
    """Whether `matrix` is, up to the round-off of float32 or of a coarser `epsilon`."""
    allowed = max(_LEAST_ASYMMETRY, _ROUNDINGS * epsilon) * np.abs(matrix).max()
    return bool(np.abs(matrix - matrix.T).max() <= allowed)


def check_symmetric(name: str, matrix: Array, epsilon: float = 0.0, advice: str = "") -> Array:
    """Return the symmetric part of `matrix`, if the rest is round-off."""
    if not is_symmetric(matrix, epsilon):
        i, j = np.unravel_index(np.abs(matrix - matrix.T).argmax(), matrix.shape)
        raise InputError(
            f"{name} must be symmetric, but entry [{i}, {j}] is {matrix[i, j]:g} and [{j}, {i}] is "
            f"{matrix[j, i]:g}{advice}"
        )
    return matrix / 2 + matrix.T / 2


def frozen(array: Array) -> Array:
    """`array`, made read-only: parts of a problem are values."""
    array.flags.writeable = False
    return array


class Labelled:
    """A value that holds arrays. Its `label` tells it from all others."""

    label: str

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Labelled) and self.label == other.label

    def __hash__(self) -> int:
        return hash(self.label)


def digest(array: Array) -> str:
    """Sixteen hex digits that stand for the entries of `array`."""
    return hashlib.sha256(np.ascontiguousarray(array, "<f8").data).hexdigest()[:16]
