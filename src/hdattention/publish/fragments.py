"""Files that the build writes for the prose pages to use.

To add one, add an entry to `generate`. A page includes Markdown with the `include` directive;
what is under `_static/` is copied into the site, where every .js and .css is loaded by every page.
"""

import html
import importlib.metadata
import platform
from datetime import UTC, datetime

from hdattention.experiments.running.cores import cores
from hdattention.publish import benchmarks, summary
from hdattention.publish.execution import Execution
from hdattention.publish.page import css_class, figure_block
from hdattention.publish.repository import commit
from hdattention.report.text import escape, markdown_table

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


def generate(runs: list[Execution], profile: str, seconds: float) -> dict[str, str | bytes]:
    """Each file's text, by its path in `book/`. All `runs` took `seconds`, if that is not 0."""
    return {
        "generated/claims.md": _claims(runs),
        "generated/verdicts.md": _verdicts(runs),
        "generated/times.md": _times(runs, seconds),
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


def _held(run: Execution) -> str:
    held = sum(check.verdict == "holds" for check in run.checks)
    return f"{held} of {len(run.checks)}" if run.checks else "–"


def _claims(runs: list[Execution]) -> str:
    """A line for each of the paper's claims, and then every check, folded by chapter."""
    paper = [run for run in runs if run.chapter.name in PAPER]
    rows = []
    for run in paper:
        claim = f"{{doc}}`{PAPER[run.chapter.name]} </chapters/{run.chapter.name}>`"
        rows.append([claim, _held(run), _badge(summary.verdict(run))])
    table = markdown_table(["The paper's claim", "Checks that hold", "Verdict"], rows)
    folded = [_checks(run) for run in paper + [run for run in runs if run not in paper]]
    return "\n\n".join(
        [f":::{{table}}\n:class: paper-claims\n\n{table}\n:::", _TOLERANCES, *folded]
    )


def _checks(run: Execution) -> str:
    rows = []
    for i, check in enumerate(run.checks, 1):
        verdict = _badge(check.verdict, f"{run.chapter.name}-check-{i}")
        if not check.agrees:
            verdict += f" (the text says “{check.expected}”)"
        texts = [check.claim, f"{check.what}: **{check.measured}**", check.tolerance]
        rows.append([*(text.replace("|", r"\|") for text in texts), verdict])
    table = markdown_table(["Claim", "Measured", "Tolerance", "Verdict"], rows)
    body = f":::{{table}}\n:class: claims\n\n{table}\n:::" if rows else summary.describe(run)
    state = f"{_held(run)} checks hold" if rows else summary.verdict(run)
    head = f'<details class="checks"><summary>{html.escape(run.chapter.title)}: {state}</summary>'
    return f"{head}\n\n{body}\n\n</details>"


def _verdicts(runs: list[Execution]) -> str:
    rows = [[_link(run), _held(run), _badge(summary.verdict(run))] for run in runs]
    return markdown_table(["Chapter", "Checks that hold", "Verdict"], rows)


def _times(runs: list[Execution], seconds: float) -> str:
    rows = []
    for run in runs:
        time = summary.duration(run.seconds) + ", beside others" * run.shared
        store = "empty" if run.cold else "already in use"
        rows.append([_link(run), *(["not run", "–"] if run.not_run else [time, store])])
    if seconds:
        rows.append(["**all, from first to last**", f"**{summary.duration(seconds)}**", ""])
    return markdown_table(["Chapter", "Time", "Store when its build began"], rows)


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
            f"{platform.system()}, {escape(platform.machine())}, {cores()} cores",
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
            blocks[record["name"]] = figure_block(chapter, record, f"from {_link(run)}")
        files |= {f"generated/{chapter}/{name}.md": block for name, block in blocks.items()}
    return files
