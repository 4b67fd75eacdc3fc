"""Measure, and write the figures to results.json, from which the book makes its benchmarks page.

Each part returns the rows of its table: dicts from a heading to Markdown or a number.
"""

import argparse
import json
import platform
import re
import warnings
from datetime import date
from pathlib import Path

import browser
import convergence
import defaults
import fitting
import joblib
import paper
import sampled
import solver_speed
import training_speed

import hdattention as hd
from hdattention.support.atomic import write_atomically
from hdattention_book.repository import commit

RESULTS = Path(__file__).with_name("results.json")


def machine():
    cpuinfo = Path("/proc/cpuinfo")
    name = cpuinfo.exists() and re.search(r"model name\s*: (.+)", cpuinfo.read_text())
    processor = name[1] if name else platform.processor() or platform.machine()
    return f"{processor}, {joblib.cpu_count()} cores, {platform.system()}"


PARTS = {
    "solver": solver_speed.measure,
    "training": training_speed.measure,
    "fit": fitting.measure,
    "browser": browser.measure,
    "convergence": convergence.measure,
    "strong_modes": defaults.strong_modes,
    "jumps": defaults.jumps,
    "sampled": sampled.measure,
    "combinations": sampled.combinations,
    "paper": paper.timed,
    "plans": lambda: paper.plans(json.loads(RESULTS.read_bytes())["paper"]["rows"][0]["Seconds"]),
}
# The first needs a built site, and the others take long.
ONLY_IF_ASKED = ("browser", "paper", "plans")

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS, help=f"by default, all but {ONLY_IF_ASKED}")
    warnings.simplefilter("ignore", hd.CaveatWarning)  # the tables count them
    only = parser.parse_args().only
    revision, changed = commit()
    origin = {
        "machine": machine(),
        "commit": revision,
        "changed": changed,
        "date": str(date.today()),
    }
    for name in [only] if only else [name for name in PARTS if name not in ONLY_IF_ASKED]:
        part = origin | {"rows": PARTS[name]()}
        print(json.dumps(part, indent=1), flush=True)
        results = (json.loads(RESULTS.read_bytes()) if RESULTS.exists() else {}) | {name: part}
        write_atomically(RESULTS, (json.dumps(results, indent=1, allow_nan=False) + "\n").encode())
