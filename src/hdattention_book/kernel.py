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

from hdattention.jobs.code import code_hash
from hdattention_book.execution import KERNELSPEC, Execution

# Importing, compiling and drawing make objects by the million, and few of them are garbage.
# matplotlib loads before the first cell, so that no cell is blamed for what it says of its fonts.
_FIRST = (
    "--IPKernelApp.exec_lines=import gc; gc.set_threshold(50_000); "
    "import matplotlib.pyplot; matplotlib.rcdefaults(); del gc, matplotlib"
)

logging.getLogger("papermill").addHandler(logging.NullHandler())  # a run reports its own failure


class Kernel:
    """Fills `run` by executing its chapter in `folder`, with `variables` in its environment."""

    def __init__(self, run: Execution, folder: Path, variables: Mapping[str, str]) -> None:
        self.run, self._folder, self._variables = run, folder, variables
        self._process: subprocess.Popen[bytes] | None = None
        self._killed = False

    def execute(self, cells: Iterable[int], advance: Callable[[], None]) -> None:
        """Execute the code cells with these indices, and call `advance` after each."""
        run, every = self.run, self.run.chapter.code
        code = {every[i].id: i for i in cells if every[i].source.strip()}
        notebook = nbformat.v4.new_notebook(
            cells=[copy.deepcopy(every[i]) for i in code.values()],
            metadata={"kernelspec": KERNELSPEC},
        )
        run.outputs = [[] for _ in every]

        def keep(cell: nbformat.NotebookNode, **_: Any) -> None:
            if cell.id in code:
                run.outputs[code.pop(cell.id)] = cell.outputs
                advance()

        run.library, start = code_hash("chapters"), time.perf_counter()
        death = ""
        with (
            tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as settings,
            open(Path(settings, "log"), "w+", encoding="utf-8", errors="replace") as log,
        ):
            try:
                papermill.execute_notebook(
                    notebook,
                    None,
                    run.injected,
                    progress_bar=False,
                    kernel_manager_class=self._manager(settings, log),
                    start_timeout=180,
                    on_cell_executed=keep,
                )
            except (papermill.PapermillExecutionError, DeadKernelError):
                pass  # told below, from the cells
            except RuntimeError as error:
                log.seek(0)
                death = f"The kernel did not start: {[error, *log.read().splitlines()][-1]}"
            finally:
                self.kill()
        run.seconds = time.perf_counter() - start

        errors = [o for cell in run.outputs for o in cell if o["output_type"] == "error"]
        if errors and errors[0]["ename"] == "NotRun":
            run.not_run = errors[0]["evalue"]
        elif errors:  # papermill itself takes sys.exit(0) for success
            run.error = errors[0]["ename"]
            run.not_run = f"{run.error}: {' '.join(errors[0]['evalue'].split())}"
        elif code:
            run.error = "DeadKernelError"
            run.not_run = death or (
                f"The kernel died in code cell {min(code.values()) + 1}, "
                "perhaps for lack of memory."
            )

    def kill(self) -> None:
        """End the kernel, from any thread. Its workers follow by themselves."""
        self._killed = True
        if self._process is not None:
            self._process.kill()
            self._process.wait()

    def _manager(self, settings: str, log: IO[str]) -> type[AsyncKernelManager]:
        """A manager that ignores the reader's kernels and settings for IPython and matplotlib."""
        variables = {
            **os.environ,
            "IPYTHONDIR": settings,
            "MATPLOTLIBRC": os.devnull,
            **self._variables,
        }
        variables.pop("MPLBACKEND", None)
        owner = self

        class Manager(AsyncKernelManager):
            def __init__(self, **options: Any) -> None:
                super().__init__(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]), **options)

            async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
                options["extra_arguments"] += [_FIRST]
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
