"""A head's inputs and attention on text, in coordinates that hold from one call to the next."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from hdattention.jobs.progress import progress
from hdattention.model.positions import Rotary
from hdattention.pretrained.layouts import Layout
from hdattention.pretrained.passages import PASSAGES, Passages
from hdattention.pretrained.running import language_model
from hdattention.pretrained.stored import digest
from hdattention.support import arrays
from hdattention.support.arrays import Array
from hdattention.support.errors import InputError, check_choice, check_integer

if TYPE_CHECKING:
    from hdattention.pretrained.language_model import LanguageModel

Place = tuple[int, int]  # a layer, and a head in it
# Gives a table for each name: from the store, or else from a function of the missing ones' indices.
Keep = Callable[[list[str], Callable[[list[int]], Iterable[pd.DataFrame]]], list[pd.DataFrame]]

# As one long text, the passages show the late positions of a piece as well as the early ones.
_REFERENCE = "\n\n".join(PASSAGES)
# A share of the largest second moment: far below any that matters, and far above the square of
# float32's round-off. It orders the directions that a short text leaves empty.
_TIE_BREAK = 1e-9


@dataclass(frozen=True, eq=False, repr=False)
class Samples:
    """Windows of T successive tokens, as one head saw them. It unpacks as `x, labels`.

    Attributes:
        x: the head's inputs times `basis`, (n, T, d). They are neither centred nor scaled.
        labels: its attention within each window, (n, T, T).
        groups: the place in the list of each window's passage, (n,). A copy counts as the first.
        basis: the projection, (the model's d, d), which `basis=` takes back; None if there is none.
        rotary: the model's rotary positions, as `hd.fit` takes them, or None.
        caveats: sentences that say where `rotary` differs from the model's own.
    """

    x: np.ndarray
    labels: np.ndarray
    groups: np.ndarray
    basis: np.ndarray | None
    rotary: Rotary | None
    caveats: tuple[str, ...]

    def __iter__(self) -> Iterator[np.ndarray]:
        return iter((self.x, self.labels))

    def __getitem__(self, index: int) -> np.ndarray:
        return (self.x, self.labels)[index]

    def __len__(self) -> int:
        return 2

    def __repr__(self) -> str:
        n, T, d = self.x.shape
        return f"Samples(n={n}, T={T}, d={d}, groups={len(np.unique(self.groups))})"


class Sampler:
    """Takes samples on `passages`. The model is loaded only if `keep` lacks a part of them."""

    def __init__(self, layout: Layout, passages: Passages, keep: Keep) -> None:
        self._layout, self._passages, self._keep = layout, passages, keep
        self._texts = list(passages.values())

    def samples(
        self, places: list[Place], T: int, d: int | None, basis: ArrayLike | str | None
    ) -> list[Samples]:
        """Those of each place, from one pass over the text."""
        bases = self._bases(sorted({layer for layer, _ in places}), d, basis)
        text_name = digest(*self._texts)
        distinct, names = list(dict.fromkeys(places)), []
        for layer, head in distinct:
            coordinates = arrays.digest(bases[layer]) if bases else None
            names.append(f"samples {(layer, head, T)} {coordinates} {text_name}")

        def compute(missing: list[int]) -> list[pd.DataFrame]:
            return self._tables([distinct[i] for i in missing], T, bases)

        tables = dict(zip(distinct, self._keep(names, compute), strict=True))
        return [self._unpacked(tables[layer, head], T, bases.get(layer)) for layer, head in places]

    @cached_property
    def _model(self) -> "LanguageModel":
        return language_model(self._layout)

    def _tables(self, places: list[Place], T: int, bases: dict[int, Array]) -> list[pd.DataFrame]:
        """A record is a table, so a token, its row of the label and its text go in one column."""
        pieces = [
            (which_text, ids)
            for which_text, text in enumerate(self._texts)
            for ids in self._model.windowed_pieces(text, T)
        ]
        if not pieces:
            raise InputError(f"text must have a passage of at least {T} tokens")
        rows: dict[Place, list[Array]] = {place: [] for place in places}
        with progress("reading", sum(len(ids) for _, ids in pieces)) as advance:
            for which_text, ids in pieces:
                windows = self._model.windows(ids, places, T)
                for (layer, head), (x, labels) in zip(places, windows, strict=True):
                    tokens = x @ bases[layer] if bases else x
                    numbers = np.full((len(x), T, 1), which_text)
                    packed = np.dstack([tokens, labels, numbers]).astype(np.float32)
                    rows[layer, head].append(packed.ravel())
                advance(len(ids))
        return [pd.DataFrame({"value": np.concatenate(rows[place])}) for place in places]

    def _unpacked(self, table: pd.DataFrame, T: int, basis: Array | None) -> Samples:
        size = self._layout.d if basis is None else basis.shape[1]
        rows = table["value"].to_numpy().reshape(-1, T, size + T + 1)
        x, labels, which_text = np.dsplit(rows, [size, size + T])
        first_copies = {text: number for number, text in reversed(self._passages.items())}
        numbers = np.array([first_copies[text] for text in self._texts])
        groups = numbers[which_text[:, 0, 0].astype(int)]
        caveats = self._layout.rotary_caveats()
        return Samples(x.copy(), labels.copy(), groups, basis, self._rotary, caveats)

    def _bases(
        self, layers: list[int], d: int | None, basis: ArrayLike | str | None
    ) -> dict[int, Array]:
        """Each layer's projection. There are none if the inputs stay as they are."""
        full = self._layout.d
        if d is not None:
            d = check_integer("d", d, 1, full)
        if basis is None:
            return {} if d is None else self._leading_bases([_REFERENCE], layers, d)
        if isinstance(basis, str):
            check_choice("basis", basis, ["text"])
            if d is None:
                raise InputError("basis 'text' needs d, the number of directions to keep")
            return self._leading_bases(self._texts, layers, d)

        def fits(rows: int, columns: int) -> bool:
            return rows == full and 1 <= columns <= full and d in (None, columns)

        wanted = f"'text', or an array of shape ({full}, {d or 'd'}) as `samples.basis` is"
        given = arrays.shaped_array("basis", basis, wanted, fits).astype(np.float32, order="C")
        return dict.fromkeys(layers, given)

    def _leading_bases(self, texts: list[str], layers: list[int], d: int) -> dict[int, Array]:
        """For each layer, the d leading directions of its inputs on `texts`."""
        full = self._layout.d

        def compute(missing: list[int]) -> list[pd.DataFrame]:
            moments = np.zeros((len(missing), full, full))
            for inputs in self._model.inputs(texts, [layers[i] for i in missing]):
                for moment, x in zip(moments, inputs, strict=True):
                    rows = x.astype(float)
                    moment += rows.T @ rows
            return [pd.DataFrame({"value": _leading(moment, d).ravel()}) for moment in moments]

        tables = self._keep([f"basis {layer} {d} {digest(*texts)}" for layer in layers], compute)
        bases = [table["value"].to_numpy().reshape(full, d).copy() for table in tables]
        return dict(zip(layers, bases, strict=True))

    @cached_property
    def _rotary(self) -> Rotary | None:
        if self._layout.positions != "rotary":
            return None

        def compute(_: list[int]) -> list[pd.DataFrame]:
            base, columns = self._model.rotation()
            return [pd.DataFrame({"base": [float(base)], "fraction": [columns / self._layout.p]})]

        (table,) = self._keep(["rotary"], compute)
        base, fraction = table.iloc[0]
        return Rotary(base, fraction) if fraction > 0 else None


def _leading(moment: Array, count: int) -> Array:
    """The eigenvectors with the largest eigenvalues, largest first, as columns."""
    tie_break = _TIE_BREAK * moment.max() * np.diag(np.linspace(1, 0, len(moment)))
    directions = np.fliplr(np.linalg.eigh(moment + tie_break).eigenvectors)[:, :count]
    # An eigenvector's sign differs between processors. Make its largest entry positive.
    signs = np.sign([column[np.abs(column).argmax()] for column in directions.T])
    return (directions * signs).astype(np.float32)
