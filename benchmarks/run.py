"""Measure, and write the figures to results.json, from which the book makes its benchmarks page."""

import argparse
import json
import platform
import re
import subprocess
import sys
import tempfile
import time
from datetime import date
from pathlib import Path

import convergence
import joblib
import solver_speed
import training_speed

from hdattention.publish.repository import commit
from hdattention.support.atomic import write_atomically

RESULTS = Path(__file__).with_name("results.json")
PAPER_CHAPTER = "model"


def speed():
    return {"solver": solver_speed.measure(), "training": training_speed.measure()}


def paper_profile():
    """One chapter at the paper profile, from an empty store, by the wall clock."""
    command = [sys.executable, "-m", "hdattention", "chapter", PAPER_CHAPTER, "--profile", "paper"]
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        subprocess.run([*command, "--out", "run"], cwd=folder, check=True)
        seconds = time.perf_counter() - start
        notebook = json.loads(Path(folder, "run", f"{PAPER_CHAPTER}.ipynb").read_bytes())
    outputs = [output for cell in notebook["cells"] for output in cell.get("outputs", [])]
    texts = ["".join(output.get("data", {}).get("text/markdown", "")) for output in outputs]
    checks, held = (sum(mark in text for text in texts) for mark in ("Check: ", "Check: holds"))
    return {"chapter": PAPER_CHAPTER, "seconds": seconds, "checks": checks, "held": held}


def machine():
    cpuinfo = Path("/proc/cpuinfo")
    name = cpuinfo.exists() and re.search(r"model name\s*: (.+)", cpuinfo.read_text())
    processor = name[1] if name else platform.processor() or platform.machine()
    return f"{processor}, {joblib.cpu_count()} cores, {platform.system()}"


PARTS = {"speed": speed, "convergence": convergence.measure, "paper": paper_profile}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS, help="by default, speed and convergence")
    only = parser.parse_args().only
    results = json.loads(RESULTS.read_bytes()) if RESULTS.exists() else {}
    revision, changed = commit()
    origin = {
        "machine": machine(),
        "commit": revision,
        "changed": changed,
        "date": str(date.today()),
    }
    for name in [only] if only else ["speed", "convergence"]:
        results[name] = origin | {"figures": PARTS[name]()}
        print(json.dumps(results[name], indent=1), flush=True)
        write_atomically(RESULTS, (json.dumps(results, indent=1, allow_nan=False) + "\n").encode())
