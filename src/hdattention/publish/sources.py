"""The book's sources, and what can be read from a chapter without running it."""

import ast
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import jupytext
import yaml
from markdown_it import MarkdownIt
from nbformat import NotebookNode

from hdattention.support.errors import InputError, check_choice

PROFILES = ("quick", "standard", "paper")
PACKAGE = Path(__file__).resolve().parents[1]


def root() -> Path:
    """The folder with `_config.yml`, `book/` and `notebooks/`: inside a wheel, or the checkout."""
    return PACKAGE / "_book" if (PACKAGE / "_book").is_dir() else PACKAGE.parents[1]


def chapter_names() -> list[str]:
    """Every chapter, in the book's order; those not in its table of contents come last."""
    present = sorted(path.stem for path in (root() / "notebooks").glob("*.py"))
    return list(dict.fromkeys([*listed_chapters(), *present]))


def listed_chapters() -> list[str]:
    files = [entry["file"] for part in contents()[0]["parts"] for entry in part["chapters"]]
    return [file.removeprefix("chapters/") for file in files if file.startswith("chapters/")]


def contents() -> tuple[dict[str, Any], list[str]]:
    """The table of contents, less the entries that have no source yet, and those entries."""
    toc, missing = yaml.safe_load((root() / "_toc.yml").read_text(encoding="utf-8")), []
    for part in toc["parts"]:
        for entry in list(part["chapters"]):
            folder, _, name = entry["file"].rpartition("/")
            source = f"notebooks/{name}.py" if folder == "chapters" else f"book/{entry['file']}.md"
            if not (root() / source).is_file():
                part["chapters"].remove(entry)
                missing.append(source)
    toc["parts"] = [part for part in toc["parts"] if part["chapters"]]
    return toc, missing


@dataclass(frozen=True)
class Chapter:
    """The file `notebooks/<name>.py`."""

    name: str

    def __post_init__(self) -> None:
        check_choice("chapter", self.name, chapter_names())

    @cached_property
    def cells(self) -> list[NotebookNode]:
        return jupytext.read(root() / "notebooks" / f"{self.name}.py", fmt="py:percent").cells

    @property
    def code(self) -> list[NotebookNode]:
        return [cell for cell in self.cells if cell.cell_type == "code"]

    @property
    def prose(self) -> str:
        return "\n\n".join(cell.source for cell in self.cells if cell.cell_type == "markdown")

    @property
    def title(self) -> str:
        heading = re.search(r"^# (.+)", self.cells[0].source, re.MULTILINE)
        if self.cells[0].cell_type != "markdown" or heading is None:
            raise InputError(f"{self.name} must start with a Markdown cell that has a title")
        return heading[1]

    @cached_property
    def defaults(self) -> dict[str, Any]:
        """The values in the `parameters` cell, which are the standard profile."""
        cells = [cell for cell in self.code if "parameters" in cell.metadata.get("tags", [])]
        if len(cells) != 1:
            raise InputError(f"{self.name} must have one cell tagged parameters, not {len(cells)}")
        return dict(self._literal(line) for line in ast.parse(cells[0].source).body)

    def _literal(self, line: ast.stmt) -> tuple[str, Any]:
        match line:
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                try:
                    return name, ast.literal_eval(value)
                except ValueError:
                    pass
        raise InputError(
            f"the parameters cell of {self.name} must hold only name = literal, "
            f"not {ast.unparse(line).splitlines()[0]}"
        )

    def profile(self, profile: str) -> dict[str, Any]:
        """What a profile changes in the `parameters` cell."""
        check_choice("profile", profile, PROFILES)
        if profile == "standard":
            return {}
        path = root() / "notebooks" / "profiles" / profile / f"{self.name}.yml"
        if not path.is_file():
            raise InputError(f"{self.name} has no {profile} profile: {path} is missing")
        return yaml.safe_load(path.read_text(encoding="utf-8")) or {}

    @cached_property
    def figures(self) -> dict[str, int]:
        """The name in each call of `report.figure`, and the index of its code cell."""
        call = re.compile(r"""^[^#\n]*\breport\.figure\(\s*["'](\w+)["']""", re.MULTILINE)
        return {name: i for i, cell in enumerate(self.code) for name in call.findall(cell.source)}

    def needs(self, figure: str) -> list[int]:
        """The code cells that draw a figure: the set-up, and its section as far as the figure."""
        sections, section = [], 0
        for cell in self.cells:
            if cell.cell_type == "code":
                sections.append(section)
            else:
                tokens = MarkdownIt().disable("inline").parse(cell.source)
                section += any(token.tag == "h2" and token.level == 0 for token in tokens)
        last = self.figures[figure]
        return [i for i in range(last + 1) if sections[i] in (0, sections[last])]
