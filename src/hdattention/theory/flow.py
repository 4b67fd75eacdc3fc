"""Gradient flow of a tied student on the test error Φ(m, q): dV/dt = (a S0 − b S − ρ) V.

`flow_student.py` advances the student exactly while the slopes a and b are fixed, however fast its
strong modes are. So the steps of the integration need to follow only x = (log a, log b).
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hdattention.model.problem import Problem, check_problem
from hdattention.model.spectra import MAX_EIGENVALUES
from hdattention.support.arrays import Array, real_array
from hdattention.support.caveats import columns
from hdattention.support.errors import ConvergenceError, InputError, check_number
from hdattention.theory import caveats, roots
from hdattention.theory.channel.gaussian import Channel, Scores
from hdattention.theory.exact import accuracy
from hdattention.theory.flow_student import FlowStudent, ModeStates, Snapshot
from hdattention.theory.limits import check_solvable
from hdattention.theory.scalar import TINY
from hdattention.theory.scope import PAPER, beyond, prior_for

DEFAULT_D = 100
MAX_TIME, MAX_TIMES = 1e9, 10_000
MAX_MODES = 10_000  # that are reported
_MAX_WIDTH, _INIT_SCALES = 1e12, (1e-12, 1e3)
_CHANGE, _LARGEST_CHANGE = 0.04, 0.06  # of x in one step: that which is aimed at, and accepted
_STAGE = 1 - math.sqrt(0.5)  # makes a step of two implicit stages accurate to second order
_RESIDUAL, _LARGEST_RESIDUAL = 1e-7, 1e-5  # of a stage: likewise
_STAGE_STEPS, _NUDGE = 8, 1e-4  # of its root finder
_MAX_STEPS = 5000  # a usual flow takes about a hundred
_LEAST_VARIANCE = 1e-10  # of the logits, for Stein's lemma to rise above rounding
_PROBES = 8  # times at which the nodes are checked against finer ones


def check_flow(
    problem: Problem, times: ArrayLike, d: int | None, init_scale: float
) -> tuple[Array, int, float]:
    """Refuse at once what has no flow. Returns the other arguments, cleaned."""
    reasons = beyond(check_problem(problem), PAPER)
    if problem.student.closed_form != "threshold":
        reasons.append(f"model {problem.model!r}")
    if reasons:
        raise InputError(
            f"the gradient flow is not known for {' and '.join(reasons)}; it is for one tied head "
            "on Gaussian tokens with a built-in loss, but simulate trains any with optimizer='sgd'"
        )
    check_solvable(problem)
    d = problem.dimension((problem.d or DEFAULT_D) if d is None else d, MAX_EIGENVALUES)
    problem.check_width(d, 0, _MAX_WIDTH)
    t = real_array(times)
    if t is None or t.ndim > 1 or not 1 <= t.size <= MAX_TIMES:
        raise InputError(f"times must be a flat list of 1 to {MAX_TIMES} numbers")
    for extreme in (t.min(), t.max()):
        check_number("each of times", extreme, 0, MAX_TIME)
    return t.ravel(), d, check_number("init_scale", init_scale, *_INIT_SCALES)


class _Stage(NamedTuple):
    """The student that the slopes e^x lead to, and how far its own slopes are from those."""

    x: Array
    miss: Array
    snapshot: Snapshot


class _Flow:
    def __init__(self, problem: Problem, d: int, init_scale: float) -> None:
        prior = prior_for(problem)
        self.student = FlowStudent(problem, prior.target, d)
        self.start = self.student.start(init_scale)
        # The student's scores are furthest from the labels' at the start, or when half is learned.
        halfway = prior.gain**2 * float(prior.label_law.Q.max()) / 4
        widest = Scores(0.0, max(self.start.q, halfway))
        self.channel, self.finer = (prior.channel(prior.rule(widest, level)) for level in (1, 2))
        self._least_variance = _LEAST_VARIANCE / problem.beta**2
        self._jacobian: Array | None = -np.eye(2)  # that of a step so short that nothing changes

    def slopes(self, scores: Scores, channel: Channel) -> Array:
        """a = −∂Φ/∂m = b·m/Q − E[∇ℓ·z0]/Q, and b = 2 ∂Φ/∂q = E[∇ℓ·ζ]/√variance."""
        rule, Q = channel.rule, self.student.target.second_moment + self.student.noise
        deviation = math.sqrt(max(scores.variance, self._least_variance))
        _, gradient, _ = channel.readout.derivatives(channel.z(scores, deviation), channel.labels)
        weighted = gradient * rule.weights
        b = np.vdot(weighted, rule.zeta) / deviation
        # Where the labels do not vary, a multiplies nothing.
        a = scores.slope * b - np.vdot(weighted, rule.label) / math.sqrt(Q) if Q else b
        return np.array([a, b])

    def follow(self, times: Array) -> Iterator[Snapshot]:
        """The student at each of these ascending times."""
        a, b = self.slopes(self.start.scores, self.channel)
        if min(a, b) <= 0:
            raise ConvergenceError("the start is so large that every softmax is saturated")
        fastest_rate = a * self.student.s[-1] + b * self.start.diagonal[0] + self.student.decay
        here, drift = _Stage(np.log([a, b]), np.zeros(2), self.start), np.zeros(2)
        now, step, steps = 0.0, _CHANGE / fastest_rate, 0
        for time in times:
            while now < time:
                steps += 1
                if steps > _MAX_STEPS + len(times):
                    raise ConvergenceError(f"the gradient flow was lost at time {now:.3g}")
                end = min(now + step, time)
                there, change = self._step(here, drift, end - now)
                if there is None or change > _LARGEST_CHANGE:
                    step = (end - now) / 3
                    continue
                step = min(2 * step, (end - now) * _CHANGE / max(change, TINY))
                here, now, drift = there, end, (there.x - here.x) / (end - now)
            yield here.snapshot

    def _step(self, here: _Stage, drift: Array, time: float) -> tuple[_Stage | None, float]:
        """The end of a step, and how much x changed on the way. `drift` is the last dx/dt."""
        modes, short = here.snapshot.modes, _STAGE * time
        first = self._stage(modes, here.x + short * drift, short)
        if first is None:
            return None, math.inf
        log_a, log_b = first.x
        modes = self.student.advance(modes, log_a, log_b, time - short)
        last = self._stage(modes, here.x + (first.x - here.x) / _STAGE, short)
        if last is None:
            return None, math.inf
        return last, float(np.max(np.abs(first.x - here.x) + np.abs(last.x - first.x)))

    def _stage(self, modes: ModeStates, guess: Array, time: float) -> _Stage | None:
        """Advance with the slopes that hold at the end, which is stable for any length of time."""

        def at(x: Array) -> _Stage | None:
            log_a, log_b = x
            snapshot = self.student.snapshot(self.student.advance(modes, log_a, log_b, time))
            slopes = self.slopes(snapshot.scores, self.channel)
            return _Stage(x, np.log(slopes) - x, snapshot) if slopes.min() > 0 else None

        def jacobian(near: _Stage) -> Array | None:
            return roots.differences(at, near, _NUDGE)

        stage, self._jacobian = roots.broyden(
            at, jacobian, guess, self._jacobian, _RESIDUAL, _STAGE_STEPS
        )
        return stage if stage and np.abs(stage.miss).max() < _LARGEST_RESIDUAL else None


def integrate(problem: Problem, times: Array, d: int, init_scale: float) -> dict[str, Array | str]:
    """The columns of `gradient_flow`, for arguments that `check_flow` has passed."""
    flow = _Flow(problem, d, init_scale)
    ascending, place = np.unique(times, return_inverse=True)
    found = list(flow.follow(ascending))
    snapshots = [found[index] for index in place]

    def averages(snapshot: Snapshot, channel: Channel) -> Array:
        return np.append(channel.test_error(snapshot.scores), flow.slopes(snapshot.scores, channel))

    errors, a, b = np.transpose([averages(each, flow.channel) for each in snapshots])
    probes = flow.start, *found[:: len(found) // _PROBES + 1], found[-1]
    node_error = max(
        accuracy.distance(averages(each, flow.channel), averages(each, flow.finer))
        for each in probes
    )
    target, s = flow.student.target, flow.student.s
    doubts = caveats.dominant_mode(target.kurtosis)
    doubts += caveats.inaccurate(node_error, 0.0, remedy=False)
    strengths = target.values[:MAX_MODES]
    return {
        "time": times,
        "test_error": errors,
        "excess_error": np.maximum(errors - flow.channel.floor.error, 0),
        "mse": np.array([each.mse for each in snapshots]),
        "m": np.array([each.m for each in snapshots]),
        "q": np.array([each.q for each in snapshots]),
        "a": a,
        "b": b,
        "eigenvalues": np.array([np.interp(strengths, s, each.diagonal) for each in snapshots]),
        **columns(doubts),
    }
