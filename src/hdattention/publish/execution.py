"""What one run of a chapter produced."""

import dataclasses
import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hdattention.publish.sources import PACKAGE, Chapter
from hdattention.report.chapter import RECORD
from hdattention.report.checks import Check
from hdattention.support.atomic import write_atomically

_TYPES = {"str": str, "int": int, "float": float}


class BuildError(RuntimeError):
    """A chapter or the site did not build cleanly. The message has a line for each problem."""


@dataclass
class Execution:
    """The outputs of a chapter's code cells, apart from its prose, which can change under them."""

    chapter: Chapter
    profile: str
    parameters: dict[str, Any]
    outputs: list[list[dict[str, Any]]] = field(default_factory=list)
    seconds: float = 0.0
    cold: bool = True  # whether the store was empty
    library: str = ""
    not_run: str = ""  # why, if the chapter did not reach its end
    error: str = ""  # the name of the exception, if that was the reason

    def records(self, kind: str) -> list[dict[str, Any]]:
        """What the chapter's `Report` recorded; nothing if the chapter was cut short."""
        found = [record_of(output) for cell in self.outputs for output in cell]
        return [] if self.not_run else [record for record in found if record.get("kind") == kind]

    @property
    def glued(self) -> dict[str, Any]:
        pairs = [pair for record in self.records("glue") for pair in record["values"].items()]
        return {name: _TYPES[kind](text) for name, (kind, text) in pairs}

    @property
    def checks(self) -> list[Check]:
        return [check_of(record) for record in self.records("check")]

    @property
    def stale(self) -> bool:
        return not self.not_run and self.library != library_hash()

    def problems(self, strict: bool) -> list[str]:
        """Errors and warnings, and with `strict` each verdict that differs from the prose's."""
        lines = [self.not_run] if self.error else []
        for cell in self.outputs:
            warned = "".join(output["text"] for output in cell if output.get("name") == "stderr")
            if warned.strip():
                lines.append(f"a cell warned: {' '.join(warned.split()):.300}")
        names = [record["name"] for record in self.records("figure")]
        for name in sorted(set(names)):
            if name not in self.chapter.figures or names.count(name) > 1:
                lines.append(f"the figure {name} needs a literal name of its own in report.figure")
        for check in self.checks:
            if strict and not check.agrees:
                lines.append(
                    f'the text says "{check.expected}" but the run says "{check.verdict}": '
                    f"{check.claim} ({check.what}: {check.measured}; {check.tolerance})"
                )
        return [f"{self.chapter.name}: {line}" for line in lines]

    def save(self, path: Path) -> None:
        saved = {name: value for name, value in vars(self).items() if name != "chapter"}
        write_atomically(path, json.dumps({"key": self._key(), "execution": saved}).encode())

    def earlier(self, path: Path) -> "Execution | None":
        """The saved run of the same code cells with the same parameters, if there is one."""
        try:
            saved = json.loads(path.read_bytes())
            same = saved["key"] == self._key()
            return dataclasses.replace(self, **saved["execution"]) if same else None
        except (OSError, ValueError, KeyError, TypeError):
            return None

    def _key(self) -> str:
        inputs = [self.profile, self.parameters, [cell.source for cell in self.chapter.code]]
        return hashlib.sha256(json.dumps(inputs).encode()).hexdigest()


def record_of(output: dict[str, Any]) -> dict[str, Any]:
    return output.get("metadata", {}).get(RECORD, {})


def check_of(record: dict[str, Any]) -> Check:
    return Check(**{name: value for name, value in record.items() if name != "kind"})


def library_hash() -> str:
    """A hash of all the code that a chapter can call."""
    digest = hashlib.sha256()
    for path in sorted(PACKAGE.rglob("*.py")):
        if path.relative_to(PACKAGE).parts[0] not in ("publish", "cli", "_book"):
            digest.update(path.read_bytes())
    return digest.hexdigest()
