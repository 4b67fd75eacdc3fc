"""What a GPT-2 model's loss does when parts of every head's spectrum are taken away."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from hdattention.pretrained.checkpoint import Checkpoint
from hdattention.pretrained.head import Head
from hdattention.pretrained.language_model import LanguageModel
from hdattention.pretrained.statistics import count_outliers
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
    """
    chosen = [_checked(edit, checkpoint.p) for edit in _listed("edits", edits)]
    rng_seed = check_integer("seed", seed, 0, 2**32)
    model = LanguageModel(checkpoint._files, checkpoint._layout)
    tokens = [model.encode(text) for text in _listed("passages", passages)]
    trained = model.losses(tokens)
    heads = [
        [Modes(checkpoint.head(layer, head)) for head in range(checkpoint.heads)]
        for layer in range(checkpoint.layers)
    ]
    frames = []
    for edit in chosen:
        rng = np.random.default_rng(rng_seed)
        kept = []
        for layer, modes in enumerate(heads):
            queries, counts = zip(*(head.edited(edit, rng) for head in modes), strict=True)
            model.set_queries(layer, np.hstack(queries))
            kept += counts
        losses = trained if edit == "as trained" else model.losses(tokens)
        columns = {
            "edit": edit if isinstance(edit, str) else f"top {edit}",
            "passage": range(len(tokens)),
            "tokens": [len(ids) - 1 for ids in tokens],
            "loss": losses,
            "increase": losses - trained,
            "kept": np.mean(kept),
        }
        frames.append(pd.DataFrame(columns))
    return pd.concat(frames, ignore_index=True)


class Modes:
    """A head's M = U diag(s) Vᵀ, and the W_Q that gives an edited M with the same W_K.

    Changing W_Q alone leaves the term b_Qᵀ W_Kᵀ y of the scores as it was. With V = W_K C, the
    queries U diag(s) Cᵀ give M for any choice of U and s.
    """

    def __init__(self, head: Head) -> None:
        (left, r_query), (_, r_key) = np.linalg.qr(head.query), np.linalg.qr(head.key)
        u, self.s, vt = np.linalg.svd(r_query @ r_key.T)
        self.u, self.ct = left @ u, vt @ np.linalg.pinv(r_key).T
        self.outliers = count_outliers(head)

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
            basis, triangle = np.linalg.qr(u)
            u = basis * np.sign(np.diag(triangle))
        elif edit in ("outliers only", "outliers rescaled"):
            s[k:] = 0
            if k and edit == "outliers rescaled":
                s *= np.linalg.norm(self.s) / np.linalg.norm(s)
        return (u * s) @ self.ct, int(np.count_nonzero(s))


def _checked(edit: object, p: int) -> str | int:
    if isinstance(edit, str):
        return check_choice("an edit", edit, EDITS)
    return check_integer("the number of singular values to keep", edit, 0, p)


def _listed(name: str, values: Sequence) -> list:
    if isinstance(values, str) or not np.iterable(values) or not (items := list(values)):
        raise InputError(f"{name} must be a list with at least one entry, not {values!r:.60}")
    return items
