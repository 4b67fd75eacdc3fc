import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hdattention as hd
from hdattention.api import curves as curves_module
from hdattention.api import runs as runs_module
from hdattention.jobs.task import Outcome
from hdattention.theory import searches

PROBLEM = hd.Problem(hd.MarchenkoPastur(0.5), alpha=0.5, weight_decay=0.05, noise=0.5)


@pytest.fixture
def forbid_work(monkeypatch):
    def forbid():
        for module, name in ((runs_module, "train"), (curves_module, "trace")):
            monkeypatch.setattr(module, name, lambda *_, **__: pytest.fail("work was started"))

    return forbid


def test_simulate_takes_d_from_the_target_and_warns_if_cut_short():
    with pytest.warns(RuntimeWarning, match="did not converge.*max_steps"):
        run = hd.simulate(PROBLEM.replace(target=hd.PowerLaw(1, 9)), max_steps=1)
    assert (run.d, run.converged) == (9, False)


def test_a_sweep_is_the_product_grid_of_single_runs():
    table = hd.sweep(
        PROBLEM, d=10, seeds=[3, 5], alpha=np.array([0.3, 0.6]), tol=1e-3, keep="target"
    )
    assert list(zip(table.alpha, table.seed, strict=True)) == [
        (0.3, 3),
        (0.3, 5),
        (0.6, 3),
        (0.6, 5),
    ]
    run, row = hd.simulate(PROBLEM.replace(alpha=0.6), 10, 3, tol=1e-3), table.iloc[2]
    assert row.test_error == pytest.approx(run.test_error, rel=1e-6)
    np.testing.assert_allclose(row.eigenvalues, run.eigenvalues, atol=1e-6)
    np.testing.assert_allclose(row.target_matrix, run.target)
    assert (row.target, row.kappa0, row.error) == ("MarchenkoPastur(0.5)", 0.5, None)
    assert "query_key" not in table


def test_results_do_not_depend_on_order_or_workers():
    alone = hd.sweep(PROBLEM, d=[10, 40], seeds=[0, 1], workers=1)
    shared = hd.sweep(PROBLEM, d=[40, 10], seeds=[1, 0], workers=2)
    pd.testing.assert_frame_equal(alone, shared[::-1].reset_index(drop=True), check_exact=True)


def test_a_rerun_from_the_store_gives_the_same_tables_with_no_work(tmp_path, forbid_work):
    def tables():
        return (
            hd.sweep(PROBLEM, d=10, seeds=2, record=True, keep=["query_key"], store=tmp_path),
            hd.learning_curve(PROBLEM, alpha=[0.4, 0.5], store=tmp_path),
        )

    fresh = tables()
    forbid_work()
    for one, other in zip(fresh, tables(), strict=True):
        pd.testing.assert_frame_equal(one, other, check_exact=True)
    assert hd.read_store(tmp_path).kind.tolist() == ["curves", "curves", "runs", "runs"]


def test_targets_that_print_alike_do_not_share_a_record(tmp_path):
    targets = [hd.Eigenvalues([4, 3, 2, last]) for last in (1, 0)]
    targets += [hd.MarchenkoPastur(kappa0) for kappa0 in (0.5, 0.5 + 1e-12)]
    hd.sweep(PROBLEM, d=4, target=targets, alpha=2, store=tmp_path)
    assert hd.read_store(tmp_path).key.nunique() == 4


def test_a_failed_run_is_a_row_and_unconverged_runs_warn_once(monkeypatch):
    def train(problem, d, seed, options, train=runs_module.train):
        if seed == 1:
            raise MemoryError("no room")
        return train(problem, d, seed, options)

    monkeypatch.setattr(runs_module, "train", train)
    with pytest.warns(RuntimeWarning) as caught:
        table = hd.sweep(PROBLEM, d=10, seeds=3, max_steps=1, workers=1)
    failed, unconverged = (str(w.message) for w in caught if " runs " in str(w.message))
    assert failed.startswith("1 of 3 runs failed")
    assert unconverged.startswith("2 of 3 runs did not converge")
    assert table.error.tolist() == [None, "MemoryError: no room", None]
    assert table.test_error.isna().tolist() == [False, True, False]
    assert table.converged.tolist() == [False] * 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"alpha": [0.5, -1]}, "alpha.*-1"),
        ({"alpha": []}, "alpha.*empty"),
        ({"alpha": [0.5, 1e11]}, "GB"),
        ({"weight_decay": [0.1, 0]}, "weight_decay.*above 0"),
        ({"lam": 0.1}, "weight_decay.*'lam'"),
        ({"d": None}, "d must be given"),
        ({"target": [hd.PowerLaw(1, 10), hd.PowerLaw(1, 11)]}, "own dimension"),
        ({"seeds": [0, -1]}, "seeds.*-1"),
        ({"seeds": 0}, "count"),
        ({"seeds": 1000, "alpha": range(1, 1000)}, "at most 100000"),
        ({"optimizer": ["lbfgs", "newton"]}, "optimizer.*newton"),
        ({"keep": ["weights"]}, "keep.*weights"),
        ({"workers": 0}, "workers"),
    ],
)
def test_a_bad_sweep_is_refused_before_anything_starts(forbid_work, tmp_path, arguments, message):
    forbid_work()
    with pytest.raises(hd.InputError, match=message):
        hd.sweep(PROBLEM, **({"d": 10} | arguments), store=tmp_path / "store")
    assert not (tmp_path / "store").exists()


def test_a_run_too_large_for_the_client_may_still_go_to_a_cluster(monkeypatch):
    sent = []

    def run_tasks(tasks, **_):
        sent.extend(task.request["points"][0]["alpha"] for task in tasks)
        return [Outcome([{"converged": True}])]

    monkeypatch.setattr("hdattention.api.sweeps.run_tasks", run_tasks)
    hd.sweep(PROBLEM, d=100, alpha=1e9, scheduler="never contacted")
    assert sent == [1e9]


@pytest.mark.parametrize(
    "arguments", [{"tokens": [2, 13]}, {"d": 10}, {"accuracy": -1}, {"weight_decay": "b"}]
)
def test_a_bad_curve_is_refused_before_anything_starts(forbid_work, arguments):
    forbid_work()
    with pytest.raises(hd.InputError, match=next(iter(arguments))):
        hd.learning_curve(PROBLEM, **arguments)


def test_a_grid_of_curves_agrees_with_cold_solves_in_the_order_asked(tmp_path):
    table = hd.learning_curve(PROBLEM, alpha=[1.0, 0.5], noise=[0.1, 0.5], store=tmp_path)
    points = [(1.0, 0.1), (1.0, 0.5), (0.5, 0.1), (0.5, 0.5)]
    assert list(zip(table.alpha, table.noise, strict=True)) == points
    cold = [
        hd.solve(PROBLEM.replace(alpha=alpha, noise=noise)).test_error for alpha, noise in points
    ]
    np.testing.assert_allclose(table.test_error, cold, rtol=1e-5)
    assert hd.read_store(tmp_path).groupby("key").noise.nunique().tolist() == [1, 1]


def test_a_list_of_problems_is_one_curve(tmp_path):
    hd.learning_curve([PROBLEM, PROBLEM.replace(alpha=0.6, weight_decay=0.06)], store=tmp_path)
    assert hd.read_store(tmp_path).groupby("key").size().tolist() == [2]


def test_the_best_weight_decay_beats_fixed_ones():
    table = hd.learning_curve(PROBLEM, weight_decay=[0.002, "best", 0.3])
    assert table.best.tolist() == [False, True, False]
    assert table.test_error.idxmin() == 1
    assert 0.002 < table.weight_decay[1] < 0.3


def test_a_point_that_fails_leaves_the_rest_of_its_curve(monkeypatch):
    def solve_from(tracker, problem, accuracy, solve_from=searches.solve_from):
        if problem.alpha == 0.4:
            raise hd.ConvergenceError("stalled")
        return solve_from(tracker, problem, accuracy)

    monkeypatch.setattr(searches, "solve_from", solve_from)
    with pytest.warns(RuntimeWarning, match="1 of 2 points failed.*stalled"):
        table = hd.learning_curve(PROBLEM, alpha=[0.4, 0.5])
    assert table.error.tolist() == ["stalled", None]
    assert table.test_error.isna().tolist() == [True, False]


def test_a_format_1_store_stays_readable():
    """The files were written once, by version 0.1.0. Never regenerate them."""
    table = hd.read_store(Path(__file__).parents[1] / "jobs" / "format1")
    assert table.kind.tolist() == ["curves", "curves", "runs"]
    assert table.alpha.tolist() == [0.5, 1.0, 2.0]
    assert table.test_error.tolist() == [
        0.1212193904084758,
        0.09732698954831501,
        0.13804022778562375,
    ]
    assert table.eigenvalues[2].tolist() == [
        0.6873952771152966,
        0.3511150791018401,
        0.1830554123363041,
        0.04771409127693461,
    ]


def test_reading_what_is_not_a_store_is_refused(tmp_path):
    with pytest.raises(hd.InputError, match="store must be"):
        hd.read_store(tmp_path)


def test_theory_and_its_commands_load_nothing_heavy():
    script = """
import sys
import hdattention as hd
from hdattention.cli import main
problem = hd.Problem(hd.MarchenkoPastur(0.5), 0.5, 0.05, 0.5)
hd.learning_curve(problem, alpha=[0.4, 0.5], noise=[0.4, 0.5])
assert main(["--help"]) == main(["solve", "--alpha", "0.5", "--weight-decay", "0.05"]) == 0
heavy = {"torch", "matplotlib", "IPython", "jupyter_core", "nbformat", "distributed", "joblib"}
assert not heavy & set(sys.modules), heavy & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
