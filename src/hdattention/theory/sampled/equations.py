"""State evolution on one draw: from the scores' law, through channel and prior, back to it."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations, product

import numpy as np

from hdattention.support.arrays import Array
from hdattention.theory.channel import nodes
from hdattention.theory.channel.readout import layer_readout
from hdattention.theory.sampled.algebra import combined, gram, kron, power
from hdattention.theory.sampled.channel import JointChannel, JointScores, MatrixHats
from hdattention.theory.sampled.law import Layout
from hdattention.theory.sampled.prior import SampledPrior
from hdattention.theory.sampled.size import SizedStudent

# The unknowns x are log Σ, the log of the deviation's size, and then three matrices: the metric,
# the deviation over its size, and the slope. `JointScores` says what those are.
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
        S: the stack of Ŝ.
        m, q: the overlaps of each whitened head, at the distance 0.
        response: Σ, over a sample's coordinates.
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
        S0: the target's whitened heads, at the distance 0.
    """

    def __init__(
        self, sized: SizedStudent, layout: Layout, assignment: Array, level: int, seed: int
    ) -> None:
        self.problem, self.layout, self.assignment = sized.problem, layout, assignment
        self.prior = SampledPrior(sized, layout, np.random.default_rng([_STREAM, seed]))
        self.S0, self._seed = self.at_zero(self.prior.draw.S0), seed
        self.use_nodes(level)

    def use_nodes(self, level: int) -> None:
        problem, B = self.problem, self.layout.patterns
        student = layer_readout(problem, problem.beta, B, problem.heads)
        target = layer_readout(problem, problem.target_beta, B, problem.target_heads)
        rule = nodes.sobol(max(student.size, target.size), level, self._seed)
        law, S0 = self.prior.law, self.prior.draw.S0
        Q = self._evened(law.covariance(S0, S0), _TARGETS, _TARGETS)
        Q = Q + np.kron(np.eye(problem.target_heads), self.layout.noise)
        fitting = np.kron(problem.target_beta / problem.beta * self.assignment, np.eye(len(B)))
        self.channel = JointChannel(student, target, rule, Q, law.mean(S0), fitting)

    def step(self, scores: JointScores, sigma: float, precision: float) -> Step:
        """One undamped iteration."""
        hats = self.channel.hats(self.problem.alpha, scores, sigma)
        S, response = self.prior.respond(hats, precision)
        response, heads = self._evened(response, _HEADS, _HEADS), self.at_zero(S)
        m = self._evened(gram(heads, self.S0), _HEADS, _TARGETS)
        q = self._evened(gram(heads, heads), _HEADS, _HEADS)

        # Split Ŝ into a multiple of its targets and the rest, whose covariance keeps its digits.
        own = combined(self.assignment, self.S0)
        G = self.assignment * (np.vdot(heads, own) / np.vdot(own, own))
        along = combined(kron(G, np.eye(len(self.layout.distances))), self.prior.draw.S0)
        x = self.unknowns(*self.scores_of(G, S - along), response)
        merged = len(q) > 1 and q.min() > _ALIKE * q.max()
        return Step(scores, sigma, hats, S, m, q, response, x, self.prior.trained.is_zero, merged)

    def scores_of(self, G: Array, D: Array | None = None) -> tuple[Array, Array]:
        """The scores' slope, and their covariance given the labels', for the heads G S0 + D.

        G mixes the targets into heads. The heads' scores z are G times the labels' z0, less G times
        the label noise, plus those of D. Both are Gaussian, so the slope is Cov(z, z0) Q^−½, and
        what it leaves of Cov(z, z) is the variance.
        """
        law, channel, noise = self.prior.law, self.channel, self.layout.noise
        noise, G = kron(G, noise), kron(G, np.eye(len(noise)))
        with_labels, variance, slope = -noise, noise @ G.T, G @ channel.root
        gaussian = len(channel.inverse_root)  # columns of the slope; any other is the mean
        if D is not None:
            m = self._evened(law.covariance(D, self.prior.draw.S0), _HEADS, _TARGETS)
            with_labels = with_labels + m
            variance = variance + self._evened(law.covariance(D, D), _HEADS, _HEADS)
            slope[:, gaussian:] += law.mean(D)
        known = with_labels @ channel.inverse_root
        slope[:, :gaussian] += known
        return slope, variance - known @ known.T

    def at_zero(self, S: Array) -> Array:
        """Each head's whitened matrix at the distance 0, from a stack."""
        return self.prior.draw.whitened(S[:: len(self.layout.distances)])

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

    def _evened(self, M: Array, rows: int, columns: int) -> Array:
        """The mean over the relabellings of heads and targets that keep the assignment.

        `rows` and `columns` say whether each axis of M runs over heads or over targets.
        """
        P = self.assignment
        if P.size == 1:
            return M
        split = M.reshape(P.shape[rows], len(M) // P.shape[rows], P.shape[columns], -1)
        relabelled = []
        for order in product(permutations(range(len(P))), permutations(range(len(P.T)))):
            if np.array_equal(P[np.ix_(*order)], P):
                relabelled.append(split.take(order[rows], axis=0).take(order[columns], axis=2))
        return np.mean(relabelled, axis=0).reshape(M.shape)


def _size_and_root(M: Array, least: float) -> tuple[float, Array]:
    """The mean eigenvalue of M, and the root of M over that."""
    M = power(M, 1)  # far from the solution a measured matrix can have negative directions
    size = max(np.trace(M) / len(M), least)
    return size, power(M / size, 0.5, _FLAT)
