"""Reaching a fixed point from a cold start, or from the solution of a neighbouring problem."""

import contextlib
import math
from typing import Any

import numpy as np

from hdattention.model.problem import FIELDS, Problem
from hdattention.support.arrays import Array
from hdattention.support.errors import ConvergenceError
from hdattention.theory.channel.averages import Scores
from hdattention.theory.exact.base import MOVABLE
from hdattention.theory.exact.iteration import TOLERANCE, Budget, Equations, Trial
from hdattention.theory.exact.spectral import Spectral
from hdattention.theory.scope import prior_for

ROUGH = 1e-3  # the residual at which a point is good enough to start a finer rule from


class Tracker:
    """Follows the fixed point from one problem to the next, keeping what speeds up the next."""

    def __init__(self, modes: int = 0, specialised: bool = True) -> None:
        self.modes, self.specialised = modes, specialised
        self.jacobian: Array | None = None
        self.budget = Budget()
        self._trail: list[Trial] = []
        self._prior: Spectral | None = None
        self._channels: dict[tuple[int, ...], Any] = {}

    def grant(self, problem: Problem, multiple: float = 1) -> None:
        """Start a new budget: some seconds' worth, and far more than a regular point takes."""
        self.budget.left = multiple * (6e7 if problem.tokens <= 2 else 8e6)

    def prior(self, problem: Problem) -> Spectral:
        """The prior of `problem`. Its set-up and its channels last while only `MOVABLE` changes."""
        old = self._prior
        if old is None or _setting(old.problem) != _setting(problem):
            self._prior, self._channels = prior_for(problem, self.modes), {}
            return self._prior
        self._prior = old if old.problem is problem else old.moved(problem)
        return self._prior

    def equations(
        self, problem: Problem, scores: Scores, level: int, twin: bool = False
    ) -> Equations:
        prior = self.prior(problem)
        rule = prior.rule(scores, level, twin)
        if rule not in self._channels:
            if len(self._channels) > 6:
                self._channels.clear()
            self._channels[rule] = prior.channel(rule)
        return Equations(prior, rule, self._channels[rule], self.budget)

    def polish(self, start: Trial, level: int, tolerance: float) -> tuple[Trial, Equations]:
        """Solve the problem of `start` on the nodes of `level`. The point may have stalled."""
        equations = self.equations(_problem(start), start.learned.scores, level)
        zero = equations.zero_phase() if start.learned.rank < 0.01 else None
        if zero:
            return zero, equations
        x, prior = start.x, equations.prior
        if not start.learned.sigma:
            x = prior.unknowns(equations.relax(prior.zero, 1e-3)[0])
        trial, self.jacobian = equations.refine(x, self.jacobian, tolerance)
        if trial is None:
            raise ConvergenceError("the equations broke down on finer nodes")
        return trial, equations

    def remember(self, trial: Trial) -> None:
        """Keep a solution to extrapolate from, in place of a rougher one of the same problem."""
        others = [old for old in self._trail if _problem(old) != _problem(trial)]
        self._trail = [*others[-2:], trial] if trial.learned.sigma else []

    def forget(self) -> None:
        self._trail, self.jacobian = [], None

    def warm(
        self, problem: Problem, level: int, tolerance: float
    ) -> tuple[Trial, Equations] | None:
        """Solve from the remembered points, or give None if that does not converge."""
        self._trail = [old for old in self._trail if family(_problem(old)) == family(problem)]
        if not self._trail:
            self.jacobian = None
            return None
        last = self._trail[-1].learned
        equations = self.equations(problem, last.scores, level)
        zero = equations.zero_phase() if last.rank < 0.01 else None
        if zero:
            return zero, equations
        trial, jacobian = equations.refine(self._predict(problem), self.jacobian, tolerance, 12)
        if trial is None or trial.residual > max(tolerance, TOLERANCE):
            return None
        self.jacobian = jacobian
        return trial, equations

    def _predict(self, problem: Problem) -> Array:
        """Extrapolate the trail by a polynomial, if it and `problem` lie in order on a line."""
        trail = self._trail
        places = np.array([_place(_problem(trial)) for trial in trail]) - _place(problem)
        distances = np.linalg.norm(places, axis=1)
        in_line = np.all(places @ places[-1] >= 0.999 * distances * distances[-1])
        gaps = -np.diff(distances)
        if len(trail) < 2 or not in_line or not 0 < distances[-1] < 2.5 * gaps.min():
            return trail[-1].x
        if distances[-1] > 0.3:  # a parabola overshoots on long steps
            trail, distances = trail[-2:], distances[-2:]
        return np.linalg.solve(np.vander(distances), [trial.x for trial in trail])[-1]

    def rough(self, problem: Problem, level: int = 0) -> Trial:
        """A point near the solution: warm if possible, else relaxed, else from an easier one."""
        warm = self.warm(problem, level, ROUGH)
        trial = warm[0] if warm else self._cold(problem, level) or self.approach(problem, level)
        self.remember(trial)
        return trial

    def _cold(self, problem: Problem, level: int) -> Trial | None:
        starts = self.prior(problem).starts()
        sigma = 1 / (problem.beta**2 * problem.alpha * problem.constraints)
        zero = self.equations(problem, starts[0], level).zero_phase()
        found = (self._relaxed(problem, start, sigma, level) for start in starts)
        return zero or next(filter(None, found), None)

    def _relaxed(self, problem: Problem, scores: Scores, sigma: float, level: int) -> Trial | None:
        with contextlib.suppress(ConvergenceError):
            for rounds in (1, 1, 4, 12):
                for _ in range(rounds):
                    learned, sigma = self.equations(problem, scores, level).relax(scores, sigma)
                    scores = learned.scores
                equations = self.equations(problem, scores, level)
                x = equations.prior.unknowns(learned)
                trial, self.jacobian = equations.refine(x, None, ROUGH)
                if trial and trial.residual <= ROUGH:
                    return trial
        return None

    def approach(self, problem: Problem, level: int, side: int = 1) -> Trial:
        """Walk to `problem` from one with more weight decay, or at λ = 0 with more data.

        With `side` = −1 it has a little less.
        """
        field = "weight_decay" if problem.weight_decay else "alpha"
        goal = getattr(problem, field)
        easy = 0.03 * problem.beta * problem.alpha**0.5 * side if problem.weight_decay else 0
        distance = math.log(max(easy / goal, 4))

        def at(distance: float) -> Problem:
            return problem.replace(**{field: goal * math.exp(side * distance)})

        trial, step = self._cold(at(distance), level), 0.5
        for _ in range(60):
            if trial is None or step < 0.004:
                break
            self.remember(trial)
            if distance == 0:
                return trial
            closer = max(distance - step, 0)
            moved = self.warm(at(closer), level, ROUGH)
            if moved:
                trial, distance, step = moved[0], closer, min(1.5 * step, 2)
            else:
                step = min(step, distance) / 3
        self.forget()
        raise ConvergenceError("no fixed point was found")


def family(problem: Problem) -> tuple[object, ...]:
    """What two problems must share for one to start from the other: all that cannot be nudged."""
    rest = (getattr(problem, name) for name in FIELDS if name != "target")
    return problem.weight_decay == 0, *(value for value in rest if not isinstance(value, float))


def _setting(problem: Problem) -> list[object]:
    return [getattr(problem, name) for name in FIELDS if name not in MOVABLE]


def _place(problem: Problem) -> Array:
    numbers = [value for value in vars(problem).values() if isinstance(value, float)]
    return np.log([number or 1 for number in (*numbers, problem.target.second_moment)])


def _problem(trial: Trial) -> Problem:
    return trial.learned.prior.problem
