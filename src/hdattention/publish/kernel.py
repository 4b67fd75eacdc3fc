"""Runs a chapter's code cells through papermill, in this interpreter's own kernel."""

import contextlib
import copy
import os
import tempfile
import time
from pathlib import Path
from typing import Any

import matplotlib.font_manager  # noqa: F401  builds the font cache now, not noisily in a chapter
import nbformat
import papermill
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient.exceptions import DeadKernelError

from hdattention.publish.execution import Execution, library_hash

KERNELSPEC = {"name": "python3", "display_name": "Python 3", "language": "python"}


def is_empty(store: Path) -> bool:
    return not store.is_dir() or not any(store.iterdir())


def execute(
    run: Execution, folder: Path, store: Path, scheduler: str | None, cells: int | None = None
) -> None:
    """Fill `run` by executing its chapter, or its first `cells` code cells, in `folder`."""
    chapter, parameters = run.chapter, dict(run.parameters)
    if "store" in chapter.defaults:
        parameters["store"] = str(store.resolve())
    code = copy.deepcopy(chapter.code[:cells])
    notebook = nbformat.v4.new_notebook(cells=code, metadata={"kernelspec": KERNELSPEC})
    # With MPLBACKEND set, a figure that is merely shown would vanish.
    environment = {name: value for name, value in os.environ.items() if name != "MPLBACKEND"}
    if scheduler is not None:
        environment["HDATTENTION_SCHEDULER"] = scheduler

    class OwnKernel(AsyncKernelManager):
        """Ignores installed kernels, any of which may be called python3."""

        def __init__(self, **options: Any) -> None:
            super().__init__(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]), **options)

        async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
            quiet = "--log-level=CRITICAL"  # a cell's own errors and warnings are in its outputs
            options["extra_arguments"] = [*options.get("extra_arguments", []), quiet]
            await super().start_kernel(**options, env=environment)

    folder.mkdir(parents=True, exist_ok=True)
    run.library, start = library_hash(), time.perf_counter()
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "executed.ipynb")
        # Both failures are read from the notebook below.
        with contextlib.suppress(papermill.PapermillExecutionError, DeadKernelError):
            papermill.execute_notebook(
                notebook,
                path,
                parameters,
                cwd=str(folder),
                progress_bar=False,
                request_save_on_cell_execute=False,
                kernel_manager_class=OwnKernel,
                start_timeout=180,
            )
        executed = nbformat.read(path, as_version=4).cells
    run.seconds = time.perf_counter() - start
    own = [cell for cell in executed if cell.id in {original.id for original in code}]
    run.outputs = [cell.outputs for cell in own]

    errors = [output for cell in run.outputs for output in cell if output["output_type"] == "error"]
    if errors and errors[0]["ename"] == "NotRun":
        run.not_run = errors[0]["evalue"]
    elif errors:  # papermill itself takes sys.exit(0) for success
        run.error = errors[0]["ename"]
        run.not_run = f"{run.error}: {' '.join(errors[0]['evalue'].split())}"
    elif any(cell.metadata.papermill.status != "completed" for cell in own) or any(
        cell.source.strip() and cell.execution_count is None for cell in own
    ):
        run.error, run.not_run = "DeadKernelError", "the kernel stopped before the last cell"
