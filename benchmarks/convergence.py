"""Cold solves over a hostile grid: does each converge, carry a caveat, or raise?"""

import itertools
import time

import joblib
import numpy as np
import pandas as pd

import hdattention as hd

NOISES = (0, 0.05, 0.5, 2)


def grid(tokens):
    """α × λ × Δ × model in full. κ0 and β = β0 are drawn for each point, corners included."""
    alphas, decays = (19, 15) if tokens == 2 else (5, 3) if tokens == 3 else (3, 2)
    rng = np.random.default_rng(tokens)
    problems = []
    for alpha, decay, noise, model in itertools.product(
        np.geomspace(1e-3, 1e3, alphas), np.geomspace(1e-6, 10, decays), NOISES, ("tied", "direct")
    ):
        target = hd.MarchenkoPastur(rng.choice([0.02, 0.05, 0.2, 0.5, 1, 2, 5]))
        beta, target_beta = rng.choice([0.5, 1, 2], size=2)
        problems.append(
            hd.Problem(target, alpha, decay, noise, tokens, beta, target_beta, model=model)
        )
    return problems


def attempt(problem):
    start = time.process_time()
    try:
        result = hd.solve(problem).row() | {"error": None}
    except hd.ConvergenceError as error:
        result = {"error": str(error)}
    fields = {name: value for name, value in vars(problem).items() if name != "target"}
    seconds = time.process_time() - start
    return fields | {"kappa0": problem.target.kappa0, "seconds": seconds} | result


def run(problems, workers=-1):
    return pd.DataFrame(joblib.Parallel(workers)(map(joblib.delayed(attempt), problems)))


def is_among_jumps(problem):
    """Whether the jump region begins before the solver fails, as λ comes down to this problem's."""
    low, high, share = np.log(problem.weight_decay), np.log(10), 0.0
    for _ in range(8):
        middle = (low + high) / 2
        row = attempt(problem.replace(weight_decay=np.exp(middle)))
        if row["error"]:
            low = middle
        elif (share := row["jump_share"]) > 0.01:
            break
        else:
            high = middle
    return share > 0.01


def summarize(tokens):
    problems = grid(tokens)
    table = run(problems)
    failed, jumps = table["error"].notna(), table["jump_share"] > 0.01
    solved = table[~failed]
    return {
        "tokens": tokens,
        "points": len(table),
        "regular": int((~failed & ~jumps).sum()),
        "regular_residual": float(table["residual"][~failed & ~jumps].max()),
        "jumps": int(jumps.sum()),
        "jumps_residual": float(table["residual"][jumps].max()) if jumps.any() else None,
        "jumps_with_caveat": int((table["caveats"][jumps] != "").sum()),
        "raised": int(failed.sum()),
        "raised_among_jumps": sum(is_among_jumps(problems[i]) for i in np.flatnonzero(failed)),
        "not_finite": int(
            (~np.isfinite(solved[["m", "q", "test_error", "train_loss"]])).sum().sum()
        ),
        "median_seconds": float(table["seconds"].median()),
        "slowest_seconds": float(table["seconds"].max()),
        "median_error": float(solved["quadrature_error"].median()),
        "error_above_1_percent": int((solved["quadrature_error"] > 0.01).sum()),
    }


def measure():
    """Every figure of this file."""
    return [summarize(tokens) for tokens in (2, 3, 5)]
