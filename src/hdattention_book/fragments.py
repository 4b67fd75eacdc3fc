"""Files that the build writes for the prose pages to use.

To add one, add an entry to `generate`. A page includes Markdown with the `include` directive;
what is under `_static/` is copied into the site, where every .js and .css is loaded by every page.
"""

import html
import importlib.metadata
import platform
from datetime import UTC, datetime

from hdattention.report.checks import SCOPES
from hdattention.report.text import escape, markdown_table
from hdattention_book import benchmarks, summary
from hdattention_book.execution import Execution
from hdattention_book.page import figure_block
from hdattention_book.repository import commit, shown_commit

# The chapter that tests each of the paper's claims.
PAPER = {
    "erm_asymptotics": "Learning curves can be computed",
    "factorization_bias": "Training factors is not training their product",
    "spectrum_generalization": "The spectrum shows what was learned",
    "emergence_scaling": "Modes emerge one at a time",
}
_TOLERANCES = "Some tolerances were set after a first look at the results, not before the run."
_PACKAGES = (
    "hdattention numpy scipy pandas torch matplotlib transformers papermill jupyter-book sphinx"
)


def generate(
    runs: list[Execution], profile: str, seconds: float | None, cores: int
) -> dict[str, str | bytes]:
    """Each file's text, by its path in `book/`. If this build ran all `runs`, it took `seconds`."""
    return {
        "generated/claims.md": _claims(runs),
        "generated/verdicts.md": _verdicts("Chapter", {_link(run): run for run in runs}),
        "generated/times.md": _times(runs, seconds),
        "generated/versions.md": _versions(profile, cores),
        **_figures(runs),
        **benchmarks.fragments(),
    }


def _link(run: Execution) -> str:
    return f"{{doc}}`/chapters/{run.chapter.name}`"


def _table(kind: str, header: list[str], rows: list[list[str]]) -> str:
    cells = [[text.replace("|", r"\|") for text in row] for row in rows]
    return f":::{{table}}\n:class: {kind}\n\n{markdown_table(header, cells)}\n:::"


def _verdicts(heading: str, runs: dict[str, Execution]) -> str:
    rows = [
        [link, summary.sentence(run), summary.badge(summary.verdict(run))]
        for link, run in runs.items()
    ]
    return _table("cards verdicts", [heading, "Found", "Verdict"], rows)


def _claims(runs: list[Execution]) -> str:
    """A verdict for each of the paper's claims, their limits, and every check folded by chapter."""
    paper = [run for run in runs if run.chapter.name in PAPER]
    others = [run for run in runs if run.chapter.name not in PAPER]
    parts = [_verdicts("The paper's claim", {_link_by_claim(run): run for run in paper})]
    limits = [
        f"- {badge}: {check.claim} ({check.what}: {check.measured})"
        for run in paper
        for check, badge in summary.checks_in(run, "limit")
    ]
    if limits:
        parts += ["**Where they stop holding**", "\n".join(limits)]
    parts += [_TOLERANCES, *map(_checks, paper + others)]
    return "\n\n".join(parts)


def _link_by_claim(run: Execution) -> str:
    return f"{{doc}}`{PAPER[run.chapter.name]} </chapters/{run.chapter.name}>`"


def _checks(run: Execution) -> str:
    parts = []
    for scope, heading in SCOPES.items():
        rows = []
        for check, badge in summary.checks_in(run, scope):
            verdict = badge if check.agrees else f"{badge} (the text says “{check.expected}”)"
            measured = f"{check.what}: **{check.measured}**"
            rows.append([check.claim, measured, check.tolerance, verdict])
        if rows:
            header = ["Claim", "Measured", "Tolerance", "Verdict"]
            parts += [f"**{heading}**", _table("claims", header, rows)]
    head = f"<summary>{html.escape(run.chapter.title)}: {summary.verdict(run)}</summary>"
    body = "\n\n".join(parts) or summary.describe(run)
    return f'<details class="checks">{head}\n\n{body}\n\n</details>'


def _times(runs: list[Execution], seconds: float | None) -> str:
    rows = []
    for run in runs:
        if run.not_run:
            rows.append([_link(run), "not run", "–"])
            continue
        time = summary.duration(run.seconds)
        if run.shared:
            time += ", beside others"
        rows.append([_link(run), time, "empty" if run.cold else "already in use"])
    if seconds is not None:
        rows.append(["**all, from first to last**", f"**{summary.duration(seconds)}**", ""])
    return markdown_table(["Chapter", "Time", "Store when its build began"], rows)


def _versions(profile: str, cores: int) -> str:
    rows = {
        "built": f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        "profile": f"`{profile}`",
        "commit": shown_commit(*commit()),
        "machine": f"{platform.system()}, {escape(platform.machine())}, {cores} cores",
        "Python": platform.python_version(),
    }
    for package in _PACKAGES.split():
        try:
            rows[package] = escape(importlib.metadata.version(package))
        except importlib.metadata.PackageNotFoundError:
            rows[package] = "not installed"
    return markdown_table(["What", "This build"], rows.items())


def _figures(runs: list[Execution]) -> dict[str, str]:
    """For each figure, a fragment that shows it or says why it is missing; and a list of all."""
    files, rows = {}, []
    for run in runs:
        chapter = run.chapter.name
        for name in run.chapter.figures:
            number = "not run"
            block = f":::{{note}}\nA figure from {_link(run)} was not made in this build.\n:::"
            if name in run.figures:
                number = f"{{numref}}`{chapter}-{name}`"
                block = figure_block(chapter, run.figures[name], f"from {_link(run)}")
            files[f"generated/{chapter}/{name}.md"] = block
            rows.append([number, f"`{chapter}/{name}`"])
    return files | {"generated/figures.md": markdown_table(["Figure", "Name"], rows)}
