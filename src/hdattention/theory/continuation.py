"""Reaching a fixed point from a cold start, or from the solution of a neighbouring problem."""

import contextlib
import math

import numpy as np

from hdattention.model.problem import Problem
from hdattention.support.arrays import Array
from hdattention.support.errors import ConvergenceError
from hdattention.theory.channel import Channel, Scores, label_variance, rule_for
from hdattention.theory.fixed_point import Budget, Equations, Point
from hdattention.theory.ridgeless import thresholds

ROUGH = 1e-3  # the residual at which a point is good enough to start a finer rule from


class Tracker:
    """Follows the fixed point from one problem to the next, keeping what speeds up the next."""

    def __init__(self) -> None:
        self.jacobian: Array | None = None
        self.budget = Budget()
        self._trail: list[Point] = []
        self._channels: dict[tuple[object, ...], Channel] = {}

    def grant(self, problem: Problem, multiple: float = 1) -> None:
        """Start a new budget: some seconds' worth, and far more than a regular point takes."""
        self.budget.left = multiple * (6e7 if problem.tokens == 2 else 8e6)

    def equations(
        self, problem: Problem, scores: Scores, level: int, twin: bool = False
    ) -> Equations:
        rule = rule_for(problem, scores, level, twin)
        key = (rule, problem.target.second_moment, problem.noise, problem.beta, problem.target_beta)
        if key not in self._channels:
            if len(self._channels) > 6:
                self._channels.clear()
            self._channels[key] = Channel(problem, rule)
        return Equations(problem, self._channels[key], self.budget)

    def polish(self, start: Point, level: int, tolerance: float) -> tuple[Point, Equations]:
        """Solve the problem of `start` on the nodes of `level`. The point may have stalled."""
        equations = self.equations(start.learned.problem, start.learned.scores, level)
        zero = equations.zero_phase() if start.learned.stats.rank < 0.01 else None
        if zero:
            return zero, equations
        x = start.x if start.sigma else equations.sweep(Scores(0, 0), 1e-3)[0]
        point, self.jacobian = equations.refine(x, self.jacobian, tolerance)
        if point is None:
            raise ConvergenceError("the equations broke down on finer nodes")
        return point, equations

    def remember(self, point: Point) -> None:
        """Keep a solution to extrapolate from, in place of a rougher one of the same problem."""
        others = [old for old in self._trail if old.learned.problem != point.learned.problem]
        self._trail = [*others[-2:], point] if point.sigma else []

    def forget(self) -> None:
        self._trail, self.jacobian = [], None

    def warm(
        self, problem: Problem, level: int, tolerance: float
    ) -> tuple[Point, Equations] | None:
        """Solve from the remembered points, or give None if that does not converge."""
        if not self._trail or not _neighbours(self._trail[-1].learned.problem, problem):
            return None
        last = self._trail[-1].learned
        equations = self.equations(problem, last.scores, level)
        zero = equations.zero_phase() if last.stats.rank < 0.01 else None
        if zero:
            return zero, equations
        point, jacobian = equations.refine(self._predict(problem), self.jacobian, tolerance, 12)
        if point is None or point.residual > max(tolerance, 1e-6):
            return None
        self.jacobian = jacobian
        return point, equations

    def _predict(self, problem: Problem) -> Array:
        """Extrapolate the trail by a polynomial, if it and `problem` lie in order on a line."""
        trail = [point for point in self._trail if _neighbours(point.learned.problem, problem)]
        places = np.array([_place(point.learned.problem) - _place(problem) for point in trail])
        distances = np.linalg.norm(places, axis=1)
        in_line = np.all(places @ places[-1] >= 0.999 * distances * distances[-1])
        gaps = -np.diff(distances)
        if len(trail) < 2 or not in_line or not 0 < distances[-1] < 2.5 * gaps.min():
            return trail[-1].x
        if distances[-1] > 0.3:  # a parabola overshoots on long steps
            trail, distances = trail[-2:], distances[-2:]
        return np.polynomial.polynomial.polyfit(distances, [p.x for p in trail], len(trail) - 1)[0]

    def rough(self, problem: Problem, level: int = 0) -> Point:
        """A point near the solution: warm if possible, else by sweeps, else from an easier one."""
        warm = self.warm(problem, level, ROUGH)
        point = warm[0] if warm else self._cold(problem, level) or self.approach(problem, level)
        self.remember(point)
        return point

    def _cold(self, problem: Problem, level: int) -> Point | None:
        gain = problem.target_beta / problem.beta
        known = 1 / (1 + 0.4 / (problem.alpha * problem.constraints))
        scores = Scores(0.7 * known * gain, 0.2 * known * gain**2 * label_variance(problem))
        sigma = 1 / (problem.beta**2 * problem.alpha * problem.constraints)
        zero = self.equations(problem, scores, level).zero_phase()
        if zero:
            return zero
        # Close to the zero phase the first guess can be too large for any Σ to fit it.
        starts = [scores, Scores(0, 0)]
        if problem.noise == 0:
            # The error may be of order λ/α, and sweeps take long to come down that far.
            error = problem.penalty / (problem.beta**2 * problem.alpha)
            recovered = problem.alpha >= (thresholds(problem).perfect_recovery or 0)
            starts.insert(0 if recovered and error < 0.1 * gain else 1, Scores(gain, error**2))
        found = (self._sweeps(problem, start, sigma, level) for start in starts)
        return next(filter(None, found), None)

    def _sweeps(self, problem: Problem, scores: Scores, sigma: float, level: int) -> Point | None:
        with contextlib.suppress(ConvergenceError):
            for sweeps in (1, 1, 4, 12):
                for _ in range(sweeps):
                    x, learned, sigma = self.equations(problem, scores, level).sweep(scores, sigma)
                    scores = learned.scores
                point, self.jacobian = self.equations(problem, scores, level).refine(x, None, ROUGH)
                if point and point.residual <= ROUGH:
                    return point
        return None

    def approach(self, problem: Problem, level: int) -> Point:
        """Walk to `problem` from one with more weight decay, or at λ = 0 with more data."""
        field = "weight_decay" if problem.weight_decay else "alpha"
        goal = getattr(problem, field)
        easy = 0.03 * problem.beta * problem.alpha**0.5 if problem.weight_decay else 0
        distance = math.log(max(easy / goal, 4))
        point = self._cold(problem.replace(**{field: goal * math.exp(distance)}), level)
        step = 0.5
        for _ in range(60):
            if point is None or step < 0.004:
                break
            self.remember(point)
            if distance == 0:
                return point
            closer = max(distance - step, 0)
            moved = self.warm(problem.replace(**{field: goal * math.exp(closer)}), level, ROUGH)
            if moved:
                point, distance, step = moved[0], closer, min(1.5 * step, 2)
            else:
                step = min(step, distance) / 3
        self.forget()
        raise ConvergenceError("no fixed point was found")


def _neighbours(first: Problem, second: Problem) -> bool:
    """Whether the two problems share the meaning of their coordinates."""
    same_kind = (first.weight_decay == 0) == (second.weight_decay == 0)
    return same_kind and (first.model, first.tokens) == (second.model, second.tokens)


def _place(problem: Problem) -> Array:
    Q0 = problem.target.second_moment
    return np.log([problem.alpha, problem.penalty or 1, problem.noise or 1, problem.beta, Q0 or 1])
