"""From a measured value and a tolerance to a verdict."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pandas.api.typing import SeriesGroupBy

from hdattention.report.text import number
from hdattention.support.errors import InputError, check_choice

VERDICTS = ("holds", "in part", "fails")
NOT_MEASURED = "not measured"
# What a check tests, with the heading under which such checks are listed.
SCOPES = {
    "paper": "The paper's claim, within its assumptions",
    "limit": "Where it stops holding",
    "ours": "This book's own",
}
REDUCTIONS: dict[str, Any] = {"median": np.median, "mean": np.mean, "max": np.max, "min": np.min}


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
    def evidence(self) -> str:
        text = f"{self.what[:1].upper()}{self.what[1:]}: **{self.measured}** ({self.tolerance})."
        if not self.agrees:
            text += f" **This run differs from the text, whose verdict is “{self.expected}”.**"
        return text


def overall(checks: Sequence[Check]) -> str:
    """A chapter's verdict: the one that its deciding checks share, or else "in part".

    Those of the paper's claim decide if there are any, and otherwise the book's own. A check of
    where a claim stops holding decides only in a chapter that has no other kind.
    """
    for scope in ("paper", "ours", "limit"):
        if found := {check.verdict for check in checks if check.scope == scope}:
            return found.pop() if len(found) == 1 else "in part"
    return "no checks"


def judge(
    claim: str,
    measured: Any,
    what: str,
    at_least: float | None,
    at_most: float | None,
    partly: float | None,
    worst: float | None,
    reduce: str | None,
    expect: str,
    fmt: str | None,
) -> Check:
    """The rule is stated in `Report.check`."""
    check_choice("expect", expect, VERDICTS)
    if at_least is None and at_most is None:
        raise InputError("a check needs a tolerance: at_least, at_most or both")
    low = -np.inf if at_least is None else at_least
    high = np.inf if at_most is None else at_most
    if at_least is not None and at_most is not None:
        tolerance = f"from {number(low, fmt)} to {number(high, fmt)}"
    else:
        tolerance = (
            f"at most {number(high, fmt)}" if at_least is None else f"at least {number(low, fmt)}"
        )

    if partly is not None and worst is not None:
        raise InputError("a check takes worst or partly, not both")
    loose, name = (partly, "partly") if worst is None else (worst, "worst")
    if loose is not None:
        if low <= loose <= high:
            raise InputError(f"{name} must lie outside the tolerance ({tolerance}), not {loose:g}")
        if worst is None:
            words = "up to" if loose > high else "down to"
        else:
            words = "if none is above" if loose > high else "if none is below"
        tolerance += f"; in part {words} {number(loose, fmt)}"

    samples = _samples(measured, reduce)
    values = np.concatenate([[], *samples])
    if np.isnan(values).any() or not samples or not all(map(len, samples)):
        shown = f"{np.isnan(values).sum()} of {values.size} values missing"
        return Check(claim, what, shown, tolerance, NOT_MEASURED, expect)
    if reduce is not None:
        values = np.array([REDUCTIONS[reduce](sample) for sample in samples])

    passed = near = (low <= values) & (values <= high)
    if loose is not None:
        near = (min(low, loose) <= values) & (values <= max(high, loose))
    ends = dict.fromkeys([number(values.min(), fmt), number(values.max(), fmt)])
    shown = " to ".join(ends)
    if values.size > 1:
        shown += f", {passed.sum()} of {values.size} within tolerance"
    in_part = bool(near.any() if worst is None else near.all())
    verdict = "holds" if passed.all() else "in part" if in_part else "fails"
    return Check(claim, what, shown, tolerance, verdict, expect, in_part and not near.all())


def _samples(measured: Any, reduce: str | None) -> list[np.ndarray]:
    """The groups of values that are each reduced to one number."""
    parts = [measured]
    if reduce is not None:
        check_choice("reduce", reduce, REDUCTIONS)
        if isinstance(measured, SeriesGroupBy):
            parts = [part for _, part in measured]
        elif isinstance(measured, list | tuple) and any(np.ndim(part) for part in measured):
            parts = list(measured)
    return [np.asarray(part, float).ravel() for part in parts]
