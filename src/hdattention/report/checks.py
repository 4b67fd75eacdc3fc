"""From a measured value and a tolerance to a verdict."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from pandas.api.typing import SeriesGroupBy

from hdattention.report.text import number
from hdattention.support.errors import InputError, check_choice

Measured = ArrayLike | SeriesGroupBy | None

VERDICTS = ("holds", "in part", "fails")
NOT_MEASURED = "not measured"
# What a check tests, with the heading under which such checks are listed.
SCOPES = {
    "paper": "The paper's claim, within its assumptions",
    "limit": "Where it stops holding",
    "ours": "This book's own",
}
REDUCTIONS: dict[str, Callable[[np.ndarray], float]] = {
    "median": np.median,
    "mean": np.mean,
    "max": np.max,
    "min": np.min,
}


@dataclass(frozen=True)
class Check:
    """One claim, as Markdown: what was measured, against what, and both verdicts."""

    claim: str
    what: str
    measured: str
    tolerance: str
    verdict: str
    expected: str
    unbounded: bool = False  # "in part" was granted with some values beyond every bound
    scope: str = "ours"

    @property
    def agrees(self) -> bool:
        return self.verdict == self.expected

    @property
    def difference(self) -> str:
        return (
            f"**This run differs from the text,** whose verdict is “{self.expected}” and not "
            f"“{self.verdict}”: {self.claim} ({self.what}: **{self.measured}**; {self.tolerance})"
        )


def overall(checks: Sequence[Check]) -> str:
    """A chapter's verdict: the one that its deciding checks share, or else "in part".

    Those of the paper's claim decide if there are any, and otherwise the book's own. A check of
    where a claim stops holding decides only in a chapter that has no other kind.
    """
    for scope in ("paper", "ours", "limit"):
        verdicts = {check.verdict for check in checks if check.scope == scope}
        if verdicts:
            return verdicts.pop() if len(verdicts) == 1 else "in part"
    return "no checks"


class Tolerance:
    """The bounds of `Report.check`, which states the rule, and the format of their numbers."""

    def __init__(
        self, at_least: float | None, at_most: float | None, worst: float | None, fmt: str | None
    ) -> None:
        if at_least is None and at_most is None:
            raise InputError("a check needs a tolerance: at_least, at_most or both")
        self.low = -np.inf if at_least is None else at_least
        self.high = np.inf if at_most is None else at_most
        self.worst, self.fmt = worst, fmt
        if worst is not None and self.low <= worst <= self.high:
            raise InputError(
                f"worst must lie outside the tolerance ({self._range()}), not {worst:g}"
            )

    def __str__(self) -> str:
        if self.worst is None:
            return self._range()
        side = "above" if self.worst > self.high else "below"
        return f"{self._range()}; in part if none is {side} {number(self.worst, self.fmt)}"

    def verdict(self, values: np.ndarray) -> str:
        passed = self._passed(values)
        if passed.all():
            return "holds"
        if self.worst is None:
            return "in part" if passed.any() else "fails"
        near = (min(self.low, self.worst) <= values) & (values <= max(self.high, self.worst))
        return "in part" if near.all() else "fails"

    def describe(self, values: np.ndarray) -> str:
        """The range of the values, and how many of them pass."""
        least, greatest = number(values.min(), self.fmt), number(values.max(), self.fmt)
        text = least if least == greatest else f"{least} to {greatest}"
        if values.size > 1:
            text += f", {self._passed(values).sum()} of {values.size} within tolerance"
        return text

    def _passed(self, values: np.ndarray) -> np.ndarray:
        return (self.low <= values) & (values <= self.high)

    def _range(self) -> str:
        if self.low == -np.inf:
            return f"at most {number(self.high, self.fmt)}"
        if self.high == np.inf:
            return f"at least {number(self.low, self.fmt)}"
        return f"from {number(self.low, self.fmt)} to {number(self.high, self.fmt)}"


def judge(
    claim: str,
    measured: Measured,
    tolerance: Tolerance,
    *,
    what: str,
    reduce: str | None,
    expect: str,
    scope: str,
) -> Check:
    """The check of `Report.check`, whose arguments these are."""
    check_choice("expect", expect, VERDICTS)
    check_choice("scope", scope, SCOPES)
    groups = _groups(measured, reduce)
    values = np.concatenate([[], *groups])
    missing = np.isnan(values).sum()
    if missing or not groups or any(len(group) == 0 for group in groups):
        verdict, shown = NOT_MEASURED, f"{missing} of {values.size} values missing"
    else:
        if reduce is not None:
            values = np.array([REDUCTIONS[reduce](group) for group in groups])
        verdict, shown = tolerance.verdict(values), tolerance.describe(values)
    unbounded = verdict == "in part" and tolerance.worst is None
    return Check(claim, what, shown, str(tolerance), verdict, expect, unbounded, scope)


def _groups(measured: Measured, reduce: str | None) -> list[np.ndarray]:
    """The groups of values that are each reduced to one number."""
    parts = [measured]
    if reduce is not None:
        check_choice("reduce", reduce, REDUCTIONS)
        if isinstance(measured, SeriesGroupBy):
            parts = [part for _, part in measured]
        elif isinstance(measured, list | tuple) and any(np.ndim(part) for part in measured):
            parts = list(measured)
    return [np.asarray(part, float).ravel() for part in parts]
