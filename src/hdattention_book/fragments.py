"""Files that the build writes for the prose pages to use.

To add one, add an entry to `generate`. A page includes Markdown with the `include` directive;
what is under `_static/` is copied into the site, where every .js and .css is loaded by every page.
"""

import importlib.metadata
import json
import platform
from datetime import UTC, datetime

from hdattention.report.text import escape, markdown_table, unbarred
from hdattention_book import benchmarks, evidence, summary
from hdattention_book.execution import Execution, Record
from hdattention_book.page import figure_block, figure_stem
from hdattention_book.repository import commit, shown_commit

_PACKAGES = (
    "hdattention numpy scipy pandas torch matplotlib transformers papermill jupyter-book sphinx"
)


def generate(
    runs: list[Execution], profile: str, seconds: float | None, cores: int
) -> dict[str, str | bytes]:
    """Each file's text, by its path in `book/`. If this build ran all `runs`, it took `seconds`."""
    return {
        "generated/evidence.md": evidence.of_the_book(runs),
        "generated/verdicts.md": _verdicts(runs),
        **{f"generated/verdicts/{run.chapter.name}.md": evidence.verdict_line(run) for run in runs},
        "generated/times.md": _times(runs, seconds),
        "generated/versions.md": _versions(profile, cores),
        **_figures(runs),
        **benchmarks.fragments(),
    }


def _link(run: Execution) -> str:
    return f"{{doc}}`/chapters/{run.chapter.name}`"


def _verdicts(runs: list[Execution]) -> str:
    rows = [
        [_link(run), unbarred(summary.sentence(run)), evidence.linked_badge(run)] for run in runs
    ]
    table = markdown_table(["Chapter", "Found", "Verdict"], rows)
    return f":::{{table}}\n:class: cards verdicts\n\n{table}\n:::"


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
    """Each figure with its caption, and as a bare picture, or why it is missing; and a list."""
    files, rows = {}, []
    for run in runs:
        chapter = run.chapter.name
        for name in run.chapter.figures:
            number = "not run"
            block = f":::{{note}}\nA figure from {_link(run)} was not made in this build.\n:::"
            picture = block
            if name in run.figures:
                picture = _picture(chapter, run.figures[name])
                number = f"{{numref}}`{chapter}-{name}`"
                block = figure_block(chapter, run.figures[name], f"from {_link(run)}")
            files[f"generated/{chapter}/{name}.md"] = block
            files[f"generated/pictures/{chapter}/{name}.md"] = picture
            rows.append([number, f"`{chapter}/{name}`"])
    return files | {"generated/figures.md": markdown_table(["Figure", "Name"], rows)}


def _picture(chapter: str, record: Record) -> str:
    """A figure with no caption, which links to its chapter."""
    options = {
        "alt": json.dumps(record["alt"], ensure_ascii=False),
        "figclass": "result",
        "figwidth": f"{record['width']}px",
        "target": f"chapters/{chapter}.html",
    }
    head = "".join(f":{key}: {value}\n" for key, value in options.items())
    return f":::{{figure}} /{figure_stem(chapter, record['name'])}.png\n{head}:::"
