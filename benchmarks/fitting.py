"""`hd.fit`: its error and its choice against independent test sets, and its cost in CPU seconds.

Times are compared with those of an earlier commit, which is taken from the git repository.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from fitting_sets import ENTROPY, REAL_HEADS, data_sets, real, real_samples
from training_speed import in_a_fresh_process

import hdattention as hd
from hdattention.support.threads import one_thread

CLOSE = 0.15  # of the test error
GRID = 1.5 ** np.arange(-16, 17)  # times a data set's unit
GRID_STEPS = 500  # a fit that needs more is far below the best weight decay
EARLIER = "2712d27"
CAUSAL = {"model": "untied", "causal": True}
WIDE_HEAD, WIDE_SAMPLES, WIDE_DECAY = (3, 7), 2000, 0.01

# Both of these run on the earlier commit. Its benchmark has the folds, with warm starts.
_EARLIER_FIT = "result = hd.fit(x, labels, **options).train_error"
_EARLIER_FOLDS = """
decays = fitter(x, labels, **options).balance() * np.geomspace(0.5, 0.005, 10)
best = decays[cross_validation(x, labels, 5, decays, options).argmin()]
fitter(x, labels, **options).fit(best)
"""
_TIMED = """
import json, sys, time, warnings
import numpy as np
import hdattention as hd
from fitting import cross_validation, fitter
from hdattention.support.threads import one_thread
(x, labels), options, result = np.load(sys.argv[2]).values(), json.loads(sys.argv[3]), None
with one_thread(), warnings.catch_warnings(action="ignore"):
    hd.fit(x[:50, :, :8], labels[:50], 1, loss=options.get("loss", "square"))  # loads the kernels
    start = time.process_time()
    exec(sys.argv[1])
print(json.dumps([time.process_time() - start, result]))
"""

# Tokens with a mean and variances that fall as 1/i, and labels from a noisy head of the same width.
_ONE_FIT = """
import numpy as np
n, T, d, p, decay = arguments
rng, x, labels = np.random.default_rng(0), np.empty((n, T, d), "f4"), np.empty((n, T, T), "f4")
spread = (np.arange(1, d + 1) * np.mean(1 / np.arange(1, d + 1))) ** -0.5
U, V = rng.standard_normal((2, d, p)) / d**0.5
for i in range(n):
    x[i] = 0.3 + spread * rng.standard_normal((T, d))
    A = np.tril(np.exp(x[i] @ U @ (x[i] @ V).T / p**0.5 + 0.5 * rng.standard_normal((T, T))))
    labels[i] = A / A.sum(axis=1, keepdims=True)
start = time.process_time()
fit = hd.fit(x, labels, decay, width=p / d, loss="cross_entropy")
result = fit.row() | {"seconds": time.process_time() - start, "bytes": x.nbytes + labels.nbytes}
"""


def timed_fit(*arguments, **options):
    start = time.process_time()
    fit = hd.fit(*arguments, **options)
    return fit, time.process_time() - start


def judged(data):
    """The default fit against the test set, and against fits from scratch on a fine grid."""
    fit, seconds = timed_fit(*data.train, **data.options)
    test = fit.error(*data.test, mask=data.test_mask)
    options = data.options | {"groups": None, "method": "left out", "max_steps": GRID_STEPS}
    others = (hd.fit(*data.train, decay, **options) for decay in data.unit * GRID)
    least = min(other.error(*data.test, mask=data.test_mask) for other in others)
    miss = fit.left_out_error - test
    row = {
        "name": data.name,
        "kind": data.kind,
        "by_folds": fit.method == "folds",
        "gap": miss / test,
        "standard_errors": miss / fit.standard_error,
        "right": abs(miss) <= max(CLOSE * test, 2 * fit.standard_error),
        "regret": test / least - 1,
        "seconds": seconds,
    }
    print(json.dumps(row), file=sys.stderr, flush=True)
    return row


def accuracy(table):
    """A row for all data sets, and one for each kind."""
    parts = [("all", table), *table.groupby("kind", sort=False)]
    rows = [
        {
            "What": f"the default fit: {kind}, {len(part)} data sets",
            "Measured": f"the error is right in {part.right.sum()}, and "
            f"{part.gap.abs().median():.1%} off in the median; λ loses {part.regret.median():.1%} "
            f"in the median, and at most {part.regret.max():.1%}",
            "Method": f"{part.by_folds.sum()} by folds",
        }
        for kind, part in parts
    ]
    rows[0]["Method"] += (
        f"; *right* is within {CLOSE:.0%} or two standard errors of a test set's error; the loss "
        f"is against the least test error of {len(GRID)} weight decays, a factor 1.5 apart"
    )
    for row, (_, part) in zip(rows[1:], parts[1:], strict=True):
        for wrong in part[~part.right].itertuples():
            row["Method"] += f'; "{wrong.name}" is off by {wrong.gap:+.0%}'
    return rows


def earlier(code, x, labels, options):
    """The seconds that `code` takes on the earlier commit, and its `result`."""
    with tempfile.TemporaryDirectory() as name:
        folder, command = Path(name), ["git", "archive", EARLIER, "src", "benchmarks"]
        archive = subprocess.check_output(command, cwd=Path(__file__).parents[1])
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        np.savez(folder / "data.npz", x, labels)
        command = [sys.executable, "-c", _TIMED, code, "data.npz", json.dumps(options)]
        paths = {"PYTHONPATH": os.pathsep.join(["src", "benchmarks"])}
        return json.loads(subprocess.check_output(command, cwd=folder, env=os.environ | paths))


def against_five_folds(table):
    """The earlier commit's folds have no biases, so the head with biases is left out."""
    places = [place for place, (_, options) in REAL_HEADS.items() if "bias" not in options]
    seconds, ratios = table.set_index("name").seconds, []
    for place in places:
        windows, topics = real(place, by_topic=False), real(place, by_topic=True)
        before, _ = earlier(_EARLIER_FOLDS, *windows.train, windows.options | CAUSAL)
        ratios.append([before / seconds[windows.name], before / seconds[topics.name]])
    plain, grouped = np.transpose(ratios)
    return {
        "What": f'"best" with its check, on {len(places)} real heads',
        "Measured": f"{np.median(plain):.1f} times as fast as five folds were in the median "
        f"({plain.min():.1f} to {plain.max():.1f}); {np.median(grouped):.1f} with groups",
        "Method": f"at commit {EARLIER}: ten weight decays with warm starts, and a last fit",
    }


def wide_head():
    x, labels = (array[:WIDE_SAMPLES] for array in real_samples(*WIDE_HEAD, None))
    options = CAUSAL | ENTROPY | {"width": 64 / 768, "weight_decay": WIDE_DECAY}
    fit, seconds = timed_fit(x, labels, method="left out", **options)
    _, checked_seconds = timed_fit(x, labels, **options)
    before, train_error = earlier(_EARLIER_FIT, x, labels, options)
    return {
        "What": f"one fit of a real head, d = 768, 64 columns, n = {len(x):,}",
        "Measured": f"{seconds:.3g} s: {before / seconds:.1f} times as fast as at {EARLIER}; "
        f"{checked_seconds:.3g} s with the check by folds",
        "Method": f"{fit.passes} passes at λ = {WIDE_DECAY}, left-out error included; the "
        f"train errors differ by {abs(fit.train_error / train_error - 1):.1%}",
    }


def cost(n, T, d, p, decay):
    fit = in_a_fresh_process(_ONE_FIT, n, T, d, p, decay)
    peak, data = fit["peak_bytes"] / 1e6, fit["bytes"] / 1e6
    return {
        "What": f"a checked fit, d = {d}, {p} columns, T = {T}, n = {n:,}",
        "Measured": f"{fit['seconds']:.3g} s, and {peak:.0f} MB at its peak",
        "Method": f"a fresh process; {data:.0f} MB of data; "
        f"{'converged' if fit['converged'] else 'not converged'}",
    }


def measure():
    """The rows of this file's table. The weight decay grows with the noise of the gradient, √n."""
    with one_thread(), warnings.catch_warnings(action="ignore"):
        table = pd.DataFrame(judged(data) for data in data_sets())
        rows = [*accuracy(table), against_five_folds(table), wide_head()]
    return [*rows, cost(4000, 4, 128, 16, 0.5), cost(64_000, 4, 128, 16, 2)]
