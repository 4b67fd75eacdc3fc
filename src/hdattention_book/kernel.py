"""Runs a chapter's code cells through papermill, in this interpreter's own kernel."""

import copy
import logging
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import IO, Any

import nbformat
import papermill
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient.exceptions import DeadKernelError

from hdattention.jobs.store import LEDGER
from hdattention_book.execution import KERNELSPEC, Execution
from hdattention_book.library import library_hash

# What the kernel runs before the first cell.
_FIRST = (
    # Importing, compiling and drawing make objects by the million, and few of them are garbage.
    "import gc; gc.set_threshold(50_000)",
    # matplotlib loads here, so that no cell is blamed for what it says of its fonts.
    "import matplotlib.pyplot as plt",
    # The kernel is the build's own, so what a cell draws with matplotlib itself gets the style too.
    "from hdattention.plotting.styles import current_settings",
    "plt.rcdefaults(); plt.rcParams.update(current_settings())",
    "del gc, plt, current_settings",
)
_LEDGER = "ledger"  # the file in which the store lists the records that a chapter uses
_START_SECONDS = 180  # on a machine whose cores are all busy

logging.getLogger("papermill").addHandler(logging.NullHandler())  # a run reports its own failure


class Kernel:
    """Fills `run` by executing its chapter in `folder`, with `variables` in its environment."""

    def __init__(self, run: Execution, folder: Path, variables: Mapping[str, str]) -> None:
        self.run, self._folder, self._variables = run, folder, variables
        self._process: subprocess.Popen[bytes] | None = None
        self._killed = False
        self._ledger: Path | None = None

    def execute(self, cells: Iterable[int], advance: Callable[[], None]) -> None:
        """Execute the code cells with these indices, and call `advance` after each."""
        run, code = self.run, self.run.chapter.code
        waiting = {code[i].id: i for i in cells if code[i].source.strip()}
        notebook = nbformat.v4.new_notebook(
            cells=[copy.deepcopy(code[i]) for i in waiting.values()],
            metadata={"kernelspec": KERNELSPEC},
        )
        run.outputs = [[] for _ in code]

        def keep(cell: nbformat.NotebookNode, **_: object) -> None:
            if cell.id in waiting:
                run.outputs[waiting.pop(cell.id)] = cell.outputs
                advance()

        library, start = library_hash(), time.perf_counter()
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            ledger = self._ledger = Path(scratch, _LEDGER)
            ledger.touch()
            why_not_started = self._papermill(notebook, keep, scratch)
            run.used = sorted(set(ledger.read_text(encoding="utf-8").split()))
        run.seconds = time.perf_counter() - start
        # After an edit during the run, it may have used parts of both versions.
        run.library = library if library == library_hash() else ""

        errors = [each for cell in run.outputs for each in cell if each["output_type"] == "error"]
        if errors and errors[0]["ename"] == "NotRun":
            run.not_run = errors[0]["evalue"]
        elif errors:  # papermill itself takes sys.exit(0) for success
            run.error = errors[0]["ename"]
            run.not_run = f"{run.error}: {' '.join(errors[0]['evalue'].split())}"
        elif why_not_started:
            run.error = "DeadKernelError"
            run.not_run = f"The kernel did not start: {why_not_started}"
        elif waiting:
            run.error = "DeadKernelError"
            number = min(waiting.values()) + 1
            run.not_run = f"The kernel died in code cell {number}, perhaps for lack of memory."

    def results_so_far(self) -> int:
        """How many of the store's records the chapter has made or read. Any thread may ask."""
        if self._ledger is None:
            return 0
        try:
            return len(set(self._ledger.read_text(encoding="utf-8").split()))
        except FileNotFoundError:  # the run is over
            return len(self.run.used)

    def _papermill(
        self, notebook: nbformat.NotebookNode, on_cell: Callable[..., None], scratch: str
    ) -> str:
        """Execute a notebook as far as it goes. If its kernel did not start, say why."""
        with open(Path(scratch, "log"), "w+", encoding="utf-8", errors="replace") as log:
            try:
                papermill.execute_notebook(
                    notebook,
                    None,
                    self.run.injected,
                    progress_bar=False,
                    kernel_manager_class=self._manager(scratch, log),
                    start_timeout=_START_SECONDS,
                    on_cell_executed=on_cell,
                )
            except (papermill.PapermillExecutionError, DeadKernelError):
                pass  # the cells' outputs tell which it was
            except RuntimeError as error:
                log.seek(0)
                said = log.read().splitlines()
                return said[-1] if said else str(error)
            finally:
                self.kill()
        return ""

    def kill(self) -> None:
        """End the kernel, from any thread. Its workers follow by themselves."""
        self._killed = True
        if self._process is not None:
            self._process.kill()
            self._process.wait()

    def _manager(self, scratch: str, log: IO[str]) -> type[AsyncKernelManager]:
        """A manager that ignores the reader's kernels and settings for IPython and matplotlib."""
        variables = {
            **os.environ,
            "IPYTHONDIR": scratch,
            LEDGER: os.path.join(scratch, _LEDGER),
            "MATPLOTLIBRC": os.devnull,
            **self._variables,
        }
        variables.pop("MPLBACKEND", None)
        owner = self

        class Manager(AsyncKernelManager):
            def __init__(self, **options: Any) -> None:
                super().__init__(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]), **options)

            async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
                options["extra_arguments"] += [f"--IPKernelApp.exec_lines={'; '.join(_FIRST)}"]
                # A cell's own errors and warnings are in its outputs.
                await super().start_kernel(
                    **options,
                    stdout=subprocess.DEVNULL,
                    stderr=log,
                    env=variables,
                    cwd=owner._folder,
                )
                owner._process = self.provisioner.process  # type: ignore[union-attr]
                if owner._killed:
                    owner.kill()

            async def shutdown_kernel(self, **_: Any) -> None:  # type: ignore[override]
                owner.kill()  # asked politely, it waits seconds for its idle workers

        return Manager
