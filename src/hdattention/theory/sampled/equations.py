"""State evolution on one draw: from the scores' law, through channel and prior, back to it."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations, product
from typing import Any

import numpy as np

from hdattention.support.arrays import Array
from hdattention.theory.channel import nodes
from hdattention.theory.channel.readout import layer_readout
from hdattention.theory.sampled.algebra import kron, power
from hdattention.theory.sampled.channel import JointChannel, JointScores
from hdattention.theory.sampled.draw import SizedStudent, combined
from hdattention.theory.sampled.geometry import Geometry, at_zero, overlaps
from hdattention.theory.sampled.prior import SampledPrior

_FLAT = 1e-4  # the least variance of a direction of the scores, over the mean
_ALIKE = 0.995
_NOTHING = 1e-26  # the least variance of the logits; at Ŝ = 0 Stein's lemma needs 1e12 times more


@dataclass(eq=False)
class State:
    """What one iteration gives. `m`, `q` and `response` are blocks; see `Geometry`."""

    scores: JointScores  # and `sigma`: what it started from
    sigma: float
    x: Array
    hats: list[Array]
    S: Array
    m: Array
    q: Array
    response: Array
    collapsed: bool  # whether Ŝ = 0
    merged: bool  # whether several heads are all but equal
    residual: float = 0.0


class SampledEquations:
    """The equations, whose unknowns x are two logarithms and the matrices of `JointScores`.

    The logarithms are of Σ, and of the size of the deviation, by which that matrix is divided.

    Args:
        assignment: each head's shares of the targets. Heads that it treats alike are kept alike.
        seed: of the matrices and of the nodes.
    """

    def __init__(
        self, sized: SizedStudent, geometry: Geometry, assignment: Array, level: int, seed: int
    ) -> None:
        self.geometry, self.assignment = geometry, assignment
        self.prior = SampledPrior(sized, geometry.distances, np.random.default_rng([7, seed]))
        self.Q, self._seed = self._even(overlaps(*[self.prior.draw.S0] * 2), 1, 1), seed
        self.use_nodes(level)

    def use_nodes(self, level: int) -> None:
        problem, geometry, B = self.prior.problem, self.geometry, self.geometry.patterns
        student = layer_readout(problem, problem.beta, B, problem.heads)
        target = layer_readout(problem, problem.target_beta, B, problem.target_heads)
        rule = nodes.sobol(max(student.size, target.size), level, self._seed)
        Q = geometry.covariance(self.Q) + np.kron(np.eye(problem.target_heads), geometry.noise)
        fitting = np.kron(problem.target_beta / problem.beta * self.assignment, np.eye(len(B)))
        self.channel = JointChannel(student, target, rule, Q, fitting)

    def step(self, scores: JointScores, sigma: float, precision: float) -> State:
        """One undamped iteration."""
        geometry, problem = self.geometry, self.prior.problem
        averages = self.channel.conjugates(scores, sigma)
        hats = [2 * problem.alpha * geometry.hats(each) for each in averages]
        S, response = self.prior.respond(hats, precision)
        collapsed, S0, count = self.prior.collapsed, self.prior.draw.S0, len(geometry.distances)
        S, response = S * (not collapsed), self._even(response, 0, 0) * (not collapsed)
        m, q = self._overlaps(S)
        heads = at_zero(q, count)
        merged = len(heads) > 1 and heads.min() > _ALIKE * heads.max()
        along = combined(kron(self.assignment, np.eye(count)), S0)
        scale = np.vdot(S, along) / np.vdot(along, along)
        law = self.law(scale * self.assignment, *self._overlaps(S - scale * along))
        x = self.unknowns(*law, geometry.covariance(response))
        return State(scores, sigma, x, hats, S, m, q, response, collapsed, merged)

    def law(self, G: Array, m: Any = 0, q: Any = 0) -> tuple[Array, Array]:
        """The scores' slope, and their covariance given the labels', for the heads G S0 + D.

        G acts across heads, and m and q are the overlaps of D. Nothing cancels if D is tiny.
        """
        geometry, channel = self.geometry, self.channel
        G, noise = kron(G, np.eye(len(geometry.noise))), kron(G, geometry.noise)
        rest = (geometry.covariance(m) if np.any(m) else 0) - noise
        variance = (geometry.covariance(q) if np.any(q) else 0) + noise @ G.T
        slope = rest @ channel.inverse_root
        return G @ channel.root + slope, variance - slope @ slope.T

    @cached_property
    def zero_phase(self) -> State | None:
        """The solution Ŝ = 0, if the penalty outweighs the pull of the data there."""
        state = self.step(*self.scores(self.start(0.0, 0.0)), 1e-3)
        return state if state.collapsed else None

    def start(self, known: float | None = None, sigma: float = 0.0) -> Array:
        """x for a student that has learned about that share of the target, or a guess at it."""
        if known is None:
            problem = self.prior.problem
            revealed = problem.alpha * problem.constraints
            known, sigma = 1 / (1 + 0.1 / revealed), 1 / (problem.beta**2 * revealed)
        fitting = self.channel.fitting
        unit, size = np.eye(len(fitting)), np.sum(fitting**2) / len(fitting)
        return self.unknowns(0.8 * known * fitting, 0.15 * known * size * unit, sigma * unit)

    def unknowns(self, slope: Array, variance: Array, response: Array) -> Array:
        tiny = _NOTHING / self.prior.problem.beta**2 * (1 if slope.any() else 1e12)
        # Far from the solution a measured response can have negative directions.
        response, variance = power(response, 1), power(variance, 1)
        sigma, size = (max(np.trace(M) / len(M), tiny) for M in (response, variance))
        metric, deviation = (power(M, 0.5, _FLAT) for M in (response / sigma, variance / size))
        return np.concatenate([np.log([sigma, size**0.5]), metric, deviation, slope], axis=None)

    def scores(self, x: Array) -> tuple[JointScores, float]:
        """The scores that x stands for, and Σ."""
        k = self.channel.readout.size
        metric, deviation = (power(M, 1, _FLAT**0.5) for M in x[2 : 2 + 2 * k * k].reshape(2, k, k))
        slope = x[2 + 2 * k * k :].reshape(k, -1)
        return JointScores(slope, math.exp(x[1]) * deviation, metric), math.exp(x[0])

    def units(self, x: Array) -> Array:
        """The size of each unknown, such that the norm of a change over them is a relative one."""
        k = self.channel.readout.size
        slope = x[2 + 2 * k * k :]
        miss = min(np.linalg.norm(slope - self.channel.fitting.ravel()), np.linalg.norm(slope))
        size = math.hypot(miss, math.exp(x[1]) * k**0.5)
        return np.repeat([1, k**0.5, size], [2, 2 * k * k, len(slope)])

    def _overlaps(self, S: Array) -> tuple[Array, Array]:
        return self._even(overlaps(S, self.prior.draw.S0), 0, 1), self._even(overlaps(S, S), 0, 0)

    def _even(self, blocks: Array, rows: int, columns: int) -> Array:
        """The mean over the relabellings that keep the assignment.

        Each axis runs over heads (0) or targets (1).
        """
        P, count = self.assignment, len(self.geometry.distances)
        if P.size == 1:
            return blocks
        split = blocks.reshape(3, P.shape[rows], count, -1, count)
        orders = product(*(map(list, permutations(range(n))) for n in P.shape))
        keeping = [p for p in orders if np.array_equal(P[p[0]][:, p[1]], P)]
        relabelled = [split[:, p[rows]][:, :, :, p[columns]] for p in keeping]
        return np.mean(relabelled, axis=0).reshape(blocks.shape)
