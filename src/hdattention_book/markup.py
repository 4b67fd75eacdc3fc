"""Fills glued numbers into MyST Markdown, and turns MyST into what Jupyter can show."""

import re
import textwrap
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.token import Token
from mdit_py_plugins.colon_fence import colon_fence_plugin
from mdit_py_plugins.dollarmath import dollarmath_plugin
from mdit_py_plugins.myst_blocks import myst_block_plugin

from hdattention.report.text import escape, number

# myst-parser's own rules for blocks. Its inline tokens do not say where they stand in the text.
_PARSER = MarkdownIt().disable(["code", "inline"])
_PARSER.use(colon_fence_plugin).use(myst_block_plugin).use(dollarmath_plugin)
_BLOCKS = ("fence", "colon_fence", "html_block", "myst_target", "math_block_label")
_ROLE = re.compile(r"(?s)(?P<code>``.+?``(?!`))|\{(?P<role>[a-z:]+)\}`(?P<body>[^`]+)`")
_DIRECTIVE = re.compile(
    r".*?\{(?P<name>[\w:-]+)\} *(?P<title>.*)\n"
    r"(?P<options>(?: *:[\w-]+:.*\n)*)(?P<body>(?:.*\n)*).*"
)
_PAGE_LINK = re.compile(r"\[([^\[\]]+)\]\((?:[\w./-]+\.(?:md|ipynb))?(?:#[\w-]+)?\)")
_LITERAL = ("code", "code-block", "raw", "eval-rst")
_PYTHON_ROLES = ("func", "class", "meth", "attr", "exc", "mod", "obj")
_TITLED = re.compile(r"(?s)(?P<title>.+?)\s*<(?P<target>[^<>]+)>")


class Block(NamedTuple):
    token: Token | None  # None for the text between two of `_BLOCKS`
    source: str
    directive: re.Match[str] | None


def labels(text: str, kind: str = "myst_target") -> list[str]:
    """The targets that `text` defines, or with kind="math_block_label" its equations."""
    found = []
    for token, _, directive in _blocks(text):
        if directive:
            found += labels(directive["body"], kind)
        elif token and token.type == kind:
            found.append(token.info or token.content)
    return found


def fill(text: str, lookup: Callable[[str], str | float], where: str, problems: list[str]) -> str:
    """Replace each glue role outside code. `lookup` gives a value, or raises KeyError."""

    def value(role: re.Match[str]) -> str:
        if role["role"] not in ("glue", "glue:text"):
            return role[0]
        name, _, spec = role["body"].partition(":")
        try:
            found = lookup(name)
            return escape(found) if isinstance(found, str) else number(found, spec or None)
        except KeyError:
            problems.append(f"{where}: nothing is glued as {name}")
        except ValueError:
            problems.append(f"{where}: {spec} is not a format for {name}")
        return "??"

    parts = []
    for token, source, directive in _blocks(text):
        if directive and directive["name"] not in _LITERAL:
            start, end = directive.span("body")
            body = fill(source[start:end], lookup, where, problems)
            source = _ROLE.sub(value, source[:start]) + body + source[end:]
        elif not (token and "fence" in token.type):
            source = _ROLE.sub(value, source)
        parts.append(source)
    return "\n".join(parts)


def plain(text: str, names: Mapping[str, str], html: Callable[[str], str]) -> str:
    """MyST as plain Markdown.

    Args:
        names: the words for labels, equations, pages and citation keys.
        html: gives what stands for a piece of raw HTML.
    """

    def words(role: re.Match[str]) -> str:
        return role[0] if role["code"] else _role_in_words(role["role"], role["body"], names)

    def box(directive: re.Match[str]) -> str:
        name, body = directive["name"], directive["body"]
        if name in ("raw", "include"):  # what the build includes is made for the site
            return html(body)
        if name == "math":
            return f"$$\n{body}$$"
        if name in _LITERAL:
            return f"```{directive['title']}\n{body}```"
        title = _ROLE.sub(words, directive["title"]) or name.capitalize()
        body = plain(body, names, html)
        if name == "dropdown" or "dropdown" in directive["options"]:
            return f"<details><summary>{title}</summary>\n\n{body}\n\n</details>\n"
        return textwrap.indent(f"**{title}**\n\n{body}", "> ", predicate=lambda line: True)

    parts = []
    for token, source, directive in _blocks(text):
        if directive:
            parts.append(box(directive))
        elif token is None:  # a link to another page of the site leads nowhere from a notebook
            parts.append(_PAGE_LINK.sub(r"\1", _ROLE.sub(words, source)))
        elif token.type == "math_block_label":
            parts.append(f"$${token.content}\\tag{{{names.get(token.info, token.info)}}}$$")
        elif token.type != "myst_target":
            parts.append(html(source) if token.type == "html_block" else source)
    return "\n".join(parts).strip()


def _role_in_words(kind: str, body: str, names: Mapping[str, str]) -> str:
    titled = _TITLED.fullmatch(body)
    if kind.removeprefix("py:") in _PYTHON_ROLES:
        # With no link to follow, a reader needs the whole name, even where the page shortens it.
        name = (titled["target"] if titled else body).removeprefix("~")
        return f"{titled['title']} (`{name}`)" if titled else f"`{name}`"
    if kind == "math":
        return f"${body}$"
    if titled:
        return titled["title"]
    if kind == "eq":
        return f"({names.get(body, body)})"
    if kind == "term":
        return body
    if kind.startswith("cite"):
        cited = "; ".join(names.get(key.strip(), key) for key in body.split(","))
        return cited if kind == "cite:t" else f"({cited})"
    if kind in ("doc", "ref", "numref"):
        return names.get(body.rpartition("/")[2], f"“{body}”")
    return f"`{body}`"


def _blocks(text: str) -> Iterator[Block]:
    """Each of `_BLOCKS` with its lines and, if it is one, its directive; and the text between."""
    lines, done = text.split("\n"), 0
    for token in _PARSER.parse(text):
        if token.type not in _BLOCKS or not token.map:
            continue
        start, end = token.map
        if done < start:
            yield Block(None, "\n".join(lines[done:start]), None)
        source = "\n".join(lines[start:end])
        is_directive = "fence" in token.type and token.info.strip().startswith("{")
        yield Block(token, source, _DIRECTIVE.fullmatch(source) if is_directive else None)
        done = end
    if done < len(lines):
        yield Block(None, "\n".join(lines[done:]), None)
