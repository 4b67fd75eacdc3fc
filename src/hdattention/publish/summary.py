"""A run in words: its verdict and how long it took."""

from hdattention.publish.execution import Execution
from hdattention.report.checks import NOT_MEASURED, VERDICTS
from hdattention.report.text import escape


def verdict(run: Execution) -> str:
    """The verdict that all the checks share, or else "in part"."""
    found = {check.verdict for check in run.checks}
    if run.not_run or not found:
        return "not run" if run.not_run else "no checks"
    return found.pop() if len(found) == 1 else "in part"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def describe(run: Execution) -> str:
    """A paragraph of Markdown for the top of the chapter."""
    if run.not_run:
        return f"This chapter was not run. {escape(run.not_run)}"
    verdicts = [check.verdict for check in run.checks]
    counts = [
        f"{kind}: {verdicts.count(kind)}" for kind in (*VERDICTS, NOT_MEASURED) if kind in verdicts
    ]
    text = ""
    if verdicts:
        total = f"{len(verdicts)} check{'s' * (len(verdicts) > 1)}"
        text = f"{total} ({', '.join(counts)}). " if len(counts) > 1 else f"{total}. "
    store = "" if run.cold or "store" not in run.chapter.defaults else ", reusing stored results"
    beside = " beside other chapters," if run.shared else ""
    text += f"Ran in {duration(run.seconds)}{beside} at the `{run.profile}` profile{store}."
    if differing := sum(not check.agrees for check in run.checks):
        text += (
            f" **In {differing} of its checks this run differs from the text,** which is written "
            "for the `standard` profile with the chapter's own parameters."
        )
    if run.stale:
        text += " **The library has changed since this run.**"
    return text
