"""Where a command's sweeps are computed, and how a chapter's kernel is told."""

from dataclasses import dataclass

from hdattention.jobs.cores import WORKERS, cores


@dataclass(frozen=True)
class Compute:
    """The options `--scheduler` and `--workers`. None leaves the choice to the library."""

    scheduler: str | None = None
    workers: int | None = None

    @property
    def cores(self) -> int:
        return self.workers or cores()

    def environment(self) -> dict[str, str]:
        """The variables from which every sweep and curve in a kernel takes the same two options."""
        given = {"HDATTENTION_SCHEDULER": self.scheduler, WORKERS: self.workers}
        return {name: str(value) for name, value in given.items() if value is not None}
