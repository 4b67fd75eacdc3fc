"""The steps of state evolution, as a table."""

from itertools import islice

import pandas as pd

from hdattention.model.problem import Problem
from hdattention.support.caveats import CaveatWarning, columns
from hdattention.support.errors import ConvergenceError, InputError, check_integer, check_number
from hdattention.support.notices import warn
from hdattention.theory.evolution import iterates
from hdattention.theory.limits import check_solvable

_MAX_STEPS = 1000
_STATE = ["step", "m", "q", "sigma", "test_error", "caveats", "caveat_kinds"]
_CAUSES = ["q_hat", "m_hat", "sigma_hat", "delta", "epsilon", "eta"]


def state_evolution(problem: Problem, steps: int = 10) -> pd.DataFrame:
    """The plain iterates of state evolution, which undamped message passing follows as d → ∞.

    Returns a row for the start and for each step, with `step`, `m`, `q`, `sigma`, `test_error`,
    `caveats` and `caveat_kinds`; and with what led to them, which the start lacks: `q_hat`,
    `m_hat`, `sigma_hat`, `delta`, `epsilon` and `eta`. The sampled prior has only the hats, those
    of the symmetric part of S. The iterates need not settle: `solve` finds the fixed point by safer
    means. These are the paper's equations, with no modes kept apart. The caveats of the last step
    come as a `CaveatWarning`.

    Raises:
        ConvergenceError: if the iterates run away, as they can where the jump share is large.
    """
    check_solvable(problem)
    steps = check_integer("steps", steps, 1, _MAX_STEPS)
    if problem.several_heads:
        raise InputError("heads and target_heads must be 1 for state_evolution; solve takes more")
    Q = problem.target.second_moment + problem.noise / 2
    check_number("the target's mean square plus half the noise", Q, 0, above=True)
    found = list(islice(iterates(problem), steps + 1))
    if len(found) <= steps:
        raise ConvergenceError(f"the iterates of state evolution ran away at step {len(found)}")
    if found[-1].caveats:
        warn(" ".join(found[-1].caveats), CaveatWarning)
    rows = [{"step": i} | step._asdict() | columns(step.caveats) for i, step in enumerate(found)]
    return pd.DataFrame(rows, columns=_STATE + _CAUSES).astype(dict.fromkeys(_CAUSES, float))
