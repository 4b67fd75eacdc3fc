import json

import numpy as np
import pytest

import hdattention as hd
from hdattention.training import ridgeless, simulation
from hdattention.training.options import Options
from hdattention.training.stopping import Stopper
from hdattention.training.trainer import follow

PROBLEM = hd.Problem(hd.MarchenkoPastur(0.5), alpha=0.5, weight_decay=0.01, noise=0.5)
MODELS = ["tied", "direct", "untied"]


def fit(problem=PROBLEM, d=20, seed=0, **options):
    return simulation.train(problem, d, seed, Options(**options))


def distance(a, b):
    return np.linalg.norm(a.query_key - b.query_key) / np.linalg.norm(b.query_key)


def mean(runs, name):
    return np.mean([getattr(run, name) for run in runs])


def agrees(runs, name, expected):
    """Within 5% plus two standard errors: each seed draws its own target of finite size."""
    sem = np.std([getattr(run, name) for run in runs], ddof=1) / len(runs) ** 0.5
    return abs(mean(runs, name) - expected) < 0.05 * expected + 2 * sem


@pytest.mark.parametrize("row", [1, 2, 10])
def test_training_meets_the_reference_fixed_points(reference, row):
    point = reference("solver_values.csv").iloc[row]
    fields = point[["alpha", "weight_decay", "noise", "tokens", "beta", "model"]].to_dict()
    problem = hd.Problem(hd.MarchenkoPastur(point.parameter), **fields)
    runs = [fit(problem, 100, seed) for seed in range(3)]
    assert all(run.converged for run in runs)
    for name in ("test_error", "train_loss", "m", "q"):
        assert agrees(runs, name, point[name]), name
    assert mean(runs, "rank") == pytest.approx(point["rank"], abs=0.02)


def test_direct_training_tends_to_the_reference_fixed_point(reference):
    """This target has rank d/20, and the test error is still 12% off at d = 100, falling as 1/d."""
    point = reference("solver_values.csv").query("model == 'direct'").iloc[0]
    fields = point[["alpha", "weight_decay", "noise", "model"]].to_dict()
    problem = hd.Problem(hd.MarchenkoPastur(point.parameter), **fields)
    small, large = ([fit(problem, d, seed, tol=0.05) for seed in range(2)] for d in (100, 200))
    limit = 2 * mean(large, "test_error") - mean(small, "test_error")
    assert limit == pytest.approx(point.test_error, rel=0.05)
    assert agrees(large, "train_loss", point.train_loss)


@pytest.mark.parametrize("row", [4, 132, 180])
def test_training_meets_the_published_runs(reference, row):
    point = reference("published_adam.csv").iloc[row]
    problem = PROBLEM.replace(**point[["alpha", "weight_decay", "noise", "task"]].to_dict())
    runs = [fit(problem, 100, seed) for seed in range(3)]
    assert agrees(runs, "test_error", point.test_error)
    assert agrees(runs, "train_loss", point.train_loss)


def test_the_default_tol_settles_the_test_error_and_a_tight_one_the_matrix():
    default, tight = fit(d=50), fit(d=50, tol=1e-4)
    other = fit(d=50, tol=1e-7, init_seed=1)
    assert tight.converged and other.converged
    assert distance(tight, other) < 1e-3
    assert default.test_error == pytest.approx(other.test_error, rel=0.003)


@pytest.mark.parametrize("model", MODELS)
def test_the_optimisers_reach_the_same_minimum(model):
    problem = PROBLEM.replace(model=model, alpha=1, weight_decay=0.1)
    best = fit(problem, 12, tol=1e-6)
    for options in [
        {"optimizer": "adam"},
        {"optimizer": "gd", "learning_rate": 0.2},
        {"device": "cpu:0"},
    ]:
        run = fit(problem, 12, tol=8e-3, **options)
        assert run.converged, options
        assert run.train_loss == pytest.approx(best.train_loss, rel=1e-4)
        assert distance(run, best) < 0.02


def test_a_run_is_reproducible_and_init_seed_changes_only_the_start():
    np.testing.assert_array_equal(fit().query_key, fit().query_key)
    problem = PROBLEM.replace(weight_decay=1e-5, alpha=0.2)
    a, b = (fit(problem, init_seed=k, max_steps=1) for k in (0, 1))
    np.testing.assert_array_equal(a.target, b.target)
    assert distance(a, b) > 0.3


def test_untied_factors_balance_into_a_nuclear_norm():
    run = fit(PROBLEM.replace(model="untied", width=0.8), tol=1e-6)
    U, V = run.factors
    np.testing.assert_allclose(U @ V.T / (16 * 20) ** 0.5, run.query_key, atol=1e-12)
    np.testing.assert_allclose(U.T @ U, V.T @ V, atol=1e-3)
    assert np.sum(U**2) == pytest.approx((16 * 20) ** 0.5 * run.eigenvalues.sum(), rel=1e-5)


def test_rank_counts_the_eigenvalues_that_survive_a_tight_tol():
    tight = fit(d=40, tol=1e-9)
    assert tight.rank == np.mean(np.linalg.eigvalsh(tight.query_key) > 1e-6) < 0.8
    assert fit(d=40).rank == pytest.approx(tight.rank, abs=0.026)


def test_a_narrow_student_stops_when_stationary_and_has_converged():
    run = fit(PROBLEM.replace(width=0.2))
    assert (run.status, run.converged, run.rank) == ("narrow", True, 0.2)
    assert run.certificate[1] <= run.options.tol < run.certificate[0]
    assert run.steps < 1000
    assert fit(PROBLEM.replace(width=0.85)).status == "converged"
    assert not fit(PROBLEM.replace(width=0.2), max_steps=3).converged


def test_multipliers_reach_the_same_minimum_sooner(monkeypatch):
    problem = PROBLEM.replace(alpha=0.08, weight_decay=1e-5)
    aided = fit(problem, 30)
    monkeypatch.setattr(ridgeless, "_NEARLY_FITS", 0)
    plain = fit(problem, 30)
    assert aided.converged and plain.converged
    assert aided.train_loss == pytest.approx(plain.train_loss, rel=1e-4)
    assert aided.passes < plain.passes / 2


def test_a_stand_in_that_runs_away_is_given_up():
    """Here the multipliers' objective has no lower bound, and took q to 1e29 at step 297."""
    problem = PROBLEM.replace(alpha=0.0904084765510419, weight_decay=4.641588833612782e-05)
    assert fit(problem, 40, init_seed=2, max_steps=350).q < 3


@pytest.mark.parametrize("model", ["tied", "untied"])
def test_the_zero_phase_ends_at_exactly_zero(model):
    run = fit(PROBLEM.replace(weight_decay=3, model=model))
    assert run.converged and run.rank == 0 and not run.query_key.any()
    assert run.passes < 60


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("values", [[0] * 12, [1] * 12, [3] + [0] * 11], ids=["0", "1", "spike"])
def test_degenerate_targets_are_recovered(model, values):
    run = fit(hd.Problem(hd.Eigenvalues(values), 4, 1e-3, model=model), 12)
    assert run.converged
    assert run.mse < 1e-3 and run.test_error < 1e-4


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "changes",
    [
        {"beta": 20, "target_beta": 20},
        {"beta": 20, "tokens": 3},
        {"weight_decay": 1e-8, "alpha": 0.1},
        {"weight_decay": 1e-8, "alpha": 0.25, "beta": 20, "model": "direct"},
    ],
)
def test_extreme_settings_stay_finite_and_honest(changes):
    run = fit(PROBLEM.replace(**changes), 12, max_steps=600)
    json.dumps(run.row(), allow_nan=False)
    assert run.converged == (max(run.certificate) <= run.options.tol)


@pytest.mark.filterwarnings("error")
def test_unfinished_runs_say_so():
    capped = fit(max_steps=2)
    assert (capped.status, capped.converged, capped.steps) == ("max_steps", False, 2)
    wild = fit(PROBLEM.replace(weight_decay=1), optimizer="gd", learning_rate=1000)
    assert (wild.status, wild.converged) == ("diverged", False)
    json.dumps(wild.row(), allow_nan=False)
    assert not fit(d=8, tol=1e-300, max_steps=400).converged


def test_gradient_descent_from_a_small_start_picks_up_modes_in_order():
    problem = hd.Problem(hd.Eigenvalues([4, 2, 1] + [0] * 13), 8, 0.01)
    run = fit(problem, 16, optimizer="gd", init_scale=1e-4, learning_rate=0.1, record=8)
    history = run.history
    assert list(history.step[:2]) == [0, 8] and history.step[-1] == run.steps
    assert history.test_error[-1] == run.test_error
    assert np.all(np.diff(history.train_loss) <= 0)
    onsets = np.argmax(history.eigenvalues[:, :3] > [2, 1, 0.5], axis=0)
    assert 0 < onsets[0] < onsets[1] < onsets[2]
    assert np.all(run.overlaps[:3] > 0.99)
    assert run.arrays()["history_overlaps"].shape == (len(history.step), 16)


def test_other_matrices_and_a_validation_set():
    run = fit(PROBLEM.replace(noise=0))
    assert run.evaluate(run.query_key) == run.test_error
    assert run.evaluate(run.target) < 1e-10
    assert run.validation_error(50_000) == pytest.approx(run.test_error, rel=0.06)
    for bad in (np.eye(3), np.full((20, 20), np.nan), "S"):
        with pytest.raises(hd.InputError, match="20 × 20"):
            run.evaluate(bad)


@pytest.mark.parametrize("model", MODELS)
def test_only_the_certificate_decides_whether_a_run_converged(model):
    problem = PROBLEM.replace(model=model)
    run, objective = fit(problem, tol=1e-6), simulation.seeded_objective(problem, 20, 0)

    def ending_at(S):
        point = objective(objective.student.factorize(S[None]), exact=True)
        return follow(iter([point]), objective, Options(), None, Stopper(objective, 1e-12))

    same = ending_at(run.query_key)
    assert same.status == "converged" and same.point.value == pytest.approx(400 * run.train_loss)
    assert ending_at(1.1 * run.query_key).status == "stalled"


@pytest.mark.parametrize("changes", [{}, {"model": "untied"}, {"width": 0.2}, {"alpha": 0.05}])
def test_unused_eigenvalues_are_exactly_zero(changes):
    run = fit(PROBLEM.replace(**changes))
    used = np.count_nonzero(run.eigenvalues)
    assert used == round(run.rank * 20) < 20
    singular = np.linalg.svdvals(run.query_key)
    np.testing.assert_allclose(run.eigenvalues[:used], singular[:used])
    assert singular[used] < 0.01 * singular[0]


def test_no_eigenvalue_is_zeroed_at_full_rank_or_before_the_end():
    full = fit(hd.Problem(hd.PowerLaw(1.5, 16), 6, 1e-4), 16)
    assert full.converged and full.rank == 1 and full.eigenvalues.all()
    assert fit(optimizer="gd", init_scale=1e-3, max_steps=20).eigenvalues.all()


def test_measurements_refer_to_the_whitened_matrix():
    """Tokens of variance 4 are white ones, with S four times and λ a quarter as large."""
    S0 = hd.dataset(PROBLEM, 12).target
    loud = PROBLEM.replace(target=hd.Matrix(S0 / 4), inputs=hd.Tokens(covariance=[4] * 12))
    a = fit(loud.replace(weight_decay=0.2), 12, tol=1e-5)
    b = fit(PROBLEM.replace(weight_decay=0.05), 12, tol=1e-5)
    np.testing.assert_allclose(4 * a.query_key, b.query_key, atol=1e-4)
    for name in ("test_error", "train_loss", "m", "q", "mse", "rank", "eigenvalues"):
        assert getattr(a, name) == pytest.approx(getattr(b, name), rel=1e-3, abs=1e-4), name
    assert a.overlaps[:3] == pytest.approx(b.overlaps[:3], abs=1e-3)


@pytest.mark.parametrize(
    "changes",
    [
        {"loss": "linear", "tokens": 1},
        {"loss": "cross_entropy", "causal": True, "tokens": 3},
        {"target": hd.Product(0.25), "model": "untied", "tokens": 3},
        {"inputs": hd.Tokens("sphere", np.linspace(0.3, 2, 12))},
    ],
    ids=str,
)
def test_a_target_without_noise_is_recovered(changes):
    run = fit(PROBLEM.replace(noise=0, alpha=3, weight_decay=1e-4, **changes), 12)
    assert run.converged
    assert run.mse < 1e-3 and run.overlaps[0] > 0.99


@pytest.mark.parametrize("changes", [{"loss": "linear", "tokens": 1}, {"loss": "cross_entropy"}])
def test_multipliers_serve_the_convex_losses_too(monkeypatch, changes):
    problem = PROBLEM.replace(alpha=0.08, weight_decay=1e-5, **changes)
    aided = fit(problem)
    monkeypatch.setattr(ridgeless, "_NEARLY_FITS", 0)
    plain = fit(problem, max_steps=aided.passes)
    assert aided.converged and not plain.converged
    assert aided.train_loss <= plain.train_loss
