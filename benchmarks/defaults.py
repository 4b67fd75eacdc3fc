"""The default `solve` against training, where the paper's equations are hardest pressed.

The library's limits were set on the points of seed 0. The book reports those of seed 1.
"""

import convergence
import numpy as np
import pandas as pd

import hdattention as hd
from hdattention.theory.caveats import JUMP_LIMIT

UNSEEN = 1
FAR = 0.1  # a gap in test error that a reader should have been warned of


def between(rng, low, high):
    """Uniform in the logarithm."""
    return float(low * (high / low) ** rng.random())


def strong_target(rng, d):
    """A steep power law, a few spikes on a floor or on none, or a geometric decay; with Q0 = 1."""
    kind, values = rng.choice(["power law", "spikes", "spikes on a bulk", "geometric"]), np.zeros(d)
    if kind == "power law":
        return kind, hd.PowerLaw(round(rng.uniform(0.8, 2.5), 2), d)
    if kind == "geometric":
        values = rng.uniform(0.3, 0.8) ** np.arange(d)
    else:
        count = rng.integers(1, 5)
        if kind == "spikes on a bulk":
            values[: d // 2] = rng.uniform(0, 0.12, d // 2)
        values[:count] = rng.uniform(0.5, 1, count)
    return kind, hd.Eigenvalues(values / np.sqrt(np.mean(values**2)))


def strong_problems(seed, count=32, d=100):
    rng = np.random.default_rng([1, seed])
    for _ in range(count):
        kind, target = strong_target(rng, d)
        alpha = between(rng, 0.06, 0.8)
        decay = between(rng, 0.1, 1.5) * alpha**0.5
        yield kind, hd.Problem(target, alpha, decay, noise=rng.choice([0.05, 0.2, 0.5]))


def jumpy_problems(seed, count=60):
    """Wide heads, narrow heads and pairs of heads, with little weight decay or nearly none."""
    rng = np.random.default_rng([2, seed])
    for index in range(count):
        kind = ("wide", "wide", "narrow", "two heads")[index % 4]
        kappa0, beta = rng.choice([0.125, 0.25, 0.5, 1]), rng.choice([0.5, 1, 1, 1.5, 2])
        noise, decay = between(rng, 0.1, 1), between(rng, 1e-4, 1e-2)
        problem = hd.Problem(hd.MarchenkoPastur(kappa0), 1, decay, noise, 2, beta, beta)
        if kind == "narrow":
            problem = problem.replace(width=rng.choice([0.125, 0.25, 0.375]))
        alpha = hd.thresholds(problem).interpolation * between(rng, 1, 4)
        if kind == "two heads":
            alpha, decay = 2 * alpha, between(rng, 1e-3, 3e-2)
            problem = problem.replace(heads=2, target_heads=rng.choice([1, 2]), weight_decay=decay)
        yield kind, problem.replace(alpha=alpha)


def against_training(problems, d, seeds):
    """A row for each problem. `gap` is training's test error over the prediction, less one."""
    rows = []
    for kind, problem in problems:
        row = convergence.attempt(problem) | {"kind": kind}
        runs = hd.sweep(problem, d, seeds, workers=1)
        row |= {"trained": runs["test_error"].mean(), "trained_loss": runs["train_loss"].mean()}
        if problem.target.d:
            row["paper"] = hd.solve(problem, modes=0).test_error
        rows.append(row)
    table = pd.DataFrame(rows)
    return table.assign(gap=table["trained"] / table["test_error"] - 1)


def strong_modes(seed=UNSEEN):
    table = against_training(strong_problems(seed), None, seeds=6)
    table["paper_gap"] = table["trained"] / table["paper"] - 1
    return [
        {
            "Targets": kind,
            "Count": len(group),
            "Default: median gap": f"{group['gap'].abs().median(skipna=False):.1%}",
            "… largest": f"{group['gap'].abs().max(skipna=False):.1%}",
            "`modes=0`: median gap": f"{group['paper_gap'].abs().median():.1%}",
            "… largest ": f"{group['paper_gap'].abs().max():.1%}",
        }
        for kind, group in [*table.groupby("kind"), ("all", table)]
    ]


def jumps(seed=UNSEEN):
    table = against_training(jumpy_problems(seed), 64, seeds=3)
    sides = np.where(table["jump_share"] > JUMP_LIMIT, "above", "up to")
    names = [f"{side} {JUMP_LIMIT:.0%}" for side in sides]
    groups = np.where(table["error"].notna(), "refused or not solved", names)
    loss_gaps = (table["trained_loss"] / table["train_loss"] - 1).abs()
    return [
        {
            "Jump share": name,
            "Points": len(group),
            "Test error: median gap": percent(group["gap"].abs().median()),
            "… largest": percent(group["gap"].abs().max()),
            f"… beyond {FAR:.0%}": int((group["gap"].abs() > FAR).sum()),
            "Train loss: median gap": percent(loss_gaps[group.index].median()),
        }
        for name, group in table.groupby(groups)
    ]


def percent(value):
    return None if np.isnan(value) else f"{value:.1%}"
