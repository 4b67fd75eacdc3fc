"""A run as a page of the site: what the report recorded becomes MyST between the code cells."""

import json

from nbformat import NotebookNode
from nbformat.v4 import new_markdown_cell

from hdattention.live.data import Data
from hdattention_book import evidence, markup
from hdattention_book.execution import FORMATS, Execution, Record, record_of
from hdattention_book.notebook import assemble, cells_of
from hdattention_book.repository import Repository
from hdattention_book.results import Offer
from hdattention_book.sources import tags

_PROMPTS = {"code_prompt_show": "Show the parameters", "code_prompt_hide": "Hide the parameters"}


def chapter_page(
    run: Execution, repository: Repository | None, offer: Offer | None, problems: list[str]
) -> str:
    """The notebook that Jupyter Book renders."""
    name, opening = run.chapter.name, evidence.opening(run)
    closing = new_markdown_cell(evidence.closing(run, _links(run, repository, offer)))
    if run.not_run:
        labels = markup.labels(run.chapter.prose) + [f"{name}-{f}" for f in run.chapter.figures]
        targets = "".join(f"({label})=\n" for label in labels)
        return assemble(
            [new_markdown_cell(f"{targets}# {run.chapter.title}\n\n{opening}"), closing]
        )

    cells: list[NotebookNode] = []
    for cell in cells_of(run, {}, problems):
        if "injected-parameters" in tags(cell):  # folded away with the cell before it
            cells[-1].source += f"\n\n{cell.source}"
            continue
        cells.append(cell)
        if "parameters" in tags(cell):
            cell.metadata.update(tags=["parameters", "hide-input"], mystnb=_PROMPTS)
        if cell.cell_type == "code":
            results = _results(name, cell)
            cell.outputs = [output for output in cell.outputs if _stays(output)]
            if results:
                cells.append(new_markdown_cell(results))
    if opening:
        cells.insert(1, new_markdown_cell(opening))
    return assemble([*cells, closing])


def _results(chapter: str, cell: NotebookNode) -> str:
    """The figures and tables that a code cell recorded."""
    blocks = []
    for record in map(record_of, cell.outputs):
        kind = record.get("kind")
        if kind == "figure":
            blocks.append(figure_block(chapter, record))
        elif kind == "panel":  # _static/cells.js draws it under its cell
            blocks.append(json_block("cell-panel", chapter, record["panel"]))
        elif kind == "table":
            blocks.append(f":::{{table}} {record['caption']}\n\n{record['table']}\n:::")
    text = "\n\n".join(blocks)
    if blocks and "hide-cell" in tags(cell):
        return f"::::{{admonition}} Result\n:class: dropdown\n\n{text}\n::::"
    return text


def _stays(output: NotebookNode) -> bool:
    """Whether the page shows an output as it is. A warning is reported by the build instead."""
    return not record_of(output) and output.get("name") != "stderr"


def figure_stem(chapter: str, name: str) -> str:
    """Where a figure's files are among the sources. Sphinx needs names that are unique."""
    return f"generated/figures/{chapter}-{name}"


def figure_block(chapter: str, record: Record, origin: str = "") -> str:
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
    if record.get("live"):
        legend += "\n\n" + json_block("live-data", record["name"], record["live"])
    return f":::{{figure}} {stem}.png\n{head}\n{caption}\n\n{legend}\n:::"


def json_block(kind: str, name: str, data: Data) -> str:
    """Data for a script, inside the page: one opened from a file may not fetch another."""
    text = json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", r"\u003c")
    script = f'<script type="application/json" class="{kind}" data-name="{name}">{text}</script>'
    return f"```{{raw}} html\n{script}\n```"


def _links(run: Execution, repository: Repository | None, offer: Offer | None) -> list[str]:
    name = run.chapter.name
    links = [f'<a href="../_sources/chapters/{name}.ipynb" download>Download the notebook</a>']
    if offer:
        links.append(f'<a href="../{offer.path}" download>Stored results ({offer.size})</a>')
    if repository:
        links.append(f"[Source]({repository.source(f'notebooks/{name}.py')})")
        links.append(f"[Launch on Binder]({repository.binder(name)})")
    return links
