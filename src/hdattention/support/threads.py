"""Work on one thread, since the number of threads changes how sums are rounded."""

import sys
from contextlib import ExitStack
from functools import lru_cache

from threadpoolctl import ThreadpoolController


def one_thread() -> ExitStack:
    """Limit BLAS, OpenMP and torch from now on. Leaving the result's `with` block lifts it."""
    import scipy.linalg  # noqa: F401  it has a BLAS of its own, which must not arrive in mid-task

    undo = one_torch_thread()  # first: under OpenMP's limit, torch no longer tells its own number
    undo.enter_context(_libraries(len(sys.modules)).limit(limits=1))
    return undo


def one_torch_thread() -> ExitStack:
    """As `one_thread` for torch alone, if it is loaded. It is quick enough for an inner loop."""
    undo = ExitStack()
    if (torch := sys.modules.get("torch")) and (threads := torch.get_num_threads()) > 1:
        undo.callback(torch.set_num_threads, threads)
        torch.set_num_threads(1)
    return undo


@lru_cache(maxsize=1)
def _libraries(modules: int) -> ThreadpoolController:
    """Finding them takes as long as a small task, and only an import can add one."""
    return ThreadpoolController()
