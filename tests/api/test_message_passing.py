import numpy as np
import pytest

import hdattention as hd

BASE = hd.Problem(hd.MarchenkoPastur(0.5), alpha=0.5, weight_decay=0.01, noise=0.5)


@pytest.mark.parametrize(
    ("d", "changes"),
    [(100, {}), (30, {"model": "direct"}), (30, {"tokens": 3}), (30, {"beta": 2, "width": 0.9})],
)
def test_it_ends_where_lbfgs_does(d, changes):
    problem = BASE.replace(**changes)
    amp, lbfgs = (hd.simulate(problem, d, optimizer=name, tol=1e-4) for name in ("amp", "lbfgs"))
    assert amp.converged
    assert np.linalg.norm(amp.query_key - lbfgs.query_key) < 1e-3 * np.linalg.norm(lbfgs.query_key)


def test_undamped_iterates_follow_state_evolution():
    with pytest.warns(RuntimeWarning, match="max_steps"):
        run = hd.simulate(BASE, 150, optimizer="amp", learning_rate=1, max_steps=5, record=True)
    expected = hd.state_evolution(BASE, 5)
    for name in ("m", "q", "sigma"):
        assert getattr(run.history, name) == pytest.approx(expected[name].to_numpy(), rel=0.06)


def test_state_evolution_settles_on_the_solvers_fixed_point():
    last, solution = hd.state_evolution(BASE, 60).iloc[-1], hd.solve(BASE)
    assert [last.m, last.q, last.sigma] == pytest.approx(
        [solution.m, solution.q, solution.sigma], rel=2e-3
    )


def test_it_says_when_it_does_not_converge():
    with pytest.warns(RuntimeWarning, match="did not converge"):
        run = hd.simulate(BASE.replace(alpha=0.22, weight_decay=1e-5), 30, optimizer="amp")
    assert not run.converged and np.isfinite(run.query_key).all()


def test_a_sweep_stores_its_runs(tmp_path):
    table = hd.sweep(BASE, d=30, optimizer=["amp", "lbfgs"], store=tmp_path)
    assert table["test_error"][0] == pytest.approx(table["test_error"][1], rel=0.01)
    assert hd.read_store(tmp_path)["code"].nunique() == 2


@pytest.mark.parametrize(
    "changes",
    [
        {"model": "untied"},
        {"task": "seq2seq"},
        {"loss": "linear"},
        {"causal": True},
        {"heads": 2},
        {"rotary": 100, "width": 0.4, "target": hd.MarchenkoPastur(0.4)},
        {"regulariser": hd.Penalty(lambda W: W.square().sum())},
        {"inputs": hd.Tokens(positions=0.5)},
        {"target_heads": 2},
        {"inputs": hd.Tokens(covariance=[2] * 10)},
    ],
)
def test_refusals(changes):
    with pytest.raises(hd.InputError, match="for amp"):
        hd.simulate(BASE.replace(**changes), 10, optimizer="amp")
