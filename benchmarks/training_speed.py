"""Speed and memory of training, on one thread. Times are CPU seconds."""

import json
import subprocess
import sys
import time
from functools import partial
from itertools import islice
from statistics import median

import numpy as np
import torch

import hdattention as hd
from hdattention.optimise.lbfgs import lbfgs
from hdattention.support.threads import one_thread
from hdattention.training.options import Options
from hdattention.training.simulation import seeded_objective, train
from hdattention.training.starts import initial_weights

PROBLEM = hd.Problem(hd.MarchenkoPastur(0.5), alpha=0.5, weight_decay=0.01, noise=0.5)
GAP = 1e-4
MAX_STEPS = 3000

# ru_maxrss would start from the parent's peak on Linux, hence VmHWM.
_FRESH = """
import json, pathlib, re, resource, sys, time
import hdattention as hd
from hdattention.support.threads import one_thread
arguments = json.loads(sys.argv[2])
with one_thread():
    hd.simulate(hd.Problem(hd.MarchenkoPastur(0.5), 0.5, 0.01), 8)  # loads the kernels
    exec(sys.argv[1])
if sys.platform == "linux":
    status = pathlib.Path("/proc/self/status").read_text()
    peak = 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", status)[1])
else:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
print(json.dumps(result | {"peak_bytes": peak}))
"""
_ONE_RUN = """
from hdattention.training.checks import check_trainable
d, alpha = arguments
problem = hd.Problem(hd.MarchenkoPastur(0.5), alpha, weight_decay=0.01, noise=0.5)
start = time.process_time()
run = hd.simulate(problem, d)
result = {
    "n": run.n, "seconds": time.process_time() - start, "data_bytes": 4 * run.n * 2 * d,
    "estimated_bytes": check_trainable(problem, d, run.options),
}
"""


def in_a_fresh_process(code, *arguments):
    """The `result` of `code`, with a peak of memory that is its own and nothing else's."""
    command = [sys.executable, "-c", _FRESH, code, json.dumps(arguments)]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def adam_baseline(problem, d, seed, goal):
    """Seconds and steps until plain autograd Adam is below `goal`, or None for the steps.

    Float32, full batch, learning rate 0.1, W started at N(0, 1).
    """
    data = hd.dataset(problem, d, seed)
    x, labels = torch.from_numpy(data.x), torch.from_numpy(data.labels)
    W = torch.randn(d, d, generator=torch.Generator().manual_seed(seed), requires_grad=True)
    optimizer, identity = torch.optim.Adam([W], lr=0.1), torch.eye(problem.tokens)
    start = time.process_time()
    for step in range(1, MAX_STEPS + 1):
        optimizer.zero_grad()
        projected = x @ W
        H = (projected @ projected.mT - W.square().sum() * identity) / d**1.5
        loss = (torch.softmax(H, dim=-1) - labels).square().sum()
        loss = loss + problem.weight_decay * W.square().sum()
        if loss.item() <= goal:
            return time.process_time() - start, step
        loss.backward()
        optimizer.step()
    return time.process_time() - start, None


def fused_lbfgs(problem, d, seed, goal):
    """Seconds and passes until the default optimiser is below `goal`, on data already drawn."""
    hd.dataset(problem, d, seed)
    start = time.process_time()
    objective = seeded_objective(problem, d, seed)
    first = objective(initial_weights(problem, objective.student, seed, Options()))
    points = lbfgs(objective, first, objective.preconditioner)
    next(point for point in islice(points, MAX_STEPS) if point.value <= goal)
    return time.process_time() - start, objective.passes


def bare_products(n, d, rows=1000):
    """Seconds for a pass's two n × d × d products alone, on a block that stays in cache."""
    x, y = np.random.default_rng(0).standard_normal((2, rows, d), np.float32)
    S = x[:d].copy()
    return (
        _seconds(lambda: [(np.matmul(x, S, out=y), x.T @ y) for _ in range(200)]) / 200 * n / rows
    )


def time_to_minimum(alpha, d=100, seeds=range(3)):
    """Both optimisers on the same data, to within GAP of the minimum: medians over the seeds."""
    problem, trials = PROBLEM.replace(alpha=alpha), []
    for seed in seeds:
        goal = (1 + GAP) * train(problem, d, seed, Options(tol=1e-5)).train_loss * d**2
        seconds, passes = sorted(fused_lbfgs(problem, d, seed, goal) for _ in range(3))[1]
        trials.append((seconds, passes, *adam_baseline(problem, d, seed, goal)))
    seconds, passes, adam_seconds, adam_steps = zip(*trials, strict=True)
    seconds, passes, baseline = map(median, (seconds, passes, adam_seconds))
    steps = median(steps or MAX_STEPS for steps in adam_steps)
    share = passes * bare_products(round(alpha * d * d), d) / seconds
    return {
        "What": f"training to the minimum, d = {d}, α = {alpha}",
        "Measured": f"{seconds:.2g} s: {baseline / seconds:.0f} times as fast as Adam",
        "Method": f"{passes} passes against {steps} steps; {share:.0%} of the time is in products",
    }


def pass_rate(d=400, alpha=0.5, repeats=5):
    """A whole pass against a square float32 GEMM. Only its two n × d × d products are counted."""
    objective = seeded_objective(PROBLEM.replace(alpha=alpha), d, 0)
    V = initial_weights(PROBLEM, objective.student, 0, Options())
    size = 2048
    a, b, out = np.random.default_rng(0).standard_normal((3, size, size), np.float32)
    passes, products = [], []
    for _ in range(repeats):
        passes.append(_seconds(lambda: objective(V)))
        products.append(_seconds(lambda: np.matmul(a, b, out=out)))
    rate = 4 * objective.n * d**2 / median(passes)
    gemm = 2 * size**3 / median(products)
    return {
        "What": f"one pass, d = {d}, α = {alpha}",
        "Measured": f"{median(passes):.2g} s: {rate / gemm:.0%} of a square product's rate",
        "Method": f"{rate / 1e9:.0f} against {gemm / 1e9:.0f} GFLOP/s",
    }


def rotary_pass(d=100, repeats=15):
    """A pass of a narrow, untied, causal head at T = 4, with rotary positions and without."""
    head = PROBLEM.replace(model="untied", width=0.24, causal=True, tokens=4, loss="cross_entropy")
    objectives = [seeded_objective(head.replace(rotary=base), d, 0) for base in (None, 10_000)]
    V = initial_weights(head, objectives[0].student, 0, Options())
    times = [[_seconds(partial(f, V)) for f in objectives] for _ in range(repeats)]
    plain, turned = np.median(times, axis=0)
    return {
        "What": f"one pass with rotary positions, d = {d}",
        "Measured": f"{turned:.2g} s: {turned / plain:.2f} times that without",
        "Method": "untied, 24 columns, causal, T = 4, cross-entropy",
    }


def whole_run(d, alpha):
    """Time and peak resident memory of a default run, data and test error included."""
    run = in_a_fresh_process(_ONE_RUN, d, alpha)
    peak, data, estimated = (run[f"{name}_bytes"] / 1e6 for name in ("peak", "data", "estimated"))
    return {
        "What": f"a whole run, d = {d}, n = {run['n']:,}",
        "Measured": f"{run['seconds']:.3g} s, and {peak:.0f} MB at its peak",
        "Method": f"a fresh process; {data:.0f} MB of data, {estimated:.0f} MB estimated",
    }


def measure():
    """The rows of this file's table."""
    with one_thread():
        return [
            *(time_to_minimum(alpha) for alpha in (0.1, 0.5)),
            pass_rate(),
            rotary_pass(),
            *(whole_run(d, alpha) for d, alpha in [(100, 0.5), (100, 5), (400, 0.5)]),
        ]


def _seconds(work):
    start = time.process_time()
    work()
    return time.process_time() - start
