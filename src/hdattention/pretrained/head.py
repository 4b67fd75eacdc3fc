"""One attention head, as the product of its query and key weights."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg.lapack import dtrcon

from hdattention.model.targets import Eigenvalues
from hdattention.support.errors import InputError

ROUND_OFF = 1e-12  # a share of the largest singular value: some thousand units of float64
# The least 1/condition of a factor for Cholesky, which then loses six of the sixteen digits.
_WELL_CONDITIONED = 1e-3


@dataclass(frozen=True, eq=False)
class Head:
    """The factors `query` = W_Q and `key` = W_K, both d×p, of a head's scores xᵀ W_Q W_Kᵀ y."""

    query: np.ndarray
    key: np.ndarray

    @property
    def query_key(self) -> np.ndarray:
        """M = W_Q W_Kᵀ, d×d, without the 1/√p of the scores."""
        return self.query @ self.key.T

    @cached_property
    def singular_values(self) -> np.ndarray:
        """The min(d, p) singular values of M that can be nonzero, largest first."""
        return np.linalg.svdvals(_triangle(self.query) @ _triangle(self.key).T)

    def target(self) -> Eigenvalues:
        """A target whose eigenvalues are these singular values, padded to d, with Q0 = 1.

        It is symmetric, so it keeps the head's spectrum and not its directions.
        """
        s, d = self.singular_values, len(self.query)
        if not s[0] > 0:
            raise InputError("a head whose product is zero cannot be scaled to a target")
        s = np.where(s > ROUND_OFF * s[0], s / s[0], 0)
        s *= np.sqrt(d / (s @ s))  # Q0 = Σs²/d
        return Eigenvalues(np.pad(s, (0, d - len(s))))


def _triangle(w: np.ndarray) -> np.ndarray:
    """R with RᵀR = wᵀw. Cholesky is far quicker than QR, but squares the condition number."""
    with suppress(np.linalg.LinAlgError):
        r = np.linalg.cholesky(w.T @ w, upper=True)
        inverse_condition, _ = dtrcon(r)
        if inverse_condition > _WELL_CONDITIONED:
            return r
    return np.asarray(np.linalg.qr(w, mode="r"))
