"""Cold solves over a hostile grid: does each converge, carry a caveat, or raise?"""

import itertools
import time
import warnings

import joblib
import numpy as np
import pandas as pd

import hdattention as hd

NOISES = (0, 0.05, 0.5, 2)


# What each further grid changes. A list is drawn from, for each point.
_VARIANCES = np.arange(1, 61) ** -0.5
EXTENSIONS = {
    "losses": {"loss": ["cross_entropy", "linear", "square"], "causal": [False, True]},
    "narrow": {"width": [0.02, 0.05, 0.1, 0.25, 0.5]},
    "length": {"inputs": ["sphere", "student"]},
    "covariance": {
        "inputs": [hd.Tokens(law, _VARIANCES / _VARIANCES.mean()) for law in ("gaussian", "sphere")]
    },
    "strong modes": {
        "target": [
            hd.PowerLaw(0.8, 100),
            hd.PowerLaw(1, 10**4),
            hd.PowerLaw(2, 300),
            hd.Eigenvalues([10] + [0] * 99),
            hd.Eigenvalues([6, 5, 4, 3] + [0.3] * 196),
        ]
    },
    "untied": {"model": ["untied"], "width": [1, 1, 0.25]},
}
# The numbers of values of α and of λ. A grid that is named by a number has that many tokens.
SIZES = {"2": (19, 15), "3": (5, 3), "5": (3, 2)} | dict.fromkeys(EXTENSIONS, (7, 5))
SIZES["untied"] = (4, 3)


def grid(name):
    """α × λ × Δ in full, and both models if they are the paper's. κ0, β and β0 are drawn."""
    (alphas, decays), changes = SIZES[name], EXTENSIONS.get(name, {})
    tokens, models = (2, ["tied"]) if changes else (int(name), ["tied", "direct"])
    rng = np.random.default_rng(tokens)
    problems = []
    for alpha, decay, noise, model in itertools.product(
        np.geomspace(1e-3, 1e3, alphas), np.geomspace(1e-6, 10, decays), NOISES, models
    ):
        target = hd.MarchenkoPastur(rng.choice([0.02, 0.05, 0.2, 0.5, 1, 2, 5]))
        beta, target_beta = rng.choice([0.5, 1, 2], size=2)
        problem = hd.Problem(target, alpha, decay, noise, tokens, beta, target_beta, model=model)
        drawn = {field: values[rng.integers(len(values))] for field, values in changes.items()}
        problems.append(problem.replace(**drawn))
    return problems


def attempt(problem):
    start = time.process_time()
    try:
        with warnings.catch_warnings(action="ignore", category=hd.CaveatWarning):
            result = hd.solve(problem).row() | {"error": None}
    except hd.ConvergenceError as error:
        result = {"error": str(error)}
    return problem.columns() | {"seconds": time.process_time() - start} | result


def run(problems, workers=-1):
    return pd.DataFrame(joblib.Parallel(workers)(map(joblib.delayed(attempt), problems)))


def summarize(name):
    table = run(grid(name))
    failed = table["error"].notna()
    solved = table[~failed]
    return {
        "Grid": name if name in EXTENSIONS else f"T = {name}",
        "Points": len(table),
        "Solved": len(solved),
        "… among jumps": int(solved["caveat_kinds"].str.contains("jumps").sum()),
        "Raised": int(failed.sum()),
        "Inaccurate": int(solved["caveat_kinds"].str.contains("quadrature|sampling").sum()),
        "Not finite": int(
            (~np.isfinite(solved[["m", "q", "test_error", "train_loss"]])).sum().sum()
        ),
        "Median s": float(table["seconds"].median()),
        "Longest s": float(table["seconds"].max()),
    }


def measure():
    """Every figure of this file."""
    return [summarize(name) for name in SIZES]
