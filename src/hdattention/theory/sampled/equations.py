"""State evolution on one draw: from the scores' law, through channel and prior, back to it."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations, product

import numpy as np

from hdattention.support.arrays import Array
from hdattention.theory.channel import nodes
from hdattention.theory.channel.readout import layer_readout
from hdattention.theory.sampled.algebra import combined, kron, power
from hdattention.theory.sampled.channel import JointChannel, JointScores, MatrixHats
from hdattention.theory.sampled.geometry import Geometry, overlaps
from hdattention.theory.sampled.prior import SampledPrior
from hdattention.theory.sampled.size import SizedStudent

# The unknowns x are log Σ, the log of the deviation's size, and then three matrices: the metric,
# the deviation over its size, and the slope.
LOG_SIGMA, LOG_SIZE = 0, 1
LOGARITHMS = slice(LOG_SIGMA, LOG_SIZE + 1)
_HEADS, _TARGETS = 0, 1  # the axes of an assignment

_STREAM = 7  # keeps the theory's random numbers apart from those of a run with the same seed
_FLAT = 1e-4  # the least variance of a direction of the scores, over the mean
_ALIKE = 0.995  # the cosine between heads that are all but equal
# The least variance of the logits. At Ŝ = 0 Stein's lemma needs more, to rise above rounding.
_LEAST_VARIANCE, _LEAST_VARIANCE_AT_ZERO = 1e-26, 1e-14
_ZERO_PRECISION = 1e-3  # of the minimisation that tests for the zero phase
# A first guess has the rough shape of a learning curve: at ᾱ = `_HALF_KNOWN` it has half of its
# final slope and variance. Only the time that a solve takes depends on these.
_HALF_KNOWN, _FINAL_SLOPE, _FINAL_VARIANCE = 0.1, 0.8, 0.15


@dataclass(eq=False)
class Step:
    """Once round the equations, from `scores` and `sigma` to the unknowns `x`.

    Attributes:
        S: the parts of the whitened Ŝ.
        m, q, response: blocks, as are the hats; see `Geometry`.
    """

    scores: JointScores
    sigma: float
    hats: MatrixHats
    S: Array
    m: Array
    q: Array
    response: Array
    x: Array
    is_zero: bool
    heads_merged: bool
    residual: float = 0.0


class SampledEquations:
    """
    Args:
        assignment: each head's shares of the targets. Heads that it treats alike are kept alike.
        level: that of the nodes.
        seed: of the matrices and of the nodes.

    Attributes:
        Q: the blocks of the target's overlaps.
    """

    def __init__(
        self, sized: SizedStudent, geometry: Geometry, assignment: Array, level: int, seed: int
    ) -> None:
        self.problem, self.geometry, self.assignment = sized.problem, geometry, assignment
        self.prior = SampledPrior(sized, geometry.distances, np.random.default_rng([_STREAM, seed]))
        S0, self._seed = self.prior.draw.S0, seed
        self.Q = self._evened(overlaps(S0, S0), _TARGETS, _TARGETS)
        self.use_nodes(level)

    def use_nodes(self, level: int) -> None:
        problem, geometry, B = self.problem, self.geometry, self.geometry.patterns
        student = layer_readout(problem, problem.beta, B, problem.heads)
        target = layer_readout(problem, problem.target_beta, B, problem.target_heads)
        rule = nodes.sobol(max(student.size, target.size), level, self._seed)
        Q = geometry.covariance(self.Q) + np.kron(np.eye(problem.target_heads), geometry.noise)
        fitting = np.kron(problem.target_beta / problem.beta * self.assignment, np.eye(len(B)))
        self.channel = JointChannel(student, target, rule, Q, fitting)

    def step(self, scores: JointScores, sigma: float, precision: float) -> Step:
        """One undamped iteration."""
        geometry = self.geometry
        hats = MatrixHats(
            *map(geometry.blocks, self.channel.hats(self.problem.alpha, scores, sigma))
        )
        S, response = self.prior.respond(hats, precision)
        response = self._evened(response, _HEADS, _HEADS)
        m, q = self._overlaps(S)

        # Split Ŝ into a multiple of its targets and the rest, whose overlaps keep their digits.
        targets = combined(
            kron(self.assignment, np.eye(len(geometry.distances))), self.prior.draw.S0
        )
        scale = np.vdot(S, targets) / np.vdot(targets, targets)
        slope, variance = self.law(scale * self.assignment, self._overlaps(S - scale * targets))
        heads = geometry.at_zero(q)
        return Step(
            scores=scores,
            sigma=sigma,
            hats=hats,
            S=S,
            m=m,
            q=q,
            response=response,
            x=self.unknowns(slope, variance, geometry.covariance(response)),
            is_zero=self.prior.trained.is_zero,
            heads_merged=len(heads) > 1 and heads.min() > _ALIKE * heads.max(),
        )

    def law(self, G: Array, rest: tuple[Array, Array] | None = None) -> tuple[Array, Array]:
        """The scores' slope, and their covariance given the labels', for the heads G S0 + D.

        G acts across heads, and `rest` holds the overlaps m and q of D. The heads' scores are G
        times the labels', less G times the label noise, plus those of D.
        """
        geometry, channel = self.geometry, self.channel
        noise, G = kron(G, geometry.noise), kron(G, np.eye(len(geometry.noise)))
        with_labels, variance = -noise, noise @ G.T
        if rest is not None:
            m, q = rest
            with_labels = with_labels + geometry.covariance(m)
            variance = variance + geometry.covariance(q)
        slope = with_labels @ channel.inverse_root
        return G @ channel.root + slope, variance - slope @ slope.T

    @cached_property
    def zero_phase(self) -> Step | None:
        """The solution Ŝ = 0, if the penalty outweighs the pull of the data there."""
        step = self.step(*self.scores(self.start(known=0.0, sigma=0.0)), _ZERO_PRECISION)
        return step if step.is_zero else None

    def first_guess(self) -> Array:
        alpha_bar = self.problem.alpha * self.problem.constraints
        known = alpha_bar / (alpha_bar + _HALF_KNOWN)
        return self.start(known, sigma=1 / (self.problem.beta**2 * alpha_bar))

    def start(self, known: float, sigma: float) -> Array:
        """x for a student that has learned about that share of the target."""
        fitting = self.channel.fitting
        unit, size = np.eye(len(fitting)), np.sum(fitting**2) / len(fitting)
        slope, variance = _FINAL_SLOPE * known * fitting, _FINAL_VARIANCE * known * size * unit
        return self.unknowns(slope, variance, sigma * unit)

    def unknowns(self, slope: Array, variance: Array, response: Array) -> Array:
        least = (_LEAST_VARIANCE if slope.any() else _LEAST_VARIANCE_AT_ZERO) / self.problem.beta**2
        sigma, metric = _size_and_root(response, least)
        size, deviation = _size_and_root(variance, least)
        return np.concatenate([np.log([sigma, size**0.5]), metric, deviation, slope], axis=None)

    def scores(self, x: Array) -> tuple[JointScores, float]:
        """The scores that x stands for, and Σ."""
        metric, deviation, slope = self._matrices(x)
        # A mixture of unknowns need not be positive.
        metric, deviation = power(metric, 1, _FLAT**0.5), power(deviation, 1, _FLAT**0.5)
        return JointScores(slope, math.exp(x[LOG_SIZE]) * deviation, metric), math.exp(x[LOG_SIGMA])

    def units(self, x: Array) -> Array:
        """The size of each unknown, such that the norm of a change over them is a relative one."""
        metric, deviation, slope = self._matrices(x)
        root_k = len(metric) ** 0.5  # the norm of the metric, and of the deviation over its size
        # The slope counts against the student's error, or against itself if that is smaller.
        miss = min(np.linalg.norm(slope - self.channel.fitting), np.linalg.norm(slope))
        slope_unit = math.hypot(miss, math.exp(x[LOG_SIZE]) * root_k)
        counts = [len(x[LOGARITHMS]), metric.size + deviation.size, slope.size]
        return np.repeat([1, root_k, slope_unit], counts)

    def _matrices(self, x: Array) -> tuple[Array, Array, Array]:
        k, first = self.channel.readout.size, LOGARITHMS.stop
        metric, deviation = x[first : first + 2 * k * k].reshape(2, k, k)
        return metric, deviation, x[first + 2 * k * k :].reshape(k, -1)

    def _overlaps(self, S: Array) -> tuple[Array, Array]:
        """m and q."""
        m = self._evened(overlaps(S, self.prior.draw.S0), _HEADS, _TARGETS)
        return m, self._evened(overlaps(S, S), _HEADS, _HEADS)

    def _evened(self, blocks: Array, rows: int, columns: int) -> Array:
        """The mean over the relabellings of heads and targets that keep the assignment.

        `rows` and `columns` say whether each axis of a block runs over heads or over targets.
        """
        P, count = self.assignment, len(self.geometry.distances)
        if P.size == 1:
            return blocks
        split = blocks.reshape(len(blocks), P.shape[rows], count, P.shape[columns], count)
        relabelled = []
        for order in product(permutations(range(len(P))), permutations(range(len(P.T)))):
            if np.array_equal(P[np.ix_(*order)], P):
                relabelled.append(split.take(order[rows], axis=1).take(order[columns], axis=3))
        return np.mean(relabelled, axis=0).reshape(blocks.shape)


def _size_and_root(M: Array, least: float) -> tuple[float, Array]:
    """The mean eigenvalue of M, and the root of M over that."""
    M = power(M, 1)  # far from the solution a measured matrix can have negative directions
    size = max(np.trace(M) / len(M), least)
    return size, power(M / size, 0.5, _FLAT)
