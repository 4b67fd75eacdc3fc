"""Approximate message passing on one data set. As d → ∞ it follows `state_evolution`.

It starts from S = 0, g = 0 and Σ = 1/β². One step of message passing is

    z = 𝒜(S) − Σ g              each sample's scores, without its own pull on S
    g = −∇ℓ(h*)                 h* solves that sample's proximal problem at (z, Σ)
    Σ̂ = −(2/d²) Σ_samples Tr ∂g/∂z
    R = (2/d) 𝒜*(g) + Σ̂ S
    S = f(R), Σ = its response  f is the penalty's proximal map, on eigenvalues
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from hdattention.model.problem import Problem
from hdattention.model.students import STUDENTS
from hdattention.support.arrays import Array
from hdattention.support.errors import (
    ConvergenceError,
    InputError,
    check_choice,
    check_integer,
)
from hdattention.theory.channel.patterns import patterns
from hdattention.theory.channel.readout import make_readout
from hdattention.theory.evolution import first_sigma
from hdattention.training.devices import DOUBLE
from hdattention.training.observer import Observer
from hdattention.training.options import Options
from hdattention.training.run import Run
from hdattention.training.samples import Samples
from hdattention.training.scores import MatrixProducts, Scoring
from hdattention.training.simulation import seeded_objective
from hdattention.training.stopping import Stopper
from hdattention.training.trainer import follow

_MAX_TOKENS = 12  # each sample has a Hessian with about T⁴/4 entries
_FREE = (
    *("target", "alpha", "weight_decay", "noise", "tokens"),
    *("beta", "target_beta", "width", "model", "inputs"),
)
_CHECK_EVERY = 4
_PATIENCE = 70  # undamped steps in which the certificate must fall by a tenth
_DIVERGED = 1e8


def check_amp(problem: Problem) -> None:
    """Message passing takes the paper's problem: all but the fields in `_FREE` are defaults."""
    check_choice("model for amp", problem.model, [k for k in STUDENTS if STUDENTS[k].closed_form])
    check_integer("tokens for amp", problem.tokens, 2, _MAX_TOKENS)
    free = {name: getattr(problem, name) for name in _FREE}
    if problem != Problem(**free) or not isinstance(problem.inputs, str):
        raise InputError(
            f"a problem for amp may set only {', '.join(_FREE)} (a law by its name); for any other "
            "use the optimizer lbfgs"
        )


def run_amp(problem: Problem, d: int, seed: int, options: Options) -> Run:
    """Pass messages on the data that `seed` stands for. The certificate judges the result.

    `options.learning_rate` is the weight of the new value in each update; 1 is undamped.
    """
    objective = seeded_objective(problem, d, seed)
    sigmas: list[float] = []

    def weights() -> Iterator[Array]:
        for S, sigma in _iterates(problem, objective.samples, options.rate):
            objective.passes += bool(sigmas)
            sigmas.append(sigma)
            yield objective.student.factorize(S[None])

    stopper = Stopper(
        objective, options.tol, every_unevaluated=_CHECK_EVERY, patience=_PATIENCE / options.rate
    )
    observer = Observer(problem, objective, seed, options)
    ending = follow(weights(), objective, options, observer.record, stopper, exhausted="diverged")
    run = observer.finish(ending, started="zero")
    if run.history is None:
        return run
    return replace(run, history=replace(run.history, sigma=np.array(sigmas)[run.history.step]))


def _iterates(problem: Problem, data: Samples, weight: float) -> Iterator[tuple[Array, float]]:
    """S and Σ at the start and after each step. They end only if the iteration breaks down."""
    samples, d = _Samples(problem, data), data.x.shape[2]
    S, sigma = np.zeros((d, d)), first_sigma(problem)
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
    c = sigma_hat + (4 * problem.weight_decay if problem.student.closed_form == "shrink" else 0.0)
    if not (c > 0 and np.isfinite(R).all()):
        return None
    if problem.student.closed_form == "shrink":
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
    """A data set in the orthonormal coordinates h of the theory: arrays are (k, n)."""

    def __init__(self, problem: Problem, data: Samples) -> None:
        T, beta = problem.tokens, problem.beta
        B = patterns(problem.sample_loss, T, symmetric=True)[0]
        self._x, self._basis = data.x.astype(float), B / 2
        self._products = MatrixProducts(Scoring(np.eye(T)), DOUBLE)
        self._readout = make_readout(problem.sample_loss, beta, B)
        self._labels = np.array(self._readout.packed(data.labels), float, order="C")
        # Scores that fit the labels: their logarithms, with each row shifted to restore symmetry.
        logs = np.log(data.labels)
        self.exact = np.tensordot(self._basis, logs + (logs[0] - logs[:, 0])[:, None]) / beta

    def forward(self, S: Array) -> Array:
        """𝒜(S)."""
        self._products.start(S[None])
        return np.tensordot(self._basis, self._products.forward(self._x)[0])

    def back(self, g: Array) -> Array:
        """𝒜*(g), once after each `forward`."""
        self._products.backward(np.tensordot(self._basis, g, (0, 0))[None])
        return self._products.total()[0]

    def pull(self, z: Array, sigma: float) -> tuple[Array, float]:
        """g and Σ̂, from a descent from each label. Σ̂ does not see jumps."""
        readout, labels, d = self._readout, self._labels, self._x.shape[2]
        # At Σ = 0 nothing moves, and g = shift/Σ is a limit, which a tiny Σ gives.
        sigma = max(sigma, 1e-12 / readout.beta**2)
        shift = readout.descend(z, labels, self.exact - z, sigma).shift
        traces = readout.response(z + shift, labels, sigma)[0]
        return shift / sigma, -2 * float(traces.sum()) / d**2
