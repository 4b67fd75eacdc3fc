"""Means over seeds, and their gaps from the theory."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
import pandas as pd

from hdattention.plotting.theme import check_columns
from hdattention.support.errors import InputError

# The distribution functions are compared at so many points, which are even in the square root of
# the eigenvalue. The first is just above zero, so that the atom counts whole.
_POINTS, _FIRST_ROOT = 500, 1e-3


class Distribution(Protocol):
    def cdf(self, values: np.ndarray, /) -> np.ndarray: ...


def summarize(runs: pd.DataFrame, by: str | Sequence[str], y: str = "test_error") -> pd.DataFrame:
    """A row for each value of the columns `by`: `mean` and `sem` of `y`, and counts.

    `runs` counts those that gave a value, and `failed` those that did not. `converged` is true if
    none failed or stopped short.
    """
    keys = as_names(by)
    check_columns(runs, y, *keys)
    values = runs[y].astype(float)
    good = values.notna()
    if "converged" in runs:
        good &= runs["converged"].eq(True).fillna(False).astype(bool)
    groups = runs[keys].assign(_y=values, _good=good, _lost=values.isna())
    table = groups.groupby(keys, dropna=False).agg(
        mean=("_y", "mean"),
        sem=("_y", "sem"),
        runs=("_y", "count"),
        converged=("_good", "all"),
        failed=("_lost", "sum"),
    )
    return table.reset_index()


def compare(
    runs: pd.DataFrame,
    theory: pd.DataFrame,
    on: str | Sequence[str],
    y: str = "test_error",
    *,
    by: str | Sequence[str] = (),
) -> pd.DataFrame:
    """`summarize` the runs, and join the row of `theory` that has the same columns `on`.

    Adds `theory`, `gap` = mean/theory − 1 (NaN where the theory is zero, or it or a run failed),
    `caveats` and `caveat_kinds`. `by` names further columns that split the runs but not the theory,
    such as `d`. Nothing is interpolated: the theory must have been solved at every point trained.
    """
    keys = as_names(on)
    check_columns(theory, y, *keys)
    table = summarize(runs, as_names(by) + keys, y)
    position = {key: i for i, key in enumerate(_keys(theory[keys]))}
    if len(position) < len(theory):
        raise InputError(f"several rows of the theory share their {', '.join(keys)}: add to on=")
    wanted = _keys(table[keys])
    for key in wanted:
        if key not in position:
            raise InputError(f"the theory has no row at {', '.join(keys)} = {', '.join(key)}")
    rows = theory.iloc[[position[key] for key in wanted]].reset_index(drop=True)
    table["theory"] = rows[y].astype(float)
    whole = table["mean"].where(table["failed"] == 0)  # the runs that are left are no fair sample
    table["gap"] = whole / table["theory"].replace(0, np.nan) - 1
    for name in ("caveats", "caveat_kinds"):
        table[name] = rows[name].fillna("") if name in rows else ""
    return table


def cdf_gap(runs: pd.DataFrame, law: Distribution) -> float:
    """The largest gap between the distribution functions of the runs' eigenvalues and of `law`.

    `law` is what `learned_spectrum` returns. The gap is NaN if a run failed.
    """
    values = np.sort(np.hstack(list(runs["eigenvalues"])).astype(float))
    if np.isnan(values).any():
        return np.nan
    y = np.linspace(_FIRST_ROOT, values[-1] ** 0.5, _POINTS) ** 2
    measured = np.searchsorted(values, y, side="right") / len(values)
    return np.abs(measured - law.cdf(y)).max()


def as_names(columns: str | Sequence[str]) -> list[str]:
    return [columns] if isinstance(columns, str) else list(columns)


def _keys(table: pd.DataFrame) -> list[tuple[str, ...]]:
    """Each row as text, so that 0.1 + 0.2 meets 0.3."""
    return [
        tuple(f"{value:.10g}" if isinstance(value, int | float) else str(value) for value in row)
        for row in table.to_numpy(object, na_value=np.nan)
    ]
