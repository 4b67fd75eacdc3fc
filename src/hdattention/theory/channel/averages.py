"""From the law of the scores to (q̂, m̂, Σ̂), the test error and the train loss."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from hdattention.support.arrays import Array
from hdattention.support.compiled import compiled
from hdattention.support.errors import ConvergenceError
from hdattention.theory.channel import proximal
from hdattention.theory.channel.nodes import Rule
from hdattention.theory.channel.readout import Readout

# Known minima are followed, not searched for again, while the inputs stay this close (relative).
_TRUST = 0.1
# A node this close to a jump, in standard deviations of ζ, is shared between the two minima. That
# keeps the equations continuous, and moves the averages only at second order.
_JUMP_WIDTH = 0.05


@dataclass(frozen=True, eq=False)
class Scores:
    """The student's scores given the labels': z = slope·z0 + √variance·ζ.

    slope = m/Q and variance = q − m²/Q, which is stored because m and q cannot give it when tiny.
    Each is one number, or a column with one for each coordinate.

    Attributes:
        modes: the student's weights a_k on modes that are kept apart.
    """

    slope: float | Array
    variance: float | Array
    modes: Array | None = None


@dataclass(frozen=True, eq=False)
class Conjugates:
    """The hats, summed over all coordinates; and `part`, over the diagonal."""

    q_hat: float
    m_hat: float
    sigma_hat: float
    part: tuple[float, float, float]
    modes: Array | None = None  # the field on each mode that is kept apart


@dataclass(frozen=True, eq=False)
class Labels:
    """The law of the labels' scores z0, with a row for each coordinate."""

    signal: Array  # the variance that S0 gives, (k, 1)
    noise: Array  # and that the label noise gives
    shares: Array  # in the diagonal, (k,)
    gain: float  # β0/β

    @cached_property
    def variance(self) -> Array:
        """Q."""
        return self.signal + self.noise

    def along_target(self, scale: float, extra: float = 0.0) -> Scores:
        """The scores of scale·S0, plus independent ones of variance `extra`."""
        share = self.signal / np.maximum(self.variance, 1e-300)
        return Scores(scale * share, scale**2 * share * self.noise + extra)


@dataclass(frozen=True, eq=False)
class Pulled:
    """The proximal points: z + shift at the nodes `owner`, in coordinates with a single Σ."""

    readout: Readout
    z: Array
    shift: Array
    owner: Array | slice
    weights: Array

    @cached_property
    def h(self) -> Array:
        return of(self.z, self.owner) + self.shift


def of(nodes: Array, owner: Array | slice) -> Array:
    """nodes[..., owner], several times faster."""
    return nodes if isinstance(owner, slice) else nodes.take(owner, axis=-1)


class Averages:
    """Averages over one rule, whatever the law of the scores.

    It remembers the last proximal points, to start from them.
    """

    labels: Array

    def __init__(self, readout: Readout, rule: Rule) -> None:
        self.readout, self.rule = readout, rule
        self.work = 0  # Newton steps so far, summed over nodes
        self._minima: proximal.Minima | None = None
        self._searched_at = (math.inf,) * 3
        self._last: tuple[Any, float, Pulled] | None = None

    def test_error(self, scores: Any) -> float:
        """E ℓ(z)."""
        raise NotImplementedError

    def fit(self, scores: Any, sigma: float) -> float:
        """E ℓ(h*), the mean loss of a training sample."""
        if sigma == 0:
            return self.test_error(scores)
        pulled = self._pull(scores, sigma)
        h, labels = pulled.h, of(self.labels, pulled.owner)
        return float(pulled.weights @ pulled.readout.value(h, labels))

    def stability(self, scores: Any, sigma: float) -> tuple[float, float]:
        """E‖∂g/∂z‖²_F, and the jump share 1 − Σ̂/Σ̂_smooth (zero if no node has two minima)."""
        pulled = self._pull(scores, sigma)
        h, owner, weights = pulled.h, pulled.owner, pulled.weights
        trace, norm = proximal.response(pulled.readout, h, of(self.labels, owner), sigma)
        # ∂g/∂z has integrable poles where a jump begins. A node that lands on one must not stand
        # for its whole cell, so none may carry more than a thousandth of the average's scale.
        cap = np.maximum(4, 1e-3 / np.maximum(weights, 1e-30)) * len(h) / sigma**2
        mean_norm = float(weights @ np.minimum(norm, cap))
        if isinstance(owner, slice):
            return mean_norm, 0.0
        sigma_hat = (
            -np.vdot(pulled.shift * weights, of(self._whitened_noise(scores), owner)) / sigma
        )
        return mean_norm, max(float(1 + sigma_hat / (weights @ trace)), 0.0)

    def _whitened_noise(self, scores: Any) -> Array:
        """The v with E[g·v] = E Tr ∂g/∂z, in the coordinates of `Pulled`."""
        raise NotImplementedError

    def _isotropic(self, scores: Any) -> tuple[Readout, Array, Array, float, float]:
        """The readout, z and the exact scores, where all Σ are equal; z's slope and its noise."""
        raise NotImplementedError

    def _pull(self, scores: Any, sigma: float) -> Pulled:
        if self._last and self._last[0] is scores and self._last[1] == sigma:
            return self._last[2]
        readout, z, exact, known, deviation = self._isotropic(scores)
        if not deviation > 0:
            raise ConvergenceError("the scores lost all their noise to rounding")
        here = known, math.log(deviation), math.log(sigma)
        moved = max(abs(now - then) for now, then in zip(here, self._searched_at, strict=True))
        if self._minima is None or moved > _TRUST:
            self._minima = proximal.search(readout, z, exact, self.labels, sigma)
            self._searched_at = here
        else:
            self._minima = proximal.follow(readout, z, self.labels, sigma, self._minima)
        self.work += self._minima.work
        pulled = Pulled(readout, z, *_shared(self._minima, self.rule.weights, deviation))
        self._last = scores, sigma, pulled
        return pulled


class Channel(Averages):
    """The exact priors' channel: its coordinates are independent, and share one Σ."""

    def __init__(self, readout: Readout, law: Labels, rule: Rule) -> None:
        super().__init__(readout, rule)
        self.law, self._z0 = law, np.sqrt(law.variance) * rule.label
        self._blocks = np.array([np.ones(readout.size), law.shares]).T
        self._least_variance = np.full(law.noise.shape, 1e-12 * law.variance.max())

    @cached_property
    def exact(self) -> Array:
        """The student's scores that would fit the labels."""
        return self.law.gain * self._z0

    @cached_property
    def labels(self) -> Array:  # type: ignore[override]
        return self.readout.labels(self.exact)

    def student(self, scores: Scores, deviation: float | Array) -> Array:
        """z at each node."""
        return scores.slope * self._z0 + deviation * self.rule.zeta

    def along_target(self, scale: float, extra: float = 0.0) -> Scores:
        return self.law.along_target(scale, extra)

    def test_error(self, scores: Scores) -> float:
        z = self.student(scores, np.sqrt(np.maximum(scores.variance, 0)))
        return float(self.rule.weights @ self.readout.value(z, self.labels))

    @cached_property
    def floor(self) -> tuple[float, float]:
        """(η*, e0): the multiple of S0 with the least test error, and that error."""
        gain = self.law.gain

        def error(scale: float) -> float:
            return self.test_error(self.along_target(scale))

        if not self.law.noise.any() and self.readout.loss.fits_scores:
            return gain, error(gain)
        if error(0.0) == error(gain):  # the target is zero
            return gain, error(gain)
        best = scipy.optimize.minimize_scalar(error, bracket=(0.7 * gain, 0.9 * gain), tol=1e-6)
        return float(best.x), float(best.fun)

    def conjugates(self, alpha: float, scores: Scores, sigma: float) -> Conjugates:
        """q̂ = 2α E g², Σ̂ = −2α E[g ζ]/√variance and m̂ = 2α E[g z0]/Q + slope·Σ̂."""
        g, owner, weights = self.forces(scores, sigma)
        force = g * (2 * alpha * weights)
        hats = np.empty((3, len(g)))
        hats[0] = np.vecdot(force, g)
        if sigma == 0:
            hats[2] = 2 * alpha * self._curvature_at_zero
        else:
            hats[2] = -np.vecdot(force, of(self.rule.zeta, owner)) / self._deviation(scores)[:, 0]
        Q = self.law.variance[:, 0]
        hats[1] = np.vecdot(force, of(self._z0, owner)) / np.maximum(Q, 1e-300)
        # Where the labels do not vary, m̂ multiplies nothing. Any positive value will do.
        hats[1] += np.where(Q > 0, np.ravel(scores.slope), self.law.gain) * hats[2]
        total, part = (hats @ self._blocks).T.tolist()
        return Conjugates(total[0], total[1], total[2], tuple(part))

    def forces(self, scores: Scores, sigma: float) -> tuple[Array, Array | slice, Array]:
        """g = −∇ℓ(h*), with the node and the weight of each column."""
        if sigma == 0:
            return -self._at_zero[1], slice(None), self.rule.weights
        pulled = self._pull(scores, sigma)
        return pulled.shift * (1 / sigma), pulled.owner, pulled.weights

    @cached_property
    def _at_zero(self) -> tuple[Array, Array, Array]:
        count = len(self.rule.weights)
        return self.readout.derivatives(np.zeros(self._z0.shape), self.labels, count)

    @property
    def _curvature_at_zero(self) -> Array:
        return self.rule.weights @ np.diagonal(self._at_zero[2])

    def _deviation(self, scores: Scores) -> Array:
        """√variance, but not so small against the scores' error that rounding swamps Σ̂."""
        least = (scores.slope - self.law.gain) ** 2 * self._least_variance
        return np.sqrt(np.maximum(scores.variance, least))

    def _whitened_noise(self, scores: Scores) -> Array:
        return self.rule.zeta / self._deviation(scores)

    def _isotropic(self, scores: Scores) -> tuple[Readout, Array, Array, float, float]:
        deviation, known = self._deviation(scores), float(np.max(scores.slope)) / self.law.gain
        z = self.student(scores, deviation)
        return self.readout, z, self.exact, known, float(deviation.max())


def _shared(
    minima: proximal.Minima, weights: Array, deviation: float
) -> tuple[Array, Array | slice, Array]:
    """Shifts, their nodes and their weights, with a node near a jump split between its minima."""
    if not minima.contested.size:
        return minima.shift, slice(None), weights
    advantage = minima.rival_cost - minima.cost[minima.contested]
    width = _JUMP_WIDTH * deviation
    return _split(minima.shift, weights, minima.contested, minima.rival_shift, advantage, width)


@compiled
def _split(
    best: Array, whole: Array, index: Array, rival: Array, advantage: Array, width: float
) -> tuple[Array, Array, Array]:
    size, count = best.shape
    total = count + len(index)
    shift, owner, weights = np.empty((size, total)), np.empty(total, np.int64), np.empty(total)
    for n in range(count):
        owner[n], weights[n] = n, whole[n]
    for i in range(size):
        for n in range(count):
            shift[i, n] = best[i, n]
    for j, n in enumerate(index):
        gap = 0.0
        for i in range(size):
            shift[i, count + j] = rival[i, j]
            gap += (rival[i, j] - best[i, n]) ** 2
        # The gap in cost grows with z at the rate ‖gap in shift‖, which locates the jump.
        share = whole[n] * max(1 - advantage[j] / (math.sqrt(gap) * width), 0) / 2
        owner[count + j], weights[count + j], weights[n] = n, share, whole[n] - share
    return shift, owner, weights
