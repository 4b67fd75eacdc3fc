"""The target and the samples that a seed stands for."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from hdattention.model.problem import Problem
from hdattention.support.arrays import Array
from hdattention.support.compiled import compiled
from hdattention.training.losses import labels_of
from hdattention.training.normals import Stream
from hdattention.training.objective import Samples, gram_of
from hdattention.training.scores import Scoring, blocks
from hdattention.training.shared import shared

_PURPOSES = ("target", "train", "validation", "test", "start")
_BLOCK_TOKENS = 512


def sample_count(problem: Problem, d: int) -> int:
    """n = α d², rounded."""
    return round(problem.alpha * d * d)


def stream(seed: int, purpose: str, part: int = 0) -> np.random.Generator:
    """Independent random numbers for each purpose, so that no draw shifts another."""
    key = (_PURPOSES.index(purpose), part)
    return Stream(np.random.SFC64(np.random.SeedSequence(seed, spawn_key=key)))


def source(problem: Problem) -> Problem:
    """`problem` with the fields that leave the data alone set to constants."""
    return problem.replace(
        alpha=1, weight_decay=1, beta=1, width=1, model="untied", heads=1, regulariser=None
    )


def draw_targets(problem: Problem, d: int, seed: int) -> Array:
    """S0 for each head of the target, (target_heads, d, d). They depend on the seed alone."""
    target, heads = problem.target, problem.target_heads

    def make() -> Array:
        S0 = np.stack([target.sample(d, stream(seed, "target", head)) for head in range(heads)])
        return (S0 + S0.mT) / 2 if target.symmetric else S0

    return shared(("targets", target, heads, d, seed), make)


def target_weights(problem: Problem, d: int, seed: int) -> Array:
    """What the target applies to tokens: `draw_targets`, or if it turns, their U0 and V0."""
    if not problem.rotary:
        return draw_targets(problem, d, seed)
    target: Any = problem.target
    heads = [target.factors(d, stream(seed, "target", k)) for k in range(problem.target_heads)]
    return np.stack(heads, axis=1) * heads[0][0].size ** 0.25


def draw_samples(problem: Problem, d: int, seed: int, purpose: str, n: int) -> Samples:
    """The first n samples of the endless sequence that `seed` and `purpose` stand for."""

    def make() -> Samples:
        # Only whole blocks are drawn, so that a sample is rounded alike whatever n is.
        T, size = problem.tokens, _BLOCK_TOKENS // problem.tokens
        count = -(-n // size) * size
        x, labels = np.empty((count, T, d), np.float32), np.empty((T, T, count))
        sequence = Sequence(problem, d, seed, purpose)
        for rows in blocks(count, size):
            labels[..., rows] = sequence.draw(x[rows])
        return sequence.samples(x, labels)

    return shared((purpose, source(problem), d, seed), make, lambda kept: kept.n >= n)[:n]


class Sequence:
    """The endless sequence of samples that a seed and a purpose stand for."""

    def __init__(self, problem: Problem, d: int, seed: int, purpose: str) -> None:
        self.problem, self.d = problem, d
        self._law, self._tokens = problem.token_law, stream(seed, purpose)
        self._noises = [stream(seed, purpose, 1 + head) for head in range(problem.target_heads)]
        self._products = Scoring.of(problem).products(bool(problem.rotary))
        self._products.start(target_weights(problem, d, seed))

    def take(self, n: int) -> Iterator[Samples]:
        """The next n samples, a block at a time."""
        for rows in self._products.blocks(n, self.d):
            x = np.empty((rows.stop - rows.start, self.problem.tokens, self.d), np.float32)
            yield self.samples(x, self.draw(x))

    def draw(self, x: Array) -> Array:
        """Fill x with the next tokens, and return their labels."""
        self._law.fill(self._tokens, x)
        return noisy_labels(self.problem, self._products.forward(x), self._noises)

    def samples(self, x: Array, labels: Array) -> Samples:
        return Samples(x, labels, gram_of(x) if self.problem.task == "seq2seq" else None)


def noisy_labels(problem: Problem, H: Array, noises: list[np.random.Generator]) -> Array:
    """What the loss shows of β0 (H + ξ), for the scores of the target's heads. H is overwritten."""
    for head, rng in zip(H, noises, strict=True):
        add_noise(head, rng, problem.noise)
    return labels_of(problem.sample_loss, problem.target_beta * H)


def add_noise(H: Array, rng: np.random.Generator, noise: float) -> None:
    """Add ξ to H, (T, T, n): it is symmetric, with variance Δ on the diagonal and Δ/2 off it."""
    if noise > 0:
        T, _, n = H.shape
        _add_symmetric(H, rng.standard_normal((n, T * (T + 1) // 2), np.float32), noise)


@compiled
def _add_symmetric(H: Array, draws: Array, noise: float) -> None:
    T, _, n = H.shape
    entry = 0
    for a in range(T):
        for b in range(a, T):
            scale = noise**0.5 / 2 if a == b else (noise / 2) ** 0.5  # the diagonal gets it twice
            for i in range(n):
                H[a, b, i] += scale * draws[i, entry]
                H[b, a, i] += scale * draws[i, entry]
            entry += 1
