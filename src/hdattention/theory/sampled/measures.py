"""What is read off the fixed point on one draw, and the reasons to doubt it."""

from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
import scipy

from hdattention.model.problem import Problem
from hdattention.model.targets.discrete import kurtosis
from hdattention.support.arrays import Array
from hdattention.theory import caveats
from hdattention.theory.sampled.algebra import power
from hdattention.theory.sampled.channel import JointScores
from hdattention.theory.sampled.draw import own_side, rounding
from hdattention.theory.sampled.equations import SampledEquations, State
from hdattention.theory.sampled.geometry import at_zero

_EDGE = 0.07  # the share of the singular values that gives the density at a narrow student's cut
_LEAD = 0.2  # that probes the stability of unspecialised heads, over their difference


def measure(
    equations: SampledEquations, state: State, first: dict[str, Any] | None, growth: bool
) -> dict[str, Any]:
    """Fields of `Solution`, and some whose names start with "_". `first` are the first draw's."""
    prior, channel, count = equations.prior, equations.channel, len(equations.geometry.distances)
    student: Any = prior.student
    problem = prior.problem
    scores, sigma = state.scores, state.sigma
    m, q = at_zero(state.m, count), at_zero(state.q, count)
    S, S0 = (parts.sum(axis=0)[::count] for parts in (state.S, prior.draw.S0))
    values = np.linalg.eigvalsh(S)[:, ::-1] if student.symmetric else np.linalg.svdvals(S)
    ranks = prior.certificate.rank(prior.point) * (not state.collapsed)
    values *= np.argsort(np.argsort(-np.abs(values))) < ranks[:, None]
    mixture = first["_mixture"] if first else _best_mixture(equations)
    test_error, fit = channel.test_error(scores), problem.alpha * channel.fit(scores, sigma)
    # Σ is measured well only at the distances that many scores have, so those count most.
    responses, pulls = (M[0].diagonal().reshape(-1, count) for M in (state.response, state.hats[0]))
    found = {
        "test_error": test_error,
        "train_loss": fit
        + student.penalty_slope(prior.V * (not state.collapsed))[0] / student.d**2,
        "excess_error": test_error - _error_along(equations, mixture),
        "mse": np.mean(np.sum((S[:, None] - S0) ** 2, axis=(2, 3)).min(axis=1)) / student.d,
        "m": m,
        "q": q,
        "sigma": np.average(responses, axis=1, weights=pulls + 1e-300).mean(),
        "rank": ranks.mean() / student.d,
        "residual": state.residual,
        "jump_share": channel.stability(scores, sigma)[1],
        "_squares": values * np.abs(values),
        "_mixture": mixture,
        "_crowding": _crowding(problem, values, student.p),
    }
    if problem.rotary:
        root = np.eye(student.d) if prior.draw.root is None else prior.draw.root
        sides = (root @ np.array(each) for each in (student.sides(prior.V), prior.draw.sides))
        found["frequency_overlaps"] = problem.rotary.overlaps(*sides, problem.tokens)
    if problem.target_heads > 1 and not state.collapsed:
        sizes = np.linalg.eigvalsh(state.hats[2][0][::count, ::count])
        found["curvature"] = sizes[0] / sizes[-1]
    elif problem.target_heads > 1:
        found["curvature"] = None
    return found | ({"growth": _growth(equations, state)} if growth else {})


def doubts(
    problem: Problem, equations: SampledEquations, mean: dict[str, Any]
) -> list[caveats.Caveat]:
    student, S0 = equations.prior.student, equations.prior.draw.S0[:, 0].sum(axis=0)
    tails, sides = problem.target.kurtosis, np.array([student.d])
    if d := problem.token_law.d:
        tails = kurtosis(np.linalg.svdvals(S0)) * student.d / d
    # A random rotation leaves the diagonal a variance of order 1/d.
    uneven = S0.diagonal().var() * student.d / np.vdot(S0, S0) if problem.d else 0.0
    return [
        *caveats.dominant_mode(tails, remedy=False),
        *caveats.crowded_cut(mean["_crowding"]),
        *caveats.tokens(problem, uneven),
        *caveats.heads(
            mean.get("curvature"), student.head.heads < problem.heads and mean["rank"] > 0
        ),
        *caveats.growing_lead(mean.get("growth") or 0),
        *caveats.jumps(mean["jump_share"]),
        *caveats.rounded(0 if own_side(problem) else rounding(problem, sides)[0], student.d),
    ]


def _error_along(equations: SampledEquations, mixture: Array) -> float:
    """The test error of heads that are these combinations of the targets."""
    slope, variance = equations.law(mixture.reshape(equations.assignment.shape))
    return equations.channel.test_error(JointScores(slope, power(variance, 0.5), variance))


def _best_mixture(equations: SampledEquations) -> Array:
    problem = equations.prior.problem
    start = problem.target_beta / problem.beta * equations.assignment.ravel()
    if problem.noise == 0 and problem.heads == problem.target_heads:
        return problem.target_beta / problem.beta * np.eye(problem.heads).ravel()
    range_ = abs(_error_along(equations, 0 * start) - _error_along(equations, start)) or 1
    best = scipy.optimize.minimize(
        lambda x: _error_along(equations, x) / range_, 0.9 * start, method="SLSQP", tol=1e-5
    )
    return best.x


def _crowding(problem: Problem, values: Array, p: int) -> float:
    """(gap × density at the cut)²/ᾱ for a head that is narrow and full, and otherwise 0."""
    d = values.shape[1]
    least = values[:, :p][:, -round(_EDGE * d) :].mean(axis=0)
    if p >= d or len(least) < 2 or least[0] == least[-1]:
        return 0.0
    revealed = problem.sample_loss.revealed(problem.tokens, problem.student.symmetric)
    return float(least[-1] * (len(least) - 1) / (d * (least[0] - least[-1]))) ** 2 / (
        problem.alpha * revealed
    )


def _growth(equations: SampledEquations, state: State) -> float:
    """The factor by which one iteration multiplies a small lead of each head on one target."""
    if state.collapsed or len(equations.assignment) == 1:
        return 0.0
    heads, k = len(equations.assignment), len(equations.geometry.patterns)
    lead = np.eye(heads) - equations.assignment
    scores, sigma = state.scores, state.sigma
    q, Q = (M[0] for M in (state.q, equations.Q))
    apart = np.trace(np.kron(lead, np.eye(len(q) // heads)) @ q) / np.trace(Q) * heads / (heads - 1)
    push = _LEAD * apart**0.5 * np.kron(lead, np.eye(k)) @ equations.channel.root

    def slope_after(step: Array) -> Array:
        # Fresh nodes search for their minima. Following the last ones would miss every jump.
        equations.use_nodes(2)
        free = copy(equations)
        free.assignment = np.eye(heads)
        return free.scores(free.step(replace(scores, slope=scores.slope + step), sigma, 1e-4).x)[
            0
        ].slope

    return float(np.vdot(slope_after(push) - slope_after(-push), push) / (2 * np.vdot(push, push)))
