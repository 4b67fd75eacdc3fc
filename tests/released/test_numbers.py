"""A seed stands for the data that it stood for in a release, and the theory gives its numbers.

Each JSON file is named after a released commit, and has its `seeded`, `labels` and `solved`.
"""

import json
from pathlib import Path

import numpy as np
import pytest

import hdattention as hd

RELEASES = [json.loads(path.read_bytes()) for path in sorted(Path(__file__).parent.glob("*.json"))]
RAMP = np.arange(4, 16) / 8
ROWS = np.random.default_rng(0).standard_normal((50, 12))
PROBLEM = hd.Problem(hd.MarchenkoPastur(0.5), alpha=0.5, weight_decay=0.01, noise=0.5)
SEEDED = {
    "plain": ({}, {}),
    "three tokens": ({"tokens": 3, "task": "seq2seq"}, {}),
    "power law": ({"target": hd.PowerLaw(1, 12), "model": "direct"}, {}),
    "untied": ({"model": "untied"}, {}),
    **{law: ({"inputs": law}, {}) for law in ("rademacher", "student")},
    "sphere with a covariance": ({"inputs": hd.Tokens("sphere", RAMP)}, {}),
    "rows": ({"inputs": hd.Tokens.from_array(ROWS)}, {}),
    "product": ({"target": hd.Product(0.5), "model": "untied"}, {}),
    "eigenvalues": ({"target": hd.Eigenvalues(RAMP, name="ramp")}, {}),
    "matrix": ({"target": hd.Matrix(np.diag(RAMP))}, {}),
    "two heads": ({"heads": 2, "target_heads": 2}, {"start": "random"}),
    "causal": ({"loss": "cross_entropy", "causal": True, "tokens": 3}, {}),
    "own loss": ({"loss": hd.Loss(lambda a, b: (a - b).square().sum((-2, -1)))}, {}),
}
SOLVED = {
    "plain": {},
    "direct": {"model": "direct"},
    "three tokens": {"tokens": 3, "alpha": 0.2},
    "power law": {"target": hd.PowerLaw(1, 1000), "alpha": 0.05, "weight_decay": 0.1},
    "exact fit": {"alpha": 0.1, "weight_decay": 0},
    "zero phase": {"alpha": 0.1, "weight_decay": 1},
    "cross-entropy": {"loss": "cross_entropy", "causal": True},
    "linear": {"loss": "linear", "tokens": 1, "weight_decay": 0.3},
    "narrow": {"width": 0.25},
    "sphere": {"inputs": "sphere"},
}


def seeded(case):
    """Numbers that change if the target, or any training, test or validation sample, does."""
    changes, options = SEEDED[case]
    options = options | {"optimizer": "gd", "max_steps": 1, "record": True}
    with pytest.warns(RuntimeWarning, match="did not converge"):
        run = hd.simulate(PROBLEM.replace(**changes), d=12, seed=3, **options)
    corner = run.target.ravel()[:2].tolist()
    return [*corner, *run.history.train_loss, run.evaluate(np.eye(12)), run.validation_error(50)]


def labels(case):
    """What tables say of a problem. The hash of a function depends on the version of Python."""
    columns = PROBLEM.replace(**SEEDED[case][0]).columns()
    return {name: value for name, value in columns.items() if name != "loss_id"}


def solved(case):
    solution = hd.solve(PROBLEM.replace(**SOLVED[case]), modes=0)
    return [getattr(solution, name) for name in ("test_error", "train_loss", "m", "q", "rank")]


def pinned(kind, case):
    found = [release[kind][case] for release in RELEASES if case in release.get(kind, {})]
    assert found
    return found


@pytest.mark.parametrize("case", SEEDED)
def test_a_seed_stands_for_the_same_data_under_the_same_labels(case):
    now = seeded(case)
    for then in pinned("seeded", case):
        assert now == pytest.approx(then, rel=1e-5)
    assert [labels(case)] == pinned("labels", case)


@pytest.mark.parametrize("case", SOLVED)
def test_the_theory_gives_the_same_numbers(case):
    now = solved(case)
    for then in pinned("solved", case):
        assert now == pytest.approx(then, rel=1e-5)
