"""What one run of a chapter produced."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hdattention.support.export import RECORD
from hdattention_book.library import library_hash
from hdattention_book.sources import Chapter, Parameters

if TYPE_CHECKING:
    from hdattention.report.checks import Check

KERNELSPEC = {"name": "python3", "display_name": "Python 3", "language": "python"}
FORMATS = ("pdf", "png", "csv")  # of each figure in the book
_TYPES = {"str": str, "int": int, "float": float}  # of glued values

Output = dict[str, Any]  # of a code cell, as in an .ipynb file
Record = dict[str, Any]  # its `kind`, and what the method of `Report` that left it puts there


class BuildError(RuntimeError):
    """A chapter or the site did not build cleanly. Its `args` are a line for each problem."""


@dataclass(eq=False)
class Execution:
    """The outputs of a chapter's code cells, apart from its prose, which can change under them."""

    chapter: Chapter
    profile: str
    parameters: Parameters
    store: Path
    outputs: list[list[Output]] = field(default_factory=list)
    used: list[str] = field(default_factory=list)  # the records that it read or wrote in the store
    seconds: float = 0.0
    shared: bool = False  # whether other chapters ran beside it
    cold: bool = False  # whether the store was empty
    library: str = ""  # the `library_hash` of the code that ran it
    not_run: str = ""  # why, if the chapter did not reach its end
    error: str = ""  # the name of the exception, if that was the reason

    @property
    def injected(self) -> Parameters:
        """What is set after the `parameters` cell."""
        if "store" in self.chapter.defaults:
            return self.parameters | {"store": str(self.store.resolve())}
        return self.parameters

    def records(self, kind: str) -> list[Record]:
        """What the chapter's `Report` recorded; nothing if the chapter was cut short."""
        if self.not_run:
            return []
        found = [record_of(output) for cell in self.outputs for output in cell]
        return [record for record in found if record.get("kind") == kind]

    @property
    def figures(self) -> dict[str, Record]:
        return {record["name"]: record for record in self.records("figure")}

    def glued(self, name: str) -> str | float:
        """The last value glued as `name`; KeyError if there is none."""
        if self.not_run:
            return "(not run)"
        values = {}
        for record in self.records("glue"):
            values.update(record["values"])
        kind, text = values[name]
        return _TYPES[kind](text)

    @property
    def checks(self) -> list["Check"]:
        return [check_of(record) for record in self.records("check")]

    @property
    def stale(self) -> bool:
        """Whether the library or the build has changed since this run."""
        return not self.not_run and self.library != library_hash()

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
        if strict:
            lines += self._doubtful_checks()
        return [f"{self.chapter.name}: {line}" for line in lines]

    def _doubtful_checks(self) -> list[str]:
        lines = []
        for check in self.checks:
            if not check.agrees:
                lines.append(
                    f'the text says "{check.expected}" but the run says "{check.verdict}": '
                    f"{check.claim} ({check.what}: {check.measured}; {check.tolerance})"
                )
            elif check.unbounded:
                lines.append(f'"in part" must bound every value, with worst=: {check.claim}')
        return lines


def record_of(output: Output) -> Record:
    return output.get("metadata", {}).get(RECORD, {})


def check_of(record: Record) -> "Check":
    from hdattention.report.checks import Check  # here, since it brings matplotlib

    return Check(**{name: value for name, value in record.items() if name != "kind"})
