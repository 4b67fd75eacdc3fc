"""What the sampled solver needs to know about the tokens: how matrices become a sample's scores.

There are two such laws. `factored.py` is quick, and is for tokens whose covariance is one of
directions times one of positions. `sequences.py` is for any covariance, and any mean.

A stack of matrices S is (heads · distances, d, d), and is not whitened. A sample's coordinates run
over the heads, and within each over its patterns.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hdattention.model.problem import Problem
from hdattention.support.arrays import Array
from hdattention.theory.channel.patterns import head_patterns
from hdattention.theory.sampled.channel import MatrixHats

Bend = Callable[[Array], Array]  # from S to the gradient of a quadratic term, which is linear in S


class Layout:
    """Which matrix each of a sample's scores goes through.

    Attributes:
        patterns: those of one head, B, (k, T, T).
        distances: the a − b of each S_{a−b} that the scores meet; only 0 without rotary positions.
        weights: (k, distances, T, T). A coordinate is h_c = Σ_rab weights[c, r, a, b] H_ab(S_r).
        noise: the covariance that the label noise gives the coordinates of one head.
    """

    def __init__(self, problem: Problem) -> None:
        T = problem.tokens
        self.patterns = B = head_patterns(problem, T)
        gaps = np.subtract.outer(range(T), range(T)) if problem.rotary else np.zeros((T, T), int)
        self.distances = np.array(sorted(set(gaps[B.any(axis=0)]), key=abs))
        self.weights = np.where(gaps == self.distances[:, None, None], B[:, None] / 2, 0)
        self.noise = problem.noise / 8 * np.einsum("cab,eab->ce", B + B.mT, B)


class Forces(NamedTuple):
    """What the samples do to S. They stand for the objective ½⟨S, bend(S)⟩ − ⟨pull, S⟩.

    Attributes:
        pull: towards the target, and along the noise.
        noise_pulls: the latter alone, for each part of S that must be resolved on its own.
        bend: the curvature Σ̂.
        positive_bend: the same with the eigenvalues of Σ̂ made positive.
        noise_size: roughly, the noise that this leaves in Ŝ: √q̂/Σ̂.
        unpenalised: gives about the S that minimises it.
    """

    pull: Array
    noise_pulls: Array
    bend: Bend
    positive_bend: Bend
    noise_size: float
    unpenalised: Callable[[], Array]


class Summary(NamedTuple):
    """The hats and Σ as single numbers, for a report, and Σ̂ as a matrix over heads."""

    q_hat: float
    m_hat: float
    sigma_hat: float
    sigma: float
    across_heads: Array


class ScoreLaw(ABC):
    """The law of the scores on one draw, which has its own target and its own noise.

    Attributes:
        keys: the second moment of the keys as the loss sees them, if it is not the tokens' own.
    """

    keys: Array | None = None

    @abstractmethod
    def covariance(self, S: Array, R: Array) -> Array:
        """That between the coordinates under the heads S and those under the heads R."""

    @abstractmethod
    def mean(self, S: Array) -> Array:
        """That of the coordinates, as a column; or no column, if it is 0 for every S."""

    @abstractmethod
    def forces(self, hats: MatrixHats) -> Forces:
        """From the channel's hats."""

    @abstractmethod
    def response(self, S: Array, hats: MatrixHats) -> Array:
        """Σ over a sample's coordinates, if S is the minimum under these hats."""

    @abstractmethod
    def summary(self, hats: MatrixHats, response: Array) -> Summary:
        """`response` is the last that was measured."""
