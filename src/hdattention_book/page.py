"""A run as a page of the site: what the report recorded becomes MyST between the code cells."""

import json
from typing import Any

from nbformat import NotebookNode
from nbformat.v4 import new_markdown_cell

from hdattention.report.checks import SCOPES
from hdattention_book import markup, summary
from hdattention_book.execution import FORMATS, Execution, check_of, record_of
from hdattention_book.notebook import assemble, cells_of
from hdattention_book.repository import Repository
from hdattention_book.sources import tags

_PROMPTS = {"code_prompt_show": "Show the parameters", "code_prompt_hide": "Hide the parameters"}


def chapter_page(run: Execution, repository: Repository | None, problems: list[str]) -> str:
    """The notebook that Jupyter Book renders."""
    name, top = run.chapter.name, new_markdown_cell(_top(run, repository))
    if run.not_run:
        labels = markup.labels(run.chapter.prose) + [f"{name}-{f}" for f in run.chapter.figures]
        targets = "".join(f"({label})=\n" for label in labels)
        return assemble([new_markdown_cell(f"{targets}# {run.chapter.title}"), top])

    cells: list[NotebookNode] = []
    checks = 0
    for cell in cells_of(run, {}, problems):
        if "injected-parameters" in tags(cell):
            cells[-1].source += f"\n\n{cell.source}"
            continue
        cells.append(cell)
        if cell.cell_type != "code":
            continue
        if "parameters" in tags(cell):
            cell.metadata.update(tags=["hide-input"], mystnb=_PROMPTS)
        blocks = []
        for record in map(record_of, cell.outputs):
            if record.get("kind") == "figure":
                blocks.append(figure_block(name, record))
            elif record.get("kind") == "table":
                blocks.append(f":::{{table}} {record['caption']}\n\n{record['table']}\n:::")
            elif record.get("kind") == "check":
                check, checks = check_of(record), checks + 1
                body = f"{check.claim}\n\n{check.evidence}"
                target = f"({name}-check-{checks})=\n"
                blocks.append(target + _box(f"Check: {check.verdict}", check.verdict, body))
        cell.outputs = [o for o in cell.outputs if not record_of(o) and o.get("name") != "stderr"]
        if blocks:
            text = "\n\n".join(blocks)
            if "hide-cell" in tags(cell):
                text = f"::::{{admonition}} Result\n:class: dropdown\n\n{text}\n::::"
            cells.append(new_markdown_cell(text))
    lead = [
        new_markdown_cell(figure_block(name, record, f"see {{numref}}`{name}-{record['name']}`"))
        for record in run.figures.values()
        if record["lead"]
    ]
    return assemble([cells[0], *lead, top, *cells[1:]])


def figure_stem(chapter: str, name: str) -> str:
    """Where a figure's files are among the sources. Sphinx needs names that are unique."""
    return f"generated/figures/{chapter}-{name}"


def figure_block(chapter: str, record: dict[str, Any], origin: str = "") -> str:
    """A figure with its caption and its files. A copy has no number, but says its `origin`."""
    stem = "/" + figure_stem(chapter, record["name"])
    links = [f"{{download}}`{kind.upper()} <{stem}.{kind}>`" for kind in FORMATS]
    options = {"alt": json.dumps(record["alt"], ensure_ascii=False), "figclass": "result"}
    options["figwidth"] = f"{record['width']}px"
    caption = record["caption"]
    if origin:
        links.append(origin)
        caption = f"%\n\n{caption}"  # an empty comment in its place: Sphinx numbers every caption
    else:
        options["name"] = f"{chapter}-{record['name']}"
    head = "".join(f":{key}: {value}\n" for key, value in options.items())
    legend = " · ".join(links)
    if "live" in record:
        legend += "\n\n" + live_block(record["name"], record["live"])
    return f":::{{figure}} {stem}.png\n{head}\n{caption}\n\n{legend}\n:::"


def live_block(name: str, live: dict[str, Any]) -> str:
    """A live figure's data, inside the page: one opened from a file may not fetch another."""
    text = json.dumps(live, separators=(",", ":"), allow_nan=False).replace("<", r"\u003c")
    script = f'<script type="application/json" class="live-data" data-name="{name}">{text}</script>'
    return f"```{{raw}} html\n{script}\n```"


def _box(title: str, verdict: str, body: str) -> str:
    return f":::{{admonition}} {title}\n:class: verdict {summary.css_class(verdict)}\n\n{body}\n:::"


def _top(run: Execution, repository: Repository | None) -> str:
    name, verdict = run.chapter.name, summary.verdict(run)
    links = [f'<a href="../_sources/chapters/{name}.ipynb" download>Download the notebook</a>']
    if repository:
        links.append(f"[Source]({repository.source(f'notebooks/{name}.py')})")
        links.append(f"[Launch on Binder]({repository.binder(name)})")
    parts = [summary.sentence(run)]
    for scope, heading in SCOPES.items():
        if exceptions := [
            f"- {badge}: {check.claim}"
            for check, badge in summary.checks_in(run, scope)
            if check.verdict != "holds" or scope == "limit"
        ]:
            parts += [f"**{heading}**", "\n".join(exceptions)]
    parts += [summary.describe(run), " · ".join(links), f"```bash\nhdattention chapter {name}\n```"]
    return _box("Not run" if run.not_run else f"Verdict: {verdict}", verdict, "\n\n".join(parts))
