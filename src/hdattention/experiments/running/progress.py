"""A progress bar for whoever is watching, and no output at all if nobody is."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

Advance = Callable[[], None]


def progress(label: str, total: int) -> AbstractContextManager[Advance]:
    """A context that gives a function to call after each of `total` steps."""
    if os.environ.get("HDATTENTION_PROGRESS") != "0":
        if _in_live_notebook():
            return _notebook_bar(label, total)
        if sys.stderr is not None and sys.stderr.isatty():
            return _terminal_bar(label, total)
    return nullcontext(lambda: None)


def _in_live_notebook() -> bool:
    """JupyterLab offers the kernel a keyboard; papermill, nbconvert and nbval do not."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    request = getattr(shell, "parent_header", None) or {}
    return bool(request.get("content", {}).get("allow_stdin"))


@contextmanager
def _terminal_bar(label: str, total: int) -> Iterator[Advance]:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    columns = label, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        steps = bar.add_task(label, total=total)
        yield lambda: bar.advance(steps)


@contextmanager
def _notebook_bar(label: str, total: int) -> Iterator[Advance]:
    done, drawn = 0, 0.0

    def picture() -> dict[str, str]:
        text = f"{label} {done}/{total}"
        return {
            "text/plain": text,
            "text/html": f'<progress value="{done}" max="{total}"></progress> {text}',
        }

    def advance() -> None:
        nonlocal done, drawn
        done += 1
        if time.monotonic() - drawn > 0.2:
            drawn = time.monotonic()
            handle.update(picture(), raw=True)

    handle = sys.modules["IPython.display"].display(picture(), raw=True, display_id=True)
    try:
        yield advance
    finally:
        handle.update({"text/plain": "", "text/html": ""}, raw=True)
