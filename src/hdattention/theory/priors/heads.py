"""Several tied heads, whose matrices the data couple.

Ŝ = argmin over S_h ⪰ 0 of ½ Σ Σ̂_hk ⟨S_h, S_k⟩ − Σ_h ⟨(m̂ S0 + q̂^½ Z)_h − 2λ̃ 𝟙, S_h⟩. That is
convex while Σ̂ ≻ 0, and is solved on fixed sampled matrices. The search starts from specialised
heads, and treats alike all those that `assignment` does. The unknowns are the parts of log q̂^½,
log Σ̂ and Σ̂⁻¹ m̂ that have this symmetry: six numbers for equal counts of heads.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations, product
from typing import Any

import numpy as np
import scipy

from hdattention.support.arrays import Array
from hdattention.support.errors import ConvergenceError
from hdattention.theory import caveats
from hdattention.theory.channel import nodes
from hdattention.theory.channel.averages import Labels, Scores
from hdattention.theory.channel.heads import Hats, HeadsChannel, MeanOfHeads, power
from hdattention.theory.priors.base import Learned, Prior
from hdattention.theory.spectra.placement import quantiles

MAX_HEADS, MAX_TOKENS = 3, 3
SIDE, MAX_SIDE = 80, 160
_STEPS = 600
_WORK = 5_000  # of one head in one step, in the budget's units
_PRECISION = 1e-6
_OVERSHOOT = 1.8
_ROTATIONS = 12


@dataclass(eq=False)
class HeadsMap(Learned):
    """One sample of the heads, (heads, d, d), and of their eigenvalues."""

    prior: "Heads"
    hats: Hats
    S: Array
    values: Array

    def __post_init__(self) -> None:
        prior, S = self.prior, self.S
        m, q = prior.even(_gram(S, prior.S0), 0, 1), prior.even(_gram(S, S), 0, 0)
        every = np.repeat(np.arange(len(S)), prior.copies)
        self.m, self.q, self.values = m[every], q[np.ix_(every, every)], self.values[every]
        self.rank = np.count_nonzero(self.values) / self.values.size
        self.decay_cost = prior.problem.penalty * float(self.values.mean(axis=1).sum())
        response = np.zeros(q.shape)
        if self.rank:
            response = prior.even(_gram(S, prior.Z) @ power(self.hats.q_hat, -0.5), 0, 0)
        sizes = np.linalg.eigvalsh(response)
        self.sigma = float(sizes.mean()) if sizes[0] > 0 else 0.0
        slope = m @ np.linalg.pinv(prior.law.variance, 1e-10, hermitian=True)
        metric = response / self.sigma if self.sigma else np.eye(len(S))
        self.scores = Scores(slope, q - slope @ m.T, metric)

    @property
    def curvature(self) -> float | None:
        """The least eigenvalue of Σ̂ over its largest."""
        sizes = np.linalg.eigvalsh(self.hats.sigma_hat)
        return float(sizes[0] / sizes[-1]) if self.rank and self.prior.copies == 1 else None

    def results(self) -> dict[str, Any]:
        m, own = self.m, np.eye(*self.m.shape) == 1
        if len(m) == m.shape[1]:  # unspecialised heads may lean either way
            m = m[:, scipy.optimize.linear_sum_assignment(m, maximize=True)[1]]
        Q0 = self.prior.law.signal[0, 0]
        return {
            "m": m,
            "mse": float(np.mean(Q0 - 2 * self.m.max(axis=1) + self.q.diagonal())),
            "own_overlap": float(m[own].mean()),
            "cross_overlap": float(m[~own].mean()),
            "curvature": self.curvature,
        }

    def arrays(self) -> dict[str, Array]:
        return {"sample": self.values}

    def caveats(self) -> list[caveats.Caveat]:
        rank = np.count_nonzero(self.values, axis=1).max() / self.values.shape[1]
        return [
            *caveats.dominant_mode(self.prior.kurtosis, remedy=False),
            *caveats.heads(self.prior.problem, self.curvature, rank),
        ]


class Heads(Prior):
    mapped = HeadsMap
    samples = True
    gaussian_rule = False
    tolerance = 1e-4
    # Unspecialised heads solve the equations at every α, and a warm start would stay with them.
    follows = False
    failure = (
        ". The theory of several heads needs them to differ, and Σ̂ to be positive definite. Heads "
        "that become equal, as under strong weight decay or soft attention, act as heads=1 with "
        "the sum of their weight decays"
    )

    _last: Array | None = None  # the last Ŝ, to start the next from

    @property
    def copies(self) -> int:
        """Heads with only one target between them are taken to be equal, and solved as one."""
        return self.problem.heads if self.problem.target_heads == 1 else 1

    @cached_property
    def assignment(self) -> Array:
        """Each head's shares of the targets. Heads or targets left over are shared evenly."""
        heads, targets = self.problem.heads // self.copies, self.problem.target_heads
        shares, pairs = np.full((heads, targets), 1 / targets), min(heads, targets)
        shares[:pairs, :pairs] = np.eye(pairs) * pairs / targets
        return shares

    @cached_property
    def _relabellings(self) -> list[tuple[Array, ...]]:
        """The permutations of the heads and of the targets that leave the assignment as it is."""
        P = self.assignment
        orders = (map(np.array, permutations(range(count))) for count in P.shape)
        return [pair for pair in product(*orders) if np.array_equal(P[np.ix_(*pair)], P)]

    def even(self, matrix: Array, rows: int, columns: int) -> Array:
        """The mean over those relabellings. Each axis runs over heads (0) or targets (1)."""
        mean = np.mean([matrix[np.ix_(p[rows], p[columns])] for p in self._relabellings], axis=0)
        return (mean + mean.T) / 2 if rows == columns else mean

    @cached_property
    def _basis(self) -> Array:
        """Orthonormal columns that span the flattened unknowns with that symmetry."""
        blocks = []
        for columns in (0, 0, 1):
            shape = len(self.assignment), self.assignment.shape[columns]
            units = np.eye(math.prod(shape)).reshape(-1, *shape)
            blocks.append(
                scipy.linalg.orth([self.even(unit, 0, columns).ravel() for unit in units], 1e-9)
            )
        return scipy.linalg.block_diag(*blocks)

    @cached_property
    def _targets(self) -> tuple[Array, Array]:
        """The targets, and their eigenvectors, which `eigh` would choose anew on each processor.

        Of a few rotations, each takes that whose overlaps are nearest mean(μ0)².
        """
        target: Any = self.problem.target
        own = target.d and target.d <= MAX_SIDE
        d = target.d * math.ceil(0.8 * SIDE / target.d) if own else SIDE
        values, rng = quantiles(target, d), np.random.default_rng([0, self.twin])
        S0, chosen = np.diag(values)[None], [np.eye(d)]
        while len(S0) < self.problem.target_heads:
            bases = np.linalg.qr(rng.standard_normal((_ROTATIONS, d, d)))[0]
            turned = (bases * values) @ bases.mT
            best = np.abs(_gram(turned, S0) - target.mean**2).max(axis=1).argmin()
            S0 = np.concatenate([S0, turned[[best]]])
            chosen.append(bases[best])
        return S0, np.array(chosen)

    @property
    def S0(self) -> Array:
        return self._targets[0]

    @cached_property
    def Z(self) -> Array:
        """Symmetric noise with ‖Z_h‖² = d, orthogonal to itself, to the targets and to 𝟙.

        In the basis of a head's own target it has random signs and no diagonal. That has the same
        limit as Gaussian entries, and far less scatter, since every block has just its mean norm.
        """
        heads, d = len(self.assignment), self.S0.shape[1]
        signs = np.triu(np.random.default_rng([1, self.twin]).choice([-1, 1], (heads, d, d)), 1)
        bases = self._targets[1][np.arange(heads) % len(self.S0)]
        Z = bases @ signs @ bases.mT
        columns = np.concatenate([[np.eye(d)], self.S0, Z + Z.mT]).reshape(-1, d * d).T
        Z = np.linalg.qr(columns)[0].T[-heads:].reshape(Z.shape)
        return (Z + Z.mT) * (math.sqrt(d) / 2)

    @cached_property
    def law(self) -> Labels:
        signal = self.even(_gram(self.S0, self.S0), 1, 1)
        return Labels(signal, self.problem.noise / 2 * np.eye(len(signal)), self.shares, self.gain)

    @cached_property
    def readout(self) -> MeanOfHeads:
        loss: Any = self.problem.sample_loss
        return MeanOfHeads(loss, self.problem.beta, self.patterns, np.eye(len(self.assignment)))

    def channel(self, rule: tuple[int, ...]) -> HeadsChannel:
        points = nodes.sobol(len(self.patterns) * max(self.assignment.shape), *rule)
        return HeadsChannel(self.readout, self.law, points, self.assignment)

    @property
    def zero(self) -> Scores:
        unit = np.eye(len(self.assignment))
        return Scores(0 * self.assignment, 0 * unit, unit)

    def starts(self) -> list[Scores]:
        unit, Q = np.eye(len(self.assignment)), self.gain**2 * float(self.law.variance.max())
        known = 1 / (1 + 0.1 / (self.problem.alpha * self.problem.constraints))
        return [Scores(0.85 * known * self.gain * self.assignment, 0.08 * Q * unit, unit)]

    def learned(self, x: Array) -> HeadsMap:
        heads, flat = len(self.assignment), self._basis @ x
        log_noise, log_curvature = flat[: 2 * heads**2].reshape(2, heads, heads)
        sigma_hat, gain = _apply(np.exp, log_curvature), flat[2 * heads**2 :].reshape(heads, -1)
        hats = Hats(_apply(np.exp, 2 * log_noise), self.gain * sigma_hat @ gain, sigma_hat)
        return self.mapped(self, hats, *self._minimise(hats))

    def unknowns(self, learned: HeadsMap) -> Array:
        hats = learned.hats
        gain = np.linalg.solve(hats.sigma_hat, hats.m_hat) / self.gain
        return self.packed(_apply(np.log, hats.q_hat) / 2, _apply(np.log, hats.sigma_hat), gain)

    def respond(self, hats: Any) -> HeadsMap | None:
        """Far from the solution Σ̂ need not be positive, so here it is made so."""
        hats = self._evened(hats)
        if not (np.trace(hats.q_hat) > 0 and np.trace(hats.sigma_hat) > 0):
            return None
        q_hat, sigma_hat = (power(M, 1, 0.01 * np.trace(M)) for M in (hats.q_hat, hats.sigma_hat))
        if np.linalg.eigvalsh(self._field(hats)).max() <= 0:
            return self.mapped(self, hats, np.zeros(self.Z.shape), np.zeros(self.Z.shape[:2]))
        m_hat = hats.m_hat + self.gain * (sigma_hat - hats.sigma_hat) @ self.assignment
        hats = Hats(q_hat, m_hat, sigma_hat)
        return self.mapped(self, hats, *self._minimise(hats))

    def change(self, learned: HeadsMap, hats: Any) -> tuple[Array, float]:
        """Each hat's change in the metric of the old one, which needs no new one to be positive."""
        old, new = learned.hats, self._evened(hats)

        def relative(before: Array, after: Array) -> Array:
            return power(before, -0.5) @ (after - before) @ power(before, -0.5)

        force = new.m_hat - new.sigma_hat @ np.linalg.solve(old.sigma_hat, old.m_hat)
        miss = self.packed(
            relative(old.q_hat, new.q_hat) / 2,
            relative(old.sigma_hat, new.sigma_hat),
            np.linalg.solve(old.sigma_hat, force) / self.gain,
        )
        return np.arcsinh(miss), float(np.abs(miss).max())

    def nudge(self, learned: Learned) -> float:
        return 3e-3

    def packed(self, *matrices: Array) -> Array:
        """The unknowns' coordinates of three matrices that stand for q̂, Σ̂ and m̂."""
        return np.concatenate(matrices, axis=None) @ self._basis

    def _evened(self, hats: Hats) -> Hats:
        return Hats(
            self.even(hats.q_hat, 0, 0),
            self.even(hats.m_hat, 0, 1),
            self.even(hats.sigma_hat, 0, 0),
        )

    def _field(self, hats: Hats) -> Array:
        field = np.tensordot(hats.m_hat, self.S0, 1) + np.tensordot(
            power(hats.q_hat, 0.5), self.Z, 1
        )
        return field - 2 * self.copies * self.problem.penalty * np.eye(field.shape[1])

    def _minimise(self, hats: Hats) -> tuple[Array, Array]:
        """Douglas–Rachford splitting between the quadratic, solved exactly, and S_h ⪰ 0."""
        field, sizes = self._field(hats), np.linalg.eigvalsh(hats.sigma_hat)
        weight = math.sqrt(max(sizes[0], 0.01 * sizes[-1]) * sizes[-1])
        inverse = np.linalg.inv(hats.sigma_hat + weight * np.eye(len(sizes)))
        S = np.zeros(field.shape) if self._last is None else self._last
        X = S + (field - np.tensordot(hats.sigma_hat, S, 1)) / weight
        for _ in range(_STEPS):
            values, vectors = np.linalg.eigh(X)
            values = np.maximum(values, 0)
            S = (vectors * values[:, None]) @ vectors.mT
            self.work += _WORK * len(S)
            miss = np.tensordot(inverse, field + weight * (2 * S - X), 1) - S
            if np.vdot(miss, miss) <= _PRECISION**2 * max(np.vdot(S, S), 1e-12 * np.vdot(X, X)):
                self._last = S
                return S, values[:, ::-1]
            X += _OVERSHOOT * miss
        raise ConvergenceError("the heads' matrices did not settle")


def _apply(function: Any, matrix: Array) -> Array:
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * function(values)) @ vectors.T


def _gram(first: Array, second: Array) -> Array:
    """Tr(first_h second_k)/d."""
    return np.tensordot(first, second, ((1, 2), (1, 2))) / first.shape[-1]
