"""What is read off the fixed point on one draw."""

import dataclasses
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
from scipy.optimize import minimize

from hdattention.model.students.factored import FactoredStudent
from hdattention.support.arrays import Array
from hdattention.theory.sampled.algebra import gram, power
from hdattention.theory.sampled.channel import JointScores
from hdattention.theory.sampled.equations import SampledEquations, Step

_EDGE = 0.07  # the share of the singular values that gives the density at a narrow student's cut
_SHRUNK, _MIXTURE_PRECISION = 0.9, 1e-5  # under label noise the best mixture is a little shrunk
# Unspecialised heads are probed with a lead of this share of their difference, on finer nodes.
_LEAD, _PROBE_LEVEL, _PROBE_PRECISION = 0.2, 2, 1e-4


@dataclass(frozen=True)
class Measures:
    """The fields of `Solution` on one draw, and two more.

    Attributes:
        signed_squares: each head's eigenvalues or singular values v as v·|v|, largest first. The
            mean of these over draws keeps q.
        crowding: as in `caveats.crowded_cut`.
    """

    test_error: float
    train_loss: float
    excess_error: float
    mse: float
    m: Array
    q: Array
    sigma: float
    rank: float
    residual: float
    jump_share: float
    curvature: float | None
    growth: float | None
    frequency_overlaps: Array | None
    signed_squares: Array
    crowding: float


def mean_of(draws: list[Measures]) -> Measures:
    """The mean of each field, over the draws that have it. The residual is the largest."""
    means: dict[str, Any] = {}
    for field in dataclasses.fields(Measures):
        values = [getattr(each, field.name) for each in draws]
        known = [value for value in values if value is not None]
        if known:
            mean = np.mean(known, axis=0)
            means[field.name] = mean if mean.ndim else float(mean)
    means["residual"] = max(each.residual for each in draws)
    return replace(draws[0], **means)


def measure(equations: SampledEquations, step: Step, mixture: Array, with_growth: bool) -> Measures:
    """`mixture` is that of `best_mixture`, from which the excess error is counted."""
    problem, prior, channel = equations.problem, equations.prior, equations.channel
    student, point = prior.student, prior.trained.point
    S, S0, summary = (
        equations.at_zero(step.S),
        equations.S0,
        prior.law.summary(step.hats, step.response),
    )
    ranks = np.zeros(len(S), int) if step.is_zero else prior.certificate.rank(point)
    values = np.linalg.eigvalsh(S)[:, ::-1] if student.symmetric else np.linalg.svdvals(S)
    for head, rank in zip(values, ranks, strict=True):  # the rest would vanish, given time
        head[np.argsort(-np.abs(head))[rank:]] = 0
    test_error = channel.test_error(step.scores)
    V = np.zeros(point.V.shape) if step.is_zero else point.V
    penalty = student.penalty_slope(V)[0] / student.d**2
    distances = np.sum((S[:, None] - S0) ** 2, axis=(2, 3)) / student.d  # of heads from targets
    return Measures(
        test_error=test_error,
        train_loss=problem.alpha * channel.fit(step.scores, step.sigma) + penalty,
        excess_error=test_error - _error_along(equations, mixture),
        mse=distances.min(axis=1).mean(),
        m=step.m,
        q=step.q,
        sigma=summary.sigma,
        rank=ranks.mean() / student.d,
        residual=step.residual,
        jump_share=channel.stability(step.scores, step.sigma).jump_share,
        curvature=_flatness(summary.across_heads)
        if problem.several_heads and not step.is_zero
        else None,
        frequency_overlaps=_frequency_overlaps(equations) if problem.rotary else None,
        signed_squares=values * np.abs(values),
        crowding=_crowding(equations, values),
        growth=_growth(equations, step) if with_growth else None,  # last, as it moves the prior
    )


def best_mixture(equations: SampledEquations) -> Array:
    """The combinations of the targets that, taken as heads, have the least test error."""
    problem = equations.problem
    gain = problem.target_beta / problem.beta
    if problem.noise == 0 and problem.heads == problem.target_heads:
        return gain * np.eye(problem.heads).ravel()
    start = gain * equations.assignment.ravel()
    unit = abs(_error_along(equations, np.zeros(start.shape)) - _error_along(equations, start)) or 1

    def error(mixture: Array) -> float:
        return _error_along(equations, mixture) / unit

    return minimize(error, _SHRUNK * start, method="SLSQP", tol=_MIXTURE_PRECISION).x


def _error_along(equations: SampledEquations, mixture: Array) -> float:
    """The test error of heads that are these combinations of the targets."""
    slope, variance = equations.scores_of(mixture.reshape(equations.assignment.shape))
    scores = JointScores(slope, power(variance, 0.5), metric=np.eye(len(variance)))
    return equations.channel.test_error(scores)


def _flatness(sigma_hat: Array) -> float:
    sizes = np.linalg.eigvalsh(sigma_hat)
    return sizes[0] / sizes[-1]


def _frequency_overlaps(equations: SampledEquations) -> Array:
    problem, prior = equations.problem, equations.prior
    sides = np.array(cast(FactoredStudent, prior.student).sides(prior.trained.point.V))
    root = np.eye(prior.student.d) if prior.draw.root is None else prior.draw.root
    return problem.rotary.overlaps(root @ sides, root @ prior.draw.sides, problem.tokens)


def _crowding(equations: SampledEquations, values: Array) -> float:
    """(gap × density at the cut)²/ᾱ for a head that is narrow and full, and otherwise 0."""
    problem, student = equations.problem, equations.prior.student
    lowest = values[:, : student.p][:, -round(_EDGE * student.d) :].mean(axis=0)
    gap, span = lowest[-1], lowest[0] - lowest[-1]
    if student.p >= student.d or span == 0:
        return 0.0
    density = (len(lowest) - 1) / (student.d * span)
    revealed = problem.sample_loss.revealed(problem.tokens, student.symmetric)
    return float(gap * density) ** 2 / (problem.alpha * revealed)


def _growth(equations: SampledEquations, step: Step) -> float:
    """The factor by which one iteration multiplies a small lead of each head on one target."""
    heads, k = len(equations.assignment), len(equations.layout.patterns)
    if step.is_zero or heads == 1:
        return 0.0
    lead = np.eye(heads) - equations.assignment
    # The squared difference between the heads, over the size of a target.
    apart = (
        np.trace(lead @ step.q) / np.trace(gram(equations.S0, equations.S0)) * heads / (heads - 1)
    )
    push = _LEAD * apart**0.5 * np.kron(lead, np.eye(k)) @ equations.channel.root
    free = copy(equations)  # whose heads are no longer kept alike
    free.use_nodes(_PROBE_LEVEL)
    free.assignment = np.eye(heads)

    def slope_after(change: Array) -> Array:
        free.channel.forget()
        pushed = replace(step.scores, slope=step.scores.slope + change)
        return free.scores(free.step(pushed, step.sigma, _PROBE_PRECISION).x)[0].slope

    return float(np.vdot(slope_after(push) - slope_after(-push), push) / (2 * np.vdot(push, push)))
