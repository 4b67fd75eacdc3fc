"""What the runner asks of its workers, wherever they are, and what a worker does with a task."""

import pickle
from collections.abc import Callable, Collection
from typing import Any, Protocol

from hdattention.jobs.task import Outcome, Task, execute


class Future(Protocol):
    """What the futures of `concurrent.futures` and of Dask have in common."""

    def add_done_callback(self, callback: Callable[[Any], object], /) -> None: ...


class Executor(Protocol):
    """Other processes that do tasks: this machine's, or a cluster's."""

    def has_room(self, task: Task, running: Collection[Task]) -> bool:
        """Whether `task` may start beside those that are running."""

    def submit(self, parcel: bytes, code_name: str) -> Future:
        """Have a worker call `work`. What is submitted first starts first."""

    def result(self, future: Any) -> Outcome | None:
        """What `work` gave, for a future that is done. `BrokenExecutor` if its worker died."""

    def check(self) -> None:
        """Raise if nothing that is running can end any more. It is called every second."""

    def close(self) -> None:
        """Stop what is still running."""


def pack(task: Task) -> bytes | None:
    """`task` for a worker, or None if no worker could be trusted to have the same task."""
    import cloudpickle  # it sends the functions of a script or a notebook by value

    if task.in_doubt:
        return None
    try:
        return cloudpickle.dumps(task)
    except Exception:  # a user's object can refuse with any error
        return None


def work(parcel: bytes, code_name: str) -> Outcome | None:
    """In a worker: do the task. None if the code here is not the one that its key names."""
    try:
        task: Task = pickle.loads(parcel)
        same_code = task.code.name() == code_name
    except Exception:  # as when it needs a module of the user's that cannot be imported here
        return None
    return execute(task) if same_code else None
