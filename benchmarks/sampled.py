"""The sampled prior: against training, over a hostile grid, and against its own scatter."""

import io
from pathlib import Path

import convergence
import numpy as np
import pandas as pd

import hdattention as hd
from hdattention.theory.sampled.solver import JUDGED, solve_sampled
from hdattention.theory.scope import exact_prior

SEEDS = 4  # of training, for each combination
WHOLE_HEAD = hd.Problem(
    hd.Product(0.25), 0.6, 0.03, 0.3, 4, width=0.25, model="untied", loss="cross_entropy"
).replace(causal=True, rotary=30, inputs=hd.Tokens("sphere", np.arange(1, 81) ** -0.5 / 0.2))
_ONE_HEAD = """
sys.path.insert(0, arguments[0])
import convergence, sampled
problems = [problem for problem in sampled.hostile_grid() if problem.heads == 1]
result = {"table": convergence.run(problems, workers=1).to_json()}
"""


def combination(rng, d):
    """A label, and a problem whose parts are drawn independently. It has no exact prior."""

    def pick(*options):
        return options[rng.integers(len(options))]

    model, heads = pick("tied", "direct", "untied", "untied"), pick(1, 1, 1, 2)
    loss, law = pick("square", "cross_entropy", "linear"), pick("gaussian", "sphere")
    variances = np.arange(1, d + 1) ** -0.5
    parts = {
        "narrow": {"width": 0.25} if model != "direct" else None,
        "causal": {"causal": True},
        "seq2seq": {"task": "seq2seq"} if loss == "square" else None,
        "rotary": {"rotary": 30} if model != "direct" else None,
        "C": {"covariance": variances / variances.mean()},
        "K": {"positions": 0.5},
    }
    parts = {name: part for name, part in parts.items() if rng.random() < 0.35 and part}
    fields = {name: value for part in parts.values() for name, value in part.items()}
    tokens = hd.Tokens(law, fields.pop("covariance", None), positions=fields.pop("positions", None))
    target = (pick(hd.Product, hd.MarchenkoPastur) if model == "untied" else hd.MarchenkoPastur)(
        0.25
    )
    fields |= {
        "model": model,
        "loss": loss,
        "inputs": tokens,
        "heads": heads,
        "target_heads": heads,
    }
    problem = hd.Problem(target, 1, 1, 0.3, pick(2, 3), **fields)
    words = [f"{heads} heads"] * (heads > 1) + [model, loss.split("_")[-1], f"T{problem.tokens}"]
    label = " ".join([*words, *["sphere"] * (law == "sphere"), *parts])
    return combination(rng, d) if exact_prior(problem) else (label, problem)


def is_convex(problem):
    """In S: a convex loss, one wide head, and no rotary positions."""
    return problem.sample_loss.convex and problem.heads == problem.width == 1 and not problem.rotary


def combinations(count=44):
    """Off the peak: two revealed scores for each free entry of the heads' matrices."""
    rng, rows = np.random.default_rng(0), []
    for d, (label, problem) in [(d, combination(rng, d)) for d in [64, 80] * (count // 2)]:
        symmetric = problem.student.symmetric
        revealed = problem.sample_loss.revealed(problem.tokens, symmetric)
        decay = {"square": 0.02, "cross_entropy": 0.04, "linear": 0.3}[
            problem.loss
        ] / problem.heads**2
        problem = problem.replace(
            alpha=problem.heads * (2 - symmetric) / revealed, weight_decay=decay
        )
        found = convergence.attempt(problem)
        runs = hd.sweep(problem, d, SEEDS, workers=1)
        theory, loss = found.get("test_error"), found.get("train_loss")
        rows.append(
            {
                "label": label,
                "theory": theory,
                "training": runs["test_error"].mean(),
                "sem": runs["test_error"].sem(),
                "sampling_error": theory and theory * found["sampling_error"],
                "train loss over theory's": loss and runs["train_loss"].mean() / loss,
                "convex": is_convex(problem),
                "caveats": found.get("caveat_kinds", ""),
                "failed": bool(found["error"]) or not runs["converged"].all(),
            }
        )
    return rows


def hostile_grid(count=300):
    """Combinations at any α, λ and noise. For one in five, the target is a trained matrix."""
    rng, problems = np.random.default_rng(1), []
    teacher = hd.Problem(hd.Product(0.25), 0.5, 0.03, 0.3, model="untied")
    fitted = [hd.Matrix.from_factors(*hd.simulate(teacher, 64, seed).factors) for seed in range(3)]
    for index in range(count):
        problem = combination(rng, 64)[1].replace(
            alpha=0.03 * (10 / 0.03) ** rng.random(),
            weight_decay=1e-3 * 1e3 ** rng.random(),
            noise=rng.choice(convergence.NOISES),
        )
        changes = {"target": fitted[index % 3], "model": "untied", "heads": 1, "target_heads": 1}
        problems.append(problem if index % 5 else problem.replace(**changes))
    return problems


def measure():
    from training_speed import in_a_fresh_process  # here, since it loads torch

    one = in_a_fresh_process(_ONE_HEAD, str(Path(__file__).parent))
    two = convergence.run([problem for problem in hostile_grid() if problem.heads > 1], workers=1)
    table = pd.concat([pd.read_json(io.StringIO(one["table"])), two])
    solved, rng, ratios = table[table["error"].isna()], np.random.default_rng(2), []
    figures = {"cold solves that converge": f"{len(solved)} of {len(table)}; the rest raise"}
    kinds = np.where(solved["rotary"].notna(), "one head, rotary", "one head")
    for kind, group in solved.groupby(np.where(solved["heads"] > 1, "two heads", kinds)):
        times = " / ".join(f"{t:.1f}" for t in group["seconds"].quantile([0.5, 0.9, 1]))
        figures[f"{kind}: median, 90% and longest CPU time"] = f"{times} s"
        figures[f"{kind}: median sampling error"] = f"{group['sampling_error'].median():.1%}"
    peak = one["peak_bytes"] / 1e6
    figures["one head: peak memory of a process that solves them all"] = f"{peak:.0f} MB"
    for _ in range(6):
        problem = combination(rng, 64)[1].replace(alpha=0.5, weight_decay=0.03)
        seeds = pd.DataFrame(solve_sampled(problem, seed=seed).row() for seed in range(10))
        sums = seeds[list(JUDGED)].map(np.sum)
        ratios += list(seeds["sampling_error"] / (sums.std() / sums.mean()).max())
    figures["reported error over the largest standard deviation of ten seeds: least, median"] = (
        f"{min(ratios):.1f}, {np.median(ratios):.1f}"
    )
    seconds = convergence.attempt(WHOLE_HEAD)["seconds"]
    figures["the whole head at T = 4: CPU time"] = f"{seconds:.1f} s"
    return [{"What": what, "Measured": text} for what, text in figures.items()]
