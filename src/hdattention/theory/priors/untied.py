"""The untied student, whose symmetric and antisymmetric parts each have hats of their own.

Ŝ = argmin Σ_b [Σ̂_b ‖S_b‖²/2 − ⟨m̂_b S0_b + √q̂_b Z_b, S_b⟩] + 2λ̃ ‖S‖_*. With two curvatures that is
no plain threshold on singular values, so it is solved on one fixed pair of noise matrices. The
unknowns are the logarithms of √q̂, m̂ and Σ̂ for each part.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hdattention.model.targets import Matrix
from hdattention.support.arrays import Array
from hdattention.support.errors import ConvergenceError
from hdattention.theory.caveats import Caveat, crowded_cut
from hdattention.theory.channel.averages import Conjugates, Labels, Scores
from hdattention.theory.priors.base import Learned, Prior
from hdattention.theory.spectra.placement import placed

SIDE = 120
MAX_SIDE = 256
_EDGE = 8  # singular values that give the density at a narrow student's cut
_STEPS = 400
_WORK = 15_000  # of one step, in the budget's units
_PRECISION = 3e-7


@dataclass(eq=False)
class UntiedMap(Learned):
    """One sample of Ŝ. Arrays of two are for its symmetric and its antisymmetric part."""

    prior: "Untied"
    hats: Array  # √q̂, m̂ and Σ̂: (3, 2)
    S: Array
    values: Array  # the singular values

    def __post_init__(self) -> None:
        prior, d, parts = self.prior, len(self.S), _parts(self.S)
        m, q, noise = (_traces(parts, other) for other in (prior.S0, parts, prior.Z))
        self.m, self.q, self._sigmas = float(m.sum()), float(q.sum()), noise / self.hats[0]
        self.rank = min(np.count_nonzero(self.values) / d, prior.problem.width)
        self.decay_cost = prior.problem.penalty * float(self.values.mean())
        self.sigma = float(self._sigmas[0]) if self._sigmas.min() > 0 else 0.0
        m, q = prior.mixed(m), prior.mixed(q)
        slope = m / np.maximum(prior.law.variance, 1e-300)
        metric = prior.mixed(self._sigmas) / self.sigma if self.sigma else None
        self.scores = Scores(slope, np.maximum(q - slope * m, 0), metric)

    def results(self) -> dict[str, Any]:
        return {"mse": float(np.sum((self.S - self.prior.S0.sum(axis=0)) ** 2)) / len(self.S)}

    def arrays(self) -> dict[str, Array]:
        return {"sample": self.values}

    def caveats(self) -> list[Caveat]:
        problem, d = self.prior.problem, len(self.S)
        least = self.values[: int(problem.width * d)][-_EDGE:]
        if not self.rank == problem.width < 1 or len(least) < 2 or least[0] == least[-1]:
            return super().caveats()
        density = (len(least) - 1) / (d * float(least[0] - least[-1]))
        revealed = problem.alpha * problem.sample_loss.revealed(problem.tokens, symmetric=False)
        return super().caveats() + crowded_cut(float(least[-1]), density, revealed)


class Untied(Prior):
    symmetric = False
    samples = True
    tolerance = 1e-4

    _last: Array | None = None  # the last Ŝ, to start the next from

    @cached_property
    def S0(self) -> Array:
        """The target's two parts, (2, d, d)."""
        target, d = self.problem.target, SIDE
        if target.d and (
            target.d <= MAX_SIDE or (isinstance(target, Matrix) and not target.semidefinite)
        ):
            d = target.d * math.ceil(0.8 * SIDE / target.d)
        return _parts(placed(target, d, np.random.default_rng([0, self.twin])))

    @cached_property
    def Z(self) -> Array:
        """Noise of each symmetry, orthogonal to the target's part and with ‖Z_b‖² = d."""
        Z = _parts(np.random.default_rng([1, self.twin]).standard_normal(self.S0.shape[1:]))
        along = _traces(Z, self.S0) / np.maximum(_traces(self.S0, self.S0), 1e-20)
        Z -= along[:, None, None] * self.S0
        return Z / np.sqrt(_traces(Z, Z))[:, None, None]

    def mixed(self, pair: Array) -> Array:
        """Each coordinate's mixture of a quantity of the two parts, as a column."""
        return (pair[0] + self.shares * (pair[1] - pair[0]))[:, None]

    @cached_property
    def law(self) -> Labels:
        signal = _traces(self.S0, self.S0)
        signal[signal < 1e-20 * signal.sum()] = 0
        noise = np.array([self.problem.noise / 2, 0])
        return Labels(self.mixed(signal), self.mixed(noise), self.shares, self.gain)

    def learned(self, x: Array) -> UntiedMap:
        hats = np.exp(x).reshape(3, 2)
        field = np.tensordot(hats[0], self.Z, 1) + np.tensordot(hats[1], self.S0, 1)
        return UntiedMap(self, hats, *self._minimise(field, hats[2]))

    def unknowns(self, learned: UntiedMap) -> Array:
        return np.log(learned.hats).ravel()

    def respond(self, hats: Conjugates) -> UntiedMap | None:
        x = _logs(hats)
        return None if x is None else self.learned(x)

    def change(self, learned: UntiedMap, hats: Conjugates) -> tuple[Array, float] | None:
        if (x := _logs(hats)) is None:
            return None
        miss = x - self.unknowns(learned)
        return miss, float(np.abs(miss).max())

    def nudge(self, learned: Learned) -> float:
        return 3e-3

    def _minimise(self, field: Array, curvatures: Array) -> tuple[Array, Array]:
        """Accelerated proximal gradient, restarted whenever its momentum points uphill."""
        step = 1 / curvatures.max()
        keep, turn = 1 - step * curvatures.mean(), step * (curvatures[0] - curvatures[1]) / 2
        S = ahead = np.zeros(field.shape) if self._last is None else self._last
        run = 0
        for _ in range(_STEPS):
            moved = keep * ahead - turn * ahead.T + step * field
            new, values = _shrink(moved, 2 * self.problem.penalty * step, self.problem.width)
            self.work += _WORK
            pull = new - ahead
            if np.vdot(pull, pull) <= _PRECISION**2 * np.vdot(new, new):
                self._last = new
                return new, values
            run = run + 1 if np.vdot(pull, new - S) > 0 else 0
            S, ahead = new, new + run / (run + 3) * (new - S)
        self._last = S
        raise ConvergenceError("the untied prior's matrix did not settle")


def _shrink(M: Array, by: float, width: float) -> tuple[Array, Array]:
    """M with its singular values less `by`, at most a share `width` of them; and those values."""
    squares, vectors = np.linalg.eigh(M.T @ M)  # half the cost of an SVD
    singular = np.sqrt(np.maximum(squares, 1e-300))
    room = np.clip(width * len(M) - np.arange(len(M))[::-1], 0, 1)
    values = np.maximum(singular - by, 0) * room
    kept = vectors[:, values > 0]
    return (M @ kept * (values / singular)[values > 0]) @ kept.T, values[::-1]


def _logs(hats: Conjugates) -> Array | None:
    both = np.array([(hats.q_hat, hats.m_hat, hats.sigma_hat), hats.part]).T
    both[:, 0] -= both[:, 1]
    return (np.log(both) * [[0.5], [1], [1]]).ravel() if np.all(both > 0) else None


def _parts(S: Array) -> Array:
    return np.array([S + S.T, S - S.T]) / 2


def _traces(first: Array, second: Array) -> Array:
    return np.einsum("bij,bij->b", first, second) / first.shape[-1]
