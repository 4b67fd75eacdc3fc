import numpy as np
import pytest

import hdattention as hd
from hdattention.training.evaluation import held_out

PROBLEM = hd.Problem(hd.MarchenkoPastur(0.5), alpha=1, weight_decay=0.01, noise=0.5)
D = 6
RNG = np.random.default_rng(0)
C = np.cov(RNG.standard_normal((D, 20)))
ROWS = hd.Tokens.from_array(RNG.exponential(0.7, (30, D)))
LAWS = ["gaussian", "rademacher", "student", "sphere"]


def student(problem):
    target = hd.dataset(problem, D).target
    noise = np.random.default_rng(0).standard_normal((problem.heads, D, D))
    return 0.7 * target.reshape(-1, D, D)[0] + 0.2 * noise


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"task": "seq2seq", "tokens": 3, "beta": 2},
        {"inputs": "rademacher", "noise": 0},
        {"inputs": "student"},
        {"inputs": hd.Tokens("gaussian", C)},
        {"inputs": hd.Tokens("sphere", C), "loss": "cross_entropy", "causal": True},
        {"inputs": ROWS},
        {"loss": "linear", "tokens": 1},
        {"target": hd.Product(0.5), "model": "untied"},
        {"heads": 3, "target_heads": 2},
    ],
    ids=str,
)
def test_agrees_with_plain_sampling(changes):
    problem = PROBLEM.replace(**changes)
    S, law = student(problem), problem.token_law
    data = hd.dataset(problem, D, split="validation", n=100_000)

    x = data.x.astype(float)
    traces = np.sum(S * (np.eye(D) if law.d is None else law.covariance), axis=(1, 2))
    H = x @ S[:, None] @ x.mT - traces[:, None, None, None] * np.eye(problem.tokens)
    logits = problem.beta * H / D**0.5
    if problem.loss == "square":
        A = np.exp(logits)
        miss = (A / A.sum(axis=-1, keepdims=True)).mean(axis=0) - data.labels
        losses = ((miss @ x / D**0.5 if problem.task == "seq2seq" else miss) ** 2).sum(axis=(1, 2))
    else:
        losses = problem.sample_loss.value(
            *(a.transpose(1, 2, 0) for a in (logits[0], data.labels))
        )

    error, sem = held_out(problem, D, 0).error(S, problem.beta)
    assert sem < 0.015 * error
    assert abs(error - losses.mean()) < 4 * np.hypot(sem, losses.std() / len(losses) ** 0.5)


@pytest.mark.parametrize("inputs", [*LAWS, *(hd.Tokens(law, C) for law in LAWS), ROWS], ids=str)
def test_the_control_variates_have_mean_zero(inputs):
    problem = PROBLEM.replace(inputs=inputs, tokens=16, noise=0)
    held, S = held_out(problem, D, 0), student(problem) + np.eye(D)
    controls = held._controls(S[0], held._group_scores(S))
    assert controls.shape[1] >= 2
    assert np.all(np.abs(controls.mean(axis=0)) < 4 * controls.std(axis=0) / len(controls) ** 0.5)


def test_scores_that_are_constant_give_no_controls():
    problem = PROBLEM.replace(target=hd.Eigenvalues([1.0] * D), inputs="sphere")
    held, S = held_out(problem, D, 0), 2 * np.eye(D)[None]
    assert held._controls(S[0], held._group_scores(S)).shape[1] == 0
    assert hd.evaluate(problem, S[0]) > hd.evaluate(problem, np.eye(D)) > 0


def test_the_stated_standard_error_is_the_scatter_between_test_sets():
    problem = PROBLEM.replace(target=hd.Eigenvalues([1.0] * 6))  # the same S0 for every seed
    S = np.diag([0.0, 0.3, 0.6, 0.9, 1.2, 1.5])[None]
    errors, sems = np.array([held_out(problem, 6, s).error(S, 1.0) for s in range(30)]).T
    assert 0.6 < errors.std(ddof=1) / sems.mean() < 1.5
