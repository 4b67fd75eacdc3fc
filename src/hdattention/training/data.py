"""The target and the samples that a seed stands for."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hdattention.model.problem import Problem
from hdattention.support.arrays import Array
from hdattention.support.compiled import compiled
from hdattention.training.losses import labels_of
from hdattention.training.normals import Stream
from hdattention.training.scores import CompiledProducts, blocks
from hdattention.training.shared import shared

_PURPOSES = ("target", "train", "validation", "test", "start")
_BLOCK_TOKENS = 512


@dataclass(frozen=True, eq=False)
class Samples:
    """Labelled samples.

    Attributes:
        x: the tokens, (n, T, d) float32.
        labels: what the loss shows of β0 (H(S0) + ξ), (T, T, n): for a softmax, A0.
        gram: x xᵀ/d, (T, T, n), for the seq2seq task; otherwise None.
    """

    x: Array
    labels: Array
    gram: Array | None

    @property
    def n(self) -> int:
        return self.x.shape[0]

    @property
    def nbytes(self) -> int:
        return self.x.nbytes + 2 * self.labels.nbytes

    def __getitem__(self, rows: slice) -> "Samples":
        gram = None if self.gram is None else self.gram[..., rows]
        return Samples(self.x[rows], self.labels[..., rows], gram)


def sample_count(problem: Problem, d: int) -> int:
    """n = α d², rounded."""
    return round(problem.alpha * d * d)


def stream(seed: int, purpose: str, part: int = 0) -> np.random.Generator:
    """Independent random numbers for each purpose, so that no draw shifts another."""
    key = (_PURPOSES.index(purpose), part)
    return Stream(np.random.SFC64(np.random.SeedSequence(seed, spawn_key=key)))


def source(problem: Problem) -> Problem:
    """`problem` with the fields that leave the data alone set to constants."""
    return problem.replace(alpha=1, weight_decay=1, beta=1, width=1, model="untied", heads=1)


def draw_targets(problem: Problem, d: int, seed: int) -> Array:
    """S0 for each head of the target, (target_heads, d, d). They depend on the seed alone."""
    target, heads = problem.target, problem.target_heads

    def make() -> Array:
        S0 = np.stack([target.sample(d, stream(seed, "target", head)) for head in range(heads)])
        return (S0 + S0.mT) / 2 if target.symmetric else S0

    return shared(("targets", target, heads, d, seed), make)


def training_set(problem: Problem, d: int, seed: int) -> Samples:
    """A larger α only adds samples."""
    return draw_samples(problem, d, seed, "train", sample_count(problem, d))


def draw_samples(problem: Problem, d: int, seed: int, purpose: str, n: int) -> Samples:
    """The first n samples of the endless sequence that `seed` and `purpose` stand for."""

    def make() -> Samples:
        # Only whole blocks are drawn, so that a sample is rounded alike whatever n is.
        T, size = problem.tokens, _block_size(problem)
        count = -(-n // size) * size
        x, labels = np.empty((count, T, d), np.float32), np.empty((T, T, count))
        gram = np.empty_like(labels) if problem.task == "seq2seq" else None
        sequence = Sequence(problem, d, seed, purpose)
        for rows in blocks(count, size):
            block = sequence.label(sequence.fill(x[rows]))
            labels[..., rows] = block.labels
            if gram is not None:
                gram[..., rows] = block.gram
        return Samples(x, labels, gram)

    return shared((purpose, source(problem), d, seed), make, lambda kept: kept.n >= n)[:n]


class Sequence:
    """The endless sequence of samples that a seed and a purpose stand for."""

    def __init__(self, problem: Problem, d: int, seed: int, purpose: str) -> None:
        self.problem, self.d = problem, d
        self._law, self._loss = problem.token_law, problem.sample_loss
        self._tokens = stream(seed, purpose)
        self._noises = [stream(seed, purpose, 1 + head) for head in range(problem.target_heads)]
        self._products = CompiledProducts(self._law.covariance, self._loss.ignores_row_shifts)
        self._products.start(draw_targets(problem, d, seed))

    def take(self, n: int) -> Iterator[Samples]:
        """The next n samples, a block at a time."""
        for rows in self._products.blocks(n, self.problem.tokens):
            x = np.empty((rows.stop - rows.start, self.problem.tokens, self.d), np.float32)
            yield self.label(self.fill(x))

    def fill(self, x: Array) -> Array:
        """x, filled with the next tokens."""
        self._law.fill(self._tokens, x)
        return x

    def label(self, x: Array) -> Samples:
        """These tokens, labelled with the next draws of noise."""
        problem = self.problem
        H = self._products.forward(x)
        for head, rng in zip(H, self._noises, strict=True):
            add_noise(head, rng, problem.noise)
        gram = None
        if problem.task == "seq2seq":
            block = x.astype(float)
            gram = (block @ block.mT).transpose(1, 2, 0) / self.d
        return Samples(x, labels_of(self._loss, problem.target_beta * H), gram)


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


def _block_size(problem: Problem) -> int:
    return _BLOCK_TOKENS // problem.tokens
