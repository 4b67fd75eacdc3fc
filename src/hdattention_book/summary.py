"""A run in words: its verdict and how long it took."""

from hdattention.report.checks import overall
from hdattention_book.execution import Execution


def verdict(run: Execution) -> str:
    return "not run" if run.not_run else overall(run.checks)


def sentence(run: Execution) -> str:
    """What the chapter last said that it found, if anything."""
    records = run.records("verdict")
    return records[-1]["sentence"] if records else ""


def badge(verdict: str, target: str = "") -> str:
    text = f"{{ref}}`{verdict} <{target}>`" if target else verdict
    kind = verdict.replace(" ", "-")
    return f'<span class="badge-verdict verdict-{kind}">{text}</span>'


def duration(seconds: float) -> str:
    minutes = seconds / 60
    if seconds < 90:
        return f"{seconds:.0f} s"
    if minutes < 90:
        return f"{minutes:.1f} min"
    return f"{minutes / 60:.1f} h"


def timing(run: Execution) -> str:
    store = "" if run.cold or "store" not in run.chapter.defaults else ", reusing stored results"
    beside = " beside other chapters," if run.shared else ""
    return f"It ran in {duration(run.seconds)}{beside} at the `{run.profile}` profile{store}."


def warning(run: Execution) -> str:
    """Why the text may not describe this run, if there is a reason."""
    sentences = []
    differing = sum(not check.agrees for check in run.checks)
    if differing:
        sentences.append(
            f"**In {differing} of its checks this run differs from the text,** which is written "
            "for the `standard` profile with the chapter's own parameters."
        )
    if run.stale:
        sentences.append("**The library has changed since this run.**")
    return " ".join(sentences)
