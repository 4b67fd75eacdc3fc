"""One unit of work, and what comes of it."""

import hashlib
import json
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from hdattention.support.notices import Notice, recording
from hdattention.support.threads import one_thread

Row = dict[str, Any]  # each value is a JSON scalar or a NumPy array

_IN_DOUBT = "+doubtful-"


@dataclass(frozen=True)
class Code:
    """The code behind a task. Its hashes are calls, so that a worker can take them of its own copy.

    Attributes:
        library: gives a hash of the library's source.
        own: gives a hash of each of the user's own functions; None for one that is in doubt.
    """

    library: Callable[[], str]
    own: Callable[[], list[str | None]] = list

    def name(self) -> str | None:
        """All the hashes as one text, or None if any is in doubt."""
        hashes = [self.library(), *self.own()]
        return None if None in hashes else "+".join(map(str, hashes))


@dataclass(frozen=True)
class Task:
    """A call whose result is kept as one record.

    Attributes:
        kind: the folder of the store that its record goes in.
        request: everything but code that decides the result, in JSON's types.
        compute: gives the rows of the result.
        code: the code behind `compute`.
        seconds: a rough cost, used only to plan the work.
        memory: the bytes that it needs.
    """

    kind: str
    request: dict[str, Any]
    compute: Callable[[], list[Row]]
    code: Code
    seconds: float = 0.0
    memory: int = 0

    @cached_property
    def code_name(self) -> str:
        """The name of its code here. In doubt it is one that no other task will ever have."""
        name = self.code.name()
        if name is None:
            return f"{self.code.library()}{_IN_DOUBT}{uuid.uuid4().hex}"
        return name

    @property
    def in_doubt(self) -> bool:
        return _IN_DOUBT in self.code_name

    @cached_property
    def key(self) -> str:
        return record_key(self.kind, self.code_name, self.request)


@dataclass(frozen=True)
class Outcome:
    """The rows of a task and the warnings that it gave, or the `error` that it raised.

    Only one that is `lasting` and has no error is stored, so a rerun tries the others again.
    """

    rows: list[Row] = field(default_factory=list)
    warnings: list[Notice] = field(default_factory=list)
    error: str | None = None
    lasting: bool = True


def record_key(kind: str, code: str, request: dict[str, Any]) -> str:
    text = json.dumps([kind, code, request], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def compute(task: Task) -> Outcome:
    """Do `task` here, on one thread, and collect its warnings. It may raise."""
    with one_thread(), recording() as notices:
        return Outcome(task.compute(), notices)


def execute(task: Task) -> Outcome:
    """As `compute`, but an error is an outcome too."""
    try:
        return compute(task)
    except Exception as error:
        return Outcome(error=describe(error))


def describe(error: BaseException) -> str:
    """Its class and its message, on one line."""
    message = " ".join(str(error).split())
    return f"{type(error).__name__}: {message}" if message else type(error).__name__
