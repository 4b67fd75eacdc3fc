"""The target and the samples that a seed stands for."""

from dataclasses import dataclass

import numpy as np

from hdattention.model.problem import Problem
from hdattention.support.arrays import Array
from hdattention.training.losses import softmax
from hdattention.training.scores import blocks, scores

DEGREES_OF_FREEDOM = 5
CORRELATION = 0.3
KURTOSIS = {
    "gaussian": 3.0,
    "rademacher": 1.0,
    "student": 3 + 6 / (DEGREES_OF_FREEDOM - 4),
    "correlated": 3.0,
}
_PURPOSES = ("target", "train", "validation", "test", "start")


@dataclass(frozen=True, eq=False)
class Dataset:
    """Samples labelled by one target.

    Attributes:
        target: S0, (d, d).
        x: the tokens, (n, T, d) float32.
        target_scores: H(S0) + ξ, (T, T, n). A learner sees them only through `labels`.
        labels: A0, (T, T, n).
        gram: x xᵀ/d, (T, T, n), for the seq2seq task; otherwise None.
    """

    problem: Problem
    seed: int
    inputs: str
    target: Array
    x: Array
    target_scores: Array
    labels: Array
    gram: Array | None

    @property
    def n(self) -> int:
        return self.x.shape[0]

    @property
    def d(self) -> int:
        return self.x.shape[2]


def sample_count(problem: Problem, d: int) -> int:
    """n = α d², rounded."""
    return round(problem.alpha * d * d)


def stream(seed: int, purpose: str, part: int = 0) -> np.random.Generator:
    """Independent random numbers for each purpose, so that no draw shifts another."""
    key = (_PURPOSES.index(purpose), part)
    return np.random.Generator(np.random.SFC64(np.random.SeedSequence(seed, spawn_key=key)))


def make_dataset(problem: Problem, d: int, seed: int, inputs: str = "gaussian") -> Dataset:
    """The training set. The target depends on the seed alone, and a larger α only adds samples."""
    target = draw_target(problem, d, seed)
    return draw_samples(problem, target, sample_count(problem, d), seed, inputs, "train")


def draw_target(problem: Problem, d: int, seed: int) -> Array:
    """S0, (d, d)."""
    target = problem.target.sample(d, stream(seed, "target"))
    return (target + target.T) / 2


def draw_samples(
    problem: Problem, target: Array, n: int, seed: int, inputs: str, purpose: str
) -> Dataset:
    """The first n samples of the endless sequence that `seed` and `purpose` stand for."""
    T, d = problem.tokens, len(target)
    x = draw_tokens(stream(seed, purpose), n, T, d, inputs)
    H = scores(x, target)
    H += draw_noise(stream(seed, purpose, 1), n, T, problem.noise)
    gram = None
    if problem.task == "seq2seq":
        gram = np.empty((T, T, n))
        for rows in blocks(n, T):
            block = x[rows].astype(float)
            gram[..., rows] = (block @ block.mT).transpose(1, 2, 0) / d
    return Dataset(problem, seed, inputs, target, x, H, softmax(problem.target_beta * H), gram)


def draw_tokens(rng: np.random.Generator, n: int, T: int, d: int, inputs: str) -> Array:
    """(n, T, d) float32 entries of mean 0 and variance 1."""
    x = np.empty((n, T, d), np.float32)
    for rows in blocks(n, T):
        block = x[rows]
        if inputs == "rademacher":
            np.copysign(1, rng.random(block.shape, np.float32) - 0.5, out=block)
        elif inputs == "student":
            nu = DEGREES_OF_FREEDOM
            block[:] = rng.standard_t(nu, block.shape) * np.sqrt((nu - 2) / nu)
        else:
            rng.standard_normal(dtype=np.float32, out=block)
        if inputs == "correlated":
            covariance = (1 - CORRELATION) * np.eye(T) + CORRELATION
            block[:] = np.linalg.cholesky(covariance).astype(np.float32) @ block
    return x


def draw_noise(rng: np.random.Generator, n: int, T: int, noise: float) -> Array:
    """ξ, (T, T, n): symmetric, with variance Δ on the diagonal and Δ/2 off it."""
    xi = np.zeros((T, T, n), np.float32)
    if noise > 0:
        a, b = np.triu_indices(T)
        draws = rng.standard_normal((n, len(a)), np.float32).T
        xi[a, b] = xi[b, a] = draws * np.sqrt(np.where(a == b, noise, noise / 2))[:, None]
    return xi
