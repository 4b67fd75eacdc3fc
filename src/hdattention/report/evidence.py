"""A chapter's checks as tables of Markdown, for its notebook and for the book's pages."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from hdattention.report.checks import SCOPES, Check, overall
from hdattention.report.text import escape, markdown_table, unbarred

_HEADER = ("Statement", "Measured", "Tolerance", "Verdict")


def by_scope(checks: Iterable[Check]) -> dict[str, list[Check]]:
    """The checks under the heading of each scope that has any."""
    groups: dict[str, list[Check]] = {heading: [] for heading in SCOPES.values()}
    for check in checks:
        groups[SCOPES[check.scope]].append(check)
    return {heading: group for heading, group in groups.items() if group}


def table(checks: Sequence[Check], badge: Callable[[str], str] = str) -> str:
    """One table, with a row of heading above each scope. `badge` marks up a verdict's word."""
    rows = []
    for heading, group in by_scope(checks).items():
        rows.append([f"**{heading}**", "", "", ""])
        for check in group:
            verdict = badge(check.verdict)
            if not check.agrees:
                verdict += f" **(the text says “{check.expected}”)**"
            measured = f"{check.what}: **{check.measured}**"
            rows.append([check.claim, measured, check.tolerance, verdict])
    return markdown_table(_HEADER, (map(unbarred, row) for row in rows))


def folded(title: str, body: str, *, is_open: bool = False) -> str:
    start = '<details class="checks" open>' if is_open else '<details class="checks">'
    return f"{start}<summary>{title}</summary>\n\n{body}\n\n</details>"


def folded_checks(checks: Sequence[Check], body: str) -> str:
    """The table `body` of `checks`, folded unless this run differs from the text."""
    title = "The check" if len(checks) == 1 else f"The {len(checks)} checks"
    return folded(title, body, is_open=not all(check.agrees for check in checks))


def for_a_notebook(
    sentence: str, checks: Sequence[Check], quoted: Mapping[str, str | float]
) -> str:
    """The verdict with its `sentence`, the checks, and the values that the prose has `quoted`."""
    parts = [f"**Verdict: {overall(checks)}.** {sentence}".strip()]
    if checks:
        parts.append(folded_checks(checks, table(checks)))
    if quoted:
        rows = [
            [escape(name), f"{value:.6g}" if isinstance(value, float) else escape(str(value))]
            for name, value in quoted.items()
        ]
        numbers = markdown_table(["Name", "Value"], rows)
        parts.append(folded("The numbers that the text quotes", numbers))
    return "\n\n".join(parts)
