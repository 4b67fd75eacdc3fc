"""Statistics of a head's M = W_Q W_Kᵀ, each beside its value for independent Gaussian factors."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.special import entr

from hdattention.pretrained.head import ROUND_OFF, Head

# Heads in a null. The 99% point then rests on five of them; in a metric each costs a product in d.
DRAWS = 500
METRIC_DRAWS = 100
LEVEL = 0.99  # the share of null heads that have no outlier
RANK_CUT = 0.01  # of the largest singular value: `rank` counts those above it


@dataclass(frozen=True, eq=False)
class Null:
    """Heads whose two factors are independent and Gaussian, with entries of mean square 1."""

    band: np.ndarray  # (3, min(d, p)): the 1%, 50% and 99% points of each singular value
    tail_edge: float  # the 99% point of largest / median singular value
    means: dict[str, float]

    def edge(self, head: Head) -> float:
        """The value that the variance-matched null's s_1 exceeds in one draw of a hundred."""
        _, _, high = self.band
        return high[0] * scale(head)


def measure(head: Head, null: Null) -> dict[str, float]:
    """Every statistic as `name` and `name_null`. A ratio of zeros is NaN."""
    values = _statistics(head, null.edge(head), null.tail_edge)
    # Balance alone depends on the two variances, through the mean of one over the other.
    query, key = _rms(head.query), _rms(head.key)
    evenness = _ratio(2 * query * key, query**2 + key**2)
    means = null.means | {"balance": null.means["balance"] * evenness}
    row = {}
    for name, value in values.items():
        row[name] = value
        row[f"{name}_null"] = means[name]
    return row


def scale(head: Head) -> float:
    """The factor that takes the unit null's singular values to this head's variance-matched one."""
    return _rms(head.query) * _rms(head.key)


@lru_cache(maxsize=8)
def gaussian_null(d: int, p: int) -> Null:
    """The null for d×p factors, from seeded draws."""
    rng = np.random.default_rng(0)
    return _null(_draw(d, p, rng) for _ in range(DRAWS))


def metric_null(variances: np.ndarray, p: int) -> Null:
    """The null for C^½ W_Q and C^½ W_K. It depends on C only through its eigenvalues."""
    spread, d = np.sqrt(variances)[:, None], len(variances)
    return _null(_unit_head(spread * both, d) for both in _normals(d, p))


@lru_cache(maxsize=1)
def _normals(d: int, p: int) -> np.ndarray:
    """The same draws of [W_Q W_K] serve every layer."""
    return np.random.default_rng(0).standard_normal((METRIC_DRAWS, d, 2 * p), np.float32)


def _null(heads: Iterable[Head]) -> Null:
    spectra, rows = [], []
    for head in heads:
        spectra.append(head.singular_values)
        rows.append(_statistics(head, np.inf, np.inf))
    s = np.array(spectra)
    band = np.quantile(s, [1 - LEVEL, 0.5, LEVEL], axis=0)
    by_median = s / np.median(s, axis=1, keepdims=True)
    tail_edge = float(np.quantile(by_median[:, 0], LEVEL))
    means = {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}
    means["outliers"] = np.sum(s > np.quantile(s[:, 0], LEVEL)) / len(s)
    means["outliers_by_median"] = np.sum(by_median > tail_edge) / len(s)
    return Null(band, tail_edge, means)


def _draw(d: int, p: int, rng: np.random.Generator) -> Head:
    """A null head in the basis that makes [W_Q W_K] triangular, so at a cost free of d.

    No statistic changes when both factors are rotated together, and the triangle of a Gaussian
    matrix has a known law (Bartlett): normal above the diagonal, χ on it.
    """
    rows = min(d, 2 * p)
    triangle = np.triu(rng.standard_normal((rows, 2 * p)))
    np.fill_diagonal(triangle, np.sqrt(rng.chisquare(d - np.arange(rows))))
    return _unit_head(triangle, d)


def _unit_head(both: np.ndarray, d: int) -> Head:
    """The two halves of [W_Q W_K], each scaled as a factor of d rows with mean square 1."""
    query, key = np.hsplit(both, 2)
    unit_norm = np.sqrt(d * query.shape[1])
    return Head(query * unit_norm / np.linalg.norm(query), key * unit_norm / np.linalg.norm(key))


def _statistics(head: Head, edge: float, tail_edge: float) -> dict[str, float]:
    s = head.singular_values
    nuclear = s.sum()
    square = s @ s  # ‖M‖², in Frobenius' norm
    median = float(np.median(s))
    floor = s[0] * ROUND_OFF
    upper = s[: len(s) // 2 + 1]  # the gap is the largest s_i/s_{i+1} for i ≤ p/2
    inner = head.key.T @ head.query  # p×p, with the same nonzero eigenvalues as M
    return {
        "outliers": int(np.sum(s > edge)),
        "outliers_by_median": int(np.sum(s > max(tail_edge * median, floor))),
        "gap": float(np.max(upper[:-1] / upper[1:], initial=1)) if upper[-1] > floor else np.nan,
        "tail": s[0] / median if median > floor else np.nan,
        "rank": int(np.sum(s > RANK_CUT * s[0])),
        "stable_rank": _ratio(square, s[0] ** 2),
        "entropy_rank": float(np.exp(entr(s / nuclear).sum())) if nuclear else np.nan,
        # ‖M + Mᵀ‖² = 2‖M‖² + 2 Tr M²
        "symmetric_share": (1 + _ratio(np.sum(inner * inner.T), square)) / 2,
        "tying": _ratio(np.trace(inner), nuclear),
        "balance": _ratio(2 * nuclear, np.sum(head.query**2) + np.sum(head.key**2)),
    }


def _rms(weights: np.ndarray) -> float:
    return float(np.sqrt(np.mean(weights**2)))


def _ratio(top: float, bottom: float) -> float:
    return float(top / bottom) if bottom else np.nan
