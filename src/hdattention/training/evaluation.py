"""The test error of a matrix, from fresh tokens and fresh label noise.

Plain sampling needs 10⁵ samples for 0.3%, which costs more than most training runs. Two things
make it cheap. Tokens come in independent groups and each group gives many samples, because a
sample is any T of its tokens. And what is left of the variance is mostly in the tokens' scores
with themselves, whose first two moments are known exactly at every d: they are control variates.
Tokens that have an order cannot be regrouped, and those are sampled plainly.
"""

import math
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from hdattention.model.losses import Loss
from hdattention.model.problem import Problem
from hdattention.model.tokens import Tokens
from hdattention.support.arrays import Array
from hdattention.training import data
from hdattention.training.fastest import batch_loss, loss_on, scores_of
from hdattention.training.samples import blocks, gram_for
from hdattention.training.scores import Scoring
from hdattention.training.shared import shared

# These trade time for the standard error. A change would change the test set of every seed.
GROUPS = 1024
_GROUP_SIZE = 16
_SCORES_PER_GROUP = 480
_ORDERED_TOKENS = 2**16
_GROUPS_AT_ONCE = 32  # these two keep the work in cache
_SCORES_AT_ONCE = 12  # of each group

_ROUND_OFF = 1e-5  # of a score that was computed in float32
_COLLINEAR = 1e-6  # controls that agree to this share count as one
_NEGLIGIBLE = 1e-20  # of the largest entry of S; smaller ones make slow, subnormal products


class Estimate(NamedTuple):
    """The mean loss of a sample, and the standard error of that."""

    mean: float
    sem: float


class PlainTestSet:
    """The first n samples that a seed and a purpose stand for."""

    def __init__(self, problem: Problem, d: int, seed: int, purpose: str, n: int) -> None:
        self._problem = problem
        self._samples = data.draw_samples(problem, d, seed, purpose, n)

    def error(self, weights: Array, beta: float) -> Estimate:
        logits = scores_of(data.scoring_for(self._problem), weights, self._samples.x, beta)
        losses = loss_on(self._samples, self._problem.sample_loss).value(logits)
        return Estimate(float(losses.mean()), float(losses.std() / math.sqrt(len(losses))))


class GroupedTestSet:
    """Groups of tokens, with the same choices of T members from each, and their labels."""

    def __init__(self, problem: Problem, d: int, seed: int) -> None:
        T, self._size = problem.tokens, group_size(problem)
        self._law, self._targets = problem.token_law, data.draw_targets(problem, d, seed)
        self._x = np.empty((GROUPS, self._size, d), np.float32)
        rng = data.stream(seed, "test")
        for rows in blocks(GROUPS, _GROUPS_AT_ONCE):
            self._law.fill(rng, self._x[rows])

        # The stream that chooses the members goes on to give the first head its noise.
        noises = [data.stream(seed, "test", 1 + head) for head in range(problem.target_heads)]
        members = _choose_members(T, self._size, noises[0])
        self._choices = members.shape[1]
        # Where the T × T scores of each choice lie among the size² of a group, a few at a time.
        places = members[:, None] * self._size + members
        at_once = max(1, _SCORES_AT_ONCE // T**2)
        self._parts = [places[..., part] for part in blocks(self._choices, at_once)]

        H, gram = self._group_scores(self._targets), gram_for(problem.task, self._x)
        self._target_self_scores = self._self_scores(H)
        self._losses = []
        for part in self._parts:
            labels = data.noisy_labels(problem, _picked(H, part), noises)
            part_gram = None if gram is None else _picked(gram.reshape(-1, GROUPS), part)
            self._losses.append(batch_loss(problem.sample_loss, labels, part_gram))
        # A float64 label for each score, and as much again for `gram` or the labels' entropy.
        self.nbytes = self._x.nbytes + 16 * places.size * GROUPS

    def error(self, S: Array, beta: float) -> Estimate:
        """Under S, (heads, d, d)."""
        logits = self._group_scores(beta * S)
        means = np.zeros(GROUPS)
        for part, loss in zip(self._parts, self._losses, strict=True):
            means += loss.value(_picked(logits, part)).reshape(-1, GROUPS).sum(axis=0)
        means /= self._choices

        controls = self._controls(beta * S.mean(axis=0), logits)
        centred = controls - controls.mean(axis=0)
        slopes = np.linalg.lstsq(centred, means - means.mean(), rcond=_COLLINEAR)[0]
        adjusted = means - controls @ slopes
        floor = 0.0 if means.min() >= 0 else -math.inf  # a reader's own loss may be negative
        sem = float(adjusted.std() / math.sqrt(GROUPS))
        return Estimate(max(float(adjusted.mean()), floor), sem)

    def _group_scores(self, S: Array) -> Array:
        """The scores of all pairs of tokens within each group: (heads, size², groups)."""
        S = np.where(np.abs(S) < _NEGLIGIBLE * np.abs(S).max(), 0, S)
        scoring = Scoring(np.eye(self._size), self._law.covariance)
        return scores_of(scoring, S, self._x).reshape(len(S), -1, GROUPS)

    def _self_scores(self, H: Array) -> Array:
        """Each token's score with itself, averaged over the heads: (size, groups)."""
        diagonal = np.arange(self._size) * (self._size + 1)
        return H[:, diagonal].mean(axis=0)

    def _controls(self, S: Array, H: Array) -> Array:
        """Statistics of each group whose expectation is exactly zero: (groups, controls).

        S is the mean of the heads, and H their scores.
        """
        law, d = self._law, len(S)
        target, student = (law.whitened(M + M.T) / 2 for M in (self._targets.mean(axis=0), S))
        # The target and the miss, in place of S itself, stay well apart when S is nearly right.
        forms = [
            (self._target_self_scores, target),
            (self._self_scores(H) - self._target_self_scores, student - target),
        ]
        # Scores that are constant, as those of 𝟙 on the sphere, hold nothing but round-off.
        rounding = _ROUND_OFF * (np.linalg.norm(target) + np.linalg.norm(student)) / math.sqrt(d)
        forms = [(scores, matrix) for scores, matrix in forms if scores.std() > rounding]
        controls = [scores.mean(axis=0) for scores, _ in forms]
        if law.rows is None:  # the fourth moments of given rows are not known
            for (a, A), (b, B) in combinations_with_replacement(forms, 2):
                controls.append((a * b).mean(axis=0) - _covariance(law, A, B))
        return np.reshape(controls, (len(controls), GROUPS)).T


def held_out(problem: Problem, d: int, seed: int) -> GroupedTestSet | PlainTestSet:
    """The test samples; runs that differ only in their student share them."""
    if has_order(problem):
        return PlainTestSet(problem, d, seed, "test", ordered_samples(problem))
    if isinstance(problem.loss, Loss):  # it may have changed since, by a global that it reads
        return GroupedTestSet(problem, d, seed)
    key = ("held out", data.data_key(problem), d, seed)
    return shared(key, lambda: GroupedTestSet(problem, d, seed))


def has_order(problem: Problem) -> bool:
    """Whether a token's place in its sample matters to its law or to its scores."""
    return problem.rotary is not None or problem.token_law.positions is not None


def ordered_samples(problem: Problem) -> int:
    """The size of the test set if the tokens have an order."""
    return _ORDERED_TOKENS // problem.tokens


def group_size(problem: Problem) -> int:
    return max(_GROUP_SIZE, problem.tokens)


def _choose_members(T: int, size: int, rng: np.random.Generator) -> Array:
    """(T, choices): in each round the group is shuffled, and dealt out into samples."""
    samples = size // T
    rounds = math.ceil(_SCORES_PER_GROUP / (samples * T * T))
    dealt = [rng.permutation(size)[: samples * T] for _ in range(rounds)]
    return np.concatenate(dealt).reshape(-1, T).T


def _picked(pairs: Array, places: Array) -> Array:
    """Pick samples out of every group's pairs: (..., size², groups) to (..., T, T, samples)."""
    picked = pairs.take(places, axis=-2)
    return picked.reshape(*picked.shape[:-2], -1)


def _covariance(law: Tokens, A: Array, B: Array) -> float:
    """Cov(uᵀA u, uᵀB u)/d for a white token u and symmetric A and B."""
    d = len(A)
    if law.law == "sphere":
        return float(2 * np.vdot(A, B) - 2 * np.trace(A) * np.trace(B) / d) / (d + 2)
    return float(2 * np.vdot(A, B) + law.spread * np.diagonal(A) @ np.diagonal(B)) / d
