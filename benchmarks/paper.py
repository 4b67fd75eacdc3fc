"""The `paper` profile: one chapter timed in full, and a plan of what every chapter would train."""

import ast
import contextlib
import io
import json
import re
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path
from unittest import mock

import hdattention as hd
from hdattention.api import curves, runs, sweeps
from hdattention.jobs import remember
from hdattention.jobs.task import Outcome, execute
from hdattention_book.sources import Chapter, listed_chapters

CHAPTER = "spectrum_generalization"


def timed():
    """From an empty store, by the wall clock."""
    command = [sys.executable, "-m", "hdattention", "chapter", CHAPTER, "--profile", "paper"]
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        subprocess.run([*command, "--out", "run"], cwd=folder, check=True)
        seconds = time.perf_counter() - start
        notebook = json.loads(Path(folder, "run", f"{CHAPTER}.ipynb").read_bytes())
    outputs = [output for cell in notebook["cells"] for output in cell.get("outputs", [])]
    texts = ["".join(output.get("data", {}).get("text/markdown", "")) for output in outputs]
    verdicts = re.findall(r"(?m)\| (holds|in part|fails|not measured)[^|]*\|$", texts[-1])
    checks, held = len(verdicts), verdicts.count("holds")
    return [{"Chapter": f"`{CHAPTER}`", "Seconds": seconds, "Checks": checks, "Held": held}]


def plan(name):
    """Execute a chapter with every run checked and noted, but not trained.

    The statements that need a run's result fail, and are passed over. Of the curves, only those
    that choose a weight decay are solved, since runs may depend on them.
    """
    chapter, tasks, refused = Chapter(name), {}, []

    def note(asked, *_, **__):
        tasks.update({task.key: task for task in asked})
        return [Outcome(error="only planned")] * len(asked)

    def solve_some(asked, **_):
        best = [task.request["points"][0]["best"] for task in asked]
        return [execute(t) if b else Outcome(error="") for t, b in zip(asked, best, strict=True)]

    def check(*arguments, check=runs.check_trainable, **options):
        try:
            return check(*arguments, **options)
        except hd.InputError as error:
            refused.append(str(error))
            raise

    space = chapter.defaults | chapter.profile("paper")
    cells = [cell for cell in chapter.code if "parameters" not in cell.metadata.get("tags", [])]
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        contextlib.redirect_stdout(io.StringIO()),
        warnings.catch_warnings(action="ignore"),
        mock.patch.object(sweeps, "run_tasks", note),
        mock.patch.object(remember, "remember", lambda tasks, _: note(tasks)),
        mock.patch.object(runs, "check_trainable", check),
        mock.patch.object(curves, "run_tasks", solve_some),
    ):
        for statement in (line for cell in cells for line in ast.parse(cell.source).body):
            source = ast.unparse(statement)
            if not source.startswith(("report.", "plotting.")):
                with contextlib.suppress(Exception):
                    exec(source, space)
    largest = max((task.memory for task in tasks.values()), default=0)
    row = {"Chapter": f"`{name}`", "Runs": len(tasks), "Largest": f"{largest / 1e9:.1f} GB"}
    return row | {"Refused": len(refused)}, sum(task.seconds for task in tasks.values())


def plans(seconds):
    """Every chapter that trains heads at its own sizes, if CHAPTER takes `seconds`."""
    found = {name: plan(name) for name in listed_chapters() if name != "real_transformers"}
    minutes = seconds / 60 / found[CHAPTER][1]
    return [
        row | {"Estimated time": f"about {float(f'{minutes * cost:.1g}'):g} min"}
        for row, cost in found.values()
    ]
