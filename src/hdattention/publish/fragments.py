"""Files that the build writes for the prose pages to use.

To add one, add an entry to `generate`. A page includes Markdown with the `include` directive;
what is under `_static/` is copied into the site, where every .js and .css is loaded by every page.
"""

import importlib.metadata
import platform
from datetime import UTC, datetime

import joblib

from hdattention.publish import benchmarks, summary
from hdattention.publish.execution import Execution
from hdattention.publish.page import css_class, figure_block
from hdattention.publish.repository import commit
from hdattention.report.text import escape, markdown_table

_PACKAGES = (
    "hdattention numpy scipy pandas torch matplotlib transformers papermill jupyter-book sphinx"
)


def generate(runs: list[Execution], profile: str) -> dict[str, str]:
    """Each file's text, by its path relative to `book/`."""
    return {
        "generated/claims.md": _claims(runs),
        "generated/verdicts.md": _verdicts(runs),
        "generated/times.md": _times(runs),
        "generated/versions.md": _versions(profile),
        "generated/figures.md": _figure_list(runs),
        **_figures(runs),
        **benchmarks.fragments(),
    }


def _link(run: Execution) -> str:
    return f"{{doc}}`/chapters/{run.chapter.name}`"


def _badge(verdict: str, target: str | None = None) -> str:
    text = verdict if target is None else f"{{ref}}`{verdict} <{target}>`"
    return f'<span class="badge-verdict {css_class(verdict)}">{text}</span>'


def _claims(runs: list[Execution]) -> str:
    """Every check, under a row that names its chapter."""
    rows = []
    for run in runs:
        if run.not_run:
            rows.append([f"**{_link(run)}**", escape(run.not_run), "", _badge("not run")])
        elif run.checks:
            rows.append([f"**{_link(run)}**", "", "", ""])
        for i, check in enumerate(run.checks, 1):
            verdict = _badge(check.verdict, f"{run.chapter.name}-check-{i}")
            if not check.agrees:
                verdict += f" (the text says “{check.expected}”)"
            texts = [check.claim, f"{check.what}: **{check.measured}**", check.tolerance]
            rows.append([*(text.replace("|", r"\|") for text in texts), verdict])
    table = markdown_table(["Chapter and claim", "Measured", "Tolerance", "Verdict"], rows)
    return f":::{{table}}\n:class: claims\n\n{table}\n:::"


def _verdicts(runs: list[Execution]) -> str:
    rows = []
    for run in runs:
        held = sum(check.verdict == "holds" for check in run.checks)
        count = f"{held} of {len(run.checks)}" if run.checks else "–"
        rows.append([_link(run), count, _badge(summary.verdict(run))])
    return markdown_table(["Chapter", "Checks that hold", "Verdict"], rows)


def _times(runs: list[Execution]) -> str:
    rows = []
    for run in runs:
        store = "empty" if run.cold else "already in use"
        cells = ["not run", "–"] if run.not_run else [summary.duration(run.seconds), store]
        rows.append([_link(run), *cells])
    total = summary.duration(sum(run.seconds for run in runs if not run.not_run))
    header = ["Chapter", "Time", "Store when its build began"]
    return markdown_table(header, [*rows, ["**all**", f"**{total}**", ""]])


def _versions(profile: str) -> str:
    revision, changed = commit()
    rows = [
        ["built", f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC"],
        ["profile", f"`{profile}`"],
        [
            "commit",
            f"`{revision[:12]}`{', with changes' * changed}" if revision else "not recorded",
        ],
        [
            "machine",
            f"{platform.system()}, {escape(platform.machine())}, {joblib.cpu_count()} cores",
        ],
        ["Python", platform.python_version()],
    ]
    for package in _PACKAGES.split():
        try:
            rows.append([package, escape(importlib.metadata.version(package))])
        except importlib.metadata.PackageNotFoundError:
            rows.append([package, "not installed"])
    return markdown_table(["What", "This build"], rows)


def _figure_list(runs: list[Execution]) -> str:
    rows = []
    for run in runs:
        chapter, made = run.chapter.name, {record["name"] for record in run.records("figure")}
        for name in run.chapter.figures:
            number = f"{{numref}}`{chapter}-{name}`" if name in made else "not run"
            rows.append([number, f"`{chapter}/{name}`"])
    return markdown_table(["Figure", "Name"], rows)


def _figures(runs: list[Execution]) -> dict[str, str]:
    """For each figure, a fragment that shows it, or says why it is missing."""
    files: dict[str, str] = {}
    for run in runs:
        chapter = run.chapter.name
        blocks = dict.fromkeys(
            run.chapter.figures,
            f":::{{note}}\nA figure from {_link(run)} was not made in this build.\n:::",
        )
        for record in run.records("figure"):
            blocks[record["name"]] = figure_block(chapter, record, numbered=False)
        files |= {f"generated/{chapter}/{name}.md": block for name, block in blocks.items()}
    return files
