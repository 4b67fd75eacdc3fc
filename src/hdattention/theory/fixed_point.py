"""Finding the fixed point of state evolution on one rule of nodes.

Plain iteration oscillates or stalls over much of the parameter space. Sweeps, which solve the
stiff equation for Σ exactly, come close from anywhere; a quasi-Newton method then finishes.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit

from hdattention.model.problem import Problem
from hdattention.support.arrays import Array
from hdattention.support.errors import ConvergenceError
from hdattention.theory.channel import Channel, Conjugates, Scores
from hdattention.theory.prior import LearnedMap, curvature, cutoff
from hdattention.theory.spectra.convolution import Convolution

_NUDGE = 1e-3  # finite-difference step, in the coordinates


class OutOfBudget(Exception):
    """The search has taken all the work that it may. No fallback should catch this."""


@dataclass
class Budget:
    """Work left, in Newton steps of one node. Unlike a time limit it is the same on any machine."""

    left: float = math.inf

    def spend(self, work: float) -> None:
        self.left -= work
        if self.left < 0:
            raise OutOfBudget("the search reached its limit of work")


@dataclass(frozen=True)
class Point:
    """A trial solution and how far it misses the equations."""

    x: Array
    learned: LearnedMap
    sigma: float
    miss: Array  # what one undamped iteration changes, in log δ, log m̂ and scaled log η
    residual: float  # the largest relative change of δ, m̂ and η


class Equations:
    """State evolution as three equations in three coordinates of order one.

    The coordinates are log δ; logit(ε/top edge), or log m̂ if there is no threshold; and
    log(ηβ/β0) over the size of the error, since η → β0/β as the error vanishes.
    """

    def __init__(self, problem: Problem, channel: Channel, budget: Budget) -> None:
        self.problem, self.channel, self._budget = problem, channel, budget
        self._gain = problem.target_beta / problem.beta
        self._thresholded = problem.model == "tied" and problem.weight_decay > 0

    def zero_phase(self) -> Point | None:
        """The solution Ŝ = 0, if ε is at or above the top edge there."""
        if not self._thresholded:
            return None
        hats = self.channel.conjugates(self.problem.alpha, Scores(0, 0), 0)
        learned = LearnedMap.from_conjugates(self.problem, hats)
        if learned.stats.rank > 0:
            return None
        return Point(np.full(3, np.inf), learned, 0.0, np.zeros(3), 0.0)

    def at(self, x: Array) -> Point | None:
        """Evaluate the equations, or give None where they make no sense."""
        if not np.all(np.abs(x) < 200):
            return None
        problem = self.problem
        law = Convolution(problem.target, math.exp(x[0]))
        m_hat = 2 * problem.penalty / (law.top * expit(x[1])) if self._thresholded else np.exp(x[1])
        epsilon = cutoff(problem, float(m_hat))
        scale = self._error_scale(law.delta)
        learned = LearnedMap(problem, law, epsilon, self._gain * math.exp(scale * x[2]))
        sigma = float(learned.stats.K * learned.eta / m_hat)
        if not (0 < sigma < 1e30 and learned.stats.J > 0):
            return None
        hats = self._conjugates(learned.scores, sigma)
        if not self._usable(hats):
            return None
        new = LearnedMap.from_conjugates(problem, hats)
        change = np.log([new.law.delta / law.delta, hats.m_hat / m_hat, new.eta / learned.eta])
        miss = change / [1, 1, max(scale, 1e-8)]
        return Point(x, learned, sigma, miss, float(np.abs(change).max()))

    def sweep(self, scores: Scores, sigma: float) -> tuple[Array, LearnedMap, float]:
        """Hold the scores, solve K = Σ·curvature for Σ, and return the coordinates, map and Σ."""
        seen: dict[float, tuple[float, Conjugates]] = {}

        def surplus(log_sigma: float) -> float:
            if log_sigma not in seen:
                hats = self._conjugates(scores, math.exp(log_sigma))
                if not self._usable(hats):
                    raise ConvergenceError("the channel gave a negative curvature")
                K = max(LearnedMap.from_conjugates(self.problem, hats).stats.K, 0)
                used = math.exp(log_sigma) * curvature(self.problem, hats)
                seen[log_sigma] = (K**0.4 - used**0.4) / (K**0.4 + used**0.4), hats
            return seen[log_sigma][0]

        here = math.log(sigma)
        step = math.copysign(0.7, surplus(here))
        while surplus(here) * surplus(here + step) > 0:
            here, step = here + step, 1.6 * step
            if abs(here) > 60:
                raise ConvergenceError("the equation for Σ has no root")
        for tolerance in (3e-2, 1e-3, 1e-6):  # K can be very steep in Σ
            below = max((key for key in seen if seen[key][0] >= 0), default=here)
            above = min((key for key in seen if seen[key][0] <= 0), default=here)
            root = brentq(surplus, below, above, xtol=tolerance)
            if abs(surplus(root)) < 0.02:
                break
        hats = seen[root][1]
        learned = LearnedMap.from_conjugates(self.problem, hats)
        return self.coordinates(learned, hats.m_hat), learned, math.exp(root)

    def coordinates(self, learned: LearnedMap, m_hat: float) -> Array:
        law, epsilon = learned.law, learned.epsilon
        second = logit(min(epsilon / law.top, 1 - 1e-9)) if epsilon else math.log(m_hat)
        third = math.log(learned.eta / self._gain) / self._error_scale(law.delta)
        return np.array([math.log(law.delta), second, third])

    def _conjugates(self, scores: Scores, sigma: float) -> Conjugates:
        before = self.channel.work
        hats = self.channel.conjugates(self.problem.alpha, scores, sigma)
        self._budget.spend(self.channel.work - before)
        return hats

    def _error_scale(self, delta: float) -> float:
        """The relative error of the scores, roughly: their squared error is 2ᾱδ²."""
        error = (1 + 2 * self.problem.alpha) * delta**2 + self.problem.noise
        return math.sqrt(error / (error + self.problem.target.second_moment))

    def _usable(self, hats: Conjugates) -> bool:
        return all(
            0 < x < math.inf for x in (hats.q_hat, hats.m_hat, curvature(self.problem, hats))
        )

    def jacobian(self, point: Point) -> Array | None:
        # A small rank puts ε at the edge of the bulk, where K bends on the scale rank^(2/3).
        step = min(_NUDGE, max(0.01 * point.learned.stats.rank ** (2 / 3), 1e-7))
        columns = [self.at(point.x + nudge) for nudge in step * np.eye(3)]
        changes = [column.miss - point.miss for column in columns if column is not None]
        return np.column_stack(changes) / step if len(changes) == 3 else None

    def refine(
        self, x: Array, jacobian: Array | None, tolerance: float, steps: int = 25
    ) -> tuple[Point | None, Array | None]:
        """Broyden's method with backtracking. Returns the best point met, converged or not."""
        point, fresh = self.at(x), False
        for _ in range(steps):
            if point is None or np.abs(point.miss).max() <= tolerance:
                break
            if jacobian is None:
                jacobian, fresh = self.jacobian(point), True
                if jacobian is None:
                    break
            step = newton_step(jacobian, point.miss)
            step /= max(np.abs(step).max() / 1.5, 1)
            for fraction in (1, 0.4, 0.1, 0.02) if fresh else (1,):
                trial = self.at(point.x + fraction * step)
                if (
                    trial
                    and trial.miss @ trial.miss < (1 - fraction / 10) * point.miss @ point.miss
                ):
                    step *= fraction
                    surprise = trial.miss - point.miss - jacobian @ step
                    jacobian = jacobian + np.outer(surprise, step) / (step @ step)
                    point, fresh = trial, False
                    break
            else:
                if fresh:
                    break
                jacobian = None
        return point, jacobian


def newton_step(jacobian: Array, miss: Array) -> Array:
    return -np.linalg.lstsq(jacobian, miss, rcond=1e-13)[0]
