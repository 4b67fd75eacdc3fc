import numpy as np
import pytest

import hdattention as hd
from hdattention.training.data import draw_samples
from hdattention.training.evaluation import HeldOut

PROBLEM = hd.Problem(hd.MarchenkoPastur(0.5), alpha=1, weight_decay=0.01, noise=0.5)


@pytest.mark.parametrize(
    ("inputs", "changes"),
    [
        ("gaussian", {}),
        ("gaussian", {"task": "seq2seq", "tokens": 3, "beta": 2}),
        ("rademacher", {"noise": 0}),
        ("student", {}),
        ("correlated", {}),
    ],
)
def test_agrees_with_plain_sampling(inputs, changes):
    problem, d = PROBLEM.replace(**changes), 8
    held = HeldOut(problem, d, 0, inputs)
    S = 0.7 * held.target + 0.2 * np.random.default_rng(0).standard_normal((d, d))
    data = draw_samples(problem, held.target, 200_000, 0, inputs, "validation")

    x = data.x.astype(float)
    H = (x @ S @ x.mT - np.trace(S) * np.eye(problem.tokens)) / d**0.5
    A = np.exp(problem.beta * H)
    miss = A / A.sum(axis=-1, keepdims=True) - data.labels.transpose(2, 0, 1)
    losses = ((miss @ x / d**0.5 if problem.task == "seq2seq" else miss) ** 2).sum(axis=(1, 2))

    error, sem = held.error(S)
    assert sem < 0.01 * error
    assert abs(error - losses.mean()) < 4 * np.hypot(sem, losses.std() / len(losses) ** 0.5)


def test_the_stated_standard_error_is_the_scatter_between_test_sets():
    problem = PROBLEM.replace(target=hd.Eigenvalues([1.0] * 6))  # the same S0 for every seed
    S = np.diag([0.0, 0.3, 0.6, 0.9, 1.2, 1.5])
    errors, sems = np.array([HeldOut(problem, 6, s, "gaussian").error(S) for s in range(30)]).T
    assert 0.6 < errors.std(ddof=1) / sems.mean() < 1.5
