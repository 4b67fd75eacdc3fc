"""The test error of a matrix, from fresh tokens and fresh label noise.

Plain sampling needs 10⁵ samples for 0.3%, which costs more than most training runs. Two things
make it cheap. Tokens come in independent groups and each group gives many samples, because a
sample is any T of its tokens. And what is left of the variance is mostly in the tokens' scores
with themselves, whose first two moments are known exactly at every d: they are control variates.
"""

from functools import lru_cache

import numpy as np

from hdattention.model.problem import Problem
from hdattention.support.arrays import Array
from hdattention.training import data
from hdattention.training.losses import sample_losses, softmax

GROUPS = 1024
GROUP_SIZE = 16
_SCORES_PER_GROUP = 480
_CHUNK = 64


class HeldOut:
    """The test samples of one seed."""

    def __init__(self, problem: Problem, d: int, seed: int, inputs: str) -> None:
        T, size = problem.tokens, max(GROUP_SIZE, problem.tokens)
        self.beta, self.inputs = problem.beta, inputs
        self.target = data.draw_target(problem, d, seed)
        self.x = data.draw_tokens(data.stream(seed, "test"), groups(inputs), size, d, inputs)

        rng = data.stream(seed, "test", 1)
        rounds = -(-_SCORES_PER_GROUP // (T * T * (size // T)))
        orders = [rng.permutation(size)[: size - size % T] for _ in range(rounds)]
        self.members = np.concatenate(orders).reshape(-1, T).T

        H = self._group_scores(self.target)
        self.target_diagonal = np.diagonal(H).astype(float)
        H = self._samples(H)
        H += data.draw_noise(rng, H.shape[-1], T, problem.noise)
        self.labels = softmax(problem.target_beta * H)
        self.gram = None
        if problem.task == "seq2seq":
            self.gram = self._samples((self.x @ self.x.mT).transpose(1, 2, 0) / d)

    def error(self, S: Array) -> tuple[float, float]:
        """The mean loss of a sample under S, and the standard error of that estimate."""
        H = self._group_scores(S)
        losses = sample_losses(self.beta * self._samples(H), self.labels, self.gram)
        means = losses.reshape(-1, len(self.x)).mean(axis=0, dtype=float)
        controls = self._controls(S, H)
        centred = controls - controls.mean(axis=0)
        slopes = np.linalg.lstsq(centred, means - means.mean(), rcond=1e-6)[0]
        adjusted = means - controls @ slopes
        return max(float(adjusted.mean()), 0.0), float(adjusted.std() / np.sqrt(len(means)))

    def _group_scores(self, S: Array) -> Array:
        """The scores of all pairs of tokens within each group: (size, size, groups) float32."""
        count, size, d = self.x.shape
        matrix = (S / np.sqrt(d)).astype(np.float32)
        matrix[np.abs(matrix) < 1e-20] = 0  # subnormal products are very slow
        H = np.empty((size, size, count), np.float32)
        for start in range(0, count, _CHUNK):
            x = self.x[start : start + _CHUNK]
            left = (x.reshape(-1, d) @ matrix).reshape(x.shape)
            H[..., start : start + _CHUNK] = (left @ x.mT).transpose(1, 2, 0)
        H[range(size), range(size)] -= np.trace(S) / np.sqrt(d)
        return H

    def _samples(self, pairs: Array) -> Array:
        """Pick each sample's T × T block out of its group's matrix: (T, T, samples)."""
        T = len(self.members)
        return pairs[self.members[:, None], self.members[None, :]].reshape(T, T, -1)

    def _controls(self, S: Array, H: Array) -> Array:
        """Statistics of each group whose expectation is exactly zero: (groups, controls)."""
        d, size = len(S), len(H)
        # The target and the miss, in place of S itself, stay well apart when S is nearly right.
        miss = self.beta * (S + S.T) / 2 - self.target
        a = self.target_diagonal
        b = self.beta * np.diagonal(H).astype(float) - a

        def moment(A: Array, B: Array) -> float:
            excess = data.KURTOSIS[self.inputs] - 3
            return float(2 * np.vdot(A, B) + excess * np.diagonal(A) @ np.diagonal(B)) / d

        pairs = ((a, a, self.target, self.target), (a, b, self.target, miss), (b, b, miss, miss))
        controls = [a.mean(axis=1), b.mean(axis=1)]
        controls += [(u * v).mean(axis=1) - moment(A, B) for u, v, A, B in pairs]
        if self.inputs == "correlated":
            between = (H.sum(axis=(0, 1), dtype=float) - np.trace(H)) / (size * (size - 1))
            controls.append(between - data.CORRELATION * np.trace(S) / np.sqrt(d))
        return np.stack(controls, axis=1)


def groups(inputs: str) -> int:
    """Correlated tokens share a part within a group, so they need more groups."""
    return GROUPS * (4 if inputs == "correlated" else 1)


def held_out(problem: Problem, d: int, seed: int, inputs: str) -> HeldOut:
    """The test samples; runs that differ only in how the student is trained share them."""
    return _cached(problem.replace(alpha=1, weight_decay=1, width=1, model="tied"), d, seed, inputs)


_cached = lru_cache(maxsize=4)(HeldOut)  # a sweep takes its seeds in turn
