"""What a GPT-2 model's loss does when parts of every head's spectrum are taken away."""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from hdattention.pretrained.checkpoint import Checkpoint
from hdattention.pretrained.edits import EDITS, RANDOM_EDITS, Edit, EditableHead
from hdattention.pretrained.passages import check_passages, listed
from hdattention.pretrained.running import language_model
from hdattention.pretrained.stored import digest, stored
from hdattention.support.errors import InputError, check_choice, check_integer

if TYPE_CHECKING:
    from hdattention.pretrained.language_model import LanguageModel


def truncate(
    checkpoint: Checkpoint,
    passages: str | Sequence[str],
    edits: Sequence[str | int] = EDITS,
    *,
    seed: int = 0,
    store: str | Path | None = None,
) -> pd.DataFrame:
    """Next-token loss on each passage, with the same edit made to W_Q W_Kᵀ in every head.

    An edit is a number k (keep the k largest singular values), or one of:

    - "as trained", or "all removed" (the product is zero);
    - "outliers only", or "bulk only", split at the edge of the variance-matched null;
    - "outliers rescaled": the outliers alone, scaled up to the head's Frobenius norm;
    - "bulk redrawn": the bulk keeps its values, with random directions on the query side;
    - "random removed": as many singular values go as there are outliers, picked from the bulk.

    Returns a row an edit and passage: `edit`, `passage`, `tokens` (predicted), `loss` (nats a
    token), `increase` (over the trained model) and `kept` (mean singular values a head). A
    passage with nothing to predict has no row, and a long one is read in pieces. Biases and files
    stay as they are. Needs the `book` extra and the model's tokenizer.json.

    For a checkpoint from `in_metric`, the modes are those of that metric and the bulk cannot be
    redrawn. The metric does not see the mean token, so the bias changes to keep its queries.
    A `store` keeps the loss of each edit on each passage.
    """
    chosen = [_checked(edit, checkpoint.p) for edit in listed("edits", edits)]
    seed = check_integer("seed", seed, 0, 2**32)
    numbered = check_passages("passages", passages)
    texts = list(numbered.values())
    experiment = _Experiment(checkpoint, texts, seed)
    if checkpoint.metric is not None and "bulk redrawn" in chosen:
        raise InputError("in a metric, edits must be listed and cannot include 'bulk redrawn'")

    common = checkpoint.request("loss", store)
    tables: dict[Edit, pd.DataFrame] = {}
    # The trained model comes first, before any query is replaced.
    for edit in dict.fromkeys(["as trained", *chosen]):
        request = common | {"edit": edit}
        if edit == "as trained":
            request["metric"] = None  # its losses are the same in any
        elif edit in RANDOM_EDITS:
            request["edit_seed"] = seed
        requests = [request | {"text": digest(text)} for text in texts]
        rows = stored(store, requests, partial(experiment.losses, edit))
        table = tables[edit] = pd.concat(rows, ignore_index=True)
        if not table["tokens"].any():
            raise InputError("passages must have one of at least 2 tokens")
        table["edit"] = edit if isinstance(edit, str) else f"top {edit}"
        table["passage"] = list(numbered)
        table["increase"] = table["loss"] - tables["as trained"]["loss"]
    columns = ["edit", "passage", "tokens", "loss", "increase", "kept"]
    every = pd.concat([tables[edit] for edit in chosen])
    return every.loc[every["tokens"] > 0, columns].reset_index(drop=True)


class _Experiment:
    """The model and its heads' decompositions, made only if a loss is missing from the store."""

    def __init__(self, checkpoint: Checkpoint, texts: list[str], seed: int) -> None:
        self._checkpoint, self._texts, self._seed = checkpoint, texts, seed
        self._layout = checkpoint.text_model("truncate")
        if self._layout.family.name != "gpt2":
            raise InputError(f"to be edited, the model_type of {checkpoint.name} must be gpt2")

    def losses(self, edit: Edit, passages: list[int]) -> Iterator[pd.DataFrame]:
        """A row for each of these passages."""
        model = self._model  # one that cannot be run is refused before its heads are decomposed
        kept = self._apply(edit)
        for count, total in model.losses([self._texts[i] for i in passages]):
            loss = total / count if count else np.nan
            yield pd.DataFrame({"tokens": [count], "loss": loss, "kept": kept})

    def _apply(self, edit: Edit) -> float:
        """Edit every head, and return the mean number of singular values that they keep."""
        if edit == "as trained":
            return float(min(self._layout.d, self._layout.p))
        rng, metric = np.random.default_rng(self._seed), self._checkpoint.metric
        kept: list[int] = []
        for layer, heads in enumerate(self._heads):
            queries, counts = zip(*(head.edited(edit, rng) for head in heads), strict=True)
            mean = None if metric is None else metric.mean(layer)
            self._model.set_queries(layer, np.hstack(queries), mean)
            kept += counts
        return float(np.mean(kept))

    @cached_property
    def _model(self) -> "LanguageModel":
        return language_model(self._layout, predicts=True)

    @cached_property
    def _heads(self) -> list[list[EditableHead]]:
        layers, heads = range(self._layout.layers), range(self._layout.heads)
        return [[self._editable(layer, head) for head in heads] for layer in layers]

    def _editable(self, layer: int, index: int) -> EditableHead:
        checkpoint = self._checkpoint
        head = checkpoint.head(layer, index)
        outliers = int(np.sum(head.singular_values > checkpoint.null(layer).edge(head)))
        return EditableHead(head, outliers, checkpoint.plain.head(layer, index))


def _checked(edit: object, p: int) -> Edit:
    if isinstance(edit, str):
        return check_choice("an edit", edit, EDITS)
    return check_integer("the number of singular values to keep", edit, 0, p)
