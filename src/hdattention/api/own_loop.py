"""The pieces of a run, for a training loop of the reader's own."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from hdattention.model.problem import Problem, check_problem
from hdattention.model.students import make_student
from hdattention.support.arrays import Array
from hdattention.support.errors import check_choice, check_flag, check_integer, require
from hdattention.training import checks, data, evaluation, limits
from hdattention.training.options import MAX_SEED, Options
from hdattention.training.starts import initial_weights

if TYPE_CHECKING:
    from hdattention.training.layer import Attention

SPLITS = ("train", "validation", "test")
_BYTES_PER_WEIGHT = 32  # the float64 draws, and their copies on the way into torch


@dataclass(frozen=True, eq=False)
class Dataset:
    """Labelled samples, as NumPy arrays. `data[i]` is (x, labels), so a `DataLoader` takes it.

    Attributes:
        x: the tokens, (n, T, d) float32.
        labels: (n, T, T) float32. They are the target's attention A0, or for the linear loss and
            a `Loss` its logits β0 (H(S0) + ξ).
        target: S0, (d, d); with several heads, (target_heads, d, d).
        factors: under rotary positions the target's U0 and V0, which `evaluate` takes; else ().
    """

    x: Array
    labels: Array
    target: Array
    factors: tuple[Array, ...] = ()

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, rows: int | slice | Array) -> tuple[Array, Array]:
        return self.x[rows], self.labels[rows]


def dataset(
    problem: Problem,
    d: int | None = None,
    seed: int = 0,
    *,
    split: str = "train",
    n: int | None = None,
) -> Dataset:
    """The samples that `simulate` trains on with this seed, or others from the same target.

    Args:
        problem: what to learn.
        d: the dimension of a token, unless the problem has its own.
        seed: fixes the target and the samples.
        split: "train", "validation" (those of `Run.validation_error`) or "test". No two share a
            sample.
        n: how many samples; α d² by default. More samples extend fewer.
    """
    d = checks.check_dimension(problem, d)
    seed = check_integer("seed", seed, 0, MAX_SEED)
    split = check_choice("split", split, SPLITS)
    if n is None:
        n = checks.training_count(problem, d)
    n = checks.check_samples("n", n, problem, d, copies=2)  # the caller gets a copy
    samples = data.draw_samples(problem, d, seed, split, n)
    labels = samples.labels.transpose(2, 0, 1).astype(np.float32, order="C")
    heads = slice(None) if problem.several_heads else 0
    factors = data.target_weights(problem, d, seed)[:, heads] if problem.rotary else ()
    target = data.draw_targets(problem, d, seed)[heads]
    return Dataset(samples.x.copy(), labels, target.copy(), tuple(factors))


def layer(
    problem: Problem,
    d: int | None = None,
    seed: int = 0,
    *,
    init_scale: float = 1.0,
    centre: bool = True,
) -> Attention:
    """The problem's student as a `torch.nn.Module`, in torch's default dtype.

    Its weights are Gaussian, with standard deviation `init_scale`: the random start of
    `simulate` with the same seed and scale. torch's own random state is neither used nor changed.

    With `centre=False` nothing is subtracted from the scores, as in a real model's head. `dataset`
    and `evaluate` stay centred, so measure such a layer with its own `loss`.
    """
    d = checks.check_dimension(problem, d)
    checks.check_student(problem.head, d)
    seed = check_integer("seed", seed, 0, MAX_SEED)
    options = Options(init_scale=init_scale)
    student = make_student(problem.head, d)
    limits.check_fits(_BYTES_PER_WEIGHT * math.prod(student.shape), f"a layer with d = {d}")
    require("torch", "torch")
    from hdattention.training.layer import Attention

    weights = initial_weights(problem, student, seed, options) / student.unit
    return Attention(problem, d, weights, check_flag("centre", centre))


def evaluate(problem: Problem, S: ArrayLike, seed: int = 0) -> float:
    """The test error of any matrix, against the target and on the test samples of `seed`.

    S is a d × d array or torch tensor, or with several heads a stack of them. For the `query_key`
    of a run with that seed, the result is its `test_error`. Under rotary positions give the factors
    in place of S: a run's `factors`, or `tuple(layer.parameters())`.
    """
    weights = checks.check_weights(check_problem(problem), S, problem.d)
    *_, heads, rows, _ = weights.shape
    d = checks.check_dimension(problem, rows)
    seed = check_integer("seed", seed, 0, MAX_SEED)
    limits.check_fits(limits.held_out_bytes(problem, d, heads), f"a test set with d = {d}")
    return evaluation.held_out(problem, d, seed).error(weights, problem.beta).mean
