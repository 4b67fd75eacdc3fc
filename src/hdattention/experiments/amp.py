"""Approximate message passing on one data set, and the state evolution that it follows.

Both start from S = 0, g = 0 and Σ = 1/β². One step of message passing is

    z = 𝒜(S) − Σ g              each sample's scores, without its own pull on S
    g = −∇ℓ(h*)                 h* solves that sample's proximal problem at (z, Σ)
    Σ̂ = −(2/d²) Σ_samples Tr ∂g/∂z
    R = (2/d) 𝒜*(g) + Σ̂ S
    S = f(R), Σ = its response  f is the penalty's proximal map, on eigenvalues
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from hdattention.model.problem import Problem
from hdattention.support.arrays import Array
from hdattention.support.errors import (
    ConvergenceError,
    InputError,
    check_choice,
    check_integer,
    check_number,
)
from hdattention.theory import proximal
from hdattention.theory.channel import Channel, Scores, label_variance, rule_for
from hdattention.theory.loss import PairLoss, make_loss
from hdattention.theory.prior import LearnedMap, curvature
from hdattention.theory.scope import check_solvable
from hdattention.training.data import Samples
from hdattention.training.objective import FullBatch
from hdattention.training.options import Options
from hdattention.training.run import Run
from hdattention.training.scores import adjoint, scores
from hdattention.training.stopping import Stopper
from hdattention.training.trainer import follow

if TYPE_CHECKING:
    import pandas as pd

_MAX_TOKENS = 12  # each sample has a Hessian with about T⁴/4 entries
_CHECK_EVERY = 4
_PATIENCE = 70  # undamped steps in which the certificate must fall by a tenth
_DIVERGED = 1e8


def check_amp(problem: Problem) -> None:
    """Refuse what message passing cannot do."""
    check_choice("model for amp", problem.model, ("tied", "direct"))
    check_choice("task for amp", problem.task, ("seq2lab",))
    check_choice("loss for amp", problem.loss, ("square",))
    check_integer("tokens for amp", problem.tokens, 2, _MAX_TOKENS)
    for unusable, what in [
        (problem.causal, "a causal mask"),
        (problem.several_heads, "several heads"),
        (problem.token_law.covariance is not None, "tokens with a covariance"),
    ]:
        if unusable:
            raise InputError(f"a problem with {what} is not for amp; use the optimizer lbfgs")


def run_amp(problem: Problem, d: int, seed: int, options: Options) -> Run:
    """Pass messages on the data that `seed` stands for. The certificate judges the result.

    `options.learning_rate` is the weight of the new value in each update; 1 is undamped.
    """
    objective = FullBatch(problem, d, seed)
    sigmas: list[float] = []

    def weights() -> Iterator[Array]:
        for S, sigma in _iterates(problem, objective.samples, options.rate):
            objective.passes += bool(sigmas)
            sigmas.append(sigma)
            yield objective.student.factorize(S[None])

    stopper = Stopper(objective, options.tol, _PATIENCE / options.rate)
    run = follow(
        weights(), objective, options, stopper, every_bare=_CHECK_EVERY, exhausted="diverged"
    )
    if run.history is None:
        return run
    return replace(run, history=replace(run.history, sigma=np.array(sigmas)[run.history.step]))


def state_evolution(problem: Problem, steps: int = 10) -> pd.DataFrame:
    """The plain iterates of state evolution, which undamped message passing follows as d → ∞.

    Returns a row for the start and for each step, with `step`, `m`, `q`, `sigma` and `test_error`.
    The iterates need not settle: `solve` finds the fixed point by safer means.

    Raises:
        ConvergenceError: if the iterates run away, as they can where the jump share is large.
    """
    import pandas as pd  # here, so that workers and `solve` start without it

    check_solvable(problem)
    steps = check_integer("steps", steps, 1, 1000)
    check_number(
        "the target's mean square plus half the noise", label_variance(problem), 0, above=True
    )
    rows = []
    m, q, sigma, law = 0.0, 0.0, _first_sigma(problem), Scores(0.0, 0.0)
    for step in range(steps + 1):
        channel = Channel(problem, rule_for(problem, law, level=2))
        rows.append((step, m, q, sigma, channel.test_error(law)))
        if step == steps:
            break
        hats = channel.conjugates(problem.alpha, law, sigma)
        if not (min(hats.m_hat, curvature(problem, hats)) > 0 and q < _DIVERGED):
            raise ConvergenceError(f"the iterates of state evolution ran away at step {step + 1}")
        learned = LearnedMap.from_conjugates(problem, hats)
        m, q, law = learned.m, learned.q, learned.scores
        sigma = learned.stats.K / curvature(problem, hats)
    return pd.DataFrame(rows, columns=["step", "m", "q", "sigma", "test_error"])


def _first_sigma(problem: Problem) -> float:
    """Σ at the start. The factor makes the iterates share the problem's (β, λ) symmetry."""
    return 1 / problem.beta**2


def _iterates(problem: Problem, data: Samples, weight: float) -> Iterator[tuple[Array, float]]:
    """S and Σ at the start and after each step. They end only if the iteration breaks down."""
    samples, d = _Samples(problem, data), data.x.shape[2]
    S, sigma = np.zeros((d, d)), _first_sigma(problem)
    g, sigma_hat, anchor = np.zeros(samples.exact.shape), 0.0, S
    new = 1.0  # the first step has nothing to mix with
    while np.abs(S).max() < _DIVERGED and sigma < _DIVERGED**2:
        yield S, sigma
        try:
            pull, stiffness = samples.pull(samples.forward(S) - sigma * g, sigma)
        except ConvergenceError:
            return
        g += new * (pull - g)
        sigma_hat += new * (stiffness - sigma_hat)
        anchor = anchor + new * (S - anchor)
        denoised = _denoise(problem, 2 / d * samples.back(g) + sigma_hat * anchor, sigma_hat)
        if denoised is None:
            return
        S = denoised[0]
        sigma += new * (denoised[1] - sigma)
        new = weight


def _denoise(problem: Problem, R: Array, sigma_hat: float) -> tuple[Array, float] | None:
    """f(R) and Σ = (2/d²) div f, or None if the curvature is not positive and f is undefined."""
    d = len(R)
    c = sigma_hat + (4 * problem.weight_decay if problem.model == "direct" else 0.0)
    if not (c > 0 and np.isfinite(R).all()):
        return None
    if problem.model == "direct":
        return (R + R.T) / (2 * c), (1 + 1 / d) / c

    p = round(problem.width * d)
    r, vectors = np.linalg.eigh(R)
    cut = 2 * problem.weight_decay * math.sqrt(p / d)
    kept = (r > cut) & (np.arange(d) >= d - p)
    excess, k = r[kept] - cut, np.count_nonzero(kept)
    # The divided difference of f is 1/c between two kept eigenvalues, and 0 between two cut ones.
    across = np.sum(excess[:, None] / (r[kept, None] - r[~kept]))
    S = (vectors[:, kept] * (excess / c)) @ vectors[:, kept].T
    return S, float(k * (k + 1) + 2 * across) / (c * d * d)


class _Samples:
    """A data set in the orthonormal coordinates h of the theory's loss: arrays are (k, n)."""

    def __init__(self, problem: Problem, data: Samples) -> None:
        T, beta = problem.tokens, problem.beta
        self._x, self._loss = data.x, make_loss(T, beta)
        if T == 2:
            differences = np.array([[1, -0.5, -0.5, 0], [0, -0.5, -0.5, 1]])  # H_aa − H_12
            self._basis = np.linalg.solve(PairLoss.axes, differences).reshape(2, 2, 2)
            self._labels = 2 * data.labels[[0, 1], [0, 1]] - 1
        else:
            a, b = np.triu_indices(T)
            self._basis = np.zeros((len(a), T, T))
            entries = np.where(a == b, math.sqrt(0.5), 0.5)
            self._basis[range(len(a)), a, b] = self._basis[range(len(a)), b, a] = entries
            self._labels = data.labels.reshape(T * T, -1)
        # Scores that fit the labels: their logarithms, with each row shifted to restore symmetry.
        logs = np.log(data.labels)
        self.exact = np.tensordot(self._basis, logs + (logs[0] - logs[:, 0])[:, None]) / beta

    def forward(self, S: Array) -> Array:
        """𝒜(S)."""
        return np.tensordot(self._basis, scores(self._x, S))

    def back(self, g: Array) -> Array:
        """𝒜*(g)."""
        return adjoint(self._x, np.tensordot(self._basis, g, (0, 0)))

    def pull(self, z: Array, sigma: float) -> tuple[Array, float]:
        """g and Σ̂, from the lowest minimum of each proximal problem. Σ̂ does not see jumps."""
        loss, labels, d = self._loss, self._labels, self._x.shape[2]
        # At Σ = 0 nothing moves, and g = shift/Σ is a limit, which a tiny Σ gives.
        sigma = max(sigma, 1e-12 / loss.beta**2)
        shift = proximal.search(loss, z, self.exact, labels, sigma).shift
        traces = proximal.response(loss, z + shift, labels, sigma)[0]
        return shift / sigma, -2 * float(traces.sum()) / d**2
