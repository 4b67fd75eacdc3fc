"""The book's sources, and what can be read from a chapter without running it."""

import ast
import re
import statistics
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import jupytext
import yaml
from markdown_it import MarkdownIt
from nbformat import NotebookNode

from hdattention.support.errors import InputError, check_choice, check_path

PROFILES = ("quick", "standard", "paper")
PACKAGE = Path(__file__).resolve().parent
# In Report("NAME"), and in the label of a section, (NAME-…)=, or of an equation, $$ (NAME-…).
_OWN_NAME = r"""(?m)(?:Report\(["']|^# \((?=\S+\)=$)|\$\$ \()(\w+)["'-]"""
_FIGURE_CALL = re.compile(r"""(?m)^[^#\n]*\breport\.figure\(\s*["'](\w+)["']""")

Parameters = dict[str, Any]  # by name; each is a Python literal


class Contents(NamedTuple):
    toc: dict[str, Any]  # `_toc.yml`, less the entries that have no source yet
    missing: list[str]  # the sources that those lack


def tags(cell: NotebookNode) -> list[str]:
    return cell.metadata.get("tags", [])


def root() -> Path:
    """The folder with `_config.yml`, `book/` and `notebooks/`: inside a wheel, or the checkout."""
    return PACKAGE / "_book" if (PACKAGE / "_book").is_dir() else PACKAGE.parents[1]


def chapter_names() -> list[str]:
    """Every chapter, in the book's order; those not in its table of contents come last."""
    present = sorted(path.stem for path in root().glob("notebooks/*.py"))
    return list(dict.fromkeys(listed_chapters() + present))


def listed_chapters() -> list[str]:
    files = [entry["file"] for part in contents().toc["parts"] for entry in part["chapters"]]
    return [file.removeprefix("chapters/") for file in files if file.startswith("chapters/")]


def read_yaml(path: Path) -> Any:
    try:
        return yaml.safe_load(path.read_bytes()) or {}
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not YAML: {error}") from None


def contents() -> Contents:
    toc, missing = read_yaml(root() / "_toc.yml"), []
    for part in toc["parts"]:
        for entry in list(part["chapters"]):
            source = _source_of(entry["file"])
            if not (root() / source).is_file():
                part["chapters"].remove(entry)
                missing.append(source)
    toc["parts"] = [part for part in toc["parts"] if part["chapters"]]
    return Contents(toc, missing)


def _source_of(entry: str) -> str:
    if entry.startswith("chapters/"):
        return f"notebooks/{entry.removeprefix('chapters/')}.py"
    return f"book/{entry}.md"


class Chapter:
    """A chapter of the book by its name, or a reader's own by the path of its .py file.

    A copy needs no edit: the name that it gives `Report`, and that starts its labels, is read as
    its own. `origin` is the name that it had.
    """

    def __init__(self, source: str) -> None:
        self.in_book = not source.endswith(".py")
        if self.in_book:
            check_choice("chapter", source, [*chapter_names(), "PATH.py"])
            source = f"{root()}/notebooks/{source}.py"
        self.path = check_path("chapter", source, "a .py file")
        try:
            text = self.path.read_text(encoding="utf-8-sig")
        except (OSError, UnicodeError) as error:
            raise InputError(f"chapter must be a .py file in UTF-8: {error}") from None
        self.name = _as_name(self.path.stem)
        # The commonest, and in a tie the last: the name in `Report` is what a reader changes first.
        own_names = re.findall(_OWN_NAME, text) or [self.name]
        self.origin = statistics.mode(reversed(own_names))
        in_labels = rf"(?<=[(`<]){self.origin}(?=-)"  # where they are defined or pointed to
        in_report = r"""(?<=Report\(["'])\w+"""
        self._text = re.sub(f"{in_labels}|{in_report}", self.name, text)

    @cached_property
    def cells(self) -> list[NotebookNode]:
        return jupytext.reads(self._text, fmt="py:percent").cells

    @property
    def code(self) -> list[NotebookNode]:
        return [cell for cell in self.cells if cell.cell_type == "code"]

    @property
    def prose(self) -> str:
        return "\n\n".join(cell.source for cell in self.cells if cell.cell_type == "markdown")

    @property
    def title(self) -> str:
        heading = re.search(r"(?m)^# (.+)", self.cells[0].source)
        if self.cells[0].cell_type != "markdown" or heading is None:
            raise InputError(f"{self.name} must start with a Markdown cell that has a title")
        return heading[1]

    @cached_property
    def defaults(self) -> Parameters:
        """The values in the `parameters` cell, which are the standard profile."""
        cells = [cell for cell in self.code if "parameters" in tags(cell)]
        if len(cells) != 1:
            raise InputError(f"{self.name} must have one cell tagged parameters, not {len(cells)}")
        rule = f"the parameters cell of {self.name} must hold only name = literal"
        try:
            statements = ast.parse(cells[0].source).body
        except SyntaxError as error:
            raise InputError(f"{rule}, not {error}") from None
        values = {}
        for statement in statements:
            try:
                name, value = _assigned(statement)
            except ValueError:
                raise InputError(f"{rule}, not {ast.unparse(statement).splitlines()[0]}") from None
            values[name] = value
        return values

    def profile(self, profile: str) -> Parameters:
        """What a profile changes in the `parameters` cell. A copy may use its origin's."""
        if check_choice("profile", profile, PROFILES) == "standard":
            return {}
        own = self.path.parent / f"profiles/{profile}/{self.name}.yml"
        for path in (own, root() / f"notebooks/profiles/{profile}/{self.origin}.yml"):
            if path.is_file():
                return read_yaml(path)
        raise InputError(f"{self.name} has no {profile} profile: {own} is missing")

    @cached_property
    def figures(self) -> dict[str, int]:
        """The name in each call of `report.figure`, and the index of its code cell."""
        cells = enumerate(self.code)
        return {name: i for i, cell in cells for name in _FIGURE_CALL.findall(cell.source)}

    def needs(self, figure: str) -> list[int]:
        """The code cells that draw a figure: the set-up, and its section as far as the figure."""
        section = 0  # the set-up
        sections = []  # that of each code cell
        for cell in self.cells:
            if cell.cell_type == "code":
                sections.append(section)
            elif _starts_section(cell.source):
                section += 1
        last = self.figures[figure]
        return [i for i in range(last + 1) if sections[i] in (0, sections[last])]


def _as_name(stem: str) -> str:
    """A file's name as one that `Report` takes."""
    name = re.sub(r"\W", "_", stem, flags=re.ASCII).lower()
    return name if re.match("[a-z]", name) else f"chapter_{name}"


def _assigned(statement: ast.stmt) -> tuple[str, object]:
    """The two sides of `name = literal`. Any other statement raises ValueError."""
    match statement:
        case ast.Assign(targets=[ast.Name(id=name)], value=value):
            return name, ast.literal_eval(value)
    raise ValueError


def _starts_section(markdown: str) -> bool:
    tokens = MarkdownIt().disable("inline").parse(markdown)
    return any(token.tag == "h2" and token.level == 0 for token in tokens)
