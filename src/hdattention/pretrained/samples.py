"""A head's inputs and attention on text, in coordinates that hold from one call to the next."""

from collections.abc import Callable, Iterator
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
from hdattention.support.errors import InputError, check_choice, check_integer

if TYPE_CHECKING:
    from hdattention.pretrained.language_model import LanguageModel

# Gives the table of a named measurement: from the store, or else from the function.
Keep = Callable[[str, Callable[[], pd.DataFrame]], pd.DataFrame]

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
    """Takes one layer's samples on `passages`. The model is loaded only if `keep` lacks a part."""

    def __init__(self, layout: Layout, layer: int, passages: Passages, keep: Keep) -> None:
        self._layout, self._layer, self._passages, self._keep = layout, layer, passages, keep

    def samples(self, head: int, T: int, d: int | None, basis: ArrayLike | str | None) -> Samples:
        projection = self._projection(d, basis)
        size = self._layout.d if projection is None else projection.shape[1]
        texts = list(self._passages.values())
        coordinates = None if projection is None else arrays.digest(projection)
        name = f"samples {(self._layer, head, T)} {coordinates} {digest(*texts)}"
        table = self._keep(name, lambda: self._windows(head, T, projection))

        rows = table["value"].to_numpy().reshape(-1, T, size + T + 1)
        x, labels, which_text = np.dsplit(rows, [size, size + T])
        first_places = {text: place for place, text in reversed(self._passages.items())}
        places = np.array([first_places[text] for text in texts])
        groups = places[which_text[:, 0, 0].astype(int)]
        caveats = self._layout.rotary_caveats()
        return Samples(x.copy(), labels.copy(), groups, projection, self._rotary(), caveats)

    @cached_property
    def _model(self) -> "LanguageModel":
        return language_model(self._layout)

    def _windows(self, head: int, T: int, projection: np.ndarray | None) -> pd.DataFrame:
        """A record is a table, so a token, its row of the label and its text go in one column."""
        pieces = [
            (which_text, ids)
            for which_text, text in enumerate(self._passages.values())
            for ids in self._model.windowed_pieces(text, T)
        ]
        if not pieces:
            raise InputError(f"text must have a passage of at least {T} tokens")
        rows = []
        with progress("reading", sum(len(ids) for _, ids in pieces)) as advance:
            for which_text, ids in pieces:
                x, labels = self._model.windows(ids, self._layer, head, T)
                tokens = x if projection is None else x @ projection
                numbers = np.full((len(x), T, 1), which_text)
                rows.append(np.dstack([tokens, labels, numbers]).astype(np.float32).ravel())
                advance(len(ids))
        return pd.DataFrame({"value": np.concatenate(rows)})

    def _projection(self, d: int | None, basis: ArrayLike | str | None) -> np.ndarray | None:
        full = self._layout.d
        if d is not None:
            d = check_integer("d", d, 1, full)
        if basis is None:
            return None if d is None else self._leading_directions([_REFERENCE], d)
        if isinstance(basis, str):
            check_choice("basis", basis, ["text"])
            if d is None:
                raise InputError("basis 'text' needs d, the number of directions to keep")
            return self._leading_directions(list(self._passages.values()), d)

        def fits(rows: int, columns: int) -> bool:
            return rows == full and 1 <= columns <= full and d in (None, columns)

        wanted = f"'text', or an array of shape ({full}, {d or 'd'}) as `samples.basis` is"
        return arrays.shaped_array("basis", basis, wanted, fits).astype(np.float32, order="C")

    def _leading_directions(self, texts: list[str], count: int) -> np.ndarray:
        """The eigenvectors of the inputs' second moment on `texts`, largest first, as columns."""
        full = self._layout.d

        def compute() -> pd.DataFrame:
            moment = np.zeros((full, full))
            for (x,) in self._model.inputs(texts, [self._layer]):
                rows = x.astype(float)
                moment += rows.T @ rows
            moment += _TIE_BREAK * moment.max() * np.diag(np.linspace(1, 0, full))
            directions = np.fliplr(np.linalg.eigh(moment).eigenvectors)[:, :count]
            # An eigenvector's sign differs between processors. Make its largest entry positive.
            signs = np.sign([column[np.abs(column).argmax()] for column in directions.T])
            return pd.DataFrame({"value": (directions * signs).astype(np.float32).ravel()})

        table = self._keep(f"basis {self._layer} {count} {digest(*texts)}", compute)
        return table["value"].to_numpy().reshape(full, count).copy()

    def _rotary(self) -> Rotary | None:
        if self._layout.positions != "rotary":
            return None

        def compute() -> pd.DataFrame:
            base, columns = self._model.rotation()
            return pd.DataFrame({"base": [float(base)], "fraction": [columns / self._layout.p]})

        base, fraction = self._keep("rotary", compute).iloc[0]
        return Rotary(base, fraction) if fraction > 0 else None
