"""A Sphinx extension: pictures for phones, an index of sections, and inherited methods' source."""

import importlib
import inspect
import json
import shutil
from dataclasses import asdict, dataclass, field
from pathlib import Path

from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx
from sphinx.pycode import ModuleAnalyzer
from sphinx.util.images import get_image_size
from sphinx.util.typing import ExtensionMetadata
from sphinx.writers.html5 import HTML5Translator

from hdattention_book import reference

PHONE = "screen and (max-width: 560px)"
_HEADINGS = (nodes.title, nodes.term, addnodes.desc_signature)


@dataclass
class Section:
    """A section, a term of the glossary or an entry of the API, as _static/search.js reads it."""

    url: str
    labels: list[str]  # its other addresses
    titles: list[str]
    page: str  # that page's title
    text: list[str] = field(default_factory=list)
    code: list[str] = field(default_factory=list)
    see: str | None = None  # its last link


def setup(app: Sphinx) -> ExtensionMetadata:
    # These do nothing while pages are read, but do not say so, which would keep Sphinx to one core.
    for name in ("sphinx-mathjax-offline", "sphinx_multitoc_numbering"):
        app.setup_extension(name)
        app.extensions[name].parallel_read_safe = True
    app.add_node(nodes.image, override=True, html=(_visit_image, HTML5Translator.depart_image))

    sections: list[Section] = []

    def index_page(app: Sphinx, tree: nodes.document, page: str) -> None:
        sections.extend(_sections(tree, page))

    def write_index(app: Sphinx, error: Exception | None) -> None:
        index = json.dumps([asdict(section) for section in sections])
        Path(app.outdir, "sections.js").write_text(f"SECTIONS = {index};")

    app.connect("doctree-resolved", index_page)
    app.connect("build-finished", write_index)
    app.setup_extension("sphinx.ext.viewcode")
    app.connect("viewcode-find-source", _source)
    reference.connect(app)
    return {"parallel_read_safe": True}


def _source(app: Sphinx, module: str) -> tuple[str, dict[str, tuple[str, int, int]]]:
    """A module's code, and the lines of each name. A method has the names of its heirs too."""
    analyzer = ModuleAnalyzer.for_module(module)
    analyzer.find_tags()
    lines = dict(analyzer.tags)
    for heir, kind in inspect.getmembers(importlib.import_module(module), inspect.isclass):
        for name, method in inspect.getmembers(kind, inspect.isfunction):
            if method.__module__ == module and method.__qualname__ in analyzer.tags:
                lines[f"{heir}.{name}"] = analyzer.tags[method.__qualname__]
    return analyzer.code, lines


def _sections(tree: nodes.document, page: str) -> list[Section]:
    """The sections of a page, each with the text that is its own and not a subsection's."""
    found: list[Section] = []

    def read(node: nodes.Element, section: Section | None) -> None:
        ids, titles = _heading(node)
        if ids:
            url, *labels = (f"{page}.html#{name}" for name in ids)
            page_title = found[0].page if found else titles[0]
            section = Section(url, labels, titles, page_title)
            found.append(section)
        if section and isinstance(node, nodes.literal_block):
            section.code.append(_text(node))
        elif section and isinstance(node, nodes.row):  # as one line, so that an excerpt has it all
            cells = [_text(cell) for cell in node.findall(nodes.entry)]
            section.text.append(" · ".join(filter(None, cells)))
        elif section and isinstance(node, nodes.paragraph | nodes.caption):
            section.text.append(_text(node))
            for link in node.findall(nodes.reference):
                section.see = link.get("refuri")
        else:
            for child in node.children:
                if isinstance(child, nodes.Element):
                    read(child, section)

    read(tree, None)
    return found


def _heading(node: nodes.Element) -> tuple[list[str], list[str]]:
    """The anchors and the titles of a node that has a heading. Any other has none."""
    headings = [child for child in node.children if isinstance(child, _HEADINGS)]
    if not headings:
        return [], []
    ids = node["ids"] if isinstance(node, nodes.section) else headings[0]["ids"]
    if isinstance(node, addnodes.desc):  # an entry of the API goes by its full name
        return ids, ids[:1]
    return ids, [_text(heading) for heading in headings]


def _text(node: nodes.Element) -> str:
    """Its words, with formulas marked for MathJax, and without raw HTML."""
    words = []
    for part in node.findall(nodes.Text):
        if isinstance(part.parent, nodes.math):
            words.append(rf"\({part}\)")
        elif not isinstance(part.parent, nodes.raw):
            words.append(part.astext())
    return "".join(words)


def _visit_image(writer: HTML5Translator, node: nodes.image) -> None:
    """With a size, the page has its final layout before a picture loads, and anchors land true."""
    builder = writer.builder
    path = builder.srcdir / node["uri"]
    size = _size(path)
    if "width" in node or "height" in node or not size:
        HTML5Translator.visit_image(writer, node)
        return
    address = f"{builder.imgpath}/{builder.images[node['uri']]}"
    tag = writer.emptytag(
        node, "img", "", src=address, alt=node.get("alt", ""), style="height: auto", **size
    )

    narrow = path.with_suffix(".narrow.png")
    size = _size(narrow)
    if size:
        folder = builder.outdir / builder.imagedir
        folder.mkdir(exist_ok=True)
        shutil.copy(narrow, folder)
        address = f"{builder.imgpath}/{narrow.name}"
        source = writer.emptytag(nodes.image(), "source", "", media=PHONE, srcset=address, **size)
        tag = f"<picture>{source}{tag}</picture>"
    writer.body.append(tag)


def _size(path: Path) -> dict[str, int]:
    size = get_image_size(str(path)) if path.is_file() else None
    if size is None:
        return {}
    width, height = size
    return {"width": width, "height": height}
