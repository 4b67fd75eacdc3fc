"""What a GPT-2 model's loss does when parts of every head's spectrum are taken away."""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

from hdattention.pretrained.checkpoint import Checkpoint
from hdattention.pretrained.head import Head
from hdattention.pretrained.language_model import LanguageModel
from hdattention.pretrained.passages import check_passages, listed
from hdattention.pretrained.stored import digest, stored
from hdattention.support.errors import InputError, check_choice, check_integer

EDITS = (
    "as trained",
    "outliers only",
    "outliers rescaled",
    "bulk redrawn",
    "bulk only",
    "random removed",
    "all removed",
)


def truncate(
    checkpoint: Checkpoint,
    passages: Sequence[str],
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
    token), `increase` (over the trained model) and `kept` (mean singular values a head). Biases
    and files stay as they are. Needs the `book` extra and the model's tokenizer.json.

    For a checkpoint from `in_metric`, the modes are those of that metric and the bulk cannot be
    redrawn. The metric does not see the mean token, so the bias changes to keep its queries.
    A `store` keeps the loss of each edit on each passage.
    """
    chosen = [_checked(edit, checkpoint.p) for edit in listed("edits", edits)]
    seed, texts = check_integer("seed", seed, 0, 2**32), check_passages(passages)
    layout = checkpoint._model("truncate")
    if layout.family.name != "gpt2":
        raise InputError(f"to be edited, the model_type of {checkpoint.name} must be gpt2")
    metric = checkpoint._metric
    if metric is not None and "bulk redrawn" in chosen:
        raise InputError("in a metric, edits must be listed and cannot include 'bulk redrawn'")
    model = cache(lambda: LanguageModel(layout, predicts=True))
    modes = cache(partial(_modes, checkpoint))

    def compute(edit: str | int, missing: list[int]) -> Iterator[pd.DataFrame]:
        tokens = [model().encode(texts[i]) for i in missing]
        kept = [min(checkpoint.d, checkpoint.p)]
        if edit != "as trained":  # which comes first, before any query is replaced
            rng, kept = np.random.default_rng(seed), []
            for layer in range(layout.layers):
                heads = (modes(layer, head).edited(edit, rng) for head in range(layout.heads))
                queries, counts = zip(*heads, strict=True)
                model().set_queries(
                    layer, np.hstack(queries), metric.mean(layer) if metric else None
                )
                kept += counts
        for ids, loss in zip(tokens, model().losses(tokens), strict=True):
            yield pd.DataFrame({"tokens": [len(ids) - 1], "loss": loss, "kept": np.mean(kept)})

    tables, common = {}, checkpoint._request("loss", store)
    for edit in dict.fromkeys(["as trained", *chosen]):
        request = common | {"edit": edit}
        if edit == "as trained":
            request["metric"] = None
        elif edit in ("bulk redrawn", "random removed"):
            request["edit_seed"] = seed
        requests = [request | {"text": digest(text)} for text in texts]
        table = pd.concat(stored(store, requests, partial(compute, edit)), ignore_index=True)
        name = edit if isinstance(edit, str) else f"top {edit}"
        tables[edit] = table.assign(edit=name, passage=table.index)
        tables[edit]["increase"] = table["loss"] - tables["as trained"]["loss"]
    columns = ["edit", "passage", "tokens", "loss", "increase", "kept"]
    return pd.concat([tables[edit] for edit in chosen], ignore_index=True)[columns]


def _modes(checkpoint: Checkpoint, layer: int, index: int) -> "Modes":
    head = checkpoint.head(layer, index)
    outliers = sum(head.singular_values > checkpoint._null(layer).edge(head))
    return Modes(head, outliers, checkpoint._plain.head(layer, index))


class Modes:
    """A head's M = U diag(s) Vᵀ, and the W_Q that gives an edited M with the same W_K.

    Changing W_Q alone leaves the term b_Qᵀ W_Kᵀ y of the scores as it was. With V = W_K C, the
    queries U diag(s) Cᵀ give M for any choice of U and s. If `head` is in a metric, U is taken
    back to the coordinates of `weights`: U = W_Q B there as well, with the same B.
    """

    def __init__(self, head: Head, outliers: int, weights: Head) -> None:
        r_query, r_key = (np.asarray(np.linalg.qr(w, mode="r")) for w in (head.query, head.key))
        u, self.s, vt = np.linalg.svd(r_query @ r_key.T)
        # The SVD's signs differ between processors, and a redrawn bulk would differ with them.
        signs = np.sign(vt[range(len(vt)), np.abs(vt).argmax(axis=1)])
        u, vt = u * signs, vt * signs[:, None]
        self.u = weights.query @ (np.linalg.pinv(r_query) @ u)
        self.ct, self.outliers = vt @ np.linalg.pinv(r_key).T, outliers

    def edited(self, edit: str | int, rng: np.random.Generator) -> tuple[np.ndarray, int]:
        """The new W_Q, d×p, and the number of singular values that the edit keeps."""
        u, s, k = self.u.copy(), self.s.copy(), self.outliers
        if isinstance(edit, int):
            s[edit:] = 0
        elif edit == "all removed":
            s[:] = 0
        elif edit == "bulk only":
            s[:k] = 0
        elif edit == "random removed":
            s[k + rng.permutation(len(s) - k)[:k]] = 0
        elif edit == "bulk redrawn":
            u[:, k:] = rng.standard_normal(u[:, k:].shape)
            basis, upper = np.linalg.qr(u)
            u = basis * np.sign(np.diag(upper))
        elif edit in ("outliers only", "outliers rescaled"):
            s[k:] = 0
            if k and edit == "outliers rescaled":
                s *= np.linalg.norm(self.s) / np.linalg.norm(s)
        return (u * s) @ self.ct, int(np.count_nonzero(s))


def _checked(edit: object, p: int) -> str | int:
    if isinstance(edit, str):
        return check_choice("an edit", edit, EDITS)
    return check_integer("the number of singular values to keep", edit, 0, p)
