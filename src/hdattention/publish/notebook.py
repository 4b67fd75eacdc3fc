"""A run as a notebook for a reader: plain Markdown, the outputs, and code that runs as it is."""

import copy
import re
from collections.abc import Iterator, Mapping
from typing import Any

import nbformat
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell

from hdattention.publish import markup, summary
from hdattention.publish.execution import Execution
from hdattention.publish.kernel import KERNELSPEC
from hdattention.publish.sources import Chapter, listed_chapters, root

_HOW_TO_RUN = (
    "To run this notebook, install `hdattention` with its `book` extra. The numbers in the prose "
    "are from the run saved here; running it again updates the outputs and writes the figures' "
    "files, but does not change the prose."
)


def cells_of(
    run: Execution, extra: Mapping[str, Any], problems: list[str]
) -> Iterator[NotebookNode]:
    """The chapter's cells with outputs, glued numbers, and a cell for changed parameters."""
    outputs, glued, missing = iter(run.outputs), run.glued, list[str]()
    for cell in copy.deepcopy(run.chapter.cells):
        cell.metadata = {"tags": cell.metadata["tags"]} if "tags" in cell.metadata else {}
        if cell.cell_type == "code":
            cell.outputs = [nbformat.from_dict(copy.deepcopy(o)) for o in next(outputs, [])]
        else:
            lookup = (lambda _: "(not run)") if run.not_run else glued.__getitem__
            cell.source = markup.fill(cell.source, lookup, missing)
        yield cell
        changed = {**run.parameters, **extra}
        if "parameters" in cell.metadata.get("tags", []) and changed:
            lines = [
                "# This run's values",
                *(f"{key} = {value!r}" for key, value in changed.items()),
            ]
            yield new_code_cell("\n".join(lines), metadata={"tags": ["injected-parameters"]})
    problems += [f"{run.chapter.name}: {line}" for line in dict.fromkeys(missing)]


def assemble(cells: list[NotebookNode]) -> str:
    """The text of an .ipynb file, with the cells numbered."""
    count = 0
    for i, cell in enumerate(cells):
        cell.id = f"cell-{i}"
        if cell.cell_type == "code":
            cell.execution_count = count = count + 1
            for output in cell.outputs:
                if "execution_count" in output:
                    output.execution_count = count
    language = {"name": "python", "pygments_lexer": "ipython3"}
    metadata = {"kernelspec": KERNELSPEC, "language_info": language}
    return nbformat.writes(nbformat.v4.new_notebook(cells=cells, metadata=metadata)) + "\n"


def reader_notebook(run: Execution, extra: Mapping[str, Any], problems: list[str]) -> str:
    """The notebook that a reader downloads, or is left with after a run of their own."""
    cells = list(cells_of(run, extra, problems))
    prose = "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
    names, equations = _names(run.chapter, prose), markup.equation_numbers(prose)
    for cell in cells:
        if cell.cell_type == "markdown":
            cell.source = markup.plain(cell.source, names, equations)
            continue
        if {"hide-input", "hide-cell"} & set(cell.metadata.get("tags", [])):
            cell.metadata["jupyter"] = {"source_hidden": True}
    top = f"> **Verdict: {summary.verdict(run)}.** {summary.describe(run)}\n>\n> {_HOW_TO_RUN}"
    return assemble([cells[0], new_markdown_cell(top), *cells[1:]])


def _names(chapter: Chapter, prose: str) -> dict[str, str]:
    """Words for what a cross-reference can point to: pages, sections, figures and sources."""
    book = root() / "book"
    titles = {name: Chapter(name).title for name in listed_chapters()}
    for page in book.glob("*.md"):
        if heading := re.search(r"^# (.+)", page.read_text(encoding="utf-8"), re.MULTILINE):
            titles[page.stem] = heading[1]
    titles |= dict(re.findall(r"^\((\S+)\)=\s+#+ (.+)", prose, re.MULTILINE))
    names = {key: f"“{title}”" for key, title in titles.items()}
    names |= {f"{chapter.name}-{name}": f"Figure “{name}”" for name in chapter.figures}
    for entry in (book / "references.bib").read_text(encoding="utf-8").split("\n@"):
        if found := re.search(
            r"\{(\w+),.*?author\s*=\s*\{(\w+).*?eprint\s*=\s*\{(.+?)\}", entry, re.S
        ):
            names[found[1]] = f"{found[2]} et al., arXiv:{found[3]}"
    return names
