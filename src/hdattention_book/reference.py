"""What the API's page needs beyond autodoc: a list of its entries, formulas, and linked types."""

from docutils import nodes
from numpy.typing import ArrayLike
from sphinx import addnodes
from sphinx.application import Sphinx
from sphinx.environment import BuildEnvironment
from sphinx.util.nodes import make_refnode
from sphinx.util.typing import stringify_annotation

from hdattention.support.arrays import Array
from hdattention_book import formulas

_PROSE = (nodes.paragraph, nodes.inline)  # and not code, a link or a parameter's name
_LIST = "api-entries"  # the class of the container that the page leaves for the list
# Python spells an alias out, which for these takes several lines.
_SHORT = {
    stringify_annotation(ArrayLike, "smart"): "ArrayLike",
    stringify_annotation(Array, "smart"): "ndarray",
}
_ELSEWHERE = {
    "ArrayLike": "https://numpy.org/doc/stable/reference/typing.html#numpy.typing.ArrayLike",
    "ndarray": "https://numpy.org/doc/stable/reference/generated/numpy.ndarray.html",
    "DataFrame": "https://pandas.pydata.org/docs/reference/api/pandas.DataFrame.html",
    "Axes": "https://matplotlib.org/stable/api/_as_gen/matplotlib.axes.Axes.html",
    "Figure": "https://matplotlib.org/stable/api/_as_gen/matplotlib.figure.Figure.html",
}


def connect(app: Sphinx) -> None:
    app.setup_extension("sphinx.ext.autodoc")
    app.connect("autodoc-process-signature", _shorten)
    app.connect("doctree-read", _typeset)
    app.connect("doctree-read", _list_entries)
    app.connect("missing-reference", _link_type)


def _shorten(app: Sphinx, *details: object) -> tuple[str | None, str | None]:
    """A signature and its return type, which are autodoc's last two details, with `_SHORT`."""

    def short(text: object) -> str | None:
        if not isinstance(text, str):
            return None
        for spelled_out, alias in _SHORT.items():
            text = text.replace(spelled_out, alias)
        return text

    *_, signature, returns = details
    return short(signature), short(returns)


def _typeset(app: Sphinx, tree: nodes.document) -> None:
    for entry in tree.findall(addnodes.desc_content):
        for text in list(entry.findall(nodes.Text)):
            if type(text.parent) in _PROSE and not text.parent["classes"]:
                pieces = [
                    nodes.math(piece, formulas.tex(piece)) if is_formula else nodes.Text(piece)
                    for piece, is_formula in formulas.split(text.astext())
                ]
                text.parent.replace(text, pieces)


def _list_entries(app: Sphinx, tree: nodes.document) -> None:
    """Fill the container `_LIST` with a line of links for each section that has entries."""
    places = [each for each in tree.findall(nodes.container) if _LIST in each["classes"]]
    for place in places:
        listing = nodes.definition_list()
        for section in tree.findall(nodes.section):
            line = nodes.paragraph()
            for entry in section.children:
                if isinstance(entry, addnodes.desc):
                    line += [_link(entry.next_node(addnodes.desc_signature)), nodes.Text(" ")]
            if line.children:
                title = nodes.term(text=section[0].astext())
                listing += nodes.definition_list_item("", title, nodes.definition("", line))
        place += listing


def _link(signature: addnodes.desc_signature) -> nodes.reference:
    name = nodes.literal(text=signature["fullname"])
    return nodes.reference("", "", name, refid=signature["ids"][0], internal=True)


def _link_type(
    app: Sphinx, env: BuildEnvironment, node: addnodes.pending_xref, text: nodes.Element
) -> nodes.Element | None:
    """A type in a signature links to the entry of its name, or stays plain if there is none.

    Anywhere else, a name without an entry is a mistake, and Sphinx goes on to report it.
    """
    holder = node.parent
    while holder is not None and not isinstance(holder, addnodes.desc_signature):
        holder = holder.parent
    if holder is None:
        return None
    name = node["reftarget"].rpartition(".")[2]
    if name in _ELSEWHERE:
        return nodes.reference("", "", text, refuri=_ELSEWHERE[name], internal=False)
    for full, _, kind, page, anchor, _ in env.get_domain("py").get_objects():
        if kind == "class" and full.endswith(f".{name}"):
            return make_refnode(app.builder, node.get("refdoc", page), page, anchor, text)
    return text
