"""The edits that `truncate` makes to the spectrum of one head."""

import numpy as np

from hdattention.pretrained.head import Head

Edit = str | int  # a name, or how many singular values to keep
EDITS = (
    "as trained",
    "outliers only",
    "outliers rescaled",
    "bulk redrawn",
    "bulk only",
    "random removed",
    "all removed",
)
RANDOM_EDITS = ("bulk redrawn", "random removed")


class EditableHead:
    """A head's M = U diag(s) Vᵀ, and the W_Q that gives an edited M with the same W_K.

    Changing W_Q alone leaves the term b_Qᵀ W_Kᵀ y of the scores as it was. With V = W_K C, the
    queries U diag(s) Cᵀ give M for any choice of U and s. If `head` is in a metric, U is taken
    back to the coordinates of `weights`: U = W_Q B there as well, with the same B.
    """

    def __init__(self, head: Head, outliers: int, weights: Head) -> None:
        # With W = QR for both factors, M has the singular values of the p×p matrix R_Q R_Kᵀ.
        R_query = np.asarray(np.linalg.qr(head.query, mode="r"))
        R_key = np.asarray(np.linalg.qr(head.key, mode="r"))
        u, self.s, vt = np.linalg.svd(R_query @ R_key.T)
        # The SVD's signs differ between processors, and a redrawn bulk would differ with them.
        signs = np.sign([row[np.abs(row).argmax()] for row in vt])
        B = np.linalg.pinv(R_query) @ (u * signs)
        self.U = weights.query @ B
        self.Ct = (vt * signs[:, None]) @ np.linalg.pinv(R_key).T
        self.outliers = outliers

    def edited(self, edit: Edit, rng: np.random.Generator) -> tuple[np.ndarray, int]:
        """The new W_Q, d×p, and the number of singular values that the edit keeps."""
        U = self._with_bulk_redrawn(rng) if edit == "bulk redrawn" else self.U
        s = self._edited_values(edit, rng)
        return (U * s) @ self.Ct, int(np.count_nonzero(s))

    def _edited_values(self, edit: Edit, rng: np.random.Generator) -> np.ndarray:
        s, k = self.s.copy(), self.outliers
        if isinstance(edit, int):
            s[edit:] = 0
        elif edit == "all removed":
            s[:] = 0
        elif edit == "bulk only":
            s[:k] = 0
        elif edit == "random removed":
            shuffled_bulk = k + rng.permutation(len(s) - k)
            s[shuffled_bulk[:k]] = 0
        elif edit in ("outliers only", "outliers rescaled"):
            s[k:] = 0
            if k and edit == "outliers rescaled":
                s *= np.linalg.norm(self.s) / np.linalg.norm(s)
        return s

    def _with_bulk_redrawn(self, rng: np.random.Generator) -> np.ndarray:
        """U with the outliers' directions, and random ones orthogonal to them for the bulk."""
        U, k = self.U.copy(), self.outliers
        U[:, k:] = rng.standard_normal(U[:, k:].shape)
        Q, R = np.linalg.qr(U)
        return Q * np.sign(np.diag(R))
