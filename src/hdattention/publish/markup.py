"""Fills glued numbers into MyST Markdown, and turns MyST into what Jupyter can show."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from hdattention.report.text import escape, number

_FENCE = re.compile(r"(?P<marks>`{3,}|:{3,})\s*(?:\{(?P<name>[\w:-]+)\})?\s*(?P<rest>[^`]*)")
_ROLE = re.compile(r"(?P<code>``.+?``(?!`))|\{(?P<role>[a-z:]+)\}`(?P<body>[^`]+)`", re.DOTALL)
_LABEL = re.compile(r"^\(([\w:.-]+)\)=[ \t]*$", re.MULTILINE)
_EQUATION = re.compile(r"\$\$[ \t]*\(([\w:.-]+)\)[ \t]*$", re.MULTILINE)
_LITERAL = ("code", "code-block", "raw", "eval-rst")


def labels(text: str) -> list[str]:
    """The targets that `text` defines."""
    return _LABEL.findall(text)


def equation_numbers(text: str) -> dict[str, int]:
    return {label: i for i, label in enumerate(_EQUATION.findall(text), 1)}


def fill(text: str, lookup: Callable[[str], Any], problems: list[str]) -> str:
    """Replace each glue role outside code. `lookup` gives a value, or raises KeyError."""

    def value(role: re.Match[str]) -> str:
        if role["role"] not in ("glue", "glue:text"):
            return role[0]
        name, _, spec = role["body"].partition(":")
        try:
            found = lookup(name)
            return escape(found) if isinstance(found, str) else number(found, spec or None)
        except KeyError:
            problems.append(f"nothing is glued as {name}")
        except ValueError:
            problems.append(f"{spec} is not a format for {name}")
        return "??"

    return "\n".join(
        chunk if kind == "code" else _ROLE.sub(value, chunk) for kind, chunk, _ in _chunks(text)
    )


def plain(text: str, names: Mapping[str, str], equations: Mapping[str, int]) -> str:
    """MyST as plain Markdown. `names` has the words for labels, pages and citation keys."""

    def words(role: re.Match[str]) -> str:
        if role["code"]:
            return role[0]
        kind, body = role["role"], role["body"]
        if titled := re.fullmatch(r"(.+?)\s*<[^<>]+>", body, re.DOTALL):
            return titled[1]
        if kind == "eq":
            return f"({equations.get(body, body)})"
        if kind == "math":
            return f"${body}$"
        if kind.startswith("cite"):
            cited = "; ".join(names.get(key.strip(), key) for key in body.split(","))
            return cited if kind == "cite:t" else f"({cited})"
        if kind in ("doc", "ref", "numref"):
            return names.get(body.rpartition("/")[2], f"“{body}”")
        return f"`{body.rpartition('.')[2] if body.startswith('~') else body}`"

    lines: list[str] = []
    closers: list[str] = []
    for kind, chunk, fence in _chunks(text):
        quote = "> " * closers.count("")
        if kind == "open" and fence:
            title = fence["rest"].strip() or fence["name"].capitalize()
            if "dropdown" in chunk:
                chunk = f"<details><summary>{title}</summary>\n"
            elif fence["name"] == "math":
                chunk = "$$"
            else:
                chunk = f"> **{_ROLE.sub(words, title)}**\n>"
            closers.append({"<": "\n</details>\n", "$": "$$", ">": ""}[chunk[0]])
        elif kind == "close":
            chunk = closers.pop()
            quote = "> " * closers.count("")
        elif kind == "text":
            chunk = _LABEL.sub("", _ROLE.sub(words, chunk))
            chunk = _EQUATION.sub(lambda m: rf"\tag{{{equations.get(m[1], m[1])}}}$$", chunk)
            # A link to another page of the site leads nowhere from a notebook.
            chunk = re.sub(
                r"\[([^\[\]]+)\]\((?:[\w./-]+\.(?:md|ipynb))?(?:#[\w-]+)?\)", r"\1", chunk
            )
        lines += [quote + line for line in chunk.split("\n")]
    return "\n".join(lines).strip()


def _chunks(text: str) -> Iterator[tuple[str, str, re.Match[str] | None]]:
    """Runs of lines: text, code, a directive's opening with its options, or its closing."""
    lines, opened = text.split("\n"), list[str]()
    start = i = 0
    while i < len(lines):
        fence = _FENCE.fullmatch(lines[i].strip())
        i += 1
        if fence is None:
            continue
        if start < i - 1:
            yield "text", "\n".join(lines[start : i - 1]), None
        start, marks = i - 1, fence["marks"]
        if opened and fence[0] == opened[-1]:
            opened.pop()
            kind = "close"
        elif fence["name"] and fence["name"] not in _LITERAL:
            opened.append(marks)
            while i < len(lines) and re.match(r"\s*:[\w-]+:", lines[i]):
                i += 1
            kind = "open"
        else:
            i = next((j + 1 for j in range(i, len(lines)) if lines[j].strip() == marks), len(lines))
            kind = "code"
        yield kind, "\n".join(lines[start:i]), fence
        start = i
    if start < len(lines):
        yield "text", "\n".join(lines[start:]), None
