"""The test error of a matrix, from fresh tokens and fresh label noise.

Plain sampling needs 10⁵ samples for 0.3%, which costs more than most training runs. Two things
make it cheap. Tokens come in independent groups and each group gives many samples, because a
sample is any T of its tokens. And what is left of the variance is mostly in the tokens' scores
with themselves, whose first two moments are known exactly at every d: they are control variates.
Tokens that have an order cannot be regrouped, and those are sampled plainly.
"""

import numpy as np
from numpy.typing import ArrayLike

from hdattention.model.head import MAX_HEADS
from hdattention.model.problem import Problem
from hdattention.model.tokens import CORRELATION, Tokens
from hdattention.support.arrays import Array, real_array
from hdattention.support.errors import InputError
from hdattention.training import data
from hdattention.training.losses import batch_loss
from hdattention.training.objective import gram_of
from hdattention.training.scores import Scoring, blocks
from hdattention.training.shared import shared

GROUPS = 1024
GROUP_SIZE = 16
_SCORES_PER_GROUP = 480
_CHUNK = 32
_ROUND_OFF = 1e-5
_ORDERED_TOKENS = 2**16


class HeldOut:
    """The test samples of one seed."""

    def __init__(self, problem: Problem, d: int, seed: int) -> None:
        T, size = problem.tokens, max(GROUP_SIZE, problem.tokens)
        self.law, self.targets = problem.token_law, data.draw_targets(problem, d, seed)
        self.x = np.empty((groups(self.law), size, d), np.float32)
        rng = data.stream(seed, "test")
        for rows in blocks(len(self.x), _CHUNK):
            self.law.fill(rng, self.x[rows])

        rng = data.stream(seed, "test", 1)
        rounds = -(-_SCORES_PER_GROUP // (T * T * (size // T)))
        orders = [rng.permutation(size)[: size - size % T] for _ in range(rounds)]
        members = np.concatenate(orders).reshape(-1, T).T
        # Where the T × T scores of each choice of members lie among a group's, in small parts.
        places = members[:, None] * size + members
        self._choices = members.shape[1]
        self._parts = [places[..., part] for part in blocks(self._choices, max(1, 12 // T**2))]

        H = self._group_scores(self.targets)
        self._target_diagonal = H[:, :: size + 1].mean(axis=0)
        gram = gram_of(self.x).reshape(H.shape[1:]) if problem.task == "seq2seq" else None
        noises = [rng, *(data.stream(seed, "test", 1 + head) for head in range(1, len(H)))]
        loss, self._losses = problem.sample_loss, []
        for part in self._parts:
            labels = data.noisy_labels(problem, _samples(H, part), noises)
            self._losses.append(
                batch_loss(loss, labels, None if gram is None else _samples(gram, part))
            )
        self.nbytes = self.x.nbytes + (12 if gram is None else 16) * places.size * len(self.x)

    def error(self, S: Array, beta: float) -> tuple[float, float]:
        """The mean loss of a sample under S, (heads, d, d), and the standard error of that."""
        logits = self._group_scores(beta * S)
        means = np.zeros(len(self.x))
        for part, loss in zip(self._parts, self._losses, strict=True):
            means += loss.value(_samples(logits, part)).reshape(-1, len(means)).sum(axis=0)
        means /= self._choices
        controls = self._controls(beta * S.mean(axis=0), logits)
        centred = controls - controls.mean(axis=0)
        slopes = np.linalg.lstsq(centred, means - means.mean(), rcond=1e-6)[0]
        adjusted = means - controls @ slopes
        floor = 0.0 if means.min() >= 0 else -np.inf  # a reader's own loss may be negative
        return max(float(adjusted.mean()), floor), float(adjusted.std() / np.sqrt(len(means)))

    def _group_scores(self, S: Array) -> Array:
        """The scores of all pairs of tokens within each group: (heads, size², groups)."""
        count, size, _ = self.x.shape
        S = np.where(np.abs(S) < 1e-20 * np.abs(S).max(), 0, S)  # subnormal products are very slow
        scoring = Scoring(np.eye(size), self.law.covariance)
        return scoring.scores(S, self.x).reshape(len(S), -1, count)

    def _controls(self, S: Array, H: Array) -> Array:
        """Statistics of each group whose expectation is exactly zero: (groups, controls).

        S is the mean of the heads, and H their scores.
        """
        law, (_, size, d) = self.law, self.x.shape
        # The target and the miss, in place of S itself, stay well apart when S is nearly right.
        A, B = (law.whitened(M + M.T) / 2 for M in (self.targets.mean(axis=0), S))
        rounding = _ROUND_OFF * (np.linalg.norm(A) + np.linalg.norm(B)) / np.sqrt(d)
        trace, B = np.trace(B), B - A
        a = self._target_diagonal
        own = H[:, :: size + 1].mean(axis=0)
        b = own - a
        # Scores that are constant, as those of 𝟙 on the sphere, hold nothing but round-off.
        varied = [(u, M) for u, M in ((a, A), (b, B)) if u.std() > rounding]
        controls = [u.mean(axis=0) for u, _ in varied]
        if law.rows is None:  # the fourth moments of given rows are not known
            pairs = [(*first, *second) for i, first in enumerate(varied) for second in varied[i:]]
            controls += [(u * v).mean(axis=0) - _moment(law, M, N) for u, M, v, N in pairs]
        if law.law == "correlated":
            between = (H.sum(axis=1).mean(axis=0) - own.sum(axis=0)) / (size * (size - 1))
            controls.append(between - CORRELATION * trace / np.sqrt(d))
        return np.reshape(controls, (len(controls), len(self.x))).T


def _samples(pairs: Array, places: Array) -> Array:
    """Pick samples out of every group's pairs: (..., size², groups) to (..., T, T, samples)."""
    picked = pairs.take(places, axis=-2)
    return picked.reshape(*picked.shape[:-2], -1)


def _moment(law: Tokens, A: Array, B: Array) -> float:
    """Cov(uᵀA u, uᵀB u)/d for a white token u and symmetric A and B."""
    d = len(A)
    if law.law == "sphere":
        return float(2 * np.vdot(A, B) - 2 * np.trace(A) * np.trace(B) / d) / (d + 2)
    return float(2 * np.vdot(A, B) + law.spread * np.diagonal(A) @ np.diagonal(B)) / d


class Plain:
    """The first n samples that a seed and a purpose stand for."""

    def __init__(self, problem: Problem, d: int, seed: int, purpose: str, n: int) -> None:
        self._samples = data.draw_samples(problem, d, seed, purpose, n)
        self._problem = problem

    def error(self, weights: Array, beta: float) -> tuple[float, float]:
        """The mean loss of a sample, and the standard error of that."""
        logits = Scoring.of(self._problem).scores(weights, self._samples.x, beta)
        losses = self._samples.loss(self._problem.sample_loss).value(logits)
        return float(losses.mean()), float(losses.std() / len(losses) ** 0.5)


def groups(law: Tokens) -> int:
    """Correlated tokens share a part within a group, so they need more groups."""
    return GROUPS * (4 if law.law == "correlated" else 1)


def ordered_samples(problem: Problem) -> int:
    """The size of the test set if the tokens have an order, and otherwise 0."""
    ordered = problem.rotary or problem.token_law.positions is not None
    return _ORDERED_TOKENS // problem.tokens if ordered else 0


def held_out(problem: Problem, d: int, seed: int) -> HeldOut | Plain:
    """The test samples; runs that differ only in their student share them."""
    if n := ordered_samples(problem):
        return Plain(problem, d, seed, "test", n)
    return shared(("held out", data.source(problem), d, seed), lambda: HeldOut(problem, d, seed))


def check_weights(problem: Problem, S: ArrayLike, d: int | None) -> Array:
    """The caller's S as (heads, d, d), or if it turns, its factors as (1 or 2, heads, d, p)."""
    weights, rotary = real_array(S, "S"), problem.rotary
    if weights is not None and weights.ndim == (3 if rotary else 2):
        weights = None if rotary and problem.several_heads else weights[..., None, :, :]
    if not (
        weights is not None
        and weights.ndim == (4 if rotary else 3)
        and weights.size
        and weights.shape[-3] <= MAX_HEADS
        and weights.shape[-2] == (d or weights.shape[-2])
        and (len(weights) <= 2 if rotary else weights.shape[1] == weights.shape[2])
        and np.all(np.abs(weights) < (1e10 if rotary else 1e20))
    ):
        raise InputError(
            "under rotary positions S does not fix the scores: give its finite factors (W,) or "
            f"(U, V), each {'heads × ' * problem.several_heads}{d or 'd'} × p, such as run.factors"
            if rotary
            else f"S must be a {f'{d} × {d}' if d else 'square'} matrix of finite real numbers, "
            f"or a stack of up to {MAX_HEADS} for several heads"
        )
    return np.ascontiguousarray(weights)
