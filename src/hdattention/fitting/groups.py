"""Which samples depend on each other, and so must be left out together."""

import heapq
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from hdattention.fitting import repeats
from hdattention.support.arrays import Array
from hdattention.support.errors import InputError


@dataclass(frozen=True, eq=False)
class Groups:
    """A partition of the samples.

    Attributes:
        numbers: each sample's group, from 0 on.
        named: whether the caller gave groups.
        repeated: the share of the samples that repeat or overlap another.
    """

    numbers: Array
    named: bool
    repeated: float

    @property
    def count(self) -> int:
        return int(self.numbers.max()) + 1

    def standard_error(self, values: Array) -> float:
        """That of the mean of a value for each sample, if only the groups are independent."""
        sums = np.bincount(self.numbers, values - values.mean())
        return math.sqrt(np.sum(sums**2) * self.count / (self.count - 1)) / len(values)

    def folds(self, most: int, lengths: Array) -> list[Array]:
        """The samples of each fold. Folds have whole groups, and are about equal in size.

        Among groups of one size the longest samples are dealt first. So the first folds have those
        that are hardest to leave out, and all have a like mixture.
        """
        sizes = np.bincount(self.numbers)
        longest = np.zeros(self.count)
        np.maximum.at(longest, self.numbers, lengths)
        loads = [(0, fold) for fold in range(min(most, self.count))]
        fold_of = np.empty(self.count, int)
        for group in np.lexsort((-longest, -sizes)):
            load, fold = loads[0]
            fold_of[group] = fold
            heapq.heapreplace(loads, (load + int(sizes[group]), fold))
        return [np.flatnonzero(fold_of[self.numbers] == fold) for fold in range(len(loads))]


def check_groups(groups: ArrayLike, n: int) -> Array:
    """The caller's names for the groups, as numbers from 0 on."""
    wanted = f"groups must be {n} numbers or strings, one for each sample"
    try:
        names = np.asarray(groups.cpu() if hasattr(groups, "cpu") else groups)
        missing = np.any(names != names)
        numbers = np.unique(names, return_inverse=True)[1]
    except (ValueError, TypeError):
        raise InputError(f"{wanted}, all of one kind and none missing") from None
    if names.shape != (n,):
        raise InputError(f"{wanted}, not of shape {names.shape}")
    if missing:
        raise InputError(f"{wanted}, with none missing")
    return numbers


def find_groups(x: Array, named: Array | None) -> Groups:
    """The `named` groups, or else those of overlapping samples, joined where they are copies."""
    numbers = _joined(repeats.runs(x) if named is None else named, repeats.copies(x))
    count = numbers.max() + 1
    if count == 1 and named is None:
        raise InputError("x must have samples that differ, but all nearly repeat each other")
    if count == 1:
        raise InputError("groups must name at least two that differ, so that one can be left out")
    return Groups(numbers, named is not None, repeated=1 - count / len(x) if named is None else 0.0)


def _joined(groups: Array, copies: Array) -> Array:
    """Join a group to another that has copies of most of its samples.

    Two texts that merely share a phrase stay apart, since a new text may well have it too.
    """
    originals = np.unique(copies, return_index=True)[1][copies]
    pairs, counts = np.unique([groups, groups[originals]], axis=1, return_counts=True)
    sizes = np.bincount(groups)
    first, second = pairs[:, 2 * counts > sizes[pairs[0]]]
    return repeats.components(len(sizes), first, second)[groups]
