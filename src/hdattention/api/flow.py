"""The gradient flow as a table, kept in a store if there is one."""

from functools import partial
from pathlib import Path

import pandas as pd
from numpy.typing import ArrayLike

from hdattention.api.rows import kept
from hdattention.model.problem import Problem
from hdattention.support.arrays import digest
from hdattention.support.caveats import CaveatWarning
from hdattention.support.notices import warn
from hdattention.theory.flow import check_flow, integrate


def gradient_flow(
    problem: Problem,
    times: ArrayLike,
    d: int | None = None,
    init_scale: float = 0.1,
    store: str | Path | None = None,
) -> pd.DataFrame:
    """Predict training on fresh samples with small steps, as by `simulate(optimizer="sgd")`.

    Returns a row for each time, with `time`, `test_error`, `excess_error`, `mse`, `m`, `q`, the
    slopes `a` and `b` of dV/dt = (a S0 − b S − ρ) V, `eigenvalues`, `caveats` and `caveat_kinds`.
    `eigenvalues` holds an array: the entry of S along each of the target's modes, strongest first
    and at most 10,000. Those are the eigenvalues of S once the modes have settled; a mode that is
    still growing has a larger eigenvalue, the more so the narrower the student.

    Args:
        problem: one tied head of any width on Gaussian tokens, with a built-in loss. α only sets
            the weight decay of a sample, ρ = λ̃/α.
        times: from 0 to 10⁹, in the units of a run's `history.time`.
        d: the dimension of a token: the target's own, or else 100 by default.
        init_scale: the standard deviation of the weights at the start.
        store: a folder that keeps the table, so that a second call reads it back.

    Raises:
        ConvergenceError: if the equations could not be followed, as from a start so large that
            every softmax is saturated.
    """
    grid, size, scale = check_flow(problem, times, d, init_scale)
    point = {"d": size, "init_scale": scale}
    compute = partial(integrate, problem, grid, size, scale)
    columns = kept("flows", problem, compute, store, point, times=digest(grid))
    if columns["caveats"]:
        warn(columns["caveats"], CaveatWarning)
    return pd.DataFrame(columns | {"eigenvalues": list(columns["eigenvalues"])})
