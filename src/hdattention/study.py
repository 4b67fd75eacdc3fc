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
from hdattention.api.runs import sweep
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
        **axes: as for `sweep`. Those that are fields of `Problem` go to the theory too.

    Attributes:
        theory: the table of `learning_curve`.
        runs: the table of `sweep`.
    """

    def __init__(
        self,
        problems: Problems | Mapping[str, Problems],
        d: int | Iterable[int] | None = None,
        seeds: int | Iterable[int] = 1,
        *,
        store: str | Path | None = None,
        line: Any = None,
        **axes: Any,
    ) -> None:
        cases = problems if isinstance(problems, Mapping) else {"": problems}
        fields = {name: axes[name] for name in axes if name in FIELDS}
        if line is not None:
            points = axes.get("alpha", [])
            if not is_axis(line):
                line = np.geomspace(min(points), max(points), line).round(4)
            fields["alpha"] = np.union1d(line, points)
        self.theory, self.runs = (
            pd.concat([make(cases[name]).assign(case=name) for name in cases], ignore_index=True)
            for make in (
                lambda case: learning_curve(case, store=store, **fields),
                lambda case: sweep(case, d, seeds, store=store, **axes),
            )
        )
        named = ["case", "kappa0", "gamma", *FIELDS]
        self._on = [name for name in map(str, self.theory) if name in named or name.endswith("_id")]
        self._by = ["d", *(n for n in axes if n not in (*FIELDS, "keep") and is_axis(axes[n]))]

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
        return compare(self.runs, self.theory, self._on, y, by=self._by)
