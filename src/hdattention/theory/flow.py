"""Gradient flow of a tied student on the test error Φ(m, q): dV/dt = (a S0 − b S − ρ) V.

In the target's basis each mode has a size σ, which is what an infinitely wide student would give
it, and an age L. They obey d log σ/dt = 2(a s − ρ − b σ) and dL/dt = 2 b σ. A student with p
columns gives a mode the share y = c D/(1 + c D) of one column, where D = e^L − 1 and the share of
the columns that is still free is c = 1 − Σ y/p.

At fixed a and b all this has a closed form, however fast the strong modes are. So the steps of the
integration need to follow only those two numbers.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy
from numpy.typing import ArrayLike

from hdattention.model.files.values import MAX_EIGENVALUES
from hdattention.model.problem import Problem, check_problem
from hdattention.model.targets import Eigenvalues
from hdattention.support.arrays import Array, real_array
from hdattention.support.caveats import columns
from hdattention.support.errors import ConvergenceError, InputError, check_number
from hdattention.theory import caveats, roots
from hdattention.theory.channel.averages import Channel, Scores
from hdattention.theory.convolution.placement import quantiles
from hdattention.theory.exact import accuracy
from hdattention.theory.scope import PAPER, beyond, check_solvable, prior_for

DEFAULT_D = 100
MAX_TIME, MAX_TIMES = 1e9, 10_000
MAX_MODES = 10_000  # that are reported
_CHANGE = 0.04  # of log a and log b in one step
_RESIDUAL = 1e-7
_STAGE = 1 - math.sqrt(0.5)  # makes a step of two implicit stages accurate to second order
_MAX_STEPS = 5000


def check_flow(
    problem: Problem, times: ArrayLike, d: int | None, init_scale: float
) -> tuple[Array, int, float]:
    """Refuse at once what has no flow. Returns the other arguments, cleaned."""
    reasons = beyond(check_problem(problem), PAPER)
    reasons += [f"model {problem.model!r}"] * (problem.student.closed_form != "threshold")
    if reasons:
        raise InputError(
            f"the gradient flow is not known for {' and '.join(reasons)}; it is for one tied head "
            "on Gaussian tokens with a built-in loss, but simulate trains any with optimizer='sgd'"
        )
    check_solvable(problem)
    d = problem.dimension((problem.d or DEFAULT_D) if d is None else d, MAX_EIGENVALUES)
    problem.check_width(d, 0, 1e12)
    t = real_array(times)
    if t is None or t.ndim > 1 or not 1 <= t.size <= MAX_TIMES:
        raise InputError(f"times must be a flat list of 1 to {MAX_TIMES} numbers")
    for extreme in (t.min(), t.max()):
        check_number("each of times", extreme, 0, MAX_TIME)
    return t.ravel(), d, check_number("init_scale", init_scale, 1e-12, 1e3)


@dataclass(frozen=True)
class _Modes:
    """log σ and L for each distinct strength."""

    log_size: Array
    age: Array


@dataclass(frozen=True)
class _Student:
    modes: _Modes
    diagonal: Array  # of S
    m: float
    q: float
    mse: float
    scores: Scores


@dataclass(frozen=True)
class _Stage:
    """The student that the slopes e^x lead to, and how far its own slopes are from those."""

    x: Array
    miss: Array
    student: _Student


class _Flow:
    s: Array  # the distinct strengths, ascending
    weights: Array  # and the share of the modes that has each

    def __init__(self, problem: Problem, d: int, init_scale: float) -> None:
        target: Any = problem.target
        self.target: Any = target if target.d else Eigenvalues(quantiles(target, d))
        self.s, self.weights = self.target.atoms
        self.width = round(problem.width * d) / d
        self.decay = problem.weight_decay * math.sqrt(self.width) / problem.alpha
        self.noise = problem.noise / 2
        log_v = math.log(math.sqrt(self.width) * init_scale**2)
        self.start = self.student(_Modes(*np.outer([log_v, 0], np.ones(len(self.s)))))

        prior = prior_for(problem)
        # The student's scores are furthest from the labels' at the start, or when half is learned.
        halfway = prior.gain**2 * float(prior.law.variance.max()) / 4
        widest = Scores(0.0, max(self.start.q, halfway))
        self.channel, self.finer = (prior.channel(prior.rule(widest, level)) for level in (1, 2))
        self._least_variance = 1e-10 / problem.beta**2
        self._jacobian: Array | None = -np.eye(2)

    def advance(self, modes: _Modes, x: Array, time: float) -> _Modes:
        """The modes after that time, at a, b = e^x."""
        exponent = 2 * time * (math.exp(x[0]) * self.s - self.decay)
        brake = x[1] + math.log(2 * time) + np.log(scipy.special.exprel(-np.abs(exponent)))
        log_size = -np.logaddexp(-modes.log_size - exponent, brake + np.maximum(-exponent, 0))
        ageing = np.logaddexp(0, modes.log_size + brake + np.maximum(exponent, 0))
        return _Modes(log_size, modes.age + ageing)

    def student(self, modes: _Modes) -> _Student:
        age, weights = np.maximum(modes.age, 1e-300), self.weights
        log_D = age + np.log(-np.expm1(-age))
        log_free = self._log_free(log_D)
        y, rest, free = (
            scipy.special.expit(log_D + log_free),
            scipy.special.expit(-log_D - log_free),
            math.exp(log_free),
        )
        diagonal = np.exp(modes.log_size) * (y + free * rest)
        room = self.width * free + weights @ (y * rest)  # (p − Σ y²)/d, with nothing to cancel
        off_diagonal = (weights @ (diagonal * rest)) ** 2 / max(room, 1e-300)

        def distance(scale: float) -> float:
            """‖S − scale·S0‖²/d, which keeps its digits when it is tiny."""
            return float(weights @ (diagonal - scale * self.s) ** 2 + off_diagonal)

        m = float(weights @ (self.s * diagonal))
        slope = m / max(self.target.second_moment + self.noise, 1e-300)
        scores = Scores(slope, distance(slope) + slope**2 * self.noise)
        return _Student(modes, diagonal, m, distance(0), distance(1), scores)

    def slopes(self, scores: Scores, channel: Channel) -> Array:
        """b = 2 ∂Φ/∂q = E[∇ℓ·ζ]/√variance, and a = −∂Φ/∂m = b·m/Q − E[∇ℓ·z0]/Q."""
        rule, Q = channel.rule, self.target.second_moment + self.noise
        deviation = math.sqrt(max(scores.variance, self._least_variance))
        z = channel.student(scores, deviation)
        force = channel.readout.derivatives(z, channel.labels, len(rule.weights))[1] * rule.weights
        b = np.vdot(force, rule.zeta) / deviation
        # Where the labels do not vary, a multiplies nothing.
        a = scores.slope * b - np.vdot(force, rule.label) / math.sqrt(Q) if Q else b
        return np.array([a, b])

    def follow(self, times: Array) -> Iterator[_Student]:
        """The student at each of these ascending times."""
        slopes = self.slopes(self.start.scores, self.channel)
        if slopes.min() <= 0:
            raise ConvergenceError("the start is so large that every softmax is saturated")
        here, now, steps = _Stage(np.log(slopes), np.zeros(2), self.start), 0.0, 0
        step = _CHANGE / (slopes @ [self.s[-1], self.start.diagonal[0]] + self.decay)
        drift = np.zeros(2)
        for time in times:
            while now < time:
                if (steps := steps + 1) > _MAX_STEPS + len(times):
                    raise ConvergenceError(f"the gradient flow was lost at time {now:.3g}")
                end = min(now + step, time)
                there, change = self._step(here, drift, end - now)
                if there is None or change > 1.5 * _CHANGE:
                    step = (end - now) / 3
                    continue
                step = min(2 * step, (end - now) * _CHANGE / (change + 1e-9))
                here, now, drift = there, end, (there.x - here.x) / (end - now)
            yield here.student

    def _step(self, here: _Stage, drift: Array, time: float) -> tuple[_Stage | None, float]:
        """The end of a step, and how much x changed on the way."""
        modes, short = here.student.modes, _STAGE * time
        first = self._stage(modes, here.x + short * drift, short)
        if first is None:
            return None, math.inf
        modes = self.advance(modes, first.x, time - short)
        last = self._stage(modes, here.x + (first.x - here.x) / _STAGE, short)
        if last is None:
            return None, math.inf
        return last, float(np.max(np.abs(first.x - here.x) + np.abs(last.x - first.x)))

    def _stage(self, modes: _Modes, guess: Array, time: float) -> _Stage | None:
        """Advance with the slopes that hold at the end, which is stable for any length of time."""

        def at(x: Array) -> _Stage | None:
            student = self.student(self.advance(modes, x, time))
            slopes = self.slopes(student.scores, self.channel)
            return _Stage(x, np.log(slopes) - x, student) if slopes.min() > 0 else None

        stage, self._jacobian = roots.broyden(
            at, lambda near: roots.differences(at, near, 1e-4), guess, self._jacobian, _RESIDUAL, 8
        )
        return stage if stage and np.abs(stage.miss).max() < 100 * _RESIDUAL else None

    def _log_free(self, log_D: Array) -> float:
        def surplus(log_free: float) -> float:
            taken = self.weights @ scipy.special.expit(log_D + log_free) / self.width
            return float(math.exp(log_free) + taken - 1)

        lowest = -max(log_D.max() - math.log(self.width), 0) - 1  # since y ≤ c D
        return float(
            scipy.optimize.brentq(surplus, lowest * (1 + 1e-12), 0, xtol=1e-10, maxiter=500)
        )


def integrate(problem: Problem, times: Array, d: int, init_scale: float) -> dict[str, Any]:
    """The columns of `gradient_flow`, for arguments that `check_flow` has passed."""
    flow = _Flow(problem, d, init_scale)
    grid, place = np.unique(times, return_inverse=True)
    found = list(flow.follow(grid))
    students = [found[index] for index in place]

    def averages(student: _Student, channel: Channel) -> Array:
        return np.append(channel.test_error(student.scores), flow.slopes(student.scores, channel))

    errors, a, b = np.transpose([averages(student, flow.channel) for student in students])
    probes = flow.start, *found[:: len(found) // 8 + 1], found[-1]
    doubt = max(
        accuracy.distance(averages(s, flow.channel), averages(s, flow.finer)) for s in probes
    )
    doubts = caveats.dominant_mode(flow.target.kurtosis, remedy=False)
    doubts += caveats.inaccurate(doubt, 0.0, remedy=False)
    strengths = flow.target.values[:MAX_MODES]
    return {
        "time": times,
        "test_error": errors,
        "excess_error": np.maximum(errors - flow.channel.floor[1], 0),
        **{name: np.array([getattr(s, name) for s in students]) for name in ("mse", "m", "q")},
        "a": a,
        "b": b,
        "eigenvalues": np.array([np.interp(strengths, flow.s, s.diagonal) for s in students]),
        **columns(doubts),
    }
