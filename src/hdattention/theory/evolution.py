"""State evolution as plain iteration, which message passing follows step by step."""

from __future__ import annotations

from typing import TYPE_CHECKING

from hdattention.model.problem import Problem
from hdattention.support.errors import ConvergenceError, InputError, check_integer, check_number
from hdattention.theory import caveats
from hdattention.theory.scope import check_solvable, prior_for

if TYPE_CHECKING:
    import pandas as pd

_RUNAWAY = 1e8


def first_sigma(problem: Problem) -> float:
    """Σ at the start. The factor makes the iterates share the problem's (β, λ) symmetry."""
    return 1 / problem.beta**2


def state_evolution(problem: Problem, steps: int = 10) -> pd.DataFrame:
    """The plain iterates of state evolution, which undamped message passing follows as d → ∞.

    Returns a row for the start and for each step, with `step`, `m`, `q`, `sigma`, `test_error`,
    `caveats` and `caveat_kinds`. The iterates need not settle: `solve` finds the fixed point by
    safer means.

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
    prior, rows = prior_for(problem), []
    m, q, sigma, scores = 0.0, 0.0, first_sigma(problem), prior.zero
    doubts = caveats.dominant_mode(prior.kurtosis)
    for step in range(steps + 1):
        channel = prior.channel(prior.rule(scores, 2))
        row = {"step": step, "m": m, "q": q, "sigma": sigma}
        rows.append(row | {"test_error": channel.test_error(scores)} | caveats.columns(doubts))
        if step == steps:
            break
        learned = prior.respond(channel.conjugates(problem.alpha, scores, sigma))
        if learned is None or q > _RUNAWAY:
            raise ConvergenceError(f"the iterates of state evolution ran away at step {step + 1}")
        # At q = 0 the scores have no noise to differentiate by, and so no jump share.
        share = channel.stability(scores, sigma)[1] if q else 0.0
        doubts = learned.caveats() + caveats.jumps(share)
        m, q, sigma, scores = learned.m, learned.q, learned.sigma, learned.scores
    return pd.DataFrame(rows)
