"""From a measured value and a tolerance to a verdict."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from hdattention.report.text import number
from hdattention.support.errors import InputError, check_choice

VERDICTS = ("holds", "in part", "fails")
NOT_MEASURED = "not measured"


@dataclass(frozen=True)
class Check:
    """One claim, as Markdown: what was measured, against what, and both verdicts."""

    claim: str
    what: str
    measured: str
    tolerance: str
    verdict: str
    expected: str

    @property
    def agrees(self) -> bool:
        return self.verdict == self.expected

    @property
    def evidence(self) -> str:
        text = f"{self.what[:1].upper()}{self.what[1:]}: **{self.measured}** ({self.tolerance})."
        if not self.agrees:
            text += f" **This run differs from the text, whose verdict is “{self.expected}”.**"
        return text


def judge(
    claim: str,
    measured: ArrayLike,
    what: str,
    at_least: float | None,
    at_most: float | None,
    partly: float | None,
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

    values = np.asarray(measured, float).ravel()
    passed = near = (low <= values) & (values <= high)
    if partly is not None:
        if low <= partly <= high:
            raise InputError(f"partly must lie outside the tolerance ({tolerance}), not {partly:g}")
        near = (min(low, partly) <= values) & (values <= max(high, partly))
        tolerance += f"; in part {'up' if partly > high else 'down'} to {number(partly, fmt)}"

    if values.size == 0 or np.isnan(values).any():
        shown = f"{np.isnan(values).sum()} of {values.size} values missing"
        return Check(claim, what, shown, tolerance, NOT_MEASURED, expect)
    ends = dict.fromkeys([number(values.min(), fmt), number(values.max(), fmt)])
    shown = " to ".join(ends)
    if values.size > 1:
        shown += f", {passed.sum()} of {values.size} within tolerance"
    verdict = "holds" if passed.all() else "in part" if near.any() else "fails"
    return Check(claim, what, shown, tolerance, verdict, expect)
