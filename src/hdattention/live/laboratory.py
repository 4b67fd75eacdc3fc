"""The explorer's two questions: what the theory says of a setting, and what training finds.

A *setting* has a value for each control that applies. `hdattention_book/explorer.py` lists them.
"""

from collections.abc import Callable

import numpy as np

import hdattention as hd
from hdattention.live import data
from hdattention.live.data import Data
from hdattention.model.targets import Target
from hdattention.support.arrays import Array
from hdattention.support.notices import ignoring


def problem_of(setting: Data) -> hd.Problem:
    return hd.Problem(
        _target_of(setting),
        alpha=setting["alpha"],
        weight_decay=setting["weight_decay"],
        noise=setting["noise"],
        beta=setting["beta"],
        target_beta=setting["beta"],
        model=setting["student"],
        width=setting.get("width", 1),
    )


def _target_of(setting: Data) -> Target:
    if setting["target"] == "marchenko_pastur":
        return hd.MarchenkoPastur(setting["kappa0"])
    if setting["target"] == "power_law":
        return hd.PowerLaw(setting["gamma"], setting["d"])
    return hd.Eigenvalues(setting["eigenvalues"])


def solve(setting: Data) -> Data:
    """The row of the paper's theory, whose spectrum the page can work out from δ, ε and η."""
    with ignoring(category=hd.CaveatWarning):  # they are in the row
        return data.row(hd.solve(problem_of(setting), modes=0).row())


def train(setting: Data, d: int, seed: int, send: Callable[[Data], None]) -> Data:
    """The end of one run. The eigenvalues at each step on the way go to `send`."""

    def watch(step: int, S: Array) -> None:
        send({"step": step, "eigenvalues": data.rounded(np.linalg.eigvalsh(S))})

    with ignoring("the run did not converge"):  # the page says so, from `converged`
        run = hd.simulate(problem_of(setting), d, seed, watch=watch)
    return {
        "step": run.steps,
        "eigenvalues": data.rounded(run.eigenvalues),
        "test_error": run.test_error,
        "n": run.n,
        "converged": run.converged,
        "status": run.status,
    }
