"""What one run of a chapter produced."""

import hashlib
import json
from collections import ChainMap
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hdattention.jobs.code import code_hash
from hdattention.support.atomic import write_atomically
from hdattention_book.sources import Chapter

if TYPE_CHECKING:
    from hdattention.report.checks import Check

KERNELSPEC = {"name": "python3", "display_name": "Python 3", "language": "python"}
RECORD = "hdattention"  # the key of an output's metadata under which a `Report` leaves a record
FORMATS = ("pdf", "png", "csv")  # of each figure in the book
_TYPES = {"str": str, "int": int, "float": float}


class BuildError(RuntimeError):
    """A chapter or the site did not build cleanly. Its `args` are a line for each problem."""


@dataclass(eq=False)
class Execution:
    """The outputs of a chapter's code cells, apart from its prose, which can change under them."""

    chapter: Chapter
    profile: str
    parameters: dict[str, Any]
    store: Path
    outputs: list[list[dict[str, Any]]] = field(default_factory=list)
    seconds: float = 0.0
    shared: bool = False  # whether other chapters ran beside it
    cold: bool = False  # whether the store was empty
    library: str = ""
    not_run: str = ""  # why, if the chapter did not reach its end
    error: str = ""  # the name of the exception, if that was the reason

    @property
    def injected(self) -> dict[str, Any]:
        """What is set after the `parameters` cell."""
        uses_store = "store" in self.chapter.defaults
        return self.parameters | ({"store": str(self.store.resolve())} if uses_store else {})

    def records(self, kind: str) -> list[dict[str, Any]]:
        """What the chapter's `Report` recorded; nothing if the chapter was cut short."""
        found = [record_of(output) for cell in self.outputs for output in cell]
        return [] if self.not_run else [record for record in found if record.get("kind") == kind]

    @property
    def figures(self) -> dict[str, dict[str, Any]]:
        return {record["name"]: record for record in self.records("figure")}

    def glued(self, name: str) -> Any:
        """The last value glued as `name`; KeyError if there is none."""
        if self.not_run:
            return "(not run)"
        kind, text = ChainMap(*(record["values"] for record in self.records("glue")[::-1]))[name]
        return _TYPES[kind](text)

    @property
    def checks(self) -> list["Check"]:
        return [check_of(record) for record in self.records("check")]

    @property
    def stale(self) -> bool:
        return not self.not_run and self.library != code_hash("chapters")

    def problems(self, strict: bool) -> list[str]:
        """Errors and warnings, and with `strict` each verdict that differs from the prose's."""
        lines = [self.not_run] if self.error else []
        for cell in self.outputs:
            warned = "".join(output["text"] for output in cell if output.get("name") == "stderr")
            if warned.strip():
                lines.append(f"a cell warned: {' '.join(warned.split()):.300}")
        names = [record["name"] for record in self.records("figure")]
        for name in self.figures:
            if name not in self.chapter.figures or names.count(name) > 1:
                lines.append(f"the figure {name} needs a literal name of its own in report.figure")
        for check in self.checks if strict else []:
            if not check.agrees:
                lines.append(
                    f'the text says "{check.expected}" but the run says "{check.verdict}": '
                    f"{check.claim} ({check.what}: {check.measured}; {check.tolerance})"
                )
            elif check.unbounded:
                lines.append(f'"in part" must bound every value, with worst=: {check.claim}')
        return [f"{self.chapter.name}: {line}" for line in lines]

    def save(self, folder: Path, usable: bool = True) -> None:
        saved = {name: v for name, v in vars(self).items() if name not in ("chapter", "store")}
        text = json.dumps({"key": usable and self._key(), "execution": saved})
        write_atomically(folder / f"{self.chapter.name}.json", text.encode())

    def outdate(self, folder: Path) -> None:
        """Spoil the saved run, but leave word that the book had one."""
        if (folder / f"{self.chapter.name}.json").exists():
            self.save(folder, usable=False)

    def earlier(self, folder: Path) -> tuple["Execution | None", bool]:
        """The saved run at this profile, and whether its code cells and parameters were these."""
        try:
            saved = json.loads((folder / f"{self.chapter.name}.json").read_bytes())
            earlier = replace(self, **saved["execution"])
            return earlier if earlier.profile == self.profile else None, saved["key"] == self._key()
        except (OSError, ValueError, KeyError, TypeError):
            return None, False

    def _key(self) -> str:
        inputs = [self.profile, self.parameters, [cell.source for cell in self.chapter.code]]
        return hashlib.sha256(json.dumps(inputs).encode()).hexdigest()


def record_of(output: dict[str, Any]) -> dict[str, Any]:
    return output.get("metadata", {}).get(RECORD, {})


def check_of(record: dict[str, Any]) -> "Check":
    from hdattention.report.checks import Check  # here, since it brings matplotlib

    return Check(**{name: value for name, value in record.items() if name != "kind"})
