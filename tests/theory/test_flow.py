"""The gradient flow, against sampled matrices, closed forms, `solve` and online training."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import hdattention as hd
from hdattention.theory import flow as module

PROBLEM = hd.Problem(hd.MarchenkoPastur(0.5), alpha=1, weight_decay=0.02, noise=0.5)
LEVELS = hd.Eigenvalues(np.repeat([2.0, 0.6, 0], [12, 18, 30]))


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"width": 0.25},
        {"target": hd.PowerLaw(0.75, 10_000), "width": 2},
        {"loss": "cross_entropy", "causal": True},
        {"loss": "linear", "tokens": 1},
        {"beta": 2, "target_beta": 3},
    ],
    ids=str,
)
def test_it_ends_where_solve_does_with_endless_data(changes):
    problem = PROBLEM.replace(**changes)
    end = hd.gradient_flow(problem, [1e5], d=10_000).iloc[0]
    solution = hd.solve(
        problem.replace(alpha=1e8, weight_decay=1e8 * problem.weight_decay), modes=0
    )
    for name in ("test_error", "m", "q"):
        assert end[name] == pytest.approx(getattr(solution, name), rel=3e-3), name


@pytest.mark.parametrize(("width", "scale"), [(1, 0.05), (0.15, 0.05), (0.5, 1.5)])
def test_it_follows_a_sampled_matrix(width, scale):
    """The linear loss at T = 1 has a = b = 4, since Φ = 2 (Q − 2m + q)."""
    s, times = np.repeat(LEVELS.values, 2), [0, 0.1, 0.3, 0.6, 1.2, 3]
    problem = hd.Problem(hd.Eigenvalues(s), 1, 0.3, tokens=1, loss="linear", width=width)
    d, p = len(s), round(width * len(s))
    V = np.random.default_rng(0).standard_normal((d, p)) * scale / (p * d) ** 0.25

    def velocity(time, flat):
        V = flat.reshape(d, p)
        return ((4 * s[:, None] - problem.penalty) * V - 4 * V @ (V.T @ V)).ravel()

    path = solve_ivp(velocity, (0, 3), V.ravel(), t_eval=times, rtol=1e-4).y.T.reshape(-1, d, p)
    S, flow = path @ path.mT, hd.gradient_flow(problem, times, init_scale=scale)
    assert flow[["a", "b"]].to_numpy() == pytest.approx(4)
    assert flow["m"].to_numpy() == pytest.approx(S.diagonal(0, 1, 2) @ s / d, rel=0.06)
    assert flow["q"].to_numpy() == pytest.approx((S**2).sum((1, 2)) / d, rel=0.1)


def test_a_very_wide_student_has_logistic_modes():
    problem = hd.Problem(LEVELS, 1, 0, tokens=1, loss="linear", width=1e8)
    times, s, v = np.array([1.0, 0, 0.3, 1]), LEVELS.values[:30], 1e-2
    flow = hd.gradient_flow(problem, times, init_scale=1e-3)
    expected = s / (1 + (s / v - 1) * np.exp(-8 * np.outer(times, s)))
    assert np.stack(flow["eigenvalues"])[:, :30] == pytest.approx(expected, rel=1e-3)


def test_shorter_steps_change_little(monkeypatch):
    problem, times = PROBLEM.replace(target=LEVELS), [2, 3, 8, 12, 50]
    usual = hd.gradient_flow(problem, times, init_scale=0.01)
    monkeypatch.setattr(module, "_CHANGE", module._CHANGE / 5)
    finer = hd.gradient_flow(problem, times, init_scale=0.01)
    assert usual["test_error"].to_numpy() == pytest.approx(finer["test_error"], rel=1e-3)


def test_online_training_follows_it():
    problem = PROBLEM.replace(target=LEVELS, width=0.5)
    options = {"learning_rate": 0.02, "max_steps": 160, "record": 40, "init_scale": 0.1}
    history = hd.simulate(problem, optimizer="sgd", **options).history
    flow = hd.gradient_flow(problem, history.time)
    assert history.test_error == pytest.approx(flow["test_error"], rel=0.08)


def test_a_dominant_mode_is_a_caveat():
    assert hd.gradient_flow(PROBLEM, 1)["caveats"][0] == ""
    flow = hd.gradient_flow(PROBLEM.replace(target=hd.PowerLaw(1, 50)), 1)
    assert flow["caveat_kinds"][0] == "dominant_mode"
    assert "modes=" not in flow["caveats"][0]


def test_the_store_gives_the_same_table(tmp_path, monkeypatch):
    first = hd.gradient_flow(PROBLEM, [0, 1], store=tmp_path)
    assert len(hd.gradient_flow(PROBLEM, [0, 1, 2], store=tmp_path)) == 3
    monkeypatch.setattr(module, "_Flow", None)
    again = hd.gradient_flow(PROBLEM, [0, 1], store=tmp_path)
    assert again.drop(columns="eigenvalues").equals(first.drop(columns="eigenvalues"))
    assert np.array_equal(np.stack(again["eigenvalues"]), np.stack(first["eigenvalues"]))
    assert set(hd.read_store(tmp_path)["kind"]) == {"flows"}


@pytest.mark.parametrize(
    ("changes", "arguments", "words"),
    [
        ({"model": "untied"}, {}, "not known for model 'untied'"),
        ({"model": "direct"}, {}, "not known for model 'direct'"),
        ({"heads": 2}, {}, "not known for several heads"),
        ({"inputs": "sphere"}, {}, "not known for inputs"),
        ({"target": LEVELS}, {"d": 100}, "d must be 60"),
        ({"width": 0.001}, {}, "leaves no column"),
        ({}, {"times": [1, -1]}, "each of times"),
        ({}, {"times": [np.nan]}, "each of times"),
        ({}, {"times": []}, "flat list"),
        ({}, {"times": "soon"}, "flat list"),
        ({}, {"init_scale": 0}, "init_scale"),
    ],
)
def test_refusals(changes, arguments, words):
    with pytest.raises(hd.InputError, match=words):
        hd.gradient_flow(PROBLEM.replace(**changes), **{"times": [1]} | arguments)
