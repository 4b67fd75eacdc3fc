"""Where the site shows the checks: folded at a chapter's end, and together on one page."""

from hdattention.report import evidence
from hdattention.report.text import escape
from hdattention_book import summary
from hdattention_book.execution import Execution


def opening(run: Execution) -> str:
    """What a reader must know before reading on. A run that is as the text says has nothing."""
    if run.not_run:
        return f":::{{admonition}} Not run\n:class: verdict\n\n{escape(run.not_run)}\n:::"
    warning = summary.warning(run)
    return f":::{{warning}}\n{warning}\n:::" if warning else ""


def closing(run: Execution, links: list[str]) -> str:
    """A chapter's last sections: its verdict and checks, and the `links` for running it."""
    parts = []
    if run.checks:
        checks = evidence.folded_checks(run.checks, _table(run))
        parts += ["## Verdict and checks", verdict_line(run), checks]
    command = f"```bash\nhdattention chapter {run.chapter.name}\n```"
    parts += ["## Run this chapter", " · ".join(links), command]
    if not run.not_run:
        parts.append(summary.timing(run))
    return "\n\n".join(parts)


def verdict_line(run: Execution) -> str:
    """A chapter's verdict, linked to its checks on the page of evidence, and its sentence."""
    line = f"**Verdict:** {linked_badge(run)}. {summary.sentence(run)}".strip()
    if not all(check.agrees for check in run.checks):
        line += " **This run differs from the text.**"
    return line


def linked_badge(run: Execution) -> str:
    return summary.badge(summary.verdict(run), _label(run))


def of_the_book(runs: list[Execution]) -> str:
    """A section for each chapter, with all its checks."""
    parts = []
    for run in runs:
        badge, page = summary.badge(summary.verdict(run)), f"/chapters/{run.chapter.name}"
        parts.append(f"({_label(run)})=\n## {run.chapter.title}")
        parts.append(
            f"**Verdict:** {badge}. {summary.sentence(run)} {{doc}}`Read the chapter <{page}>`."
        )
        parts.append(opening(run))
        if run.checks:
            parts.append(_table(run))
    return "\n\n".join(parts)


def _label(run: Execution) -> str:
    return f"evidence-{run.chapter.name}"


def _table(run: Execution) -> str:
    return f":::{{table}}\n:class: claims\n\n{evidence.table(run.checks, summary.badge)}\n:::"
