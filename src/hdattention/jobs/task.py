"""One unit of work, and how it is run on whichever process gets it."""

import hashlib
import json
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from hdattention.support.threads import one_thread

Row = dict[str, Any]


@dataclass(frozen=True)
class Task:
    """A call whose result is kept as one record.

    Args:
        kind: the folder of the store that its record goes in.
        request: everything that decides the result, in JSON's types.
        compute: gives the rows of the result. A value is a JSON scalar or a numpy array.
        code: gives a hash of the code behind `compute`, as the calling process has it.
        seconds: a rough cost, used only to plan the work.
        memory: the bytes that it needs.
    """

    kind: str
    request: dict[str, Any]
    compute: Callable[[], list[Row]]
    code: Callable[[], str]
    seconds: float = 0.0
    memory: int = 0

    @cached_property
    def key(self) -> str:
        return record_key(self.kind, self.code(), self.request)


@dataclass(frozen=True)
class Outcome:
    """The rows of a task and the warnings that it gave, or why there are none."""

    rows: list[Row] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    error: str | None = None


Finish = Callable[[Task, Outcome], None]


def record_key(kind: str, code: str, request: dict[str, Any]) -> str:
    text = json.dumps([kind, code, request], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def execute(task: Task) -> Outcome:
    """Run `task` on one thread, and catch its warnings and errors."""
    with one_thread(), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", RuntimeWarning)
        warnings.simplefilter("always", UserWarning)
        try:
            rows = task.compute()
        except Exception as error:
            return Outcome(error=describe(error))
    shown = (RuntimeWarning, UserWarning)
    return Outcome(rows, sorted({str(w.message) for w in caught if issubclass(w.category, shown)}))


def execute_if_same_code(task: Task, code: str) -> Outcome | None:
    """What a worker runs. None if its code is not the `code` that the task's key names."""
    return execute(task) if task.code() == code else None


def describe(error: BaseException) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split()).removesuffix(":")
