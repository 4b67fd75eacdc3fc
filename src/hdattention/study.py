"""Solve, train, compare and check: what nearly every section of the book does."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from hdattention import plotting
from hdattention.api.curves import learning_curve
from hdattention.api.sweeps import sweep
from hdattention.jobs.grid import is_axis
from hdattention.model.problem import FIELDS, Problem
from hdattention.report import compare

Problems = Problem | Sequence[Problem]


class Study:
    """The theory and the training of the same problems.

    Args:
        problems: one problem or a list, or a dict of those, whose keys fill the column `case`.
        d, seeds, store: as for `sweep`.
        line: further values of `alpha` at which to solve but not train, for a smooth line. A count
            spreads that many over the range of the axis `alpha`, evenly in its logarithm.
        modes: as for `solve`, and for the theory only. `modes=0` is the paper's theory.
        **axes: as for `sweep`. Those that are fields of `Problem` go to the theory too.

    Attributes:
        theory: the table of `learning_curve`, with each point's `caveats`.
        runs: the table of `sweep`.
    """

    def __init__(
        self,
        problems: Problems | Mapping[str, Problems],
        d: int | Iterable[int] | None = None,
        seeds: int | Iterable[int] = 1,
        *,
        store: str | Path | None = None,
        line: int | Iterable[float] | None = None,
        modes: int | str | None = None,
        **axes: Any,
    ) -> None:
        cases = problems if isinstance(problems, Mapping) else {"": problems}
        solved = {name: values for name, values in axes.items() if name in FIELDS}
        if line is not None:
            solved["alpha"] = _alphas_of_line(line, axes.get("alpha", []))
        if modes is not None:
            solved["modes"] = modes

        self.theory = _one_table(
            {name: learning_curve(case, store=store, **solved) for name, case in cases.items()}
        )
        self.runs = _one_table(
            {name: sweep(case, d, seeds, store=store, **axes) for name, case in cases.items()}
        )

        # A run meets the row of the theory that describes the same problem...
        self._problem_columns = [name for name in map(str, self.theory) if _names_problem(name)]
        # ...and what only training has, such as d or the optimizer, keeps runs apart.
        options = [name for name in axes if name not in (*FIELDS, "keep")]
        self._training_columns = ["d", *(name for name in options if is_axis(axes[name]))]

    def where(self, condition: str) -> "Study":
        """The part that meets a `DataFrame.query`, such as "weight_decay < 0.01"."""
        part = copy.copy(self)
        part.theory = self.theory.query(condition, level=1)  # so that @name is the caller's
        part.runs = self.runs.query(condition, level=1)
        return part

    def draw(self, ax: Axes, x: str = "alpha", y: str = "test_error", **style: Any) -> None:
        """The theory as lines and the runs as points. `style` is as for `plotting.theory`."""
        plotting.theory(ax, self.theory, x, y, **style)
        plotting.runs(ax, self.runs, x, y, **style)

    def gaps(self, y: str = "test_error") -> pd.DataFrame:
        """The table of `compare`, a row for each point trained, for `Report.agreement`."""
        return compare(self.runs, self.theory, self._problem_columns, y, by=self._training_columns)


def _alphas_of_line(line: int | Iterable[float], trained: Sequence[float]) -> np.ndarray:
    """The values of α at which to solve: those that are trained, and those of `line`."""
    if isinstance(line, Iterable):
        return np.union1d(list(line), trained)
    # Rounded, so that the two ends fall on the trained values and not beside them.
    spread = np.geomspace(min(trained), max(trained), line).round(4)
    return np.union1d(spread, trained)


def _one_table(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    named = [table.assign(case=name) for name, table in tables.items()]
    return pd.concat(named, ignore_index=True)


def _names_problem(column: str) -> bool:
    """Whether a column says which problem a row is of. An `_id` tells look-alike arrays apart."""
    return column in ("case", "kappa0", "gamma", *FIELDS) or column.endswith("_id")
