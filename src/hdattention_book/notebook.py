"""A run as a notebook for a reader: plain Markdown, the outputs, and code that runs as it is."""

import base64
import copy
import mimetypes
import re
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

import nbformat
import pybtex.database
from bs4 import BeautifulSoup
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell, new_output

from hdattention.report.evidence import for_a_notebook
from hdattention.report.text import escape
from hdattention.support.export import RECORD
from hdattention_book import markup, summary
from hdattention_book.execution import KERNELSPEC, Execution
from hdattention_book.repository import repository
from hdattention_book.sources import Chapter, Parameters, listed_chapters, root, tags

_AFTER_A_RUN = (
    "The numbers in the prose are from the run saved in this file. Running it again writes the "
    "figures' files, and its last cell lists the new numbers."
)
# To a figure's files, which a download lacks until it is run. tests/book/nbval.cfg has the same.
_FILE_LINKS = re.compile(r"(?: ·)? \[[A-Z]+\]\(figures/\S+\)")
_BEFORE_A_RUN = "Run all the cells to compute it. The last lists the numbers that the prose lacks."
# The build's kernel starts in the book's style, and a reader's does not.
_STYLE = """\
# The book's style, for what the cells below draw with matplotlib's own methods.
import matplotlib.style

matplotlib.style.use(["default", "hdattention.plotting.book"])"""


def cells_of(run: Execution, extra: Parameters, problems: list[str]) -> Iterator[NotebookNode]:
    """The chapter's cells with outputs, glued numbers, and a cell for changed parameters."""
    outputs, changed = iter(copy.deepcopy(run.outputs)), {**run.parameters, **extra}
    for cell in copy.deepcopy(run.chapter.cells):
        cell.metadata = {"tags": tags(cell)}
        if cell.cell_type == "code":
            cell.outputs = nbformat.from_dict(next(outputs, []))
        else:
            cell.source = markup.fill(cell.source, run.glued, run.chapter.name, problems)
        yield cell
        if "parameters" in tags(cell) and changed:
            lines = "".join(f"\n{key} = {value!r}" for key, value in changed.items())
            yield new_code_cell(
                f"# This run's values{lines}", metadata={"tags": ["injected-parameters"]}
            )


def assemble(cells: list[NotebookNode]) -> str:
    """The text of an .ipynb file, with the cells numbered."""
    count = 0
    for i, cell in enumerate(cells):
        cell.id = f"cell-{i}"
        if cell.cell_type == "code":
            count += 1
            cell.execution_count = count
            for output in cell.outputs:
                if "execution_count" in output:
                    output.execution_count = count
    language = {"name": "python", "pygments_lexer": "ipython3"}
    metadata = {"kernelspec": KERNELSPEC, "language_info": language}
    return nbformat.writes(nbformat.v4.new_notebook(cells=cells, metadata=metadata)) + "\n"


def reader_notebook(
    run: Execution, extra: Parameters, problems: list[str], site: Path | None = None
) -> str:
    """The notebook that a reader downloads from the built `site`, or gets from a run of theirs."""
    title, *cells = cells_of(run, extra, problems)
    names = _names(run.chapter)
    for cell in [title, *cells]:
        if cell.cell_type == "markdown":
            cell.source = markup.plain(cell.source, names, partial(_inert, site=site))
        elif cell.cell_type == "code":
            _for_jupyter(cell, has_files=site is None)

    parameters = [
        i for i, cell in enumerate(cells) if {"parameters", "injected-parameters"} & set(tags(cell))
    ]
    cells.insert(max(parameters, default=-1) + 1, new_code_cell(_STYLE))
    return assemble([title, new_markdown_cell(_top(run)), *cells, *_closing(run)])


def _for_jupyter(cell: NotebookNode, has_files: bool) -> None:
    """Take the build's records out of a code cell, and fold it as the page does."""
    for output in cell.outputs:
        record = output.get("metadata", {}).pop(RECORD, {})
        if record.get("kind") == "figure" and not has_files:
            output.data = {kind: _FILE_LINKS.sub("", text) for kind, text in output.data.items()}
    cell.outputs = [output for output in cell.outputs if output.get("data") != {}]
    if {"hide-input", "hide-cell"} & set(tags(cell)):
        cell.metadata["jupyter"] = {"source_hidden": True}


def _top(run: Execution) -> str:
    advice = _how_to_install()
    if run.not_run:
        return f"> This chapter was not run. {escape(run.not_run)}\n>\n> {advice}"
    return f"> {advice} {_AFTER_A_RUN} {summary.warning(run)}".strip()


def _closing(run: Execution) -> list[NotebookNode]:
    """A last cell that shows the checks, with the output that it would have had in this run."""
    if not any("report = Report(" in cell.source for cell in run.chapter.code):
        return []
    cell = new_code_cell("report.evidence()")
    if not run.not_run:
        names = [name for record in run.records("glue") for name in record["values"]]
        quoted = {name: run.glued(name) for name in names}
        text = for_a_notebook(summary.sentence(run), run.checks, quoted)
        cell.outputs = [new_output("display_data", {"text/markdown": text, "text/plain": text})]
    return [new_markdown_cell("## Verdict and checks"), cell]


def write_unexecuted() -> None:
    """Write each chapter as a notebook beside its source, for Binder."""
    for name in listed_chapters():
        run = Execution(Chapter(name), "standard", {}, Path("results"), not_run=_BEFORE_A_RUN)
        text = reader_notebook(run, {}, [])
        (root() / "notebooks" / f"{name}.ipynb").write_text(text, encoding="utf-8")


def _how_to_install() -> str:
    how = '`pip install "PATH[book]"`, where `PATH` is the folder of a copy of its repository'
    address = repository()
    if address:
        how = f'`pip install "hdattention[book] @ git+{address.url}@{address.revision}"`'
    return f"This notebook needs the package hdattention, which is not on PyPI: {how}."


def _inert(html: str, site: Path | None) -> str:
    """Raw HTML without its scripts, and with the pictures of a chapter's page in it."""
    if not re.search("<(script|style|img)", html):
        return html  # it may be half of an element, which a parser would close
    soup = BeautifulSoup(html, "html.parser")
    for tag in soup.select("script, style, source"):
        tag.decompose()
    for tag in soup.select("img[src]:not([src*=':'])"):
        path = site / "chapters" / str(tag["src"]) if site else None
        if path and path.is_file():
            data = base64.b64encode(path.read_bytes()).decode()
            tag["src"] = f"data:{mimetypes.guess_type(path)[0]};base64,{data}"
        else:
            tag.replace_with(str(tag.get("alt", "")))
    return str(soup)


def _names(chapter: Chapter) -> dict[str, str]:
    """Words for what a cross-reference can point to."""
    names = _names_in_book(root()) | _titles(chapter.name, chapter.prose)
    names |= {f"{chapter.name}-{name}": f"Figure {i}" for i, name in enumerate(chapter.figures, 1)}
    equations = markup.labels(chapter.prose, "math_block_label")
    return names | {label: str(i) for i, label in enumerate(equations, 1)}


def _titles(name: str, text: str) -> dict[str, str]:
    """A page's title by its `name`, and those of its sections by their labels."""
    titles = dict(re.findall(r"(?m)^\((\S+)\)=\s+#+ (.+)", text))
    heading = re.search(r"(?m)^# (.+)", text)
    if heading:
        titles[name] = heading[1]
    return {label: f"“{title}”" for label, title in titles.items()}


@cache
def _names_in_book(folder: Path) -> dict[str, str]:
    """The titles of pages and labelled sections, and a short citation for each source."""
    pages = {page.stem: page.read_text(encoding="utf-8") for page in folder.glob("book/*.md")}
    names: dict[str, str] = {}
    for name, text in (pages | {name: Chapter(name).prose for name in listed_chapters()}).items():
        names |= _titles(name, text)
    bibliography = pybtex.database.parse_file(folder / "book/references.bib", encoding="utf-8")
    for key, entry in bibliography.entries.items():
        names[key] = _citation(entry)
    return names


def _citation(entry: pybtex.database.Entry) -> str:
    first, *others = entry.persons["author"]
    authors = " ".join(map(str, first.rich_prelast_names + first.rich_last_names))
    if others:
        authors += " et al."
    if "eprint" in entry.fields:
        return f"{authors}, arXiv:{entry.fields['eprint']}"
    return f"{authors}, {entry.fields['year']}"
