"""The target and the samples that a seed stands for."""

import math
from collections.abc import Iterator
from typing import cast

import numpy as np

from hdattention.model.problem import Problem
from hdattention.model.targets import FactoredTarget
from hdattention.support.arrays import Array
from hdattention.training.fastest import labels_of, products_for
from hdattention.training.samples import Samples, blocks, gram_for
from hdattention.training.scores import Scoring
from hdattention.training.shared import shared

# A change to either of these would change the data of every seed.
_PURPOSES = ("target", "train", "validation", "test", "start")
_BLOCK_TOKENS = 512


def sample_count(problem: Problem, d: int) -> int:
    """n = α d², rounded."""
    return round(problem.alpha * d * d)


def stream(seed: int, purpose: str, part: int = 0) -> np.random.Generator:
    """Independent random numbers for each purpose, so that no draw shifts another."""
    key = (_PURPOSES.index(purpose), part)
    return np.random.Generator(np.random.SFC64(np.random.SeedSequence(seed, spawn_key=key)))


def data_key(problem: Problem) -> Problem:
    """`problem` with the fields that leave the data alone set to constants."""
    return problem.replace(
        alpha=1, weight_decay=1, beta=1, width=1, model="untied", heads=1, regulariser=None
    )


def scoring_for(problem: Problem) -> Scoring:
    """How this problem's target and student form their scores."""
    law = problem.token_law
    return Scoring(
        K=law.correlation(problem.tokens).copy(),  # kernels would compile again for a frozen one
        C=law.covariance,
        shift=problem.sample_loss.ignores_row_shifts,
        rotary=problem.rotary,
    )


def draw_targets(problem: Problem, d: int, seed: int) -> Array:
    """S0 for each head of the target, (target_heads, d, d). They depend on the seed alone."""
    target, heads = problem.target, problem.target_heads

    def make() -> Array:
        S0 = np.stack([target.sample(d, stream(seed, "target", head)) for head in range(heads)])
        return (S0 + S0.mT) / 2 if target.symmetric else S0

    return shared(("targets", target, heads, d, seed), make)


def target_factors(problem: Problem, d: int, seed: int) -> Array:
    """The queries and keys whose product is `draw_targets`: (2, target_heads, d, p0)."""
    target = cast(FactoredTarget, problem.target)
    streams = (stream(seed, "target", head) for head in range(problem.target_heads))
    return np.stack([target.factors(d, rng) for rng in streams], axis=1)


def target_weights(problem: Problem, d: int, seed: int) -> Array:
    """What the target applies to tokens: `draw_targets`, or if it turns, their U0 and V0."""
    if not problem.rotary:
        return draw_targets(problem, d, seed)
    factors = target_factors(problem, d, seed)
    p0 = factors.shape[-1]
    return factors * (p0 * d) ** 0.25


def draw_samples(problem: Problem, d: int, seed: int, purpose: str, n: int) -> Samples:
    """The first n samples of the endless sequence that `seed` and `purpose` stand for."""

    def make() -> Samples:
        # Only whole blocks are drawn, so that a sample is rounded alike whatever n is.
        T, size = problem.tokens, _BLOCK_TOKENS // problem.tokens
        count = math.ceil(n / size) * size
        x, labels = np.empty((count, T, d), np.float32), np.empty((T, T, count))
        source = SampleSource(problem, d, seed, purpose)
        for rows in blocks(count, size):
            labels[..., rows] = source.draw(x[rows])
        return Samples(x, labels, gram_for(problem.task, x))

    key = (purpose, data_key(problem), d, seed)
    return shared(key, make, enough=lambda kept: kept.n >= n)[:n]


class SampleSource:
    """The endless sequence of samples that a seed and a purpose stand for."""

    def __init__(self, problem: Problem, d: int, seed: int, purpose: str) -> None:
        self.problem, self.d = problem, d
        self._law = problem.token_law
        self._tokens = stream(seed, purpose)
        self._noises = [stream(seed, purpose, 1 + head) for head in range(problem.target_heads)]
        self._products = products_for(scoring_for(problem), factors=problem.rotary is not None)
        self._products.start(target_weights(problem, d, seed))

    def take(self, n: int) -> Iterator[Samples]:
        """The next n samples, a block at a time."""
        for rows in self._products.blocks(n, self.d):
            x = np.empty((rows.stop - rows.start, self.problem.tokens, self.d), np.float32)
            labels = self.draw(x)
            yield Samples(x, labels, gram_for(self.problem.task, x))

    def draw(self, x: Array) -> Array:
        """Fill x with the next tokens, and return their labels."""
        self._law.fill(self._tokens, x)
        return noisy_labels(self.problem, self._products.forward(x), self._noises)


def noisy_labels(problem: Problem, H: Array, noises: list[np.random.Generator]) -> Array:
    """What the loss shows of β0 (H + ξ), for the scores of the target's heads. H is overwritten."""
    for scores, rng in zip(H, noises, strict=True):
        add_noise(scores, rng, problem.noise)
    return labels_of(problem.sample_loss, problem.target_beta * H)


def add_noise(H: Array, rng: np.random.Generator, noise: float) -> None:
    """Add ξ to H, (T, T, n): it is symmetric, with variance Δ on the diagonal and Δ/2 off it."""
    if noise == 0:
        return
    T, _, n = H.shape
    draws = rng.standard_normal((n, T * (T + 1) // 2), np.float32).T.astype(float, order="C")
    for a in range(T):
        # Row a takes the next T − a draws, from its diagonal on.
        row, draws = draws[: T - a], draws[T - a :]
        H[a, a] += noise**0.5 * row[0]
        beyond = (noise / 2) ** 0.5 * row[1:]
        H[a, a + 1 :] += beyond
        H[a + 1 :, a] += beyond
