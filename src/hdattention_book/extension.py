"""A Sphinx extension: pictures with a size and a version for phones, and an index of sections."""

import json
import shutil
from pathlib import Path
from typing import Any

from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx
from sphinx.util.images import get_image_size
from sphinx.writers.html5 import HTML5Translator

PHONE = "screen and (max-width: 560px)"
_HEADS = (nodes.title, nodes.term, addnodes.desc_signature)
_KINDS = {"paragraph": "text", "caption": "text", "literal_block": "code"}


def setup(app: Sphinx) -> dict[str, Any]:
    # These do nothing while pages are read, but do not say so, which would keep Sphinx to one core.
    for name in ("sphinx-mathjax-offline", "sphinx_multitoc_numbering"):
        app.setup_extension(name)
        app.extensions[name].parallel_read_safe = True
    app.add_node(nodes.image, override=True, html=(_visit, HTML5Translator.depart_image))
    sections: list[dict[str, Any]] = []  # for _static/search.js
    app.connect("doctree-resolved", lambda _, tree, page: sections.extend(_sections(tree, page)))
    index = Path(app.outdir, "sections.js")
    app.connect(
        "build-finished", lambda *_: index.write_text(f"SECTIONS = {json.dumps(sections)};")
    )
    return {"parallel_read_safe": True}


def _sections(tree: nodes.document, page: str) -> list[dict[str, Any]]:
    """Each section, term of the glossary and entry of the API, with the text that is its own."""
    found: list[dict[str, Any]] = []

    def read(node: Any, entry: Any) -> None:
        heads = [child for child in node.children if isinstance(child, _HEADS)]
        if heads and (ids := (node if node.tagname == "section" else heads[0])["ids"]):
            url, *labels = (f"{page}.html#{name}" for name in ids)
            titles = ids[:1] if node.tagname == "desc" else list(map(_text, heads))
            entry = {"url": url, "labels": labels, "titles": titles, "text": [], "code": []}
            found.append(entry)
            entry["page"] = found[0]["titles"][0]
        if entry and node.tagname in _KINDS:
            entry[_KINDS[node.tagname]].append(_text(node))
            for link in node.findall(nodes.reference):
                entry["see"] = link.get("refuri")
        else:
            for child in node.children:
                read(child, entry)

    read(tree, None)
    return found


def _text(node: nodes.Element) -> str:
    parts = [part for part in node.findall(nodes.Text) if part.parent.tagname != "raw"]
    return "".join(
        rf"\({part}\)" if part.parent.tagname == "math" else part.astext() for part in parts
    )


def _visit(writer: HTML5Translator, node: nodes.image) -> None:
    """With a size, the page has its final layout before a picture loads, and anchors land true."""
    builder = writer.builder
    path = builder.srcdir / node["uri"]
    if "width" in node or "height" in node or not (size := _size(path)):
        return HTML5Translator.visit_image(writer, node)
    address = f"{builder.imgpath}/{builder.images[node['uri']]}"
    tag = writer.emptytag(
        node, "img", "", src=address, alt=node.get("alt", ""), style="height: auto", **size
    )
    narrow = path.with_suffix(".narrow.png")
    if size := _size(narrow):
        folder = builder.outdir / builder.imagedir
        folder.mkdir(exist_ok=True)
        shutil.copy(narrow, folder)
        address = f"{builder.imgpath}/{narrow.name}"
        source = writer.emptytag(nodes.image(), "source", "", media=PHONE, srcset=address, **size)
        tag = f"<picture>{source}{tag}</picture>"
    writer.body.append(tag)


def _size(path: Path) -> dict[str, Any]:
    size = get_image_size(str(path)) if path.is_file() else None
    return {"width": size[0], "height": size[1]} if size else {}
