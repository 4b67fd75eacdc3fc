"""State evolution as plain iteration, which message passing follows step by step."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any

from hdattention.model.problem import Problem
from hdattention.support.caveats import columns
from hdattention.support.errors import ConvergenceError, InputError, check_integer, check_number
from hdattention.theory import caveats
from hdattention.theory.sampled.geometry import at_zero
from hdattention.theory.sampled.prior import BUDGET
from hdattention.theory.sampled.solver import draws
from hdattention.theory.scope import check_solvable, exact_prior, prior_for

if TYPE_CHECKING:
    import pandas as pd

_RUNAWAY = 1e8
_HATS, _MAP = ("q_hat", "m_hat", "sigma_hat"), ("delta", "epsilon", "eta")


def first_sigma(problem: Problem) -> float:
    """Σ at the start. The factor makes the iterates share the problem's (β, λ) symmetry."""
    return 1 / problem.beta**2


def state_evolution(problem: Problem, steps: int = 10) -> pd.DataFrame:
    """The plain iterates of state evolution, which undamped message passing follows as d → ∞.

    Returns a row for the start and for each step, with `step`, `m`, `q`, `sigma`, `test_error`,
    `caveats` and `caveat_kinds`; and with what led to them, which the start lacks: `q_hat`,
    `m_hat`, `sigma_hat`, `delta`, `epsilon` and `eta`. The sampled prior has only the hats, those
    of the symmetric part of S. The iterates need not settle: `solve` finds the fixed point by safer
    means.

    Raises:
        ConvergenceError: if the iterates run away, as they can where the jump share is large.
    """
    import pandas as pd  # here, so that workers and `solve` start without it

    check_solvable(problem)
    steps = check_integer("steps", steps, 1, 1000)
    if problem.several_heads:
        raise InputError("heads and target_heads must be 1 for state_evolution; solve takes more")
    Q = problem.target.second_moment + problem.noise / 2
    check_number("the target's mean square plus half the noise", Q, 0, above=True)
    iterates, rows = (_exact if exact_prior(problem) else _sampled)(problem), []
    for step, (row, doubts) in enumerate(islice(iterates, steps + 1)):
        rows.append({"step": step} | row | columns(doubts))
    if len(rows) <= steps:
        raise ConvergenceError(f"the iterates of state evolution ran away at step {len(rows)}")
    names = ["step", "m", "q", "sigma", "test_error", "caveats", "caveat_kinds", *_HATS, *_MAP]
    return pd.DataFrame(rows, columns=names).astype(dict.fromkeys(_MAP, float))


def _exact(problem: Problem) -> Iterator[tuple[dict[str, Any], list[caveats.Caveat]]]:
    prior = prior_for(problem)
    row, scores = {"m": 0.0, "q": 0.0, "sigma": first_sigma(problem)}, prior.zero
    doubts = caveats.dominant_mode(prior.kurtosis)
    while True:
        channel = prior.channel(prior.rule(scores, 2))
        yield row | {"test_error": channel.test_error(scores)}, doubts
        hats = channel.conjugates(problem.alpha, scores, row["sigma"])
        if (learned := prior.respond(hats)) is None or row["q"] > _RUNAWAY:
            return
        # At q = 0 the scores have no noise to differentiate by, and so no jump share.
        share = channel.stability(scores, row["sigma"])[1] if row["q"] else 0.0
        doubts, scores = learned.caveats() + caveats.jumps(share), learned.scores
        row = (
            learned.results()
            | vars(hats)
            | {"m": learned.m, "q": learned.q, "sigma": learned.sigma}
        )


def _sampled(problem: Problem) -> Iterator[tuple[dict[str, Any], list[caveats.Caveat]]]:
    equations = next(draws(problem))
    channel, count = equations.channel, len(equations.geometry.distances)
    row, share = {"m": 0.0, "q": 0.0, "sigma": first_sigma(problem)}, 0.0
    x = equations.start(0.0, row["sigma"])
    while True:
        scores, sigma = equations.scores(x)
        doubts = caveats.dominant_mode(problem.target.kurtosis, False) + caveats.jumps(share)
        yield row | {"test_error": channel.test_error(scores)}, doubts
        if row["q"] > _RUNAWAY:
            return
        equations.prior.budget = BUDGET
        state = equations.step(scores, sigma, 1e-3)
        x, share = state.x, channel.stability(scores, sigma)[1] if row["q"] else 0.0
        row = {name: at_zero(getattr(state, name), count).item() for name in ("m", "q")}
        row |= dict(
            zip(("sigma", *_HATS), (M[0, 0, 0] for M in (state.response, *state.hats)), strict=True)
        )
