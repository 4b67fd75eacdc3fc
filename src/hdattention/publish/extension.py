"""A Sphinx extension for pictures: each has its size, and a phone takes its one-column version."""

import posixpath
import shutil
from pathlib import Path
from typing import Any

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.util.images import get_image_size
from sphinx.writers.html5 import HTML5Translator

PHONE = "screen and (max-width: 560px)"


def setup(app: Sphinx) -> dict[str, Any]:
    # These do nothing while pages are read, but do not say so, which would keep Sphinx to one core.
    for name in ("sphinx-mathjax-offline", "sphinx_multitoc_numbering"):
        app.setup_extension(name)
        app.extensions[name].parallel_read_safe = True
    app.add_node(nodes.image, override=True, html=(_visit, HTML5Translator.depart_image))
    return {"parallel_read_safe": True, "parallel_write_safe": True}


def _visit(writer: HTML5Translator, node: nodes.image) -> None:
    """With a size, the page has its final layout before a picture loads, and anchors land true."""
    path = Path(writer.builder.srcdir, node["uri"])
    if "width" in node or "height" in node or not (size := _size(path)):
        return HTML5Translator.visit_image(writer, node)
    address = posixpath.join(writer.builder.imgpath, writer.builder.images[node["uri"]])
    shown = {"src": address, "alt": node.get("alt", ""), "style": "height: auto", **size}
    tag = writer.emptytag(node, "img", "", **shown)
    narrow = path.with_suffix(".narrow.png")
    if narrow.is_file():
        folder = Path(writer.builder.outdir, writer.builder.imagedir)
        folder.mkdir(exist_ok=True)
        shutil.copyfile(narrow, folder / narrow.name)
        address = posixpath.join(writer.builder.imgpath, narrow.name)
        choice = {"media": PHONE, "srcset": address, **_size(narrow)}
        tag = f"<picture>{writer.emptytag(nodes.image(), 'source', '', **choice)}{tag}</picture>"
    writer.body.append(tag + "\n")


def _size(path: Path) -> dict[str, Any]:
    size = get_image_size(str(path)) if path.is_file() else None
    return {"width": size[0], "height": size[1]} if size else {}
